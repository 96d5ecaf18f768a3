import mpmath as mp
import pytest
import sympy as sp
from digits import assert_digits

import families
from derive import DoesNotExist, Family, InvalidInput, PrecisionNotReached, bias_corrected, mdl, mle

R = sp.Rational
LINE, PLANE = families.normal_location(), families.normal_location(2)
BERNOULLI, NORMAL, GAMMA = families.bernoulli(), families.normal(), families.gamma()
TRUNCATED = Family("-a^2/(4*b) - log(-b)/2 + log(erfc(-a/(2*sqrt(-b))))", "a b")


def test_mle_for_nearly_constant_data():
    with mp.workdps(90):
        big = mp.mpf(10) ** 16
        gamma_mean = [mp.digamma(big) - mp.log(big), 1]
        resultant = mp.besseli(1, big) / mp.besseli(0, big)
        circle_mean = [resultant * mp.cos(1), resultant * mp.sin(1)]
    assert_digits(mle(GAMMA).evaluate(5, gamma_mean, 30).standard.values(), [big, big], 30)
    assert_digits(mle(families.von_mises()).evaluate(5, circle_mean, 30).standard.values(), [1, big], 30)


@pytest.mark.parametrize("p", [R(1, 2) + R(10) ** -60, 1 - R(10) ** -400, R(10) ** -300, R(1, 2)])
def test_mle_at_extreme_scales(p):
    with mp.workdps(600):
        expected = mp.log(mp.mpf(p.p) / (p.q - p.p))
    assert_digits(mle(BERNOULLI).evaluate(5, p, 30).theta, [expected], 30)


def test_mle_at_a_removable_singularity_and_on_a_branch_cut():
    assert mle(families.continuous_bernoulli()).evaluate(5, "1/2").theta == (0,)
    assert mle(families.von_mises()).evaluate(5, [0, 0]).standard["concentration"] == 0
    assert_digits([mle(families.von_mises()).evaluate(5, ["-1/2", 0]).standard["direction"]], [sp.pi], 30)


def test_mle_on_the_boundary():
    none, every = (mle(BERNOULLI).evaluate(5, mean) for mean in (0, 1))
    assert (none.theta, none.standard, every.theta, every.standard) == ((-mp.inf,), {"p": 0}, (mp.inf,), {"p": 1})
    assert mle(families.poisson()).evaluate(5, 0).standard == {"rate": 0}
    two_empty = mle(families.categorical(4)).evaluate(4, [0, "1/4", "3/4"])
    assert list(two_empty.standard.values()) == [0, 0.25, 0.75]
    with pytest.raises(DoesNotExist, match="t_1 has no limit"):
        _ = two_empty.theta


@pytest.mark.parametrize(
    ("family", "mean"),
    [
        (BERNOULLI, 1 + R(10) ** -40),
        (families.poisson(), "-1e-9"),
        (NORMAL, [2, "3.999999"]),
        (GAMMA, [1, 2]),
        (families.zero_truncated_poisson(), 0.5),
        (families.von_mises(), [1, "1e-10"]),
        (TRUNCATED, [-1, 2]),
        (families.categorical(3), [0.6, 0.5]),
        (families.multivariate_normal(2), [0, 0, 1, 2, 1]),
    ],
)
def test_a_mean_outside_the_convex_support(family, mean):
    with pytest.raises(InvalidInput, match="outside the convex support"):
        mle(family).evaluate(5, mean)


@pytest.mark.parametrize(
    ("family", "mean", "reason"),
    [
        (GAMMA, ["log(10)", 10], "unbounded"),
        (NORMAL, [2, 4], "unbounded"),
        (TRUNCATED, [1, 3], "not steep"),
        (Family("polylog(3, exp(t))", "t"), 2, "not steep"),
    ],
)
def test_no_mle(family, mean, reason):
    with pytest.raises(DoesNotExist, match=reason):
        mle(family).evaluate(5, mean)


def test_bias_correction_in_any_coordinates():
    """E[v̂] = v (1 − 1/N) and E[σ̂] = σ (1 − 3/4N + …); for the Poisson, u = λ + log λ has bias −1/(2Nλ)."""
    assert_digits(bias_corrected(NORMAL, "standard").evaluate(10, [1, 3]).standard.values(), [1, R(11, 5)], 30)
    in_sd = bias_corrected(NORMAL, {"mean": "mean", "sd": "sqrt(variance)"})
    assert_digits(in_sd.evaluate(10, [1, 3]).standard.values(), [1, 2 * R(43, 40) ** 2], 30)
    estimate = bias_corrected(families.poisson(), {"u": "rate + log(rate)"}).evaluate(3, 2)
    assert_digits(estimate.eta, lambda: [mp.lambertw(2 * mp.exp(2 + mp.mpf(1) / 12)).real], 30)


@pytest.mark.parametrize(
    ("family", "coords", "n", "mean"),
    [
        (GAMMA, "theta", 2, ["1/2", 2]),
        (families.exponential(), "theta", 1, 2),
        (BERNOULLI, "theta", 5, 0),
        (families.von_mises(), "standard", 10, [0.03, 0.04]),
        (families.exponential(), {"u": "rate + log(1 + rate)"}, 0.2, 2),
    ],
)
def test_a_correction_that_leaves_the_domain(family, coords, n, mean):
    with pytest.raises(DoesNotExist, match=r"leaves the natural domain|boundary"):
        bias_corrected(family, coords).evaluate(n, mean)


@pytest.mark.parametrize(
    ("family", "prior", "n", "mean", "expected"),
    [
        (BERNOULLI, "uniform-eta", 10, 0, [R(1, 22)]),
        (BERNOULLI.restrict("p > 0.9"), "uniform-eta", 1000, 0.95, [R(9505, 10010)]),
        (NORMAL, "uniform-eta", "3.01", [1, 3], [1, 603]),
        (NORMAL, "uniform-eta", 10, ["1e20", 10**40 + 7], [10**20, 10**40 + 10]),
        (Family("log(besseli(0, t))", "t"), "uniform-eta", 30, 0.6, ["0.58700157805708499885687220479675552297"]),
        (LINE, "exp(-200*(mean - 3)^2) + 1000*exp(-200*(mean + 3)^2)", 4, 0.1, [R(-11996, 4040)]),
        (LINE, "exp(-Abs(mean))", 2, 0.3, [0]),
        (LINE, "exp(-Abs(mean))", 2, 0.8, [R(3, 10)]),
        (PLANE, "exp(-Abs(mean_1) - Abs(mean_2))", 2, [0.8, 0.2], [R(3, 10), 0]),
        (PLANE, "exp(-Abs(mean_1 - mean_2))", 2, [0.8, 0.2], [R(1, 2), R(1, 2)]),
        (
            PLANE,
            "exp(-50*((mean_1 - 3)^2 + mean_2^2)) + 1e9*exp(-50*((mean_1 + 3)^2 + (mean_2 - 2)^2))",
            1,
            [1, 0],
            [R(-299, 101), R(200, 101)],
        ),
        (LINE, "Piecewise((1, mean < 1), (30, True))", 2, 0, [1]),
        (LINE, "Piecewise((1, mean < 1), (2, True))", 2, 0, [0]),
        (
            LINE,
            "1/(1e-20 + (mean - 7)^2)",
            1,
            0,
            lambda: [
                mp.findroot(lambda t: t * (mp.mpf(10) ** -20 + (t - 7) ** 2) + 2 * (t - 7), (7, 7 - mp.mpf(10) ** -19))
            ],
        ),
        (
            LINE,
            "2 + cos(5*mean)",
            1,
            0.75,
            lambda: [mp.findroot(lambda t: t - 0.75 + 5 * mp.sin(5 * t) / (2 + mp.cos(5 * t)), 1.2)],
        ),
    ],
)
def test_the_global_minimum(family, prior, n, mean, expected):
    """The long decimal is a root of the gradient, found apart from derive."""
    assert_digits(mdl(family, prior).evaluate(n, mean, 30).eta, expected, 30)


@pytest.mark.parametrize(
    ("family", "prior", "n", "mean", "reason"),
    [
        (NORMAL, "uniform-eta", 3, [1, 3], "no minimum.*Assumption 4"),
        (GAMMA, "uniform-eta", 10**12, ["1/2", 2], "unbounded below for every N.*Assumption 4"),
        (families.beta(), "uniform-eta", 2, [-1, -0.6], "no minimum.*Assumption 4"),
        (BERNOULLI.restrict("p > 0.9"), "uniform-eta", 10, 0.3, "towards the boundary"),
        (BERNOULLI, "uniform-theta", 10, 0, "unbounded below"),
        (LINE, "Abs(mean - 9)^(-1/2)", 100, 0, "unbounded below.*mean → 9"),
        (families.von_mises(), "uniform-standard", 20, [0.3, 0.4], "unbounded below"),
        (LINE, "exp(-200*(mean - 3)^2) + exp(-200*(mean + 3)^2)", 4, 0, "not unique"),
    ],
)
def test_no_minimum(family, prior, n, mean, reason):
    with pytest.raises(DoesNotExist, match=reason):
        mdl(family, prior).evaluate(n, mean)


def test_too_many_minima_are_refused():
    with pytest.raises(PrecisionNotReached, match="too many local minima"):
        mdl(LINE, "2 + cos(500*mean)").evaluate(1, 0.7)


def test_local_mdl_is_firths_estimator():
    """Firth's score for the gamma, with the rate solved by hand: rate = (N shape − 1)/(N x̄)."""

    def score(a):
        penalty = (mp.psi(1, a) + a * mp.psi(2, a)) / (a * mp.psi(1, a) - 1) / 2
        return 20 * (0.5 - mp.digamma(a) + mp.log((20 * a - 1) / 40)) + penalty

    shape = mdl(GAMMA, "uniform-eta", local=True).evaluate(20, ["1/2", 2]).standard["shape"]
    assert_digits([shape], lambda: [mp.findroot(score, 2.4)], 30)


def test_local_mdl_stays_next_to_the_mle():
    prior = "exp(-200*(mean - 3)^2) + 1000*exp(-200*(mean + 3)^2)"
    assert_digits(mdl(LINE, prior, local=True).evaluate(4, 0.1).eta, [R(12004, 4040)], 30)
