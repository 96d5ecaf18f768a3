"""The likelihood of observations of which some are only known to be at least their value."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import prod

import sympy as sp

from derive.declaration.measures import ends_of, whole_trial
from derive.declaration.model import GivenDensity, Model
from derive.errors import InvalidInput, NoClosedForm
from derive.models.any_density import AnyDensity
from derive.numerics.cells import Cell
from derive.numerics.integrate.closed_form import Marginal, integrate_innermost
from derive.symbolic.averages import Factor, Index, Law
from derive.symbolic.shared_parts import Differentiator, inner, substitute

_BOUND = sp.Dummy("c", real=True)


def by_its_density(model: Model) -> Model:
    """Censoring loses the sufficient statistic, so an exponential family becomes a density like any other."""
    if isinstance(model.form, GivenDensity):
        return model
    observation = model.observation
    if observation is None or observation.carrier is None or len(observation.x) > 1 or observation.angle:
        raise InvalidInput("censoring needs a model of one number on a line, declared with its carrier and support")
    natural = model.form.theta if model.form else model.theta
    density = observation.carrier * sp.exp(inner(natural, observation.statistic) - model.psi, evaluate=False)
    ends = ends_of(observation, whole_trial(model.natural.constants))
    return replace(model, psi=sp.S.Zero, form=GivenDensity(density, ends))


class Censored(AnyDensity):
    """Expectations take every unit to be censored at one known `time`, which is type I censoring.

    Where the data have no one time, the information is the observed one, and nothing else is known.
    """

    def __init__(self, model: Model, time: sp.Expr | None, rows: Sequence[sp.Expr]) -> None:
        self.time, self.rows = time, rows
        self.has_expectations = time is not None and isinstance(model.form, GivenDensity) and not model.form.margins
        super().__init__(model, summaries=2)

    def __reduce__(self) -> tuple:
        return Censored, (self.model, self.time, self.rows)

    @cached_property
    def log_survival(self) -> sp.Expr:
        """ln P(X ≥ x)."""
        closed = self.pivot and self.pivot.survival()
        if closed is not None or (closed := self._integrated()) is not None:
            return closed
        beyond = self.named(self.law_between((_BOUND, self.ends[1]), further=(_BOUND,)), ())
        return sp.log(substitute([beyond], {_BOUND: self.x})[0], evaluate=False)

    def _integrated(self) -> sp.Expr | None:
        """Where the tail is that of a normal, an exponential or a Pareto variable, in x or in its logarithm."""
        y, (low, high) = sp.Dummy(real=True), self.ends
        ways = [(y, _BOUND), *[(sp.exp(y), sp.log(_BOUND))] * (low == 0)]
        for x, start in ways if high is None and not self.discrete and not self.form.margins else ():
            kernel = substitute([self.log_density], {self.x: x})[0] + sp.log(x.diff(y))
            cell = Cell((*self.theta, y), (*[(None, None)] * len(self.theta), (start, None)), ())
            found = integrate_innermost(Marginal(cell, kernel, ()), self.model.natural.positive, finite=True)
            if found is not None:
                return substitute([found.log_density], {_BOUND: self.x})[0]
        return None

    @cached_property
    def laws_of_rows(self) -> tuple[Law, ...]:
        margins = self.form.margins
        return tuple(Law(self.x, self.arguments, log, margins) for log in (self.log_density, self.log_survival))

    @cached_property
    def _before(self) -> Law:
        assert self.time is not None
        return self.law_between((self.ends[0], self.time - int(self.discrete)))

    def _moment(self, indices: tuple[Index, ...]) -> sp.Expr:
        survival = self.laws_of_rows[1]
        at_time = sp.exp(self.log_survival) * prod(survival.derivative(Factor(index)) for index in indices)
        return self.named(self._before, indices) + substitute([at_time], {self.x: self.time})[0]

    def joint_cumulant(self, indices: Sequence[Index]) -> sp.Expr:
        if self.has_expectations:
            return super().joint_cumulant(indices)
        if list(map(len, indices)) != [1, 1]:
            self.require_expectations("this estimator")
        differentiate, ((a,), (b,)) = Differentiator(), indices
        return -differentiate(differentiate(self.log(sp.S.One, self.rows), self.theta[a]), self.theta[b])

    def require_expectations(self, what: str) -> None:
        if not self.has_expectations:
            cause = (
                "the support moves with the parameters"
                if self.form.margins
                else ("the data have no one censoring time that lies above every observed value")
            )
            raise NoClosedForm(f"{what} needs expectations under type I censoring, and {cause}")

    def needs(self, rank: int) -> list[sp.Expr]:
        return []  # every expectation is a quadrature, which finds out for itself
