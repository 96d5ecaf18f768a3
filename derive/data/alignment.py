"""Signs that the records of a text file are not the rows that its author meant."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from derive.data.cells import is_number
from derive.data.delimited import HEAD, MORE_FIELDS, SPACES, Body
from derive.data.header import Header
from derive.evaluation.on_arrays import Array

Faults = Iterator[tuple[int, str]]  # a row, and what is wrong with it


def ragged(body: Body, header: Header, rows: Array) -> Faults:
    if body.overfull.any():
        yield int(body.overfull.argmax()), MORE_FIELDS + header.hint
    if body.source.separator == SPACES and len(short := _short(body, rows)):
        count = sum(map(bool, body.record(short[0])))
        yield short[0], (
            f"only {count} of {body.width} fields are there, and with spaces between fields there "
            "is no telling which is blank. Write NA for a missing value, and quote a name that holds a space"
        )  # fmt: skip


def swallowed(body: Body, columns: Sequence[int]) -> Faults:
    """A stray quote, such as a ditto mark, makes one field of everything up to the next."""
    gap = body.source.gap
    for row in np.unique(body.breaks):
        lines = gap.join(body.record(row)).split("\n")
        pieces = [line.split(None if gap == " " else gap) for line in lines]
        full = [cells for cells in pieces if len(cells) >= body.width]
        if sum(any(is_number(cells[k].strip()) for k in columns) for cells in full) > 1:
            last = body.line(row) + len(lines) - 1
            yield row, f"a quote that closes on line {last} makes one field of several rows; remove or double it"


def cut(body: Body, columns: Sequence[int]) -> Faults:
    """A comma inside a number pushes the rest of its row one field on, unseen if the last was blank."""
    if body.source.separator != "," or not body.exact.any():
        return
    if (longer := ~body.exact & ~body.short).any() and (body.text[body.exact, -1] == "").any():
        for row in np.flatnonzero(longer).tolist():
            cells = body.record(row)
            if cells[-1] and any(re.fullmatch(r"-?\d+,[\d.]+", ",".join(cells[k : k + 2])) for k in columns):
                yield row, MORE_FIELDS


def shifted(body: Body, header: Header, rows: Array, columns: Sequence[int]) -> Faults:
    """Rows that mix separators, so that another reading, as complete, puts another number under the same name."""
    source = body.source
    if source.dialect.separator or source.separator == SPACES or body.width == 1:
        return
    short = _short(body, rows)
    gaps = [r"\t+", r"\s+"] if source.separator == "\t" else []
    for gap in [*gaps, r"[\s;|]+" if body.decimal == "," else r"[\s;|,]+"]:
        names = _pieces(header.names if header.named else header.body[0], gap)
        places = {k: names.index(header.names[k]) for k in columns if header.named and header.names[k] in names}
        if not header.named or len(names) == body.width:
            places = {k: k for k in columns if k < len(names)}
        suspects = [(row, body.record(row)) for row in short]
        if gap in gaps and all(len(_pieces(cells, gap)) == len(names) for cells in header.body):
            suspects[:0] = zip(rows[:HEAD], header.body, strict=False)
        for row, cells in suspects:
            other = _pieces(cells, gap)
            for k, place in places.items() if len(other) == len(names) else ():
                own = "".join(cells[k : k + 1]).strip()
                if is_number(other[place]) and other[place] != own:
                    cure = "--separator tab or --separator space" if gaps else f"--separator '{source.separator}'"
                    yield row, (
                        f"separators are mixed, and {header.names[k]} may be {own or 'blank'} or {other[place]}. Use "
                        f"one separator throughout, or name it with {cure}"
                    )  # fmt: skip


def _short(body: Body, rows: Array) -> Array:
    return rows[body.short[rows]] if body.short.any() else rows[:0]


def _pieces(cells: Sequence[str], gap: str) -> list[str]:
    return [piece for cell in cells for piece in re.split(gap, cell.strip()) if piece]
