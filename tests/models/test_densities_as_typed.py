import math

import mpmath
import pytest
import sympy as sp
import sympy.stats

import derive
import families
from derive import Family, InvalidInput


def mle_of(density, parameters, support, data, **options):
    family = Family.from_density(density, parameters=parameters, support=support, **options)
    return [float(value) for value in derive.mle(family).fit(data, digits=12).standard.values()]


def test_bars_factorials_and_equalities():
    assert mle_of("exp(-|x|/t)/(2*t)", "t", "-oo < x < oo", [1, -2, 6]) == [3]
    assert mle_of("exp(-t)*t^x/x!", "t", "x >= 0, integer", [0, 1, 5]) == [2]
    assert mle_of("3!/(x!*(3 - x)!)*t^x*(1 - t)^(3 - x)", "t", "0 <= x <= 3, integer", [0, 3]) == [0.5]
    table = "Piecewise((t^2, Eq(x, 0)), (2*t*(1 - t), x != 2), ((1 - t)^2, True))"
    assert mle_of(table, "t", "0 <= x <= 2, integer", [0, 0, 1, 2], domain="0 < t < 1") == [5 / 8]


@pytest.mark.parametrize(
    ("density", "message"),
    [
        ("tx^(t-1)", r"write t\*x"),
        ("exp(-|x/t)", r"closing \|"),
        ("t^x/x!!", "!! is not known"),
        ("Sum(t^j*x^j, (j, 0, 3))", "must be its normaliser"),
        ("exp(-t*x)/Integral(exp(-t*y), (y, 0, 2))", "not 1"),
    ],
)
def test_what_cannot_be_meant(density, message):
    with pytest.raises(InvalidInput, match=message):
        Family.from_density(density, parameters="t", support="0 < x < 1")


def test_a_normaliser_with_no_derivative_in_its_order():
    data = [1.2, 1.5, 2, 2.2, 3, 4.5, 7, 12, 30, 55]
    a, b = mle_of("b^(1-a)/uppergamma(1-a, b)*x^(-a)*exp(-b*x)", "a b", "x >= 1", data)
    for statistic in (mpmath.log, lambda x: x):
        moment = mpmath.quad(lambda x, f=statistic: f(x) * x**-a * mpmath.exp(-b * x), [1, 10, 100, mpmath.inf])
        assert moment * b ** (1 - a) / mpmath.gammainc(1 - a, b) == pytest.approx(
            sum(map(statistic, data)) / 10, rel=1e-9
        )


def test_a_normaliser_written_as_a_sum():
    data = [16, 9, 17, 12, 22, 13, 8, 15, 19, 11]
    rate, nu = mle_of("l^x/(x!^nu*Sum(l^j/j!^nu, (j, 0, oo)))", "l nu", "x >= 0, integer", data)
    weights = [math.exp(k * math.log(rate) - nu * math.lgamma(k + 1)) for k in range(150)]
    for statistic in (float, lambda k: math.lgamma(k + 1)):
        moment = sum(statistic(k) * weight for k, weight in enumerate(weights)) / sum(weights)
        assert moment == pytest.approx(sum(map(statistic, data)) / 10, rel=1e-9)


def test_latex_names():
    m, s = sp.Symbol(r"\tilde{\mu}", real=True), sp.Symbol(r"s_{0}", positive=True)
    family = Family.from_density(sympy.stats.Normal("X", m, s), parameters=[m, s])
    assert family.fisher("standard") == sp.diag(1 / s**2, 2 / s**2)
    assert r"\hat{\tilde{\mu}}" in (latex := derive.mle(family).derivation().latex()) and "s_{0}" in latex
    assert r"\input" not in Family("exp(t)", "t", standard={sp.Symbol(r"\input{x}"): "exp(t)"}).latex()


def test_the_density_in_standard_parameters():
    density = families.poisson().express(families.poisson().density)
    assert float(density.subs({s: {"rate": 2, "x": 3}[s.name] for s in density.free_symbols})) == pytest.approx(
        8 * math.exp(-2) / 6
    )
