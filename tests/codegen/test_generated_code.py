"""Generated code is run, and compared with evaluate() and with its own formula in mpmath."""

import ast
import functools
import math
from collections import Counter

import function_sweep
import mpmath
import pytest
from code_sweep import ESTIMATORS, Case, missing, run, sweep

import derive
import families
from derive.cli.main import main

LANGUAGES = ["python", "c", "r", "julia"]
PLAIN = [
    (derive.projected_bayes, families.normal, 10, [1, 3]),
    (derive.mdl, families.normal, 7, [-2, 9]),
    (derive.bias_corrected, families.bernoulli, 10, ["3/10"]),
    (derive.projected_bayes, families.geometric, 8, [2.5]),
    (derive.projected_bayes, families.geometric, 8, [0]),
    (derive.projected_bayes, families.poisson, 8, [0]),
    (derive.projected_bayes, families.categorical, 10, [0.9, 0.1]),
    (derive.bias_corrected, families.zero_truncated_poisson, 10, [900]),
    (derive.bias_corrected, families.zero_truncated_poisson, 100, [1.001]),
    (derive.bias_corrected, families.continuous_bernoulli, 50, [0.507]),
]
SPECIAL = [
    (derive.bias_corrected, families.gamma, 12, [0.3, 2]),
    (derive.bias_corrected, families.von_mises, 20, [0.3, -0.6]),
    (derive.bias_corrected, families.von_mises, 20, [0.99, 0]),
    (derive.bias_corrected, lambda: derive.Family("zeta(2, t)", "t", domain="t > 0"), 20, [-3]),
    (derive.bias_corrected, families.zeta, 20, [-0.4]),
]
SWEPT = {
    "plain": """bernoulli categorical zero_truncated_poisson geometric logarithmic rayleigh weibull lindley
        continuous_bernoulli hyperbolic_secant normal inverse_gaussian wishart""",
    "special": "gamma von_mises",
}


def results(language, jobs, folder):
    """One row of results for each (code, function's name, number of results, arguments)."""
    if names := missing(language, "".join(job[0] for job in jobs)):
        pytest.skip(f"not installed: {names}")
    return [rows[0] for rows in run(language, [(*job[:3], [job[3]]) for job in jobs], folder)]


def python(estimator, **keywords):
    scope = {}
    exec(estimator.code("python", **keywords), scope)
    return [*scope.values()][-1]


def floats(estimate):
    return [float(value) for value in estimate.standard.values()]


@functools.cache
def evaluated(build, declare, n, *mean):
    estimator = build(declare())
    return estimator, floats(derive.mle(estimator.family).evaluate(n, mean)), floats(estimator.evaluate(n, mean))


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("cases", [PLAIN, SPECIAL], ids=["plain", "special"])
def test_exact_code_agrees_with_evaluate(cases, language, tmp_path):
    known = [(n, *evaluated(build, declare, n, *mean)) for build, declare, n, mean in cases]
    jobs = [(each.code(language), each.rule.kind, len(mle), [n, *mle]) for n, each, mle, _ in known]
    assert results(language, jobs, tmp_path) == [pytest.approx(row[-1], rel=1e-9, abs=0) for row in known]


@functools.cache
def swept(kind):
    declared = [getattr(families, name)() for name in SWEPT[kind].split()]
    return [Case(ESTIMATORS[name](family)) for family in declared for name in ("mle", "bias_corrected")]


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("kind", SWEPT)
def test_a_number_is_right_or_nan(kind, language):
    if not (cases := [case for case in swept(kind) if not missing(language, case.code(language))]):
        pytest.skip(f"{language} or its special functions are not installed")
    found = list(sweep(cases, language, {3: 20, 18: 15, 150: 3}))
    assert [row for row in found if row.verdict not in ("right", "NaN", "refused")] == []
    ordinary = Counter(row.verdict for row in found if row.decades == 3)
    assert ordinary["refused"] > 0 and ordinary["right"] > 10 * ordinary["NaN"]


@pytest.mark.parametrize("language", LANGUAGES)
def test_nan_for_impossible_arguments_and_where_no_estimate_exists(language, tmp_path):
    shifted = derive.Family("-log(-t)", "t", standard={"s": "1 + sqrt(-t)"})
    angle = derive.Family("t^2/2", "t", standard={"angle": "atan(t)"})
    refused = [
        (families.normal(), [9, 1, 2], [[2, 1, 3], [9, 1, 0], [9, 1, -1], [9, math.nan, 1], [math.inf, 1, 1]]),
        (families.poisson(), [9, 2], [[9, -0.01], [0, 2], [-5, 2]]),
        (families.binomial(), [9, 1, 4], [[9, 1.001, 4], [9, -0.001, 4], [9, 0.5, -4]]),
        (families.categorical(), [9, 0.3, 0.7], [[9, 2, -1], [9, 0.6, 0.6]]),
        (families.rayleigh(), [9, 2], [[9, -2]]),
        (shifted, [9, 1.5], [[9, 0.5]]),
        (angle, [9, -1.5], [[9, 2]]),
    ]
    jobs, expected = [], []
    for family, possible, rows in refused:
        code = derive.projected_bayes(family).code(language)
        jobs += [(code, "projected_bayes", len(family.theta), row) for row in [possible, *rows]]
        expected += [{False}] + [{True}] * len(rows)
    assert [set(map(math.isnan, row)) for row in results(language, jobs, tmp_path)] == expected


def test_a_result_near_zero_is_returned_only_if_it_can_be_zero():
    assert python(derive.mle(families.poisson()), coords="theta")(1) == (0,)
    covariance = python(derive.mle(families.multivariate_normal()))(30, 0.1, 901, 3, 2)[3]
    assert covariance == pytest.approx(0, abs=1e-14)
    assert python(derive.projected_bayes(families.poisson()), coords="theta")(10, math.log(0.95)) == pytest.approx([0])
    assert math.isnan(python(derive.mle(families.normal()))(1e8 + 0.1, (1e8 + 0.1) ** 2 + 10)[1])


@pytest.mark.parametrize("language", LANGUAGES)
def test_series_code_approaches_the_quadrature(language, tmp_path):
    estimator = derive.projected_bayes(families.bernoulli(), "exp(-t^2/2)")
    job = estimator.code(language, order=3), "projected_bayes_series", 1, [2000, 0.3]
    assert results(language, [job], tmp_path) == [pytest.approx(floats(estimator.evaluate(2000, 0.3)), abs=1e-10)]


@pytest.mark.parametrize("language", LANGUAGES)
def test_lamberts_function_gives_the_truncated_poissons_mle(language, tmp_path):
    estimator, means = derive.mle(families.zero_truncated_poisson()), [1e-70, 0.5, 1.2, 900]
    found = results(language, [(estimator.code(language), "mle", 1, [mean]) for mean in means], tmp_path)
    assert all(math.isnan(rate) for (rate,) in found[:2])
    assert found[2:] == [pytest.approx(floats(estimator.evaluate(5, mean)), rel=1e-12) for mean in means[2:]]


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_users_names_stay_text(language, tmp_path):
    family = derive.Family(
        "-nan*log(-t)", "t", standard={"if": "-t"}, constants="nan", name='x */ "\nraise SystemExit ??/ \\'
    )
    job = derive.projected_bayes(family).code(language), "projected_bayes", 1, [10, 2, 3]
    # The posterior of the rate is gamma with shape 30.
    assert results(language, [job], tmp_path) == [pytest.approx([2 * (1 - 1 / 30)])]


def test_the_mle_comes_from_the_mean_or_says_what_to_solve():
    scope = {}
    exec(derive.mle(families.normal()).code(), scope)
    exec(derive.mle(families.gamma()).code(), scope)
    assert scope["mle"](1, 3) == (1, 2)
    assert scope["expected_statistic"](2, 4) == pytest.approx((float(mpmath.digamma(2)) - math.log(4), 0.5))


def test_the_command_names_repeated_parts_and_libraries(capsys):
    printed = {}
    for language in ("python", "c", "r", "julia"):
        assert main(["formula", "gamma", "--estimator", "projected-bayes", "--format", language]) == 0
        printed[language] = capsys.readouterr().out
    ast.parse(printed["python"])
    assert printed["python"].count("polygamma(1, shape)") == 1
    assert "only formal: the posterior has no finite mean of eta" in printed["r"] and "Needs" not in printed["r"]
    assert "GNU Scientific Library" in printed["c"]
    assert "Needs SpecialFunctions.jl" in printed["julia"]


@pytest.mark.parametrize("language", ["python", "c"])
def test_a_sum_with_no_closed_form_has_no_code(language):
    family = derive.Family("log(Sum(exp(a*k)/factorial(k)^3, (k, 0, oo)))", theta="a")
    with pytest.raises(derive.NoClosedForm, match="no code"):
        derive.bias_corrected(family).code(language, order=1)


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_function_is_right_or_nan_or_has_no_code(language):
    if names := missing(language):
        pytest.skip(f"not installed: {names}")
    outcomes = list(function_sweep.sweep(function_sweep.TEXTS, language, 12, derivatives=1))
    assert [outcome for outcome in outcomes if outcome[-1] == "wrong"] == []
    verdicts = Counter(outcome[-1] for outcome in outcomes)
    assert verdicts["right"] > verdicts["NaN"] / 2


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_incomplete_gamma_function(language, tmp_path):
    family = derive.Family("log(uppergamma(1/3, -t)) - log(-t)/3", "t", domain="t < 0")
    job = derive.mle(family).code(language), "expected_statistic", 1, [-1]
    expected = float(mpmath.gammainc(4 / 3, 1) / mpmath.gammainc(1 / 3, 1))
    assert results(language, [job], tmp_path) == [pytest.approx([expected], rel=1e-10)]


def test_what_a_library_lacks_is_refused_and_mpmaths_precision_does_not_matter():
    estimator = derive.mle(derive.Family("t^2/2", "t", standard={"u": "2*t + fresnels(t)"}))
    with pytest.raises(derive.NoClosedForm, match=r"needs fresnels.*python"):
        estimator.code("c")
    expected = 1 + float(mpmath.quad(lambda x: mpmath.sin(mpmath.pi * x * x / 2), [0, 0.5]))
    with mpmath.workdps(3):
        assert python(estimator)(0.5) == pytest.approx([expected], rel=1e-14)


@pytest.mark.parametrize(
    ("language", "text", "row"),
    [
        ("python", "Heaviside(x - 1/3)", [0, 1 / 3, 0.25]),  # the double is below 1/3, and rounding took it for 1/3
        ("python", "erfc(x)*exp(a^2)", [26.4, 27.15, 0]),  # a subnormal number, scaled up again
        ("python", "LambertW(x)", [0, -1, 0]),  # not real
        ("c", "beta(a, x)", [2, -0.5, 0]),  # lgamma drops the sign
        ("c", "besseli(a, x)", [14.965, 0.3, 0]),
        ("r", "besseli(0, x)*exp(-x) + a", [1, 2e5, 0]),  # R's besselI gives 0
    ],
)
def test_nan_where_doubles_or_libraries_go_wrong(language, text, row, tmp_path):
    job = function_sweep.code(*function_sweep.expressions(text, 0), language), "f", 1, row
    assert math.isnan(*results(language, [job], tmp_path)[0])


@pytest.mark.parametrize("language", ["python", "c", "r"])
def test_digamma_beside_a_negative_pole(language, tmp_path):
    job = function_sweep.code(*function_sweep.expressions("digamma(x)", 0), language), "f", 1, [0, -2 - 2**-40, 0]
    with mpmath.workdps(40):
        assert results(language, [job], tmp_path) == [pytest.approx([float(mpmath.digamma(-2 - 2**-40))], rel=1e-14)]


def test_a_constant_beside_an_error_bound_keeps_its_digits():
    scope = {}
    exec(function_sweep.code(*function_sweep.expressions("erf(x + 1/3)", 0), "python"), scope)
    assert scope["f"](0, 0.5, 0) == pytest.approx([math.erf(5 / 6)], rel=1e-15)


def test_a_series_that_gives_no_member_is_nan():
    series = python(derive.projected_bayes(families.gamma()))
    assert all(map(math.isnan, series(3, 11.7, 4.87))) and min(series(6, 11.7, 4.87)) > 0


def test_an_improper_posterior_on_the_boundary_is_nan():
    flat, jeffreys = (python(derive.projected_bayes(families.poisson(), w)) for w in ("uniform-theta", "jeffreys"))
    assert math.isnan(*flat(10, 0)) and flat(10, 2) == (2,) and jeffreys(10, 0) == (0.05,)
