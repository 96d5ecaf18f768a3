"""Families whose algebra is too large to multiply out."""

from itertools import product

import mpmath
import numpy as np
import pytest
import sympy as sp

import families
from derive import Family, InvalidInput, N, PrecisionNotReached, bias_corrected, mle, projected_bayes


def test_an_ising_model_with_a_cycle():
    """Its metric has no affordable inverse. The cumulants come from the table of its 16 states."""
    states = np.array([[*s, *(s[k] * s[k - 1] for k in range(4))] for s in product((0, 1), repeat=4)])
    theta, point = sp.symbols("t:8"), np.random.default_rng(0).normal(size=8) / 2
    family = Family(sp.log(sum(sp.exp(row @ theta) for row in states)), theta)
    chances = np.exp(states @ point) / np.exp(states @ point).sum()
    mean = chances @ states
    centred = states - mean
    inverse = np.linalg.inv(centred.T * chances @ centred)
    contraction = np.einsum("s,si,sj,sk,jk->i", chances, centred, centred, centred, inverse) / 2
    corrected = bias_corrected(family).evaluate(50, mean).theta
    assert list(map(float, corrected)) == pytest.approx(point + inverse @ contraction / 50, rel=1e-11)
    assert projected_bayes(family).expansion().compile()(50, mean) == pytest.approx(mean + contraction / 50, rel=1e-10)


def test_a_long_sum_of_exponentials():
    family = Family("log(" + "+".join(f"exp({k}*t)/{k + 1}" for k in range(60)) + ")", "t")
    k, t = np.arange(60), np.linspace(-1, 1, 4001)[:, None]
    terms = np.exp(k * t) / (k + 1)
    total = terms.sum(axis=1)
    eta = terms @ k / total
    weights = np.exp(50 * (15 * t[:, 0] - np.log(total))) * np.sqrt(terms @ k**2 / total - eta**2)
    found = projected_bayes(family).evaluate(50, 15, 12).eta[0]
    assert float(found) == pytest.approx(weights @ eta / weights.sum(), rel=1e-11)


def test_a_long_series_falls_back_on_high_precision_more_than_once():
    """At shape 50 doubles cancel. The remainder after order 5 is far below 10⁻¹⁵ at this N."""
    bayes, mean = projected_bayes(families.gamma().restrict("shape > 1")), [-0.01, 1]
    series, expected = bayes.expansion(5, "standard"), bayes.evaluate(4000, mean, 13).standard.values()
    for _ in range(2):
        assert series.compile()(4000, mean) == pytest.approx(list(map(float, expected)), rel=1e-10)


def test_data_on_a_huge_scale():
    estimate = mle(families.normal()).fit([1e60, -2e60, 4e60]).standard
    assert [estimate["mean"] / mpmath.mpf("1e60"), estimate["variance"] / mpmath.mpf("1e120")] == pytest.approx([1, 6])


def test_many_categories_have_their_formula():
    """Krichevsky and Trofimov's (count + 1/2)/(N + k/2)."""
    formula = projected_bayes(families.categorical(24)).formula()
    assert [sp.cancel(f - (N * p + sp.S.Half) / (N + 12)) for f, p in zip(formula, formula.symbols, strict=True)] == [
        0
    ] * 23


def test_the_normal_in_four_dimensions():
    """Under Jeffreys' prior the predictive covariance is (N + 1)/(N − d − 1) times the sample's."""
    family = families.multivariate_normal(4)
    formula = projected_bayes(family).formula()
    factors = [1] * 4 + [(N + 1) / (N - 5)] * 10
    assert [sp.cancel(f / u - c) for f, u, c in zip(formula, formula.symbols, factors, strict=True)] == [0] * 14
    assert formula.condition == (N > 5)
    # The inverse of a Wishart matrix has the mean P/(N − d − 2), so θ is biased by (d + 2)/N of itself.
    data = np.random.default_rng(0).normal(size=(30, 4))
    corrected = bias_corrected(family).fit(data).standard
    covariance = np.cov(data.T, bias=True)[np.triu_indices(4)] * 30 / 24
    assert [float(value) for value in corrected.values()] == pytest.approx([*data.mean(axis=0), *covariance], rel=1e-12)


def test_walls_that_meet_in_too_many_ways_are_refused():
    with pytest.raises(InvalidInput, match="meet in more than 400 ways"):
        families.normal_location(2).restrict([f"mean_1 + {k}*mean_2 < {k * k}" for k in range(1, 32)])


def test_many_digits_over_a_sum_in_two_dimensions_are_refused():
    family = Family("log(Sum(exp(a*k)/factorial(k)^nu, (k, 0, oo)))", "a nu")
    with pytest.raises(PrecisionNotReached, match="at most 40 digits"):
        projected_bayes(family).evaluate(200, ["1.4", "-0.45"], 80)
