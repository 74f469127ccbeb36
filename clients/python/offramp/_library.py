"""The ctypes binding of clients/c/offramp.h. ctypes releases the GIL for every call."""

import ctypes
import functools
import operator
import os
import subprocess
from ctypes import c_bool, c_char_p, c_int, c_int32, c_int64, c_size_t, c_ssize_t, c_uint32, c_uint64, c_void_p
from typing import Any, get_args

from ._errors import ErrorCode, OfframpError, invalid

SONAME = "libofframp.so.1"
BUILD_TIMEOUT_S = 600
GROUP_TIMEOUT = -2
CODES: tuple[ErrorCode, ...] = get_args(ErrorCode)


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


class SegmentOptions(ctypes.Structure):
    _fields_ = (("bytes", c_uint64), ("memory", c_void_p), ("side", c_int), ("name", c_char_p))


class SegmentInfo(ctypes.Structure):
    _fields_ = (("memory", c_void_p), ("bytes", c_uint64), ("created", c_bool), ("reserved", c_uint64 * 3))


class LocalBytes(ctypes.Structure):
    _fields_ = (("memory", c_void_p), ("segment", c_uint32), ("offset", c_uint64), ("bytes", c_uint64))


class PieceEntry(ctypes.Structure):
    _fields_ = (("local", LocalBytes), ("segment", c_uint32), ("offset", c_uint64))


class NotificationEntry(ctypes.Structure):
    _fields_ = (("segment", c_uint32), ("id", c_uint32), ("value", c_uint32))


class PoolEntry(ctypes.Structure):
    _fields_ = (
        ("dpu", c_char_p),
        ("path", c_char_p),
        ("medium", c_char_p),
        ("error", c_char_p),
        ("used_bytes", c_uint64),
        ("free_bytes", c_uint64),
        ("segments", c_uint32),
        ("connections", c_uint32),
        ("persistent", c_bool),
        ("reserved", c_uint64 * 4),
    )


class SegmentEntry(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("user", c_char_p),
        ("dpu", c_char_p),
        ("length", c_uint64),
        ("created_ms", c_uint64),
        ("connections", c_uint32),
        ("reserved", c_uint64 * 2),
    )


class Listing(ctypes.Structure):
    _fields_ = (
        ("pool_count", c_size_t),
        ("segment_count", c_size_t),
        ("pools", ctypes.POINTER(PoolEntry)),
        ("segments", ctypes.POINTER(SegmentEntry)),
    )


# Each function's return type, followed by its argument types.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "error_message": (c_char_p,),
    "error_ranks": (ctypes.POINTER(c_uint32), c_void_p),
    "connect": (c_int, c_char_p, c_void_p),
    "disconnect": (None, c_void_p),
    "close": (None, c_void_p),
    "allocate": (c_int, c_void_p, c_size_t, c_void_p),
    "allocate_shared": (c_int, c_void_p, c_size_t, c_void_p),
    "free_when_unused": (c_int, c_void_p, c_void_p),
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
    "segment_allocate_sized": (c_int, c_void_p, c_uint32, c_size_t, c_void_p, c_void_p),
    "segment_create_sized": (c_int, c_void_p, c_uint32, c_size_t, c_void_p, c_int64, c_void_p, c_void_p),
    "segment_refuse": (None, c_void_p, c_uint32, c_int, c_char_p),
    "segment_describe": (c_int, c_void_p, c_uint32, c_void_p),
    "segment_register": (c_int, c_void_p, c_uint32, c_int32),
    "segment_put": (c_int, c_void_p, c_uint32, c_uint64, c_void_p, c_size_t),
    "segment_get": (c_int, c_void_p, c_uint32, c_uint64, c_void_p, c_size_t),
    "segment_flush": (c_int, c_void_p, c_uint32),
    "segment_delete": (c_int, c_void_p, c_uint32),
    "write": (c_int, c_void_p, c_uint32, c_int32, c_void_p, c_size_t, c_void_p),
    "read": (c_int, c_void_p, c_uint32, c_int32, c_void_p, c_size_t, c_void_p),
    "queue_wait": (c_int, c_void_p, c_uint32, c_int64, c_void_p),
    "queue_purge": (c_int, c_void_p, c_uint32),
    "queue_size": (c_int32, c_void_p, c_uint32),
    "notification_wait": (c_int, c_void_p, c_uint32, c_uint32, c_uint32, c_int64, c_void_p, c_void_p),
    "notification_reset": (c_int, c_void_p, c_uint32, c_uint32, c_void_p),
    "fetch_add": (c_int, c_void_p, c_int32, c_uint32, c_uint64, c_uint64, c_void_p, c_void_p),
    "compare_swap": (c_int, c_void_p, c_int32, c_uint32, c_uint64, c_uint64, c_uint64, c_void_p, c_void_p),
    "passive_send": (c_int, c_void_p, c_int32, c_void_p, c_int64, c_void_p),
    "passive_receive": (c_int, c_void_p, c_void_p, c_int64, c_void_p, c_void_p, c_void_p),
    "health": (c_int, c_void_p, c_void_p),
    "pool_list": (c_int, c_void_p, c_char_p, c_void_p),
    "pool_free_listing": (None, c_void_p),
    "pool_put": (c_int, c_void_p, c_char_p, c_char_p, c_void_p, c_size_t),
    "pool_get": (c_int, c_void_p, c_char_p, c_char_p, c_void_p, c_size_t, c_void_p),
    "pool_remove": (c_int, c_void_p, c_char_p, c_char_p),
}


def load() -> ctypes.CDLL:
    """Loads $OFFRAMP_LIBRARY, else an installed library, else the one that `offramp c-library --path` builds."""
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
    """Checks the range, because ctypes would silently wrap a number that does not fit."""
    if hasattr(value, "__index__") and least <= value <= most:
        return operator.index(value)
    raise invalid(f"{name} is {value!r}, and must be a whole number from {least} to {most}")


def uint32(name: str, value: int) -> int:
    return integer(name, value, 0, 2**32 - 1)


def byte_count(name: str, value: int) -> int:
    return integer(name, value, 0, 2**53)


def one_sided_timeout(timeout_ms: int | None) -> int:
    """Converts the timeout of a one-sided call, where 0 means to poll."""
    return GROUP_TIMEOUT if timeout_ms is None else integer("timeout_ms", timeout_ms)


def timeout_of(timeout_ms: int | None, name: str = "timeout_ms") -> int:
    return 0 if timeout_ms is None else integer(name, timeout_ms, 1)


def choice(name: str, value: str, choices: tuple[str, ...]) -> int:
    """Returns the value's position in `choices`, counting from 1."""
    if value in choices:
        return choices.index(value) + 1
    raise invalid(f"{name} is {value!r}, and must be one of {', '.join(choices)}")


def text(name: str, value: str | None) -> bytes | None:
    if value is None:
        return None
    if not isinstance(value, str) or "\0" in value:
        raise invalid(f"{name} is {value!r}, and must be a string with no NUL")
    return value.encode(errors="backslashreplace")
