"""Documents as LaTeX, and as Markdown with LaTeX for the mathematics."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import sympy as sp

from derive.algebra.dag import tree_size
from derive.output import tex
from derive.output.document import Document, Equations, Heading, Label, Marked, Paragraph, Table
from derive.output.layout import Line, lay_out

_PREAMBLE = r"""\documentclass[a4paper]{article}
\usepackage[margin=25mm]{geometry}
\usepackage{amsmath,longtable}
\allowdisplaybreaks
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\sloppy
"""
_LINE = 26  # leaves on one line


def standalone(title: str, document: Document) -> str:
    head = f"\\title{{{tex.escape(title)}}}\n\\author{{}}\n\\date{{}}\n\\begin{{document}}\n\\maketitle\n"
    return f"{_PREAMBLE}{head}\n{render(document)}\n\n\\end{{document}}\n"


def render(document: Document) -> str:
    chunks = []
    for block in document:
        if isinstance(block, Heading):
            chunks.append(f"\\section*{{{tex.escape(block.text)}}}")
        elif isinstance(block, Paragraph):
            chunks.append(tex.escape(block.text))
        elif isinstance(block, Table):
            chunks.append(_table(block))
        else:
            chunks.append("\n".join(_equations(block, "\\begin{align*}\n", "\n\\end{align*}")))
    return "\n\n".join(chunks)


def render_markdown(document: Document) -> str:
    def text(words: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$#~])", r"\\\1", words)

    chunks = []
    for block in document:
        if isinstance(block, Heading | Paragraph):
            chunks.append("## " * isinstance(block, Heading) + text(block.text))
        elif isinstance(block, Table):
            header, *rows = (
                [_cell(cell, text) for cell in row] for row in [block.header or [""] * len(block.rows[0]), *block.rows]
            )
            chunks.append("\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]))
        else:
            chunks += _equations(block, "$$\n\\begin{aligned}\n", "\n\\end{aligned}\n$$")
    return "\n\n".join(chunks)


def _cell(cell: Any, escape: Callable[[str], str]) -> str:
    return escape(cell) if isinstance(cell, str) else f"${tex.latex(cell)}$"


def _table(table: Table) -> str:
    rows = ([table.header] if table.header else []) + list(table.rows)
    lengths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    columns = "".join("l" if length <= 40 else r"p{0.5\linewidth}" for length in lengths)
    lines = [" & ".join(_cell(cell, tex.escape) for cell in row) + r" \\" for row in rows]
    if table.header:
        lines.insert(1, r"\hline")
    return "\n".join([f"\\begin{{longtable}}{{{columns}}}", *lines, r"\end{longtable}"])


def _label(label: Label) -> str:
    if isinstance(label, Marked):
        if label.kind == "estimate":
            return tex.name(label.quantity.name, "tilde")
        return rf"\operatorname{{\text{{{label.kind}}}}}\left({tex.latex(label.quantity)}\right)"
    return label[1] if isinstance(label, tuple) else tex.latex(label)


def _equations(block: Equations, opening: str, closing: str) -> Iterator[str]:
    layout = lay_out(block)
    n = r"N_{\mathrm{obs}}" if layout.clash else "N"

    def show(expression: sp.Basic) -> str:
        return tex.latex(expression, block.hats, layout.clash)

    def signed(term: sp.Expr) -> tuple[str, sp.Expr]:
        return ("-", -term) if term.could_extract_minus_sign() else ("+", term)

    def summands(value: sp.Expr) -> list[tuple[str, int]]:
        pairs = map(signed, value.as_ordered_terms())
        return [(f"{sign} {show(size)}", tree_size(size) + 1) for sign, size in pairs]

    def pieces(entry: Line) -> list[tuple[str, int]]:
        found = summands(entry.terms[0]) if entry.terms[0] != 0 or not entry.series else []
        for k, term in enumerate(entry.terms[1:], 1):
            power = n if k == 1 else f"{n}^{{{k}}}"
            if term.is_Add:
                (first, size), *rest = summands(term)
                found += [(rf"+ \frac{{1}}{{{power}}}\Bigl({first.removeprefix('+ ')}", size + 3), *rest]
                found[-1] = found[-1][0] + r"\Bigr)", found[-1][1]
            elif term != 0:
                sign, size = signed(term)
                top, bottom = sp.fraction(size)
                below = "" if bottom == 1 else rf"\left({show(bottom)}\right)" if bottom.is_Add else show(bottom)
                found.append((rf"{sign} \frac{{{show(top)}}}{{{below}\,{power}}}", tree_size(size) + 2))
        return found + [(rf"+ O\!\left({n}^{{-{len(entry.terms)}}}\right)", 4)] * entry.series

    def line(entry: Line) -> str:
        text, used = "", 0
        for piece, size in pieces(entry):
            if used and used + size > _LINE:
                text, used = text + " \\\\\n  &\\quad", 0
            text, used = f"{text} {piece}", used + size
        return f"{_label(entry.label)} &={text.removeprefix(' +')}"

    yield opening + " \\\\\n".join(map(line, layout.lines)) + closing
    if layout.definitions:
        yield "where"
        yield opening + " \\\\\n".join(map(line, layout.definitions)) + closing
    if layout.conditions:
        yield f"for {' and '.join(f'${show(clause)}$' for clause in layout.conditions)}."
