"""The redundancy of the Bayes mixture (Section I) and the two-part code length (Section V), in nats."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import mpmath
import numpy as np
import sympy as sp
from flint import arb

from derive.batch.posteriors import PosteriorMeans
from derive.certainty import Certainty
from derive.errors import DoesNotExist, InvalidInput
from derive.evaluation.balls import ONE, Vector, from_mpf, square, to_mpf
from derive.evaluation.on_arrays import Array
from derive.evaluation.on_balls import across_holes, ball, lambdify
from derive.evaluation.stochastic_rounding import Perturbed, jittered
from derive.failures import Unresolved
from derive.inference.digits import certify
from derive.inference.mixture import Mixture
from derive.inference.posterior_forms import integrate_exactly
from derive.inference.posterior_integrals import PosteriorIntegrals
from derive.inference.prior_mass import prior_mass
from derive.inference.sample import read_sample
from derive.inference.solution import Solution
from derive.laws.true_parameter import BITS
from derive.laws.weighted_means import QUADRATURE
from derive.models.priors import PriorDensity
from derive.precision import bits_for, working_bits
from derive.risk.experiment import Experiment

_SAMPLES = 400
_NEGLIGIBLE = 1e-16


def log_prior_mass(weight: PriorDensity, digits: int) -> arb:
    try:
        mass = prior_mass(weight, None)
    except DoesNotExist as error:
        raise DoesNotExist(f"{error}, so it gives no code; restrict the domain or change the prior") from None
    if isinstance(mass, sp.Basic):
        with working_bits(bits_for(digits) + 64):
            return ball(mass).log()
    if digits > PosteriorIntegrals(weight, (), "", likelihood=False).quick_digits:
        mass = prior_mass(weight, digits)
    with working_bits(bits_for(digits) + 64):
        return from_mpf(mass).log() + arb(0, arb(10) ** -digits)


class Redundancy:
    """R_N(θ, f_w) = E ln(p(x^N | θ)/f_w(x^N)). The carrier cancels, which leaves a function of the mean."""

    def __init__(self, weight: PriorDensity) -> None:
        self.weight, self.likelihood, self.geometry = weight, weight.likelihood, weight.geometry
        self.log_mass = log_prior_mass(weight, 12 if self.geometry.size < 3 else 6)

    @cached_property
    def _log_integral(self) -> Callable[[Array], Array] | None:
        """ln ∫ exp(N (θ·x̄ − ψ)) w dθ, from the trials of N, the mean and a θ at which to start."""
        try:
            if integrated := integrate_exactly(self.weight, ()):
                return Perturbed((*self.likelihood.data, *self.geometry.theta), [integrated.log_mass])
            return PosteriorMeans(PosteriorIntegrals(self.weight, (), ""))
        except Unresolved:
            return None

    def at(self, experiment: Experiment, n: int, samples: int | None) -> tuple[float, float, str]:
        """The value, its error and the method."""
        experiment.require_spread(n)
        law = experiment.exact_law(n)
        if law is None or (law.method == QUADRATURE and self.geometry.size > 1):
            law = experiment.simulated_law(n, samples or _SAMPLES)
        law, theta = law.above(_NEGLIGIBLE), np.array(experiment.truth.theta, float)
        terms, count = experiment.truth.of(self.geometry, self.likelihood.terms), len(law.weights)
        given = np.vstack([np.full(count, float(n)), law.means, np.repeat(theta[:, None], count, axis=1)])
        with np.errstate(all="ignore"):
            logs = self._log_integral(jittered(given))[:, 0] if self._log_integral else np.full((2, count), np.nan)
        for k in np.flatnonzero(~np.isfinite(logs).all(axis=0)):
            mean = law.exact_mean(int(k), n)
            logs[:, k] = float(Mixture(self.weight, read_sample(self.likelihood, n, mean), 13).log_evidence(False))
        likelihood = sum(
            w * float(term) for w, term in zip(self.likelihood.weights(n, list(law.means)), terms, strict=True)
        )
        value, error = law.expect(likelihood - logs[0] + float(self.log_mass))
        rounding = law.expect(np.abs(logs - logs[0]).max(axis=0) + 1e-12 * (np.abs(likelihood) + 1))[0]
        return value, error + rounding + float(self.log_mass.rad()), law.method

    def limit(self, experiment: Experiment) -> float:
        """Of R_N − (d/2) ln(N/2πe): ln(√det g/w) (Clarke and Barron, 1990), which Jeffreys' prior makes constant."""
        with working_bits(128):
            if self.geometry.model.domain.side([ball(x) for x in experiment.truth.theta]) <= 0:
                return math.inf
        rho = self.weight.over_jeffreys
        with working_bits(BITS):
            function = across_holes(lambdify(self.geometry.theta, [rho.given, rho.logarithm()]))
            given, log_rho = function(*[ball(x).mid() for x in experiment.truth.theta])
        if given.contains(0):
            return math.inf
        if not log_rho.is_finite():
            raise InvalidInput(f"the prior is not finite at {experiment.truth}")
        return float(self.log_mass) - float(log_rho)


def two_part_lengths(solution: Solution, weight: PriorDensity, digits: int) -> dict[str, mpmath.mpf]:
    """l* of Section V, the data's length given the estimate, and the d/2 that quantising adds on average."""
    geometry, sample = solution.geometry, solution.sample
    log_mass, half = log_prior_mass(weight, digits + 5), sp.Rational(geometry.size, 2)
    rho = weight.over_jeffreys
    assertion = half * sp.log(sample.n / 12) - rho.logarithm()
    data = -sample.likelihood.log(sample.n, sample.mean)

    def compute(working: float) -> Vector:
        first, second = solution.values([assertion, data], working)
        with working_bits(bits_for(working) + 64):
            return [first + log_mass, second, ball(half), first + log_mass + second + ball(half)]

    values = certify(compute, digits, lambda: [ONE] * 4, cheap=False)
    return dict(zip(("parameter", "data", "rounding", "total"), values, strict=True))


def quantisation_widths(solution: Solution, digits: int) -> tuple[mpmath.mpf, ...]:
    """d_α = √(12/(N λ_α)) along the principal axes of g, widest first."""
    sample, entries = solution.sample, list(solution.geometry.metric)

    def compute(working: float) -> Vector:
        metric = solution.values(entries, 2 * working)
        with working_bits(2 * bits_for(working) + 64):
            middle = mpmath.matrix(square([to_mpf(entry) for entry in metric]))
            # Weyl's inequality: no eigenvalue moves further than the matrix does.
            slack = arb(0, sum((e.rad() + abs(e) * arb(100) ** -int(working) for e in metric), arb(0)).abs_upper())
            eigenvalues = sorted(mpmath.eigsy(middle, eigvals_only=True))
            return [(12 / (ball(sample.n) * (from_mpf(value) + slack))).sqrt() for value in eigenvalues]

    return certify(compute, digits, lambda: [arb.nan()] * len(entries), cheap=True)


@dataclass(frozen=True)
class MixtureRedundancy:
    """`value` is R_N of Section I. `excess` is R_N − (d/2) ln(N/2πe), which tends to `limit`."""

    estimator: str
    truth: dict[str, float]
    n: int
    value: float
    excess: float
    limit: float
    error: float
    method: str
    certainty: Certainty = Certainty.CHECKED  # each is a sum in doubles, or a simulation

    def numbers(self) -> dict[str, tuple[float, float]]:
        return {"R_N": (self.value, self.error), "R_N - (d/2) ln(N/(2 pi e))": (self.excess, self.error)}
