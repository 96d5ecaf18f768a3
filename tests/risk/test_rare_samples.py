"""What unlikely samples do to a risk: finite, infinite, undefined or not computed."""

import json
import math

import numpy as np
import pytest
from scipy import special, stats

import families
from derive import Family, bias_corrected, compare, mdl, mle, projected_bayes
from derive.certainty import Certainty
from derive.cli.main import main
from derive.laws.true_parameter import typical_truths

INF = math.inf


def moments(generating, true):
    """The bias and mean squared error of exp(z), from the moment generating function of z."""
    return generating(1) - true, generating(2) - 2 * true * generating(1) + true**2


def both(risk, name="u"):
    return risk.bias[name], risk.mse[name]


def count(psi, carrier, support="x >= 0, integer", **more):
    return Family(psi, "t", statistic="x", carrier=carrier, support=support, **more)


@pytest.mark.parametrize(("n", "c"), [(10, 1), (1, 2)])
def test_a_loss_that_overflows_a_double_far_out_has_a_finite_risk(n, c):
    """At N = 1 the weight lies near the count 109, whose probability is 1e-143."""
    (risk,) = compare(mle(families.poisson()), 2, n, coords={"u": f"exp({c}*rate)"})
    expected = moments(lambda k: math.exp(2 * n * math.expm1(k * c / n)), math.exp(2 * c))
    assert both(risk) == pytest.approx(expected, rel=1e-7)


def test_sums_that_diverge():
    (risk,) = compare(mle(families.poisson()), 2, 10, coords={"u": "exp(rate^2)/10^300"})
    assert both(risk) == (INF, INF)
    inside, outside = compare(mle(families.geometric()), [0.2, 0.1], 10, coords={"u": "exp(eta)"})
    assert both(inside) == pytest.approx(moments(lambda k: (0.2 / (1 - 0.8 * math.exp(k / 10))) ** 10, math.exp(4)))
    assert math.isfinite(outside.bias["u"]) and outside.mse["u"] == INF
    (edge,) = compare(mle(families.geometric()), 0.9, 1, coords={"u": "10^eta"})  # each term is 0.9
    assert edge.bias["u"] == INF


@pytest.mark.parametrize("excess", [4e-4, 1e-9])
def test_a_risk_just_inside_its_threshold(excess):
    (risk,) = compare(mle(families.gamma_known_shape(f"1 + {excess}")), 1, 2)
    a = 2 + 2 * excess  # the estimate is a over a gamma variable of shape a
    assert risk.mse["rate"] == pytest.approx(a * a / ((a - 1) * 2 * excess) - 2 * a / (a - 1) + 1, rel=1e-8)


def test_a_truth_just_on_a_threshold():
    on, inside = compare(mle(families.exponential()), [0.2, 0.21], 10, coords={"u": "exp(1/rate)"})
    assert on.mse["u"] == INF
    assert both(inside) == pytest.approx(moments(lambda k: (1 - k / 2.1) ** -10, math.exp(1 / 0.21)), rel=1e-8)


def test_the_lognormal_mean():
    coords = {"u": "exp(mu + sigma2/2)", "v": "sigma2"}
    three, nine = compare(mle(families.lognormal()), [0, 4], [3, 9], coords=coords)
    assert both(three) == (INF, INF)
    expected = moments(lambda k: math.exp(2 * k * k / 9) * (1 - 4 * k / 9) ** -4, math.exp(2))
    assert both(nine) == pytest.approx(expected, rel=1e-7)


def test_the_sign_of_an_infinite_bias_may_depend_on_the_other_parameters():
    (risk,) = compare(mle(families.normal()), [5, 1], 3, coords="theta")  # mean/variance and −1/(2 variance)
    assert math.isnan(risk.bias["a"]) and risk.bias["b"] == -INF and not risk.not_computed


def test_a_divergence_along_a_ridge():
    """E exp(c·mean·sd) = E exp(c² variance/2N) is finite only for c < N, and so is E exp(c·mean_1·mean_2)."""
    (risk,) = compare(mle(families.normal()), [0, 1], 10, coords={"u": "exp(6*mean*sqrt(variance))", "v": "variance"})
    assert both(risk) == pytest.approx(((1 - 0.36) ** -4.5 - 1, INF))
    coords = {"u": "mean_3 + exp(10.5*mean_1*mean_2)", "v": "mean_1", "w": "mean_2"}
    ten, eleven = compare(mle(families.normal_location(3)), [0, 0, 0], [10, 11], coords=coords, samples=100)
    assert ten.bias["u"] == INF and math.isfinite(eleven.bias["u"])


def test_a_pole_too_mild_to_diverge():
    (risk,) = compare(mle(families.normal_location()), 1, 4, coords={"u": "sign(mean)*Abs(mean)^(-1/3)"})
    square = 2 ** (1 / 3) * special.gamma(1 / 6) / math.sqrt(math.pi) * special.hyp1f1(1 / 3, 1 / 2, -2)  # E|x|^(-2/3)
    assert risk.mse["u"] + 2 * risk.bias["u"] + 1 == pytest.approx(square, rel=1e-8)


def test_a_pole_where_the_density_vanishes_is_not_called_infinite():
    family = Family("t^2/2 + log(1 + t^2)", "t", statistic="x", carrier="x^2*exp(-x^2/2)/sqrt(2*pi)")
    (risk,) = compare(mle(family), {"t": 1}, 1, coords={"u": "1/t"}, samples=100)
    assert risk.not_computed == ("bias(u)", "MSE(u)")


def test_an_estimator_with_no_formula_may_outgrow_the_mle_or_lag_behind_it():
    family, coords = families.normal_location(), {"u": "sinh(mean)"}
    steep = mdl(family, "exp(mean^2/2 - (1 + mean^2)^(2/3))")  # the estimate grows as the cube of the mean
    assert compare(steep, 0, 1, coords=coords)[0].mse["u"] == INF
    # The estimate is about 1/(mean·ln mean), and the logarithm is just enough.
    (risk,) = compare(projected_bayes(families.exponential(), "1/(1 + rate^2)"), 1, 2)
    assert risk.mse["rate"] != INF


def test_a_simulation_does_not_answer_for_samples_it_never_meets():
    coords = {"u": "exp(5*mean_1)", "v": "mean_2", "w": "mean_3"}
    (risk,) = compare(mle(families.normal_location(3)), [0, 0, 0], 1, coords=coords)
    assert risk.not_computed == ("bias(u)", "MSE(u)") and abs(risk.mse["v"] - 1) < 4 * risk.mse_error["v"] < 0.05


def test_a_second_peak_beyond_the_cut_is_not_lost():
    """The second term's square has the mean exp(20 (e⁴ − 1))/10²⁰⁰, which is 10²⁶⁵."""
    (risk,) = compare(mle(families.poisson()), 2, 10, coords={"u": "rate + exp(20*rate)/10^100"})
    assert risk.not_computed == ("MSE(u)",)


def test_a_family_that_is_only_nearly_gamma_is_simulated():
    (risk,) = compare(mle(families.lindley()), 1e6, 10, samples=100)
    assert risk.method == "simulation"


def test_counts_with_a_distant_peak_or_gaps():
    far = count(
        "log(exp(exp(t)) + exp(5000*(exp(t) - 1) + 1)/10^12)", "(1 + exp(-4999)*5000^x/10^12)/factorial(x)"
    )  # Poisson of rate 1, but once in 10¹² times of rate 5000
    (risk,) = compare(mle(far), {"t": 0}, 1, coords="eta")
    assert risk.mse["eta"] == pytest.approx(1 + (4999 + 4999**2) / 1e12, rel=1e-10)
    even = count("log(cosh(exp(t)))", "(1 + cos(pi*x))/2/factorial(x)")
    (risk,) = compare(mle(even), {"t": 0}, 4, coords="eta")
    assert risk.mse["eta"] == pytest.approx((math.tanh(1) + 1 / math.cosh(1) ** 2) / 4, rel=1e-10)


def test_the_far_corner_of_a_long_support():
    family = count("5000*log(1 + exp(t))", "binomial(5000, x)")
    (risk,) = compare(mle(family), -7, 1)
    assert math.isnan(risk.bias["t"]) and not risk.not_computed


def test_a_truth_next_to_the_boundary():
    (risk,) = compare(mle(families.bernoulli()), 1e-50, 3)
    assert both(risk, "p") == pytest.approx((0, 1e-50 / 3), rel=1e-10, abs=0)


TWO_PEAKS = {
    "psi": "t^2/2 + log(1 + exp(3000*t)) - log(2)",
    "statistic": "x",
    "carrier": "(exp(-x^2/2) + exp(-(x - 3000)^2/2))/(2*sqrt(2*pi))",
}
CAUCHY = {"psi": "log(sinh(pi*t/2)/(pi*t/2))", "statistic": "atan(x)", "carrier": "1/(pi*(1 + x^2))"}


@pytest.mark.parametrize(
    ("declared", "t", "variance"), [(TWO_PEAKS, 0, 1 + 1500**2), (CAUCHY, 1, 1 - (np.pi / 2 / np.sinh(np.pi / 2)) ** 2)]
)
def test_the_tabulated_sampler(declared, t, variance):
    (risk,) = compare(mle(Family(theta="t", **declared)), {"t": t}, 10, coords="eta", samples=400)
    assert abs(risk.bias["eta"]) < 4 * risk.bias_error["eta"]
    assert abs(risk.mse["eta"] - variance / 10) < 4 * risk.mse_error["eta"] < variance / 20


def test_a_heavy_tail_is_drawn_whole_or_refused():
    drawn, refused = compare(mle(families.zeta()), [1.1, 1.01], 10, coords="eta", samples=2000)
    assert abs(drawn.bias["eta"]) < 4 * drawn.bias_error["eta"] < 0.3
    assert refused.method == "not computed"


def test_an_estimate_that_fails_only_on_rare_samples():
    (risk,) = compare(bias_corrected(families.gamma()), [2, 1], 10, samples=100)
    assert math.isnan(risk.kl) and not risk.not_computed and "leaves the natural domain" in risk.notes[0]
    (risk,) = compare(mdl(families.normal_location().restrict("mean > 0")), 3, 20)
    assert math.isnan(risk.kl) and not risk.not_computed


def test_a_family_that_is_not_steep_has_samples_with_no_mle():
    psi = "log(3/4 - exp(-t)/2 - (1 - exp(t))^2*log(1 - exp(t))*exp(-2*t)/2)"
    family = count(psi, "1/(x*(x + 1)*(x + 2))", "x >= 1, integer", natural_domain="t < 0")
    (risk,) = compare(mle(family), -3, 50)  # a mean of 2 or more has a chance below 1e-50
    assert math.isnan(risk.mse["t"]) and "not steep" in risk.notes[0]


def test_a_conditional_risk_may_blow_up_where_the_estimate_ceases_to_exist():
    """The estimate is about N/(N·mean − 1/100)."""
    (risk,) = compare(projected_bayes(families.exponential(), "exp(rate/100)"), 1, 20, conditional=True)
    assert both(risk, "rate") == (INF, INF)


def test_a_coordinate_that_is_real_only_inside_a_restriction():
    (risk,) = compare(mle(families.normal_location().restrict("mean > 0")), 3, 20, coords={"u": "log(mean)"})
    assert math.isnan(risk.mse["u"]) and "log(mean) is not real" in risk.notes[0]
    assert 0.1 < risk.undefined / stats.norm.cdf(-3 * math.sqrt(20)) < 10


def test_undefined_and_not_computed_are_shown_apart(capsys):
    command = ["compare", "poisson", "--n", "10", "--truth", "50", "--coords", "u=1/(rate - 1)"]
    command += ["--estimator", "mle", "--estimator", "bias-corrected", "--unbiased-in", "theta"]
    assert main(command) == 1
    first, second = (line for line in capsys.readouterr().out.splitlines() if "[" in line[1:])
    assert first.count("not computed") == 2 and "undefined" not in first and second.count("undefined") == 3
    main([*command, "--json"])
    first, second = json.loads(capsys.readouterr().out)
    assert (first["not_computed"], first["kl"], first["method"]) == (["bias(u)", "MSE(u)"], "inf", "not computed")
    assert (second["not_computed"], second["kl"], second["certainty"]) == ([], None, "checked numerically")


def test_certainty():
    one, five = compare(mle(families.exponential()), 2, [1, 5])
    (row,) = projected_bayes(families.bernoulli()).redundancy(0.3, 5)
    assert (one.certainty, five.certainty, row.certainty) == (Certainty.PROVED, Certainty.CHECKED, Certainty.CHECKED)


@pytest.mark.parametrize("family", [families.geometric(), families.logarithmic(), families.zeta()])
def test_default_truths_are_inside_the_domain(family):
    values = [value for truth in typical_truths(family.geometry) for value in truth.values()]
    assert len(set(values)) == 6 and (all(0 < p < 1 for p in values) or all(s > 1 for s in values))
