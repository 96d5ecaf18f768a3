"""The member at the MLE plus an estimator's term in 1/N."""

from collections.abc import Sequence
from functools import cached_property

import sympy as sp
from flint import arb

from derive.declaration.model import Coordinates
from derive.errors import DoesNotExist, InvalidInput, as_typed, option
from derive.estimators.maximum_likelihood import maximum_likelihood
from derive.estimators.rule import Rule
from derive.estimators.warnings import outside_domain
from derive.evaluation.balls import NAN, ZERO, Ball, Vector, finite, resolved, rising_bits, short
from derive.evaluation.on_balls import Bound, ball, lambdify
from derive.failures import Unresolved
from derive.inference.sample import Sample
from derive.inference.solution import AtMean, GivenTheta, Solution, over_ball
from derive.numerics.optimize.newton import System, continue_root, refine_root, system_of
from derive.precision import is_rough, roughly, working_bits
from derive.symbolic.printing import mathematics
from derive.symbolic.shared_parts import Differentiator
from derive.symbolic.symbols import N

_NEAR_BOUNDARY = 1e-6  # a continuation that stops further in than this has met a singularity of the coordinates


class Correction:
    """The member whose coordinates are the MLE's plus a rule's 1/N term: equation (13), for the bias correction."""

    def __init__(self, rule: Rule, coordinates: Coordinates) -> None:
        self.rule, self.geometry, self.coordinates = rule, rule.geometry, coordinates
        frame = self.geometry.easiest
        self.terms = frame.in_theta(rule.expand(frame, "estimate", coordinates.values, 1)[1])
        corrected = [u + term / N for u, term in zip(self.coordinates.values, self.terms, strict=True)]
        self.corrected = lambdify((N, *self.geometry.theta), corrected)

    def solve(self, sample: Sample) -> Solution:
        mle = maximum_likelihood(sample)
        if not any(self.terms):
            return mle
        if not sample.interior:
            raise DoesNotExist(
                f"the mean {sample} lies on the boundary, and the bias correction needs an MLE inside the domain"
            )

        self.rule.require_finite_moments(sample.located.theta)

        def target(bits: int) -> Vector:
            for working in rising_bits(bits + 32, 16 * bits + 4096):
                values = over_ball(
                    lambda *x: self.corrected(ball(sample.n), *x), mle.theta(working * 0.3), working * 0.3
                )
                if resolved(bits, bits)(values) or ((sample.is_rounded or is_rough()) and finite(values)):
                    return values
            raise Unresolved("the bias correction cannot be evaluated at the MLE")

        # A value that costs a quadrature or a pass over the data is first taken only roughly.
        cheap = sample.likelihood.has_mean
        with roughly(not cheap):
            start = self._first_solution(sample, target(2 * sample.likelihood.reach(sample.log_scale) if cheap else 40))
        if self.coordinates.values == self.geometry.theta:
            return GivenTheta(sample, "newton", target, mle)
        return GivenTheta(sample, "newton", lambda bits: refine_root(self._system(target(bits)), start, bits))

    @cached_property
    def _equations(self) -> tuple[list[sp.Expr], list[sp.Symbol]]:
        differentiate, values = Differentiator(), self.coordinates.values
        goals = [sp.Dummy(real=True) for _ in values]
        slopes = [differentiate(u, axis) for u in values for axis in self.geometry.theta]
        return [*(u - goal for u, goal in zip(values, goals, strict=True)), *slopes], goals

    def _system(self, target: Vector) -> System:
        equations, goals = self._equations
        return system_of(Bound(equations, self.geometry.theta, goals, target))

    def _first_solution(self, sample: Sample, target: Vector) -> Vector:
        """A rough θ at which the coordinates take their corrected values."""
        natural, reach = self.geometry.model.natural, sample.likelihood.reach(sample.log_scale)
        with working_bits(2 * reach):
            if frame := self.geometry.find_frame(self.coordinates):
                theta = lambdify(frame.symbols, frame.theta)(*target)
            else:
                theta = self._follow(sample.located.theta, target, reach)
            if finite(theta) and natural.side(theta) > 0:
                residuals, _ = self._system(target)(theta)
                if frame is None or all(residual.contains(0) for residual in residuals):
                    return [x.mid() for x in theta]
        names = self.coordinates.symbols
        if self.coordinates == self.geometry.native.coordinates:
            names = self.geometry.best_frame("standard").theta
        values = ", ".join(
            f"{mathematics(name)} = {short(ZERO if u.contains(0) else u)}"
            for name, u in zip(names, target, strict=True)
        )
        raise DoesNotExist(
            f"at N = {sample.n} the bias correction leaves the natural domain: it gives {values}",
            advice=f"Remove the bias in other coordinates with {option('unbiased_in')}, or use Firth's estimator: "
            + (
                as_typed("bias_reduced(family).", "--estimator bias-reduced.")
                if self.geometry.model.form
                else as_typed("mdl(family, local=True).", "--estimator mdl --local.")
            ),
        )

    def _follow(self, theta: Vector, target: Vector, reach: int) -> Vector:
        """Continuation from the MLE, along a straight line in the coordinates."""
        natural = self.geometry.model.natural
        origin = natural.function(self.coordinates.values)(*theta)

        def system_at(share: Ball) -> System:
            return self._system([a + (b - a) * share for a, b in zip(origin, target, strict=True)])

        theta, share = continue_root(system_at, theta, lambda point: natural.side(point) > 0, arb(-reach / 4).exp())
        if share >= 1:
            return theta
        margins = natural.function(natural.positive)(*theta)
        if all(margin > _NEAR_BOUNDARY for margin in margins) and all(abs(x) < 1 / _NEAR_BOUNDARY for x in theta):
            raise InvalidInput(
                f"the coordinates are singular at {self.geometry.wording.point(theta)}, on the way to the "
                "corrected estimate"
            )
        return [NAN] * len(theta)


class Expanded(AtMean):
    """The series to order 1/N, taken in whichever coordinates are read, with the MLE's standard errors."""

    def __init__(self, rule: Rule, sample: Sample) -> None:
        super().__init__(sample, "expansion to order 1/N")
        self.rule, self._members = rule, dict[tuple[sp.Expr, ...], Solution]()

    def eta(self, digits: float) -> Vector:
        return self.values(self.geometry.eta, digits)

    def values(self, functions: Sequence[sp.Expr], digits: float) -> Vector:
        geometry = self.geometry
        name = "theta" if functions is geometry.theta else "eta" if functions is geometry.eta else "standard"
        return self._member(geometry.coordinates(name), digits).values(functions, digits)

    def _member(self, coordinates: Coordinates, digits: float) -> Solution:
        if coordinates.values not in self._members:
            try:
                member = Correction(self.rule, coordinates).solve(self.sample)
            except DoesNotExist:
                member = None
            if member is None or outside_domain(member, int(digits)):
                names = ", ".join(map(str, coordinates.symbols))
                raise DoesNotExist(f"in {names}, the series to order 1/N gives no member of the family")
            self._members[coordinates.values] = member
        return self._members[coordinates.values]
