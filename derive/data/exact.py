"""The mean of the statistic from the exact values of the observations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp
from flint import arb, fmpq

from derive.data.columns import Column, Records
from derive.data.support import Reading
from derive.errors import InvalidInput
from derive.evaluation.balls import ZERO, Ball, Vector, to_rational
from derive.evaluation.on_balls import Writer, ball, lambdify
from derive.failures import Unresolved
from derive.precision import working_bits
from derive.symbolic.shared_parts import symbols_in

_FEW = 6  # up to this many distinct terms a sum stays symbolic, so that a mean on the boundary is seen to be there


@dataclass(frozen=True)
class Sums:
    """The true mean is `mean` plus a combination of the `errors`, each with a coefficient between −1 and 1."""

    n: sp.Expr
    mean: tuple[sp.Expr, ...]
    errors: list[Vector]
    missing: int
    rescaled: int
    extremes: Sequence[tuple[sp.Float, sp.Float]] = ()  # the least and the greatest value of each column, as recorded


def axis_errors(radii: Vector) -> list[Vector]:
    return [[r if i == k else ZERO for i in range(len(radii))] for k, r in enumerate(radii) if not r.is_zero()]


class _FractionWriter(Writer):
    """For piecewise polynomials, whose sums stay short fractions."""

    def rational(self, number: sp.Rational) -> str:
        return self.bind(fmpq(number.p, number.q))

    def write(self, node: sp.Expr) -> str:
        if any(part.is_Pow and not (part.exp.is_Integer and 0 < part.exp <= 16) for part in (node, *node.args)):
            raise Unresolved("not a polynomial")
        return super().write(node)

    def template(self, name: str) -> str:
        if name != "choose":
            raise Unresolved("not a polynomial")
        return "{2} if {0} > 0 or ({1} and {0} == 0) else {3}"

    def special(self, node: sp.Expr) -> str:
        if isinstance(node, sp.Abs):
            return self.emit("abs({0})", self.name(node.args[0]))
        return self.bind(None) if node is sp.nan else self.template("")


def require_supported(records: Records, reading: Reading, row: int, values: Sequence[sp.Expr]) -> None:
    if broken := reading.violation(values):
        raise InvalidInput(f"{records.place(row)}: {_shown(values)} is outside the support, where {broken}")


def _shown(values: Sequence[sp.Expr]) -> str:
    return ", ".join(str(value) if value.is_Integer else f"{float(value):.15g}" for value in values)


def read_at(records: Records, column: Column, cell: Any, row: Callable[[], int]) -> sp.Expr | None:
    try:
        return column.read(cell)
    except InvalidInput as error:
        raise InvalidInput(f"{records.place(row())}: {error}") from None


class Tally:
    """The distinct observations, each with its total weight and the first row that holds it."""

    def __init__(self, records: Records, reading: Reading) -> None:
        self.records, self.reading = records, reading
        columns = [*records.columns, *filter(None, [records.weights])]
        values = [self._values(column) for column in columns]
        key = np.zeros(records.size, int)
        for column, distinct in zip(columns, values, strict=True):
            key = np.unique(key * len(distinct) + column.coded[0], return_inverse=True)[1]
        _, first, counts = np.unique(key, return_index=True, return_counts=True)
        order = np.argsort(first)
        cells = [[d[code] for code in c.coded[0][first[order]].tolist()] for c, d in zip(columns, values, strict=True)]
        self.missing, self.rows, self.points, self.weights, repeats = 0, [], [], [], []
        for row, count, *point in zip(first[order].tolist(), counts[order].tolist(), *cells, strict=True):
            if any(value is None for value in point):
                self.missing += count
            elif weight := self._weight(point.pop(), row) * count if records.weights else fmpq(count):
                self.rows.append(row)
                self.points.append(tuple(point))
                self.weights.append(weight)
                repeats.append(count)
        self.n = _rational(sum(self.weights, fmpq(0)))
        doubles = np.array([[_double(value) for value in point] for point in self.points]).reshape(-1, len(reading.x)).T
        for index in reading.doubtful(list(doubles)):
            require_supported(records, reading, self.rows[index], self.points[index])
        self.sizes = np.abs(doubles).max(axis=1, initial=0)
        self.rescaled = reading.off_total(list(np.repeat(doubles, repeats, axis=1)))
        self._exact = [self._exact_sum(component) for component in reading.statistic]

    @cached_property
    def extremes(self) -> Sequence[tuple[sp.Float, sp.Float]]:
        return [(sp.Float(min(column), 20), sp.Float(max(column), 20)) for column in zip(*self.points, strict=True)]

    def _values(self, column: Column) -> list[sp.Expr | None]:
        codes, cells = column.coded

        def first(code: int) -> Callable[[], int]:
            return lambda: int(np.argmax(codes == code))

        return [read_at(self.records, column, cell, first(code)) for code, cell in enumerate(cells)]

    def _weight(self, weight: sp.Expr, row: int) -> fmpq:
        if not weight.is_Rational or weight.p < 0:
            raise InvalidInput(f"{self.records.place(row)}: a weight must be 0 or more, not {_shown([weight])}")
        return fmpq(weight.p, weight.q)

    def _not_finite(self, index: int, component: sp.Expr) -> InvalidInput:
        place, values = self.records.place(self.rows[index]), _shown(self.points[index])
        return InvalidInput(f"{place}: {values} is outside the support: {component} is not finite and real there")

    def _exact_sum(self, component: sp.Expr) -> sp.Expr | None:
        x, terms = self.reading.x, dict[tuple, list]()
        used = [k for k, symbol in enumerate(x) if symbol in symbols_in(component)]
        for index, (point, weight) in enumerate(zip(self.points, self.weights, strict=True)):
            terms.setdefault(tuple(point[k] for k in used), [index, 0])[1] += weight
            if len(terms) > _FEW:
                return self._fraction_sum(component)
        total = sp.S.Zero
        for index, weight in terms.values():
            value = component.xreplace(dict(zip(x, self.points[index], strict=True)))
            if not value.is_real:
                raise self._not_finite(index, component)
            total += _rational(weight) / self.n * value
        return total

    def _fraction_sum(self, component: sp.Expr) -> sp.Expr | None:
        try:
            function = _FractionWriter((), self.reading.x).function([component])()
        except Unresolved:
            return None
        total = fmpq(0)
        for index, (point, weight) in enumerate(zip(self.points, self.weights, strict=True)):
            if not all(value.is_Rational for value in point):
                return None
            if (value := function(*[fmpq(v.p, v.q) for v in point])[0]) is None:
                raise self._not_finite(index, component)
            total += weight * value
        return _rational(total) / self.n

    def sums(self, bits: int) -> Sums:
        """Components that are not exact are rounded to about this many bits."""
        if not self.points:
            raise InvalidInput(f"there are no observations: {self.missing} of {self.records.size} rows are missing")
        rounded = [s for s, exact in zip(self.reading.statistic, self._exact, strict=True) if exact is None]
        totals: list[Ball] = [ZERO] * len(rounded)
        with working_bits(bits + 32):
            function = lambdify(self.reading.x, rounded)
            for index, point in enumerate(self.points if rounded else ()):
                for k, value in enumerate(function(*map(ball, point))):
                    if not value.is_finite():
                        value = self._closer(index, rounded[k])
                    totals[k] += value * self.weights[index]
            means = iter([total / ball(self.n) for total in totals])
        mean, radii = [], []
        for exact in self._exact:
            with working_bits(bits):
                value = ZERO if exact is not None else +next(means)
                mean.append(exact if exact is not None else sp.S.Zero if value.contains(0) else to_rational(value))
                radii.append(arb(2) * value.rad())
        return Sums(self.n, tuple(mean), axis_errors(radii), self.missing, self.rescaled)

    def _closer(self, index: int, component: sp.Expr) -> Ball:
        """A value such as log(1 − x) next to x = 1, where rounding x comes too early."""
        value = component.xreplace(dict(zip(self.reading.x, self.points[index], strict=True)))
        if not value.is_real:
            raise self._not_finite(index, component)
        return ball(value)


def _rational(number: fmpq) -> sp.Rational:
    return sp.Rational(int(number.p), int(number.q))


def _double(value: sp.Expr) -> float:
    try:
        return value.p / value.q if value.is_Rational else float(value)
    except OverflowError:
        return np.nan
