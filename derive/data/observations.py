"""The observations themselves, for a model with no sufficient mean. Some may be right-censored."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import sympy as sp

from derive.data.centred import as_typed, supported_doubles
from derive.data.columns import Records
from derive.data.exact import Sums, Tally
from derive.data.support import Reading
from derive.declaration.model import Model
from derive.errors import InvalidInput
from derive.evaluation.on_arrays import Array
from derive.numerics.averages.over_rows import Rows

EXACT_ROWS = 1_000  # up to here every observation is taken exactly, however few digits are asked for


class CensoredReading(Reading):
    """The last column is 1 where the value is only a lower bound."""

    def __init__(self, model: Model, unit: str | None) -> None:
        super().__init__(model, unit)
        self._one, self.x = Reading(model, unit), (*self.x, sp.Dummy("censored", real=True))

    def doubtful(self, columns: Sequence[Array]) -> Array:
        *values, flags = columns
        return np.union1d(self._one.doubtful(values), np.flatnonzero((flags != 0) & (flags != 1)))

    def violation(self, values: Sequence[sp.Expr]) -> str | None:
        if values[-1] not in (0, 1):
            return "the mark of censoring is 1 or true for a censored value, and 0 or false for an observed one"
        return self._one.violation(values[:-1])


class Observations:
    """As `Sums` whose mean is the rows: those observed, and then any that are censored."""

    def __init__(self, records: Records, reading: Reading) -> None:
        self.records, self.reading = records, reading

    def _converted(self, value: sp.Expr) -> sp.Expr:
        x = self.reading.x[0]
        return self.reading.converted.get(x, x).xreplace({x: value})

    @cached_property
    def exact(self) -> Sums:
        tally, groups = Tally(self.records, self.reading), (dict[sp.Expr, sp.Expr](), dict[sp.Expr, sp.Expr]())
        sums = tally.sums(64)
        for (value, *flag), weight in zip(tally.points, tally.weights, strict=True):
            group, x = groups[any(flag)], self._converted(value)
            group[x] = group.get(x, 0) + sp.Rational(int(weight.p), int(weight.q)) / sums.n
        _require_observed(len(groups[0]))
        rows = tuple(Rows.exactly(list(group.items())) for group in groups if group)
        return replace(sums, mean=rows, errors=[], extremes=tally.extremes)

    @cached_property
    def rounded(self) -> Sums | None:
        """None where the exact values are few enough, or are needed."""
        plain = self.records.size > EXACT_ROWS and not self.reading.converted
        if not plain or (found := supported_doubles(self.records, self.reading)) is None:
            return None
        (values, *flags), weights, missing = found
        if not np.isfinite(values).all() or (weights is not None and (weights % 1).any()):
            return None
        n, rows = len(values) if weights is None else int(weights.sum()), []
        _require_observed(int((flags[0] == 0).sum()) if flags else n)
        for chosen in [flags[0] == 0, flags[0] == 1] if flags else [slice(None)]:
            if weights is None:
                distinct, counts = np.unique(values[chosen], return_counts=True)
            else:
                distinct, which = np.unique(values[chosen], return_inverse=True)
                counts = np.bincount(which, weights[chosen])
            rows += [Rows(distinct, counts / n)] * bool(len(distinct))
        extremes = [(as_typed(values.min()), as_typed(values.max()))]
        return Sums(sp.Integer(n), tuple(rows), [], missing, 0, extremes)


def _require_observed(count: int) -> None:
    if not count:
        raise InvalidInput("every value is censored; 1 or true marks a censored value, and 0 or false an observed one")
