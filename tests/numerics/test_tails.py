"""The exact series, and the verdicts on tails, zeros and signs that rest on them."""

import mpmath as mp
import pytest
import sympy as sp
from flint import arb

from derive.certainty import Certainty
from derive.evaluation.balls import from_mpf
from derive.numerics.domains.decomposition import decompose, zeros_of
from derive.numerics.domains.region import Region
from derive.numerics.tails.rays import Course, Growth, Ray, growth_at_stations
from derive.precision import working_bits
from derive.symbolic.arguments import parse, parse_list
from derive.symbolic.symbols import zeta_derivative

x, a, b, c = sp.symbols("x a b c", real=True)
SCOPE = {symbol.name: symbol for symbol in (x, a, b, c)}
(HALF_LINE,) = decompose([x], [x])


def read(text):
    return parse(text, SCOPE, "the test") if isinstance(text, str) else text


def ray(text, side=1):
    """x = exp(side·y)."""
    return Ray(HALF_LINE, Course((side,), (0,)), [read(text)])


def monomial_at(monomial, y):
    if monomial.depth is None:
        return sum((getattr(k, "ball", k) * monomial_at(m, y) for m, k in monomial.log), arb(0)).exp()
    for _ in range(monomial.depth):
        y = y.log()
    return y


BOTH_ENDS = """
    loggamma(x); gamma(x + 1/3); polygamma(0, 2*x); x*polygamma(1, x) - 1; polygamma(3, x); erfc(x); erfc(-x); erf(x)
    besseli(0, x); besseli(1, -x); besseli(5/2, x); besseli(-3/4, x); besselk(0, x); besselk(2, x); besselk(1/3, x)
    zeta(1 + x); atan(x); asinh(-x); acosh(2 + x); tanh(x); coth(x) - 1/x; log(cosh(x)); asin(x/(1 + x)); sin(x)/x
    sqrt(x^2 + 3) - x; log(log(3 + x))/x; beta(x, 3/2); binomial(2*x, x); 2 + cos(x); atan2(-1, x - 2)
    Max(x, 1/x)*Abs(1 - x); log(exp(x) - 1) - x; pi^x/(1 + x^2)^sqrt(2); acos(1/(1 + x))
"""
CASES = [(text.strip(), side) for line in BOTH_ENDS.split("\n") for text in line.split(";") for side in (1, -1)]
CASES = [case for case in CASES if case[0]]
CASES += [("(1 + 1/x)^x", 1)]
CASES += [("uppergamma(1/3, x)", 1), ("expint(2, x)", 1), *((zeta_derivative(2, 1 + x, 1), side) for side in (1, -1))]


@pytest.mark.parametrize(("text", "side"), CASES, ids=str)
def test_a_series_encloses_its_function_from_the_start_on(text, side):
    bits = 160 if "besselk" in str(text) else 1000  # mpmath's K is slow, and elsewhere its terms cancel
    with working_bits(bits):
        for length in (4, 6):
            series = ray(text, side).expansion(length, arb(4))(read(text))
            for y in (4, 4.5, 6):
                value = sp.lambdify(x, read(text), [{"zeta_derivative": lambda k, s, a: mp.zeta(s, a, k)}, "mpmath"])
                true = from_mpf(value(mp.exp(side * mp.mpf(y))))
                enclosure = sum(factor * monomial_at(m, arb(y)) for m, factor in series.balls)
                assert enclosure.overlaps(true + arb(0, abs(true) * 2.0 ** -(bits // 3)))
        assert enclosure.rad() < 0.6 * abs(true) or "cos(x)" in text or "sin(x)" in text


@pytest.mark.parametrize(
    ("integrand", "side", "converges"),
    [
        ("x^(-1.000000001)", 1, True),
        ("1/x", 1, False),
        ("x^(-0.999999999)", -1, True),
        ("1/(x*log(2 + x)^1.0001)", 1, True),
        ("1/(x*log(2 + x)*log(log(9 + x)))", 1, False),
        ("log(2 + x)^1000/x^1.001", 1, True),
        ("exp(log(2 + x)^1.01 - 1000*log(x))", 1, False),
        ("exp(x/10^200 - sqrt(x))", 1, False),
        ("exp(2*cos(x))/x^2", 1, True),
        ("x*polygamma(1, x) - 1", 1, False),
        ("1/sqrt(cosh(x) - 1)", -1, False),
        ("besseli(0, sqrt(2)*x)^2*exp(-sqrt(8)*x)", 1, False),
    ],
)
def test_integrals_on_either_side_of_convergence(integrand, side, converges):
    growth, certainty = ray(sp.log(read(integrand), evaluate=False), side).growth([sp.S.One], integral=True)
    assert certainty is Certainty.PROVED
    assert (growth is Growth.FALLS) == converges


def test_a_function_with_no_series_is_only_checked():
    assert ray("log(hyper([1], [3/2], 1/x)/x^2)").growth([sp.S.One], True) == (Growth.FALLS, Certainty.CHECKED)
    assert ray("log(hyper([1], [3/2], 1/x)/x)").growth([sp.S.One], True) == (Growth.RISES, Certainty.CHECKED)


def test_a_rise_is_no_witness_where_the_function_is_negligible():
    slow = ray("log(hyper([1], [3/2], 1/x)) + 10^9/x + log(x)")
    assert slow.growth([sp.S.One], landmark={x: arb(1)}).growth is Growth.UNKNOWN


@pytest.mark.parametrize(
    ("function", "growth"),
    [
        (lambda y: -y / 1000, Growth.FALLS),
        (lambda y: mp.log(y) + 5 / y, Growth.RISES),
        (lambda y: 3 + mp.exp(-y), Growth.LEVEL),
        (lambda y: y / 1000 - 50 * mp.log(y), Growth.UNKNOWN),
        (lambda y: 50 * mp.log(y) - y / 1000, Growth.UNKNOWN),
    ],
)
def test_stations_say_unknown_where_two_trends_pull_apart(function, growth):
    assert growth_at_stations([arb(float(function(y))) for y in (32, 64, 128, 256)], 1e-9) is growth


def test_zeros_that_a_grid_would_step_over():
    with working_bits(64):
        zeros = zeros_of(read("exp(-10^6*(x - 3)^2) - 1/(2 + x^2)"), x)
    starts = [mp.mpf("2.9985"), mp.mpf("3.0015")]
    expected = [mp.findroot(lambda t: mp.log(2 + t * t) - 10**6 * (t - 3) ** 2, (s, s + 1e-6)) for s in starts]
    assert zeros.proved
    assert [float(zero) for zero in zeros.found] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("expression", "positive", "sign"),
    [
        ("x*polygamma(1, x) - 1", "x", 1),
        ("exp(x) - 1 - x", "", 1),
        ("1 + x^2 - 11*exp(-10^8*(x - 3)^2)", "", 0),
        ("1 + x^2 - 9*exp(-10^8*(x - 3)^2)", "", 1),
        ("10^40 - x", "x", 0),
        ("c", "-a, a*c - b^2", -1),
        ("a + c - 2*b", "a, a*c - b^2", 1),
        ("a + c - 2.0001*b", "a, a*c - b^2", 0),
        ("(a - 7)^2 + (b - 9)^2 - 1/10^6", "", 0),
    ],
)
def test_a_sign_is_proved_or_not_claimed(expression, positive, sign):
    margins = tuple(parse_list(positive, SCOPE, "the test")) if positive else ()
    axes = tuple(sorted(sp.Tuple(read(expression), *margins).free_symbols, key=str))
    with working_bits(64):
        assert Region(axes, margins, axes).sign(read(expression)) == sign
