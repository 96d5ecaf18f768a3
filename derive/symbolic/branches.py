"""The smooth function that one with corners or jumps equals, wherever certain signs hold."""

from functools import reduce
from typing import Any

import sympy as sp

from derive.symbolic.functions import Sign
from derive.symbolic.shared_parts import parts, substitute


def _holds(condition: sp.Basic, sign: Sign) -> bool:
    if isinstance(condition, sp.And | sp.Or):
        return (all if isinstance(condition, sp.And) else any)(_holds(c, sign) for c in condition.args)
    if condition.is_Relational:
        return bool(condition.func(sign(condition.lhs - condition.rhs), 0))
    return bool(condition) if not condition.args else _holds(condition.to_nnf(), sign)


def branch(node: sp.Expr, sign: Sign) -> sp.Expr | None:
    """None for a function that has only one."""
    if isinstance(node, sp.Piecewise):
        return next((value for value, condition in node.args if _holds(condition, sign)), sp.nan)
    if isinstance(node, sp.Max | sp.Min):
        side = 1 if isinstance(node, sp.Max) else -1
        return reduce(lambda best, other: other if sign(other - best) == side else best, node.args)
    if isinstance(node, sp.Abs):
        return node.args[0] * sign(node.args[0])
    if isinstance(node, sp.sign | sp.Heaviside):
        return node.func(sign(node.args[0]), *node.args[1:])
    if isinstance(node, sp.atan2):
        rise, run = node.args
        if side := sign(rise):
            return side * sp.pi / 2 - sp.atan(run / rise, evaluate=False)
        return sp.atan2(0, sign(run))
    return None


def on_branches(expression: sp.Expr, sign: Sign, keep: Any = ()) -> sp.Expr:
    """`sign` raises LookupError where it has no answer, which leaves that function as it is. So does `keep`."""
    chosen = {}
    for part in parts(expression):
        try:
            if not isinstance(part, keep) and (value := branch(part, sign)) is not None:
                chosen[part] = value
        except LookupError:
            continue
    return on_branches(substitute([expression], chosen)[0], sign, keep) if chosen else expression
