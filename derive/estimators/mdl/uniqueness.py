"""Conditions under which a solution of MDL's estimating equation is proved to be the estimate.

The equation is F(θ) = x̄, and N·∂F/∂θ is the Hessian of the description length. It is positive definite for large N.
So if its determinant has no zero on Θ for any N from some point on, the length is strictly convex for those N, and a
stationary point inside Θ is its only minimum.
"""

from collections.abc import Sequence

import sympy as sp

from derive.errors import InvalidInput
from derive.estimators.adjusted_score import from_n_on
from derive.geometry.frame import Frame
from derive.models.priors import PriorDensity
from derive.numerics.domains.pieces import smooth_pieces
from derive.numerics.tails.rays import Course, Ray
from derive.symbolic.matrices import eliminate
from derive.symbolic.rational_functions import Polynomial, coefficients, occurring
from derive.symbolic.separation import monomials
from derive.symbolic.shared_parts import symbols_in
from derive.symbolic.symbols import N

Margins = tuple[sp.Expr, ...]


def is_smooth(prior: PriorDensity) -> bool:
    """Whether the prior's logarithm is: it has no corner, pole or zero inside Θ."""
    try:
        pieces = smooth_pieces(prior.region, prior.geometry.local_field, [sp.log(prior.given, evaluate=False)])
    except InvalidInput:
        return False
    return [cell.bounds for cell, _ in pieces if cell.proved] == [cell.bounds for cell in prior.region.cells]


def convex_where(prior: PriorDensity, frame: Frame, sides: Sequence[sp.Expr]) -> Margins | None:
    """Margins in N and the constants. `sides` is F in the frame's symbols. None if no proof was found."""
    if not _is_convex(prior):
        return None
    field, found = frame.field, list[sp.Expr]()
    determinant = eliminate(frame.jacobian(list(map(field, sides))), invert=False)[0]
    for factor in determinant.zeros():
        if N in symbols_in(written := field.expanded(factor)):  # any other divides det g
            in_theta = prior.geometry.local_field(*frame.in_theta([written]))
            for part in in_theta.zeros():
                if (margins := _without_zeros(prior, part)) is None:
                    return None
                found += margins
    return tuple(found)


def crosses_once(prior: PriorDensity, frame: Frame, sides: Sequence[sp.Expr]) -> Margins | None:
    """Margins in N and x̄ for one parameter, where F − x̄ is a quadratic times a factor of one sign.

    If it is negative at the left end of Θ and positive at the right, it has one zero between, and that is the minimum.
    """
    geometry, field, region = prior.geometry, frame.field, prior.region
    if geometry.size > 1 or len(region.cells) > 1 or region.constants:
        return None
    (u,), (x,), gap = frame.symbols, prior.likelihood.mean, field(sides[0] - prior.likelihood.mean[0])
    moving = [factor for factor in gap.zeros() if x in symbols_in(field.expanded(factor))]
    if (
        len(moving) != 1
        or not (quadratic := field.expanded(moving[0])).is_polynomial(u)
        or sp.degree(quadratic, u) != 2
    ):
        return None
    sign = region.sign(*frame.in_theta([field.expression(gap / field.whole(moving[0]))]))
    ends = {side: Ray(region.cells[0], Course((side,), (0,)), frame.coordinates.values).limit() for side in (-1, 1)}
    known = {side: end for side, end in ends.items() if end is not None}
    if not sign or len(known) < 2 or not field.sign(sp.LC(quadratic, u)):
        return None
    values = {side: sp.LC(quadratic, u) if end.is_infinite else quadratic.subs(u, end) for side, end in known.items()}
    return None if 0 in values.values() else tuple(side * sign * value for side, value in values.items())


def _is_convex(prior: PriorDensity) -> bool:
    """Θ is, if it is the natural domain, an interval or a polyhedron."""
    model, cells = prior.geometry.model, prior.region.cells
    ends = [end for bounds in cells[0].bounds for end in bounds if end is not None]
    linear = all(end.is_polynomial(*model.theta) and sp.total_degree(end, *model.theta) <= 1 for end in ends)
    return not model.restricted or (len(cells) == 1 and linear)


def _without_zeros(prior: PriorDensity, factor: Polynomial) -> list[sp.Expr] | None:
    """As a sum of functions of θ that keep their signs, each of whose weights must agree with that of the highest N."""
    field, theta = prior.geometry.local_field, prior.geometry.theta
    if N not in symbols_in(field.expanded(factor)):
        return []
    moving = [index for index in occurring(factor) if field.symbols_of(index) & set(theta)]
    if (mapped := field.signs.on_orthant(factor, moving)) is not None:
        weights = list(map(field.expression, monomials(field, field.whole(mapped), theta, field.number(1)).values()))
        leading = [sp.LC(weight, N) for weight in weights if weight.has(N)]
        if (signs := set(map(field.sign, leading))) in ({1}, {-1}):
            margins = [margin for weight in weights for margin in from_n_on(weight * next(iter(signs)))]
            if all(margin.has(N) or field.sign(margin) >= 0 for margin in margins):
                return margins
    powers = [field.expanded(c) for c in coefficients(field.lift(factor), field.index[N]) if not c.is_zero()]
    return [] if set(map(prior.region.sign, powers)) in ({1}, {-1}) else None
