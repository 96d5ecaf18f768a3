"""Places where a library does not do what one would assume."""

import threading
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy as sp
from flint import ctx

import families
from derive import Family, bias_corrected, mle, projected_bayes
from derive.errors import InvalidInput
from derive.estimators.compiled import hull_corners
from derive.evaluation.stochastic_rounding import Perturbed, agree, jittered
from derive.precision import working_bits
from derive.symbolic import bounded_calls

EXPONENTIAL = Family("-log(-t)", "t")


def at_minus_one(text):
    family = Family("-log(-t)", "t", standard={"u": text})
    return float(mle(family).evaluate(n=5, mean=1, digits=15).standard["u"])


@pytest.mark.parametrize("order", ["3/2", "-2"])
def test_polygamma_of_an_order_that_mpmath_would_truncate_is_refused(order):
    with pytest.raises(InvalidInput, match="order of polygamma"):
        projected_bayes(EXPONENTIAL, f"polygamma({order}, 1 - t)^2").evaluate(n=5, mean=1, digits=10)


@pytest.mark.parametrize(("z", "s", "a"), [("1/2", 40, 30), ("1/2", 400, 3), ("-1/1000000000000", 2, 3)])
def test_lerchphi_is_its_series(z, s, a):
    expected = sum(Fraction(z) ** k / (k + a) ** s for k in range(80))
    assert at_minus_one(f"lerchphi(({z})/(-t)^(1/3), {s}, {a})") == pytest.approx(float(expected), rel=1e-14, abs=0)


def test_acoth_of_a_large_number_is_its_reciprocal():
    assert at_minus_one("acoth(1 - 10^200*t)") == pytest.approx(1e-200, rel=1e-14, abs=0)


def test_fresnels_keeps_its_digits_near_zero():
    assert at_minus_one("10^900*fresnels(-t/10^300)") == pytest.approx(np.pi / 6, rel=1e-14)


def test_a_parameter_of_hyper_may_vary():
    """₁F₀(a;; 1/2) = 2^a, so the posterior of the rate is a gamma law, and η is the rate's reciprocal."""
    found = projected_bayes(EXPONENTIAL, "hyper([-t], [], 1/2)").evaluate(n=5, mean=1, digits=10)
    assert float(found.eta[0]) == pytest.approx((5 - np.log(2)) / 5, rel=1e-10)


def test_a_mean_next_to_a_wall_has_an_mle():
    rate = mle(families.exponential()).evaluate(n=10, mean="1e80", digits=12).standard["rate"]
    assert float(rate) == pytest.approx(1e-80, rel=1e-12, abs=0)


def test_an_overflow_does_not_drop_a_term_from_a_compiled_formula():
    """At small means the Lindley law is the exponential, whose corrected rate is (1 − 1/N)/mean."""
    found = bias_corrected(families.lindley(), "standard").compile()(10, [1e-20, 1e-80])
    assert found.ravel() == pytest.approx([0.9e20, 0.9e80], rel=1e-10)


@pytest.mark.parametrize(("text", "x", "sure"), [("exp(-x)*x^100", 800, False), ("1 + exp(-x)", 800, True)])
def test_the_trials_show_an_underflow_only_where_it_matters(text, x, sure):
    symbol = sp.Symbol("x")
    trials = Perturbed([symbol], [sp.sympify(text)])(jittered(np.array([[x, 2.0]])))
    assert agree(trials).tolist() == [[sure, True]]


def test_an_underflow_inside_scipy_is_not_taken_for_zero():
    family = Family("-log(-t)", "t", standard={"u": "besseli(210, -t)/besseli(200, -t)"})
    expected = float(mpmath.besseli(210, 5) / mpmath.besseli(200, 5))
    assert mle(family).compile()(5, [0.2]).item() == pytest.approx(expected, rel=1e-10, abs=0)


def test_one_huge_mean_among_many_zeros_has_a_neighbour():
    family = Family("exp(a) + exp(b) + exp(a + b) + exp(a - b) + b^2", ["a", "b"])
    means = np.c_[np.linspace(3, 9, 400), np.zeros(400)]
    means[5] = 3e9, 1e9
    a, b = mle(family).compile("theta")(10, means).T
    assert np.exp(a) * (1 + 2 * np.cosh(b)) == pytest.approx(means[:, 0], rel=1e-8)


@pytest.mark.parametrize("scales", [(1e-6, 1e8), (1e200, 1e200)])
def test_the_corners_of_a_hull_do_not_depend_on_the_units(scales):
    angles = np.arange(12) * np.pi / 6
    rim, inside = np.array([np.cos(angles), np.sin(angles)]), np.random.default_rng(0).uniform(-0.6, 0.6, (2, 50))
    assert sorted(hull_corners(np.hstack([rim, inside]) * np.array(scales)[:, None])) == list(range(12))


def test_a_degenerate_hull_has_corners():
    assert sorted(hull_corners(np.eye(9))) == list(range(9))
    assert sorted(hull_corners(np.array([np.ones(20), np.arange(20)]))) == [0, 19]
    assert len(hull_corners(np.ones((2, 20)))) == 1


def endless(step):
    def job():
        for _ in range(2000):
            step()
        finished.append(True)

    finished = []
    return job, finished


def in_working_bits():
    with working_bits(333):
        pass


def in_mpmath():
    with mpmath.workprec(333):
        mpmath.besselj(0, 1)


def in_sympy():
    with sp.evaluate(False):
        pass


def closing_a_generator():
    any(k for k in (1, 1))


@pytest.mark.parametrize("step", [in_working_bits, in_mpmath, in_sympy, closing_a_generator])
def test_a_bounded_call_may_end_at_any_call(step, monkeypatch):
    before = ctx.prec, mpmath.mp.prec
    for calls in range(120):
        monkeypatch.setattr(bounded_calls, "_CALLS", calls)
        job, finished = endless(step)
        bounded_calls.bounded_call(job)
        assert not finished
        assert (ctx.prec, mpmath.mp.prec) == before
        assert sp.Add(1, 1) == 2
    other = threading.Thread(target=in_working_bits, daemon=True)
    other.start()
    other.join(30)
    assert not other.is_alive()
