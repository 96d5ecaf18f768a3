"""Families whose observation is a positive-definite matrix, given by its upper triangle row by row."""

from __future__ import annotations

from typing import Any

import derive
from families._names import Constant, constant, size


class Symmetric:
    """A symmetric matrix of symbols stem_ij."""

    def __init__(self, stem: str, dim: int, diagonal: int = 1, off_diagonal: int = 1) -> None:
        import sympy as sp

        self.pairs = [(i, j) for i in range(size(dim, "dim", 1, 4)) for j in range(i, dim)]
        self.theta = [f"{stem}_{i + 1}{j + 1}" for i, j in self.pairs]
        symbols = dict(zip(self.pairs, sp.symbols(self.theta), strict=True))
        matrix = sp.Matrix(dim, dim, lambda i, j: symbols[min(i, j), max(i, j)] * (off_diagonal, diagonal)[i == j])
        minors = [matrix[:k, :k].det(method="berkowitz").expand() for k in range(1, dim + 1)]
        self.det, self.adjugate = minors[-1], matrix.adjugate(method="berkowitz").expand()
        self.inverse, self.positive_definite = self.adjugate / self.det, [minor > 0 for minor in minors]
        self.matrix = matrix

    def named(self, stem: str, matrix: Any) -> dict[str, Any]:
        return {f"{stem}_{i + 1}{j + 1}": matrix[i, j] for i, j in self.pairs}


class Precision(Symmetric):
    """The matrix P for which −tr(P X)/2 is the sum of b_ij X_ij over i ≤ j."""

    def __init__(self, dim: int) -> None:
        super().__init__("b", dim, diagonal=-2, off_diagonal=-1)


def _wishart(dim: int, df: Any, inverted: bool) -> derive.Family:
    import sympy as sp

    precision, x, nu = Precision(dim), Symmetric("x", dim), sp.Symbol("df")
    normaliser = 2 ** (nu * dim / 2) * sp.pi ** sp.Rational(dim * (dim - 1), 4)
    normaliser *= sp.prod(sp.gamma((nu - k) / 2) for k in range(dim))
    observed, scale = (x.inverse, precision.matrix) if inverted else (x.matrix, precision.inverse)
    return derive.Family(
        -nu * sp.log(precision.det) / 2,
        precision.theta,
        natural_domain=precision.positive_definite,
        constants={"df": constant(df, "df", above=dim - 1)},
        standard=precision.named("scale", scale),
        x=x.theta,
        statistic=[observed[pair] for pair in x.pairs],
        support=x.positive_definite,
        carrier=x.det ** (((-nu if inverted else nu) - dim - 1) / 2) / normaliser,
        name="inverse Wishart" if inverted else "Wishart",
        scipy=("invwishart" if inverted else "wishart", {"df": "df", "scale": scale.tolist()}),
    )


def wishart(dim: int = 2, df: Constant = "nu") -> derive.Family:
    """Proportional to det(X)^((df − dim − 1)/2) exp(−tr(scale⁻¹ X)/2), with df known."""
    return _wishart(dim, df, inverted=False)


def inverse_wishart(dim: int = 2, df: Constant = "nu") -> derive.Family:
    """Proportional to det(X)^(−(df + dim + 1)/2) exp(−tr(scale X⁻¹)/2), with df known."""
    return _wishart(dim, df, inverted=True)
