"""Which of the paper's assumptions hold for a family and a prior, and from which N."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import sympy as sp

from derive.algebra.dag import Differentiator, symbols_in
from derive.algebra.symbols import N
from derive.errors import InvalidInput
from derive.formulas.posterior import Integrated, conjugacy, integrate_exactly, is_regular
from derive.geometry.geometry import Geometry
from derive.geometry.means import Means
from derive.numerics.failures import Diverges, Unresolved
from derive.numerics.iterated import Job, Request
from derive.precision import working_bits
from derive.priors import Weight
from derive.rules import ProjectedBayes, Rule, ShortestDescription
from derive.values.posterior import MAX_NESTED, Expectations
from derive.values.sample import Sample, sample_at
from derive.values.tails import Tails, Trend, simple_number, worst_first

_REACH = 256
Need = tuple[float, str]  # a threshold for N, and where in Θ it arises


@dataclass(frozen=True)
class Assumption:
    """`holds` is whether it is true for all large N, and `threshold` the N above which it is."""

    name: str
    statement: str
    holds: bool
    threshold: Any = None
    where: str = ""
    method: str = "numerical"
    depends_on_mean: bool = False

    @property
    def condition(self) -> sp.Basic:
        return sp.Gt(N, self.threshold) if self.holds and self.threshold else sp.sympify(self.holds)

    @property
    def verdict(self) -> str:
        if not self.holds:
            return ("fails for every N" if self.threshold is not None else "fails") + (
                f", as {self.where}" if self.where else ""
            )
        if self.depends_on_mean:
            return f"holds from an N that depends on the mean ({self.where})"
        return f"holds for N > {self.threshold}" if self.threshold else "holds"


def check_assumptions(rule: Rule, means: Means) -> tuple[Assumption, ...]:
    if rule.constants:
        raise InvalidInput(f"{rule.constants[0]} is symbolic, and the assumptions may depend on its value")
    checks = [steepness(rule.geometry)]
    if isinstance(rule, ProjectedBayes):
        checks += [finite_crossings(), *integrability(rule.prior, means)]
    elif isinstance(rule, ShortestDescription):
        checks += [finite_crossings(), attained_minimum(rule.prior, means)]
    return tuple(checks)


def steepness(geometry: Geometry) -> Assumption:
    """Section II: |η| must grow without bound at every finite boundary of the natural domain."""
    natural, statement = geometry.model.natural, "|η| grows without bound at the boundary of Θₐ"
    where = natural.bounded_at_boundary(sp.log(sp.Add(1, *[eta**2 for eta in geometry.eta])))
    return Assumption("steep", statement, not where, None, where or "", "numerical" if natural.positive else "symbolic")


def finite_crossings() -> Assumption:
    """True of every domain that can be declared, since each is a finite union of cells."""
    return Assumption(
        "Assumption 1", "lines along the axes cross the boundary of Θ finitely often", True, method="symbolic"
    )


def _means(geometry: Geometry, means: Means) -> list[Sample]:
    """A central mean, then some near the edge of the mean space."""
    domain, size = geometry.model.domain, geometry.size
    spots = [[0.2 + 0.1 * k for k in range(size)]]
    for level, ends in enumerate(domain.cells[0].bounds):
        distance = 0.7 if geometry.model.summed else 2.5 if ends == (None, None) else 8.0
        spots += [[y + side * distance * (k == level) for k, y in enumerate(spots[0])] for side in (-1, 1)]
    return [sample_at(means, y) for y in spots]


def _needs(trends: Sequence[Trend]) -> list[Need]:
    return [(trend.threshold, trend.where) for trend in worst_first(trends)[:2]]


def _from_needs(name: str, statement: str, needs: Sequence[Sequence[Need]], tolerance: float = 1e-6) -> Assumption:
    """One list for each mean."""
    worst = [max(found, key=lambda need: need[0], default=(0.0, "")) for found in needs]
    (threshold, where), (highest, edge) = worst[0], max(worst)
    if math.isinf(threshold):
        return Assumption(name, statement, False, sp.oo, where)
    if highest > threshold + 0.05:
        return Assumption(name, statement, True, None, edge, depends_on_mean=True)
    return Assumption(name, statement, True, simple_number(threshold, tolerance), where)


def _from_conditions(name: str, statement: str, integrated: Integrated) -> Assumption | None:
    """Conditions without N only say that the mean is interior."""
    roots = [(sp.S.Zero, "")]
    for condition in integrated.conditions:
        for factor in sp.Mul.make_args(condition.margin):
            if factor.has(N) and factor != N:
                if symbols_in(factor) != {N} or sp.degree(factor, N) != 1 or not factor.coeff(N) > 0:
                    return None
                roots.append((sp.solve(factor, N)[0], condition.where))
    threshold, where = max(roots, key=lambda pair: pair[0])
    return Assumption(name, statement, True, threshold, where, "symbolic")


def _integrable(
    name: str, statement: str, weight: Weight, observables: tuple[sp.Expr, ...], means: Means
) -> Assumption:
    if (exact := integrate_exactly(weight, observables)) and (found := _from_conditions(name, statement, exact)):
        return found
    expectations, samples = (
        Expectations(weight, observables, "", analytic=not symbols_in(weight.given)),
        _means(weight.geometry, means),
    )
    reach = expectations.reach(samples[0])
    along_rays = _from_needs(name, statement, [_needs(expectations.tails.trends(s.mean, reach)) for s in samples])
    funnels = weight.geometry.size > 1 and expectations.dimension < MAX_NESTED and not weight.geometry.model.summed
    if not along_rays.holds or along_rays.depends_on_mean or not funnels:
        return along_rays
    base = sp.ceiling(along_rays.threshold) + 8
    along_ridges = _from_needs(name, statement, [_ridge_needs(expectations, samples[0], base, reach)], 1e-3)
    return along_ridges if along_ridges.threshold > along_rays.threshold + 0.05 else along_rays


def _ridge_needs(expectations: Expectations, sample: Sample, n: sp.Integer, reach: int) -> list[Need]:
    """The marginal of the outer axis follows a funnel, which no straight ray does."""
    trends = []
    for integrand in expectations.integrands:
        for side in (-1, 1):
            sizes = []
            for size in (n, 2 * n):
                job = Job(integrand, Request((size, *sample.mean), 8, reach))
                with working_bits(2 * reach):
                    try:
                        sizes.append(job.lines([], 0.0, None)[side // 2].far_sizes(side, reach / 2))
                    except (Diverges, Unresolved):
                        sizes.append(None)
            if sizes[0] is None or sizes[1] is None:
                continue
            with working_bits(2 * reach):
                for component in range(len(sizes[0][0])):
                    once, twice = (row[2][component] - row[1][component] for row in sizes)  # type: ignore[index]
                    slope = (twice - once) / int(n)
                    if -1e6 < slope < -1e-6:  # steeper than that, the likelihood falls off a cliff
                        trends.append((float(int(n) - once / slope), integrand.cell.towards(0, side)))
    return trends


@lru_cache(maxsize=16)  # estimators that share a prior share its verdicts
def integrability(weight: Weight, means: Means) -> list[Assumption]:
    geometry, differentiate = weight.geometry, Differentiator()
    name, statement, linear = "Assumption 2", "the posterior is proper and its mean of η is finite", conjugacy(weight)
    if linear and linear.is_proper(geometry) and is_regular(geometry):  # Diaconis and Ylvisaker (1979)
        second = Assumption(name, statement, True, sp.S.Zero, method="symbolic")
    else:
        second = _integrable(name, statement, weight, geometry.eta, means)
    statement = "∂w times the likelihood is integrable"
    if linear and linear.strength:  # ∂ ln w is then an affine function of η
        return [second, replace(second, name="Assumption 3", statement=statement)]
    if len({piece.given for piece in weight.pieces}) > 1 or (not weight.smooth and len(weight.pieces) == 1):
        return [
            second,
            Assumption("Assumption 3", statement, False, where="the prior has a corner or a jump", method="symbolic"),
        ]
    log_density = weight.logarithm(weight.pieces[0].given)
    score = tuple(geometry.local_field.tidy(differentiate(log_density, axis)) for axis in geometry.theta)
    if not any(score):
        return [second, Assumption("Assumption 3", statement, True, sp.S.Zero, method="symbolic")]
    return [second, _integrable("Assumption 3", statement, weight, score, means)]


def attained_minimum(weight: Weight, means: Means) -> Assumption:
    tails, samples = Tails(weight.over_jeffreys, (), of_integral=False), _means(weight.geometry, means)
    name, statement = "Assumption 4", "the description length has its minimum inside Θ"
    # A level tail is harmless here: for large N the likelihood lifts it above the minimum.
    trends = [[t for t in tails.trends(sample.mean, _REACH) if t.steps[1][1] > 1e-6] for sample in samples]
    found = _from_needs(name, statement, list(map(_needs, trends)))
    if found.holds and weight.geometry.model.restricted and not found.depends_on_mean:
        return Assumption(name, statement, True, None, "the MLE must be far enough inside Θ", depends_on_mean=True)
    return found
