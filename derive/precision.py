"""The one owner of the process-wide precision of Arb and mpmath."""

import math
import threading

import mpmath
from flint import ctx

_LOCK = threading.RLock()
_SERIES_TERMS = 64


class working_bits:
    """Run a block at this many bits, in Arb and mpmath alike, while other threads wait their turn."""

    __slots__ = ("bits", "saved")

    def __init__(self, bits: int) -> None:
        self.bits = bits

    def __enter__(self) -> None:
        _LOCK.acquire()
        self.saved = ctx.prec, ctx.cap, mpmath.mp.prec
        try:
            ctx.prec, ctx.cap, mpmath.mp.prec = self.bits, _SERIES_TERMS, self.bits
        except BaseException:  # too many bits for Arb, or an interrupt
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        try:
            ctx.prec, ctx.cap, mpmath.mp.prec = self.saved
        finally:
            _LOCK.release()


def current_bits() -> int:
    return int(ctx.prec)


def bits_for(digits: float) -> int:
    return math.ceil(digits * math.log2(10))
