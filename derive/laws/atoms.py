"""The likely values of one observation that is made of whole numbers, with their probabilities."""

import heapq
import math
from collections import deque
from dataclasses import dataclass
from itertools import combinations, islice, product
from operator import add

import numpy as np
import sympy as sp
from flint import arb

from derive.errors import InvalidInput
from derive.evaluation.balls import ONE
from derive.evaluation.on_arrays import Array
from derive.evaluation.on_balls import across_holes, ball, lambdify
from derive.geometry.geometry import Geometry
from derive.laws.true_parameter import TrueParameter
from derive.precision import bits_for, working_bits

LEAST, DEEPEST = 1e-45, 1e-300  # the probabilities left out: at first, and if a loss has weight beyond them
_MIN_POINTS, _MAX_POINTS = 3000, 40_000
_SLACK = 1e-9  # for a constant of ψ or the carrier that was typed in decimals


@dataclass(frozen=True)
class Atoms:
    """Observations, their statistics as (d, points), and their probabilities, which may underflow to 0."""

    points: list[tuple[int, ...]]
    statistics: Array
    probabilities: Array
    least: float
    complete: bool  # what is not listed has a probability below `least` in all
    exhausted: bool  # and nothing is left beside the listed points
    corners: list[tuple[int, ...]]  # each has a positive chance of being all N observations, however small


def enumerate_atoms(geometry: Geometry, truth: TrueParameter, least: float = LEAST) -> Atoms | None:
    """A walk over the support, likeliest points first. None unless observations are whole numbers.

    ψ says how much probability is still missing. Until none is, the walk goes on through valleys and gaps.
    """
    observation = geometry.model.observation
    if observation is None or observation.integer != observation.x or not geometry.model.has_density:
        return None
    x, log_density = observation.x, truth.log_density(geometry, normalised=False)
    supported = lambdify(x, [sp.Piecewise((1, sp.And(*observation.conditions)), (0, True))])
    function = lambdify(x, [log_density, *observation.statistic])
    units = list(np.eye(len(x), dtype=int))
    moves = [
        (sign * move).tolist() for move in [*units, *(a - b for a, b in combinations(units, 2))] for sign in (1, -1)
    ]
    named = sorted({0, 1, *(int(k) for condition in observation.conditions for k in condition.atoms(sp.Integer))})
    seen: set[tuple[int, ...]] = set()
    met: dict[tuple[int, ...], list[float]] = {}  # the statistic of each point of the support
    heap: list[tuple[float, int, tuple[int, ...], arb]] = []
    gaps, floor = deque[tuple[int, ...]](), -math.log(least)

    def visit(point: tuple[int, ...]) -> None:
        if point not in seen:
            seen.add(point)
            if supported(*map(arb, point))[0] > 0 and (values := function(*map(arb, point)))[0].is_finite():
                met[point] = [float(value) for value in values[1:]]
                heapq.heappush(heap, (min(float(psi - values[0]), floor), len(seen), point, (values[0] - psi).exp()))
            else:
                gaps.append(point)

    found, missing = dict[tuple[int, ...], float](), ONE
    with working_bits(bits_for(40 - math.log10(least))):
        (psi,) = across_holes(lambdify(geometry.theta, [geometry.model.psi]))(*map(ball, truth.theta))
        for point in islice(product([*named, named[-1] + 1], repeat=len(x)), _MAX_POINTS):
            visit(point)
        for step in range(_MAX_POINTS):
            if not missing > least and (not heap or (step > _MIN_POINTS and heap[0][0] == floor)):
                break
            if heap and not (missing > least and heap[0][0] == floor and gaps and step % 2):
                *_, point, chance = heapq.heappop(heap)
                found[point], missing = float(chance), missing - chance
            else:
                point = gaps.popleft()
            for move in moves:
                visit(tuple(map(add, point, move)))
    if not found or missing < -_SLACK or (not heap and missing > _SLACK):
        raise InvalidInput(
            f"the probabilities sum to {1 - float(missing):.6g}, not 1: the carrier or the support does not fit psi, "
            "or the support has a gap too wide to cross"
        )
    points, every = list(met), np.array(list(met.values())).T
    extreme = dict.fromkeys([every.sum(axis=0).argmin(), *every.argmin(axis=1), *every.argmax(axis=1)])
    statistics, complete = np.array([met[point] for point in found]).T, not missing > least
    chances, corners = np.array(list(found.values())), [points[k] for k in extreme]
    return Atoms(list(found), statistics, chances, least, complete, complete and not heap, corners)
