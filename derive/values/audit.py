"""Checking a derived MDL formula, and its condition, against the numerical minimum before it is shown."""

from collections.abc import Callable
from dataclasses import replace

import sympy as sp

from derive.algebra.dag import substitute
from derive.algebra.symbols import N
from derive.declaration.model import with_constants
from derive.declaration.region import trial_values
from derive.errors import DoesNotExist, NoClosedForm
from derive.formulas.exact import ClosedForm
from derive.geometry.geometry import Geometry
from derive.geometry.means import Means
from derive.numerics.lambdify import ball, lambdify
from derive.precision import working_bits
from derive.priors import Weight
from derive.rules import ShortestDescription
from derive.values.description import Descriptions
from derive.values.sample import Sample, sample_at
from derive.values.solution import Solution

_SIZES = [sp.Rational(k, 4) for k in (1, 3, 5, 9, 13, 21, 41, 81)]
_LARGE = sp.Integer(100_000)


def audit(rule: ShortestDescription, form: ClosedForm, means: Means, solve: Callable[[Sample], Solution]) -> None:
    """A stationary point need not be the global minimum. Symbolic constants are tried at a large and a small value."""
    trial, prior = trial_values(rule.constants), rule.prior
    if not trial:
        _compare(form, {}, means, solve)
        return
    for values in (trial, {symbol: value / 29 for symbol, value in trial.items()}):
        geometry = Geometry(with_constants(rule.geometry.model, values))
        given, tilt = substitute([prior.given, prior.tilt], values)
        weight = Weight(geometry, prior.label, given, tilt, prior.power)
        _compare(form, values, Means(geometry), Descriptions(replace(rule, geometry=geometry, prior=weight)).solve)


def _compare(form: ClosedForm, constants: dict, means: Means, solve: Callable[[Sample], Solution]) -> None:
    """At a large N and at the smallest that the condition allows, for two MLEs."""
    variables, size = (N, *form.frame.symbols), means.geometry.size
    values, margins = (lambdify(variables, substitute(part, constants)) for part in (form.values, form.margins))
    written_in, target = (substitute(chosen.values, constants) for chosen in (form.frame.coordinates, form.coordinates))
    for spot in ([0.2 + 0.1 * k for k in range(size)], [(-1) ** k * -0.9 for k in range(size)])[: 2 if size < 4 else 1]:
        centre = sample_at(means, spot)
        with working_bits(256):
            mle = lambdify(means.geometry.theta, written_in)(*means.refine(centre.mean, centre.located.theta, 200))
            allowed = [n for n in [*_SIZES, _LARGE] if all(margin > 0 for margin in margins(ball(n), *mle))]
            for n in dict.fromkeys(allowed[-1:] + allowed[:1]):
                try:
                    expected = solve(Sample(means, n, centre.mean)).values(target, 20)
                except DoesNotExist as error:
                    if n == _LARGE and not constants:
                        raise
                    raise NoClosedForm(
                        f"a stationary point has a closed form, but is not always the estimate: {error}"
                    ) from None
                if not all(
                    abs(a - b) < 1e-15 * (1 + abs(b)) for a, b in zip(values(ball(n), *mle), expected, strict=True)
                ):
                    raise NoClosedForm(f"a stationary point has a closed form, but at N = {n} it is not the estimate")
