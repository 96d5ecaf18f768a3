"""Expressions rewritten for double precision, so that they do not overflow and need only what scipy has."""

from collections.abc import Sequence

import sympy as sp

from derive.symbolic.shared_parts import Differentiator, parts, substitute

_ZETA_TERMS = 16  # with seven corrections, the rest is below a unit in the last place for every s > 1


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


def zeta_series(order: sp.Integer, s: sp.Expr, a: sp.Expr) -> sp.Expr:
    """A derivative in s of ζ(s, a), for s > 1: Euler–Maclaurin summation (DLMF 25.11.5), term by term."""
    x, end, differentiate = sp.Dummy(real=True), a + _ZETA_TERMS, Differentiator()
    steps = [sp.bernoulli(k) / sp.factorial(k) * sp.rf(x, k - 1) / end ** (k - 1) for k in range(2, 16, 2)]
    factors = [sp.expand(sp.S.Half + sp.Add(*steps), deep=not a.free_symbols) + end / (x - 1)]
    for _ in range(order):
        factors.append(differentiate(factors[-1], x))
    tail = [sp.binomial(order, j) * (-sp.log(end)) ** (order - j) * factor for j, factor in enumerate(factors)]
    head = [(-sp.log(a + k)) ** order * (a + k) ** -x for k in range(_ZETA_TERMS)]
    return substitute([sp.Add(*head) + end**-x * sp.Add(*tail)], {x: s})[0]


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
