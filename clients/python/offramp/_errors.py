from collections.abc import Iterable
from typing import Any, Literal

# In the order of their numbers, from 1.
ErrorCode = Literal[
    "MISMATCH",
    "PEER_LOST",
    "TIMED_OUT",
    "INVALID_ARGUMENT",
    "RESOURCE_EXHAUSTED",
    "PERMISSION_DENIED",
    "UNAVAILABLE",
    "FAILED_PRECONDITION",
    "NOT_FOUND",
    "CANCELLED",
    "ABORTED",
    "INTERNAL",
]


class OfframpError(RuntimeError):
    """Every failure that Offramp reports. `ranks` lists the ranks that caused it, in ascending order."""

    def __init__(self, code: ErrorCode, message: str, ranks: Iterable[int] = ()) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.ranks = tuple(ranks)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, self.message, self.ranks)


def invalid(message: str) -> OfframpError:
    return OfframpError("INVALID_ARGUMENT", message)
