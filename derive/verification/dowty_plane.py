"""Polygons and plain quadrature over them. Nothing here is shared with the code that builds books."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from derive.evaluation.on_arrays import Array

_NODES, _WEIGHTS = (part / 2 for part in np.polynomial.legendre.leggauss(48))
_NODES = _NODES + 0.5


def clipped(normals: Array, offsets: Array, reach: float) -> Array:
    """The corners of the part of a square where normals·x + offsets ≥ 0."""
    corners = reach * np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1]])
    for normal, offset in zip(normals, offsets, strict=True):
        kept = []
        for a, b in zip(corners, np.roll(corners, -1, axis=0), strict=True):
            here, there = normal @ a + offset, normal @ b + offset
            kept += [a] * bool(here >= 0)
            if here * there < 0:
                kept.append(a + (b - a) * here / (here - there))
        corners = np.array(kept).reshape(-1, 2)
    return corners


def area_rule(corners: Array) -> tuple[Array, Array]:
    """Nodes and weights on a fan of triangles."""
    points, weights = [], []
    u, v = np.meshgrid(_NODES, _NODES)
    for b, c in zip(corners[1:-1] - corners[0], corners[2:] - corners[0], strict=True):
        points.append((corners[0] + u[..., None] * (b + v[..., None] * (c - b))).reshape(-1, 2))
        weights.append((abs(b[0] * c[1] - b[1] * c[0]) * u * np.outer(_WEIGHTS, _WEIGHTS)).ravel())
    return np.concatenate(points), np.concatenate(weights)


@dataclass(frozen=True)
class Face:
    first: int
    second: int
    points: Array
    weights: Array
    position: Array  # from 0 to 1 along the face


@dataclass(frozen=True)
class Tiling:
    """The cells of equation (11) for a normal mean with unit covariance, where ψ = ‖θ‖²/2 and μ(θ) = θ."""

    q: Array
    theta: Array
    density: Callable[[Array], Array]
    reach: float

    def levels(self, points: Array) -> Array:
        """λ_i at each point."""
        return np.log(self.q) + points @ self.theta.T - (self.theta**2).sum(axis=1) / 2

    @cached_property
    def polygons(self) -> list[Array]:
        offsets = self.levels(np.zeros(2))
        return [clipped(t - self.theta, c - offsets, self.reach) for t, c in zip(self.theta, offsets, strict=True)]

    @cached_property
    def rules(self) -> list[tuple[Array, Array]]:
        """For each cell, with the density in the weights."""
        return [(points, weights * self.density(points)) for points, weights in map(area_rule, self.polygons)]

    @cached_property
    def refitted(self) -> "Tiling":
        """With q and θ from the right sides of (5) and (6)."""
        q = np.array([weights.sum() for _, weights in self.rules])
        theta = np.array([weights @ points for points, weights in self.rules]) / q[:, None]
        return Tiling(q, theta, self.density, self.reach)

    @property
    def fit(self) -> float:
        """I₁ − C of this partition, by (7)."""
        q, theta = self.refitted.q, self.refitted.theta
        return float(-q @ (np.log(q) + (theta**2).sum(axis=1) / 2))

    @cached_property
    def faces(self) -> list[Face]:
        found = []
        for i, corners in enumerate(self.polygons):
            for a, b in zip(corners, np.roll(corners, -1, axis=0), strict=True):
                levels = self.levels((a + b) / 2)
                level, levels[i] = levels[i], -np.inf
                if (j := int(levels.argmax())) > i and level - levels[j] < 1e-9 and np.hypot(*(b - a)) > 1e-6:
                    found.append(Face(i, j, a + _NODES[:, None] * (b - a), _WEIGHTS * np.hypot(*(b - a)), _NODES))
        return found
