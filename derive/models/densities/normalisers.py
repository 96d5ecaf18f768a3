"""Sums and integrals in a density that are no cumulant functions, as totals with derivatives and values."""

from collections.abc import Sequence

import sympy as sp

from derive.errors import InvalidInput
from derive.models.any_density import at_zero_apart, log_of, stretch_between
from derive.numerics.averages.expectations import NamedExpectation
from derive.symbolic.averages import Averaged, Law
from derive.symbolic.field import Field
from derive.symbolic.shared_parts import parts, substitute, symbols_in


def with_totals(
    density: sp.Expr, x: sp.Symbol, arguments: tuple[sp.Symbol, ...], positive: Sequence[sp.Expr]
) -> sp.Expr:
    """An incomplete gamma function has no derivative in its order, and so becomes its integral."""
    t, found = sp.Dummy("t", positive=True), {}
    for part in parts(density):
        if isinstance(part, sp.uppergamma | sp.lowergamma) and symbols_in(part.args[0]) and x not in symbols_in(part):
            order, end = part.args
            limits = (t, end, sp.oo) if isinstance(part, sp.uppergamma) else (t, 0, end)
            found[part] = _total(sp.Integral(t ** (order - 1) * sp.exp(-t), limits), arguments, positive)
        elif isinstance(part, sp.Sum | sp.Integral):
            found[part] = _total(part, arguments, positive)
    return substitute([density], found)[0]


def _total(total: sp.Sum | sp.Integral, arguments: tuple[sp.Symbol, ...], positive: Sequence[sp.Expr]) -> sp.Expr:
    if len(total.limits) != 1 or len(total.limits[0]) != 3 or total.function.has(sp.Sum, sp.Integral):
        raise InvalidInput("each sum or integral must be over one variable, with both limits given")
    (bound, *limits), y = total.limits[0], sp.Dummy("y", real=True)
    low, high = (None if end.is_infinite else end for end in limits)
    term = total.function.xreplace({bound: y})
    if isinstance(total, sp.Integral):  # in a variable whose ends do not move
        stretch = stretch_between((low, high), y, log_of(term, y, Field(positive)))
        plain = stretch._replace(x=stretch.variable)
        law = Law(stretch.variable, arguments, stretch.log_density, stretches=(plain,), whole=False)
    elif symbols_in(*limits) or not all(end.is_infinite or end.is_integer for end in limits):
        raise InvalidInput("the limits of a sum must be whole numbers")
    else:
        law = Law(
            y,
            arguments,
            at_zero_apart(log_of(term, y, Field(positive)), y, (low, high), True),
            counts=(low, high),
            whole=False,
        )
    return NamedExpectation(Averaged(law, ()), *arguments)
