"""Comparing numbers to a stated number of digits."""

import mpmath
import sympy as sp


def exact(value):
    return mpmath.mpf(sp.N(value, mpmath.mp.dps)) if isinstance(value, sp.Basic) else mpmath.mpmathify(value)


def assert_digits(found, expected, digits):
    """`expected` may be a function, which then runs at more than enough precision."""
    with mpmath.workdps(digits + 15):
        expected = expected() if callable(expected) else expected
        for value, wanted in zip(found, expected, strict=True):
            wanted = exact(wanted)
            assert abs(value - wanted) <= mpmath.mpf(10) ** -digits * abs(wanted), (value, wanted)
