"""Where an expression can vanish, blow up, kink or stop being real."""

from collections.abc import Iterator, Sequence

import sympy as sp

from derive.symbolic.cumulant_function import Cumulant
from derive.symbolic.field import Field
from derive.symbolic.functions import facts_of
from derive.symbolic.rational_functions import DivisionByZero, TooLarge
from derive.symbolic.shared_parts import Differentiator, holds, parts, symbols_in


def must_be_positive(expression: sp.Expr) -> Iterator[sp.Expr]:
    """What has to be positive for the expression to be real, on the branch that a cumulant function uses."""
    for part in parts(expression):
        if part.is_Pow and not part.exp.is_integer:
            yield part.base
        yield from part.margins() if isinstance(part, Cumulant) else facts_of(part).real_where(*part.args)


def poles(expression: sp.Expr) -> Iterator[sp.Expr]:
    for part in parts(expression):
        yield from [part.base] if part.is_Pow and part.exp.is_negative else facts_of(part).poles(*part.args)


def kinks(expression: sp.Expr) -> Iterator[sp.Expr]:
    """What changes sign where the expression has a corner or a jump."""
    for part in parts(expression):
        yield from [part.lhs - part.rhs] if part.is_Relational else facts_of(part).kinks(*part.args)


def branch_changes(expression: sp.Expr, axes: Sequence[sp.Symbol]) -> Iterator[sp.Expr]:
    """What vanishes wherever a root, an inverse function or a corner can pass from one branch to another."""
    differentiate = Differentiator()
    yield from kinks(expression)
    for part in parts(expression):
        root = part.is_Pow and not part.exp.is_integer
        yield from [part.base] if root else poles(part.args[0]) if isinstance(part, sp.atan) else []
        # The argument turns back at the end of its range, as sin does under asin, and 1 − sin under a root.
        turns = root and part.base.has(sp.sin, sp.cos, sp.cosh)
        if turns or isinstance(part, sp.asin | sp.acos | sp.acosh | sp.LambertW):
            yield from (differentiate(part.args[0], axis) for axis in axes)


def has_branches(*expressions: sp.Expr) -> bool:
    whole = sp.Tuple(*expressions)
    return holds(sp.atan, whole) or any(True for _ in branch_changes(whole, list(symbols_in(whole))[:1]))


def singularities(expression: sp.Expr) -> list[sp.Expr]:
    return [*must_be_positive(expression), *poles(expression), *kinks(expression)]


def factors(field: Field, expressions: list[sp.Expr]) -> list[sp.Expr]:
    """The distinct irreducible factors, above and below, that are not known to keep one sign."""
    found: dict[sp.Expr, None] = {}
    for expression in expressions:
        if not symbols_in(expression):
            continue
        try:
            pieces = [field.expanded(f) for f, _ in field(expression).factors()[1] if not field.signs.of_factor(f)]
        except TooLarge:
            pieces = [expression]
        except DivisionByZero:
            pieces = []
        found |= dict.fromkeys(piece for piece in pieces if symbols_in(piece))
    return list(found)
