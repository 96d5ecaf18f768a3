"""What estimators return."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import mpmath
import sympy as sp

from derive.algebra.symbols import N
from derive.api.boundary import public
from derive.data.frozen import freeze, scipy_arguments
from derive.declaration.text import parse, parse_numbers
from derive.errors import DeriveError, DoesNotExist
from derive.geometry.means import Means
from derive.output.document import Displayed, Document, Equations, Marked, Paragraph, Table, number
from derive.priors import Weight
from derive.values.assumptions import Assumption
from derive.values.digits import rounded
from derive.values.mixture import Mixture
from derive.values.sample import Sample
from derive.values.solution import Solution

if TYPE_CHECKING:
    from derive.api.compiled import Compiled
    from derive.declaration.model import Coordinates
    from derive.formulas.series import Terms
    from derive.rules import Rule


def truncated(terms: Terms) -> tuple[sp.Expr, ...]:
    return tuple(sp.Add(*[term / N**k for k, term in enumerate(column)]) for column in zip(*terms, strict=True))


@dataclass(frozen=True, repr=False)
class Formula(Sequence, Displayed):
    """An estimator for finite N: one expression for each of `coords`, in N and the MLE's values of `symbols`."""

    expressions: tuple[sp.Expr, ...]
    condition: sp.Basic
    symbols: tuple[sp.Symbol, ...]
    coords: tuple[sp.Symbol, ...]

    def __getitem__(self, index: Any) -> Any:
        return self.expressions[index]

    def __len__(self) -> int:
        return len(self.expressions)

    def document(self) -> Document:
        rows = [(Marked(name), value) for name, value in zip(self.coords, self.expressions, strict=True)]
        return [Equations(rows, hats=self.symbols, condition=self.condition)]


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

    @property
    def order(self) -> int:
        return len(self.terms) - 1

    @property
    def expressions(self) -> tuple[sp.Expr, ...]:
        """The truncated sums."""
        return truncated(self.terms)

    @public
    def compile(self) -> Compiled:
        """The truncated sums as a NumPy function of n and an array of means, like `Estimator.compile`."""
        from derive.api.compiled import Compiled
        from derive.batch.compiled import Batch

        rule, written_in, terms = self.source
        return Compiled(Batch(rule, written_in, truncated(terms)), tuple(map(str, self.coords)))

    def document(self) -> Document:
        rows = [(Marked(name, self.quantity), column) for name, *column in zip(self.coords, *self.terms, strict=True)]
        hats = self.symbols if self.quantity == "estimate" else ()
        return [Equations(rows, hats=hats), *map(Paragraph, self.warnings())]


class Estimate(Displayed):
    """Numbers with `digits` right digits each. θ and the standard parameters are worked out when first read."""

    missing = 0  # the rows that `fit` skipped

    def __init__(self, solution: Solution, digits: int) -> None:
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
        self.eta = self._certified("eta")

    @public
    def _certified(self, key: str) -> tuple[mpmath.mpf, ...]:
        if key not in self._known:
            solution, functions = self.solution, self._functions[key.removeprefix("errors in ")]
            if key.startswith("errors in "):
                self._known[key] = tuple(rounded(error, 6) for error in solution.errors(functions))
            else:
                self._known[key] = solution.certified(functions, self.digits)
        if isinstance(self._known[key], DeriveError):
            raise self._known[key]
        return self._known[key]

    @property
    def theta(self) -> tuple[mpmath.mpf, ...]:
        return self._certified("theta")

    @property
    def standard(self) -> dict[str, mpmath.mpf]:
        return dict(zip(map(str, self._names["standard"]), self._certified("standard"), strict=True))

    @property
    def standard_errors(self) -> dict[str, mpmath.mpf]:
        """Of the standard parameters, from the Fisher information at the estimate; NaN on the boundary."""
        return self.errors("standard")

    def errors(self, key: str) -> dict[str, mpmath.mpf]:
        """The standard errors of "eta", "theta" or "standard"."""
        return dict(zip(map(str, self._names[key]), self._certified(f"errors in {key}"), strict=True))

    def to_scipy(self) -> Any:
        """The estimated distribution, frozen, from scipy.stats.

        >>> import derive, families
        >>> float(derive.mle(families.exponential()).fit([1, 2, 6]).to_scipy().mean())
        3.0
        """
        scipy_arguments(self._model)  # it says so if the family names no distribution
        numbers = [float(value) for value in self._certified("scipy")]
        if not all(map(math.isfinite, numbers)):
            raise DoesNotExist("the estimate lies on the boundary, where a parameter of the distribution is infinite")
        return freeze(self._model, numbers)

    def outcome(self, key: str) -> dict[str, mpmath.mpf] | DeriveError:
        """The values of "eta", "theta" or "standard" by name, or the reason why there are none."""
        try:
            return dict(zip(map(str, self._names[key]), self._certified(key), strict=True))
        except DeriveError as error:
            self._known[key] = error
            return error

    def __getstate__(self) -> dict[str, Any]:
        for key in [*self._functions, *(f"errors in {key}" for key in self._names)]:
            try:
                self._certified(key)
            except DeriveError as error:
                self._known[key] = error
        return {**self.__dict__, "solution": None}

    def document(self) -> Document:
        values: dict[str, mpmath.mpf] = {}
        notes = [f"{self.digits} digits, by {self.method}"]
        for outcome in map(self.outcome, ("standard", "theta", "eta")):
            if isinstance(outcome, DeriveError):
                notes.append(str(outcome))
            else:
                values |= outcome
        rows = [[sp.Symbol(name), number(value, self.digits)] for name, value in values.items()]
        return [Table(None, rows), *map(Paragraph, dict.fromkeys(notes))]


class Posterior:
    """The posterior for given data. Every number has `digits` right digits."""

    def __init__(self, mixture: Mixture) -> None:
        self._mixture, self.digits = mixture, mixture.digits

    def __reduce__(self) -> tuple[Callable[..., Posterior], tuple]:
        sample = self._mixture.sample
        return _posterior, (self._mixture.weight, sample.n, sample.mean, self.digits)

    @public
    def expectation(self, of: Any) -> mpmath.mpf:
        """The posterior mean of an expression in θ, η or the standard parameters."""
        return self._mixture.expectation(parse(of, self._mixture.weight.geometry.scope, "of"), str(of))

    @public
    def predictive(self, x: Any) -> mpmath.mpf:
        """The Bayes predictive density f_w of Section III at a new observation, carrier included."""
        return self._mixture.predictive(parse_numbers(x, "x"))

    @public
    def log_evidence(self, normalise: bool = True) -> mpmath.mpf:
        """ln ∫ exp(N (θ·x̄ − ψ)) w dθ with w scaled to integrate to 1. Add Σ ln carrier(x_t) for the data's density."""
        return self._mixture.log_evidence(normalise)


@public
def _posterior(weight: Weight, n: sp.Expr, mean: tuple[sp.Expr, ...], digits: int) -> Posterior:
    return Posterior(Mixture(weight, Sample(Means(weight.geometry), n, mean), digits))


@dataclass(frozen=True, repr=False)
class Assumptions(Displayed):
    """Steepness and the paper's assumptions that an estimator rests on. Look one up by "steep" or its number."""

    checks: tuple[Assumption, ...]

    def __iter__(self) -> Iterator[Assumption]:
        return iter(self.checks)

    def __getitem__(self, key: int | str) -> Assumption:
        return {check.name: check for check in self.checks}[f"Assumption {key}" if isinstance(key, int) else key]

    @property
    def holds(self) -> bool:
        return all(check.holds for check in self.checks)

    @cached_property
    def condition(self) -> sp.Basic:
        """The N for which all hold, leaving aside any whose threshold depends on the mean."""
        return max(self.checks, key=lambda check: (not check.holds, check.threshold or 0)).condition

    def document(self) -> Document:
        return [Table(None, [[check.name, check.verdict, f"({check.method})"] for check in self.checks])]
