"""Finding the peak of a log-density on a line, and its width, at any scale and without derivatives."""

import math
from bisect import insort
from collections.abc import Callable
from typing import NamedTuple

from flint import arb

from derive.evaluation.balls import Ball
from derive.failures import Unresolved

_LEAST_DROP, _MOST_DROP = 0.3, 6.0  # nats below the top, between which a point measures the width
_MAX_STEPS = 3000
ABYSS = -1e300  # a height below this need not be accurate, so no peak can be located down there
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_BOTTOM = arb.neg_inf()


class Peak(NamedTuple):
    centre: Ball
    width: Ball
    height: Ball
    flanks: tuple[Ball, Ball]  # where it has clearly begun to fall

    def log_area(self) -> Ball:
        """Laplace's approximation."""
        return self.height + (self.width * _ROOT_TWO_PI).log()


class NoPeak(Exception):
    """The density does not fall on this side."""

    def __init__(self, side: int) -> None:
        self.side = side


def find_peak(height: Callable[[Ball], Ball | None], guess: Ball, width: Ball, reach: Ball) -> Peak:
    """Climb from the guess. `height` returns an exact number, or None where it cannot be evaluated."""
    points: list[tuple[Ball, Ball]] = []

    def visit(y: Ball) -> None:
        y = y.mid()
        value = height(y)
        insort(points, (y, _BOTTOM if value is None else value), key=lambda point: point[0])

    for y in (guess, guess - width * 1.5, guess + width * 1.5):
        visit(y)
    for step in range(_MAX_STEPS):
        best = max(range(len(points)), key=lambda k: points[k][1])
        middle, top = points[best]
        if not top.is_finite():
            if step > 24:
                break
            visit(guess + width * (-2) ** (step + 1))
            continue
        if step > 60 and top < ABYSS:
            break
        flanks = [_flank(points, best, side) for side in (-1, 1)]
        if open_sides := [side for side, flank in zip((-1, 1), flanks, strict=True) if flank is None]:
            side = open_sides[0] if best < len(points) - 1 else 1
            last, previous = (points[0][0], points[1][0]) if side < 0 else (points[-1][0], points[-2][0])
            if abs(last) > reach:
                raise NoPeak(side)
            visit(last + (last - previous) * (3 if step < 12 else 16))
            continue
        (left, left_drop, left_near), (right, right_drop, right_near) = flanks  # type: ignore[misc]
        span = right - left
        share = float((middle - left) / span)
        if not 0 < share < 1 and not min(middle - left, right - middle) > 0:
            break
        shift, spread, rise = _parabola(share, left_drop, right_drop)
        steep = max(left_drop, right_drop) > _MOST_DROP
        points[:] = [point for point in points if left <= point[0] <= right]
        vertex = middle + span * shift
        if any(abs(y - vertex) < span * spread / 2 for y, _ in points):  # already seen, and no higher
            rise = min(rise, 0.5)
        if rise > 0.5 and (step % 2 or not steep):
            visit(vertex)
        elif steep:
            far, drop, near = (
                (left, left_drop, left_near) if left_drop > right_drop else (right, right_drop, right_near)
            )
            if drop == math.inf and abs(far - near) < abs(far) * 2.0**-24:
                break  # it rises to the edge of what can be evaluated
            fraction = max(math.sqrt(1.5 / drop), 1 / 64) if near == middle and drop < math.inf else 0.5
            visit(near + (far - near) * fraction)
        else:
            limit = min(share, 1 - share)
            return Peak(
                (middle + span * max(-limit, min(limit, shift))).mid(), (span * spread).mid(), top + rise, (left, right)
            )
    raise Unresolved("the peak of the integrand cannot be located")


def _flank(points: list[tuple[Ball, Ball]], best: int, side: int) -> tuple[Ball, float, Ball] | None:
    """The nearest point that is clearly below the top, its drop, and the point before it."""
    for k in range(best + side, len(points) if side > 0 else -1, side):
        drop = min(float(points[best][1] - points[k][1]), 1e200) if points[k][1].is_finite() else math.inf
        if drop >= _LEAST_DROP:
            return points[k][0], drop, points[k - side][0]
    return None


def _parabola(share: float, left_drop: float, right_drop: float) -> tuple[float, float, float]:
    """Offset, standard deviation and rise of the parabola with drops at -share and 1 - share."""
    if math.inf in (left_drop, right_drop):
        return 0.0, 0.0, 0.0
    share = min(max(share, 1e-15), 1 - 1e-15)
    curvature = 2 * (left_drop / share + right_drop / (1 - share))
    shift = (left_drop / share) / curvature - share / 2
    return shift, curvature**-0.5, curvature * shift * shift / 2
