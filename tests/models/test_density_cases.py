"""Densities that are typed in cases, and the verdicts on those that are no full family."""

import mpmath as mp
import pytest
import sympy as sp
from digits import assert_digits

from derive import Family, InvalidInput, Prior, mle, projected_bayes

R = sp.Rational
COUNTS, DATA = "x >= 0, integer", [0, 0, 0, 0, 1, 2, 3, 6]  # half are zeros, and the others average 3
POISSON, ZERO = "exp(-l)*l^x/factorial(x)", "w + (1 - w)*exp(-l)"
DOMAIN = "0 < w < 1, l > 0"


def fitted(pdf, parameters, support, data, domain=None):
    family = Family.from_density(pdf, parameters=parameters, support=support, domain=domain)
    return mle(family).fit(data, digits=20).standard.values()


def truncated_rate():
    return mp.findroot(lambda rate: rate / -mp.expm1(-rate) - 3, 3)


@pytest.mark.parametrize("domain", [DOMAIN, None])
@pytest.mark.parametrize(
    "pdf",
    [
        *(f"Piecewise(({ZERO}, {zero}), ((1 - w)*{POISSON}, True))" for zero in ("x < 1", "x == 0", "x <= 0")),
        *(f"Piecewise(((1 - w)*{POISSON}, {more}), ({ZERO}, True))" for more in ("x > 0", "x >= 1")),
        f"Piecewise((Piecewise(({ZERO}, x < 1), ((1 - w)*{POISSON}, True)), x >= 0), (0, True))",
        *(f"w*{at_zero} + (1 - w)*{POISSON}" for at_zero in ("Heaviside(1/2 - x)", "0^x", "(1 - sign(x))")),
    ],
)
def test_the_zero_inflated_poisson(pdf, domain):
    assert_digits(fitted(pdf, "w l", COUNTS, DATA, domain), lambda: [1 - 1.5 / truncated_rate(), truncated_rate()], 20)


@pytest.mark.parametrize(
    ("positive", "domain", "expected"),
    [
        ("l^x/factorial(x)/(exp(l) - 1)", DOMAIN, truncated_rate),
        ("exp(-l)*l^(x - 1)/factorial(x - 1)", DOMAIN, lambda: 2),
        ("l*(1 - l)^(x - 1)", None, lambda: mp.mpf(1) / 3),
        (
            "x^(-l)/zeta(l)",
            "0 < w < 1, l > 1",
            lambda: mp.findroot(lambda s: mp.zeta(s, derivative=1) / mp.zeta(s) + mp.log(36) / 4, 1.7),
        ),
    ],
)
def test_hurdles(positive, domain, expected):
    pdf = f"Piecewise((w, x == 0), ((1 - w)*{positive}, True))"
    assert_digits(fitted(pdf, "w l", COUNTS, DATA, domain), lambda: [0.5, expected()], 20)


def test_the_zero_inflated_geometric():
    pdf = "Piecewise((w + (1 - w)*p, x == 0), ((1 - w)*p*(1 - p)^x, True))"
    assert_digits(fitted(pdf, "w p", COUNTS, DATA, "0 < w < 1, 0 < p < 1"), [R(1, 4), R(1, 3)], 20)


@pytest.mark.parametrize("m", [6, 20])
def test_the_zero_inflated_binomial(m):
    pdf = f"Piecewise((w + (1 - w)*(1 - p)^{m}, x < 1), ((1 - w)*binomial({m}, x)*p^x*(1 - p)^({m} - x), True))"

    def expected():
        p = mp.findroot(lambda p: m * p / (1 - (1 - p) ** m) - 3, 3 / m)
        return [1 - 1.5 / (m * p), p]

    assert_digits(fitted(pdf, "w p", f"0 <= x <= {m}, integer", DATA, "0 < w < 1, 0 < p < 1"), expected, 20)


def test_zeros_and_ones_inflated():
    rest = f"(1 - w - v)*{POISSON}"
    pdf = f"Piecewise((w + {rest}, x == 0), (v + {rest}, x == 1), ({rest}, True))"

    def expected():
        rate = mp.findroot(lambda r: 3 * r * mp.expm1(r) - 11 * (mp.expm1(r) - r), 3)  # the mean above 1 is 11/3
        share = mp.mpf(3) / 8 / (mp.expm1(rate) - rate)
        return [0.5 - share, 0.125 - share * rate, rate]

    assert_digits(fitted(pdf, "w v l", COUNTS, DATA, "w > 0, v > 0, w + v < 1, l > 0"), expected, 20)


def test_the_posterior_of_a_hurdle():
    """The two parts are independent, and under a flat prior on w it is a beta."""
    family = Family.from_density(
        "Piecewise((w, x == 0), ((1 - w)*p*(1 - p)^(x - 1), True))", parameters="w p", support=COUNTS
    )
    estimate = projected_bayes(family, Prior("1", "standard")).fit([0, *DATA], digits=10)
    assert_digits([estimate.standard["w"]], [R(6, 11)], 10)


@pytest.mark.parametrize("support", ["x >= 0", None])
@pytest.mark.parametrize(
    "pdf",
    [
        "Piecewise((exp(-x/s)/s, x >= 0), (0, True))",
        "Piecewise((0, x < 0), (exp(-x/s)/s, True))",
        "Piecewise((exp(-x/s)/s, And(x >= 0, s > 0)), (0, True))",
        "Heaviside(x)*exp(-x/s)/s",
    ],
)
def test_zero_otherwise(pdf, support):
    assert_digits(fitted(pdf, "s", support, [0, 3, 6]), [3], 20)
    with pytest.raises(InvalidInput, match="outside the support"):
        fitted(pdf, "s", support, [-1, 3, 7])


@pytest.mark.parametrize(
    ("pdf", "support", "data", "expected"),
    [
        ("p*x + (1 - p)*(1 - x)", "0 <= x <= 1, integer", [0, 1, 1], R(2, 3)),
        ("Piecewise((p, x == 1), (1 - p, x == 0), (0, True))", "integer", [0, 1, 1], R(2, 3)),
        ("Piecewise((p, x < 1), (1 - p, True))", "0 < x < 2", ["0.5", 1, "1.5"], R(1, 3)),
        ("p*(1 - p)^x*exp(p^2*sin(pi*x))", COUNTS, [0, 1, 2], R(1, 2)),
    ],
)
def test_functions_need_only_agree_on_the_support(pdf, support, data, expected):
    assert_digits(fitted(pdf, "p", support, data, "0 < p < 1"), [expected], 20)


@pytest.mark.parametrize("factor", ["gamma(x + r + 1)/gamma(x + r)/(x + r)", "exp(r^2*(atan(x) + atan(1/x) - pi/2))"])
def test_an_identity_that_is_not_seen_leaves_a_general_model(factor):
    assert_digits(fitted(f"r*exp(-r*x)*{factor}", "r", "x > 0", [1, 2, 6], None), ["1/3"], 20)


@pytest.mark.parametrize(
    ("pdf", "parameters", "support", "cause"),
    [
        ("Piecewise((exp(m + 1000 - x), x > m + 1000), (0, True))", "m", None, "not regular.*moves"),
        ("Piecewise((exp(x - m), x < m), (exp(m - x), True))/2", "m", None, "not regular.*corner"),
        ("Piecewise((w, x == 0), ((1 - w)*exp(-x/s)/s, True))", "w s", "x >= 0", "integrates to .* not 1"),
        ("Piecewise((0, Abs(x) < 1), (r*exp(r - r*Abs(x))/2, True))", "r", None, "positive on one interval"),
    ],
)
def test_true_verdicts(pdf, parameters, support, cause):
    with pytest.raises(InvalidInput, match=cause):
        Family.from_density(pdf, parameters=parameters, support=support)
