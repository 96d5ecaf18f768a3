"""An estimator as expressions in the MLE."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sympy as sp

from derive.batch.plan import exact_form
from derive.declaration.model import Coordinates
from derive.estimators.rule import MaximumLikelihood, WithPrior
from derive.estimators.solver import Solver
from derive.geometry.frame import Frame
from derive.laws.angles import angles_in
from derive.laws.true_parameter import TrueParameter
from derive.models.exponential import Means
from derive.symbolic.shared_parts import inner, substitute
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

    def losses(self, errors: Sequence[sp.Expr], truth: TrueParameter, means: Means, n: int) -> list[sp.Expr]:
        """From functions of θ, followed by D(truth ‖ estimate)."""
        geometry = means.geometry
        dual, *eta = truth.of(geometry, [geometry.dual_potential, *geometry.eta])
        *errors, psi = self.written([*errors, geometry.model.psi])
        return self.at([*errors, psi - inner(self.frame.theta, eta) + dual], n)


def formula_of(solver: Solver, means: Means, frame: Frame) -> EstimatorFormula | None:
    """`means` and `frame` are of the whole natural domain."""
    rule = solver.rule
    if isinstance(rule, MaximumLikelihood):
        return EstimatorFormula(frame, frame.symbols)
    if rule.geometry.model.restricted and isinstance(rule, WithPrior):
        return None  # a formula would say nothing of an MLE outside Θ
    if rule.geometry is not means.geometry and not isinstance(rule, WithPrior):
        solver = Solver(replace(rule, geometry=means.geometry), means)
    elif rule.geometry is not means.geometry:
        frame = rule.geometry.frame(frame.coordinates)
    form = exact_form(solver, frame.coordinates, frame)
    return None if form is None else EstimatorFormula(frame, form.values, form.margins)
