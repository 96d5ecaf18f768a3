"""Holding a formula against the sum or integral that it claims to be."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

import sympy as sp

from derive.declaration.measures import log_partition, measure_of, whole_trial, with_values
from derive.declaration.observation import Observation
from derive.errors import DeriveError, InvalidInput, PrecisionNotReached
from derive.evaluation.balls import Ball, Vector, short
from derive.evaluation.on_balls import across_holes, lambdify
from derive.numerics.domains.region import SAMPLE_BITS, Region
from derive.numerics.sums.summation import require_summable
from derive.precision import working_bits
from derive.symbolic.cumulant_function import Cumulant, Measure
from derive.symbolic.field import Field
from derive.symbolic.matrices import solve_linear
from derive.symbolic.rational_functions import DivisionByZero, TooLarge
from derive.symbolic.separation import Separated
from derive.symbolic.shared_parts import Differentiator, holds, substitute, symbols_in
from derive.symbolic.singularities import branch_changes, factors, kinks, singularities


def on_each_branch(region: Region, walls: Sequence[sp.Expr]) -> list[list[Ball]]:
    """A point between each of the walls. A cumulant function is analytic; a formula may be so only between them."""
    walls = factors(Field(region.positive), [wall for wall in walls if symbols_in(wall) & set(region.theta)])
    with working_bits(SAMPLE_BITS):
        middle = [0.1 + k / 16 for k in range(len(region.theta))]
        return [region.place(cell, middle) for cell in (region.cut(walls) if walls else [])]


def log_total(split: Separated, observation: Observation, region: Region) -> tuple[Cumulant, dict]:
    """The logarithm of the density's integral, but for its constant, at trial values of any symbolic constants."""
    trial = whole_trial(region.constants, bool(observation.integer))
    measure = with_values(measure_of(observation, trial), trial)
    return log_partition(measure, substitute(split.coefficients, trial)), trial


def _far_points(split: Separated, region: Region) -> list[Vector]:
    """Along each axis, since a constant may be wrong only by what lies far out."""
    size, natural = len(region.theta), region.function(split.coefficients)
    with working_bits(SAMPLE_BITS):
        points = [
            region.place(cell, [y if k == axis else 0.1 for k in range(size)])
            for y in (-5.1, 5.1, -14.1, 14.1)
            for cell in region.cells
            for axis in range(size)
        ]
        return [point for point in points if all(abs(t) < 1e13 and abs(t) > 1e-13 for t in natural(*point))]


def _past_the_ends(split: Separated, measure: Measure, region: Region) -> Iterator[Vector]:
    """Where the constant implies a mean of the statistic beyond its value at an end: there a truncation would show."""
    field, ends = Field(region.positive), [end for end in (measure.low, measure.high) if end is not None]
    with suppress(TooLarge, DivisionByZero, InvalidInput):  # the last, for a constant with no derivative
        slopes = [[field.diff(field(value), axis) for value in split.coefficients] for axis in region.theta]
        means = solve_linear(slopes, [-field.diff(field(split.in_parameters), axis) for axis in region.theta])
        for mean, statistic in zip(means, measure.statistic, strict=False):
            for value in (statistic.xreplace({measure.x: end}) for end in ends):
                signs = region.signs(field.expression(mean) - value) if value.is_real else None
                yield from filter(None, signs.values() if signs and len(signs) > 1 else ())


def require_normalised(split: Separated, observation: Observation, region: Region) -> None:
    total, trial = log_total(split, observation, region)
    function = lambdify(region.theta, [total + split.in_parameters.xreplace(trial)])
    inside, checked = lambdify(region.theta, total.margins()), 0
    formulas, kind = sp.Tuple(split.in_parameters, *split.coefficients), "sums" if observation.integer else "integrates"
    try:
        needed = on_each_branch(region, [*singularities(formulas), *branch_changes(formulas, region.theta)])
    except InvalidInput:
        needed = on_each_branch(region, list(kinks(formulas)))
    far = []
    if len(split.statistic) == len(region.theta) and not holds(sp.Sum | sp.Integral | Cumulant, formulas):
        far = [*_far_points(split, region), *_past_the_ends(split, total.args[0].measure, region)]
    for point in [*region.samples(8, 2), *needed, *far]:
        with working_bits(96):
            (excess,), where = function(*point), region.describe(point)
            if any(margin < 0 for margin in inside(*point)):
                raise InvalidInput(
                    f"the density {kind} to infinity at {where}; check its support, and the parameters' domain"
                )
            if abs(excess) > 1e-15:
                raise InvalidInput(
                    f"the density {kind} to {short(excess.exp(), 10)}, not 1, at {where}; "
                    "check its constant, its support and the parameters' domain"
                )
            checked += bool(abs(excess) < 1e-15)
            if not excess.is_finite() and any(point is own for own in needed):
                require_summable(total, where)
    if checked < 3:
        require_summable(total, where)
        raise PrecisionNotReached(f"cannot check that the density {kind} to 1; is it positive on all of the support?")


@lru_cache(maxsize=64)
def require_matching(psi: sp.Expr, observation: Observation, region: Region) -> None:
    """Looks for a witness that ψ is not the cumulant function of the statistic and carrier declared beside it."""
    differentiate, (point, *_) = Differentiator(), region.samples(1, 0)
    try:
        total = log_partition(measure_of(observation, {}), region.theta)
        means = [region.function([differentiate(f, axis) for axis in region.theta]) for f in (psi, total)]
        with working_bits(64):
            claimed, found = across_holes(means[0])(*point), means[1](*point)
            infinite = any(margin < 0 for margin in region.function(total.margins())(*point))
    except (DeriveError, TooLarge, DivisionByZero):
        return
    problems = [
        f"the mean of {statistic} is {short(first, 10)} by psi, but {short(second, 10)} by them"
        for statistic, first, second in zip(observation.statistic, claimed, found, strict=True)
        if abs(first - second) > 1e-9 * (abs(first) + abs(second))
    ]
    if problems or (infinite and observation.conditions):  # with no support declared, the line was only a guess
        raise InvalidInput(
            f"psi does not match the statistic, carrier and support: at {region.describe(point)} "
            f"{problems[0] if problems else 'their total is infinite'}; correct one of them, or leave psi out"
        )
