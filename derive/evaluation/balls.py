"""Conversions to and from Arb's balls, and small helpers on them."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import mpmath
import sympy as sp
from flint import arb, arb_mat

from derive.precision import current_bits, working_bits

Ball: TypeAlias = arb
Vector: TypeAlias = Sequence[arb]

ZERO, ONE, NAN, INFINITY = arb(0), arb(1), arb.nan(), arb.pos_inf()
MAX_BITS = 1 << 16


def to_mpf(value: Ball) -> mpmath.mpf:
    """The midpoint, exactly, whatever mpmath's precision."""
    mantissa, exponent = value.mid().man_exp()
    return mpmath.mp.make_mpf(mpmath.libmp.from_man_exp(int(mantissa), int(exponent)))


def from_mpf(value: mpmath.mpf) -> Ball:
    if not mpmath.isfinite(value):
        return NAN
    sign, mantissa, exponent, _ = value._mpf_
    return arb((-int(mantissa) if sign else int(mantissa), int(exponent)))


def as_mpf(number: Any) -> mpmath.mpf:
    """mpmath.mpf, also for text with more digits than Python lets an integer have."""
    if isinstance(number, str):
        with working_bits(current_bits() + 96):
            decimal = arb(number)
        number = to_mpf(decimal) if decimal.is_finite() else number
    return mpmath.mpf(number)


def to_rational(value: Ball) -> sp.Rational:
    mantissa, exponent = value.mid().man_exp()
    return sp.Integer(int(mantissa)) * sp.Integer(2) ** int(exponent)


def widen(value: Ball, error: Ball) -> Ball:
    return value + arb(0, error.abs_upper())


def monotone(function: Callable[[Ball], Ball], x: Ball) -> Ball:
    """A function that is monotone over the ball. On a wide one, its values at the ends enclose it far more tightly."""
    return function(x) if x.rel_accuracy_bits() > 32 else function(x.lower()).union(function(x.upper()))


def log_size(value: Ball) -> float:
    """The natural logarithm of the upper bound of |value|."""
    size = value.abs_upper()
    return -math.inf if size.is_zero() else float(size.log()) if size.is_finite() else math.inf


def short(value: Ball, digits: int = 4) -> str:
    return str(mpmath.nstr(to_mpf(value), digits)) if value.is_finite() else "nan"


def rising_bits(start: int, most: int = MAX_BITS) -> Iterator[int]:
    """Precisions to try in turn."""
    while start < most:
        yield start
        start *= 2 if start < 1024 else 4
    yield max(most, 2)


def sharpen(compute: Callable[[], Vector], good: Callable[[Vector], bool], most: int = MAX_BITS) -> Vector:
    """Compute at a rising precision until the result is good. The last attempt is returned in any case."""
    values = compute()
    if not good(values):
        for bits in rising_bits(2 * current_bits(), max(most, 2 * current_bits())):
            with working_bits(bits):
                values = compute()
            if good(values):
                break
    return values


def accurate(bits: int) -> Callable[[Vector], bool]:
    return lambda values: all(value.rel_accuracy_bits() >= bits for value in values)


def resolved(bits: int, zero_bits: int) -> Callable[[Vector], bool]:
    """Accurate, or else too near zero to tell from it."""
    tiny = arb(2) ** -zero_bits
    return lambda values: all(v.rel_accuracy_bits() >= bits or (v.contains(0) and v.rad() < tiny) for v in values)


def finite(values: Vector) -> bool:
    return all(value.is_finite() for value in values)


def dot(first: Vector, second: Vector) -> Ball:
    return sum((a * b for a, b in zip(first, second, strict=True)), ZERO)


def square(entries: Vector) -> list[list[Ball]]:
    size = math.isqrt(len(entries))
    return [list(entries[i * size : (i + 1) * size]) for i in range(size)]


def solve(matrix: Sequence[Vector], right: Vector) -> list[Ball]:
    """NaNs where the matrix cannot be told from a singular one."""
    if len(right) == 1:
        return [right[0] / matrix[0][0]]
    return list(arb_mat(matrix).solve(arb_mat([[r] for r in right]), nonstop=True, algorithm="lu").entries())


def pivots(matrix: Sequence[Vector]) -> list[Ball]:
    """The pivots of a symmetric matrix, all positive exactly when it is positive definite."""
    rows, found = [list(row) for row in matrix], []
    while rows:
        (pivot, *head), *rows = rows
        found.append(pivot)
        if not pivot > 0:
            break
        rows = [[entry - row[0] / pivot * h for entry, h in zip(row[1:], head, strict=True)] for row in rows]
    return found


def ball_sign(value: Ball) -> int:
    """Zero where the sign is not certain."""
    return 1 if value > 0 else -1 if value < 0 else 0


def scale_of(value: Ball) -> Ball:
    """|value|, or 1 at zero."""
    return ONE if value.is_zero() else abs(value)
