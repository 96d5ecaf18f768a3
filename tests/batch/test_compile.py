"""compile() against the parameters that made the means, textbook formulas and the high-precision engine."""

import mpmath
import numpy as np
import pytest
from scipy import special

import derive
import families

pytestmark = pytest.mark.filterwarnings("error")


def shapes(count, low=0.3, high=50):
    return np.exp(np.random.default_rng(1).uniform(np.log(low), np.log(high), (2, count)))


def beta_means(a, b):
    return np.column_stack([special.digamma(a), special.digamma(b)]) - special.digamma(a + b)[:, None]


def evaluated(estimator, n, means):
    return [[float(v) for v in estimator.evaluate(n, list(mean), 12).standard.values()] for mean in means]


def test_gamma_and_beta_mles_recover_their_parameters():
    a, b = shapes(20_000)
    gamma = derive.mle(families.gamma()).compile()(10, np.column_stack([special.digamma(a) - np.log(b), a / b]))
    np.testing.assert_allclose(gamma.T, [a, b], rtol=1e-10)
    np.testing.assert_allclose(derive.mle(families.beta()).compile()(10, beta_means(a, b)).T, [a, b], rtol=1e-10)


def test_von_mises_does_not_overflow():
    kappa = np.array([0.01, 3, 700, 800, 5000, 1e5])
    means = (special.i1e(kappa) / special.i0e(kappa))[:, None] * [np.cos(2), np.sin(2)]
    np.testing.assert_allclose(derive.mle(families.von_mises()).compile()(10, means).T, [[2] * 6, kappa], rtol=1e-9)
    corrected = derive.bias_corrected(families.von_mises())
    np.testing.assert_allclose(corrected.compile()(10, means[1:]), evaluated(corrected, 10, means[1:]), rtol=1e-10)


def test_cancellation_costs_no_digits():
    function = derive.projected_bayes(families.normal()).compile()
    np.testing.assert_allclose(function([10, 5], [[1, 3], [1e6, 1e12 + 0.1]]), [[1, 2.75], [1e6, 0.2]], rtol=1e-12)
    mle, means = derive.mle(families.gamma()), [[-1e-9, 1.0], [2.302585092, 10.0]]
    np.testing.assert_allclose(mle.compile()(3, means), evaluated(mle, 3, means), rtol=1e-10)


@pytest.mark.parametrize(
    ("estimator", "means"),
    [
        (lambda: derive.projected_bayes(families.bernoulli(), "exp(-t^2/2)"), [[0], [0.1], [0.5], [0.93], [1]]),
        (lambda: derive.projected_bayes(families.beta()), beta_means(*shapes(3, 1, 9))),
        (lambda: derive.mdl(families.beta()), beta_means(*shapes(4))),
        (lambda: derive.mdl(families.gamma(), local=True), [[0.3, 2], [-4, 0.1], [5, 160]]),
        (lambda: derive.mdl(families.poisson(), "(2 + sin(9*t))*exp(-t^2)"), [[0.3], [1], [2.2], [4.1]]),
        (lambda: derive.bias_corrected(families.zeta()), [[-0.2], [-1], [-30]]),
    ],
)
def test_any_estimator_agrees_with_evaluate(estimator, means):
    estimator = estimator()
    np.testing.assert_allclose(estimator.compile()(12, means), evaluated(estimator, 12, means), rtol=1e-10)


def test_an_expansion_compiles():
    series = derive.projected_bayes(families.bernoulli()).expansion(2, "standard").compile()
    p = np.array([0, 0.2, 0.7])
    np.testing.assert_allclose(series(10, p)[:, 0], p + (0.5 - p) / 10 + (p - 0.5) / 100, rtol=1e-13)


def test_rows_with_no_answer_are_nan_with_one_warning():
    means = np.column_stack([np.linspace(0.1, 3, 5000), np.ones(5000)])  # the mean log exceeds the log of the mean
    means[:3] = [[-0.5, 1], [0, 1], [np.nan, 1]]
    with pytest.warns(RuntimeWarning, match="4999 of 5000 rows") as caught:
        found = derive.mle(families.gamma()).compile()(10, means)
    assert len(caught) == 1
    assert np.isfinite(found[0]).all() and np.isnan(found[1:]).all()


@pytest.mark.parametrize("build", [derive.projected_bayes, derive.mdl])
def test_an_estimator_that_never_exists_gives_no_number(build):
    a, b = shapes(500)
    with pytest.warns(RuntimeWarning, match="500 of 500"):
        assert np.isnan(build(families.gamma()).compile()(1000, np.c_[special.digamma(a) - np.log(b), a / b])).all()


def test_limits_on_the_boundary():
    assert derive.mle(families.bernoulli()).compile("theta")(5, [0, 0.5, 1]).ravel().tolist() == [-np.inf, 0, np.inf]


@pytest.mark.parametrize(("n", "means"), [(0, [[1, 3]]), ([1, 2], [[1, 3]]), (5, [[1, 3, 4]]), (5, "x"), (5, [1j, 2])])
def test_bad_arguments(n, means):
    with pytest.raises(derive.InvalidInput):
        derive.mle(families.normal()).compile()(n, means)


def test_no_estimate_leaves_a_restricted_domain():
    """The stationary point x̄ + 1/(2N) is the estimate only if it lies in Θ, whether or not the MLE does."""
    estimator, scope = derive.mdl(families.poisson().restrict("rate > 1")), {}
    with pytest.warns(RuntimeWarning, match="1 of 3 rows"):
        found = estimator.compile()(20, [0.4, 0.99, 3])[:, 0]
    assert found == pytest.approx([np.nan, 1.015, 3.025], nan_ok=True)
    assert str(estimator.formula().condition) == "rate > 1"
    exec(estimator.code(), scope)
    assert [scope["mdl"](20, rate)[0] for rate in (0.4, 3)] == pytest.approx([np.nan, 3.025], nan_ok=True)


def test_a_row_that_overflows_costs_only_itself():
    with pytest.warns(RuntimeWarning, match="1 of 2 rows"):
        found = derive.bias_corrected(families.poisson()).compile()(10, [1e-300, 1])[:, 0]
    assert found == pytest.approx([np.nan, np.exp(1 / 20)], nan_ok=True)


def test_a_tail_that_overflows_before_it_is_negligible():
    """In u = ln(5 rate) the mean of 1/rate is 5 ∫ k du / ∫ k exp(u) du, with k = exp(−x exp(u)/5)/(1 + u²)."""
    bayes = derive.projected_bayes(families.exponential(), derive.Prior("1/(rate*(1 + log(5*rate)^2))", "standard"))

    def total(power):
        cuts = [-mpmath.inf, -100, -10, -1, 1, 4, 7, 12]
        return mpmath.quad(lambda u: mpmath.exp(power * u - 0.0236 * mpmath.exp(u) / 5) / (1 + u * u), cuts)

    assert bayes.compile("eta")(1, [[0.0236]])[0, 0] == pytest.approx(float(5 * total(0) / total(1)), rel=1e-9)
