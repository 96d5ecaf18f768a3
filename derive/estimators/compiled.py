"""Running a plan on rows of data: in double precision, then in balls, then by the high-precision engine."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from derive.batch.inverse import Inverse
from derive.batch.plan import Plan
from derive.declaration.model import Coordinates
from derive.errors import DeriveError, PrecisionNotReached, require_numbers
from derive.estimators.maximum_likelihood import maximum_likelihood
from derive.estimators.rule import Rule
from derive.evaluation.balls import Vector, accurate, sharpen
from derive.evaluation.on_arrays import Array
from derive.evaluation.on_balls import ball, lambdify
from derive.evaluation.stochastic_rounding import SPREAD, Perturbed, agree, jittered, signs
from derive.failures import Unresolved
from derive.inference.sample import read_sample
from derive.limits import python_limits
from derive.parallel import spread
from derive.precision import working_bits
from derive.symbolic.arguments import parse_numbers
from derive.symbolic.shared_parts import substitute
from derive.symbolic.symbols import N

DIGITS = 11
_BLOCK = 8192  # rows at a time, so that the temporaries stay in the cache
_FEW = 8  # rows for which no shortcut is worth setting up
_HULL_AXES = 6  # beyond this nearly every point is a corner, and the facets are too many to list


def hull_corners(points: Array) -> Sequence[int]:
    """The columns whose convex hull holds all the others."""
    from scipy.spatial import ConvexHull

    # Qhull's joggle is a share of the largest coordinate, and would drown an axis on a smaller scale.
    widths = np.ptp(points, axis=1)
    unit = (points - points[:, :1])[widths > 0] / widths[widths > 0, None]
    size, count = unit.shape
    if size <= 1:
        return [unit.argmin(), unit.argmax()] if size else [0]
    return range(count) if size > _HULL_AXES or count <= size + 1 else ConvexHull(unit.T, False, "QJ").vertices


class Batch:
    """An estimator's `target` coordinates or, if `series` is given, those expressions in the MLE's `target`.

    Data have one column for each row of the user's, holding N and then the mean.
    """

    def __init__(
        self, rule: Rule, target: Coordinates, series: Sequence[sp.Expr] | None = None, tolerance: float = SPREAD
    ) -> None:
        self.rule, self.target, self.series, self.tolerance = rule, target, series, tolerance
        self.likelihood, self.variables = rule.likelihood, rule.likelihood.data
        require_numbers(rule.symbolic)
        self._in_theta: dict[sp.Expr, tuple[sp.Expr, ...]] = {}
        self.width = len(series or target.values)

    def __reduce__(self) -> tuple[type, tuple]:
        return Batch, (self.rule, self.target, self.series, self.tolerance)

    @cached_property
    def program(self) -> tuple[Plan, list[Perturbed]] | None:
        """The plan, with what each step is given and then the results. None if only the engine will do."""
        if self.likelihood.model.form:
            return None
        try:
            plan = Plan(self.likelihood, self.tolerance)
            values = self.rule.plan(plan, self.target) if self.series is None else plan.series(self.series, self.target)
            known, stages = list(self.variables), []
            for step in plan.steps:
                stages.append(Perturbed(known, step.given))
                known += step.unknowns
            return plan, [*stages, Perturbed(known, [*values, *plan.conditions, *plan.guards])]
        except Unresolved:
            return None

    def __call__(self, data: Array, executor: Executor | None = None) -> tuple[Array, dict[int, DeriveError]]:
        """The values, and the reasons for those NaNs that the engine was asked about."""
        with np.errstate(all="ignore"), working_bits(64):
            values, open_rows = self.quickly(data)
            rows = np.flatnonzero(open_rows)
            if not len(rows):
                return values, {}
            distinct, which = np.unique(data[:, rows], axis=1, return_inverse=True)
            asked = np.flatnonzero(~self._outside(distinct[1:]))
            jobs = [(int(k), self._in_balls(distinct[:, k])) for k in asked]
        # Outside the lock on precision, for which an executor's threads would wait.
        left = [k for k, found in jobs if found is None]
        outcomes = dict(jobs) | dict(zip(left, spread(self.exactly, list(distinct.T[left]), executor), strict=True))
        table, reasons = np.full((self.width, distinct.shape[1]), np.nan), {}
        for k, outcome in outcomes.items():
            if isinstance(outcome, DeriveError):
                reasons[k] = outcome
            else:
                table[:, k] = outcome
        values[:, rows] = table[:, which.ravel()]
        pairs = zip(rows.tolist(), which.ravel().tolist(), strict=True)
        return values, {row: reasons[k] for row, k in pairs if k in reasons}

    def quickly(self, data: Array) -> tuple[Array, Array]:
        """The values that double precision vouches for, and which of the other rows may still have one."""
        values = np.full((self.width, data.shape[1]), np.nan)
        open_rows = np.isfinite(data).all(axis=0) & (data[0] > 0)
        if self.program is None:
            return values, open_rows
        plan, stages = self.program
        rows = np.flatnonzero(open_rows)
        if plan.assumes_existence and len(rows) <= 2:
            return values, open_rows
        if plan.assumes_existence:
            threshold = float(self.rule.existence.threshold or 0)  # measured, and infinite if it fails for every N
            hopeless = rows[data[0, rows] < threshold - 0.01]
            if len(hopeless):
                open_rows[hopeless[np.isfinite(plan.inverse(jittered(data[1:, hopeless]))[0, 0])]] = False
            rows = rows[data[0, rows] > threshold + 0.01]
        for start in range(0, len(rows), _BLOCK):
            block: Any = rows[start : start + _BLOCK]
            if block[-1] - block[0] < len(block):  # a slice spares the copies
                block = slice(block[0], block[-1] + 1)
            trials = jittered(data[:, block])
            for step, stage in zip(plan.steps, stages, strict=False):
                trials = np.concatenate([trials, step.solve(stage(trials))], axis=1)
            results = stages[-1](trials)
            margins = signs(results[:, self.width :])
            sure = agree(results[:, : self.width], self.tolerance).all(axis=0) & (margins > 0).all(axis=0)
            values[:, block] = np.where(sure, results[0, : self.width], np.nan)
            open_rows[block] = ~sure & ~(margins[: len(plan.conditions)] < 0).any(axis=0)
        if plan.assumes_existence and self.rule.existence.depends_on_mean:
            for n in np.unique(data[0, rows]):
                group = np.flatnonzero((data[0] == n) & ~np.isnan(values[0]))
                if not self._exists_throughout(data[:, group]):
                    values[:, group], open_rows[group] = np.nan, True
        return values, open_rows

    def _exists_throughout(self, data: Array) -> bool:
        """Each tail's fall is linear in the mean, so what holds at the corners of the means' hull holds inside."""
        if data.shape[1] <= _FEW:
            return False
        return not any(isinstance(self.exactly(data[:, k], 3), DeriveError) for k in hull_corners(data[1:]))

    def _outside(self, means: Array) -> Array:
        try:
            if means.shape[1] > _FEW and not self.likelihood.model.form:
                return (self.program[0].inverse if self.program else Inverse(self.likelihood)).outside(means)
        except Unresolved:
            pass
        return np.zeros(means.shape[1], bool)

    @cached_property
    def _closed_form(self) -> Callable[..., Vector] | None:
        if self.program is None or self.program[0].steps:
            return None
        return lambdify(self.variables, self.program[1][-1].expressions)

    def _in_balls(self, column: Array) -> Any:
        """A closed form that only lost digits to cancellation."""
        if (function := self._closed_form) is None:
            return None
        point = parse_numbers(column.tolist(), "means")
        with working_bits(192):
            found = sharpen(lambda: function(*map(ball, point)), accurate(56), 768)
            sure = accurate(56)(found[: self.width]) and all(margin > 0 for margin in found[self.width :])
        return [float(value) for value in found[: self.width]] if sure else None

    def exactly(self, column: Array, digits: int = DIGITS) -> list[float] | DeriveError:
        """One row by the engine, or the reason why it has no answer."""
        try:
            n, *mean = column.tolist()
            with python_limits():
                return self.solve(n, mean, digits, self.target.values)
        except DeriveError as error:
            return error
        except Unresolved as error:
            return PrecisionNotReached(str(error), error.digits)

    def _series_at(self, n: sp.Expr) -> tuple[sp.Expr, ...]:
        if n not in self._in_theta:
            self._in_theta[n] = tuple(substitute(self.series or (), {**self.target.meaning, N: n}))
        return self._in_theta[n]

    def solve(self, n: Any, mean: Any, digits: int, functions: tuple[sp.Expr, ...]) -> list[float]:
        """Functions of θ at the estimate; for a series, its values instead."""
        with working_bits(64):
            sample = read_sample(self.likelihood, n, mean)
            if self.series is None:
                solution = self.rule.solve(sample, digits)[0]
            else:
                solution, functions = maximum_likelihood(sample), self._series_at(sample.n)
            return [float(value) for value in solution.certified(functions, digits)]
