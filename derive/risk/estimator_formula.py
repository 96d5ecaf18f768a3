"""An estimator as expressions in the MLE."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import sympy as sp

from derive.declaration.model import Coordinates
from derive.estimators.rule import Rule
from derive.geometry.frame import Frame
from derive.laws.angles import angles_in
from derive.laws.true_parameter import TrueParameter
from derive.models.likelihood import Likelihood
from derive.symbolic.shared_parts import substitute
from derive.symbolic.singularities import must_be_positive
from derive.symbolic.symbols import N


@dataclass(frozen=True)
class EstimatorFormula:
    """The estimate's `values` in the frame's coordinates, which hold where the `margins` are positive."""

    frame: Frame
    values: tuple[sp.Expr, ...]
    margins: tuple[sp.Expr, ...] = ()

    def at(self, expressions: Sequence[sp.Expr], n: int) -> list[sp.Expr]:
        """Expressions in the frame's symbols, at the estimate."""
        values = substitute(self.values, {N: sp.Integer(n)})
        return substitute(expressions, dict(zip(self.frame.symbols, values, strict=True)))

    def written(self, functions: Sequence[sp.Expr]) -> list[sp.Expr]:
        frame = self.frame
        if frame.symbols == frame.model.theta == frame.theta:
            return list(functions)
        return list(map(frame.rewrite if angles_in(functions) else frame.express, functions))

    def conditions(self, of: Coordinates, n: int) -> list[sp.Expr]:
        """Also what makes the coordinates real, which is known of them only inside Θ."""
        needs = [
            need for need in must_be_positive(sp.Tuple(*of.values)) if need not in self.frame.model.natural.positive
        ]
        found = [*substitute(self.margins, {N: sp.Integer(n)}), *self.at(self.written(needs), n)]
        return [margin for margin in dict.fromkeys(found) if not (margin.is_number and margin.is_positive)]

    def losses(self, errors: Sequence[sp.Expr], truth: TrueParameter, likelihood: Likelihood, n: int) -> list[sp.Expr]:
        """From functions of θ, followed by D(truth ‖ estimate)."""
        divergence = likelihood.divergence(partial(truth.of, likelihood.geometry), self.written)
        return self.at([*self.written(errors), divergence], n)


def formula_of(rule: Rule, frame: Frame) -> EstimatorFormula | None:
    """The frame is of the whole natural domain."""
    if not rule.shifts_mle:
        return EstimatorFormula(frame, frame.symbols)
    if rule.geometry.model.restricted:
        if rule.prior:
            return None  # a formula would say nothing of an MLE outside Θ
        rule = replace(rule, likelihood=rule.likelihood.unrestricted)
    else:
        frame = rule.geometry.frame(frame.coordinates)
    form = rule.find_closed_form(frame.coordinates, frame)
    return None if form is None else EstimatorFormula(frame, form.values, form.margins)
