"""Bias reduction and posterior modes, against their published definitions."""

import itertools

import mpmath
import numpy as np
import pytest
import sympy as sp
from digits import assert_digits

import derive
import families
from derive import DoesNotExist, InvalidInput, N, bias_reduced, posterior_mode
from derive.cli.main import main

DATA = [0.3, 1.1, 0.7, 2.9, 1.6, 0.4, 5.2]


def gamma_root(median):
    """Kosmidis, Kenne Pagui and Sartori (2020), equations (2) and (5), for the shape and the mean."""
    (a, m), x = (u := sp.symbols("a m", positive=True)), sp.Symbol("x", positive=True)
    log = a * sp.log(a / m) + (a - 1) * sp.log(x) - a * x / m - sp.loggamma(a)
    logarithm, axes = sp.Dummy(), range(2)
    moments = [sp.Symbol("s"), sp.Symbol("t")]
    generating = (
        sp.loggamma(a + moments[0]) - sp.loggamma(a) + a * sp.log(a / m) - (a + moments[0]) * sp.log(a / m - moments[1])
    )

    def mean(expression):
        terms = sp.Poly(sp.expand(expression).subs(sp.log(x), logarithm), logarithm, x).terms()
        return sum(
            c * sp.exp(generating).diff(moments[0], i, moments[1], j).subs(dict.fromkeys(moments, 0))
            for (i, j), c in terms
        )

    score = sp.Matrix([log.diff(each) for each in u])
    inverse = (information := -sp.hessian(log, u).applyfunc(mean)).inv()
    p = [(score * score.T * each).applyfunc(mean) for each in score]
    q = [(sp.hessian(log, u) * each).applyfunc(mean) for each in score]
    adjustment = sp.Matrix([(inverse * (p[t] + q[t])).trace() / 2 for t in axes])
    if median:
        h = [inverse[:, r] * inverse[r, :] / inverse[r, r] for r in axes]
        shift = [sum(inverse[r, t] * (h[r] * (p[t] / 3 + q[t] / 2)).trace() for t in axes) for r in axes]
        adjustment -= information * sp.Matrix(shift)
    total = sum((score.subs(x, sp.Rational(str(value))) for value in DATA), adjustment)
    with mpmath.workdps(30):
        return list(mpmath.findroot(sp.lambdify(u, list(total), "mpmath", cse=True), (1, 1.7)))


@pytest.mark.parametrize("kind", ["mean", "median"])
def test_the_gamma_against_the_matrix_formulas(kind):
    estimator = bias_reduced(families.gamma(), kind, {"a": "shape", "m": "shape/rate"})
    found, (shape, mean) = estimator.fit(DATA, digits=20).standard, gamma_root(kind == "median")
    with mpmath.workdps(30):
        assert_digits(found.values(), [shape, shape / mean], 20)


def test_textbook_formulas():
    normal, bernoulli = families.normal(), families.bernoulli()
    variance, (p,) = normal.symbols()[1], bernoulli.symbols()
    for estimator, expected in [
        (bias_reduced(normal), N * variance / (N - 1)),
        (bias_reduced(normal, "median"), N * variance / (N - sp.Rational(5, 3))),  # Kenne Pagui et al., Example 1
        (bias_reduced(bernoulli), p),
        (bias_reduced(bernoulli, unbiased_in="theta"), (N * p + sp.S.Half) / (N + 1)),
        (bias_reduced(bernoulli, "median"), (N * p + sp.Rational(1, 6)) / (N + sp.Rational(1, 3))),
        (posterior_mode(bernoulli, "jeffreys"), (N * p - sp.S.Half) / (N - 1)),
        (posterior_mode(normal, "jeffreys"), N * variance / (N + 3)),
        (posterior_mode(normal, "jeffreys", {"mean": "mean", "sd": "sqrt(variance)"}), N * variance / (N + 2)),
    ]:
        assert sp.simplify(estimator.formula()[-1] - expected) == 0


@pytest.mark.parametrize(
    ("name", "mean"), [("beta", [-1.2, -0.6]), ("von_mises", [0.5, 0.3]), ("zero_truncated_poisson", 2)]
)
def test_the_bias_is_gone_and_the_series_converges(name, mean):
    family = getattr(families, name)()
    at = {key: str(value) for key, value in derive.mle(family).evaluate(1, mean, 15).standard.items()}
    assert not any(bias_reduced(family).bias().at(at, 10)[1])
    for estimator in (bias_reduced(family), bias_reduced(family, "median"), posterior_mode(family)):
        terms = [row[-1] for row in estimator.expansion(2, "standard").at(at, 15)]
        exact = {n: list(estimator.evaluate(n, mean, 20).standard.values())[-1] for n in (1000, 2000)}
        gaps = [value - sum(term / n**k for k, term in enumerate(terms)) for n, value in exact.items()]
        assert float(gaps[0] / gaps[1]) == pytest.approx(8, rel=0.05)


def test_a_mean_on_the_boundary():
    assert_digits(bias_reduced(families.bernoulli(), "median").fit([0] * 10, digits=15).eta, [mpmath.mpf(1) / 62], 14)
    assert bias_reduced(families.poisson(), unbiased_in="theta").fit([0] * 4).eta == (0.125,)
    with pytest.raises(DoesNotExist, match="no root that continues"):
        bias_reduced(families.normal()).fit([2, 2, 2])
    with pytest.raises(DoesNotExist, match="the posterior has no mode"):
        posterior_mode(families.bernoulli()).fit([0] * 10)


def test_too_few_observations():
    with pytest.raises(DoesNotExist, match="no root that continues"):
        bias_reduced(families.normal(), unbiased_in="theta").evaluate(3, [1, 3])
    with pytest.raises(InvalidInput, match="'mean' or 'median'"):
        bias_reduced(families.normal(), "mode")


def test_risks_and_reports(tmp_path):
    (risk,) = derive.compare(bias_reduced(families.normal()), {"mean": 0, "variance": 2}, 5)
    assert risk.bias["variance"] == pytest.approx(0, abs=1e-7) and risk.mse["variance"] == pytest.approx(2 * 4 / 4)
    names = itertools.chain(*(["--estimator", name] for name in ("bias-reduced", "median-reduced", "posterior-mode")))
    assert main(["report", "gamma", *names, "-o", str(tmp_path / "report.md")]) == 0
    assert all(author in (tmp_path / "report.md").read_text() for author in ("Firth, D.", "Kenne Pagui, E. C."))


@pytest.mark.parametrize("values", [{"mean": 1, "shape": -1}, {"mean": -1, "shape": 1}, {"mean": 1}, [1, 1]])
def test_a_series_has_values_only_at_a_member(values):
    with pytest.raises(InvalidInput):
        derive.mle(families.inverse_gaussian()).bias().at(values)


@pytest.mark.parametrize("kind", ["mean", "median"])
def test_many_rows_at_once(kind):
    estimator = bias_reduced(families.gamma(), kind)
    draws = np.random.default_rng(1).gamma(np.geomspace(0.8, 50, 40)[:, None], size=(40, 8))
    means = np.stack([np.log(draws).mean(axis=1), draws.mean(axis=1)], axis=1)
    expected = [list(map(float, estimator.evaluate(8, mean, 13).standard.values())) for mean in means[::4]]
    assert estimator.compile()(8, means)[::4] == pytest.approx(np.array(expected), rel=1e-10)
