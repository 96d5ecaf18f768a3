"""The tests that generated code makes before it returns a number."""

from collections.abc import Sequence

import sympy as sp

from derive.algebra.dag import partial, parts

DIGITS = 8
_UNIT = sp.Rational(4, 10**16)  # the error of a library's special function
_PLAIN = (sp.sin, sp.cos, sp.atan2, sp.Abs, sp.log, sp.exp)


def sign_of(margin: sp.Expr) -> sp.Expr:
    """The same sign, with no division that could fail before the test is made."""
    number, factors = margin.as_coeff_mul()
    powers = [factor.as_base_exp() for factor in factors]
    return sp.sign(number) * sp.Mul(*[base ** (abs(power) if power.is_Rational else power) for base, power in powers])


def _size(node: sp.Expr) -> sp.Expr:
    return abs(node) if node.is_number else sp.Abs(-node if node.as_coeff_Mul()[0] < 0 else node, evaluate=False)


def _may_cancel(total: sp.Expr) -> bool:
    """As shape·trigamma(shape) − 1 does for a large shape. Sums of the arguments alone lose only what those do."""
    calls = [f.as_base_exp()[0] if f.is_Pow else f for term in total.args for f in sp.Mul.make_args(term)]
    if any(call.is_Function and not isinstance(call, _PLAIN) for call in calls):
        return True
    mixed = len({term.as_coeff_Mul()[0] > 0 for term in total.args}) > 1
    is_expm1 = len(total.args) == 2 and abs(total.args[0]) == 1 and isinstance(-total.args[0] * total.args[1], sp.exp)
    return mixed and not is_expm1 and any(isinstance(call, sp.exp | sp.log) for call in calls)


def cancellation_margins(values: Sequence[sp.Expr]) -> list[sp.Expr]:
    """Positive while sums of special functions leave DIGITS of each value: a first-order running error bound."""
    errors: dict[sp.Basic, sp.Expr] = {}
    for node in parts(*values):
        inherited = [(k, errors[child]) for k, child in enumerate(node.args) if child in errors]
        if node.is_Add:
            terms = [*(error for _, error in inherited), *(map(_size, node.args) if _may_cancel(node) else ())]
        elif node.is_Mul:
            terms = [error * _size(sp.Mul(*node.args[:k], *node.args[k + 1 :])) for k, error in inherited]
        elif node.is_Pow:
            slopes = node.exp * node.base ** (node.exp - 1), node * sp.log(node.base, evaluate=False)
            terms = [error * _size(slopes[k]) for k, error in inherited]
        elif node.is_Function and not isinstance(node, sp.Piecewise):
            found = [(error, sp.S.One if isinstance(node, sp.Abs) else partial(node, k)) for k, error in inherited]
            terms = [error * _size(slope) for error, slope in found if not slope.has(sp.Derivative, sp.DiracDelta)]
        else:
            terms = []
        if terms:
            errors[node] = sp.Add(*terms)
    floor = sp.Rational(1, 10**15)  # so that an exact zero passes
    return [_size(value) + floor - _UNIT * 10**DIGITS * errors[value] for value in values if value in errors]
