"""The mean of the statistic from centred double-precision sums, with the errors that those may have."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import sympy as sp
from flint import arb
from sympy.codegen.cfunctions import expm1, log1p

from derive.data.columns import Records
from derive.data.exact import Sums, axis_errors, read_at, require_supported
from derive.data.support import BLOCK, Reading
from derive.evaluation.balls import to_rational
from derive.evaluation.on_arrays import Array, on_arrays
from derive.evaluation.on_balls import ball, lambdify
from derive.failures import Unresolved
from derive.precision import working_bits
from derive.symbolic.shared_parts import Differentiator, substitute, symbols_in

_UNIT = 2.0**-53
_SUM_ERROR = 32 * _UNIT  # of NumPy's pairwise sum over a block, relative to the sum of absolute values
_PROBES = 64
_MAX_DOUBTFUL = 1000


def _change(node: sp.Expr, centre: Mapping[sp.Symbol, sp.Expr], offset: Mapping[sp.Symbol, sp.Symbol]) -> sp.Expr:
    """node(centre + offset) − node(centre), written so that the two never meet in a subtraction."""
    if node in offset or not symbols_in(node):
        return offset.get(node, sp.S.Zero)
    if node.is_Add:
        return sp.Add(*[_change(term, centre, offset) for term in node.args])
    if node.is_Mul or (node.is_Pow and node.exp.is_Integer and node.exp > 1):
        a, b = node.as_two_terms() if node.is_Mul else (node.base, node.base ** (node.exp - 1))
        da, db = _change(a, centre, offset), _change(b, centre, offset)
        return a.xreplace(centre) * db + b.xreplace(centre) * da + da * db
    if isinstance(node, sp.log | sp.exp | sp.cos | sp.sin) or (node.is_Pow and node.exp.is_number):
        a, da = node.args[0].xreplace(centre), _change(node.args[0], centre, offset)
        if isinstance(node, sp.cos | sp.sin):
            return 2 * sp.sin(da / 2) * (sp.cos(a + da / 2) if isinstance(node, sp.sin) else -sp.sin(a + da / 2))
        if isinstance(node, sp.log):
            return log1p(da / a)
        return node.xreplace(centre) * expm1(node.exp * log1p(da / a) if node.is_Pow else da)
    return node.xreplace({x: centre[x] + offset[x] for x in offset}) - node.xreplace(centre)


def supported_doubles(records: Records, reading: Reading) -> tuple[list[Array], Array | None, int] | None:
    """The columns and the weights of the rows that count, and how many are missing. None if doubles will not do."""
    given = [column.doubles for column in (*records.columns, *filter(None, [records.weights]))]
    columns = [column for column in given if column is not None]
    if len(columns) < len(given) or reading.observation.integer:
        return None
    absent = np.any([np.isnan(column) for column in columns], axis=0)
    kept = ~absent & (columns[-1] != 0) if records.weights else ~absent
    columns = columns if kept.all() else [column[kept] for column in columns]
    weights = columns.pop() if records.weights else None
    if not len(columns[0]) or (weights is not None and weights.min() < 0):
        return None
    if not _supported(records, reading, columns, kept):
        return None
    return columns, weights, int(absent.sum())


def centred_sums(records: Records, reading: Reading) -> Sums | None:
    """None where only the exact values will do."""
    if (found := supported_doubles(records, reading)) is None:
        return None
    try:
        with np.errstate(all="ignore"), working_bits(256):
            return _Centring(reading, *found[:2]).sums(found[2])
    except (Unresolved, OverflowError):
        return None


def _supported(records: Records, reading: Reading, columns: Sequence[Array], kept: Array) -> bool:
    """Rows on the edge of the support are judged by their exact values."""
    doubtful = reading.doubtful(columns)
    if not len(doubtful):
        return True
    first = np.unique(np.array([column[doubtful] for column in columns]), axis=1, return_index=True)[1]
    rows = np.flatnonzero(kept)[doubtful[np.sort(first)[:_MAX_DOUBTFUL]]]
    cells = [column.cells()[rows] for column in records.columns]
    for row, *point in zip(rows.tolist(), *cells, strict=True):
        values = [read_at(records, c, cell, row.__int__) for c, cell in zip(records.columns, point, strict=True)]
        require_supported(records, reading, row, values)
    return len(first) <= _MAX_DOUBTFUL


def as_typed(value: float) -> sp.Float:
    return sp.Float(repr(float(value)), 20)


class _Centring:
    """Where all of a column lies close to one value, x − centre is exact, and the statistic is summed about it."""

    def __init__(self, reading: Reading, columns: Sequence[Array], weights: Array | None) -> None:
        self.reading, self.columns, self.weights, x = reading, columns, weights, reading.x
        self.ranges = [(float(column.min()), float(column.max())) for column in columns]
        if not np.isfinite(self.ranges).all():
            raise Unresolved("a value is beyond double precision")
        middles = [float(column[0]) for column in columns]
        close = [high - low < abs(middle) / 4 for (low, high), middle in zip(self.ranges, middles, strict=True)]
        self.shifts = [middle * near for middle, near in zip(middles, close, strict=True)]
        centre = {s: sp.Rational(shift) for s, shift, near in zip(x, self.shifts, close, strict=True) if near}
        offset = {symbol: sp.Dummy(real=True) for symbol in x}
        self.variables, differentiate = (*x, *offset.values()), Differentiator()

        def about_centre(expression: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
            if not symbols_in(expression) <= centre.keys():
                return sp.S.Zero, expression
            return substitute([expression], centre)[0], _change(expression, centre, {s: offset[s] for s in centre})

        # x·∂T/∂x says how the statistic moves when a typed decimal is rounded to a double.
        moves = [s * differentiate(component, s) for s in x for component in reading.statistic]
        self.bases, self.changes = zip(*map(about_centre, [*reading.statistic, *moves]), strict=True)
        self.function = on_arrays(self.variables, self.changes)

    def _at(self, rows: slice | Array) -> Array:
        values = [column[rows] for column in self.columns]
        return self.function(*values, *[value - shift for value, shift in zip(values, self.shifts, strict=True)])

    def sums(self, missing: int) -> Sums:
        size, count, totals, sizes = len(self.reading.statistic), len(self.columns[0]), [], []
        for start in range(0, count, BLOCK):
            terms = self._at(slice(start, start + BLOCK))
            if self.weights is not None:
                terms *= self.weights[start : start + BLOCK]
            totals.append(terms[:size].sum(axis=1))
            sizes.append(np.abs(terms).sum(axis=1))
        n = self._total_weight()
        typical = np.sum(sizes, axis=0) / float(n)
        if not np.isfinite(typical).all() or any(max(-low, high) < 1e-100 for low, high in self.ranges):
            raise Unresolved("the statistic is beyond double precision")
        means = [ball(b) + arb(math.fsum(t)) / ball(n) for b, t in zip(self.bases, np.transpose(totals), strict=False)]
        radii = _SUM_ERROR * typical[:size] + 4 * self._measured_errors()
        radii += _UNIT * typical[size:].reshape(-1, size).sum(axis=0)
        common = [[ball(b) * _UNIT for b in self.bases[k : k + size]] for k in range(size, len(self.bases), size)]
        with working_bits(160):
            means = [+value for value in means]
        errors = axis_errors([arb(float(radius)) + value.rad() for radius, value in zip(radii, means, strict=True)])
        rescaled = self.reading.off_total(self.columns)
        extremes = [(as_typed(low), as_typed(high)) for low, high in self.ranges]
        return Sums(n, tuple(map(to_rational, means)), [*errors, *common], missing, rescaled, extremes)

    def _total_weight(self) -> sp.Expr:
        if self.weights is None:
            return sp.Integer(len(self.columns[0]))
        if (self.weights % 1).any() or not self.weights.sum() < 2**53:
            raise Unresolved("N must be exact, and only whole weights add up exactly")
        return sp.Integer(int(self.weights.sum()))

    def _measured_errors(self) -> Array:
        """The mean error of a term, against Arb, over rows spread through the data."""
        rows = np.linspace(0, len(self.columns[0]) - 1, _PROBES).astype(int)
        statistic, errors = lambdify(self.reading.x, self.reading.statistic), []
        bases = [ball(base) for base in self.bases[: len(self.reading.statistic)]]
        for row, found in zip(rows, self._at(rows).T.tolist(), strict=True):
            true = statistic(*[arb(float(column[row])) for column in self.columns])
            errors.append([float(abs(t - base - f)) for t, base, f in zip(true, bases, found, strict=False)])
        return np.mean(errors, axis=0)
