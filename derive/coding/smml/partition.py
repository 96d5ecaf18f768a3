"""Assertions with coding probabilities, the partition of Theorem 4 that they define, and integrals over it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from derive.coding.smml.dual import Dual
from derive.coding.smml.panels import PanelRule
from derive.errors import PrecisionNotReached
from derive.evaluation.on_arrays import Array

_FLAT = 1e-12  # the relative width below which assertions count as lying in a line or a plane
_VERTICAL = 1e-13  # a facet whose unit normal points down by less has no vertex


@dataclass(frozen=True)
class Sites:
    """λ_i(s) = offset_i + θ_i·s. `centre` and `covariance` are μ(θ_i) and Q_i."""

    log_q: Array
    theta: Array
    offset: Array
    centre: Array
    covariance: Array

    @staticmethod
    def at(dual: Dual, log_q: Array, theta: Array) -> "Sites":
        psi, centre, covariance = dual.jet(theta)
        return Sites(log_q, theta, log_q - psi, centre, covariance)

    def __len__(self) -> int:
        return len(self.log_q)

    def __getitem__(self, rows: Any) -> "Sites":
        return Sites(self.log_q[rows], self.theta[rows], self.offset[rows], self.centre[rows], self.covariance[rows])

    def __add__(self, other: "Sites") -> "Sites":
        return Sites(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def usable(self) -> Array:
        """Whether double precision still resolves Q, which it does not for an assertion at the boundary."""
        variances = np.einsum("kii->ki", self.covariance)
        resolved = np.linalg.det(self.covariance) > 1e-11 * variances.prod(axis=1)
        return np.isfinite(self.offset) & resolved & (variances > 0).all(axis=1)


class Faces(NamedTuple):
    """∫ r·(1, s − origin)(1, s − origin)ᵀ over the face between each pair of cells, over ‖θ_i − θ_j‖."""

    pairs: Array
    origin: Array
    moments: Array


class Integrals(NamedTuple):
    """The right side of (5), and the centre of mass in (6) less μ(θ_i)."""

    mass: Array
    shift: Array
    faces: Faces | None


class Integrator(Protocol):
    lightest: float  # the least mass that is found with full relative accuracy
    bounded: bool  # whether the support has a boundary, onto which a cell can collapse
    exact: bool  # whether the rule makes no difference

    def __call__(self, sites: Sites, rule: PanelRule, faces: bool = True) -> Integrals: ...


def lower_hull(theta: Array, offset: Array) -> tuple[Array, Array, Array]:
    """Remark 4. The facets of the hull of (θ_i, −offset_i), their neighbours, and each lower one's vertex.

    The points must span their space. Where many cells meet, Qhull's triangles share the one vertex.
    """
    try:
        hull = ConvexHull(np.column_stack([theta, -offset]), qhull_options="Q12")
    except QhullError:
        raise PrecisionNotReached("the assertions' cells cannot be told apart in double precision", 0) from None
    normal = hull.equations[:, :-1]
    lower = normal[:, -1:] < -_VERTICAL
    return hull.simplices, hull.neighbors, -normal[:, :-1] / np.where(lower, normal[:, -1:], np.nan)


def adjacency(theta: Array, offset: Array) -> Array:
    """A matrix that marks each cell that is not empty with itself, and with at least those that share a face with it.

    Qhull's tolerance is relative to the largest coordinate, and it refuses flat input. Affine maps of θ, and linear
    terms in the offsets, change no neighbours; so it gets standard coordinates in the span of the assertions.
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
    """Equation (11) as normals·s + offsets ≥ 0, with the neighbour behind each, or −1 for padding.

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
