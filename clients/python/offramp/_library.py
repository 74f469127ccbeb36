"""clients/c/offramp.h, through ctypes, which lets go of the GIL for every call."""

import ctypes
import enum
import functools
import operator
import os
import subprocess
from ctypes import c_bool, c_char_p, c_int, c_int32, c_int64, c_size_t, c_ssize_t, c_uint32, c_uint64, c_void_p
from typing import Any, get_args

from ._errors import ErrorCode, OfframpError, invalid

SONAME = "libofframp.so.1"
BUILD_TIMEOUT_S = 600
CODES: tuple[ErrorCode, ...] = get_args(ErrorCode)


class Collective(enum.IntEnum):
    BARRIER = 1
    ALLREDUCE = 2
    BROADCAST = 3
    REDUCE = 4
    ALLGATHER = 5
    GATHER = 6
    SCATTER = 7
    ALLTOALL = 8
    REDUCE_SCATTER = 9
    SCAN = 10
    EXSCAN = 11
    SEND = 12
    RECEIVE = 13
    SPLIT = 14


class JoinOptions(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("rank", c_int32),
        ("size", c_int32),
        ("job", c_char_p),
        ("rendezvous", c_char_p),
        ("placement", c_int),
        ("reproducible", c_int32),
        ("timeout_ms", c_int64),
        ("call_timeout_ms", c_int64),
    )


class Call(ctypes.Structure):
    _fields_ = (
        ("collective", c_int),
        ("type", c_int),
        ("op", c_int),
        ("root", c_int32),
        ("buffer", c_void_p),
        ("count", c_uint64),
        ("into", c_void_p),
        ("into_count", c_uint64),
        ("counts", ctypes.POINTER(c_uint64)),
        ("receive_counts", ctypes.POINTER(c_uint64)),
        ("tag", c_uint32),
        ("reproducible", c_int32),
        ("timeout_ms", c_int64),
        ("algorithm", c_char_p),
    )


class Outcome(ctypes.Structure):
    _fields_ = (
        ("group", c_void_p),
        ("executed_on", c_int),
        ("sender", c_int32),
        ("count", c_uint64),
        ("reserved", c_uint64 * 5),
    )


# What each returns, and what it takes.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "error_message": (c_char_p,),
    "error_ranks": (ctypes.POINTER(c_uint32), c_void_p),
    "connect": (c_int, c_char_p, c_void_p),
    "disconnect": (None, c_void_p),
    "close": (None, c_void_p),
    "allocate": (c_int, c_void_p, c_size_t, c_void_p),
    "free": (c_int, c_void_p, c_void_p),
    "is_shared": (c_bool, c_void_p, c_void_p, c_size_t),
    "join_sized": (c_int, c_void_p, c_size_t, c_void_p, c_void_p),
    "split": (c_int, c_void_p, c_int32, c_int32, c_int64, c_void_p),
    "shrink": (c_int, c_void_p, c_int64, c_void_p),
    "shrink_allow_minority": (c_int, c_void_p, c_int64, c_void_p),
    "abort": (None, c_void_p, c_char_p),
    "leave": (None, c_void_p),
    "rank": (c_int32, c_void_p),
    "size": (c_int32, c_void_p),
    "why_not_direct": (c_char_p, c_void_p),
    "member_node": (c_char_p, c_void_p, c_int32),
    "member_side": (c_int, c_void_p, c_int32),
    "member_executed_on": (c_int, c_void_p, c_int32),
    "start_sized": (c_int, c_void_p, c_size_t, c_void_p, c_void_p),
    "refuse": (None, c_void_p, c_int, c_int, c_char_p),
    "test": (c_int, c_void_p, c_void_p),
    "wait_any": (c_ssize_t, c_void_p, c_size_t, c_int64),
    "cancel": (None, c_void_p),
    "descriptor": (c_int, c_void_p),
    "progress": (None, c_void_p),
}


def load() -> ctypes.CDLL:
    named = os.environ.get("OFFRAMP_LIBRARY")
    try:
        return ctypes.CDLL(named or SONAME)
    except OSError:
        if named:
            raise
    command = ["offramp", "c-library", "--path"]
    built = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=BUILD_TIMEOUT_S, check=False)
    if built.returncode != 0:
        raise OSError(built.stderr.decode(errors="replace").strip())
    return ctypes.CDLL(os.fsdecode(built.stdout.rstrip(b"\n")))


@functools.cache
def library() -> ctypes.CDLL:
    try:
        loaded = load()
        for name, (returned, *taken) in SIGNATURES.items():
            function = getattr(loaded, f"offramp_{name}")
            function.restype, function.argtypes = returned, taken
    except (OSError, AttributeError, subprocess.TimeoutExpired) as cause:
        remedy = "Put `offramp` on the PATH, or set OFFRAMP_LIBRARY to what `offramp c-library --path` prints"
        raise OfframpError("UNAVAILABLE", f"cannot load {SONAME}: {cause}. {remedy}") from cause
    return loaded


def last_error(code: int) -> OfframpError:
    count = c_size_t()
    ranks = library().offramp_error_ranks(ctypes.byref(count))[: count.value]
    return OfframpError(CODES[code - 1], library().offramp_error_message().decode(errors="replace"), ranks)


def check(code: int) -> None:
    if code:
        raise last_error(code)


def integer(name: str, value: int, least: int = 0, most: int = 2**31 - 1) -> int:
    """ctypes would wrap a number that does not fit."""
    if hasattr(value, "__index__") and least <= value <= most:
        return operator.index(value)
    raise invalid(f"{name} is {value!r}, and must be a whole number from {least} to {most}")


def timeout_of(timeout_ms: int | None, name: str = "timeout_ms") -> int:
    return 0 if timeout_ms is None else integer(name, timeout_ms, 1)


def choice(name: str, value: str, choices: tuple[str, ...]) -> int:
    """Its number, from 1."""
    if value in choices:
        return choices.index(value) + 1
    raise invalid(f"{name} is {value!r}, and must be one of {', '.join(choices)}")


def text(name: str, value: str | None) -> bytes | None:
    if value is None:
        return None
    if not isinstance(value, str) or "\0" in value:
        raise invalid(f"{name} is {value!r}, and must be a string with no NUL")
    return value.encode(errors="backslashreplace")
