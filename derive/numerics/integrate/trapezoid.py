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

from derive.evaluation.balls import ZERO, Ball, Vector, from_mpf, log_size, to_mpf, widen
from derive.failures import Unresolved
from derive.precision import current_bits, working_bits

MAX_HALVINGS = 11
MAX_NODES = 400_000
_MAX_U = 200
_GAUSS_DIGITS = 25  # beyond this, computing the Gauss nodes costs more than they save
# Halving the step doubles the digits, or nearly. An inner line counts on 1/0.6 times as many.
EXTRAPOLATION = 0.6


@dataclass
class Centred:
    """A vector integrand in u, and the absolute error allowed in each component."""

    row: Callable[[Ball], Vector]  # quick, but its balls may be too wide
    sharp_row: Callable[[Ball], Vector]
    allowed: list[Ball]
    tolerance: Ball  # relative
    far: Callable[[float], None]  # told of every node far out, so that it can stop a hopeless march
    beyond: Callable[[float], float]  # given where the march stopped, how far it must go on
    unsettled: Callable[[list[float]], None]  # told the digits gained at each step so far, before one more halving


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
        k, quiet, needed, last = min(side, 0), 0, 0.0, list[Ball]()
        while True:
            u = (k + offset) * step
            if abs(u) > 2:
                if abs(u) > _MAX_U:
                    raise Unresolved("the integrand's tail decays too slowly")
                integrand.far(u)
            values = row(h * (k + offset))
            if values[0] > least_mass:
                quiet, last = 0, []
            else:
                if not (negligible := _below(values, small)):
                    values = integrand.sharp_row(h * (k + offset))
                    negligible = _below(values, small)
                # A small term that still grows may yet matter, as where an observable outruns the density.
                sizes = [abs(value.mid()) for value in values]
                quiet, last = quiet + 1 if negligible and (not last or _below(sizes, last)) else 0, sizes
            rows.append(values)
            if quiet >= 2 and abs(u) >= max(needed, 1) and (needed := integrand.beyond(u)) <= abs(u):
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


def _loosen(integrand: Centred, rows: list[Vector], h: Ball) -> None:
    """An observable may weigh far more away from the peak than at it; its allowance grows to match."""
    for k, column in enumerate(zip(*rows, strict=True)):
        size = sum(map(abs, column), ZERO) * h * integrand.tolerance
        if size > 4 * integrand.allowed[k]:
            integrand.allowed[k] = size.abs_lower().mid()


def trapezoid(integrand: Centred, step: float, offset: float, digits: float, strict: bool) -> Result:
    """Halve the step, reusing every node, until two steps agree.

    A strict rule demands agreement to all the digits. Otherwise the error is extrapolated, and the
    caller varies the offset so that a wrong guess shows as noise in the strict outermost rule.
    """
    first, rows = march(integrand, step, offset)
    h, count, allowed = arb(step), len(rows), integrand.allowed
    origin = h * (first + offset)
    _loosen(integrand, rows, h)
    coarse = _total(integrand, rows[::2], lambda k: origin + h * (2 * k), h)
    added = _total(integrand, rows[1::2], lambda k: origin + h * (2 * k + 1), h)
    history = []
    while True:
        sums = [a + b for a, b in zip(coarse, added, strict=True)]
        gaps = [abs((a - b).mid()) * h for a, b in zip(coarse, added, strict=True)]
        gained = digits - digits_above(gaps, allowed)
        if gained >= (digits if strict else max(EXTRAPOLATION * digits, min(digits, 3))):
            errors = gaps if gained >= digits else [limit / 2 for limit in allowed]
            values = [widen(s * h, e + a / 128) for s, e, a in zip(sums, errors, allowed, strict=True)]
            return Result(values, step, gained)
        history.append(gained)
        integrand.unsettled(history)
        if count > MAX_NODES or len(history) > MAX_HALVINGS:
            reason = "the quadrature does not converge; the integrand may oscillate or be rough"
            raise Unresolved(reason, max(int(gained) - 2, 0))
        coarse, h, step = sums, h / 2, step / 2

        def node(k: int, h: Ball = h) -> Ball:
            return origin + h * (2 * k + 1)

        added = _total(integrand, _from_the_middle(integrand.row, node, count - 1, -first), node, h)
        count, first = 2 * count - 1, 2 * first


def digits_above(values: Vector, limits: Vector) -> float:
    """By how many digits the worst component exceeds its limit."""
    return max(log_size(value / limit) for value, limit in zip(values, limits, strict=True) if limit > 0) / math.log(10)


def _from_the_middle(
    row: Callable[[Ball], Vector], node: Callable[[int], Ball], count: int, middle: int
) -> list[Vector]:
    """In the order of the march, so that inner lines can start from their neighbours."""
    right = [row(node(k)) for k in range(middle, count)]
    return [*reversed([row(node(k)) for k in reversed(range(middle))]), *right]


def by_mpmath(integrand: Centred, step: float, digits: float, strict: bool) -> Result:
    """mpmath.quad over the same range. Its own error estimate extrapolates, so a strict call runs it twice."""
    first, rows = march(integrand, 2 * step, 0.25)
    low, high, bits = (first + 0.25) * 2 * step, (first + len(rows) - 0.75) * 2 * step, current_bits()
    _loosen(integrand, rows, arb(2 * step))
    # mpmath's tolerance is absolute and set by its precision, for each value of which it computes new nodes.
    precision = 64 * math.ceil(digits / 18)
    units = [limit * arb(2) ** (precision - 4) if limit > 0 else arb(1) for limit in integrand.allowed]
    method = "gauss-legendre" if digits <= _GAUSS_DIGITS else "tanh-sinh"

    @cache
    def scaled(u: mpmath.mpf) -> list[mpmath.mpf]:
        with working_bits(bits):
            node = from_mpf(u)
            values = _total(integrand, [integrand.row(node)], lambda k: node, arb(16))
            return [to_mpf(value / unit) for value, unit in zip(values, units, strict=True)]

    def integrate(component: int, points: list[float]) -> tuple[Ball, Ball]:
        with working_bits(precision):
            value, error = mpmath.quad(lambda u: scaled(u)[component], points, error=True, method=method)
        return from_mpf(value) * units[component], from_mpf(mpmath.mpf(error)) * units[component]

    values = []
    for component, limit in enumerate(integrand.allowed):
        value, error = integrate(component, [low, 0.03125, high])
        if strict:
            error += abs(value - integrate(component, [low, -0.15625, high])[0])
        if not error <= 4 * limit:
            raise Unresolved("mpmath's quadrature does not converge; try method='quadrature'")
        values.append(widen(value, error + limit / 128))
    return Result(values, step, digits)
