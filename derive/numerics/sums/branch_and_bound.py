"""Where the weight of a sum or an integral lies, by branch and bound, and a bound on all that lies elsewhere."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import count, pairwise

from flint import arb

from derive.evaluation.balls import INFINITY, ZERO, Ball, Vector
from derive.failures import Unresolved
from derive.numerics.sums.blocks import FLAT, Block, Bounds, Columns, OpenEnd, weighted

Piece = Block | OpenEnd
_Height = tuple[Ball | None, Ball]  # a point, or None for an open end, and a height
_MOST_BLOCKS = 10_000
_MOST_PEAKS = 64


class BranchAndBound:
    """A block is left out if its mass, and its moment of one power about the centre in each statistic, are each so
    many nats below those of some block that is kept. By Hölder's inequality that bounds every lower moment too.
    """

    def __init__(self, parts: Sequence[Columns], weights: Vector, power: int, nats: float, centred: bool) -> None:
        self.weights, self.power, self.nats = weights, power, nats
        self.kept: list[Piece] = []
        self.left_out = 0
        self.centre: Vector | None = None if centred else [ZERO] * (len(weights) - 1)
        self._seen: list[tuple[Ball, Vector]] = []  # the log-mass that an end of a kept block stands for, and its s
        self._floors = [-INFINITY] * len(weights)
        self._waiting: list[tuple[Ball, int, Piece, Bounds]] = []
        self._order = count()
        self._add([root for part in parts for root in part.roots])
        self._run()

    def _add(self, pieces: Sequence[Piece]) -> None:
        for piece in pieces:
            if (number := next(self._order)) > _MOST_BLOCKS:
                raise Unresolved("the terms vary too wildly to be bounded")
            bounds = piece.bounds(self.weights, self.power, self.nats)
            heapq.heappush(self._waiting, (-bounds.log_mass, -number, piece, bounds))

    def _run(self) -> None:
        while self._waiting:
            *_, piece, bounds = heapq.heappop(self._waiting)
            if bounds.log_mass < self._floors[0] and self._has_small_moments(bounds):
                self.left_out += 1
            elif isinstance(piece, Block) and bounds.plain:
                self._keep(piece)
            elif isinstance(piece, OpenEnd) and piece.is_plain(self.weights):
                self.kept.append(piece)
            else:
                self._add(piece.pieces)
        self._settle()

    def _keep(self, block: Block) -> None:
        self.kept.append(block)
        for end in block.ends[: 1 + (block.high > block.low)]:
            log_mass = (weighted(self.weights, end) + block.log_length.min(ZERO) - self.nats).mid()
            self._seen.append((log_mass, end[1:]))
            self._floors[0] = max(self._floors[0], log_mass)

    def _offsets(self, statistic: Vector) -> Iterator[Ball]:
        """Bounds on the logarithms of their powers. To a bit, from the exponent alone."""
        for value, centre in zip(statistic, self.centre or (), strict=True):
            mantissa, exponent = (value - centre).abs_upper().man_exp()
            yield arb(exponent + mantissa.bit_length()) * (0.6931471805599454 * self.power) if mantissa else -INFINITY

    def _settle(self) -> None:
        """The centre is fixed once all the mass is found, since moments about any other point would cancel."""
        if self.centre is None:
            self.centre = [value.mid() for value in max(self._seen, key=lambda pair: pair[0])[1]]
        for log_mass, statistic in self._seen if self.power else ():
            sizes = ((log_mass + offset).mid() for offset in self._offsets(statistic))
            self._floors[1:] = map(max, self._floors[1:], sizes)
        self._seen.clear()

    def _has_small_moments(self, bounds: Bounds) -> bool:
        self._settle()
        offsets = self._offsets(bounds.statistic) if self.power else ()
        return all(bounds.log_mass + offset <= floor for offset, floor in zip(offsets, self._floors[1:], strict=False))

    def error(self, index: Sequence[int]) -> Ball:
        """Of the total of one monomial in the statistic about its centre."""
        floors = [self._floors[0]] * (max(self.power, 1) - len(index)) + [self._floors[1 + axis] for axis in index]
        if not self.left_out or -INFINITY in floors:
            return ZERO
        return 2 * self.left_out * (sum(floors, ZERO) / len(floors)).exp()

    def cuts(self, island: Sequence[Piece]) -> list[Ball]:
        """For quadrature: at each peak and valley if there are several, and where the blocks show a narrow feature."""
        heights: list[_Height] = [(None, -INFINITY)]
        fineness: list[_Height] = []
        for piece in island:
            if isinstance(piece, Block):
                fineness.append((piece.low, -(piece.places[1] - piece.places[0]).log().mid()))
                for x, y, end in zip((piece.low, piece.high), piece.places, piece.ends, strict=True):
                    heights.append((x, (weighted(self.weights, end) + piece.columns.chart.place(y)[1].log()).mid()))
            else:
                fineness.append((None, ZERO))
                heights += [(None, INFINITY)] * (not piece.falls(self.weights))
        turns, narrow = _turns([*heights, heights[0]], FLAT), _turns(fineness, 2)[::2]
        if len(turns) + len(narrow) > 2 * _MOST_PEAKS:
            raise Unresolved("the terms have too many separate peaks")
        inner = {x for x in [*turns * (len(turns) > 1), *narrow] if x is not None}
        return sorted(inner - {island[0].low, island[-1].high})


def _turns(samples: Sequence[_Height], depth: float) -> list[Ball | None]:
    """The peaks that stand so far above both sides, and the valleys between them, in turn."""
    turns, side = [samples[0]], -1
    for x, height in samples[1:]:
        if height * side > turns[-1][1] * side:
            turns[-1] = x, height
        elif height * side + depth < turns[-1][1] * side:
            turns.append((x, height))
            side = -side
    return [x for x, _ in turns[1:-1]]


def islands(pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
    """Those that touch, in rising order."""
    for columns in dict.fromkeys(piece.columns for piece in pieces):
        own = sorted((p for p in pieces if p.columns is columns), key=lambda p: -INFINITY if p.low is None else p.low)
        island = own[:1]
        for before, piece in pairwise(own):
            if piece.low - before.high > columns.part.discrete:  # type: ignore[operator]
                yield island
                island = []
            island.append(piece)
        yield island
