"""Mapping the whole line onto an interval."""

from typing import NamedTuple

from derive.evaluation.balls import ONE, Ball


class AxisRange(NamedTuple):
    """An end that is None is infinite. The whole line is mapped by sinh if `stretch` gives a centre and a scale."""

    low: Ball | None
    high: Ball | None
    stretch: tuple[Ball, Ball] | None = None

    def place(self, y: Ball) -> tuple[Ball, Ball]:
        """The point that y stands for, which rises with y, and its derivative."""
        low, high, stretch = self
        if low is None:
            if high is not None:
                gap = (-y).exp()
                return high - gap, gap
            if stretch is None:
                return y, ONE
            odd, even = y.sinh_cosh()
            return stretch[0] + stretch[1] * odd, stretch[1] * even
        odds = y.exp()
        if high is None:
            return low + odds, odds
        share = (high - low) / (1 + odds)
        return (low + share * odds if y < 0 else high - share), share * odds / (1 + odds)

    def locate(self, point: Ball) -> Ball:
        """The inverse of `place`."""
        low, high, stretch = self
        if low is None and high is None:
            return point if stretch is None else ((point - stretch[0]) / stretch[1]).asinh()
        return ((ONE if low is None else point - low) / (ONE if high is None else high - point)).log()

    @property
    def linear(self) -> bool:
        return self.low is None and self.high is None and self.stretch is None
