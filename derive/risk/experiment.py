"""Everything about one true parameter that does not depend on the estimator."""

import math
from functools import cache, cached_property

import numpy as np
import sympy as sp

from derive.certainty import Certainty
from derive.errors import PrecisionNotReached
from derive.evaluation.balls import Vector
from derive.failures import Unresolved
from derive.laws.atoms import DEEPEST, Atoms, enumerate_atoms
from derive.laws.convolution import convolved
from derive.laws.simulation import Sampler, sampler_for, simulated
from derive.laws.true_parameter import BITS, TrueParameter
from derive.laws.weighted_means import Law
from derive.models.likelihood import Likelihood
from derive.numerics.domains.decomposition import decompose
from derive.numerics.domains.region import margins_of
from derive.numerics.tails.rays import Growth
from derive.precision import working_bits
from derive.risk.mle_range import mle_range_of
from derive.risk.omitted_samples import OmittedSamples
from derive.risk.tail_moments import RangeEnd, growth_of, is_bounded
from derive.symbolic.field import Field
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.singularities import factors, singularities


class Experiment:
    def __init__(self, likelihood: Likelihood, truth: TrueParameter, seed: int) -> None:
        self.mle_range, self.truth, self.seed = mle_range_of(likelihood), truth, seed
        self.likelihood, self.geometry = self.mle_range.likelihood, self.mle_range.geometry
        self.saddlepoint = self.mle_range.saddlepoint
        self.ends, self.omitted = cache(self._ends), cache(self._omitted)
        self.exact_law, self.simulated_law = cache(self._exact_law), cache(self._simulated_law)

    @cached_property
    def atoms(self) -> Atoms | None:
        return enumerate_atoms(self.geometry, self.truth)

    @cached_property
    def _deep_atoms(self) -> Atoms | None:
        return enumerate_atoms(self.geometry, self.truth, DEEPEST)

    @cached_property
    def sampler(self) -> Sampler:
        return sampler_for(self.geometry, self.truth, self.atoms)

    @cached_property
    def has_exact_density(self) -> bool:
        try:
            return not self.atoms and self.saddlepoint.is_exact(self.truth)
        except (Unresolved, TooLarge):
            return False

    @property
    def certainty(self) -> Certainty:
        """Of the density of the MLE."""
        return Certainty.PROVED if self.has_exact_density and self.geometry.size == 1 else Certainty.CHECKED

    def scale(self, n: int) -> float:
        """The logarithm of the most extreme scale."""
        with working_bits(BITS):
            distances = [abs(float(y)) for y in self.mle_range.centre(self.truth)[2] if y.is_finite()]
        return max(self.likelihood.scale, math.log(n), *distances)

    def _ends(self, n: int) -> list[RangeEnd]:
        if self.atoms and self.atoms.exhausted:
            return []
        mle_range, exact = self.mle_range, self.has_exact_density
        terms = mle_range.volume, n * mle_range.divergence(self.truth), sp.S.Zero if exact else mle_range.skewness
        with working_bits(BITS):
            cell, centre, _ = mle_range.centre(self.truth)
        landmark = dict(zip(cell.axes, centre, strict=True))
        return [RangeEnd(ray.judging(*terms), landmark, self.certainty, mle_range.where) for ray in mle_range.rays]

    def meets_wall(self, end: RangeEnd) -> bool:
        """The family is not steep there, and the means beyond have no MLE."""
        return end.stalls and is_bounded(end.ray, self.mle_range.frame.theta)

    def meets_atoms(self, end: RangeEnd) -> bool:
        """Some count nears the end of its range, closer than any mean that is not on it."""
        if not self.atoms or self.meets_wall(end):
            return False
        variances = map(self.mle_range.frame.rewrite, self.geometry.metric.diagonal())
        return end.stalls or any(
            is_bounded(end.ray, [eta]) and growth_of(end.ray, sp.log(variance, evaluate=False)) is Growth.FALLS
            for eta, variance in zip(self.mle_range.eta, variances, strict=True)
        )

    def corners(self, n: int) -> list[tuple[sp.Expr, ...]]:
        """The means of discrete samples that hold one extreme observation N times."""
        if self.atoms is None or (observation := self.geometry.model.observation) is None:
            return []
        points = [dict(zip(observation.x, map(sp.Integer, point), strict=True)) for point in self.atoms.corners]
        found = [tuple(component.xreplace(point) for component in observation.statistic) for point in points]
        for end in filter(self.meets_atoms, self.ends(n)) if self.geometry.size == 1 else ():  # beyond the walk
            found += [(limit,)] if (limit := end.ray.judging(*self.mle_range.eta).limit()) is not None else []
        return list(dict.fromkeys(found))

    @cached_property
    def has_full_support(self) -> bool:
        """Whether an observation's density is positive on one connected set, so that the mean's is everywhere."""
        observation = self.geometry.model.observation
        if self.has_exact_density or observation is None or observation.carrier is None:
            return self.has_exact_density
        conditions = [condition for condition in observation.conditions if not isinstance(condition, sp.Eq)]
        if not all(condition.is_Relational and not isinstance(condition, sp.Ne) for condition in conditions):
            return False
        margins, carrier = margins_of(conditions, "the support"), observation.carrier
        connected = len(observation.x) > 1 or len(decompose(observation.x, margins)) == 1
        return connected and not factors(Field(margins), [carrier, *singularities(carrier)])

    def has_bounded_density(self, n: int) -> bool:
        """With no more numbers than parameters nothing is averaged, and the mean keeps its Jacobian's poles."""
        observation = self.geometry.model.observation
        return self.has_exact_density or bool(observation and n * len(observation.x) > self.geometry.size)

    def require_spread(self, n: int) -> None:
        if not self.atoms and any(end.density in (Growth.LEVEL, Growth.RISES) for end in self.ends(n)):
            raise PrecisionNotReached(f"with N = {n} the mean lies on the boundary of its support, and has no density")

    def _omitted(self, n: int) -> OmittedSamples:
        values = [np.unique(row) for row in self.atoms.statistics] if self.atoms else []
        voids = [(k, row[0], row[0] + (row[1] - row[0]) / n) for k, row in enumerate(values) if len(row) > 1]
        voids += [(k, row[-1] - (row[-1] - row[-2]) / n, row[-1]) for k, row in enumerate(values) if len(row) > 1]

        def attainable(eta: Vector) -> bool:
            return not any(low <= float(eta[k]) <= high for k, low, high in voids)

        return OmittedSamples(self.mle_range, self.truth, n, attainable)

    def _exact_law(self, n: int, deep: bool = False) -> Law | None:
        if atoms := self._deep_atoms if deep else self.atoms:
            return convolved(atoms, n)
        return self.saddlepoint.law(self.truth, n) if self.has_exact_density else None

    def _simulated_law(self, n: int, samples: int) -> Law:
        return simulated(self.geometry, self.truth, self.sampler, n, samples, self.seed)
