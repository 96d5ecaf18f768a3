"""The whole argument for some estimators of one family, as for an appendix."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sympy as sp

from derive.declaration.model import Coordinates, Model
from derive.estimators.rule import Rule
from derive.geometry.geometry import COORDINATE_NAMES, Geometry
from derive.reports.derivation_tables import NumericTables, table_one, table_one_document
from derive.reports.document import Document, Heading
from derive.reports.estimator_steps import EstimatorSteps
from derive.reports.family_steps import Equality, Step, declaration, geometry_steps
from derive.reports.notation import LETTERS, Notation, say
from derive.reports.report import Report
from derive.symbolic.shared_parts import holds

_SOURCE = (
    "Notation and citations follow J. Takeuchi, Characterization of the Bayes estimator and the MDL estimator for "
    "exponential families, IEEE Transactions on Information Theory, 1997."
)


def notation_for(
    geometry: Geometry, present: Callable[[Any], Any], further: Iterable[sp.Symbol], choice: Any, letters: str = LETTERS
) -> Notation:
    """`present` gives the user's own symbols."""
    model = geometry.model
    symbols = [*further, *model.theta, *model.standard.symbols, *model.natural.constants]
    symbols += model.observation.x if model.observation else ()
    same = {"theta": model.theta[0], "eta": geometry.eta_coordinates.symbols[0]} if geometry.size == 1 else {}
    return Notation(present(symbols), choice, same, letters)


def opening(model: Model, notation: Notation, citation: str = " (Definition 1)") -> list[Any]:
    """The section that declares the family."""
    moved = [say("The parameter declared as @ is written @, since its letter is taken.", *p) for p in notation.moved]
    return [Heading("The family"), *moved, *declaration(model, citation)]


def aims(geometry: Geometry, target: Coordinates) -> list[Step]:
    """The definition of coordinates that the user made up."""
    if target in map(geometry.coordinates, COORDINATE_NAMES):
        return []
    pairs = enumerate(zip(target.symbols, target.values, strict=True))
    return [Step(say("We estimate"), [Equality("target", (i,), s, value) for i, (s, value) in pairs if s != value])]


def flattened(items: Iterable[Any]) -> Document:
    return [block for item in items for block in (item.document() if isinstance(item, Step) else [item])]


def subject(name: str) -> str:
    return "an exponential family" if name == "family" else f"the {name} family"


class Derivation(Report):
    """`steps` hold every displayed equality, `table_one` the entries of Table I, and `numbers` the numeric table."""

    def __init__(
        self,
        rules: Sequence[Rule],
        present: Callable[[Any], Any],
        target: Coordinates,
        order: int,
        symbols: Any,
        mean: Any,
    ) -> None:
        likelihood, geometry = rules[0].likelihood, rules[0].geometry
        frame, priors = geometry.best_frame(target, "standard"), [rule.prior for rule in rules if rule.prior]
        notation = notation_for(
            geometry, present, [*target.symbols, *(c for prior in priors for c in prior.constants)], symbols
        )
        arguments = [EstimatorSteps(rule, target, frame, order) for rule in rules]
        numbers, table = NumericTables(likelihood, arguments, mean), table_one(likelihood, frame)

        items = [
            *opening(geometry.model, notation),
            *aims(geometry, target),
            Heading("Geometry"),
            *geometry_steps(geometry, frame),
        ]
        for argument in arguments:
            title = argument.rule.title
            items += [Heading(title[0].upper() + title[1:]), *argument.parts()]
        items += [Heading("Dependence on the prior"), *table_one_document(table, frame)]
        items += [Heading("Exact values against the expansion"), *numbers.document()] if numbers.arguments else []
        values = [sp.sympify(e.value) for item in items if isinstance(item, Step) for e in item.equalities]
        polygamma = holds(sp.polygamma, *values)
        conventions = say(
            _SOURCE + r" The statistic has the mean $\bar x$ over $N$ observations. A hat marks the maximum-likelihood "
            "estimate, in which results are written, and a tilde the estimate under discussion. A named part of a "
            "formula is defined where it first occurs; with an accent, it is taken at that estimate."
            + r" The digamma function is $\Psi$, and its derivatives are the polygamma functions."
            * polygamma
        )
        items = notation([conventions, *items])

        self.steps: list[Step] = [item for item in items if isinstance(item, Step)]
        self.table_one = {key: notation(terms) for key, terms in table.items()}
        self.numbers, self.mean = numbers.rows, numbers.mean
        what = "Estimators" if len(rules) > 1 else f"The {rules[0].title} estimator"
        super().__init__(f"{what.replace('MLE estimator', 'MLE')} for {subject(geometry.model.name)}", flattened(items))
