"""The zeros of a function of one variable that has no closed-form inverse."""

from collections import deque
from itertools import pairwise
from typing import NamedTuple

import sympy as sp
from flint import arb, fmpq, fmpq_poly

from derive.evaluation.balls import ONE, ZERO, Ball, ball_sign, to_rational
from derive.evaluation.on_balls import EvaluatedOnBalls, lambdify
from derive.numerics.cells import Cell
from derive.numerics.tails.rays import Course, Ray
from derive.precision import working_bits
from derive.symbolic.functions import facts_of
from derive.symbolic.roots import Unsolved
from derive.symbolic.shared_parts import Differentiator, parts
from derive.symbolic.symbols import IsolatedRoot

MAX_ZEROS = 64
_MAX_PIECES = 1_000
_FARTHEST = 100
_GRID = [k / 16 + 0.013 for k in range(-128, 128)] + [s * k / 2 for k in range(17, 2 * _FARTHEST) for s in (1, -1)]

Bracket = tuple[Ball, Ball]


class IsolatedZero(EvaluatedOnBalls, IsolatedRoot):
    """One that has a value."""


class Zeros(NamedTuple):
    found: list[sp.Expr]
    proved: bool  # to be all
    doubtful: bool  # somewhere the function comes so near zero that its sign is unknown


def encloses_quickly(expression: sp.Expr) -> bool:
    """Over a wide ball, Arb takes seconds for some functions, such as ζ, and has no bound at all for others."""
    calls = (part for part in parts(expression) if part.is_Function and part.free_symbols)
    return all(facts_of(call).quick or "elementary" in type(call).__module__ for call in calls)


def isolated_zeros(expression: sp.Expr, cell: Cell) -> Zeros:
    """Those inside an interval on which the function is analytic.

    Its asymptotic series show from where on it keeps its sign towards each end, and ball arithmetic covers the rest.
    Where either fails, a search finds the changes of sign on a grid over 80 orders of magnitude.
    """
    (variable,) = cell.axes
    if expression.is_polynomial(variable) and (polynomial := sp.Poly(expression, variable)).domain.is_ZZ:
        brackets, proved, doubtful = _of_polynomial(polynomial, cell), True, False
    else:
        rays = [Ray(cell, Course((side,), (0,)), [expression]) for side in (-1, 1)]
        ends = [ray.keeps_sign_from() if encloses_quickly(expression) else None for ray in rays]
        with working_bits(128 + 8 * int(max(end or _FARTHEST / 8 for end in ends))):
            search = _ZeroSearch(expression, cell)
            (brackets, proved), doubtful = search.brackets(*ends), search.doubtful
    if len(brackets) > MAX_ZEROS:
        raise Unsolved
    function = sp.Lambda(variable, expression).as_dummy()
    found = [IsolatedZero(function, to_rational(low), to_rational(high)) for low, high in brackets]
    return Zeros(found, proved, doubtful)


def _of_polynomial(polynomial: sp.Poly, cell: Cell) -> list[Bracket]:
    with working_bits(256):
        roots = fmpq_poly([fmpq(int(c)) for c in reversed(polynomial.all_coeffs())]).complex_roots()
        zeros = [z.real for z, _ in roots if z.imag.is_zero() and cell.interval([]).locate(z.real).is_finite()]
        return [(z - abs(z) * arb(2) ** -100, z + abs(z) * arb(2) ** -100) for z in zeros]


class _ZeroSearch:
    """In the interval's logarithmic chart, whose coordinate lags the distance along a ray by less than 1."""

    def __init__(self, expression: sp.Expr, cell: Cell) -> None:
        self.expression, self.axes = expression, cell.axes
        self.chart = cell.interval([])._replace(stretch=(ZERO, ONE))
        self.function, self.visited = lambdify(cell.axes, [expression]), set[float]()
        self.doubtful = False

    def place(self, y: float) -> Ball:
        return self.chart.place(arb(y))[0].mid()

    def brackets(self, left: float | None, right: float | None) -> tuple[list[Bracket], bool]:
        lag = 0.75 if self.chart.low is None and self.chart.high is None else 0.015625
        proved = left is not None and right is not None and self.covers(-left - 1.03 * lag, right + lag)
        points = map(self.place, sorted(self.visited.union(() if proved else _GRID)))
        signs = [(point, sign) for point in points if (sign := ball_sign(self.function(point)[0]))]
        return [(low, high) for (low, before), (high, after) in pairwise(signs) if before != after], proved

    def covers(self, start: float, end: float) -> bool:
        """Bisects until the function keeps its sign on each piece, or is monotone there with a sign at each end."""
        (axis,), pieces = self.axes, deque([(start, end)])
        terms = [_exponential_apart(term) for term in sp.Add.make_args(self.expression)]
        # Divided by the exponential of one term, which leaves the zeros, and makes that term vary slowly.
        forms = [
            _Enclosure(sp.Add(*[rest * sp.exp(sp.factor(own - common), evaluate=False) for rest, own in terms]), axis)
            for common in dict.fromkeys(own for _, own in terms)
        ]
        for _ in range(_MAX_PIECES):
            start, end = pieces.popleft()
            self.visited |= {start, end}
            if not any(form.settles(self.place(start), self.place(end)) for form in forms):
                if (start + end) / 2 in (start, end):
                    self.doubtful = True
                    break
                pieces += [(start, (start + end) / 2), ((start + end) / 2, end)]
            if not pieces:
                return True
        return False


def _exponential_apart(term: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """c and E in c·exp(E)."""
    factors = sp.Mul.make_args(term)
    calls = [factor for factor in factors if isinstance(factor, sp.exp)]
    return sp.Mul(*[factor for factor in factors if factor not in calls]), sp.Add(*[call.exp for call in calls])


class _Enclosure:
    """Of a function and its slope over an interval: directly, and by Taylor's theorem about the middle."""

    def __init__(self, expression: sp.Expr, axis: sp.Symbol) -> None:
        differentiate = Differentiator()
        slope = differentiate(expression, axis)
        self.jet = lambdify([axis], [expression, slope, differentiate(slope, axis)])

    def settles(self, low: Ball, high: Ball) -> bool:
        whole = low.union(high)
        values, slopes, bends = self.jet(whole)
        if ball_sign(values):
            return True
        (value, slope, _), step = self.jet(whole.mid()), whole - whole.mid()
        if ball_sign(value + step * (slope + step * bends / 2)):
            return True
        steady = ball_sign(slopes) or ball_sign(slope + step * bends)
        return bool(steady) and all(ball_sign(self.jet(end)[0]) for end in (low, high))
