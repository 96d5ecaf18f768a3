"""Assertions with coding probabilities, the partition of Theorem 4 that they define, and integrals over it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from derive.coding.smml.dual import Dual
from derive.evaluation.on_arrays import Array
from derive.numerics.integrate.panels import PanelRule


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
