"""Damped Newton steps on balls, which descend to a minimum inside a region or say why there is none."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import sympy as sp
from flint import arb

from derive.budget import Budget
from derive.evaluation.balls import ONE, ZERO, Ball, Vector, dot, finite, pivots, rising_bits, sharpen, solve, square
from derive.evaluation.on_balls import Bound
from derive.failures import Unresolved
from derive.numerics.optimize.newton import System, system_of
from derive.precision import BEYOND_DOUBLES, current_bits, is_rough, working_bits
from derive.symbolic.shared_parts import Differentiator

_SAME_VALUE = 1e-9  # two searches that stop this near in value have met the same wall


class Status(Enum):
    MINIMUM = "a minimum"
    WALL = "the value falls towards a finite boundary"
    LEVELS = "the value levels off at infinity or at a boundary"
    SINKS = "the value falls without bound, more slowly than linearly"
    PLUNGES = "the value falls at least linearly, without bound"


class Outcome(NamedTuple):
    status: Status
    point: list[Ball]
    value: Ball


def jet_of(value: sp.Expr, variables: Sequence[sp.Symbol]) -> tuple[sp.Expr, ...]:
    """The value, the gradient and the Hessian in one flat tuple."""
    differentiate, size = Differentiator(), range(len(variables))
    gradient = [differentiate(value, v) for v in variables]
    return value, *gradient, *(differentiate(gradient[min(i, j)], variables[max(i, j)]) for i in size for j in size)


@dataclass(frozen=True)
class Objective:
    """A function to minimise where all the margins are positive."""

    variables: tuple[sp.Symbol, ...]
    parameters: tuple[sp.Symbol, ...]
    jet: tuple[sp.Expr, ...]
    margins: tuple[sp.Expr, ...]

    @cached_property
    def barrier(self) -> tuple[sp.Expr, ...]:
        return jet_of(sp.Add(*[sp.log(1 + 1 / margin) for margin in self.margins]), self.variables)

    def bind(self, expressions: Sequence[sp.Expr], values: Sequence[sp.Expr | Ball]) -> Bound:
        return Bound(expressions, self.variables, self.parameters, values)

    def stationarity(self, values: Sequence[sp.Expr | Ball]) -> System:
        return system_of(self.bind(self.jet[1:], values))


def minimise(
    objective: Objective, values: Sequence[sp.Expr | Ball], start: Vector, reach: float, most_values: float = math.inf
) -> Outcome:
    """Descend from the start. Nothing of interest is larger than exp(reach) or smaller than its reciprocal.

    Where Newton's steps jam against a wall, a barrier of shrinking weight leads along it. The search gives up once
    its line searches have taken `most_values` of the function.
    """
    newton = _DampedNewton(objective, values, reach, most_values)
    jam = descent = newton.descend(list(start), ZERO, most_blocked=25)
    weight = ONE
    while jam.status is Status.WALL and weight > arb(-reach / 3).exp():
        descent = newton.along_wall(list(start), weight)
        if descent.status not in (Status.MINIMUM, Status.WALL) or not descent.value > jam.value + _SAME_VALUE:
            return descent
        descent, weight = jam, weight * 2.0**-20  # the barrier pushed the search over a hill, to a higher minimum
    return descent


class _DampedNewton:
    def __init__(
        self, objective: Objective, values: Sequence[sp.Expr | Ball], reach: float, most_values: float
    ) -> None:
        self.objective, self.values, self.reach = objective, values, reach
        self.budget = Budget(most_values, Unresolved("the search for a minimum does not settle"))
        self.jet, self.value = objective.bind(objective.jet, values), objective.bind(objective.jet[:1], values)
        self.margins = objective.bind(objective.margins, values).plain
        self.bits, self.most_bits, self.huge = 96, 16 * int(reach) + 4096, arb(reach).exp()
        if is_rough() and most_values < math.inf:  # each value passes over rows, or is an integral
            self.most_bits = min(self.most_bits, 2 * int(reach) + 512)

    @cached_property
    def barrier(self) -> Bound:
        return self.objective.bind(self.objective.barrier, self.values)

    def guided(self, values: Vector, point: Vector, weight: Ball) -> Vector:
        if weight.is_zero():
            return values
        return [value + weight * push for value, push in zip(values, self.barrier.plain(*point), strict=False)]

    def direction(self, point: Vector, weight: Ball) -> tuple[Ball, list[Ball], Ball, list[Ball]]:
        """The value, the step, the decrement and the pivots, at a precision that leaves them all meaningful."""
        size, error = len(point), arb.pos_inf()
        for self.bits in rising_bits(self.bits, self.most_bits):  # noqa: B020
            with working_bits(self.bits):
                values = self.guided(self.jet.filled(*point), point, weight)
                gradient, hessian = values[1 : size + 1], square(values[size + 1 :])
                found = pivots(hessian)
                if is_rough() and self.bits > BEYOND_DOUBLES and finite(values):
                    if not (largest := max(value.rad() for value in values)) < error / 2 and not largest.is_zero():
                        break
                    error = largest
                if max(map(abs, point)) > self.reach and all(abs(v) * self.huge**2 < 1 for v in values[1:]):
                    return values[0], [ZERO] * size, self.huge**-2, [ZERO]  # level, beyond any precision
                singular = self.bits > 4 * self.reach and found[-1].contains(0)
                if not finite(values) or not (
                    singular or all(p.is_zero() or p.rel_accuracy_bits() > 24 for p in found)
                ):
                    continue
                if not found[-1] > 0:
                    hessian = _made_convex(hessian, gradient, point)
                step = solve(hessian, [-g for g in gradient])
                decrement = -dot(gradient, step)
                if decrement.rel_accuracy_bits() > 8 and values[0].rad() < decrement / 1024:
                    return values[0], step, decrement.mid(), found
                if found[-1] > 0 and abs(decrement) < 2.0**-40 and self.settled(point, step, weight, found):
                    return values[0], step, ZERO, found
        raise Unresolved("the function cannot be evaluated accurately enough along the search")

    def settled(self, point: Vector, step: Vector, weight: Ball, before: Vector) -> bool:
        """A minimum is at hand once the curvature no longer changes over a whole Newton step."""
        there = [(x + (s.upper() if s.mid() > 0 else s.lower())).mid() for x, s in zip(point, step, strict=True)]
        if not finite(step) or not all(margin > 0 for margin in self.margins(*there)):
            return False
        after = sharpen(  # next to a removable singularity, each step costs far more bits than the last
            lambda: pivots(square(self.guided(self.jet.filled(*there), there, weight)[len(point) + 1 :])),
            lambda found: all(pivot.is_zero() or pivot.rel_accuracy_bits() > 12 for pivot in found),
            self.most_bits,
        )
        return len(after) == len(before) and all(abs(a - b) < b / 128 for a, b in zip(after, before, strict=True))

    def along_wall(self, point: list[Ball], weight: Ball) -> Outcome:
        while True:
            guided = self.descend(point, weight, most_blocked=int(4 * self.reach))
            if guided.status is not Status.MINIMUM:
                return guided
            point, weight, bits = guided.point, weight / 1024, self.bits
            descent = self.descend(point, ZERO, most_blocked=1)
            self.bits = bits  # a step that jams doubles the precision, which would compound from round to round
            if descent.status is not Status.WALL or not weight > arb(-self.reach / 3).exp():
                return descent

    def descend(self, point: list[Ball], weight: Ball, most_blocked: int) -> Outcome:
        blocked = idle = 0
        for _ in range(200 + 8 * int(self.reach)):
            value, step, decrement, found = self.direction(point, weight)
            with working_bits(self.bits):
                if decrement.is_zero() or (
                    decrement < 1e-3 and found[-1] > 0 and self.settled(point, step, weight, found)
                ):
                    return Outcome(Status.MINIMUM, [(x + s).mid() for x, s in zip(point, step, strict=True)], value)
                size = max(abs(x) for x in point)
                idle += decrement < 1e-20 and not found[-1] > 0  # creeping along a level valley
                if decrement * self.huge < 1 or idle > 30:
                    return Outcome(Status.LEVELS, point, value)
                if size > self.huge or any(margin * self.huge < 1 for margin in self.margins(*point)):
                    return Outcome(Status.LEVELS if decrement < 1e-6 else Status.SINKS, point, value)
                longest = (15 * (size + 1) / max(abs(s.mid()) for s in step)).mid()
                point, value, length, hit = self.search(point, step, value, weight, longest)
                if decrement > self.huge and length >= longest and size**8 > self.huge:  # else it only overshot
                    return Outcome(Status.PLUNGES, point, value)
                blocked = blocked + 1 if hit else 0
                if blocked >= most_blocked:
                    return Outcome(Status.WALL, point, value)
        raise Unresolved("the search for a minimum does not settle")

    def search(
        self, point: Vector, step: Vector, value: Ball, weight: Ball, longest: Ball
    ) -> tuple[list[Ball], Ball, Ball, bool]:
        """Shorten the step until the value falls, or lengthen it while it does. Also says whether a wall was met."""

        def attempt(length: Ball) -> tuple[list[Ball], Ball | None]:
            self.budget.spend(1)
            there = [(x + s.mid() * length).mid() for x, s in zip(point, step, strict=True)]
            if not all(margin > 0 for margin in self.margins(*there)):
                return there, None
            return there, self.guided(self.value.plain(*there), there, weight)[0]

        length, hit, futile = min(ONE, longest), False, 0
        for tries in range(8 * int(self.reach)):
            there, lower = attempt(length)
            if lower is not None and lower < value:
                break
            hit, length = hit or lower is None, length / (2 if tries < 8 else 4)
            # A step that crosses a wall is merely too long, however often: the wall may be very near.
            futile += lower is not None or there == point
            if futile == 64:
                break
        if lower is None or not lower < value:
            self.bits = min(2 * self.bits, 16 * int(self.reach))
            return list(point), value, ZERO, hit
        while not tries and length < 32 and 2 * length <= longest:
            further, lowest = attempt(2 * length)
            if lowest is None or not lowest < lower:
                break
            there, lower, length = further, lowest, 2 * length
        return there, lower, length, hit


def _made_convex(hessian: Sequence[Vector], gradient: Vector, point: Vector) -> list[list[Ball]]:
    """Raise the diagonal until each pivot has changed its sign but kept its size, which follows a narrow valley."""
    matrix = [[entry.mid() for entry in row] for row in hessian]
    for _ in range(2 * len(point)):
        if (found := pivots(matrix))[-1] > 0:
            return matrix
        k = len(found) - 1
        least = (abs(gradient[k]) / (abs(point[k]) + 1) / 1024).max(
            abs(matrix[k][k]) * arb(2) ** -(current_bits() // 3)
        )
        matrix[k][k] = (matrix[k][k] + 2 * found[k].abs_upper() + least).mid()
    raise Unresolved("the function is flat where the search stands")
