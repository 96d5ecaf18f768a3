"""Inferring the natural domain: the convex region around a point in which ψ is finite and smooth."""

import sympy as sp
from flint import arb

from derive.declaration.convexity import CONVEX, NOT_REAL, Convexity
from derive.errors import InvalidInput, option
from derive.evaluation.balls import Ball, Vector, ball_sign, finite
from derive.numerics.domains.decomposition import zeros_of
from derive.numerics.domains.region import SAMPLE_BITS, Region
from derive.precision import working_bits
from derive.symbolic.field import Field
from derive.symbolic.roots import Unsolved, roots, solvable
from derive.symbolic.shared_parts import symbols_in
from derive.symbolic.singularities import factors, must_be_positive, singularities


class SeveralRegions(InvalidInput):
    def __init__(self, regions: list[Region]) -> None:
        choices = "; or ".join(map(str, regions))
        super().__init__(
            f"psi is finite and convex on separate regions ({choices}); choose one with {option('domain')}"
        )
        self.regions = regions

    def __reduce__(self) -> tuple[type, tuple[list[Region]]]:
        return SeveralRegions, (self.regions,)


def natural_domain(curvature: Convexity, declared: Region | None, seed: Vector | None = None) -> Region:
    """`declared` is Θ, if the user gave one."""
    field = Field()
    walls = [w for w in factors(field, singularities(curvature.psi)) if symbols_in(w) & set(curvature.space.theta)]
    with working_bits(SAMPLE_BITS):
        seeds = [seed] if seed else _seeds(curvature, declared, field, walls)
        found = {_Boundary(curvature, field, point).region(walls) for point in seeds}
    if len(found) > 1:
        raise SeveralRegions(sorted(found, key=str))
    return found.pop()


def _seeds(curvature: Convexity, declared: Region | None, field: Field, walls: list[sp.Expr]) -> list[list[Ball]]:
    """A point of convexity in each candidate region."""
    space = curvature.space
    near_origin = [[arb(side * (k + 3) * 2.0**-12) for k in range(len(space.theta))] for side in (1, -1)]
    origin = [arb(0)] * len(space.theta)
    if declared is None and all(curvature.verdict(point) == CONVEX for point in [*near_origin, origin]):
        return near_origin[:1]
    necessary = [margin for margin in must_be_positive(curvature.psi) if solvable(field, margin, space.theta)]
    region = declared or space.narrowed(necessary)
    try:
        cells = region.cut([wall for wall in walls if solvable(field, wall, space.theta)])
    except InvalidInput as error:
        if declared is None:
            raise InvalidInput(
                f"cannot infer the domain of psi ({error}); give {option('domain')} or {option('natural_domain')}"
            ) from None
        cells = region.cells
    if not cells:
        raise InvalidInput("the domain is empty" if declared else "psi is nowhere finite and real")
    points = [region.place(cell, [0.11 + 0.07 * k for k in range(len(space.theta))]) for cell in cells]
    verdicts = [curvature.verdict(point) for point in points]
    if CONVEX not in verdicts:
        raise curvature.complaint(*min(zip(points, verdicts, strict=True), key=lambda pair: pair[1] == NOT_REAL))
    return [point for point, verdict in zip(points, verdicts, strict=True) if verdict == CONVEX]


class _Boundary:
    """Finds which walls bound the region around one point."""

    def __init__(self, curvature: Convexity, field: Field, seed: Vector) -> None:
        self.curvature, self.field, self.seed, self.space = curvature, field, seed, curvature.space
        self.nearest: dict[tuple[sp.Symbol, int], tuple[Ball, sp.Expr]] = {}
        self.curved: dict[sp.Expr, None] = {}

    def at_seed(self, expression: sp.Expr) -> Ball:
        return self.space.function([expression])(*self.seed)[0]

    def region(self, walls: list[sp.Expr]) -> Region:
        for wall in walls:
            self.consider(wall)
        plain = [
            side * (self.nearest[axis, side][1] - axis)
            for axis in self.space.theta
            for side in (-1, 1)
            if (axis, side) in self.nearest
        ]
        kept = list(plain)
        for margin in sorted(self.curved, key=sp.count_ops):
            if Field(kept).sign(margin) <= 0:
                kept.append(margin)
        return self.space.narrowed(kept)

    def consider(self, wall: sp.Expr) -> None:
        axes = [axis for axis in self.space.theta if axis in symbols_in(wall)]
        if len(axes) == 1:
            self.bound_axis(wall, axes[0])
            return
        for axis in reversed(axes):
            try:
                zeros = [self.at_seed(root) for root in roots(self.field, wall, axis)]
            except Unsolved:
                continue
            zeros = sorted((z for z in zeros if z.is_finite()), key=lambda z: abs(z - self.at_seed(axis)).mid())
            if zeros:
                if not self.removable(axis, zeros[0]):
                    self.bound_by(wall, axes)
                return

    def bound_axis(self, wall: sp.Expr, axis: sp.Symbol) -> None:
        try:
            candidates = roots(self.field, wall, axis, turns=3)
        except Unsolved:
            candidates = []  # such as gamma(t), whose poles lie behind a wall of their own
            if wall.is_polynomial(axis) or not wall.is_Function:
                candidates = self.scanned(wall, axis)
        here = self.at_seed(axis)
        for root in candidates:
            value = self.at_seed(root)
            if (side := ball_sign(value - here)) and symbols_in(root) and not self.removable(axis, value):
                self.curved[side * (root - axis)] = None  # which wall is nearest may depend on the constants
            elif side:
                closer = (axis, side) not in self.nearest or abs(value - here) < self.nearest[axis, side][0]
                if closer and not self.removable(axis, value):
                    self.nearest[axis, side] = abs(value - here), root

    def scanned(self, wall: sp.Expr, axis: sp.Symbol) -> list[sp.Expr]:
        try:
            return zeros_of(wall, axis).found if symbols_in(wall) == {axis} else []
        except Unsolved:
            return []

    def bound_by(self, wall: sp.Expr, axes: list[sp.Symbol]) -> None:
        """One inequality may hold on several components, as det > 0 does; its slope tells them apart."""
        margin = wall * ball_sign(self.at_seed(wall))
        if margin in self.curved:
            return
        self.curved[margin] = None
        degrees = {axis: sp.degree(margin, axis) for axis in reversed(axes) if margin.is_polynomial(axis)}
        splitting = [axis for axis, degree in degrees.items() if degree == 1]
        splitting += [
            axis for axis, degree in degrees.items() if degree == 2 and self.at_seed(margin.diff(axis, 2)) > 0
        ]
        for factor in factors(self.field, [margin.diff(axis) for axis in splitting[:1]]):
            if symbols_in(factor) & set(self.space.theta):
                self.consider(factor)

    def removable(self, axis: sp.Symbol, crossing: Ball) -> bool:
        """Whether ψ and two derivatives pass smoothly through the point where the seed's line meets a wall."""
        position, step = self.space.theta.index(axis), (abs(crossing) + 1) * arb(2) ** -70
        points = [[*self.seed[:position], (crossing + step * k).mid(), *self.seed[position + 1 :]] for k in (-1, 2)]
        if not all(finite(self.curvature.value(*point)) for point in points):
            return False
        before, after = (self.curvature.jet(*point) for point in points)
        close = (abs(a - b) < (abs(a) + 1) * arb(2) ** -30 for a, b in zip(before, after, strict=True))
        return finite(before) and finite(after) and all(close)


def require_inside(domain: Region, natural: Region) -> None:
    """Θ must not reach across a wall of the natural domain."""
    with working_bits(SAMPLE_BITS):
        for cell in domain.cut(natural.positive):
            point = domain.place(cell, [0.1] * len(domain.theta))
            if natural.side(point) < 0:
                raise InvalidInput(
                    f"the domain includes {domain.describe(point)}, outside the natural domain ({natural}), "
                    "where psi is finite and convex"
                )
