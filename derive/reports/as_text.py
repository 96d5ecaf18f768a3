"""Finished documents as text: mathematics for a terminal, or sympy's syntax for Python's prompt."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

import sympy as sp

from derive.reports.document import (
    Document,
    Entry,
    Equations,
    Heading,
    Marked,
    Own,
    Paragraph,
    Sentence,
    Table,
    is_series,
)
from derive.symbolic.printing import lowered, mathematics, raised
from derive.symbolic.shared_parts import symbols_in

WIDTH = 100
_TIED = "\ue000"  # a space at which no line breaks


def render(document: Document, python: bool = False) -> str:
    chunks, indent = [], ""
    for block in document:
        if isinstance(block, Heading):
            indent = "  " * (block.level > 1)
            chunks.append(f"\n{block.text}" + f"\n{'-' * min(len(block.text), WIDTH)}" * (not indent))
        elif isinstance(block, Paragraph | Sentence):
            chunks.append(_filled(plain(block, python), indent, indent))
        elif isinstance(block, Table):
            chunks.append(_table(block, python))
        elif isinstance(block, Equations):
            chunks.append(_equations(block, python, indent + "  "))
    return "\n".join(chunks).lstrip("\n")


def _filled(text: str, first: str, later: str) -> str:
    options: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
    return textwrap.fill(text, WIDTH, initial_indent=first, subsequent_indent=later, **options).replace(_TIED, " ")


def _broken(text: str, first: int, later: int) -> Iterator[str]:
    """Into lines of these widths, before a sign that stands within as few brackets as can be."""
    while _columns(text) > first:
        signs = [match.start() for match in re.finditer(r" [-+−] ", text)]
        fitting = [k for k in signs if first // 3 < _columns(text[:k]) <= first] or [
            k for k in signs if k > first // 3
        ][:1]
        if not fitting:
            break
        end = min(reversed(fitting), key=lambda k: text.count("(", 0, k) - text.count(")", 0, k))
        yield text[:end]
        text, first = text[end + 1 :], later
    yield text


def _table(table: Table, python: bool) -> str:
    rows = [
        [plain(cell, python) for cell in row] for row in ([table.header] if table.header else []) + list(table.rows)
    ]
    widths = [max(map(_columns, column)) for column in zip(*rows, strict=True)]
    padded = [[cell + " " * (width - _columns(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows]
    return "\n".join("  " + "  ".join(row).rstrip() for row in padded)


def _columns(text: str) -> int:
    return len(re.sub("[\u0300-\u036f]", "", text))


def plain(part: Any, python: bool = False) -> str:
    """A paragraph, a cell or a label, on one line."""
    if isinstance(part, Sentence):
        return "".join(plain(piece, python) for piece in part.parts)
    if isinstance(part, Paragraph | Own):
        return part.text
    if isinstance(part, Entry):
        return (
            part.letter.text
            + (raised if part.upper else lowered)(part.written)
            + "⁻¹" * (part.upper and not part.written)
        )
    if isinstance(part, Marked) and part.kind not in ("estimate", "mle"):
        return f"{part.kind}({plain(part.quantity, python)})"
    if isinstance(part, Marked):
        if python:
            return f"{part.quantity}~" if part.kind == "estimate" else f"mle({part.quantity})"
        return mathematics(part.quantity, symbols_in(part.quantity), "tilde" if part.kind == "estimate" else "hat")
    return mathematics(part) if isinstance(part, sp.Basic) and not python else str(part)


def _equations(block: Equations, python: bool, indent: str) -> str:
    minus = "-" if python else "−"

    def show(expression: sp.Basic) -> str:
        return str(expression) if python else mathematics(expression, block.hats if block.accent == "tilde" else ())

    def series(terms: Any) -> str:
        pieces = ["…"] if block.known else [show(terms[0])] if terms[0] != 0 else []
        for k, term in enumerate(terms):
            if k >= max(block.known, 1) and term != 0:
                sign, size = (minus, -term) if term.could_extract_minus_sign() and not term.is_Add else ("+", term)
                pieces.append(f"{sign} {show(size / block.n**k) if size != 1 else '1/' + show(block.n**k)}")
        return " ".join([*pieces, f"+ O(1/{show(block.n ** len(terms))})"]).removeprefix("+ ")

    def line(label: str, value: Any, lead: str = "") -> str:
        text = f"{lead}{label} = {series(value) if is_series(value) else show(sp.sympify(value))}"
        return f"\n{indent}{' ' * (len(lead) + 4)}".join(_broken(indent + text, WIDTH, WIDTH - len(indent + lead) - 4))

    lines = [line(plain(label, python), value) for label, value in block.rows]
    lines += [indent + plain(block.ranges, python)] if block.ranges else []
    lines += [line(show(name), value, "      " if k else "where ") for k, (name, value) in enumerate(block.where or ())]
    clauses = list(map(show, block.clauses))
    if clauses:
        lines.append(
            _filled("for " + " and ".join(c.replace(" ", _TIED) if len(c) < 40 else c for c in clauses), indent, indent)
        )
    lines += [_filled(plain(block.provided, python), indent, indent)] if block.provided else []
    return "\n".join(lines)
