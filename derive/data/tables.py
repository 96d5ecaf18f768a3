"""The rows and columns of a data file. What could be read in two ways is refused, with its line or its column."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import sympy as sp

from derive.data import alignment
from derive.data.cells import is_number, is_quantity, may_be_value
from derive.data.columns import MISSING, Column, Records, read_cell
from derive.data.delimited import HEAD, Body, Dialect, delimit
from derive.data.header import Header
from derive.data.totals import summary_rows
from derive.errors import InvalidInput, suggestion
from derive.evaluation.on_arrays import Array

_GROUPED = {mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_ROW_LABELS = ("", "rownames", "unnamed: 0")  # what R and pandas call the row numbers that they save
_KEY = re.compile(r"(.*[ _.])?id|#|no\.?|nr\.?|index|row|year|yr|month|week|day|date|jahr|année|año", re.IGNORECASE)


class TableFile:
    """A row is a position among the records below the header. `rows` leaves out blank ones and footnotes."""

    def __init__(self, path: Path, dialect: Dialect, wanted: Sequence[str] = ()) -> None:
        """`wanted` are names that the header is expected to hold."""
        self.path, self.dialect = path, dialect
        wanted = [" ".join(name.split()) for name in wanted if not is_number(name)]
        source = delimit(path, dialect, wanted)
        self.header = Header(source, wanted)
        self.names = self.header.names
        commas = [cell for row in self.header.body for cell in row if "," in cell and is_number(cell)]
        decimal = dialect.decimal or ("." if all(map(_GROUPED[","].fullmatch, commas)) else ",")
        self.body = Body(source, self.header.start, len(self.names), decimal)
        self._written, self._mark = self._filled(), cache(self._decimal)
        self._refuse(alignment.ragged(self.body, self.header, self._written))
        self.rows = self._without_footnotes(self._written)

    def _refuse(self, faults: Iterable[tuple[int, str]]) -> None:
        for row, cause in faults:
            raise InvalidInput(f"{self.path}, line {self.body.line(row)}: {cause}")

    def _filled(self) -> Array:
        blank = np.ones(len(self.body.cells), bool)
        for _, column in sorted(self.body.cells.items(), key=lambda pair: pair[1].dtype.kind == "O"):
            if column.dtype.kind != "O":
                blank &= column.isna().to_numpy()
            elif blank.any():
                blank[blank] = [not isinstance(cell, str) or not cell.strip() for cell in np.asarray(column)[blank]]
        if not blank.any():
            return np.arange(len(blank), dtype=np.int32 if len(blank) < 2**31 else int)
        # NA is a row, and only the text tells it from nothing.
        blank[blank] = [not "".join(row).strip() for row in self.body.text[blank]]
        return np.flatnonzero(~blank)

    def _without_footnotes(self, rows: Array) -> Array:
        """Lines of text alone, below a table whose rows have all their fields. One word is a label with no value."""
        end = len(rows)
        while end > 1 and self.body.short[rows[end - 1]]:
            first, *others = self.body.record(rows[end - 1])
            if any(others) or first.strip().isalnum() or may_be_value(first.strip()):
                break
            end -= 1
        return rows if end == len(rows) or self.body.short[rows[:end]].any() else rows[:end]

    def title(self, index: int) -> str:
        return self.names[index] or str(index + 1)

    def _plain(self, index: int) -> bool:
        """Whether pandas found nothing in a column but numbers and missing values."""
        return self.body.cells[index].dtype.kind in "iuf"

    @cached_property
    def _samples(self) -> dict[int, list[str]]:
        """The first distinct cells of each column that is not plain, however far down they start."""
        columns = {k: self.body.cells[k].dropna() for k in range(len(self.names)) if not self._plain(k)}
        return {k: [str(cell).strip() for cell in column.unique()[:HEAD]] for k, column in columns.items()}

    def _holds_numbers(self, index: int) -> bool:
        return self.body.cells[index].notna().any() if self._plain(index) else any(map(is_number, self._samples[index]))

    def find(self, name: str) -> int:
        """By name, or by position from 1."""
        name = " ".join(name.split())
        found = [k for k, own in enumerate(self.names) if own == name]
        found = found or [k for k, own in enumerate(self.names) if own.casefold() == name.casefold()]
        if len(found) > 1:
            places = " and ".join(str(k + 1) for k in found)
            raise InvalidInput(f"columns {places} of {self.path} are both named {name}; give the position instead")
        if found:
            return found[0]
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        hint = suggestion(name, self.names) if self.header.named else "; if its first row holds names, use --header"
        raise InvalidInput(f"{self.path} has no column {name!r}, only {', '.join(filter(None, self.names))}{hint}")

    def choose(self, names: Sequence[str], count: int, taken: Sequence[int]) -> list[int]:
        """The `count` columns of an observation: those named, or else the only ones that could be meant."""
        pieces = [piece for name in names for piece in ([name] if name in self.names else name.split(","))]
        free = [k for k, name in enumerate(self.names) if k not in taken and name.casefold() not in _ROW_LABELS]
        choices = [k for k in free if self._holds_numbers(k)]
        chosen = [self.find(piece) for piece in pieces] or choices
        if len(chosen) != count or len(set(chosen)) < count:
            wish = "one column" if count == 1 else f"{count} different columns"
            listed = ", ".join(map(self.title, choices))
            cause = f"choose with --column among {listed}" if choices else "none holds plain numbers, with no units"
            if not self.header.named and self.body.source.separator == ",":
                cause += "; for decimal commas use --decimal ,"
            raise InvalidInput(f"this family needs {wish} of {self.path}: {cause}")
        if not pieces:
            self._require_no_rival(chosen, [k for k in free if k not in chosen])
        return chosen

    def _require_no_rival(self, chosen: list[int], others: list[int]) -> None:
        """A column does not become the data because the one that was meant cannot be read."""
        keys = any(_KEY.fullmatch(self.names[k]) for k in chosen) or (chosen[0] == 0 and self._counts_rows(0))
        quantities = [(k, list(filter(is_quantity, self._samples.get(k, [])))) for k in others]
        rivals = [
            (k, cells)
            for k, cells in quantities
            if 2 * len(cells) > len(self._samples.get(k, [])) or re.search("[$€£¥₹%]", "".join(cells))
        ]
        for k, cells in rivals or [(k, self._samples.get(k, [])) for k in reversed(others) if keys]:
            held = f"holds {cells[0][:40]!r}, which is not a plain number" if cells else "is empty"
            listed = ",".join(map(self.title, chosen))
            raise InvalidInput(f"{self.path}: column {self.title(k)} {held}. To fit {listed} instead, use --column")

    def _counts_rows(self, index: int) -> bool:
        """Whether a column goes up by 1 for longer than data would, as years and serial numbers do."""
        values = self._doubles(index, self.rows[:HEAD]) if self._plain(index) else np.empty(0)
        return len(values) > 1 and bool((values[1:] == values[:-1] + 1).all()) and values[-1] > 4

    def require_aligned(self, columns: Sequence[int]) -> None:
        """That no row was swallowed, and no value of these columns came from another."""
        self._refuse(alignment.swallowed(self.body, columns))
        self._refuse(alignment.cut(self.body, columns))
        self._refuse(alignment.shifted(self.body, self.header, self._written, columns))

    def require_no_summary(self, columns: Sequence[int], by: int | None) -> None:
        numbers, labels = [], {}
        for k, column in self.body.cells.items():
            if self._plain(k):
                numbers.append(self._doubles(k, self.rows))
            elif k in columns:
                typed = pd.Series(self.body.text[self.rows, k]).str.replace(",", ".").str.replace("−", "-")
                numbers.append(pd.to_numeric(typed, errors="coerce").to_numpy(float))
            else:
                labels[k] = np.asarray(column.astype(object).fillna("").astype(str), object)[self.rows]
        if found := sorted(summary_rows(numbers, list(labels.values()), labels.get(by)).items()):
            more = ", ".join(f"line {self.body.line(self.rows[row])}" for row, _ in found[1:6])
            more = f" (see also {more}{' and more' * (len(found) > 6)})" if more else ""
            cure = "Remove such rows, or use --all-rows if they are data"
            self._refuse((self.rows[row], f"{why}{more}. {cure}") for row, why in found)

    def groups(self, index: int | None) -> dict[str | None, Array]:
        """The rows for each value of a column, in order of first appearance."""
        if index is None:
            return {None: self.rows}
        labels = pd.Series(self.body.text[self.rows, index]).str.replace(self.body.source.end, "").str.strip()
        return {label: self.rows[at] for label, at in labels.groupby(labels, sort=False).indices.items()}

    def lines(self, rows: Array) -> tuple[int, int]:
        """The first and the last line that these rows take up."""
        return self.body.line(rows[0]), self.body.line(rows[-1] + 1) - 1

    def records(self, columns: Sequence[int], weights: int | None, rows: Array) -> Records:
        def place(row: int) -> str:
            return f"{self.path}, row {np.searchsorted(self.rows, rows[row]) + 1} (line {self.body.line(rows[row])})"

        counts = None if weights is None else self._column(weights, rows)
        return Records(tuple(self._column(index, rows) for index in columns), counts, place)

    def _decimal(self, index: int) -> str:
        """A mark that could as well group thousands, wherever it appears in the column, is not guessed at."""
        if self.dialect.decimal:
            return self.dialect.decimal
        cells, kind = self.header.column(index), self.body.cells[index].dtype.kind
        commas = any("," in cell and is_number(cell) for cell in [*cells, *self._samples.get(index, [])])
        mark = "," if commas else self.body.decimal if kind == "f" else "."
        marked = [cell for cell in cells if mark in cell]
        if kind in "iu" or not all(map(_GROUPED[mark].fullmatch, marked)):
            return mark
        separator = self.body.source.separator
        unsure = "," in (mark, self.body.decimal) or (separator == ";" and len(self.names) > 1)
        if not unsure and separator != "," and (bare := len(cells) - len(marked)):
            # Whoever writes 850 for 850.000 does not write 1.200 for 1.2, nor three decimals in few of the rows.
            unsure = bare > len(marked) or any(cell.endswith("0") for cell in marked)
            unsure &= bool(marked) or (kind == "f" and bool((np.modf(self._doubles(index, self.rows))[0] > 0).any()))
        marked = [cell.strip() for cell in pd.unique(self.body.text[:, index]) if mark in cell] if unsure else []
        if marked and all(map(_GROUPED[mark].fullmatch, marked)):
            raise InvalidInput(
                f"{self.path}, column {self.title(index)}: in {marked[0]} the {mark!r} may be a decimal mark or "
                f"group thousands; use --decimal {mark} for the first, or save the file without grouping"
            )
        return mark

    def _doubles(self, index: int, rows: Array) -> Array:
        doubles = self.body.cells[index].to_numpy(float)
        return doubles if len(rows) == len(doubles) else doubles[rows]

    def _column(self, index: int, rows: Array) -> Column:
        mark = self._mark(index)

        def read(cell: str) -> sp.Expr | None:
            text = cell.replace(self.body.source.end, "").strip()
            if text not in MISSING and (not is_number(text) or {".": ",", ",": "."}[mark] in text):
                hint = f" with the decimal mark {mark!r} (see --decimal)" if is_number(text) else ""
                if re.fullmatch(r"[-+−]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?", text):
                    hint += "; if it groups thousands, save the file without grouping"
                elif [text] == self.header.body[0][index : index + 1] and not may_be_value(text):
                    hint = f"; if this line is the header, below a title, use --skip {self.lines(self.rows)[0] - 1}"
                raise InvalidInput(f"{text[:40]!r} in column {self.title(index)} is not a plain number{hint}")
            return read_cell(text.replace(",", ".").replace("−", "-"))

        doubles = self._doubles(index, rows) if self._plain(index) else None
        return Column(len(rows), doubles, lambda: self.body.text[rows, index], read)
