"""A derivation is a list of steps: a sentence each, with the equalities that it introduces."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp

from derive.reports.document import Document, Equations, Label, Sentence, is_series
from derive.symbolic.named_function import unfolded


@dataclass(frozen=True)
class Equality:
    """The entry `index`, counted from 0, of a `quantity`. A series has the tuple of its coefficients as `value`."""

    quantity: str
    index: tuple[int, ...]
    label: Label
    value: Any


@dataclass(frozen=True)
class Step:
    """`shown` is how the equalities appear, if they do: those that repeat earlier ones are only referred to."""

    sentence: Sentence
    equalities: Sequence[Equality]
    shown: Equations | None
    estimator: str | None = None
    condition: sp.Basic = sp.true

    def document(self) -> Document:
        return [self.sentence, *[self.shown] * bool(self.shown and self.shown.rows)]  # type: ignore[list-item]

    def written_out(self) -> "Step":
        """In sympy's own functions."""
        equalities = [
            Equality(
                e.quantity,
                e.index,
                e.label,
                tuple(unfolded(*e.value)) if is_series(e.value) else unfolded(sp.sympify(e.value))[0],
            )
            for e in self.equalities
        ]
        return Step(self.sentence, equalities, None, self.estimator, *unfolded(self.condition))


def rows_of(equalities: Iterable[Equality]) -> list[tuple[Label, Any]]:
    return [(equality.label, equality.value) for equality in equalities]


def flattened(items: Iterable[Any]) -> Document:
    return [block for item in items for block in (item.document() if isinstance(item, Step) else [item])]
