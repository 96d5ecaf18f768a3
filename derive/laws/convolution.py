"""The law of a sum of whole numbers, by convolution."""

from collections.abc import Callable
from typing import TypeAlias, TypeVar

import numpy as np

from derive.evaluation.on_arrays import Array
from derive.laws.atoms import Atoms
from derive.laws.weighted_means import SUM, Law

_MAX_CELLS = 400_000
_BLOCK = 2048  # np.convolve takes one dot product for each entry, and BLAS would wake its threads for each long one


_Table: TypeAlias = tuple[Array, Array]  # probabilities, and the sum that the first stands for
_Weights = TypeVar("_Weights")


def convolution_power(single: _Weights, n: int, convolve: Callable[[_Weights, _Weights], _Weights]) -> _Weights:
    """By repeated squaring."""
    power = single
    for bit in bin(n)[3:]:
        power = convolve(power, power)
        power = convolve(power, single) if int(bit) else power
    return power


def convolved(atoms: Atoms, n: int) -> Law | None:
    """None if the statistic is not whole, or its sum has too many values."""
    kept = atoms.probabilities > atoms.least
    values = atoms.statistics[:, kept]
    if not atoms.complete or (values % 1).any() or np.prod(np.ptp(values, axis=1) + 1) > _MAX_CELLS:
        return None
    origin = values.min(axis=1).astype(int)
    single = np.zeros(np.ptp(values, axis=1).astype(int) + 1)
    np.add.at(single, tuple(values.astype(int) - origin[:, None]), atoms.probabilities[kept])

    def added(first: _Table | None, second: _Table | None) -> _Table | None:
        if first is None or second is None or np.prod(np.add(first[0].shape, second[0].shape) - 1.0) > _MAX_CELLS:
            return None
        return _trimmed(_convolve(first[0], second[0]), first[1] + second[1], atoms.least)

    first: _Table | None = single, origin
    if (found := convolution_power(first, n, added)) is None:
        return None
    table, start = found
    cells = np.nonzero(table)
    weights = table[cells]
    least = 0.0 if atoms.exhausted and atoms.probabilities.min() ** n > atoms.least else atoms.least
    return Law(SUM, (np.array(cells) + start[:, None]) / n, weights, weights < least * 1e3, least)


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


def _trimmed(table: Array, start: Array, least: float) -> tuple[Array, Array]:
    table[table < least] = 0
    cells = np.array(np.nonzero(table))
    low, high = cells.min(axis=1), cells.max(axis=1) + 1
    return table[tuple(map(slice, low, high))], start + low
