"""Documents as LaTeX, and as Markdown with LaTeX for the mathematics."""

import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import sympy as sp

from derive.reports import tex
from derive.reports.as_text import plain
from derive.reports.document import Document, Equations, Heading, Label, Marked, Paragraph, Sentence, Table
from derive.reports.layout import EquationLine, lay_out
from derive.symbolic.shared_parts import tree_size

_PREAMBLE = r"""\documentclass[a4paper]{article}
\usepackage[margin=25mm]{geometry}
\usepackage{amsmath,longtable}
\allowdisplaybreaks
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\sloppy
"""
_LINE = 26  # leaves on one line
_KEPT = 14  # rows; a longer table may break across pages
_PAGE = 84  # characters across a table
_NUMBER = re.compile(r"(-?(?:[0-9]+\.?[0-9]*|inf))(?:e\+?(-?)0*([0-9]+))?")


def standalone(title: str, document: Document) -> str:
    head = f"\\title{{{tex.escape(title)}}}\n\\author{{}}\n\\date{{}}\n\\begin{{document}}\n\\maketitle\n"
    return f"{_PREAMBLE}{head}\n{render(document)}\n\n\\end{{document}}\n"


def render(document: Document) -> str:
    text = ""
    for block in document:
        if isinstance(block, Heading):
            text += f"\n\n\\section*{{{tex.escape(block.text)}}}"
        elif isinstance(block, Paragraph | Sentence):
            text += "\n\n" + _inline(block, tex.escape)
        elif isinstance(block, Table):
            text += "".join(f"\n{_table(part)}" for part in _split(block))
        else:  # a display continues its sentence
            text += "\n" + "\n".join(_equations(block, "\\begin{align*}\n", "\n\\end{align*}"))
    return text.lstrip("\n")


def render_markdown(document: Document) -> str:
    def text(words: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$#~])", r"\\\1", words).replace("\n", " ")

    def cell(content: Any) -> str:
        return re.sub(r"(?<!\\)\|", r"\\vert ", _cell(content, text))

    chunks = []
    for block in document:
        if isinstance(block, Heading):
            chunks.append(f"{'#' * (block.level + 1)} {text(block.text)}")
        elif isinstance(block, Paragraph | Sentence):
            chunks.append(_inline(block, text))
        elif isinstance(block, Table):
            header, *rows = (list(map(cell, row)) for row in [block.header or [""] * len(block.rows[0]), *block.rows])
            chunks.append("\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]))
        else:
            chunks += _equations(block, "$$\n\\begin{aligned}\n", "\n\\end{aligned}\n$$")
    return "\n\n".join(chunks)


def render_display(document: Document) -> str:
    """One displayed formula, for a notebook that shows LaTeX but no Markdown."""

    def words(content: str) -> str:
        return content[1:-1] if re.fullmatch(r"\$[^$]+\$", content) else rf"\text{{{content}}}"

    lines = []
    for block in document:
        if isinstance(block, Equations):
            chunks = _equations(block, "\\begin{aligned}\n", "\n\\end{aligned}")
            lines += [chunk if chunk.startswith("\\begin") else words(chunk) for chunk in chunks]
        elif isinstance(block, Table):
            rows = " \\\\\n".join(" & ".join(words(_cell(c, tex.escape)) for c in row) for row in _all_rows(block))
            lines.append(f"\\begin{{array}}{{{'l' * len(block.rows[0])}}}\n{rows}\n\\end{{array}}")
        elif isinstance(block, Sentence):
            lines.append(words(_inline(block, tex.escape)))
        else:
            lines += [words(tex.escape(line)) for line in textwrap.wrap(block.text, _PAGE)]
    return "$$\\begin{array}{l}\n" + " \\\\\n".join(lines) + "\n\\end{array}$$"


def _inline(part: Any, escape: Callable[[str], str]) -> str:
    if isinstance(part, Sentence):
        return "".join(_cell(piece, escape) for piece in part.parts)
    if isinstance(part, Paragraph | str):
        return escape(plain(part))
    return f"${_label(part)}$"


def _cell(cell: Any, escape: Callable[[str], str]) -> str:
    if isinstance(cell, str) and " ± " in cell:
        return escape(" ± ").join(_cell(side, escape) for side in cell.split(" ± "))
    if isinstance(cell, str) and (match := _NUMBER.fullmatch(cell)):
        power = rf" \times 10^{{{match[2]}{match[3]}}}" if match[3] and match[3] != "0" else ""
        return "$" + match[1].replace("inf", r"\infty") + power + "$"
    return _inline(cell, escape)


def _all_rows(table: Table) -> list[Any]:
    return ([table.header] if table.header else []) + list(table.rows)


def _widths(table: Table) -> list[tuple[int, bool]]:
    """Of each column in characters, and whether it is prose that can be broken."""
    columns = [list(map(plain, column)) for column in zip(*_all_rows(table), strict=True)]
    return [(len(longest) + 3, len(longest) > 30 and " " in longest) for longest in (max(c, key=len) for c in columns)]


def _split(table: Table) -> Iterator[Table]:
    """A table too wide for the page continues below, with its first column repeated."""
    widths = [min(width, 24) if prose else width for width, prose in _widths(table)]
    groups = [[0]]
    for k in range(1, len(widths)):
        if len(groups[-1]) > 1 and sum(widths[j] for j in groups[-1]) + widths[k] > _PAGE:
            groups.append([0])
        groups[-1].append(k)
    for group in groups:
        header = [table.header[k] for k in group] if table.header else None
        yield Table(header, [[row[k] for k in group] for row in table.rows])


def _table(table: Table) -> str:
    widths = _widths(table)
    tight, paragraphs = sum(width for width, _ in widths) > _PAGE, sum(prose for _, prose in widths)
    share = (1 - sum(3 if prose else width for width, prose in widths) / _PAGE) / max(paragraphs, 1)
    columns = "".join(rf"p{{{share:.2f}\linewidth}}" if prose and tight else "l" for _, prose in widths)
    lines = [
        " & ".join(
            rf"\raggedright {_cell(cell, tex.escape)}" if prose and tight else _cell(cell, tex.escape)
            for cell, (_, prose) in zip(row, widths, strict=True)
        )
        + r" \tabularnewline"
        for row in _all_rows(table)
    ]
    long = len(lines) > _KEPT
    if table.header:
        lines = [r"\hline", lines[0], r"\hline", *[r"\endhead"] * long, *lines[1:], r"\hline"]
    kind = "longtable" if long else "tabular"
    body = "\n".join(
        [rf"\renewcommand{{\arraystretch}}{{1.3}}\begin{{{kind}}}{{{columns}}}", *lines, rf"\end{{{kind}}}"]
    )
    # An uncaptioned longtable would still use up one of the paper's table numbers.
    return f"{{{body}}}\\addtocounter{{table}}{{-1}}" if long else f"\\[{body}\\vspace{{1ex}}\\]"


def _label(label: Label) -> str:
    if isinstance(label, Marked):
        if label.kind in ("estimate", "mle"):
            return tex.name(label.quantity.name, "hat" if label.kind == "mle" else "tilde")
        return rf"\operatorname{{\text{{{label.kind}}}}}\left({tex.latex(label.quantity)}\right)"
    return label[1] if isinstance(label, tuple) else tex.latex(label)


def _equations(block: Equations, opening: str, closing: str) -> Iterator[str]:
    layout = lay_out(block)
    n = r"N_{\mathrm{obs}}" if layout.clash else tex.name(block.n.name)

    def show(expression: sp.Basic) -> str:
        return tex.latex(expression, block.hats, layout.clash, block.accent)

    def signed(term: sp.Expr) -> tuple[str, sp.Expr]:
        return ("-", -term) if term.could_extract_minus_sign() else ("+", term)

    def summands(value: sp.Expr) -> list[tuple[str, int]]:
        pairs = map(signed, value.as_ordered_terms())
        return [(f"{sign} {show(size)}", tree_size(size) + 1) for sign, size in pairs]

    def pieces(entry: EquationLine) -> list[tuple[str, int]]:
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

    def line(entry: EquationLine, label: Callable[[Any], str]) -> str:
        text, used = "", 0
        for piece, size in pieces(entry):
            if used and used + size > _LINE:
                text, used = text + " \\\\\n  &\\quad", 0
            text, used = f"{text} {piece}", used + size
        return f"{label(entry.label)} &={text.removeprefix(' +')}"

    def display(entries: list[EquationLine], label: Callable[[Any], str]) -> str:
        """Short equations stand side by side."""
        lines = [line(entry, label) for entry in entries]
        roomy = len(lines) < 2 or any(e.series or "\n" in text for e, text in zip(entries, lines, strict=True))
        longest = _PAGE if roomy else max(len(plain(e.label)) + len(str(e.terms[0])) for e in entries)
        across = 3 if longest <= 18 and len(lines) != 4 else 2 if longest <= 32 else 1
        return (
            opening + " \\\\\n".join(" & ".join(lines[k : k + across]) for k in range(0, len(lines), across)) + closing
        )

    yield display(layout.lines, _label)
    if layout.definitions:
        yield "where"
        yield display(layout.definitions, show)
    if layout.conditions:
        yield f"for {' and '.join(f'${show(clause)}$' for clause in layout.conditions)}."
