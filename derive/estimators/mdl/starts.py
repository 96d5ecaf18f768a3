"""Where to start looking for the global minimum of a description length."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

from flint import arb, arb_mat

from derive.evaluation.balls import ZERO, Ball, Vector, finite
from derive.evaluation.on_balls import lambdify
from derive.failures import Unresolved
from derive.numerics.cells import Cell
from derive.numerics.domains.features import Feature
from derive.numerics.interval import AxisRange

Point = list[Ball]  # in the order of the cell's axes
_MAX_BASINS = 64
_BEST = 4
_DENSITIES = (8, 32, 128, 512)  # points for each factor of e in the distance


def steps_over(width: Any, distance: Any) -> Any:
    """Whether a feature this far from the MLE is narrower than the spacing of the coarsest grid there."""
    return width * _DENSITIES[0] < distance


def scan_line(cell: Cell, length: Callable[[Vector], Ball], centre: Ball, error: Ball) -> list[Point]:
    """Every local minimum of a grid that is fine near the MLE and geometric far from it."""
    interval = cell.interval([])
    chart = AxisRange(interval.low, interval.high, (ZERO, arb(1)))
    previous = 0
    for density in _DENSITIES:
        grid = [centre + error * math.sinh((k + 0.3) / density) for k in range(-8 * density, 8 * density)]
        grid += [chart.place(arb(4 * math.sinh((k + 0.3) / density / 2)))[0] for k in range(-5 * density, 5 * density)]
        points = sorted(x.mid() for x in grid if interval.locate(x).is_finite())
        values = [(x, value) for x in points if (value := length([x])).rad() < 0.01]
        padded = [(ZERO, arb.pos_inf()), *values, (ZERO, arb.pos_inf())]
        basins = [
            [x] for (_, a), (x, b), (_, c) in zip(padded, values, padded[2:], strict=False) if b < a and not b > c
        ]
        if len(basins) > _MAX_BASINS:
            break
        if len(basins) <= max(previous, 3):
            return basins
        previous = len(basins)
    raise Unresolved("the description length has too many local minima to be sure of the lowest")


def scan_space(
    cell: Cell, length: Callable[[Vector], Ball], centre: Vector, covariance: arb_mat, per_axis: int
) -> list[Point]:
    """The lowest of some seeded points, around the MLE and all over the cell."""
    generator, size, points = random.Random(2), len(centre), []
    for k in range(per_axis * min(size, 4)):
        direction = [generator.gauss(0, 1) for _ in range(size)]
        if k % 2:
            points.append([x.mid() for x in cell.place([0.7 * 2 ** (k % 3) * d for d in direction])[0].values()])
        else:
            scaled = arb_mat([[d / covariance[i, i].sqrt()] for i, d in enumerate(direction)])
            moves = (covariance * scaled).entries()
            points.append([(x + move * 2 ** (k // 2 % 7)).mid() for x, move in zip(centre, moves, strict=True)])
    values = [(value.mid(), point) for point in points if (value := length(point)).rad() < 0.01]
    return [point for _, point in sorted(values, key=lambda pair: pair[0])[:_BEST]]


def near_features(cell: Cell, features: Sequence[Feature], centre: Vector) -> Iterator[Point]:
    """Each axis at the MLE or just beside one of its features."""
    choices = [[None, *product([f for f in features if f.level == k], (-0.25, 0.25))] for k in range(len(centre))]
    for count, chosen in enumerate(product(*choices)):
        if count > 8 * _MAX_BASINS:
            raise Unresolved("the prior has too many features to search them all")
        point: Point = []
        for level, choice in enumerate(chosen):
            value = centre[level]
            if choice is not None:
                (value,) = lambdify(cell.axes[:level], [choice[0].position])(*point)
                (width,) = lambdify(cell.axes[: level + 1], [choice[0].width])(*point, value)
                value += choice[1] * (width if width > 0 and width.is_finite() else arb(2) ** -20)
            point.append(value.mid())
        if finite(point) and any(chosen):
            yield point
