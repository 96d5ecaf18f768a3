"""Right-censored observations."""

import json

import numpy as np
import pytest
import scipy.optimize
import scipy.stats

import derive
import families
from derive.cli.main import main

TIMES = np.array([3, 5, 7, 18, 43, 85, 91, 98, 100, 120, 120, 120.0])
STOPPED = TIMES == 120
STAGGERED = np.isin(TIMES, [7, 91, 120])


def floats(estimate):
    return [float(value) for value in estimate.standard.values()]


@pytest.mark.parametrize("censored", [STOPPED, STAGGERED], ids=["one time", "several"])
@pytest.mark.parametrize(
    "name, law",
    [
        ("weibull", lambda a, b: scipy.stats.weibull_min(a, scale=b)),
        ("log_logistic", lambda a, b: scipy.stats.fisk(a, scale=b)),
        ("lognormal", lambda a, b: scipy.stats.lognorm(b**0.5, scale=np.exp(a))),
        ("gamma", lambda a, b: scipy.stats.gamma(a, scale=1 / b)),
        ("gumbel", scipy.stats.gumbel_r),
    ],
)
def test_the_mle_maximises_scipys_censored_likelihood(name, law, censored):
    found = np.array(floats(derive.mle(getattr(families, name)()).fit(TIMES, censored=censored, digits=12)))

    def log(point):
        return np.where(censored, law(*point).logsf(TIMES), law(*point).logpdf(TIMES)).sum()

    for step in np.diag(found * 1e-5):
        low, top, high = log(found - step), log(found), log(found + step)
        assert abs(high - low) < 1e-3 * (2 * top - high - low)


def test_the_exponential_under_type_one_censoring():
    """The information is P(X < c)/rate². The MLE is events over time, and its bias follows by the delta method."""
    family, n, events = families.exponential(), len(TIMES), 9
    rate = events / TIMES.sum()
    p, q = -np.expm1(-120 * rate), np.exp(-120 * rate)
    estimate = derive.mle(family).fit(TIMES, censored=STOPPED)
    assert floats(estimate) == pytest.approx([rate], rel=1e-14)
    assert float(estimate.standard_errors["rate"]) == pytest.approx(rate / np.sqrt(n * p), rel=1e-12)
    time, variance, covariance = p / rate, (1 - q * q - 240 * rate * q) / rate**2, p * q / rate - 120 * q
    bias = (p * variance / time**3 - covariance / time**2) / n
    corrected = derive.bias_corrected(family, "standard").fit(TIMES, censored=STOPPED, digits=12)
    assert floats(corrected) == pytest.approx([rate - bias], rel=1e-11)
    posterior = derive.posterior(family, derive.Prior("1/rate", coords="standard"), TIMES, censored=STOPPED)
    assert float(posterior.expectation("rate^2")) == pytest.approx(events * (events + 1) / TIMES.sum() ** 2, rel=1e-7)


def test_several_times_give_observed_errors_and_no_correction():
    estimate = derive.mle(families.exponential()).fit(TIMES, censored=STAGGERED)
    assert float(estimate.standard_errors["rate"]) == pytest.approx(7**0.5 / TIMES.sum(), rel=1e-12)
    with pytest.raises(derive.NoClosedForm, match="no one censoring time"):
        derive.bias_corrected(families.weibull()).fit(TIMES, censored=STAGGERED)


def test_a_censored_count_is_at_least_its_value():
    counts, censored = np.array([0, 1, 1, 2, 3, 4, 4]), np.arange(7) > 4
    law = scipy.stats.poisson
    best = scipy.optimize.minimize_scalar(
        lambda rate: -np.where(censored, law.logsf(counts - 1, rate), law.logpmf(counts, rate)).sum(), (1, 3), tol=1e-10
    )
    assert floats(derive.mle(families.poisson()).fit(counts, censored=censored)) == pytest.approx([best.x], rel=1e-7)


def test_no_censored_value_is_the_plain_fit():
    estimator = derive.mle(families.gamma())
    assert estimator.fit(TIMES, censored=[False] * 12).standard == estimator.fit(TIMES).standard


@pytest.mark.parametrize("marks, reason", [([1] * 12, "every value is censored"), ([1, 2] * 6, "mark of censoring")])
def test_bad_marks(marks, reason):
    with pytest.raises(derive.InvalidInput, match=reason):
        derive.mle(families.weibull()).fit(TIMES, censored=marks)


def test_the_command_says_which_mark_is_which(tmp_path, capsys):
    path = tmp_path / "hours.csv"
    path.write_text("hours,stopped\n" + "".join(f"{t:g},{int(c)}\n" for t, c in zip(TIMES, STOPPED, strict=True)))
    words = ["fit", "weibull", str(path), "--censored", "stopped", "--estimator", "mle"]
    assert main(words) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "3 are censored: stopped = 1 marks" in text and "censored at 120 (type I)" in text
    assert main([*words, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["censored"] == 3
