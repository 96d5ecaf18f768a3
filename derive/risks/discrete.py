"""The exact law of a statistic on the whole numbers, by convolution."""

import heapq
from dataclasses import dataclass
from itertools import combinations, islice, product
from operator import add

import numpy as np
import sympy as sp
from flint import arb

from derive.algebra.dag import inner
from derive.errors import InvalidInput
from derive.geometry.geometry import Geometry
from derive.numerics.arrays import Array
from derive.numerics.lambdify import lambdify
from derive.precision import working_bits
from derive.risks.law import SUM, Law
from derive.risks.truth import Truth

_LEAST = 1e-45  # probabilities below this are left out, and the corners of the support are looked at separately
_MIN_POINTS, _MAX_POINTS = 3000, 40_000
_MAX_CELLS = 400_000
_BLOCK = 2048  # np.convolve takes one dot product for each entry, and BLAS would wake its threads for each long one

_Entry = tuple[float, tuple[int, ...], list[float]]  # −ln p, the observation and its statistic


@dataclass(frozen=True)
class Atoms:
    """Observations, their statistics as (d, points), and their probabilities."""

    points: list[tuple[int, ...]]
    statistics: Array
    probabilities: Array
    complete: bool

    def corners(self) -> list[tuple[int, ...]]:
        """Each has a positive chance of being all N observations, however far below a double's range."""
        found = [self.statistics.sum(axis=0).argmin(), *self.statistics.argmin(axis=1), *self.statistics.argmax(axis=1)]
        return [self.points[k] for k in dict.fromkeys(found)]


def enumerate_atoms(geometry: Geometry, truth: Truth) -> Atoms | None:
    """A walk over the support, likeliest points first. None unless observations are whole numbers."""
    observation = geometry.model.observation
    if observation is None or not observation.integer or observation.carrier is None:
        return None
    x, (psi,) = observation.x, truth.of(geometry, [geometry.model.psi])
    exponent = inner(truth.theta, observation.statistic) - psi
    supported = lambdify(x, [sp.Piecewise((1, sp.And(*observation.conditions)), (0, True))])
    function = lambdify(x, [sp.log(observation.carrier, evaluate=False) + exponent, *observation.statistic])
    units = list(np.eye(len(x), dtype=int))
    moves = [
        (sign * move).tolist() for move in [*units, *(a - b for a, b in combinations(units, 2))] for sign in (1, -1)
    ]
    named = sorted({0, 1, *(int(k) for condition in observation.conditions for k in condition.atoms(sp.Integer))})
    seen: set[tuple[int, ...]] = set()
    heap: list[_Entry] = []

    def visit(point: tuple[int, ...]) -> None:
        if point not in seen:
            seen.add(point)
            if supported(*map(arb, point))[0] > 0 and (values := function(*map(arb, point)))[0].is_finite():
                heapq.heappush(heap, (-float(values[0]), point, [float(value) for value in values[1:]]))

    found: list[_Entry] = []
    total = 0.0
    with working_bits(128):
        for point in islice(product([*named, named[-1] + 1], repeat=len(x)), _MAX_POINTS):
            visit(point)
        while heap and len(found) < _MAX_POINTS:
            if len(found) > _MIN_POINTS and total > 1 - 1e-9 and np.exp(-heap[0][0]) < _LEAST:
                break
            found.append(heapq.heappop(heap))
            total += np.exp(-found[-1][0])
            for move in moves:
                visit(tuple(map(add, found[-1][1], move)))
    complete = len(found) < _MAX_POINTS
    if total > 1 + 1e-9 or (complete and total < 1 - 1e-9):
        raise InvalidInput(f"the probabilities sum to {total:.6g}, not 1: the carrier or the support does not fit psi")
    surprises, points, statistics = zip(*found, strict=True)
    return Atoms(list(points), np.array(statistics).T, np.exp(-np.array(surprises)), complete)


def convolved(atoms: Atoms, n: int) -> Law | None:
    """None if the statistic is not whole, or its sum has too many values."""
    kept = atoms.probabilities > _LEAST
    values = atoms.statistics[:, kept]
    if not atoms.complete or (values % 1).any() or np.prod(np.ptp(values, axis=1) + 1) > _MAX_CELLS:
        return None
    origin = values.min(axis=1).astype(int)
    single = np.zeros(np.ptp(values, axis=1).astype(int) + 1)
    np.add.at(single, tuple(values.astype(int) - origin[:, None]), atoms.probabilities[kept])
    table, start = single, origin
    for bit in bin(n)[3:]:
        for other, offset in [(table, start), (single, origin)][: 1 + int(bit)]:
            if np.prod(np.add(table.shape, other.shape) - 1.0) > _MAX_CELLS:
                return None
            table, start = _trimmed(_convolve(table, other), start + offset)
    cells = np.nonzero(table)
    weights = table[cells]
    return Law(SUM, (np.array(cells) + start[:, None]) / n, weights, weights < _LEAST * 1e3)


def _convolve(first: Array, second: Array) -> Array:
    """Directly: a Fourier transform would drown the small probabilities."""
    total = np.zeros(np.add(first.shape, second.shape) - 1)
    if first.ndim == 1:
        for start in range(0, len(second), _BLOCK):
            part = np.convolve(first, second[start : start + _BLOCK])
            total[start : start + len(part)] += part
        return total
    for index in zip(*np.nonzero(second), strict=True):
        total[tuple(slice(k, k + size) for k, size in zip(index, first.shape, strict=True))] += second[index] * first
    return total


def _trimmed(table: Array, start: Array) -> tuple[Array, Array]:
    table[table < _LEAST] = 0
    cells = np.array(np.nonzero(table))
    low, high = cells.min(axis=1), cells.max(axis=1) + 1
    return table[tuple(map(slice, low, high))], start + low
