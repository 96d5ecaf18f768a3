import mpmath as mp
import pytest
import sympy as sp
from digits import assert_digits

import families
from derive import DoesNotExist, InvalidInput, Prior, mle, projected_bayes

R = sp.Rational
LINE, BERNOULLI, NORMAL = families.normal_location(), families.bernoulli(), families.normal()


def posterior(family, n, mean, prior="jeffreys", digits=20):
    return projected_bayes(family, prior).posterior(n, mean, digits)


@pytest.mark.parametrize(
    ("family", "n", "mean", "of", "expected"),
    [
        (BERNOULLI, 10, 0.3, "p*(1 - p)", lambda: R(35 * 75, 1100 * 12)),
        (BERNOULLI, 10, 0.3, "t", lambda: mp.digamma(3.5) - mp.digamma(7.5)),
        (BERNOULLI, 10, 0.5, "t", lambda: 0),
        (BERNOULLI, 10, 0.3, "Heaviside(p - 1/2)", lambda: mp.betainc(3.5, 7.5, 0.5, 1, regularized=True)),
        (LINE, 1, 0, "Abs(mean)", lambda: mp.sqrt(2 / mp.pi)),
        (LINE, 1, 0, "exp(40*mean)", lambda: mp.exp(800)),
        (NORMAL, 10, [1, 3], "sqrt(variance)", lambda: mp.sqrt(10) * mp.gamma(4.5) / mp.gamma(5)),
        (NORMAL, 10, [1, 3], "(mean - 1)^2", lambda: R(1, 4)),
    ],
)
def test_expectations(family, n, mean, of, expected):
    assert_digits([posterior(family, n, mean).expectation(of)], lambda: [expected()], 20)


def test_a_mean_can_exist_where_that_of_eta_does_not():
    """The rate integrates out by hand, with a plateau in log rate of length 1/(N shape)."""

    def weight(a):
        kernel = 10 * a - 20 * mp.loggamma(a) + mp.loggamma(20 * a) - 20 * a * mp.log(40)
        return mp.exp(kernel) * mp.sqrt(a * mp.psi(1, a) - 1)

    def expected():
        return [mp.quad(lambda a: a * weight(a), [0, 1, 3, 8, 40]) / mp.quad(weight, [0, 1, 3, 8, 40])]

    assert_digits([posterior(families.gamma(), 20, [0.5, 2], digits=10).expectation("shape")], expected, 10)


@pytest.mark.parametrize(
    ("family", "n", "mean", "of"), [(BERNOULLI, 10, 0, "1/p"), (LINE, 100, 5, "1/mean"), (NORMAL, 1, [1, 3], "mean")]
)
def test_infinite_expectations(family, n, mean, of):
    with pytest.raises(DoesNotExist, match="infinite"):
        posterior(family, n, mean).expectation(of)


def test_an_expression_that_is_not_real_somewhere():
    with pytest.raises(InvalidInput, match="not finite and real"):
        posterior(LINE, 100, 5).expectation("log(mean)")


def test_predictive_densities():
    """Krichevsky and Trofimov's rule, a negative binomial, and Student's t."""
    assert_digits([posterior(BERNOULLI, 10, 0.3).predictive(1)], [R(7, 22)], 20)
    negative_binomial = sp.binomial(R(21, 2), 3) * R(4, 5) ** R(17, 2) / 125
    assert_digits([posterior(families.poisson(), 4, 2).predictive(3)], [negative_binomial], 20)
    student = (1 + R(99**2, 22)) ** R(-11, 2) / sp.sqrt(22) / sp.beta(R(1, 2), 5)
    assert_digits([posterior(NORMAL, 10, [1, 3]).predictive(100)], [student], 20)
    with pytest.raises(InvalidInput, match="outside the support"):
        posterior(families.poisson(), 4, 2).predictive(2.5)


def test_evidence_does_not_depend_on_the_priors_scale():
    for prior in ("jeffreys", Prior("7/sqrt(p*(1 - p))", "standard"), "1/cosh(t/2)"):
        assert_digits(
            [posterior(BERNOULLI, 10, 0.3, prior).log_evidence()], lambda: [mp.log(mp.beta(3.5, 7.5) / mp.pi)], 20
        )


def test_evidence_under_an_improper_prior():
    mixture = posterior(families.poisson(), 4, 2)
    with pytest.raises(DoesNotExist, match="improper"):
        mixture.log_evidence()
    assert_digits([mixture.log_evidence(normalise=False)], lambda: [mp.loggamma(8.5) - 8.5 * mp.log(4)], 20)


def test_only_an_estimator_with_a_prior_has_a_posterior():
    with pytest.raises(InvalidInput, match="no prior"):
        mle(BERNOULLI).posterior(10, 0.3)
