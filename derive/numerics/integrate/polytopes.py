"""Integrals over many polytopes at once, by nested Gauss panels."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from derive.evaluation.on_arrays import Array, Columns
from derive.numerics.domains.power_diagram import corners, extent
from derive.numerics.integrate.panels import PanelRule, integrate_ranges

_MARKS = (-3.0, 0.0, 3.0)
_STEEP, _GRADES = 0.03, np.array([-500, -60, -8, 0, 8, 60, 500])


class AxisMaps(Protocol):
    """How the axes of some polytopes are mapped to the variables of integration."""

    def window(self, level: int) -> tuple[float, float]: ...

    def marks(self, level: int) -> Array:
        """Further cuts, around peaks that a panel could step over."""

    def locate(self, level: int, outer: Array, values: Array) -> Array: ...

    def place(self, level: int, outer: Array, mapped: Array) -> Array:
        """The inverse of `locate`."""


def _steps(normals: Array, offsets: Array, centre: Array, spread: Array) -> Array:
    """Cuts of the first axis around each plane that is almost square to it, and NaN for the other planes.

    The inner integral jumps across such a plane. In an unbounded polytope no vertex marks the place.
    """
    width = (np.abs(normals[..., 1:]) * spread[:, None, 1:]).sum(axis=2) / np.abs(normals[..., 0])
    steep = width < _STEEP * spread[:, :1]
    place = -(offsets + (normals[..., 1:] * centre[:, None, 1:]).sum(axis=2)) / normals[..., 0]
    aside = np.where(steep, width, np.nan)[:, steep.any(axis=0), None] * _GRADES
    cuts = np.where(np.abs(aside) < spread[:, :1, None], place[:, steep.any(axis=0), None] + aside, np.nan)
    return cuts.reshape(len(cuts), cuts.shape[1] * len(_GRADES))


def integrate_polytopes(
    integrand: Callable[[Array, Columns, Columns], Array],
    normals: Array,
    offsets: Array,
    coordinates: AxisMaps,
    floor: Array,
    rule: PanelRule,
    breaks: Array | None = None,
    bulk: tuple[Array, Array] | None = None,
) -> Array:
    """The integrals over normals·x + offsets ≥ 0, in slabs between the vertices, inside which all is smooth.

    integrand(owners, points, mapped points) is a density in the mapped variables. `breaks` are further cuts of the
    first axis, where a curved boundary makes the integrand behave like a root. `bulk` is a centre and a spread for each
    polytope, near which its mass lies.
    """
    size = normals.shape[2]
    every_mark = [np.append(_MARKS, coordinates.marks(k)) for k in range(size)]

    def level(k: int, owner: Array, outer: Array, mapped: Array) -> Array:
        slopes = normals[owner]
        shifted = offsets[owner] + (slopes[:, :, :k] * outer[:, None]).sum(axis=2)
        window, rooted = coordinates.window(k), breaks is not None and k == 0
        marks = every_mark[k]
        if k == size - 1:
            ends = np.stack(extent(slopes[:, :, k], shifted), axis=1)
            ends = np.clip(coordinates.locate(k, outer, ends), *window)
            cuts = np.hstack([ends, np.clip(marks, ends[:, :1], ends[:, 1:])])
            cuts[~(ends[:, 0] < ends[:, 1])] = np.nan
        else:
            vertices = corners(slopes[:, :, k:], shifted)[..., 0]
            vertices = np.hstack([vertices, breaks]) if rooted and breaks is not None else vertices
            if bulk is not None:
                vertices = np.hstack([vertices, _steps(slopes[:, :, k:], shifted, *(x[owner, k:] for x in bulk))])
            fixed = np.broadcast_to([*window, *marks], (len(owner), 2 + len(marks)))
            cuts = np.clip(np.hstack([coordinates.locate(k, outer, vertices), fixed]), *window)
        cuts.sort(axis=1)
        row, column = np.nonzero(cuts[:, 1:] > cuts[:, :-1])

        def inner(rows: Array, points: Array) -> Array:
            before, count = outer[rows], points.shape[1]
            value = coordinates.place(k, before, points)
            if k == size - 1:  # the outer axes stay single columns, so terms in them alone cost little
                return integrand(owner[rows], [*before.T[..., None], value], [*mapped[rows].T[..., None], points])
            rows = np.repeat(rows, count)
            where = np.column_stack([outer[rows], value.ravel()]), np.column_stack([mapped[rows], points.ravel()])
            found = level(k + 1, owner[rows], *where)
            return found.reshape(len(found), *points.shape)

        return integrate_ranges(inner, row, cuts[row, column], cuts[row, column + 1], floor[owner], rule, rooted)

    count = len(normals)
    return level(0, np.arange(count), np.zeros((count, 0)), np.zeros((count, 0))).T
