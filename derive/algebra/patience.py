"""Calling those parts of sympy that may never return."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")
_CALLS = 4_000_000  # a few seconds; counting calls gives the same outcome on every machine


class _OutOfPatience(BaseException):
    """Not an Exception, which sympy would catch."""


def within_patience(job: Callable[[], Result]) -> Result | None:
    """None if the job takes too long, or fails."""
    left, previous = _CALLS, sys.gettrace()

    def count(*_: Any) -> None:
        nonlocal left
        left -= 1
        if left < 0:
            raise _OutOfPatience

    sys.settrace(count)
    try:
        return job()
    except (_OutOfPatience, Exception):
        return None
    finally:
        sys.settrace(previous)
