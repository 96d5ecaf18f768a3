"""The bias-corrected MLE of equation (13)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import sympy as sp

from derive.declaration.model import Coordinates
from derive.estimators.first_order import Correction
from derive.estimators.rule import Rule
from derive.estimators.warnings import reversed_directions
from derive.expansions.calculus import Calculus, Element
from derive.expansions.series import Expander
from derive.geometry.frame import Frame
from derive.inference.closed_form import ClosedForm, inside, unchanged
from derive.inference.sample import Sample
from derive.inference.solution import Solution
from derive.symbolic.matrices import eliminate
from derive.symbolic.symbols import N

if TYPE_CHECKING:
    from derive.batch.plan import Plan


@dataclass(frozen=True, eq=False)
class BiasCorrected(Rule):
    unbiased_in: Coordinates
    kind, name = "bias_corrected", "bias-corrected MLE"

    @property
    def detail(self) -> str:
        return f"unbiased in {self.geometry.wording.coordinates(self.unbiased_in)}"

    @property
    def removes_bias_in(self) -> Coordinates:
        return self.unbiased_in

    @cached_property
    def _correction(self) -> Correction:
        return Correction(self, self.unbiased_in)

    def solution(self, sample: Sample, digits: int | None, method: str) -> Solution:
        return self._correction.solve(sample)

    def warnings(self, solution: Solution, digits: int) -> list[str]:
        return list(reversed_directions(solution, digits))

    def expander(self, calculus: Calculus) -> Expander:
        return _CorrectedSeries(self, calculus)

    def _corrected(self, frame: Frame) -> tuple[sp.Expr, ...] | None:
        """None if the MLE has no bias to remove."""
        own, terms = self.expand(frame, "estimate", self.unbiased_in.values, 1)
        return tuple(u + term / N for u, term in zip(own, terms, strict=True)) if any(terms) else None

    def solved(self, target: Coordinates, frame: Frame) -> ClosedForm:
        if (values := self._corrected(frame)) is None:
            return unchanged(target, frame)
        margins = inside(self.geometry, self.unbiased_in, self.geometry.model.natural, values)
        margins += tuple(map(frame.express, self.likelihood.needs(3)))
        return ClosedForm(self.unbiased_in, values, margins, frame)

    def plan(self, plan: "Plan", target: Coordinates) -> Sequence[sp.Expr]:
        if (values := self._corrected(frame := self.geometry.best_frame("standard"))) is None:
            return plan.read(plan.mle, target)
        return plan.read(plan.with_values(self.unbiased_in, plan.at_mle(values, frame.coordinates)), target)


class _CorrectedSeries(Expander):
    in_eta = False

    def __init__(self, rule: BiasCorrected, calculus: Calculus) -> None:
        super().__init__(calculus, rule.geometry.eta, rule.likelihood.sampling_moments(calculus))
        self.unbiased = rule.unbiased_in.values

    @cached_property
    def _rates(self) -> list[list[Element]]:
        """∂u/∂v, for the coordinates v in which bias is removed."""
        frame, size = self.calculus.frame, range(len(self.unbiased))
        by_theta = eliminate([[frame.d(frame.lift(v), i) for i in size] for v in self.unbiased], invert=True)[1]
        zero, adopt = frame.field.number(0), self.calculus.adopt
        return [
            [adopt(sum((row[j] * by_theta[j][a] for j in size if by_theta[j][a]), zero)) for a in size]
            for row in self.calculus.theta_rates
        ]

    def step(self, axis: int, order: int) -> Element:
        """ṽ = v̂ − bias/N exactly; beyond first order, the linear term must cancel the higher ones."""
        series = map(self.taylor, self.unbiased)
        wanted = [self.sampling.average(v, 1) if order == 1 else self.shift.average(v, order, (), 2) for v in series]
        return -self.calculus.dot(zip(self._rates[axis], wanted, strict=True))

    def estimate(self, function: sp.Expr, order: int) -> list[Element]:
        if function not in self.unbiased:
            return super().estimate(function, order)
        taylor, zero = self.taylor(function), self.calculus.zero
        bias = self.sampling.average(taylor, 1) if order and function not in self.eta else zero
        return [taylor.function, -bias, *[zero] * order][: order + 1]
