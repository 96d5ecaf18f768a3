"""Each root finder, minimiser and peak finder on its own, against closed forms."""

import numpy as np
import pytest
import sympy as sp
from flint import arb

from derive.numerics.optimize.all_peaks import PeakSearch
from derive.numerics.optimize.minimise import Objective, Status, jet_of, minimise
from derive.numerics.optimize.newton import continue_root, refine_root
from derive.numerics.optimize.on_arrays import Minimiser
from derive.numerics.optimize.peak import NoPeak, find_peak
from derive.numerics.optimize.zoom import last_positive, zoom_to_peaks
from derive.precision import working_bits

x, s = sp.symbols("x s", real=True)


def test_newtons_method_encloses_a_root():
    (root,) = refine_root(lambda point: ([point[0] ** 3 - 2], [[3 * point[0] ** 2]]), [arb(1.2)], 500)
    with working_bits(1000):
        assert root.contains(arb(2).root(3)) and root.rad() < 1e-150


@pytest.mark.parametrize(("goal", "arrives"), [(60, True), (-6, False)])
def test_continuation_stops_at_a_fold(goal, arrives):
    def system_at(share):
        return lambda point: ([point[0] ** 3 - point[0] - 6 - (goal - 6) * share], [[3 * point[0] ** 2 - 1]])

    with working_bits(128):
        (root,), share = continue_root(system_at, [arb(2)], lambda point: True, arb(1e-12))
        arrived = share >= 1
    assert arrived == arrives
    assert float(root) == pytest.approx(4 if arrives else 3**-0.5, abs=1e-4)


@pytest.mark.parametrize(("slope", "status"), [(3, Status.MINIMUM), (0, Status.LEVELS), (-1, Status.PLUNGES)])
def test_a_descent_says_how_it_ended(slope, status):
    descent = minimise(Objective((x,), (s,), jet_of(sp.exp(x) - s * x, (x,)), ()), [sp.Integer(slope)], [arb(0)], 256)
    assert descent.status is status
    assert slope <= 0 or float(descent.point[0]) == pytest.approx(np.log(slope), abs=1e-3)


def test_minima_on_arrays_stay_inside_and_are_nan_where_there_is_none():
    slopes = np.array([[1e-6, 2.0, 1e6, -1.0]])
    with np.errstate(all="ignore"):
        found, _ = Minimiser([x], [s], jet_of(s * x - sp.log(x), (x,)), [x]).minima(np.ones((1, 4)), slopes)
    assert found[0] == pytest.approx([1e6, 0.5, 1e-6, np.nan], rel=1e-11, nan_ok=True)


@pytest.mark.parametrize(("centre", "width"), [(0, 1), (1e9, 1e-6), (-3, 1e12)])
def test_a_peak_at_any_scale(centre, width):
    with working_bits(200):
        peak = find_peak(lambda y: (-(((y - centre) / width) ** 2) / 2).mid(), arb(0.3), arb(1), arb(1e30))
        assert abs(peak.centre - centre) < width / 100 and float(peak.width) == pytest.approx(width, rel=0.01)


def test_a_slope_has_no_peak():
    with pytest.raises(NoPeak) as caught:
        find_peak(lambda y: -y, arb(0), arb(1), arb(1e6))
    assert caught.value.side == -1


def test_a_narrow_second_peak_is_found():
    def height(y):
        return ((-y * y / 2).exp() + (-((y - 300) ** 2) * 50).exp()).log().mid()

    search = PeakSearch(height, arb(1e9), 0.05, 60)
    search.explore(find_peak(height, arb(0.3), arb(1), arb(1e9)))
    assert [float(cut) for cut in search.cuts()[:2]] == pytest.approx([0, 300], abs=0.05)


def test_zooming_finds_each_rows_peak_and_root():
    centres = np.array([-2.0, 0.123])

    def height(rows, points):
        return 1 - (points - centres[rows, None]) ** 2

    top = zoom_to_peaks(height, np.tile(np.linspace(-9, 9, 31), (2, 1)), 1e-12, 24)[0]
    assert top == pytest.approx(centres, abs=1e-6)
    assert last_positive(height, top, np.full(2, 9.0)) == pytest.approx(centres + 1, abs=1e-14)
