"""Every entry of the catalogue, against its density and scipy's."""

import functools
import re

import numpy as np
import pytest
import scipy.stats
import sympy as sp
from registry import DENSITIES, REGISTRY

import families
from derive import InvalidInput, mle, projected_bayes
from derive.cli.main import main


@functools.cache
def entry(name):
    arguments, point, _ = REGISTRY[name]
    family = getattr(families, name)(*arguments)
    return family, dict(zip(family.theta, map(sp.nsimplify, point), strict=True))


def on_data(family, expression, columns):
    function = sp.lambdify(
        family.model.observation.x, expression.rewrite(sp.gamma) if expression.has(sp.binomial) else expression, "scipy"
    )
    with np.errstate(all="ignore"):
        return np.broadcast_to(function(*columns), columns[0].shape)


def density(family, at):
    observation = family.model.observation
    exponent = sum(at[t] * s for t, s in zip(family.theta, observation.statistic, strict=True))
    return observation.carrier * sp.exp(exponent - family.psi.evalf(20, subs=at))


def frozen(family, at):
    def number(value):
        return (
            [number(item) for item in value]
            if isinstance(value, sp.Tuple)
            else int(value)
            if value.is_Integer
            else float(value.evalf(subs=at))
        )

    name, keywords = family.model.scipy
    return getattr(scipy.stats, name), {key: number(value) for key, value in keywords}


def test_every_entry_is_registered():
    assert {*REGISTRY, *DENSITIES} == set(families.__all__)
    assert len(REGISTRY) >= 40


@pytest.mark.parametrize("name", REGISTRY)
def test_the_density_integrates_to_one_and_has_the_derived_moments(name):
    (family, at), (columns, weights) = entry(name), REGISTRY[name][2]
    mass = np.nan_to_num(on_data(family, density(family, at), columns) * weights, posinf=0)
    kept = mass > 0
    statistic = np.array([on_data(family, s, columns)[kept] for s in family.model.observation.statistic])
    mass = mass[kept]
    centred = statistic - (statistic @ mass)[:, None]

    def derived(tensor):
        return np.array([float(value.evalf(subs=at)) for value in sp.flatten(tensor)])

    assert mass.sum() == pytest.approx(1, abs=1e-7)
    assert statistic @ mass == pytest.approx(derived(family.eta), rel=1e-6, abs=1e-7)
    assert np.einsum("in,jn,n->ij", centred, centred, mass).ravel() == pytest.approx(
        derived(family.g), rel=1e-6, abs=1e-6
    )
    third = np.einsum("in,jn,kn,n->ijk", centred, centred, centred, mass)
    assert third.ravel() == pytest.approx(derived(family.T), rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("name", [name for name in REGISTRY if entry(name)[0].model.scipy])
def test_density_and_mle_match_scipy(name):
    family, at = entry(name)
    kind, keywords = frozen(family, at)
    sample = kind(**keywords).rvs(size=300, random_state=1)
    columns = list(sample[:, *np.triu_indices(2)].T if sample.ndim == 3 else sample.reshape(300, -1).T.astype(float))

    def scipy_log_density(point):
        distribution = kind(**frozen(family, point)[1])
        data = sample.T if sample.ndim == 3 or kind is scipy.stats.dirichlet else sample
        return (
            distribution.logpmf(data)
            if hasattr(distribution, "logpmf") and not hasattr(distribution, "pdf")
            else distribution.logpdf(data)
        )

    assert np.log(on_data(family, density(family, at), columns)) == pytest.approx(
        scipy_log_density(at), rel=1e-9, abs=1e-9
    )
    estimate = mle(family).evaluate(
        300, [on_data(family, s, columns).mean() for s in family.model.observation.statistic], 15
    )
    best = dict(zip(family.theta, map(sp.Float, estimate.theta), strict=True))
    for axis in family.theta:  # scipy's likelihood is level at our estimate, and falls on both sides
        low, top, high = (scipy_log_density(best | {axis: best[axis] + step}).sum() for step in (-1e-4, 0, 1e-4))
        assert abs(high - low) < 0.01 * (2 * top - high - low)
    if isinstance(kind, scipy.stats.rv_continuous):
        free = {key for key, value in family.model.scipy[1] if value.free_symbols}
        fixed = {f"f{key}": value for key, value in ({"loc": 0, "scale": 1} | keywords).items() if key not in free}
        fitted = dict(
            zip(
                [*(kind.shapes or "").replace(",", " ").split(), "loc", "scale"], kind.fit(sample, **fixed), strict=True
            )
        )
        ours = frozen(family, best)[1]
        assert [ours[key] for key in free] == pytest.approx([fitted[key] for key in free], rel=1e-3)


@pytest.mark.parametrize("name", REGISTRY)
def test_show_and_formula(name, capsys):
    assert main(["show", name]) == 0
    assert "Jeffreys' prior" in capsys.readouterr().out
    assert main(["formula", name, "--order", "2"]) == 0
    printed = capsys.readouterr().out
    assert not re.search(r"\*\*|polygamma|bessel|atan2|sqrt", printed)
    assert max(map(len, printed.splitlines())) <= 120


def test_independent_families_multiply():
    joint = families.poisson() * families.exponential()
    assert list(joint.standard) == ["rate_1", "rate_2"]
    assert list(projected_bayes(joint).evaluate(5, [2, 1], 15, "quadrature").standard.values()) == pytest.approx(
        [2.1, 0.8]
    )
    x = dict(zip(joint.model.observation.x, [3, 2], strict=True))
    expected = scipy.stats.poisson(1).pmf(3) * scipy.stats.expon().pdf(2)
    assert float(joint.density.subs({**x, **dict(zip(joint.theta, [0, -1], strict=True))})) == pytest.approx(expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda: families.binomial(0),
        lambda: families.binomial(2.5),
        lambda: families.categorical(1),
        lambda: families.dirichlet(10**6),
        lambda: families.wishart(3, 2),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(InvalidInput):
        call()
