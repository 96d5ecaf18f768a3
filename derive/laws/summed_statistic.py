"""The law of the statistic summed over n observations: h in equation (1), for the sum.

exp(nψ) is the Laplace transform of h, so h follows from ψ wherever that transform can be inverted.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import sympy as sp
from flint import arb, arb_poly

from derive.declaration.observation import Observation
from derive.errors import InvalidInput, NoClosedForm
from derive.evaluation.balls import Ball
from derive.evaluation.on_balls import lambdify
from derive.geometry.geometry import Geometry, facts
from derive.laws.convolution import convolution_power
from derive.numerics.cells import Bounds
from derive.numerics.domains.region import Region, margins_of
from derive.symbolic.field import Field
from derive.symbolic.large_constants import applied
from derive.symbolic.rational_functions import DivisionByZero, TooLarge
from derive.symbolic.shared_parts import substitute, symbols_in
from derive.symbolic.symbols import real


@dataclass(frozen=True)
class Axis:
    """One component of the sum: edge + side·gap, where 0 < gap < width. With side 0 it is any real number."""

    index: int
    total: sp.Symbol
    gap: sp.Symbol
    side: int = 0
    edge: sp.Expr = sp.S.Zero  # in the totals of the axes before this one
    width: sp.Expr | None = None

    @property
    def gap_range(self) -> Bounds:
        return sp.S.Zero if self.side else None, self.width


@dataclass(frozen=True)
class SumDensity:
    axes: tuple[Axis, ...]
    log_carrier: sp.Expr  # in the gaps
    unimodal: bool = True  # whether every member is known to have one peak

    @property
    def gaps(self) -> tuple[sp.Symbol, ...]:
        return tuple(axis.gap for axis in self.axes)

    @property
    def curved(self) -> bool:
        return any(symbols_in(axis.edge) for axis in self.axes)

    @property
    def totals(self) -> list[sp.Expr]:
        """The components of the sum, in the family's order, as functions of the gaps."""
        placed = _placed(self.axes)
        return [placed[axis.total] for axis in sorted(self.axes, key=lambda axis: axis.index)]


@dataclass(frozen=True)
class Counts:
    """A sum that takes the whole numbers from `first` to `last`, which is None if there is no end."""

    first: int
    last: int | None
    total: sp.Symbol
    log_carrier: sp.Expr | None  # None where only `carriers` knows it
    carriers: Callable[[int], list[Ball]]  # h at so many values from the first, to the precision in force


@lru_cache(maxsize=32)
def law_of_sum(geometry: Geometry, n: int) -> SumDensity | Counts:
    observation = geometry.model.observation
    discrete = bool(observation and observation.integer)
    if geometry.size == 1 and (counts := _quadratic_variance(geometry, n)):
        return counts
    if observation and discrete:
        if geometry.size > 1:
            raise InvalidInput("a discrete statistic must have one dimension; in more the problem is NP-hard")
        return _convolved(observation, n)
    if observation:
        free = len(observation.x) - sum(isinstance(condition, sp.Eq) for condition in observation.conditions)
        if n * free < geometry.size:
            raise _too_few(n)
    try:
        density = _inverted(geometry, n)
    except (TooLarge, DivisionByZero):
        density = None
    if density is None and observation and n == geometry.size == 1:
        density = _changed_variable(observation)
    if density is None:
        raise NoClosedForm(
            f"the law of the statistic summed over n = {n} observations could not be worked out from psi, "
            "and a code book needs it; docs/smml.md lists the laws that can"
        )
    return density


def _too_few(n: int) -> InvalidInput:
    return InvalidInput(f"n = {n} is too few observations for the statistic to have a density; raise n")


def _placed(axes: tuple[Axis, ...]) -> dict[sp.Symbol, sp.Expr]:
    placed: dict[sp.Symbol, sp.Expr] = {}
    for axis in axes:
        placed[axis.total] = substitute([axis.edge], placed)[0] + (axis.side or 1) * axis.gap
    return placed


def _inverted(geometry: Geometry, n: int) -> SumDensity | None:
    """Invert the transform one axis at a time. What is left after each step is a transform in the other axes."""
    theta, rest = list(geometry.theta), n * geometry.model.psi
    known, axes = facts(geometry.model, geometry.model.natural), tuple[Axis, ...]()
    while theta:
        for t in theta:
            if step := _invert_axis(Field(known), rest, t, geometry.theta, n):
                break
        else:
            return None
        theta.remove(t)
        axes = (*axes, step[0])
        rest = substitute([step[1]], _placed(axes))[0]
    # Edges were found in the gaps of the earlier axes; the integrator wants them in their totals.
    back: dict[sp.Symbol, sp.Expr] = {}
    written = []
    for axis in axes:
        edge = sp.expand(substitute([axis.edge], back)[0])
        back[axis.gap] = (axis.side or 1) * (axis.total - edge)
        written.append(Axis(axis.index, axis.total, axis.gap, axis.side, edge))
    return SumDensity(tuple(written), Field().tidy(rest))


def _invert_axis(
    field: Field, transform: sp.Expr, t: sp.Symbol, theta: tuple[sp.Symbol, ...], n: int
) -> tuple[Axis, sp.Expr] | None:
    write, index, total = field.expression, theta.index(t), sp.Dummy("s", real=True)
    value = field(transform)
    mean = field.diff(value, t)
    variance = field.diff(mean, t)
    if not variance:
        raise _too_few(n)
    if not (skew := field.diff(variance, t)):  # Gaussian
        gap, centre = sp.Dummy("z", real=True), mean - variance * field(t)
        rest = value - field(t) * (centre + variance * field(t) / 2) - (field(gap) - centre) ** 2 / (2 * variance)
        return Axis(index, total, gap), write(rest) - sp.log(2 * sp.pi * write(variance)) / 2
    gap = sp.Dummy("z", positive=True)
    for power in (sp.Integer(2), sp.Rational(3, 2)):  # the variance is a power of the distance to a pole
        distance = variance / skew * power
        pole = distance + field(t)
        edge = mean - variance * distance / (power - 1)
        side = field.sign(write(distance))
        if not side or field.depends_on(pole, [t]) or field.depends_on(edge, theta):
            continue
        at_unit = {t: write(pole) - side}
        height, strength = substitute([write(value - edge * field(t)), write(variance)], at_unit)
        if power == 2:  # gamma, of shape `strength`
            shape = (strength - 1) * sp.log(gap) - applied(sp.loggamma, strength)
        else:  # one-sided stable, of index 1/2
            shape = 4 * strength + sp.log(2 * strength / sp.sqrt(sp.pi)) - 3 * sp.log(gap) / 2 - 4 * strength**2 / gap
        return Axis(index, total, gap, side, write(edge)), height + shape - write(pole) * side * gap
    return None


def _quadratic_variance(geometry: Geometry, n: int) -> Counts | None:
    """A variance of η + bend·η² is that of a Poisson, binomial or negative binomial count."""
    field, (t,), total = geometry.field, geometry.theta, sp.Dummy("s", nonnegative=True)
    mean, variance = geometry.native.eta[0] * n, geometry.native.metric[0][0] * n
    if field.depends_on(bend := (variance - mean) / mean**2, [t]):
        return None
    rate, psi, last = field.expression(mean / (1 + bend * mean) / field(sp.exp(t))), n * geometry.model.psi, None
    if not rate.is_positive or symbols_in(rate):
        return None
    if not bend:
        log_carrier = field.tidy(psi - rate * sp.exp(t)) + total * sp.log(rate)
    else:
        size = 1 / field.expression(bend)
        log_carrier = field.tidy(psi + size * sp.log(1 - rate * sp.exp(t) / size)) + total * sp.log(rate / abs(size))
        if size > 0:
            log_carrier += sp.loggamma(size + total) - applied(sp.loggamma, size)
        elif size.is_Integer:
            last = int(-size)
            log_carrier += applied(sp.loggamma, 1 - size) - sp.loggamma(1 - size - total)
        else:
            return None
    log_carrier -= sp.loggamma(total + 1)
    if symbols_in(log_carrier) - {total}:
        return None
    function = lambdify((total,), [log_carrier])
    return Counts(0, last, total, log_carrier, lambda count: [function(arb(k))[0].exp() for k in range(count)])


def _interval(observation: Observation) -> tuple[sp.Expr | None, sp.Expr | None] | None:
    if len(observation.x) > 1 or observation.carrier is None or observation.angle:
        return None
    if not all(
        condition.is_Relational and not isinstance(condition, sp.Eq | sp.Ne) for condition in observation.conditions
    ):
        return None
    cells = Region(observation.x, tuple(margins_of(observation.conditions, "support")), observation.x).cells
    return cells[0].bounds[0] if len(cells) == 1 else None


def _convolved(observation: Observation, n: int) -> Counts:
    ends, x = _interval(observation), observation.x[0]
    if ends is None or ends[0] is None or observation.statistic != observation.x or observation.carrier is None:
        raise InvalidInput(
            "a discrete family needs a carrier, and a statistic that is the count itself, "
            "on a range of whole numbers with a first value"
        )

    def allowed(k: int) -> bool:
        return all(condition.xreplace({x: sp.Integer(k)}) == sp.true for condition in observation.conditions)

    first = int(sp.ceiling(ends[0]))
    first += not allowed(first)
    last = None if ends[1] is None else int(sp.floor(ends[1])) - (not allowed(int(sp.floor(ends[1]))))
    function = lambdify((x,), [observation.carrier])

    def carriers(count: int) -> list[Ball]:
        top = first + count if last is None else min(first + count, last + 1)
        single = arb_poly([function(arb(k))[0] for k in range(first, top)])
        values = convolution_power(single, n, lambda a, b: arb_poly((a * b).coeffs()[:count])).coeffs()
        if len(values) < count or not all(value > 0 for value in values):
            raise InvalidInput("the carrier must be positive at every whole number of the support")
        return list(values)

    return Counts(
        n * first, None if last is None else n * last, x, sp.log(observation.carrier) if n == 1 else None, carriers
    )


def _changed_variable(observation: Observation) -> SumDensity | None:
    """For one observation whose statistic is a monotone function of it."""
    if (ends := _interval(observation)) is None:
        return None
    (x,), (statistic,), total = observation.x, observation.statistic, real("total of the statistic")
    slope = sp.diff(statistic, x)
    margins = margins_of(observation.conditions, "support")
    if not (direction := Field(margins).sign(slope)):
        return None
    try:
        inverses = sp.solve(statistic - total, x)
    except NotImplementedError:
        return None
    if len(inverses) != 1:
        return None
    limits = [
        sp.limit(statistic, x, side * sp.oo if end is None else end, "+" if side < 0 else "-")
        for side, end in zip((-1, 1), ends, strict=True)
    ]
    low, high = limits[::direction]
    side = 1 if low.is_finite else -1 if high.is_finite else 0
    gap = sp.Dummy("z", positive=True) if side else sp.Dummy("z", real=True)
    edge = {1: low, -1: high, 0: sp.S.Zero}[side]
    axis = Axis(0, total, gap, side, edge, high - low if (high - low).is_finite else None)
    carrier = (observation.carrier / (direction * slope)).subs(x, inverses[0].subs(total, _placed((axis,))[total]))
    return SumDensity((axis,), Field().tidy(sp.log(carrier)), unimodal=False)
