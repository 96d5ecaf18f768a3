"""Risks and redundancies as tables."""

from collections.abc import Sequence

from derive.coding.lengths import MixtureRedundancy
from derive.laws.true_parameter import TrueParameter
from derive.laws.weighted_means import NOT_COMPUTED, SIMULATION
from derive.reports.document import Document, Heading, Paragraph, Table
from derive.reports.risk_plot import with_error
from derive.risk.record import Risk


def risk_document(rows: Sequence[Risk]) -> Document:
    document: Document = []
    notes: dict[str, int] = {}
    for truth, n in dict.fromkeys((str(TrueParameter(row.truth, ())), row.n) for row in rows):
        table = []
        for row in (row for row in rows if (str(TrueParameter(row.truth, ())), row.n) == (truth, n)):
            marks = "".join(f" [{notes.setdefault(note, len(notes) + 1)}]" for note in row.notes)
            numbers, method = row.numbers(), row.method
            cells = [
                NOT_COMPUTED if heading in row.not_computed else with_error(value, error, bool(row.samples))
                for heading, (value, error) in numbers.items()
            ]
            if len(row.not_computed) == len(numbers):
                cells = ["–"] * len(cells)
            elif row.samples or row.not_computed:
                method = f"simulation of {row.samples}" if row.samples else "in part"
            table.append([row.estimator, *cells, method + marks])
        document += [Heading(f"N = {n}, {truth}"), Table(["estimator", *rows[0].numbers(), "method"], table)]
    return document + [Paragraph(f"[{k}] {note.removesuffix('.')}.") for note, k in notes.items()]


def redundancy_document(rows: Sequence[MixtureRedundancy]) -> Document:
    document: Document = []
    for title in dict.fromkeys(row.estimator for row in rows):
        table = [
            [
                str(TrueParameter(row.truth, ())), str(row.n),
                *(with_error(value, error, row.method == SIMULATION) for value, error in row.numbers().values()),
                with_error(row.limit, 0, False), row.method,
            ]
            for row in rows
            if row.estimator == title
        ]  # fmt: skip
        header = ["truth", "N", *rows[0].numbers(), "its limit", "method"]
        document += [Heading(f"Redundancy of the {title}, in nats"), Table(header, table)]
    return document
