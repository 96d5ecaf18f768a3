"""Names for whatever is still repeated or too wide once a family's own parts have theirs."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import count

import sympy as sp

from derive.reports.short_forms import length
from derive.reports.tex import LINE, Widths, breakable
from derive.symbolic.power_sums import IndexSum
from derive.symbolic.shared_parts import parts, symbols_in

_REPEATED = 14  # the length from which a part is better named than written twice
_WIDEST = LINE - 22  # what fits beside a label and a power of N

Abbreviated = tuple[list[tuple[sp.Symbol, sp.Expr]], list[sp.Expr]]


def numbered(stem: str) -> Iterator[sp.Symbol]:
    return (sp.Symbol(f"{stem}_{k}") for k in count(1))


def abbreviate(
    expressions: Sequence[sp.Expr], names: Iterator[sp.Symbol], general: Collection[sp.Symbol] = ()
) -> Abbreviated:
    """Definitions, each in terms of earlier ones, and the expressions rewritten with them.

    A part with one of the `general` symbols in it would need an index, and stays as it is.
    """
    return _Abbreviation(expressions, names, general).result()


class _Abbreviation:
    def __init__(
        self, expressions: Sequence[sp.Expr], names: Iterator[sp.Symbol], general: Collection[sp.Symbol]
    ) -> None:
        self.expressions, self.names, self.general, self.width = expressions, names, set(general), Widths()
        self.nodes = list(parts(*expressions))
        self.uses = Counter(child for node in self.nodes for child in node.args) + Counter(expressions)
        self.definitions: dict[sp.Expr, sp.Symbol] = {}
        self.outermost = {term for whole in expressions for term in sp.Add.make_args(whole)}

    def result(self) -> Abbreviated:
        written: dict[sp.Basic, sp.Basic] = {}
        for node in self.nodes:
            opaque = isinstance(node, sp.Derivative | sp.Subs | sp.Sum | sp.Integral | IndexSum)
            opaque = opaque or not all(child in written for child in node.args)
            children = node.args if opaque else tuple(written[child] for child in node.args)
            value = node if children == node.args else node.func(*children)
            if isinstance(value, sp.Expr) and not opaque:
                value = self._narrowed(value, node in self.outermost and self.uses[node] == 1)
                uses = self.uses[node] + (self.uses[-node] if node.is_Add and len(node.args) < 40 else 0)
                if uses > 1 and length(value, fraction=0) >= _REPEATED:
                    value = self._named(value)
            written[node] = value
        return [(name, value) for value, name in self.definitions.items()], [written[e] for e in self.expressions]

    def _named(self, value: sp.Expr) -> sp.Expr:
        if not (symbols := symbols_in(value)) or symbols & self.general:
            return value
        if value.is_Add and -value in self.definitions:
            return -self.definitions[-value]
        if value not in self.definitions:
            self.definitions[value] = next(self.names)
        return self.definitions[value]

    def _narrowed(self, value: sp.Expr, outermost: bool) -> sp.Expr:
        """Only a sum can be broken across lines, and of those within a product, only one that stands outermost."""
        if value.is_Add or not value.args or self.width(value) <= _WIDEST:
            return value
        broken = breakable(value, self.width) if outermost else None
        children = [child for child in value.args if child != broken]
        for child in sorted(children, key=self.width, reverse=True):
            if self.width(value.func(*children)) > _WIDEST and isinstance(child, sp.Expr) and self.width(child) > 12:
                power = child.is_Pow and child.exp.is_Rational
                children[children.index(child)] = self._named(child.base) ** child.exp if power else self._named(child)
        return value.func(*children, *[broken] * (broken is not None))
