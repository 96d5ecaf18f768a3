"""Special functions on balls, where a sympy function is not simply an Arb method."""

from collections.abc import Callable
from functools import lru_cache
from math import factorial
from typing import Any

import mpmath
from flint import acb, arb, arb_series

from derive.evaluation.balls import NAN, ONE, ZERO, Ball, from_mpf, monotone, to_mpf, widen
from derive.precision import SERIES_TERMS, current_bits, working_bits

_HALF = arb(0.5)
_DEAR_BITS = 512
_VAST = arb(2) ** 20_000
_MINUTE = arb(2) ** -(2**40)


def polygammas(x: Ball, count: int) -> list[Ball]:
    """loggamma and its first count - 1 derivatives, from one series."""
    if current_bits() > _DEAR_BITS and x.is_exact() and x.is_finite():
        return _remembered_polygammas(x, count, current_bits())
    return _polygammas(x, count)


@lru_cache(maxsize=512)
def _remembered_polygammas(x: Ball, count: int, _bits: int) -> list[Ball]:
    """Far along a ray most arguments stay as they were."""
    return _polygammas(x, count)


def _polygammas(x: Ball, count: int) -> list[Ball]:
    if x < 0 and not x.contains_integer():  # ψ(x) = ψ(1 − x) − π cot πx, DLMF 5.5.4
        mirrored, cotangent = _polygammas(1 - x, count)[1:], arb_series([x, 1], prec=count).cot_pi()
        return [NAN, *((-1) ** k * value - arb.pi() * factorial(k) * cotangent[k] for k, value in enumerate(mirrored))]
    if not x > 0:
        return [NAN] * count
    terms = arb_series([x, 1], prec=count).lgamma().coeffs()
    return [term * factorial(k) if k > 1 else term for k, term in enumerate(terms)]


def zetas(s: Ball, a: Ball, count: int) -> list[Ball]:
    """ζ(s, a) and its first count - 1 derivatives in s."""
    if a < 0 and s.is_integer() and 1 < s < SERIES_TERMS:  # real, unlike its derivatives
        order = int(s.unique_fmpz())
        return [polygammas(a, order + 1)[order] * (-1) ** order / factorial(order - 1), *[NAN] * (count - 1)]
    if a == 1 and s > current_bits() / 4 + 4 * count:
        # Arb's error is absolute here, and the derivatives are tiny. The tail is less than its first term.
        logs = [arb(n).log() for n in range(2, 34)]
        powers = [(-s * log).exp() for log in logs]
        sums = [[(-log) ** k * power for log, power in zip(logs, powers, strict=True)] for k in range(count)]
        return [widen(sum(terms, arb(int(k == 0))), 4 * terms[-1]) for k, terms in enumerate(sums)]
    terms = arb_series([s, 1], prec=count).zeta(a).coeffs() if not (s - 1).contains(0) else []
    return [terms[k] * factorial(k) if k < len(terms) else NAN for k in range(count)]


def like_identity(function: Callable[[Ball], Ball], x: Ball) -> Ball:
    """expm1, sinh or tanh. Once the exponent of x outgrows a machine word, Arb's own keep only 28 bits."""
    return widen(x, x * x) if abs(x) < _MINUTE else function(x)


def bessel(function: Callable[[Ball, Ball], Ball], order: Ball, x: Ball) -> Ball:
    """I or K, which on a wide ball Arb encloses slowly and loosely."""
    if (
        order.rel_accuracy_bits() <= 32 and order.rad() > 2.0**-32
    ):  # both are monotone in the order, from 0 on (DLMF 10.37)
        return monotone(lambda end: bessel(function, end, x), order) if order > 0 and x > 0 else NAN
    if x.rel_accuracy_bits() > 32 or x.rad() < 2.0**-32 or not x.is_finite():
        return function(x, order)
    if function is arb.bessel_i and order.is_integer():  # monotone on each side of zero
        value = monotone(lambda end: function(end, order), x)
        return value.union(function(ZERO, order)) if x.contains(0) else value
    steady = x > 0 and (order >= 0 or function is arb.bessel_k)
    return monotone(lambda end: function(end, order), x) if steady else function(x, order) if x.rad() < 1 else NAN


def erfc(x: Ball) -> Ball:
    """Beyond 2**20, Arb's own gives only an upper bound."""
    return (-x * x).exp() * (x * x).hypgeom_u(_HALF, _HALF) / arb.const_sqrt_pi() if x > 65536 else x.erfc()


def log_normal_mass(low: Ball, high: Ball) -> Ball:
    """From the upper tail or its mirror image, whichever is smaller."""
    near, far = (low, high) if low > -high else (-high, -low)
    tails = [arb(2 * (z < 0)) if abs(z) == arb.pos_inf() else erfc(z / arb(2).sqrt()) for z in (near, far)]
    return ((tails[0] - tails[1]) / 2).log()


def acot(x: Ball) -> Ball:
    """sympy's branch, which jumps at 0."""
    return arb.pi() / 2 if x.is_zero() else (1 / x).atan()


def lerchphi(z: Ball, s: Ball, a: Ball) -> Ball:
    """mpmath's is a quadrature with an absolute tolerance, which gives small values as exactly 0."""
    value = acb(z).lerch_phi(s, a)
    real = (z < 1 and (a > 0 or s.is_integer())) or (s.is_integer() and s <= 0)
    return value.real if real else _real(value)


def fresnels(x: Ball) -> Ball:
    """Near 0, the error of Arb's own is absolute."""
    if not abs(x) < 1:
        return x.fresnel_s()
    phase = arb.pi() * x * x
    return phase * x / 6 * (-phase * phase / 16).hypgeom([arb(0.75)], [arb(1.5), arb(1.75)])


def elliptic_k(m: Ball) -> Ball:
    return _real(acb(m).elliptic_k())


def elliptic_e(m: Ball) -> Ball:
    return _real(acb(m).elliptic_e())


def _real(value: acb) -> Ball:
    return value.real if value.imag.is_zero() else NAN


def log_sum(small: Ball, total: Ball) -> Ball:
    """log(total), for total = 1 + small."""
    return small.log1p() if abs(small) < _HALF else total.log()


def choose(margin: Ball, closed: bool, then: Ball, otherwise: Ball) -> Ball:
    """`then` where the margin is positive, or zero and the condition closed."""
    if margin > 0 or (closed and margin.is_zero()):
        return then
    return otherwise if margin <= 0 else then.union(otherwise)


def heaviside(x: Ball, at_zero: Ball) -> Ball:
    return at_zero if x.is_zero() else choose(x, False, ONE, ZERO)


def isolated_root(function: Callable[[Ball], Ball], low: Ball, high: Ball) -> Ball:
    """Bisect, jumping ahead by the secant wherever that brackets the root."""
    bits = current_bits()
    with working_bits(2 * bits):
        low, high = low.mid(), high.mid()
        rising = function(high) > 0
        least = (high - low) * arb(2) ** -bits  # the root may be zero
        while high - low > abs(high).max(least) * arb(2) ** -bits:
            at_low, at_high, width = function(low), function(high), high - low
            guess = low - at_low * width / (at_high - at_low)
            margin = width * (width / abs(low).max(abs(high))).sqrt().min(ONE) / 8
            for point in ((low + high) / 2, guess - margin, guess + margin):
                point = point.mid()
                if low < point < high and not (value := function(point)).contains(0):
                    low, high = (low, point) if (value > 0) == rising else (point, high)
            if high - low >= width:
                break
    return low.union(high)


def through_mpmath(function: Callable[..., Any], *arguments: Ball) -> Ball:
    """A function that Arb lacks. The radius is an estimate: from two precisions, and from each argument's radius."""
    if not all(abs(argument) < _VAST for argument in arguments):  # mpmath may never return there
        return NAN
    bits, middle = current_bits(), [to_mpf(argument) for argument in arguments]

    def at(point: list[Any], extra: int) -> Ball:
        with working_bits(bits + extra):
            try:
                value = mpmath.mpmathify(function(*point))
            except (ArithmeticError, ValueError, mpmath.libmp.NoConvergence):
                return NAN
            return from_mpf(value.real) if abs(value.imag) <= abs(value.real) * mpmath.eps * 1024 else NAN

    value = at(middle, 32)
    error = abs(value - at(middle, 0)) + abs(value) * arb(2) ** -bits
    for position, argument in enumerate(arguments):
        if not argument.is_exact():
            moved = [*middle[:position], to_mpf(argument.upper()), *middle[position + 1 :]]
            error += 2 * abs(at(moved, 32) - value)
    return widen(value, error)
