"""The rule of the tuned integrator, on a line that is already centred and scaled.

It is the trapezoid rule after y = centre + spread·sinh(u), which converges geometrically for analytic integrands
(Takahasi and Mori 1974; Trefethen and Weideman 2014).
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from flint import arb

from derive.evaluation.balls import ZERO, Ball, Vector, log_size


class Centred(NamedTuple):
    """A vector integrand in u, and the absolute error allowed in each component."""

    row: Callable[[Ball], Vector]  # quick, but its balls may be too wide
    sharp_row: Callable[[Ball], Vector]
    allowed: list[Ball]


class March:
    """The rows at u = (k + offset)·step on one side of the centre, out to where they are negligible."""

    def __init__(self, integrand: Centred, step: float, offset: float, side: int) -> None:
        self.integrand, self.step, self.side, self.start = integrand, step, side, min(side, 0) + offset
        self.rows: list[Vector] = []
        self.reached, self._quiet, self._last = 0.0, 0, list[Ball]()
        self._small = [limit / 1024 for limit in integrand.allowed]

    def run(self, least: float, most: float) -> bool:
        """Go on to at least one distance. False if the rows still matter at the other."""
        row, small, rows, h = self.integrand.row, self._small, self.rows, arb(self.step)
        while self._quiet < 2 or self.reached < least:
            k = self.start + self.side * len(rows)
            if (distance := abs(k * self.step)) > most:
                return False
            values = row(h * k)
            if values[0] > small[0]:
                self._quiet, self._last = 0, []
            else:
                if not (negligible := _below(values, small)):
                    values = self.integrand.sharp_row(h * k)
                    negligible = _below(values, small)
                # A small term that still grows may yet matter, as where an observable outruns the density.
                sizes = [abs(value.mid()) for value in values]
                falling = negligible and (not self._last or _below(sizes, self._last))
                self._quiet, self._last = self._quiet + 1 if falling else 0, sizes
            rows.append(values)
            self.reached = distance
        return True


class Approximation(NamedTuple):
    values: list[Ball]
    gaps: list[Ball]  # from the rule of twice the step
    step: float
    nodes: int


def _below(values: Vector, limits: Vector) -> bool:
    return all(abs(value) <= limit for value, limit in zip(values, limits, strict=True))


def total(integrand: Centred, rows: list[Vector], nodes: Callable[[int], Ball], h: Ball) -> list[Ball]:
    """The sum of the rows, after computing again those that rounding has spoiled."""
    sums = [sum(column, ZERO) for column in zip(*rows, strict=True)]
    if all(total.rad() * h * 4 <= limit for total, limit in zip(sums, integrand.allowed, strict=True)):
        return sums
    limits = [limit / 64 for limit in integrand.allowed]
    rows = [r if _below([v.rad() for v in r], limits) else integrand.sharp_row(nodes(k)) for k, r in enumerate(rows)]
    return [sum(column, ZERO) for column in zip(*rows, strict=True)]


def loosened(integrand: Centred, marches: Sequence[March], tolerance: Ball) -> Centred:
    """An observable may weigh far more away from the peak than at it; its allowance grows to match."""
    columns = zip(*(row for march in marches for row in march.rows), strict=True)
    sizes = [sum(map(abs, column), ZERO) * marches[0].step * tolerance for column in columns]
    pairs = zip(sizes, integrand.allowed, strict=True)
    return integrand._replace(allowed=[size.abs_lower().mid() if size > 4 * limit else limit for size, limit in pairs])


def halvings(integrand: Centred, left: March, right: March) -> Iterator[Approximation]:
    """The rule on the nodes of two marches, and then on each halving of the step, which reuses every node."""
    rows, step, first = [*reversed(left.rows), *right.rows], right.step, -len(left.rows)
    h, count = arb(step), len(rows)
    origin = h * (first + right.start)
    coarse = total(integrand, rows[::2], lambda k: origin + h * (2 * k), h)
    added = total(integrand, rows[1::2], lambda k: origin + h * (2 * k + 1), h)
    while True:
        sums = [a + b for a, b in zip(coarse, added, strict=True)]
        gaps = [abs((a - b).mid()) * h for a, b in zip(coarse, added, strict=True)]
        yield Approximation([value * h for value in sums], gaps, step, count)
        coarse, h, step = sums, h / 2, step / 2

        def node(k: int, h: Ball = h) -> Ball:
            return origin + h * (2 * k + 1)

        added = total(integrand, _from_the_middle(integrand.row, node, count - 1, -first), node, h)
        count, first = 2 * count - 1, 2 * first


def digits_above(values: Vector, limits: Vector) -> float:
    """By how many digits the worst component exceeds its limit."""
    return max(log_size(value / limit) for value, limit in zip(values, limits, strict=True) if limit > 0) / math.log(10)


def _from_the_middle(
    row: Callable[[Ball], Vector], node: Callable[[int], Ball], count: int, middle: int
) -> list[Vector]:
    """In the order of the march, so that inner lines can start from their neighbours."""
    right = [row(node(k)) for k in range(middle, count)]
    return [*reversed([row(node(k)) for k in reversed(range(middle))]), *right]
