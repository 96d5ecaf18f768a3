"""A `sympy.stats` variable as a density."""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from derive.errors import InvalidInput
from derive.symbolic.arguments import parse_names
from derive.symbolic.shared_parts import symbols_in


def from_random_variable(variable: Any, constants: Any) -> dict[str, Any]:
    """The arguments of `from_density` that describe a `sympy.stats` variable."""
    distribution = getattr(getattr(variable, "pspace", None), "distribution", None)
    if not isinstance(variable, sp.Symbol | sp.Expr) or distribution is None or not hasattr(distribution, "set"):
        raise InvalidInput("pass the random variable itself, as made by sympy.stats, not an expression in it")
    fixed = parse_names(list(constants) if isinstance(constants, Mapping) else constants or [], "constants")
    free = sorted(
        symbols_in(*distribution.args), key=lambda s: [s in a.free_symbols for a in distribution.args].index(True)
    )
    x = sp.Symbol(next(n for n in ("x", "y", "observation") if n not in {s.name for s in free}), real=True)
    values = distribution.set
    if variable.pspace.is_Finite:
        low, high = (
            (min(values), max(values)) if isinstance(values, set | frozenset) else (distribution.low, distribution.high)
        )
        density, support = _without_zero_cases(distribution.pmf(x)), [x >= low, x <= high, "integer"]
    else:
        density, support = _without_zero_cases(distribution.pdf(x)), values
    return {"pdf": density, "x": x.name, "parameters": [s for s in free if s.name not in fixed], "support": support}


def _without_zero_cases(density: sp.Expr) -> sp.Expr:
    """sympy.stats repeats the support as a last case of zero."""
    if not isinstance(density, sp.Piecewise) or density.args[-1][0] != 0:
        return density
    *cases, (last, _) = density.args[:-1]
    return sp.Piecewise(*cases, (last, True))
