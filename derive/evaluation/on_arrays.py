"""The same expressions as vectorised double-precision functions."""

import random
from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
import sympy as sp

from derive.evaluation.array_functions import hurwitz, trigamma
from derive.evaluation.on_balls import Staged, Writer, ball
from derive.evaluation.scaled_functions import scaled_besseli, without_overflow, zeta_series
from derive.failures import Unresolved
from derive.precision import working_bits
from derive.symbolic.shared_parts import Graph
from derive.symbolic.symbols import IsolatedRoot, zeta_derivative

Array: TypeAlias = np.ndarray
JITTER = 2.0**-46  # 64 units in the last place

_NUMPY = "exp expm1 log log1p sqrt sin cos tan sinh cosh tanh sign floor".split()
_SCIPY = "gamma erf erfc erfi erfinv erfcinv".split()
_CALLS = {name: f"np.{name}({{0}})" for name in _NUMPY} | {name: f"sc.{name}({{0}})" for name in _SCIPY} | {
    "asin": "np.arcsin({0})", "acos": "np.arccos({0})", "atan": "np.arctan({0})", "asinh": "np.arcsinh({0})",
    "acosh": "np.arccosh({0})", "atanh": "np.arctanh({0})", "atan2": "np.arctan2({0}, {1})", "Abs": "np.abs({0})",
    "loggamma": "np.where({0} > 0, sc.gammaln({0}), np.nan)",  # gammaln is ln|Γ|, real on sympy's cut
    "besseli": "sc.iv({0}, {1})", "besselk": "sc.kv({0}, {1})",
    "besselj": "sc.jv({0}, {1})", "beta": "sc.beta({0}, {1})", "Heaviside": "np.heaviside({0}, {1})",
    "Max": "np.maximum({0}, {1})", "Min": "np.minimum({0}, {1})",
    "scaled_besseli": "sc.ive({0}, {1})", "scaled_besselk": "sc.kve({0}, {1})",
    "factorial": "sc.gamma({0} + 1)", "binomial": "sc.binom({0}, {1})", "ceiling": "np.ceil({0})",
    "cot": "1 / np.tan({0})", "coth": "1 / np.tanh({0})", "sec": "1 / np.cos({0})", "csc": "1 / np.sin({0})",
    "sech": "1 / np.cosh({0})", "csch": "1 / np.sinh({0})",
    "log_sum": "np.where(np.abs({0}) < 0.5, np.log1p({0}), np.log({1}))",
    "choose": "np.where(({0} > 0) | ({1} & ({0} == 0)), {2}, np.where({0} <= 0, {3}, np.nan))",
}  # fmt: skip


class ArrayWriter(Writer):
    """With a seed, every operation is off by a fixed random multiple of JITTER."""

    def __init__(self, outer: Sequence[sp.Symbol], inner: Sequence[sp.Symbol], seed: int = 0) -> None:
        super().__init__(outer, inner)
        self.namespace |= {"np": np, "hurwitz": hurwitz, "trigamma": trigamma}
        self.generator = random.Random(seed) if seed else None

    def emit(self, template: str, *operands: str) -> str:
        if "sc." in template:  # importing scipy takes longer than many a whole calculation
            self.namespace["sc"] = import_module("scipy.special")
        if self.generator and (code := template.format(*operands)) not in self.emitted:
            factor = 1 + JITTER * self.generator.uniform(-1, 1)
            self.emitted[code] = super().emit(f"({template}) * {factor!r}", *operands)
        return super().emit(template, *operands)

    def template(self, name: str) -> str:
        return _CALLS[name]

    def rational(self, number: sp.Rational) -> str:
        with working_bits(64):
            return self.bind(np.float64(float(ball(number))))

    def special(self, node: sp.Expr) -> str:
        kind = type(node).__name__
        if (node.is_number and not kind.startswith("scaled_")) or isinstance(node, IsolatedRoot):
            return self.rational(node)
        if isinstance(node, sp.polygamma) and node.args[0].is_Integer:
            order = int(node.args[0])
            general = f"{(-1) ** (order + 1) * sp.factorial(order)} * hurwitz({order + 1}, {{0}})"
            return self.emit({0: "sc.digamma({0})", 1: "trigamma({0})"}.get(order, general), self.name(node.args[1]))
        if isinstance(node, scaled_besseli) and node.args[0] in (0, 1):
            return self.emit(f"sc.i{node.args[0]}e({{0}})", self.name(node.args[1]))
        if isinstance(node, sp.zeta):
            return self.emit("hurwitz({0}, {1})" if node.args[1:] else "sc.zeta({0})", *map(self.name, node.args))
        if isinstance(node, zeta_derivative):
            return self.branch(node.args[1] > 1, self.name(zeta_series(*node.args)), self.name(sp.nan))
        if kind not in _CALLS:
            raise Unresolved(f"{kind} has no vectorised double-precision version")
        return self.call(kind, [self.name(argument) for argument in node.args])


@lru_cache(maxsize=256)
def vectorised(
    outer: tuple[sp.Symbol, ...], inner: tuple[sp.Symbol, ...], expressions: tuple[sp.Expr, ...], seed: int = 0
) -> Staged:
    """A seed other than 0 exaggerates every rounding error, which shows how much a result depends on them."""
    return ArrayWriter(outer, inner, seed).function(without_overflow(expressions))


def on_arrays(variables: Sequence[sp.Symbol], expressions: Sequence[sp.Expr], seed: int = 0) -> Callable[..., Array]:
    """A function of one array for each variable, whose result has one row for each expression."""
    function = vectorised((), tuple(variables), Graph(expressions), seed)

    def stacked(*columns: Any) -> Array:
        result = np.empty((len(expressions), *np.broadcast_shapes(*map(np.shape, columns))))
        with np.errstate(all="ignore"):
            for row, values in enumerate(function()(*columns)):
                result[row] = values
        return result

    return stacked
