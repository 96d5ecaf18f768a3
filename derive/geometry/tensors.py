"""The information and the skewness as tensors in a frame's own coordinates u. Indices rise, and refer to u."""

from collections.abc import Iterable
from functools import cache, cached_property

from derive.geometry.frame import Frame
from derive.symbolic.matrices import eliminate
from derive.symbolic.rational_functions import Ratio


class Tensors:
    def __init__(self, frame: Frame) -> None:
        self.frame, self._axes = frame, range(len(frame.symbols))
        self._slopes = cache(self._slopes_of)

    def _slopes_of(self, dual: bool, *index: int) -> list[Ratio]:
        """Derivatives in u of θ, or of its dual η."""
        frame = self.frame
        if not index:
            return frame.eta if dual else list(map(frame.field, frame.theta))
        return [
            value and frame.field.diff(value, frame.symbols[index[-1]]) for value in self._slopes(dual, *index[:-1])
        ]

    def _dot(self, first: Iterable[Ratio], second: Iterable[Ratio]) -> Ratio:
        return sum((a * b for a, b in zip(first, second, strict=True) if a and b), self.frame.field.number(0))

    def information(self, a: int, b: int) -> Ratio:
        """g_ab = ∂_a θ · ∂_b η."""
        return self._dot(self._slopes(False, a), self._slopes(True, b))

    def inverse(self, a: int, b: int) -> Ratio:
        return self._dot(self.frame.theta_rates[a], self.frame.eta_rates[b])

    def skewness(self, a: int, b: int, c: int) -> Ratio:
        """The difference of the two flat connections: T_abc = ∂_a∂_b η · ∂_c θ − ∂_a∂_b θ · ∂_c η."""
        mixture, exponential = (
            self._dot(self._slopes(dual, a, b), self._slopes(not dual, c)) for dual in (True, False)
        )
        return mixture - exponential

    @cached_property
    def determinant(self) -> Ratio:
        return self.frame.determinant * eliminate([self._slopes(False, a) for a in self._axes], invert=False)[0] ** 2
