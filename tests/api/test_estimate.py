"""What comes with an estimate: its standard errors, its certainty, its marks and its substitutes."""

import json
import pickle

import mpmath
import numpy as np
import pytest
import sympy as sp
from digits import assert_digits

import families
from derive import mle, projected_bayes
from derive.certainty import Certainty
from derive.cli.main import main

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


def test_certainty_is_the_solutions_unless_the_data_are_rounded(fit, capsys):
    estimator = mle(families.exponential())
    exact, rounded = estimator.fit([1, 2]), estimator.fit(np.arange(1, 30_001) / 7)
    assert (exact.certainty, rounded.certainty) == (Certainty.PROVED, Certainty.CHECKED)
    assert "by newton; proved" in repr(exact) and "sums; checked numerically" in repr(rounded)
    assert "± 0.471 proved" in fit("exponential", [1, 2], "--estimator", "mle")
    assert fit("exponential", [1, 2], "--estimator", "mle", "--json")[0]["certainty"] == "proved"
    main("exact exponential --n 2 --mean 2 --estimator mle".split())
    assert "(30 digits, newton): proved" in capsys.readouterr().out
