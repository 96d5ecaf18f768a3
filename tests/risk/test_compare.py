"""Risks and code lengths against textbook formulas and direct sums."""

import json
import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import derive
import families
from derive.cli.main import main


def test_bernoulli_by_exact_sums():
    family, n, p = families.bernoulli(), 10, 0.3
    mle, bayes, corrected = derive.compare(
        [derive.mle(family), derive.projected_bayes(family), derive.bias_corrected(family)], truth=p, n=n
    )
    assert (mle.method, mle.bias["p"], mle.kl) == ("exact sum", 0, math.inf)
    assert mle.mse["p"] == pytest.approx(p * (1 - p) / n, rel=1e-12)
    k = np.arange(n + 1)
    q, chances = (k + 0.5) / (n + 1), stats.binom.pmf(k, n, p)
    assert bayes.bias["p"] == pytest.approx((0.5 - p) / (n + 1), rel=1e-12)
    assert bayes.kl == pytest.approx(chances @ (special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)), rel=1e-12)
    assert math.isnan(corrected.kl) and corrected.undefined == pytest.approx(p**n + (1 - p) ** n)
    (given,) = derive.compare(derive.bias_corrected(family), p, n, conditional=True)
    k, chances = k[1:-1] / n, chances[1:-1] / chances[1:-1].sum()
    estimates = special.expit(special.logit(k) + (1 - 2 * k) / (2 * n * k * (1 - k)))
    assert given.bias["p"] == pytest.approx(chances @ estimates - p, rel=1e-10)


def test_a_sample_too_rare_for_a_double_still_makes_a_risk_infinite():
    (risk,) = derive.compare(derive.mle(families.poisson()), truth=50, n=100)  # all zeros: exp(-5000)
    assert risk.kl == math.inf and risk.mse["rate"] == pytest.approx(0.5, rel=1e-10)
    (risk,) = derive.compare(derive.mle(families.bernoulli()), truth=0.5, n=5000, coords="theta")
    assert math.isnan(risk.bias["t"]) and risk.mse["t"] == math.inf


def test_categorical_by_exact_sums():
    (risk,) = derive.compare(derive.projected_bayes(families.categorical(3)), [0.2, 0.5], 6)
    assert risk.mse["p_1"] == pytest.approx((6 * 0.16 + 0.2**2) / 7.5**2, rel=1e-12)


def test_exponential_by_quadrature():
    one, two, five = derive.compare(derive.mle(families.exponential()), {"rate": 2}, [1, 2, 5])
    assert one.bias["rate"] == one.kl == two.mse["rate"] == math.inf
    assert (five.method, two.bias["rate"]) == ("quadrature", pytest.approx(2, rel=1e-9))
    assert five.mse["rate"] == pytest.approx(4 * 7 / 12, rel=1e-9)
    assert five.kl == pytest.approx(special.digamma(5) - math.log(5) + 1 / 4, rel=1e-9)


def test_normal_by_quadrature_far_from_the_origin():
    three, ten = derive.compare(derive.mle(families.normal()), {"mean": 1e4, "variance": 4}, [3, 10])
    assert three.kl == math.inf and ten.method == "quadrature"
    assert ten.mse == pytest.approx({"mean": 0.4, "variance": 16 * 19 / 100}, rel=1e-7)
    assert ten.kl == pytest.approx((special.digamma(4.5) + math.log(2 / 10) + 11 / 7 - 1) / 2, rel=1e-7)


def test_a_prior_with_no_closed_form_by_quadrature():
    (risk,) = derive.compare(derive.mdl(families.normal_location(), "exp(-mean^4/4)"), 1, 5)

    def error(x):  # the estimate solves m³ + 5m = 5x
        roots = np.roots([1, 0, 5, -5 * x])
        return (roots[np.abs(roots.imag).argmin()].real - 1) * stats.norm.pdf(x, 1, 5**-0.5)

    assert risk.bias["mean"] == pytest.approx(integrate.quad(error, -5, 7)[0], rel=1e-8)


def test_the_gamma_shape_has_no_mean_up_to_three_observations():
    risks = derive.compare(derive.mle(families.gamma()), [2, 1], [2, 3, 4, 5, 6], samples=300)
    assert [risk.bias["shape"] == math.inf for risk in risks] == [True, True, False, False, False]
    assert [risk.mse["shape"] == math.inf for risk in risks] == [True, True, True, True, False]


def test_a_risk_may_be_infinite_for_some_truths_only():
    """The rate's estimate is about 1/mean, and the sum is gamma with shape N·shape."""
    small, large = derive.compare(derive.mle(families.gamma()), {"shape": [0.2, 0.3], "rate": 1}, 8, samples=300)
    assert small.mse["rate"] == math.inf and math.isfinite(large.mse["rate"])


def test_collinear_samples_make_the_bivariate_normals_kl_risk_infinite():
    """The inverse of a Wishart matrix has a mean only for N > 4."""
    four, five = derive.compare(derive.mle(families.multivariate_normal(2)), [1, 2, 1, 0.5, 2], [4, 5], samples=100)
    assert four.kl == math.inf and math.isfinite(five.kl) and math.isfinite(four.mse["cov_11"])


def test_simulation_is_seeded_and_its_error_bars_hold():
    mle = derive.mle(families.lindley())
    first, again, other = (derive.compare(mle, 1.5, 20, coords="eta", seed=seed)[0] for seed in (1, 1, 2))
    assert first == again and first.kl != other.kl and first.method == "simulation"
    variance = (1.5**2 + 4 * 1.5 + 2) / (1.5**2 * 2.5**2) / 20
    assert abs(first.mse["eta"] - variance) < 4 * first.mse_error["eta"] < variance / 10
    assert abs(first.bias["eta"]) < 4 * first.bias_error["eta"]


def test_jeffreys_mixture_approaches_constant_redundancy():
    family, truths = families.bernoulli(), [0.1, 0.3, 0.5]
    rows = derive.projected_bayes(family).redundancy(truths, [10, 10_000])
    k = np.arange(11)
    ratios = k * math.log(0.1) + (10 - k) * math.log(0.9) - special.betaln(k + 0.5, 10.5 - k) + math.log(math.pi)
    assert rows[0].value == pytest.approx(stats.binom.pmf(k, 10, 0.1) @ ratios, rel=1e-12)
    assert [row.excess for row in rows if row.n > 10] == pytest.approx([math.log(math.pi)] * 3, abs=1e-4)
    uniform = derive.projected_bayes(family, "uniform-eta").redundancy(truths, 10_000)
    assert [row.excess for row in uniform] == pytest.approx([-math.log(p * (1 - p)) / 2 for p in truths], abs=1e-3)


def test_redundancy_of_a_normal_mixture():
    (row,) = derive.projected_bayes(families.normal_location(), "exp(-mean^2/2)").redundancy(2, 9)
    assert row.value == pytest.approx(math.log(10) / 2 + 9 * (4 - 1) / 20, rel=1e-10)


def test_code_lengths():
    mdl = derive.mdl(families.bernoulli(), "uniform-eta")
    assert float(mdl.mixture_length(10, 0.3)) == pytest.approx(math.log(11 * 120), rel=1e-14)
    lengths, p = mdl.two_part_length(10, 0.3), 3.5 / 11
    width = math.sqrt(12 * p * (1 - p) / 10)  # in p, where the prior is 1
    assert float(lengths.widths[0]) == pytest.approx(width / (p * (1 - p)), rel=1e-14)
    assert float(lengths.total) == pytest.approx(-math.log(width * p**3 * (1 - p) ** 7) + 0.5, rel=1e-14)
    for improper in (derive.mdl(families.poisson()).two_part_length, derive.mdl(families.poisson()).redundancy):
        with pytest.raises(derive.DoesNotExist, match="improper"):
            improper(10, 3)


@pytest.mark.parametrize(
    "changes",
    [{"truth": 1.5}, {"truth": {"q": 0.3}}, {"truth": []}, {"n": 2.5}, {"n": 0}, {"samples": 1}, {"estimators": []}],
)
def test_bad_arguments(changes):
    with pytest.raises(derive.InvalidInput):
        derive.compare(**{"estimators": derive.mle(families.bernoulli()), "truth": 0.3, "n": 5} | changes)


def test_the_command_prints_json_and_plots(capsys, tmp_path):
    pytest.importorskip("matplotlib")
    plot = tmp_path / "risks.svg"
    assert main(["compare", "bernoulli", "--n", "8", "--truth", "p=0.25,0.5", "--json", "--plot", str(plot)]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert (len(rows), rows[0]["kl"], rows[1]["kl"]) == (8, "inf", None)
    assert rows[4]["mse"]["p"] == pytest.approx(1 / 32)
    assert "KL risk" in plot.read_text()
    figure = derive.compare(derive.mle(families.bernoulli()), [0.25, 0.5], 8).plot()
    assert list(figure.axes[1].lines[0].get_ydata()) == pytest.approx([3 / 128, 1 / 32])


@pytest.mark.parametrize(
    ("coords", "scale"), [("standard", 1), ({"direction": "180*atan2(b, a)/pi", "k": "a^2 + b^2"}, 180 / math.pi)]
)
def test_an_angle_is_compared_the_short_way_round(coords, scale):
    draws = np.random.default_rng(1).vonmises(0, 2, (40_000, 20))
    expected = np.mean(np.angle(np.exp(1j * draws).sum(axis=1)) ** 2)
    (risk,) = derive.compare(derive.mle(families.von_mises()), [3.1, 2], 20, samples=4000, coords=coords)
    assert abs(risk.bias["direction"]) < 4 * risk.bias_error["direction"] < 0.02 * scale
    assert risk.mse["direction"] == pytest.approx(expected * scale**2, rel=0.1)


def test_an_angle_by_quadrature():
    family = derive.Family("(a^2 + b^2)/2", theta="a, b")
    coords = {"angle": "atan2(b, a)", "square": "a^2 + b^2"}
    (risk,) = derive.compare(derive.mle(family), [-3, 0.01], 100, coords=coords)
    assert risk.mse["angle"] == pytest.approx(1 / 900, rel=0.01)


def test_another_branch_cut_is_refused():
    with pytest.raises(derive.InvalidInput, match="branch cut"):
        derive.compare(derive.mle(families.von_mises()), [1.5, 2], 20, coords={"u": "atan(b/a)", "k": "a^2 + b^2"})


@pytest.mark.parametrize("estimator", [derive.mle, derive.projected_bayes, derive.mdl, derive.bias_corrected])
def test_a_pole_inside_the_domain_makes_risks_infinite(estimator):
    """The mean has a positive density at 0, where 1/x and 1/x² have no integral."""
    (risk,) = derive.compare(estimator(families.normal_location()), [5], 10, coords={"u": "1/mean"})
    assert math.isnan(risk.bias["u"]) and risk.mse["u"] == math.inf and risk.kl == pytest.approx(0.05)
    coords = {"u": "sqrt(variance)/mean", "v": "variance"}
    (risk,) = derive.compare(estimator(families.normal()), [5, 1], 10, coords=coords)
    assert math.isnan(risk.bias["u"]) and risk.mse["u"] == math.inf and math.isfinite(risk.mse["v"])


def test_a_pole_on_the_edge_of_the_natural_domain_is_harmless():
    (risk,) = derive.compare(derive.mle(families.exponential()), 2, 10, coords={"u": "1/rate"})
    assert risk.mse["u"] == pytest.approx(1 / 40)


def test_a_pole_among_unlikely_counts_gives_no_finite_risk():
    (risk,) = derive.compare(derive.mle(families.poisson()), truth=[50], n=10, coords={"u": "1/(rate - 1)"})
    assert risk.method == "not computed"
    assert math.isnan(risk.mse["u"])
