"""The total mass of a prior."""

import math
from itertools import chain
from typing import Any

import sympy as sp

from derive.certainty import Certainty
from derive.declaration.model import Coordinates, Model
from derive.errors import DoesNotExist, NoClosedForm
from derive.evaluation.balls import NAN, ONE, Ball
from derive.inference.digits import certify, read_digits
from derive.inference.posterior_forms import integrate_exactly
from derive.inference.posterior_integrals import PosteriorIntegrals
from derive.inference.sample import central_sample
from derive.models.exponential import FullExponential
from derive.models.priors import PriorDensity
from derive.numerics.domains.region import Region
from derive.precision import bits_for, working_bits
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.shared_parts import holds, symbols_in


def exact_mass(weight: PriorDensity) -> sp.Expr | None:
    """None if there is no closed form."""
    integrated = integrate_exactly(weight, (), likelihood=False)
    if integrated is None or any(symbols_in(condition.margin) for condition in integrated.conditions):
        return None
    if failing := [condition for condition in integrated.conditions if not condition.margin > 0]:
        where = weight.geometry.wording.approach(failing[0].where)
        raise DoesNotExist(f"the prior is improper: its integral diverges as {where}", Certainty.PROVED)
    return weight.geometry.field.tidy(sp.exp(integrated.log_mass, evaluate=False))


class PriorMass:
    """By quadrature. Raises `DoesNotExist` if the prior is improper."""

    def __init__(self, weight: PriorDensity, most_nodes: float = math.inf) -> None:
        self.factors = []
        for factor in _independent_factors(weight) or [weight]:
            sample = central_sample(factor.likelihood)
            (integral := PosteriorIntegrals(factor, (), "", likelihood=False, most_nodes=most_nodes)).require_finite(
                sample
            )
            self.factors.append((integral, sample))
        self.quick_digits = min(integral.quick_digits for integral, _ in self.factors)

    def __call__(self, working: float, digits: int) -> Ball:
        masses = [integral.totals(sample, working + 1, digits)[0] for integral, sample in self.factors]
        with working_bits(bits_for(working) + 32):
            return math.prod(masses, start=ONE)


def _independent_factors(weight: PriorDensity) -> list[PriorDensity]:
    """One prior on a line for each standard parameter, if it makes them independent.

    In θ a heavy tail on one of them would change the scale of the others beyond what an inner rule can follow.
    """
    geometry = weight.geometry
    standard = geometry.model.standard
    if geometry.size == 1 or weight.power or holds(sp.atan2, *standard.values):  # an angle has no margins
        return []
    if (frame := geometry.find_frame(standard)) is None:
        return []
    try:
        volume = frame.field.expression(geometry.volume(frame))
        given = [frame.express(part) for part in sp.Mul.make_args(weight.given * sp.exp(weight.tilt))]
        margins = [frame.field(margin) for margin in chain(*geometry.image(frame, geometry.model.domain))]
    except (TooLarge, NoClosedForm):
        return []
    parts = sp.Mul.make_args(sp.expand_power_exp(sp.Mul(volume, *given)))
    # A margin's factors keep their signs throughout a connected Θ.
    walls = [frame.field.expanded(factor) for margin in margins for factor, _ in margin.factors()[1]]
    signed = [wall * geometry.model.domain.sign(*frame.in_theta([wall])) for wall in walls]
    if 0 in signed or any(len(symbols_in(each)) > 1 for each in (*parts, *signed)):
        return []
    found: list[PriorDensity] = []
    for u in frame.symbols:
        line = Region((u,), (), (u,))
        domain = line.narrowed([margin for margin in signed if margin.has(u)])
        own = [part for part in parts if part.has(u) or (not found and not symbols_in(part))]
        model = Model(u.name, u**2 / 2, line, domain, Coordinates((u,), (u,)), (), None)
        found.append(PriorDensity(FullExponential(model), weight.label, sp.Mul(*own)))
    return found


def prior_mass(weight: PriorDensity, digits: int | None, most_nodes: float = math.inf) -> Any:
    if read_digits(digits) is None and (mass := exact_mass(weight)) is not None:
        return mass
    integral = PriorMass(weight, most_nodes)
    digits = digits or integral.quick_digits
    return certify(lambda working: [integral(working, digits)], digits, lambda: [NAN], cheap=False)[0]
