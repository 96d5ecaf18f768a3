"""Posterior expectations in numbers: the existence check, then the integrator that suits the dimension."""

import math
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import product

import sympy as sp

from derive import limits
from derive.certainty import Certainty
from derive.errors import DoesNotExist, PrecisionNotReached, as_typed, use_series
from derive.evaluation.balls import ZERO, Ball, Vector, ball_sign, sharpen
from derive.evaluation.on_balls import ball, lambdify
from derive.failures import Diverges, Unresolved
from derive.geometry.geometry import facts
from derive.inference.existence import PosteriorTails, worst_failure
from derive.inference.posterior_forms import marginals
from derive.inference.sample import Sample
from derive.models.likelihood import magnitude
from derive.models.priors import PriorDensity
from derive.numerics.cells import Approach
from derive.numerics.domains.features import find_features, is_log_concave
from derive.numerics.domains.pieces import require_real
from derive.numerics.integrate.closed_form import Condition, Marginal, integrate_innermost
from derive.numerics.integrate.integrand import Integrand, Request
from derive.numerics.integrate.iterated import integrate
from derive.numerics.integrate.line import outer_lines
from derive.numerics.tails.rays import Growth
from derive.precision import bits_for, roughly, working_bits
from derive.progress import progress
from derive.symbolic.shared_parts import symbols_in
from derive.symbolic.symbols import N

QUICK_NODES, MOST_NODES = 10_000_000, 100_000_000
_DEAR_NODES = 200  # times the digits to the power of the dimension, where each node is an integral itself
MAX_NESTED = 3
_ROUGH_DIGITS = 8  # what doubles give for a posterior over observations


class PosteriorIntegrals:
    """The integrals of the posterior, alone and times each observable. Built once, and used for any data."""

    def __init__(
        self,
        weight: PriorDensity,
        observables: Sequence[sp.Expr],
        name: str,
        likelihood: bool = True,
        analytic: bool = False,
        most_nodes: float = math.inf,
        further: Sequence[sp.Symbol] = (),
    ) -> None:
        """Observables that are known to be `analytic` in Θ are not searched for corners and poles.

        `most_nodes` is for a result that is only worth having if it comes quickly. The observables may hold `further`
        symbols, whose values go to `means`.
        """
        self.most_nodes = most_nodes
        self.weight, self.observables, self.name, self.likelihood = weight, tuple(observables), name, likelihood
        self.geometry = weight.geometry
        self.parameters = (*weight.likelihood.data, *further)
        self._surveyed: Sample | None = None  # the last data whose posterior was seen to have one peak
        self._searched = bool(self._user_observables) and not analytic
        self.pieces = weight.pieces_for(self.observables) if self._searched else weight.pieces
        for piece in self.pieces:
            for observable in piece.observables:
                require_real(weight.region, self.geometry.local_field, piece.cell, observable, name)
        self.ends = PosteriorTails(weight, self.observables, of_integral=True, pieces=self.pieces)
        self.scale = magnitude(weight.given, weight.tilt, *self.observables)

    @cached_property
    def _reduced(self) -> list[tuple[Integrand, tuple[Condition, ...]]]:
        found = []
        for marginal, component in marginals(self.weight, self.observables, self.likelihood, self.pieces):
            features = find_features(component, marginal.cell.axes)
            for observable in marginal.observables if self._searched else ():
                features += find_features(observable, marginal.cell.axes)
            while len(marginal.cell.axes) > 1 and (simpler := self._without_inner_axis(marginal)) is not None:
                marginal = simpler
            features = tuple(feature for feature in features if feature.level < len(marginal.cell.axes))
            whole = len(marginal.cell.axes) == self.geometry.size
            reserve = cache(partial(find_features, self.geometry.model.psi if whole else sp.S.One, marginal.cell.axes))
            one_peak = self.weight.likelihood.is_concave and is_log_concave(component, self.geometry.theta)
            uneven = not one_peak, bool(self._user_observables and self.name)
            integrand = Integrand(
                marginal.cell, self.parameters, marginal.log_density, marginal.observables, features, reserve, *uneven
            )
            found.append((integrand, marginal.conditions))
        return found

    @property
    def _user_observables(self) -> tuple[sp.Expr, ...]:
        return () if self.observables == self.geometry.eta else self.observables

    def _without_inner_axis(self, marginal: Marginal) -> Marginal | None:
        """Gaussian axes are always integrated in closed form, and others while too many are left."""
        # A conditional mean can be integrable where the observable is not, so a user's own is left whole.
        axis, model = marginal.cell.axes[-1], self.geometry.model
        gaussian_only = len(marginal.cell.axes) <= MAX_NESTED
        if axis in symbols_in(*self._user_observables) or (
            gaussian_only and not marginal.log_density.is_polynomial(axis)
        ):
            return None
        return integrate_innermost(marginal, facts(model, model.domain), gaussian_only)

    @property
    def integrands(self) -> list[Integrand]:
        return [integrand for integrand, _ in self._reduced]

    @property
    def dimension(self) -> int:
        return max(len(integrand.cell.axes) for integrand in self.integrands)

    def reach(self, sample: Sample) -> int:
        return sample.likelihood.reach(max(sample.log_scale, self.scale))

    def failure(
        self,
        of_mass: bool,
        way: Approach | None,
        sample: Sample,
        when: str = "",
        certainty: Certainty = Certainty.PROVED,
    ) -> DoesNotExist:
        where = self.geometry.wording.approach(way) if way else "the parameters approach the boundary"
        if not self.likelihood:
            return DoesNotExist(f"the prior is improper: its integral diverges as {where}", certainty, where)
        what = "the posterior is improper" if of_mass else f"the posterior mean of {self.name} is infinite"
        when = when or f"at N = {sample.n}"
        if not sample.interior and self.geometry.model.form is None:
            when = f"at N = {sample.n} and the boundary mean {sample}"
        box = self.geometry.wording.box_around(sample.located.theta) if sample.interior and self.weight.smooth else None
        example = as_typed(f"restrict({box!r})", f"--restrict {box!r}") if box else as_typed("restrict()", "--restrict")
        advice = f"Change {as_typed('the prior', '--prior')}, or narrow the domain with {example}, or {use_series()}."
        in_paper = self.geometry.model.form is None and bool(of_mass or not self._user_observables)
        source = " (Takeuchi's Assumption 2 fails)" * in_paper
        return DoesNotExist(f"{what} {when}; the integral diverges as {where}{source}", certainty, advice=advice)

    def require_conditions(self, conditions: Sequence[Condition], sample: Sample) -> None:
        if not conditions:
            return
        function = lambdify(self.parameters, [condition.margin for condition in conditions])
        with working_bits(128):
            margins = sharpen(
                lambda: function(*map(ball, sample.values)), lambda found: all(map(ball_sign, found)), 8192
            )
        for condition, margin in sorted(zip(conditions, margins, strict=True), key=lambda pair: not pair[0].of_mass):
            if not margin > 0:
                plain = symbols_in(condition.margin) == {N} and len(roots := sp.solve(condition.margin, N)) == 1
                raise self.failure(
                    condition.of_mass, condition.where, sample, f"unless N > {roots[0]}" if plain else ""
                )

    def require_finite(self, sample: Sample) -> None:
        for _, conditions in self._reduced:
            self.require_conditions(conditions, sample)
        n, what = sample.n if self.likelihood else sp.S.Zero, "posterior" if self.likelihood else "prior"
        tails = self.ends.tails(sample, self.reach(sample), sample.located.theta)
        worst, certainty = worst_failure(tails, n, f"the integral of the {what} converges", self.geometry)
        if worst:
            when = worst.when(n) if self.likelihood else ""
            raise self.failure(worst.of_mass, worst.ray.where, sample, when, certainty)
        # The marginal of the last axis left follows a funnel, which no ray does.
        for integrand, side in product(self.integrands, (-1, 1)):
            if len(integrand.cell.axes) == 1 < self.geometry.size:
                for component, growth in enumerate(integrand.growths(sample.values, (), side)):
                    if growth in (Growth.LEVEL, Growth.RISES):
                        raise self.failure(not component, integrand.cell.towards(0, side), sample)

    def require_reachable(self, digits: int) -> None:
        table = limits.SUMMED_QUADRATURE_DIGITS if self.weight.likelihood.summed else limits.QUADRATURE_DIGITS
        most = table.get(self.dimension, 0)
        if not most:
            raise PrecisionNotReached(
                f"quadrature handles up to {max(limits.QUADRATURE_DIGITS)} dimensions, and this posterior has "
                f"{self.dimension}; {use_series()}",
                0,
            )
        if digits > most:
            raise PrecisionNotReached(f"quadrature in {self.dimension} dimensions reaches at most {most} digits", most)

    @property
    def quick_digits(self) -> int:
        """What the tuned integrator, or beyond its reach the lattice, gives without a long wait."""
        likelihood, dimension = self.weight.likelihood, self.dimension
        if self.likelihood and not likelihood.has_mean:
            return {1: _ROUGH_DIGITS if likelihood.summed else 15, 2: _ROUGH_DIGITS, 3: 5}.get(dimension, 3)
        return ({1: 20, 2: 8} if likelihood.summed else {1: limits.DEFAULT_DIGITS, 2: 20, 3: 8}).get(dimension, 3)

    def totals(self, sample: Sample, working: float, digits: int) -> list[Ball]:
        """The integrals, by whichever route suits the dimension, for a result that is to have `digits`."""
        self.require_reachable(digits)
        zeros = [sp.S.Zero] * len(self.observables)
        if self.dimension > MAX_NESTED:
            return self.on_lattice(sample, working, MOST_NODES, zeros)
        # A node that passes over the observations is dear on balls, so doubles go first wherever they may suffice.
        rough = self.likelihood and not self.weight.likelihood.has_mean and working <= _ROUGH_DIGITS + 3
        with suppress(Unresolved):
            if rough and sample.interior and not sample.located.remark and not sample.located.others:
                found = self.on_lattice(sample, working, QUICK_NODES, zeros)
                if all(value.rad() < abs(value) * 10**-digits / 8 for value in found):
                    return found
        with roughly(rough):
            return self.integrals(sample, working)

    def means(self, sample: Sample, digits: float, further: Vector) -> list[Ball]:
        """As `totals`, for observables that may be zero, and so are only known against their spread."""
        rough = digits <= _ROUGH_DIGITS + 3
        with suppress(Unresolved) if self.dimension == 1 else nullcontext():
            if rough or self.dimension > 1:
                budget = int(_DEAR_NODES * max(digits, 4) ** max(self.dimension, 2))
                return self.on_lattice(sample, digits, budget, [sp.S.Zero] * len(self.observables), further)
        with roughly(rough):
            return self.integrals(sample, digits, further=further)

    def rough(self, sample: Sample) -> list[Ball]:
        """The sizes of the integrals of the absolute values, to within a modest factor."""
        request = Request(sample.values, 10, self.reach(sample))
        lines = [line for integrand in self.integrands for line in outer_lines(integrand, request)]
        return [sum(column, ZERO) for column in zip(*(line.estimate() for line in lines), strict=True)]

    def integrals(self, sample: Sample, digits: float, use_mpmath: bool = False, further: Vector = ()) -> list[Ball]:
        """By the tuned integrator."""
        if digits > 1.5 * limits.QUADRATURE_DIGITS[self.dimension] + 10:
            raise PrecisionNotReached(
                f"this needs {digits:.0f} working digits, too many for {self.dimension} dimensions"
            )
        with progress("integrating", "nodes") as advance:
            try:
                request = Request(
                    (*sample.values, *further), digits, self.reach(sample), use_mpmath, advance, None, self.most_nodes
                )
                return integrate(self.integrands, request)
            except Diverges as error:
                raise self.failure(not error.component, error.where, sample, "", error.certainty) from None

    def on_lattice(
        self, sample: Sample, digits: float, budget: int, centre: Sequence[sp.Expr], further: Vector = ()
    ) -> list[Ball]:
        """In double precision. Observables are taken about `centre`, so that errors scale with their spread."""
        from derive.numerics.integrate.many_axes import integrate_on_lattice

        mle = dict(zip(self.geometry.theta, sample.located.theta, strict=True)) if sample.interior else None
        shifted = [
            replace(i, observables=tuple(f - c for f, c in zip(i.observables, centre, strict=True)))
            for i in self.integrands
        ]
        if sample is self._surveyed:
            shifted = [replace(i, uneven_density=False, uneven_observable=False) for i in shifted]
        with progress("integrating", "nodes") as advance, roughly():
            request = Request((*sample.values, *further), digits, self.reach(sample), False, advance, mle)
            found = integrate_on_lattice(shifted, request, budget)
        self._surveyed = sample
        return found


def ratios(integrals: Vector, digits: float) -> list[Ball]:
    with working_bits(bits_for(digits) + 32):
        return [value / integrals[0] for value in integrals[1:]]
