"""`formula`, `compile` and `code` against `evaluate`, on seeded priors with zeros, kinks and several modes."""

import math
import random
import warnings

import pytest
import sympy as sp

import derive
import families
from derive import DoesNotExist, N, NoClosedForm, Prior

# Each family, places of interest in its parameter, and means from next to the boundary to far from the origin.
LINES = [
    (families.normal_known_variance(), [-40, 0, 3, 1000], lambda r: r.choice([-1, 1]) * 10 ** r.uniform(-1, 4)),
    (families.poisson(), [0.5, 20, 3000], lambda r: 10 ** r.uniform(-1, 4)),
    (families.exponential(), [0.001, 2, 50], lambda r: 10 ** r.uniform(-3, 4)),
    (families.bernoulli(), [0.1, 0.5, 0.9], lambda r: r.uniform(0.001, 0.999)),
]
PRIORS = {
    "a zero": "({u} - {c})^2",
    "a zero and a decay": "({u} - {c})^2*exp(-{u}/{far})",
    "a near zero": "({u} - {c})^2 + {c}^2/10^4 + 1/10^6",
    "a kink": "exp(-Abs({u} - {c})*8/{far})",
    "a jump": "1 + 30*Heaviside({u} - {c})",
    "two modes": "exp(-({u} - {c})^2/{far}^2*200) + exp(-({u} - {c}/3)^2/{far}^2*900)/5",
    "one mode": "exp(-{u}^2/{far}^2)",
}
CASES = [
    (seed, shape, build) for seed in range(4) for shape in PRIORS for build in (derive.mdl, derive.projected_bayes)
]


def draw(seed, shape, build):
    generator = random.Random(f"{seed} {shape}")
    family, places, mean = LINES[seed % len(LINES)]
    (name,), place = family.standard, generator.choice(places)
    prior = Prior(PRIORS[shape].format(u=name, c=f"({place})", far=2 * abs(place) + 1), "standard")
    return build(family, prior), [
        (generator.choice([2, 5, 40, 1000]), float(f"{mean(generator):.4g}")) for _ in range(4)
    ]


def exact(estimator, n, mean):
    try:
        return [float(value) for value in estimator.evaluate(n, mean, 12).standard.values()]
    except DoesNotExist:
        return None


def by_formula(estimator, rows):
    """For each row whose condition holds."""
    try:
        formula = estimator.formula()
    except (NoClosedForm, DoesNotExist):
        return {}
    scope = {}
    exec(estimator.code(), scope)
    found = {}
    for n, mean in rows:
        mle = list(derive.mle(estimator.family).evaluate(n, mean).standard.values())
        point = {N: n, **{symbol: sp.Float(value, 60) for symbol, value in zip(formula.symbols, mle, strict=True)}}
        generated = scope[estimator.rule.kind](n, *map(float, mle))
        found[n, mean] = [] if math.isnan(generated[0]) else [list(generated)]
        if formula.condition.subs(point):
            found[n, mean].append([float(value.evalf(30, subs=point)) for value in formula])
    return found


def compare_routes(estimator, rows):
    """Returns how many values came from a formula or from code."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        compiled = estimator.compile()([n for n, _ in rows], [[mean] for _, mean in rows])
    closed = by_formula(estimator, rows)
    for row, values in zip(rows, compiled.tolist(), strict=True):
        if (expected := exact(estimator, *row)) is None:
            assert math.isnan(values[0]) and not closed.get(row), row
            continue
        assert values == pytest.approx(expected, rel=1e-10, abs=1e-14), row
        for other in closed.get(row, ()):
            assert other == pytest.approx(expected, rel=1e-8, abs=1e-12), row
    return sum(map(len, closed.values()))


@pytest.mark.parametrize(("seed", "shape", "build"), CASES)
def test_every_route_gives_the_same_estimate_or_none(seed, shape, build):
    estimator, rows = draw(seed, shape, build)
    closed = compare_routes(estimator, rows)
    if shape == "one mode" and build is derive.mdl and seed < 3:  # the equation is at most quadratic
        assert closed


@pytest.mark.parametrize(
    ("family", "coordinate", "means"),
    [
        (families.bernoulli(), "asin(sqrt(p))", [0.0003, 0.02, 0.5, 0.99, 0.9997]),
        (families.bernoulli(), "acos(2*p - 1)", [0.0003, 0.02, 0.5, 0.99, 0.9997]),
        (families.poisson(), "1 - sqrt(rate)", [0.001, 0.3, 5000]),
        (families.poisson(), "atan(1/rate)", [0.001, 0.3, 5000]),
        (families.exponential(), "10 + rate^(1/4)", [0.001, 1, 5000]),
        (families.normal_known_variance(), "t + sqrt(1 + t^2)", [-3000, -1, 0, 2, 3000]),
        (families.normal_known_variance(), "atan(5*t)", [-3000, -0.1, 0.12, 2, 3000]),
    ],
)
def test_a_correction_stays_on_the_branch_of_its_coordinate(family, coordinate, means):
    rows = [(n, mean) for n in (0.1, 0.5, 2, 30) for mean in means]
    assert compare_routes(derive.bias_corrected(family, {"u": coordinate}), rows)
