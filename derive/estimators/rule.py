"""What an estimator is. A new one subclasses `Rule`, and needs only `solution` and `expander`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import sympy as sp
from sympy.core.function import AppliedUndef

from derive.declaration.model import Coordinates
from derive.errors import DeriveError, DoesNotExist, InvalidInput, NoClosedForm, as_typed, require_numbers, use_series
from derive.evaluation.balls import Vector
from derive.expansions.calculus import Calculus
from derive.expansions.series import Expander, Terms
from derive.failures import Unresolved
from derive.geometry.frame import Frame
from derive.geometry.geometry import Geometry
from derive.inference.assumptions import Assumption, failures, finite_crossings, steepness
from derive.inference.closed_form import ClosedForm, converted
from derive.inference.sample import Sample
from derive.inference.solution import Solution
from derive.models.likelihood import Likelihood
from derive.models.priors import PriorDensity
from derive.numerics.domains.region import as_inequality
from derive.public_calls import public
from derive.symbolic.printing import mathematics
from derive.symbolic.rational_functions import TooLarge

if TYPE_CHECKING:
    from derive.batch.plan import Plan


METHODS = ["auto", "quadrature", "mpmath"]
_DOUBLE_DIGITS = 15


@dataclass(frozen=True, eq=False)
class Rule(ABC):
    likelihood: Likelihood
    prior: PriorDensity | None = field(default=None, kw_only=True)

    kind: ClassVar[str]  # in JSON and in generated code
    name: ClassVar[str]
    shifts_mle: ClassVar[bool] = True
    is_posterior_mean: ClassVar[bool] = False  # then it is continuous in the data, and never on the boundary
    formula_is_complete: ClassVar[bool] = True  # where its condition fails, there is no estimate

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def geometry(self) -> Geometry:
        return self.likelihood.geometry

    @property
    def title(self) -> str:
        return self.name

    @property
    def detail(self) -> str:
        return f"prior {self.geometry.wording.prior(self.prior.label)}" if self.prior else ""

    @property
    def full_title(self) -> str:
        return ", ".join(filter(None, [self.title, self.detail]))

    @property
    def removes_bias_in(self) -> Coordinates | None:
        """For a correction, the coordinates in which it is the MLE plus a term in 1/N."""
        return None

    @property
    def own_coordinates(self) -> Coordinates | None:
        """Those that its definition depends on."""
        return self.removes_bias_in

    @property
    def constants(self) -> tuple[sp.Symbol, ...]:
        """Those that are still symbolic."""
        return (self.prior.region if self.prior else self.likelihood.model.domain).constants

    @property
    def symbolic(self) -> tuple[sp.Expr, ...]:
        """What stands in the way of numbers."""
        return *self.constants, *(self.prior.given.atoms(AppliedUndef) if self.prior else ())

    @property
    def needs_expectations(self) -> bool:
        return self.shifts_mle

    def on(self, likelihood: Likelihood) -> Self:
        """The same estimator for another likelihood with the same parameters, such as that of censored data."""
        if likelihood is self.likelihood:
            return self
        return replace(self, likelihood=likelihood, prior=self.prior and self.prior.on(likelihood))

    # Its value

    @abstractmethod
    def solution(self, sample: Sample, digits: int | None, method: str) -> Solution: ...

    def solve(self, sample: Sample, digits: int | None, method: str = "auto") -> tuple[Solution, int]:
        """The solution, and the digits to report."""
        require_numbers(self.symbolic)
        if self.needs_expectations:
            self.likelihood.require_expectations(f"the {self.title} estimate")
        solution = self.solution(sample, digits, method)
        if sample.is_rounded:
            return solution, min(digits or solution.quick_digits, solution.reached(_DOUBLE_DIGITS))
        return solution, digits or solution.quick_digits

    @property
    def integration_axes(self) -> int:
        """Of the quadrature that each estimate costs."""
        return 0

    def warnings(self, solution: Solution, digits: int) -> list[str]:
        return []

    def require_finite_moments(self, theta: Vector, rank: int = 3) -> None:
        """An expectation in closed form may have a value even where it diverges."""
        needs = self.likelihood.needs(rank)
        for margin, value in zip(needs, self.geometry.model.natural.function(needs)(*theta), strict=True):
            if not value > 0:
                raise DoesNotExist(
                    f"at {self.geometry.wording.point(theta)} the moments that the {self.title} rests on are "
                    f"infinite: they need {mathematics(as_inequality(margin))}"
                )

    def substitutes(self) -> dict[str, "Rule"]:
        """What may be shown where there is no estimate, by its name."""
        return {}

    # Its series

    @abstractmethod
    def expander(self, calculus: Calculus) -> Expander: ...

    def expand(self, frame: Frame, quantity: str, functions: Sequence[sp.Expr], order: int) -> Terms:
        return self.likelihood.expand(self.expander, frame, quantity, functions, order)

    # Its formula

    def solved(self, target: Coordinates, frame: Frame) -> ClosedForm:
        """In whichever coordinates come easiest."""
        raise NoClosedForm(f"the {self.title} estimator has no closed form")

    def closed_form(self, target: Coordinates, frame: Frame) -> ClosedForm:
        try:
            if self.prior is not None or not self.formula_is_complete:
                self._require_full_family()
            form = converted(self.geometry, self.solved(target, frame), target)
            if self.prior is None:
                return form
            # The conditions were shortened for an MLE inside Θ, which a restriction does not grant.
            margins = [*form.margins, *map(frame.express, self.geometry.model.restrictions), *self.prior.assumed]
            return replace(form, margins=tuple(dict.fromkeys(margins)))
        except TooLarge:
            raise NoClosedForm(f"the {self.title} estimator's formula is too large to work out") from None

    def _require_full_family(self) -> None:
        if self.likelihood.model.form is not None:
            raise NoClosedForm(
                f"off a full exponential family, the {self.title} estimator is no function of the MLE",
                advice=f"Use {as_typed('fit()', 'derive fit')} for numbers, or {use_series()}.",
            )

    def find_closed_form(self, target: Coordinates, frame: Frame) -> ClosedForm | None:
        with suppress(NoClosedForm, DoesNotExist):
            return self.closed_form(target, frame)
        return None

    def estimating_equations(self, frame: Frame) -> tuple[sp.Expr, ...]:
        """Functions of the estimate that equal the mean of the statistic, for an estimator that is defined so."""
        return ()

    # Its batch plan

    def plan(self, plan: "Plan", target: Coordinates) -> Sequence[sp.Expr]:
        """The target coordinates for many rows at once. Raises `Unresolved` where each row needs `solve`."""
        raise Unresolved(f"the {self.title} estimator has no batch plan")

    # What it rests on

    def conditions_on_prior(self) -> Sequence[Assumption]:
        """The first is the one that makes the estimate exist."""
        return ()

    @cached_property
    def assumptions(self) -> tuple[Assumption, ...]:
        self.likelihood.model.require_full("a check of the paper's assumptions")
        if self.constants:
            raise InvalidInput(f"{self.constants[0]} is symbolic, and the assumptions may depend on its value")
        return steepness(self.geometry), *[finite_crossings()] * bool(self.prior), *self.conditions_on_prior()

    @property
    def existence(self) -> Assumption:
        return self.assumptions[2]

    def caveats(self, rank: int = 3) -> list[str]:
        """Of a series whose cumulants hold so many derivatives."""
        if self.likelihood.model.form is not None:
            needs = [mathematics(as_inequality(margin)) for margin in self.likelihood.needs(rank)]
            return [f"This series holds where {' and '.join(needs)}."] * bool(needs)
        try:
            checks = public(lambda: self.assumptions)()
        except DeriveError as error:
            return [f"The conditions for this series were not checked: {error.reason}."]
        return [f"This series is only formal: {failure}." for failure in failures(checks)]
