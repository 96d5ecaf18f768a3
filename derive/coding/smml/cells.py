"""The cells of a finished book, in the mean of the statistic."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from derive.coding.smml.record import Record
from derive.evaluation.on_arrays import Array
from derive.numerics.domains.power_diagram import corners, half_spaces
from derive.symbolic.arguments import parse
from derive.symbolic.symbols import real


@dataclass(frozen=True)
class Run:
    """The totals from `first` to `last`, both included. The last run of an endless count has None."""

    first: int
    last: int | None


@dataclass(frozen=True)
class Interval:
    low: Any
    high: Any


@dataclass(frozen=True, eq=False)
class Polytope:
    """The points of the support where normals @ mean + offsets ≥ 0, with the cell behind each plane."""

    normals: Array
    offsets: Array
    neighbours: Array

    @property
    def vertices(self) -> Array:
        """Those at a finite place, inside the support or not."""
        points = corners(self.normals[None], self.offsets[None])[0]
        return points[np.isfinite(points).all(axis=1)]


def cells_of(record: Record) -> list[Run] | list[Interval] | list[Polytope]:
    if record.firsts:
        lasts = [*(first - 1 for first in record.firsts[1:]), record.last]
        return [Run(first, last) for first, last in zip(record.firsts, lasts, strict=True)]
    if record.cuts is not None:
        return [Interval(low, high) for low, high in zip(record.cuts[:-1], record.cuts[1:], strict=True)]
    assert record.offsets is not None
    planes = half_spaces(record.n * record.theta, record.offsets)
    return [Polytope(*(part[cell[2] >= 0] for part in cell)) for cell in zip(*planes, strict=True)]


def support_of(record: Record) -> tuple[list[sp.Symbol], list[sp.Expr]]:
    """Symbols for the mean, and what is positive inside the support. A saved book's text is parsed, never run."""
    scope = {f"m{k + 1}": real(f"m{k + 1}") for k in range(len(record.names))}
    return list(scope.values()), [parse(text, scope, "the support") for text in record.support]
