"""Gregory's formula: an endless sum from its integral and the differences of its first terms."""

from itertools import pairwise

from derive.evaluation.balls import Ball, Vector, widen

_GREGORY = [(1, 2), (-1, 12), (1, 24), (-19, 720), (3, 160), (-863, 60480), (275, 24192)]
GREGORY_TERMS = len(_GREGORY)


def gregory_sum(integral: Ball, first_terms: Vector) -> Ball:
    for top, bottom in _GREGORY:
        term = first_terms[0] * top / bottom
        integral, first_terms = integral + term, [b - a for a, b in pairwise(first_terms)]
    return widen(integral, 4 * term)
