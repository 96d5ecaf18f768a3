"""Fitting observations in memory, against mpmath, scipy and sums done by hand."""

from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import derive
import families


def floats(estimate):
    return [float(value) for value in estimate.standard.values()]


def gamma_shape(texts):
    values = [mpmath.mpf(text) for text in texts]
    gap = mpmath.log(mpmath.fsum(values) / len(values)) - mpmath.fsum(map(mpmath.log, values)) / len(values)
    return mpmath.exp(mpmath.findroot(lambda y: (y - mpmath.digamma(mpmath.exp(y))) / gap - 1, -mpmath.log(2 * gap)))


@pytest.mark.parametrize(
    "texts",
    [["1000.001", "1000.002", "1000.003"], [f"{k}.5" for k in range(30)], [f"1.{k:030}" for k in range(1, 40)]],
)
def test_typed_decimals_keep_their_digits(texts):
    estimate = derive.mle(families.gamma()).fit(texts, digits=45)
    with mpmath.workdps(200):
        assert abs(estimate.standard["shape"] / gamma_shape(texts) - 1) < 1e-45


def test_equal_observations_have_no_mle():
    for data in ([10, 10, 10], ["10", "10.0", 10.0] * 10_000):
        with pytest.raises(derive.DoesNotExist, match="no MLE"):
            derive.mle(families.gamma()).fit(data)
    with pytest.raises(derive.DoesNotExist, match="no MLE"):
        derive.mle(families.multivariate_normal(2)).fit([[k / 10, 3 * k / 10] for k in range(20)])


@pytest.mark.parametrize(
    "data",
    [
        [0.1, 0.2, None, 0.6],
        ("1/10", Decimal("0.2"), float("nan"), Fraction(3, 5)),
        np.array([0.1, 0.2, np.nan, 0.6], np.float32),
        np.ma.array([0.1, 0.2, 99, 0.6], mask=[0, 0, 1, 0]),
        pd.Series([0.1, 0.2, pd.NA, 0.6], dtype="Float64"),
        pd.DataFrame({"x": [0.1, 0.2, None, 0.6]}),
    ],
)
def test_every_container_gives_the_same_exact_mean(data):
    estimate = derive.mle(families.exponential()).fit(data)
    assert (estimate.n, estimate.missing, str(estimate.mean[0])) == (3, 1, "3/10")


def test_weights_are_frequencies():
    bayes = derive.projected_bayes(families.poisson())
    estimate = bayes.fit([0, 1, 2, 3, 4, -1], weights=[109, 65, 22, 3, 1, 0])
    assert floats(estimate) == [122.5 / 200]
    assert float(estimate.standard_errors["rate"]) == pytest.approx((122.5 / 200 / 200) ** 0.5, rel=1e-5)


@pytest.mark.parametrize(
    ("family", "data", "weights", "message"),
    [
        (families.gamma, [1, 2, 0], None, "row 3 .* 0 is outside the support"),
        (families.gamma, [1.5] * 30_000 + [-2], None, "row 30001 .* -2 is outside the support"),
        (families.poisson, pd.Series([1, 2.5], index=["a", "b"]), None, r"row 2 \(index b\).* whole number"),
        (families.normal, [1, "two"], None, "row 2"),
        (families.normal, [1, float("inf")], None, "row 2"),
        (families.normal, [1, 2], [1, -1], "row 2 .* weight"),
        (families.normal, [1, 2], [1], "one number for each"),
        (families.normal, [None], None, "no observations"),
        (families.normal, [[1, 2], [3, 4]], None, "1 components, not 2"),
        (families.dirichlet, [[0.2, 0.3, 0.5], [20, 30, 50]], None, "row 2 .* unit='percent'"),
        (families.binomial, [1, 2], None, "symbolic"),
        (lambda: derive.Family("exp(t)", "t"), [1, 2], None, "statistic"),
    ],
)
def test_bad_data(family, data, weights, message):
    with pytest.raises(derive.InvalidInput, match=message):
        derive.mle(family()).fit(data, weights)


@pytest.mark.parametrize(
    ("name", "distribution", "shapes", "fixed"),
    [
        ("gamma", stats.gamma, (2.5,), {"floc": 0}),
        ("beta", stats.beta, (2, 5), {"floc": 0, "fscale": 1}),
        ("lognormal", stats.lognorm, (0.7,), {"floc": 0}),
        ("inverse_gaussian", stats.invgauss, (0.5,), {"floc": 0}),
        ("von_mises", stats.vonmises, (3, 1), {"fscale": 1}),
    ],
)
@pytest.mark.parametrize("size", [200, 30_000])
def test_agrees_with_scipy(name, distribution, shapes, fixed, size):
    data = distribution.rvs(*shapes, size=size, random_state=0)
    ours = derive.mle(getattr(families, name)()).fit(data).to_scipy()
    np.testing.assert_allclose(ours.pdf(data[:9]), distribution.pdf(data[:9], *distribution.fit(data, **fixed)), 1e-7)


@pytest.mark.parametrize(("name", "centre"), [("normal", 1e6), ("normal", 5), ("gamma", 1e5), ("von_mises", 1)])
def test_double_precision_sums_report_only_digits_that_they_have(name, centre):
    data = centre + np.random.default_rng(0).normal(size=21_000) / (1000 if name == "von_mises" else 1)
    mle = derive.mle(getattr(families, name)())
    quick, exact = mle.fit(data), mle.fit(data, digits=25)
    assert "double-precision" in quick.method and 6 <= quick.digits < 16
    assert "double-precision" not in exact.method
    assert floats(quick) == pytest.approx(floats(exact), rel=10.0**-quick.digits, abs=0)


def test_degrees_wrap_and_parts_are_scaled():
    angles = np.array([350, 10, 20, 725, -15, 40, 33, 1])
    mle = derive.mle(families.von_mises())
    assert floats(mle.fit(angles, unit="degrees")) == pytest.approx(floats(mle.fit(np.radians(angles))), rel=1e-12)
    parts = np.random.default_rng(0).uniform(1, 5, (9, 3))
    mle = derive.mle(families.dirichlet(3))
    shares = parts / parts.sum(axis=1, keepdims=True)
    assert floats(mle.fit(parts, unit="parts")) == pytest.approx(floats(mle.fit(shares)), rel=1e-12)
    assert floats(mle.fit(100.4 * shares, unit="percent")) == pytest.approx(floats(mle.fit(shares)), rel=1e-12)


def test_symmetric_angles_have_direction_zero():
    assert floats(derive.mle(families.von_mises()).fit([k / 10 for k in range(-9, 10)]))[0] == 0
