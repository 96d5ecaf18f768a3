"""A book claims no more than is known: under heavy tails, far peaks, spikes and near symmetries, and once loaded."""

import json
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, special, stats

import families
from derive import CodeBook, DoesNotExist, Family, PrecisionNotReached, Prior, smml
from derive.certainty import Certainty

LINE, PLANE = families.normal_location(), families.normal_location(2)
SAVED = Path(__file__).parent / "books"  # in format 1, by the first version that wrote it


def standard(density):
    return Prior(density, coords="standard")


def entropy_of_poisson(rate):
    if rate > 300:  # Evans and Boersma's expansion
        return np.log(2 * np.pi * np.e * rate) / 2 - np.polyval([9 / 80, 19 / 360, 1 / 24, 1 / 12, 0], 1 / rate)
    return special.entr(stats.poisson.pmf(np.arange(700), rate)).sum()


def test_a_book_that_might_gain_by_cutting_its_tail_is_not_global():
    book = smml(families.poisson(), standard("(1 + rate)^(-3)"))
    assert (book.optimality, book.certainty) == ("bounded", Certainty.CHECKED)
    assert book.tail_error <= book.length * 10.0**-book.digits
    assert "global" not in str(book)
    assert CodeBook.from_json(book.to_json()) == book
    # One more cut at 3,000 gains Σ q·m·ln m over the two parts less that of the whole, and there r is about 2/s³.
    first = book.cells[-1].first
    q, moment = np.array([first**-2 - 3000.0**-2, 3000.0**-2]), np.array([2 / first - 2 / 3000, 2 / 3000])
    gain = moment @ np.log(moment / q) - moment.sum() * np.log(moment.sum() / q.sum()) - 2 * special.entr(q).sum()
    assert 1e-4 < gain < book.tail_error < 1e-3
    with pytest.raises(PrecisionNotReached, match="digits asked for"):
        smml(families.poisson(), standard("(1 + rate)^(-3)"), digits=4)


def test_the_length_holds_all_of_a_heavy_tail():
    """With one region it is the mean entropy plus E[rate ln rate], which is 1 here."""
    book = smml(families.poisson(), standard("(1 + rate)^(-3)"), regions=1)
    entropy = integrate.quad(lambda u: 2 * np.exp(u) / (1 + np.exp(u)) ** 3 * entropy_of_poisson(np.exp(u)), -40, 40)
    assert book.length == pytest.approx(entropy[0] + 1, abs=1e-10)
    assert book.excess_error < 10.0**-book.digits


def test_few_regions_are_global_where_no_cut_in_the_tail_can_pay():
    book = smml(families.poisson(), "exp(-t^2/2)", n=5, regions=3)
    assert (book.optimality, book.tail_error) == ("global", 1e-12)
    z, weights = np.polynomial.hermite_e.hermegauss(150)
    rates, weights = 5 * np.exp(z), weights / weights.sum()
    carrier = weights @ (list(map(entropy_of_poisson, rates)) + rates * (np.log(rates) - 1))
    means = 5 * book.eta[:, 0]
    assert book.length == pytest.approx(carrier - book.q @ (np.log(book.q) + means * (np.log(means) - 1)), abs=1e-10)


def test_a_light_peak_far_beyond_the_listed_counts_is_in_the_length():
    book = smml(families.poisson(), standard("exp(-rate) + 10^(-60)*exp(-rate/10^29)"), regions=1)
    near = integrate.quad(lambda rate: np.exp(-rate) * entropy_of_poisson(rate), 0, 60, epsabs=1e-13)[0]
    rate_log_rate = 1.01 * special.digamma(2) + 0.01 * np.log(1e29)
    assert book.length == pytest.approx(near + rate_log_rate - 1.01 * np.log(1.01), abs=1e-11)


@pytest.mark.parametrize(
    ("family", "prior"),
    [(LINE, "(1 + mean^2)^(-3/2)"), (families.poisson(), standard("1/((3 + rate)*log(3 + rate))^2"))],
)
def test_a_finite_mean_with_an_infinite_length(family, prior):
    with pytest.raises(DoesNotExist, match="no code book has a finite length"):
        smml(family, prior, regions=1)


def test_a_removable_singularity_hides_no_partition():
    uniform = Family(
        "log((exp(6*(t - 1)) - 1)/(exp(t - 1) - 1))",
        "t",
        statistic="x",
        carrier="exp(-x)",
        support="0 <= x <= 5, integer",
    )
    book = smml(uniform, "exp(-8*(t - 1)^2)")
    assert (book.regions, book.length) == (1, pytest.approx(np.log(6), abs=1e-14))


@pytest.mark.parametrize("psi", ["100*log(1 + exp(t - 10^12))", "100*log(1 + exp(t)) + 10^14"])
def test_partitions_are_not_compared_in_rounding_noise(psi):
    with pytest.raises(PrecisionNotReached, match="compare the partitions"):
        smml(Family(psi, "t"), "jeffreys")


@pytest.mark.parametrize(
    ("family", "prior", "variance"),
    [
        (LINE, "(1 + mean^2)^(-2)", 1),
        (LINE.restrict("mean > 1"), "mean^(-4)", 3 / 4),
        (PLANE, "exp(-mean_1^2/2)/(1 + mean_2^2)^2", 2),
        (PLANE, "exp(-(mean_1^2 + mean_2^2)/2) + 10^(-13)*exp(-((mean_1 - 300)^2 + mean_2^2)/2)", 2 + 9e-9),
    ],
)
def test_one_region_costs_half_the_variance_of_the_marginal(family, prior, variance):
    book = smml(family, prior, regions=1)
    assert book.length == pytest.approx((family.dimension * (np.log(2 * np.pi) + 1) + variance) / 2, abs=1e-11)


def test_the_digits_of_an_outer_cell_allow_for_the_tail_out_of_reach():
    book, a = smml(families.exponential(), "rate^(2/25)*exp(-rate)", regions=8, starts=1), 27 / 25
    centre = (1 + book.cuts[-1]) * a / (a - 1) - 1  # of Lomax's law
    assert abs(book.eta[-1, 0] / centre - 1) < 10.0**-book.digits < 1e-6


@pytest.mark.parametrize(
    ("peaks", "options"),
    [
        ({-50: 0, 50: 0}, {"regions": 2}),
        ({0: 0, 3000: 12, -3000: 12}, {"regions": 2}),
        ({0: 0, 200: 13}, {"regions": 5}),
        ({-333: 0, 40: 9}, {"regions": 3, "digits": 20}),
    ],
)
def test_distant_peaks_of_the_prior(peaks, options):
    """Unit normals, with weights of 10 to the minus so much."""
    prior = " + ".join(f"10^(-{power})*exp(-(mean - ({centre}))^2/2)" for centre, power in peaks.items())
    book = smml(LINE, prior, starts=2, **options)
    with mp.workdps(40):
        length, total = mp.log(2 * mp.pi) / 2, sum(mp.mpf(10) ** -power for power in peaks.values())
        for cell, q, (theta,) in zip(book.cells, book.q, book.theta, strict=True):
            for centre, power in peaks.items():
                for end, sign in ((cell.low, -1), (cell.high, 1)):
                    z, gap = (min(max(end, -1e4), 1e4) - mp.mpf(centre)) / mp.sqrt(2), centre - theta
                    term = (gap**2 / 2 + 1 - mp.log(q)) * mp.ncdf(z) - (mp.sqrt(2) * gap + z) * mp.npdf(z)
                    length += sign * term * mp.mpf(10) ** -power / total
        assert abs(book.length - length) < book.length_error < 1e-8


def test_distant_peaks_of_the_carrier():
    carrier = "(exp(-(x - 30)^2/2) + exp(-(x + 30)^2/2))/sqrt(8*pi)"
    book = smml(
        Family("t^2/2 + log(cosh(30*t))", "t", statistic="x", carrier=carrier), "exp(-t^2)", regions=2, starts=1
    )
    mean = integrate.quad(lambda t: np.exp(-t * t) * (30 + t * np.tanh(30 * t)), 0, 10, epsabs=1e-13)[0]
    assert book.eta[:, 0] == pytest.approx(np.array([-2, 2]) * mean / np.pi**0.5, rel=1e-11)


@pytest.mark.parametrize("place", [2, 7])
def test_a_spike_that_is_no_term_of_a_mixture(place):
    book = smml(LINE, f"exp(-mean^2/2 + 5*exp(-10^8*(mean - {place})^2))", regions=5, starts=1)
    cut, theta = book.cuts[-1], place + np.linspace(-1e-3, 1e-3, 2001)
    spike = stats.norm.pdf(theta) * np.expm1(5 * np.exp(-1e8 * (theta - place) ** 2)) * 1e-6
    mass = (stats.norm.sf(cut / 2**0.5) + spike @ stats.norm.sf(cut - theta)) / (1 + spike.sum())
    assert book.q[-1] == pytest.approx(mass, rel=1e-10, abs=0)


def test_a_prior_that_is_almost_round_has_no_free_rotation():
    book = smml(PLANE, "exp(-(mean_1^2 + (1 + 10^(-7))*mean_2^2)/8)", regions=2)
    assert np.abs(book.theta[:, 1]).max() < 10.0**-book.digits  # the best book lies along the longer axis
    assert smml(PLANE, "exp(-((mean_1 - pi)^2 + mean_2^2)/8)", regions=2).optimality == "local"


def test_only_an_exhaustive_search_over_a_closed_form_is_proved():
    proved = smml(families.binomial(12), "jeffreys")
    checked = smml(families.binomial(12).restrict("p < 1/2"), "jeffreys")
    assert (proved.certainty, checked.certainty) == (Certainty.PROVED, Certainty.CHECKED)
    assert "proved" in str(proved)
    for book in (checked, smml(LINE, "exp(-mean^2)", regions=1)):
        assert book.optimality == "global"
        assert "checked numerically" in str(book)
        assert "proved" not in str(book)


@pytest.mark.parametrize(
    ("name", "optimality", "certainty"),
    [
        ("binomial", "global", Certainty.PROVED),
        ("plane", "local", Certainty.CHECKED),
        ("heavy-tail", "bounded", Certainty.CHECKED),
    ],
)
def test_saved_books_open_whole_and_repeat_no_false_verdict(name, optimality, certainty):
    book, saved = CodeBook.load(SAVED / f"{name}.json"), json.loads((SAVED / f"{name}.json").read_text())
    assert (book.optimality, book.certainty) == (optimality, certainty)
    assert json.loads(book.to_json()) == saved | {"optimality": optimality}
