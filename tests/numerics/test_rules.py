"""Each rule of integration on its own, against closed forms."""

import math

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from flint import arb
from scipy import special, stats

from derive.budget import Budget
from derive.evaluation.on_arrays import on_arrays
from derive.evaluation.on_balls import ball, lambdify
from derive.numerics.cells import Cell
from derive.numerics.chart import chart_of
from derive.numerics.chebyshev_tiles import ChebyshevTiles
from derive.numerics.integrate.closed_form import Marginal, integrate_most
from derive.numerics.integrate.gaussian_cells import normal_over_cells
from derive.numerics.integrate.integrand import Integrand, Request
from derive.numerics.integrate.iterated import integrate
from derive.numerics.integrate.lattice import lattice
from derive.numerics.integrate.many_axes import integrate_on_lattice
from derive.numerics.integrate.many_rows import RowIntegrals
from derive.numerics.integrate.panels import FINE, integrate_ranges, one_panel
from derive.numerics.integrate.power_sums import PowerSums
from derive.numerics.integrate.product_rule import LogIntegrals
from derive.numerics.integrate.quantile_table import quantile_table
from derive.numerics.integrate.trapezoid import Centred, March, halvings
from derive.numerics.interval import AxisRange
from derive.numerics.sums.gregory import GREGORY_TERMS, gregory_sum
from derive.precision import working_bits

x, y, z, s = sp.symbols("x y z s", real=True)
ZERO, ONE = sp.S.Zero, sp.S.One
HALF_LINE = Cell((x,), ((ZERO, None),), (ONE,))


def unlimited():
    return Budget(math.inf, AssertionError())


@pytest.mark.parametrize("ends", [(None, None), (2, None), (None, -3), (-1, 4)])
def test_one_map_serves_balls_and_expressions(ends):
    chart = chart_of([x], [tuple(None if end is None else sp.Integer(end) for end in ends)])
    interval, (t,) = AxisRange(*(None if end is None else arb(end) for end in ends)), chart.y
    for place in (-3, 0.25, 5):
        point, slope = interval.place(arb(place))
        assert float(point) == pytest.approx(float(chart.axes[x].subs(t, place)))
        assert float(slope) == pytest.approx(float(chart.axes[x].diff(t).subs(t, place)))
        assert math.log(slope) == pytest.approx(float(chart.log_volume.subs(t, place)))
        assert [float(interval.locate(point)), float(chart.inverse[0].subs(x, float(point)))] == pytest.approx(
            [place] * 2
        )


def test_each_halving_of_the_trapezoid_rule_doubles_the_digits():
    def row(u):
        return [(-u.cosh()).exp()]

    with working_bits(256):
        integrand, exact = Centred(row, row, [arb(10) ** -60]), 2 * arb(1).bessel_k(0)
        left, right = (March(integrand, 1.0, 0.25, side) for side in (-1, 1))
        assert left.run(1, 20) and right.run(1, 20)
        errors = [
            abs(rule.values[0] - exact) for rule, _ in zip(halvings(integrand, left, right), range(4), strict=False)
        ]
        digits = [-float(error.log()) / math.log(10) for error in errors]
    assert all(found > 4 * 2**k - 1 for k, found in enumerate(digits))  # the error is about exp(−π²/step)


def test_the_iterated_integral_over_a_wedge():
    wedge = Cell((x, y), ((ZERO, None), (ZERO, x)), (ONE, ONE / 2))
    mass, moment = integrate([Integrand(wedge, (), -x - y, (y,))], Request((), 20, 256))
    assert mass.contains(0.5) and moment.contains(0.25) and mass.rad() < 1e-20


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_lattice_integrates_a_normal_density(size):
    for rule in (whole := lattice(size, 0.2, 12), whole.halved()):
        squares = (rule.nodes**2).sum(axis=0)
        totals, _, rim = rule.sums(np.array([-squares / 2, squares]), 0.0)
        assert totals / (2 * np.pi) ** (size / 2) == pytest.approx([1, size], rel=1e-12)
        assert 0 < rim[0] < 1e-10


def test_one_integral_on_the_lattice_has_an_honest_radius():
    octant = Cell((x, y, z), ((ZERO, None),) * 3, (ONE,) * 3)
    integrand = Integrand(octant, (), 9 * sp.log(x * y * z) - x - 2 * y - z, (x + y,))
    mass, moment = integrate_on_lattice([integrand], Request((), 7, 256), 10**6)
    exact = math.factorial(9) ** 3 / 2**10
    assert mass.contains(exact) and moment.contains(15 * exact) and mass.rad() < 1e-6 * exact


def test_many_rows_give_nan_for_a_tail_that_does_not_fall():
    shapes = np.array([3.0, 40.0, 1e-3])
    rows = RowIntegrals([x, s], [s * x - sp.exp(x), sp.exp(x)], 1e-11)
    with np.errstate(all="ignore"):
        found = rows(np.log(shapes)[None], shapes[None, None], np.tile(shapes, (3, 1, 1)))[0]
    assert found[:, :2] == pytest.approx(np.array([special.gammaln(shapes), shapes])[:, :2], rel=1e-11)
    assert np.isnan(found[:, 2]).all()


def test_panels_split_around_a_narrow_peak():
    widths = np.array([1.0, 1e-3])

    def integrand(owner, t):
        return (1 / (widths[owner, None] ** 2 + t**2))[None]

    found = integrate_ranges(integrand, np.arange(2), np.full(2, -1.0), np.full(2, 2.0), np.zeros(2), FINE)
    assert found[0] == pytest.approx((np.arctan(2 / widths) + np.arctan(1 / widths)) / widths, rel=1e-11)


def test_one_panel_on_balls():
    with working_bits(200):
        (found,) = one_panel(lambda t: [t.exp()], arb(0), arb(0.125), 8)
        assert found.contains(arb(0.125).expm1()) and found.rad() < 1e-30


def test_product_rules_give_the_gamma_function():
    shapes = np.array([[0.7], [3.0], [50.0]])
    with np.errstate(all="ignore"):
        found = LogIntegrals(HALF_LINE, [s], (s - 1) * sp.log(x) - x, unlimited())(shapes, np.full(3, -np.inf))
    assert found == pytest.approx(special.gammaln(shapes[:, 0]), abs=1e-10)


def test_power_sums_give_the_factorials():
    with working_bits(200):
        found, _ = PowerSums(Cell((x,), ((None, None),), (ZERO,)), x, sp.exp(x), 30).sums(1, range(2, 12))
        assert all(value.contains(math.factorial(k)) and value.rad() < 1e-20 for k, value in enumerate(found, 2))


def test_a_normal_over_quadrants():
    theta = np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]])
    found = normal_over_cells(theta, theta @ [-0.5, -6], 26, faces=False)
    left, below = stats.norm.cdf([0.5, 6])
    above = stats.norm.sf(6)
    assert found.mass == pytest.approx(
        [left * below, (1 - left) * below, left * above, (1 - left) * above], rel=1e-12, abs=0
    )
    assert found.moment[3, 0] == pytest.approx(stats.norm.pdf(0.5) * above, rel=1e-12, abs=0)


@pytest.mark.parametrize("ends", [(-1, 2), (30, None), (None, -30), (None, 3)])
def test_a_truncated_gaussian_in_closed_form(ends):
    cell = Cell((x,), (tuple(None if end is None else sp.Integer(end) for end in ends),), (ZERO,))
    found = integrate_most(Marginal(cell, x - x**2, (x, x**3)), ())
    results = [found.log_density, *found.observables]
    with mp.workdps(40), working_bits(128):
        low, high = (side * mp.inf if end is None else end for side, end in zip((-1, 1), ends, strict=True))
        top = max(low, min(high, 0.5))
        marks = sorted({max(low, min(high, top + step)) for step in (-9, -1, -0.1, 0, 0.1, 1, 9)})
        mass, *moments = (mp.quad(lambda t, k=k: t**k * mp.exp(t - t * t - top + top**2), marks) for k in (0, 1, 3))
        expected = [float(value) for value in (mp.log(mass) + top - top**2, *(m / mass for m in moments))]
        assert list(map(float, lambdify([], results)())) == pytest.approx(expected, rel=1e-14)
    (free,) = [integrate_most(Marginal(cell, s * x - x**2, ()), ()).log_density]
    assert on_arrays([s], [free])(np.ones(1))[0] == pytest.approx(expected[:1], rel=1e-13)


def test_the_quantile_table():
    mass, quantiles = quantile_table(HALF_LINE, -sp.log(x) / 2 - x)
    assert mass == pytest.approx(math.sqrt(math.pi), rel=1e-6)
    assert special.gammainc(0.5, quantiles(np.array([0.01, 0.5, 0.99]))[0]) == pytest.approx(
        [0.01, 0.5, 0.99], abs=1e-5
    )


def test_chebyshev_tiles_interpolate_to_rounding():
    def function(points):
        return np.sin(3 * points[:, 0]) - points[:, 1] ** 2

    tiles = ChebyshevTiles(function, lambda points: 0 * points[:, 0], np.array([[-2.0, 2]] * 2), -200, unlimited())
    points = np.random.default_rng(0).uniform(-2, 2, (50, 2))
    assert tiles(points) == pytest.approx(function(points), abs=1e-11)


def test_gregorys_formula():
    with working_bits(100):
        found = gregory_sum(ball(ONE / 50), [1 / arb(50 + k) ** 2 for k in range(GREGORY_TERMS)])
        assert found.contains(arb(2).zeta(50)) and found.rad() < 1e-11


def test_a_budget_raises_the_error_of_the_limit_that_is_passed():
    budget = Budget(10, KeyError())
    with pytest.raises(IndexError), budget.stopping_at(3, IndexError()):
        budget.spend(4)
    budget.spend(6)
    with pytest.raises(KeyError):
        budget.spend(1)
