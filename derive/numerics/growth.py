"""Judging a tail from three far points, at a quarter, a half and the whole of some large distance."""

import math
from enum import Enum


class Tail(Enum):
    FALLS = "falls"
    LEVEL = "level"
    RISES = "rises"
    UNCLEAR = "unclear"


def judge(first: float, second: float, noise: float) -> Tail:
    """From the two increments of the logarithm, which behaves as α·y + β·log y or faster.

    LEVEL covers α = 0 with -1 ≤ β ≤ 0: bounded, but not integrable.
    """
    if second > noise:
        return Tail.RISES if second >= 0.9 * first else Tail.UNCLEAR if second > 1e-3 else Tail.LEVEL
    if second > -noise or (abs(second - first) < -0.05 * second and -math.log(2) - 1e-6 < second < -1e-3):
        return Tail.LEVEL
    return Tail.FALLS
