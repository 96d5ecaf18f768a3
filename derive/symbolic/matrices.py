"""Determinants and inverses of matrices of rational functions."""

from collections.abc import Sequence
from functools import cache

import sympy as sp

from derive.symbolic.rational_functions import Ratio

Matrix = list[list[Ratio]]
_MAX_MINORS = 4


def eliminate(matrix: Sequence[Sequence[Ratio]], invert: bool) -> tuple[Ratio, Matrix]:
    """The determinant and, if asked and it is not zero, the inverse."""
    size, ring = len(matrix), matrix[0][0].ring
    if ring.relations and size <= _MAX_MINORS:
        return _by_minors(matrix, invert)
    return _reduce([[*row, *(ring.number(int(i == j)) for j in range(size * invert))] for i, row in enumerate(matrix)])


def solve_linear(matrix: Sequence[Sequence[Ratio]], right: Sequence[Ratio]) -> list[Ratio]:
    """Empty if the matrix is singular."""
    return [value for (value,) in _reduce([[*row, value] for row, value in zip(matrix, right, strict=True)])[1]]


def _reduce(rows: Matrix) -> tuple[Ratio, Matrix]:
    """Gaussian elimination: the determinant of the leading square, and its inverse times the other columns."""
    size, ring = len(rows), rows[0][0].ring
    determinant = ring.number(1)
    for column in range(size):
        candidates = [i for i in range(column, size) if rows[i][column]]
        if not candidates:
            return ring.number(0), []
        if (best := candidates[0]) != column:
            rows[column], rows[best], determinant = rows[best], rows[column], -determinant
        scale = rows[column][column] ** -1
        determinant /= scale
        rows[column] = [entry * scale if entry else entry for entry in rows[column]]
        for i in range(column + 1, size):
            _subtract(rows[i], rows[column], column, column + 1)
    for column in reversed(range(size)):
        for i in range(column):
            _subtract(rows[i], rows[column], column, size)
    return determinant, [row[size:] for row in rows]


def _subtract(row: list[Ratio], pivots: list[Ratio], column: int, start: int) -> None:
    """Clear a column of the row, working out only the entries from `start` on."""
    if weight := row[column]:
        row[start:] = [e - weight * p if p else e for e, p in zip(row[start:], pivots[start:], strict=True)]


def eliminate_structured(matrix: Sequence[Sequence[sp.Expr]]) -> tuple[sp.Expr, list[list[sp.Expr]]]:
    """The determinant and the inverse of a positive-definite matrix as graphs, for when no cancelling is affordable.

    By Goodnight's sweep operator, which keeps the matrix symmetric and leaves its inverse negated.
    """
    size, pivots = range(len(matrix)), []
    upper = {(i, j): matrix[i][j] for i in size for j in size if i <= j}
    for k in size:
        column = [upper[min(i, k), max(i, k)] for i in size]
        pivots.append(column[k])
        reciprocal = sp.Pow(column[k], -1, evaluate=False)  # sympy would first walk the graph to learn its sign
        scaled = [entry and entry * reciprocal for entry in column]
        for i, j in upper:
            if k in (i, j):
                upper[i, j] = -reciprocal if i == j else scaled[i + j - k]
            elif scaled[i] and column[j]:
                upper[i, j] -= scaled[i] * column[j]
    return sp.Mul(*pivots), [[-upper[min(i, j), max(i, j)] for j in size] for i in size]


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
