"""Special functions on arrays that scipy lacks, or is slow at."""

from typing import Any

import numpy as np

from derive import limits

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B₂, B₄, …
_SHIFT = 9


def trigamma(x: np.ndarray) -> np.ndarray:
    """By recurrence and the asymptotic series (DLMF 5.15.5, 5.15.8): several times faster than scipy."""
    if np.any(x < 0):
        return hurwitz(2, x)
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


def hurwitz(s: Any, a: np.ndarray) -> np.ndarray:
    """ζ(s, a). Below a = 0 scipy takes |a| steps; here a whole s is reflected (DLMF 5.15.6), and others are NaN."""
    from scipy.special import zeta

    values = zeta(s, np.where(a < 0, np.nan, a))
    if not np.any(a < 0) or np.ndim(s) or s % 1 or not 1 < s <= limits.POLYGAMMA_ORDER + limits.ORDER:
        return values
    near = a - np.round(a)
    cotangent = np.where(abs(near) < 0.25, 1 / np.tan(np.pi * near), np.tan(np.pi * (np.copysign(0.5, near) - near)))
    whole_line = np.polynomial.Polynomial([0, np.pi])  # Σ (a + k)^−s over all k, as a polynomial in cot πa
    for k in range(1, int(s)):
        whole_line = whole_line.deriv() * np.polynomial.Polynomial([1, 0, 1]) * (np.pi / k)
    return np.where(a < 0, whole_line(cotangent) - (-1) ** s * zeta(s, 1 + abs(a)), values)


def log_normal_mass(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """To full relative accuracy in both tails."""
    from scipy.special import log_ndtr, ndtr

    top, bottom = np.asarray(np.minimum(high, -low)), np.asarray(np.minimum(low, -high))
    found = np.asarray(np.log(ndtr(top) - ndtr(bottom)))
    if (far := top < -30).any():  # Φ underflows at −38
        near = log_ndtr(top[far])
        found[far] = near + np.log(-np.expm1(log_ndtr(bottom[far]) - near))
    return found
