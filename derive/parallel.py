"""Sharing work out among the workers of an executor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from derive.errors import InvalidInput
from derive.progress import progress

if TYPE_CHECKING:
    from concurrent.futures import Executor

_TASKS = 64
Item = TypeVar("Item")
Result = TypeVar("Result")


def _each(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [function(item) for item in items]


def spread(function: Callable[[Item], Result], items: Sequence[Item], executor: Executor | None) -> list[Result]:
    """The results in order. An executor gets the items in batches, since each task sets up the algebra anew."""
    size = 1 if executor is None else len(items) // _TASKS + 1
    batches = [items[start : start + size] for start in range(0, len(items), size)]
    found: list[Result] = []
    with progress("evaluating", "rows") as advance:
        for results in (executor.map if executor else map)(partial(_each, function), batches):
            found += results
            advance(len(results))
    return found


def require_executor(executor: Any) -> None:
    if executor is not None and not hasattr(executor, "map"):
        raise InvalidInput(f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}")
