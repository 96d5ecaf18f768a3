"""One estimator's bias, mean squared error and KL risk."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import sympy as sp

from derive.algebra.dag import substitute
from derive.algebra.symbols import N
from derive.batch.compiled import Batch, spread
from derive.batch.plan import exact_form
from derive.batch.trials import Trials, jittered
from derive.declaration.model import Coordinates
from derive.errors import DeriveError, DoesNotExist, InvalidInput, PrecisionNotReached
from derive.numerics.arrays import Array
from derive.numerics.balls import log_size
from derive.numerics.failures import Unresolved
from derive.risks.angles import angles_in, require_known_cuts
from derive.risks.law import QUADRATURE, SIMULATION, Law
from derive.risks.poles import Pole, find_poles, means_around
from derive.risks.setting import Setting
from derive.risks.tails import Path, diverges, growth
from derive.rules import MaximumLikelihood, ProjectedBayes, Rule
from derive.values.posterior import Expectations
from derive.values.sample import Sample

SAMPLES, QUADRATURE_SAMPLES, ENGINE_SAMPLES = 20_000, 400, 50  # by what one estimate costs
_NEGLIGIBLE = 1e-24  # the weight below which a point is not worth a numerical estimate
_ESTIMATE_ERROR = 1e-12
_SIMULATION_SPREAD = 1e-4  # far below any error bar
_MAX_ENGINE_ROWS = 3000
_BISECTIONS = 16

Number = tuple[float, float]  # a value and its error


@dataclass
class Assessment:
    """The bias of each coordinate, the mean squared error of each, then the KL risk. NaN where there is none."""

    numbers: list[Number]
    method: str
    samples: int | None = None
    undefined: float = 0.0  # the probability that the estimate does not exist
    notes: list[str] = field(default_factory=list)


@dataclass
class _Extremes:
    """What rare samples do to each loss: the signs with which its mean diverges, and its lowest infinite moment."""

    signs: list[set[int]]
    moments: list[float]
    where: str = ""
    failure: DoesNotExist | None = None

    def record(self, index: int, moment: int, sign: float, where: str) -> None:
        self.moments[index] = min(self.moments[index], moment)
        self.signs[index] |= {int(np.sign(sign))} if moment == 1 else set()
        self.where = self.where or (where if moment <= 2 else "")


class Assessor:
    def __init__(self, rule: Rule, of: Coordinates, samples: int | None, conditional: bool) -> None:
        self.rule, self.of, self.samples, self.conditional = rule, of, samples, conditional
        require_known_cuts(rule.geometry, of)
        self.batch = Batch(rule, rule.geometry.native.coordinates)

    def __reduce__(self) -> tuple[type, tuple]:
        return Assessor, (self.rule, self.of, self.samples, self.conditional)

    @cached_property
    def _rough(self) -> Batch:
        return Batch(self.rule, self.batch.target, None, _SIMULATION_SPREAD)

    @cached_property
    def _default_samples(self) -> int:
        if self._rough.program is None:
            return ENGINE_SAMPLES
        return QUADRATURE_SAMPLES if self._integration_axes else SAMPLES

    @cached_property
    def _integration_axes(self) -> int:
        if not isinstance(self.rule, ProjectedBayes) or not self.batch.solver.integrates:
            return 0
        return Expectations(self.rule.prior, self.rule.geometry.eta, "eta").dimension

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
        extremes = self._extremes(setting, n, losses)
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
        for name, poles, (error, _) in zip(self.of.scope, self._poles, errors, strict=True):
            if poles and math.isfinite(error):
                raise PrecisionNotReached(f"cannot tell whether a very unlikely sample lands on the pole of {name}")

    def _by_formula(self, setting: Setting, law: Law, n: int) -> Array | None:
        """The trials of the losses at each point, from the estimator's formula in the MLE."""
        saddlepoint, geometry = setting.saddlepoint, setting.geometry
        frame = saddlepoint.frame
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
        outcomes = spread(lambda row: self._exactly(n, law.exact_mean(row, n), losses, digits), list(rows[first]), None)
        for k, values in enumerate(outcomes):
            if not isinstance(values, DoesNotExist):
                table[:, k] = values
        trials[..., rows] = table[:, which.ravel()]
        return trials

    def _exactly(self, n: int, mean: Sequence, losses: tuple[sp.Expr, ...], digits: int) -> list[float] | DoesNotExist:
        try:
            return self.batch.solve(n, mean, digits, losses)
        except DoesNotExist as error:
            return error
        except InvalidInput as error:
            raise PrecisionNotReached(f"double precision is too coarse for these data: {error}") from None

    def _extremes(self, setting: Setting, n: int, losses: tuple[sp.Expr, ...]) -> _Extremes:
        extremes = _Extremes([set() for _ in losses], [math.inf] * len(losses))
        for mean in setting.corners():
            if isinstance(values := self._exactly(n, mean, losses, 3), DoesNotExist):
                extremes.failure = values
                continue
            for index, value in enumerate(values):
                if math.isinf(value):
                    extremes.record(index, 1, value, f"the mean is {Sample(setting.means, sp.S.One, mean)}")
        for path in setting.paths:
            self._follow(setting, path, n, losses, extremes)
        if not setting.atoms:
            self._meet_poles(n, extremes)
        return extremes

    @cached_property
    def _poles(self) -> list[list[Pole]]:
        return [find_poles(self.rule.geometry, value) for value in self.of.values]

    def _meet_poles(self, n: int, extremes: _Extremes) -> None:
        """The MLE takes every value in Θ. Any other estimate must be seen to reach the pole."""
        is_mle = isinstance(self.rule, MaximumLikelihood)
        for index, (name, found) in enumerate(zip(self.of.scope, self._poles, strict=True)):
            reached: set[sp.Expr | None] = set()
            for pole in found:
                if pole.on_edge and isinstance(self.rule, ProjectedBayes):
                    continue  # a posterior mean nears the edge only far out along a path
                moment = 1 if pole.on_edge else pole.moment  # an estimate sits on the edge with positive probability
                if moment is None:
                    continue
                where = f"{name} has a pole" + (f", at {pole.wall} = 0" if pole.wall is not None else "")
                if not is_mle and pole.wall not in reached and (pole.on_edge or not self._crosses(pole, n)):
                    raise PrecisionNotReached(f"cannot tell whether the estimate reaches the place where {where}")
                reached.add(pole.wall)
                extremes.record(index, moment, pole.sign, where)

    def _crosses(self, pole: Pole, n: int) -> bool:
        """Whether the estimate passes through the pole's wall as the mean moves along a segment."""
        if (wall := pole.wall) is None:
            return False

        def height(mean: Sequence[sp.Expr]) -> float:
            found = self._exactly(n, mean, (wall,), 3)
            return math.nan if isinstance(found, DoesNotExist) else found[0]

        ends: dict[bool, tuple[Sequence[sp.Expr], float]] = {}
        for mean in means_around(self.rule.geometry, pole):
            if math.isfinite(value := height(mean)) and value:
                ends[value > 0] = mean, abs(value)
            if len(ends) == 2:
                break
        if len(ends) < 2 or isinstance(self.rule, ProjectedBayes):  # a posterior mean cannot jump
            return len(ends) == 2
        span = ends[True][1] + ends[False][1]
        for _ in range(_BISECTIONS):
            middle = [(2 * a + 3 * b) / 5 for a, b in zip(ends[True][0], ends[False][0], strict=True)]
            if not math.isfinite(value := height(middle)):
                return False
            ends[value > 0] = middle, abs(value)
        return ends[True][1] + ends[False][1] < span / 300

    def _follow(self, setting: Setting, path: Path, n: int, losses: tuple[sp.Expr, ...], extremes: _Extremes) -> None:
        """The estimator is asked only where the density, or the MLE's risk, is close to diverging."""
        density, at_mle = path.log_density(n), setting.tails.at_mle(path, losses)
        sizes = np.array([[log_size(value) for value in station] for station in at_mle]).T
        signs = [1 if value > 0 else -1 for value in at_mle[-1]]
        if setting.atoms and np.diff(path.divergence)[1] < 1:
            return  # towards a boundary that is made of atoms
        near = growth(density)[0] > -2.6 or any(growth(density + 2 * size)[0] > -1.1 for size in sizes)
        if near and path.unbounded and self._integration_axes > 1:
            # Out of the integrator's reach. The MLE stands in, but only to confirm what the other paths showed.
            for known, size in zip(extremes.moments, sizes, strict=True):
                if any(k < known and diverges(density + k * size) for k in (1, 2)):
                    raise PrecisionNotReached(f"cannot tell whether the risk is finite where {path.where}")
        elif near and not isinstance(self.rule, MaximumLikelihood):
            if (means := path.means()) is None:
                if any(diverges(density + 2 * size) for size in sizes):
                    raise PrecisionNotReached(f"cannot tell whether the risk is finite where {path.where}")
                return
            stations = [self._exactly(n, mean, losses, 4) for mean in means]
            if failures := [station for station in stations if isinstance(station, DoesNotExist)]:
                extremes.failure = failures[0]
                return
            values = np.array(stations).T
            sizes, signs = np.log(np.abs(values)), values[:, -1].tolist()
        for index, size in enumerate(sizes):
            if moment := next((k for k in (1, 2, 4) if diverges(density + k * size)), None):
                extremes.record(index, moment, signs[index], path.where)

    def _average(self, found: Assessment, law: Law, trials: Array, extremes: _Extremes, setting: Setting) -> None:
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
