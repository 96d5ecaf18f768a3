"""The table of a paper on bias correction: bias and mean squared error before and after, for several N."""

import math
from contextlib import suppress
from typing import Any

import sympy as sp

from derive.errors import DeriveError, InvalidInput
from derive.estimators.maximum_likelihood import MaximumLikelihood
from derive.estimators.rule import Rule
from derive.laws.true_parameter import TrueParameter, read_truths, typical_truths
from derive.laws.weighted_means import SIMULATION
from derive.public_calls import public
from derive.reports.document import Document, Table
from derive.reports.family_steps import FamilySteps
from derive.reports.risk_plot import with_error
from derive.reports.sentences import listed, own, say
from derive.reports.written_estimator import WrittenEstimator, symmetry_of
from derive.risk.assessment import Assessment, Assessor, RiskValue
from derive.risk.experiment import Experiment

SIZES = (10, 20, 50)
_SHOWN = 3  # parameters
_MOST_PARAMETERS = 6  # with more, the risks take minutes
_FIGURES = 4


def bias_table(family: FamilySteps, written: WrittenEstimator, truth: Any) -> Document:
    rule, geometry = written.rule, written.geometry
    unknown = "the log-partition function is unspecified" if geometry.model.unspecified else ""
    if obstacle := unknown or (rule.symbolic and f"{rule.symbolic[0]} is symbolic"):
        if truth is not None:
            raise InvalidInput(f"truth is for the table of biases, and there is none: {obstacle}")
        return [say("There is no table of biases, because @.", obstacle)]
    if truth is None and geometry.size > _MOST_PARAMETERS:
        return []
    point, *others = _typical(rule) if truth is None else read_truths(rule.likelihood, truth)
    if others:
        raise InvalidInput("a report's table is for one truth; give one value for each parameter")
    if (corrected := rule.removes_bias_in) and corrected.values not in (geometry.theta, written.target.values):
        written = WrittenEstimator(
            rule, corrected, geometry.frame(written.frame.coordinates)
        )  # what the user asked to correct
    moved = [k for k, term in enumerate(written.terms[1]) if term and not 0 < k < len(symmetry_of(rule, written.frame))]
    if not moved:
        return []
    labels = (
        written.target.symbols
        if written.target == written.frame.coordinates
        else list(map(written.frame.express, written.target.values))
    )
    try:
        found = _assessments(written, point)
    except DeriveError as error:
        return [say("There is no table of biases: @.", error.reason)]
    size, rows = geometry.size, []
    for k in moved[:_SHOWN]:
        for n, pair in found.items():
            numbers = [_cell(each.numbers[k + offset], each) for offset in (0, size) for each in pair]
            rows.append([labels[k] if n == SIZES[0] else "", str(n), *numbers])
    header = ["", own("N"), "Bias before", "Bias after", "MSE before", "MSE after"]
    return [_caption(written, point, [each for pair in found.values() for each in pair]), Table(header, rows)]


def _typical(rule: Rule) -> list[TrueParameter]:
    """With one digit each, if that is inside the domain."""
    choices = typical_truths(rule.geometry)
    middle = choices[len(choices) // 2]
    with suppress(InvalidInput):
        return read_truths(rule.likelihood, {name: float(f"{value:.1g}") for name, value in middle.items()})
    return read_truths(rule.likelihood, middle)


@public
def _assessments(written: WrittenEstimator, truth: TrueParameter) -> dict[int, list[Assessment]]:
    likelihood = written.rule.likelihood
    experiment = Experiment(likelihood, truth, 0)
    assessors = [
        Assessor(rule, written.target, None, True, quick=True) for rule in (MaximumLikelihood(likelihood), written.rule)
    ]
    return {n: [assessor.assess(experiment, n) for assessor in assessors] for n in SIZES}


def _cell(risk: RiskValue, assessment: Assessment) -> str:
    if not risk.computed:
        return "not computed"
    if assessment.samples and math.isfinite(risk.value) and 0 < risk.error < math.inf:
        places = max(0, -math.floor(math.log10(risk.error)))
        return f"{risk.value:z.{places}f} ± {risk.error:.{places}f}"
    if abs(risk.value) <= risk.error < math.inf:
        return "0"
    return with_error(risk.value, max(risk.error, abs(risk.value) / 10**_FIGURES), False)


def _caption(written: WrittenEstimator, truth: TrueParameter, found: list[Assessment]) -> Any:
    values = [
        say("@\u00a0=\u00a0@", sp.Symbol(name, real=True), f"{value:.10g}") for name, value in truth.given.items()
    ]
    if len(values) > 2 and len(set(truth.given.values())) == 1:
        values = [say("@ for every parameter", f"{next(iter(truth.given.values())):.10g}")]
    drawn = next((each.samples for each in found if each.method == SIMULATION), None)
    summed = all("sum" in each.method for each in found)
    method = (
        f"from {drawn} simulated samples, with standard errors"
        if drawn
        else "summed exactly"
        if summed
        else "by quadrature"
    )
    words = (
        f"The table gives the bias and the mean squared error (MSE) before and after the correction, at @, {method}."
    )
    if any(each.remarks for each in found):
        chance = max(each.undefined for each in found)
        words += " Each is conditional on the existence of its estimate"
        words += (
            f", which fails with a probability of up to about {chance:.1g}."
            if chance >= 1e-4
            else ", which rarely fails."
        )
    before = MaximumLikelihood(written.rule.likelihood).expand(written.frame, "bias", written.target.values, 1)[1]
    if not written.same([-term for term in before], written.terms[1]):
        words += " The correction is not meant to remove the bias of these parameters."
    return say(words, listed(values, " and "))
