"""The fast path for a standard normal density over a power diagram in two or three dimensions: sums over edges.

The density is radial, and the divergence theorem turns the integral of a radial function
over a polygon into one along each edge. A far polygon takes the antiderivative that vanishes at infinity, so no
term is much larger than the result, and tail cells keep their relative accuracy.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import erf, erfc

from derive.evaluation.on_arrays import Array
from derive.numerics.domains.power_diagram import extent, half_spaces, lower_hull
from derive.numerics.integrate.panels import gauss

_RADIUS = 40.0  # the density underflows beyond it
_NEAR_POLYGON, _NEAR_CELL = 2.0, 2.8
_DECAY = 76.0  # of the squared radius: an edge ends where the density has fallen by exp(−38)
_STRETCH = 2.5


class _Edges(NamedTuple):
    """Nodes along edges at a signed `height` from the foot of their polygon, positive if the foot is inside."""

    height: Array
    t: Array
    weights: Array
    squared: Array
    near: Array  # whether the edge's polygon comes close to its foot
    marks: Array  # t at the start of the edge, the start and the end of its nodes, and its end

    def beyond(self, factor: Array | float = 1.0) -> Array:
        """The change in arctan(factor·t/height) over the parts of the edge that have no nodes."""
        return np.arctan2(factor * self.marks, np.abs(self.height)[:, None]) @ [-1, 1, -1, 1] * np.sign(self.height)

    def radial(self, at_foot: Array | float, along: Array) -> Array:
        """Each edge's share of ∫ k/2π over its polygon, from K = ∫ k ρ dρ taken out to infinity."""
        at_foot = np.where(self.near, at_foot, 0)
        inner = self.height * ((at_foot[:, None] - along) / self.squared * self.weights).sum(axis=1)
        return (inner + at_foot * self.beyond()) / (2 * np.pi)


def _edges(height: Array, ends: Array, polygon: Array, nodes: int) -> _Edges:
    low, high = ends.min(axis=1), ends.max(axis=1)
    closest = np.clip(0, low, high)
    count = polygon.max() + 1
    close = np.bincount(polygon, height**2 + closest**2 < _NEAR_POLYGON**2, count) > 0
    turn = np.sign(height) * (np.arctan2(high, np.abs(height)) - np.arctan2(low, np.abs(height)))
    near = (close | (np.bincount(polygon, turn, count) > np.pi))[polygon]  # or else it winds around the foot
    reach = np.sqrt(closest**2 + _DECAY)
    marks = np.stack([low, np.maximum(low, -reach), np.minimum(high, reach), high], axis=1)
    spans = np.arcsinh((marks[:, 1:3] - closest[:, None]) / _STRETCH)
    points, rows = gauss(nodes)
    y = (spans[..., None] * points).reshape(len(height), -1)
    weights = (np.abs(spans)[..., None] * rows[0]).reshape(len(height), -1) * _STRETCH * np.cosh(y)
    t = closest[:, None] + _STRETCH * np.sinh(y)
    return _Edges(height, t, weights, height[:, None] ** 2 + t**2 + 1e-300, near, marks)


def _sums(index: Array, values: Array, count: int) -> Array:
    total = np.zeros((count, *values.shape[1:]))
    np.add.at(total, index, values)
    return total


def _unit(vectors: Array) -> tuple[Array, Array]:
    length = np.sqrt((vectors**2).sum(axis=1))
    return vectors / (length[:, None] + 1e-300), length


def _segments(theta: Array, offset: Array, count: int) -> tuple[Array, ...]:
    """In the plane: each cell with its neighbour, and the ends of their edge, which are two adjacent lower facets."""
    facets, neighbours, vertices = lower_hull(theta, offset)
    facet, out = np.divmod(np.arange(facets.size), 3)
    around = facets[facet[:, None], (out[:, None] + [1, 2]) % 3]
    other = neighbours[facet, out]
    around = np.where((other > facet)[:, None], np.sort(around), np.sort(around)[:, ::-1])
    ends = np.stack([vertices[facet], vertices[other]], axis=1)
    kept = (around[:, 0] < count) & np.isfinite(ends).all(axis=(1, 2))
    return around[kept], ends[kept]


def _face_edges(theta: Array, offset: Array, count: int) -> tuple[Array, ...]:
    """In space: for each edge of each face, the two cells, the face, two directions, and its place within the face.

    Symmetric diagrams have many cells at one vertex, where the hull's own vertices are inaccurate. So the hull only
    names the neighbours, and each face is clipped within its plane.
    """
    normals, offsets, others = half_spaces(theta, offset, count)
    cell, column = np.nonzero(others >= 0)
    inward, length = _unit(normals[cell, column])
    first = _unit(np.cross(inward, np.eye(3)[np.abs(inward).argmin(axis=1)]))[0]
    basis = np.stack([first, np.cross(inward, first)], axis=2)
    slopes = (normals[cell] @ basis) @ [1, 1j]
    margins = offsets[cell] - (normals[cell] @ inward[..., None])[..., 0] * (offsets[cell, column] / length)[:, None]
    slopes[np.arange(len(cell)), column], margins[np.arange(len(cell)), column] = 0, 1
    distance = (margins / (np.abs(slopes) + 1e-200)).clip(-1e4, 1e4)
    unit = np.exp(1j * np.angle(slopes))
    face, line = np.nonzero(np.abs(distance) < 1e4)
    own, aside = unit[face, line, None], distance[face, line, None]
    # Written in differences, so that two lines that almost coincide agree on where they cross.
    side = np.where((unit[face] * own.conj()).real < 0, -1, 1)
    turn = unit[face] - side * own
    rates, room = (turn * own.conj()).imag, distance[face] - side * aside + side * aside * np.abs(turn) ** 2 / 2
    room[(rates == 0) & (room == 0) & ((side < 0) | (np.arange(unit.shape[1]) < line[:, None]))] = -1
    t = np.stack(extent(rates, room), axis=1)
    kept = t[:, 0] < t[:, 1]
    face, own = face[kept], own[kept, 0]
    across, along = ((basis[face] @ np.stack([z.real, z.imag], axis=1)[..., None])[..., 0] for z in (-own, 1j * own))
    return (
        np.column_stack([cell, others[cell, column]])[face],
        face,
        across,
        along,
        aside[kept, 0],
        t[kept].clip(-1e4, 1e4),
    )


class CellMoments(NamedTuple):
    """For each cell ∫ φ and ∫ xφ; for each pair of neighbours ∫ φ·(1, x)(1, x)ᵀ over their face, over ‖θ_i − θ_j‖."""

    mass: Array
    moment: Array
    pairs: Array
    faces: Array | None


@lru_cache
def _far_slopes(size: int) -> Array:
    """The corners of a regular simplex in general position."""
    corners = np.linalg.svd(np.eye(size + 1) - 1 / (size + 1))[0][:, :size]
    return _unit(corners @ np.linalg.qr(np.cos(np.arange(size**2) ** 2).reshape(size, -1))[0])[0]


def normal_over_cells(theta: Array, offset: Array, nodes: int, faces: bool) -> CellMoments:
    """The heaviest cell should have slope and offset 0."""
    count, size = theta.shape
    # Further cells that begin beyond the radius close every real one, and keep the hull from being flat.
    steep = 4 * np.abs(theta).max() + 1
    theta = np.vstack([theta, steep * _far_slopes(size)])
    offset = np.concatenate([offset, np.full(size + 1, -steep * _RADIUS)])
    around, *outline = (_segments if size == 2 else _face_edges)(theta, offset, count)
    outward, length = _unit(theta[around[:, 1]] - theta[around[:, 0]])
    height = (offset[around[:, 0]] - offset[around[:, 1]]) / length
    mass, first, moments = (_polygons if size == 2 else _polyhedra)(around, outward, height, outline, nodes, faces)
    mass = np.bincount(around[:, 0], mass, count)
    moment = -_sums(around[:, 0], outward * first[:, None], count)  # ∫ xφ = −∮ φ n
    if moments is None:
        return CellMoments(mass, moment, around[:0], None)
    once = (around[:, 0] < around[:, 1]) & (around[:, 1] < count)
    keys, face = np.unique(around[once, 0] * count + around[once, 1], return_inverse=True)
    moments = _sums(face, moments[once] / length[once, None, None], len(keys))
    return CellMoments(mass, moment, np.stack(np.divmod(keys, count), axis=1), moments)


def _polygons(
    around: Array, outward: Array, height: Array, outline: list[Array], nodes: int, faces: bool
) -> tuple[Array, Array, Array | None]:
    """Each edge's share of its cell's mass, and the mass and the moments of the edge."""
    along = outward[:, ::-1] * [-1, 1]
    edges = _edges(height, (outline[0] * along[:, None]).sum(axis=2), around[:, 0], nodes)
    density = np.exp(-edges.squared / 2)
    weights = density * edges.weights / (2 * np.pi)
    mass, first = edges.radial(1.0, density), weights.sum(axis=1)
    if not faces:
        return mass, first, None
    second, third = (weights * edges.t).sum(axis=1), (weights * edges.t**2).sum(axis=1)
    lift = _lift(outward * height[:, None], [along])
    return mass, first, lift @ np.array([[first, second], [second, third]]).T @ lift.transpose(0, 2, 1)


def _polyhedra(
    around: Array, outward: Array, height: Array, outline: list[Array], nodes: int, faces: bool
) -> tuple[Array, Array, Array | None]:
    """The same, with each edge's share of its face."""
    cell, (face, across, along, aside, t) = around[:, 0], outline
    edges = _edges(aside, t, face, nodes)
    distance = height**2 + np.where(edges.near, 0, edges.squared.min(axis=1))
    outside = np.bincount(cell, height < -1e-6) > 0
    central = ((np.bincount(cell, distance < _NEAR_CELL**2) > 0) | ~outside)[cell]
    foot, radius = np.abs(height) + 1e-150, np.sqrt(height[:, None] ** 2 + edges.squared)
    mass = np.empty(len(cell))
    for rows, function in ((central, erf), (~central, lambda x: -erfc(x))):
        chosen = _Edges(*(part[rows] for part in edges))._replace(near=(edges.near | central)[rows])
        potentials = (function(rho[rows] / 2**0.5) / rho[rows] for rho in (foot, radius))
        mass[rows] = height[rows] / 2 * chosen.radial(*potentials)
    far_radius = np.sqrt((height**2 + aside**2)[:, None] + edges.marks**2) + 1e-150
    mass -= central * edges.beyond(height[:, None] / far_radius) / (4 * np.pi)  # where erf(ρ/√2)/ρ is 1/ρ
    level, density = np.exp(-(height**2) / 2) / (2 * np.pi) ** 0.5, np.exp(-edges.squared / 2)
    first = level * edges.radial(1.0, density)
    if not faces:
        return mass, first, None
    weights = level[:, None] * density * edges.weights / (2 * np.pi)
    line, moment = weights.sum(axis=1), (weights * edges.t).sum(axis=1)
    local = np.zeros((len(cell), 3, 3))  # in (1, across, along), by parts within the plane
    local[:, 0, 0], local[:, 1, 1], local[:, 2, 2] = first, first - aside * line, first
    local[:, 0, 1] = local[:, 1, 0] = -line
    local[:, 1, 2] = local[:, 2, 1] = -moment / 2
    lift = _lift(outward * height[:, None], [across, along])
    return mass, first, lift @ local @ lift.transpose(0, 2, 1)


def _lift(foot: Array, directions: list[Array]) -> Array:
    """From (1, coordinates within a face) to (1, x)."""
    lift = np.zeros((len(foot), foot.shape[1] + 1, len(directions) + 1))
    lift[:, 0, 0], lift[:, 1:] = 1, np.stack([foot, *directions], axis=2)
    return lift
