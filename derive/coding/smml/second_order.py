"""What the Hessian says about a book: a minimum, a saddle, or too flat to tell."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import sympy as sp
from scipy.linalg import eigh

from derive.coding.smml.descent import State, cholesky
from derive.coding.smml.problem import Problem
from derive.evaluation.on_arrays import Array
from derive.symbolic.shared_parts import Differentiator, inner
from derive.symbolic.singularities import kinks

FLAT = 1e-9  # an eigenvalue of the scaled Hessian that cannot be told from zero


class Curvature(NamedTuple):
    """The least eigenvalue of the scaled Hessian, apart from the rotations that leave the problem unchanged."""

    least: float
    direction: Array
    correction: float  # the largest component of the full Newton step, where the Hessian allows one


def free_rotations(problem: Problem) -> list[Array]:
    """The matrices A for which s → s + εA(s − mean) provably changes neither the metric nor r.

    With a constant metric g and an antisymmetric W, θ moves by Wgθ + b, and A = gW. Every term of the change in the
    prior, and in the walls of its domain, must vanish.
    """
    geometry, weight, size = problem.geometry, problem.weight, problem.size
    if not problem.dual.flat or size == 1:
        return []
    theta, pairs = geometry.theta, list(combinations(range(size), 2))
    units = sp.eye(size)
    spins = [units[:, a] * units[b, :] - units[:, b] * units[a, :] for a, b in pairs]
    motions = [*(spin * geometry.metric * sp.Matrix(theta) for spin in spins), *(units[:, k] for k in range(size))]
    logarithms = {weight.logarithm(piece.given) for piece in weight.pieces}
    rows, differentiate = [], Differentiator()
    for kept in (*logarithms, *geometry.model.domain.positive, *kinks(weight.given)):
        slopes = [differentiate(kept, t) for t in theta]
        changes = [sp.expand(inner(motion, slopes)).as_coefficients_dict(*theta) for motion in motions]
        rows += [[change.get(term, 0) for change in changes] for term in set().union(*changes)]
    generators = np.array([geometry.metric * spin for spin in spins], float)
    turns = [np.tensordot(np.array(free[: len(spins)], float), generators, 1) for free in sp.Matrix(rows).nullspace()]
    return [turn / np.abs(turn).max() for turn in turns if turn.any()]


def curvature_of(state: State, rotations: list[Array], mean: Array) -> Curvature:
    hessian, root = state.hessian, np.sqrt(state.integrals.mass)[:, None]
    if rotations:
        moves = [(state.whitening @ ((state.sites.centre - mean) @ turn.T)[..., None])[..., 0] for turn in rotations]
        free = np.array([(np.column_stack([0 * root, move]) * root).ravel() for move in moves])
        _, sizes, directions = np.linalg.svd(free, full_matrices=False)
        directions = directions[sizes > 1e-7]
        hessian = hessian + directions.T @ directions
    values, vectors = eigh(hessian, subset_by_index=[0, 0])
    factor = cholesky(hessian)
    correction = np.inf if factor is None else float(np.abs(state.step(factor, state.residuals)).max())
    return Curvature(float(values[0]), vectors.reshape(state.residuals.shape), correction)
