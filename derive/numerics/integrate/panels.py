"""Many one-dimensional integrals at once, each by adaptive Gauss–Legendre panels."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from flint import arb
from numpy.polynomial import legendre

from derive.evaluation.balls import ZERO, Ball, Vector, widen
from derive.evaluation.on_arrays import Array
from derive.precision import working_bits

_DEPTH, _PANELS_PER_RANGE, _BLOCK = 26, 48, 1024


class PanelRule(NamedTuple):
    nodes: int
    tolerance: float


# AUDIT shares no node with FINE, so that their agreement is evidence.
ROUGH, FINE, AUDIT = PanelRule(10, 1e-6), PanelRule(16, 1e-12), PanelRule(23, 1e-13)
FINER, FINER_AUDIT = PanelRule(20, 1e-16), PanelRule(27, 1e-16)  # for where those two disagree


@lru_cache
def gauss(count: int) -> tuple[Array, Array]:
    """Nodes on (0, 1), and rows that give the integral and the last two Legendre coefficients."""
    with working_bits(80):  # NumPy vouches for its own rule only up to 100 nodes
        nodes, weights = np.array([arb.legendre_p_root(count, k, weight=True) for k in range(count)][::-1], float).T
    rows = [legendre.legval(nodes, [0] * k + [1]) * weights * (2 * k + 1) ** 0.5 / 2 for k in (0, count - 2, count - 1)]
    return (nodes + 1) / 2, np.array(rows)


def integrate_ranges(
    integrand: Callable[[Array, Array], Array],
    owner: Array,
    low: Array,
    high: Array,
    floor: Array,
    rule: PanelRule,
    rooted: bool = False,
) -> Array:
    """For each owner, the sum of the integrals over its ranges.

    integrand(owners, points) gets a row of points for each owner, and returns such an array for each component. The
    result has a row for each component. The tolerance is relative to the owner's largest integral, plus its `floor`.
    `rooted` removes square-root behaviour at the ends of ranges.
    """
    nodes, rows = gauss(rule.nodes)
    if not len(owner):
        return np.zeros((len(integrand(owner, np.zeros((0, len(nodes))))), len(floor)))
    totals, sizes, width = [], floor.copy(), high - low
    which, start, length = np.arange(len(owner)), np.zeros(len(owner)), np.ones(len(owner))
    for depth in range(_DEPTH):
        parts = []
        for block in range(0, len(which), _BLOCK):
            ranges, at = which[block : block + _BLOCK], slice(block, block + _BLOCK)
            share, scale = start[at, None] + length[at, None] * nodes, (width[ranges] * length[at])[:, None]
            if rooted:
                share, scale = np.sin(np.pi / 2 * share) ** 2, scale * np.pi / 2 * np.sin(np.pi * share)
            values = integrand(owner[ranges], low[ranges, None] + width[ranges, None] * share)
            parts.append(rows @ (values * scale).transpose(0, 2, 1))
        found, owners = np.concatenate(parts, axis=2), owner[which]
        size, tail = np.abs(found[:, 0]).max(axis=0), np.abs(found[:, 1:]).max(axis=(0, 1))
        # A Gauss rule is exact to twice the degree of the interpolant, so its error is about the tail squared.
        error = tail * np.minimum(1, tail / (size + 1e-300)) ** 0.7
        split = error > rule.tolerance * (sizes + np.bincount(owners, size, len(floor)))[owners]
        if depth == _DEPTH - 1:
            split[:] = False
        split &= np.bincount(which[split], minlength=len(owner))[which] <= _PANELS_PER_RANGE  # noise never settles
        totals.append([np.bincount(owners[~split], row[~split], len(floor)) for row in found[:, 0]])
        sizes += np.bincount(owners[~split], size[~split], len(floor))
        if not split.any():
            break
        which, length = np.tile(which[split], 2), np.tile(length[split] / 2, 2)
        start = np.concatenate([start[split], start[split] + length[: split.sum()]])
    return np.sum(totals, axis=0, dtype=float)


def one_panel(integrand: Callable[[Ball], Vector], start: Ball, end: Ball, nodes: int) -> list[Ball]:
    """On balls, for a short range. The radius is the difference from the rule with one node fewer."""
    sums = []
    for count in (nodes, nodes + 1):
        rule = [arb.legendre_p_root(count, k, weight=True) for k in range(count)]
        rows = [[w * value for value in integrand(start + (end - start) * (x + 1) / 2)] for x, w in rule]
        sums.append([sum(column, ZERO) * (end - start) / 2 for column in zip(*rows, strict=True)])
    return [widen(fine, fine - coarse) for coarse, fine in zip(*sums, strict=True)]
