"""Calling those parts of sympy that may never return."""

import inspect
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

from derive.budget import Budget
from derive.precision import current_bits, working_bits

Result = TypeVar("Result")
_CALLS = 4_000_000  # a few seconds; counting calls gives the same outcome on every machine
_DELICATE = {"__enter__", "__exit__", "__del__", "_find_and_load"}  # the last is an import


class _OutOfCalls(BaseException):
    """Not an Exception, which sympy would catch."""


def _may_interrupt(frame: FrameType, outermost: FrameType) -> bool:
    """Not a generator, which may be closing and would swallow the exception, nor code that keeps global state."""
    if frame.f_code.co_flags & inspect.CO_GENERATOR:
        return False
    while frame is not outermost and frame.f_back:
        if frame.f_code.co_name in _DELICATE:
            return False
        frame = frame.f_back
    return True


def bounded_call(job: Callable[[], Result]) -> Result | None:
    """None if the job takes too long, or if a library fails in it."""
    budget, previous, here = Budget(_CALLS, _OutOfCalls()), sys.gettrace(), sys._getframe()

    def count(frame: FrameType, *_: Any) -> None:
        try:
            budget.spend(1)
        except _OutOfCalls:
            if _may_interrupt(frame, here):
                raise

    with working_bits(current_bits()):  # mpmath restores its precision by a call, which may be the one interrupted
        sys.settrace(count)
        try:
            return job()
        except _OutOfCalls:
            return None
        except Exception as error:
            sys.settrace(previous)
            *_, (origin, _) = traceback.walk_tb(error.__traceback__)
            if origin.f_globals["__name__"].startswith("derive."):
                raise
            return None
        finally:
            sys.settrace(previous)
