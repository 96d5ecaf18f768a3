"""Estimators and expansions as NumPy functions."""

import warnings
from concurrent.futures import Executor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from derive.certainty import Certainty
from derive.errors import InvalidInput, PrecisionNotReached
from derive.estimators.compiled import Batch
from derive.evaluation.on_arrays import Array
from derive.parallel import require_executor
from derive.symbolic.array_arguments import as_doubles, as_given


class Compiled:
    """f(n, means): means is (rows, d), n is one number or one for each row, and the result's columns are `names`.

    Each value is good to a relative 1e-10. Rows that double precision cannot settle go to the high-precision
    engine, through `executor` if one is given. Rows with no answer are NaN, and one warning counts them.
    """

    certainty = Certainty.CHECKED

    def __init__(self, batch: Batch, names: tuple[str, ...]) -> None:
        self._batch, self.names = batch, names

    def __repr__(self) -> str:
        return f"<compiled {self._batch.rule.title}: (n, means) -> ({', '.join(self.names)})>"

    def __reduce__(self) -> tuple[type, tuple]:
        return Compiled, (self._batch, self.names)

    def __call__(self, n: ArrayLike, means: ArrayLike, executor: Executor | None = None) -> Array:
        require_executor(executor)
        size = len(self._batch.rule.likelihood.expected)
        counts, rows = _real(n, "n"), _real(means, "means")
        rows = rows.reshape(-1, 1) if size == 1 and rows.ndim < 2 else rows
        if rows.ndim not in (1, 2) or rows.shape[-1] != size:
            raise InvalidInput(f"means must have the shape (rows, {size}), not {rows.shape}")
        table = np.atleast_2d(rows)
        if counts.shape not in ((), (len(table),), (len(table), 1)):
            raise InvalidInput(f"n must be one number or one for each of the {len(table)} rows, not {counts.shape}")
        if not counts.ndim and not 0 < counts < np.inf:
            raise InvalidInput(f"n must be positive, not {counts}")
        values, reasons = self._batch(np.vstack([np.broadcast_to(counts.ravel(), len(table)), table.T]), executor)
        if lost := int(np.isnan(values).any(axis=0).sum()):
            unsure = sum(isinstance(reason, PrecisionNotReached) for reason in reasons.values())
            message = f"{lost} of {len(table)} rows have no answer and are NaN"
            message += f", {unsure} of them only because their digits cannot be vouched for" * bool(unsure)
            row = int(np.isnan(values).any(axis=0).argmax())
            message += f"; row {row}: {reasons[row]}" if row in reasons else f"; evaluate() on row {row} says why"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return values.T if rows.ndim == 2 else values[:, 0]


def _real(given: Any, what: str) -> Array:
    try:
        if np.iscomplexobj(given):
            raise TypeError
        return as_doubles(as_given(given))
    except (TypeError, ValueError, OverflowError):
        raise InvalidInput(f"{what} must be an array of real numbers") from None
