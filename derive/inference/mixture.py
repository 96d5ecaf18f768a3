"""The Bayes mixture of Section III: posterior means, the predictive density and the marginal likelihood."""

from collections.abc import Sequence

import mpmath
import sympy as sp

from derive.errors import DoesNotExist, InvalidInput, as_typed
from derive.evaluation.balls import NAN, ONE, Ball, Vector
from derive.evaluation.on_balls import ball
from derive.inference.digits import certify
from derive.inference.posterior_integrals import PosteriorIntegrals, ratios
from derive.inference.prior_mass import PriorMass, exact_mass
from derive.inference.sample import Sample
from derive.models.priors import PriorDensity
from derive.precision import bits_for, working_bits
from derive.symbolic.shared_parts import substitute


class Mixture:
    def __init__(self, weight: PriorDensity, sample: Sample, digits: int | None) -> None:
        self.weight, self.sample = weight, sample
        self.mass = PosteriorIntegrals(weight, (), "")
        self.mass.require_finite(sample)
        self.mass.require_reachable(digits or 1)
        self.digits = digits or self.mass.quick_digits

    def expectation(self, function: sp.Expr, name: str) -> mpmath.mpf:
        if not function.free_symbols:
            return certify(lambda working: [_exact(function, working)], self.digits, lambda: [NAN], cheap=True)[0]
        mean = PosteriorIntegrals(self.weight, [function], name)
        mean.require_finite(self.sample)

        def compute(working: float) -> Vector:
            return ratios(mean.totals(self.sample, working, self.digits), working)

        def spread() -> Vector:
            """Only needed for a mean that may be zero; its typical size then stands in for its standard error."""
            return [value.mid() for value in ratios(mean.rough(self.sample), 5)]

        return certify(compute, self.digits, spread, cheap=False)[0]

    def predictive(self, x: Sequence[sp.Expr]) -> mpmath.mpf:
        """f_w(x | x^N), as the ratio of two marginal likelihoods: with the new observation, and without."""
        observation, sample = self.weight.geometry.model.observation, self.sample
        if observation and not sample.likelihood.has_mean:
            observation.require_supported(x)
            return self.expectation(sample.likelihood.density_at(*x), "the density")
        if observation is None or observation.carrier is None:
            raise InvalidInput("the predictive density needs the family's statistic and carrier")
        observation.require_supported(x)
        point = dict(zip(observation.x, x, strict=True))
        carrier, *statistic = substitute([observation.carrier, *observation.statistic], point)
        if not all(value.is_real for value in statistic):
            raise InvalidInput(f"the statistic is not finite at {', '.join(map(str, x))}")
        mean = tuple((sample.n * old + new) / (sample.n + 1) for old, new in zip(sample.mean, statistic, strict=True))
        extended = Sample(sample.likelihood, sample.n + 1, mean)
        self.mass.require_finite(extended)

        def compute(working: float) -> Vector:
            after, before = (self.mass.totals(data, working, self.digits)[0] for data in (extended, sample))
            with working_bits(bits_for(working) + 32):
                return [ball(carrier) * after / before]

        return certify(compute, self.digits, lambda: [NAN], cheap=False)[0]

    def log_evidence(self, normalise: bool) -> mpmath.mpf:
        try:
            known = exact_mass(self.weight) if normalise else sp.S.One
            if known is None:
                prior = PriorMass(self.weight)
        except DoesNotExist as error:
            raise DoesNotExist(
                f"{error}, so the marginal likelihood has no scale",
                error.certainty,
                advice=as_typed(
                    "Use restrict(), or pass normalise=False to use the density as it is written.",
                    "Narrow the domain with --restrict, or change --prior.",
                ),
            ) from None

        def compute(working: float) -> Vector:
            joint = self.mass.totals(self.sample, working, self.digits)[0]
            mass = prior(working, self.digits) if known is None else _exact(known, working)
            with working_bits(bits_for(working) + 32):
                return [(joint / mass).log()]

        return certify(compute, self.digits, lambda: [ONE], cheap=False)[0]


def _exact(number: sp.Expr, digits: float) -> Ball:
    with working_bits(bits_for(digits) + 32):
        return ball(number)
