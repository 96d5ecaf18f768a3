"""A costly log-density as Chebyshev tiles, each built when a point first falls in it."""

from collections.abc import Callable
from itertools import accumulate, pairwise, product

import numpy as np
from numpy.polynomial import chebyshev

from derive.codebooks.dual import Array

_ORDER, _WIDTH = 18, 1.5
_NODES = chebyshev.chebpts1(_ORDER)
_ANALYSIS = np.linalg.inv(chebyshev.chebvander(_NODES, _ORDER - 1))
_SPLIT = np.zeros(0)


class Table:
    """For a function of one or two variables that are of order one where the mass is."""

    def __init__(self, function: Callable[[Array], Array], noise: Callable[[Array], Array], size: int) -> None:
        """`noise` is the rounding error of the function's values."""
        self.function, self.noise, self.size = function, noise, size
        # Below `negligible` a tile is empty, and in the last 45 nats above it less accuracy will do.
        self.negligible, self.levels = (-200.0, 9) if size == 1 else (-75.0, 6)
        self.nodes = (np.array(list(product(_NODES, repeat=size))) + 1) / 2
        self.tiles: dict[tuple[float, ...], Array | None] = {}

    def _tile(self, level: int, index: Array) -> Array | None:
        if (key := (level, *index.tolist())) not in self.tiles:
            points = (self.nodes + index) * _WIDTH / 2**level
            values = self.function(points).reshape((_ORDER,) * self.size)
            top, tile, last = values.max(), _ANALYSIS @ values, level == self.levels - 1
            tile = tile @ _ANALYSIS.T if self.size == 2 else tile
            error = max(np.abs(tile[-2:]).max(), np.abs(tile[..., -2:]).max())
            allowed = 1e-13 * (10 + abs(top)) * np.exp(max(0, self.negligible + 45 - top) / 2.5)
            allowed += min(np.median(self.noise(points)), 0.1)
            empty = top < self.negligible or (last and not error < 1)
            self.tiles[key] = None if empty else tile if error < allowed or last else _SPLIT
        return self.tiles[key]

    def __call__(self, points: Array) -> Array:
        rows = np.flatnonzero(np.isfinite(points).all(axis=1))
        local, leaves = np.zeros(points.shape), list[tuple[Array, Array]]()
        for level in range(self.levels):
            if not len(rows):
                break
            index, local[rows] = np.divmod(points[rows] * (2**level / _WIDTH), 1)
            keys = index[:, 0] * 100_003 + index[:, -1]
            order, deeper = np.argsort(keys, kind="stable"), [rows[:0]]
            edges, rows = [0, *np.flatnonzero(np.diff(keys[order])) + 1, len(rows)], rows[order]
            for corner, (start, stop) in zip(index[order[edges[:-1]]], pairwise(edges), strict=True):
                if (tile := self._tile(level, corner)) is _SPLIT:
                    deeper.append(rows[start:stop])
                elif tile is not None:
                    leaves.append((rows[start:stop], tile))
            rows = np.concatenate(deeper)
        found = np.full(len(points), -np.inf)
        if leaves:
            rows = np.concatenate([group for group, _ in leaves])
            basis = chebyshev.chebvander(2 * local[rows].T - 1, _ORDER - 1)
            spans = pairwise(accumulate((len(group) for group, _ in leaves), initial=0))
            values = np.concatenate([basis[0, a:b] @ tile for (a, b), (_, tile) in zip(spans, leaves, strict=True)])
            found[rows] = np.einsum("ij,ij->i", values, basis[1]) if self.size == 2 else values
        return found
