"""The blocks that every display is made of. One renderer turns them into text, another into LaTeX."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import mpmath
import sympy as sp

from derive.symbolic.symbols import N


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 1  # 0 for a title


@dataclass(frozen=True)
class Paragraph:
    text: str


class Own(NamedTuple):
    """Mathematics that derive itself wrote, and that is therefore not escaped."""

    text: str
    latex: str


@dataclass(frozen=True)
class Sentence:
    """A paragraph whose parts are text, expressions or `Own` mathematics."""

    parts: Sequence[Any]


@dataclass(frozen=True)
class Marked:
    """The left side for the "estimate", the "mle", the "bias" or the "mse" of a quantity."""

    quantity: sp.Expr
    kind: str = "estimate"


Label: TypeAlias = sp.Expr | Marked | tuple[str, str]  # a pair is text and LaTeX, both written by derive itself


@dataclass(frozen=True)
class Equations:
    """A right side that is a sequence holds the coefficients of a series in 1/N."""

    rows: Sequence[tuple[Label, Any]]
    hats: Sequence[sp.Symbol] = ()
    condition: sp.Basic = sp.true
    accent: str = "hat"  # on the symbols in `hats`
    n: sp.Symbol = N
    where: Sequence[tuple[sp.Symbol, sp.Expr]] | None = None  # definitions, if the rows are already abbreviated


@dataclass(frozen=True)
class Table:
    """A cell is text, an expression, a label or a sentence."""

    header: Sequence[Any] | None
    rows: Sequence[Sequence[Any]]


Document = list[Heading | Paragraph | Sentence | Equations | Table]


def number(value: mpmath.mpf, digits: int) -> str:
    return (
        str(mpmath.libmp.to_str(value._mpf_, digits, min_fixed=-6, max_fixed=max(digits, 6)))
        .removeprefix("+")
        .removesuffix(".0")
    )
