"""Dowty (2014), claim by claim.

Books come from the engine. Every integral that tests them is taken afresh, by plain quadrature.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import sympy as sp
from scipy.optimize import minimize, minimize_scalar
from scipy.special import ndtr

from derive.api.book import CodeBook, smml
from derive.api.family import Family
from derive.evaluation.on_arrays import Array
from derive.verification.claims import Check, Evidence
from derive.verification.dowty_plane import Face, Tiling, area_rule

PAPER = "Dowty (2014)"
_STEP = 0.01


@cache
def plane_book(variance: int, regions: int) -> CodeBook:
    """With variance 4 this is the problem of Figure 1."""
    family = Family("(a^2 + b^2)/2", "a b", x="x y", carrier="exp(-(x^2 + y^2)/2)/(2*pi)")
    return smml(family, f"exp(-(a^2 + b^2)/(2*{variance}))", regions=regions, starts=3)


def _tiling(variance: int = 4, regions: int = 19) -> Tiling:
    book, spread = plane_book(variance, regions), variance + 1

    def density(points: Array) -> Array:
        return np.exp(-(points**2).sum(axis=-1) / (2 * spread)) / (2 * np.pi * spread)

    return Tiling(book.q, book.theta, density, 9 * spread**0.5)


def _small(claim: str, difference: float, limit: float, where: str) -> Evidence:
    return Evidence(claim, bool(difference < limit), f"{where}: differs by {difference:.1e}")


def _log_density(points: Array, theta: Array) -> Array:
    return -((points - theta) ** 2).sum(axis=-1) / 2 - np.log(2 * np.pi)


def lemma_1() -> Iterator[Evidence]:
    tiling, where = _tiling(), "Figure 1's problem, 19 regions"
    yield _small("(5): each q is its cell's mass", np.abs(tiling.refitted.q / tiling.q - 1).max(), 1e-9, where)
    yield _small(
        "(6): each μ(θ) is its centre of mass", np.abs(tiling.refitted.theta - tiling.theta).max(), 1e-9, where
    )
    rough = replace(tiling, theta=tiling.theta + 0.2 * np.cos(np.arange(38)).reshape(19, 2))

    def by_definition(cells: Tiling, code: Tiling) -> float:
        rows = zip(cells.rules, code.q, code.theta, strict=True)
        return -sum(weights @ (np.log(q) + _log_density(points, theta)) for (points, weights), q, theta in rows)

    yield _small(
        "the book's length is I₁ of (4)", abs(by_definition(tiling, tiling) - plane_book(4, 19).length), 1e-10, where
    )
    constant = -sum(weights @ _log_density(points, np.zeros(2)) for points, weights in rough.rules)
    difference = abs(by_definition(rough, rough.refitted) - constant - rough.fit)
    yield _small("(7) equals (4) for any partition", difference, 1e-10, "a partition far from the optimum")


def _differences(values: list[float]) -> tuple[float, float]:
    """The first two derivatives, from five values a step apart."""
    first, second = np.array([[1, -8, 0, 8, -1], [-1, 16, -30, 16, -1]]) @ values / 12
    return first / _STEP, second / _STEP**2


def _exponential_cells(cuts: Array) -> tuple[Array, Array, float]:
    """q, μ and I₁ for an exponential observation under a gamma prior, where r = 2/(1 + x)³ and h = 1."""
    beyond = 1 / (1 + np.array([0, *cuts, np.inf]))
    q = -np.diff(beyond**2)
    mean = -np.diff(2 * beyond - beyond**2) / q
    return q, mean, float(-q @ (np.log(q / mean) - 1))


def theorem_3() -> Iterator[Evidence]:
    # Two half-planes, whose border x = edge is carried to edge + t·g(y), for a normal with covariance diag(Q).
    y, weights = (9 * part for part in np.polynomial.legendre.leggauss(160))
    g, edge, spread, covariance = np.exp(-((y - 1) ** 2) / 2), 0.8, 3.0, np.array([2.0, 0.5])
    along = weights * np.exp(-(y**2) / 2) / np.sqrt(2 * np.pi)

    def cells(t: float) -> tuple[Array, Array, Array]:
        z = (edge + t * g) / spread
        height, shares = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi), np.array([ndtr(z), ndtr(-z)])
        moments = np.column_stack([np.array([-1, 1]) * spread * (height @ along), shares @ (y * along)])
        return shares @ along, moments / (shares @ along)[:, None], along * height / spread

    def length(t: float) -> float:
        q, mean, _ = cells(t)
        return float(-q @ (np.log(q) + (mean**2 / covariance).sum(axis=1) / 2))

    (q, mean, r), face = cells(0), np.column_stack([0 * y + edge, y])
    theta = mean / covariance
    gap = (np.log(q) + face @ theta.T - (theta * mean).sum(axis=1) / 2) @ [1, -1]
    delta = np.array([(g * r) @ (face - centre) for centre in mean])
    second = (gap * g * g * -edge / spread**2) @ r + (1 / q).sum() * (g @ r) ** 2
    second += (delta**2 / covariance).sum(axis=1) @ (1 / q) + (g * g) @ r * (theta[0, 0] - theta[1, 0])
    cases = [("a bent border in the plane", ((gap * g) @ r, second), [length(k * _STEP) for k in range(-2, 3)])]

    cut = 2.0
    q, mean, _ = _exponential_cells(np.array([cut]))
    gap, density = (np.log(q / mean) - cut / mean) @ [1, -1], 2 / (1 + cut) ** 3
    second = -3 * gap * density / (1 + cut) + density**2 * (1 + (cut / mean - 1) ** 2) @ (1 / q)
    second += density * (1 / mean[1] - 1 / mean[0])
    lengths = [_exponential_cells(np.array([cut + k * _STEP]))[2] for k in range(-2, 3)]
    cases.append(("an exponential's cut", (gap * density, second), lengths))
    for where, formulas, lengths in cases:
        names = "(9): the first variation", "(10): the second variation"
        for name, formula, difference in zip(names, formulas, _differences(lengths), strict=True):
            shown = f"{where}: {-formula:.9f}, and {difference:.9f} by finite differences"
            yield Evidence(name, bool(abs(difference / formula + 1) < 1e-6), shown)


def theorem_4() -> Iterator[Evidence]:
    options = {"xatol": 1e-9, "fatol": 1e-16}
    cuts = np.exp(minimize(lambda y: _exponential_cells(np.exp(y))[2], [1, 4], method="Nelder-Mead", options=options).x)
    q, mean, _ = _exponential_cells(cuts)
    crossings = np.diff(np.log(q / mean)) / np.diff(1 / mean)
    where = "an exponential's 3 cells, found by a direct search on (7)"
    yield _small("the best cuts are where λ_i = λ_j", np.abs(crossings / cuts - 1).max(), 1e-4, where)
    tiling, random = _tiling(), np.random.default_rng(0)
    shifts = [1e-3 * random.normal(size=tiling.theta.shape) for _ in range(3)]
    rises = [
        replace(tiling, theta=tiling.theta + side * shift).fit - tiling.fit for shift in shifts for side in (1, -1)
    ]
    yield Evidence(
        "moving the faces off (11) lengthens the code", min(rises) > 0, f"6 moves; the least rise is {min(rises):.1e}"
    )
    cells, points = plane_book(4, 19).cells, 5 * random.normal(size=(2000, 2))
    inside = np.array([(points @ cell.normals.T + cell.offsets >= 0).all(axis=1) for cell in cells])  # type: ignore[union-attr]
    wrong = int((inside.T != (tiling.levels(points).argmax(axis=1)[:, None] == np.arange(19))).any(axis=1).sum())
    yield Evidence("Remark 4: the hull's facets give the cells of (11)", not wrong, f"{wrong} of 2000 points misplaced")


def corollary_5() -> Iterator[Evidence]:
    tiling = _tiling()
    code = tiling.refitted  # so that continuity is not built in

    def message(cell: int, points: Array) -> Array:
        return np.log(code.q[cell]) + _log_density(points, code.theta[cell])

    jump = max(np.abs(message(f.first, f.points) - message(f.second, f.points)).max() for f in tiling.faces)
    yield _small("q(x) f(x | θ(x)) is continuous", jump, 1e-7, f"its logarithm across {len(tiling.faces)} faces")
    shortfall = max(
        (np.max([message(j, points[::7]) for j in range(len(code.q))], axis=0) - message(i, points[::7])).max()
        for i, (points, _) in enumerate(tiling.rules)
    )
    yield _small("it is the largest h(x) exp λ_i(x)", shortfall, 1e-7, "its logarithm inside the cells")


def _lemma_6_ratio(tiling: Tiling, face: Face, g: Array) -> float:
    """The right side of (14) over the left."""
    pair, r = [face.first, face.second], face.weights * tiling.density(face.points)
    delta = np.array([(g * r) @ (face.points - theta) for theta in tiling.theta[pair]])
    bound = ((g @ r) ** 2 + (delta**2).sum(axis=1)) @ (1 / tiling.q[pair]) / ((g * g) @ r)
    return float(bound / np.hypot(*np.subtract(*tiling.theta[pair])))


def lemma_6() -> Iterator[Evidence]:
    for regions in (7, 19):
        tiling = _tiling(4, regions)
        ratio = max(
            _lemma_6_ratio(tiling, face, g)
            for face in tiling.faces
            for g in (face.position**0, face.position, 1 - face.position, np.sin(np.pi * face.position))
        )
        shown = f"{regions} regions, {len(tiling.faces)} faces, 4 choices of g: right side ≤ {ratio:.3f} × left side"
        yield Evidence("(14) holds on every face", ratio <= 1, shown)


def _hexagonal(spacing: float) -> Tiling:
    angles = np.arange(6) * np.pi / 3
    theta = np.vstack([[0, 0], spacing * np.column_stack([np.cos(angles), np.sin(angles)])])
    cell = Tiling(np.ones(7), theta, lambda points: np.ones(len(points)), 3 * spacing)
    return replace(cell, q=np.full(7, area_rule(cell.polygons[0])[1].sum()))


def corollary_7() -> Iterator[Evidence]:
    d = sp.Symbol("d", positive=True)
    v = (sp.sqrt(3) / 2 * d**2) / (d / sp.sqrt(3))  # a hexagon's area over its side
    (least,) = sp.solve(d - (v - sp.sqrt(v**2 - 4)), d)
    lattice = _hexagonal(float(least))
    ratio = _lemma_6_ratio(lattice, lattice.faces[0], np.ones(len(lattice.faces[0].points)))
    shown = f"v = {v}, so (17) needs d ≥ {least}; there the two sides of (14) have the ratio {ratio:.12f}"
    yield Evidence("(17) bounds a hexagonal lattice's spacing d from below", abs(ratio - 1) < 1e-10, shown)

    def cost(spacing: float) -> float:  # of a cell under a flat marginal: −ln q, plus the mean of ‖x − θ‖²/2
        points, weights = area_rule(_hexagonal(spacing).polygons[0])
        return float(weights @ (points**2).sum(axis=1) / (2 * weights.sum()) - np.log(weights.sum()))

    best = minimize_scalar(cost, bounds=(1, 8), method="bounded").x
    tiling = _tiling(25, 91)
    central = [face for face in tiling.faces if np.hypot(*tiling.theta[[face.first, face.second]].T).max() < 6]
    spacings = [np.hypot(*(tiling.theta[face.first] - tiling.theta[face.second])) for face in central]
    shown = (
        f"the best lattice has d = {best:.4f}; under a wide prior a book has {min(spacings):.2f} to {max(spacings):.2f}"
    )
    yield Evidence("the optimal spacing obeys the bound", bool(min(best, *spacings) >= float(least)), shown)
    areas = [area_rule(polygon)[1].sum() for polygon in tiling.polygons]
    ratios = [
        sum(
            face.weights.sum() / areas[k] * (1 + ((face.points.mean(axis=0) - tiling.theta[k]) ** 2).sum())
            for k in (face.first, face.second)
        )
        / spacing
        for face, spacing in zip(central, spacings, strict=True)
    ]
    shown = f"{len(central)} central faces of that book: the bound is at most {max(ratios):.3f} of ‖θ_i − θ_j‖"
    yield Evidence("(16) holds where the marginal is nearly flat", bool(max(ratios) <= 1), shown)


CHECKS: dict[str, Check] = {
    "Lemma 1": lemma_1,
    "Theorem 3": theorem_3,
    "Theorem 4": theorem_4,
    "Corollary 5": corollary_5,
    "Lemma 6": lemma_6,
    "Corollary 7": corollary_7,
}
