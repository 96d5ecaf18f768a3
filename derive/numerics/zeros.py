"""The zeros of a function of one variable that has no closed-form inverse."""

from itertools import pairwise

import sympy as sp
from flint import arb, fmpq, fmpq_poly

from derive.algebra.roots import Unsolved
from derive.algebra.symbols import IsolatedRoot
from derive.numerics.balls import Ball, ball_sign, to_rational
from derive.numerics.interval import Interval
from derive.numerics.lambdify import lambdify
from derive.precision import working_bits

MAX_ZEROS = 64
_SCAN = [k / 16 + 0.013 for k in range(-128, 128)] + [s * k / 2 for k in range(17, 200) for s in (1, -1)]


def isolated_zeros(expression: sp.Expr, variable: sp.Symbol, within: Interval) -> list[sp.Expr]:
    """All real zeros of a polynomial; of anything else, the changes of sign on a grid over 80 orders of magnitude."""
    with working_bits(256):
        if expression.is_polynomial(variable) and (polynomial := sp.Poly(expression, variable)).domain.is_ZZ:
            exact = fmpq_poly([fmpq(int(c)) for c in reversed(polynomial.all_coeffs())])
            zeros = [z.real for z, _ in exact.complex_roots() if z.imag.is_zero()]
            brackets = [(z - abs(z) * arb(2) ** -100, z + abs(z) * arb(2) ** -100) for z in zeros]
        else:
            brackets = _scan(expression, variable, within)
        if len(brackets) > MAX_ZEROS:
            raise Unsolved
        function = sp.Lambda(variable, expression).as_dummy()
        at_origin = expression.xreplace({variable: sp.S.Zero}) == 0  # a zero there has no leading digit to find
        return [
            sp.S.Zero if at_origin and low <= 0 <= high else IsolatedRoot(function, to_rational(low), to_rational(high))
            for low, high in brackets
        ]


def _scan(expression: sp.Expr, variable: sp.Symbol, within: Interval) -> list[tuple[Ball, Ball]]:
    function = lambdify([variable], [expression])
    chart = Interval(within.low, within.high, (arb(0), arb(1)))
    points = [chart.place(arb(y))[0].mid() for y in sorted(_SCAN)]
    signs = [(point, sign) for point in points if (sign := ball_sign(function(point)[0]))]
    return [(low, high) for (low, before), (high, after) in pairwise(signs) if before != after]
