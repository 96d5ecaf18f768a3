"""Documents as LaTeX, and as Markdown with LaTeX for the mathematics."""

import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import sympy as sp

from derive.reports import tex
from derive.reports.as_text import plain
from derive.reports.document import (
    Document,
    Entry,
    Equations,
    Heading,
    Label,
    Marked,
    Own,
    Paragraph,
    Sentence,
    Table,
    is_series,
)
from derive.reports.sentences import listed, say
from derive.symbolic.printing import ordered_terms
from derive.symbolic.shared_parts import symbols_in

_PREAMBLE = r"""\documentclass[a4paper]{article}
\usepackage[margin=23mm]{geometry}
\usepackage{amsmath,longtable}
\allowdisplaybreaks
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\let\section\subsection
\sloppy
"""
_LABEL, _MARGIN = 9, 22  # of a line's width: what a left side takes, and what is kept free beside one term
_INLINE = 45  # definitions up to this width stay in the running text
_KEPT = 14  # rows; a longer table may break across pages
_PAGE = 92  # characters across a table
_NUMBER = re.compile(r"(-?(?:[0-9]+\.?[0-9]*|inf))(?:e\+?(-?)0*([0-9]+))?")


def standalone(title: str, document: Document) -> str:
    head = f"\\begin{{document}}\n\\begin{{center}}\\Large {tex.escape(title)}\\end{{center}}\n"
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
        elif isinstance(block, Equations):  # a display continues its sentence
            chunks = _equations(block, "\\begin{align*}\n", "\n\\end{align*}")
            text += "".join(
                "\n" + (chunk if isinstance(chunk, str) else _inline(chunk, tex.escape)) for chunk in chunks
            )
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
        elif isinstance(block, Equations):
            found = _equations(block, "$$\n\\begin{aligned}\n", "\n\\end{aligned}\n$$")
            chunks += [chunk if isinstance(chunk, str) else _inline(chunk, text) for chunk in found]
    return "\n\n".join(chunks)


def render_display(document: Document) -> str:
    """One displayed formula, for a notebook that shows LaTeX but no Markdown."""

    def words(part: Any) -> str:
        if isinstance(part, Sentence):
            return "".join(map(words, part.parts))
        if isinstance(part, Paragraph | str):
            return (
                written[1:-1]
                if re.fullmatch(r"\$[^$]+\$", written := _cell(plain(part), tex.words))
                else tex.words(plain(part))
            )
        return f"{{{_label(part)}}}"

    lines = []
    for block in document:
        if isinstance(block, Equations):
            chunks = _equations(block, "\\begin{aligned}\n", "\n\\end{aligned}")
            lines += [chunk if isinstance(chunk, str) else words(chunk) for chunk in chunks]
        elif isinstance(block, Table):
            rows = " \\\\\n".join(" & ".join(map(words, row)) for row in _all_rows(block))
            lines.append(f"\\begin{{array}}{{{'l' * len(block.rows[0])}}}\n{rows}\n\\end{{array}}")
        elif isinstance(block, Sentence):
            lines.append(words(block))
        elif isinstance(block, Heading | Paragraph):
            lines += map(words, textwrap.wrap(block.text, _PAGE))
    return "$$\\begin{array}{l}\n" + " \\\\\n".join(lines) + "\n\\end{array}$$"


def _inline(part: Any, escape: Callable[[str], str]) -> str:
    if isinstance(part, Sentence):
        return re.sub(r"(?<!\\)\$\$", " ", "".join(_cell(piece, escape) for piece in part.parts))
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
        [rf"\renewcommand{{\arraystretch}}{{1.15}}\begin{{{kind}}}{{{columns}}}", *lines, rf"\end{{{kind}}}"]
    )
    # An uncaptioned longtable would still use up one of the paper's table numbers.
    return f"{{{body}}}\\addtocounter{{table}}{{-1}}" if long else f"\\begin{{center}}\n{body}\n\\end{{center}}"


def _label(label: Label) -> str:
    if isinstance(label, Marked):
        if label.kind in ("estimate", "mle"):
            return tex.latex(label.quantity, symbols_in(label.quantity), "hat" if label.kind == "mle" else "tilde")
        return rf"\operatorname{{\text{{{label.kind}}}}}\left({tex.latex(label.quantity)}\right)"
    if isinstance(label, Entry):
        index = label.written or "-1" * label.upper
        return label.letter.latex + f"{'^' if label.upper else '_'}{{{index}}}" * bool(index)
    return label.latex if isinstance(label, Own) else tex.latex(label)


Piece = tuple[str, float]  # what stays on one line, and its width


class _Lines:
    """The equations of one block, broken to the width of the page."""

    def __init__(self, block: Equations) -> None:
        self.block, self.width = block, tex.Widths()

    def show(self, expression: sp.Basic) -> str:
        return tex.latex(expression, self.block.hats, self.block.accent)

    def clause(self, relation: sp.Basic) -> Own:
        sides = [
            tex.in_line(side, self.block.hats, self.block.accent) for side in relation.args if relation.is_Relational
        ]
        strict = sides and all(sides) and relation.rel_op in "<>"
        return Own("", f" {relation.rel_op} ".join(map(str, sides)) if strict else self.show(relation))

    def _term(self, term: sp.Expr, outermost: bool = True) -> list[Piece]:
        sign, size = ("-", -term) if term.could_extract_minus_sign() and not term.is_Add else ("+", term)
        total = tex.breakable(size, self.width) if outermost else None
        tall = total is not None and any(not sp.denom(each).is_number for each in total.args) and sp.denom(size) != 1
        if total is None or (self.width(size) <= tex.LINE - _MARGIN and not tall):
            written = self.show(size)
            return [
                (f"{sign} \\left({written}\\right)" if size.is_Add else f"{sign} {written}", self.width(size) + 2.2)
            ]
        outside = sp.Mul(*[factor for factor in size.args if factor != total])
        (first, used), *rest = self._sum(total, outermost=False)
        lead = f"{sign} {self.show(outside) if outside != 1 else ''}\\biggl[{first.removeprefix('+ ')}"
        *pieces, (last, width) = [(lead, used + self.width(outside) + 2), *rest]
        return [*pieces, (last + r"\biggr]", width + 1)]

    def _sum(self, value: sp.Expr, outermost: bool = True) -> list[Piece]:
        return [piece for term in ordered_terms(value) for piece in self._term(term, outermost)]

    def _pieces(self, value: Any) -> list[Piece]:
        if not is_series(value):
            return self._sum(sp.sympify(value))
        n, known = self.block.n, self.block.known
        found = [(r"\cdots", 3.0)] if known else self._sum(value[0]) if value[0] != 0 else []
        found += [
            p for k, term in enumerate(value) if k >= max(known, 1) and term != 0 for p in self._term(term / n**k)
        ]
        return [*found, (rf"+ O({tex.name(n.name)}^{{-{len(value)}}})", 9)]

    def line(self, label: str, value: Any) -> Piece:
        text, used, widest = "", 0.0, 0.0
        for piece, size in self._pieces(value):
            if used and used + size > tex.LINE - _LABEL:
                text, used = text + " \\\\\n  &\\quad", 0
            text, used = f"{text} {piece}", used + size
            widest = max(widest, used) if "\n" not in text else tex.LINE
        return f"{label} &={text.removeprefix(' +')}", widest + _LABEL / 2

    def display(self, rows: list[tuple[str, Any]]) -> str:
        """Short equations stand side by side."""
        lines, widths = zip(*(self.line(*row) for row in rows), strict=True)
        fitting = [k for k in range(1, 5) if sum(max(widths[c::k], default=0) + 3 for c in range(k)) <= tex.LINE] or [1]
        across = min(fitting, key=lambda k: -(-len(lines) // k))
        return " \\\\\n".join(" & ".join(lines[k : k + across]) for k in range(0, len(lines), across))


def _equations(block: Equations, opening: str, closing: str) -> Iterator[str | Sentence]:
    """Displays, and the words between and after them."""
    lines = _Lines(block)
    yield opening + lines.display([(_label(label), value) for label, value in block.rows]) + closing
    where = [(lines.show(name), value) for name, value in block.where or ()]
    clauses = [block.ranges] if block.ranges else []
    inline = [(name, tex.in_line(value, block.hats, block.accent)) for name, value in where]
    if (
        where
        and all(value for _, value in inline)
        and sum(lines.width(value) + _LABEL for _, value in where) <= _INLINE
    ):
        clauses.append(say("where @", listed((Own("", f"{name} = {value}") for name, value in inline), " and ")))
    elif where:
        yield Sentence(listed([*clauses, "where"]))
        yield opening + lines.display(where) + closing
        clauses = []
    if block.clauses:
        clauses.append(say("for @", listed(map(lines.clause, block.clauses), " and ")))
    if clauses := clauses + ([block.provided] if block.provided else []):
        yield say("@.", listed(clauses))
