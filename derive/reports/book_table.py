"""A code book as a table, with what is known about it."""

import math
from typing import Any

import mpmath
import numpy as np
import sympy as sp

from derive.certainty import Certainty
from derive.coding.smml.record import GAIN, VERDICTS, Record
from derive.reports.document import Document, Heading, Own, Paragraph, Sentence, Table, number

_SHOWN, _LEAST = 8, 3


def _text(value: Any, digits: int) -> str:
    return number(value if hasattr(value, "_mpf_") else mpmath.mp.make_mpf(mpmath.libmp.from_float(value)), digits)


def _within(value: Any, error: float, most: int) -> str:
    """Only the digits that the error leaves certain."""
    if not error or (not value and error < GAIN):
        return _text(value, most)
    certain = math.log10(abs(value) / error) if value and error < math.inf else 0
    return _text(value, min(most, int(certain + 0.3))) if certain >= 1 else f"{float(value):.3g} ± {error:.1g}"


def _resolved(value: Any, error: float, most: int) -> str:
    """A value that cannot be told from zero shows as zero."""
    return "0" if abs(value) <= 10 * error else _within(value, error, most)


def book_document(record: Record) -> Document:
    count = len(record.q)
    digits = record.digits if record.precise else max(_LEAST, min(record.digits, _SHOWN))
    most = record.digits if record.precise else 13
    errors = np.zeros(record.standard.shape) if record.resolution is None else record.resolution
    header = [Own("q", "q"), *map(sp.Symbol, record.names)]
    rows = [
        [_text(q, digits), *(_resolved(value, error, digits) for value, error in zip(row, doubts, strict=True))]
        for q, row, doubts in zip(record.q, record.standard, errors, strict=True)
    ]
    if record.firsts:
        lasts = [*(first - 1 for first in record.firsts[1:]), "∞" if record.last is None else record.last]
        header, places = ["sum", *header], [f"{a} to {b}" for a, b in zip(record.firsts, lasts, strict=True)]
    elif record.cuts is not None:
        widths = 0 * errors[:, 0] if record.precise else 10.0**-record.digits * np.append(0, np.diff(record.eta[:, 0]))
        doubts = widths * (record.digits >= _LEAST)
        header = ["mean from", *header]
        places = [_resolved(cut, doubt, digits) for cut, doubt in zip(record.cuts[:-1], doubts, strict=True)]
    else:
        header, places = ["region", *header], list(map(str, range(count)))
    facts: list[list[Any]] = [
        [Sentence(["length ", Own("I₁", "I_1")]), _within(record.length, record.length_error, most) + " nats"],
        [
            Sentence(["excess ", Own("I₁ − I₀", "I_1 - I_0")]),
            _within(record.excess, record.excess_error, most) + " nats",
        ],
        [
            "method",
            f"{record.method}{f', {record.steps} steps' if record.steps else ''}; marginal by {record.marginal}",
        ],
        ["certainty", str(record.certainty)],
        ["largest residual", f"{record.residuals.max():.1e}"],
    ]
    facts += [] if record.curvature is None else [["least eigenvalue", f"{record.curvature:.2e}"]]
    facts += [] if record.tail_error is None else [["tail error", f"at most {record.tail_error:.1e} nats"]]
    verdict = f"This is {VERDICTS[record.optimality].format('proved ' * (record.certainty is Certainty.PROVED))}."
    if record.digits < _LEAST and not record.precise:
        verdict += f" The table describes this book; only {record.digits} digits of the optimum's are certain."
    title = f"SMML code book for {record.family}, prior {record.prior}"
    return [
        Heading(f"{title}: n = {record.n}, {count} region{'s' * (count > 1)}"),
        Table(None, facts),
        Paragraph(" ".join([verdict, *record.notes])),
        Table(header, [[place, *row] for place, row in zip(places, rows, strict=True)]),
    ]
