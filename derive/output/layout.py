"""What the renderers share: a block of equations with its long parts named."""

from typing import NamedTuple

import sympy as sp

from derive.algebra.dag import symbols_in
from derive.algebra.symbols import N, SampleSize
from derive.output.abbreviate import abbreviate
from derive.output.document import Equations, Label


class Line(NamedTuple):
    label: Label
    terms: list[sp.Expr]  # the coefficients of a series, or the one value
    series: bool


class Layout(NamedTuple):
    lines: list[Line]
    definitions: list[Line]
    conditions: list[sp.Basic]
    clash: bool  # the user has a symbol N besides the sample size


def lay_out(block: Equations) -> Layout:
    series = [isinstance(value, list | tuple) for _, value in block.rows]
    groups = [list(value) if is_series else [value] for (_, value), is_series in zip(block.rows, series, strict=True)]
    flat = [sp.sympify(term) for group in groups for term in group]
    flat += [clause for clause in sp.And.make_args(block.condition) if clause != sp.true]
    definitions, rewritten = abbreviate(flat)
    terms = iter(rewritten)
    lines = [
        Line(row[0], [next(terms) for _ in group], s) for row, group, s in zip(block.rows, groups, series, strict=True)
    ]
    clash = any(
        block.n == N and symbol.name == "N" and not isinstance(symbol, SampleSize) for symbol in symbols_in(*flat)
    )
    return Layout(lines, [Line(name, [value], False) for name, value in definitions], list(terms), clash)
