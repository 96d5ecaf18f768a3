"""The total mass of a prior."""

import math
from typing import Any

import sympy as sp

from derive.algebra.dag import symbols_in
from derive.errors import DoesNotExist
from derive.formulas.posterior import integrate_exactly
from derive.geometry.means import Means
from derive.numerics.balls import NAN
from derive.priors import Weight
from derive.values.digits import certify, read_digits
from derive.values.posterior import Expectations
from derive.values.sample import central_sample


def exact_mass(weight: Weight) -> sp.Expr | None:
    """None if there is no closed form."""
    integrated = integrate_exactly(weight, (), likelihood=False)
    if integrated is None or any(symbols_in(condition.margin) for condition in integrated.conditions):
        return None
    if failing := [condition for condition in integrated.conditions if not condition.margin > 0]:
        raise DoesNotExist(f"the prior is improper: its integral diverges as {failing[0].where}")
    return weight.geometry.field.tidy(sp.exp(integrated.log_mass, evaluate=False))


def require_proper(weight: Weight, means: Means) -> Expectations:
    """The prior's own integral, once its tails are seen to fall."""
    expectations = Expectations(weight, (), "", likelihood=False)
    expectations.require_finite(central_sample(means))
    return expectations


def prior_mass(weight: Weight, means: Means, digits: int | None, most_nodes: float = math.inf) -> Any:
    if read_digits(digits) is None and (mass := exact_mass(weight)) is not None:
        return mass
    expectations, sample = require_proper(weight, means), central_sample(means)
    digits, expectations.most_nodes = digits or expectations.quick_digits, most_nodes
    return certify(lambda working: expectations.totals(sample, working, digits), digits, lambda: [NAN], cheap=False)[0]
