"""Naming the repeated and the bulky parts of long formulas."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count

import sympy as sp

from derive.algebra.dag import parts, symbols_in, tree_size

SHORT = 30  # leaves; a formula up to this size is printed as it is
_INLINE = 12  # a sum inside a product or a function, up to this size, stays in place


def abbreviate(expressions: Sequence[sp.Expr]) -> tuple[list[tuple[sp.Symbol, sp.Expr]], list[sp.Expr]]:
    """Definitions, each in terms of earlier ones, and the expressions rewritten with them."""
    if max(map(tree_size, expressions), default=0) <= SHORT:
        return [], list(expressions)
    nodes = list(parts(*expressions))
    uses = Counter(child for node in nodes for child in node.args) + Counter(expressions)
    nested = {child for node in nodes for child in node.args}
    names = _names({symbol.name.split("_")[0] for symbol in symbols_in(*expressions)})
    definitions = []
    written: dict[sp.Basic, sp.Basic] = {}
    sizes: dict[sp.Basic, int] = {}
    for node in nodes:
        opaque = not node.args or isinstance(node, sp.Derivative | sp.Subs) or not all(a in written for a in node.args)
        children = () if opaque else tuple(written[child] for child in node.args)
        value = node if opaque or children == node.args else node.func(*children)
        size = sum(sizes.get(child, 1) for child in node.args) + (not (node.is_Add or node.is_Mul))
        call = node.is_Function or isinstance(node, sp.Derivative) or (node.is_Pow and node.exp == sp.S.Half)
        repeated = uses[node] > 1 and (size > 6 or (call and size > 1) or (node.is_Add and size > 3))
        bulky = node in nested and size > (_INLINE if node.is_Add else SHORT)
        if isinstance(node, sp.Expr) and symbols_in(value) and (repeated or bulky):
            definitions.append((name := next(names), value))
            value, size = name, 1
        written[node], sizes[node] = value, size
    return definitions, [written[expression] for expression in expressions]


def _names(taken: set[str]) -> Iterator[sp.Symbol]:
    stem = next(stem for stem in [*"ABCDFGHJ", *(f"A{k}x" for k in range(len(taken)))] if stem not in taken)
    return (sp.Symbol(f"{stem}_{k}") for k in count(1))
