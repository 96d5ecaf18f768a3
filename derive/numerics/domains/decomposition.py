"""Cutting a region into cells: a cylindrical decomposition whose walls are solved in closed form, or isolated.

It turns linear constraints, cones and the corners of a prior into plain iterated integrals. No wall passes through a
cell, so the sign that a wall has at one point of it is its sign throughout.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, pairwise
from typing import Any

import sympy as sp
from flint import arb

from derive.errors import InvalidInput
from derive.evaluation.balls import Ball, Vector, ball_sign, to_rational
from derive.evaluation.on_balls import lambdify
from derive.numerics.cells import Bounds, Cell
from derive.numerics.domains.zeros import Zeros, isolated_zeros
from derive.numerics.interval import AxisRange
from derive.precision import working_bits
from derive.symbolic.field import Field
from derive.symbolic.roots import Unsolved, roots
from derive.symbolic.shared_parts import substitute, symbols_in
from derive.symbolic.singularities import factors, must_be_positive, singularities

MAX_CELLS = 256
MAX_MEETINGS = 400
_BITS = 512


def decompose(
    variables: Sequence[sp.Symbol],
    positive: Sequence[sp.Expr],
    cuts: Sequence[sp.Expr] = (),
    trial: Mapping[sp.Symbol, sp.Expr] | None = None,
) -> list[Cell]:
    """The cells in which all of `positive` is positive and none of `cuts` vanishes.

    `variables` come in order of preference for the innermost axis. `trial` gives values to symbolic constants.
    """
    return _Decomposition(variables, positive, cuts, trial or {}).cells()


def zeros_of(expression: sp.Expr, axis: sp.Symbol, positive: Sequence[sp.Expr] = ()) -> Zeros:
    """The zeros of a function of one variable where it is real."""
    # A zero at the origin has no leading digit to find, and is often a multiple one.
    at_origin = expression.xreplace({axis: sp.S.Zero}) == 0
    inner = [need for need in must_be_positive(expression) if need.has(axis)]
    try:
        cells = decompose([axis], [*positive, *inner], [*singularities(expression), *[axis] * at_origin])
    except InvalidInput:
        raise Unsolved from None
    found = [isolated_zeros(expression, cell) for cell in cells]
    return Zeros(
        [*[sp.S.Zero] * at_origin, *(zero for zeros in found for zero in zeros.found)],
        all(cell.proved and zeros.proved for cell, zeros in zip(cells, found, strict=True)),
        any(zeros.doubtful for zeros in found),
    )


class _Decomposition:
    def __init__(
        self,
        variables: Sequence[sp.Symbol],
        positive: Sequence[sp.Expr],
        cuts: Sequence[sp.Expr],
        trial: Mapping[sp.Symbol, sp.Expr],
    ) -> None:
        self.plain = [p for p in positive if len(symbols_in(p)) == 1 and p.is_polynomial() and sp.total_degree(p) == 1]
        self.field, self.trial, self.positive = Field(self.plain), trial, positive
        self.solved: dict[tuple[sp.Expr, sp.Symbol], list[sp.Expr] | None] = {}
        self.hard, self.proved = set(self.walls(cuts)), True
        self.levels: list[dict[sp.Expr, bool]] = []  # the roots on each axis, and whether a cell must end there
        self.axes: tuple[sp.Symbol, ...] = ()
        self.in_constants = self.project(list(variables), [*self.plain, *self.walls([*positive, *cuts])])
        self.visited = 0

    def walls(self, expressions: Sequence[sp.Expr]) -> list[sp.Expr]:
        return factors(self.field, [*expressions, *(s for e in expressions for s in singularities(e))])

    def solve(self, wall: sp.Expr, axis: sp.Symbol) -> list[sp.Expr] | None:
        if (wall, axis) not in self.solved:
            try:
                self.solved[wall, axis] = roots(self.field, wall, axis)
            except Unsolved:
                self.solved[wall, axis] = self.scan(wall, axis) if symbols_in(wall) == {axis} else None
        return self.solved[wall, axis]

    def scan(self, wall: sp.Expr, axis: sp.Symbol) -> list[sp.Expr] | None:
        """Look only between the plain bounds of the axis, if it has any."""
        try:
            zeros = zeros_of(wall, axis, [margin for margin in self.plain if margin.has(axis)])
        except Unsolved:
            return None
        self.proved &= zeros.proved
        return None if zeros.doubtful else zeros.found

    def project(self, variables: list[sp.Symbol], walls: list[sp.Expr]) -> list[sp.Expr]:
        """Returns the walls that are left, which are in the symbolic constants alone."""
        while variables:
            touching = {axis: [wall for wall in walls if axis in symbols_in(wall)] for axis in variables}
            costs = {}
            for axis in variables:
                solutions = [self.solve(wall, axis) for wall in touching[axis]]
                if None not in solutions:
                    costs[axis] = sum(len(found or ()) for found in solutions)
                    if not costs[axis]:
                        break
            if not costs:
                wall = next(w for w in touching[variables[0]] if self.solve(w, variables[0]) is None)
                raise InvalidInput(f"cannot work out where {wall} = 0: it has no closed form, or too many solutions")
            axis = min(costs, key=costs.__getitem__)
            level: dict[sp.Expr, bool] = {}
            for wall in touching[axis]:
                for root in self.solve(wall, axis) or ():
                    level[root] = level.get(root, False) or wall in self.hard
            variables.remove(axis)
            self.axes, self.levels = (axis, *self.axes), [level, *self.levels]
            shadows = [s for root in level for s in singularities(root)]
            shadows += [a - b for a, b in combinations(level, 2) if symbols_in(a, b)]
            if len(set(shadows)) > MAX_MEETINGS:  # each level can square their number
                raise InvalidInput(f"the walls of the domain and the prior meet in more than {MAX_MEETINGS} ways")
            walls = list(dict.fromkeys([w for w in walls if w not in touching[axis]] + self.walls(shadows)))
        return walls

    def evaluate(self, expressions: Sequence[sp.Expr], outer: Vector) -> Vector:
        return lambdify(self.axes[: len(outer)], substitute(expressions, self.trial))(*outer)

    def cells(self) -> list[Cell]:
        if any(not value.is_positive for value in self.positive if not symbols_in(value)):
            return []
        with working_bits(_BITS):
            signs = map(ball_sign, self.evaluate(self.in_constants, []))
            assumed = tuple(sign * wall for sign, wall in zip(signs, self.in_constants, strict=True) if sign)
            return [
                Cell(self.axes, bounds, tuple(map(to_rational, point)), assumed, self.proved)
                for bounds, point in self.lift([]).items()
            ]

    def lift(self, outer: list[Ball]) -> dict[tuple[Bounds, ...], list[Ball]]:
        """The cells above a point of the outer axes: their remaining bounds, and a point in each."""
        known = {*self.axes[: len(outer)], *self.trial}
        decided = [p for p in self.positive if outer and self.axes[len(outer) - 1] in symbols_in(p) <= known]
        if not all(value > 0 for value in self.evaluate(decided, outer)):
            return {}
        if len(outer) == len(self.axes):
            self.visited += 1
            if self.visited > MAX_CELLS:
                raise InvalidInput(f"the domain and the prior's corners cut Θ into more than {MAX_CELLS} pieces")
            return {(): outer}
        runs: list[list[Any]] = []
        for (low, start), (high, end) in pairwise([(None, None), *self.crossings(outer), (None, None)]):
            above = self.lift([*outer, _between(start, end, len(outer))])
            if runs and not self.levels[len(outer)][low] and list(runs[-1][2]) == list(above):
                runs[-1][1] = high
            else:
                runs.append([low, high, above])
        return {((low, high), *bounds): point for low, high, above in runs for bounds, point in above.items()}

    def crossings(self, outer: Vector) -> Iterator[tuple[sp.Expr, Ball]]:
        """The real roots on the next axis in rising order, one of each coinciding group."""
        level = self.levels[len(outer)]
        candidates = sorted(level, key=lambda root: not level[root])
        real = [
            (r, value)
            for r, value in zip(candidates, self.evaluate(candidates, outer), strict=True)
            if value.is_finite()
        ]
        previous = None
        for root, value in sorted(real, key=lambda pair: pair[1].mid()):
            if previous is None or value > previous:
                yield root, value
            previous = value


def _between(low: Ball | None, high: Ball | None, level: int) -> Ball:
    """A point with no symmetry to the interval or the other axes, so that it meets no wall by accident."""
    return AxisRange(low, high).place(arb(-0.171875 - 0.0234375 * (level % 7) + 2**-10 * level))[0].mid()
