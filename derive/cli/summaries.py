"""Several results together, as a document and as plain data. The commands are made of these."""

from collections.abc import Sequence
from typing import Any

import sympy as sp

from derive import limits
from derive.api.estimator import Estimator
from derive.api.family import Family
from derive.api.results import Formula
from derive.errors import DeriveError, DoesNotExist, InvalidInput, NoClosedForm, PrecisionNotReached
from derive.failures import Unresolved
from derive.inference.prior_mass import PriorMass, exact_mass, prior_mass
from derive.models.priors import read_prior
from derive.numerics.domains.region import as_inequality
from derive.public_calls import public
from derive.reports.abbreviate import abbreviate, numbered
from derive.reports.document import Document, Heading, Paragraph, Table
from derive.reports.family_steps import FamilySteps, vector
from derive.reports.formula_sheet import formula_sheet
from derive.reports.sentences import message, own, say
from derive.reports.steps import Equality, flattened
from derive.symbolic.arguments import whole_number
from derive.symbolic.shared_parts import inner, symbols_in, tree_size

_SHORT = 30  # leaves; in JSON, a series up to this size has no named parts
_MOST_IN_T = 4  # dimensions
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
        self.frame = geometry.best_frame("standard") if coords is None else geometry.frame(coords)
        self.mass = None if family.model.form else _jeffreys_mass(family)

    @public
    def document(self) -> Document:
        geometry, name = self.family.geometry, self.family.model.name
        if geometry.model.form:
            return self._of_general_model()
        steps = FamilySteps(geometry, self.frame)
        frame, third = steps.frame, steps.skewness()
        dual = Equality(
            "phi",
            (),
            own(r"\varphi"),
            frame.field.tidy(inner(frame.theta, map(steps.write, frame.eta)) - frame.rewrite(geometry.model.psi)),
        )
        prior = [Equality("prior", (), own("w"), steps.prior_density(read_prior(self.family.likelihood, "jeffreys")))]
        prior += [] if self.mass is None else [Equality("mass", (), own(r"\int w"), self.mass)]
        order = (
            " Indices refer to @; entries that are not listed are zero or follow by symmetry."
            if geometry.size > 1
            else " They are in @."
        )
        return [
            Heading(f"The {name} family" if name != "family" else "The family"),
            *flattened(steps.declaration(brief=True)),
            Heading("Geometry"),
            say(r"The mean of the statistic, and the dual potential $\theta \cdot \eta - \psi$:"),
            steps.block(
                [
                    *vector("eta", r"\eta", map(steps.write, frame.eta)) * (frame.coordinates.values != geometry.eta),
                    dual,
                ]
            ),
            say(f"The Fisher information $g${' and the skewness $T$' * (third is not None)}.{order}", steps.parameters),
            steps.block([*steps.information(), *steps.inverse(), *(third or [])]),
            Heading("Jeffreys' prior"),
            say("As a density with respect to @, not normalised:", steps.parameters),
            steps.block(prior),
        ]

    def _of_general_model(self) -> Document:
        from derive.reports.general_model import GeneralSteps

        steps, name = GeneralSteps(self.family.likelihood), self.family.name
        prior = [Equality("prior", (), own("w"), steps.prior_density(read_prior(self.family.likelihood, "jeffreys")))]
        return flattened([
            Heading(f"The {name} family" if name != "family" else "The model"), *steps.declaration(brief=True),
            Heading("Geometry"), *steps.geometry_steps(with_skewness=True), Heading("Jeffreys' prior"),
            say("As a density with respect to @, not normalised:", steps.parameters), steps.block(prior),
        ])  # fmt: skip

    def _in_natural_indices(self) -> dict[str, sp.Expr]:
        geometry, frame, size = self.family.geometry, self.frame, self.family.dimension
        write = frame.field.expression

        def key(letter: str, index: Sequence[int]) -> str:
            return (
                letter + ("," if size > 9 else "").join(str(i + 1) for i in index)
                if size > 1 or index[1:]
                else letter[0]
            )

        def cumulants(letter: str, order: int) -> dict[str, sp.Expr]:
            return {key(letter, index): value for index, value in geometry.cumulants(order, frame).items() if value}

        inverse = {
            key("g^", (i, j)): write(v)
            for i, row in enumerate(frame.inverse_metric)
            for j, v in enumerate(row)
            if v and i <= j
        }
        return {
            **{str(axis): value for axis, value in zip(geometry.theta, frame.theta, strict=True) if axis != value},
            **cumulants("η_", 1),
            **cumulants("g_", 2),
            **inverse,
            "det g": write(frame.determinant),
            **(cumulants("T_", 3) if size <= _MOST_IN_T else {}),
            "φ": frame.express(geometry.dual_potential),
        }

    @public
    def data(self) -> dict[str, Any]:
        model = self.family.model
        return {
            "name": model.name,
            "theta": list(map(str, model.theta)),
            **({"density": str(model.density)} if model.form and model.density else {"psi": str(model.psi)}),
            "domain": [str(as_inequality(margin)) for margin in model.domain.positive],
            "standard": {name: str(value) for name, value in model.standard.scope.items()},
            "coords": list(map(str, self.frame.symbols)),
            "geometry": {
                label: str(value) for label, value in ({} if model.form else self._in_natural_indices()).items()
            },
            "fisher": [list(map(str, row)) for row in self.family.fisher(self.frame.coordinates).tolist()],
            "jeffreys": str(self.family.prior_density("jeffreys", self.frame.coordinates)),
            "jeffreys_normaliser": None if self.mass is None else str(self.mass),
        }


class AssumptionSummary:
    def __init__(self, estimators: Sequence[Estimator]) -> None:
        self.rows: dict[str, dict[str, Any]] = {}
        self.skipped, self.model = "", estimators[0].family.model
        for estimator in () if self.model.form else estimators:
            try:
                for check in estimator.assumptions():
                    scope = "" if check.name in ("steep", "Assumption 1") else estimator.rule.detail
                    found = {"holds": check.holds, "verdict": check.verdict, "method": check.method}
                    self.rows[check.name] = {
                        "name": check.name,
                        "title": check.title,
                        "statement": check.statement,
                        "for": scope,
                        **found,
                    }
            except (InvalidInput, PrecisionNotReached) as error:
                self.skipped = f"Not checked: {error}."

    def document(self) -> Document:
        if self.model.form:
            return []
        rows = [
            [
                row["title"] + f", {row['for']}" * bool(row["for"]),
                row["verdict"] + " (checked numerically)" * (row["method"] != "symbolic"),
            ]
            for name, row in sorted(self.rows.items(), key=lambda r: (r[0] != "steep", r[0]))
        ]
        return [
            Heading("What the series in 1/N rest on"),
            *[Table(None, [[message(cell, self.model) for cell in row] for row in rows])] * bool(rows),
            *[Paragraph(self.skipped)] * bool(self.skipped),
        ]

    def data(self) -> list[dict[str, Any]]:
        return list(self.rows.values())


class FormulaSummary:
    def __init__(self, estimators: Sequence[Estimator], coords: Any, order: int) -> None:
        self.estimators, self.coords, self.order = estimators, coords, whole_number(order, "order", 0, limits.ORDER)

    def _exact(self, estimator: Estimator) -> Formula | DeriveError:
        try:
            return estimator.formula(self.coords)
        except (NoClosedForm, DoesNotExist, PrecisionNotReached) as error:
            return error

    @staticmethod
    @public
    def _written_in(estimator: Estimator, coords: Any) -> Any:
        return estimator.rule.geometry.best_frame(coords, "standard").coordinates

    @public
    def _equation(self, estimator: Estimator, exact: Any) -> Sequence[sp.Eq]:
        rule = estimator.rule
        wanted = not isinstance(exact, Formula) and rule.estimating_equations(rule.geometry.best_frame("standard"))
        return estimator.equation() if wanted else ()

    @public
    def document(self, in_full: bool = False) -> Document:
        rules = [estimator.rule for estimator in self.estimators]
        return formula_sheet(rules, rules[0].geometry.coordinates(self.coords), self.order, in_full)

    def data(self) -> list[dict[str, Any]]:
        found = []
        for estimator in self.estimators:
            order = min(self.order, 1) if estimator.family.model.form else self.order
            series = estimator.expansion(order, self.coords, self._written_in(estimator, self.coords))
            exact, flat = self._exact(estimator), [term for row in series.terms for term in row]
            stem = "A" * (1 + max((len(s.name) for s in symbols_in(*flat) if s.name.startswith("A")), default=0))
            definitions, flat = abbreviate(flat, numbered(stem)) if max(map(tree_size, flat)) > _SHORT else ([], flat)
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
