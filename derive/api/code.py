"""Which functions stand for an estimator in generated code."""

from typing import Any

from derive import limits
from derive.algebra.dag import substitute
from derive.algebra.symbols import N
from derive.api.boundary import public
from derive.api.estimator import Estimator
from derive.api.results import truncated
from derive.declaration.region import as_inequality
from derive.declaration.text import whole_number
from derive.errors import DoesNotExist, NoClosedForm, PrecisionNotReached
from derive.output.code import Routine
from derive.rules import MaximumLikelihood


@public
def routines(estimator: Estimator, coords: Any, order: int | None) -> list[Routine]:
    """The exact formula if there is one, and the series if there is none or an order is asked for."""
    rule, geometry = estimator.rule, estimator.rule.geometry
    order = None if order is None else whole_number(order, "order", 0, limits.ORDER)
    if isinstance(rule, MaximumLikelihood):
        return [_maximum_likelihood(estimator, coords)]
    frame, title = geometry.best_frame(coords, "standard"), f"{estimator.family.name}: {estimator.title}."
    labels, given = geometry.coordinates(coords).symbols, "n observations and the MLE's values"
    inside = [N, *(frame.express(margin) for margin in geometry.model.natural.positive)]
    found, notes = [], []
    try:
        form = estimator.closed_form(coords)
        stated = " and ".join(str(as_inequality(margin)) for margin in form.margins)
        condition = f" NaN unless {stated if len(stated) < 80 else 'the estimate exists'}." * bool(stated)
        notes = [title, f"Exact, from {given}.{condition}"]
        found.append(Routine(rule.kind, notes, (N, *frame.symbols), labels, form.values, [*inside, *form.margins]))
    except (NoClosedForm, DoesNotExist, PrecisionNotReached):
        pass
    if order is not None or not found:
        series = estimator.expansion(1 if order is None else order, coords, frame.coordinates)
        notes = [title, f"Approximate: the series to order 1/n^{series.order}, from {given}.", *series.warnings()]
        values = truncated(series.source[2])
        found.append(Routine(f"{rule.kind}_series", notes, (N, *frame.symbols), labels, values, inside))
    return found


def _maximum_likelihood(estimator: Estimator, coords: Any) -> Routine:
    geometry, name = estimator.rule.geometry, estimator.family.name
    eta, target = geometry.eta_coordinates, geometry.coordinates(coords)
    if (frame := geometry.find_frame(eta)) is not None:
        inside = substitute(geometry.model.natural.positive, dict(zip(geometry.theta, frame.theta, strict=True)))
        notes = [f"{name}: maximum likelihood, from the mean of the statistic. It must lie inside the support."]
        return Routine("mle", notes, eta.symbols, target.symbols, geometry.between(eta, target), inside)
    frame = geometry.best_frame(target, "standard")
    notes = [f"{name}: the MLE has no closed form. It is where this function equals the mean of the statistic."]
    return Routine(
        "expected_statistic", notes, frame.symbols, eta.symbols, list(map(frame.field.expression, frame.eta))
    )
