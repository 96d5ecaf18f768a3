"""The posterior as expressions in N and the mean, and its expectation of η where that has a closed form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import sympy as sp
from sympy.core.function import AppliedUndef

from derive.certainty import Certainty
from derive.geometry.geometry import Geometry, facts
from derive.models.likelihood import Likelihood, Place, magnitude
from derive.models.priors import Piece, PriorDensity
from derive.numerics.integrate.closed_form import Condition, Marginal, integrate_all
from derive.numerics.tails.rays import Growth
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.shared_parts import inner, symbols_in
from derive.symbolic.symbols import N


def marginals(
    weight: PriorDensity, observables: tuple[sp.Expr, ...], likelihood: bool = True, pieces: Sequence[Piece] = ()
) -> list[tuple[Marginal, sp.Expr]]:
    """One integrand for each component of each piece of the prior, with that component."""
    data = weight.likelihood.log(N, weight.likelihood.mean) if likelihood else sp.S.Zero
    return [
        (Marginal(piece.cell, data + weight.logarithm(component), piece.observables or observables), component)
        for piece in pieces or weight.pieces
        for component in weight.components(piece)
    ]


@dataclass(frozen=True)
class Conjugacy:
    """∂ ln w = offset − strength·η, so that w is the likelihood of `strength` earlier observations."""

    offset: tuple[sp.Expr, ...]
    strength: sp.Expr

    @property
    def is_flat(self) -> bool:
        return not self.strength and not any(self.offset)

    def updated(self, n: sp.Expr, mean: tuple[sp.Expr, ...]) -> tuple[sp.Expr, ...]:
        return tuple((n * x + a) / (n + self.strength) for x, a in zip(mean, self.offset, strict=True))

    def place(self, likelihood: Likelihood) -> Place | None:
        """Of the earlier observations' mean, if their number is positive. Each estimate lies between it and x̄."""
        if symbols_in(self.strength, *self.offset, *likelihood.terms) - set(likelihood.theta) or not self.strength > 0:
            return None
        centre = [a / self.strength for a in self.offset]
        return likelihood.locate(centre, magnitude(*centre)).place


def conjugacy(weight: PriorDensity) -> Conjugacy | None:
    """Only on the whole natural domain: a restriction leaves a boundary term in equation (3)."""
    geometry = weight.geometry
    if geometry.model.form or geometry.model.restricted or weight.given.has(AppliedUndef) or not weight.smooth:
        return None
    frame, field = geometry.easiest, geometry.easiest.field
    smoothed = replace(weight, given=weight.pieces[0].given)
    try:
        score = smoothed.score(frame)
        strength = -frame.d(score[0], 0) / frame.metric[0][0]
        if field.depends_on(strength, frame.symbols):
            return None
        offset = [slope + strength * eta for slope, eta in zip(score, frame.eta, strict=True)]
    except TooLarge:
        return None
    if any(field.depends_on(value, frame.symbols) for value in offset):
        return None
    return Conjugacy(tuple(map(field.expression, offset)), field.expression(strength))


def regularity(geometry: Geometry) -> Certainty | None:
    """How it is known that ψ grows without bound at every finite boundary, so that the natural domain is open."""
    if geometry.model.unspecified:
        return None
    verdict, _ = geometry.model.natural.growth_at_walls(geometry.model.psi)
    return verdict.certainty if verdict.growth is Growth.RISES else None


@dataclass(frozen=True)
class Integrated:
    """The posterior's total mass and its means, in N and the mean of the statistic."""

    log_mass: sp.Expr
    means: tuple[sp.Expr, ...]
    conditions: tuple[Condition, ...]


def _polynomial_part(component: sp.Expr, marginal: Marginal) -> sp.Expr:
    """Without factors that vanish on a bound, since those decide whether the integral converges there."""
    gaps, found = marginal.cell.gaps(), []
    for factor in sp.Mul.make_args(component):
        if symbols_in(factor) & set(marginal.cell.axes) and factor.is_polynomial(*marginal.cell.axes):
            for base, power in sp.factor_list(factor)[1]:
                on_bound = any(not symbols_in(sp.cancel(base / gap)) for gap in gaps)
                found += [] if on_bound else [base**power]
    return sp.Mul(*found)


@lru_cache(maxsize=16)  # the formula, the assumptions and the values all ask
def integrate_exactly(
    weight: PriorDensity, observables: tuple[sp.Expr, ...], likelihood: bool = True
) -> Integrated | None:
    if weight.given.has(AppliedUndef) or weight.geometry.opaque or (likelihood and not weight.likelihood.has_mean):
        return None
    model, done = weight.geometry.model, []
    for marginal, component in marginals(weight, observables, likelihood):
        # A polynomial factor of the prior is one more observable: E[f] = E'[P f]/E'[P].
        polynomial = _polynomial_part(component, marginal)
        if polynomial != 1:
            density = (
                marginal.log_density
                - weight.logarithm(component)
                + weight.logarithm(weight.geometry.local_field.tidy(component / polynomial))
            )
            marginal = Marginal(marginal.cell, density, tuple(polynomial * f for f in (1, *observables)))
        if (result := integrate_all(marginal, facts(model, model.domain))) is None:
            return None
        if polynomial != 1:
            mass, *moments = result.observables
            result = replace(
                result, log_density=result.log_density + sp.log(mass), observables=tuple(m / mass for m in moments)
            )
        done.append(result)
    conditions = tuple(dict.fromkeys(condition for result in done for condition in result.conditions))
    if len(done) == 1:
        return Integrated(done[0].log_density, done[0].observables, conditions)
    field = weight.geometry.local_field
    odds = [sp.exp(field.tidy(result.log_density - done[0].log_density)) for result in done]
    columns = zip(*(result.observables for result in done), strict=True)
    means = tuple(inner(odds, column) / sp.Add(*odds) for column in columns)
    return Integrated(done[0].log_density + sp.log(sp.Add(*odds)), means, conditions)
