"""Which of the first records of a file is the header, and where the data start."""

import re
from collections import Counter
from collections.abc import Sequence

from derive.data.cells import is_number, may_be_value, shape
from derive.data.columns import MISSING
from derive.data.delimited import Delimited, typical
from derive.errors import InvalidInput


class Header:
    """`names` are positions if the table is not `named`. `body` holds the first rows, from the record `start` on."""

    def __init__(self, source: Delimited, wanted: Sequence[str]) -> None:
        """`wanted` are names that the header is expected to hold."""
        self.source, dialect = source, source.dialect
        rows = [[cell.strip() for cell in row] if "".join(row).strip() else [] for row in source.head]
        if not (filled := [k for k, row in enumerate(rows) if row]):
            raise InvalidInput(f"{source.path} holds no data")
        self.hint = ""
        if {len(rows[k]) for k in filled[1:]} == {len(rows[filled[0]]) + 1}:
            if self._has_row_names(rows[filled[0]], rows[filled[1]]):
                rows[filled[0]].insert(0, "")
            else:
                self.hint = ". The first line is one field short: if the rows start with row names, name that column"
        top = filled[0] if dialect.skip is not None else _top(rows, filled, wanted)
        self.named = dialect.header or not all(is_number(cell) or cell in MISSING for cell in rows[top])
        self.start = top + self.named
        self.names = [" ".join(name.split()) if self.named else str(k + 1) for k, name in enumerate(rows[top])]
        self.body = [row for row in rows[self.start :] if row]
        if not self.body:
            raise InvalidInput(f"{source.path} has a header but no data")
        self._require_titles(rows, top)
        if self.named and not dialect.header and not set(wanted) & set(self.names):
            self._require_names(top)

    def _refusal(self, record: int, cause: str) -> InvalidInput:
        return InvalidInput(f"{self.source.path}, line {self._line(record)}: {cause}{self.hint}")

    def _line(self, record: int) -> int:
        return self.source.line(self.source.head[:record])

    def column(self, index: int) -> list[str]:
        return [row[index] for row in self.body if len(row) > index and row[index] not in MISSING]

    def _has_row_names(self, header: list[str], first: list[str]) -> bool:
        """R's write.table quotes the names of columns and rows, and leaves the row names out of the header."""
        titled = len(header) == 1 and not first[0].isdecimal()  # a quoted title above a header looks much the same
        values = any(is_number(cell) or cell == "NA" for cell in first)
        return values and not titled and self.source.quotes_names(len(header))

    def _require_titles(self, rows: list[list[str]], top: int) -> None:
        """What stands above the table is left out, so it must not be data."""
        skip = f"--skip {self._line(top) - 1}"
        if not self.named and any(rows[:top]):
            raise self._refusal(
                top, "there are more fields than in the line above. For decimal commas use --decimal , and for a title "
                f"with no header use {skip}",
            )  # fmt: skip
        shapes = {tuple(map(shape, row)) for row in self.body if any(map(is_number, row))}
        for k, row in enumerate(rows[:top]):
            if tuple(map(shape, row)) in shapes:
                cause = f"this looks like data, above the header on line {self._line(top)}. If it is a title use {skip}"
                raise self._refusal(k, cause)

    def _require_names(self, top: int) -> None:
        """A first row with an odd value, such as 6+, is not made a header by that."""
        columns = [(name, self.column(k)) for k, name in enumerate(self.names) if name]
        above_numbers = [name for name, cells in columns if any(map(is_number, cells))]
        doubtful = [name for name in above_numbers if is_number(name)]
        if all(may_be_value(name) or name in MISSING for name in above_numbers):
            doubtful = sorted(above_numbers, key=is_number)
        elif len(above_numbers) == 1:  # a word in the place of a value, beside a date or a code like those below it
            coded = any({_stem(cell) for cell in cells} == {_stem(name)} != {name} for name, cells in columns)
            doubtful = above_numbers * coded
        if doubtful:
            raise self._refusal(
                top, f"cannot tell whether {doubtful[0]} is a name or a value. If the line is a header use --header, "
                f"if it is a title use --skip {self._line(top + 1) - 1}, and if it is data add a header",
            )  # fmt: skip


def _stem(cell: str) -> str:
    return re.sub(r"\d+", "#", cell)


def _top(rows: list[list[str]], filled: list[int], wanted: Sequence[str]) -> int:
    """The first row of the table proper. A title has fewer fields, and lacks the names asked for."""
    for k in filled:
        if any(" ".join(cell.split()) in wanted for cell in rows[k]):
            return k
    widths = Counter(max(i for i, cell in enumerate(row) if cell) for row in typical([rows[k] for k in filled]))
    last = widths.most_common(1)[0][0]
    return next(k for k in filled if any(rows[k][last:]) or any(map(is_number, rows[k])))
