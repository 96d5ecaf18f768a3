"""By Poisson's summation formula, terms that are analytic and tame in a strip sum to their integral.

A smooth window hands the terms near an end to a direct sum, and the rest to quadrature.
"""

import sympy as sp
from flint import arb

from derive.evaluation.balls import Ball
from derive.symbolic.symbols import erfc


class Window:
    def __init__(self, nats: float) -> None:
        """It is good to exp(−nats). Its middle lies `inset` terms from the end, which is width·√nats."""
        self.width, self.inset = arb(nats).sqrt().mid() / 2, int(nats) // 2 + 1

    def shares(self) -> list[Ball]:
        """Of the terms that are summed, from the end inwards."""
        return [((j - self.inset) / self.width).erfc() / 2 for j in range(2 * self.inset)]

    @staticmethod
    def log_weight(x: sp.Symbol, side: int, width: sp.Expr, middle: sp.Expr) -> sp.Expr:
        """Of what is integrated. `side` is 1 for a lower end."""
        return sp.log(erfc(side * (middle - x) / width) / 2)
