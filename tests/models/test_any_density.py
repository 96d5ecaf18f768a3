"""Models that are known by their density alone."""

import pickle

import mpmath
import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.special
import scipy.stats
import sympy as sp

import derive
import families
from derive import DoesNotExist, Family, InvalidInput, Prior

HOURS = [3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487]  # between failures of an air conditioner (Proschan 1963)
SPREAD = [-2.1, -0.7, -0.2, 0.1, 0.4, 0.5, 0.9, 1.3, 1.4, 2.2, 3.0, 3.9, 1.1, -1.2, 0.7]
SPREAD += [0.2, 1.6, -0.4, 2.5, 0.8, 1.0, -1.6, 1.9, 0.0, 2.8]
COUNTS, SIZES = np.array([1, 1, 1, 2, 1, 3, 1, 7, 2, 1, 1, 4, 15]), np.array(HOURS) / 150


def floats(estimate):
    return [float(value) for value in estimate.standard.values()]


def weibull_mle(data):
    """From the profile equation in the shape."""
    logs = [mpmath.log(mpmath.mpf(str(x))) for x in data]
    logs, top = [y - max(logs) for y in logs], max(logs)

    def score(k):
        powers = [mpmath.exp(k * y) for y in logs]
        return 1 / k + mpmath.fsum(logs) / len(logs) - mpmath.fdot(powers, logs) / mpmath.fsum(powers)

    shape = mpmath.findroot(score, 1 / float(np.std(np.array(logs, float))))
    return shape, mpmath.exp(top) * (mpmath.fsum(mpmath.exp(shape * y) for y in logs) / len(logs)) ** (1 / shape)


@pytest.mark.parametrize(
    "data",
    [
        HOURS,
        [f"{x}e-200" for x in HOURS],
        [f"{x}e40" for x in HOURS],
        [10**9 + x for x in HOURS],
        [x**9 for x in HOURS],
    ],
    ids=["plain", "tiny", "huge", "close", "wide"],
)
def test_the_weibull_mle_has_every_digit_at_any_scale(data):
    with mpmath.workdps(70):
        found = derive.mle(families.weibull()).fit(data, digits=40).standard.values()
        assert all(abs(a / b - 1) < 1e-39 for a, b in zip(found, weibull_mle(data), strict=True))


def test_a_long_sample_is_taken_in_doubles_with_the_digits_that_hold():
    data = np.random.default_rng(0).weibull(1.5, 3000) * 20
    estimate = derive.mle(families.weibull()).fit(data)
    with mpmath.workdps(30):
        errors = [abs(a / b - 1) for a, b in zip(estimate.standard.values(), weibull_mle(data), strict=True)]
    assert 10 <= estimate.digits <= 15
    assert max(errors) < 10.0**-estimate.digits


@pytest.mark.parametrize("shift, scale", [(1e12, 1), (0, 1e-30), (-5e20, 1e18)])
def test_a_location_and_a_scale_follow_the_data(shift, scale):
    estimator = derive.mle(families.logistic())
    moved = estimator.fit([sp.Rational(str(shift)) + sp.Rational(str(scale)) * sp.Rational(str(x)) for x in SPREAD])
    with mpmath.workdps(40):
        location, width = moved.standard.values()
        back = [float((location - mpmath.mpf(str(shift))) / scale), float(width / scale)]
    assert back == pytest.approx(scipy.stats.logistic.fit(SPREAD), rel=1e-6)


def test_the_highest_of_many_peaks():
    data = np.array([-40, -39.9, 3, 3.5, 4.1, 50, 50.01, 50.02, 90])
    grid = np.linspace(-100, 100, 400_001)
    best = grid[np.log1p((data[:, None] - grid) ** 2).sum(axis=0).argmin()]
    cauchy = derive.mle(Family.from_density("1/(pi*(1 + (x - m)^2))", parameters="m"))
    assert floats(cauchy.fit(data)) == pytest.approx([best], abs=1e-3)
    with pytest.raises(DoesNotExist, match="equally high"):
        cauchy.fit([-10, 10])


@pytest.mark.parametrize(
    "name, data, reason",
    [
        ("negative_binomial", [3, 4, 4, 5, 4, 3, 5, 4], "keeps rising as the size → ∞"),
        ("weibull", [2, 2, 2], "unbounded as the shape → ∞"),
        ("lomax", [1, 2, 3, 4, 5], "keeps rising"),
        ("cauchy", [1, 1, 1, 1, 2, 9], "unbounded as the scale → 0"),
    ],
)
def test_a_likelihood_with_no_maximum_says_why(name, data, reason):
    with pytest.raises(DoesNotExist, match=reason):
        derive.mle(getattr(families, name)()).fit(data)


@pytest.mark.parametrize(
    "density, parameters, support, reason",
    [
        ("1/t", "t", "0 < x < t", "not regular"),
        ("exp(t - x)", "t", "x > t", "not regular"),
        ("2*(t - x)/t^2", "t", "0 < x < t", "not regular"),
        ("exp(-|x - m|)/2", "m", None, "not regular: its density has a corner"),
        ("1/(pi*(1 + (x - a - b)^2))", "a b", None, "not identifiable"),
        ("1/(3*(1 + (x - m)^2))", "m", None, "integrates to 1.047"),
        ("k*x^(k - 1)*exp(-x^k)/s", "k s", "x > 0", "integrates to"),
    ],
)
def test_what_is_not_a_regular_model_is_refused(density, parameters, support, reason):
    with pytest.raises(InvalidInput, match=reason):
        Family.from_density(density, parameters=parameters, support=support)


def logistic_posterior(data):
    """Nodes and weights under Jeffreys' prior, which is 1/scale²."""
    location, log = np.meshgrid(np.linspace(-6, 8, 141), np.linspace(-2, 2.6, 70), indexing="ij")
    scale = np.exp(log)
    weights = np.exp(scipy.stats.logistic.logpdf(np.reshape(data, (-1, 1, 1)), location, scale).sum(axis=0)) / scale
    return location.ravel(), scale.ravel(), weights.ravel() / weights.sum()


def test_the_posterior_and_its_projection():
    location, scale, weights = logistic_posterior(SPREAD)
    posterior = derive.posterior(families.logistic(), "jeffreys", SPREAD)
    assert float(posterior.expectation("scale")) == pytest.approx(weights @ scale, rel=1e-7)
    assert float(posterior.predictive(1)) == pytest.approx(
        weights @ scipy.stats.logistic.pdf(1, location, scale), rel=1e-7
    )
    x = np.linspace(-90, 90, 901)
    predictive = scipy.stats.logistic.pdf(x[:, None], location, scale) @ weights

    def score(point):
        z = (x - point[0]) / point[1]
        return [predictive @ np.tanh(z / 2), predictive @ (z * np.tanh(z / 2) - 1)]

    projected = derive.projected_bayes(families.logistic()).fit(SPREAD)
    assert floats(projected) == pytest.approx(scipy.optimize.fsolve(score, [0.7, 0.9]), rel=2e-6)


def test_a_predictive_density_can_be_too_heavy_to_project():
    """E x^k is Γ(1 + k/shape), and the posterior reaches down to shape 0 as a power."""
    with pytest.raises(DoesNotExist, match="too heavy to project"):
        derive.projected_bayes(families.weibull()).fit(HOURS)


def test_mdl_and_the_adjusted_scores_of_the_gumbel_scale():
    """In a location-scale model det g is a multiple of 1/scale⁴."""

    def length(point):
        return -scipy.stats.gumbel_r.logpdf(SPREAD, point[0], point[1]).sum() - np.log(point[1])

    best = scipy.optimize.minimize(length, [0, 1], method="Nelder-Mead", tol=1e-13).x
    estimate = derive.mdl(families.gumbel(), Prior("1/scale", coords="standard")).fit(SPREAD)
    assert floats(estimate) == pytest.approx(best, rel=1e-6)


def test_a_submodel_of_a_density():
    unit = families.weibull().submodel({"shape": "k", "scale": "1"}, "k", "k > 0")
    data = np.array(HOURS) / 100
    expected = scipy.optimize.brentq(lambda k: (1 / k + np.log(data) * (1 - data**k)).sum(), 0.1, 5, xtol=1e-14)
    assert floats(derive.mle(unit).fit(data)) == pytest.approx([expected], rel=1e-12)


def test_what_needs_a_sufficient_mean_says_so():
    family = families.weibull()
    estimator = derive.mle(family)
    for call in (
        lambda: family.psi, lambda: family.eta, lambda: estimator.evaluate(5, [1, 2]), estimator.compile,
        lambda: estimator.fit(HOURS).eta, lambda: derive.mdl(family, "uniform-eta"),
        lambda: derive.smml(family, "jeffreys", n=3),
        lambda: estimator.fit(HOURS, exposure=HOURS), lambda: family * family,
    ):  # fmt: skip
        with pytest.raises(InvalidInput, match=r"needs a full exponential family|no sufficient mean"):
            call()


def test_weights_missing_values_and_pickles():
    estimator = pickle.loads(pickle.dumps(derive.bias_reduced(families.weibull())))
    weighted = pickle.loads(pickle.dumps(estimator.fit([3, 5, None, 18, 43], weights=[2, 1, 4, 3, 1])))
    assert weighted.standard == estimator.fit([3, 3, 5, 18, 18, 18, 43]).standard
    assert weighted.missing == 1


def test_a_simulated_bias_agrees_with_the_series():
    (risk,) = derive.compare(derive.mle(families.gumbel()), truth=[0, 1], n=10, samples=150)
    # The scale's bias is −0.772/N to first order: that of 1/shape in a Weibull, 18 (π² − 2ζ(3))/π⁴ − 6/π².
    assert abs(risk.bias["scale"] + 0.0772) < 3 * risk.bias_error["scale"] < 0.07
    assert "does not show that a risk is finite" in " ".join(risk.notes)


def test_generated_code_gives_the_correction():
    namespace, family = {}, families.weibull()
    exec(derive.bias_corrected(family).code(), namespace)
    found = namespace["bias_corrected"](len(HOURS), *floats(derive.mle(family).fit(HOURS)))
    assert found == pytest.approx(floats(derive.bias_corrected(family).fit(HOURS)), rel=1e-12)


def test_an_outlier_whose_terms_overflow_in_doubles():
    data = np.append(np.random.default_rng(0).logistic(size=5000), -3000)
    location, scale = floats(derive.mle(families.logistic()).fit(data))
    z = (data - location) / scale
    assert [np.tanh(z / 2).mean(), (z * np.tanh(z / 2)).mean()] == pytest.approx([0, 1], abs=1e-10)


@pytest.mark.parametrize(
    "density, parameters, support, domain, plain, data",
    [
        ("r*beta(x, r + 1)", "r", "x >= 1, integer", None, lambda x, r: scipy.stats.yulesimon.logpmf(x, r), COUNTS),
        ("exp(-x^k)/Integral(exp(-y^k), (y, 0, oo))", "k", "x > 0", "k > 0", scipy.stats.halfgennorm.logpdf, SIZES),
        (
            "a*x^(a^2 - 1)*exp(-x^a)/uppergamma(a, 1)", "a", "x > 1", "a > 0",
            lambda x, a: scipy.stats.gengamma.logpdf(x, a, a) - scipy.stats.gengamma.logsf(1, a, a), 1 + SIZES,
        ),
        (
            "exp(-x^k)/Sum(exp(-j^k), (j, 0, oo))", "k", "x >= 0, integer", "k > 0",
            lambda x, k: -(x**k) - np.log(np.exp(-(np.arange(1e5) ** k)).sum()), COUNTS - 1,
        ),
        (
            "(x + q)^(-3)/zeta(3, q + 1)", "q", "x >= 1, integer", "q > -1",
            lambda x, q: -3 * np.log(x + q) - np.log(scipy.special.zeta(3, q + 1)), COUNTS,
        ),
    ],
    ids=["beta", "Integral", "uppergamma", "Sum", "Hurwitz"],
)  # fmt: skip
def test_normalisers_and_heavy_tailed_counts(density, parameters, support, domain, plain, data):
    estimator = derive.mle(Family.from_density(density, parameters=parameters, support=support, domain=domain))
    (found,) = floats(estimator.fit(data, digits=12))
    low, top, high = (plain(data, found + step).sum() for step in (-1e-4, 0, 1e-4))
    assert abs(high - low) < 1e-3 * (2 * top - high - low)


def test_the_information_of_a_count_with_a_power_tail():
    family = Family.from_density("r*beta(x, r + 1)", parameters="r", support="x >= 1, integer")
    with mpmath.workdps(30):  # From ℓ″, g = 1/r² − Σ P(X ≥ j)/(r + j)², and at r = 1, P(X ≥ j) = 1/j
        expected = 1 - mpmath.nsum(lambda j: 1 / (j * (1 + j) ** 2), [1, mpmath.inf])
        assert abs(1 / derive.mle(family).mse().at({"r": 1}, 25)[1][0] - expected) < 1e-24


def test_a_bounded_likelihood_is_not_called_unbounded_at_a_wall():
    family = Family.from_density("(1 + a*cos(x))/(2*pi)", parameters="a", support="-pi < x < pi", domain="-1 < a < 1")
    with pytest.raises(DoesNotExist, match="keeps rising as a → 1"):
        derive.mle(family).fit([0.1, -0.3, 0.5])


def test_an_angle_is_reported_within_one_turn():
    family = Family.from_density(
        "(1 - r^2)/(2*pi*(1 + r^2 - 2*r*cos(x - m)))", parameters="m r", support="angle", domain="0 < r < 1"
    )
    estimate = derive.bias_corrected(family).fit([0.4, 0.8, 1, 1.2, 1.6, 3, -1], digits=12)
    assert floats(estimate)[0] == pytest.approx(1, rel=1e-11)  # the data are symmetric about 1
