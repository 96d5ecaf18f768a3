"""The cells on which each of some affine functions offset_i + θ_i·s is the largest, and other convex polytopes."""

from itertools import combinations

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from derive.errors import PrecisionNotReached
from derive.evaluation.on_arrays import Array

_FLAT = 1e-12  # the relative width below which slopes count as lying in a line or a plane
_VERTICAL = 1e-13  # a facet whose unit normal points down by less has no vertex


def lower_hull(theta: Array, offset: Array) -> tuple[Array, Array, Array]:
    """The facets of the hull of (θ_i, −offset_i), their neighbours, and each lower one's vertex.

    The points must span their space. Where many cells meet, Qhull's triangles share the one vertex.
    """
    try:
        hull = ConvexHull(np.column_stack([theta, -offset]), qhull_options="Q12")
    except QhullError:
        raise PrecisionNotReached("the cells cannot be told apart in double precision", 0) from None
    normal = hull.equations[:, :-1]
    lower = normal[:, -1:] < -_VERTICAL
    return hull.simplices, hull.neighbors, -normal[:, :-1] / np.where(lower, normal[:, -1:], np.nan)


def adjacency(theta: Array, offset: Array) -> Array:
    """A matrix that marks each cell that is not empty with itself, and with at least those that share a face with it.

    Qhull's tolerance is relative to the largest coordinate, and it refuses flat input. Affine maps of θ, and linear
    terms in the offsets, change no neighbours; so it gets standard coordinates in the span of the slopes.
    """
    marked, centred = np.zeros((len(theta),) * 2, bool), theta - theta[0]
    centred = centred - centred.mean(axis=0)
    axes, sizes, _ = np.linalg.svd(centred / (np.abs(centred).max(axis=0) + 1e-300), full_matrices=False)
    axes = axes[:, sizes > _FLAT * sizes[0]]
    if axes.shape[1] < 2:
        chain = _upper_envelope(theta[:, np.abs(centred).max(axis=0).argmax()], offset)
        marked[chain, chain] = marked[chain[1:], chain[:-1]] = marked[chain[:-1], chain[1:]] = True
        return marked
    height = offset - offset.mean()
    height -= axes @ (height @ axes)
    height /= max(np.abs(height).max(), 1e-4 * np.ptp(offset), 1e-300)
    # One more point, above the middle, gives the hull a volume even if all the cells meet at one vertex.
    facets, _, vertices = lower_hull(np.vstack([axes, 0 * axes[0]]), np.append(height, -3))
    facets = facets[np.isfinite(vertices[:, 0])]
    marked[facets[:, :, None], facets[:, None, :]] = True
    return marked


def _upper_envelope(slope: Array, offset: Array) -> Array:
    """The lines that are highest somewhere, from left to right. Slopes may differ by any orders of magnitude."""
    chain = np.lexsort((-offset, slope))
    chain = chain[np.append(True, np.diff(slope[chain]) > 0)]
    while (hidden := np.diff(-np.diff(offset[chain]) / np.diff(slope[chain])) <= 0).any():
        chain = np.delete(chain, 1 + np.flatnonzero(hidden))
    return chain


def half_spaces(theta: Array, offset: Array, count: int | None = None) -> tuple[Array, Array, Array]:
    """Each cell as normals·s + offsets ≥ 0, with the neighbour behind each, or −1 for padding.

    Padding always holds, except in an empty cell, where it never does. `count` asks for the first cells only.
    """
    marked = adjacency(theta, offset)[:count]
    padding = np.where(marked.diagonal(), 1.0, -1.0)[:, None]
    np.fill_diagonal(marked, False)
    width = max(marked.sum(axis=1).max(), 1)
    others = np.argsort(~marked, axis=1, kind="stable")[:, :width]
    real = np.take_along_axis(marked, others, axis=1)
    normals = (theta[:count, None] - theta[others]) * real[..., None]
    return normals, np.where(real, offset[:count, None] - offset[others], padding), np.where(real, others, -1)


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
