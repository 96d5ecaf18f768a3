"""Risks off a full exponential family. Each sample is solved by the engine, so there are few of them."""

import math
from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np
import sympy as sp

from derive.declaration.model import Coordinates
from derive.errors import DoesNotExist, InvalidInput, PrecisionNotReached
from derive.estimators.rule import Rule
from derive.evaluation.on_arrays import Array
from derive.failures import Unresolved
from derive.inference.sample import Sample, read_sample
from derive.laws.atoms import Atoms, enumerate_atoms
from derive.laws.convolution import convolved
from derive.laws.simulation import MAX_DRAWS, sampler_for, simulated
from derive.laws.true_parameter import TrueParameter
from derive.laws.weighted_means import NOT_COMPUTED, SIMULATION, SUM
from derive.models.curved import Curved
from derive.models.likelihood import Likelihood
from derive.numerics.averages.over_rows import Rows
from derive.parallel import spread
from derive.precision import roughly
from derive.risk.assessment import Assessment, RiskValue

SAMPLES, POSTERIOR_SAMPLES = 200, 20  # by what one estimate costs
_MOST_POINTS = 1_000  # of an exact sum
_DIGITS = {SIMULATION: 4, SUM: 12}
_HEAVY = 0.7  # the Pareto shape from which a sample's mean says little of the true one (Vehtari et al. 2024)
_UNPROVED = "off a full exponential family, a simulation does not show that a risk is finite, nor find rare failures"


class Trials:
    """The samples of one true parameter, which the estimators share."""

    def __init__(self, likelihood: Likelihood, truth: TrueParameter, seed: int) -> None:
        self.likelihood, self.truth, self.seed = likelihood, truth, seed
        self.geometry, self.member = likelihood.geometry, truth
        if isinstance(likelihood, Curved):
            natural = tuple(truth.of(likelihood.geometry, likelihood.embedding))
            self.geometry, self.member = likelihood.ambient.geometry, TrueParameter(truth.given, natural)
        self.samples = cache(self._samples)

    @cached_property
    def _atoms(self) -> Atoms | None:
        return enumerate_atoms(self.geometry, self.member)

    def _samples(self, n: int, count: int) -> tuple[str, Array, list[Sample]]:
        """The method, the weights and the samples."""
        likelihood = self.likelihood
        law = convolved(self._atoms, n) if likelihood.has_mean and self._atoms else None
        if law is None or not law.is_complete or len(law.weights) > _MOST_POINTS:
            sampler = sampler_for(self.geometry, self.member, self._atoms)
            if not likelihood.has_mean:
                if n * count > MAX_DRAWS:
                    raise InvalidInput(f"{count} samples of {n} are past the limit of {MAX_DRAWS} draws")
                generator = np.random.default_rng([self.seed, n])
                drawn = (np.unique(sampler(max(n, 2), generator)[0, :n], return_counts=True) for _ in range(count))
                rows = [Sample(likelihood, sp.Integer(n), (Rows(x, repeats / n),)) for x, repeats in drawn]
                return SIMULATION, np.full(count, 1 / count), rows
            law = simulated(self.geometry, self.member, sampler, n, count, self.seed)
        return (
            law.method,
            law.weights,
            [read_sample(likelihood, n, law.exact_mean(k, n)) for k in range(len(law.weights))],
        )


class GeneralAssessor:
    def __init__(self, rule: Rule, of: Coordinates, samples: int | None, conditional: bool) -> None:
        self.rule, self.of, self.conditional = rule, of, conditional
        self.samples = samples or (POSTERIOR_SAMPLES if rule.integration_axes > 1 else SAMPLES)

    def assess(self, trials: Trials, n: int) -> Assessment:
        try:
            return self._assess(trials, n)
        except (PrecisionNotReached, Unresolved) as error:
            unknown = RiskValue(math.nan, math.nan, str(error), computed=False)
            return Assessment([unknown] * (2 * len(self.of.values) + 1), NOT_COMPUTED)

    def _assess(self, trials: Trials, n: int) -> Assessment:
        method, weights, samples = trials.samples(n, self.samples)
        losses, size = trials.truth.losses(self.rule.likelihood, self.of), len(self.of.values)

        def solved(sample: Sample) -> list[float] | DoesNotExist:
            own = (
                sample
                if sample.likelihood is self.rule.likelihood
                else Sample(self.rule.likelihood, sample.n, sample.mean)
            )
            try:
                with roughly(method == SIMULATION):
                    theta = [
                        x.mid() for x in self.rule.solution(own, _DIGITS[method], "auto").theta(_DIGITS[method] + 2)
                    ]
                    return list(map(float, self.rule.geometry.model.natural.function(losses)(*theta)))
            except DoesNotExist as error:
                return error

        outcomes = spread(solved, samples, None)
        exists = np.array([not isinstance(outcome, DoesNotExist) for outcome in outcomes])
        found = Assessment([], method, len(samples) if method == SIMULATION else None, float(weights[~exists].sum()))
        if not exists.all():
            failure = outcomes[int(np.where(exists, -1, weights).argmax())]
            chance = (
                f"probability {found.undefined:.3g}" if method == SUM else f"a probability near {found.undefined:.1g}"
            )
            if not self.conditional or not exists.any():
                found.numbers = [RiskValue(math.nan, math.nan, f"with {chance} there is no estimate: {failure}")] * (
                    2 * size + 1
                )
                return found
            found.remarks.append(f"given that the estimate exists, which fails with {chance}")
        table = np.array([outcome for outcome in outcomes if isinstance(outcome, list)]).T
        found.remarks += [_UNPROVED] * (method == SIMULATION)
        found.numbers = list(_averages([*table[:size], *table[:size] ** 2, table[size]], weights[exists], method))
        return found


def _averages(columns: list[Array], weights: Array, method: str) -> Iterator[RiskValue]:
    for values in columns:
        mean = float(weights @ values / weights.sum())
        if not math.isfinite(mean):
            yield RiskValue(
                math.nan, math.nan, "a loss is infinite for some samples, or cannot be found", computed=False
            )
        elif method == SUM:
            error = 10.0 ** -_DIGITS[SUM] * float(weights @ np.abs(values))
            yield RiskValue(0.0 if abs(mean) < error else mean, error)
        elif _pareto_shape(np.abs(values)) > _HEAVY:
            yield RiskValue(math.nan, math.nan, "much of a risk lies in samples too rare to be drawn", computed=False)
        else:
            yield RiskValue(mean, float(values.std(ddof=1) / math.sqrt(len(values))) if len(values) > 1 else math.inf)


def _pareto_shape(sizes: Array) -> float:
    """Hill's estimate, from the largest √n values."""
    *largest, threshold = np.sort(sizes)[::-1][: math.isqrt(len(sizes)) + 1]
    return float(np.mean(np.log(np.divide(largest, threshold)))) if len(largest) > 9 and threshold > 0 else 0.0
