"""The same expressions as vectorised double-precision functions."""

import random
from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
import sympy as sp

from derive.evaluation import array_functions
from derive.evaluation.on_balls import Staged, Writer, ball
from derive.evaluation.scaled_functions import scaled_besseli, without_overflow, zeta_series
from derive.failures import Unresolved
from derive.precision import working_bits
from derive.symbolic.averages import Observed
from derive.symbolic.functions import FUNCTIONS, facts_of, in_plainer_functions
from derive.symbolic.shared_parts import Graph
from derive.symbolic.symbols import IsolatedRoot, zeta_derivative

Array: TypeAlias = np.ndarray
Columns: TypeAlias = Sequence[Array]  # one array for each coordinate, which broadcast together
JITTER = 2.0**-46  # 64 units in the last place

_STEPS = {
    "sqrt": "np.sqrt({0})",
    "log_sum": "np.where(np.abs({0}) < 0.5, np.log1p({0}), np.log({1}))",
    "choose": "np.where(({0} > 0) | ({1} & ({0} == 0)), {2}, np.where({0} <= 0, {3}, np.nan))",
}  # fmt: skip


class ArrayWriter(Writer):
    """With a seed, every operation is off by a fixed random multiple of JITTER."""

    arithmetic = "on_arrays"

    def __init__(self, outer: Sequence[sp.Symbol], inner: Sequence[sp.Symbol], seed: int = 0) -> None:
        super().__init__(outer, inner)
        self.namespace |= {"np": np, "special": array_functions}
        self.generator = random.Random(seed) if seed else None

    def emit(self, template: str, *operands: str) -> str:
        if "sc." in template:  # importing scipy takes longer than many a whole calculation
            self.namespace["sc"] = import_module("scipy.special")
        if self.generator and (code := template.format(*operands)) not in self.emitted:
            factor = 1 + JITTER * self.generator.uniform(-1, 1)
            self.emitted[code] = super().emit(f"({template}) * {factor!r}", *operands)
        return super().emit(template, *operands)

    def template(self, name: str) -> str:
        return _STEPS.get(name) or FUNCTIONS[name].on_arrays

    def rational(self, number: sp.Rational) -> str:
        with working_bits(64):
            return self.bind(np.float64(float(ball(number))))

    def special(self, node: sp.Expr) -> str:
        kind = type(node).__name__
        if (node.is_number and not kind.startswith("scaled_")) or isinstance(node, IsolatedRoot):
            return self.rational(node)
        if isinstance(node, sp.polygamma) and node.args[0].is_Integer:
            order = int(node.args[0])
            general = f"{(-1) ** (order + 1) * sp.factorial(order)} * special.hurwitz({order + 1}, {{0}})"
            return self.emit(
                {0: "sc.digamma({0})", 1: "special.trigamma({0})"}.get(order, general), self.name(node.args[1])
            )
        if isinstance(node, scaled_besseli) and node.args[0] in (0, 1):
            return self.emit(f"sc.i{node.args[0]}e({{0}})", self.name(node.args[1]))
        if isinstance(node, sp.zeta):
            return self.emit(
                "special.hurwitz({0}, {1})" if node.args[1:] else "sc.zeta({0})", *map(self.name, node.args)
            )
        if isinstance(node, zeta_derivative):
            return self.branch(node.args[1] > 1, self.name(zeta_series(*node.args)), self.name(sp.nan))
        if template := facts_of(node).on_arrays:
            return self.emit(template, *map(self.name, node.args))
        if (plain := in_plainer_functions(node)) is None:
            raise Unresolved(f"{kind} has no vectorised double-precision version")
        return self.name(plain)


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


def double(value: Any) -> Any:
    """A parameter's value, as functions on arrays take it."""
    return value if isinstance(value, Observed) else np.float64(float(ball(value)))


def on_columns(variables: Sequence[sp.Symbol], expressions: Sequence[sp.Expr]) -> Callable[..., Columns]:
    """Expressions as a function of one array for each variable. Each result has the shape of those it depends on."""
    function: Callable[..., Columns] = vectorised((), tuple(variables), tuple(map(sp.sympify, expressions)))()
    return function


def as_rows(columns: Columns) -> Array:
    return np.stack(np.broadcast_arrays(*columns), axis=-1).reshape(-1, len(columns))


def on_rows(variables: Sequence[sp.Symbol], expressions: Sequence[sp.Expr]) -> Callable[[Array], Array]:
    """Expressions as a function from (..., variables) to (..., expressions)."""
    function = on_columns(variables, expressions)

    def evaluate(points: Array) -> Array:
        result = np.empty((*points.shape[:-1], len(expressions)))
        for k, column in enumerate(function(*(points[..., i] for i in range(len(variables))))):
            result[..., k] = column
        return result

    return evaluate
