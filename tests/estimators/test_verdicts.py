"""Problems whose answer a few sample points get wrong: a branch, a sign, a rank or the existence of an estimate."""

import pickle

import mpmath as mp
import pytest
import sympy as sp
from digits import assert_digits

import derive
import families
from derive import (
    DoesNotExist,
    Family,
    InvalidInput,
    N,
    NoClosedForm,
    PrecisionNotReached,
    Prior,
    bias_corrected,
    mdl,
    mle,
    projected_bayes,
)

LINE, POISSON, TRUNCATED = families.normal_known_variance(), families.poisson(), families.zero_truncated_poisson()
PLANE = Family("(a^2 + b^2)/2", "a b")


def test_a_prior_with_a_zero_has_a_minimum_on_either_side():
    """N (t − x̄)(t − 3) = 2, and the lower minimum is on the side of x̄."""
    estimator = mdl(LINE, "(t - 3)^2")
    spread = mp.sqrt(25 + mp.mpf(8) / 10) / 2
    assert estimator.compile()(10, [[8], [-2]])[:, 0] == pytest.approx([5.5 + spread, 0.5 - spread], rel=1e-10)
    for each in (estimator, mdl(LINE, "(t - 3)^2", local=True)):
        with pytest.raises(NoClosedForm, match="may be lower elsewhere"):
            each.formula()
    assert "def mdl(" not in estimator.code()


def test_a_compiled_minimum_beyond_a_zero_of_the_prior():
    root = mp.findroot(lambda r: (300 + 1.5 - 1) / r - 10.1 + 2 / (r - 20), 30)
    estimator = mdl(POISSON, Prior("(rate - 20)^2*exp(-rate/10)", "standard"))
    assert estimator.compile()(10, [[30]])[0, 0] == pytest.approx(root, rel=1e-10)


def test_a_formula_needs_no_convexity_where_the_slope_changes_sign_once():
    """The second derivative in t has the sign of N (1 + rate)² − 3, but the length is convex in the rate."""
    formula = mdl(POISSON, Prior("(1 + rate)^3", "standard")).formula()
    assert formula.condition == sp.true


def test_a_condition_says_which_side_of_a_corner_a_constant_is_on():
    a = sp.Symbol("a", positive=True)
    formula = projected_bayes(POISSON, Prior("exp(-Max(a, 2)*rate)", "standard", constants="a")).formula()
    assert (*formula, formula.condition) == ((N * formula.symbols[0] + 1) / (N + a), a > 2)


def test_a_restriction_is_kept_for_every_value_of_a_constant():
    family = Family("-m*log(-t)", "t", constants="m").restrict("-t > m - 20")
    assert not family.domain.subs({family.theta[0]: -1, sp.Symbol("m", positive=True): 30})


@pytest.mark.parametrize("coordinate", ["t + Abs(t - 10^12)/2", "t + Max(t, -10^12)"])
def test_an_inverse_that_holds_only_near_the_origin_is_none(coordinate):
    with pytest.raises(NoClosedForm):
        LINE.express(LINE.theta, {"u": coordinate})


def test_a_periodic_inverse_is_on_the_branch_of_the_domain():
    (theta,) = LINE.restrict("2 < t < 4").express(LINE.theta, {"u": "sin(t)"})
    assert float(theta.subs(*theta.free_symbols, 0)) == pytest.approx(mp.pi)


@pytest.mark.parametrize(
    ("attempt", "reason"),
    [
        (lambda: Family("t^2/2 + exp(-10^6*(t - 7)^2)/10^5", "t"), "not convex"),
        (lambda: Family("t^2/2 - t^4/10^60", "t"), "not strictly convex"),
        (lambda: mdl(LINE, "1 + t^2 - 11*exp(-10^8*(t - 3)^2)"), "negative"),
        (lambda: LINE.fisher({"u": "t - atan(10^4*(t - 7))/10^3"}), "not coordinates"),
    ],
)
def test_a_narrow_or_distant_change_of_sign_is_found(attempt, reason):
    with pytest.raises(InvalidInput, match=reason):
        attempt()


def test_a_variance_too_small_to_resolve_is_no_proof_of_a_redundant_parameter():
    assert Family("log(Sum(binomial(200, k)*exp(a*k + b*k^2), (k, 0, 200)))", "a b").dimension == 2


def test_a_narrow_bump_of_the_information_can_hold_the_minimum():
    def length(t):
        share = 1 / (1 + mp.exp(1000 * (5 - t)))
        return t * t / 2 - mp.log1p(-share) / 1000 - 4 * t - mp.log1p(1000 * share * (1 - share)) / 2

    root = mp.findroot(lambda t: mp.diff(length, t), (4.9999, 5))
    assert length(root) < length(4)
    estimator = mdl(Family("t^2/2 + log(1 + exp(1000*(t - 5)))/1000", "t"))
    assert estimator.evaluate(1, 4).theta[0] == pytest.approx(root, rel=1e-9)
    assert estimator.compile()(1, [4] * 12)[0, 0] == pytest.approx(root, rel=1e-9)


def test_ordered_rates():
    """Unrestricted, the rates are gamma variables, whose share is beta and independent of their sum."""

    def expected():
        first, second = mp.mpf(49) / 2, mp.mpf(33) / 2
        above = [mp.betainc(first + a, second + b, 0.5, 1) for a, b in ((0, 0), (1, 0), (0, 1))]
        return [(first + second) / 8 * moment / above[0] for moment in above[1:]]

    pair = (POISSON * POISSON).restrict("rate_1 > rate_2")
    assert_digits(projected_bayes(pair).evaluate(8, [3, 2], 15).eta, expected, 15)
    assert mdl(pair).evaluate(8, [3, 2]).eta == (3.0625, 2.0625)


@pytest.mark.parametrize("n", [1000, 10**9])
def test_a_boundary_mean_with_a_large_n(n):
    def length(y):
        rate, rest = mp.exp(y), -mp.expm1(-mp.exp(y))
        return n * (rate + mp.log(rest) - y) - mp.log(rate / rest * (1 - rate * mp.exp(-rate) / rest)) / 2

    def expected():
        with mp.workdps(80):
            return [mp.exp(mp.findroot(lambda y: mp.diff(length, y), -mp.log(n)))]

    assert_digits(mdl(TRUNCATED).evaluate(n, 1, 20).standard.values(), expected, 20)


def test_a_log_cauchy_prior_at_a_boundary_mean():
    def expected():
        def average(function):  # y = ln 1000 + tan(u) takes the prior to du
            ends = [-mp.pi / 2, *(mp.atan(y - mp.log(1000)) for y in (-200, -40, -10, -3, 0, 2, 5.5))]
            return mp.quad(lambda u: function(1000 * mp.exp(max(mp.tan(u), -1e4))), ends)

        return [average(lambda r: r * r / mp.expm1(r) / -mp.expm1(-r)) / average(lambda r: r / mp.expm1(r))]

    prior = Prior("1/(rate*(1 + log(rate/1000)^2))", "standard")
    assert_digits(projected_bayes(TRUNCATED, prior).evaluate(1, 1).eta, expected, 15)


@pytest.mark.parametrize(
    ("family", "prior", "log_likelihood"),
    [
        (families.exponential(), "1/(rate*(1 + log(rate)^2))", lambda y: y - mp.exp(y) / 3),
        (families.bernoulli(), "1/(p*(1 - p)*(1 + log(p/(1 - p))^2))", lambda y: y / 3 - mp.log1p(mp.exp(y))),
    ],
)
def test_a_log_cauchy_prior_has_an_evidence(family, prior, log_likelihood):
    def expected():
        ends = [-60, -20, -5, 0, 2, 5, 20, 40]
        return [mp.log(mp.quad(lambda y: mp.exp(3 * log_likelihood(y)) / (1 + y * y), ends) / mp.pi)]

    posterior = projected_bayes(family, Prior(prior, "standard")).posterior(3, "1/3", 15)
    assert_digits([posterior.log_evidence()], expected, 15)


def test_heavy_tails_on_two_independent_parameters():
    """With a Cauchy prior on the mean and on the log-variance. The value is mpmath's, by quad in both."""
    prior = Prior("1/((1 + mean^2)*variance*(1 + log(variance)^2))", "standard")
    evidence = projected_bayes(families.normal(), prior).posterior(3, [1, 3], 10).log_evidence()
    assert evidence == pytest.approx(-7.34880476852416, rel=1e-10)


@pytest.mark.parametrize("mean", [["0.7", 0], [0, "-0.7"], ["0.42", "0.56"]])
def test_local_mdl_is_the_same_in_every_direction(mean):
    def length(k):
        ratio = mp.besseli(1, k) / mp.besseli(0, k)
        information = k * ratio * (1 - ratio / k - ratio**2)
        return 30 * (mp.log(mp.besseli(0, k)) - 7 * k / 10) + mp.log1p(k * k) + mp.log(information) / 2

    estimator = mdl(families.von_mises(), Prior("1/(1 + concentration^2)", "standard"), local=True)
    found = estimator.evaluate(30, mean, 15).standard["concentration"]
    assert_digits([found], lambda: [mp.findroot(lambda k: mp.diff(length, k), 2)], 15)


@pytest.mark.parametrize("build", [mle, bias_corrected, mdl])
@pytest.mark.parametrize("hole", ["0", "1/3", "pi"])
def test_an_estimate_on_a_removable_singularity(build, hole):
    """The family is symmetric about the hole, where its mean is 1/2."""
    family = Family(f"log((exp(t - {hole}) - 1)/(t - {hole}))", "t")
    assert float(build(family).evaluate(7, "1/2").theta[0]) == pytest.approx(float(sp.sympify(hole)), abs=1e-15)


def test_a_removable_singularity_on_one_axis_of_two():
    assert mle(families.continuous_bernoulli() * POISSON).evaluate(7, ["1/2", 2]).standard == {"p": 0.5, "rate": 2}


def test_a_mean_very_near_the_boundary_is_not_on_it():
    assert mle(POISSON).evaluate(1, "exp(-1000)").theta == (-1000,)
    with pytest.raises(InvalidInput, match="outside"):
        mle(POISSON).evaluate(1, "-exp(-1000)")


def test_a_limit_that_is_reached_slowly():
    family = Family("exp(t)", "t", standard={"u": "1/1000 + 1/log(2 + exp(-t))"})
    assert float(mle(family).evaluate(1, 0).standard["u"]) == 0.001


def test_a_peak_beyond_the_reach_is_no_divergence():
    """With y = −ln rate, the mean is ∫ exp(−ln² y/10⁴) dy, which is about exp(2500)."""
    with pytest.raises(PrecisionNotReached):
        projected_bayes(families.exponential(), "exp(-log(log(2 + 1/rate))^2/10^4)/rate").evaluate(1, 1, 8)


@pytest.mark.parametrize("build", [mdl, projected_bayes])
def test_a_prior_that_outgrows_the_likelihood_only_along_one_line(build):
    with pytest.raises(DoesNotExist, match="with a near 3"):
        build(PLANE, "exp(100*b^2*exp(-100*(a - 3)^2))").evaluate(100, [0, 0], 8)


def test_periodic_poles_far_from_the_origin():
    with pytest.raises(DoesNotExist, match="improper"):
        projected_bayes(LINE.restrict("100 < t < 105"), "1/(1 + cos(t))").evaluate(1000, 101, 8)
    with pytest.raises(InvalidInput, match="too many solutions"):
        projected_bayes(LINE.restrict("t > 100"), "1/(1 + cos(t))")


def test_a_narrow_bump_whose_place_has_no_closed_form():
    place = mp.findroot([lambda a, b: a + b**3 - 2, lambda a, b: mp.exp(a) + b - 3], (0.6, 1.1))
    estimator = mdl(PLANE, "1 + 10^8*exp(-10^10*((a + b^3 - 2)^2 + (exp(a) + b - 3)^2))")
    assert estimator.evaluate(1, [0, 0], 8).theta == pytest.approx(list(place), rel=1e-7)


def test_each_result_says_what_it_rests_on():
    normal, proved, checked = families.normal(), "proved", "checked numerically"
    bayes, lindley = projected_bayes(normal), projected_bayes(families.lindley())
    assert [normal.certainty, families.gamma().certainty, families.beta().certainty] == [proved, proved, checked]
    assert [bayes.formula().certainty, mdl(normal).formula().certainty, bayes.expansion().certainty] == [proved] * 3
    assert mle(families.gamma()).evaluate(20, ["1/2", 2]).certainty == proved
    assert pickle.loads(pickle.dumps(bayes.evaluate(10, [1, 3]))).certainty == proved
    assert bayes.evaluate(10, [1, 3], 10, "quadrature").certainty == lindley.evaluate(10, 2).certainty == checked
    assert lindley.assumptions()[2].certainty == proved
    assert bayes.compile().certainty == lindley.posterior(10, 2).certainty == checked
    with pytest.raises(derive.DoesNotExist) as error:
        projected_bayes(families.gamma()).evaluate(20, ["1/2", 2])
    assert pickle.loads(pickle.dumps(error.value)).certainty == proved


@pytest.mark.parametrize(("n", "mean"), [(30, 48), (1, 0.5), (200, 3)])
def test_a_length_that_is_not_convex_may_still_have_one_minimum(n, mean):
    """In the rate r it is stationary where r² + (n − 50) r = n·mean + 1/2."""
    estimator = mdl(POISSON, Prior("exp(-(rate - 50)^2/2)", "standard"))
    expected = (50 - n + ((n - 50) ** 2 + 4 * n * mean + 2) ** 0.5) / 2
    formula = estimator.formula()
    assert formula.condition == sp.true
    assert float(formula[0].subs({N: n, formula.symbols[0]: mean})) == pytest.approx(expected, rel=1e-12)
    assert estimator.compile()(n, [[mean]])[0, 0] == pytest.approx(expected, rel=1e-10)


def test_compiled_mdl_answers_where_the_formula_is_not_proved():
    """The formula needs N > 3. At N = 2 and mean 1 the length is 2 r − 3 ln r + 4 ln(1 + r), so 2 r² + 3 r = 3."""
    estimator = mdl(families.exponential(), Prior("1/(1 + rate)^4", "standard"))
    assert estimator.compile()(2, [[1]])[0, 0] == pytest.approx((33**0.5 - 3) / 4, rel=1e-10)


def test_compiled_mdl_compares_both_sides_of_a_narrow_zero():
    estimator = mdl(TRUNCATED, "(t + 2)^2*exp(-200*(t + 2)^2)")

    def length(t):
        def psi(t):
            return mp.log(mp.expm1(mp.exp(t)))

        return 10 * (psi(t) - t) - mp.log((t + 2) ** 2) + 200 * (t + 2) ** 2 + mp.log(mp.diff(psi, t, 2)) / 2

    best = min((mp.findroot(lambda t: mp.diff(length, t), start) for start in (-2.07, -1.93)), key=length)
    assert estimator.compile("theta")(10, [[1]])[0, 0] == pytest.approx(float(best), rel=1e-9)


def test_the_shortest_length_may_lie_at_the_far_end_of_a_box():
    """It is 6.565/mu² − 10/mu − 1.5 ln mu: −4.32 at 2.5 and −5.22 at 25, with a hill between."""
    family = Family("-sqrt(-2*t)", "t", standard={"mu": "1/sqrt(-2*t)"})
    estimator = mdl(family, Prior("Heaviside(mu - 2.5)*Heaviside(25 - mu)", "standard"))
    assert estimator.evaluate(10, 1.313).standard["mu"] == 25


def test_a_length_that_levels_off_above_its_minimum():
    """The logarithms cancel, which leaves rate + (rate − 5)²/2."""
    assert mdl(POISSON, Prior("exp(-(rate - 5)^2/2)/rate", "standard")).evaluate(1, 0.5).standard["rate"] == 4


def test_a_product_with_a_doubly_exponential_factor_has_the_estimates_of_its_factors():
    found = projected_bayes(POISSON * TRUNCATED).evaluate(8, [2, 3], 10).eta
    assert_digits(found, [sp.Rational(33, 16), *projected_bayes(TRUNCATED).evaluate(8, 3).eta], 10)


def test_risks_of_two_proportions():
    pair = families.bernoulli() * families.bernoulli()
    (risk,) = derive.compare(mle(pair), [0.3, 0.4], 10)
    assert list(risk.mse.values()) == pytest.approx([0.021, 0.024])
    (risk,) = derive.compare(projected_bayes(pair), [0.3, 0.4], 10, coords={"ratio": "t_1 - t_2", "p": "p_2"})

    def bias(p):
        terms = (mp.binomial(10, k) * p**k * (1 - p) ** (10 - k) * mp.log((k + 0.5) / (10.5 - k)) for k in range(11))
        return float(sum(terms) - mp.log(p / (1 - p)))

    assert risk.bias["ratio"] == pytest.approx(bias(0.3) - bias(0.4), rel=1e-8)


def test_a_tail_probability_has_one_risk_however_it_is_written():
    z = "(2 - mean)/sqrt(2*variance)"
    first, second = (
        derive.compare(mle(families.normal()), [0, 1], 20, coords={"p": p, "v": "variance"})[0].bias["p"]
        for p in (f"erfc({z})/2", f"1/2 - erf({z})/2")
    )
    assert first == pytest.approx(second, rel=1e-6)


def test_a_bessel_carrier_on_the_integers():
    """Σ I_x(2) exp(tx) is exp(2 cosh t)."""
    skellam = Family(statistic="x", carrier="besseli(Abs(x), 2)", support="integer")
    assert_digits(mle(skellam).evaluate(5, 1, 20).theta, lambda: [mp.asinh(0.5)], 20)


def test_a_direction_needs_no_bounds():
    density = "exp(k*cos(x - m))/(2*pi*besseli(0, k))"
    family, angles = Family.from_density(density, parameters="m k", support="angle", domain="k > 0"), [3, 3.25, 3.5]
    assert float(mle(family).fit(angles).standard["m"]) == pytest.approx(3.25 - 2 * float(mp.pi))


@pytest.mark.parametrize("mean", [-1, 1])
def test_a_gradient_that_rounds_to_zero_is_no_interior_maximum(mean):
    """At a boundary mean the likelihood tends to 1, so a flat prior leaves the posterior improper."""
    with pytest.raises(DoesNotExist):
        projected_bayes(Family("log(2*cosh(t))", "t"), "uniform-theta").evaluate(10, mean)


def test_a_corner_of_fourteen_nested_bounds_is_followed():
    """Under the prior uniform in the mean, MDL divides the scatter by N − d − 2."""
    second_moments = [int(i == j) for i in range(4) for j in range(i, 4)]
    estimate = derive.mdl(families.multivariate_normal(4)).evaluate(50, [0] * 4 + second_moments, digits=15)
    assert float(estimate.standard["cov_11"]) == pytest.approx(50 / 44, rel=1e-14)
