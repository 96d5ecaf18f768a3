"""Observations as the user gave them, readable as doubles for speed or as exact numbers."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from derive.errors import InvalidInput
from derive.evaluation.on_arrays import Array
from derive.symbolic.arguments import parse_number
from derive.symbolic.array_arguments import as_doubles, as_given

MISSING = ("", "NA", "N/A", "n/a", "na", "#N/A", "NaN", "nan", "NAN", "NULL", "null", "None", "<NA>", "NaT")
_TRUTH = {"true": sp.S.One, "false": sp.S.Zero}


@dataclass(frozen=True)
class Column:
    """`doubles` is None if some cell is not plainly a number. `cells` may be slow, and `read` makes one exact."""

    size: int
    doubles: Array | None
    cells: Callable[[], Array]
    read: Callable[[Any], sp.Expr | None]

    @cached_property
    def coded(self) -> tuple[Array, list[Any]]:
        """The distinct cells, and which of them each row holds."""
        cells = self.cells()
        if cells.dtype != object:
            distinct, codes = np.unique(cells, return_inverse=True)
            return codes, list(distinct)
        seen: dict[tuple[type, Any], int] = {}  # by type too: 0.1 equals a fraction that it does not stand for
        try:
            codes = np.fromiter((seen.setdefault((type(cell), cell), len(seen)) for cell in cells), int, len(cells))
        except TypeError:
            raise InvalidInput("the data's rows must be numbers, or sequences of numbers of one length") from None
        return codes, [cell for _, cell in seen]


@dataclass(frozen=True)
class Records:
    """One column for each component of an observation. `place` names a row for a message."""

    columns: tuple[Column, ...]
    weights: Column | None
    place: Callable[[int], str]

    @property
    def size(self) -> int:
        return self.columns[0].size


def read_cell(cell: Any) -> sp.Expr | None:
    """None for a missing value."""
    if cell is None or (text := str(cell).strip()) in MISSING:
        return None
    return _TRUTH[text.lower()] if text.lower() in _TRUTH else parse_number(cell, "the value")


def from_python(data: Any, weights: Any, width: int, last: Any = None, name: str = "") -> Records:
    """Any exposure or mark of censoring is the `last` column, and has that `name`."""
    columns = _columns(data, "data")
    if len(columns) != width:
        names = f" (the choices are {', '.join(map(str, data.columns))})" if hasattr(data, "columns") else ""
        raise InvalidInput(f"an observation of this family has {width} components, not {len(columns)}{names}")

    def beside(given: Any, what: str) -> Column:
        found = _columns(given, what)
        if len(found) != 1 or found[0].size != columns[0].size:
            raise InvalidInput(f"{what} must be one number for each of the {columns[0].size} observations")
        if hasattr(data, "iloc") and hasattr(given, "iloc") and not data.index.equals(given.index):
            raise InvalidInput(f"the data and the {what} have different indexes; align them, or pass plain arrays")
        return found[0]

    counts = None if weights is None else beside(weights, "weights")
    columns += [] if last is None else [beside(last, name)]
    labels = data.index if hasattr(data, "iloc") else range(columns[0].size)
    return Records(tuple(columns), counts, lambda row: f"row {row + 1} (index {labels[row]})")


def _columns(data: Any, what: str) -> list[Column]:
    if isinstance(data, str | bytes | Mapping | Set) or not isinstance(data, Iterable):
        raise InvalidInput(f"{what} must be a list, an array or a pandas column, not {type(data).__name__}")
    if hasattr(data, "columns") and hasattr(data, "iloc"):
        return [_column(as_given(data.iloc[:, k])) for k in range(len(data.columns))]
    data = list(data) if isinstance(data, Iterator) else data
    try:
        array = as_given(data)
    except ValueError:
        raise InvalidInput(f"the rows of {what} must all have the same length") from None
    if array.ndim not in (1, 2) or not array.size:
        raise InvalidInput(f"{what} must be a list of numbers or of rows of numbers, with at least one entry")
    return [_column(column) for column in array.reshape(len(array), -1).T]


def _column(cells: Array) -> Column:
    if cells.dtype.kind not in "biufOUT":
        raise InvalidInput(f"observations must be real numbers, not {cells.dtype}")
    doubles: Array | None
    try:
        doubles = as_doubles(cells)
    except (TypeError, ValueError, OverflowError):
        doubles = None
    return Column(len(cells), doubles, lambda: cells, read_cell)
