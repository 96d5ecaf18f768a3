"""The tests that generated code makes before it returns a number."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sympy as sp

from derive.codegen.languages import Language
from derive.codegen.rewrites import KnownSigns, stable
from derive.codegen.rounding_errors import Rounding, between, size
from derive.symbolic.shared_parts import symbols_in
from derive.symbolic.symbols import N

DIGITS = 8
_NEAR_ZERO = sp.Float(1e-12)  # of its scale: the error allowed to a value that can be zero


class GuardedFormula(NamedTuple):
    arguments: Sequence[sp.Symbol]
    possible: Mapping[sp.Expr, bool]  # each is positive for possible arguments, or where marked may be zero
    margins: Sequence[sp.Expr]  # the values exist where all are positive
    values: Sequence[sp.Expr]
    variances: Sequence[sp.Expr | None]  # of one observation, for the values that can be zero


class either(sp.Function):
    """Whether a test holds, or failing that all the others, which are not evaluated until then."""


class Guarded:
    """A formula made ready for doubles. Its values stand if all tests hold: those `before` them, and those `after`."""

    def __init__(self, formula: GuardedFormula, language: Language) -> None:
        constants = symbols_in(*formula.possible, *formula.margins, *formula.values) - {*formula.arguments}
        self.arguments = [*formula.arguments, *sorted((c for c in constants if not c.is_Dummy), key=str)]
        possible = {**formula.possible, **{symbol: False for symbol in self.arguments if symbol.is_positive}}
        self.sign = KnownSigns(possible)
        self.values, margins = stable(formula.values, self.sign), stable(formula.margins, self.sign)
        walls = {stable([m], KnownSigns(()))[0]: closed for m, closed in possible.items() if not m.is_Symbol}
        self.rounding = rounding = Rounding([*walls, *margins, *self.values], self.sign, language)

        self.before = [self._in_range(symbol, possible.get(symbol)) for symbol in self.arguments]
        self.before += [self._inside(wall, closed) for wall, closed in walls.items()]
        exists = [self._inside(margin, closed=False) for margin in margins]
        accurate = [test for pair in zip(self.values, formula.variances, strict=True) for test in self._accurate(*pair)]
        self.after = [test for test in dict.fromkeys([*exists, *rounding.needs, *accurate]) if test not in self.before]

    def _in_range(self, symbol: sp.Symbol, closed: bool | None) -> sp.Basic:
        """`closed` is None for an argument of either sign."""
        limit = 10.0**self.rounding.decades
        inside = between(1 / limit, size(symbol) if closed is None else symbol, limit)
        return inside if closed is False else either(sp.Eq(symbol, 0, evaluate=False), inside)

    def _inside(self, margin: sp.Expr, closed: bool) -> sp.Basic:
        """0.9 and 0.1 leave a third probability of zero. But only a polynomial is sure to be zero on no wide region."""
        error = self.rounding.bound(margin)
        if closed and margin.is_polynomial():
            return sp.Ge(margin, -error, evaluate=False)
        return sp.Gt(margin, error, evaluate=False)

    def _accurate(self, value: sp.Expr, variance: sp.Expr | None) -> list[sp.Basic]:
        if not value.args:
            return []
        finite = sp.Lt(size(value), sp.oo, evaluate=False)
        if (error := self.rounding.bound(value)) == 0:
            return [finite]
        test = sp.Le(error, 10.0**-DIGITS * size(value), evaluate=False)
        if variance is not None and symbols_in(variance) <= {*self.arguments}:
            # A standard error may be vast where the value is nowhere near zero, so the arguments limit it.
            inputs = sp.Add(1, *[size(symbol) for symbol in self.arguments if symbol != N])
            scales = sp.sqrt(size(stable([variance], self.sign)[0])), inputs
            limits = [sp.Mul(_NEAR_ZERO, scale, evaluate=False) for scale in scales]
            test = either(test, *[sp.Le(error, limit, evaluate=False) for limit in limits])
        return [finite, test]
