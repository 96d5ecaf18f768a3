import functools
import pickle

import mpmath
import pytest
import sympy as sp

import families
from derive import Family, InvalidInput, N, Prior, bias_corrected, mdl, mle, projected_bayes
from derive.evaluation.balls import to_mpf
from derive.evaluation.on_balls import ball, lambdify
from derive.precision import working_bits

R = sp.Rational
GAMMA, CONCENTRATION = Family("loggamma(a) - a*log(-b)", "a b"), Family("log(besseli(0, t))", "t")


def coefficients(expression, order):
    small = sp.Dummy(positive=True)
    series = sp.series(expression.subs(N, 1 / small), small, 0, order + 1).removeO()
    return [series.coeff(small, k) for k in range(order + 1)]


def assert_equal(found, expected):
    assert [sp.simplify(a - b) for a, b in zip(found, expected, strict=True)] == [0] * len(expected)


@pytest.mark.parametrize(
    ("estimator", "point", "terms"),
    [
        (
            projected_bayes(families.bernoulli(), "exp(-t**2/2)"),
            ["1/2"],
            [[-0.5], [1.606530659712633], [-3.143547855693879]],
        ),
        (mdl(CONCENTRATION), ["3/2"], [[-0.3935748078259291], [0.1519732993117094], [0.1238273569129332]]),
        (
            projected_bayes(GAMMA),
            ["5/2", "-3/2"],
            [
                [-0.2216796373141084, 2 / 3],
                [-0.4391545175363031, 1.447159313566177],
                [-0.7222380775201311, 3.403933322668408],
            ],
        ),
    ],
)
def test_reference_values(estimator, point, terms):
    """The terms are reference values that were computed apart from derive."""
    at = dict(zip(estimator.family.theta, map(R, point), strict=True))
    found = estimator.expansion(3, "eta", written_in="theta").terms[1:]
    assert [[float(term.subs(at)) for term in row] for row in found] == [pytest.approx(row, rel=1e-12) for row in terms]


def test_cox_snell_bias_of_the_gamma():
    """Mazucheli, Menezes and Nadarajah, R Journal 9(2), 2017."""
    at = dict(zip(GAMMA.theta, [4.0082, -0.0544], strict=True))
    bias = [float(term.subs(at)) / 254 for term in mle(GAMMA).bias("theta").terms[1]]
    assert bias == pytest.approx([0.0448278, -0.0006618], rel=6e-4)


def test_high_orders_against_the_exact_formulas():
    normal = families.normal()
    v = normal.symbols()[1]
    for estimator, exact in [
        (projected_bayes(normal), (N + 1) * v / (N - 2)),
        (mdl(normal), N * v / (N - 3)),
        (bias_corrected(normal), N * v / (N - 3)),
    ]:
        terms = estimator.expansion(5, {"mean": "mean", "log_v": "log(variance)"}).terms
        assert_equal([row[1] for row in terms[1:]], coefficients(sp.log(exact / v), 5)[1:])


@pytest.mark.parametrize("build", [projected_bayes, mdl, bias_corrected])
@pytest.mark.parametrize(
    "family", [families.beta(), families.von_mises(), families.zero_truncated_poisson()], ids=lambda f: f.name
)
def test_the_remainder_falls_at_the_next_order(build, family):
    estimator, point = build(family), [R(5, 2), R(3, 2)][: family.dimension]
    at = dict(zip(family.theta, point, strict=True))
    mean = [component.evalf(40, subs=at) for component in family.eta]
    last = estimator.expansion(2, "eta", "theta").terms
    with mpmath.workdps(30):
        terms = [
            mpmath.mpf(sp.lambdify(family.theta, row[-1], "mpmath", cse=True)(*map(mpmath.mpf, point))) for row in last
        ]
        near, far = (
            estimator.evaluate(n, mean, 18).eta[-1] - sum(c / n**k for k, c in enumerate(terms)) for n in (2000, 4000)
        )
    assert near / far == pytest.approx(8, rel=0.02)


def at_point(expressions, symbols, point):
    with working_bits(256):
        return [to_mpf(value) for value in lambdify(symbols, expressions)(*map(ball, point))]


@pytest.mark.parametrize("build", [projected_bayes, mdl, bias_corrected])
@pytest.mark.parametrize(
    ("family", "order"), [(families.beta(), 4), (families.zero_truncated_poisson(), 8)], ids=["beta", "poisson"]
)
def test_the_remainder_of_a_long_series_falls_at_the_next_order(build, family, order):
    estimator, point = build(family), [R(5, 2), R(3, 2)][: family.dimension]
    mean = [component.evalf(70, subs=dict(zip(family.theta, point, strict=True))) for component in family.eta]
    terms = at_point([row[-1] for row in estimator.expansion(order, "eta", "theta").terms], family.theta, point)
    with mpmath.workdps(60):
        near, far = (
            estimator.evaluate(n, mean, 7 * order - 6).eta[-1]
            - sum(c / mpmath.mpf(n) ** k for k, c in enumerate(terms))
            for n in (2000, 4000)
        )
    assert near / far == pytest.approx(2 ** (order + 1), rel=0.03)


@pytest.mark.parametrize("quantity", ["expansion", "bias", "mse"])
@pytest.mark.parametrize("build", [projected_bayes, mdl, bias_corrected, mle])
def test_a_structured_series_has_the_value_of_the_cancelled_one(build, quantity, monkeypatch):
    """One expands in the standard parameters and the other in η, in different arithmetic."""
    family = families.inverse_gaussian()
    point, mixed = [R(5, 3), R(7, 2)], {"u": "log(mean) + shape^2", "v": "sqrt(shape)"}

    def values(coords):
        method = getattr(build(family), quantity)
        series = method(3, coords) if quantity == "expansion" else method(coords, 3)
        return [float(v) for v in at_point([term for row in series.terms for term in row], series.symbols, point)]

    monkeypatch.setattr("derive.expansions.series._READABLE", 10**6)
    cancelled = [values(coords) for coords in (mixed, "eta")]
    monkeypatch.setattr("derive.expansions.series._cancelled", lambda *_: [])
    assert [values(coords) for coords in (mixed, "eta")] == [pytest.approx(v, rel=1e-13, abs=1e-40) for v in cancelled]


def test_a_series_past_the_limit_is_refused():
    with pytest.raises(InvalidInput, match=r"past the limit of 100000 terms; try order [4-7] or less"):
        projected_bayes(families.dirichlet(3)).expansion(8)


def test_an_unspecified_prior_specialises():
    family = families.poisson()
    (t,) = family.theta
    w, chosen = sp.Function("w", positive=True), 1 / (1 + t**2)
    for build in (projected_bayes, mdl):
        for coords in ("theta", "standard"):
            general = build(family, Prior.unspecified()).expansion(2, written_in=coords).terms[2][0]
            special = build(family, chosen).expansion(2, written_in=coords).terms[2][0]
            difference = general.replace(w, sp.Lambda(t, chosen)).doit() - special
            assert abs(difference.subs(family.symbols(coords)[0], 2).evalf(30)) < 1e-25


def test_bias_and_mse_against_chi_square_moments():
    """N v̂/v is chi-square with N − 1 degrees of freedom."""
    normal = families.normal()
    v, scale = normal.symbols()[1], (N + 1) / (N - 2)
    first, second = scale * v * (N - 1) / N, scale**2 * v**2 * (N - 1) * (N + 1) / N**2
    bayes = projected_bayes(normal)
    assert_equal([row[0] for row in bayes.bias("variance", 4).terms], coefficients(first - v, 4))
    assert_equal([row[0] for row in bayes.mse("variance", 4).terms], coefficients(second - 2 * v * first + v**2, 4))
    assert_equal(
        [row[0] for row in mle(normal).bias("sqrt(variance)", 2).terms], [0, -3 * sp.sqrt(v) / 4, -7 * sp.sqrt(v) / 32]
    )


def test_bias_and_mse_against_exact_sums():
    estimator, p = mdl(families.bernoulli()), mpmath.mpf(1) / 4
    bias, mse = (series.expressions[0] for series in (estimator.bias("t", 3), estimator.mse("t", 3)))
    gaps = []
    with mpmath.workdps(40):
        for n in (400, 800):
            errors = [mpmath.log((k + 0.5) / mpmath.mpf(n - k + 0.5) * 3) for k in range(n + 1)]
            weights = [mpmath.binomial(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)]
            exact = mpmath.fdot(weights, errors), mpmath.fdot(weights, [e * e for e in errors])
            at = {N: n, estimator.family.symbols()[0]: R(1, 4)}
            gaps.append(
                [
                    value - mpmath.mpf(series.subs(at).evalf(40))
                    for value, series in zip(exact, (bias, mse), strict=True)
                ]
            )
    assert [near / far for near, far in zip(*gaps, strict=True)] == pytest.approx([16, 16], rel=0.05)


def test_the_display_says_where_a_series_is_only_formal():
    assert "only formal: the posterior has no finite mean of η" in str(projected_bayes(families.gamma()).expansion())
    assert "formal" not in str(projected_bayes(families.normal()).expansion())


def test_sympy_evaluates_a_graph_of_shared_parts():
    series = projected_bayes(families.beta()).expansion(order=4)
    point = dict(zip(series.symbols, [sp.Integer(3), sp.Rational(5, 2)], strict=True))
    operations = {"Add": lambda *x: mpmath.fsum(x), "Mul": lambda *x: mpmath.fprod(x), "Pow": mpmath.power}

    @functools.cache
    def value(node):
        if not node.args:
            return mpmath.mpmathify(point.get(node, node))
        return (operations | {"polygamma": mpmath.psi})[type(node).__name__](*map(value, node.args))

    with mpmath.workdps(50):
        expected = [value(row[0]) for row in series.terms]
        total = mpmath.polyval(expected[::-1], mpmath.mpf(1) / 20)
        found = sp.N(series.terms[3][0].subs(point), 30), series.expressions[0].subs({**point, N: 20}).evalf(30)
        assert abs(found[0] / expected[3] - 1) < 1e-29 and abs(found[1] / total - 1) < 1e-29
    assert series.terms[4][0].free_symbols == set(series.symbols)
    assert pickle.loads(pickle.dumps(series.terms)) == series.terms
