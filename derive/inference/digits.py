"""Keeping the promise on digits: raise the working accuracy until each value is certain."""

import math
from collections.abc import Callable

import mpmath

from derive import limits
from derive.errors import PrecisionNotReached
from derive.evaluation.balls import ONE, Ball, Vector, as_mpf, log_size, to_mpf
from derive.geometry.geometry import Geometry
from derive.precision import bits_for, working_bits
from derive.symbolic.arguments import whole_number

_ATTEMPTS = 7
_GUARD_BITS = 2


def read_digits(digits: int | None) -> int | None:
    return None if digits is None else whole_number(digits, "digits", 1, limits.DIGITS)


def digits_of(value: Ball, error: Callable[[], Ball]) -> float:
    """The digits that are certain. A value that may be zero is measured against its standard error."""
    if value.is_exact() and not value.is_nan():
        return math.inf
    if not value.is_finite():
        return -math.inf
    if not value.contains(0):
        return (value.rel_accuracy_bits() - _GUARD_BITS) * math.log10(2)
    scale = error()
    return (log_size(scale) - log_size(value)) / math.log(10) - 0.5 if scale > 0 else -math.inf


def certain_digits(values: Vector, errors: Callable[[], Vector]) -> float:
    with working_bits(64):
        return min(digits_of(value, lambda k=k: errors()[k]) for k, value in enumerate(values))  # type: ignore[misc]


def error_digits(errors: Callable[..., Vector], geometry: Geometry, working: float, digits: float) -> float:
    """The digits that hold for every standard error there is, of η, θ and the standard parameters."""
    functions = [*dict.fromkeys([*geometry.eta, *geometry.theta, *geometry.model.standard.values])]
    found = [ONE, *filter(Ball.is_finite, errors(functions, working, digits))]
    return certain_digits(found, lambda: found)


def certify(
    compute: Callable[[float], Vector], digits: int, errors: Callable[[], Vector], cheap: bool
) -> tuple[mpmath.mpf, ...]:
    """`compute` aims at a number of digits; `errors` gives the standard errors, roughly."""
    working, reached = digits + (10.0 if cheap else 1.5), -math.inf

    def capped() -> Vector:
        return [error.min(ONE) for error in errors()]

    for attempt in range(_ATTEMPTS):
        values = compute(working)
        before, reached = reached, certain_digits(values, capped if cheap else errors)
        doubtful = any(value.contains(0) and not value.is_zero() for value in values)
        if reached >= digits and not (cheap and doubtful and not attempt):
            return tuple(rounded(value, digits) for value in values)
        if reached >= digits:  # where it costs little, look much closer before calling a value zero
            working = 2 * working + 300
        elif attempt and -math.inf < reached < before + 0.5 and not doubtful:
            break
        else:
            working += digits - reached + 1.5 if reached > -math.inf else max(working, 20)
    reachable = int(max(reached, 0))
    raise PrecisionNotReached(f"only {reachable} of the {digits} digits asked for can be vouched for", reachable)


def rounded(value: Ball, digits: int) -> mpmath.mpf:
    if not value.is_finite():
        return mpmath.inf if value > 0 else mpmath.ninf if value < 0 else mpmath.nan
    with working_bits(bits_for(digits) + 32):  # by way of decimals, so that 1 and 0.75 come out exact
        return as_mpf(0 if value.contains(0) else mpmath.nstr(to_mpf(value), digits + 3))
