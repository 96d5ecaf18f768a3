"""Several estimators on one set of observations, side by side."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from derive.api.estimate import Estimate
from derive.api.estimator import Estimator, fit_shared
from derive.certainty import Certainty
from derive.data.fitting import Data, RowData
from derive.errors import DeriveError, DoesNotExist, InvalidInput
from derive.estimators.first_order import Expanded
from derive.estimators.rule import Rule
from derive.inference.sample import Sample
from derive.inference.solution import AtMean, Solution
from derive.public_calls import public
from derive.reports.document import Document, Paragraph, Table, number

_SHOWN_DIGITS, _ERROR_DIGITS = 15, 3


@dataclass(frozen=True)
class Fit:
    """With an error, `estimate` is the substitute that `stand_in` names, if there is one."""

    estimator: Estimator
    estimate: Estimate | None
    error: DeriveError | None = None
    stand_in: str | None = None


def fit_or_explain(estimator: Estimator, data: Data | RowData, digits: int | None) -> Fit:
    try:
        return Fit(estimator, fit_shared(estimator.rule, data, digits))
    except InvalidInput:
        raise
    except DeriveError as error:
        failure = error
    rule = estimator.rule.on(data.likelihood)
    try:
        _require_mle_inside(data)
    except DeriveError:
        return Fit(estimator, None, failure)
    for name, other in rule.substitutes().items():
        with suppress(DeriveError):
            if (estimate := fit_shared(other, data, digits)).in_domain:
                return Fit(estimator, estimate, failure, name)
    if rule.shifts_mle and data.likelihood.has_expectations:
        with suppress(DeriveError):
            return Fit(estimator, _expansion(rule, data, digits), failure, "expansion")
    return Fit(estimator, None, failure)


@public
def _require_mle_inside(data: Data | RowData) -> None:
    def inside(sample: Sample) -> tuple[Solution, int]:
        if not sample.interior or sample.likelihood.geometry.model.domain.side(sample.located.theta) <= 0:
            raise DoesNotExist("the MLE is not inside the domain")
        return AtMean(sample, "newton"), 1

    data.solve(inside, None)


@public
def _expansion(rule: Rule, data: Data | RowData, digits: int | None) -> Estimate:
    estimate = Estimate(*data.solve(lambda sample: (Expanded(rule, sample), digits or _SHOWN_DIGITS), digits), rule)
    if isinstance(error := estimate.outcome("standard"), DeriveError):
        raise error
    return estimate


def fit_table(fits: Sequence[Fit], coords: str, digits: int | None) -> Document:
    names = [str(symbol) for symbol in fits[0].estimator.family.symbols(coords)]
    rows, notes = [], list[str]()

    def noted(text: str) -> str:
        notes.append(f"[{len(notes) + 1}] {text}")
        return f"[{len(notes)}]"

    for fit in fits:
        values = fit.estimate.outcome(coords) if fit.estimate else None
        shown = fit.estimate if isinstance(values, dict) else None
        cells, remarks = ["–"] * len(names), []
        if error := fit.error or (values if isinstance(values, DeriveError) else None):
            verdict = "does not exist" if isinstance(error, DoesNotExist) else "not computed"
            formal = " The row holds the formal series to order 1/N, with the MLE's standard errors."
            reason = f"{str(error).removesuffix('.')}.{formal * bool(shown and fit.stand_in == 'expansion')}"
            remarks = [f"{verdict} {noted(reason)}", *[f"{fit.stand_in} shown"] * bool(shown and fit.stand_in)]
        if shown and isinstance(values, dict):
            cells = [number(value, digits or min(shown.digits, _SHOWN_DIGITS)) for value in values.values()]
            try:
                errors = shown.errors(coords, _ERROR_DIGITS).values()
                suffixes = [f" ± {number(e, min(shown.digits, _ERROR_DIGITS))}" * (e == e) for e in errors]
                cells = list(map(str.__add__, cells, suffixes))
            except DeriveError as problem:
                remarks.append(f"no s.e. {noted(f'Of the standard errors, {problem}.')}")
            if marks := shown.warnings():
                remarks.append(f"{'reversed' if shown.in_domain else 'not in the domain'} {noted(' '.join(marks))}")
        certainty = "" if not shown else "proved" if shown.certainty is Certainty.PROVED else "checked"
        rows.append([fit.estimator.title, *cells, certainty, "; ".join(remarks)])
    header = ["estimator", *(f"{name} ± s.e." for name in names), "digits", ""]
    return [Table(header, rows), *map(Paragraph, notes)]
