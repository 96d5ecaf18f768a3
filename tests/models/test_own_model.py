import json

import mpmath as mp
import pytest
import sympy as sp
import sympy.stats
from digits import assert_digits
from registry import REGISTRY

import derive
import families
from derive import Family, InvalidInput, NoClosedForm, bias_corrected, mdl, mle, projected_bayes
from derive.cli.main import main

R = sp.Rational
COUNTS, POSITIVE, UNIT = "x >= 0, integer", "x > 0", "0 < x < 1"
DATA = {
    "counts": [1, 2, 1, 4, 3, 1, 2, 6, 2, 3],
    "binary": [0, 1, 1, 0, 1, 1, 1, 0, 1, 1],
    "labels": [0, 1, 2, 0, 1, 1, 2, 0, 1, 1],
    "positive": ["1.2", "2.5", "1.1", "3.7", "1.9", "2.2", "4.1", "1.4", "2.8", "1.6"],
    "unit": ["0.2", "0.5", "0.35", "0.7", "0.9", "0.25", "0.4", "0.45", "0.8", "0.6"],
}

# name: the entry's arguments, the density as a textbook prints it, its support, data, and any range it leaves open
TEXTBOOK = {
    "bernoulli": ((), "p^x*(1 - p)^(1 - x)", "0 <= x <= 1, integer", "binary"),
    "binomial": ((7,), "binomial(7, x)*p^x*(1 - p)^(7 - x)", "0 <= x <= 7, integer", "counts"),
    "categorical": (
        (3,),
        "Piecewise((p_1, x == 0), (p_2, x == 1), (1 - p_1 - p_2, True))",
        "0 <= x <= 2, integer",
        "labels",
    ),
    "poisson": ((), "rate^x*exp(-rate)/factorial(x)", COUNTS, "counts"),
    "zero_truncated_poisson": ((), "rate^x/(factorial(x)*(exp(rate) - 1))", "x >= 1, integer", "counts"),
    "geometric": ((), "p*(1 - p)^x", COUNTS, "counts"),
    "negative_binomial": ((3,), "binomial(x + 2, x)*p^3*(1 - p)^x", COUNTS, "counts"),
    "logarithmic": ((), "-p^x/(x*log(1 - p))", "x >= 1, integer", "counts"),
    "zeta": ((), "x^(-s)/zeta(s)", "x >= 1, integer", "counts"),
    "gamma_known_shape": ((3,), "rate^3*x^2*exp(-rate*x)/2", POSITIVE, "positive"),
    "exponential": ((), "rate*exp(-rate*x)", POSITIVE, "positive"),
    "rayleigh": ((), "x/sigma^2*exp(-x^2/(2*sigma^2))", POSITIVE, "positive"),
    "maxwell": ((), "sqrt(2/pi)*x^2/scale^3*exp(-x^2/(2*scale^2))", POSITIVE, "positive"),
    "half_normal": ((), "sqrt(2/pi)/sigma*exp(-x^2/(2*sigma^2))", POSITIVE, "positive"),
    "levy": ((), "sqrt(scale/(2*pi))*exp(-scale/(2*x))/x^(3/2)", POSITIVE, "positive"),
    "weibull": ((1.5,), "1.5/scale*(x/scale)^0.5*exp(-(x/scale)^1.5)", POSITIVE, "positive"),
    "pareto": ((1,), "index/x^(index + 1)", "x >= 1", "positive"),
    "laplace": ((2,), "exp(-Abs(x - 2)/scale)/(2*scale)", None, "positive"),
    "normal_known_mean": ((2,), "exp(-(x - 2)^2/(2*variance))/sqrt(2*pi*variance)", None, "positive"),
    "lindley": ((), "rate^2/(1 + rate)*(1 + x)*exp(-rate*x)", POSITIVE, "positive"),
    "chi_square": ((), "x^(df/2 - 1)*exp(-x/2)/(2^(df/2)*gamma(df/2))", POSITIVE, "positive"),
    "chi": ((), "x^(df - 1)*exp(-x^2/2)/(2^(df/2 - 1)*gamma(df/2))", POSITIVE, "positive"),
    "continuous_bernoulli": ((), "log(p/(1 - p))/(2*p - 1)*p^x*(1 - p)^(1 - x)", UNIT, "unit"),
    "hyperbolic_secant": ((), "exp(x*atan(mean))/(2*sqrt(1 + mean^2)*cosh(pi*x/2))", None, "positive"),
    "normal_known_variance": ((2,), "exp(-(x - mean)^2/4)/sqrt(4*pi)", None, "positive"),
    "normal_location": ((1,), "exp(-(x - mean)^2/2)/sqrt(2*pi)", None, "positive"),
    "normal": ((), "exp(-(x - mean)^2/(2*variance))/sqrt(2*pi*variance)", None, "positive"),
    "lognormal": ((), "exp(-(log(x) - mu)^2/(2*sigma2))/(x*sqrt(2*pi*sigma2))", POSITIVE, "positive"),
    "logit_normal": ((), "exp(-(log(x/(1 - x)) - mu)^2/(2*sigma2))/(x*(1 - x)*sqrt(2*pi*sigma2))", UNIT, "unit"),
    "gamma": ((), "rate^shape*x^(shape - 1)*exp(-rate*x)/gamma(shape)", POSITIVE, "positive"),
    "inverse_gamma": ((), "scale^shape*x^(-shape - 1)*exp(-scale/x)/gamma(shape)", POSITIVE, "positive"),
    "nakagami": (
        (),
        "2*shape^shape/(gamma(shape)*spread^shape)*x^(2*shape - 1)*exp(-shape*x^2/spread)",
        POSITIVE,
        "positive",
    ),
    "beta": ((), "x^(alpha - 1)*(1 - x)^(beta - 1)/beta(alpha, beta)", UNIT, "unit"),
    "beta_prime": ((), "x^(alpha - 1)*(1 + x)^(-alpha - beta)/beta(alpha, beta)", POSITIVE, "positive"),
    "inverse_gaussian": (
        (),
        "sqrt(shape/(2*pi*x^3))*exp(-shape*(x - mean)^2/(2*mean^2*x))",
        POSITIVE,
        "positive",
        "mean > 0",
    ),
    "von_mises": (
        (),
        "exp(concentration*cos(x - direction))/(2*pi*besseli(0, concentration))",
        "angle",
        "positive",
        "concentration > 0, -pi < direction < pi",
    ),
}


def test_every_scalar_entry_has_a_textbook_density():
    scalar = {name for name in REGISTRY if len(getattr(families, name)().model.observation.x) == 1}
    assert scalar == set(TEXTBOOK)


# Assumption 2 fails for every N: next to an edge of the domain η grows, and the likelihood does not fall fast enough.
NO_BAYES = {"logarithmic", "gamma", "inverse_gamma", "nakagami", "inverse_gaussian"}


def outcome(estimator, data):
    try:
        return list(estimator.fit(data, digits=10).standard.values())
    except derive.DoesNotExist:
        return None


@pytest.mark.parametrize("name", TEXTBOOK)
def test_the_catalogue_rebuilt_from_densities(name):
    arguments, pdf, support, data, *domain = TEXTBOOK[name]
    entry = getattr(families, name)(*arguments)
    rebuilt = Family.from_density(pdf, parameters=list(entry.standard), support=support, domain=domain or None)
    assert not rebuilt.model.restricted
    for build in (mle, bias_corrected, mdl, projected_bayes):
        found, expected = (outcome(build(family), DATA[data]) for family in (rebuilt, entry))
        if name in NO_BAYES and build in (mdl, projected_bayes):
            assert found is expected is None
        else:
            assert_digits(found, expected, 9)


def test_the_weighted_lindley_against_its_likelihood():
    pdf = "t**(a + 1)/((t + a)*gamma(a)) * x**(a - 1)*(1 + x)*exp(-t*x)"
    estimate = mle(Family.from_density(pdf, parameters="t a", support=POSITIVE)).fit(DATA["positive"], digits=20)

    def expected():
        xs = [mp.mpf(x) for x in DATA["positive"]]
        mean, logs = mp.fsum(xs) / 10, mp.fsum(map(mp.log, xs)) / 10
        scores = [
            lambda t, a: (a + 1) / t - 1 / (t + a) - mean,
            lambda t, a: mp.log(t) - 1 / (t + a) - mp.digamma(a) + logs,
        ]
        return mp.findroot(scores, (2.5, 5))

    assert_digits(estimate.standard.values(), expected, 20)


def test_random_variables():
    k, scale = sp.symbols("k scale", positive=True)
    family = Family.from_density(sympy.stats.Gamma("X", k, scale))
    found, entry = (mle(f).fit(DATA["positive"]).standard for f in (family, families.gamma()))
    assert_digits([found["k"]], [entry["shape"]], 28)
    assert found["scale"] * entry["rate"] == pytest.approx(1)
    for variable in (sympy.stats.Bernoulli("X", k), sympy.stats.Binomial("X", 1, k)):
        assert_digits(
            projected_bayes(Family.from_density(variable)).fit(DATA["binary"]).standard.values(), [R(15, 22)], 30
        )


@pytest.mark.parametrize(
    ("pdf", "parameters", "support", "cause"),
    [
        ("a*m^a/x^(a + 1)", "a m", "x > m", "support, .*, moves.*hold m fixed"),
        ("Heaviside(x - m)*exp(m - x)", "m", None, "not regular.*moves"),
        ("a*b*exp(-a*b*x)", "a b", POSITIVE, "not identifiable"),
        ("exp(-r*x)", "r", POSITIVE, "not 1"),
        ("1.000001*r*exp(-r*x)", "r", POSITIVE, "1.000001, not 1"),
        ("r*exp(-r*x)", "r", None, "infinity"),
        ("r^x*exp(-r)/factorial(x)", "r", "x >= 0", "integrates to .* not 1"),
    ],
)
def test_densities_that_are_refused(pdf, parameters, support, cause):
    with pytest.raises(InvalidInput, match=cause):
        Family.from_density(pdf, parameters=parameters, support=support)


@pytest.mark.parametrize(
    ("statistic", "carrier", "support", "psi", "points"),
    [
        ("x", "1/factorial(x)", COUNTS, "exp(t)", [[-1], [2]]),
        ("x", "1/x", "x >= 1, integer", "log(-log(1 - exp(t)))", [[-1]]),
        ("x", 1, UNIT, "log((exp(t) - 1)/t)", [[-1], [2]]),
        ("x", "exp(-Abs(x))", None, "log(2/(1 - t^2))", [[-0.5], [0.9]]),
        ("log(x), x", "1/x", POSITIVE, "loggamma(t_1) - t_1*log(-t_2)", [[2.5, -3]]),
        ("x, x^2", 1, POSITIVE, "log(sqrt(-pi/t_2)*erfc(-t_1/(2*sqrt(-t_2)))/2) - t_1^2/(4*t_2)", [[2, -3], [-2, -3]]),
    ],
)
def test_psi_from_statistic_and_carrier(statistic, carrier, support, psi, points):
    family = Family(statistic=statistic, carrier=carrier, support=support)
    assert not family.model.summed
    difference = family.psi - sp.sympify(psi, {t.name: t for t in family.theta})
    assert all(abs(difference.subs(zip(family.theta, point, strict=True))) < 1e-13 for point in points)


def test_a_closed_form_that_assumes_a_sign_is_not_used(monkeypatch):
    monkeypatch.setattr(
        "derive.models.densities.log_partition._by_sympy",
        lambda _, __, e: (sp.exp(abs(e.coeff(_.x))) - 1) / abs(e.coeff(_.x)),
    )
    assert Family(statistic="x", carrier=1, support=UNIT).model.summed


SERIES = Family("log(Sum(exp(t*k)/factorial(k), (k, 0, oo)))", "t", standard={"rate": "exp(t)"})
CONWAY = Family("log(Sum(exp(a*k)/factorial(k)^nu, (k, 0, oo)))", "a nu", standard={"rate": "exp(a)", "nu": "nu"})


@pytest.mark.parametrize("build", [mle, bias_corrected, mdl, projected_bayes])
def test_the_poisson_through_its_series(build):
    found, expected = (build(family).evaluate(10, "3.1", 30) for family in (SERIES, families.poisson()))
    assert_digits([*found.eta, *found.theta], [*expected.eta, *expected.theta], 30)
    terms = [row[0].subs(SERIES.symbols()[0], 2).evalf(25) for row in build(SERIES).expansion(2).terms]
    closed = [row[0].subs(families.poisson().symbols()[0], 2) for row in build(families.poisson()).expansion(2).terms]
    assert all(abs(a - b) < 1e-20 for a, b in zip(terms, closed, strict=True))


def test_sums_that_are_too_long_to_add():
    assert_digits(mle(SERIES).evaluate(10, "1e12", 30).standard.values(), [10**12], 30)
    power_law = Family("log(Sum(k^(-s), (k, 1, oo)))", "s")
    assert_digits(
        [mp.mpf(power_law.psi.subs(power_law.theta[0], R(3, 2)).evalf(15))], lambda: [mp.log(mp.zeta(1.5))], 14
    )


def conway_terms(a, nu):
    return [mp.exp(a * k - nu * mp.loggamma(k + 1)) for k in range(1500)]


def test_conway_maxwell_poisson():
    assert str(CONWAY.natural_domain) == "nu > 0"
    psi = CONWAY.psi.subs(zip(CONWAY.theta, [R(3, 2), R(3, 10)], strict=True)).evalf(15)
    assert float(psi) == pytest.approx(float(mp.log(mp.fsum(conway_terms(1.5, 0.3)))), rel=1e-13)
    assert round(float(psi), 2) == 47.52
    data = [5, 3, 0, 2, 0, 3, 2, 3, 6, 1, 2, 1, 2, 1, 3, 3, 3, 5, 2, 9]
    theta = mle(CONWAY).fit(data, digits=20).theta
    with mp.workdps(30):
        terms = conway_terms(*theta)
        for statistic in (lambda k: k, lambda k: mp.loggamma(k + 1)):
            mean = mp.fdot(terms, map(statistic, range(1500))) / mp.fsum(terms)
            assert abs(mean - mp.fsum(map(statistic, data)) / 20) < 1e-19


def test_counts_more_dispersed_than_any_member():
    with pytest.raises(derive.DoesNotExist, match="not steep"):
        mle(CONWAY).fit([0, 0, 0, 0, 1, 0, 25, 0, 3])


def test_assumptions_where_the_mean_cancels_far_out():
    catalan = Family("log(1 - sqrt(1 - 4*exp(t)))", "t")
    assert list(projected_bayes(catalan).assumptions())


def test_an_integral_with_two_wells():
    quartic = Family("log(Integral(exp(a*x + b*x^2 - x^4), (x, -oo, oo)))", "a b")

    def moments():
        points = mp.linspace(-6, 6, 25)
        mass, *rest = (mp.quad(lambda x, k=k: x**k * mp.exp(x / 8 + 12 * x * x - x**4), points) for k in range(3))
        return [value / mass for value in rest]

    with mp.workdps(40):
        mean = moments()
    assert_digits(mle(quartic).evaluate(10, mean, 20).theta, [R(1, 8), 12], 20)


def test_a_wholly_unspecified_family_gives_the_papers_formulas():
    family = Family("psi(t)", "t")
    (t,), psi = family.theta, family.psi
    for build in (projected_bayes, mdl, bias_corrected):
        assert build(family).expansion().terms[1] == (psi.diff(t, 3) / (2 * psi.diff(t, 2)),)
    with pytest.raises(InvalidInput, match="numerically"):
        mle(family).evaluate(10, 1)


def test_the_unbiasing_prior_for_the_chance_of_zero():
    poisson = families.poisson()
    prior = derive.unbiasing_prior(poisson, of="exp(-rate)")
    assert poisson.express(prior.density) == sp.exp(poisson.symbols()[0] / 2)
    estimator = projected_bayes(poisson, prior)

    def bias(n, rate=1.5):
        """Exactly, over the total count. With no events the posterior is improper, and the MLE stands in."""
        estimates = [1, *(mp.exp(-estimator.evaluate(n, R(k, n), 20).eta[0]) for k in range(1, 5 * n))]
        chances = [mp.exp(k * mp.log(n * rate) - n * rate - mp.loggamma(k + 1)) for k in range(5 * n)]
        return mp.fdot(chances, estimates) - mp.exp(-rate)

    with mp.workdps(25):
        assert bias(20) / bias(40) == pytest.approx(4, rel=0.03)


@pytest.mark.parametrize("estimator", ["projected_bayes", "mdl"])
@pytest.mark.parametrize(
    ("name", "of"),
    [("bernoulli", "p*(1 - p)"), ("lindley", "rate"), ("normal", "mean + 2*sqrt(variance)"), ("gamma", "shape")],
)
def test_unbiasing_priors_remove_the_bias(name, of, estimator):
    family = getattr(families, name)()
    prior = derive.unbiasing_prior(family, of, estimator)
    assert getattr(derive, estimator)(family, prior).bias(of).terms[1] == (0,)


def test_table_one_is_a_special_case():
    bernoulli = families.bernoulli()
    assert derive.unbiasing_prior(bernoulli, "t").density == bernoulli.jeffreys
    assert derive.unbiasing_prior(bernoulli, "t", "mdl").density == bernoulli.det_g
    assert derive.unbiasing_prior(bernoulli, "p").density == 1


def test_an_unsolved_equation_is_shown_and_tests_candidates():
    problem = derive.UnbiasingEquation(families.normal(), "sin(mean)*variance + exp(mean*variance)")
    with pytest.raises(NoClosedForm, match=r"w₁\(mean, variance\).*tests a candidate"):
        problem.prior()
    candidate = projected_bayes(families.normal(), "uniform-theta").bias("sin(mean)*variance + exp(mean*variance)")
    assert sp.simplify(problem.bias("uniform-theta") - candidate.terms[1][0]) == 0


def test_the_posterior_mean_is_its_own_estimator():
    """Under Jeffreys' prior E[exp(-rate) | data] = (N/(N + 1))^(N x̄ + 1/2), and its expectation follows."""
    poisson, small = families.poisson(), sp.Dummy(positive=True)
    (rate,), average = poisson.symbols(), derive.posterior_mean(poisson, "jeffreys", of="exp(-rate)")
    exact = sp.exp(-(rate / small + sp.S.Half) * sp.log(1 + small))
    expected = sp.exp(-rate / (1 + small)) / sp.sqrt(1 + small) - sp.exp(-rate)
    for series, closed in ((average.expansion(2), exact), (average.bias(2), expected)):
        wanted = sp.series(closed, small, 0, 3).removeO().expand()
        assert [sp.simplify(row[0] - wanted.coeff(small, k)) for k, row in enumerate(series.terms)] == [0, 0, 0]
    assert_digits([average.evaluate(4, 2, 20)], [R(4, 5) ** R(17, 2)], 20)
    assert "posterior mean" in str(average.expansion())


def test_on_the_command_line(capsys):
    words = ["--density", "r*exp(-r*x)", "--parameters", "r", "--support", "x > 0", "--json"]
    assert main(["exact", *words, "--n", "3", "--mean", "2", "--estimator", "mle"]) == 0
    assert json.loads(capsys.readouterr().out)[0]["standard"] == {"r": 0.5}
    assert main(["quantity", "poisson", "--of", "exp(-rate)", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["unbiasing_prior"] == "exp(rate/2)"
    assert printed["plug_in"]["bias"] != printed["posterior_mean"]["bias"]
