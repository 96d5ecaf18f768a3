"""Users' models whose parameters cover part of the family, or whose sums and integrals mislead."""

import mpmath as mp
import pytest
import sympy as sp
from digits import assert_digits

from derive import DoesNotExist, Family, InvalidInput, mdl, mle, projected_bayes

LINE = "-oo < x < oo"


def test_the_posterior_stays_where_the_parameters_reach():
    family = Family.from_density(
        "exp(-x^2/(2*(1 + s^2)))/sqrt(2*pi*(1 + s^2))", parameters="s", support=LINE, domain="s > 0"
    )
    with mp.workdps(40):  # the squares sum to 10, and Jeffreys' prior is dv/v on v > 1
        total, moment = (mp.quad(lambda v, k=k: v ** (k - 3.5) * mp.exp(-5 / v), [1, 10, mp.inf]) for k in (0, 1))
        expected = mp.sqrt(moment / total - 1)
    assert_digits([projected_bayes(family).fit([1, -1, 2, -2, 0], digits=20).standard["s"]], [expected], 20)
    with pytest.raises(DoesNotExist, match="is not real"):
        _ = mle(family).fit(["0.2", "-0.7", "0.5"]).standard


def test_a_recombination_fraction_stays_below_one_half():
    family = Family.from_density(
        "((1 - exp(-2*d))/2)^x*((1 + exp(-2*d))/2)^(1 - x)",
        parameters="d",
        support="0 <= x <= 1, integer",
        domain="d > 0",
    )
    with mp.workdps(40):
        expected = mp.betainc(3.5, 3.5, 0, 0.5) / mp.betainc(2.5, 3.5, 0, 0.5)
    assert_digits(projected_bayes(family).fit([1, 0, 0, 1, 0], digits=20).eta, [expected], 20)


@pytest.mark.parametrize(
    ("mean", "side", "expected"), [("sqrt(b)", 1, 4), ("1/sqrt(b)", 1, "1/4"), ("-sqrt(b - 3)", -1, 7)]
)
def test_parameters_that_reach_only_some_members_name_no_other(mean, side, expected):
    estimator = mle(Family.from_density(f"exp(-(x - ({mean}))^2/2)/sqrt(2*pi)", parameters="b", support=LINE))
    assert_digits(estimator.fit([side, 3 * side]).standard.values(), [expected], 25)
    with pytest.raises(DoesNotExist, match="keeps rising"):
        estimator.fit([-side, -3 * side])


@pytest.mark.parametrize(
    ("pdf", "support"),
    [
        ("l*exp(-l*x)", "0 < x < 10000"),
        ("l*exp(-l*x)", "0 < x < 10^12"),
        ("l^x*exp(-l)/factorial(x)", "0 <= x <= 60, integer"),
        ("l^x*exp(-l)/factorial(x)", "0 <= x <= 10^9, integer"),
        ("exp(-x^2/(2*l))/sqrt(2*pi*l)", "x > -10^8"),
    ],
)
def test_a_distant_truncation_needs_its_constant(pdf, support):
    with pytest.raises(InvalidInput, match="not 1"):
        Family.from_density(pdf, parameters="l", support=support)


def test_borel_needs_lambert_w():
    family = Family.from_density(
        "exp(-m*x)*(m*x)^(x - 1)/factorial(x)", parameters="m", support="x >= 1, integer", domain="0 < m < 1"
    )
    assert mle(family).fit([1, 3, 8]).standard["m"] == 0.75  # the mean is 1/(1 - m)


def test_a_wall_at_zero_that_is_found_numerically():
    pareto = {"pdf": "a*3^a/x^(a + 1)/(1 - (3/10)^a)", "parameters": "a", "support": "3 < x < 10"}
    implied, stated = (projected_bayes(Family.from_density(**pareto, domain=domain)) for domain in (None, "a > 0"))
    assert_digits(implied.fit([4, 7, 5], digits=15).theta, stated.fit([4, 7, 5]).theta, 15)


@pytest.mark.parametrize(
    ("carrier", "support", "total"),
    [
        ("exp(-x)", "x > 1", lambda t: mp.gammainc(t + 1, 1)),
        ("1", "1 <= x <= 1000, integer", lambda t: mp.fsum(mp.mpf(k) ** t for k in range(1, 1001))),
    ],
)
def test_an_unwieldy_closed_form_gives_way_to_the_sum(carrier, support, total):
    (theta,) = mle(Family(statistic="log(x)", carrier=carrier, support=support)).fit([2, 3, 4], digits=15).theta
    with mp.workdps(30):
        assert abs(mp.diff(lambda t: mp.log(total(t)), theta) - mp.log(24) / 3) < 1e-13


def test_a_derivative_out_of_reach_is_refused():
    with pytest.raises(InvalidInput, match="write it as an Integral"):
        Family("log(uppergamma(t, 1))", "t")


def test_a_second_peak_is_not_dropped():
    near, far = "exp(a*k)/factorial(k)", "exp(a*k - 3000)*3000^k/factorial(k)"
    for total in (f"Sum({near} + {far}, (k, 0, oo))", f"Sum({near}, (k, 0, oo)) + Sum({far}, (k, 0, oo))"):
        family = Family(f"log({total})", "a")
        assert float(family.psi.subs(family.theta[0], 0).evalf(15)) == pytest.approx(float(mp.log(mp.e + 1)), rel=1e-14)


def test_zero_terms_are_named_as_the_cause():
    with pytest.raises(InvalidInput, match="every term of the sum must be positive"):
        Family("log(Sum(exp(a*k)*(1 + (-1)^k)/factorial(k), (k, 0, oo)))", "a")


def test_a_constant_that_is_right_on_one_branch_only():
    with pytest.raises(InvalidInput, match="not 1"):
        Family.from_density("exp(-(x - m)^2/2)/sqrt(2*pi)*Max(1, m - 10^7)", parameters="m", support=LINE)


def test_a_closed_form_that_fails_only_far_out_is_not_used(monkeypatch):
    def wrong_below_minus_100(measure, _, exponent):
        t = exponent.coeff(measure.x)
        return (sp.exp(t) - 1) / t * (1 + abs(t + 100) - (t + 100))

    monkeypatch.setattr("derive.models.densities.log_partition._by_sympy", wrong_below_minus_100)
    assert Family(statistic="x", carrier=1, support="0 < x < 1").model.summed


@pytest.mark.parametrize(
    ("psi", "statistic", "carrier", "support", "cause"),
    [
        ("exp(t)", "2*x", "1/factorial(x)", "x >= 0, integer", "the mean of 2\\*x"),
        ("-log(-t)", "x", "x", "x > 0", "the mean of x"),
        ("-log(t)", "x", "1", "x > 0", "infinite"),
    ],
)
def test_psi_must_match_its_statistic_and_carrier(psi, statistic, carrier, support, cause):
    family = Family(psi, "t", statistic=statistic, carrier=carrier, support=support)
    with pytest.raises(InvalidInput, match=f"psi does not match.*{cause}"):
        mle(family).fit([1, 2])


def test_a_carrier_need_not_be_normalised():
    family = Family("exp(t)", "t", statistic="x", carrier="7/factorial(x)", support="x >= 0, integer")
    assert_digits(mle(family).fit([1, 2]).theta, lambda: [mp.log(1.5)], 30)


def test_a_prior_is_followed_beyond_where_the_sum_is():
    series = Family("log(Sum(exp(t*k)/factorial(k), (k, 0, oo)))", "t")
    for build in (projected_bayes, mdl):
        with pytest.raises(DoesNotExist, match="t → −∞"):
            build(series, "exp(t^2/10^9)").evaluate(10, 3)


def test_a_prior_that_levels_off_late_is_proper():
    """It is 1/t^2 down to |t| = 1e-10, which with one observation alone would not be integrable."""
    summed, closed = Family("log(Integral(exp(t*x), (x, 0, oo)))", "t"), Family("-log(-t)", "t")
    found, expected = (projected_bayes(f, "1/(t^2 + 1/10^20)").evaluate(1, 3, 5).eta for f in (summed, closed))
    assert_digits(found, expected, 5)


def test_parameters_whose_inverse_folds_back_only_far_out_name_no_other_member():
    family = Family.from_density(
        "exp(-(x - 100*asin(b))^2/2)/sqrt(2*pi)", parameters="b", support=LINE, domain="-1 < b < 1"
    )
    assert_digits(mle(family).fit([100]).standard.values(), [sp.sin(1)], 25)
    with pytest.raises(DoesNotExist, match="b → 1"):
        mle(family).fit([200])
    with pytest.raises(InvalidInput, match="takes some values twice"):
        Family.from_density("exp(-(x - b^3 + b)^2/2)/sqrt(2*pi)", parameters="b", support=LINE)
