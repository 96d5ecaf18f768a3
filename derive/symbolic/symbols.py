"""The symbols and functions that derive adds to sympy's."""

from typing import Any

import mpmath
import sympy as sp


class SampleSize(sp.Symbol):
    """A class of its own keeps the sample size distinct from any N that a user declares."""


N = SampleSize("N", positive=True)


def real(name: str) -> sp.Symbol:
    return sp.Symbol(name, real=True)


class zeta_derivative(sp.Function):
    """The derivative of order k of the Hurwitz zeta function ζ(s, a) in s, which sympy leaves unevaluated."""

    nargs = 3

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        order, s, a = self.args
        if argindex != 2:
            raise sp.core.function.ArgumentIndexError(self, argindex)
        return zeta_derivative(order + 1, s, a)

    def _eval_mpmath(self) -> tuple[Any, tuple[sp.Expr, ...]]:
        return (lambda order, s, a: mpmath.zeta(s, a, int(order))), self.args

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        order, s, a = self.args
        name = r"\zeta" + ("'" * order if order < 3 else f"^{{({order})}}")
        body = rf"{name}\left({', '.join(map(printer._print, [s] if a == 1 else [s, a]))}\right)"
        return f"{body}^{{{exp}}}" if exp else body


class log_normal_mass(sp.Function):
    """ln(Φ(high) − Φ(low)). Either end may be infinite."""

    nargs = 2

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return (-1) ** argindex * sp.exp(-(self.args[argindex - 1] ** 2) / 2 - self) / sp.sqrt(2 * sp.pi)


class IsolatedRoot(sp.Function):
    """IsolatedRoot(Lambda(t, f), low, high): the point between two rationals at which f changes sign."""

    nargs = 3
    is_real = True

    def _sympystr(self, printer: Any) -> str:
        return f"{printer._print(self.evalf(8))}..."

    def _latex(self, printer: Any) -> str:
        return rf"{printer._print(self.evalf(8))}\ldots"


class erfc(sp.erfc):
    """sympy turns erfc(-x) into 2 - erfc(x), which cancels catastrophically. This one stays as it is."""

    @classmethod
    def eval(cls, argument: sp.Expr) -> sp.Expr | None:
        return None if argument.free_symbols else sp.erfc(argument)
