"""The same expressions as vectorised double-precision functions."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import scipy.special
import sympy as sp

from derive.algebra.symbols import IsolatedRoot
from derive.numerics.failures import Unresolved
from derive.numerics.lambdify import Staged, Writer, ball
from derive.precision import working_bits

_NUMPY = "exp expm1 log sqrt sin cos tan sinh cosh tanh sign floor".split()
_SCIPY = "gamma erf erfc erfi erfinv erfcinv".split()
_CALLS = {name: f"np.{name}({{0}})" for name in _NUMPY} | {name: f"sc.{name}({{0}})" for name in _SCIPY} | {
    "asin": "np.arcsin({0})", "acos": "np.arccos({0})", "atan": "np.arctan({0})", "asinh": "np.arcsinh({0})",
    "acosh": "np.arccosh({0})", "atanh": "np.arctanh({0})", "atan2": "np.arctan2({0}, {1})", "Abs": "np.abs({0})",
    "loggamma": "sc.gammaln({0})", "besseli": "sc.iv({0}, {1})", "besselk": "sc.kv({0}, {1})",
    "besselj": "sc.jv({0}, {1})", "beta": "sc.beta({0}, {1})", "Heaviside": "np.heaviside({0}, {1})",
    "Max": "np.maximum({0}, {1})", "Min": "np.minimum({0}, {1})",
    "log_sum": "np.where(np.abs({0}) < 0.5, np.log1p({0}), np.log({1}))",
    "choose": "np.where(({0} > 0) | ({1} & ({0} == 0)), {2}, {3})",
}  # fmt: skip


class _ArrayWriter(Writer):
    def __init__(self, outer: Sequence[sp.Symbol], inner: Sequence[sp.Symbol]) -> None:
        super().__init__(outer, inner)
        self.namespace |= {"np": np, "sc": scipy.special}

    def template(self, name: str) -> str:
        return _CALLS[name]

    def rational(self, number: sp.Rational) -> str:
        with working_bits(64):
            return self.bind(np.float64(float(ball(number))))

    def special(self, node: sp.Expr) -> str:
        if node.is_number or isinstance(node, IsolatedRoot):
            return self.rational(node)
        if isinstance(node, sp.polygamma) and node.args[0].is_Integer:
            order = int(node.args[0])
            factor = (-1) ** (order + 1) * sp.factorial(order)
            return self.emit(
                f"{factor} * sc.zeta({order + 1}, {{0}})" if order else "sc.digamma({0})", self.name(node.args[1])
            )
        if type(node).__name__ not in _CALLS:
            raise Unresolved(f"{type(node).__name__} has no vectorised double-precision version")
        return self.call(type(node).__name__, [self.name(argument) for argument in node.args])


@lru_cache(maxsize=256)
def vectorised(outer: tuple[sp.Symbol, ...], inner: tuple[sp.Symbol, ...], expressions: tuple[sp.Expr, ...]) -> Staged:
    return _ArrayWriter(outer, inner).function(expressions)
