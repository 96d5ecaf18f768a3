"""A text file as records. pandas' tokenizer alone says where a field or a record ends, and lines follow from it."""

import re
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from derive.data.columns import MISSING
from derive.errors import InvalidInput
from derive.evaluation.on_arrays import Array

HEAD = 200  # records from which the layout is read
SPACES = r"\s+"
MORE_FIELDS = (
    "there are more fields than the table has columns. For decimal commas use --decimal , for another separator "
    "--separator, for columns lined up with tabs and spaces --separator space, and for a title above the header --skip"
)
_END = "\x03"
_INITIAL = "S1"  # of a field beyond the table's columns, the first byte says enough
# From 3.1 on pandas rounds correctly by default, and deprecates the option.
_ROUNDING: dict[str, Any] = {"float_precision": "round_trip"} if np.lib.NumpyVersion(pd.__version__) < "3.1.0" else {}


@dataclass(frozen=True)
class Dialect:
    """What is None is read off the file."""

    separator: str | None = None
    decimal: str | None = None
    skip: int | None = None
    header: bool = False  # the first row holds names, even if they are numbers
    encoding: str = "utf-8-sig"


class _Feed:
    """The text as pandas gets it. pandas pads a short record unseen, so `end` adds a last field to each line."""

    def __init__(self, stream: TextIO, end: str) -> None:
        self.stream, self.end, self.quoted = stream, end, False
        self.waiting = "\n"  # pandas cuts its first record short where it refuses a later one, so the first is blank

    def __iter__(self) -> Iterator[str]:
        return iter(self.read, "")

    def read(self, size: int = -1) -> str:
        text = self.stream.read(size)
        text += self.stream.readline()
        if "\0" in text:
            raise UnicodeError
        self.quoted = self.quoted or '"' in text
        text += "\n" if text and not text.endswith("\n") else ""
        if self.end:
            text = text.replace("\n", self.end + "\n")
        text, self.waiting = self.waiting + text.removeprefix("\ufeff"), ""
        return text


class _Unsplittable(InvalidInput):
    def __init__(self, message: str, fields: int = 0) -> None:
        super().__init__(message)
        self.fields = fields


class Delimited:
    """A file and one separator. Records are counted from 0, after the lines that the dialect skips."""

    def __init__(self, path: Path, dialect: Dialect, separator: str) -> None:
        self.path, self.dialect, self.separator = path, dialect, separator
        self.gap = " " if separator == SPACES else separator
        self.end, self.quoted = self.gap + _END, False

    def split(self, start: int, fields: int, count: int | None = None, marked: bool = True, **options: Any) -> Any:
        """`count` records from `start` on, padded to `fields`."""
        try:
            with self._open() as stream, warnings.catch_warnings():
                warnings.simplefilter("ignore", pd.errors.DtypeWarning)
                reader = pd.read_csv(
                    feed := _Feed(stream, self.end * marked), sep=self.separator, header=None, names=range(fields),
                    index_col=False, skip_blank_lines=False, skipinitialspace=True, keep_default_na=False,
                    engine="c", iterator=True, **options,
                )  # fmt: skip
                if count is not None:
                    return reader.read(1 + start + count).iloc[1 + start :]
                reader.read(1 + start)  # not skiprows, which has rules of its own for quotes
                frame, self.quoted = reader.read(), feed.quoted
                return frame
        except pd.errors.ParserError as error:
            raise self._explained(str(error), fields) from None

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            if self.path.exists() and not self.path.is_file():
                raise InvalidInput(f"cannot read {self.path}: it is not a regular file")
            with self.path.open(encoding=self.dialect.encoding) as stream:
                deque(islice(stream, self.dialect.skip or 0), 0)
                yield stream
        except OSError as error:
            raise InvalidInput(f"cannot read {self.path}: {error.strerror}") from None
        except UnicodeError:
            raise InvalidInput(
                f"cannot read {self.path}: it is not {self.dialect.encoding.removesuffix('-sig').upper()} text; save "
                "it as CSV UTF-8, or name its encoding with --encoding, such as utf-16 or cp1252"
            ) from None
        except LookupError as error:
            raise InvalidInput(f"cannot read {self.path}: {error}") from None

    def _explained(self, message: str, fields: int) -> InvalidInput:
        """pandas' messages count records, and the user needs lines."""
        if found := re.search(r"in line (\d+), saw (\d+)", message):
            line = self.line(self._first(int(found[1]) - 2, fields))
            return _Unsplittable(f"{self.path}, line {line}: {MORE_FIELDS}", int(found[2]))
        if found := re.search(r"inside string starting at row (\d+)", message):
            line = self.line(self._first(int(found[1]) - 1, fields))
            return _Unsplittable(f"{self.path}, line {line}: a quote opens and is never closed")
        return _Unsplittable(f"cannot read {self.path}: {message}")

    def _first(self, count: int, fields: int) -> list[list[str]]:
        frame = self.split(0, fields, count, dtype=object, na_filter=False, low_memory=False).fillna("")
        rows = [row[: row.index(_END)] if _END in row else row for row in frame.to_numpy().tolist()]
        return [[cell.replace(self.end, "") for cell in row] for row in rows]

    def line(self, above: Sequence[Sequence[str]]) -> int:
        """Where the record after these starts."""
        return (self.dialect.skip or 0) + 1 + len(above) + sum(cell.count("\n") for row in above for cell in row)

    @cached_property
    def head(self) -> list[list[str]]:
        """The first records, each with as many fields as it was written with."""
        fields = 8
        while True:
            try:
                return self._first(HEAD, fields)
            except _Unsplittable as error:
                if not error.fields:
                    raise
                fields = max(2 * fields, error.fields)

    def quotes_names(self, count: int) -> bool:
        """Whether every line opens with a quote, and the first quotes `count` fields."""
        with self._open() as stream:
            lines = [line for line in map(str.strip, islice(stream, HEAD)) if line]
        return all(line.startswith('"') for line in lines) and lines[0].count('"') >= 2 * count


def typical(rows: list[list[str]]) -> list[list[str]]:
    """The later half of the rows with a digit, which leaves out most titles and footnotes."""
    rows = [row for row in rows if re.search(r"\d", "".join(row))] or rows
    return rows[-3:] if len(rows) == 4 else rows[len(rows) // 2 :]  # of two, one odd row would be half


def delimit(path: Path, dialect: Dialect, wanted: Sequence[str]) -> Delimited:
    """With the first separator that cuts most records into several fields, and leaves the `wanted` names whole."""
    if dialect.separator:
        return Delimited(path, dialect, dialect.separator)
    fitting, failure = [], None
    for separator in (*";\t|", *"," * (dialect.decimal != ","), SPACES):  # a comma comes late, as numbers may hold one
        source = Delimited(path, dialect, separator)
        try:
            rows = [row for row in source.head if "".join(row).strip()]
        except _Unsplittable as error:
            failure = failure or error
            continue
        later = typical(rows)
        if 2 * sum(len(row) > 1 for row in later) > len(later):
            cut_in_quotes = any(re.search(r'[,;\t|]"[^"]*$', cell) for row in later for cell in row[:-1])
            named = not wanted or any(cell.strip() in wanted for row in rows for cell in row)
            if named and not cut_in_quotes and separator != SPACES:
                return source
            fitting.append((cut_in_quotes, source))
    if failure and not fitting:
        raise failure
    return min(fitting, key=lambda pair: pair[0])[1] if fitting else Delimited(path, dialect, ";")


class Body:
    """The records from `start` on, as `width` columns. `cells` holds a column of plain numbers as such.

    A record has `exact`ly that many fields, or is `short`, or has more, and is `overfull` if those are not blank.
    """

    def __init__(self, source: Delimited, start: int, width: int, decimal: str) -> None:
        self.source, self.start, self.width, self.decimal = source, start, width, decimal
        self._first_line = source.line(source.head[:start])
        self._marked = width > 1  # a single column has no short record, and is read faster without
        self._fields = max(width, *map(len, source.head)) + self._marked + 1
        spare = range(width, self._fields)
        self.cells = source.split(
            start, self._fields, marked=self._marked, decimal=decimal, dtype=dict.fromkeys(spare, _INITIAL),
            na_values={k: [*MISSING, _END] for k in range(width)}, **_ROUNDING,
        )  # fmt: skip
        self._quoted = source.quoted
        self.short, self.overfull, self.exact = np.zeros((3, len(self.cells)), bool)
        if self._marked:
            self.short[:] = True
        for k in spare:
            initials = np.asarray(self.cells.pop(k), _INITIAL).view(np.uint8)
            if initials.any():
                self.short &= initials != ord(_END)
                self.exact |= k == width and initials == ord(_END)
                self.overfull |= initials > ord(" ")

    @cached_property
    def text(self) -> Array:
        """The same cells as they were typed. This is slow for a long file, so it waits until it is needed."""
        kinds = {k: object if k < self.width else _INITIAL for k in range(self._fields)}
        frame = self.source.split(
            self.start, self._fields, marked=self._marked, dtype=kinds, na_values={k: [_END] for k in range(self.width)}
        )
        text = frame.iloc[:, : self.width].to_numpy(copy=True)
        text[pd.isna(text)] = ""
        return text

    def record(self, row: int) -> list[str]:
        return [cell.replace(self.source.end, "") for cell in self.text[row]]

    @cached_property
    def breaks(self) -> Array:
        """For each line break inside quotes, the row that holds it."""
        rows: list[int] = []
        for k in range(self.width) if self._quoted else ():
            column = np.asarray(self.cells[k]) if self._marked else self.text[:, k]
            if column.dtype == object and "\n" in "".join(cells := list(map(str, column))):
                rows += [row for row, cell in enumerate(cells) for _ in range(cell.count("\n"))]
        return np.sort(np.array(rows, int))

    def line(self, row: int) -> int:
        """Where a row starts."""
        return self._first_line + int(row) + int(np.searchsorted(self.breaks, row))
