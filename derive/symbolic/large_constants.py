"""Powers, and the gamma function and its kin, at large constants, where sympy would work out millions of digits."""

import math
from collections.abc import Callable
from typing import Any

import mpmath
import sympy as sp

from derive import limits

_LARGEST = 1_000
_LONGEST_ROOT = 10**6  # sympy raises the prime factors of a base to the numerator of a fractional power


class _Unevaluated:
    """A class of its own, since a call that is merely unevaluated is evaluated when it is copied or pickled."""

    @classmethod
    def eval(cls, *_: sp.Expr) -> None:
        return None


# fmt: off
class beta(_Unevaluated, sp.beta): ...
class binomial(_Unevaluated, sp.binomial): ...
class factorial(_Unevaluated, sp.factorial): ...
class gamma(_Unevaluated, sp.gamma): ...
class loggamma(_Unevaluated, sp.loggamma): ...
class polygamma(_Unevaluated, sp.polygamma): ...
# fmt: on


_UNEVALUATED: dict[Callable[..., sp.Basic], type] = {kind.__bases__[1]: kind for kind in _Unevaluated.__subclasses__()}


class large_power(sp.Function):
    """A positive constant to a rational power that is large, or has a long denominator."""

    nargs = 2
    is_positive = True

    def _eval_mpmath(self) -> tuple[Any, tuple[sp.Expr, ...]]:
        return mpmath.power, self.args

    def _sympystr(self, printer: Any) -> str:
        return "(({})**({}))".format(*map(printer._print, self.args))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        body = r"\left({}\right)^{{{}}}".format(*map(printer._print, self.args))
        return rf"\left({body}\right)^{{{exp}}}" if exp else body


def is_large_power(base: sp.Expr, exponent: sp.Expr) -> bool:
    factor = base.as_coeff_Mul()[0]
    if not (exponent.is_Rational and factor.is_Rational):
        return False
    digits = math.log10(max(abs(factor.p), factor.q))
    if exponent.q > _LONGEST_ROOT:
        return digits > 0
    return bool(abs(exponent) > _LARGEST and abs(exponent) * digits > limits.NUMBER_DIGITS)


def applied(function: Callable[..., sp.Basic], *arguments: sp.Basic) -> sp.Basic:
    """function(*arguments), for any kind of node."""
    if function is sp.Pow and is_large_power(*arguments):
        base, exponent = arguments
        factor = abs(base.as_coeff_Mul()[0])
        return large_power(factor, exponent) * (base / factor) ** exponent
    if function in _UNEVALUATED:
        sizes = arguments[1:] if function is sp.binomial else arguments
        if any(size.is_Rational and size > _LARGEST for size in sizes) and all(a.is_number for a in arguments):
            return _UNEVALUATED[function](*arguments)
    return function(*arguments)
