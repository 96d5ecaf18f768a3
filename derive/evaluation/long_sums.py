"""Graphs of shared parts as users get them, so that sympy's `subs` and `N` do not walk them as trees."""

from collections.abc import Iterator
from typing import Any

import sympy as sp

from derive.evaluation.on_balls import for_sympy
from derive.symbolic.shared_parts import Graph, substitute

_QUICK, _SLOW = 100, 5_000  # visits that sympy's evalf makes to the parts of an expression
_SPARE_BITS = 512  # the evaluator bears cancellation in proportion to the precision


class LongSum(sp.Add):
    """A sum whose methods visit each shared part once."""

    __slots__ = ()
    __hash__ = sp.Add.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LongSum) and hash(self) == hash(other) and Graph([self]) == Graph([other])

    @property
    def free_symbols(self) -> set[sp.Basic]:
        return set().union(*(part.free_symbols for part in _leaves(self)))

    @property
    def is_number(self) -> bool:
        return all(part.is_number for part in _leaves(self))

    def _eval_subs(self, old: sp.Basic, new: sp.Basic) -> sp.Expr | None:
        return substitute([self], {old: new})[0] if old.is_Symbol else super()._eval_subs(old, new)

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        return for_sympy(self, prec + _SPARE_BITS) if self.is_number else None


LongSum.__name__ = "Add"  # sympy orders and prints by name
LongSum._prop_handler = {}  # to learn whether the sum is zero, real or even, sympy would evaluate each of its parts


def _is_arithmetic(node: sp.Basic) -> bool:
    return bool(node.is_Add or node.is_Mul or node.is_Pow)


def _leaves(expression: sp.Basic) -> Iterator[sp.Basic]:
    """What is left when sums, products and powers are taken apart."""
    seen, waiting = {expression}, [expression]
    while waiting:
        if _is_arithmetic(node := waiting.pop()):
            waiting += (new := set(node.args) - seen)
            seen |= new
        else:
            yield node


class LongSums:
    """Marks the sums of each expression that sympy is slow at. Its evalf reads every factor of a product twice."""

    def __init__(self) -> None:
        self._known: dict[sp.Basic, tuple[sp.Basic, int]] = {}

    def __call__(self, expression: Any) -> Any:
        marked, visits = self._marked(expression) if isinstance(expression, sp.Expr) else (expression, 0)
        return marked if visits > _SLOW else expression

    def _marked(self, node: sp.Basic) -> tuple[sp.Basic, int]:
        if not _is_arithmetic(node):
            return node, 1
        if node not in self._known:
            children, counts = zip(*map(self._marked, node.args), strict=True)
            visits, kind = 1 + (1 + node.is_Mul) * sum(counts), LongSum if node.is_Add else node.func
            self._known[node] = kind(*children, evaluate=False) if visits > _QUICK else node, visits
        return self._known[node]
