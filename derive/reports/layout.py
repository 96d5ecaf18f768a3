"""What the renderers share: a block of equations with its long parts named."""

from dataclasses import replace
from typing import NamedTuple

import sympy as sp

from derive.reports.abbreviate import Glossary, abbreviate
from derive.reports.document import Document, Equations, Label
from derive.symbolic.shared_parts import symbols_in
from derive.symbolic.symbols import N, SampleSize


class EquationLine(NamedTuple):
    label: Label
    terms: list[sp.Expr]  # the coefficients of a series, or the one value
    series: bool


class Layout(NamedTuple):
    lines: list[EquationLine]
    definitions: list[EquationLine]
    conditions: list[sp.Basic]
    clash: bool  # the user has a symbol N besides the sample size


def _flat(block: Equations) -> list[sp.Expr]:
    terms = [term for _, value in block.rows for term in (value if isinstance(value, list | tuple) else [value])]
    clauses = sorted(sp.And.make_args(block.condition) - {sp.true}, key=sp.default_sort_key)
    return [*map(sp.sympify, terms), *clauses]


def _refilled(block: Equations, flat: list[sp.Expr]) -> tuple[list[EquationLine], list[sp.Basic]]:
    terms, lines = iter(flat), []
    for label, value in block.rows:
        series = isinstance(value, list | tuple)
        lines.append(EquationLine(label, [next(terms) for _ in (value if series else [value])], series))
    return lines, list(terms)


def lay_out(block: Equations) -> Layout:
    flat = _flat(block)
    definitions, rewritten = abbreviate(flat) if block.where is None else (list(block.where), flat)
    lines, conditions = _refilled(block, rewritten)
    clash = block.n == N and any(s.name == "N" and not isinstance(s, SampleSize) for s in symbols_in(*flat))
    return Layout(lines, [EquationLine(name, [value], False) for name, value in definitions], conditions, clash)


def with_shared_names(document: Document) -> Document:
    """Each long part is named where it first occurs. The name wears the accent of the parameters in it."""
    glossary = Glossary([term for block in document if isinstance(block, Equations) for term in _flat(block)])

    def shortened(block: Equations) -> Equations:
        definitions, rewritten = glossary(_flat(block))
        lines, conditions = _refilled(block, rewritten)
        rows = [(line.label, line.terms if line.series else line.terms[0]) for line in lines]
        marked = [name for name, part in glossary.meanings.items() if block.hats and symbols_in(part) & {*block.hats}]
        return replace(block, rows=rows, condition=sp.And(*conditions), where=definitions, hats=(*block.hats, *marked))

    return [shortened(block) if isinstance(block, Equations) else block for block in document]
