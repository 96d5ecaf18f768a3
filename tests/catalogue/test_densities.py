"""The entries that are declared by a density, against scipy.stats or a plain formula."""

import functools

import numpy as np
import pytest
import scipy.special
import scipy.stats
import sympy as sp
from registry import DENSITIES

import derive
import families
from derive.cli.main import main

CLOSED = (
    "weibull frechet gumbel logistic log_logistic cauchy student_t lomax generalised_pareto kumaraswamy "
    "generalised_gamma gev burr"
)
COUNTS = np.arange(400.0)


def conway_maxwell(x, rate, nu):
    logs = COUNTS * np.log(rate) - nu * scipy.special.gammaln(COUNTS + 1)
    return logs[x.astype(int)] - scipy.special.logsumexp(logs)


PLAIN = {
    "kumaraswamy": lambda x, a, b: np.log(a * b * x ** (a - 1) * (1 - x**a) ** (b - 1)),
    "zero_inflated_poisson": lambda x, p, rate: np.log(
        p * (x == 0) + (1 - p) * scipy.stats.poisson.pmf(x, rate) + 1e-300
    ),
    "conway_maxwell_poisson": conway_maxwell,
}


@functools.cache
def entry(name):
    return getattr(families, name)()


def frozen(name, point):
    (kind, keywords), at = entry(name).model.scipy, dict(zip(entry(name).symbols(), point, strict=True))
    return getattr(scipy.stats, kind)(**{key: float(value.subs(at)) for key, value in keywords})


def log_density(name, x, point):
    if name in PLAIN:
        return PLAIN[name](x, *point)
    law = frozen(name, point)
    return law.logpmf(x) if hasattr(law, "pmf") else law.logpdf(x)


def scores(name, x, point):
    steps = np.eye(len(point)) * 1e-5
    return np.array([log_density(name, x, point + step) - log_density(name, x, point - step) for step in steps]) / 2e-5


def nodes(name, point):
    """Points and their probabilities."""
    if entry(name).model.observation.integer:
        x = COUNTS[: 11 if name == "beta_binomial" else 120]
        return x, np.exp(log_density(name, x, point))
    t = np.linspace(-2.7, 2.7, 541)
    u = scipy.special.expit(np.pi * np.sinh(t))
    x = (1 - (1 - u) ** (1 / point[1])) ** (1 / point[0]) if name == "kumaraswamy" else frozen(name, point).ppf(u)
    return x, u * (1 - u) * np.pi * np.cosh(t) * 0.01


@pytest.mark.parametrize("name", DENSITIES)
def test_the_information_is_the_variance_of_the_score(name):
    family, point = entry(name), np.array(DENSITIES[name], float)
    x, weights = nodes(name, point)
    at, score = dict(zip(family.symbols(), map(sp.nsimplify, point), strict=True)), scores(name, x, point)
    derived = np.array([float(sp.N(value.subs(at), 12)) for value in family.fisher()])
    assert derived == pytest.approx(((score * weights) @ score.T).ravel(), rel=2e-4, abs=1e-6)
    assert (name in CLOSED.split()) <= ("E[" not in str(derive.mle(family).bias().terms))


@pytest.mark.parametrize("name", DENSITIES)
def test_the_mle_zeroes_the_score_and_beats_the_truth(name):
    point = np.array(DENSITIES[name], float)
    x, weights = nodes(name, point)
    sample = np.random.default_rng(3).choice(x, 400, p=weights / weights.sum())
    found = np.array(list(derive.mle(entry(name)).fit(sample, digits=12).standard.values()), float)
    assert scores(name, sample, found).mean(axis=1) == pytest.approx(0, abs=1e-6)
    assert log_density(name, sample, found).sum() > log_density(name, sample, point).sum()


@pytest.mark.parametrize("name", ["weibull", "gompertz", "student_t"])
def test_show_formula_and_code(name, capsys):
    assert main(["show", name]) == 0
    assert main(["formula", name]) == 0
    assert main(["formula", name, "--json"]) == 0
    assert "Its bias is" in " ".join(capsys.readouterr().out.split())


def test_a_known_shape_keeps_the_exponential_family():
    assert families.weibull(2).dimension == families.negative_binomial("r").dimension == 1
    assert families.weibull(2).psi.free_symbols
