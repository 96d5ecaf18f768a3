"""Whether a posterior has finite integrals, and a description length a minimum, judged along rays.

The bad region often has a tiny weight, so that nothing centred on the peak would notice it. Along a ray the logarithm
is N·A + B, with A from the likelihood and B from the rest; their leading terms give the N from which the tail falls.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple

import sympy as sp

from derive.certainty import Certainty, weakest
from derive.errors import PrecisionNotReached
from derive.evaluation.balls import Ball
from derive.evaluation.on_balls import ball
from derive.geometry.geometry import Geometry
from derive.inference.sample import Sample
from derive.models.likelihood import Likelihood
from derive.models.priors import Piece, PriorDensity
from derive.numerics.cells import Cell
from derive.numerics.domains.features import find_features
from derive.numerics.tails.rays import NEAREST, Course, Growth, Ray, Verdict, everywhere, log_size_of
from derive.numerics.tails.transseries import Transseries, Undecided
from derive.precision import working_bits
from derive.symbolic.shared_parts import symbols_in

_ASIDE = sp.Rational(1, 2**80)  # exactly on a feature, a leading term may vanish


class Need(NamedTuple):
    """A tail is harmless for every N above the threshold."""

    threshold: sp.Expr
    moves_with_the_mean: bool
    certainty: Certainty
    varies: bool = False  # with the values at which the other axes are held


@dataclass(frozen=True)
class Tail:
    """Along one ray whose terms are the likelihood's, ln w and the log-size of the observables."""

    ray: Ray
    likelihood: Likelihood
    of_integral: bool
    of_mass: bool
    mean: Sequence[sp.Expr]
    landmark: Mapping[sp.Symbol, Ball] | None

    def weights(self, n: sp.Expr, rest: int = 1) -> list[sp.Expr]:
        return [*self.likelihood.weights(n, self.mean), sp.Integer(rest), sp.Integer(rest and not self.of_mass)]

    def at(self, n: sp.Expr) -> Verdict:
        question = self.weights(n), self.of_integral, self.landmark
        if self.likelihood.has_mean:
            return self.ray.growth(*question)
        return Verdict(self.ray.growth_or_nearer(*question), Certainty.CHECKED)  # it is judged on a few rows

    def level(self, n: sp.Expr) -> Ball:
        """Of a tail that stays level."""
        ray, likelihood = self.ray, self.likelihood
        whole = ray if likelihood.has_mean else ray.judging(likelihood.log(sp.S.One, self.mean), *ray.terms[1:])
        return whole.level(self.weights(n))

    def fails(self, growth: Growth) -> bool:
        """A level description length may still be lowest elsewhere."""
        return growth is Growth.RISES or (growth is Growth.LEVEL and self.of_integral)

    @cached_property
    def need(self) -> Need | None:
        """None if it is unknown."""
        return self.exact_need or self._measured_need()

    @cached_property
    def exact_need(self) -> Need | None:
        return self.ray.exactly(self._exact_need)

    def _exact_need(self, combined: Callable[..., Transseries]) -> Need:
        data = combined(self.weights(sp.S.One, 0))
        for above in (True, False):
            rest = combined(self.weights(sp.S.Zero), self.of_integral, above)
            if not self.fails(Growth(rest.growth)) or (data.growth < 0 and rest.balls[0][0] < data.balls[0][0]):
                return Need(sp.S.Zero, False, Certainty.PROVED)
        if data.growth >= 0 or data.balls[0][0] is not rest.balls[0][0]:
            return Need(sp.oo, False, Certainty.PROVED)
        if not data.terms or not rest.terms:
            raise Undecided
        scale, (monomial, slope) = data.scale, data.terms[0]
        ratio = scale.written(rest.terms[0][1] * slope**-1 * -1)
        axes = [combined([sp.Integer(k == j) for j in range(len(self.ray.terms))]) for k in range(len(self.mean))]
        moves = any(axis and not axis.balls[0][0] < monomial for axis in axes)
        return Need(ratio.xreplace(scale.held), moves, Certainty.PROVED, bool(ratio.free_symbols))

    @property
    def silent(self) -> bool:
        """Among several axes, rays only search for a divergence, and one that cannot be followed at all finds none.

        That is so where a sum is too long to add up, or a ray through the middle runs along a removable singularity.
        """
        if len(self.ray.cell.axes) == 1 or not (self.ray.summed or self.ray.course.central):
            return False
        return self.ray.values(self.weights(sp.S.One), NEAREST, self.of_integral) is None

    @property
    def corners(self) -> list["Tail"]:
        """Where the threshold varies with an axis that is held far out, it is highest as that axis goes on."""
        need = self.exact_need if self.ray.drifting else None
        tails = [replace(self, ray=ray) for ray in self.ray.drifting if need and need.varies]
        return [tail for tail in tails if tail.exact_need]

    def _measured_need(self) -> Need | None:
        """A guess from the last stations, which stands if the verdicts on either side of it bear it out."""
        alone = self.at(sp.S.Zero).growth
        if alone is not Growth.UNKNOWN and not self.fails(alone):
            return Need(sp.S.Zero, False, Certainty.CHECKED)
        distance = self.ray.reach
        data = self.ray.values(self.weights(sp.S.One, 0), distance)
        rest = self.ray.values(self.weights(sp.S.Zero), distance, self.of_integral)
        with working_bits(256):
            ratio = float((rest[-1] - rest[-2]) / (data[-2] - data[-1])) if data and rest else 0.0
        threshold = simple_number(ratio, 1e-2) if 0 < ratio < distance**2 else sp.S.Zero
        if self.at(2 * threshold + sp.Rational(1, 8)).growth is Growth.FALLS:
            return Need(threshold, False, Certainty.CHECKED)
        return Need(sp.oo, False, Certainty.CHECKED) if self.fails(self.at(sp.Integer(10) ** 9).growth) else None

    def when(self, n: sp.Expr) -> str:
        """For which N the tail fails. With several axes, another direction may need a larger N than this one."""
        need = self.need if self.likelihood.has_mean else None
        if (
            need is None
            or need.varies
            or need.threshold < n
            or (need.moves_with_the_mean and len(self.ray.cell.axes) > 1)
        ):
            return f"at N = {n}"
        return "for every N" if need.threshold is sp.oo else f"unless N > {brief(need.threshold)}"


class PosteriorTails:
    """The rays of every piece and component of a prior. They are kept, since few depend on the data."""

    def __init__(
        self, weight: PriorDensity, observables: Sequence[sp.Expr], of_integral: bool, pieces: Sequence[Piece] = ()
    ) -> None:
        self.weight, self.observables, self.of_integral = weight, observables, of_integral
        self.pieces = pieces or weight.pieces
        self._rays = lru_cache(maxsize=8)(self._follow)

    def _follow(self, terms: tuple[sp.Expr, ...], reach: int) -> list[Ray]:
        geometry = self.weight.geometry
        return [
            Ray(piece.cell, course, [*terms, log_prior, size], reach)
            for piece in self.pieces
            for size in [log_size_of(piece.observables or self.observables)]
            for component in self.weight.components(piece)
            for log_prior in [self.weight.logarithm(component)]
            for course in [
                *everywhere(geometry.size, central=not self.of_integral),
                *_through_features(piece.cell, component),
            ]
        ]

    def tails(self, sample: Sample, reach: int, landmark: Sequence[Ball] | None = None) -> list[Tail]:
        point = landmark and dict(zip(self.weight.geometry.theta, landmark, strict=True))
        return [
            Tail(ray, self.weight.likelihood, self.of_integral, not self.observables, sample.mean, point or None)
            for ray in self._rays(self.weight.likelihood.terms_for(sample.n, sample.mean), reach)
        ]


def _through_features(cell: Cell, component: sp.Expr) -> Iterator[Course]:
    """A prior may outgrow the likelihood along one axis only while another is at one of its bumps."""
    size = len(cell.axes)
    features = find_features(component, cell.axes) if size > 1 else ()
    for level, position in dict.fromkeys((f.level, f.position) for f in features if not symbols_in(f.position)):
        gaps = [gap.xreplace({cell.axes[level]: position}) for gap in cell.gaps() if gap.has(cell.axes[level])]
        if all(not symbols_in(gap) and ball(gap) > 0 for gap in gaps):
            for lead, side in product(set(range(size)) - {level}, (-1, 1)):
                sides, held = zip(
                    *((side * (k == lead), position + _ASIDE if k == level else None) for k in range(size)), strict=True
                )
                yield Course(sides, (0,) * size, held)


def with_corners(tails: Sequence[Tail]) -> Iterator[Tail]:
    """Those that end at a wall first, since most failures are there, and one that fails for every N ends the search."""
    for tail in sorted(tails, key=lambda tail: not tail.ray.ends_at_wall):
        yield from (*tail.corners, tail)


def worst_failure(tails: Sequence[Tail], n: sp.Expr, what: str, geometry: Geometry) -> tuple[Tail | None, Certainty]:
    """The failing tail that needs the largest N, if any, and what that rests on. Raises if it is unknown."""
    verdicts, failing = [], []
    for tail in with_corners(tails):
        verdicts.append((tail, verdict := tail.at(n)))
        if tail.fails(verdict.growth):
            mass = replace(tail, of_mass=True)
            failing += [(each, found.certainty) for each in (mass, tail) if each.fails((found := each.at(n)).growth)]
            if tail.exact_need and tail.exact_need.threshold is sp.oo:
                break
    if proved := [pair for pair in failing if pair[1] is Certainty.PROVED]:
        return max(proved, key=lambda pair: (pair[0].need.threshold if pair[0].need else 0, pair[0].of_mass))
    if failing:
        return failing[0]
    for tail, verdict in verdicts:
        if verdict.growth is Growth.UNKNOWN and not tail.silent:
            raise PrecisionNotReached(f"cannot tell whether {what} as {geometry.wording.approach(tail.ray.where)}", 0)
    # In more dimensions, rays do not cover every way out.
    covered = Certainty.PROVED if len(tails[0].ray.cell.axes) == 1 else Certainty.CHECKED
    return None, weakest(covered, *(verdict.certainty for _, verdict in verdicts))


def brief(threshold: sp.Expr) -> sp.Expr:
    return threshold if threshold.is_infinite or len(str(threshold)) < 12 else threshold.evalf(6)


def simple_number(value: float, tolerance: float) -> sp.Expr:
    """A measured threshold as the plain fraction that it is, if it is one."""
    fraction = sp.Rational(value).limit_denominator(12)
    return fraction if abs(fraction - value) <= tolerance * max(value, 1) else sp.Rational(f"{value:.3g}")
