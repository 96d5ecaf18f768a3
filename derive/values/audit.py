"""Checking a derived formula, and its condition, against the numerical estimator before it is shown."""

from collections.abc import Callable

import sympy as sp

from derive.algebra.symbols import N
from derive.errors import DoesNotExist, NoClosedForm
from derive.formulas.exact import ClosedForm
from derive.geometry.means import Means
from derive.numerics.balls import finite
from derive.numerics.lambdify import ball, lambdify
from derive.precision import working_bits
from derive.values.sample import Sample, central_sample
from derive.values.solution import Solution

_SIZES = [sp.Rational(k, 4) for k in (1, 3, 5, 9, 13, 21, 41, 81)]


def audit(form: ClosedForm, means: Means, solve: Callable[[Sample], Solution]) -> None:
    """A stationary point need not be the global minimum. Try a large N, and the smallest that the condition allows."""
    centre = central_sample(means)
    variables = (N, *form.frame.symbols)
    values, margins = lambdify(variables, form.values), lambdify(variables, form.margins)
    with working_bits(256):
        theta = means.refine(centre.mean, centre.located.theta, 200)
        mle = lambdify(means.geometry.theta, form.frame.coordinates.values)(*theta)
        allowed = [n for n in _SIZES if all(margin > 0 for margin in margins(ball(n), *mle))]
        for n in [sp.Integer(1000), *allowed[:1]]:
            try:
                expected = solve(Sample(means, n, centre.mean)).values(form.coordinates.values, 20)
            except DoesNotExist as error:
                if n == 1000:
                    raise
                raise NoClosedForm(
                    f"the stationary point has a closed form, but not the N for which it holds: {error}"
                ) from None
            found = values(ball(n), *mle)
            if not finite(found) or not all(
                abs(a - b) < 1e-15 * (1 + abs(b)) for a, b in zip(found, expected, strict=True)
            ):
                raise NoClosedForm(f"a stationary point has a closed form, but at N = {n} it is not the estimate")
