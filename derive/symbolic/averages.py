"""Means over the observations and expectations under a model, as functions of the parameters.

Each averages derivatives of a log-density ℓ. The observation is hidden inside, and only the parameters show.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import sympy as sp

from derive.symbolic.shared_parts import Differentiator, symbols_in

Index: TypeAlias = tuple[int, ...]


class Stretch(NamedTuple):
    """A part of the support, as the image of a variable that runs over (0, ∞), or over the whole line."""

    variable: sp.Symbol
    x: sp.Expr
    log_density: sp.Expr  # of the variable

    @property
    def bounds(self) -> tuple[sp.Expr | None, None]:
        return sp.S.Zero if self.variable.is_positive else None, None


@dataclass(frozen=True)
class Law:
    """The logarithm of a density in x and some arguments, of which the parameters are the first."""

    x: sp.Symbol
    arguments: tuple[sp.Symbol, ...]
    log_density: sp.Expr
    margins: tuple[sp.Expr, ...] = ()  # the density is zero unless all are positive
    stretches: tuple[Stretch, ...] = ()  # they cover a continuous support
    counts: tuple[sp.Expr | None, sp.Expr | None] | None = None  # the ends of a discrete one
    whole: bool = True  # so that its total is 1
    other: sp.Expr = sp.S.Zero  # a second function, such as the log-density of another member
    positive: tuple[sp.Expr, ...] = field(default=(), compare=False)  # facts about the arguments

    def derivative(self, factor: "Factor") -> sp.Expr:
        return _derivative(self.other if factor.of_other else self.log_density, self.arguments, factor.axes)


class Factor(NamedTuple):
    """A derivative of a law's log-density, or of its other function."""

    axes: Index
    of_other: bool = False


Product: TypeAlias = tuple[Factor, ...]


@lru_cache(maxsize=4096)
def _derivative(function: sp.Expr, arguments: tuple[sp.Symbol, ...], index: Index) -> sp.Expr:
    return Differentiator()(_derivative(function, arguments, index[:-1]), arguments[index[-1]]) if index else function


class Averaged(sp.AtomicExpr):
    """What is averaged. As an atom, it hides the observation."""

    is_commutative = True
    law: Law
    product: Product

    def __new__(cls, law: Law, product: Product) -> "Averaged":
        atom = sp.AtomicExpr.__new__(cls)
        atom.law, atom.product = law, tuple(sorted(Factor(tuple(sorted(f.axes)), f.of_other) for f in product))
        return atom

    def __getnewargs__(self) -> tuple[Law, Product]:
        return self.law, self.product

    def _hashable_content(self) -> tuple[Any, ...]:
        law, ends = self.law, [-sp.oo if end is None else end for end in self.law.counts or ()]
        return self.product, law.log_density, law.other, sp.Tuple(*[s.x for s in law.stretches], *ends, *law.arguments)

    def _sympystr(self, printer: Any) -> str:
        return "*".join("l_" + "".join(str(axis + 1) for axis in factor.axes) for factor in self.product) or "1"


class Observed(sp.AtomicExpr):
    """Observations, where a sufficient statistic would stand. Each set of them is equal only to itself."""

    is_commutative = True
    values: Any
    exact: Any  # None if only doubles are kept

    def _hashable_content(self) -> tuple[int]:
        return (id(self),)

    def _sympystr(self, printer: Any) -> str:
        return "data"


class Average(sp.Function):
    """Average(averaged, *arguments). Those with the same law and arguments are computed together."""

    is_real = True

    @property
    def company(self) -> tuple[Any, ...]:
        return type(self), self.args[0].law, *self.args[1:]

    def table(self, products: tuple[Product, ...]) -> Any:
        """It has `on_balls` and `on_arrays`, which take the arguments and give the average of each product."""
        raise NotImplementedError

    def _of(self, product: Product) -> sp.Expr:
        return self.func(Averaged(self.args[0].law, product), *self.args[1:])


class SampleMean(Average):
    """Of one derivative of ℓ. Its last argument is the observations."""

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        (factor,) = self.args[0].product
        return self._of((Factor((*factor.axes, argindex - 2)),))


class Expectation(Average):
    """Of a product of derivatives of ℓ. Where the law is not whole, it is the integral over the part that it covers."""

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        """∂ E[h] = E[∂h + h ∂ℓ], since a regular density vanishes at any end of its support that moves."""
        law, product, axis = self.args[0].law, self.args[0].product, argindex - 2
        moved = [
            (*product[:k], grown, *product[k + 1 :])
            for k, factor in enumerate(product)
            if law.derivative(grown := factor._replace(axes=tuple(sorted((*factor.axes, axis))))) != 0
        ]
        moved += [(*product, Factor((axis,)))] * (law.arguments[axis] in symbols_in(law.log_density))
        return sp.Add(*map(self._of, moved))

    def _sympystr(self, printer: Any) -> str:
        return f"E[{printer._print(self.args[0])}]({', '.join(map(printer._print, self.args[1:]))})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        scores = " ".join(rf"\ell_{{{''.join(str(axis + 1) for axis in f.axes)}}}" for f in self.args[0].product)
        return rf"\operatorname{{E}}[{scores or 1}]" + (f"^{{{exp}}}" if exp else "")
