"""How much of a finite risk lies among the samples that a sum, a quadrature or a simulation left out.

By Chernoff's bound, a mean as far out as η has a chance of at most exp(−N D(η‖θ)). The loss is weighed with that
along each axis of the chart, in ball arithmetic, which cannot overflow.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np
import sympy as sp
from flint import arb

from derive.evaluation.balls import ONE, ZERO, Ball, Vector, log_size
from derive.evaluation.on_arrays import Array
from derive.evaluation.on_balls import across_holes, lambdify
from derive.laws.true_parameter import BITS, TrueParameter
from derive.numerics.cells import Cell
from derive.precision import working_bits
from derive.risk.mle_range import MleRange

_DEEPEST = 10_000  # N·D at the last point
_MAX_STEPS = 2000


class OmittedSamples:
    """Points whose N·D, their `depths`, rise by at most a quarter from each to the next."""

    def __init__(self, mle_range: MleRange, truth: TrueParameter, n: int, attainable: Callable[[Vector], bool]) -> None:
        self.points: list[Vector] = []
        depths = []
        with working_bits(BITS):
            cell, centre, y = mle_range.centre(truth)
            self.axes = cell.axes
            function = across_holes(lambdify(cell.axes, [n * mle_range.divergence(truth), *mle_range.eta]))
            for level, side in product(range(len(centre)), (-1, 1)):
                for point, depth in _outwards(_line(cell, centre, y, level, side), function, attainable):
                    self.points.append(point)
                    depths.append(depth)
        self.depths = np.array(depths)

    def left_out(self, losses: Sequence[sp.Expr], margins: Sequence[sp.Expr], depth: float) -> Array:
        """For the powers 1 and 2 of each loss, the most that it weighs beyond this depth."""
        function, logs = lambdify(self.axes, [*losses, *margins]), np.full((2, len(losses)), -np.inf)
        with working_bits(BITS):
            for k in np.flatnonzero(self.depths > depth):
                values = function(*self.points[k])
                if all(margin > 0 for margin in values[len(losses) :]):
                    sizes = [log_size(value) if value.is_finite() else -np.inf for value in values[: len(losses)]]
                    logs = np.maximum(logs, np.outer([1, 2], sizes) - self.depths[k])
        return np.exp(logs)


def _line(cell: Cell, centre: Vector, y: Vector, level: int, side: int) -> Callable[[Ball], Vector]:
    """Through the centre. The other axes keep their places between their bounds."""

    def place(distance: Ball) -> Vector:
        point = list(centre[:level])
        for k in range(level, len(centre)):
            if k == level or any(end is not None and end.free_symbols for end in cell.bounds[k]):
                interval = cell.interval(point)._replace(stretch=(ZERO, ONE))
                point.append(interval.place(y[k] + side * distance * (k == level))[0].mid())
            else:
                point.append(centre[k].mid())
        return point

    return place


def _outwards(
    place: Callable[[Ball], Vector], function: Callable[..., Vector], attainable: Callable[[Vector], bool]
) -> Iterator[tuple[Vector, float]]:
    distance, step, depth = ZERO, arb(1) / 4, 0.0
    for _ in range(_MAX_STEPS):
        there, *eta = function(*(point := place(distance + step)))
        gain, most = float(there) - depth, 1 + depth / 4
        if not (there.rad() < 1 and gain < most):
            step /= 2
            if step < distance * 2.0**-40:
                return
            continue
        if depth > _DEEPEST or not there > there.rad() or gain <= 0:
            return
        distance, depth, step = distance + step, float(there), step * min(0.8 * most / gain, 4)
        if attainable(eta):
            yield point, depth
