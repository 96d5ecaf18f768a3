"""The one owner of the process-wide precision of Arb and mpmath."""

import gc
import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property

import mpmath
from flint import ctx

ROUGH_BITS = 16  # of a value that may come from doubles, and then gains nothing from more precision
BEYOND_DOUBLES = 512  # bits: a rough search raises its precision so far only where doubles do not serve
_LOCK = threading.RLock()
_SAVED: list[tuple[int, int, int]] = []  # the precisions around the blocks that are open, outermost first
SERIES_TERMS = 64
_ROUGH = ContextVar("rough", default=False)


class working_bits:
    """Run a block at this many bits, in Arb and mpmath alike, while other threads wait their turn."""

    __slots__ = ("bits",)

    def __init__(self, bits: int) -> None:
        self.bits = bits

    def __enter__(self) -> None:
        _LOCK.acquire()
        _SAVED.append((ctx.prec, ctx.cap, mpmath.mp.prec))
        try:
            ctx.prec, ctx.cap, mpmath.mp.prec = self.bits, SERIES_TERMS, self.bits
        except BaseException:  # too many bits for Arb, or an interrupt
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        try:
            ctx.prec, ctx.cap, mpmath.mp.prec = _SAVED.pop()
        finally:
            _LOCK.release()


def _after_fork() -> None:
    """A child has only the thread that forked, so what another one had begun there will never end."""
    global _LOCK
    if _LOCK.acquire(blocking=False):
        _LOCK.release()
        return
    _LOCK = threading.RLock()
    while _SAVED:
        ctx.prec, ctx.cap, mpmath.mp.prec = _SAVED.pop()
    for kept in gc.get_objects():  # in Python 3.11 each cached property is computed under a lock of its own
        if type(kept) is cached_property and "lock" in vars(kept):
            vars(kept)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def current_bits() -> int:
    return int(ctx.prec)


def bits_for(digits: float) -> int:
    return math.ceil(digits * math.log2(10))


@contextmanager
def roughly(rough: bool = True) -> Iterator[None]:
    """Within it, a long sum or an integral may be taken in double precision. Its ball says what that cost."""
    token = _ROUGH.set(rough)
    try:
        yield
    finally:
        _ROUGH.reset(token)


def is_rough() -> bool:
    return _ROUGH.get()
