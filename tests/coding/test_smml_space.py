"""Code books in two and three dimensions."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, special, stats

import families
from derive import Prior, smml
from derive.budget import Budget
from derive.coding.smml.cell_integrals import Gaussian, Slabs
from derive.coding.smml.partition import Sites
from derive.coding.smml.problem import Problem
from derive.coding.smml.search import BookSearch
from derive.models.priors import read_prior
from derive.numerics.domains.power_diagram import half_spaces
from derive.numerics.integrate.panels import FINE
from derive.verification.dowty_plane import Tiling

PLANE, FIGURE = families.normal_location(2), "exp(-(mean_1^2 + mean_2^2)/8)"
SPACE, BALL = families.normal_location(3), "exp(-(mean_1^2 + mean_2^2 + 2*mean_3^2)/8 + mean_1/4)"


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def search(family, prior, n=1):
    problem = Problem(read_prior(family.likelihood, prior), n)
    return BookSearch(problem, problem.law, 0, Budget(np.inf, AssertionError()))


@pytest.mark.parametrize(("regions", "length"), [(7, 4.7997735680672), (19, 4.7595543570991), (37, 4.7595343755101)])
def test_figure_1_reference_values(regions, length):
    """Every length of Figure 1 here is the lowest of over a hundred starts of a program written apart from derive."""
    book = smml(PLANE, FIGURE, regions=regions)
    assert book.length == pytest.approx(length, abs=2e-13)
    assert book.excess == pytest.approx(length - np.log(10 * np.pi * np.e), abs=2e-13)
    assert (book.regions, book.optimality) == (regions, "local")


def test_regions_are_added_until_they_gain_nothing():
    assert smml(PLANE, FIGURE, starts=3).length == pytest.approx(4.7595343755081, abs=1e-12)


def test_tail_cells_keep_relative_accuracy():
    book = smml(PLANE, FIGURE, regions=127, starts=2)
    assert book.regions == 127
    assert book.q.min() < 1e-40
    assert book.residuals.max() < 1e-10
    lightest = book.cells[-1]

    outward = book.eta[-1] / np.hypot(*book.eta[-1])
    sideways = outward[::-1] * [-1, 1]
    along, across = lightest.normals @ outward, lightest.normals @ sideways

    def section(y):
        roots = -(lightest.offsets + across * y) / along / 5**0.5
        low, high = roots[along > 0].max(), roots[along < 0].min(initial=np.inf)
        return stats.norm.pdf(y, scale=5**0.5) * max(special.ndtr(-low) - special.ndtr(-high), 0)

    marks = np.sort([-30, 30, *np.clip(lightest.vertices @ sideways, -30, 30)])
    mass = sum(integrate.quad(section, *ends, epsabs=1e-13 * book.q[-1], epsrel=1e-12)[0] for ends in pairwise(marks))
    assert mass / book.q[-1] == pytest.approx(1, abs=1e-9)


def test_the_papers_iteration_reaches_newtons_book_and_says_when_it_has_not():
    slow = smml(PLANE, FIGURE, regions=7, method="fixed-point", tolerance=1e-10)
    assert slow.length == pytest.approx(4.7997735680672, abs=1e-12)
    assert slow.steps > 50
    assert smml(PLANE, FIGURE, regions=19, method="fixed-point", tolerance=1e-3).optimality == "unconverged"


@pytest.mark.parametrize(("family", "prior", "regions"), [(PLANE, FIGURE, 12), (SPACE, BALL, 5)])
def test_the_fast_path_agrees_with_the_general_integrator(family, prior, regions):
    found = search(family, prior)
    sites = found.starts.start(regions, 5)
    fast, general = found.integrator(sites, FINE), Slabs(found.marginal)(sites, FINE, faces=False)
    assert fast.mass == pytest.approx(general.mass, rel=1e-10)
    assert fast.shift == pytest.approx(general.shift, abs=1e-9)


@pytest.mark.parametrize(
    ("family", "prior", "n"),
    [(PLANE, FIGURE, 2), (SPACE, BALL, 1), (families.normal(), Prior.conjugate(2, [1, 3]), 20)],
)
def test_the_hessian_is_the_second_difference_of_the_length(family, prior, n):
    found = search(family, prior, n)
    state = found.best(5, 1)
    step = np.random.default_rng(1).normal(size=state.residuals.shape) * 3e-4
    step[:, 0] -= state.integrals.mass @ step[:, 0]
    lengths = [found.fine.moved(state, side * step).length for side in (1, -1)]
    scaled = (step * np.sqrt(state.integrals.mass)[:, None]).ravel()
    assert sum(lengths) - 2 * state.length == pytest.approx(scaled @ state.hessian @ scaled, rel=1e-4)


def test_a_saddle_point_is_recognised_and_left():
    found = search(PLANE, FIGURE)
    theta = np.array([[-3.0, 0], [0, 0], [3, 0]])
    state = found.fine.fixed_point(found.starts.sites(theta), 1e-8)[0]
    assert found.curvature(state).least < -0.01
    assert found.converged(state).length < state.length - 0.1


def test_a_box_prior_against_plain_quadrature():
    book = smml(PLANE.restrict("-4 < mean_1 < 4, -2 < mean_2 < 3"), "jeffreys", regions=5, starts=2)

    def density(x):
        return (special.ndtr([4, 3] - x) - special.ndtr([-4, -2] - x)).prod(axis=1) / 40

    refitted = Tiling(book.q, book.theta, density, 12).refitted
    assert refitted.q == pytest.approx(book.q, rel=1e-8)
    assert refitted.theta == pytest.approx(book.theta, abs=1e-8)


def test_unknown_mean_and_variance_against_simulation():
    book, random, size = (
        smml(families.normal(), Prior.conjugate(6, [0, 1]), n=5, regions=4, starts=2),
        np.random.default_rng(0),
        400_000,
    )
    variance = 3 / random.gamma(4.5, size=size)  # the conjugate prior is normal-inverse-gamma
    data = random.normal(random.normal(0, np.sqrt(variance / 6)), np.sqrt(variance), (5, size))
    totals = np.column_stack([data.sum(axis=0), (data**2).sum(axis=0)])
    mean, spread = book.standard["mean"][:, None], book.standard["variance"][:, None]
    squares = totals[:, 1] - totals[:, 0] ** 2 / 5
    lengths = -np.log(book.q)[:, None] - stats.norm.logpdf(totals[:, 0], 5 * mean, np.sqrt(5 * spread))
    lengths -= stats.chi2.logpdf(squares, 4, scale=spread)
    shares = np.bincount(lengths.argmin(axis=0)) / size
    assert np.abs((shares - book.q) / np.sqrt(book.q / size)).max() < 4
    assert book.length == pytest.approx(lengths.min(axis=0).mean(), abs=4 * lengths.min(axis=0).std() / size**0.5)
    assert [book.estimate(row / 5).region for row in totals[:40]] == list(lengths.argmin(axis=0)[:40])
    assert (book.regions, book.optimality) == (4, "local")


def test_faces_square_to_an_axis():
    square = PLANE.restrict("-5/2 < mean_1 < 5/2, -5/2 < mean_2 < 5/2")
    half = integrate.quad(lambda x: 2 * x * (special.ndtr(2.5 - x) - special.ndtr(-2.5 - x)) / 5, 0, 20)[0]
    found = search(square, "jeffreys")
    for tilt in (0, 1e-9, 1e-7):
        sites = found.starts.sites(np.array([[1, tilt], [-1, -tilt]]) + np.array([0.3, 0]))
        cut = (sites.offset[1] - sites.offset[0]) / 2
        mass = integrate.quad(lambda x: (special.ndtr(2.5 - x) - special.ndtr(-2.5 - x)) / 5, cut, 20)[0]
        assert found.integrator(sites, FINE).mass[0] == pytest.approx(mass, abs=1e-12)
    assert np.abs(smml(square, "jeffreys", regions=2).eta).max(axis=1) == pytest.approx([half, half], abs=1e-11)


def test_the_inverse_gaussian_against_simulation():
    book = smml(families.inverse_gaussian(), Prior.conjugate(20, [1, 1.5]), n=20, regions=3, starts=1)
    random, size, grid = np.random.default_rng(0), 400_000, np.linspace(0, 6, 60_001)[1:]
    # Under this prior u = 1/mean has the density u/rate(u)¹², and given u the shape is gamma.
    density = grid / ((grid - 1) ** 2 + 0.5) ** 12
    u = random.choice(grid, size, p=density / density.sum())
    shape = random.gamma(12, 1 / (10 * ((u - 1) ** 2 + 0.5)))
    total, gap = random.wald(20 / u, 400 * shape), random.chisquare(19, size) / shape
    mean, shape = book.standard["mean"][:, None], book.standard["shape"][:, None]
    lengths = -np.log(book.q)[:, None] - stats.invgauss.logpdf(total, mean / (20 * shape), scale=400 * shape)
    lengths -= stats.chi2.logpdf(gap, 19, scale=1 / shape)
    shares = np.bincount(lengths.argmin(axis=0)) / size
    assert np.abs((shares - book.q) / np.sqrt(book.q / size)).max() < 4
    assert book.length == pytest.approx(lengths.min(axis=0).mean(), abs=4 * lengths.min(axis=0).std() / size**0.5)


def lattice(*counts):
    return np.indices(counts).reshape(len(counts), -1).T - (np.array(counts) - 1) / 2


SLANTED = lattice(7, 1) @ [[0.6, 0.8], [0, 1]]
DEGENERATE = {
    "one": lattice(1, 1),
    "two": lattice(2, 1),
    "collinear": SLANTED,
    "almost collinear": SLANTED + 1e-13 * np.random.default_rng(0).normal(size=(7, 2)),
    "squares": lattice(4, 4),
    "cocircular": 2 * np.column_stack([f(np.arange(9) * 2 * np.pi / 9) for f in (np.cos, np.sin)]),
    "twins": np.vstack([lattice(3, 3), [0, 0]]),
    "coplanar": lattice(3, 3, 1) @ np.linalg.qr(np.cos(np.arange(9.0) ** 2).reshape(3, 3))[0],
    "cospherical": lattice(2, 2, 2),
    "twins in space": np.vstack([lattice(2, 2, 2), [0.5, 0.5, 0.5]]),
}


@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_assertions_still_partition_the_space(name):
    theta = DEGENERATE[name]
    (count, size), offset = theta.shape, -(theta**2).sum(axis=1) / 2
    points = np.random.default_rng(0).normal(size=(20_000, size))
    nearest = theta[(points @ theta.T + offset).argmax(axis=1)]
    for shift, scale, tilt in ((0, 1, 0), (1e6, 1, 1e6), (0, 1e-9, 0)):
        normals, offsets, _ = half_spaces(theta * scale + shift, offset + tilt * theta.sum(axis=1))
        inside = (normals @ ((points - tilt) / scale).T + offsets[..., None] >= 0).all(axis=1)
        assert (inside.sum(axis=0) == 1).mean() > 0.999
        assert (theta[inside.argmax(axis=0)] == nearest).all(axis=1).mean() > 0.999
    sites = Sites(0 * offset, theta, offset, theta, np.tile(np.eye(size), (count, 1, 1)))
    mass = Gaussian(np.zeros(size), np.eye(size), Budget(np.inf, AssertionError()))(sites, FINE).mass
    assert mass.sum() == pytest.approx(1, abs=1e-13)
    assert mass @ theta**2 == pytest.approx((nearest**2).mean(axis=0), rel=0.04, abs=1e-20)


def test_a_seed_fixes_the_book():
    assert smml(SPACE, BALL, regions=6, seed=3) == smml(SPACE, BALL, regions=6, seed=3)
