"""Which of the paper's assumptions hold for a family and a prior, and from which N."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any

import sympy as sp

from derive.certainty import Certainty, weakest
from derive.errors import PrecisionNotReached
from derive.failures import Diverges, Unresolved
from derive.geometry.geometry import Geometry
from derive.inference.existence import Tail, brief, simple_number, with_corners
from derive.inference.posterior_forms import Integrated, conjugacy, integrate_exactly, regularity
from derive.inference.posterior_integrals import MAX_NESTED, PosteriorIntegrals
from derive.inference.sample import Sample, central_sample
from derive.models.likelihood import Place
from derive.models.priors import PriorDensity
from derive.numerics.cells import Approach
from derive.numerics.domains.region import SAMPLE_BITS
from derive.numerics.integrate.far_ends import far_sizes
from derive.numerics.integrate.integrand import Request
from derive.numerics.integrate.iterated import inner_total
from derive.numerics.integrate.line import outer_lines
from derive.numerics.tails.rays import Growth, log_size_of
from derive.precision import working_bits
from derive.symbolic.shared_parts import Differentiator, symbols_in
from derive.symbolic.symbols import N

PULLS_OUTSIDE = "the prior pulls towards a mean that no data can have"
# By Takeuchi's name for it: what it says, and what its failure means.
_MEANINGS = {
    "steep": ("the family is steep", "the family is not steep"),
    "Assumption 1": ("the domain's boundary is regular", "the domain's boundary is irregular"),
    "Assumption 2": ("the posterior mean of η is finite", "the posterior has no finite mean of η"),
    "Assumption 3": ("the prior's gradient is integrable", "the prior has no integrable gradient"),
    "Assumption 4": ("the description length has a minimum", "the description length has no minimum"),
    "mode": ("the posterior has a mode", "the posterior has no mode"),
}
_METHODS = {Certainty.PROVED: "symbolic", Certainty.CHECKED: "numerical"}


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
    def title(self) -> str:
        return _MEANINGS[self.name][0]

    @property
    def label(self) -> str:
        return self.title + f" ({self.name})" * self.name.startswith("Assumption")

    @property
    def failure(self) -> str:
        """What is the case where it does not hold."""
        return (
            _MEANINGS[self.name][1]
            + " for any N" * (self.threshold is not None)
            + f", as {self.where}" * bool(self.where)
        )

    @property
    def certainty(self) -> Certainty:
        return Certainty.PROVED if self.method == "symbolic" else Certainty.CHECKED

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


def steepness(geometry: Geometry) -> Assumption:
    """Section II: |η| must grow without bound at every finite boundary of the natural domain."""
    natural, statement = geometry.model.natural, "|η| grows without bound at the boundary of Θₐ"
    (growth, certainty), way = natural.growth_at_walls(log_size_of(geometry.eta))
    where = geometry.wording.approach(way) if way else ""
    if growth is Growth.UNKNOWN:
        raise PrecisionNotReached(f"cannot tell whether η grows without bound as {where}", 0)
    return Assumption("steep", statement, not where, None, where, _METHODS[certainty])


def finite_crossings() -> Assumption:
    """True of every domain that can be declared, since each is a finite union of cells."""
    return Assumption(
        "Assumption 1", "lines along the axes cross the boundary of Θ finitely often", True, method="symbolic"
    )


def from_tails(name: str, statement: str, tails: Sequence[Tail], geometry: Geometry) -> Assumption:
    needs, unknown, spoken = [], [], geometry.wording.approach
    for tail in with_corners(tails):
        if (need := tail.need) is None:
            unknown += [] if tail.silent else [tail.ray.where]
        elif need.threshold is sp.oo:
            return Assumption(name, statement, False, sp.oo, spoken(tail.ray.where), _METHODS[need.certainty])
        else:
            needs.append((need, tail.ray.where))
    if unknown:
        raise PrecisionNotReached(f"cannot tell from which N {statement}, as {spoken(unknown[0])}", 0)
    method = (
        _METHODS[weakest(*(need.certainty for need, _ in needs))] if len(tails[0].ray.cell.axes) == 1 else "numerical"
    )
    for need, where in needs:
        if need.moves_with_the_mean:
            return Assumption(name, statement, True, None, spoken(where), method, depends_on_mean=True)
    need, where = max(needs, key=lambda pair: pair[0].threshold)
    return Assumption(name, statement, True, brief(need.threshold), spoken(where) if need.threshold else "", method)


def _from_conditions(name: str, statement: str, integrated: Integrated, geometry: Geometry) -> Assumption | None:
    """Conditions without N only say that the mean is interior."""
    roots: list[tuple[sp.Expr, Approach | None]] = [(sp.S.Zero, None)]
    for condition in integrated.conditions:
        for factor in sp.Mul.make_args(condition.margin):
            if factor.has(N) and factor != N:
                if symbols_in(factor) != {N} or sp.degree(factor, N) != 1 or not factor.coeff(N) > 0:
                    return None
                roots.append((-factor.subs(N, 0) / factor.coeff(N), condition.where))
    threshold, where = max(roots, key=lambda pair: pair[0])
    return Assumption(name, statement, True, threshold, geometry.wording.approach(where) if where else "", "symbolic")


def _integrable(name: str, statement: str, weight: PriorDensity, observables: tuple[sp.Expr, ...]) -> Assumption:
    geometry, exact = weight.geometry, integrate_exactly(weight, observables)
    if exact and (found := _from_conditions(name, statement, exact, geometry)):
        return found
    expectations = PosteriorIntegrals(weight, observables, "", analytic=not symbols_in(weight.given))
    sample = central_sample(weight.likelihood)
    reach = expectations.reach(sample)
    along_rays = from_tails(name, statement, expectations.ends.tails(sample, reach), geometry)
    funnels = geometry.size > 1 and expectations.dimension < MAX_NESTED and not geometry.model.summed
    if not along_rays.holds or along_rays.depends_on_mean or not funnels:
        return along_rays
    base = sp.ceiling(along_rays.threshold) + 8
    threshold, where = max(_ridge_needs(expectations, sample, base, reach), key=lambda p: p[0], default=(0.0, None))
    if where and threshold > along_rays.threshold + 0.05:
        return Assumption(name, statement, True, simple_number(threshold, 1e-3), geometry.wording.approach(where))
    return along_rays


def _ridge_needs(
    expectations: PosteriorIntegrals, sample: Sample, n: sp.Integer, reach: int
) -> list[tuple[float, Approach]]:
    """The marginal of the outer axis follows a funnel, which no straight ray does."""
    trends = []
    for integrand in expectations.integrands:
        for side in (-1, 1):
            sizes = []
            for size in (n, 2 * n):
                request = Request((size, *sample.mean), 8, reach)
                with working_bits(2 * reach):
                    try:
                        sizes.append(
                            far_sizes(
                                outer_lines(integrand, request)[side // 2], side, reach / 2, inner_total, (0.5, 1)
                            )
                        )
                    except (Diverges, Unresolved):
                        sizes.append(None)
            if sizes[0] is None or sizes[1] is None:
                continue
            with working_bits(2 * reach):
                for component in range(len(sizes[0][0])):
                    once, twice = (row[-1][component] - row[-2][component] for row in sizes)  # type: ignore[index]
                    slope = (twice - once) / int(n)
                    if -1e6 < slope < -1e-6:  # steeper than that, the likelihood falls off a cliff
                        trends.append((float(int(n) - once / slope), integrand.cell.towards(0, side)))
    return trends


@lru_cache(maxsize=16)  # estimators that share a prior share its verdicts
def integrability(weight: PriorDensity) -> list[Assumption]:
    geometry, differentiate = weight.geometry, Differentiator()
    name, statement, linear = "Assumption 2", "the posterior is proper and its mean of η is finite", conjugacy(weight)
    place = linear.place(weight.likelihood) if linear and regularity(geometry) else None
    if place is Place.OUTSIDE:  # the posterior is proper where its mean is interior (Diaconis and Ylvisaker, 1979)
        second = Assumption(name, statement, True, None, PULLS_OUTSIDE, "symbolic", depends_on_mean=True)
    elif place:
        second = Assumption(name, statement, True, sp.S.Zero, method="symbolic")
    else:
        second = _integrable(name, statement, weight, geometry.eta)
    statement = "∂w times the likelihood is integrable"
    if linear and linear.strength:  # ∂ ln w is then an affine function of η
        return [second, replace(second, name="Assumption 3", statement=statement)]
    joined = len({piece.given for piece in weight.pieces}) > 1 or (not weight.smooth and len(weight.pieces) == 1)
    if joined and _has_a_corner(weight):
        return [second, Assumption("Assumption 3", statement, False, where="the prior has a corner or a jump")]
    log_density = weight.logarithm(weight.given if joined else weight.pieces[0].given)
    score = tuple(geometry.local_field.tidy(differentiate(log_density, axis)) for axis in geometry.theta)
    if not any(score):
        return [second, Assumption("Assumption 3", statement, True, sp.S.Zero, method="symbolic")]
    return [second, _integrable("Assumption 3", statement, weight, score)]


def _has_a_corner(weight: PriorDensity) -> bool:
    """Whether the density or its gradient jumps across a wall between two pieces."""
    region, differentiate = weight.region, Differentiator()
    jet = region.function([weight.given, *(differentiate(weight.given, axis) for axis in region.theta)])
    with working_bits(SAMPLE_BITS):
        for piece, level, side in product(weight.pieces, range(len(region.theta)), (-1, 1)):
            if piece.cell.bounds[level][side > 0] is None:
                continue
            near, inside = (
                region.place(piece.cell, [side * far if k == level else 0.3 for k in range(len(region.theta))])
                for far in (30, 150)
            )
            beyond = [
                x + side * 2.0**-100 * (axis == piece.cell.axes[level])
                for axis, x in zip(region.theta, inside, strict=True)
            ]
            slack = sum(map(abs, jet(*near))) / 10**6
            if region.side(beyond) > 0 and not all(
                abs(a - b) < slack for a, b in zip(jet(*inside), jet(*beyond), strict=True)
            ):
                return True
    return False


def failures(checks: Sequence[Assumption]) -> list[str]:
    """Of those that fail in one place, the first says enough."""
    failing = [check for check in checks if not check.holds]
    return [c.failure for k, c in enumerate(failing) if c.where not in [earlier.where for earlier in failing[:k]]]
