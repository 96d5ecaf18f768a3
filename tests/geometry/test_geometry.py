import mpmath
import pytest
import sympy as sp
from digits import assert_digits

import families
from derive import DoesNotExist, Family, InvalidInput, NoClosedForm


def test_results_read_as_in_a_textbook():
    bernoulli, normal = families.bernoulli(), families.normal()
    assert str(bernoulli.express(bernoulli.det_g)) == "p*(1 - p)"
    assert str(bernoulli.express(bernoulli.T[0, 0, 0])) == "p*(1 - 2*p)*(1 - p)"
    assert str(bernoulli.express(bernoulli.theta, "eta")) == "(log(eta/(1 - eta)),)"
    assert str(bernoulli.express(bernoulli.dual_potential)) == "p*log(p) + (1 - p)*log(1 - p)"
    assert str(normal.express(normal.det_g)) == "2*variance**3"
    assert str(normal.express(normal.det_g, {"mean": "mean", "sd": "sqrt(variance)"})) == "2*sd**6"


@pytest.mark.parametrize(
    ("psi", "theta", "points"),
    [
        ("log((exp(t) - 1)/t)", "t", [[-3], [2]]),
        ("log(sinh(t)/t)", "t", [[-3], [2]]),
        ("log(besseli(1, t)/t)", "t", [[-3], [2]]),
        ("log(1 - t) - 2*log(-t)", "t", [[-3]]),
        ("-log(cos(t))", "t", [[-1], [1]]),
        ("(1 - t)^(-3/2) + 2^t", "t", [[-1]]),
        ("-2*sqrt(a*b) - log(-b)/2", "a b", [[-2, -3]]),
        ("log(besseli(0, sqrt(a^2 + b^2)))", "a b", [[-2, 3]]),
        ("-a^2/(4*b) - log(-b)/2 + log(erfc(-a/(2*sqrt(-b))))", "a b", [[-2, -3], [1, -1]]),
        ("log(besselk(1, 2*sqrt(a*b))) + log(b/a)/2", "a b", [[2, 3]]),
    ],
)
def test_geometry_against_numerical_differentiation(psi, theta, points):
    family = Family(psi, theta, domain="a > 0, b > 0" if "besselk" in psi else None)
    function, size = (
        sp.lambdify(family.theta, sp.sympify(psi, {t.name: t for t in family.theta}), "mpmath"),
        family.dimension,
    )
    for point in points:
        at = dict(zip(family.theta, point, strict=True))

        def derivative(*axes, point=point):
            return mpmath.diff(function, point, [axes.count(k) for k in range(size)]).real

        with mpmath.workdps(30):
            metric = mpmath.matrix([[derivative(i, j) for j in range(size)] for i in range(size)])
            expected = [
                derivative(0),
                *metric,
                *(metric**-1),
                mpmath.sqrt(mpmath.det(metric)),
                derivative(0, 0, size - 1),
            ]
            found = [family.eta[0], *family.g, *family.g_inv, family.jeffreys, family.T[0, 0, size - 1]]
            assert_digits([mpmath.mpf(value.subs(at).evalf(30)) for value in found], expected, 18)


def test_a_square_root_keeps_the_sign_it_cannot_prove():
    line = families.normal_location()
    for text in ("sqrt((mean - 1000)^2)", "Abs(mean - 1000)", "exp(log((mean - 1000)^2)/2)"):
        assert [line.express(text).subs(line.theta[0], x) for x in (0, 3000)] == [1000, 2000]


@pytest.mark.parametrize(
    "name",
    ["poisson", "geometric", "lindley", "hyperbolic_secant", "inverse_gaussian", "categorical", "multivariate_normal"],
)
def test_theta_of_eta_inverts_eta(name):
    family = getattr(families, name)()
    point = [sp.Rational(-7 + k, 5 + k * k) / (4 if k == 3 else 1) for k in range(family.dimension)]
    eta = [component.subs(zip(family.theta, point, strict=True)) for component in family.eta]
    back = [value.subs(zip(family.symbols("eta"), eta, strict=True)) for value in family.express(family.theta, "eta")]
    assert all(abs(sp.N(a - b, 30)) < 1e-25 for a, b in zip(back, point, strict=True))


def test_polar_coordinates():
    family = families.von_mises()
    direction, concentration = family.symbols()
    assert family.express(family.theta) == (concentration * sp.cos(direction), concentration * sp.sin(direction))
    assert family.fisher()[0, 1] == 0


def test_coordinates_without_an_inverse():
    with pytest.raises(NoClosedForm):
        families.gamma().express("a", "eta")
    with pytest.raises(InvalidInput, match="Jacobian changes sign"):
        families.normal_location().express("mean", {"square": "mean^2"})


def test_divergence_information_and_density_of_the_normal():
    normal = families.normal()
    m, v = normal.symbols()
    m2, v2 = sp.symbols("mean_q variance_q", real=True)
    expected = sp.log(v2 / v) / 2 + (v + (m - m2) ** 2) / (2 * v2) - sp.S.Half
    assert abs((normal.kl() - expected).subs({m: 1, v: 2, m2: -3, v2: 5}).evalf(30)) < 1e-25
    assert normal.fisher() == sp.diag(1 / v, 1 / (2 * v**2))
    assert normal.prior_density("jeffreys").subs(v, 2) == sp.Rational(1, 4)


def test_jeffreys_normaliser():
    assert families.bernoulli().jeffreys_normaliser() == sp.pi
    assert families.categorical(5).jeffreys_normaliser() == sp.pi ** sp.Rational(5, 2) / sp.gamma(sp.Rational(5, 2))
    box = families.normal().restrict("0 < mean < 1, 1 < variance < 4")
    assert_digits([box.jeffreys_normaliser(20)], [1 / sp.sqrt(2)], 20)
    for improper in (families.poisson(), families.normal(), families.von_mises()):
        with pytest.raises(DoesNotExist, match="improper"):
            improper.jeffreys_normaliser()
