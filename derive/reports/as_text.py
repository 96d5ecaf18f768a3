"""Documents as text for a terminal."""

import textwrap
from typing import Any

import sympy as sp

from derive.reports.document import Document, Equations, Heading, Marked, Paragraph, Sentence, Table
from derive.reports.layout import EquationLine, lay_out
from derive.symbolic.symbols import N

WIDTH = 100


def render(document: Document) -> str:
    chunks = []
    for block in document:
        if isinstance(block, Heading):
            chunks.append(f"\n{block.text}\n{'-' * min(len(block.text), WIDTH)}")
        elif isinstance(block, Paragraph | Sentence):
            chunks.append(textwrap.fill(plain(block), WIDTH, break_long_words=False, break_on_hyphens=False))
        else:
            chunks.append(_table(block) if isinstance(block, Table) else _equations(block))
    return "\n".join(chunks).lstrip("\n")


def _table(table: Table) -> str:
    rows = [[plain(cell) for cell in row] for row in ([table.header] if table.header else []) + list(table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def plain(part: Any) -> str:
    """A paragraph, a cell or a label, on one line."""
    if isinstance(part, Paragraph | Sentence):
        return part.text if isinstance(part, Paragraph) else "".join(map(plain, part.parts))
    if isinstance(part, Marked):
        return f"{part.quantity}~" if part.kind == "estimate" else f"{part.kind}({part.quantity})"
    return part[0] if isinstance(part, tuple) else str(part)


def _equations(block: Equations) -> str:
    layout = lay_out(block)
    n = sp.Symbol("N_obs") if layout.clash else block.n

    def show(expression: Any) -> str:
        return str(expression.xreplace({N: n}) if layout.clash else expression)

    def line(entry: EquationLine, indent: str) -> str:
        pieces = [show(entry.terms[0])] if entry.terms[0] != 0 or not entry.series else []
        for k, term in enumerate(entry.terms[1:], 1):
            if term != 0:
                sign, size = ("-", -term) if term.could_extract_minus_sign() and not term.is_Add else ("+", term)
                pieces.append(f"{sign} {show(size / block.n**k)}" if size != 1 else f"{sign} 1/{n**k}")
        pieces += [f"+ O(1/{n ** len(entry.terms)})"] if entry.series else []
        text = f"{plain(entry.label)} = {' '.join(pieces).removeprefix('+ ')}"
        options: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
        return textwrap.fill(text, WIDTH, initial_indent=indent, subsequent_indent=indent + "    ", **options)

    lines = [line(entry, "  ") for entry in layout.lines]
    lines += ["  where", *(line(entry, "    ") for entry in layout.definitions)] if layout.definitions else []
    lines += [f"  {'and' if k else 'for'} {show(condition)}" for k, condition in enumerate(layout.conditions)]
    return "\n".join(lines)
