"""Several estimators on one set of observations, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from derive.api.boundary import public
from derive.api.estimate import Estimate
from derive.api.estimator import Estimator
from derive.data.fitting import Data, Expanded
from derive.errors import DeriveError, DoesNotExist, InvalidInput
from derive.output.document import Document, Paragraph, Table, number
from derive.rules import MaximumLikelihood, ShortestDescription
from derive.values.sample import Sample
from derive.values.solution import Solution

_SHOWN_DIGITS = 15


@dataclass(frozen=True)
class Fit:
    """With an error, `estimate` is the substitute that `stand_in` names, if there is one."""

    estimator: Estimator
    estimate: Estimate | None
    error: DeriveError | None = None
    stand_in: str | None = None


def fit_or_explain(estimator: Estimator, data: Data, digits: int | None) -> Fit:
    try:
        return Fit(estimator, estimator.fit_data(data, digits))
    except InvalidInput:
        raise
    except DeriveError as error:
        failure = error
    rule = estimator.rule
    try:
        _require_mle_inside(data)
    except DeriveError:
        return Fit(estimator, None, failure)
    if isinstance(rule, ShortestDescription) and not rule.local:
        try:
            local = Estimator(estimator.family, replace(rule, local=True))
            return Fit(estimator, local.fit_data(data, digits), failure, "local solution")
        except DeriveError:
            pass
    try:
        series = None if isinstance(rule, MaximumLikelihood) else _expansion(estimator, data, digits)
    except DeriveError:
        series = None
    return Fit(estimator, series, failure, "expansion" if series else None)


@public
def _require_mle_inside(data: Data) -> None:
    def inside(sample: Sample) -> tuple[Solution, int]:
        if not sample.interior or sample.means.geometry.model.domain.side(sample.located.theta) <= 0:
            raise DoesNotExist("the MLE is not inside the domain")
        return Expanded(MaximumLikelihood(sample.means.geometry), sample), 1

    data.solve(inside, None)


@public
def _expansion(estimator: Estimator, data: Data, digits: int | None) -> Estimate:
    return Estimate(*data.solve(lambda sample: (Expanded(estimator.rule, sample), digits or _SHOWN_DIGITS), digits))


def fit_table(fits: Sequence[Fit], coords: str, digits: int | None) -> Document:
    names = [str(symbol) for symbol in fits[0].estimator.family.symbols(coords)]
    rows, notes = [], list[str]()
    for fit in fits:
        values = fit.estimate.outcome(coords) if fit.estimate else None
        error, cells = fit.error or (values if isinstance(values, DeriveError) else None), ["–"] * len(names)
        if fit.estimate and isinstance(values, dict):
            shown, errors = digits or min(fit.estimate.digits, _SHOWN_DIGITS), fit.estimate.errors(coords)
            cells = [
                number(values[name], shown) + ("" if errors[name] != errors[name] else f" ± {number(errors[name], 3)}")
                for name in names
            ]
        remark = ""
        if error:
            verdict = "does not exist" if isinstance(error, DoesNotExist) else "not computed"
            remark = f"{verdict} [{len(notes) + 1}]" + (f"; {fit.stand_in} shown" if fit.stand_in else "")
            formal = " The row holds the formal series to order 1/N, with the MLE's standard errors."
            notes.append(f"[{len(notes) + 1}] {str(error).removesuffix('.')}.{formal * (fit.stand_in == 'expansion')}")
        rows.append([fit.estimator.title, *cells, remark])
    header = ["estimator", *(f"{name} ± s.e." for name in names), ""]
    return [Table(header, rows), *map(Paragraph, notes)]
