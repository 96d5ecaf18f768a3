"""Sums and integrals whose weight is not all in one place, or whose terms are not smooth."""

import mpmath as mp
import pytest
import sympy as sp
from digits import assert_digits

from derive import Family, InvalidInput, PrecisionNotReached, mdl, mle
from derive.declaration.measures import name_cumulants
from derive.evaluation.balls import to_mpf
from derive.evaluation.on_balls import ball, lambdify
from derive.precision import working_bits
from derive.symbolic.arguments import parse
from derive.symbolic.symbols import real

A = real("a")
exp = mp.exp


def cumulant_function(total):
    return name_cumulants(parse(f"log({total})", {"a": A}, "psi"), [A])


def geometric(t, last=None):
    return 1 / (1 - exp(t)) if last is None else mp.expm1(t * (last + 1)) / mp.expm1(t)


def gaussian(t, mean, precision):
    return mp.sqrt(mp.pi / precision) * exp(mean * t + t * t / (4 * precision))


def both_ends(t, n):
    """The terms further in are below 1e-60 of these."""
    return mp.fsum((exp(t * k) + exp(t * (n - k))) / mp.binomial(n, k) for k in range(60))


# The total as typed, a value of a, and the same total by algebra.
TOTALS = [
    ("Sum(exp(a*k)/binomial(600, k), (k, 0, 600))", "0", lambda t: both_ends(t, 600)),
    ("Sum(exp(a*k)/binomial(10^6, k), (k, 0, 10^6))", "1e-6", lambda t: both_ends(t, 10**6)),
    ("Sum(exp(a*k)*binomial(10^9, k), (k, 0, 10^9))", "-1/3", lambda t: (1 + exp(t)) ** 10**9),
    ("Sum(exp(a*k), (k, 0, 10^12))", "1e-13", lambda t: geometric(t, 10**12)),
    ("Sum(exp(a*k)*(2 + (-1)^k), (k, 0, oo))", "-1e-9", lambda t: 2 * geometric(t) + 1 / (1 + exp(t))),
    ("Sum(exp(a*k)*(2 + cos(2*pi*k)), (k, 0, oo))", "-1e-4", lambda t: 3 * geometric(t)),
    ("Sum(exp(a*k)*(2 + sin(k)), (k, 0, oo))", "-1/50", lambda t: 2 * geometric(t) + geometric(t + 1j).imag),
    ("Sum(exp(a*k)*(1 + k*2^k)/factorial(k), (k, 0, oo))", "1", lambda t: exp(exp(t)) + 2 * exp(t + 2 * exp(t))),
    ("Sum(exp(a*k)*(2 - sign(k))/factorial(k), (k, 0, oo))", "1", lambda t: exp(exp(t)) + 1),
    (
        "Sum(exp(a*k)*(1 + exp(-100*(k - 50000)^2)/10^6), (k, 0, 10^6))",
        "-1e-5",
        lambda t: geometric(t, 10**6) + exp(50000 * t) / 10**6,
    ),
    (
        "Sum(exp(a*k)*(exp(-k^2/10^6) + exp(-(k + 10^7)^2/10^8)), (k, -oo, oo))",
        "1e-7",
        lambda t: gaussian(t, 0, mp.mpf(10) ** -6) + gaussian(t, -(10**7), mp.mpf(10) ** -8),
    ),
    ("Sum(exp(a*Abs(k - 10^5)), (k, -oo, oo))", "-1e-5", lambda t: 2 * geometric(t) - 1),
    ("Sum(exp(a*k)*besseli(Abs(k), 2), (k, -oo, oo))", "1/2", lambda t: exp(2 * mp.cosh(t))),
    ("Sum(k^a*(2 + (-1)^k), (k, 1, oo))", "-3/2", lambda t: 2 * mp.zeta(-t) - mp.altzeta(-t)),
    (
        "Sum(k^a*(1 + 10^9*exp(-100*(k - 10^6)^2)), (k, 1, oo))",
        "-3/2",
        lambda t: mp.zeta(-t) + 10**9 * mp.power(10**6, t),
    ),
    (
        "Integral(exp(a*x)*(exp(-x^2) + exp(-10^6*(x - 10^4)^2)), (x, -oo, oo))",
        "1e-3",
        lambda t: gaussian(t, 0, 1) + gaussian(t, 10**4, 10**6),
    ),
    (
        "Integral(exp(a*x)*(1 + exp(-10^8*(x - 3)^2)/10^9), (x, 0, oo))",
        "-2",
        lambda t: gaussian(t, 3, 10**8) / 10**9 - 1 / t,
    ),
    (
        "Integral(exp(a*x)*(1 + exp(-10^8*(x - 3)^2))^2, (x, 0, oo))",
        "-2",
        lambda t: 2 * gaussian(t, 3, 10**8) + gaussian(t, 3, 2 * 10**8) - 1 / t,
    ),
    (
        "Sum(exp(a*k)/(1 + exp(-100*(k - 50000)^2)), (k, 0, oo))",
        "-1e-5",
        lambda t: geometric(t) - exp(50000 * t) / 2,
    ),
    ("Integral(exp(a*x)*x^2*exp(-x^2), (x, -oo, oo))", "3", lambda t: gaussian(t, 0, 1) * (2 + t * t) / 4),
]


@pytest.mark.parametrize(("total", "a", "exact"), TOTALS, ids=[total for total, *_ in TOTALS])
def test_no_weight_is_lost(total, a, exact):
    psi, a = cumulant_function(total), sp.Rational(a)
    with working_bits(160):
        found = lambdify([A], [psi.diff(A, order) for order in range(3)])(ball(a))
        expected = [mp.diff(lambda t: mp.log(exact(t)), mp.mpf(a.p) / a.q, order) for order in range(3)]
    assert all(value.rel_accuracy_bits() > 80 for value in found)
    assert_digits(map(to_mpf, found), expected, 24)


def test_a_fit_between_two_distant_peaks():
    family = Family(statistic="x", carrier="exp(-(x - 100)^2*(x - 1000)^2/10^6)", support="x >= 0, integer")
    (theta,) = mle(family).fit([100, 101, 99, 102], digits=20).theta
    with mp.workdps(30):
        terms = [exp(theta * k - mp.mpf((k - 100) * (k - 1000)) ** 2 / 10**6) for k in range(1100)]
        assert abs(mp.fdot(terms, range(1100)) / mp.fsum(terms) - 100.5) < 1e-17


def test_a_quartic_with_its_higher_peak_far_away():
    psi = name_cumulants(
        parse("log(Integral(exp(a*x + b*x^2 + c*x^3 + d*x^4), (x, -oo, oo)))", {n: real(n) for n in "abcd"}, "psi"),
        axes := [real(n) for n in "abcd"],
    )
    found = psi.subs(zip(axes, [sp.Rational(1, 100), -(10**6), 2000, -1], strict=True)).evalf(20)

    def expected():
        wells = ([centre + mp.mpf(k) / 200 for k in range(-4, 5)] for centre in (0, 1000))
        return [mp.log(mp.fsum(mp.quad(lambda x: exp(x / 100 - (x * (x - 1000)) ** 2), well) for well in wells))]

    assert_digits([found], expected, 18)


@pytest.mark.parametrize(
    ("total", "reason"),
    [
        ("Sum(k^a*(2 + sin(k)), (k, 1, oo))", "neither to become negligible nor to fall smoothly"),
        ("Sum(exp(a*k)*(2 + sin(k)), (k, 0, 10^6))", "not smooth enough"),
        ("Sum(exp(a*k)*(50.5 - k)/factorial(k), (k, 0, oo))", "is not positive"),
        ("Integral(exp(a*x)*airyai(x), (x, 0, oo))", "no known asymptotic series"),
    ],
)
def test_what_cannot_be_bounded_is_refused_with_the_reason(total, reason):
    with pytest.raises(PrecisionNotReached, match=reason):
        mle(Family(f"log({total})", "a")).evaluate(1, 500_000)


@pytest.mark.parametrize(
    ("total", "margins"),
    [
        ("Sum(log(k)^a/k, (k, 2, oo))", {-A - 1}),
        ("Sum(exp(a*k*(-1)^k - k), (k, 0, oo))", {1 - A, 1 + A}),
        ("Sum(exp(a*k - sqrt(2)*k), (k, 0, oo))", {sp.sqrt(2) - A}),
        ("Sum(exp(a*k - k^2/10^300), (k, 0, oo))", set()),
        ("Integral(Abs(x)^a*exp(-x^2), (x, -oo, oo))", {A + 1}),
    ],
)
def test_where_a_total_converges(total, margins):
    assert set(cumulant_function(total).margins()) == margins


def test_a_total_that_diverges_only_far_out():
    with pytest.raises(InvalidInput, match="diverges for every value"):
        Family("log(Integral(exp(a*x + x^2/10^300), (x, 0, oo)))", "a")


def test_mdl_for_conway_maxwell_poisson():
    data = [5, 3, 0, 2, 0, 3, 2, 3, 6, 1, 2, 1, 2, 1, 3, 3, 3, 5, 2, 9]
    theta = mdl(Family("log(Sum(exp(a*k)/factorial(k)^nu, (k, 0, oo)))", "a nu")).fit(data, digits=15).theta

    def length(a, nu):
        """−log-likelihood − ln √det g, under Jeffreys' prior."""
        columns = range(200), [-mp.loggamma(k + 1) for k in range(200)]
        terms = [exp(a * k + nu * s) for k, s in zip(*columns, strict=True)]
        total = mp.fsum(terms)
        u, v = ([s - mean for s in column] for column in columns for mean in [mp.fdot(terms, column) / total])
        uu, uv, vv = (mp.fsum(map(mp.fprod, zip(terms, p, q, strict=True))) for p, q in ((u, u), (u, v), (v, v)))
        return -mp.fsum(mp.log(terms[k] / total) for k in data) - mp.log((uu * vv - uv * uv) / total**2) / 2

    with mp.workdps(30):
        assert all(abs(mp.diff(length, theta, orders)) < 1e-11 for orders in ((1, 0), (0, 1)))


def test_a_million_terms_with_their_weight_at_one_end_are_still_minimal():
    family = Family("log(Sum(exp(a*k + b*k^2), (k, 0, 10^6)))", "a b")
    found = family.psi.subs(zip(family.theta, [-(10**6), 1], strict=True)).evalf(15)
    assert_digits([found], lambda: [mp.log(2)], 14)  # the two ends weigh 1 each, and their neighbours exp(-999999)


def test_a_fit_to_a_long_finite_sum():
    """So far from the ends it is a normal on the integers, here with mean 450 and variance 5000/3."""
    family = Family("log(Sum(exp(a*k + b*k^2), (k, 0, 1000)))", "a b")
    assert_digits(mle(family).fit([400, 500, 450], digits=15).theta, [sp.Rational(27, 100), sp.Rational(-3, 10000)], 15)
