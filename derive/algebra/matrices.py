"""Determinants and inverses of matrices of rational functions."""

from collections.abc import Sequence
from functools import cache

from derive.algebra.ratios import Ratio

Matrix = list[list[Ratio]]
_MAX_MINORS = 4


def eliminate(matrix: Sequence[Sequence[Ratio]], invert: bool) -> tuple[Ratio, Matrix]:
    """The determinant and, if asked and it is not zero, the inverse."""
    size, ring = len(matrix), matrix[0][0].ring
    if ring.relations and size <= _MAX_MINORS:
        return _by_minors(matrix, invert)
    rows = [[*row, *(ring.number(int(i == j)) for j in range(size * invert))] for i, row in enumerate(matrix)]
    determinant = ring.number(1)
    for column in range(size):
        candidates = [i for i in range(column, size) if rows[i][column]]
        if not candidates:
            return ring.number(0), []
        if (best := candidates[0]) != column:
            rows[column], rows[best], determinant = rows[best], rows[column], -determinant
        scale = rows[column][column] ** -1
        determinant /= scale
        rows[column] = [entry * scale for entry in rows[column]]
        for i in range(0 if invert else column + 1, size):
            if i != column and (weight := rows[i][column]):
                rows[i] = [entry - weight * pivot for entry, pivot in zip(rows[i], rows[column], strict=True)]
    return determinant, [row[size:] for row in rows]


def _by_minors(matrix: Sequence[Sequence[Ratio]], invert: bool) -> tuple[Ratio, Matrix]:
    """Without division: among radicals, a pivot that should cancel later may not."""
    ring, everything = matrix[0][0].ring, tuple(range(len(matrix)))

    def without(indices: tuple[int, ...], index: int) -> tuple[int, ...]:
        return tuple(i for i in indices if i != index)

    @cache
    def minor(rows: tuple[int, ...], columns: tuple[int, ...]) -> Ratio:
        terms = [(-1) ** k * matrix[rows[0]][j] * minor(rows[1:], without(columns, j)) for k, j in enumerate(columns)]
        return sum(terms, ring.number(int(not rows)))

    determinant = minor(everything, everything)
    if not invert or not determinant:
        return determinant, []
    return determinant, [
        [(-1) ** (i + j) * minor(without(everything, j), without(everything, i)) / determinant for j in everything]
        for i in everything
    ]
