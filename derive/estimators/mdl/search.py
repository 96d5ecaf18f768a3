"""The MDL estimate: the global minimum over Θ of the description length L_N of Section V."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import sympy as sp
from flint import arb, arb_mat

from derive import limits
from derive.errors import DoesNotExist, PrecisionNotReached, use_series
from derive.estimators.mdl.aim import Aim
from derive.estimators.mdl.starts import Point, near_features, scan_line, scan_space, steps_over
from derive.evaluation.balls import NAN, Ball, Vector, sharpen, square
from derive.evaluation.on_balls import Bound, across_holes, ball, lambdify
from derive.failures import Unresolved
from derive.inference.existence import PosteriorTails, worst_failure
from derive.inference.sample import Sample
from derive.inference.solution import GivenTheta, Solution
from derive.models.likelihood import magnitude
from derive.models.priors import Piece, PriorDensity
from derive.numerics.domains.features import find_features
from derive.numerics.optimize.minimise import Objective, Status, jet_of, minimise
from derive.numerics.optimize.newton import refine_root
from derive.numerics.tails.rays import Growth
from derive.precision import ROUGH_BITS, roughly, working_bits
from derive.symbolic.shared_parts import substitute
from derive.symbolic.symbols import N

_ROW_BITS = 128  # where each value passes over the observations
_PER_ROW = 64  # at this distance for each row, a gain that is linear in it passes a loss of N times its logarithm
_ROW_REACH = 32  # of the axes that are not held, where each value passes over the observations
_RIDGE_VALUES = 1_500  # of the length, for one descent in search of a witness


class Surface:
    """The description length on a cell, or on one of its faces, where some axes are fixed at a bound."""

    def __init__(
        self, length: sp.Expr, axes: tuple, gaps: list[sp.Expr], theta: list[sp.Expr], parameters: tuple
    ) -> None:
        self.length, self.axes, self.gaps, self.theta, self.parameters = length, axes, gaps, theta, parameters
        self.objective = Objective(axes, parameters, jet_of(length, axes), tuple(gaps))
        self._held: dict[int, Objective] = {}
        self._faces: dict[int, Surface] = {}

    def holding(self, level: int) -> Objective:
        """With one axis as a further parameter."""
        if level not in self._held:
            free = self.axes[:level] + self.axes[level + 1 :]
            gaps = tuple(gap for gap in self.gaps if gap.has(*free))
            self._held[level] = Objective(free, (*self.parameters, self.axes[level]), jet_of(self.length, free), gaps)
        return self._held[level]

    def face(self, index: int) -> tuple["Surface", int]:
        """The face on which one gap is zero, and the position of the axis that it fixes."""
        gap = self.gaps[index]
        position = max(k for k, axis in enumerate(self.axes) if gap.has(axis))
        if index not in self._faces:
            axis = self.axes[position]
            fixed = {axis: sp.solve(gap, axis, simplify=False, check=False)[0]}
            length, *theta = substitute([self.length, *self.theta], fixed)
            gaps = [other for other in substitute(self.gaps, fixed) if other.free_symbols]
            self._faces[index] = Surface(length, tuple(a for a in self.axes if a != axis), gaps, theta, self.parameters)
        return self._faces[index], position


@dataclass(frozen=True)
class Candidate:
    length: Ball
    theta: Vector
    refine: Callable[[int], Vector] | None  # None where the length only approaches this value
    on_face: bool = False


class Start(NamedTuple):
    surface: Surface
    point: Point
    at_mle: bool  # in the piece that holds the MLE


class DescriptionLength:
    def __init__(self, prior: PriorDensity, aim: Aim) -> None:
        self.aim = aim
        self.likelihood, self.geometry, self.rho = prior.likelihood, prior.geometry, prior.over_jeffreys
        self.ends = PosteriorTails(self.rho, (), of_integral=False)
        self.scale = magnitude(self.rho.given, self.rho.tilt)

    def _surface(self, piece: Piece, given: sp.Expr) -> Surface:
        length = -self.likelihood.log(N, self.likelihood.mean) - self.rho.logarithm(given)
        if self.rho.power and self.geometry.native.too_large and self.geometry.size > limits.UNCANCELLED_MDL:
            raise PrecisionNotReached(
                f"det g does not cancel to a formula, and MDL then handles up to {limits.UNCANCELLED_MDL} parameters; "
                + use_series(),
                0,
            )
        return Surface(length, piece.cell.axes, piece.cell.gaps(), list(self.geometry.theta), self.likelihood.data)

    @cached_property
    def pieces(self) -> list[tuple[Piece, Surface, list[Surface], tuple]]:
        """For each piece: its surface, those of the components of a mixture, and its features."""
        found = []
        for piece in self.rho.between_zeros:  # the length has a minimum on each side of a zero
            components = self.rho.components(piece)
            bumps = [self._surface(piece, component) for component in components] if len(components) > 1 else []
            features = tuple(f for component in components for f in find_features(component, piece.cell.axes))
            found.append((piece, self._surface(piece, piece.given), bumps, features))
        return found

    def minimum(self, sample: Sample, local: bool) -> Solution:
        search = _MinimumSearch(self, sample)
        with working_bits(search.bits), roughly(not self.likelihood.has_mean):
            best = search.nearest() if local else search.lowest()
        assert best.refine is not None
        return GivenTheta(sample, "newton", best.refine)


class _MinimumSearch:
    def __init__(self, problem: DescriptionLength, sample: Sample) -> None:
        self.problem, self.sample, self.geometry = problem, sample, problem.geometry
        self.domain = self.geometry.model.domain
        self.reach = sample.likelihood.reach(max(sample.log_scale, problem.scale))
        self.bits = self.reach + 64 if sample.likelihood.has_mean else _ROW_BITS

    def lowest(self) -> Candidate:
        n, tails = self.sample.n, self.problem.ends.tails(self.sample, self.reach, self.sample.located.theta)
        worst, certainty = worst_failure(tails, n, f"{self.problem.aim.length} is bounded below", self.geometry)
        if worst:
            when = (
                worst.when(n)
                if self.sample.interior or self.geometry.model.form
                else f"at the boundary mean {self.sample}"
            )
            raise self.problem.aim.no_minimum(
                f"is unbounded below {when}, as {self.geometry.wording.approach(worst.ray.where)}", certainty
            )
        best = self.best([self.descend(surface, start) for surface, start, _ in self.starts(everywhere=True)])
        if lower := [self.descend(surface, start) for surface, start in self.along_ridges(best)]:
            best = self.best([best, *lower])
        for tail in tails:
            if tail.at(n).growth is Growth.LEVEL and -tail.level(n) < best.length:
                raise self.problem.aim.no_minimum(
                    f"has no minimum at N = {n}: it is lowest as {self.geometry.wording.approach(tail.ray.where)}"
                )
        return best

    def along_ridges(self, best: Candidate) -> Iterator[tuple[Surface, Point]]:
        """Points that beat the best so far, with one axis far out and the others at their best for it.

        The prior can outgrow the likelihood along a curved ridge, which no straight ray follows.
        """
        size, distances = self.geometry.size, [6, 20, self.reach / 4]
        if of_rows := not (self.sample.likelihood.has_mean or self.sample.likelihood.summed):
            distances.append(_PER_ROW * float(self.sample.n))
        reach, most = (_ROW_REACH, _RIDGE_VALUES // 5) if of_rows else (2 * self.reach, _RIDGE_VALUES)
        for piece, surface, _, _ in (
            self.problem.pieces if size > 1 and (of_rows or self.problem.rho.given != 1) else []
        ):
            for level, side in product(range(size), (-1, 1)):
                for distance in distances:
                    y = [side * distance if k == level else 0.1 for k in range(size)]
                    point = [x.mid() for x in piece.cell.place(y)[0].values()]
                    held, values = point.pop(level), self.sample.values
                    try:
                        _, point, length = minimise(surface.holding(level), (*values, held), point, reach, most)
                    except Unresolved:
                        break
                    if length < best.length:
                        yield surface, [*point[:level], held, *point[level:]]
                        return

    def nearest(self) -> Candidate:
        """Descend from the MLE, and on through every wall of the prior's pieces behind which it is lower still."""
        starts = self.starts(everywhere=False)
        own = [start for start in starts if start.at_mle]
        found = self.best_attained([self.descend(surface, point) for surface, point, _ in own or starts])
        for _ in self.problem.pieces if found.on_face else ():
            beside = [
                (surface, piece.cell.beside(self.by_axis(found.theta))) for piece, surface, *_ in self.problem.pieces
            ]
            onwards = [self.descend(s, point) for s, point in beside if point and self.length_on(s)(point).is_finite()]
            if not (lower := [candidate for candidate in onwards if candidate.length < found.length]):
                break
            if not (found := self.best_attained(lower)).on_face:
                break
        return found

    def by_axis(self, theta: Vector) -> dict[sp.Symbol, Ball]:
        return dict(zip(self.geometry.theta, theta, strict=True))

    def best_attained(self, candidates: list[Candidate]) -> Candidate:
        if (lowest := min(candidates, key=lambda candidate: candidate.length.mid())).refine is None:
            raise DoesNotExist(
                f"at N = {self.sample.n} the description length has no stationary point next to the MLE: "
                f"from there it keeps falling, to {self.geometry.wording.point(lowest.theta)}"
            )
        return self.best(candidates)

    def best(self, candidates: list[Candidate]) -> Candidate:
        lowest, *others = sorted(candidates, key=lambda candidate: candidate.length.mid())
        slack = arb(-self.reach / 8).exp() * (1 + abs(lowest.length))
        close = [lowest, *(other for other in others if not other.length > lowest.length + slack)]
        attained = [candidate for candidate in close if candidate.refine]
        if not attained:
            where = self.geometry.wording.point(lowest.theta)
            raise self.problem.aim.no_minimum(
                f"has no minimum at N = {self.sample.n}: it keeps falling towards the boundary, near {where}"
            )
        best = attained[0]
        for other in attained[1:]:
            if other.length.overlaps(best.length) and not all(map(arb.overlaps, other.theta, best.theta)):
                places = " and at ".join(self.geometry.wording.point(candidate.theta) for candidate in (best, other))
                raise DoesNotExist(f"the estimate is not unique: {self.problem.aim.length} is equally low at {places}")
        return best

    def starts(self, everywhere: bool) -> list[Start]:
        """The MLE first. Every piece gets at least one start."""
        theta = [*self.sample.peaks, self.sample.likelihood.start][0]
        errors = self.covariance(theta, self.geometry.theta)
        # Slightly off the MLE, which symmetry can make a stationary point of the wrong kind.
        mle = {
            axis: (theta[k] + errors[k, k].sqrt() * (k + 1) * 2.0**-60).mid()
            for k, axis in enumerate(self.geometry.theta)
        }
        found = []
        for piece, surface, bumps, features in self.problem.pieces:
            cell, centre = piece.cell, [mle[axis] for axis in piece.cell.axes]
            length = self.length_on(surface)
            inside = length(centre).is_finite()
            points = [centre if inside else [x.mid() for x in cell.place([0.1] * len(centre))[0].values()]]
            if everywhere:
                covariance, count = (
                    self.covariance(theta, cell.axes),
                    20 if self.sample.likelihood.summed or not self.sample.likelihood.has_mean else 150,
                )
                for bump in bumps:  # alone, each has wide flanks in the logarithm, however narrow it is
                    beside = (
                        scan_space(cell, self.length_on(bump), centre, covariance, count // 4) if centre[1:] else []
                    )
                    points += [self.rough_minimum(bump, point) for point in (points[0], *beside)]
                points += near_features(cell, features, centre)
                points += [[self.by_axis(peak)[axis] for axis in cell.axes] for peak in self.sample.located.others]
                points += [
                    [arb(position + width / 4) if axis == self.geometry.theta[k] else mle[axis] for axis in cell.axes]
                    for k, position, width in self.problem.rho.bends
                    if steps_over(width, abs(theta[k] - position) + errors[k, k].sqrt())
                ]
                if len(centre) == 1:
                    points += scan_line(cell, length, centre[0], covariance[0, 0].sqrt().mid())
                else:
                    points += scan_space(cell, length, centre, covariance, count)
            found += [Start(surface, point, inside) for point in points if length(point).is_finite()]
        if not found:
            raise Unresolved("the description length cannot be evaluated")
        return sorted(found, key=lambda start: not start.at_mle)

    def rough_minimum(self, surface: Surface, start: Point) -> Point:
        return minimise(surface.objective, self.sample.values, start, self.reach).point

    def covariance(self, theta: Vector, axes: tuple) -> arb_mat:
        order = [self.geometry.theta.index(axis) for axis in axes]
        with working_bits(2 * self.bits):
            metric = square(across_holes(lambdify(self.geometry.theta, list(self.geometry.metric)))(*theta))
            return (
                (arb_mat([[metric[i][j] for j in order] for i in order]) * ball(self.sample.n)).inv(nonstop=True).mid()
            )

    def length_on(self, surface: Surface) -> Callable[[Vector], Ball]:
        function = surface.objective.bind([surface.length], self.sample.values).filled
        gaps = surface.objective.bind(surface.gaps, self.sample.values).plain
        return lambda point: function(*point)[0] if all(gap > 0 for gap in gaps(*point)) else NAN

    def descend(self, surface: Surface, start: Point, on_face: bool = False) -> Candidate:
        values, theta = self.sample.values, Bound(surface.theta, surface.axes).plain
        point, end, length = start, Status.MINIMUM, NAN
        if surface.axes:
            end, point, length = minimise(surface.objective, values, start, self.reach)
        if end is Status.MINIMUM:

            def locate(bits: int) -> Vector:
                return refine_root(surface.objective.stationarity(values), point, bits) if surface.axes else []

            def refine(bits: int) -> Vector:
                with working_bits(bits + 32):
                    return theta(*locate(bits))

            found = locate(self.bits)
            with working_bits(2 * self.bits):
                at = partial(surface.objective.bind([surface.length], values).filled, *[x.mid() for x in found])
                grain = arb(2) ** -(self.bits if self.sample.likelihood.has_mean else ROUGH_BITS)
                (length,) = sharpen(at, lambda got: got[0].rad() < (1 + abs(got[0].mid())) * grain)
                if not length.is_finite():
                    raise PrecisionNotReached("the description length cannot be evaluated at its minimum", 0)
                return Candidate(
                    length + arb(0, (1 + abs(length.mid())) * arb(2) ** (32 - self.bits)),
                    theta(*found),
                    refine,
                    on_face,
                )
        gaps = surface.objective.bind(surface.gaps, values).plain(*point)
        if gaps and min(gap.mid() for gap in gaps) < arb(-self.reach / 8).exp():
            face, fixed = surface.face(min(range(len(gaps)), key=lambda k: gaps[k].mid()))
            rest = [*point[:fixed], *point[fixed + 1 :]]
            if (
                self.domain.side(Bound(face.theta, face.axes).plain(*rest)) > 0
                and self.length_on(face)(rest).is_finite()
            ):
                return self.descend(face, rest, on_face=True)  # a corner of the prior, inside Θ
        return Candidate(length, theta(*point), None)
