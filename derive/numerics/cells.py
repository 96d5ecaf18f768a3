"""A cell: each axis runs between two functions of the axes outside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import sympy as sp
from flint import arb

from derive.evaluation.balls import ONE, ZERO, Ball, Vector
from derive.evaluation.on_balls import lambdify
from derive.numerics.interval import AxisRange
from derive.symbolic.printing import joined, mathematics

Bounds = tuple[sp.Expr | None, sp.Expr | None]
_NUDGE = 2.0**-80


@dataclass(frozen=True)
class Cell:
    axes: tuple[sp.Symbol, ...]  # outermost first
    bounds: tuple[Bounds, ...]
    sample: tuple[sp.Rational, ...]
    assumed: tuple[sp.Expr, ...] = ()  # in the symbolic constants; it is a cell where all of these are positive
    proved: bool = True  # that no wall passes through it; otherwise a search for their zeros found none

    def interval(self, outer: Vector) -> AxisRange:
        """The range of the next axis."""
        ends = self.bounds[len(outer)]
        if ends == (None, None):
            return AxisRange(None, None)
        values = iter(lambdify(self.axes[: len(outer)], [end for end in ends if end is not None])(*outer))
        low, high = (None if end is None else next(values) for end in ends)
        return AxisRange(low, high)

    def place(self, y: Sequence[float]) -> tuple[dict[sp.Symbol, Ball], Ball]:
        """A chart from the whole space, logarithmic far out on every axis: the point, and the Jacobian."""
        point: list[Ball] = []
        volume = ONE
        for coordinate in y:
            low, high, _ = self.interval(point)
            value, slope = AxisRange(low, high, (ZERO, ONE)).place(arb(coordinate))
            point.append(value)
            volume *= slope
        return dict(zip(self.axes, point, strict=True)), volume

    def beside(self, point: Mapping[sp.Symbol, Ball]) -> list[Ball] | None:
        """A point just inside, in the order of the axes, if the given one lies in the cell or on its boundary."""
        found: list[Ball] = []
        for axis in self.axes:
            (low, high, _), value = self.interval(found), point[axis].mid()
            step = (abs(value) + 1) * _NUDGE
            step = step if low is None or high is None else step.min((high - low) / 4)
            inside = value if low is None else value.max(low + step)
            inside = inside if high is None else inside.min(high - step)
            if not abs(inside - value) < (abs(value) + 1) * _NUDGE**0.25:
                return None
            found.append(inside.mid())
        return found

    def gaps(self) -> list[sp.Expr]:
        """The distances to the bounds, all positive exactly inside the cell."""
        found = []
        for axis, (low, high) in zip(self.axes, self.bounds, strict=True):
            found += [axis - low] if low is not None else []
            found += [high - axis] if high is not None else []
        return found

    def towards(self, level: int, side: int) -> "Approach":
        return Approach((Limit(self, level, side),))

    def with_values(self, values: Mapping[sp.Symbol, sp.Expr]) -> "Cell":
        bounds = tuple(tuple(None if end is None else end.xreplace(values) for end in ends) for ends in self.bounds)
        return replace(self, bounds=bounds)  # type: ignore[arg-type]


class Limit(NamedTuple):
    """An axis of a cell runs to one end of its range."""

    cell: Cell
    level: int
    side: int
    slowly: bool = False  # it only has to be near that end

    @property
    def axis(self) -> sp.Symbol:
        return self.cell.axes[self.level]

    @property
    def end(self) -> sp.Expr:
        end = self.cell.bounds[self.level][self.side > 0]
        return self.side * sp.oo if end is None else end


@dataclass(frozen=True)
class Approach:
    """A way out of a cell, for a message. `held` are the values of other axes, where those matter."""

    limits: tuple[Limit, ...]
    held: tuple[tuple[sp.Symbol, sp.Expr], ...] = ()

    def __str__(self) -> str:
        ends = [(mathematics(limit.axis), mathematics(limit.end), limit.slowly) for limit in self.limits]
        return phrase([*ends, *((mathematics(axis), mathematics(value.evalf(4)), True) for axis, value in self.held)])


def phrase(ends: Sequence[tuple[str, str, bool]]) -> str:
    """From what moves, where to, and whether it is only near there."""
    moving = joined([f"{what} → {end}" for what, end, near in ends if not near])
    return ", with ".join(filter(None, [moving, joined([f"{what} near {end}" for what, end, near in ends if near])]))
