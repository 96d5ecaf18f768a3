"""The data as the estimators see them: a sample size, a mean, and where that mean lies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sympy as sp

from derive.errors import InvalidInput, PrecisionNotReached
from derive.evaluation.balls import Vector, finite, log_size, pivots, rising_bits, sharpen, square, to_rational
from derive.evaluation.on_balls import ball
from derive.models.likelihood import Likelihood, Located, Place, magnitude
from derive.precision import roughly, working_bits
from derive.symbolic.arguments import parse_number, parse_numbers
from derive.symbolic.averages import Observed
from derive.symbolic.shared_parts import parts


@dataclass(frozen=True)
class Sample:
    likelihood: Likelihood
    n: sp.Expr
    mean: tuple[sp.Expr, ...]

    @property
    def values(self) -> tuple[sp.Expr, ...]:
        return self.n, *self.mean

    @cached_property
    def located(self) -> Located:
        with working_bits(64):  # exp(-1000) is as near 0 as a fraction of 435 digits
            sizes = [abs(log_size(ball(part))) for part in parts(*self.mean) if part.is_Pow or isinstance(part, sp.exp)]
        return self.likelihood.locate(self.mean, max([magnitude(*self.mean), *sizes]))

    @property
    def interior(self) -> bool:
        return self.located.place is Place.INTERIOR

    @property
    def is_rounded(self) -> bool:
        """Whether it is observations of which only doubles are kept."""
        return any(isinstance(rows, Observed) and rows.exact is None for rows in self.mean)

    @property
    def peaks(self) -> list[Vector]:
        return [*[self.located.theta] * self.interior, *self.located.others]

    @cached_property
    def log_scale(self) -> float:
        """The logarithm of the most extreme scale in the problem."""
        own = max(
            self.likelihood.scale,
            abs(math.log(self.n.p) - math.log(self.n.q)) if self.n.is_Rational else magnitude(self.n),
        )
        if not self.interior:
            return max(own, magnitude(*self.mean))
        objective, theta = self.likelihood.objective, self.located.theta
        function = objective.bind([*objective.jet[1 + len(theta) :], *objective.margins], self.mean).filled

        def scales() -> list[Any]:
            values = function(*theta)
            return [*pivots(square(values[: len(theta) ** 2])), *values[len(theta) ** 2 :]]

        with working_bits(64), roughly():
            found = sharpen(scales, lambda values: all(value > 0 for value in values))
            return max(own, *(abs(log_size(value)) * 0.75 for value in found), *map(log_size, theta))

    def __str__(self) -> str:
        if not self.likelihood.has_mean:
            return "the data"
        return f"({', '.join(map(_brief, self.mean))})" if len(self.mean) > 1 else _brief(self.mean[0])


def _brief(number: sp.Expr) -> str:
    return str(number) if magnitude(number) < 120 else str(sp.N(number, 20))


def sample_at(likelihood: Likelihood, y: Sequence[float]) -> Sample:
    """One observation whose mean is that of the member at these coordinates of Θ's chart."""
    domain = likelihood.geometry.model.domain
    if not likelihood.has_mean:
        return Sample(likelihood, sp.S.One, likelihood.typical_rows())
    function = domain.function(likelihood.expected)
    for bits in rising_bits(256, 1 << 15):  # far out, η can lose thousands of bits to cancellation
        with working_bits(bits):
            eta = function(*domain.place(domain.cells[0], y))
        if finite(eta) and all(value.contains(0) or value.rel_accuracy_bits() > 64 for value in eta):
            break
        if (
            finite(eta) and likelihood.geometry.model.summed
        ):  # a sum's error is not cancellation, and more bits are dear
            break
    if not finite(eta):
        raise PrecisionNotReached("the mean of the statistic cannot be evaluated at a point inside the domain", 0)
    with working_bits(64):
        return Sample(likelihood, sp.S.One, tuple(to_rational(+value.mid()) for value in eta))


def central_sample(likelihood: Likelihood) -> Sample:
    return sample_at(likelihood, [0.2 + 0.1 * k for k in range(likelihood.geometry.size)])


def read_sample(likelihood: Likelihood, n: Any, mean: Any) -> Sample:
    size, values = parse_number(n, "n"), parse_numbers(mean, "mean")
    if not size.is_positive:
        raise InvalidInput(f"n must be positive, not {size}")
    if len(values) != (components := len(likelihood.expected)):
        raise InvalidInput(f"mean has {len(values)} components, but the family's statistic has {components}")
    sample = Sample(likelihood, size, values)
    if sample.located.place is Place.OUTSIDE:
        raise InvalidInput(f"the mean {sample} lies outside the convex support of the statistic: no data can have it")
    return sample
