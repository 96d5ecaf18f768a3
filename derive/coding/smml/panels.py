"""Many one-dimensional integrals at once, each by adaptive Gauss–Legendre panels, and nested ones over polytopes."""

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np
from flint import arb
from numpy.polynomial import legendre

from derive.evaluation.on_arrays import Array, Columns
from derive.precision import working_bits

_DEPTH, _PANELS_PER_RANGE, _BLOCK = 26, 48, 1024
_MARKS = (-3.0, 0.0, 3.0)
_STEEP, _GRADES = 0.03, np.array([-500, -60, -8, 0, 8, 60, 500])


class PanelRule(NamedTuple):
    nodes: int
    tolerance: float


# AUDIT shares no node with FINE, so that their agreement is evidence.
ROUGH, FINE, AUDIT = PanelRule(10, 1e-6), PanelRule(16, 1e-12), PanelRule(23, 1e-13)
FINER, FINER_AUDIT = PanelRule(20, 1e-16), PanelRule(27, 1e-16)  # for where those two disagree


@lru_cache
def gauss(count: int) -> tuple[Array, Array]:
    """Nodes on (0, 1), and rows that give the integral and the last two Legendre coefficients."""
    with working_bits(80):  # NumPy vouches for its own rule only up to 100 nodes
        nodes, weights = np.array([arb.legendre_p_root(count, k, weight=True) for k in range(count)][::-1], float).T
    rows = [legendre.legval(nodes, [0] * k + [1]) * weights * (2 * k + 1) ** 0.5 / 2 for k in (0, count - 2, count - 1)]
    return (nodes + 1) / 2, np.array(rows)


def integrate_ranges(
    integrand: Callable[[Array, Array], Array],
    owner: Array,
    low: Array,
    high: Array,
    floor: Array,
    rule: PanelRule,
    rooted: bool = False,
) -> Array:
    """For each owner, the sum of the integrals over its ranges.

    integrand(owners, points) gets a row of points for each owner, and returns such an array for each component. The
    result has a row for each component. The tolerance is relative to the owner's largest integral, plus its `floor`.
    `rooted` removes square-root behaviour at the ends of ranges.
    """
    nodes, rows = gauss(rule.nodes)
    if not len(owner):
        return np.zeros((len(integrand(owner, np.zeros((0, len(nodes))))), len(floor)))
    totals, sizes, width = [], floor.copy(), high - low
    which, start, length = np.arange(len(owner)), np.zeros(len(owner)), np.ones(len(owner))
    for depth in range(_DEPTH):
        parts = []
        for block in range(0, len(which), _BLOCK):
            ranges, at = which[block : block + _BLOCK], slice(block, block + _BLOCK)
            share, scale = start[at, None] + length[at, None] * nodes, (width[ranges] * length[at])[:, None]
            if rooted:
                share, scale = np.sin(np.pi / 2 * share) ** 2, scale * np.pi / 2 * np.sin(np.pi * share)
            values = integrand(owner[ranges], low[ranges, None] + width[ranges, None] * share)
            parts.append(rows @ (values * scale).transpose(0, 2, 1))
        found, owners = np.concatenate(parts, axis=2), owner[which]
        size, tail = np.abs(found[:, 0]).max(axis=0), np.abs(found[:, 1:]).max(axis=(0, 1))
        # A Gauss rule is exact to twice the degree of the interpolant, so its error is about the tail squared.
        error = tail * np.minimum(1, tail / (size + 1e-300)) ** 0.7
        split = error > rule.tolerance * (sizes + np.bincount(owners, size, len(floor)))[owners]
        if depth == _DEPTH - 1:
            split[:] = False
        split &= np.bincount(which[split], minlength=len(owner))[which] <= _PANELS_PER_RANGE  # noise never settles
        totals.append([np.bincount(owners[~split], row[~split], len(floor)) for row in found[:, 0]])
        sizes += np.bincount(owners[~split], size[~split], len(floor))
        if not split.any():
            break
        which, length = np.tile(which[split], 2), np.tile(length[split] / 2, 2)
        start = np.concatenate([start[split], start[split] + length[: split.sum()]])
    return np.sum(totals, axis=0, dtype=float)


class AxisMaps(Protocol):
    """How the axes of some polytopes are mapped to the variables of integration."""

    def window(self, level: int) -> tuple[float, float]: ...

    def marks(self, level: int) -> Array:
        """Further cuts, around peaks that a panel could step over."""

    def locate(self, level: int, outer: Array, values: Array) -> Array: ...

    def place(self, level: int, outer: Array, mapped: Array) -> Array:
        """The inverse of `locate`."""


def corners(normals: Array, offsets: Array) -> Array:
    """The vertices of each polytope normals·x + offsets ≥ 0, with NaN for choices of planes that give none."""
    chosen = np.array(list(combinations(range(normals.shape[1]), normals.shape[2])), int).reshape(-1, normals.shape[2])
    systems = normals[:, chosen]
    singular = ~(np.abs(np.linalg.det(systems)) > 0)
    systems[singular] = np.eye(normals.shape[2])
    points = np.linalg.solve(systems, -offsets[:, chosen, None])[..., 0]
    margins = points @ normals.transpose(0, 2, 1) + offsets[:, None]
    slack = 1e-9 * (np.abs(points) @ np.abs(normals).transpose(0, 2, 1) + np.abs(offsets[:, None]))
    return np.where(((margins >= -slack).all(axis=2) & ~singular)[..., None], points, np.nan)


def extent(slopes: Array, offsets: Array) -> tuple[Array, Array]:
    """The interval on which slopes·t + offsets ≥ 0 in every column."""
    roots = -offsets / slopes
    low = np.where(slopes > 0, roots, np.where((slopes == 0) & (offsets < 0), np.inf, -np.inf))
    return low.max(axis=-1, initial=-np.inf), np.where(slopes < 0, roots, np.inf).min(axis=-1, initial=np.inf)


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
