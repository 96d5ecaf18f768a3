"""A second opinion on the tuned rule: mpmath.quad on the same centred line."""

import math
from functools import cache

import mpmath
from flint import arb

from derive.errors import option
from derive.evaluation.balls import Ball, from_mpf, to_mpf, widen
from derive.failures import Unresolved
from derive.numerics.integrate.trapezoid import Centred, total
from derive.precision import current_bits, working_bits

_GAUSS_DIGITS = 25  # beyond this, computing the Gauss nodes costs more than they save


def by_mpmath(integrand: Centred, low: float, high: float, digits: float, strict: bool) -> list[Ball]:
    """Its own error estimate extrapolates, so a strict call runs it twice."""
    bits = current_bits()
    # mpmath's tolerance is absolute and set by its precision, for each value of which it computes new nodes.
    precision = 64 * math.ceil(digits / 18)
    units = [limit * arb(2) ** (precision - 4) if limit > 0 else arb(1) for limit in integrand.allowed]
    method = "gauss-legendre" if digits <= _GAUSS_DIGITS else "tanh-sinh"

    @cache
    def scaled(u: mpmath.mpf) -> list[mpmath.mpf]:
        with working_bits(bits):
            node = from_mpf(u)
            values = total(integrand, [integrand.row(node)], lambda k: node, arb(16))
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
            raise Unresolved(f"mpmath's quadrature does not converge; try {option('method', 'quadrature')}")
        values.append(widen(value, error + limit / 128))
    return values
