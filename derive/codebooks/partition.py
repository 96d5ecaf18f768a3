"""Assertions with coding probabilities, the partition of Theorem 4 that they define, and integrals over it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from derive.codebooks.dual import Array, Dual
from derive.codebooks.panels import Rule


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

    def __call__(self, sites: Sites, rule: Rule, faces: bool = True) -> Integrals: ...


def lower_hull(theta: Array, offset: Array) -> tuple[Array, Array, Array]:
    """Remark 4. The facets of the hull of (θ_i, −offset_i), their neighbours, and each lower one's vertex."""
    hull = ConvexHull(np.column_stack([theta, -offset]), qhull_options="Qt Q12")
    normal = hull.equations[:, :-1]
    return hull.simplices, hull.neighbors, np.where(normal[:, -1:] < 0, -normal[:, :-1] / normal[:, -1:], np.nan)


def adjacency(theta: Array, offset: Array, everyone: bool = False) -> Array:
    """A matrix that marks at least the pairs of cells that share a face. An empty cell is marked with all."""
    count, size = theta.shape
    marked = np.ones((count, count), bool)
    if not everyone and count > size + 3:
        try:
            facets, _, vertices = lower_hull((theta - theta.mean(axis=0)) / theta.std(axis=0), offset)
        except (QhullError, ValueError):  # all the assertions lie in a plane
            pass
        else:
            facets, marked = facets[np.isfinite(vertices[:, 0])], ~marked
            marked[facets[:, :, None], facets[:, None, :]] = True
            marked[~marked.any(axis=1)] = True
    np.fill_diagonal(marked, False)
    return marked


def half_spaces(theta: Array, offset: Array, marked: Array) -> tuple[Array, Array, Array]:
    """Equation (11) as normals·s + offsets ≥ 0, with the neighbour behind each. Padding always holds."""
    width = max(marked.sum(axis=1).max(), 1)
    others = np.argsort(~marked, axis=1, kind="stable")[:, :width]
    real = np.take_along_axis(marked, others, axis=1)
    normals = (theta[:, None] - theta[others]) * real[..., None]
    return normals, np.where(real, offset[:, None] - offset[others], 1.0), np.where(real, others, -1)
