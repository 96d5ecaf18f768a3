"""A log-partition function that is only known as a sum or an integral, and its derivatives."""

from dataclasses import dataclass
from typing import Any

import sympy as sp

from derive.symbolic.shared_parts import inner


@dataclass(frozen=True)
class Measure:
    """exp(log_carrier) on the integers or the reals between two ends. An end that is None is infinite."""

    x: sp.Symbol
    statistic: tuple[sp.Expr, ...]
    log_carrier: sp.Expr
    low: sp.Expr | None
    high: sp.Expr | None
    discrete: bool
    # It converges where each of these is positive: a constant, then one coefficient for each statistic.
    margins: tuple[tuple[sp.Expr, ...], ...] = ()


class Order(sp.AtomicExpr):
    """Which cumulant of which measure. As an atom, it hides the variable of summation."""

    is_commutative = True
    measure: Measure
    index: tuple[int, ...]

    def __new__(cls, measure: Measure, index: tuple[int, ...]) -> "Order":
        atom = sp.AtomicExpr.__new__(cls)
        atom.measure, atom.index = measure, tuple(sorted(index))
        return atom

    def __getnewargs__(self) -> tuple[Measure, tuple[int, ...]]:
        return self.measure, self.index

    def _hashable_content(self) -> tuple[Any, ...]:
        measure = self.measure
        ends = (-sp.oo if measure.low is None else measure.low, sp.oo if measure.high is None else measure.high)
        return len(self.index), self.index, measure.discrete, sp.Tuple(*measure.statistic, measure.log_carrier, *ends)

    def _sympystr(self, printer: Any) -> str:
        return "".join(str(axis + 1) for axis in self.index)


class Cumulant(sp.Function):
    """Cumulant(order, *θ): a derivative of ln Σ or ln ∫ of carrier·exp(θ·statistic). It prints as κ with indices."""

    is_real = True

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        order, *theta = self.args
        return self.func(Order(order.measure, (*order.index, argindex - 2)), *theta)

    def margins(self) -> list[sp.Expr]:
        order, *theta = self.args
        return [inner(row, [1, *theta]) for row in order.measure.margins]

    def definition(self) -> sp.Expr:
        """The logarithm of the sum or integral that this is a derivative of."""
        order, *theta = self.args
        measure = order.measure
        term = sp.exp(
            sp.Add(*[t * s for t, s in zip(theta, measure.statistic, strict=True)], measure.log_carrier), evaluate=False
        )
        ends = -sp.oo if measure.low is None else measure.low, sp.oo if measure.high is None else measure.high
        return sp.log((sp.Sum if measure.discrete else sp.Integral)(term, (measure.x, *ends)), evaluate=False)

    def _sympystr(self, printer: Any) -> str:
        order, *theta = self.args
        return f"kappa{'_' * bool(order.index)}{printer._print(order)}({', '.join(map(printer._print, theta))})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        order, *theta = self.args
        head = rf"\kappa_{{{order._sympystr(printer)}}}" if order.index else r"\kappa"
        return rf"{head}\!\left({', '.join(map(printer._print, theta))}\right)" + (f"^{{{exp}}}" if exp else "")
