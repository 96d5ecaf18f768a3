"""Each quantity is computed three times: once plainly, and twice with every rounding error exaggerated.

How far the trials lie apart shows how many digits a row keeps (Vignes's stochastic arithmetic).
An array of trials has the shape (trials, components, rows).
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import sympy as sp

from derive.evaluation.on_arrays import JITTER, Array, ArrayWriter, vectorised
from derive.evaluation.on_balls import Staged
from derive.evaluation.scaled_functions import without_overflow
from derive.symbolic.functions import facts_of
from derive.symbolic.shared_parts import parts

SEEDS = (0, 1, 2)
SPREAD = 2e-10  # trials this close, with errors 64 times too large, leave the plain one good to 1e-10
_DOUBLE = np.finfo(float)


def jittered(exact: Array) -> Array:
    """The trials of given numbers, each of which may be the rounding of a decimal."""
    signs = np.random.default_rng(0).uniform(-1, 1, (len(SEEDS), len(exact), 1))
    signs[0] = 0
    return exact * (1 + signs * JITTER / 2)


class _RangeWriter(ArrayWriter):
    """An overflow gives the largest double, and an underflow one of the smallest."""

    def emit(self, template: str, *operands: str) -> str:
        least = 1e-300 if "sc." in template else 64 * float(_DOUBLE.smallest_subnormal)  # scipy gives 0 sooner
        return super().emit(f"{self.bind(_within_range)}({template}, {least!r})", *operands)


def _within_range(values: Array, least: float) -> Array:
    return np.clip(values, -_DOUBLE.max, _DOUBLE.max) + least


class Perturbed:
    """Expressions as a function from the trials of their variables to their own."""

    def __init__(self, variables: Sequence[sp.Symbol], expressions: Sequence[sp.Expr]) -> None:
        self.variables, self.expressions = tuple(variables), tuple(expressions)
        self.functions = [vectorised((), self.variables, self.expressions, seed) for seed in SEEDS]
        self.silent = any(facts_of(part).silent for part in parts(*expressions))

    @cached_property
    def _in_range(self) -> Staged:
        return _RangeWriter((), self.variables).function(without_overflow(self.expressions))

    def __call__(self, trials: Array) -> Array:
        results, events = np.empty((len(SEEDS), len(self.expressions), trials.shape[-1])), []
        with np.errstate(all="ignore", over="call", under="call", call=lambda kind, _: events.append(kind)):
            for result, function, trial in zip(results, self.functions, trials, strict=True):
                for row, values in enumerate(function()(*trial)):
                    result[row] = values
            # A term lost to the range of a double is lost from every trial alike, so one is moved by what it may weigh.
            for row, values in enumerate(self._in_range()(*trials[0]) if events or self.silent else ()):
                still_zero = (results[0, row] == 0) & (np.abs(values) < _DOUBLE.smallest_normal)
                results[-1, row] += np.where(still_zero, 0, values - results[0, row])
        return results


def agree(trials: Array, spread: float = SPREAD) -> Array:
    """For each component and row. False for NaN and infinities."""
    return (np.abs(trials[1:] - trials[0]) <= spread * np.abs(trials[0])).all(axis=0) & np.isfinite(trials[0])


def signs(trials: Array) -> Array:
    """Zero where the sign is not certain."""
    return np.where(agree(trials, 0.25), np.sign(trials[0]), 0)
