"""NumPy and pandas numbers as the user sees them. A float of any width means its shortest decimal.

The libraries' own conversions change values: a float32 0.1 widens to 0.10000000149, whole numbers beside a missing
value or a column of floats are rounded to doubles, and str() obeys NumPy's print options.
"""

from typing import Any

import numpy as np

_SHORT = (np.float16, np.float32)


def shortest_decimal(value: np.floating) -> str:
    return np.format_float_scientific(value, unique=True, trim="-")


def as_given(source: Any) -> np.ndarray:
    """An array in which each entry keeps its own type. Masked and missing entries are NaN."""
    if hasattr(source, "iloc") and source.ndim == 2:
        columns = [as_given(source.iloc[:, k]) for k in range(source.shape[1])]
        alike = len({column.dtype for column in columns}) == 1
        return np.array(columns if alike else list(map(_boxed, columns))).T
    if hasattr(source, "dropna") and not isinstance(source.dtype, np.dtype):
        return _with_gaps(np.asarray(source.dropna()), np.asarray(source.isna()))
    if np.ma.isMaskedArray(source):
        return _with_gaps(np.asarray(source.compressed()), np.ma.getmaskarray(source))
    if hasattr(source, "__array__"):
        return np.asarray(source)
    entries = np.array(source, object)
    if entries.ndim > 1 and any(hasattr(kind, "__array__") for kind in set(map(type, source))):
        return np.array([_boxed(as_given(row)) for row in source])
    return entries


def as_doubles(entries: np.ndarray) -> np.ndarray:
    """The double nearest to what each entry means."""
    if entries.dtype == object and not set(map(type, entries.flat)).isdisjoint(_SHORT):
        entries = np.vectorize(lambda x: shortest_decimal(x) if isinstance(x, _SHORT) else x, [object])(entries)
    if entries.dtype.type in _SHORT:
        with np.printoptions(legacy=False):
            entries = entries.astype(str)
    return entries.astype(float, copy=False)


def _boxed(entries: np.ndarray) -> np.ndarray:
    return np.fromiter(entries.flat, object, entries.size).reshape(entries.shape)


def _with_gaps(present: np.ndarray, absent: np.ndarray) -> np.ndarray:
    if not absent.any():
        return present.reshape(absent.shape)
    present = present if present.dtype.kind in "fc" else _boxed(present)
    entries = np.full(absent.shape, np.nan, present.dtype)
    entries[~absent] = present
    return entries
