"""The search for the highest peak, against dense grids and one-dimensional profiles."""

import mpmath
import numpy as np
import pytest
from scipy import optimize, stats

import derive
import families

CAUCHY_LOCATION = derive.Family.from_density("1/(pi*(1 + (x - m)^2))", parameters="m")


def test_the_highest_of_a_hundred_peaks():
    data = np.round(np.random.default_rng(2).uniform(0, 3000, 150), 2)
    grid = np.arange(0, 3000, 0.05)
    best = grid[np.log1p((data - grid[:, None]) ** 2).sum(axis=1).argmin()]
    assert float(derive.mle(CAUCHY_LOCATION).fit(data).standard["m"]) == pytest.approx(best, abs=0.05)


def test_more_peaks_than_can_be_surveyed_are_refused():
    with pytest.raises(derive.PrecisionNotReached, match="too many peaks"):
        derive.mle(CAUCHY_LOCATION).fit(np.round(np.random.default_rng(0).uniform(0, 300_000, 15_000), 2))


def test_the_nearest_turn_of_a_spiral():
    spiral = derive.Family("(a^2 + b^2)/2", "a b").submodel({"a": "t*cos(t)", "b": "t*sin(t)"}, "t", "t > 0")
    grid = np.arange(0, 100, 1e-3)
    best = grid[np.abs(grid * np.exp(1j * grid) - complex(-20, 30)).argmin()]
    assert float(derive.mle(spiral).evaluate(5, [-20, 30]).standard["t"]) == pytest.approx(best, abs=1e-3)


def test_a_peak_at_a_parameter_of_1e_minus_142():
    years = [1990, 1995, 2000, 2003, 2010, 1998]

    def total(b):
        return mpmath.fsum(mpmath.expm1(b * x) for x in years) / b

    with mpmath.workdps(40):  # for a given b, the best a is N/total
        b = mpmath.findroot(lambda b: sum(years) - len(years) * mpmath.diff(total, b) / total(b), 0.16)
        expected = [float(len(years) / total(b)), float(b)]
    found = derive.mle(families.gompertz()).fit(years).standard
    assert [float(found["a"]), float(found["b"])] == pytest.approx(expected, rel=1e-12, abs=0)


def test_a_step_that_overshoots_does_not_put_the_mean_outside_the_support():
    found = derive.mle(families.zero_inflated_poisson()).fit([0, 0, 100, 103, 98]).standard
    assert [float(found["p"]), float(found["rate"])] == pytest.approx([2 / 5, 301 / 3], rel=1e-14)  # up to e^-100


@pytest.mark.parametrize(
    ("family", "data", "reason"),
    [
        (families.weibull, [2, 2, 2], "unbounded as the shape → ∞"),
        (families.burr, [3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487], "keeps rising as the scale → ∞ and k → ∞"),
    ],
)
def test_the_way_out_of_the_domain_is_named(family, data, reason):
    with pytest.raises(derive.DoesNotExist, match=reason):
        derive.mle(family()).fit(data)


def test_a_flat_top_is_not_said_to_rise():
    cubic = families.normal().submodel({"mean": "t^3", "variance": "1"}, "t")
    with pytest.raises(derive.PrecisionNotReached, match="flat to second order"):
        derive.mle(cubic).fit([-1, 1])


def test_firths_estimate_exists_where_the_mle_is_infinite():
    """Sartori's (2006) case: a skew normal's shape, from positive values alone."""
    data, z = np.array([0.2, 0.5, 0.9, 1.3, 0.1, 1.8, 0.7, 0.4]), np.arange(-12, 12, 0.01)
    family = derive.Family.from_density("exp(-x^2/2)*erfc(-a*x/sqrt(2))/sqrt(2*pi)", parameters="a")

    def score(a, x):
        return x * np.exp(stats.norm.logpdf(a * x) - stats.norm.logcdf(a * x))

    def adjusted(a):
        weighted = stats.skewnorm.pdf(z, a) * score(a, z) ** 2
        return score(a, data).sum() - a / 2 * (weighted * z**2).sum() / weighted.sum()

    with pytest.raises(derive.DoesNotExist, match="keeps rising as a → ∞"):
        derive.mle(family).fit(data)
    found = derive.bias_reduced(family).fit(data).standard["a"]
    assert float(found) == pytest.approx(optimize.brentq(adjusted, 1, 4), rel=1e-10)


def test_a_posterior_density_that_is_unbounded_along_a_curved_ridge():
    hours = np.array([3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487])

    def log_density(shape, scale):
        return stats.weibull_min.logpdf(hours, shape, scale=scale).sum() - np.log(scale)

    assert log_density(0.004, 1e-100) > log_density(0.77, 81) + 100
    with pytest.raises(derive.DoesNotExist, match="no mode"):
        derive.posterior_mode(families.weibull(), "jeffreys").fit(hours)


def test_an_outlier_at_which_doubles_overflow():
    family = derive.Family.from_density("1/(pi*cosh(x - m))", parameters="m")
    expected = optimize.brentq(lambda m: np.tanh(np.array([1, 2, 1500]) - m).sum(), 0, 5)
    assert float(derive.mle(family).fit([1, 2, 1500]).standard["m"]) == pytest.approx(expected, rel=1e-11)


def test_a_curved_family_compiles_with_the_whole_statistic():
    curve = families.normal().submodel({"mean": "t", "variance": "t^2"}, "t", "t > 0")
    means = np.array([[1.0, 2.0], [3.0, 11.0]])
    expected = (np.sqrt(means[:, 0] ** 2 + 4 * means[:, 1]) - means[:, 0]) / 2
    assert derive.mle(curve).compile()(12, means)[:, 0] == pytest.approx(expected, rel=1e-10)


def test_a_likelihood_on_its_way_to_a_limit_does_not_hide_a_vanishing_information():
    """As a and b grow, the beta-binomial becomes a binomial, and ln det g falls without bound."""
    data = stats.betabinom(10, 1.4, 1.9).rvs(50, random_state=0)
    with pytest.raises((derive.DoesNotExist, derive.PrecisionNotReached), match="bounded below"):
        derive.mdl(families.beta_binomial(10)).fit(data)


def test_a_sum_goes_on_through_the_valley_between_two_modes():
    density = "(exp(-a)*a^x + exp(-200*a)*(200*a)^x)/(2*x!)"
    family = derive.Family.from_density(density, parameters="a", support="x >= 0, integer", domain="1/2 < a < 2")
    estimate = derive.mle(family).fit([1, 2, 200, 210], digits=10)
    # The modes do not overlap, so each count shows which Poisson it is from.
    assert float(estimate.standard["a"]) == pytest.approx(413 / 402, rel=1e-9)
    assert float(estimate.standard_errors["a"]) == pytest.approx((413 / 402 / 402) ** 0.5, rel=1e-6)
