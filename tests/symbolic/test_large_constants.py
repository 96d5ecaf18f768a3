"""Powers that sympy would write out as integers of unbounded length."""

import pytest
import sympy as sp

from derive.evaluation.on_balls import ball
from derive.symbolic.shared_parts import substitute


def test_an_exponent_with_a_long_denominator_is_not_multiplied_out():
    x, s, k = sp.symbols("x s k", positive=True)
    (power,) = substitute([(x / s) ** k], {s: sp.Rational(26.8292380317951), k: sp.Rational(0.878105499129449)})
    (value,) = substitute([power], {x: sp.Integer(20)})
    assert float(ball(value)) == pytest.approx((20 / 26.8292380317951) ** 0.878105499129449, rel=1e-14)
