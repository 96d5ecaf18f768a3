"""Bessel functions with their exponential factor taken out, for double precision."""

from collections.abc import Sequence

import sympy as sp

from derive.algebra.dag import parts


class scaled_besseli(sp.Function):
    """exp(−|z|) I_ν(z)."""


class scaled_besselk(sp.Function):
    """exp(z) K_ν(z)."""


def without_overflow(expressions: Sequence[sp.Expr]) -> list[sp.Expr]:
    """Take the exponential factor out of each Bessel function, so that it cancels in ratios and logarithms."""
    split: dict[sp.Basic, tuple[sp.Expr, sp.Expr]] = {}  # each part as mantissa·exp(exponent)

    def whole(node: sp.Basic) -> sp.Expr:
        return split[node][0] * sp.exp(split[node][1]) if node in split else node

    for node in parts(*expressions):
        if not isinstance(node, sp.besseli | sp.besselk) and not any(child in split for child in node.args):
            continue
        mantissas, exponents = zip(*(split.get(child, (child, sp.S.Zero)) for child in node.args), strict=True)
        if isinstance(node, sp.besseli):
            z = whole(node.args[1])
            split[node] = scaled_besseli(node.args[0], z), sp.Abs(z)
        elif isinstance(node, sp.besselk):
            split[node] = scaled_besselk(*map(whole, node.args)), -whole(node.args[1])
        elif node.is_Mul:
            split[node] = sp.Mul(*mantissas), sp.Add(*exponents)
        elif node.is_Add and len(set(exponents)) == 1:
            split[node] = sp.Add(*mantissas), exponents[0]
        elif node.is_Pow and node.exp not in split:
            split[node] = sp.Pow(mantissas[0], node.exp), exponents[0] * node.exp
        elif isinstance(node, sp.log):
            split[node] = sp.log(mantissas[0], evaluate=False) + exponents[0], sp.S.Zero
        else:
            split[node] = node.func(*map(whole, node.args)), sp.S.Zero
    return [whole(expression) for expression in expressions]
