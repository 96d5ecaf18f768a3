import pytest
import sympy as sp

import derive
import families
from derive import DoesNotExist, Family, N, Prior, mdl, projected_bayes

LINE, NORMAL, GAMMA = families.normal_location(), families.normal(), families.gamma()
TRUNCATED = Family("-a^2/(4*b) - log(-b)/2 + log(erfc(-a/(2*sqrt(-b))))", "a b")


@pytest.mark.parametrize("method", ["auto", "quadrature"])
@pytest.mark.parametrize(
    ("family", "prior", "n", "mean", "reason"),
    [
        (families.bernoulli(), "uniform-theta", 10, [0], "improper.*as p → 0"),
        (families.exponential(), "jeffreys", 1, [3], "infinite unless N > 1.*as the rate → 0"),
        (families.hyperbolic_secant(), "jeffreys", 1, [3], "infinite"),
        (NORMAL, "jeffreys", 2, [1, 3], "infinite.*as the variance → ∞"),
        (NORMAL, "jeffreys", 10, [1, 1], "improper"),
        (NORMAL.restrict("mean > 0"), "jeffreys", 2, [1, 3], "infinite.*as the variance → ∞"),
        (GAMMA, "jeffreys", 20, ["1/2", 2], "every N.*as the rate → 0, with the shape near 0"),
        (GAMMA, "jeffreys", 10**12, ["1/2", 2], "every N.*as the rate → 0, with the shape near 0"),
        (GAMMA.restrict("shape > 1/20"), "jeffreys", 20, ["1/2", 2], "unless N > 20"),
        (families.inverse_gaussian(), "jeffreys", 200, [1, 2], "every N.*as the mean → ∞"),
        (families.logarithmic(), "jeffreys", 10**12, ["1.1"], "every N.*as p → 1"),
        (families.multivariate_normal(2), "jeffreys", 3, [0, 0, 1, 0, 1], "infinite.*cov_(11|22) → ∞"),
        (LINE, "1/Abs(mean - 30)", 100, [0], "improper.*mean → 30"),
        (LINE, "1/(cosh(mean - 30) - 1)", 100, [0], "improper.*mean → 30"),
        (LINE, "1/(1 + cos(mean))", 100, [0], "improper"),
        (LINE, "exp(1e-6*mean^4)", 1000, [0], "improper for every N"),
        (LINE, "exp(mean^2)", 2, [0], "improper"),
        (families.normal_location(2), "1/((mean_1 - 9)^2 + (mean_2 + 7)^2)", 100, [0, 0], "improper"),
    ],
)
def test_infinite_posterior_integrals(family, prior, n, mean, reason, method):
    with pytest.raises(DoesNotExist, match=f"{reason}.*Assumption 2 fails.*Change the prior.*restrict"):
        projected_bayes(family, prior).evaluate(n, mean, 10, method)


def test_just_inside_the_threshold():
    assert projected_bayes(GAMMA.restrict("shape > 1/19")).evaluate(20, ["1/2", 2], 10).eta[1] > 2
    assert projected_bayes(families.exponential()).evaluate("1.00001", 1, 10, "quadrature").eta == (100001,)


@pytest.mark.parametrize(
    ("estimator", "condition"),
    [
        (projected_bayes(families.bernoulli()), True),
        (projected_bayes(families.exponential()), N > 1),
        (projected_bayes(families.lindley()), N > sp.S.Half),
        (projected_bayes(NORMAL), N > 2),
        (projected_bayes(NORMAL.restrict("mean > 0")), N > 2),
        (projected_bayes(NORMAL, Prior("1/variance", "standard")), N > 3),
        (projected_bayes(GAMMA), False),
        (projected_bayes(GAMMA.restrict("shape > 1/2")), N > 2),
        (projected_bayes(families.logarithmic()), False),
        (mdl(NORMAL), N > 3),
        (mdl(GAMMA), False),
        (mdl(families.poisson()), True),
    ],
    ids=repr,
)
def test_from_which_n_the_assumptions_hold(estimator, condition):
    assert estimator.assumptions().condition == condition


def test_a_threshold_that_depends_on_the_mean():
    """exp(t) dθ is proper in the posterior only if there is more than one failure."""
    assert projected_bayes(families.bernoulli(), "exp(t)").assumptions()[2].depends_on_mean


def test_steepness():
    assert projected_bayes(families.inverse_gaussian()).assumptions()["steep"].holds
    assert not mdl(Family("polylog(3, exp(t))", "t"), "jeffreys").assumptions()["steep"].holds
    assert not mdl(TRUNCATED, "jeffreys").assumptions()["steep"].holds


@pytest.mark.parametrize(
    ("build", "family", "prior", "n", "mean"),
    [
        (derive.projected_bayes, families.gamma(), derive.Prior.conjugate(2, [1, 1]), 199, ["-1/100", 1]),
        (derive.projected_bayes, families.gamma(), derive.Prior.conjugate(2, ["1/100", 1]), 19, ["-1/1000", 1]),
        (derive.projected_bayes, families.normal(), derive.Prior.conjugate(-1, [0, 0]), 100, [10, 101]),
        (derive.projected_bayes, families.gamma(), "exp(a)/(1 + a)", 999, ["-1/1000", 1]),
        (derive.mdl, families.gamma(), derive.Prior.conjugate(2, [1, 1]), 199, ["-1/100", 1]),
    ],
)
def test_a_threshold_that_grows_with_the_mean_is_not_given_as_a_number(build, family, prior, n, mean):
    """Each (N x̄ + offset)/(N + strength) lies outside the support, however large N is for some x̄."""
    estimator = build(family, prior)
    assert estimator.assumptions()[4 if build is derive.mdl else 2].depends_on_mean
    with pytest.raises(derive.DoesNotExist) as error:
        estimator.evaluate(n, mean)
    assert "unless" not in str(error.value)


@pytest.mark.parametrize(
    ("family", "prior", "verdicts"),
    [
        (families.logarithmic(), "uniform-theta", ["holds", "holds"]),
        (families.normal(), "exp(-mean^2/(2*variance))", ["holds", "holds"]),
        (families.normal_location(), "exp(mean^2/2)/(1 + mean^2)", ["holds for N > 1"] * 2),
        (families.normal_location(), "exp(-Abs(mean)^3)", ["holds", "holds"]),
        (families.normal_location(), "exp(100*Abs(mean))", ["holds", "fails, as the prior has a corner or a jump"]),
    ],
)
def test_verdicts_that_do_not_depend_on_the_mean(family, prior, verdicts):
    checks = derive.projected_bayes(family, prior).assumptions()
    assert [checks[2].verdict, checks[3].verdict] == verdicts
