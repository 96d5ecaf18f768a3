"""Whether rare samples, which no sum or simulation would meet, make a risk infinite or leave no estimate."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import product

import mpmath
import numpy as np
import sympy as sp

from derive.certainty import Certainty, weakest
from derive.errors import DoesNotExist, InvalidInput, PrecisionNotReached
from derive.estimators.compiled import Batch
from derive.evaluation.balls import ball_sign, from_mpf
from derive.evaluation.on_arrays import Array
from derive.evaluation.on_balls import lambdify
from derive.failures import Unresolved
from derive.inference.sample import Sample
from derive.laws.weighted_means import Law
from derive.models.likelihood import magnitude, reach_for
from derive.numerics.cells import Cell
from derive.numerics.tails.rays import NEAREST, Growth, Ray, Verdict, log_size_of
from derive.precision import working_bits
from derive.risk.estimator_formula import EstimatorFormula
from derive.risk.experiment import Experiment
from derive.risk.losses import EstimatorLosses, exactly
from derive.risk.mle_range import ends_of
from derive.risk.poles import Pole, by_volume, find_poles, means_around
from derive.risk.tail_moments import (
    InfiniteMoment,
    RangeEnd,
    RareEvents,
    far_sign,
    findings_of,
    is_bounded,
    is_power_law,
    keeps_sign,
    stations,
)
from derive.symbolic.field import Field

_BISECTIONS = 16
_DIGITS = 4
_CEASING = "the estimate is about to cease to exist"
_NO_MLE = "the family is not steep, and a mean beyond those of its members has no MLE"

Mean = Sequence[sp.Expr]


class RareSamples:
    """At the corners of the support, along rays to the ends of the MLE's range, and at the poles of each loss."""

    def __init__(
        self,
        estimator: EstimatorLosses,
        batch: Batch,
        experiment: Experiment,
        n: int,
        law: Law,
        failure: DoesNotExist | None,
    ) -> None:
        """`failure` is one that the law's own points showed."""
        self.estimator, self.rule, self.batch = estimator, estimator.rule, batch
        self.experiment, self.mle_range, self.n = experiment, experiment.mle_range, n
        self.losses, self.found = (
            experiment.truth.losses(self.rule.likelihood, estimator.of),
            RareEvents(failure=failure),
        )
        self.mle = EstimatorFormula(self.mle_range.frame, self.mle_range.symbols)
        self.formula: EstimatorFormula | None = None
        self.ends = [] if law.is_complete else [end for end in experiment.ends(n) if not experiment.meets_atoms(end)]
        steps = [self._at_corners, self._beyond_walls, self._choose_formula, self._along_rays, self._at_poles]
        for step in [] if law.is_complete else steps:
            if not self._is_over:
                step()

    @property
    def _is_over(self) -> bool:
        return self.found.failure is not None and not self.estimator.conditional

    def _ask(self, mean: Mean, losses: Sequence[sp.Expr] = (), digits: int = _DIGITS) -> tuple[mpmath.mpf, ...] | None:
        outcome = exactly(self.batch, self.n, mean, losses or self.losses, digits)
        if not isinstance(outcome, DoesNotExist):
            return outcome
        self.found.failure = self.found.failure or outcome
        return None

    def _doubt(self, where: str, indices: Iterable[int]) -> None:
        self.found.findings += [InfiniteMoment(index, 1, 0, where) for index in indices]

    def sizes(self, formula: EstimatorFormula) -> list[sp.Expr]:
        """They grow as the losses do, and the series of all but the last serve every truth."""
        return formula.losses(self.estimator.of.values, self.experiment.truth, self.mle_range.likelihood, self.n)

    def exact_losses(self, formula: EstimatorFormula) -> list[sp.Expr]:
        truth = self.experiment.truth
        return formula.losses(
            truth.errors(self.mle_range.geometry, self.estimator.of), truth, self.mle_range.likelihood, self.n
        )

    @property
    def margins(self) -> list[sp.Expr]:
        """What is positive where the formula gives an estimate, if it does not give one everywhere."""
        return self.formula.conditions(self.estimator.of, self.n) if self.formula and self.found.failure else []

    def left_out(self, least: float) -> Array:
        """For each power and loss, its weight among the means less likely than this.

        With no formula the MLE's losses stand in, where their moments are finite.
        """
        if not least:
            return np.zeros((2, len(self.losses)))
        losses = self.exact_losses(self.formula or self.mle)
        weights = self.experiment.omitted(self.n).left_out(losses, self.margins, -math.log(least))
        for finding in () if self.formula else (f for end in self.ends for f in end.judge(self.sizes(self.mle))):
            weights[finding.power - 1 :, finding.loss] = 0
        return weights

    def _at_corners(self) -> None:
        for mean in self.experiment.corners(self.n):
            where = f"the mean is {Sample(self.mle_range.likelihood, sp.S.One, mean)}"
            for index, value in enumerate(self._ask(mean) or ()):
                if mpmath.isinf(value):
                    self.found.findings.append(
                        InfiniteMoment(index, 1, int(mpmath.sign(value)), where, Certainty.CHECKED)
                    )

    def _beyond_walls(self) -> None:
        for end in filter(self.experiment.meets_wall, self.ends):
            if not self.rule.prior:
                self.found.failure = self.found.failure or DoesNotExist(_NO_MLE)
                return
            wall = self.mle_range.mean_at(end.ray.cell.axes, list(stations(end.ray, end.ray.reach))[-1])
            true = self.experiment.truth.of(self.mle_range.geometry, self.mle_range.geometry.eta)
            exists = wall and self._ask([2 * a - b for a, b in zip(wall, true, strict=True)])
            if not (exists and self._is_like_mle):
                self._doubt("the mean is beyond those of the family's members", range(len(self.losses)))

    def _choose_formula(self) -> None:
        """It serves if it holds wherever there is an estimate. Where a condition fails, the estimator is asked."""
        if (formula := self.estimator.formula(self.mle_range.frame)) is None:
            return
        for margin in formula.conditions(self.estimator.of, self.n):
            if (witness := self._against(margin)) is None:
                continue
            if self._ask(witness) is not None or not self.rule.formula_is_complete:
                return
            if self._is_over:
                break
        self.formula = formula

    def _against(self, margin: sp.Expr) -> Mean | None:
        """A mean that can occur, at which the margin is negative."""
        mle_range = self.mle_range
        if Field(mle_range.region.positive).sign(margin) > 0:
            return None
        for ray in (end.ray for end in self.ends if far_sign(end.ray, margin) < 0):
            function = lambdify(ray.cell.axes, [margin])
            for point in (point for distance in (NEAREST, 64, 1024) for point in stations(ray, distance)):
                with working_bits(4096):
                    if function(*point)[0] < 0 and (mean := self._nearest(mle_range.mean_at(ray.cell.axes, point))):
                        return mean
            raise PrecisionNotReached(f"the formula fails as {ray.where}, too far out to ask the estimator")
        signs = {} if self.found.failure else mle_range.region.signs(margin) or {}
        return self._nearest(mle_range.mean_at(mle_range.symbols, witness)) if (witness := signs.get(-1)) else None

    def _nearest(self, mean: Mean | None) -> Mean | None:
        """For whole-number statistics, the nearest mean of N of them."""
        atoms = self.experiment.atoms
        if mean is None or atoms is None or (atoms.statistics % 1).any():
            return mean
        return [sp.floor(x * self.n + sp.S.Half) / self.n for x in mean]

    def _along_rays(self) -> None:
        if self.formula is None:
            return self._measure_rays()
        sizes, margins = self.sizes(self.formula), self.margins
        for end in self.ends:
            if not any(far_sign(end.ray, margin) < 0 for margin in margins):
                self.found.findings += end.judge(sizes)

    @cached_property
    def _is_like_mle(self) -> bool:
        """A few observations move an estimate by bounded factors, which a power law does not feel."""
        size = log_size_of(self.sizes(self.mle))
        return (
            self.estimator.is_tame(self.mle_range)
            and not any(pole.on_edge for pole in self.estimator.poles(self.mle_range))
            and all(is_power_law(end.ray, size) for end in self.ends)
        )

    def _measure_rays(self) -> None:
        """With several parameters there are many rays, so the MLE vouches for those where it can."""
        sizes, vouches = self.sizes(self.mle), self.mle_range.geometry.size > 1 and self._is_like_mle
        if vouches:
            exists = self.rule.existence
            vouches = exists.holds and not exists.depends_on_mean and bool(self.n > (exists.threshold or 0))
        for end in self.ends:
            doubts = end.judge(sizes) if vouches else [InfiniteMoment(k, 1, 0, end.where) for k in range(len(sizes))]
            doubts = [doubt for doubt in doubts if not self._is_known(doubt)] if vouches else doubts
            # That a simulation has no variance is not worth a quadrature in several dimensions.
            matter = [doubt for doubt in doubts if doubt.power <= 2 - (doubt.loss == len(sizes) - 1)]
            worthwhile = matter if self.rule.integration_axes > 1 else doubts
            measured = self._measure(end, sizes) if worthwhile and not self._is_out_of_reach(end.ray) else None
            unsettled = [doubt._replace(sign=0, certainty=None) for doubt in doubts]
            self.found.findings += unsettled if measured is None else measured
            if self._is_over:
                return

    def _is_known(self, doubt: InfiniteMoment) -> bool:
        known = self.found.of(doubt.loss, doubt.power)
        return any(finding.certainty and (doubt.power > 1 or finding.sign == doubt.sign) for finding in known)

    def _is_out_of_reach(self, ray: Ray) -> bool:
        """Along an axis with no bound, a posterior in several dimensions narrows to a needle."""
        free = [side and bounds == (None, None) for side, bounds in zip(ray.course.sides, ray.cell.bounds, strict=True)]
        return self.rule.integration_axes > 1 and any(free)

    def _measure(self, end: RangeEnd, sizes: list[sp.Expr]) -> list[InfiniteMoment] | None:
        """From the estimates at the stations, which stand beyond every scale of the problem. None if there are none."""
        prior = [self.rule.prior.given, self.rule.prior.tilt] if self.rule.prior else []
        scale = max(self.experiment.scale(self.n), magnitude(*prior))
        distance = full = float(min(reach_for(scale, 64), end.ray.reach * 4))
        digits = _DIGITS + (0 if self.rule.integration_axes else int(full / 2))  # θ may be that near a wall
        while (rows := self._at_stations(end.ray, distance, digits)) is None:
            if (distance := distance / 2) < NEAREST:
                return None
        if not rows:
            return self._towards_failure(end, sizes)
        found = []
        for index, column in enumerate(zip(*rows, strict=True)):
            values = list(map(from_mpf, column))

            def verdict(power: int, values: list = values, at_mle: sp.Expr = sizes[index]) -> Verdict:
                seen = end.measured(values, at_mle, distance, digits, power)
                return seen if distance == full or seen.growth is Growth.FALLS else seen._replace(growth=Growth.UNKNOWN)

            seen = findings_of(index, verdict, ball_sign(values[-1]), end.where)
            either = seen and seen[0].power == 1 and not keeps_sign(end.ray, sizes[index])
            found += [*seen, InfiniteMoment(index, 1, 0, end.where)] if either else seen
        return found

    def _at_stations(self, ray: Ray, distance: float, digits: int) -> list[tuple[mpmath.mpf, ...]] | None:
        """The asinh of each loss. Empty if there is no estimate at one of them, and None if one is out of reach."""
        means, rows = [self.mle_range.mean_at(ray.cell.axes, point) for point in stations(ray, distance)], []
        logarithms = [sp.asinh(loss, evaluate=False) for loss in self.losses]
        try:
            for mean in reversed(means):
                if mean is None:
                    return None
                if (values := self._ask(mean, logarithms, digits)) is None:
                    return []
                rows.append(values)
        except (PrecisionNotReached, Unresolved):
            return None
        return rows[::-1]

    def _towards_failure(self, end: RangeEnd, sizes: list[sp.Expr]) -> list[InfiniteMoment]:
        """Where the estimate ceases to exist it may run off to this end, unless an edge of Θ is in its way."""
        edges = self.mle_range.written(self.rule.geometry.model.restrictions)
        if self.experiment.atoms or any(far_sign(end.ray, edge) < 0 for edge in edges):
            return []
        return [InfiniteMoment(k, 1, 0, _CEASING) for k, size in enumerate(sizes) if not is_bounded(end.ray, [size])]

    def _at_poles(self) -> None:
        experiment, names = self.experiment, list(self.estimator.of.scope)
        try:
            if experiment.atoms:
                for index in {pole.loss for pole in self.estimator.poles(self.mle_range)}:
                    self._doubt(f"the estimate may land on a pole of {names[index]}", [index])
                return
            poles = self._poles_of(self.formula) if self.formula else list(self._poles_reached(names))
        except InvalidInput as error:
            raise PrecisionNotReached(f"cannot find the poles of the losses: {error}") from None
        for pole in poles:
            for finding in pole.findings:
                sure = finding.certainty if experiment.has_full_support else None
                self.found.findings.append(finding._replace(certainty=sure and weakest(sure, experiment.certainty)))
            if not experiment.has_bounded_density(self.n):
                sign = pole.findings[0].sign if pole.findings else 0
                self.found.findings.append(InfiniteMoment(pole.loss, 1, sign, "the loss has a pole"))

    def _poles_of(self, formula: EstimatorFormula) -> list[Pole]:
        """Those of the coordinates, and the edge of the region where there is an estimate."""
        sizes = dict(enumerate(self.sizes(formula)))
        singular = [sizes[index] for index in {pole.loss for pole in self.estimator.poles(self.mle_range)}]
        try:
            return list(find_poles(self.mle_range, sizes, singular, self.margins)) if singular or self.margins else []
        except InvalidInput:
            if singular:
                raise
        # That edge has no closed form. The estimate leaves through a wall of the chart there, at a finite rate.
        walls = [ray for ray in self.mle_range.rays if None not in ends_of(ray.cell, ray.course)]
        for ray, (index, size) in product(walls, enumerate(self.sizes(self.mle))):
            found = by_volume(self.mle_range, ray, index, size)
            self.found.findings += [InfiniteMoment(index, finding.power, 0, _CEASING) for finding in found]
        return []

    def _poles_reached(self, names: list[str]) -> Iterator[Pole]:
        """An estimate with no formula must be seen to cross a pole."""
        crosses = cache(self._crosses)
        for pole in self.estimator.poles(self.mle_range):
            if pole.on_edge and self.rule.is_posterior_mean:
                continue  # a posterior mean nears the edge only far out along a ray
            if pole.on_edge or pole.wall is None or not crosses(pole.wall, pole.cells):
                self._doubt(f"the estimate may reach a pole of {names[pole.loss]}", [pole.loss])
                continue
            where = f"{names[pole.loss]} has a pole, at {pole.wall} = 0"
            seen = [f._replace(where=where, certainty=f.certainty and Certainty.CHECKED) for f in pole.findings]
            yield pole._replace(findings=seen)

    def _crosses(self, wall: sp.Expr, cells: tuple[Cell, ...]) -> bool:
        """Whether the estimate passes through the wall as the mean moves along a segment."""
        in_theta = [*self.mle_range.frame.in_theta([wall]), sp.S.Zero]

        def height(mean: Mean) -> float:
            return float((self._ask(mean, in_theta) or [math.nan])[0])

        ends: dict[bool, tuple[Mean, float]] = {}
        for mean in means_around(self.mle_range, cells):
            if math.isfinite(value := height(mean)) and value:
                ends[value > 0] = mean, abs(value)
            if len(ends) == 2:
                break
        if len(ends) < 2 or self.rule.is_posterior_mean:  # a posterior mean cannot jump
            return len(ends) == 2
        span = ends[True][1] + ends[False][1]
        for _ in range(_BISECTIONS):
            middle = [(2 * a + 3 * b) / 5 for a, b in zip(ends[True][0], ends[False][0], strict=True)]
            if not math.isfinite(value := height(middle)) or not value:
                return False
            ends[value > 0] = middle, abs(value)
        return ends[True][1] + ends[False][1] < span / 300
