"""Where an expression can vanish, blow up, kink or stop being real."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import sympy as sp

from derive.symbolic.cumulant_function import Cumulant
from derive.symbolic.field import Field
from derive.symbolic.rational_functions import DivisionByZero, TooLarge
from derive.symbolic.shared_parts import Differentiator, holds, parts, symbols_in
from derive.symbolic.symbols import zeta_derivative


def must_be_positive(expression: sp.Expr) -> Iterator[sp.Expr]:
    """What has to be positive for the expression to be real, on the branch that a cumulant function uses."""
    for part in parts(expression):
        if isinstance(part, sp.log | sp.loggamma | sp.gamma | sp.beta | sp.lowergamma):
            yield from part.args
        elif part.is_Pow and not part.exp.is_integer:
            yield part.base
        elif isinstance(part, sp.polygamma | sp.besselk | sp.bessely | sp.uppergamma | sp.expint):
            yield part.args[1]
        elif isinstance(part, sp.besseli | sp.besselj) and not part.order.is_integer:
            yield part.argument
        elif isinstance(part, sp.zeta | zeta_derivative):
            s, *shift = part.args[isinstance(part, zeta_derivative) :]
            yield from (s - 1, *shift)
        elif isinstance(part, sp.asin | sp.acos | sp.atanh | sp.erfinv):
            yield from (1 - part.args[0], 1 + part.args[0])
        elif isinstance(part, Cumulant):
            yield from part.margins()
        elif isinstance(part, sp.acosh):
            yield part.args[0] - 1
        elif isinstance(part, sp.factorial):
            yield part.args[0] + 1
        elif isinstance(part, sp.LambertW):
            yield part.args[0] + 1 / sp.E
        elif isinstance(part, sp.polylog | sp.elliptic_k | sp.elliptic_e):
            yield 1 - part.args[-1]
        elif isinstance(part, sp.lerchphi):
            yield from (1 - part.args[0], part.args[2])
        elif isinstance(part, sp.hyper) and len(part.ap) > len(part.bq):
            yield 1 - part.argument


def poles(expression: sp.Expr) -> Iterator[sp.Expr]:
    for part in parts(expression):
        if part.is_Pow and part.exp.is_negative:
            yield part.base
        elif isinstance(part, sp.tan | sp.sec):
            yield sp.cos(part.args[0])
        elif isinstance(part, sp.cot | sp.csc):
            yield sp.sin(part.args[0])
        elif isinstance(part, sp.coth | sp.csch | sp.Ei):
            yield part.args[0]


def kinks(expression: sp.Expr) -> Iterator[sp.Expr]:
    """What changes sign where the expression has a corner or a jump."""
    for part in parts(expression):
        if isinstance(part, sp.Abs | sp.sign | sp.Heaviside | sp.atan2 | sp.acot):
            yield part.args[0]
        elif isinstance(part, sp.Max | sp.Min):
            yield from (first - second for first, second in combinations(part.args, 2))
        elif part.is_Relational:
            yield part.lhs - part.rhs
        elif isinstance(part, sp.floor | sp.ceiling | sp.frac):
            yield sp.sin(sp.pi * part.args[0])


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
