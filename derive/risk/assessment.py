"""One estimator's bias, mean squared error and KL risk."""

import math
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

import mpmath
import numpy as np
import sympy as sp

from derive.certainty import Certainty, weakest
from derive.declaration.model import Coordinates
from derive.errors import DoesNotExist, PrecisionNotReached
from derive.estimators.compiled import Batch
from derive.estimators.rule import Rule
from derive.evaluation.on_arrays import Array
from derive.evaluation.stochastic_rounding import Perturbed, jittered, signs
from derive.failures import Unresolved
from derive.inference.sample import Sample
from derive.laws.angles import require_known_cuts
from derive.laws.weighted_means import NOT_COMPUTED, QUADRATURE, SIMULATION, SUM, Law
from derive.parallel import spread
from derive.risk.by_quadrature import expectation
from derive.risk.experiment import Experiment
from derive.risk.losses import EstimatorLosses, exactly
from derive.risk.rare_samples import RareSamples
from derive.risk.tail_moments import InfiniteMoment
from derive.symbolic.arguments import parse_numbers
from derive.symbolic.shared_parts import substitute

SAMPLES, QUADRATURE_SAMPLES, ENGINE_SAMPLES = 20_000, 400, 50  # by what one estimate costs
_ESTIMATE_ERROR = 1e-12
_SIMULATION_SPREAD = 1e-4  # far below any error bar
_MAX_ENGINE_ROWS = 3000
_TOO_LARGE = sys.float_info.max  # stands for a finite loss that no double holds
_NEGLIGIBLE = 1e-24  # the weight below which a point is not worth a numerical estimate
_DEEP = 1e-280  # the same in a second sum, if a loss has weight beyond the first
_SETTLED, _SHARP = 1e-3, 1e-7  # relative errors: the most that is shown, and the most that is not worth a second try


class RiskValue(NamedTuple):
    """NaN is undefined, unless it is not `computed`."""

    value: float
    error: float
    note: str = ""
    computed: bool = True
    certainty: Certainty = Certainty.CHECKED


def _unknown(reason: str) -> RiskValue:
    return RiskValue(math.nan, math.nan, reason, computed=False)


@dataclass
class Assessment:
    """The bias of each coordinate, the mean squared error of each, then the KL risk."""

    numbers: list[RiskValue]
    method: str
    samples: int | None = None
    undefined: float = 0.0  # the probability that the estimate does not exist
    remarks: list[str] = field(default_factory=list)

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.remarks, *(number.note for number in self.numbers if number.note)]))

    @property
    def certainty(self) -> Certainty:
        return weakest(*(number.certainty for number in self.numbers))


class Assessor:
    def __init__(
        self, rule: Rule, of: Coordinates, samples: int | None, conditional: bool, quick: bool = False
    ) -> None:
        """If `quick`, counts of several kinds are simulated: their exact sum solves each mean on the boundary apart."""
        self.rule, self.of, self.samples, self.conditional, self.quick = rule, of, samples, conditional, quick
        require_known_cuts(rule.geometry, of)
        self.batch = Batch(rule, rule.geometry.native.coordinates)
        self.estimator = EstimatorLosses(self.batch, of, conditional)
        count = len(of.values)
        self.wanted = [*((k, 1) for k in range(count)), *((k, 2) for k in range(count)), (count, 1)]  # loss and power

    def __reduce__(self) -> tuple[type, tuple]:
        return Assessor, (self.rule, self.of, self.samples, self.conditional, self.quick)

    @cached_property
    def _rough(self) -> Batch:
        return Batch(self.rule, self.batch.target, None, _SIMULATION_SPREAD)

    @cached_property
    def _default_samples(self) -> int:
        if self._rough.program is None:
            return ENGINE_SAMPLES
        return QUADRATURE_SAMPLES if self.rule.integration_axes else SAMPLES

    def _batch_for(self, law: Law) -> Batch:
        return self._rough if law.method == SIMULATION else self.batch

    def assess(self, experiment: Experiment, n: int) -> Assessment:
        try:
            with np.errstate(all="ignore"):
                return self._assess(experiment, n)
        except (PrecisionNotReached, Unresolved) as error:
            return Assessment([_unknown(str(error))] * len(self.wanted), NOT_COMPUTED)

    def _assess(self, experiment: Experiment, n: int) -> Assessment:
        experiment.require_spread(n)
        drawn = self.quick and experiment.atoms and experiment.geometry.size > 1
        law = None if drawn else experiment.exact_law(n)
        trials = self._by_formula(experiment, law, n) if law and law.method == QUADRATURE else None
        if law is None or trials is None:
            if law is None or (law.method == QUADRATURE and len(law.means) > 1):
                law = experiment.simulated_law(n, self.samples or self._default_samples)
            law = law.above(_NEGLIGIBLE)
            trials = self._by_batch(experiment, law, n)
        absent = np.isnan(trials[0]).any(axis=0)
        found = Assessment([], law.method, len(absent) if law.method == SIMULATION else None)
        found.undefined = float(law.weights[absent].sum() / law.weights.sum())
        failure = self._failure(experiment, law, n, absent) if absent.any() else None
        if failure and (
            not self.conditional or (absent.all() and (law.is_complete or self._never_exists(experiment, n)))
        ):
            return self._undefined(found, failure)
        if absent.all():
            raise PrecisionNotReached(f"no likely sample has an estimate: {failure}")
        search = RareSamples(self.estimator, self._batch_for(law), experiment, n, law, failure)
        if search.found.failure and not self.conditional:
            return self._undefined(found, search.found.failure)
        if search.found.failure:
            found.remarks.append(f"given that the estimate exists, which fails with {_chance(found)}")
        found.numbers = self._numbers(search, law, trials)
        return found

    def _failure(self, experiment: Experiment, law: Law, n: int, absent: Array) -> DoesNotExist:
        """Why there is no estimate at the likeliest of these points."""
        mean = law.exact_mean(int(np.where(absent, law.weights, -1).argmax()), n)
        reason = exactly(self.batch, n, mean, experiment.truth.losses(self.rule.likelihood, self.of), 3)
        if not isinstance(reason, DoesNotExist):
            raise PrecisionNotReached("double precision cannot tell at which means there is an estimate")
        return reason

    def _never_exists(self, experiment: Experiment, n: int) -> bool:
        formula = self.estimator.formula(experiment.mle_range.frame)
        return formula is not None and any(margin.is_number for margin in formula.conditions(self.of, n))

    def _undefined(self, found: Assessment, reason: DoesNotExist) -> Assessment:
        note = f"with {_chance(found)} there is no estimate: {reason}"
        certainty = reason.certainty if found.method == SUM else Certainty.CHECKED
        return replace(found, numbers=[RiskValue(math.nan, math.nan, note, certainty=certainty)] * len(self.wanted))

    def _by_formula(self, experiment: Experiment, law: Law, n: int) -> Array | None:
        """The trials of the losses at each point, from the estimator's formula in the MLE. NaN where there is none."""
        saddlepoint, geometry = experiment.saddlepoint, experiment.geometry
        if law.mles is None or (formula := self.estimator.formula(saddlepoint.frame)) is None:
            return None
        symbols, true = formula.frame.symbols, experiment.truth.of(geometry, formula.frame.coordinates.values)
        pair = dict(zip([*symbols, *saddlepoint.second.values()], [*true, *symbols], strict=True))
        losses = [
            *formula.written(experiment.truth.errors(geometry, self.of)),
            *substitute([saddlepoint.divergence], pair),
        ]
        expressions = [*formula.at(losses, n), *formula.conditions(self.of, n)]
        if any(margin.is_number for margin in expressions[len(losses) :]):
            return np.full((1, len(losses), len(law.weights)), np.nan)
        trials, margins = np.split(Perturbed(symbols, expressions)(jittered(law.mles)), [len(losses)], axis=1)
        absent = (signs(margins) < 0).any(axis=0)
        if absent.any() and not self.rule.formula_is_complete:
            return None
        return np.where(absent, np.nan, np.where(np.isfinite(trials), trials, _TOO_LARGE))

    def _by_batch(self, experiment: Experiment, law: Law, n: int) -> Array:
        losses = experiment.truth.losses(self.rule.likelihood, self.of)
        data = np.vstack([np.full(len(law.weights), float(n)), law.means])
        theta, open_rows = self._batch_for(law).quickly(data)
        trials = Perturbed(self.rule.geometry.theta, losses)(jittered(theta))
        open_rows |= ~np.isnan(theta[0]) & ~np.isfinite(trials).all(axis=(0, 1))
        rows = np.flatnonzero(open_rows)
        _, first, which = np.unique(data[:, rows], axis=1, return_index=True, return_inverse=True)
        if len(first) > _MAX_ENGINE_ROWS:
            raise PrecisionNotReached(
                f"{len(first)} estimates would need the high-precision engine, past the limit of {_MAX_ENGINE_ROWS}; "
                "ask for fewer samples or a smaller N"
            )
        table = np.full((len(losses), len(first)), np.nan)
        digits = 5 if law.method == SIMULATION else 12
        outcomes = spread(
            lambda row: exactly(self.batch, n, law.exact_mean(row, n), losses, digits), list(rows[first]), None
        )
        for k, values in enumerate(outcomes):
            if not isinstance(values, DoesNotExist):
                table[:, k] = [v if mpmath.isinf(v) or abs(v) < _TOO_LARGE else _TOO_LARGE for v in values]
        trials[..., rows] = table[:, which.ravel()]
        return trials

    def _numbers(self, search: RareSamples, law: Law, trials: Array) -> list[RiskValue]:
        experiment, n = search.experiment, search.n
        for index, row in enumerate(trials[0]):
            for sign in np.unique(np.sign(row[np.isinf(row)])):
                mean = law.exact_mean(int(np.where(row == sign * np.inf, law.weights, -1).argmax()), n)
                where = f"the mean is {Sample(experiment.likelihood, sp.S.One, parse_numbers(mean, 'mean'))}"
                search.found.findings.append(InfiniteMoment(index, 1, int(sign), where, Certainty.CHECKED))
        verdicts = [self._verdict(search.found.of(index, power), index, power) for index, power in self.wanted]
        finite = [pair for pair, verdict in zip(self.wanted, verdicts, strict=True) if verdict is None]
        averages = self._averages(search, law, trials, finite)
        rough = [pair for pair, (_, error, size) in averages.items() if not error <= _SHARP * size]
        if rough and law.method == SUM and (deep := experiment.exact_law(n, True)):
            with suppress(PrecisionNotReached):
                deep = deep.above(_DEEP)
                averages |= self._averages(search, deep, self._by_batch(experiment, deep, n), rough)
        if law.method == QUADRATURE and (formula := search.formula):
            losses = search.exact_losses(formula)
            for index, power in rough:
                _, error, size = averages[index, power]
                # In two dimensions it takes seconds. Across a pole, halving the step says little of the error.
                worthwhile = (
                    len(law.means) == 1 or not error <= _SETTLED * size or self.estimator.poles(experiment.mle_range)
                )
                if worthwhile and (better := expectation(experiment, n, losses[index] ** power, search.margins)):
                    averages[index, power] = *better, max(abs(better[0]), size if error <= size else 0)
        return [
            verdict or self._shown(search, law.method, *pair, *averages[pair])
            for pair, verdict in zip(self.wanted, verdicts, strict=True)
        ]

    def _verdict(self, findings: list[InfiniteMoment], index: int, power: int) -> RiskValue | None:
        """None if the risk is finite."""
        if not findings:
            return None
        if power == 2 or index == len(self.of.values):
            findings = [finding._replace(sign=1) for finding in findings]
        elif not all(finding.sign for finding in findings):  # a coordinate of one sign can only run off that way
            sign = self.rule.geometry.model.natural.sign(self.of.values[index])
            findings = [finding._replace(sign=finding.sign or sign) for finding in findings]
        shown = {finding.sign: finding for finding in reversed(findings) if finding.certainty and finding.sign}
        certainty = weakest(*(finding.certainty or Certainty.CHECKED for finding in shown.values()))
        if len(shown) == 2:
            places = " and where ".join(dict.fromkeys(finding.where for finding in shown.values()))
            return RiskValue(math.nan, 0.0, f"a bias is infinite in both directions, where {places}", True, certainty)
        if doubt := next((finding for finding in findings if finding.sign not in shown), None):
            return _unknown(f"cannot tell what a risk gains from the samples where {doubt.where}")
        ((sign, finding),) = shown.items()
        return RiskValue(sign * math.inf, 0.0, f"infinite, from the samples where {finding.where}", True, certainty)

    def _averages(
        self, search: RareSamples, law: Law, trials: Array, wanted: list[tuple[int, int]]
    ) -> dict[tuple[int, int], tuple[float, float, float]]:
        """For each loss and power: the mean, its error, and the mean of the absolute value."""
        experiment, exists = search.experiment, ~np.isnan(trials[0]).any(axis=0)
        scales = [abs(float(value)) for value in experiment.truth.of(experiment.geometry, self.of.values)] + [0.0]
        left_out, found = cache(search.left_out), {}
        for index, power in wanted:
            values = trials[:, index] ** power
            large = exists & ~(np.abs(values) < _TOO_LARGE).all(axis=0)
            if large.any() and (law.method == SIMULATION or 2 * law.weights[large].max() > law.weights[exists].max()):
                found[index, power] = math.inf, math.inf, math.inf
                continue
            least = 2 * law.weights[large].max(initial=0)  # what a double cannot hold is left out, like the tails
            kept, values = law.only(exists).above(least), values[:, exists & (law.weights >= least)]
            value, error = kept.expect(values[0])
            size = kept.expect(np.abs(values[0]))[0]
            error += kept.expect(np.abs(values - values[0]).max(axis=0))[0] / 8
            error += _ESTIMATE_ERROR * (size + power * scales[index] * size ** (1 - 1 / power))
            omitted = float(left_out(kept.least)[power - 1, index] / law.weights[exists].sum())
            error = (
                (max(error, omitted) if omitted <= size else math.inf) if law.method == SIMULATION else error + omitted
            )
            found[index, power] = value, error, size
        return found

    def _shown(self, search: RareSamples, method: str, index: int, power: int, *average: float) -> RiskValue:
        value, error, size = average
        if not math.isfinite(value):
            return _unknown("a loss passes the range of a double, although its risk was not found to diverge")
        if method != SIMULATION:
            if error <= _SETTLED * size:
                return RiskValue(0.0 if abs(value) < error else value, error)
            return _unknown(f"the {method} does not settle to three digits, although the risk was not found to diverge")
        if spreads := search.found.of(index, 2 * power):
            has = "has" if any(finding.certainty for finding in spreads) else "may have"
            note = f"± inf marks a finite risk whose loss {has} no variance: a simulation mostly falls short"
            return RiskValue(value, math.inf, note)
        if not math.isfinite(error):
            return _unknown("much of a risk lies in samples too rare to be drawn")
        return RiskValue(value, error)


def _chance(found: Assessment) -> str:
    if not found.undefined:
        return "a small but positive probability"
    return f"probability {found.undefined:.3g}" if found.method == SUM else f"a probability near {found.undefined:.1g}"
