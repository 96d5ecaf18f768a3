"""The blocks that every display is made of. One renderer turns them into text, another into LaTeX."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import mpmath
import sympy as sp

from derive.symbolic.symbols import N

if TYPE_CHECKING:
    from derive.geometry.frame import Frame


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 1  # 0 for a title, and 2 for a few lines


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
class Legend:
    """The place at which to say what each letter stands for."""


@dataclass(frozen=True)
class Marked:
    """The left side for the "estimate", the "mle", the "bias" or the "mse" of a quantity."""

    quantity: sp.Expr
    kind: str = "estimate"
    tag: str = ""  # in text to paste, this tells one estimator's from another's


@dataclass(frozen=True)
class Entry:
    """The left side for an entry of a vector or of a symmetric tensor. Its rising indices count from 0."""

    letter: Own
    index: tuple[int, ...]
    size: int
    upper: bool = False
    general: tuple[str, ...] = ()  # letters that stand for the first indices

    @property
    def written(self) -> str:
        shown = [self.general[i] if i < len(self.general) else str(i + 1) for i in self.index]
        return ("," if self.size > 9 and not self.general else "").join(shown) * (self.size > 1)


Label: TypeAlias = sp.Expr | Marked | Entry | Own


@dataclass(frozen=True)
class Equations:
    """A right side that is a sequence holds the coefficients of a series in 1/N, of which `known` are left out."""

    rows: Sequence[tuple[Label, Any]]
    hats: Sequence[sp.Symbol] = ()
    condition: sp.Basic = sp.true
    accent: str = "hat"  # on the symbols in `hats`
    provided: Sentence | None = None  # a further condition, in words
    known: int = 0
    frame: "Frame | None" = None  # whose structure suggests the parts to name
    exchangeable: tuple[sp.Symbol, ...] = ()  # the rows follow any permutation of these
    # What is left is set when the document is finished.
    n: sp.Symbol = N
    where: Sequence[tuple[sp.Expr, sp.Expr]] | None = None
    ranges: Sentence | None = None  # of the general indices

    @property
    def clauses(self) -> list[sp.Basic]:
        return sorted(sp.And.make_args(self.condition) - {sp.true}, key=sp.default_sort_key)

    @property
    def expressions(self) -> list[sp.Expr]:
        """Those that are shown."""
        values = [value[self.known :] if is_series(value) else [value] for _, value in self.rows]
        return [*(sp.sympify(term) for terms in values for term in terms), *self.clauses]

    def rewritten(self, new: Callable[[sp.Expr], sp.Expr]) -> "Equations":
        def each(value: Any) -> Any:
            if not is_series(value):
                return new(sp.sympify(value))
            return (*value[: self.known], *(new(sp.sympify(term)) for term in value[self.known :]))

        rows = [(label, each(value)) for label, value in self.rows]
        return replace(self, rows=rows, condition=sp.And(*map(new, self.clauses)))


def is_series(value: Any) -> bool:
    return isinstance(value, list | tuple)


@dataclass(frozen=True)
class Table:
    """A cell is text, an expression, a label or a sentence."""

    header: Sequence[Any] | None
    rows: Sequence[Sequence[Any]]


Document = list[Heading | Paragraph | Sentence | Legend | Equations | Table]


def number(value: mpmath.mpf, digits: int) -> str:
    return (
        str(mpmath.libmp.to_str(value._mpf_, digits, min_fixed=-6, max_fixed=max(digits, 6)))
        .removeprefix("+")
        .removesuffix(".0")
    )
