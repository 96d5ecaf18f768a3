"""The whole argument for some estimators of one family, as for an appendix."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import sympy as sp

from derive.declaration.model import Coordinates
from derive.estimators.rule import Rule
from derive.reports.bias_table import bias_table
from derive.reports.derivation_tables import NumericTable, Row, TableOne, table_one, table_one_document
from derive.reports.document import Document, Heading
from derive.reports.estimator_steps import EstimatorSteps, likelihood_steps
from derive.reports.family_steps import FamilySteps
from derive.reports.finishing import Style
from derive.reports.notation import Notation, pieces
from derive.reports.references import bibliography
from derive.reports.report import Report
from derive.reports.sentences import say
from derive.reports.steps import Step, flattened
from derive.reports.written_estimator import WrittenEstimator
from derive.symbolic.named_function import VARIABLE
from derive.symbolic.shared_parts import holds, symbols_in

_FUNCTIONS = {
    sp.polygamma: (sp.polygamma(0, VARIABLE), "the digamma function, and primes denote derivatives"),
    sp.besseli: (sp.besseli(0, VARIABLE), "a modified Bessel function of the first kind"),
    sp.besselk: (sp.besselk(0, VARIABLE), "a modified Bessel function of the second kind"),
    sp.LambertW: (sp.LambertW(VARIABLE), "Lambert's function"),
}


def subject(name: str, full: bool = True) -> str:
    return f"the {name} family" if name != "family" else "an exponential family" if full else "a regular model"


def _with_functions_explained(document: Document) -> Iterator[Any]:
    """Each special function is named after the block in which it first occurs."""
    waiting = dict(_FUNCTIONS)
    for block in document:
        yield block
        found = [piece for piece in pieces(block) if isinstance(piece, sp.Basic)]
        for kind in [kind for kind in waiting if holds(kind, *found)]:
            yield say("As usual, @ is @.", *waiting.pop(kind))


class Derivation(Report):
    """`steps` hold every equality, `table_one` the entries of Takeuchi's Table I, and `numbers` the numeric table."""

    def __init__(
        self, rules: Sequence[Rule], target: Coordinates, order: int, style: Style, mean: Any, truth: Any
    ) -> None:
        self._likelihood, geometry = rules[0].likelihood, rules[0].geometry
        self._frame = geometry.best_frame(target, "standard")
        items = (
            self._of_general(rules, target, order)
            if geometry.model.form
            else self._of_full(rules, target, order, mean, truth)
        )
        self._steps, blocks = [item for item in items if isinstance(item, Step)], flattened(items)
        mathematics = [piece for piece in pieces(blocks) if isinstance(piece, sp.Basic)]
        blocks = list(_with_functions_explained(blocks))
        self._notation = Notation(symbols_in(*mathematics, *geometry.theta), style.symbols)
        what = "Estimators" if len(rules) > 1 else f"The {rules[0].title} estimator"
        title = (
            f"{re.sub('(MLE|mode) estimator', lambda match: match[1], what)} for "
            f"{subject(geometry.model.name, not geometry.model.form)}"
        )
        super().__init__(title, [*blocks, *bibliography(blocks)], style)

    def _of_full(self, rules: Sequence[Rule], target: Coordinates, order: int, mean: Any, truth: Any) -> list[Any]:
        frame = self._frame
        family, written = (
            FamilySteps(rules[0].geometry, frame),
            [WrittenEstimator(rule, target, frame, order) for rule in rules],
        )
        shifting = [each for each in written if each.rule.shifts_mle]
        self._numbers = NumericTable(family, shifting, mean)
        items: list[Any] = [Heading("The model"), *family.declaration(), *family.aims(target)]
        items += likelihood_steps(family, min(written, key=lambda each: each.rule.shifts_mle))
        items += [Heading("Information"), *family.geometry_steps(with_skewness=bool(shifting))]
        for k, each in enumerate(shifting):
            title = each.rule.title
            items += [Heading(title[0].upper() + title[1:]), *EstimatorSteps(family, each, shifting[:k]).parts()]
            items += bias_table(family, each, truth) if each.rule.removes_bias_in else []
        if {"mdl", "projected_bayes"} <= {rule.kind for rule in rules}:
            items += table_one_document(self._table_one, frame)
        return [*items, *self._numbers.document()]

    def _of_general(self, rules: Sequence[Rule], target: Coordinates, order: int) -> list[Any]:
        from derive.reports.general_model import GeneralSteps

        steps = GeneralSteps(self._likelihood)
        items: list[Any] = [Heading("The model"), *steps.declaration(), *steps.aims(target), Heading("Information")]
        return [*items, *steps.geometry_steps(with_skewness=True), *steps.estimators(rules, target, order, 1)]

    @cached_property
    def steps(self) -> list[Step]:
        return list(self._notation([step.written_out() for step in self._steps]))

    @cached_property
    def _table_one(self) -> TableOne:
        self._likelihood.model.require_full("Takeuchi's Table I")
        return table_one(self._likelihood, self._frame)

    @property
    def table_one(self) -> TableOne:
        return {key: self._notation(terms) for key, terms in self._table_one.items()}

    @property
    def numbers(self) -> list[Row]:
        self._likelihood.model.require_full("the table of exact values")
        return self._numbers.rows

    @property
    def mean(self) -> tuple[sp.Expr, ...]:
        self._likelihood.model.require_full("the table of exact values")
        return self._numbers.mean
