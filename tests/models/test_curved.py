"""Curved exponential families."""

import mpmath
import numpy as np
import pytest
import scipy.stats
import sympy as sp

import derive
import families
from derive import DoesNotExist, Family, InvalidInput


def nile():
    """Fisher's problem: two exponentials with the rates t and 1/t."""
    return Family("-log(-a) - log(-b)", "a b").submodel({"a": "-t", "b": "-1/t"}, "t", "t > 0")


def correlation():
    """Of a pair of standard normals. This ψ alone has two natural domains, and the curve picks one."""
    return Family("-log(a^2 - c^2)/2", "a c").submodel({"a": "1/(1 - t^2)", "c": "t/(1 - t^2)"}, "t", "-1 < t < 1")


def test_efrons_curvatures():
    variation = families.normal().submodel({"mean": "t", "variance": "t^2"}, "t", "t > 0")
    assert variation.statistical_curvature() == sp.Rational(2, 27)
    assert nile().statistical_curvature() == sp.S.Half
    assert families.gamma().statistical_curvature() == 0


def test_the_nile_problem_has_bessel_functions_for_its_posterior():
    with mpmath.workdps(30):
        estimate = derive.mle(nile()).evaluate(6, ["1/2", 3], digits=25).standard["t"]
        assert abs(estimate - mpmath.sqrt(6)) < 1e-24
        mean = derive.projected_bayes(nile()).posterior(6, ["1/2", 3], digits=20).expectation("t")
        z = 12 * mpmath.sqrt(1.5)
        assert abs(mean - mpmath.sqrt(6) * mpmath.besselk(1, z) / mpmath.besselk(0, z)) < 1e-19


def test_the_higher_of_two_peaks_and_a_posterior_over_both():
    t = np.linspace(-1, 1, 200_001)[1:-1]
    log = 12 * ((-0.2 - 0.01 * t) / (1 - t * t) - np.log(1 - t * t) / 2)
    family = correlation()
    assert float(derive.mle(family).evaluate(12, ["-1/5", "-1/100"]).standard["t"]) == pytest.approx(
        t[log.argmax()], abs=1e-5
    )
    posterior = derive.projected_bayes(family, "uniform-standard").posterior(12, ["-1/5", "-1/100"])
    assert float(posterior.expectation("t")) == pytest.approx(np.average(t, weights=np.exp(log)), rel=1e-9)
    with pytest.raises(DoesNotExist, match="equally high"):
        derive.mle(family).evaluate(12, ["-1/5", 0])


def test_two_natural_domains_are_still_an_error_for_any_other_use():
    with pytest.raises(InvalidInput, match="separate regions"):
        derive.mle(Family("-log(a^2 - c^2)/2", "a c"))


def test_a_fit_to_observations():
    family, data = (
        families.normal().submodel({"mean": "t", "variance": "t^2"}, "t", "t > 0"),
        np.array([1.2, 3.4, 0.3, 2.2]),
    )
    expected = (np.sqrt(data.mean() ** 2 + 4 * (data**2).mean()) - data.mean()) / 2
    estimate = derive.mle(family).fit(data)
    assert float(estimate.standard["t"]) == pytest.approx(expected, rel=1e-14)
    assert float(estimate.standard_errors["t"]) == pytest.approx(expected / 12**0.5, rel=1e-14)
    assert estimate.to_scipy().std() == pytest.approx(expected)
    long = np.random.default_rng(0).normal(2, 2, 30_000)
    expected = (np.sqrt(long.mean() ** 2 + 4 * (long**2).mean()) - long.mean()) / 2
    assert float(derive.mle(family).fit(long).standard["t"]) == pytest.approx(expected, rel=1e-11)


def test_a_maximum_at_the_end_of_the_curve_is_none():
    shifted = families.poisson().submodel({"rate": "1 + t"}, "t", "t > 0")
    with pytest.raises(DoesNotExist, match="as t → 0"):
        derive.mle(shifted).evaluate(10, "1/2")


def test_the_risks_of_a_count_are_exact_sums():
    """Under Hardy–Weinberg equilibrium the alleles are binomial, and Jeffreys' posterior is a beta."""
    family = families.binomial(2).submodel({"p": "q"}, "q")
    (risk,) = derive.compare(derive.projected_bayes(family), truth=0.3, n=4)
    alleles = np.arange(9)
    errors, chances = (alleles + 0.5) / 9 - 0.3, scipy.stats.binom.pmf(alleles, 8, 0.3)
    assert risk.method == "exact sum"
    assert (risk.bias["q"], risk.mse["q"]) == pytest.approx((chances @ errors, chances @ errors**2), rel=1e-10)


@pytest.mark.parametrize(
    "embedding, parameters, domain, reason",
    [
        ({"mean": "t"}, "t", None, "an expression for each of mean, variance"),
        ({"mean": "t", "variance": "t"}, "t", "t > -1", "outside the family"),
        ({"mean": "t + u", "variance": "exp(t + u)"}, "t u", None, "not identifiable"),
        ({"mean": "|t|", "variance": "1"}, "t", None, "not smooth"),
        ({"mean": "t", "variance": "1"}, "t u", None, "does not depend on u"),
    ],
)
def test_bad_submodels(embedding, parameters, domain, reason):
    with pytest.raises(InvalidInput, match=reason):
        families.normal().submodel(embedding, parameters, domain)


def test_a_report():
    text = derive.projected_bayes(nile()).derivation(order=2).latex()
    assert r"\gamma^2" in text and "curved exponential family" in text
