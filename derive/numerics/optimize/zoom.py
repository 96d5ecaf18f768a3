"""Peaks and roots of many functions of one variable at once, by ever finer grids. They need no derivatives."""

from collections.abc import Callable

import numpy as np

from derive.evaluation.on_arrays import Array

RowFunction = Callable[[Array, Array], Array]  # from the numbers of some rows and a row of points for each


def zoom_to_peaks(
    height: RowFunction, grid: Array, drop: float, rounds: int, points: int = 9
) -> tuple[Array, Array, Array]:
    """Each peak's place, the last spacing and the height. A row ends once its neighbours are within `drop` of it."""
    rows, (centre, spacing, top) = np.arange(len(grid)), np.zeros((3, len(grid)))
    for _ in range(rounds):
        values = height(rows, grid)
        best = np.clip(values.argmax(axis=1), 1, grid.shape[1] - 2)[:, None] + [-1, 0, 1]
        near, values = np.take_along_axis(grid, best, 1), np.take_along_axis(values, best, 1)
        centre[rows], spacing[rows], top[rows] = near[:, 1], (near[:, 2] - near[:, 0]) / 2, values.max(axis=1)
        steep = top[rows] - values.min(axis=1) > drop
        rows, grid = rows[steep], np.linspace(near[steep, 0], near[steep, 2], points, axis=1)
        if not len(rows):
            break
    return centre, spacing, top


def last_positive(margin: RowFunction, inside: Array, outside: Array) -> Array:
    """On the way from one point to the other, the last at which the margin is positive, to the last place."""
    rows, shares = np.arange(len(inside)), np.linspace(0, 1, 33)
    for _ in range(12):
        points = inside[:, None] + (outside - inside)[:, None] * shares
        last = np.maximum(np.cumprod(margin(rows, points) > 0, axis=1).sum(axis=1) - 1, 0)
        inside, outside = points[rows, last], points[rows, np.minimum(last + 1, len(shares) - 1)]
    return inside
