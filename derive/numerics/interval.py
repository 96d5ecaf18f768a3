"""The map from the whole line onto an interval, for balls and for expressions."""

from collections.abc import Callable
from typing import Any, NamedTuple

from flint import arb

from derive.evaluation.balls import ONE, Ball


def place(low: Any, high: Any, y: Any, exp: Callable[[Any], Any]) -> tuple[Any, Any]:
    """The point that y stands for, and its derivative. It rises with y, and nears a finite end exponentially."""
    if low is None:
        gap = exp(-y)
        return high - gap, gap
    odds = exp(y)
    if high is None:
        return low + odds, odds
    rest, share = 1 / (1 + odds), 1 / (1 + 1 / odds)
    return low * rest + high * share, (high - low) * rest * share


def locate(low: Any, high: Any, point: Any, log: Callable[[Any], Any]) -> Any:
    """The inverse of `place`."""
    if low is None:
        return -log(high - point)
    return log(point - low if high is None else (point - low) / (high - point))


class AxisRange(NamedTuple):
    """An end that is None is infinite. The whole line is mapped by sinh if `stretch` gives a centre and a scale."""

    low: Ball | None
    high: Ball | None
    stretch: tuple[Ball, Ball] | None = None

    def place(self, y: Ball) -> tuple[Ball, Ball]:
        low, high, stretch = self
        if low is not None or high is not None:
            return place(low, high, y, arb.exp)
        if stretch is None:
            return y, ONE
        odd, even = y.sinh_cosh()
        return stretch[0] + stretch[1] * odd, stretch[1] * even

    def locate(self, point: Ball) -> Ball:
        low, high, stretch = self
        if low is not None or high is not None:
            return locate(low, high, point, arb.log)
        return point if stretch is None else ((point - stretch[0]) / stretch[1]).asinh()

    @property
    def linear(self) -> bool:
        return self.low is None and self.high is None and self.stretch is None
