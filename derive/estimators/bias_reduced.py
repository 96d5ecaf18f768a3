"""The root of an adjusted score: Firth's (1993) for the mean, and that of Kenne Pagui et al. (2017) for the median."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING

import sympy as sp
from flint import arb, arb_mat

from derive import limits
from derive.budget import Budget
from derive.certainty import Certainty
from derive.declaration.model import Coordinates
from derive.errors import DoesNotExist, NoClosedForm
from derive.estimators.adjusted_score import (
    adjusted_sides,
    continued,
    no_formula_advice,
    root_in_closed_form,
    working_frames,
)
from derive.estimators.maximum_likelihood import maximum_likelihood
from derive.estimators.rule import Rule
from derive.evaluation.balls import ONE, Ball, Vector
from derive.evaluation.on_balls import Bound, ball
from derive.expansions.calculus import Calculus, Cancelling, Element, Structured, Taylor
from derive.expansions.series import Expander
from derive.expansions.stochastic import RootMoments, median_gap
from derive.failures import Unresolved
from derive.geometry.frame import Frame
from derive.inference.closed_form import ClosedForm, unchanged
from derive.inference.sample import Sample, central_sample
from derive.inference.solution import GivenTheta, Solution
from derive.models.likelihood import Place
from derive.numerics.optimize.newton import System, continue_root, refine_root, system_of
from derive.precision import roughly, working_bits
from derive.symbolic.matrices import eliminate, solve_linear
from derive.symbolic.rational_functions import Ratio, TooLarge
from derive.symbolic.shared_parts import Differentiator
from derive.symbolic.singularities import has_branches

if TYPE_CHECKING:
    from derive.batch.plan import Plan

# A stride costs about the square of the reach. At usual scales this allows 300, enough to close in on a lost root.
_WORK, _FEWEST_STRIDES = 300 * 256**2, 16


@dataclass(frozen=True, eq=False)
class MeanReduced(Rule):
    """Of all roots, the one that moves continuously from the MLE as 1/N grows from 0."""

    unbiased_in: Coordinates
    kind, name, formula_is_complete = "bias_reduced", "bias-reduced MLE", False

    @property
    def detail(self) -> str:
        return f"unbiased in {self.geometry.wording.coordinates(self.unbiased_in)}"

    @property
    def own_coordinates(self) -> Coordinates:
        return self.unbiased_in

    def _step(self, calculus: Cancelling, value: Ratio, rates: Sequence[Ratio]) -> Ratio:
        """How far a coordinate moves from its MLE, times N. `rates` are its derivatives in η."""
        return -self.likelihood.sampling_moments(calculus).average(Taylor(calculus, value), 1)

    def adjustment(self, frame: Frame) -> list[Ratio]:
        """What is added to the score in θ. It is also the step in η, times N."""
        calculus, values = Cancelling(frame), list(map(frame.lift, self.unbiased_in.values))
        rates = [[calculus.by_eta(value, i) for i in range(len(values))] for value in values]
        return solve_linear(rates, [self._step(calculus, *pair) for pair in zip(values, rates, strict=True)])

    def estimating_equations(self, frame: Frame) -> tuple[sp.Expr, ...]:
        return () if self.geometry.model.form else adjusted_sides(frame, self.adjustment(frame))

    def expander(self, calculus: Calculus) -> Expander:
        return self.likelihood.adjusted_series(calculus, partial(self._adjustment_in, calculus))

    def _adjustment_in(self, calculus: Calculus) -> list[Element]:
        if not isinstance(moments := self.likelihood.sampling_moments(calculus), RootMoments):
            return list(map(calculus.adopt, self.adjustment(calculus.frame)))
        frame, axes, values = calculus.frame, range(calculus.size), self.unbiased_in.values
        steps = [self._general_step(moments, Taylor(calculus, calculus.lift(value))) for value in values]
        rates = eliminate(frame.jacobian(list(map(frame.lift, values))), invert=True)[1]
        moves = [calculus.dot(zip(map(calculus.adopt, row), steps, strict=True)) for row in rates]
        return [calculus.dot((moments.cumulant((a,), (b,)), moves[b]) for b in axes) for a in axes]

    def _general_step(self, moments: RootMoments, value: Taylor) -> Element:
        return -moments.average(value, 1)

    @cached_property
    def _in_theta(self) -> list[sp.Expr]:
        frame = self.geometry.easiest
        if self.geometry.model.form:
            return self._adjustment_in(Structured(self.geometry, frame, Budget(limits.SERIES_TERMS, TooLarge())))
        return frame.in_theta(list(map(frame.field.expression, self.adjustment(frame))))

    @cached_property
    def _equations(self) -> tuple[list[sp.Expr], list[sp.Symbol]]:
        """The residuals and their Jacobian, in θ, and in 1/N and the mean."""
        weight, differentiate = sp.Dummy(real=True), Differentiator()
        gradient = self.likelihood.objective.jet[1:]
        residuals = [slope - weight * a for slope, a in zip(gradient, self._in_theta, strict=False)]
        slopes = [differentiate(residual, axis) for residual in residuals for axis in self.geometry.theta]
        return [*residuals, *slopes], [weight, *self.likelihood.mean]

    def _system(self, given: Sequence[sp.Expr | Ball]) -> System:
        equations, symbols = self._equations
        return system_of(Bound(equations, self.geometry.theta, symbols, given))

    def solution(self, sample: Sample, digits: int | None, method: str) -> Solution:
        if any(self._in_theta) and sample.located.inland:
            return self._without_mle(sample)
        if not any(self._in_theta) or sample.located.place in (Place.GAP, Place.NO_PEAK):
            return maximum_likelihood(sample)
        # A mean on the boundary has no MLE to start from. It is reached from one with a further, central observation.
        start = sample
        if not sample.interior:
            pairs = zip(sample.mean, central_sample(self.likelihood.unrestricted).mean, strict=True)
            start = replace(sample, mean=tuple((sample.n * x + centre) / (sample.n + 1) for x, centre in pairs))
        stops = [(sp.S.Zero, *start.mean), *dict.fromkeys([(1 / sample.n, *start.mean), (1 / sample.n, *sample.mean)])]
        reach = self.likelihood.reach(max(sample.log_scale, start.log_scale))
        with working_bits(reach), roughly(not self.likelihood.has_mean):
            theta: Vector = [x.mid() for x in self.likelihood.refine(start.mean, start.located.theta, reach)]
            self.require_finite_moments(theta)
            for origin, goal in pairwise(stops):
                theta = self._followed(theta, origin, goal, sample, reach)
            self.require_finite_moments(theta)
        return GivenTheta(sample, "newton", lambda bits: refine_root(self._system(stops[-1]), theta, bits))

    def _without_mle(self, sample: Sample) -> Solution:
        """The residual is shrunk to nothing from points on the likelihood's way out, which must lead to one root."""
        system, natural, roots = self._system((1 / sample.n, *sample.mean)), self.geometry.model.natural, []

        def shrunk(residuals: Vector, share: Ball) -> System:
            def lessened(point: Vector) -> tuple[Vector, Sequence[Vector]]:
                values, slopes = system(point)
                return [value - (ONE - share) * r.mid() for value, r in zip(values, residuals, strict=True)], slopes

            return lessened

        with working_bits(96), roughly(not self.likelihood.has_mean):
            for start in sample.located.inland:
                system_at = partial(shrunk, system(start)[0])
                with suppress(Unresolved):
                    root, share = continue_root(
                        system_at, start, lambda point: natural.side(point) > 0, arb(2) ** -12, 4 * _FEWEST_STRIDES
                    )
                    roots += [refine_root(system, root, 48)] if share >= 1 else []
                if not roots:
                    break
            if not roots[1:] or not all(map(arb.overlaps, *roots)):
                raise Unresolved(
                    f"the likelihood has no maximum, since {sample.located.remark}, and no one root of the adjusted "
                    "score was found without it"
                )
            self.require_finite_moments(theta := [x.mid() for x in roots[0]])
        return GivenTheta(sample, "newton", partial(refine_root, system, theta))

    def _followed(
        self, start: Vector, origin: Sequence[sp.Expr], goal: Sequence[sp.Expr], sample: Sample, reach: int
    ) -> Vector:
        def system_at(share: Ball) -> System:
            return self._system(
                [a if a == b else ball(a) * (ONE - share) + ball(b) * share for a, b in zip(origin, goal, strict=True)]
            )

        natural, least = self.geometry.model.natural, arb(-reach / 8).exp()
        most = max(_WORK // reach**2, _FEWEST_STRIDES)
        theta, share = continue_root(system_at, start, lambda point: natural.side(point) > 0, least, most)
        if share >= 1:
            return theta
        # It is lost where it meets another root, so that the Jacobian is singular, or where it runs off.
        plain = self._system([sp.S.Zero, *origin[1:]])
        slope, volume, at_start = (
            arb_mat(found[1]).det() for found in (system_at(share)(theta), plain(theta), plain(start))
        )
        where = self.geometry.wording.point(theta)
        if not (abs(slope / volume) < least.root(8) or abs((volume / at_start).log()) > reach / 32):
            raise Unresolved(f"the adjusted score's root cannot be followed beyond {where}")
        raise DoesNotExist(
            f"at N = {sample.n} the adjusted score has no root that continues from the MLE: the root is lost "
            f"near {where}"
        )

    def solved(self, target: Coordinates, frame: Frame) -> ClosedForm:
        geometry, likelihood = self.geometry, self.likelihood
        if not any(self._in_theta):
            return unchanged(target, frame)
        natural = geometry.model.natural
        for working in working_frames(geometry) * (not geometry.model.unspecified and not geometry.model.restricted):
            root = root_in_closed_form(likelihood, natural, working, self.estimating_equations(working), frame)
            if root and root.always and (margins := continued(likelihood, natural, working, root)) is not None:
                alone = geometry.size == 1 or not has_branches(*root.solution)
                certainty = Certainty.PROVED if alone else Certainty.CHECKED
                return replace(root.form, margins=(*root.form.margins, *margins), certainty=certainty)
        raise NoClosedForm("the adjusted score has no root in closed form", advice=no_formula_advice())

    def plan(self, plan: "Plan", target: Coordinates) -> Sequence[sp.Expr]:
        from derive.batch.adjusted_means import AdjustedMeans  # formulas never need NumPy, and start faster without

        if not (form := self.find_closed_form(target, self.geometry.best_frame("standard"))):
            roots = AdjustedMeans(plan.inverse, self._in_theta)
            return plan.read(plan.with_theta(plan.near_peak(roots, self.geometry.size, tails_matter=False)), target)
        plan.guard(plan.at_mle(form.margins, form.frame.coordinates))
        return plan.at_mle(form.values, form.frame.coordinates)


class MedianReduced(MeanReduced):
    """It does not change when each coordinate is replaced by a monotone function of itself."""

    kind, name = "median_reduced", "median-bias-reduced MLE"

    @property
    def detail(self) -> str:
        return f"in {self.geometry.wording.coordinates(self.unbiased_in)}"

    def _step(self, calculus: Cancelling, value: Ratio, rates: Sequence[Ratio]) -> Ratio:
        """Less the gap between the mean and the median of its MLE, which is (T(V, V, V)/3 − V·∂²v·V/2)/(V·∂v)."""
        frame, axes = calculus.frame, range(len(rates))

        def along(function: Ratio) -> Ratio:
            return calculus.total(rate * frame.d(function, k) for k, rate in enumerate(rates) if rate)

        skewness = calculus.total(
            rates[i] * rates[j] * along(frame.metric[i][j]) for i in axes for j in axes if rates[i] and rates[j]
        )
        bend = calculus.total(rates[i] * along(frame.d(value, i)) for i in axes if rates[i])
        return super()._step(calculus, value, rates) - (skewness / 3 - bend / 2) / along(value)

    def _general_step(self, moments: RootMoments, value: Taylor) -> Element:
        return super()._general_step(moments, value) - median_gap(moments, value)
