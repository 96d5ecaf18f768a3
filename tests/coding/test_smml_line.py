"""Code books in one dimension, against enumeration, textbook formulas and plain mpmath."""

from itertools import combinations, pairwise

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, special, stats

import derive
import families
from derive import Prior, smml

WIDE = "exp(-mean^2/8)"


def length_of_runs(r, firsts, log_pmf):
    """Equation (4), term by term."""
    counts, total = np.arange(len(r)), 0.0
    for low, high in pairwise([*firsts, len(r)]):
        q = r[low:high].sum()
        total -= r[low:high] @ (np.log(q) + log_pmf(counts[low:high], r[low:high] @ counts[low:high] / q))
    return total


@pytest.mark.parametrize(
    ("trials", "prior", "regions", "length"),
    [
        (30, "uniform-eta", 6, "3.588018033378466328685"),
        (100, "jeffreys", 9, "4.585484467403088320285"),
    ],
)
def test_binomial_reference_values(trials, prior, regions, length):
    """The lengths come from a dynamic programme written apart from derive."""
    book = smml(families.bernoulli(), prior, n=trials, digits=25)
    assert (book.regions, book.optimality) == (regions, "global")
    with mp.workdps(40):
        assert abs(book.length - mp.mpf(length)) < 1e-20


@pytest.mark.parametrize("regions", [None, 2, 5])
def test_the_dynamic_programme_equals_enumeration(regions):
    r = stats.betabinom(11, 2, 0.5).pmf(np.arange(12))
    sizes = range(12) if regions is None else [regions - 1]
    best = min(
        length_of_runs(r, [0, *cuts], lambda k, mean: stats.binom.logpmf(k, 11, min(mean / 11, 1)))
        for size in sizes
        for cuts in combinations(range(1, 12), size)
        if size < 5
    )
    book = smml(families.binomial(11), Prior("p/sqrt(1 - p)", coords="standard"), regions=regions)
    assert book.length == pytest.approx(best, abs=1e-13)
    assert book.excess == pytest.approx(best - stats.entropy(r), abs=1e-13)
    assert book.optimality == ("intervals" if regions == 5 else "global")


def test_a_cell_at_the_boundary_asserts_the_limit():
    book = smml(families.binomial(30), "uniform-eta")
    assert book.estimate(0).theta == (-np.inf,)
    assert book.estimate(30).standard == {"p": 1}
    assert book.estimate(30).q == pytest.approx(1 / 31)


def test_thousands_of_trials_approach_the_lattice_excess():
    assert smml(families.binomial(3000), "jeffreys").excess == pytest.approx(np.log(np.pi * np.e / 6) / 2, abs=0.006)


@pytest.mark.parametrize("trials", [25, 400])
def test_a_truncated_prior_goes_by_quadrature(trials):
    book, k = smml(families.binomial(trials).restrict("p < 1/2"), "uniform-eta"), np.arange(trials + 1)
    r = 2 * special.betainc(k + 1, trials - k + 1, 0.5) / (trials + 1)
    firsts = [cell.first for cell in book.cells]
    expected = length_of_runs(r, firsts, lambda k, mean: stats.binom.logpmf(k, trials, mean / trials))
    assert book.length == pytest.approx(expected, abs=1e-12)


def test_cells_far_out_in_an_endless_tail_keep_their_digits():
    book = smml(families.poisson().restrict("1 < rate < 2"), "uniform-eta", regions=60)
    assert book.digits == 15
    assert book.q[-1] < 1e-150
    with mp.workdps(30):
        for cell, q in zip(book.cells, book.q, strict=True):
            counts = range(cell.first, (cell.first + 40 if cell.last is None else cell.last) + 1)
            masses = [mp.gammainc(k + 1, 0, 2) - mp.gammainc(k + 1, 0, 1) for k in counts]
            assert abs(mp.fdot(masses, [1 / mp.factorial(k) for k in counts]) / q - 1) < 1e-14


@pytest.mark.parametrize("spike", [0, 1])
def test_one_rule_over_theta_serves_every_count_and_misses_no_spike(spike):
    book = smml(families.poisson(), f"exp(-8*t^2) + {spike}*exp(-10^6*(t - 2)^2)", n=2)
    z, weights = np.polynomial.hermite.hermgauss(100)
    theta, weights = np.append(z / 8**0.5, 2 + z / 1000), np.append(weights / 8**0.5, spike * weights / 1000)
    r = stats.poisson.pmf(np.arange(200)[:, None], 2 * np.exp(theta)) @ weights / weights.sum()
    expected = length_of_runs(r, [cell.first for cell in book.cells], stats.poisson.logpmf)
    assert book.length == pytest.approx(expected, abs=1e-12)


def test_a_prior_too_singular_for_the_shared_rule():
    book = smml(families.binomial(8).restrict("p < 1/2"), Prior("p^(-99/100)", coords="standard"))
    k = np.arange(9)
    r = special.comb(8, k) * special.beta(k + 0.01, 9 - k) * special.betainc(k + 0.01, 9 - k, 0.5) / (100 * 0.5**0.01)
    assert book.excess == pytest.approx(book.length - stats.entropy(r), abs=1e-13)
    assert book.q == pytest.approx(np.add.reduceat(r, [cell.first for cell in book.cells]), rel=1e-13)


def test_posteriors_far_narrower_than_the_prior():
    book = smml(families.exponential().restrict("1/100 < rate < 100"), "jeffreys", n=50, regions=4, starts=1)

    def r(log_s):
        return (special.gammainc(50, 100 * np.exp(log_s)) - special.gammainc(50, np.exp(log_s) / 100)) / np.log(1e4)

    ends = [-9, *np.log(50 * book.cuts), 12]
    assert book.q == pytest.approx([integrate.quad(r, *pair, epsabs=1e-13)[0] for pair in pairwise(ends)], abs=1e-11)


def test_poisson_has_a_negative_binomial_marginal():
    book = smml(families.poisson(), Prior.conjugate(1, [3]), n=2)
    r = stats.nbinom(3, 1 / 3).pmf(np.arange(300))
    assert book.length == pytest.approx(
        length_of_runs(r, [c.first for c in book.cells], stats.poisson.logpmf), abs=1e-12
    )
    assert book.cells[-1].last is None
    assert 0 < book.tail_error < 1e-20


def test_a_psi_whose_terms_overflow_a_float():
    book = smml(families.zero_truncated_poisson(), Prior("rate*exp(-rate)", coords="standard"), n=2)

    def log_pmf(s, rate):  # of the sum of two counts, neither of them zero
        return np.log(2.0**s - 2) - special.gammaln(s + 1) + s * np.log(rate) - 2 * np.log(np.expm1(rate))

    length = 0.0
    for cell in book.cells:
        totals = np.arange(cell.first, (cell.last or 150) + 1)
        r = integrate.quad_vec(lambda u, s=totals: u * np.exp(log_pmf(s, u) - u), 0, 200, epsrel=1e-13)[0]
        mean = r @ totals / r.sum() / 2
        rate = mean + special.lambertw(-mean * np.exp(-mean)).real
        length -= r @ (np.log(r.sum()) + log_pmf(totals, rate))
    assert book.length == pytest.approx(length, abs=1e-10)


def test_a_heavy_geometric_tail_is_summed_and_bounded():
    book = smml(families.geometric(), Prior("p^2", coords="standard"), regions=3)
    k = np.arange(3_000_000.0)
    r = 18 / ((k + 1) * (k + 2) * (k + 3) * (k + 4))
    expected = length_of_runs(
        r, [c.first for c in book.cells], lambda k, mean: special.xlogy(k, mean) - (k + 1) * np.log1p(mean)
    )
    assert book.length == pytest.approx(expected, abs=1e-11)
    assert book.excess == pytest.approx(expected + r @ np.log(r), abs=1e-11)
    assert 0 < book.tail_error < 1e-8


@pytest.mark.parametrize(
    ("family", "prior", "regions", "length", "cut"),
    [
        (families.normal_location, WIDE, 6, "2.398970103736784885478244488564566860262", "10.86102550327239711648734"),
        (
            families.exponential,
            "-t*exp(t)",
            4,
            "0.8647536357698177748453621780182929284706",
            "1380.633847138433153980362",
        ),
    ],
)
def test_continuous_reference_values(family, prior, regions, length, cut):
    """The values come from Newton's method at 80 digits, written apart from derive."""
    book, quick = (smml(family(), prior, regions=regions, digits=digits) for digits in (45, None))
    with mp.workdps(60):
        assert abs(book.length - mp.mpf(length)) < 1e-38
        assert abs(max(map(abs, book.cuts)) / mp.mpf(cut) - 1) < 1e-23
    assert quick.length == pytest.approx(float(length), abs=1e-13)
    assert np.abs(quick.cuts).max() == pytest.approx(float(cut), rel=10.0 ** (1 - quick.digits))
    assert quick.optimality == "local"


def test_a_thousand_digits():
    book = smml(families.normal_location(), WIDE, regions=2, digits=1000)
    with mp.workdps(1020):
        assert abs(book.theta[1, 0] / mp.sqrt(10 / mp.pi) - 1) < mp.mpf(10) ** -1000


def laplace_mixture(x):
    return np.exp(0.5) / 2 * (np.exp(-x) * special.ndtr(x - 1) + np.exp(x) * special.ndtr(-x - 1))


@pytest.mark.parametrize(
    ("family", "prior", "n", "r", "log_f"),
    [
        (families.normal_location(), "exp(-Abs(mean))", 1, laplace_mixture, lambda s, t: stats.norm.logpdf(s, t)),
        (
            families.exponential().restrict("1/5 < rate < 5"),
            "jeffreys",
            4,
            lambda s: (special.gammainc(4, 5 * s) - special.gammainc(4, s / 5)) / (s * np.log(25)),
            lambda s, t: stats.gamma.logpdf(s, 4, scale=-1 / t),
        ),
    ],
)
def test_non_conjugate_books_obey_the_paper(family, prior, n, r, log_f):
    book, length = smml(family, prior, n=n, regions=3, starts=2), 0.0
    for cell, q, (theta,), (eta,) in zip(book.cells, book.q, book.theta, book.eta, strict=True):
        ends = np.clip([n * cell.low, n * cell.high], -300, 300)
        terms = integrate.quad_vec(lambda s, t=theta: r(s) * np.array([1, s, log_f(s, t)]), *ends, epsrel=1e-12)[0]
        assert terms[:2] == pytest.approx([q, q * n * eta], abs=1e-10)
        length -= q * np.log(q) + terms[2]
    assert book.length == pytest.approx(length, abs=1e-10)


def test_regions_that_cannot_be_kept_are_reported():
    with pytest.warns(UserWarning, match="Only 2 of the 5 regions"):
        book = smml(families.bernoulli(), "jeffreys", regions=5)
    assert (book.regions, book.regions_asked) == (2, 5)
    with pytest.warns(UserWarning, match="of the 8 regions"):
        book = smml(families.normal_location().restrict("-3 < mean < 3"), "jeffreys", regions=8, starts=2)
    assert "could be kept" in str(book)
    assert book.residuals.max() < 1e-10


def test_the_law_comes_from_psi_alone():
    plain = smml(derive.Family("-log(-t)", "t"), "-t*exp(t)", regions=2)
    assert plain.length == pytest.approx(0.8657656806695622460733, abs=1e-13)  # as the reference values above
