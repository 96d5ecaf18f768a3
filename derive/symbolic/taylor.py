"""Taylor coefficients of an expression, each a short sum over those of its parts.

Repeated differentiation grows exponentially with the order; these recurrences grow as a power of it
(Griewank and Walther, Evaluating Derivatives, chapter 13).
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby, product
from typing import Any

import sympy as sp

from derive.budget import Budget
from derive.symbolic.shared_parts import Differentiator

Index = tuple[int, ...]  # a multi-index, as the rising list of its axes


@cache
def splits(index: Index) -> list[tuple[Index, Index]]:
    """Every way to write a multi-index as a sum of two. The last has the whole of it first."""
    runs = [tuple(run) for _, run in groupby(index)]
    cuts = product(*([(run[:k], run[k:]) for k in range(len(run) + 1)] for run in runs))
    return [(sum((first for first, _ in cut), ()), sum((second for _, second in cut), ())) for cut in cuts]


def products(pairs: Iterable[tuple[Any, Any]]) -> Iterator[Any]:
    """Those that are not zero. To multiply by zero, sympy would walk the other factor to see if it is finite."""
    return (first * second for first, second in pairs if first and second)


class TaylorArithmetic:
    """It spends one unit of the budget for each term that it adds up."""

    def __init__(self, symbols: Sequence[sp.Symbol], budget: Budget) -> None:
        self.symbols, self.budget = symbols, budget
        self._differentiate = Differentiator()
        self._known: dict[tuple[sp.Expr, Index], sp.Expr] = {}
        self._axes: dict[sp.Basic, frozenset[int]] = {symbol: frozenset([k]) for k, symbol in enumerate(symbols)}

    def total(self, terms: Iterable[sp.Expr]) -> sp.Expr:
        listed = [term for term in terms if term]
        self.budget.spend(len(listed))
        return sp.Add(*listed)

    def axes(self, node: sp.Basic) -> frozenset[int]:
        if node not in self._axes:
            self._axes[node] = frozenset().union(*map(self.axes, node.args))
        return self._axes[node]

    def coefficient(self, node: sp.Expr, index: Index) -> sp.Expr:
        """∂^α/α! of the node."""
        if not index:
            return node
        if not self.axes(node).issuperset(index):
            return sp.S.Zero
        if (node, index) not in self._known:
            self._known[node, index] = self._derive(node, index)
        return self._known[node, index]

    def _derive(self, node: sp.Expr, index: Index) -> sp.Expr:
        axis, count, of = index[-1], index.count(index[-1]), self.coefficient
        if node.is_Add:
            return self.total(of(term, index) for term in node.args)
        if node.is_Mul:
            half = len(node.args) // 2
            return self._product(sp.Mul(*node.args[:half]), sp.Mul(*node.args[half:]), index)
        if node.is_Pow and not node.base.is_Symbol and not self.axes(node.exp):
            base, power = node.args
            if power.is_Integer and power > 0:  # the base may vanish, so do not divide by it
                return self._product(base ** (power // 2), base ** (power - power // 2), index)
            pairs = (  # from f'·b = p·f·b'
                (weight / count * slope, of(node, own))
                for own, rest in splits(index)[:-1]
                if (weight := power * rest.count(axis) - own.count(axis)) and (slope := of(base, rest))
            )
            return (total := self.total(products(pairs))) and total / base
        return of(self._differentiate(node, self.symbols[axis]), index[:-1]) / count

    def _product(self, first: sp.Expr, second: sp.Expr, index: Index) -> sp.Expr:
        of = self.coefficient
        return self.total(products((left, of(second, rest)) for own, rest in splits(index) if (left := of(first, own))))
