"""Whether an integral converges at an end of one of its lines, where no exact series has said so."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from flint import arb

from derive.certainty import Certainty
from derive.evaluation.balls import Ball, Vector
from derive.failures import Diverges, Unresolved
from derive.numerics.integrate.line import ROUGH_BITS, Line
from derive.numerics.tails.rays import SHARES, Growth, growth_at_stations

Total: TypeAlias = Callable[[list[Line]], Vector]  # the integral along inner lines


def far_sizes(
    line: Line, side: int, reach: float, total: Total | None = None, shares: Sequence[float] = SHARES
) -> list[list[Ball]] | None:
    """Each log-component, per unit of log-distance, at doubling distances up to the reach.

    Without `total` the inner axes are in Laplace's approximation, which cannot tell a level tail from a falling one.
    """
    found = []
    for distance in (reach * share for share in shares):
        y = (side * arb(distance).exp() if line.linear else arb(side * distance)).mid()
        if (values := line.rough(y)) is None:
            return None
        if total and not line.innermost:
            lines, slope = line.inner(y)
            exact = [abs(value.mid()) * slope for value in total(lines)]
            values = [size if value < size / 64 else value for value, size in zip(exact, values, strict=True)]
        found.append([value.log() + distance * line.linear for value in values])
    return found


def require_no_blow_up(line: Line, total: Total) -> None:
    """A quick look at both ends, for an integrand that rises far above its peak."""
    for side in (-1, 1):
        for component, column in enumerate(zip(*far_sizes(line, side, line.reach / 4) or (), strict=True)):
            if column[-1] > column[-2] > line.estimate()[component].log():
                require_decay(line, side, total)


def require_decay(line: Line, side: int, total: Total) -> None:
    if line.converges(side):
        return
    distance, evaluator = line.reach + 8 * abs(float(line.peak.centre)) * (not line.linear), line.evaluator
    sizes = far_sizes(line, side, distance, total) or far_sizes(line, side, line.reach / 4)
    for component, column in enumerate(zip(*sizes or (), strict=True)):
        if not column[-1].is_finite():  # it has fallen to zero
            continue
        per_log = [size + math.log(share) for size, share in zip(column, SHARES, strict=True)]
        growth = growth_at_stations(per_log, evaluator.noise if line.innermost else 2.0**-ROUGH_BITS)
        if growth is Growth.FALLS:
            continue
        # Only a value that would show in the digits asked for is a witness of divergence.
        if (
            growth is not Growth.UNKNOWN
            and column[-1] > (line.estimate()[component] * evaluator.tolerances[line.level]).log()
        ):
            raise Diverges(line.towards(side), component, Certainty.CHECKED)
        raise Unresolved(f"cannot tell whether the integral converges as {line.towards(side)}")
