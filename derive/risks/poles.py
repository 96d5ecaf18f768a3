"""Where a coordinate blows up inside the natural domain.

A continuous estimate has a positive density there, so the loss alone decides which moments are infinite.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import sympy as sp

from derive.algebra.walls import factors, must_be_positive, poles
from derive.declaration.pieces import smooth_pieces
from derive.declaration.region import SAMPLE_BITS
from derive.geometry.geometry import Geometry
from derive.numerics.balls import Vector, finite, log_size, to_rational
from derive.numerics.cells import Cell
from derive.precision import working_bits
from derive.risks.tails import STATIONS, directions, diverges


@dataclass(frozen=True)
class Pole:
    """As it is approached from one side."""

    moment: int | None  # the lowest of 1, 2 and 4 that a density makes infinite
    sign: int
    wall: sp.Expr | None  # a factor that vanishes there
    on_edge: bool  # of a restricted domain
    cells: tuple[Cell, ...]


def find_poles(geometry: Geometry, value: sp.Expr) -> list[Pole]:
    domain, natural, field = geometry.model.domain, geometry.model.natural, geometry.field
    singular = [*poles(value), *must_be_positive(value)]
    if not singular or value in geometry.eta:
        return []
    walls = factors(field, singular)
    if not walls and value in geometry.model.standard.values and not geometry.model.restricted:
        return []
    cells = tuple(cell for cell, _ in smooth_pieces(domain, field, [value]))
    if len(cells) == len(domain.cells) and not geometry.model.restricted:
        return []
    function, at_walls = domain.function([value]), domain.function(walls)
    outer, inner = natural.function(natural.positive), domain.function(domain.positive)
    found = []
    with working_bits(SAMPLE_BITS):
        for points, volumes in _approaches(geometry, cells):
            if not all(abs(a - b) < 1e-5 * (1 + abs(b)) for a, b in zip(*points[1:], strict=True)):
                continue
            if any(_vanishing(outer, points)):
                continue
            values = [function(*point)[0] for point in points]
            if not finite(values) or not abs(values[2]) > 1.2 * abs(values[1]):
                continue
            sizes, volume = np.array([log_size(v) for v in values]), np.array([log_size(v) for v in volumes])
            moment = next((k for k in (1, 2, 4) if diverges(volume + k * sizes)), None)
            wall = next((w for w, zero in zip(walls, _vanishing(at_walls, points), strict=True) if zero), None)
            found.append(Pole(moment, 1 if values[2] > 0 else -1, wall, any(_vanishing(inner, points)), cells))
    return found


def _approaches(geometry: Geometry, cells: tuple[Cell, ...]) -> Iterator[tuple[list[Vector], Vector]]:
    for cell in cells:
        for direction in directions(geometry.size):
            placed = [cell.place([0.1 + 0.05 * k + d * y for k, d in enumerate(direction)]) for y in STATIONS]
            yield [[point[axis].mid() for axis in geometry.theta] for point, _ in placed], [v for _, v in placed]


def _vanishing(function: Callable[..., Vector], points: list[Vector]) -> list[bool]:
    return [not abs(far) > abs(near) / 2 for near, far in zip(function(*points[1]), function(*points[2]), strict=True)]


def means_around(geometry: Geometry, pole: Pole) -> list[tuple[sp.Expr, ...]]:
    """Means whose MLEs lie on every side of the pole, from the middle of each cell outwards."""
    domain = geometry.model.domain
    eta = domain.function(geometry.eta)
    with working_bits(128):
        points = [domain.place(cell, [y] * geometry.size) for y in (0.1, 2.1, -2.1, 5.1, -5.1) for cell in pole.cells]
        means = [eta(*point) for point in points]
        return [tuple(to_rational(value.mid()) for value in mean) for mean in means if finite(mean)]
