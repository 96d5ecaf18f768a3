"""The best book for a continuous statistic from several starts, and what its Hessian says about it."""

from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from derive.codebooks.budget import LIMIT, Budget
from derive.codebooks.descent import Descent, State, cholesky
from derive.codebooks.dual import Array, Columns
from derive.codebooks.gaussian import Gaussian
from derive.codebooks.law import Density
from derive.codebooks.marginal import MarginalDensity
from derive.codebooks.panels import AUDIT, FINE, FINER, FINER_AUDIT, ROUGH, integrate_polytopes
from derive.codebooks.partition import Integrator, Sites
from derive.codebooks.problem import Problem
from derive.codebooks.record import GAIN
from derive.codebooks.slabs import Slabs
from derive.codebooks.starts import Starts
from derive.errors import InvalidInput, PrecisionNotReached
from derive.progress import progress

RESIDUAL = 1e-10
FLAT = 1e-9  # an eigenvalue of the scaled Hessian that cannot be told from zero
MAX_REGIONS = 400
_PATIENCE = LIMIT / 8
_MOST_WANTED = {True: {2: 400, 3: 150}, False: {1: 400, 2: 100, 3: 0}}  # by whether the marginal is Gaussian, and d
_LIGHT = 1e-5  # nats: a round that gains less has only added light cells
_SETTLED = ROUGH.tolerance  # nats: how far from its minimum the rough rule may leave a start
_GOAL, _PLAIN_STEPS, _STEPS, _RETRIES = 1e-13, 6, 400, 3


class Curvature(NamedTuple):
    """The least eigenvalue of the scaled Hessian, apart from the rotations that leave the problem unchanged."""

    least: float
    direction: Array
    correction: float  # the largest component of the full Newton step, where the Hessian allows one


class Search:
    def __init__(self, problem: Problem, law: Density, seed: int) -> None:
        self.dual, self.budget = problem.dual, Budget()
        self.marginal = MarginalDensity(problem, law, self.budget)
        covariance = self.marginal.gaussian_covariance() if problem.size > 1 else None
        self.integrator: Integrator = (
            Slabs(self.marginal) if covariance is None else Gaussian(self.marginal.mean, covariance, self.budget)
        )
        self._regrown: list[tuple[int, float]] = []  # sizes and lengths of books that lost cells and were given more
        self.notes: tuple[str, ...] = ()
        self.starts = Starts(self.marginal, seed, covariance)
        self.fine, self.audit = Descent(self.dual, self.integrator, FINE), Descent(self.dual, self.integrator, AUDIT)
        self.rough = (
            self.fine if self.integrator.exact or problem.size == 1 else Descent(self.dual, self.integrator, ROUGH)
        )

    @property
    def _default_starts(self) -> int:
        if self.integrator.exact and self.dual.size == 3:
            return 20
        return 12 if self.rough is self.fine else 6 if self.dual.size == 2 else 3

    def _explore(self, sites: Sites, regions: int, rival: float) -> State:
        """Descend until the length has settled. Lost cells are put back elsewhere, for as long as that helps."""
        state = self.rough.newton(self.rough.settle(sites, _PLAIN_STEPS), 1e-6, _STEPS // 3, rival)[0]
        tie = self._tie(state)
        if sum(kept == len(state.sites) and abs(length - state.length) < tie for kept, length in self._regrown) > 1:
            return state
        self._regrown.append((len(state.sites), state.length))
        avoid, failures = np.zeros((0, self.dual.size)), 0
        while len(state.sites) < regions and state.length < rival + 1e-3 and failures < _RETRIES:
            target = min(regions, len(state.sites) + max(2, len(state.sites) // 2))
            grown = self.starts.grown(state.sites, target, avoid, 1.5**failures)  # tail cells need more room
            if len(grown) == len(state.sites):
                break
            again = self.rough.newton(self.rough.settle(grown, _PLAIN_STEPS), 1e-6, _STEPS // 3, rival)[0]
            if len(again.sites) <= len(state.sites) or again.length > state.length + self._tie(state):
                avoid, failures = np.vstack([avoid, grown.centre[len(state.sites) :]]), failures + 1
            if again.length < state.length + self._tie(state):
                state = again
        return state

    def _tie(self, state: State) -> float:
        return (30 if self.rough is self.fine else 3) * self.rough.noise * state.magnitude

    def polish(self, state: State) -> State:
        """Bring every residual to the level of rounding, leaving saddle points and dropping dying cells."""
        if self.rough is not self.fine:
            state = self.fine.state(self.rough.newton(state, 1e-4, _STEPS)[0].sites)
        escapes = 0
        while True:
            state, converged = self.fine.newton(state, _GOAL * state.magnitude**0.5, _STEPS)
            if not converged and state.worst > RESIDUAL:
                unsettled = np.abs(state.residuals).max(axis=1) > state.worst / 10
                lightest = np.where(unsettled, state.integrals.mass, np.inf).argmin()
                if state.integrals.mass[lightest] > 1e-6:
                    if state.worst < 1e-7:  # the rule's own noise, which stricter rules may remove
                        return state
                    raise PrecisionNotReached(f"Newton's method stalled with a residual of {state.worst:.1e}")
                state = self.fine.settle(state.sites[np.arange(len(state.sites)) != lightest], 2)
                continue
            curvature = self.curvature(state)
            if curvature.least > -FLAT or escapes == 4:
                return state
            step, escapes = curvature.direction / np.sqrt(state.integrals.mass)[:, None], escapes + 1
            state = self.fine.moved(state, 0.2 * step / np.abs(step).max()) or state

    def best(self, regions: int, starts: int | None, earlier: State | None = None, fewest: bool = False) -> State:
        """Without a number of `starts`, a costly search makes do with fewer than the default."""
        found: list[State] = []
        count = 1 if regions == 1 else starts or self._default_starts
        count, self._regrown, before = 1 if fewest else count, [], self.budget.spent
        with progress(f"searching with {regions} regions", "starts") as advance:
            for number in range(count):
                if not starts and self.budget.spent - before > _PATIENCE:
                    self.notes = (f"The search was costly, so it ended after {number} of its {count} starts.",)
                    break
                rival = min((state.length for state in found), default=np.inf)
                found.append(self._explore(self.starts.start(regions, number), regions, rival))
                advance(1)
        if earlier:
            rival = min(state.length for state in found)
            found.append(self._explore(self.starts.grown(earlier.sites, regions), regions, rival))
        return self._chosen(found)

    def _chosen(self, found: list[State]) -> State:
        """Lengths that tie differ in their light cells alone: take the first such book that keeps all its regions."""
        shortest = min(found, key=lambda state: state.length)
        tied = [state for state in found if state.length <= shortest.length + self._tie(shortest)]

        def rank(state: State) -> tuple[int, bool, float]:
            least = min(other.length for other in tied if len(other.sites) == len(state.sites))
            return -len(state.sites), state.length > least + _SETTLED, -state.integrals.mass.min()

        polished: list[State] = []
        for state in sorted(tied, key=rank)[:4]:
            if polished and len(state.sites) <= len(polished[-1].sites):
                break
            polished = sorted([*polished, self.polish(state)], key=lambda state: len(state.sites))
        return polished[-1]

    def unlimited(self, starts: int | None) -> State:
        """Add regions until two rounds in a row gain less than GAIN, and keep the smallest book that is as short."""
        size, most = self.dual.size, _MOST_WANTED[self.integrator.exact][self.dual.size]
        if not most:
            raise InvalidInput("in 3 dimensions only a Gaussian marginal can do without regions=; give it")
        if self.starts.wanted > most:
            raise InvalidInput(
                f"this problem needs about {self.starts.wanted:.0f} regions or more, and without regions= "
                f"the limit for its kind is {most}; give regions="
            )
        regions = max(1, round(self.starts.volume / self.starts.cell_volume))
        books: list[State] = []
        idle = 0
        while idle < 2:
            if regions > MAX_REGIONS:
                raise InvalidInput(f"this problem needs more than the limit of {MAX_REGIONS} regions; give regions=")
            shortest = min(books, key=lambda state: state.length, default=None)
            # Once only light cells are being added, the earlier book is the best start and few others are needed.
            settled = len(books) > 1 and abs(books[-1].length - books[-2].length) < _LIGHT
            books.append(self.best(regions, starts, shortest, settled and (size == 3 or not self.integrator.exact)))
            idle = idle + 1 if shortest and books[-1].length > shortest.length - GAIN else 0
            regions += max(1, regions // (8 if size == 1 else 3))
        least = min(state.length for state in books)
        return next(state for state in books if state.length < least + GAIN)

    def tightened(self, state: State) -> State:
        """Go on with stricter rules for the search and for the audit."""
        self.fine, self.audit = (Descent(self.dual, self.integrator, rule) for rule in (FINER, FINER_AUDIT))
        return self.fine.newton(self.fine.state(state.sites), _GOAL * state.magnitude**0.5, 8)[0]

    @cached_property
    def _rotations(self) -> list[Array]:
        """The matrices A for which s → s + εA(s − mean) changes neither the metric nor r."""
        size, starts, mean = self.dual.size, self.starts, self.marginal.mean
        if not self.dual.flat or size == 1:
            return []
        metric, basis = starts.sites(mean[None]).covariance[0], np.eye(size)
        turns = [
            metric @ (np.outer(basis[a], basis[b]) - np.outer(basis[b], basis[a]))
            for a, b in combinations(range(size), 2)
        ]
        turns = [turn / np.abs(turn).max() for turn in turns]
        points = starts.points[np.random.default_rng(0).choice(len(starts.mass), 60, p=starts.mass)]
        slopes = [
            (
                starts.sites(points + 1e-4 * (points - mean) @ turn.T).log_q
                - starts.sites(points - 1e-4 * (points - mean) @ turn.T).log_q
            )
            / 2e-4
            for turn in turns
        ]
        _, sizes, mixtures = np.linalg.svd(np.nan_to_num(np.array(slopes).T), full_matrices=False)
        return [np.tensordot(mixture, turns, 1) for mixture in mixtures[sizes < 1e-6]]

    def curvature(self, state: State) -> Curvature:
        hessian, root = state.hessian, np.sqrt(state.integrals.mass)[:, None]
        if self._rotations:
            moves = [
                (state.whitening @ ((state.sites.centre - self.marginal.mean) @ turn.T)[..., None])[..., 0]
                for turn in self._rotations
            ]
            free = np.array([(np.column_stack([0 * root, move]) * root).ravel() for move in moves])
            _, sizes, directions = np.linalg.svd(free, full_matrices=False)
            directions = directions[sizes > 1e-7]
            hessian = hessian + directions.T @ directions
        values, vectors = eigh(hessian, subset_by_index=[0, 0])
        factor = cholesky(hessian)
        correction = np.inf if factor is None else float(np.abs(state.step(factor, state.residuals)).max())
        return Curvature(float(values[0]), vectors.reshape(state.residuals.shape), correction)

    def constants(self) -> tuple[float, float]:
        """C = −∫ r ln h and I₀ = −∫ r ln r, each checked by a second rule."""
        marginal, size = self.marginal, self.dual.size
        if (covariance := self.starts.covariance) is not None:  # both logarithms are quadratic
            spread = np.linalg.cholesky(covariance).T * size**0.5
            points = marginal.mean + np.vstack([spread, -spread])
            entropy = (np.linalg.slogdet(2 * np.pi * covariance)[1] + size) / 2
            if marginal.problem.dual.flat:
                return -float(marginal.log_carrier(list(points[:, marginal.order].T)).mean()), float(entropy)

        def integrand(owner: Array, points: Columns, mapped: Columns) -> Array:
            (gaps, log_volume), height = marginal.gaps(mapped), marginal.log_on_chart(mapped)
            logs = np.array(np.broadcast_arrays(marginal.log_carrier(gaps), height - log_volume, -1))
            return np.nan_to_num(-logs * np.exp(height), posinf=0, neginf=0)

        whole = np.zeros((1, size, size)), np.ones((1, size))
        first, second = (
            integrate_polytopes(integrand, *whole, marginal, np.ones(1), rule)[0] for rule in (FINE, AUDIT)
        )
        if not abs(second[2] - 1) < RESIDUAL:
            raise PrecisionNotReached(
                f"the marginal's mass comes out as 1 {second[2] - 1:+.1e} in double precision; "
                "n may be too large, the data too far from zero, or the prior too spiky",
                0,
            )
        if not (np.abs(first - second) < 1e-10 * (1 + np.abs(second))).all():
            raise PrecisionNotReached("the entropy of the marginal cannot be found in double precision", 0)
        return float(second[0]), float(second[1])
