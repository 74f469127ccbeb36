"""Checks NumPy arrays, and finds their addresses and datatypes."""

from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from ._errors import invalid
from ._gen.tables import DATATYPES, Type
from ._library import choice

Array = NDArray[Any]

# In the order of their numbers, from 1.
Op = Literal[
    "sum", "product", "min", "max", "average", "band", "bor", "bxor", "land", "lor", "lxor", "minloc", "maxloc"
]
OPS: tuple[Op, ...] = get_args(Op)

TYPE_OF_DTYPE: dict["np.dtype[Any]", Type] = {
    np.dtype(getattr(np, datatype.dtype)): name for name, datatype in DATATYPES.items() if hasattr(np, datatype.dtype)
}


def address_of(name: str, array: Array, written: bool) -> int:
    if not isinstance(array, np.ndarray):
        raise invalid(f"{name} must be a NumPy array, not {type(array).__name__}")
    if not array.flags.c_contiguous:
        raise invalid(f"{name} is not C-contiguous; pass numpy.ascontiguousarray of it")
    if written and not array.flags.writeable:
        raise invalid(f"{name} is read-only, and the call would write it")
    # An empty `into` still needs an address.
    return array.ctypes.data or 1


def bytes_of(name: str, array: Array, written: bool) -> tuple[int, int]:
    """Returns the array's address and length, for a call that takes plain bytes."""
    address = address_of(name, array, written)
    if array.dtype.hasobject:
        raise invalid(f"{name} holds Python objects, which cannot be copied")
    return address, array.nbytes


def type_of(dtype: "np.dtype[Any]", named: Type | None, op: Op | None) -> tuple[Type, int]:
    """Returns the datatype to send, and how many of it make one array element. `op` is None if nothing is reduced."""
    if dtype.hasobject:
        raise invalid("an array of Python objects cannot be sent")
    if named is not None:
        choice("type", named, tuple(DATATYPES))
        holds_bits = dtype == np.uint16 and (DATATYPES[named].kind, DATATYPES[named].bytes) == ("float", 2)
        if not (holds_bits or dtype == np.uint8 or TYPE_OF_DTYPE.get(dtype) == named):
            raise invalid(f"an array of {dtype} cannot hold {named}")
        return named, 1
    if dtype in TYPE_OF_DTYPE:
        return TYPE_OF_DTYPE[dtype], 1
    if dtype in (np.complex64, np.complex128) and op in (None, "sum", "average"):
        return ("f32" if dtype == np.complex64 else "f64"), 2
    if op is None or (dtype == np.bool_ and op in ("land", "lor", "lxor", "band", "bor", "bxor", "min", "max")):
        return "u8", max(dtype.itemsize, 1)
    raise invalid(f"{op} is not defined for {dtype}")
