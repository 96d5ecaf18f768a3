import mpmath
import pytest
import sympy as sp
from digits import assert_digits

import families
from derive import DoesNotExist, Family, N, NoClosedForm, Prior, bias_corrected, mdl, mle, projected_bayes

R = sp.Rational


def test_both_examples_of_the_paper():
    bernoulli, normal = families.bernoulli(), families.normal()
    (p,), (mean, v) = bernoulli.symbols(), normal.symbols()
    for estimator in (projected_bayes(bernoulli, "jeffreys"), mdl(bernoulli, "uniform-eta")):
        assert (*estimator.formula(), estimator.formula().condition) == ((N * p + R(1, 2)) / (N + 1), True)
    bayes, shortest = projected_bayes(normal, "jeffreys").formula("standard"), mdl(normal, "uniform-eta").formula()
    assert (*bayes, bayes.condition, bayes.symbols) == (mean, (N + 1) * v / (N - 2), N > 2, (mean, v))
    assert (*shortest, shortest.condition) == (mean, N * v / (N - 3), N > 3)


def at_data(family, formula, n, mean):
    """The formula's values, at the MLE of this mean."""
    hat = mle(family).evaluate(n, mean, 40)
    values = hat.eta if formula.symbols == family.symbols("eta") else hat.standard.values()
    point = {N: n, **{symbol: sp.Float(value, 40) for symbol, value in zip(formula.symbols, values, strict=True)}}
    assert formula.condition.subs(point) == sp.true
    with mpmath.workdps(40):
        return [mpmath.mpf(value.subs(point).evalf(40)) for value in formula]


WITH_FORMULAS = [
    (families.normal_known_variance(3), "jeffreys", [2], True),
    (families.poisson(), "jeffreys", [2], True),
    (families.gamma_known_shape("5/2"), "jeffreys", [2], N > R(2, 5)),
    (families.binomial(7), "jeffreys", [2], True),
    (families.negative_binomial(3), "jeffreys", [2], N > R(1, 3)),
    (families.hyperbolic_secant(), "jeffreys", [2], N > 1),
    (families.categorical(3), "jeffreys", ["0.2", "0.3"], True),
    (families.lognormal(), "jeffreys", [1, 3], N > 2),
    (families.normal(), "uniform-standard", [1, 3], N > 5),
    (families.normal(), Prior("1/variance", "standard"), [1, 3], N > 3),
    (families.normal(), Prior("exp(-mean^2/variance - 1/variance)/variance^4", "standard"), [1, 3], True),
    (families.gamma(), Prior.conjugate(2, [0, 2]), ["1/2", 2], True),
    (families.bernoulli(), Prior("1 + 3*p^2", "standard"), ["0.3"], True),
    (families.poisson(), Prior("exp(-rate) + rate^4*exp(-2*rate)/7", "standard"), [2], True),
    (families.normal_location(), "exp(-(mean - 3)^2) + 2*exp(-mean^2/8)", [2], True),
    (families.normal_location(2), "exp(-mean_1^2 + mean_1*mean_2 - mean_2^2)", [2, 1], True),
    (families.exponential(), Prior("exp(-rate)*(1 + rate)", "standard"), [2], True),
    (Family("-3*log(2 - s) + s", "s"), "jeffreys", [4], N > R(1, 3)),
    (Family("(u - 1)^2/(4*w) - log(w)/2", "u w"), "jeffreys", [1, -3], N > 2),
]


@pytest.mark.parametrize(("family", "prior", "mean", "condition"), WITH_FORMULAS, ids=lambda v: getattr(v, "name", ""))
def test_bayes_formulas_against_quadrature(family, prior, mean, condition):
    estimator = projected_bayes(family, prior)
    formula = estimator.formula("eta")
    assert formula.condition == condition
    expected = estimator.evaluate(7, mean, 20, "quadrature").eta
    assert_digits(at_data(family, formula, 7, mean), expected, 19)
    automatic = estimator.evaluate(7, mean, 20)
    assert automatic.method == "closed form"
    assert_digits(automatic.eta, expected, 19)


@pytest.mark.parametrize("dim", [2, 3])
def test_multivariate_normal(dim):
    """The posterior of the covariance is inverse Wishart with N degrees of freedom."""
    family = families.multivariate_normal(dim)
    symbols = family.symbols()
    for estimator, factor, least in [
        (projected_bayes, (N + 1) / (N - dim - 1), dim + 1),
        (mdl, N / (N - dim - 2), dim + 2),
    ]:
        formula = estimator(family).formula()
        assert list(formula) == [*symbols[:dim], *(factor * entry for entry in symbols[dim:])]
        assert formula.condition == (least < N)


def test_multivariate_normal_against_quadrature():
    family, mean = families.multivariate_normal(2), [2, 1, 6, 3, 4]
    estimator = projected_bayes(family)
    expected = estimator.evaluate(30, mean, method="quadrature")
    assert expected.digits >= 6
    assert_digits(at_data(family, estimator.formula(), 30, mean), expected.standard.values(), expected.digits)


@pytest.mark.parametrize(
    ("estimator", "mean"),
    [
        (mdl(families.normal(), "uniform-standard"), [1, 3]),
        (mdl(families.lognormal(), Prior("1/sigma2", "standard")), [1, 3]),
        (mdl(families.geometric()), [2]),
        (mdl(families.exponential(), Prior("exp(-rate^2)", "standard")), [2]),
        (mdl(families.inverse_gaussian(), local=True), [1, 2]),
        (bias_corrected(families.bernoulli()), ["0.3"]),
        (bias_corrected(families.gamma(), "standard"), ["1/2", 2]),
        (bias_corrected(families.normal(), {"mean": "mean", "sd": "sqrt(variance)"}), [1, 3]),
    ],
    ids=repr,
)
def test_other_formulas_against_numbers(estimator, mean):
    expected = estimator.evaluate(25, mean, 25).standard.values()
    assert_digits(at_data(estimator.family, estimator.formula(), 25, mean), expected, 24)


def test_constants_stay_symbolic():
    formula = projected_bayes(families.binomial("m")).formula()
    m, (p,) = sp.Symbol("m", positive=True), formula.symbols
    assert formula[0] == (N * m * p + R(1, 2)) / (N * m + 1)


def test_no_closed_form():
    for estimator in (
        projected_bayes(families.beta()),
        projected_bayes(families.bernoulli(), "exp(-t^2)"),
        mdl(families.beta()),
        projected_bayes(families.bernoulli().restrict("t > 0"), "uniform-theta"),
        projected_bayes(Family("-sqrt(-2*t)", "t"), "uniform-theta"),
    ):
        with pytest.raises(NoClosedForm):
            estimator.formula("eta")


def test_a_stationary_point_that_is_no_minimum_is_not_a_formula():
    with pytest.raises(DoesNotExist, match="unbounded below"):
        mdl(families.inverse_gaussian()).formula()


def test_the_estimating_equation_holds_at_the_estimate():
    estimator = mdl(families.beta())
    estimate = estimator.evaluate(20, [-1, "-3/5"], 25)
    point = {N: 20, **dict(zip(estimator.family.theta, [sp.Float(x, 25) for x in estimate.theta], strict=True))}
    sides = [equation.rhs.evalf(25, subs=point) for equation in estimator.equation()]
    assert abs(sides[0] + 1) + abs(sides[1] + R(3, 5)) < 1e-20
