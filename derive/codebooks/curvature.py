"""What the Hessian says about a book: a minimum, a saddle, or too flat to tell."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from derive.codebooks.arrays import Array
from derive.codebooks.descent import State, cholesky
from derive.codebooks.starts import Starts

FLAT = 1e-9  # an eigenvalue of the scaled Hessian that cannot be told from zero


class Curvature(NamedTuple):
    """The least eigenvalue of the scaled Hessian, apart from the rotations that leave the problem unchanged."""

    least: float
    direction: Array
    correction: float  # the largest component of the full Newton step, where the Hessian allows one


def free_rotations(starts: Starts) -> list[Array]:
    """The matrices A for which s → s + εA(s − mean) changes neither the metric nor r."""
    size, mean = starts.size, starts.marginal.mean
    if not starts.dual.flat or size == 1:
        return []
    metric, basis = starts.sites(mean[None]).covariance[0], np.eye(size)
    turns = [
        metric @ (np.outer(basis[a], basis[b]) - np.outer(basis[b], basis[a])) for a, b in combinations(range(size), 2)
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
