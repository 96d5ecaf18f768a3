"""An estimate in numbers."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import mpmath
import sympy as sp

from derive.certainty import Certainty
from derive.errors import DeriveError, DoesNotExist
from derive.estimators.rule import Rule
from derive.estimators.warnings import outside_domain
from derive.failures import Unresolved
from derive.inference.solution import Solution
from derive.models.scipy_distribution import scipy_arguments, scipy_distribution
from derive.public_calls import public
from derive.reports.display import Displayed
from derive.reports.document import Document, Paragraph, Table, number

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen


class Estimate(Displayed):
    """Numbers with `digits` right digits each. θ and the standard parameters are worked out when first read.

    `certainty` says whether the digits are proved or checked numerically.
    """

    def __init__(self, solution: Solution, digits: int, rule: Rule, missing: int = 0) -> None:
        self._rule, self.missing = rule, missing  # the rows that `fit` skipped
        self.solution, self.digits, self.method = solution, digits, solution.method
        self.n, self.mean = solution.sample.n, solution.sample.mean
        geometry = solution.geometry
        self._functions = {"eta": geometry.eta, "theta": geometry.theta, "standard": geometry.model.standard.values}
        self._model = geometry.model
        if self._model.scipy is not None:
            self._functions["scipy"] = scipy_arguments(self._model)
        self._names = {
            "eta": geometry.eta_coordinates.symbols,
            "theta": geometry.theta,
            "standard": geometry.model.standard.symbols,
        }
        self._known: dict[str, Any] = {}
        self.keys = ["standard", "theta", *["eta"] * bool(geometry.eta)]  # of the coordinates that it has
        self._certified("eta" if geometry.eta else "standard")

    @property
    def eta(self) -> tuple[mpmath.mpf, ...]:
        self._model.require_full("the mean parameter η")
        return self._certified("eta")

    def _certified(self, key: str, fewer: int | None = None) -> tuple[mpmath.mpf, ...]:
        """What is known does not wait for another thread's computation."""
        return known if isinstance(known := self._known.get(key), tuple) else self._certify(key, fewer)

    @public
    def _certify(self, key: str, fewer: int | None) -> tuple[mpmath.mpf, ...]:
        if key not in self._known:
            solution, functions = self.solution, self._functions[key.removeprefix("errors in ")]
            if key.startswith("errors in "):
                errors = solution.certified_errors(functions, self.digits, fewer or self.digits)
                if fewer:
                    return errors
                self._known[key] = errors
            else:
                self._known[key] = solution.certified(functions, self.digits)
        if isinstance(self._known[key], DeriveError):
            raise self._known[key]
        return self._known[key]

    @property
    @public
    def certainty(self) -> Certainty:
        if "certainty" not in self._known:
            self._known["certainty"] = Certainty.CHECKED
            with suppress(DeriveError, Unresolved):
                self._known["certainty"] = self.solution.certainty(self.digits)
        return self._known["certainty"]

    @property
    def theta(self) -> tuple[mpmath.mpf, ...]:
        return self._certified("theta")

    @property
    def standard(self) -> dict[str, mpmath.mpf]:
        return dict(zip(map(str, self._names["standard"]), self._certified("standard"), strict=True))

    @property
    def standard_errors(self) -> dict[str, mpmath.mpf]:
        """Of the standard parameters, from the Fisher information at the estimate, with `digits` right digits.

        NaN where there is none: on the boundary, or for the direction of balanced angles.
        """
        return self.errors("standard")

    def errors(self, key: str, digits: int | None = None) -> dict[str, mpmath.mpf]:
        """The standard errors of "eta", "theta" or "standard". Fewer `digits` than the estimate's may come sooner."""
        fewer = digits if digits and digits < self.digits else None
        return dict(zip(map(str, self._names[key]), self._certified(f"errors in {key}", fewer), strict=True))

    @property
    @public
    def _marks(self) -> tuple[str | None, list[str]]:
        if "marks" not in self._known:
            remark = self.solution.sample.located.remark if self.solution.sample.interior else ""
            turned = [*self._rule.warnings(self.solution, self.digits), *[remark] * bool(remark)]
            self._known["marks"] = outside_domain(self.solution, self.digits), turned
        return self._known["marks"]

    @property
    def in_domain(self) -> bool:
        """Whether the estimate meets the family's restrictions, which the MLE and its correction need not."""
        return self._marks[0] is None

    def warnings(self) -> list[str]:
        """That the estimate is not in the declared domain, or that a correction has reversed its direction."""
        outside, turned = self._marks
        return [outside, *turned] if outside else turned[:]

    def to_scipy(self) -> rv_frozen:
        """The estimated distribution, frozen, from scipy.stats.

        >>> import derive, families
        >>> float(derive.mle(families.exponential()).fit([1, 2, 6]).to_scipy().mean())
        3.0
        """
        scipy_arguments(self._model)  # it says so if the family names no distribution
        numbers = self._certified("scipy")
        if not all(map(mpmath.isfinite, numbers)):
            raise DoesNotExist("the estimate lies on the boundary, where a parameter of the distribution is infinite")
        return scipy_distribution(self._model, numbers)

    def outcome(self, key: str) -> dict[str, mpmath.mpf] | DeriveError:
        """The values of "eta", "theta" or "standard" by name, or the reason why there are none."""
        try:
            return dict(zip(map(str, self._names[key]), self._certified(key), strict=True))
        except DeriveError as error:
            self._known[key] = error
            return error

    def __getstate__(self) -> dict[str, Any]:
        for key in [*filter(self._functions.get, self._functions), *(f"errors in {key}" for key in self.keys)]:
            try:
                self._certified(key)
            except DeriveError as error:
                self._known[key] = error
        _ = self.warnings(), self.certainty
        return {**self.__dict__, "solution": None, "_rule": None}

    def document(self) -> Document:
        values: dict[str, mpmath.mpf] = {}
        notes = [f"{self.digits} digits, by {self.method}; {self.certainty}", *self.warnings()]
        for outcome in map(self.outcome, self.keys):
            if isinstance(outcome, DeriveError):
                notes.append(str(outcome))
            else:
                values |= outcome
        rows = [[sp.Symbol(name), number(value, self.digits)] for name, value in values.items()]
        return [Table(None, rows), *map(Paragraph, dict.fromkeys(notes))]
