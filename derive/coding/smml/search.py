"""The best book for a continuous statistic from several starts."""

from contextlib import suppress

import numpy as np

from derive.budget import Budget
from derive.coding.smml.cell_integrals import Gaussian, Slabs
from derive.coding.smml.descent import Descent, State
from derive.coding.smml.marginal import MarginalDensity
from derive.coding.smml.partition import Integrator, Sites
from derive.coding.smml.problem import Problem
from derive.coding.smml.record import GAIN
from derive.coding.smml.second_order import FLAT, Curvature, curvature_of, free_rotations
from derive.coding.smml.starts import Starts
from derive.errors import InvalidInput, PrecisionNotReached, option
from derive.laws.summed_statistic import SumDensity
from derive.numerics.integrate.panels import AUDIT, FINE, FINER, FINER_AUDIT, ROUGH
from derive.progress import progress

RESIDUAL = 1e-10
MAX_REGIONS = 400
WORK = 6e8  # a unit is about one evaluation of the marginal, a tenth of a microsecond
_COSTLY = WORK / 6
_MOST_WANTED = {True: {2: 400, 3: 150}, False: {1: 400, 2: 100}}  # by whether the marginal is Gaussian, and d
_LIGHT = 1e-5  # nats: a round that gains less has only added light cells
_SETTLED = ROUGH.tolerance / 10  # nats: a smaller difference between two starts may be the rough rule's error
_GOAL, _PLAIN_STEPS, _STEPS, _RETRIES = 1e-13, 6, 400, 3


class _Costly(Exception):
    """The starts so far will have to do."""


class BookSearch:
    def __init__(self, problem: Problem, law: SumDensity, seed: int, budget: Budget) -> None:
        self.dual, self.budget = problem.dual, budget
        self.marginal = MarginalDensity(problem, law, self.budget)
        covariance = self.marginal.gaussian_covariance() if problem.size > 1 else None
        self.integrator: Integrator = (
            Slabs(self.marginal) if covariance is None else Gaussian(self.marginal.mean, covariance, self.budget)
        )
        self._regrown: list[tuple[int, float]] = []  # sizes and lengths of books that lost cells and were given more
        self.notes: tuple[str, ...] = ()
        self.starts = Starts(self.marginal, seed, covariance)
        self._rotations = free_rotations(problem)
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

    def curvature(self, state: State) -> Curvature:
        return curvature_of(state, self._rotations, self.marginal.mean)

    def _tie(self, state: State) -> float:
        return (30 if self.rough is self.fine else 3) * self.rough.noise * state.magnitude

    def converged(self, state: State) -> State:
        """Bring every residual to the level of rounding, leaving saddle points and dropping dying cells."""
        if self.rough is not self.fine:
            state = self.fine.state(self.rough.newton(state, 1e-4, _STEPS)[0].sites)
        escapes = 0
        while True:
            state, settled = self.fine.newton(state, _GOAL * state.magnitude**0.5, _STEPS)
            if not settled and state.worst > RESIDUAL:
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
        count = 1 if regions == 1 or fewest else starts or self._default_starts
        self._regrown, mark = [], np.inf if starts else self.budget.spent + _COSTLY
        found = [self._explore(self.starts.start(regions, 0), regions, np.inf)]
        enough = self.budget.stopping_at(mark, _Costly())
        with progress(f"searching with {regions} regions", "starts") as advance, suppress(_Costly), enough:
            for number in range(1, count):
                rival = min(state.length for state in found)
                # Where few cells survive, a crowded start only wastes steps on the others.
                crowd = min(regions, max(len(state.sites) for state in found) * 3 // 2 + 2)
                found.append(self._explore(self.starts.start(crowd, number), regions, rival))
                advance(1)
        if len(found) < count:
            self.notes = (f"The search was costly, so it ended after {len(found)} of its {count} starts.",)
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

        solved: list[State] = []
        for state in sorted(tied, key=rank)[:4]:
            if solved and len(state.sites) <= len(solved[-1].sites):
                break
            solved = sorted([*solved, self.converged(state)], key=lambda state: len(state.sites))
        return solved[-1]

    def unlimited(self, starts: int | None) -> State:
        """Add regions until two rounds in a row gain less than GAIN, and keep the smallest book that is as short."""
        size, most = self.dual.size, _MOST_WANTED[self.integrator.exact][self.dual.size]
        if self.starts.wanted > most:
            raise InvalidInput(
                f"this problem needs about {self.starts.wanted:.0f} regions or more, and without {option('regions')} "
                f"the limit for its kind is {most}; give {option('regions')}"
            )
        regions = max(1, round(self.starts.volume / self.starts.cell_volume))
        books: list[State] = []
        idle = 0
        while idle < 2:
            if regions > MAX_REGIONS:
                raise InvalidInput(
                    f"this problem needs more than the limit of {MAX_REGIONS} regions; give {option('regions')}"
                )
            shortest = min(books, key=lambda state: state.length, default=None)
            # Once only light cells are being added, the earlier book is the best start and few others are needed.
            settled = len(books) > 1 and abs(books[-1].length - books[-2].length) < _LIGHT
            books.append(self.best(regions, starts, shortest, settled and (size == 3 or not self.integrator.exact)))
            idle = idle + 1 if shortest and books[-1].length > shortest.length - GAIN else 0
            if self.budget.spent > _COSTLY and len(books) > 5:
                _require_end_in_sight(books[-6:])
            regions += max(1, regions // (8 if size == 1 else 3))
        least = min(state.length for state in books)
        return next(state for state in books if state.length < least + GAIN)

    def tightened(self, state: State) -> State:
        """Go on with stricter rules for the search and for the audit."""
        self.fine, self.audit = (Descent(self.dual, self.integrator, rule) for rule in (FINER, FINER_AUDIT))
        return self.fine.newton(self.fine.state(state.sites), _GOAL * state.magnitude**0.5, 8)[0]


def _require_end_in_sight(books: list[State]) -> None:
    """Under a heavy tail the gains fall as a power of the number of regions, which says how many are needed."""
    gains, first, last = -np.diff([state.length for state in books]), len(books[1].sites), len(books[-1].sites)
    if gains.min() > GAIN and last > first:
        power = np.log(gains[0] / gains[-1]) / np.log(last / first)
        if gains[-1] / 2**power > GAIN:
            raise InvalidInput(
                f"at {last} regions a few more still gain {gains[-1]:.0e} nats, and twice as many would not bring "
                f"that below {GAIN:.0e}; give {option('regions')}"
            )
