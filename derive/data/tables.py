"""Delimited text files. pandas reads them; this module finds the header and refuses what is ambiguous."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sympy as sp

from derive.data.columns import MISSING, Column, Records, read_cell
from derive.data.fitting import EXACT_ROWS
from derive.errors import InvalidInput, suggestion
from derive.numerics.arrays import Array

_HEAD = 200  # lines from which the layout is read
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[-+]?\d+/\d+|true|false", re.IGNORECASE)
_GROUPED = {mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average)\b", re.IGNORECASE)
# From 3.1 on pandas rounds correctly by default, and deprecates the option.
_ROUNDED_CORRECTLY = {"float_precision": "round_trip"} if np.lib.NumpyVersion(pd.__version__) < "3.1.0" else {}
_ROW_LABELS = ("", "rownames", "unnamed: 0")  # what R and pandas call the row numbers that they save


@dataclass(frozen=True)
class Dialect:
    """What is None is read off the file."""

    separator: str | None = None
    decimal: str | None = None
    skip: int | None = None
    header: bool = False  # the first row holds names, even if they are numbers
    encoding: str = "utf-8-sig"


class TableFile:
    def __init__(self, path: Path, dialect: Dialect, wanted: Sequence[str] = ()) -> None:
        """`wanted` are names that the header is expected to hold."""
        self.path, self.dialect = path, dialect
        if path.exists() and not path.is_file():
            raise InvalidInput(f"cannot read {path}: it is not a regular file")
        with self._reading(), path.open(encoding=dialect.encoding) as stream:
            lines = list(islice(stream, dialect.skip or 0, (dialect.skip or 0) + _HEAD))
            if any("\0" in line for line in lines):
                raise UnicodeError
            self.separator = dialect.separator or self._separator(lines)
            rows = _split(lines, self.separator)
        if not any(map(any, rows)):
            raise InvalidInput(f"{path} holds no data")
        rows = [row if any(row) else [] for row in rows]
        first = next(k for k, row in enumerate(rows) if row)
        self._one_short = {len(row) for row in rows[first + 1 :] if row} == {len(rows[first]) + 1}
        if self._one_short and _has_row_names(lines[first:], rows[first:]):
            rows[first].insert(0, "")
            self._one_short = False
        top = self._top(rows, wanted)
        cells = [cell for cell in rows[top] if cell not in MISSING]
        self.named = dialect.header or not all(map(_NUMBER.fullmatch, cells))
        self.body = [row for row in rows[top + self.named :] if row]
        self.start = (dialect.skip or 0) + top + self.named
        self.names = rows[top] if self.named else [str(k + 1) for k in range(len(rows[top]))]
        self.width = max(map(len, rows[top:])) + 1
        if not self.body:
            raise InvalidInput(f"{path} has a header but no data")
        if not self.named and any(rows[:top]):
            raise InvalidInput(
                f"{path}, line {self.start + 1}: there are more fields than in the line above. For decimal commas use "
                f"--decimal , and for a title with no header use --skip {self.start}{self._row_names_hint}"
            )
        numbers = [self.names[k] for k in self._numeric if _NUMBER.fullmatch(self.names[k])]
        if numbers and self.named and not dialect.header and not set(wanted) & set(self.names) - set(numbers):
            raise InvalidInput(
                f"{path}, line {self.start}: cannot tell whether {numbers[0]} is a name or a value. If the line is "
                f"a header use --header, if it is a title use --skip {self.start}, and if it is data add a header"
                + self._row_names_hint
            )

    @property
    def _row_names_hint(self) -> str:
        hint = ". The first line is one field short: if the rows start with row names, add a name for that column"
        return hint if self._one_short else ""

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InvalidInput(f"cannot read {self.path}: {error.strerror}") from None
        except UnicodeError:
            raise InvalidInput(
                f"cannot read {self.path}: it is not {self.dialect.encoding.removesuffix('-sig').upper()} text; save "
                "it as CSV UTF-8, or name its encoding with --encoding, such as utf-16 or cp1252"
            ) from None
        except (LookupError, csv.Error, pd.errors.ParserError) as error:
            raise InvalidInput(f"cannot read {self.path}: {error}") from None

    def _separator(self, lines: list[str]) -> str:
        """The first that cuts most lines into several fields. A comma comes late, as numbers may hold one."""
        lines = [line for line in lines if line.strip()]
        lines = lines[len(lines) // 2 :]
        for candidate in ";\t|" + "," * (self.dialect.decimal != ","):
            if 2 * sum(len(row) > 1 for row in _split(lines, candidate)) > len(lines):
                return candidate
        spaced = [row for row in _split(lines, r"\s+") if len(row) > 1]
        return r"\s+" if 2 * len(spaced) > len(lines) else ";"

    def _top(self, rows: list[list[str]], wanted: Sequence[str]) -> int:
        """The first row of the table proper. A title has fewer fields, and lacks the names asked for."""
        filled = [k for k, row in enumerate(rows) if row]
        if self.dialect.skip is not None:
            return filled[0]
        for k in filled:
            if {name for name in wanted if not _NUMBER.fullmatch(name)} & set(rows[k]):
                return k
        widths = Counter(max(i for i, cell in enumerate(rows[k]) if cell) for k in filled[len(filled) // 2 :])
        last = widths.most_common(1)[0][0]
        return next(k for k in filled if any(rows[k][last:]) or any(map(_NUMBER.fullmatch, rows[k])))

    @cached_property
    def _numeric(self) -> list[int]:
        """The columns that hold numbers, apart from saved row numbers."""
        found = [k for k in range(len(self.names)) if any(_NUMBER.fullmatch(c) for c in self._head(k))]
        return [k for k in found if self.names[k].casefold() not in _ROW_LABELS]

    def _head(self, index: int) -> list[str]:
        return [row[index] for row in self.body if len(row) > index]

    def _read(self, **options: Any) -> Any:
        with self._reading(), warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            frame = pd.read_csv(
                self.path, sep=self.separator, header=None, names=range(self.width), index_col=False,
                skiprows=self.start, skip_blank_lines=False, skipinitialspace=True, keep_default_na=False,
                encoding=self.dialect.encoding, compression=None, **options,
            )  # fmt: skip
        extra = frame.iloc[:, len(self.names) :]
        if (beyond := (extra.notna() & (extra != "")).any(axis=1).to_numpy()).any():
            raise InvalidInput(
                f"{self.path}, line {self.start + beyond.argmax() + 1}: there are more fields than the "
                f"{len(self.names)} of line {self.start + (not self.named)}. For decimal commas use --decimal , for "
                "another separator --separator, and for a title above the header --skip" + self._row_names_hint
            )
        last = frame.iloc[:, len(self.names) - 1]
        if self.separator in (r"\s+", " ") and (last.isna() | (last == "")).any():
            self._require_full_rows()
        for spare in range(len(self.names), self.width):  # a slice would keep them in memory
            del frame[spare]
        return frame

    def _require_full_rows(self) -> None:
        """Between spaces a blank cell leaves no trace, and the cells after it would move one column to the left."""
        with self._reading(), self.path.open(encoding=self.dialect.encoding) as stream:
            for number, line in enumerate(islice(stream, self.start, None), self.start + 1):
                count = len(_split([line], r"\s+")[0] if '"' in line else line.split())
                if 0 < count < len(self.names):
                    raise InvalidInput(
                        f"{self.path}, line {number}: only {count} of {len(self.names)} fields are there, and with "
                        "spaces between fields there is no telling which is blank. Write NA for a missing value, and "
                        "quote a name that holds a space"
                    )

    @cached_property
    def _text(self) -> Any:
        return self._read(dtype=object, na_filter=False).fillna("")

    @cached_property
    def _doubles(self) -> Any:
        """None for a file that is too short to gain from them."""
        if self.path.stat().st_size < 2 * EXACT_ROWS:
            return None
        commas = any("," in cell for k in self._numeric for cell in self._head(k))
        self._mark = self.dialect.decimal or ("," if commas else ".")
        return self._read(na_values=MISSING, decimal=self._mark, **_ROUNDED_CORRECTLY)

    @cached_property
    def rows(self) -> Array:
        """The positions of the rows that are not blank."""
        frame = self._text if self._doubles is None else self._doubles
        blank = np.ones(len(frame), bool) if self._doubles is None else frame.isna().all(axis=1).to_numpy(copy=True)
        if blank.any():
            blank[blank] = [not "".join(row).strip() for row in self._text.to_numpy()[blank]]
        rows = np.flatnonzero(~blank)
        for cell in frame.iloc[rows[-1]]:
            if isinstance(cell, str) and _SUMMARY.match(cell.strip()) and (frame == cell).to_numpy().sum() == 1:
                raise InvalidInput(
                    f"{self.path}, line {self.start + rows[-1] + 1}: {cell!r} marks a summary; remove it"
                )
        return rows

    def find(self, name: str) -> int:
        """By name, or by position from 1."""
        found = [k for k, own in enumerate(self.names) if own == name.strip()]
        found = found or [k for k, own in enumerate(self.names) if own.casefold() == name.strip().casefold()]
        if len(found) > 1:
            places = " and ".join(str(k + 1) for k in found)
            raise InvalidInput(f"columns {places} of {self.path} are both named {name}; give the position instead")
        if found:
            return found[0]
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        hint = suggestion(name, self.names) if self.named else "; if its first row holds names, use --header"
        raise InvalidInput(f"{self.path} has no column {name!r}, only {', '.join(filter(None, self.names))}{hint}")

    def choose(self, names: Sequence[str], count: int, taken: Sequence[int]) -> list[int]:
        """The `count` columns of an observation: those named, or else the only numeric ones."""
        pieces = [piece for name in names for piece in ([name] if name in self.names else name.split(","))]
        choices = [k for k in self._numeric if k not in taken]
        chosen = [self.find(piece) for piece in pieces] or choices
        if len(chosen) != count or len(set(chosen)) < count:
            listed = ", ".join(self.names[k] or str(k + 1) for k in choices)
            wish = "one column" if count == 1 else f"{count} different columns"
            cause = f"choose with --column among {listed}" if choices else "none holds plain numbers, with no units"
            cause += "" if self.named or self.separator != "," else "; for decimal commas use --decimal ,"
            raise InvalidInput(f"this family needs {wish} of {self.path}: {cause}")
        return chosen

    def groups(self, index: int | None) -> dict[str | None, Array]:
        """The rows for each value of a column, in order of first appearance."""
        if index is None:
            return {None: self.rows}
        labels = self._text[index].iloc[self.rows].str.strip()
        return {label: self.rows[at] for label, at in labels.groupby(labels, sort=False).indices.items()}

    def records(self, columns: Sequence[int], weights: int | None, rows: Array) -> Records:
        def place(row: int) -> str:
            return f"{self.path}, row {np.searchsorted(self.rows, rows[row]) + 1} (line {self.start + rows[row] + 1})"

        counts = None if weights is None else self._column(weights, rows)
        return Records(tuple(self._column(index, rows) for index in columns), counts, place)

    def _decimal(self, index: int) -> str:
        """A mark that could as well group thousands, wherever it appears in the column, is not guessed at."""
        cells = self._head(index)
        mark = self.dialect.decimal or ("," if any("," in c and _NUMBER.fullmatch(c) for c in cells) else ".")
        marked = [cell for cell in cells if mark in cell]
        unsure = not self.dialect.decimal and (mark == "," or (self.separator == ";" and len(self.names) > 1))
        if unsure and marked and all(map(_GROUPED[mark].fullmatch, marked)):
            raise InvalidInput(
                f"{self.path}, column {self.names[index]}: in {marked[0]} the {mark!r} may be a decimal mark or group "
                f"thousands; use --decimal {mark} for the first, or save the file without grouping"
            )
        return mark

    def _column(self, index: int, rows: Array) -> Column:
        mark, doubles = self._decimal(index), None
        if self._doubles is not None and self._mark == mark and self._doubles[index].dtype.kind in "iuf":
            doubles = self._doubles[index].to_numpy(float)
            doubles = doubles if len(rows) == len(doubles) else doubles[rows]

        def read(cell: str) -> sp.Expr | None:
            text = cell.strip()
            if text not in MISSING and (not _NUMBER.fullmatch(text) or {".": ",", ",": "."}[mark] in text):
                hint = f" with the decimal mark {mark!r} (see --decimal)" if re.search(r"\d[.,]\d", text) else ""
                if text == next(iter(self._head(index)), None) and not hint:
                    hint = f"; if this line is the header, below a title, use --skip {self.start}"
                raise InvalidInput(f"{text[:40]!r} in column {self.names[index]} is not a plain number{hint}")
            return read_cell(text.replace(",", ".").replace("−", "-"))

        return Column(len(rows), doubles, cache(lambda: self._text[index].to_numpy()[rows]), read)


def _has_row_names(lines: list[str], rows: list[list[str]]) -> bool:
    """R's write.table quotes the names of columns and rows, and leaves the column of row names out of the header."""
    header, first = [row for row in rows if row][:2]
    quoted = all(line.lstrip().startswith('"') for line, row in zip(lines, rows, strict=True) if row)
    # A quoted title above a header looks much the same.
    titled = len(header) == 1 and not first[0].isdecimal()
    values = any(_NUMBER.fullmatch(cell) or cell == "NA" for cell in first)
    return quoted and lines[0].count('"') >= 2 * len(header) and values and not titled


def _split(lines: list[str], separator: str) -> list[list[str]]:
    """One row for each line."""
    if separator == r"\s+":
        lines, separator = [line.replace("\t", " ").strip() for line in lines], " "
    rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines)
    return [[cell.strip() for cell in row] for row in rows]
