"""Estimators compared by their risks."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

from derive.api.arguments import Coords, Numbers, Truth
from derive.api.estimator import Estimator
from derive.api.risk_rows import Rows, read_cases
from derive.errors import InvalidInput
from derive.laws.true_parameter import TrueParameter
from derive.parallel import require_executor, spread
from derive.public_calls import public
from derive.reports.document import Document
from derive.reports.risk_tables import risk_document
from derive.risk.assessment import Assessor
from derive.risk.experiment import Experiment
from derive.risk.general import GeneralAssessor, Trials
from derive.risk.record import Risk, risk_of


class Comparison(Rows):
    """A sequence of `Risk`."""

    def document(self) -> Document:
        return risk_document(self.rows)


@public
def _risks(
    titles: list[str], assessors: list[Assessor | GeneralAssessor], seed: int, case: tuple[TrueParameter, list[int]]
) -> list[Risk]:
    truth, sizes = case
    likelihood = assessors[0].rule.likelihood
    experiment: Any = (Trials if likelihood.model.form else Experiment)(likelihood, truth, seed)
    return [
        risk_of(title, truth, n, list(assessor.of.scope), assessor.assess(experiment, n))
        for n in sizes
        for title, assessor in zip(titles, assessors, strict=True)
    ]


def compare(
    estimators: Estimator | Iterable[Estimator],
    truth: Truth,
    n: Numbers,
    *,
    coords: Coords = "standard",
    samples: int | None = None,
    seed: int = 0,
    conditional: bool = False,
    executor: Executor | None = None,
) -> Comparison:
    """Bias and mean squared error in `coords`, and the KL risk E D(truth ‖ estimate), for each truth and n.

    `truth` maps names to values or lists of them, or lists the standard parameters. An estimator that fails
    to exist with positive probability has no risks, unless they are `conditional` on its existence.

    >>> import derive, families
    >>> (risk,) = compare(derive.mle(families.bernoulli()), truth={"p": 0.3}, n=10)
    >>> round(risk.mse["p"], 12), risk.kl
    (0.021, inf)
    """
    chosen = list(estimators) if isinstance(estimators, Iterable) else [estimators]
    if not chosen or not all(isinstance(estimator, Estimator) for estimator in chosen):
        raise InvalidInput("compare needs one or more estimators, such as [mle(family), projected_bayes(family)]")
    require_executor(executor)
    first = chosen[0].family.model
    if any(replace(e.family.model, domain=first.domain, name=first.name) != first for e in chosen):
        raise InvalidInput("the estimators must be of one family, although their domains may be restricted differently")
    truths, sizes = read_cases(chosen[0].rule, truth, n, samples, seed)
    assessors = _assessors(chosen, coords, samples, bool(conditional))
    titles = [
        e.title + (f", on {e.family.geometry.wording.domain()}" if e.family.model.restricted else "") for e in chosen
    ]
    cases = [(one, part) for one in truths for part in ([[size] for size in sizes] if executor else [sizes])]
    return Comparison(
        tuple(row for rows in spread(partial(_risks, titles, assessors, seed), cases, executor) for row in rows)
    )


@public
def _assessors(
    chosen: list[Estimator], coords: Coords, samples: int | None, conditional: bool
) -> list[Assessor | GeneralAssessor]:
    kind = GeneralAssessor if chosen[0].family.model.form else Assessor
    return [kind(e.rule, e.rule.geometry.coordinates(coords), samples, conditional) for e in chosen]
