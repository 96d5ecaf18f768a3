"""A costly log-density as Chebyshev tiles, each built when a point first falls in it."""

from collections.abc import Callable
from itertools import pairwise, product

import numpy as np
from numpy.polynomial import chebyshev

from derive.budget import Budget
from derive.evaluation.on_arrays import Array
from derive.failures import Unresolved

_ORDER, _WIDTH = 18, 1.5
_NODES = chebyshev.chebpts1(_ORDER)
_ANALYSIS = np.linalg.inv(chebyshev.chebvander(_NODES, _ORDER - 1))
_UNBUILT, _EMPTY = -1, 0
_MAX_PLACES = 2e7
_BLOCK = 4096  # points whose polynomials stay in the processor's cache


class ChebyshevTiles:
    """For a function of one or two variables that are of order one where the mass is, and −∞ outside a box."""

    def __init__(
        self,
        function: Callable[[Array], Array],
        noise: Callable[[Array], Array],
        box: Array,
        negligible: float,
        tiles: Budget,
    ) -> None:
        """`noise` is the function's rounding error. A tile below `negligible` is empty."""
        self.budget = tiles
        self.function, self.noise, self.size, self.negligible = function, noise, len(box), negligible
        self.nodes = (np.array(list(product(_NODES, repeat=self.size))) + 1) / 2
        # Tiles are halved until they are accurate. Positions are counted in the smallest tiles.
        self.widest = 256 if self.size == 1 else 32
        first, last = np.floor(box[:, 0] / _WIDTH), np.ceil(box[:, 1] / _WIDTH)
        self.origin, self.unit = first * _WIDTH, _WIDTH / self.widest
        shape = ((last - first) * self.widest).astype(int)
        if shape.prod() > _MAX_PLACES:
            raise Unresolved("the box is too large to tabulate")
        self.owners, self.spans = np.full(shape, _UNBUILT, np.int16), np.full(shape, self.widest, np.int16)
        self.tiles: list[tuple[Array, int, Array]] = [(first, 0, first)]  # the first stands for every empty one

    def _build(self, place: tuple[int, ...]) -> None:
        """Build the tile that holds this place, or else split it."""
        span = int(self.spans[place])
        corner = np.array(place) // span * span
        points = self.origin + (corner + self.nodes * span) * self.unit
        values = self.function(points).reshape((_ORDER,) * self.size)
        top, tile, area = values.max(), _ANALYSIS @ values, tuple(slice(k, k + span) for k in corner)
        tile = tile @ _ANALYSIS.T if self.size == 2 else tile
        error = max(np.abs(tile[-2:]).max(), np.abs(tile[..., -2:]).max())
        # In the last 45 nats above the cut, less accuracy will do.
        allowed = 1e-13 * (10 + abs(top)) * np.exp(max(0, self.negligible + 45 - top) / 2.5)
        if top < self.negligible or (span == 1 and not error < 1):
            self.owners[area] = _EMPTY
        elif span == 1 or error < allowed + min(np.median(self.noise(points)), 0.1):
            self.budget.spend(1)
            self.owners[area] = len(self.tiles)
            self.tiles.append((corner, span, tile))
            self._corners, self._widths = (np.array([entry[k] for entry in self.tiles], float).T for k in (0, 1))
        else:
            self.spans[area] = span // 2

    def __call__(self, points: Array) -> Array:
        scaled = (points.T - self.origin[:, None]) / self.unit
        inside = ((scaled >= 0) & (scaled < np.array(self.owners.shape)[:, None])).all(axis=0)
        places = np.where(inside, scaled, 0).astype(np.intp)
        flat = places[0] if self.size == 1 else places[0] * self.owners.shape[1] + places[1]
        while (owners := self.owners.take(flat) * inside).min(initial=_EMPTY) == _UNBUILT:
            missing = np.unique(flat[owners == _UNBUILT])
            while len(missing := missing[self.owners.take(missing) == _UNBUILT]):
                self._build(tuple(map(int, np.unravel_index(missing[0], self.owners.shape))))
        found, order = np.full(len(points), -np.inf), np.argsort(owners, kind="stable")
        for start in range(np.count_nonzero(owners == _EMPTY), len(order), _BLOCK):
            rows = order[start : start + _BLOCK]
            found[rows] = self._interpolated(owners[rows], scaled.take(rows, axis=1))
        return found

    def _interpolated(self, owners: Array, scaled: Array) -> Array:
        """For points sorted by tile."""
        local = 2 * (scaled - self._corners.take(owners, axis=1)) / self._widths.take(owners) - 1
        basis = np.moveaxis(chebyshev.chebvander(local, _ORDER - 1), -1, 1)
        values = np.empty(basis.shape[3 - self.size :])
        for a, b in pairwise([0, *(np.flatnonzero(owners[1:] != owners[:-1]) + 1).tolist(), len(owners)]):
            values[..., a:b] = self.tiles[owners[a]][2] @ basis[-1, :, a:b]
        return np.einsum("ij,ij->j", values, basis[0]) if self.size == 2 else values
