"""Each quantity is computed three times: once plainly, and twice with every rounding error exaggerated.

How far the trials lie apart shows how many digits a row keeps (Vignes's stochastic arithmetic).
An array of trials has the shape (trials, components, rows).
"""

from collections.abc import Sequence

import numpy as np
import sympy as sp

from derive.numerics.arrays import JITTER, Array, on_arrays

SEEDS = (0, 1, 2)
SPREAD = 2e-10  # trials this close, with errors 64 times too large, leave the plain one good to 1e-10


def jittered(exact: Array) -> Array:
    """The trials of given numbers, each of which may be the rounding of a decimal."""
    signs = np.random.default_rng(0).uniform(-1, 1, (len(SEEDS), len(exact), 1))
    signs[0] = 0
    return exact * (1 + signs * JITTER / 2)


class Trials:
    """Expressions as a function from the trials of their variables to their own."""

    def __init__(self, variables: Sequence[sp.Symbol], expressions: Sequence[sp.Expr]) -> None:
        self.functions = [on_arrays(variables, expressions, seed) for seed in SEEDS]

    def __call__(self, trials: Array) -> Array:
        return np.array([function(*trial) for function, trial in zip(self.functions, trials, strict=True)])


def agree(trials: Array, spread: float = SPREAD) -> Array:
    """For each component and row. False for NaN and infinities."""
    return (np.abs(trials[1:] - trials[0]) <= spread * np.abs(trials[0])).all(axis=0) & np.isfinite(trials[0])


def signs(trials: Array) -> Array:
    """Zero where the sign is not certain."""
    return np.where(agree(trials, 0.25), np.sign(trials[0]), 0)
