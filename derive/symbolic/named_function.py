"""A function of one variable that keeps its name through a derivation, as A = I₁/I₀ does in the literature."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import sympy as sp

from derive.symbolic.cumulant_function import Cumulant
from derive.symbolic.field import Field
from derive.symbolic.functions import facts_of
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.shared_parts import Differentiator, parts, substitute, symbols_in

VARIABLE = sp.Symbol("z", real=True)
_ELEMENTARY = (sp.exp, sp.log, sp.functions.elementary.trigonometric.TrigonometricFunction,
               sp.functions.elementary.trigonometric.InverseTrigonometricFunction,
               sp.functions.elementary.hyperbolic.HyperbolicFunction,
               sp.functions.elementary.hyperbolic.InverseHyperbolicFunction)  # fmt: skip
_OWN_DERIVATIVES = (sp.loggamma, sp.polygamma, sp.gamma, sp.beta)  # these already have names
_OWN = sp.Dummy("z", real=True)


class Body(sp.AtomicExpr):
    """What a function is. As an atom, it hides its variable."""

    is_commutative = True
    letter: str
    formula: sp.Expr

    def __new__(cls, letter: str, formula: sp.Expr) -> "Body":
        atom = sp.AtomicExpr.__new__(cls)
        atom.letter, atom.formula = letter, formula
        return atom

    def __getnewargs__(self) -> tuple[str, sp.Expr]:
        return self.letter, self.formula

    def _hashable_content(self) -> tuple[Any, ...]:
        return self.letter, self.formula

    def at(self, argument: sp.Expr, order: int = 0) -> sp.Expr:
        return substitute([_derivative(self.formula, order)], {_OWN: argument})[0]


DIGAMMA = Body("Psi", sp.polygamma(0, _OWN))


@lru_cache(maxsize=64)
def _derivative(formula: sp.Expr, order: int) -> sp.Expr:
    return Differentiator()(_derivative(formula, order - 1), _OWN) if order else formula


class Named(sp.Function):
    """Named(body, k, z) is the k-th derivative at z."""

    is_real = True

    def fdiff(self, argindex: int = 3) -> sp.Expr:
        body, order, argument = self.args
        return self.func(body, order + 1, argument)

    def _sympystr(self, printer: Any) -> str:
        body, order, argument = self.args
        return f"{'d' * bool(order)}{order if order > 1 else ''}{body.letter}({printer._print(argument)})"


def is_special(node: sp.Basic) -> bool:
    return bool(node.is_Function) and not isinstance(node, (*_ELEMENTARY, Named, Cumulant, sp.Piecewise, sp.Abs))


def unfolded(*expressions: sp.Basic) -> list[sp.Expr]:
    """With each named function written out."""
    calls = [part for part in parts(*expressions) if isinstance(part, Named)]
    return substitute(expressions, {call: call.args[0].at(call.args[2], int(call.args[1])) for call in calls})


def named_gradient(function: sp.Expr, axes: tuple[sp.Symbol, ...]) -> list[sp.Expr] | None:
    """For rest + Σ c·F(z), where F is the logarithm of a special function, with each F′ named.

    None if it has no such F. Written out, each further derivative of an F is a longer polynomial in quotients of
    special functions.
    """
    rest, found = function, []
    for argument in dict.fromkeys(_arguments(function, set(axes))):
        terms = sp.Add.make_args(sp.expand_mul(_logs_apart(_in_variable(rest, argument)), deep=False))
        own = sp.Add(*[term for term in terms if _OWN in (free := symbols_in(term)) and not free & set(axes)])
        if list(_arguments(own, {_OWN})):
            with suppress(TooLarge):
                multiple, named, plain = _slope(own)
                slope = multiple * Named(Body("A", named), 0, argument) + substitute([plain], {_OWN: argument})[0]
                found.append((slope, argument))
                rest = substitute([sp.Add(*terms) - own], {_OWN: argument})[0]
    if not found or list(_arguments(rest, set(axes))):
        return None
    differentiate = Differentiator()
    return [differentiate(rest, axis) + sum(slope * differentiate(z, axis) for slope, z in found) for axis in axes]


def _arguments(function: sp.Expr, axes: set[sp.Symbol]) -> list[sp.Expr]:
    """Of the special functions under a logarithm, where only one argument moves."""
    inside = [part for logarithm in parts(function) if isinstance(logarithm, sp.log) for part in parts(logarithm)]
    calls = [call for call in inside if is_special(call) and not isinstance(call, _OWN_DERIVATIVES)]
    moving = [
        [a for a in call.args if symbols_in(a) & axes] for call in calls if not any(facts_of(call).kinks(*call.args))
    ]
    return [arguments[0] for arguments in moving if len(arguments) == 1]


def _in_variable(function: sp.Expr, argument: sp.Expr) -> sp.Expr:
    if not (argument.is_Pow and argument.exp == sp.S.Half):
        return substitute([function], {argument: _OWN})[0]
    powers = [part for part in parts(function) if part.is_Pow and part.base == argument.base]
    return substitute([function], {power: _OWN ** (2 * power.exp) for power in powers})[0]


def _logs_apart(function: sp.Expr) -> sp.Expr:
    """Only derivatives are taken, so the signs of the factors do not matter."""
    logs = [part for part in parts(function) if isinstance(part, sp.log) and part.args[0].is_Mul]
    apart = {log: sp.Add(*[sp.log(f, evaluate=False) for f in log.args[0].args if symbols_in(f)]) for log in logs}
    return substitute([function], apart)[0]


def _slope(function: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
    """As c·A + an elementary function, where A is I₂/I₁ or K₂/K₁ if it can be, and not I₀/I₁ − 2/z."""
    field = Field()
    slope = field(Differentiator()(function, _OWN))
    for call in (part for part in parts(function) if isinstance(part, sp.besseli | sp.besselk)):
        ratio = call.func(call.args[0] + 1, call.args[1]) / call
        multiple = sp.Add(*[term for term in sp.Add.make_args(function) if term.has(call)]).coeff(sp.log(call))
        multiple *= 1 if isinstance(call, sp.besseli) else -1
        if not any(map(is_special, parts(rest := field.expression(slope - field(multiple * ratio))))):
            return multiple, ratio, rest
    sign = sp.Integer(-1 if (written := field.expression(slope)).could_extract_minus_sign() else 1)
    return sign, sign * written, sp.S.Zero
