"""What estimators return without data: formulas, series and verdicts on the assumptions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import mpmath
import sympy as sp

from derive import limits
from derive.api.arguments import Number
from derive.certainty import Certainty
from derive.errors import InvalidInput
from derive.evaluation.long_sums import LongSums
from derive.expansions.series import rank_of, truncated
from derive.inference.assumptions import Assumption
from derive.inference.digits import read_digits
from derive.inference.series_values import terms_at
from derive.public_calls import public
from derive.reports.display import Displayed
from derive.reports.document import Document, Table

if TYPE_CHECKING:
    from derive.api.compiled import Compiled
    from derive.declaration.model import Coordinates
    from derive.estimators.rule import Rule
    from derive.expansions.series import Terms
    from derive.reports.finishing import Style


@dataclass(frozen=True, repr=False)
class Formula(Sequence, Displayed):
    """An estimator for finite N: one expression for each of `coords`, in N and the MLE's values of `symbols`."""

    expressions: tuple[sp.Expr, ...]
    condition: sp.Basic
    symbols: tuple[sp.Symbol, ...]
    coords: tuple[sp.Symbol, ...]
    certainty: Certainty  # that where the condition holds, this is the estimator
    source: tuple[Rule, Coordinates, Coordinates] = field(compare=False)  # the estimator, `coords` and `symbols`
    style: Style | None = field(compare=False)

    def __getitem__(self, index: Any) -> Any:
        return self.expressions[index]

    def __len__(self) -> int:
        return len(self.expressions)

    def document(self) -> Document:
        from derive.reports.written_estimator import formula_document

        return formula_document(*self.source)


@dataclass(frozen=True, repr=False)
class Series(Displayed):
    """terms[k][i] is the coefficient of N^-k for the i-th of `coords`, written in `symbols`.

    For an estimate those are the MLE's values; for a bias or a mean squared error, the true ones.
    """

    terms: tuple[tuple[sp.Expr, ...], ...]
    symbols: tuple[sp.Symbol, ...]
    coords: tuple[sp.Expr, ...]
    quantity: str
    warnings: Callable[[], list[str]] = field(compare=False)
    source: tuple[Rule, Coordinates, Terms] = field(compare=False)  # the terms in derive's own symbols
    functions: tuple[sp.Expr, ...] = field(compare=False)  # `coords`, in θ
    style: Style | None = field(compare=False)
    certainty: ClassVar[Certainty] = Certainty.PROVED  # the terms are exact algebra

    @property
    def order(self) -> int:
        return len(self.terms) - 1

    @property
    def expressions(self) -> tuple[sp.Expr, ...]:
        """The truncated sums."""
        return tuple(map(LongSums(), truncated(self.terms)))

    @public
    def at(self, values: Mapping[str, Number], digits: int | None = None) -> tuple[tuple[mpmath.mpf, ...], ...]:
        """The `terms` as numbers, for values of the `symbols` and of any symbolic constants, by name.

        >>> import derive, families
        >>> float(derive.mle(families.normal()).bias().at({"mean": 0, "variance": 2})[1][1])
        -2.0
        """
        rule, written_in, terms = self.source
        digits = read_digits(digits) or limits.DEFAULT_DIGITS
        needs = rule.likelihood.needs(rank_of(self.quantity, self.order))
        return terms_at(terms, rule.geometry.frame(written_in), rule.constants, values, digits, needs)

    @public
    def compile(self) -> Compiled:
        """The truncated sums as a NumPy function of n and an array of means, like `Estimator.compile`."""
        from derive.api.compiled import Compiled
        from derive.estimators.compiled import Batch

        rule, written_in, terms = self.source
        return Compiled(Batch(rule, written_in, truncated(terms)), tuple(map(str, self.coords)))

    def document(self) -> Document:
        from derive.reports.sentences import message
        from derive.reports.written_estimator import series_block

        rule, written_in, terms = self.source
        if (frame := rule.geometry.named(plain := rule.geometry.frame(written_in))) is not plain:
            terms = rule.expand(frame, self.quantity, self.functions, self.order)
        return [
            series_block(rule, frame, self.quantity, self.coords, terms),
            *(message(text, frame.model) for text in self.warnings()),
        ]


@dataclass(frozen=True, repr=False)
class Assumptions(Displayed):
    """Steepness and the paper's assumptions that an estimator rests on. Look one up by "steep" or its number."""

    checks: tuple[Assumption, ...]

    def __iter__(self) -> Iterator[Assumption]:
        return iter(self.checks)

    def __getitem__(self, key: int | str) -> Assumption:
        name = f"Assumption {key}" if isinstance(key, int) else key
        if (found := next((check for check in self.checks if check.name == name), None)) is None:
            raise InvalidInput(f"this estimator rests on {', '.join(c.name for c in self.checks)}, not on {name}")
        return found

    @property
    def holds(self) -> bool:
        return all(check.holds for check in self.checks)

    @cached_property
    def condition(self) -> sp.Basic:
        """The N for which all hold, leaving aside any whose threshold depends on the mean."""
        return max(self.checks, key=lambda check: (not check.holds, check.threshold or 0)).condition

    def document(self) -> Document:
        return [Table(None, [[check.label, check.verdict, f"({check.method})"] for check in self.checks])]
