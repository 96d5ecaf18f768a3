"""Witnesses, in ball arithmetic, that a density is no full exponential family. Formulas alone may hide an identity."""

from collections.abc import Sequence
from functools import cached_property

import sympy as sp
from flint import arb

from derive.declaration.cases import Cases
from derive.evaluation.balls import ONE, ZERO, Ball, Vector, ball_sign, finite, to_rational
from derive.evaluation.on_balls import ball, lambdify
from derive.numerics.domains.region import SAMPLE_BITS, Region
from derive.numerics.interval import AxisRange
from derive.numerics.sums.runs import SmoothRun, runs
from derive.precision import working_bits
from derive.symbolic.shared_parts import substitute


class Witnesses:
    """From a table of the density at some points of the support, for some members."""

    def __init__(self, cases: Cases, region: Region, trial: dict[sp.Symbol, sp.Expr]) -> None:
        self.cases, self.region, self.trial = cases, region, trial

    @cached_property
    def table(self) -> list[Vector]:
        cases, axes, count = self.cases, self.region.theta, 2 * len(self.region.theta) + 6
        members, (density,) = self.region.samples(count, 2), substitute([cases.density], self.trial)
        with working_bits(SAMPLE_BITS):
            # The cases of the first members, since they may move with the parameters.
            values = (self.trial | dict(zip(axes, map(to_rational, member), strict=True)) for member in members[:3])
            found = [run for trial in values for run in runs(cases.x, cases.ends, cases.discrete, [density], trial)]
            points = dict.fromkeys(point for run in found for point in self._points(run, count))
            function = lambdify([cases.x, *axes], [density])
            return [[function(point, *member)[0] for member in members] for point in points]

    def _points(self, run: SmoothRun, count: int) -> list[Ball]:
        known = {**self.trial, **run.inside}
        low, high = (None if end is None else ball(substitute([end], known)[0]) for end in (run.low, run.high))
        if not self.cases.discrete:
            return [AxisRange(low, high, (ZERO, ONE)).place(arb(3.1 * k / count - 1.47))[0].mid() for k in range(count)]
        first = low if low is not None else (arb(count // 2) if high is None else high + 1) - count
        return [first.mid() + k for k in range(count) if high is None or first + k <= high]

    def support_moves(self) -> bool:
        return any(any(v.is_zero() for v in row) and any(v > 0 for v in row) for row in self.table)

    def rank(self) -> int:
        """No fewer statistics will do: ln p(x | u) − ln p(x₀ | u) − ln p(x | u₀) + ln p(x₀ | u₀) has such a minor."""
        with working_bits(SAMPLE_BITS):
            logs = [row for row in ([value.log() for value in row] for row in self.table) if finite(row)]
            changes = [[value - row[0] for value in row[1:]] for row in logs]
            return _rank([[a - b for a, b in zip(row, changes[0], strict=True)] for row in changes[1:]])


def _rank(rows: Sequence[Vector]) -> int:
    entries = [(row, k) for row in rows for k, value in enumerate(row) if ball_sign(value)]
    if not entries:
        return 0
    pivot, k = max(entries, key=lambda entry: entry[0][entry[1]].rel_accuracy_bits())
    others = [row for row in rows if row is not pivot]
    return 1 + _rank([[v - row[k] / pivot[k] * pivot[j] for j, v in enumerate(row) if j != k] for row in others])
