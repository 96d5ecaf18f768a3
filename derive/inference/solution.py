"""An estimate that can be computed to any accuracy, in any coordinates."""

import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial

import mpmath
import sympy as sp
from flint import arb, arb_mat

from derive import limits
from derive.certainty import Certainty
from derive.errors import DoesNotExist, PrecisionNotReached
from derive.evaluation.balls import NAN, ZERO, Ball, Vector, accurate, finite, resolved, scale_of, sharpen, widen
from derive.evaluation.on_balls import across_holes, ball, lambdify, radii_are_bounds
from derive.failures import Unresolved
from derive.inference.boundary_limits import exact_limits, limits_at
from derive.inference.digits import certain_digits, certify, error_digits
from derive.inference.posterior_forms import Conjugacy
from derive.inference.sample import Sample
from derive.models.likelihood import Located, Place
from derive.precision import bits_for, roughly, working_bits
from derive.symbolic.shared_parts import Differentiator, holds
from derive.symbolic.singularities import must_be_positive


class Solution:
    """`theta` and `eta` aim at a number of digits, and their balls say what was reached."""

    cheap = True
    quick_digits = limits.DEFAULT_DIGITS  # what it reports unless more are asked for

    def __init__(self, sample: Sample, method: str) -> None:
        self.sample, self.method, self.geometry = sample, method, sample.likelihood.geometry

    def theta(self, digits: float) -> Vector:
        raise NotImplementedError

    def eta(self, digits: float) -> Vector:
        return self.values(self.geometry.eta, digits)

    def certainty(self, digits: int) -> Certainty:
        """Of η, θ and the standard parameters."""
        geometry, working = self.geometry, digits + 10
        functions = [*geometry.eta, *geometry.model.standard.values]
        searched = not self.sample.likelihood.is_concave  # for the highest of its peaks
        if searched or not radii_are_bounds(geometry.theta, functions) or not self.is_enclosed(working):
            return Certainty.CHECKED
        with working_bits(2 * bits_for(working) + 64):
            direct = lambdify(geometry.theta, functions)(*self.theta(working))
        return Certainty.PROVED if resolved(bits_for(digits), bits_for(digits))(direct) else Certainty.CHECKED

    def is_enclosed(self, digits: float) -> bool:
        """Whether the estimate is proved to exist, and to lie in the balls of `theta`."""
        return False

    def _has_mean(self, eta: Vector, digits: float) -> bool:
        theta = self.theta(digits)
        with working_bits(4 * bits_for(digits) + 256):
            return self.sample.likelihood.encloses(eta, [widen(x, x.rad() * 8) for x in theta])

    def values(self, functions: Sequence[sp.Expr], digits: float) -> Vector:
        """Functions of θ at the estimate."""
        theta = self.theta(digits)
        if tuple(functions) == self.geometry.theta:
            return theta
        if holds(sp.atan2, *functions):  # on its cut, an angle follows the zero that θ reports
            errors = cache(lambda: self.errors(self.geometry.theta))
            theta = [
                ZERO if x.contains(0) and x.rad() < errors()[k] * 10.0 ** -min(digits - 3, 300) else x
                for k, x in enumerate(theta)
            ]
        return over_ball(lambdify(self.geometry.theta, functions), theta, digits)

    def reached(self, most: int) -> int:
        """Where the accuracy cannot be raised: the digits that hold for all coordinates and standard errors alike."""
        geometry, found = self.geometry, []
        for functions in filter(None, dict.fromkeys([geometry.eta, geometry.theta, geometry.model.standard.values])):
            values = self.eta(most) if functions == geometry.eta else self.values(functions, most)
            found.append(certain_digits(values, partial(self.errors, functions)))
        if found[0] >= 1:
            found.append(error_digits(self.error_balls, geometry, most, min(found[0], most)))
        # Any that has no digit at all raises when it is read, and does not spoil the others.
        return int(min(most, max(found[0], 0), *(digits for digits in found if digits >= 1)))

    def certified(self, functions: Sequence[sp.Expr], digits: int) -> tuple[mpmath.mpf, ...]:
        """Functions of θ at the estimate, with every digit right."""
        functions = tuple(functions)
        compute = self.eta if functions == self.geometry.eta else partial(self.values, functions)
        try:
            return certify(compute, digits, lambda: self.errors(functions), self.cheap)
        except PrecisionNotReached:
            self._require_real(functions)
            raise

    def _require_real(self, functions: Sequence[sp.Expr]) -> None:
        for function in functions if self.sample.interior and functions != self.geometry.eta else ():
            needs = list(must_be_positive(function))
            if needs and any(value < 0 for value in self.values(needs, 10)):
                where = self.geometry.wording.point(self.rough_theta)
                raise DoesNotExist(f"the estimate lies at {where}, where {function} is not real")

    def _delta_method(self, functions: Sequence[sp.Expr]) -> Callable[..., Vector]:
        """Standard errors, √(∂u·g⁻¹·∂u/N), as a function of θ."""
        differentiate, axes = Differentiator(), self.geometry.theta
        slopes = [differentiate(function, axis) for function in functions for axis in axes]
        function, size = lambdify(axes, [*self.geometry.metric, *slopes]), len(axes)

        def at(*point: arb) -> Vector:
            values = function(*point)
            metric, rows = arb_mat(size, size, values[: size * size]), arb_mat(len(functions), size, values[size**2 :])
            covariance = rows * metric.solve(rows.transpose(), nonstop=True, algorithm="lu") / ball(self.sample.n)
            return [covariance[k, k].sqrt() for k in range(len(functions))]

        return at

    def errors(self, functions: Sequence[sp.Expr]) -> Vector:
        """Rough standard errors, as the scale of values that may be zero. They are not for showing."""
        at = across_holes(self._delta_method(functions))
        with working_bits(96), roughly():
            point = [x.mid() for x in self.rough_theta]
            found = sharpen(lambda: at(*point), accurate(24), most=4096)
            # At a singular point of the coordinates, such as concentration 0, take the errors next to it.
            return (
                found
                if finite(found)
                else sharpen(lambda: at(*[(x + 2.0**-40).mid() for x in point]), accurate(24), most=4096)
            )

    def error_balls(self, functions: Sequence[sp.Expr], working: float, digits: float) -> Vector:
        """Standard errors over θ's ball. NaN if it may hold a singular point, and not half the `digits` agree on it."""
        theta, at, bits = self.theta(working), self._delta_method(functions), bits_for(working)
        with working_bits(2 * bits + 64):
            direct = at(*theta)
            if accurate(bits_for(digits + 1))(direct) or not finite(theta):
                return direct
            theta = [x + arb(0, scale_of(x) * arb(2) ** -bits) if x.is_exact() else x for x in theta]
            sampled = _around(across_holes(at), theta, direct, bits)
        pairs = zip(direct, sampled, strict=True)
        return [s if d.is_finite() or s.rel_accuracy_bits() > bits_for(digits / 2) else NAN for d, s in pairs]

    def certified_errors(self, functions: Sequence[sp.Expr], digits: int, wanted: int) -> tuple[mpmath.mpf, ...]:
        """The standard errors of an estimate of so many digits, to those `wanted`. NaN where there is none."""
        compute = cache(lambda working: self.error_balls(functions, working, digits))
        first = compute(digits + (10 if self.cheap else 1.5))
        if self.cheap and not finite(first):  # as for a value that may be zero, look much closer
            first = compute(2 * digits + 320)
        known, found = {k: error for k, error in enumerate(first) if error.is_finite()}, {}

        def best(working: float) -> Vector:
            errors = first if accurate(bits_for(wanted) + 2)([*known.values()]) else compute(working)
            return [errors[k] for k in known]

        if known:
            found = dict(zip(known, certify(best, wanted, lambda: [*known.values()], self.cheap), strict=True))
        return tuple(found.get(k, mpmath.nan) for k in range(len(functions)))

    @cached_property
    def rough_theta(self) -> Vector:
        return self.theta(10)


def over_ball(function: Callable[..., Vector], theta: Vector, digits: float) -> Vector:
    with working_bits(2 * bits_for(digits) + 64):
        values = function(*theta)
        if finite(theta) and not all(value.rel_accuracy_bits() > bits_for(digits) / 2 for value in values):
            values = _around(across_holes(function), theta, values, bits_for(digits))
        return values


def _around(function: Callable[..., Vector], theta: Vector, direct: Vector, bits: int) -> Vector:
    """Ball arithmetic overestimates where a formula cancels. The spread over the ball's corners does not."""
    middle = [x.mid() for x in theta]

    def at(point: Vector) -> Vector:
        return sharpen(lambda: function(*point), resolved(bits, 2 * bits), most=16 * bits + 16384)

    centre = at(middle)
    spread = [ZERO] * len(centre)
    for k, x in enumerate(theta):
        for end in () if x.is_exact() else (x.lower(), x.upper()):
            moved = at([*middle[:k], end, *middle[k + 1 :]])
            spread = [s + 2 * abs(m - c) for s, m, c in zip(spread, moved, centre, strict=True)]
    sampled = [c + arb(0, s.abs_upper()) if s.is_finite() else NAN for c, s in zip(centre, spread, strict=True)]
    return [d if d.is_finite() and not s.rad() < d.rad() else s for d, s in zip(direct, sampled, strict=True)]


class GivenTheta(Solution):
    def __init__(
        self, sample: Sample, method: str, compute: Callable[[int], Vector], source: Solution | None = None
    ) -> None:
        """`compute` takes a number of bits. If it only evaluates a formula at a solution, that is the `source`."""
        super().__init__(sample, method)
        self.compute, self.source, self._best = compute, source, (0.0, list[Ball]())

    def is_enclosed(self, digits: float) -> bool:
        return self.source is not None and self.source.is_enclosed(digits)

    def theta(self, digits: float) -> Vector:
        if self.sample.likelihood.has_mean:
            return self.compute(bits_for(digits))
        if bits_for(digits) > self._best[0]:  # each step passes over the observations
            self._best = math.inf if self.sample.is_rounded else bits_for(digits), list(self.compute(bits_for(digits)))
        return self._best[1]


class GivenEta(Solution):
    """θ follows by Newton's method, with the radius of η carried through."""

    def __init__(
        self, sample: Sample, method: str, compute: Callable[[float], Vector], quick_digits: int | None = None
    ) -> None:
        """An η from a quadrature says how many digits come quickly."""
        super().__init__(sample, method)
        self.compute, self.cheap = compute, quick_digits is None
        self.quick_digits = quick_digits or limits.DEFAULT_DIGITS
        self.best: tuple[float, Vector] = 0.0, ()
        self.located: Located | None = None

    def eta(self, digits: float) -> Vector:
        if digits > self.best[0]:
            self.best = digits, self.compute(digits)
        return self.best[1]

    def theta(self, digits: float) -> Vector:
        eta, likelihood = self.eta(digits), self.sample.likelihood
        middle, start = [value.mid() for value in eta], self.sample.located.theta if self.sample.interior else None
        scale = max(self.sample.log_scale, self.best[0] * math.log(10) / 2)
        try:
            self.located = likelihood.locate(middle, scale, start) if finite(eta) else None
            if self.located and self.located.place is Place.GAP:
                raise DoesNotExist(
                    "the family is not steep, and the posterior mean of η is not the mean of any member: "
                    "the closest member lies on the boundary of the natural domain"
                )
            if self.located and self.located.place is Place.INTERIOR:
                bits = bits_for(self.best[0]) + int(2 * self.sample.log_scale)  # enough to keep θ off a near wall
                theta = likelihood.refine(eta, self.located.theta, bits)
                if self._linear(theta):
                    return theta
        except Unresolved:
            pass
        return [NAN] * len(eta)

    def is_enclosed(self, digits: float) -> bool:
        return self.cheap and self._has_mean(self.eta(digits), digits)

    def _linear(self, theta: Vector) -> bool:
        """The radius of θ is a first-order bound, which holds only while the metric barely changes across it."""
        function = across_holes(lambdify(self.geometry.theta, self.geometry.metric.diagonal()))
        with working_bits(2 * bits_for(self.best[0]) + 128):
            low, high = (function(*[end(x) for x in theta]) for end in (arb.lower, arb.upper))
            return not any(abs(a - b) > abs(a) / 8 for a, b in zip(low, high, strict=True)) and finite([*low, *high])

    @cached_property
    def rough_theta(self) -> Vector:
        theta = self.theta(self.best[0] or 10)
        return theta if finite(theta) or not self.sample.interior else self.sample.located.theta


class AtMean(Solution):
    """The member whose mean is given exactly. On the boundary, functions of θ are their limits."""

    def __init__(
        self, sample: Sample, method: str, target: Sample | None = None, basis: Certainty = Certainty.PROVED
    ) -> None:
        """`basis` is how it is known that the estimate has the target's mean."""
        super().__init__(sample, method)
        self.target, self.basis = target or sample, basis

    def certainty(self, digits: int) -> Certainty:
        if self.target.interior:
            return super().certainty(digits)
        exact = exact_limits(self.target, [*self.geometry.theta, *self.geometry.model.standard.values])
        return (
            self.basis if exact and self.geometry.size == 1 else Certainty.CHECKED
        )  # in more, by two ways of approach

    def is_enclosed(self, digits: float) -> bool:
        return self.basis is Certainty.PROVED and self._has_mean(self.eta(2 * digits + 20), digits)

    def eta(self, digits: float) -> Vector:
        with working_bits(bits_for(digits)):
            return [ball(value) for value in self.target.mean]

    def theta(self, digits: float) -> Vector:
        if not self.target.interior:
            return self.values(self.geometry.theta, digits)
        return self.sample.likelihood.refine(self.target.mean, self.target.located.theta, bits_for(digits))

    def values(self, functions: Sequence[sp.Expr], digits: float) -> Vector:
        if self.target.interior:
            return super().values(functions, digits)
        return limits_at(self.target, functions, digits, lambda near: AtMean(near, "").values)

    def errors(self, functions: Sequence[sp.Expr]) -> Vector:
        return super().errors(functions) if self.target.interior else [NAN] * len(functions)

    def certified_errors(self, functions: Sequence[sp.Expr], digits: int, wanted: int) -> tuple[mpmath.mpf, ...]:
        if not self.target.interior:
            return (mpmath.nan,) * len(functions)
        return super().certified_errors(functions, digits, wanted)


def conjugate_update(prior: Conjugacy, sample: Sample, basis: Certainty = Certainty.PROVED) -> Solution | None:
    """None if the updated mean is not interior, in which case no estimate exists."""
    if not (sample.n + prior.strength).is_positive:
        return None
    updated = Sample(sample.likelihood, sample.n, prior.updated(sample.n, sample.mean))
    return AtMean(sample, "closed form", updated, basis) if updated.interior else None
