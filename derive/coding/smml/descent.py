"""Solving (5), (6) and (11) from one start: by damped Newton steps, or by the paper's iteration.

Newton minimises Σ q_i − ∫ r max λ_i over (log q, θ), which at its stationary points is I₁ − C + 1. Each θ_i moves
in units of its standard error and each cell is weighted by its mass, so light cells converge with the heavy ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csc_array
from scipy.sparse.linalg import splu

from derive.coding.smml.dual import Dual
from derive.coding.smml.partition import Integrals, Integrator, Sites
from derive.errors import PrecisionNotReached
from derive.evaluation.on_arrays import Array
from derive.numerics.integrate.panels import PanelRule
from derive.progress import progress

_LEAST_DAMPING, _LONGEST_STEP = 1e-10, 1.0
_COLLAPSE = 1e-4  # a cell whose mass and det Q have both shrunk to this share is collapsing onto the boundary
_BALANCED = 0.2  # a residual from which Newton's steps do better than the paper's
_FADING = 4  # steps for which an idle cell may shrink before a search gives it up
_PLAIN_STEP_LIMIT, _DENSE = 2_000_000, 64
Solve = Callable[[Array], Array]


def cholesky(matrix: Array, damping: float = 0.0) -> Solve | None:
    """A solver for matrix + damping, or None if that is not positive definite.

    Elimination without pivoting stays accurate however the masses are graded. Past a small size it is sparse,
    since a cell meets few others, and LAPACK's dense routine would start threads that cost more than they save.
    """
    matrix = matrix + damping * np.eye(len(matrix))
    if len(matrix) < _DENSE:
        factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True, clean=False)
        return None if failed else lambda right: lapack.dpotrs(factor, right)[0]
    try:
        factors = splu(csc_array(matrix), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:  # exactly singular
        return None
    return factors.solve if (factors.U.diagonal() > 0).all() and (factors.perm_r == factors.perm_c).all() else None


@dataclass(frozen=True)
class State:
    sites: Sites
    integrals: Integrals

    @cached_property
    def whitening(self) -> Array:
        """W with W Q Wᵀ = 1."""
        return np.linalg.inv(np.linalg.cholesky(self.sites.covariance))

    @cached_property
    def residuals(self) -> Array:
        """For each cell: ln(q/mass), then μ(θ) less the centre of mass, in standard deviations of the sum."""
        shift = (self.whitening @ self.integrals.shift[..., None])[..., 0]
        return np.column_stack([self.sites.log_q - np.log(self.integrals.mass), -shift])

    @cached_property
    def worst(self) -> float:
        return float(np.abs(self.residuals).max())

    @cached_property
    def bulk(self) -> Array:
        return np.column_stack([self.integrals.mass, np.linalg.det(self.sites.covariance)])

    @cached_property
    def _terms(self) -> Array:
        sites, (mass, shift, _) = self.sites, self.integrals
        return mass[:, None] * np.column_stack([sites.offset, sites.theta * (sites.centre + shift)])

    @cached_property
    def length(self) -> float:
        """I₁ − C by equation (8), with the coding probabilities scaled to sum to one."""
        return float(np.log(np.exp(self.sites.log_q).sum()) * self.integrals.mass.sum() - self._terms.sum())

    @cached_property
    def magnitude(self) -> float:
        return float(np.abs(self._terms).sum()) + 1

    @cached_property
    def hessian(self) -> Array:
        """The face integrals of Theorem 3, taken from the identity: the cells' own curvature, scaled to one."""
        assert self.integrals.faces is not None
        (pairs, origin, moments), (count, width) = self.integrals.faces, self.residuals.shape
        lift: Array = np.zeros((len(pairs), 2, width, width))
        whitening = self.whitening[pairs]
        lift[..., 0, 0], lift[..., 1:, 1:] = 1, whitening
        lift[..., 1:, 0] = (whitening @ (origin[:, None] - self.sites.centre[pairs])[..., None])[..., 0]
        lift *= (np.array([1, -1]) / np.sqrt(self.integrals.mass[pairs]))[..., None, None]
        lift = lift.reshape(len(pairs), 2 * width, width)
        index = (pairs[..., None] * width + np.arange(width)).reshape(len(pairs), 2 * width)
        flat, blocks = index[:, :, None] * count * width + index[:, None], lift @ moments @ lift.transpose(0, 2, 1)
        return np.eye(count * width) - np.bincount(flat.ravel(), blocks.ravel(), (count * width) ** 2).reshape(
            count * width, -1
        )

    @property
    def idle(self) -> Array:
        """Cells that save less than their q costs, so that the code would be shorter without them.

        Cell i saves at most its mass times λ_i − λ_j at its centre of mass, for any other j.
        """
        levels = (self.sites.centre + self.integrals.shift) @ self.sites.theta.T + self.sites.offset
        own = levels.diagonal().copy()
        np.fill_diagonal(levels, -np.inf)
        return np.asarray(own - levels.max(axis=1) < np.exp(self.residuals[:, 0]))

    def step(self, solve: Solve, residuals: Array) -> Array:
        root = np.sqrt(self.integrals.mass)[:, None]
        return -solve((residuals * root).ravel()).reshape(residuals.shape) / root


class Descent:
    def __init__(self, dual: Dual, integrator: Integrator, rule: PanelRule) -> None:
        self.dual, self.integrator, self.rule = dual, integrator, rule
        self.noise = 4e-16 if integrator.exact else rule.tolerance / 10

    def alive(self, integrals: Integrals) -> Array:
        return (integrals.mass > self.integrator.lightest) & np.isfinite(integrals.shift).all(axis=1)

    def state(self, sites: Sites, faces: bool = True) -> State:
        """Without the assertions whose cells are empty."""
        sites = sites[sites.usable]
        while len(sites):
            integrals = self.integrator(sites, self.rule, faces)
            if (alive := self.alive(integrals)).all():
                return State(sites, integrals)
            sites = sites[alive]
        raise PrecisionNotReached("the marginal cannot be integrated over the cells in double precision", 0)

    def plain_step(self, state: State, faces: bool = False) -> State:
        """Replace q and θ by the right sides of (5) and (6)."""
        sites, (mass, shift, _) = state.sites, state.integrals
        return self.state(Sites.at(self.dual, np.log(mass), self.dual.theta(sites.centre + shift, sites.theta)), faces)

    def settle(self, sites: Sites, steps: int) -> State:
        state = self.state(sites, faces=not steps)
        for left in reversed(range(steps)):
            if not left or (not self.integrator.exact and state.worst < _BALANCED):
                return self.plain_step(state, faces=True)
            state = self.plain_step(state)
        return state

    def fixed_point(self, sites: Sites, tolerance: float) -> tuple[State, int]:
        """Section 6: stop once no q and no coordinate of θ changes by more than the tolerance."""
        state = self.state(sites, faces=False)
        with progress("iterating", "steps") as advance:
            for step in range(1, _PLAIN_STEP_LIMIT + 1):
                before, state = state.sites, self.plain_step(state)
                advance(1)
                if len(before) == len(after := state.sites):
                    change = np.abs(np.exp(after.log_q) - np.exp(before.log_q)).max()
                    if max(change, np.abs(after.theta - before.theta).max()) <= tolerance:
                        return self.state(after), step
        raise PrecisionNotReached(f"the iteration did not reach the tolerance in {_PLAIN_STEP_LIMIT} steps")

    def moved(self, state: State, step: Array) -> State | None:
        """None if the step loses a cell."""
        theta = state.sites.theta + (step[:, None, 1:] @ state.whitening)[:, 0]
        sites = Sites.at(self.dual, state.sites.log_q + step[:, 0], theta)
        if not (self.dual.inside(theta) & sites.usable).all():
            return None
        integrals = self.integrator(sites, self.rule)
        return State(sites, integrals) if self.alive(integrals).all() else None

    def _improves(self, state: State, trial: State | None) -> bool:
        """The length cannot see light cells, so their residuals are watched as well."""
        if trial is None:
            return False
        leak = abs(state.integrals.mass.sum() - 1) + abs(trial.integrals.mass.sum() - 1)  # a measured error
        if trial.length > state.length + (self.noise + 2 * min(leak, 1e-9)) * state.magnitude:
            return False
        return trial.worst < max(0.3, state.worst)

    def newton(self, state: State, goal: float, steps: int, rival: float | None = None) -> tuple[State, bool]:
        """Descend until every residual is within the goal, and say whether that happened.

        With a `rival` length, only the length matters: stop once it has settled, or clearly will not beat the rival.
        """
        damping, peak, stalled, best = 0.03, state.bulk, 0, state
        least, fading = _LEAST_DAMPING, np.zeros(len(state.sites))
        for _ in range(steps):
            if state.worst <= goal:
                return state, True
            stalled = stalled + 1 if best.worst <= state.worst < 1000 * goal else 0
            best = state if state.worst < best.worst or len(state.sites) < len(best.sites) else best
            if stalled > 4:  # at the level of rounding
                return best, True
            while True:
                if (factor := cholesky(state.hessian, damping)) is not None:
                    step = state.step(factor, state.residuals)
                    if max(np.abs(step[:, 1:]).max(), np.abs(step[:, 0]).max() / 4) <= _LONGEST_STEP:
                        break
                damping *= 3
                if damping > 1e12:
                    raise PrecisionNotReached("the Hessian of the code length cannot be found in double precision", 0)
            if rival is not None and (state.worst < 0.05 or not self.integrator.bounded):
                gain = -(step * state.residuals).sum(axis=1) @ state.integrals.mass
                if gain < self.noise * 10 or (damping < 2e-3 and gain * 300 < state.length - rival):
                    return state, True
            before, trial = state.integrals.mass, self.moved(state, step)
            if trial is not None and not self._improves(state, trial):  # follow a curved valley back to its floor
                trial = self.moved(trial, state.step(factor, trial.residuals + damping * step).clip(-1, 1))
            if trial is not None and self._improves(state, trial):
                if state.worst / 2 < trial.worst < 1e-7 and np.abs(step).max() < 1e-3 and damping < 1e-7:
                    least = 10 * damping  # the step drifted along a free rotation, and did no good
                state, damping = trial, max(min(damping / 4, 10 * trial.worst), least)
            else:
                damping *= 6
            if damping > 1:  # a cell is far from balance, and may be dying
                state, damping = self.plain_step(self.plain_step(state), faces=True), 0.1
            if len(peak) == len(state.sites):
                dying = self.integrator.bounded & (state.bulk < _COLLAPSE * peak).all(axis=1)
                if rival is not None and not self.integrator.exact:
                    fading = (fading + (state.integrals.mass < 0.95 * before)) * state.idle
                    dying |= fading >= _FADING
                if dying.any() and not dying.all():
                    state, peak, fading = self.settle(state.sites[~dying], 1), peak[~dying], fading[~dying]
            if len(peak) == len(state.sites):
                peak = np.maximum(peak, state.bulk)
            else:
                peak, fading = state.bulk, np.zeros(len(state.sites))
        return state, state.worst <= goal
