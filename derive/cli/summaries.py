"""Several results together, as a document and as plain data. The commands are made of these."""

from collections.abc import Sequence
from typing import Any

import sympy as sp

from derive.api.estimator import Estimator
from derive.api.family import Family
from derive.api.results import Formula
from derive.errors import DoesNotExist, InvalidInput, NoClosedForm, PrecisionNotReached
from derive.failures import Unresolved
from derive.inference.prior_mass import PriorMass, exact_mass, prior_mass
from derive.models.priors import read_prior
from derive.numerics.domains.region import as_condition, as_inequality
from derive.public_calls import public
from derive.reports.abbreviate import abbreviate
from derive.reports.document import Document, Equations, Heading, Label, Paragraph, Table
from derive.reports.family_steps import MAX_LISTED_T, cumulants, inverse, potential, standard, vector

_QUICK_NODES = 2_000


def _jeffreys_mass(family: Family) -> sp.Expr | None:
    """Exact, infinite, or to ten digits where that is quick; otherwise None."""
    weight = read_prior(family.likelihood, "jeffreys")
    try:
        if (mass := exact_mass(weight)) is not None or weight.region.constants:
            return mass
        if family.dimension <= 2:
            return sp.Float(prior_mass(weight, 10, _QUICK_NODES), 10)
        PriorMass(weight)
        return None
    except DoesNotExist:
        return sp.oo
    except (PrecisionNotReached, Unresolved):
        return None


class GeometrySummary:
    @public
    def __init__(self, family: Family, coords: Any) -> None:
        self.family, geometry = family, family.geometry
        self.frame = frame = geometry.best_frame("standard") if coords is None else geometry.frame(coords)
        tensors = [*cumulants(geometry, frame, 1), *cumulants(geometry, frame, 2), *inverse(frame)]
        self.rows: list[tuple[Label, sp.Expr]] = [
            *((axis, value) for axis, value in zip(geometry.theta, frame.theta, strict=True) if axis != value),
            *((entry.label, entry.value) for entry in [*tensors, *cumulants(geometry, frame, 3)]),
            (("φ", r"\varphi"), frame.express(geometry.dual_potential)),
        ]
        self.jeffreys = family.prior_density("jeffreys", frame.coordinates)
        self.mass = _jeffreys_mass(family)

    def document(self) -> Document:
        model, frame = self.family.model, self.frame
        size, names = len(model.theta), ", ".join(map(str, frame.symbols))
        statistic = model.observation.statistic if model.observation else ()
        entries = [*potential(model), *standard(model), *vector("statistic", r"\mathrm{statistic}_{#}", statistic)]
        declared = [(entry.label, entry.value) for entry in entries]
        hidden = "" if size <= MAX_LISTED_T else " T is left out; Family.T has it."
        prior: list[tuple[Label, Any]] = [(("w_J", r"w_{\mathrm{J}}"), self.jeffreys)]
        prior += [] if self.mass is None else [(("∫ w_J", r"\int w_{\mathrm{J}}"), self.mass)]
        return [
            Heading(f"The {model.name} family" if model.name != "family" else "The family"),
            Paragraph(f"Natural parameters: {', '.join(map(str, model.theta))}."),
            Equations(declared, condition=as_condition(model.domain.positive)),
            Heading("Geometry"),
            Paragraph(
                f"Written in {names}. Indices refer to θ, and only distinct entries other than zero are listed.{hidden}"
            ),
            Equations(self.rows),
            Heading("Jeffreys' prior"),
            Paragraph(f"As a density with respect to {names}, not normalised."),
            Equations(prior),
        ]

    def data(self) -> dict[str, Any]:
        model = self.family.model
        return {
            "name": model.name,
            "theta": list(map(str, model.theta)),
            "psi": str(model.psi),
            "domain": [str(as_inequality(margin)) for margin in model.domain.positive],
            "standard": {name: str(value) for name, value in model.standard.scope.items()},
            "coords": list(map(str, self.frame.symbols)),
            "geometry": {
                (label[0] if isinstance(label, tuple) else str(label)): str(value) for label, value in self.rows
            },
            "jeffreys": str(self.jeffreys),
            "jeffreys_normaliser": None if self.mass is None else str(self.mass),
        }


class AssumptionSummary:
    def __init__(self, estimators: Sequence[Estimator]) -> None:
        self.rows: dict[str, dict[str, Any]] = {}
        self.skipped = ""
        for estimator in estimators:
            try:
                for check in estimator.assumptions():
                    scope = "" if check.name in ("steep", "Assumption 1") else estimator.rule.detail
                    found = {"holds": check.holds, "verdict": check.verdict, "method": check.method}
                    self.rows[check.name] = {"name": check.name, "statement": check.statement, "for": scope, **found}
            except (InvalidInput, PrecisionNotReached) as error:
                self.skipped = f"Not checked: {error}."

    def document(self) -> Document:
        rows = [
            [name, row["for"], row["method"], row["verdict"]]
            for name, row in sorted(self.rows.items(), key=lambda r: (r[0] != "steep", r[0]))
        ]
        return [
            Heading("Assumptions"),
            *[Table(None, rows)] * bool(rows),
            *[Paragraph(self.skipped)] * bool(self.skipped),
        ]

    def data(self) -> list[dict[str, Any]]:
        return list(self.rows.values())


class FormulaSummary:
    def __init__(self, estimators: Sequence[Estimator], coords: Any, order: int) -> None:
        self.estimators = estimators
        self.series = [
            estimator.expansion(order, coords, self._written_in(estimator, coords)) for estimator in estimators
        ]
        self.exact: list[Formula | NoClosedForm | DoesNotExist | PrecisionNotReached] = []
        for estimator in estimators:
            try:
                self.exact.append(estimator.formula(coords))
            except (NoClosedForm, DoesNotExist, PrecisionNotReached) as error:
                self.exact.append(error)

    @staticmethod
    @public
    def _written_in(estimator: Estimator, coords: Any) -> Any:
        return estimator.rule.geometry.best_frame(coords, "standard").coordinates

    @public
    def _equation(self, estimator: Estimator, exact: Any) -> Sequence[sp.Eq]:
        rule = estimator.rule
        wanted = not isinstance(exact, Formula) and rule.estimating_equations(rule.geometry.best_frame("standard"))
        return estimator.equation() if wanted else ()

    def document(self) -> Document:
        document: Document = [
            Paragraph("On the right, each parameter stands for its maximum-likelihood estimate from N observations.")
        ]
        for estimator, exact, series in zip(self.estimators, self.exact, self.series, strict=True):
            document.append(Heading(estimator.title[0].upper() + estimator.title[1:]))
            if isinstance(exact, Formula):
                document += [Paragraph("Exactly:"), *exact.document()]
            else:
                document.append(Paragraph(f"No exact formula: {exact}".removesuffix(".") + "."))
            if equations := self._equation(estimator, exact):
                document += [
                    Paragraph("A stationary point solves, in its own parameters:"),
                    Equations([(e.lhs, e.rhs) for e in equations]),
                ]
            if estimator.rule.shifts_mle:
                document += [Paragraph("As a series:"), *series.document()]
        warnings = [warning for series in self.series for warning in series.warnings()]
        shared = [
            Paragraph(warning) for warning in dict.fromkeys(warnings) if warnings.count(warning) == len(self.series) > 1
        ]
        return [*(block for block in document if block not in shared), *shared]

    def data(self) -> list[dict[str, Any]]:
        found = []
        for estimator, exact, series in zip(self.estimators, self.exact, self.series, strict=True):
            definitions, flat = abbreviate([term for row in series.terms for term in row])
            width = len(series.coords)
            found.append({
                "estimator": estimator.rule.kind,
                "title": estimator.title,
                "coords": list(map(str, series.coords)),
                "symbols": list(map(str, series.symbols)),
                "formula": list(map(str, exact)) if isinstance(exact, Formula) else None,
                "condition": str(exact.condition) if isinstance(exact, Formula) else None,
                "reason": None if isinstance(exact, Formula) else str(exact),
                "equation": [f"{e.lhs} = {e.rhs}" for e in self._equation(estimator, exact)],
                "terms": [list(map(str, flat[k : k + width])) for k in range(0, len(flat), width)],
                "where": {str(name): str(value) for name, value in definitions},
                "warnings": series.warnings(),
            })  # fmt: skip
        return found
