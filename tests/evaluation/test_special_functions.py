"""Every function that a user may type, in Arb and in SciPy, against sympy's value on either side of its cuts."""

import math

import mpmath
import numpy as np
import pytest
import sympy as sp

import derive
from derive.evaluation.on_arrays import on_arrays
from derive.evaluation.on_balls import ball, lambdify
from derive.failures import Unresolved
from derive.precision import working_bits
from derive.symbolic.arguments import parse
from derive.symbolic.shared_parts import Differentiator

X = sp.Symbol("x", real=True)
POINTS = [sp.Rational(k, 16) for k in (-117, -41, -23, -5, 3, 11, 27, 149)]
UNARY = """
    exp log sqrt cbrt Abs sign Heaviside sin cos tan cot sec csc sinc asin acos atan acot sinh cosh tanh coth sech
    csch asinh acosh atanh acoth gamma loggamma digamma trigamma factorial erf erfc erfi erfinv erfcinv airyai
    airybi zeta Ei li Si Ci Shi Chi LambertW elliptic_k elliptic_e fresnels fresnelc
""".split()
BINARY = """
    root(x,3) x^(2/3) Min(x,1) Max(x,1) atan2(x,-2) atan2(-2,x) polygamma(2,x) beta(x,5/2) binomial(x,5/2)
    binomial(7,x) binomial(x,3) lowergamma(4/3,x) uppergamma(4/3,x) besseli(0,x) besseli(1,x) besseli(3,x)
    besseli(1/3,x) besselk(1,x) besselk(1/3,x) besselj(2,x) besselj(1/3,x) bessely(1,x) zeta(5/2,x) zeta(x,3/2)
    polylog(2,x) polylog(5/2,x) expint(4/3,x) expint(2,x) LambertW(x,-1) log(x,2) log(besseli(1,x))
""".split()
NOT_ON_ARRAYS = """
    airyai airybi Ei li Si Ci Shi Chi LambertW elliptic_k elliptic_e fresnels fresnelc lowergamma uppergamma bessely
    polylog expint
""".split()


def by_sympy(expression, point):
    """NaN where the value is not real."""
    if isinstance(expression, sp.erfinv | sp.erfcinv):
        inside = point if isinstance(expression, sp.erfinv) else 1 - point
        return float(sp.erfinv(inside).evalf(30)) if abs(inside) < 1 else math.nan
    value = complex(expression.subs(X, point).evalf(30))
    return value.real if abs(value.imag) <= 1e-25 * abs(value) else math.nan


@pytest.mark.parametrize("text", [f"{name}(x)" for name in UNARY] + BINARY)
def test_a_value_is_right_or_missing(text):
    expression = parse(text, {"x": X}, "psi")
    on_balls, compared = lambdify([X], [expression]), 0
    slope = lambdify([X], [Differentiator()(expression, X)])
    try:
        (doubles,) = on_arrays([X], [expression])(np.array(POINTS, dtype=float))
    except Unresolved:
        assert text.partition("(")[0] in NOT_ON_ARRAYS
        doubles = np.full(len(POINTS), np.nan)
    else:
        assert np.isfinite(doubles).any()
    for point, double in zip(POINTS, doubles, strict=True):
        expected, step = by_sympy(expression, point), sp.Rational(1, 10**12)
        if point == POINTS[-2] and math.isfinite(expected) and np.isfinite(doubles).any():
            assert math.isfinite(double)
        assert math.isnan(double) or double == pytest.approx(expected, rel=1e-11), point
        with working_bits(200):
            if (value := on_balls(ball(point))[0]).is_finite():
                assert float(value) == pytest.approx(expected, rel=1e-14), point
                above, below = (on_balls(ball(point + side * step))[0] for side in (1, -1))
                difference = float((above - below) / ball(2 * step))
                if (derivative := slope(ball(point))[0]).is_finite():
                    assert float(derivative) == pytest.approx(difference, rel=1e-12, abs=1e-30), point
                    compared += 1
    assert compared


@pytest.mark.parametrize("text", ["trigamma(x)", "polygamma(2,x)", "polygamma(5,x)", "zeta(2,x)", "zeta(3,x)"])
def test_polygamma_of_a_negative_number(text):
    """By recurrence from x + 40. Far out, ζ(s, 1/2 − k) = ζ(s, 1/2) + (−1)^s (ζ(s, 1/2) − ζ(s, k + 1/2))."""
    expression = parse(text, {"x": X}, "psi")
    s = int(expression.args[0]) + isinstance(expression, sp.polygamma)
    factor, far = (-1) ** s * math.factorial(s - 1) if isinstance(expression, sp.polygamma) else 1, 10**12
    with mpmath.workdps(100):
        sums = {x: mpmath.zeta(s, mpmath.mpf(x) + 40) + sum((mpmath.mpf(x) + k) ** -s for k in range(40))
                for x in (-1e-9, -0.5, -2.3, -7.999, -30.5001, 1.5)}  # fmt: skip
        sums[0.5 - far] = mpmath.zeta(s, 0.5) + (-1) ** s * (mpmath.zeta(s, 0.5) - mpmath.zeta(s, far + 0.5))
        expected = pytest.approx([float(factor * value) for value in sums.values()], rel=1e-13, abs=0)
    assert on_arrays([X], [expression])(np.array([*sums]))[0].tolist() == expected
    with working_bits(300):
        assert [float(lambdify([X], [expression])(ball(sp.Rational(x)))[0]) for x in sums] == expected
        assert not lambdify([X], [expression])(ball(sp.Integer(-3)))[0].is_finite()
    assert not np.isfinite(on_arrays([X], [expression])(np.array([-3.0]))).any()


def test_a_parameter_that_is_the_trigamma_of_a_negative_number():
    estimator = derive.mle(derive.Family("-log(-t)", "t", standard={"u": "trigamma(t/2)"}))
    assert float(estimator.evaluate(5, 1).standard["u"]) == pytest.approx(math.pi**2 / 2 + 4, rel=1e-15)
