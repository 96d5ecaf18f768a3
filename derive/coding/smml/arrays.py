"""Expressions as functions of many points, in double precision."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from derive.evaluation.on_arrays import vectorised

Array: TypeAlias = NDArray[Any]
Columns: TypeAlias = Sequence[Array]  # one array for each coordinate, which broadcast together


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


def shifted_logs(expression: sp.Expr) -> sp.Expr:
    """Take the largest exponent out of each logarithm of a sum of exponentials."""

    def shifted(argument: sp.Expr) -> sp.Expr:
        # The field factors a sum such as 1 + exp(50 z), and the factors overflow.
        whole = sp.expand_mul(argument) if argument.has(sp.exp) else argument
        terms = [sp.powsimp(term).as_independent(sp.exp) for term in sp.Add.make_args(whole)]
        if len(terms) == 1 or not all(c.is_positive and (e == 1 or isinstance(e, sp.exp)) for c, e in terms):
            return sp.log(argument, evaluate=False)
        exponents = [sp.S.Zero if e == 1 else e.exp for _, e in terms]
        if not any(exponents):
            return sp.log(argument, evaluate=False)
        top = sp.Max(*exponents, evaluate=False)
        parts = [c * sp.exp(e - top, evaluate=False) for (c, _), e in zip(terms, exponents, strict=True)]
        return top + sp.log(sp.Add(*parts), evaluate=False)

    if not expression.has(sp.exp, sp.cosh):
        return expression
    return expression.replace(sp.cosh, lambda x: (sp.exp(x) + sp.exp(-x)) / 2).replace(sp.log, shifted)
