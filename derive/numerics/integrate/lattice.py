"""The rule in double precision: the trapezoid rule on a sinh-mapped lattice, around a peak of unit width.

`many_axes` drives it for one integral in up to six dimensions, and `many_rows` for many integrals in one or two.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from derive.evaluation.on_arrays import Array

_BREADTH = 3.5  # standard deviations within which the nodes are evenly spaced
_BLOCK = 50_000  # nodes
_RIM = 0.5  # the thickness of the outer shell, whose share bounds what lies beyond it


class Lattice(NamedTuple):
    """Nodes are the last axis."""

    nodes: Array
    weights: Array
    radii: Array  # before the map
    edge: float
    coarse: Array  # marks the rule with twice the step

    @property
    def rim(self) -> Array:
        return self.radii > self.edge - _RIM

    def halved(self) -> "Lattice":
        nodes, weights, radii, coarse = (
            x[..., self.coarse] for x in (self.nodes, self.weights, self.radii, self.coarse)
        )
        return Lattice(nodes, weights * 2 ** len(nodes), radii, self.edge, coarse)

    def sums(self, values: Array, top: Array | float) -> Array:
        """The integrals, those of the absolute values, and the part of the latter on the rim.

        `values` are the log-density, from which `top` is taken, and then the observables. An overflow ends the rule.
        """
        terms = values * (density := np.exp(values[0] - top) * self.weights)
        terms[0] = density
        usable = np.isfinite(values).all(axis=0) & np.isfinite(density)
        terms = np.where(usable, terms, 0)
        rim = self.radii > np.where(usable, self.edge, self.radii).min(axis=-1, keepdims=True) - _RIM
        sizes = np.abs(terms)
        return np.array([terms.sum(axis=-1), sizes.sum(axis=-1), (sizes * rim).sum(axis=-1)])


def _lattice(ticks: Array, radius: float, step: float, shift: Array) -> Lattice:
    z = (ticks + shift[:, None]) * step
    nodes, weights = _BREADTH * np.sinh(z / _BREADTH), (step * np.cosh(z / _BREADTH)).prod(axis=0)
    return Lattice(nodes, weights, np.sqrt((z * z).sum(axis=0)), radius, ~(ticks & 1).any(axis=0))


def _ticks(radius: float, shift: Array) -> Iterator[Array]:
    """The whole points within a radius of −shift, in slabs along the first axis."""
    line = np.arange(-math.ceil(radius) - 1, math.ceil(radius) + 2)
    rest, norms = np.zeros((0, 1), int), np.zeros(1)
    for offset in shift[1:]:
        rows, columns = np.nonzero(norms[:, None] + (line + offset) ** 2 <= radius**2)
        rest, norms = np.vstack([rest[:, rows], line[columns]]), norms[rows] + (line[columns] + offset) ** 2
    for first in line:
        inside = rest[:, norms + (first + shift[0]) ** 2 <= radius**2]
        for start in range(0, inside.shape[1], _BLOCK):
            block = inside[:, start : start + _BLOCK]
            yield np.vstack([np.full(block.shape[1], first), block])


def in_blocks(radius: float, step: float, shift: Array) -> Iterator[Lattice]:
    """A lattice too large to hold at once."""
    return (_lattice(ticks, radius, step, shift) for ticks in _ticks(radius / step, shift))


@lru_cache(maxsize=16)
def lattice(size: int, step: float, reach: float) -> Lattice:
    """Out to `reach` standard deviations."""
    radius, shift = _BREADTH * math.asinh(reach / _BREADTH), np.zeros(size)
    return _lattice(np.hstack(list(_ticks(radius / step, shift))), radius, step, shift)


def unit_scales(hessians: Array) -> Array:
    """For each row a matrix L with L Lᵀ the inverse Hessian, as (rows, d, d). NaN where there is none."""
    matrices = np.moveaxis(hessians, -1, 0)
    usable = np.isfinite(matrices).all(axis=(1, 2))
    values, vectors = np.linalg.eigh(np.where(usable[:, None, None], matrices, np.eye(len(hessians))))
    return vectors / np.sqrt(np.where(usable[:, None], values, np.nan))[:, None, :]
