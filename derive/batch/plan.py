"""An estimator as expressions in N and the mean, with a numerical step wherever there is no closed form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from derive.batch.inverse import Inverse
from derive.declaration.model import Coordinates
from derive.errors import NoClosedForm
from derive.evaluation.on_arrays import Array
from derive.failures import Unresolved
from derive.geometry.frame import Frame
from derive.inference.posterior_forms import Conjugacy
from derive.models.likelihood import Likelihood
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.shared_parts import substitute
from derive.symbolic.symbols import N

Values = Sequence[sp.Expr]


@dataclass(frozen=True)
class NumericalStep:
    """`solve` takes the trials of `given` and returns those of the `unknowns`."""

    given: Values
    solve: Callable[[Array], Array]
    unknowns: tuple[sp.Symbol, ...]


@dataclass(frozen=True)
class PlannedMember:
    """A member of the family. Where θ has a closed form in η, coordinates are better written in η directly."""

    theta: Values
    eta: Values | None = None
    closed: bool = False


class Plan:
    """It holds where all `guards` and `conditions` are positive. A negative condition means there is no estimate."""

    def __init__(self, likelihood: Likelihood, tolerance: float) -> None:
        self.likelihood, self.geometry, self.tolerance = likelihood, likelihood.geometry, tolerance
        self.steps: list[NumericalStep] = []
        self.guards: list[sp.Expr] = []
        self.conditions: list[sp.Expr] = []
        self.assumes_existence = False
        self.mle = self.with_mean(likelihood.mean)

    @cached_property
    def inverse(self) -> Inverse:
        return Inverse(self.likelihood)

    def require(self, margins: Values) -> None:
        self.conditions += margins

    def guard(self, margins: Values) -> None:
        self.guards += margins

    def at(self, member: PlannedMember, functions: Values) -> list[sp.Expr]:
        return substitute(functions, dict(zip(self.geometry.theta, member.theta, strict=True)))

    def at_mle(self, expressions: Values, written_in: Coordinates) -> list[sp.Expr]:
        return substitute(expressions, dict(zip(written_in.symbols, self._read(self.mle, written_in), strict=True)))

    def _unknowns(self, given: Values, solve: Callable[[Array], Array], count: int) -> tuple[sp.Symbol, ...]:
        self.steps.append(NumericalStep(given, solve, tuple(sp.Dummy(real=True) for _ in range(count))))
        return self.steps[-1].unknowns

    def near_peak(self, solve: Callable[[Array], Array], count: int, tails_matter: bool = True) -> Values:
        """The results of a step that is given the data and the MLE, and so would miss a tail that diverges."""
        self.assumes_existence |= tails_matter
        return self._unknowns([*self.likelihood.data, *self.mle.theta], solve, count)

    def _theta_in(self, frame: Frame, values: Values) -> list[sp.Expr]:
        """A formula for an inverse may have a value even where nothing maps to it."""
        try:
            _, ranges = self.geometry.image(frame, self.geometry.model.natural)
        except NoClosedForm as error:
            raise Unresolved(str(error)) from None
        meaning = dict(zip(frame.symbols, values, strict=True))
        self.guard(substitute(ranges, meaning))
        return substitute(frame.theta, meaning)

    def with_theta(self, theta: Values) -> PlannedMember:
        return PlannedMember(theta)

    def with_values(self, coordinates: Coordinates, values: Values) -> PlannedMember:
        if (frame := self.geometry.find_frame(coordinates)) is None:
            raise Unresolved("theta has no closed form in these coordinates")
        member = PlannedMember(self._theta_in(frame, values))
        self.require(self.at(member, self.geometry.model.natural.positive))
        return member

    def with_mean(self, eta: Values) -> PlannedMember:
        geometry = self.geometry
        if (frame := geometry.find_frame(geometry.eta_coordinates)) is None:
            theta = self._unknowns(eta, self.inverse, geometry.size)
            self.guard([1 + abs(value) for value in theta])  # NaN where no member has this mean
            return PlannedMember(theta, eta)
        member = PlannedMember(self._theta_in(frame, eta), eta, closed=True)
        self.guard(self.at(member, geometry.model.natural.positive))
        return member

    def updated(self, prior: Conjugacy) -> PlannedMember:
        if prior.is_flat:
            return self.mle
        self.require([N + prior.strength])
        return self.with_mean(prior.updated(N, self.likelihood.mean))

    def read(self, member: PlannedMember, target: Coordinates) -> Values:
        """The coordinates of an estimate. Formulas were simplified with the signs of Θ, so it must lie there."""
        self.guard(self.at(member, self.geometry.model.restrictions))
        return self._read(member, target)

    def series(self, expressions: Values, written_in: Coordinates) -> Values:
        self.require(self.at(self.mle, self.geometry.model.restrictions))  # a series is for an MLE inside Θ
        return self.at_mle(expressions, written_in)

    def _read(self, member: PlannedMember, target: Coordinates) -> Values:
        geometry = self.geometry
        if member.eta is not None and target.values == geometry.eta:
            return member.eta
        if member.eta is not None and member.closed:
            source = geometry.eta_coordinates
            try:
                return substitute(geometry.between(source, target), dict(zip(source.symbols, member.eta, strict=True)))
            except (NoClosedForm, TooLarge):
                pass
        return self.at(member, target.values)
