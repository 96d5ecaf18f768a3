"""The projected Bayes estimate: the member whose mean is the posterior mean of η (Proposition 1)."""

from collections.abc import Callable
from contextlib import suppress

from derive import limits
from derive.certainty import Certainty
from derive.errors import PrecisionNotReached
from derive.evaluation.balls import Vector, accurate, sharpen
from derive.evaluation.on_balls import ball, lambdify
from derive.failures import Unresolved
from derive.inference.digits import certain_digits, error_digits
from derive.inference.posterior_forms import BayesForms, Conjugacy
from derive.inference.posterior_integrals import MAX_NESTED, PATIENT_NODES, QUICK_NODES, PosteriorIntegrals, ratios
from derive.inference.sample import Sample
from derive.inference.solution import AtMean, GivenEta, Solution
from derive.precision import bits_for, working_bits

_LATTICE_DIGITS = 10  # up to here, double precision is worth a try before balls


class Projection:
    def __init__(self, forms: BayesForms) -> None:
        self.forms, self.geometry = forms, forms.weight.geometry
        self.expectations = PosteriorIntegrals(forms.weight, self.geometry.eta, "eta")

    def solve(self, sample: Sample, digits: int | None, method: str) -> tuple[Solution, int]:
        """The solution and the digits to report."""
        if method == "auto" and (solution := self._closed_form(sample)):
            return solution, digits or limits.DEFAULT_DIGITS
        expectations = self.expectations
        if self.geometry.size > 1 and self.forms.integrated:  # exact conditions see funnels, which no ray follows
            expectations.require_conditions(self.forms.integrated.conditions, sample)
        expectations.require_finite(sample)
        expectations.require_reachable(digits or 1)
        if expectations.dimension > MAX_NESTED and method == "mpmath":
            raise PrecisionNotReached(f"method='mpmath' handles up to {MAX_NESTED} dimensions", 0)
        if expectations.dimension > MAX_NESTED:
            solution = self._on_lattice(sample, digits, PATIENT_NODES if digits else QUICK_NODES)
            return solution, digits or _reached(solution)
        few = method != "mpmath" if digits is None else method == "auto" and digits <= _LATTICE_DIGITS
        if expectations.dimension == MAX_NESTED and few:
            with suppress(Unresolved):
                solution = self._on_lattice(sample, None, QUICK_NODES)
                if (reached := _reached(solution)) >= (digits or 0):
                    return solution, digits or reached

        def compute(working: float) -> Vector:
            return ratios(expectations.integrals(sample, working, method == "mpmath"), working)

        label = "mpmath" if method == "mpmath" else "quadrature"
        return GivenEta(sample, label, compute, cheap=False), digits or expectations.quick_digits

    def _on_lattice(self, sample: Sample, digits: int | None, budget: int) -> Solution:
        shifts = ratios(self.expectations.on_lattice(sample, (digits or 12) + 1, budget, self.geometry.mean), 20)
        with working_bits(128):
            eta = [ball(x) + shift for x, shift in zip(sample.mean, shifts, strict=True)]
        return GivenEta(sample, "quadrature (double precision)", lambda working: eta, cheap=False)

    def _closed_form(self, sample: Sample) -> Solution | None:
        if prior := self.forms.conjugacy:
            if solution := conjugate_update(prior, sample, self.forms.certainty):
                return solution
            self.expectations.require_finite(sample)  # it says where the integral diverges
            raise self.expectations.failure(
                sample.n + prior.strength > 0, "θ approaches the boundary", sample, "", Certainty.CHECKED
            )
        if not (integrated := self.forms.integrated):
            return None
        self.expectations.require_conditions(integrated.conditions, sample)
        return GivenEta(
            sample, "closed form", in_numbers(lambdify(self.expectations.parameters, integrated.means), sample)
        )


def _reached(solution: Solution) -> int:
    """The digits that hold for η, θ and the standard parameters alike."""
    geometry = solution.geometry
    digits = certain_digits(solution.eta(12), lambda: solution.errors(geometry.eta))
    for functions in (geometry.theta, geometry.model.standard.values):
        further = certain_digits(solution.values(functions, 12), lambda f=functions: solution.errors(f))  # type: ignore[misc]
        digits = min(digits, further) if further >= 1 else digits
    if digits >= 1 and (further := error_digits(solution.error_balls, geometry, 12, min(digits, 12))) >= 1:
        digits = min(digits, further)
    if digits < 1:
        raise Unresolved("the lattice does not converge", 0)
    return int(digits)


def in_numbers(function: Callable[..., Vector], sample: Sample) -> Callable[[float], Vector]:
    def compute(digits: float) -> Vector:
        with working_bits(bits_for(digits) + 32):
            return sharpen(
                lambda: function(*map(ball, sample.values)), accurate(bits_for(digits)), 8 * bits_for(digits)
            )

    return compute


def conjugate_update(prior: Conjugacy, sample: Sample, basis: Certainty = Certainty.PROVED) -> Solution | None:
    """None if the updated mean is not interior, in which case no estimate exists."""
    if not (sample.n + prior.strength).is_positive:
        return None
    updated = Sample(sample.means, sample.n, prior.updated(sample.n, sample.mean))
    return AtMean(sample, "closed form", updated, basis) if updated.interior else None
