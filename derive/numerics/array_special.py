"""Special functions on arrays that scipy lacks, or is slow at."""

from typing import Any

import numpy as np
import sympy as sp

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B₂, B₄, …
_SHIFT = 9


def trigamma(x: np.ndarray) -> np.ndarray:
    """For x > 0, by recurrence and the asymptotic series (DLMF 5.15.5, 5.15.8): several times faster than scipy."""
    total, z = np.zeros(np.shape(x)), np.where(x > 0, x, np.nan)
    for _ in range(_SHIFT):
        total += 1 / (z * z)
        z += 1
    inverse = 1 / z
    square, series = inverse * inverse, np.zeros(np.shape(x))
    for number in reversed(_BERNOULLI):
        series += number
        series *= square
    return total + inverse * (1 + series + inverse / 2)


def zeta_series(order: int, s: np.ndarray, a: np.ndarray) -> np.ndarray:
    """A derivative in s of ζ(s, a), for s > 1: Euler–Maclaurin summation (DLMF 25.11.5), term by term."""
    s, end = np.where(s > 1, s, np.nan), a + 24
    total: Any = sum((-np.log(a + k)) ** order * (a + k) ** -s for k in range(24))
    rising, correction = np.polynomial.Polynomial([0, 1]), np.polynomial.Polynomial([0.5])
    factorial = 1.0
    for k, number in enumerate(_BERNOULLI, 1):
        factorial *= 2 * k * (2 * k - 1)
        correction += rising * (number / factorial / end ** (2 * k - 1))
        rising *= np.polynomial.Polynomial.fromroots([1 - 2 * k, -2 * k])
    for j in range(order + 1):
        factor = correction.deriv(j)(s) + end * float((-1) ** j * sp.factorial(j)) / (s - 1) ** (j + 1)
        total = total + float(sp.binomial(order, j)) * factor * (-np.log(end)) ** (order - j) * end**-s
    return total
