"""Whether a risk is infinite, judged far out along paths of the data, which no simulation reaches.

The saddlepoint density √det g·exp(−N D(θ̂‖θ)) has the true density's order of growth there. Along a path
its logarithm, plus that of the loss, is fitted by a + b·y + c·ln y; the integral diverges unless that falls.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np
import sympy as sp
from flint import arb, arb_mat

from derive.data.support import Reading
from derive.geometry.means import Means
from derive.numerics.arrays import Array
from derive.numerics.balls import ZERO, Vector, dot, finite, log_size, square, to_rational
from derive.numerics.cells import Cell
from derive.numerics.interval import Interval
from derive.numerics.lambdify import across_holes, ball, lambdify
from derive.precision import working_bits
from derive.risks.truth import Truth
from derive.values.sample import Sample

STATIONS = (16.0, 32.0, 64.0)
_BITS, _MEAN_BITS = 2048, 400
_FLAT = 1e-3
_ALL_DIRECTIONS = 5  # dimensions


@dataclass(frozen=True)
class Path:
    """At each station: the MLE, its mean, and the log-density per unit of y as `volume` − N·`divergence`."""

    where: str
    theta: list[Vector]
    eta: Sequence[Vector]
    volume: Array
    divergence: Array
    unbounded: bool = False  # it runs along an axis with no bound, where a posterior narrows to a needle

    def log_density(self, n: int) -> Array:
        return self.volume - n * self.divergence

    def means(self) -> list[tuple[sp.Expr, ...]] | None:
        """None where they are too extreme to write down."""
        if any(abs(log_size(value)) > 1000 for eta in self.eta for value in eta if not value.contains(0)):
            return None
        with working_bits(_MEAN_BITS):
            return [tuple(sp.S.Zero if v.contains(0) else to_rational(+v.mid()) for v in eta) for eta in self.eta]


def growth(logarithms: Array) -> tuple[float, float]:
    """b and c of the fit."""
    first, second = np.diff(logarithms)
    if not (abs(first) < 1e9 and abs(second) < 1e12):
        return (math.inf if second > 0 else -math.inf), 0.0
    return (second - first) / STATIONS[0], (2 * first - second) / math.log(2)


def diverges(logarithms: Array) -> bool:
    """A logarithmic factor settles too slowly for the fit, and leaks a little into b."""
    slope, power = growth(logarithms)
    if np.diff(logarithms)[1] < -STATIONS[1] / 4:
        return False
    return bool(slope > -_FLAT - 0.02 * (power > 0.25) and (slope > _FLAT or power > -1.1))


class Paths:
    def __init__(self, means: Means, truth: Truth) -> None:
        self.means, self.geometry, self.truth = means, means.geometry, truth
        geometry = means.geometry
        self.jet = across_holes(lambdify(geometry.theta, [geometry.model.psi, *geometry.eta, *geometry.metric]))

    def _path(self, where: str, points: list[Vector], volumes: Sequence[arb], in_mean: bool) -> Path | None:
        size, true = self.geometry.size, [ball(x).mid() for x in self.truth.theta]
        true_psi, etas, logs = self.jet(*true)[0], [], []
        for point, volume in zip(points, volumes, strict=True):
            psi, *rest = self.jet(*point)
            root = arb_mat(square(rest[size:])).det().log() / 2
            divergence = dot([a - b for a, b in zip(point, true, strict=True)], rest[:size]) - psi + true_psi
            etas.append(rest[:size])
            logs.append([volume.log() + (-root if in_mean else root), divergence])
        if not all(finite(pair) and pair[0].rad() < 1e-6 for pair in logs):
            return None  # beyond even the exponents of Arb: the density falls off a cliff
        return Path(where, points, etas, *np.array([[float(value) for value in pair] for pair in logs]).T)

    def rays(self) -> list[Path]:
        """Along the axes and diagonals of the natural domain's logarithmic chart."""
        natural, size, found = self.geometry.model.natural, self.geometry.size, []
        with working_bits(_BITS):
            for cell, direction in product(natural.cells, directions(size)):
                true = dict(zip(natural.theta, map(ball, self.truth.theta), strict=True))
                origin = [
                    0.1 + 0.05 * k + self._place(cell, [true[a] for a in cell.axes[: k + 1]]) for k in range(size)
                ]
                placed = [cell.place([o + d * y for o, d in zip(origin, direction, strict=True)]) for y in STATIONS]
                points: list[Vector] = [[point[axis].mid() for axis in natural.theta] for point, _ in placed]
                where = " and ".join(cell.towards(k, side) for k, side in enumerate(direction) if side)
                free = sum(
                    bool(side) and ends == (None, None) for side, ends in zip(direction, cell.bounds, strict=True)
                )
                if path := self._path(f"the MLE has {where}", points, [volume for _, volume in placed], False):
                    found.append(replace(path, unbounded=free > 0))
        return sorted(found, key=lambda path: path.unbounded)

    @staticmethod
    def _place(cell: Cell, true: Vector) -> float:
        low, high, _ = cell.interval(true[:-1])
        y = Interval(low, high, (ZERO, arb(1))).locate(true[-1])
        return float(y) if y.is_finite() else 0.0

    def face(self, draws: Array) -> list[Path]:
        """Towards a face of the support, such as that of collinear observations, which no straight ray follows.

        The mean of a few observations lies on the boundary. The path counts only if such means fill a hypersurface.
        """
        reading, size, path = Reading(self.geometry.model, None), self.geometry.size, None
        free = len(reading.x) - (reading.total is not None)
        if free == 1 or size <= free:
            return []
        with working_bits(_BITS):
            statistics = [lambdify(reading.x, reading.statistic)(*map(arb, x.tolist())) for x in draws.T[:size]]
            centre = [ball(value) for value in self.truth.of(self.geometry, self.geometry.eta)]
            for count in range(1, size + 1):
                edge = [sum(column[:count], ZERO) / count for column in zip(*statistics, strict=True)]
                shares = [arb(-y).exp() for y in STATIONS]
                points = [
                    self._mle([e + share * (c - e) for e, c in zip(edge, centre, strict=True)]) for share in shares
                ]
                nearer = self._path(f"the data close in on {count} points' span", points, shares, True)
                if nearer is None or not np.diff(nearer.divergence)[1] > 1:
                    break
                path = nearer if count * (free + 1) >= size else None
        return [path] if path else []

    def _mle(self, eta: Vector) -> Vector:
        with working_bits(_MEAN_BITS):
            sample = Sample(self.means, sp.S.One, tuple(to_rational(+value.mid()) for value in eta))
        with working_bits(64):
            return [x.mid() for x in self.means.refine(sample.mean, sample.located.theta, _MEAN_BITS)]

    def at_mle(self, path: Path, functions: Sequence[sp.Expr]) -> list[Vector]:
        with working_bits(_BITS):
            return [across_holes(lambdify(self.geometry.theta, functions))(*point) for point in path.theta]


def directions(size: int) -> Iterator[tuple[int, ...]]:
    if size <= _ALL_DIRECTIONS:
        return filter(any, product((-1, 0, 1), repeat=size))
    units = [tuple(int(i == k) for i in range(size)) for k in range(size)]
    plain = [*units, (1,) * size, *(tuple(1 - u for u in unit) for unit in units)]
    pairs = [tuple(map(sum, zip(a, b, strict=True))) for a, b in combinations(units, 2)]
    return (tuple(side * d for d in direction) for direction in [*plain, *pairs] for side in (1, -1))
