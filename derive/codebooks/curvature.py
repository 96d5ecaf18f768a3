"""What the Hessian says about a book: a minimum, a saddle, or too flat to tell."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import sympy as sp
from scipy.linalg import eigh

from derive.algebra.dag import inner, symbols_in
from derive.algebra.walls import kinks
from derive.codebooks.arrays import Array
from derive.codebooks.descent import State, cholesky
from derive.codebooks.problem import Problem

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
    unknowns, turn = sp.symbols(f"c:{len(pairs) + size}", cls=sp.Dummy), sp.zeros(size)
    for (a, b), unknown in zip(pairs, unknowns, strict=False):
        turn[a, b], turn[b, a] = unknown, -unknown
    velocity = list(turn * geometry.metric * sp.Matrix(theta) + sp.Matrix(unknowns[len(pairs) :]))
    equations: list[sp.Expr] = []
    for kept in (
        *{piece.given for piece in weight.pieces},
        weight.tilt,
        *geometry.model.domain.positive,
        *kinks(weight.given),
    ):
        if symbols_in(kept):
            change = sp.expand(inner(velocity, [kept.diff(t) for t in theta]))
            equations += change.as_coefficients_dict(*theta).values()
    free = sp.linear_eq_to_matrix(equations, unknowns)[0].nullspace()
    turns = [np.array(geometry.metric * turn.xreplace(dict(zip(unknowns, c, strict=True))), float) for c in free]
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
