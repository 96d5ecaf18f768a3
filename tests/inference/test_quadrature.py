import random

import mpmath as mp
import pytest
import sympy as sp
from digits import assert_digits

import families
from derive import Family, PrecisionNotReached, Prior, projected_bayes

R, HALF = sp.Rational, sp.S.Half
LINE, PLANE, BERNOULLI = families.normal_location(), families.normal_location(2), families.bernoulli()


def quadrature(family, prior, n, mean, digits):
    estimate = projected_bayes(family, prior).evaluate(n, mean, digits, "quadrature")
    assert estimate.method.startswith("quadrature")
    return estimate


def by_hand(log_density, points, observable=lambda t: t):
    def reference():
        mass, moment = (
            mp.quad(lambda t, f=f: mp.exp(log_density(t)) * f(t), points()) for f in (lambda t: 1, observable)
        )
        return [moment / mass]

    return reference


def tilted_bump(height, centre, sharpness):
    """The posterior mean for the likelihood exp(-t²) and the prior 1 + height·exp(-sharpness (t - centre)²)."""

    def reference():
        k = mp.mpf(sharpness)
        odds = height * mp.exp(-(centre**2) * k / (k + 1)) / mp.sqrt(k + 1)
        return [odds * centre * k / (k + 1) / (1 + odds)]

    return reference


def draw_mean(generator, name):
    def scale():
        return R(generator.randint(100, 999), 100) * R(10) ** generator.randint(-20, 19)

    if name == "bernoulli":
        small = R(generator.randint(1, 999), 1000) / R(10) ** generator.randint(0, 20)
        return [generator.choice([small, 1 - small])]
    if name == "normal":
        centre = scale() * generator.choice([-1, 1])
        return [centre, centre**2 + scale()]
    if name == "gamma":
        size = scale()
        return [sp.log(size) - R(generator.randint(1, 999), 100) / R(10) ** generator.randint(0, 8), size]
    return [scale() * (generator.choice([-1, 1]) if name in ("normal_location", "hyperbolic_secant") else 1)]


@pytest.mark.parametrize("seed", range(96))
def test_conjugate_problems_over_every_scale(seed):
    """The answer is (N x̄ + n0 mean0)/(N + n0) by Diaconis and Ylvisaker, which the integrator does not know."""
    generator = random.Random(seed)
    names = [
        "bernoulli",
        "poisson",
        "exponential",
        "geometric",
        "normal_location",
        "hyperbolic_secant",
        "normal",
        "lindley",
    ]
    name = "gamma" if seed % 16 == 0 else generator.choice(names)
    mean, earlier = draw_mean(generator, name), draw_mean(generator, name)
    earlier = mean if name == "gamma" else earlier
    n = R(generator.randint(100, 999), 100) * 10 ** generator.randint(0, 11)
    n0, digits = R(generator.randint(1, 40), 8), generator.choice([12, 20] if name == "gamma" else [10, 30, 60])
    estimate = quadrature(getattr(families, name)(), Prior.conjugate(n0, earlier), n, mean, digits)
    assert_digits(estimate.eta, [(n * x + n0 * m) / (n + n0) for x, m in zip(mean, earlier, strict=True)], digits)


@pytest.mark.parametrize(
    ("family", "prior", "n", "mean", "expected"),
    [
        (BERNOULLI, "jeffreys", 10, [0], [R(1, 22)]),
        (BERNOULLI, "jeffreys", "0.01", ["0.3"], [R(503, 1010)]),
        (BERNOULLI, "exp(t/4)/sqrt(1 + exp(t))", 10, [1], [R(41, 42)]),
        (BERNOULLI, "exp(-t**2/2)", 1000, ["3/10"], ["0.30084422406482507687397877156328790794398960655768507"]),
        (families.poisson(), "jeffreys", 10**12, ["1e20"], [10**20 + HALF / 10**12]),
        (families.exponential(), "jeffreys", "1.001", ["1e20"], [1001 * 10**20]),
        (families.hyperbolic_secant(), "jeffreys", "1.1", [2], [22]),
        (families.normal(), "jeffreys", "2.01", [1, 3], [1, 603]),
        (
            families.continuous_bernoulli(),
            "jeffreys",
            25,
            ["0.7"],
            ["0.69578259550864917771733643938565643976550919049657"],
        ),
        (families.continuous_bernoulli(), "uniform-theta", 3, ["1/2"], [HALF]),
        (
            families.zero_truncated_poisson(),
            "jeffreys",
            15,
            ["9/5"],
            ["1.8418752584406803348637363367896812325544966759"],
        ),
        (
            BERNOULLI.restrict("0 < t < 2"),
            "uniform-theta",
            20,
            ["0.7"],
            ["0.7040191990932545482945760872647528828232578913"],
        ),
        (LINE, "exp(-mean^2/2)", 3, ["1e-20"], [R(3, 4) / 10**20]),
        (LINE, "exp(-mean^2/2)", 3, [0], [0]),
        (LINE, "exp(-Abs(mean))", 3, ["2/5"], ["0.26246922867262304583181422479015760613959288121981463"]),
        (LINE, "1/(1 + 100*mean^2)", 1, [5], ["4.5226381644284062084776474602513018262546964675927195"]),
        (LINE, "1 + 1e6*exp(-1e12*(mean - 3)^2)", 2, [0], tilted_bump(10**6, 3, 10**12)),
        (LINE, "1 - exp(-1e12*(mean - 1)^2)/2", 2, [0], tilted_bump(-0.5, 1, 10**12)),
        (LINE, "Piecewise((1, mean < 1), (3, True))", 2, [0], lambda: [mp.exp(-1) / mp.sqrt(mp.pi) / (1 + mp.erfc(1))]),
        (LINE, "Heaviside(mean - 5)", 100, [0], lambda: [mp.npdf(50) / mp.ncdf(-50) / 10]),
        (LINE.restrict("mean > 5"), "uniform-theta", 10**6, [0], lambda: [mp.npdf(5000) / mp.ncdf(-5000) / 1000]),
        (
            LINE,
            "exp(-1000*(mean^2 - 9)^2)",
            4,
            ["1/8"],
            by_hand(
                lambda t: -1000 * (t * t - 9) ** 2 - 2 * (t - 0.125) ** 2,
                lambda: [-3.2, -3.03, -3, -2.97, -2.8, 2.8, 2.97, 3, 3.03, 3.2],
            ),
        ),
        (
            LINE,
            "1/(1e-20 + (mean - 7)^2)",
            1,
            [0],
            by_hand(
                lambda t: -t * t / 2 - mp.log(mp.mpf(10) ** -20 + (t - 7) ** 2),
                lambda: sorted([-15, -5, 0, 4, 7, 16] + [7 + s * mp.mpf(10) ** -k for k in range(12) for s in (1, -1)]),
            ),
        ),
        (
            LINE,
            "Abs(mean - 1)^(-0.9)",
            2,
            [0],
            by_hand(
                lambda s: -((1 + s * abs(s) ** 9) ** 2),
                lambda: [-1.4, -1.1, -1, -0.9, -0.5, 0, 0.5, 0.9, 1, 1.1, 1.4],
                lambda s: 1 + s * abs(s) ** 9,
            ),
        ),
    ],
)
def test_hard_posteriors(family, prior, n, mean, expected):
    """Each long decimal was computed apart from derive, by two quadrature rules that agree."""
    assert_digits(quadrature(family, prior, n, mean, 25).eta, expected, 25)


def test_weight_far_from_the_peak_is_found():
    """Nearly all of the mean comes from θ near −1e-60, where the density is 1e-21 of its peak."""

    def log_density(y):
        t = -mp.exp(y)
        total = -mp.log(-mp.expm1(t))
        return (
            10 * (t * 9 / 8 - mp.log(total))
            + mp.log(mp.sqrt(mp.exp(t) * (total - mp.exp(t))) / (-mp.expm1(t) * total))
            + y
        )

    def eta(y):
        return mp.exp(-mp.exp(y)) / (mp.expm1(-mp.exp(y)) * mp.log(-mp.expm1(-mp.exp(y))))

    expected = by_hand(log_density, lambda: [-60 * mp.log(10), -130, -100, -50, -20, -5, -2, 0, 1, 2, 3, 3.6], eta)
    assert_digits(
        quadrature(families.logarithmic().restrict("t < -1e-60"), "jeffreys", 10, "9/8", 12).eta, expected, 12
    )


@pytest.mark.parametrize(
    ("family", "prior", "n", "mean", "digits", "expected"),
    [
        (families.gamma(), "uniform-theta", 20, [HALF, 2], 50, [HALF, 2]),
        (families.gamma(), "uniform-theta", 1, [HALF, 2], 20, [HALF, 2]),
        (families.gamma(), "uniform-theta", 10, ["-1e-16", 1], 20, [-(R(10) ** -16), 1]),
        (
            families.gamma().restrict("shape > 1/2"),
            "jeffreys",
            20,
            [HALF, 2],
            30,
            ["0.488878301223003912681457950970946", "2.04088955302374443006150622252666"],
        ),
        (
            families.beta(),
            "jeffreys",
            20,
            [-1, "-3/5"],
            30,
            ["-1.0169235441857158713296558034308", "-0.613369665152974129146472511298482"],
        ),
        (
            families.von_mises(),
            "jeffreys",
            30,
            ["0.3", "0.4"],
            20,
            ["0.291231056170409692860062", "0.388308074893879590480082"],
        ),
        (families.von_mises(), "uniform-theta", 3, ["0.6", "0.7999999999"], 15, [R(3, 5), R("0.7999999999")]),
        (families.categorical(3), "jeffreys", 10, [0, "0.3"], 20, [R(1, 23), R(7, 23)]),
        (families.negative_multinomial(2, 3), Prior.conjugate(1, [3, 1]), 5, [1, 2], 20, [R(8, 6), R(11, 6)]),
        (
            PLANE.restrict("mean_1 < mean_2"),
            "uniform-theta",
            2,
            [1, 0],
            25,
            lambda: [1 - mp.npdf(1) / mp.ncdf(-1) / 2, mp.npdf(1) / mp.ncdf(-1) / 2],
        ),
        (
            PLANE.restrict("mean_1^2 + mean_2^2 < 1"),
            "uniform-theta",
            2,
            [1, 0],
            20,
            lambda: [
                mp.quad(lambda r: r * r * mp.exp(-r * r) * mp.besseli(1, 2 * r), [0, 1])
                / mp.quad(lambda r: r * mp.exp(-r * r) * mp.besseli(0, 2 * r), [0, 1]),
                0,
            ],
        ),
        (families.wishart(2, 5), "jeffreys", 4, [2, 1, 3], 10, [R(40, 17), R(20, 17), R(60, 17)]),
        (families.categorical(4), "jeffreys", 30, ["0.1", "0.2", "0.3"], 20, [R(7, 64), R(13, 64), R(19, 64)]),
    ],
)
def test_more_dimensions(family, prior, n, mean, digits, expected):
    """The long decimals were computed apart from derive: by two rules, after any axis that has a closed form."""
    assert_digits(quadrature(family, prior, n, mean, digits).eta, expected, digits)


def test_a_funnel_without_a_gaussian_axis():
    """The prior's jump is by a factor of one, so the answer is Example 2's, but both axes need quadrature."""
    estimate = quadrature(
        families.normal(),
        "Piecewise((1, a < 0), (2, True))*Piecewise((2, a < 0), (1, True))*variance^(3/2)",
        4,
        [1, 3],
        15,
    )
    assert_digits(estimate.standard.values(), [1, 5], 15)


def test_a_thousand_digits():
    assert_digits(quadrature(BERNOULLI, "jeffreys", 10, "0.3", 1000).eta, [R(7, 22)], 1000)


def test_derived_parameters_keep_the_promise():
    estimate = quadrature(families.normal(), "jeffreys", 10, ["1e20", 10**40 + 1], 30)
    assert_digits(estimate.standard.values(), [10**20, R(11, 8)], 30)


@pytest.mark.parametrize("k", [3, 4, 6])
def test_the_double_precision_route_is_honest(k):
    earlier, mean = [-R(k, 2)] * k, [-R(k, 2)] * (k - 1) + [-1]
    estimate = quadrature(families.dirichlet(k), Prior.conjugate(5, earlier), 30, mean, None)
    assert "double" in estimate.method
    assert 3 <= estimate.digits <= 15
    assert_digits(estimate.eta, [(30 * x + 5 * m) / 35 for x, m in zip(mean, earlier, strict=True)], estimate.digits)


@pytest.mark.parametrize(("k", "digits", "reachable"), [(2, 5000, 120), (3, 100, 30), (5, 30, 12), (8, 5, 0)])
def test_too_many_digits_are_refused_at_once(k, digits, reachable):
    with pytest.raises(PrecisionNotReached) as caught:
        projected_bayes(families.dirichlet(k)).evaluate(30, [-3] * k, digits)
    assert caught.value.reachable <= reachable


@pytest.mark.parametrize(
    ("family", "mean", "digits"),
    [(BERNOULLI, ["0.3"], 50), (Family("log(hyper([1], [3], t))", "t"), ["0.4"], 20), (families.gamma(), [HALF, 2], 8)],
)
def test_through_mpmath(family, mean, digits):
    estimate = projected_bayes(family, "uniform-theta").evaluate(20, mean, digits, "mpmath")
    assert estimate.method == "mpmath"
    assert_digits(estimate.eta, list(map(R, mean)), digits)
