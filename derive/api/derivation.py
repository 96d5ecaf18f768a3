"""The whole argument for some estimators of one family, as for an appendix."""

from collections.abc import Iterable, Sequence
from typing import Any

import sympy as sp

from derive import limits
from derive.api.argument import EstimatorSteps
from derive.api.estimator import Estimator
from derive.api.family import Family
from derive.api.public_calls import public
from derive.api.tables import Numbers, table_one, table_one_document
from derive.declaration.model import Coordinates
from derive.errors import InvalidInput
from derive.estimators.rule import WithPrior
from derive.geometry.geometry import COORDINATE_NAMES
from derive.reports.document import Document, Heading
from derive.reports.family_steps import Equality, Step, declaration, geometry_steps
from derive.reports.notation import LETTERS, Notation, say
from derive.reports.report import Report
from derive.symbolic.arguments import whole_number
from derive.symbolic.shared_parts import holds

_SOURCE = (
    "Notation and citations follow J. Takeuchi, Characterization of the Bayes estimator and the MDL estimator for "
    "exponential families, IEEE Transactions on Information Theory, 1997."
)


def notation_for(family: Family, further: Iterable[sp.Symbol], choice: Any, letters: str = LETTERS) -> Notation:
    model, geometry = family.model, family.geometry
    symbols = [*further, *model.theta, *model.standard.symbols, *model.natural.constants]
    symbols += model.observation.x if model.observation else ()
    same = {"theta": model.theta[0], "eta": geometry.eta_coordinates.symbols[0]} if family.dimension == 1 else {}
    return Notation(family.present(symbols), choice, same, letters)


def opening(family: Family, notation: Notation, citation: str = " (Definition 1)") -> list[Any]:
    """The section that declares the family."""
    moved = [say("The parameter declared as @ is written @, since its letter is taken.", *p) for p in notation.moved]
    return [Heading("The family"), *moved, *declaration(family.model, citation)]


def aims(family: Family, target: Coordinates) -> list[Step]:
    """The definition of coordinates that the user made up."""
    if target in map(family.geometry.coordinates, COORDINATE_NAMES):
        return []
    pairs = enumerate(zip(target.symbols, target.values, strict=True))
    return [Step(say("We estimate"), [Equality("target", (i,), s, value) for i, (s, value) in pairs if s != value])]


def flattened(items: Iterable[Any]) -> Document:
    return [block for item in items for block in (item.document() if isinstance(item, Step) else [item])]


def subject(name: str) -> str:
    return "an exponential family" if name == "family" else f"the {name} family"


class Derivation(Report):
    """`steps` hold every displayed equality, `table_one` the entries of Table I, and `numbers` the numeric table."""

    @public
    def __init__(
        self,
        estimators: Sequence[Estimator],
        coords: Any = "standard",
        order: int = 1,
        symbols: Any = None,
        mean: Any = None,
    ) -> None:
        kinds = [estimator.rule.kind for estimator in estimators]
        if not kinds or len(set(kinds)) < len(kinds) or any(e.family is not estimators[0].family for e in estimators):
            raise InvalidInput("a derivation needs estimators of one family, and at most one of each kind")
        family, order = estimators[0].family, whole_number(order, "order", 1, limits.ORDER)
        geometry = family.geometry
        target = geometry.coordinates(coords)
        frame = geometry.best_frame(target, "standard")
        declared = family.model.scope
        if reused := [name for name, value in target.scope.items() if declared.get(name, value) != value]:
            raise InvalidInput(f"{reused[0]} would mean two things in one derivation; give the coordinate another name")
        priors = [e.rule.prior for e in estimators if isinstance(e.rule, WithPrior)]
        notation = notation_for(family, [*target.symbols, *(c for prior in priors for c in prior.constants)], symbols)
        arguments = [EstimatorSteps(estimator, target, frame, order) for estimator in estimators]
        numbers, table = Numbers(family, arguments, mean), table_one(family, frame)

        items = [
            *opening(family, notation),
            *aims(family, target),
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
        what = "Estimators" if len(estimators) > 1 else f"The {estimators[0].rule.title} estimator"
        super().__init__(f"{what.replace('MLE estimator', 'MLE')} for {subject(family.name)}", flattened(items))
