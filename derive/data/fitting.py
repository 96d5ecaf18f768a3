"""From sums that may be rounded to estimates whose digits allow for that."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import sympy as sp
from flint import arb

from derive import limits
from derive.data.centred import centred_sums
from derive.data.columns import Records
from derive.data.exact import Sums, Tally
from derive.data.exposure import ExposedReading
from derive.data.observations import CensoredReading, Observations
from derive.data.support import Reading
from derive.declaration.model import Embedding
from derive.errors import DoesNotExist, PrecisionNotReached
from derive.evaluation.balls import NAN, ONE, ZERO, Ball, Vector, accurate, dot, finite, sharpen, solve, square, widen
from derive.evaluation.on_balls import across_holes, ball, lambdify
from derive.failures import Unresolved
from derive.geometry.geometry import Geometry
from derive.inference.digits import certain_digits, error_digits
from derive.inference.sample import Sample
from derive.inference.solution import AtMean, Solution
from derive.models.curved import Curved
from derive.models.densities.normalisation import require_matching
from derive.models.likelihood import Likelihood, Place
from derive.precision import bits_for, working_bits
from derive.symbolic.arguments import parse_number
from derive.symbolic.shared_parts import Differentiator

EXACT_ROWS = 20_000  # up to here every observation is taken exactly
_LEAST_DIGITS = 6  # double-precision sums that support fewer give way to exact ones
_GUARD_DIGITS = 25

Solve = Callable[[Sample], tuple[Solution, int]]


class Measured(Solution):
    """A solution for a rounded mean. Each value is widened by `spread` times its standard error."""

    def __init__(self, base: Solution, spread: Ball, note: str) -> None:
        super().__init__(base.sample, base.method + note)
        self.base, self.spread, self.cheap = base, spread, base.cheap

    def _widened(self, values: Vector, functions: Sequence[sp.Expr], digits: float) -> Vector:
        errors = self.errors(functions)
        with working_bits(2 * bits_for(digits) + 64):
            return [widen(value, error * self.spread) for value, error in zip(values, errors, strict=True)]

    def theta(self, digits: float) -> Vector:
        return self._widened(self.base.theta(digits), self.geometry.theta, digits)

    def eta(self, digits: float) -> Vector:
        return self._widened(self.base.eta(digits), self.geometry.eta, digits)

    def values(self, functions: Sequence[sp.Expr], digits: float) -> Vector:
        return self._widened(self.base.values(functions, digits), functions, digits)

    def errors(self, functions: Sequence[sp.Expr]) -> Vector:
        return self.base.errors(functions)

    def error_balls(self, functions: Sequence[sp.Expr], working: float, digits: float) -> Vector:
        found = self.base.error_balls(functions, working, digits), self._rounded_errors(functions, working, digits)
        with working_bits(2 * bits_for(working) + 64):
            return [widen(own, moved.rad()) if moved.is_finite() else NAN for own, moved in zip(*found, strict=True)]

    def _rounded_errors(self, functions: Sequence[sp.Expr], working: float, digits: float) -> Vector:
        """Standard errors as θ moves by `spread` along axes that are orthonormal in the Fisher metric."""
        point, at = [x.mid() for x in self.base.theta(working)], across_holes(self._delta_method(functions))
        bits = bits_for(working)

        def moved() -> Vector:
            metric = square(_metric(self.geometry)(*point))
            centre, squares = at(*point), [ZERO] * len(functions)
            for k in range(len(point)):
                axis = solve([row[: k + 1] for row in metric[: k + 1]], [*[ZERO] * k, ONE])
                length = self.spread / (axis[k] * ball(self.sample.n)).sqrt()
                there = at(*[(x + a * length).mid() for x, a in zip(point, axis, strict=False)], *point[k + 1 :])
                squares = [s + (t - c) * (t - c) for s, t, c in zip(squares, there, centre, strict=True)]
            return [*centre, *squares]

        with working_bits(2 * bits + 64):
            found = sharpen(moved, lambda values: accurate(bits)(values[: len(functions)]), 8 * bits)
            errors = [widen(c, s.abs_upper().sqrt()) for c, s in zip(found, found[len(functions) :], strict=False)]
        return [error if error.rel_accuracy_bits() > bits_for(digits / 2) else NAN for error in errors]

    def supported(self, digits: int) -> int:
        """How many of these digits hold for η, θ, the standard parameters and their standard errors alike."""
        geometry, working = self.geometry, digits + (10 if self.cheap else 1.5)
        reached = certain_digits(self.eta(working), lambda: self.errors(geometry.eta)) if geometry.eta else math.inf
        for functions in (geometry.theta, geometry.model.standard.values):
            try:
                values = self.base.values(functions, working)
            except DoesNotExist:
                continue
            if finite(values):
                with working_bits(64):
                    rounding = self._widened([ZERO if v.contains(0) else v.mid() for v in values], functions, working)
                reached = min(reached, certain_digits(rounding, lambda f=functions: self.errors(f)))  # type: ignore[misc]
        if reached > 0:
            reached = min(reached, error_digits(self._rounded_errors, geometry, working, min(reached, digits)))
        return int(max(0, min(digits, reached)))


class Data:
    """Observations of a family. Their sums are made once, and only as precisely as the digits need."""

    censored = 0  # their number

    def __init__(self, likelihood: Likelihood, records: Records, unit: str | None, exposed: bool = False) -> None:
        """If `exposed`, the last column of the records is each row's exposure."""
        model = likelihood.geometry.model
        self.likelihood, self.records, self.exposed = likelihood, records, exposed
        self.reading = (ExposedReading if exposed else Reading)(model, unit)
        full = model.form.ambient if isinstance(model.form, Embedding) else model
        require_matching(full.psi, self.reading.observation, full.domain)
        self._located: dict[int, tuple[Sums, Sample, Ball | None]] = {}

    @cached_property
    def _tally(self) -> Tally:
        return Tally(self.records, self.reading)

    @cached_property
    def _centred(self) -> Sums | None:
        return centred_sums(self.records, self.reading) if self.records.size > EXACT_ROWS and not self.exposed else None

    @property
    def counts(self) -> Sums | Tally:
        """N, and the numbers of missing and of rescaled rows."""
        return self._centred or self._tally

    @property
    def n(self) -> sp.Expr:
        """The number of observations, or their total exposure."""
        return self._sample(next(self._levels(0)))[0].n if self.exposed and self.counts.n else self.counts.n

    @property
    def largest_angle(self) -> float:
        angles = [k for k, x in enumerate(self.reading.x) if x in self.reading.observation.angle]
        columns = [self.records.columns[k].doubles if self._centred else self._tally.sizes[k] for k in angles]
        return max((float(np.nanmax(np.abs(column))) for column in columns if column is not None), default=0.0)

    def _levels(self, digits: int) -> Iterator[int]:
        """Precisions to try in turn; 0 is double precision."""
        if self._centred and digits <= 15:
            yield 0
        start = bits_for(max(digits, limits.DEFAULT_DIGITS) + _GUARD_DIGITS + 10)
        yield from (start, 4 * start, 16 * start)

    def _sample(self, bits: int) -> tuple[Sums, Sample, Ball | None]:
        if bits not in self._located:
            sums = self._tally.sums(bits) if bits else self._centred
            assert sums is not None
            sums = ExposedReading.per_unit(sums) if self.exposed else sums
            sample = Sample(self.likelihood, sums.n, sums.mean)
            self._located[bits] = sums, sample, _distance(sample, sums) if sums.errors and sample.interior else None
        return self._located[bits]

    def sample(self, digits: int | None) -> Sample:
        """With a mean whose rounding is far below these digits."""
        return self.solve(lambda sample: (AtMean(sample, ""), digits or 1), max(digits or 0, limits.DEFAULT_DIGITS))[
            0
        ].sample

    def solve(self, solve_for: Solve, digits: int | None) -> tuple[Solution, int]:
        """`digits` is what the user insists on."""
        for bits in self._levels(digits or 0):
            sums, sample, distance = self._sample(bits)
            if not sums.errors or sample.located.place is Place.NO_PEAK:
                break
            needed = (digits or _LEAST_DIGITS) if not bits else (digits or limits.DEFAULT_DIGITS) + _GUARD_DIGITS
            if distance is None or not distance < arb(10) ** -needed:
                continue
            base, offered = solve_for(sample)
            # An estimate moves with the mean as the MLE does, up to a factor that tends to 1 as N grows.
            spread = distance * math.sqrt(sums.n) * (10**10 if bits else 2)
            solution = Measured(base, spread, "" if bits else ", from double-precision sums")
            reached = solution.supported(offered)
            if reached >= (offered if bits or digits else min(offered, _LEAST_DIGITS)):
                return solution, reached
        else:
            if sample.interior or sample.located.place is Place.OUTSIDE:
                raise PrecisionNotReached("the data's mean cannot be told from one on the boundary of the support", 0)
        if sample.located.place is Place.OUTSIDE:
            raise DoesNotExist(f"the data's mean {sample} lies outside the family's range; check the declared support")
        return solve_for(sample)


class RowData:
    """As `Data`, for a model that needs the observations themselves."""

    exposed, largest_angle = False, 0.0

    def __init__(self, likelihood: Likelihood, records: Records, unit: str | None, marked: bool) -> None:
        """If `marked`, the last column of the records says which rows are censored."""
        self._given, self.reading = likelihood, (CensoredReading if marked else Reading)(likelihood.model, unit)
        self._rows, self._samples = Observations(records, self.reading), dict[bool, Sample]()
        if self.reading.observation.angle:
            self.largest_angle = max(abs(float(end)) for end in self.counts.extremes[0])

    @property
    def counts(self) -> Sums:
        return self._rows.rounded or self._rows.exact

    @property
    def n(self) -> sp.Expr:
        return self.counts.n

    @property
    def censored(self) -> int:
        return round(sum(rows.shares.sum() for rows in self.counts.mean[1:]) * float(self.n))

    @cached_property
    def likelihood(self) -> Likelihood:
        from derive.models.censored import Censored, by_its_density

        observed, *bounds = self.counts.mean
        if not bounds:
            return self._given
        (times,) = bounds
        one = len(times.values) == 1 and times.values[0] >= observed.values[-1] + bool(self.reading.observation.integer)
        time = times.exact[0][0] if times.exact else parse_number(times.values[0], "the time")
        return Censored(by_its_density(self._given.model), time if one else None, self.counts.mean)

    def _sample(self, exact: bool) -> Sample:
        if exact not in self._samples:
            sums = self._rows.exact if exact else self.counts
            self._samples[exact] = Sample(self.likelihood, sums.n, sums.mean)
        return self._samples[exact]

    def sample(self, digits: int | None) -> Sample:
        return self._sample(exact=(digits or 0) > _LEAST_DIGITS + 2)

    def solve(self, solve_for: Solve, digits: int | None) -> tuple[Solution, int]:
        if self._rows.rounded and (digits or 0) <= 15:
            with suppress(Unresolved, PrecisionNotReached) if self.counts.n <= EXACT_ROWS else nullcontext():
                solution, reached = solve_for(self._sample(exact=False))
                if reached >= (digits or min(_LEAST_DIGITS, solution.quick_digits)):
                    return solution, reached
        return solve_for(self._sample(exact=True))


def read_data(likelihood: Likelihood, records: Records, unit: str | None, last: str | None) -> Data | RowData:
    """`last` is "exposure" or "censored", if the last column of the records is that."""
    if last == "exposure" and not likelihood.has_mean:
        likelihood.model.require_full("an exposure")
    if last == "censored" and likelihood.has_mean:
        data = RowData(likelihood, records, unit, marked=True)
        return data if data.censored else Data(likelihood, replace(records, columns=records.columns[:-1]), unit)
    if likelihood.has_mean:
        return Data(likelihood, records, unit, last == "exposure")
    return RowData(likelihood, records, unit, last == "censored")


def _metric(geometry: Geometry) -> Callable[..., Vector]:
    return across_holes(lambdify(geometry.theta, list(geometry.metric)))


def _distance(sample: Sample, sums: Sums) -> Ball:
    """A bound on the mean's error in the Fisher metric: by Cauchy–Schwarz, on any parameter's, in its deviations."""
    if isinstance(sample.likelihood, Curved):
        return _distance_along(sample.likelihood, sample, sums)
    metric, point = _metric(sample.likelihood.geometry), [x.mid() for x in sample.located.theta]

    def lengths() -> Vector:
        matrix = square(metric(*point))
        steps = [[x.mid() for x in error] for error in sums.errors]
        return [dot(step, solve(matrix, step)) for step in steps]

    with working_bits(256):
        return sum((value.abs_upper().sqrt() for value in sharpen(lengths, accurate(4), 16384)), ZERO).abs_upper()


def _distance_along(curved: Curved, sample: Sample, sums: Sums) -> Ball:
    """The same for a curved family, whose MLE moves with the mean as the observed information says."""
    size, point = curved.geometry.size, [x.mid() for x in sample.located.theta]
    with working_bits(256):
        hessian, metric = (
            square(curved.objective.bind(curved.objective.jet[1 + size :], sample.mean).filled(*point)),
            square(_metric(curved.geometry)(*point)),
        )
        slopes = [
            lambdify(curved.theta, [Differentiator()(t, axis) for t in curved.embedding])(*point)
            for axis in curved.theta
        ]
        steps = [solve(hessian, [dot(row, error) for row in slopes]) for error in sums.errors]
        return sum(
            (dot(step, [dot(row, step) for row in metric]).abs_upper().sqrt() for step in steps), ZERO
        ).abs_upper()
