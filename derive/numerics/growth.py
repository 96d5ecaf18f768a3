"""Judging a tail from three far points, at a quarter, a half and the whole of some large distance y.

Its logarithm behaves as α·y + β·ln y, or grows faster. The two increments give α and β.
"""

import math
from enum import Enum

_SETTLED = 100  # nearer than this distance, only the last increment means anything
_SHIFT = 4  # the largest c expected in β·ln(y + c), which disturbs the estimate of α


class Tail(Enum):
    FALLS = "falls"
    LEVEL = "level"  # bounded, but not integrable
    RISES = "rises"
    UNCLEAR = "unclear"


def judge(first: float, second: float, noise: float, distance: float, slow: float = 0.0) -> Tail:
    """`slow` is a part of each increment that is known to have no α."""
    if abs(second) <= noise:
        return Tail.LEVEL
    by_last = Tail.RISES if second > 0 else Tail.FALLS
    if distance < _SETTLED or abs(second) > 1e15:
        return by_last
    linear, logarithmic = second - first, 2 * first - second  # α·y/4 and β·ln 2
    if abs(linear) <= max(noise, 1e-9 * abs(second - slow)):
        return Tail.RISES if second > 0 else Tail.LEVEL if second > -math.log(2) - 1e-6 else Tail.FALLS
    if (linear > 0) == (second > 0) and (abs(linear) > _SHIFT * abs(logarithmic - slow) / distance or second > 0):
        return by_last
    return Tail.UNCLEAR


def settle(first: float, second: float, distance: float, slow: float = 0.0) -> Tail:
    """For an unclear tail at the greatest distance tried: α decides, if it stands out."""
    linear = second - first
    if abs(linear) > _SHIFT * abs(2 * first - second - slow) / distance:
        return Tail.RISES if linear > 0 else Tail.FALLS
    return Tail.UNCLEAR
