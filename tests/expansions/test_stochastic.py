"""Series off a full family: against those of the full engine where both apply, and against exact sums where not."""

import functools

import numpy as np
import pytest
import scipy.stats
import sympy as sp

import derive
import families

BUILDERS = {
    "mle": derive.mle,
    "corrected": lambda family: derive.bias_corrected(family, "standard"),
    "mean": derive.bias_reduced,
    "median": lambda family: derive.bias_reduced(family, "median"),
    "mdl": lambda family: derive.mdl(family, "uniform-standard"),
    "mode": derive.posterior_mode,
    "bayes": derive.projected_bayes,
}


@functools.cache
def whole_normal():
    return families.normal().submodel({"mean": "m", "variance": "v"}, "m v", "v > 0")


@pytest.mark.parametrize("name", BUILDERS)
def test_a_submodel_that_is_the_whole_family_has_its_series(name):
    full, curved = BUILDERS[name](families.normal()), BUILDERS[name](whole_normal())
    for series in (lambda e: e.bias(order=2), lambda e: e.mse(order=2), lambda e: e.expansion(1, "standard")):
        assert series(curved).at({"m": 1, "v": 3}, 20) == series(full).at({"mean": 1, "variance": 3}, 20)


def test_a_posterior_mean_likewise():
    full = derive.posterior_mean(families.normal(), of="mean^2*variance")
    curved = derive.posterior_mean(whole_normal(), of="m^2*v")
    for series in (lambda e: e.bias(order=2), lambda e: e.mse(order=2)):
        assert series(curved).at({"m": 1, "v": 3}, 20) == series(full).at({"mean": 1, "variance": 3}, 20)


def peak(first, second, third):
    """Of first·ln t + second·ln t² + third·ln(1 − t − t²): a root of a quadratic."""
    a = first + 2 * second
    return (np.sqrt((a + third) ** 2 + 4 * a * (a + 2 * third)) - (a + third)) / (2 * (a + 2 * third))


def projected(first, second, third):
    nodes, weights = np.polynomial.legendre.leggauss(160)
    t = (nodes + 1) * (5**0.5 - 1) / 4
    logs = np.outer(first + 2 * second, np.log(t)) + np.outer(third, np.log(1 - t - t * t))
    density = np.exp(logs - logs.max(axis=1, keepdims=True)) * weights
    one, two = (density @ t**k / density.sum(axis=1) for k in (1, 2))
    return peak(one, two, 1 - one - two)


@pytest.mark.parametrize("name", ["mle", "mode", "bayes"])
def test_the_remainder_falls_as_the_cube_on_a_curve_through_the_simplex(name):
    curve = derive.Family("log(1 + exp(a) + exp(b))", "a b").submodel(
        {"a": "log(t/(1 - t - t^2))", "b": "log(t^2/(1 - t - t^2))"}, "t", "0 < t < (sqrt(5) - 1)/2"
    )
    estimator, rule = {
        "mle": (derive.mle(curve), peak),
        "mode": (derive.posterior_mode(curve, "t^3"), lambda a, b, c: peak(a + 3, b, c)),
        "bayes": (derive.projected_bayes(curve, "uniform-standard"), projected),
    }[name]
    series = [[float(row[0]) for row in s(order=2).at({"t": "2/5"})] for s in (estimator.bias, estimator.mse)]
    remainders = []
    for n in (100, 200):
        counts = np.array([(a, b, n - a - b) for a in range(1, n) for b in range(n - a)])
        chances = scipy.stats.multinomial.pmf(counts, n, [0.4, 0.16, 0.44])
        errors = rule(*counts.T.astype(float)) - 0.4
        remainders.append([chances @ errors**k - np.polyval(terms[::-1], 1 / n) for k, terms in enumerate(series, 1)])
    assert np.divide(*remainders) == pytest.approx([8, 8], rel=0.05)


def test_the_bias_of_the_weibull_shape():
    family = families.weibull()
    shape = family.symbols()[0]
    expected = 18 * (sp.pi**2 - 2 * sp.zeta(3)) * shape / sp.pi**4
    assert sp.simplify(derive.mle(family).bias().terms[1][0] - expected) == 0
    assert float(expected / shape) == pytest.approx(1.3795, abs=5e-5)


def test_the_variance_of_the_cauchy_location():
    """Efron (1975): γ² = 5/2, and N var = (1 + γ²/N)/g where there is no bias."""
    family = derive.Family.from_density("1/(pi*(1 + (x - m)^2))", parameters="m")
    assert derive.mle(family).mse(order=2).terms == ((0,), (2,), (5,))


def test_named_expectations_give_the_series_of_the_closed_form():
    """In ln x the substitution is hidden from the search, behind a hyperbolic cosine."""
    named = derive.Family.from_density("1/(4*s*cosh((x - m)/(2*s))^2)", parameters="m s", domain="s > 0")
    assert "E[" in str(derive.mle(named).bias())
    for series in (lambda f: derive.mle(f).bias(order=2), lambda f: derive.bias_reduced(f).mse(order=2)):
        found = np.array(series(named).at({"m": 1, "s": 2}, 12), float)
        assert found == pytest.approx(
            np.array(series(families.logistic()).at({"location": 1, "scale": 2}), float), abs=1e-10
        )


def test_a_series_says_where_its_moments_are_infinite():
    series = derive.mle(families.gev()).bias()
    assert "shape > −1/3" in series.warnings()[0]
    with pytest.raises(derive.DoesNotExist, match="infinite unless"):
        series.at({"location": 0, "scale": 1, "shape": -0.4})


def test_beyond_first_order_an_estimate_is_no_function_of_the_mle():
    with pytest.raises(derive.NoClosedForm, match="more of the data"):
        derive.mdl(families.weibull()).expansion(order=2)
    with pytest.raises(derive.InvalidInput, match="order 2 at most"):
        derive.mle(families.weibull()).bias(order=3)
