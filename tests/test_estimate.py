"""What comes with an estimate: its standard errors, its certainty, its marks and its substitutes."""

import json
import math
import pickle

import mpmath
import numpy as np
import pytest
import sympy as sp
from digits import assert_digits

import families
from derive import PrecisionNotReached, bias_corrected, mdl, mle, projected_bayes
from derive.certainty import Certainty
from derive.cli.main import main
from derive.values.solution import AtMean

R = sp.Rational


@pytest.fixture
def fit(tmp_path, capsys):
    def run(family, values, *options):
        (path := tmp_path / "data.csv").write_text("\n".join(map(str, ["x", *values])))
        assert main(["fit", family, str(path), *options]) == 0
        text = capsys.readouterr().out
        return json.loads(text)["estimates"] if "--json" in options else " ".join(text.split())

    return run


def test_standard_errors_hold_the_estimates_digits(fit):
    expected = [sp.sqrt(R(14, 27)), R(14, 9) * sp.sqrt(R(2, 3))]  # √(v/N) and v√(2/N)
    estimate = mle(families.normal()).fit([1, 2, 4], digits=40)
    assert_digits(list(pickle.loads(pickle.dumps(estimate)).standard_errors.values()), expected, 40)
    (entry,) = fit("normal", [1, 2, 4], "--estimator", "mle", "--json", "--digits", "40")
    assert entry["standard_errors"]["mean"] == str(sp.N(expected[0], 40))
    (entry,) = fit("normal", [1, 2, 4], "--estimator", "mle", "--json")
    assert entry["standard_errors"]["mean"] == pytest.approx(float(expected[0]), rel=1e-15)
    assert entry["standard_error_digits"] == 15


def test_standard_errors_after_quadrature_and_rounded_sums():
    estimate = projected_bayes(families.poisson()).evaluate(3, 2, 35, "quadrature")
    assert_digits([estimate.standard_errors["rate"]], [sp.sqrt(R(13, 18))], 35)
    estimate = mle(families.exponential()).fit(np.arange(1, 30_001) / 10)
    assert "double-precision" in estimate.method
    assert_digits([estimate.standard_errors["rate"]], [20 / (30_001 * sp.sqrt(30_000))], estimate.digits)


@pytest.mark.parametrize("angles", [[0, 90, 180, 270], [10, 130, 250], np.arange(36_000) / 100], ids=len)
def test_balanced_angles_have_no_error_of_direction(angles):
    estimate = mle(families.von_mises()).fit(angles, unit="degrees")
    assert mpmath.isnan(estimate.standard_errors["direction"])
    assert_digits([estimate.standard_errors["concentration"]], [sp.sqrt(R(2, len(angles)))], estimate.digits)


def test_nearly_balanced_angles_have_one():
    errors = mle(families.von_mises()).evaluate(4, ["1e-60", 0]).standard_errors
    assert_digits([errors["direction"]], [10**60 / sp.sqrt(8)], 30)  # 1/√(N κ r), with κ = 2r


def test_certainty_is_the_solutions_unless_the_data_are_rounded(monkeypatch, fit, capsys):
    monkeypatch.setattr("derive.values.solver.maximum_likelihood", lambda sample: proved(AtMean(sample, "newton")))
    estimator = mle(families.exponential())
    exact, rounded = estimator.fit([1, 2]), estimator.fit(np.arange(1, 30_001) / 7)
    assert (exact.certainty, rounded.certainty) == (Certainty.PROVED, Certainty.CHECKED)
    assert "by newton; proved" in repr(exact) and "sums; checked numerically" in repr(rounded)
    assert "± 0.471 proved" in fit("exponential", [1, 2], "--estimator", "mle")
    assert fit("exponential", [1, 2], "--estimator", "mle", "--json")[0]["certainty"] == "proved"
    main("exact exponential --n 2 --mean 2 --estimator mle".split())
    assert "(30 digits, newton): proved" in capsys.readouterr().out


def proved(solution):
    solution.certainty = Certainty.PROVED
    return solution


def test_an_estimate_outside_the_declared_domain_is_marked(fit, capsys):
    family, mark = families.poisson().restrict("rate > 3"), "outside the declared domain, which needs rate > 3"
    for estimate in (mle(family).evaluate(4, 2), mle(family).evaluate(4, 0), bias_corrected(family).evaluate(4, 2)):
        assert not estimate.in_domain and mark in repr(pickle.loads(pickle.dumps(estimate)))
    assert "on the edge" in mle(family).evaluate(4, 3).warnings()[0]
    for estimate in (bias_corrected(family).evaluate(4, 2.9), projected_bayes(family).evaluate(4, 2)):
        assert estimate.in_domain and not estimate.warnings()
    options = "--restrict", "rate > 3", "--estimator", "mle"
    assert f"not in the domain [1] [1] The estimate lies {mark}" in fit("poisson", [1, 3], *options)
    assert fit("poisson", [1, 3], *options, "--json")[0]["in_domain"] is False
    main(["exact", "poisson", "--n", "4", "--mean", "2", *options])
    assert mark in capsys.readouterr().out


def test_a_correction_that_reverses_a_direction_is_marked(fit):
    estimator = bias_corrected(families.von_mises())
    turned, kept = (estimator.fit([10, 20] * times, unit="degrees") for times in (1, 2))
    assert float(turned.standard["direction"]) == pytest.approx(math.radians(15) - math.pi)
    assert "passes through concentration = 0" in turned.warnings()[0] and not kept.warnings()
    assert "reversed [1]" in fit("von_mises", [10, 20], "--degrees", "--estimator", "bias-corrected")
    assert bias_corrected(families.von_mises_fisher()).evaluate(1, [0.9, 0.1, 0]).warnings()
    assert not mdl(families.von_mises()).evaluate(20, [0, 0]).warnings()


def test_a_substitute_is_a_member_of_the_family(fit):
    values = [2.1, 3.4, 1.7]  # the series gives a rate of −0.0476
    assert [entry.get("instead") for entry in fit("gamma", values, "--json")[1:]] == [None] * 3
    assert "shown" not in fit("gamma", values)
    bayes = "--estimator", "projected-bayes", "--json"
    rate = float(fit("gamma", values * 2, *bayes)[0]["instead"]["standard"]["rate"])
    assert rate == pytest.approx((4.87370251503164 - 0.04761879166329) / 2)  # halfway from the MLE to that rate
    assert fit("gamma", values * 2, *bayes, "--restrict", "shape + 1/shape > 7")[0]["instead"] is None


def test_scipy_takes_variances_of_very_different_sizes():
    rows = np.array([[0.1, 3e13], [0.2, 5.2e13], [0.4, 7.1e13]])
    frozen, point = mle(families.multivariate_normal()).fit(rows).to_scipy(), np.array([0.2, 5e13])
    (y, z), r = (point - rows.mean(0)) / rows.std(0), np.corrcoef(rows.T)[0, 1]
    density = np.exp(-(y * y - 2 * r * y * z + z * z) / (2 - 2 * r * r)) / (2 * np.pi * np.sqrt(1 - r * r))
    assert frozen.logpdf(point) == pytest.approx(np.log(density / rows.std(0).prod()), rel=1e-10)
    with pytest.raises(PrecisionNotReached, match="no double can hold"):
        mle(families.exponential()).evaluate(2, "1e-400").to_scipy()
