"""Projected Bayes off a full family: the member with the least posterior expected KL divergence."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import product

import sympy as sp

from derive.errors import DoesNotExist, PrecisionNotReached, use_series
from derive.estimators.first_order import Correction
from derive.estimators.rule import Rule
from derive.evaluation.balls import Ball, Vector, dot, finite, pivots, solve, square, to_rational, widen
from derive.evaluation.on_balls import ball
from derive.failures import Unresolved
from derive.inference.posterior_integrals import PosteriorIntegrals, ratios
from derive.inference.sample import Sample
from derive.inference.solution import GivenTheta, Solution
from derive.models.any_density import AnyDensity
from derive.models.likelihood import Place
from derive.models.priors import PriorDensity
from derive.numerics.cells import Approach, Cell, Limit
from derive.numerics.tails.rays import VOID, Course, Growth, Ray, everywhere, log_size_of
from derive.precision import bits_for, roughly, working_bits
from derive.symbolic.averages import Law
from derive.symbolic.shared_parts import substitute

_MOST_STEPS = 30
_QUICK_DIGITS = 6  # each node of the posterior costs an integral over the observation
_BLURRED = 1e-3  # a step that is known no better, in those units, shows that the lattice ran out of nodes
_NEAR = 3e-2  # after a Newton step this short, in standard deviations of one observation, every digit counts


class _Projected(GivenTheta):
    """Its accuracy is that of a quadrature."""

    cheap = False

    def __init__(self, sample: Sample, at: Callable[[float], Vector], quick_digits: int) -> None:
        super().__init__(sample, "quadrature", lambda bits: at(bits / bits_for(100) * 100))
        self.quick_digits = quick_digits

    @cached_property
    def rough_theta(self) -> Vector:
        return self.theta(min(self.quick_digits, 10))


class OntoCurve:
    """The divergence is linear in η, so this is the MLE at the posterior mean of η."""

    def __init__(self, prior: PriorDensity) -> None:
        self.likelihood = prior.likelihood
        self.integrals = PosteriorIntegrals(prior, prior.likelihood.expected, "the statistic's mean", analytic=True)

    def solution(self, sample: Sample, digits: int | None) -> Solution:
        integrals = self.integrals
        integrals.require_finite(sample)
        integrals.require_reachable(digits or 1)
        best: list = [0.0, []]

        def at(working: float) -> Vector:
            if working > best[0]:
                mean = ratios(integrals.totals(sample, working + 1, digits or 1), working + 1)
                located = self.likelihood.locate(mean, sample.log_scale)
                if located.place is not Place.INTERIOR:
                    raise DoesNotExist(
                        f"no one member is closest to the predictive density: as a likelihood, {located.remark}"
                    )
                best[:] = working, self.likelihood.refine(mean, located.theta, bits_for(working + 1))
            return best[1]

        return _Projected(sample, at, integrals.quick_digits)


class OntoDensity:
    """It maximises the posterior mean of E_θ[ℓ(u)] over u, by Newton's method."""

    def __init__(self, rule: Rule) -> None:
        self.rule, prior = rule, rule.prior
        assert prior is not None and isinstance(prior.likelihood, AnyDensity)
        self.prior, self.likelihood, self.size = prior, prior.likelihood, prior.geometry.size
        self.member = tuple(sp.Dummy(real=True) for _ in range(self.size))
        self.mass = PosteriorIntegrals(prior, (), "")

    @cached_property
    def _pairs(self) -> list[tuple[int, int]]:
        return [(a, b) for a in range(self.size) for b in range(a, self.size)]

    @cached_property
    def _jet(self) -> PosteriorIntegrals:
        """The posterior means of E_θ of the gradient and the Hessian at a member."""
        indices = [*((a,) for a in range(self.size)), *self._pairs]
        entropies = [self.likelihood.cross_entropy(self.member, index) for index in indices]
        return PosteriorIntegrals(self.prior, entropies, "", analytic=True, further=self.member)

    def solution(self, sample: Sample, digits: int | None) -> Solution:
        self.mass.require_finite(sample)
        if not sample.peaks:
            raise PrecisionNotReached(
                f"the projection starts from the MLE, and the likelihood has none: {sample.located.remark}"
            )
        self._require_light_tails(sample)
        self.mass.require_reachable(digits or 1)
        start = [self._start(sample)]

        @cache
        def at(working: float) -> Vector:
            start[0] = found = self._newton(sample, start[0], working)
            return found

        solution = _Projected(sample, at, digits or min(self.mass.quick_digits, _QUICK_DIGITS))
        solution.theta(solution.quick_digits + 1.5)
        return solution

    @cached_property
    def _series(self) -> Correction:
        return Correction(self.rule, self.prior.geometry.native.coordinates)

    def _start(self, sample: Sample) -> Vector:
        """The series to order 1/N, where that is a small step, and otherwise the MLE."""
        mle, geometry = sample.peaks[0], self.prior.geometry
        if not self.likelihood.has_expectations:
            return mle
        with working_bits(96), roughly():
            moved, metric = (
                self._series.corrected(ball(sample.n), *mle),
                geometry.model.natural.function(list(geometry.metric))(*mle),
            )
            step = [a - b for a, b in zip(moved, mle, strict=True)]
            small = dot(step, [dot(row, step) for row in square(metric)]) * ball(sample.n) < 1
            return moved if small and geometry.model.natural.side(moved) > 0 else mle

    def _newton(self, sample: Sample, start: Vector, working: float) -> Vector:
        size, region = self.size, self.likelihood.model.natural
        point, last = [x.mid() for x in start], 1.0
        for _ in range(_MOST_STEPS):
            # The error after a step is about the square of its length, so early steps need few digits.
            digits = working if last < _NEAR**2 or size == 1 else min(working, 4)
            values = ratios(self._jet.means(sample, digits, point), digits + 10)
            with working_bits(bits_for(working) + 64):
                upper = dict(zip(self._pairs, values[size:], strict=True))
                hessian = square([-upper[min(a, b), max(a, b)] for a, b in product(range(size), repeat=2)])
                step = solve(hessian, values[:size])
                if not finite(step) or not pivots(hessian)[-1] > 0:
                    break
                blur = dot([s.rad() for s in step], [g.rad() for g in values[:size]]).sqrt()
                if size > 1 and digits <= 4 and blur > _BLURRED:
                    raise Unresolved("the posterior is too far from normal for the lattice that the projection needs")
                length = float(abs(sum(s * g for s, g in zip(step, values, strict=False)))) ** 0.5
                if digits == working and length**2 < 10**-working:
                    return [widen(x + s, s * (8 * length)) for x, s in zip(point, step, strict=True)]
                share = min(1.0, 0.5 / length) if length else 1.0
                while region.side(moved := [(x + s * share).mid() for x, s in zip(point, step, strict=True)]) <= 0:
                    share /= 2
                point, last = moved, length**2
        raise Unresolved("the member closest to the predictive density cannot be found from the MLE")

    def _require_light_tails(self, sample: Sample) -> None:
        """It is too heavy if it is infinitely far from the MLE, and from members all over the domain."""
        rays = list(self._rays(sample))
        if (where := self._infinite(rays, sample, sample.peaks[0])) is None:
            return
        if all(self._infinite(rays, sample, member) for member in self.likelihood.model.natural.samples(4, 8)):
            raise DoesNotExist(
                f"the predictive density is too heavy to project: at N = {sample.n} its divergence from a member is "
                f"infinite, as {where}",
                advice=f"Narrow the domain, or {use_series()}.",
            )
        raise PrecisionNotReached(
            f"the predictive density is infinitely far from the MLE, as {where}, and no closer member was looked for", 0
        )

    def _infinite(self, rays: list[Ray], sample: Sample, member: Vector) -> str | None:
        """Where the predictive mean of the member's ℓ diverges. It is an integral over θ and an observation."""
        likelihood, wording, unknown = self.likelihood, self.prior.geometry.wording, None
        inside = sp.And(*[margin > 0 for margin in likelihood.form.margins])
        own = sp.Piecewise((likelihood.log_density, inside), (VOID, True))
        own = substitute([own], dict(zip(likelihood.theta, map(_short, member), strict=True)))[0]
        for k, ray in enumerate(rays):
            *fixed, x = ray.terms
            landmark = ray.cell.place([0.1] * (self.size + 1))[0] | dict(
                zip(likelihood.theta, sample.peaks[0], strict=True)
            )
            growth = ray.judging(*fixed, log_size_of(substitute([own], {likelihood.x: x}))).growth_or_nearer(
                [sample.n, sp.S.One, sp.S.One], True, landmark
            )
            if growth is Growth.FALLS:
                continue
            limits = tuple(
                Limit(self._outer(ray.cell), *limit[1:]) for limit in ray.where.limits if limit.level < self.size
            )
            where = wording.approach(Approach(limits)) if limits else f"{likelihood.x} goes to an end of the support"
            if growth is not Growth.UNKNOWN:
                rays.insert(0, rays.pop(k))  # the next member most likely fails there too
                return where
            unknown = unknown or where
        if unknown:
            raise PrecisionNotReached(
                f"cannot tell whether the predictive density is too heavy to project, as {unknown}", 0
            )
        return None

    def _outer(self, cell: Cell) -> Cell:
        return Cell(cell.axes[:-1], cell.bounds[:-1], ())

    def _rays(self, sample: Sample) -> Iterator[Ray]:
        """Their terms are the likelihood, the prior with the density of an observation, and that observation."""
        likelihood, law = self.likelihood, self.likelihood.law
        (data,), reach = likelihood.terms_for(sample.n, sample.mean), self.mass.reach(sample)
        for piece, (variable, x, log_density, ends) in product(self.prior.pieces, self._stretches(law)):
            cell = Cell((*piece.cell.axes, variable), (*piece.cell.bounds, ends), ())
            terms = [data, self.prior.logarithm(piece.given) + log_density, x]
            sides = [0, *(side for side, end in zip((-1, 1), ends, strict=True) if end is None or law.counts is None)]
            for course, side in product([*everywhere(self.size), Course((0,) * self.size, (0,) * self.size)], sides):
                if side or any(course.sides):
                    yield Ray(cell, Course((*course.sides, side), (*course.depths, 0)), terms, reach)

    @staticmethod
    def _stretches(law: Law) -> Sequence[tuple]:
        if law.counts is not None:  # its terms are judged as a function of a real x
            return [(law.x, law.x, law.log_density, law.counts)]
        return [(*stretch, stretch.bounds) for stretch in law.stretches]


def _short(value: Ball) -> sp.Expr:
    with working_bits(24):
        return to_rational(+value.mid())
