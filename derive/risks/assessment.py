"""One estimator's bias, mean squared error and KL risk."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import sympy as sp

from derive.algebra.dag import substitute
from derive.algebra.symbols import N
from derive.batch.compiled import Batch
from derive.batch.plan import exact_form
from derive.batch.trials import Trials, jittered
from derive.declaration.model import Coordinates
from derive.errors import DeriveError, DoesNotExist, PrecisionNotReached
from derive.numerics.arrays import Array
from derive.numerics.failures import Unresolved
from derive.parallel import spread
from derive.risks.angles import angles_in, require_known_cuts
from derive.risks.extremes import Extremes, RareSamples, exactly
from derive.risks.law import QUADRATURE, SIMULATION, Law
from derive.risks.setting import Setting
from derive.rules import Rule, WithPrior

SAMPLES, QUADRATURE_SAMPLES, ENGINE_SAMPLES = 20_000, 400, 50  # by what one estimate costs
_NEGLIGIBLE = 1e-24  # the weight below which a point is not worth a numerical estimate
_ESTIMATE_ERROR = 1e-12
_SIMULATION_SPREAD = 1e-4  # far below any error bar
_MAX_ENGINE_ROWS = 3000

Number = tuple[float, float]  # a value and its error


@dataclass
class Assessment:
    """The bias of each coordinate, the mean squared error of each, then the KL risk. NaN where there is none."""

    numbers: list[Number]
    method: str
    samples: int | None = None
    undefined: float = 0.0  # the probability that the estimate does not exist
    notes: list[str] = field(default_factory=list)


class Assessor:
    def __init__(self, rule: Rule, of: Coordinates, samples: int | None, conditional: bool) -> None:
        self.rule, self.of, self.samples, self.conditional = rule, of, samples, conditional
        require_known_cuts(rule.geometry, of)
        self.batch = Batch(rule, rule.geometry.native.coordinates)
        self.rare = RareSamples(self.batch, of)

    def __reduce__(self) -> tuple[type, tuple]:
        return Assessor, (self.rule, self.of, self.samples, self.conditional)

    @cached_property
    def _rough(self) -> Batch:
        return Batch(self.rule, self.batch.target, None, _SIMULATION_SPREAD)

    @cached_property
    def _default_samples(self) -> int:
        if self._rough.program is None:
            return ENGINE_SAMPLES
        return QUADRATURE_SAMPLES if self.rare.integration_axes else SAMPLES

    def assess(self, setting: Setting, n: int) -> Assessment:
        try:
            with np.errstate(all="ignore"):
                return self._assess(setting, n)
        except (PrecisionNotReached, Unresolved) as error:
            return Assessment(self._unknown, "not computed", notes=[str(error)])

    @property
    def _unknown(self) -> list[Number]:
        return [(math.nan, math.nan)] * (2 * len(self.of.values) + 1)

    def _assess(self, setting: Setting, n: int) -> Assessment:
        setting.require_spread(n)
        losses, law = setting.truth.losses(self.rule.geometry, self.of), setting.exact_law(n)
        trials = self._by_formula(setting, law, n) if law and law.method == QUADRATURE else None
        complete = False
        if law is None or trials is None:
            if law is None or (law.method == QUADRATURE and len(law.means) > 1):
                law = setting.simulated_law(n, self.samples or self._default_samples)
            size, law = len(law.weights), law.above(_NEGLIGIBLE)
            complete = len(law.weights) == size and law.method != SIMULATION
            trials = self._by_batch(law, n, losses)
        absent = np.isnan(trials[0]).any(axis=0)
        found = Assessment(self._unknown, law.method, len(absent) if law.method == SIMULATION else None)
        found.undefined = float(law.weights[absent].sum() / law.weights.sum())
        if absent.all() or (absent.any() and not self.conditional):
            likeliest = law.exact_mean(int(np.where(absent, law.weights, -1).argmax()), n)
            found.notes.append(_absence(found, self.batch.exactly(np.array([n, *likeliest], object), 3)))
            return found
        extremes = self.rare.extremes(setting, n, losses)
        if extremes.failure and not self.conditional:
            found.notes.append(_absence(found, extremes.failure))
            return found
        if absent.any():
            found.notes.append(f"given that the estimate exists, which fails with probability {found.undefined:.3g}")
        self._average(found, law.only(~absent), trials[..., ~absent], extremes, setting)
        if setting.atoms and not complete:
            self._require_poles_met(found)
        return found

    def _require_poles_met(self, found: Assessment) -> None:
        """One sample that lands on a pole makes the risk infinite, however unlikely it is."""
        errors = found.numbers[len(self.of.values) : -1]
        for name, poles, (error, _) in zip(self.of.scope, self.rare.poles, errors, strict=True):
            if poles and math.isfinite(error):
                raise PrecisionNotReached(f"cannot tell whether a very unlikely sample lands on the pole of {name}")

    def _by_formula(self, setting: Setting, law: Law, n: int) -> Array | None:
        """The trials of the losses at each point, from the estimator's formula in the MLE."""
        saddlepoint, geometry = setting.saddlepoint, setting.geometry
        frame = saddlepoint.frame
        if isinstance(self.rule, WithPrior) and self.rule.geometry.model.restricted:
            return None  # the formula says nothing of an MLE outside Θ
        if law.mles is None or (form := exact_form(self.batch.solver, frame.coordinates, frame)) is None:
            return None
        true, estimate = (
            setting.truth.of(geometry, frame.coordinates.values),
            dict(zip(frame.symbols, form.values, strict=True)),
        )
        if angles_in(self.of.values):
            theta = substitute(frame.theta, estimate)
            errors = substitute(setting.truth.errors(geometry, self.of), dict(zip(geometry.theta, theta, strict=True)))
        else:
            errors = substitute([frame.express(u) for u in self.of.values], estimate)
            errors = [u - value for u, value in zip(errors, setting.truth.of(geometry, self.of.values), strict=True)]
        pair = dict(zip([*frame.symbols, *saddlepoint.second.values()], [*true, *form.values], strict=True))
        expressions = substitute(
            [*errors, *substitute([saddlepoint.divergence], pair), *form.margins], {N: sp.Integer(n)}
        )
        if any(margin.is_number and not margin.is_positive for margin in expressions[len(errors) + 1 :]):
            return np.full((1, len(errors) + 1, len(law.weights)), np.nan)
        trials, margins = np.split(Trials(frame.symbols, expressions)(jittered(law.mles)), [len(errors) + 1], axis=1)
        # A point so far out that its loss overflows adds nothing to a finite risk, and infinite ones are found apart.
        trials[..., ~(np.abs(trials) < 1e150).all(axis=(0, 1)) & (law.weights < _NEGLIGIBLE)] = 0
        return np.where((margins[0] <= 0).any(axis=0), np.nan, trials)

    def _by_batch(self, law: Law, n: int, losses: tuple[sp.Expr, ...]) -> Array:
        data = np.vstack([np.full(len(law.weights), float(n)), law.means])
        theta, open_rows = (self._rough if law.method == SIMULATION else self.batch).quickly(data)
        trials = Trials(self.rule.geometry.theta, losses)(jittered(theta))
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
                table[:, k] = values
        trials[..., rows] = table[:, which.ravel()]
        return trials

    def _average(self, found: Assessment, law: Law, trials: Array, extremes: Extremes, setting: Setting) -> None:
        count = len(self.of.values)
        for index, row in enumerate(trials[0]):
            for sign in np.unique(np.sign(row[np.isinf(row)])):
                extremes.record(index, 1, sign, "the mean lies on the boundary")
        scales = [abs(float(value)) for value in setting.truth.of(setting.geometry, self.of.values)] + [0.0]
        wanted = [*((k, 1) for k in range(count)), *((k, 2) for k in range(count)), (count, 1)]
        found.numbers, notes = [], []
        for index, power in wanted:
            if extremes.moments[index] <= power:
                signs = extremes.signs[index] if power == 1 else {1}
                found.numbers.append((math.inf * signs.copy().pop() if len(signs) == 1 else math.nan, 0.0))
                notes.append(f"infinite, from the samples where {extremes.where}")
                notes += ["a bias that is infinite in both directions is undefined"] * (len(signs) > 1)
                continue
            values = trials[:, index] ** power
            value, error = law.expect(values[0])
            size = law.expect(np.abs(values[0]))[0]
            error += law.expect(np.abs(values - values[0]).max(axis=0))[0] / 8
            error += _ESTIMATE_ERROR * (size + power * scales[index] * size ** (1 - 1 / power))
            if law.method == SIMULATION and extremes.moments[index] <= 2 * power:
                error = math.inf
                notes.append("± inf marks a finite risk whose loss has no variance: a simulation mostly falls short")
            elif law.method != SIMULATION and not error <= 1e-3 * size:
                value = error = math.nan
                notes.append(f"the {law.method} does not settle to three digits")
            found.numbers.append((0.0 if law.method != SIMULATION and abs(value) < error else value, error))
        found.notes += dict.fromkeys(notes)


def _absence(found: Assessment, reason: list[float] | DeriveError) -> str:
    chance = f"probability {found.undefined:.3g}" if found.undefined else "a small but positive probability"
    return f"with {chance} there is no estimate" + (f": {reason}" if isinstance(reason, DoesNotExist) else "")
