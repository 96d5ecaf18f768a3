"""Means over the observations: row by row on balls, or in double precision with an error measured against that."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import sympy as sp
from flint import arb

from derive.evaluation.balls import NAN, ZERO, Ball, Vector, dot, finite, log_size
from derive.evaluation.on_arrays import Array, vectorised
from derive.evaluation.on_balls import ball, staged
from derive.failures import Unresolved
from derive.precision import BEYOND_DOUBLES, current_bits, is_rough, working_bits
from derive.symbolic.averages import Law, Observed, Product, SampleMean

FEW_ROWS = 64  # up to here balls are as quick as doubles with their probes
BLOCK = 1 << 14  # values whose intermediate results stay in the processor's cache
SUM_ERROR = 2.0**-48  # of NumPy's pairwise sum over a block, relative to the sum of absolute values
_PROBES = 12
_MOST_IN_BALLS = 2_000  # rows that a rough search may take on balls, where doubles fail


class Rows(Observed):
    """Values in rising order, each with its share of N. If there are no `exact` ones, doubles are all there is."""

    values: Array
    shares: Array
    exact: Sequence[tuple[sp.Expr, sp.Expr]] | None

    def __new__(cls, values: Array, shares: Array, exact: Sequence[tuple[sp.Expr, sp.Expr]] | None = None) -> Rows:
        rows = Observed.__new__(cls)
        rows.values, rows.shares, rows.exact = values, shares, exact
        return rows

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.values, self.shares, self.exact

    @staticmethod
    def exactly(pairs: Sequence[tuple[sp.Expr, sp.Expr]]) -> Rows:
        pairs = sorted(pairs, key=lambda pair: (float(pair[0]), pair[0]))
        values, shares = np.array(pairs, float).reshape(-1, 2).T
        return Rows(values, shares, pairs)

    @property
    def log_scale(self) -> float:
        """The logarithm of the most extreme size or gap."""
        ends = (
            [ball(x) for x, _ in (self.exact[0], self.exact[-1])]
            if self.exact
            else list(map(arb, self.values[[0, -1]]))
        )
        return max((abs(log_size(x)) for x in (*ends, ends[1] - ends[0]) if not x.contains(0)), default=0.0)

    def thinned(self, count: int = FEW_ROWS) -> Rows:
        """Few rows that stand for these in a search: the least, the greatest, and the middles of runs between."""
        if len(self.values) <= count and self.exact:
            return self
        total = np.cumsum(self.shares)
        levels = np.sin(np.linspace(0, np.pi / 2, count - 1)) ** 2 * total[-1]  # closer together in the tails
        edges = np.unique([0, 1, *np.searchsorted(total, levels[:-1]), len(total) - 1, len(total)])
        middles, shares = (edges[:-1] + edges[1:]) // 2, np.add.reduceat(self.shares, edges[:-1])
        if self.exact is None:
            return Rows(self.values[middles], shares)
        runs = zip(middles, pairwise(edges), strict=True)
        return Rows.exactly([(self.exact[k][0], sp.Add(*[w for _, w in self.exact[a:b]])) for k, (a, b) in runs])

    def pairs(self, n: sp.Expr) -> Sequence[tuple[sp.Expr, sp.Expr]]:
        """The values as decimals, and their shares as fractions of n."""
        rounded = zip(self.values.tolist(), self.shares.tolist(), strict=True)
        return self.exact or [(sp.Rational(repr(x)), round(share * int(n)) / n) for x, share in rounded]


@lru_cache(maxsize=16)
def _as_balls(rows: Rows, _bits: int) -> tuple[Vector, Vector]:
    if rows.exact is None:
        return [arb(repr(x)) for x in rows.values.tolist()], [arb(w, w * SUM_ERROR) for w in rows.shares.tolist()]
    return [ball(x) for x, _ in rows.exact], [ball(share) for _, share in rows.exact]


class RowMean(SampleMean):
    def table(self, products: tuple[Product, ...]) -> RowTable:
        return _table(self.args[0].law, products)


@lru_cache(maxsize=256)
def _table(law: Law, products: tuple[Product, ...]) -> RowTable:
    return RowTable(law, products)


class RowTable:
    """Where a row lies outside the support, the mean of ℓ is −∞ and its derivatives are NaN."""

    def __init__(self, law: Law, products: tuple[Product, ...]) -> None:
        self._signature = law.arguments, (law.x,), (*(law.derivative(factor) for (factor,) in products), *law.margins)
        self._outside = [np.nan if factor.axes else -np.inf for (factor,) in products]
        self._rough = lru_cache(maxsize=8)(self._in_doubles)

    def on_balls(self, *arguments: Any) -> Vector:
        *point, rows = arguments
        count = len(rows.values)
        insists = current_bits() > BEYOND_DOUBLES and count <= _MOST_IN_BALLS
        if not insists and (rows.exact is None or (is_rough() and count > FEW_ROWS)):
            found = self._rough(tuple(map(float, point)), rows)
            if found is not None and (finite(values := self._probed(point, rows, *found)) or values[0] < 0):
                return values
            if count > _MOST_IN_BALLS:
                return [NAN] * len(self._outside)
        values, shares = _as_balls(rows, current_bits())
        function = staged(*self._signature)(*point)
        columns = list(zip(*map(function, values), strict=True))
        if any(margin < 0 for column in columns[len(self._outside) :] for margin in column):
            return list(map(arb, self._outside))
        return [dot(column, shares) for column in columns[: len(self._outside)]]

    def _terms(self, point: Sequence[Any], values: Array) -> Sequence[Array]:
        with np.errstate(all="ignore"):
            return np.broadcast_arrays(values, *vectorised(*self._signature)(*point)(values))[1:]

    def _in_doubles(self, point: tuple[float, ...], rows: Rows) -> tuple[Array, Array] | None:
        """The means, and those of the absolute values."""
        size, totals = len(self._outside), []
        try:
            for start in range(0, len(rows.values), BLOCK):
                terms = self._terms(list(map(np.float64, point)), rows.values[start : start + BLOCK])
                if any((margin < 0).any() for margin in terms[size:]):
                    return np.array(self._outside), np.zeros(size)
                terms = self._mended(point, rows.values[start : start + BLOCK], terms[:size])
                with np.errstate(all="ignore"):
                    weighted = [term * rows.shares[start : start + BLOCK] for term in terms[:size]]
                    totals.append([(term.sum(), np.abs(term, out=term).sum()) for term in weighted])
        except Unresolved:
            return None
        return tuple(np.sum(totals, axis=0).T) if np.isfinite(totals).all() else None

    def _mended(self, point: tuple[float, ...], values: Array, terms: Sequence[Array]) -> Sequence[Array]:
        """Where a step overflows for a few outliers, those are taken on balls."""
        with np.errstate(all="ignore"):
            broken = np.flatnonzero(~np.isfinite(sum(terms)))
        if not 0 < len(broken) <= FEW_ROWS or len(broken) == len(values):
            return terms
        mended = np.array(terms)
        with working_bits(160):
            function = staged(*self._signature)(*map(arb, point))
            mended[:, broken] = np.transpose([list(map(float, function(arb(x))[: len(terms)])) for x in values[broken]])
        return list(mended)

    def _probed(self, point: Vector, rows: Rows, means: Array, sizes: Array) -> Vector:
        """Some rows are taken again on balls, as decimals. That shows the rounding of the point and of the data too."""
        if not np.isfinite(means).all():
            return list(map(arb, means))
        probes = rows.values[((np.arange(_PROBES) + 0.5) * len(rows.values) / _PROBES).astype(int)]
        found = np.transpose(self._terms([np.float64(float(x)) for x in point], probes)).tolist()
        with working_bits(160):
            function, errors = staged(*self._signature)(*point), [ZERO] * len(means)
            for x, row in zip(probes.tolist(), found, strict=True):
                errors = [
                    e + abs(true - near) for e, true, near in zip(errors, function(arb(repr(x))), row, strict=False)
                ]
            radii: list[Ball] = [
                4 * error / _PROBES + SUM_ERROR * size for error, size in zip(errors, sizes, strict=True)
            ]
            return [arb(mean, radius.abs_upper()) for mean, radius in zip(means.tolist(), radii, strict=True)]

    def on_arrays(self, *arguments: Any) -> Array:
        *point, rows = arguments
        shape, size = np.broadcast_shapes(*map(np.shape, point)), len(self._outside)
        flat = [np.broadcast_to(x, shape).reshape(-1, 1) for x in point]
        found, step = np.empty((size, len(flat[0]))), max(2 * BLOCK // len(rows.values), 1)
        for start in range(0, len(flat[0]), step):
            part = slice(start, start + step)
            terms = self._terms([x[part] for x in flat], rows.values[None, :])
            with np.errstate(all="ignore"):
                found[:, part] = [term @ rows.shares for term in terms[:size]]
            for margin in terms[size:]:
                found[:, part][:, (margin < 0).any(axis=1)] = np.array(self._outside)[:, None]
        return found.reshape(size, *shape)
