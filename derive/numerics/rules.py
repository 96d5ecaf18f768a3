"""Quadrature rules on a line that is already centred and scaled.

The tuned rule is the trapezoid rule after y = centre + spread·sinh(u), which converges
geometrically for analytic integrands (Takahasi and Mori 1974; Trefethen and Weideman 2014).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import mpmath
from flint import arb

from derive.numerics.balls import ZERO, Ball, Vector, from_mpf, log_size, to_mpf, widen
from derive.numerics.failures import Unresolved
from derive.precision import current_bits, working_bits

MAX_HALVINGS = 11
MAX_NODES = 400_000
_MAX_U = 200
# Halving the step doubles the digits, or nearly. An inner line counts on 1/0.6 times as many.
EXTRAPOLATION = 0.6


class Stalled(Exception):
    """Halving the step no longer helps, which points to errors in the inner integrals."""


@dataclass
class Centred:
    """A vector integrand in u, and the absolute error allowed in each component."""

    row: Callable[[Ball], Vector]  # quick, but its balls may be too wide
    sharp_row: Callable[[Ball], Vector]
    allowed: list[Ball]
    far: Callable[[float], None]  # told of every node far out, so that it can stop a hopeless march
    beyond: Callable[[float], float]  # given where the march stopped, how far it must go on


@dataclass
class Result:
    values: list[Ball]
    step: float
    gained: float  # digits on which the rule agreed with the one of twice the step


def march(integrand: Centred, step: float, offset: float) -> tuple[int, list[Vector]]:
    """The rows at u = (k + offset)·step, out to where they are negligible, and the first k."""
    row, small = integrand.row, [limit / 1024 for limit in integrand.allowed]
    h, least_mass, sides = arb(step), small[0], []
    for side in (1, -1):
        rows: list[Vector] = []
        k, quiet, needed = min(side, 0), 0, 0.0
        while True:
            u = (k + offset) * step
            if abs(u) > 2:
                if abs(u) > _MAX_U:
                    raise Unresolved("the integrand's tail decays too slowly")
                integrand.far(u)
            values = row(h * (k + offset))
            if values[0] > least_mass:
                quiet = 0
            else:
                if not (negligible := _below(values, small)):
                    values = integrand.sharp_row(h * (k + offset))
                    negligible = _below(values, small)
                quiet = quiet + 1 if negligible else 0
            rows.append(values)
            if quiet >= 2 and abs(u) >= needed and (needed := integrand.beyond(u)) <= abs(u):
                break
            k += side
        sides.append(rows)
    return -len(sides[1]), [*reversed(sides[1]), *sides[0]]


def _below(values: Vector, limits: Vector) -> bool:
    return all(abs(value) <= limit for value, limit in zip(values, limits, strict=True))


def _total(integrand: Centred, rows: list[Vector], nodes: Callable[[int], Ball], h: Ball) -> list[Ball]:
    """The sum of the rows, after computing again those that rounding has spoiled."""
    sums = [sum(column, ZERO) for column in zip(*rows, strict=True)]
    if all(total.rad() * h * 4 <= limit for total, limit in zip(sums, integrand.allowed, strict=True)):
        return sums
    limits = [limit / 64 for limit in integrand.allowed]
    rows = [r if _below([v.rad() for v in r], limits) else integrand.sharp_row(nodes(k)) for k, r in enumerate(rows)]
    return [sum(column, ZERO) for column in zip(*rows, strict=True)]


def trapezoid(integrand: Centred, step: float, offset: float, digits: float, strict: bool, nested: bool) -> Result:
    """Halve the step, reusing every node, until two steps agree.

    A strict rule demands agreement to all the digits. Otherwise the error is extrapolated, and the
    caller varies the offset so that a wrong guess shows as noise in the strict outermost rule.
    """
    first, rows = march(integrand, step, offset)
    h, count = arb(step), len(rows)
    origin = h * (first + offset)
    coarse = _total(integrand, rows[::2], lambda k: origin + h * (2 * k), h)
    added = _total(integrand, rows[1::2], lambda k: origin + h * (2 * k + 1), h)
    allowed, previous = integrand.allowed, math.inf
    for _ in range(MAX_HALVINGS):
        sums = [a + b for a, b in zip(coarse, added, strict=True)]
        gaps = [abs((a - b).mid()) * h for a, b in zip(coarse, added, strict=True)]
        # In nats: how far the worst component is from its allowance, and how far it has come.
        excess = max(log_size(gap) - log_size(limit) for gap, limit in zip(gaps, allowed, strict=True) if limit > 0)
        gained = digits - excess / math.log(10)
        if gained >= (digits if strict else max(EXTRAPOLATION * digits, min(digits, 3))):
            errors = gaps if gained >= digits else [limit / 2 for limit in allowed]
            return Result(
                [widen(s * h, e + a / 128) for s, e, a in zip(sums, errors, allowed, strict=True)], step, gained
            )
        if nested and gained > digits / 2 and previous - excess < 3:
            raise Stalled
        if count > MAX_NODES:
            break
        previous, coarse, h, step = excess, sums, h / 2, step / 2

        def node(k: int, h: Ball = h) -> Ball:
            return origin + h * (2 * k + 1)

        added = _total(integrand, _from_the_middle(integrand.row, node, count - 1, -first), node, h)
        count, first = 2 * count - 1, 2 * first
    raise Unresolved(
        "the quadrature does not converge; the integrand may oscillate or be rough", max(int(gained) - 2, 0)
    )


def _from_the_middle(
    row: Callable[[Ball], Vector], node: Callable[[int], Ball], count: int, middle: int
) -> list[Vector]:
    """In the order of the march, so that inner lines can start from their neighbours."""
    right = [row(node(k)) for k in range(middle, count)]
    return [*reversed([row(node(k)) for k in reversed(range(middle))]), *right]


def by_mpmath(integrand: Centred, step: float, digits: float, strict: bool) -> Result:
    """mpmath.quad over the same range. Its own error estimate extrapolates, so a strict call runs it twice."""
    first, rows = march(integrand, 4 * step, 0.25)
    low, high, bits = (first + 0.25) * 4 * step, (first + len(rows) - 0.75) * 4 * step, current_bits()
    units = [
        limit * arb(10) ** digits if limit > 0 else arb(1) for limit in integrand.allowed
    ]  # its tolerance is absolute

    @cache
    def scaled(u: mpmath.mpf) -> list[mpmath.mpf]:
        with working_bits(bits):
            return [to_mpf(value / unit) for value, unit in zip(integrand.sharp_row(from_mpf(u)), units, strict=True)]

    def integrate(component: int, points: list[float]) -> tuple[Ball, Ball]:
        with working_bits(int(digits * 3.33) + 12):
            value, error = mpmath.quad(lambda u: scaled(u)[component], points, error=True)
        return from_mpf(value) * units[component], from_mpf(mpmath.mpf(error)) * units[component]

    values = []
    for component, limit in enumerate(integrand.allowed):
        value, error = integrate(component, [low, 0.03125, high])
        if strict:
            error += abs(value - integrate(component, [low, -0.15625, high])[0])
        if not error <= 4 * limit:
            raise Unresolved("mpmath's quadrature does not converge; try method='quadrature'")
        values.append(widen(value, error + limit / 4))
    return Result(values, step, digits)
