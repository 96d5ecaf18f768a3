"""Naming the repeated and the bulky parts of long formulas."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count

import sympy as sp

from derive.symbolic.shared_parts import parts, substitute, symbols_in, tree_size

SHORT = 30  # leaves; a formula up to this size is printed as it is
_INLINE = 12  # a sum inside a product or a function, up to this size, stays in place


Abbreviated = tuple[list[tuple[sp.Symbol, sp.Expr]], list[sp.Expr]]


def abbreviate(expressions: Sequence[sp.Expr], names: Iterator[sp.Symbol] | None = None) -> Abbreviated:
    """Definitions, each in terms of earlier ones, and the expressions rewritten with them."""
    if max(map(tree_size, expressions), default=0) <= SHORT:
        return [], list(expressions)
    nodes = list(parts(*expressions))
    uses = Counter(child for node in nodes for child in node.args) + Counter(expressions)
    nested = {child for node in nodes for child in node.args}
    names = names or _names(expressions)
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


class Glossary:
    """Names that last through a document, so that each part is defined once."""

    def __init__(self, expressions: Sequence[sp.Expr]) -> None:
        self._names = _names(expressions)
        self.meanings: dict[sp.Symbol, sp.Expr] = {}

    def __call__(self, expressions: Sequence[sp.Expr]) -> Abbreviated:
        if max(map(tree_size, expressions), default=0) > SHORT:
            known = {-part: -name for name, part in self.meanings.items() if part.is_Add}
            expressions = substitute(expressions, known | {part: name for name, part in self.meanings.items()})
        definitions, rewritten = abbreviate(expressions, self._names)
        for name, value in definitions:
            self.meanings[name] = substitute([value], self.meanings)[0]
        return definitions, rewritten


def _names(expressions: Sequence[sp.Expr]) -> Iterator[sp.Symbol]:
    taken = {re.split("[_0-9]", symbol.name)[0] for symbol in symbols_in(*expressions)}
    stem = next(stem for stem in [*"ABCDFGHJ", *("A" * (k + 2) for k in range(len(taken)))] if stem not in taken)
    return (sp.Symbol(f"{stem}_{k}") for k in count(1))
