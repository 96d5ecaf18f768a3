"""Integrating a posterior in closed form, one axis at a time, where the axis is of Gaussian, gamma or beta type."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import sympy as sp

from derive.numerics.cells import Approach, Cell
from derive.numerics.domains.region import Region
from derive.symbolic.field import Field
from derive.symbolic.large_constants import applied
from derive.symbolic.rational_functions import DivisionByZero, Ratio, TooLarge, coefficients, occurring
from derive.symbolic.shared_parts import substitute, symbols_in
from derive.symbolic.symbols import N, log_normal_mass

_MAX_DEGREE = 24
_Z = sp.Dummy("z", positive=True)


class Condition(NamedTuple):
    """The integral is finite exactly when every margin is positive."""

    margin: sp.Expr
    where: Approach
    of_mass: bool


@dataclass(frozen=True)
class Marginal:
    """The log-density of the axes that are left, and the observables' expectations given those axes."""

    cell: Cell
    log_density: sp.Expr
    observables: tuple[sp.Expr, ...]
    conditions: tuple[Condition, ...] = ()


class _Unsuitable(Exception):
    pass


def integrate_all(marginal: Marginal, facts: Sequence[sp.Expr]) -> Marginal | None:
    cell = marginal.cell
    if cell.bounds[-1:] == ((None, None),) and cell.axes[-1] not in symbols_in(marginal.log_density):
        flat = Condition(sp.S.NegativeOne, cell.towards(len(cell.axes) - 1, 1), True)
        return Marginal(Cell((), (), ()), sp.S.Zero, tuple(sp.S.Zero for _ in marginal.observables), (flat,))
    result: Marginal | None = marginal
    while result is not None and result.cell.axes:
        result = integrate_innermost(result, facts)
    return result


def integrate_innermost(
    marginal: Marginal, facts: Sequence[sp.Expr], gaussian_only: bool = False, finite: bool = False
) -> Marginal | None:
    """If it is known to be `finite`, no sign needs a proof, and a Gaussian may be truncated."""
    cell = marginal.cell
    low, high = cell.bounds[-1]
    outer = Cell(cell.axes[:-1], cell.bounds[:-1], cell.sample[:-1])
    known = [fact for fact in [*facts, *outer.gaps()] if symbols_in(fact) & set(outer.axes)]
    usable = [fact for fact in known if all(s in outer.axes or s.is_positive for s in symbols_in(fact))]
    step = _AxisIntegral(tuple(dict.fromkeys(usable)), marginal, outer, finite)
    attempts: list[Callable[[], Marginal]] = [step.gaussian] if finite or (low is None and high is None) else []
    if not gaussian_only:
        attempts += [partial(step.on_half_line, *substitution) for substitution in _substitutions(low, high)]
    for attempt in attempts:
        try:
            return attempt()
        except (_Unsuitable, TooLarge, DivisionByZero):
            continue
    return None


def integrate_most(marginal: Marginal, facts: Sequence[sp.Expr]) -> Marginal:
    """As many axes of a finite integral as will go, in any order."""
    cell = marginal.cell
    ends = [end for pair in cell.bounds for end in pair if end is not None]
    bound = symbols_in(*ends, *marginal.log_density.atoms(log_normal_mass))
    for k in reversed(range(len(cell.axes))):
        if cell.axes[k] not in bound:
            moved: list[tuple] = [(*x[:k], *x[k + 1 :], x[k]) for x in (cell.axes, cell.bounds, cell.sample)]
            turned = replace(marginal, cell=replace(cell, axes=moved[0], bounds=moved[1], sample=moved[2]))
            if simpler := integrate_innermost(turned, facts, finite=True):
                return integrate_most(simpler, facts)
    return marginal


def _substitutions(low: sp.Expr | None, high: sp.Expr | None) -> Iterator[tuple[sp.Expr, int]]:
    """The axis as a function of z in (0, ∞), and whether it rises with z."""
    if low is None and high is None:
        yield from ((sp.log(_Z), 1), (-sp.log(_Z), -1))
    elif low is not None and high is not None:
        yield (low + high * _Z) / (1 + _Z), 1
    else:
        edge, side = (high, -1) if low is None else (low, 1)
        yield from ((edge + side * _Z, side), (edge + side / _Z, -side), (edge + side * sp.log(1 + _Z), side))


def _rising(base: Ratio, count: int) -> Ratio:
    """Γ(base + count)/Γ(base)."""
    if abs(count) > _MAX_DEGREE:
        raise _Unsuitable
    product = base**0
    for k in range(min(count, 0), max(count, 0)):
        product = product * (base + k) if count > 0 else product / (base + k)
    return product


class _AxisIntegral:
    def __init__(self, known: tuple[sp.Expr, ...], marginal: Marginal, outer: Cell, finite: bool) -> None:
        """What is `known` is positive in the outer cell."""
        self.known, self.field, self.finite = known, Field(known), finite
        self.marginal, self.outer, self.axis = marginal, outer, marginal.cell.axes[-1]
        self.conditions: list[Condition] = []

    def free(self, value: Ratio, symbol: sp.Symbol) -> Ratio:
        if self.field.depends_on(value, [symbol]):
            raise _Unsuitable
        return value

    def monomials(self, value: Ratio, generator: sp.Expr) -> list[tuple[int, Ratio]]:
        """The value as Σ c·generator**k, with k of either sign."""
        field, variable = self.field, self.field(generator)
        (index,), (factor,) = variable.generators(), variable.powers
        lowest = value.powers.get(factor, 0)
        inside = {k: p for k, p in value.powers.items() if k != factor and index in occurring(field.known[k])}
        if min(inside.values(), default=0) < 0:
            raise _Unsuitable
        outside = Ratio(
            field,
            value.scale,
            {k: p for k, p in value.powers.items() if k != factor and k not in inside},
            value.rest**0,
        )
        terms = coefficients(field.multiplied(value.rest, inside), index) if value else []
        return [(lowest + k, outside * field.whole(c)) for k, c in enumerate(terms) if not c.is_zero()]

    def require(self, margin: Ratio, side: int, of_mass: bool) -> None:
        """Record margin > 0, once the factors that depend on the outer axes are seen to keep one sign."""
        try:
            self._require(margin, side, of_mass)
        except _Unsuitable:
            if not self.finite:
                raise

    def _require(self, margin: Ratio, side: int, of_mass: bool) -> None:
        constant, factors = margin.factors()
        kept = [sp.sign(constant)]
        for factor, power in factors:
            written = self.field.expanded(factor)
            if not symbols_in(written) & set(self.outer.axes):
                kept.append(written ** (power % 2 or 2))
            else:
                sign = self.field.signs.of_factor(factor) or self.proved_sign(written)
                self.field.signs.assume_positive(self.field.whole(factor) * sign)  # so that logarithms cancel later
                kept.append(sign ** abs(power))
        where = self.marginal.cell.towards(len(self.outer.axes), side)
        if not sp.Mul(*kept).is_positive:
            self.conditions.append(Condition(sp.Mul(*kept), where, of_mass))

    def proved_sign(self, factor: sp.Expr) -> int:
        constants = tuple(sorted(symbols_in(factor, *self.known) - set(self.outer.axes), key=str))
        if not all(constant.is_positive and constant != N for constant in constants):
            raise _Unsuitable
        if not (sign := Region(self.outer.axes, self.known, self.outer.axes[::-1], constants).sign(factor)):
            raise _Unsuitable
        return sign

    def result(self, log_density: sp.Expr, observables: list[Ratio]) -> Marginal:
        conditions = tuple(dict.fromkeys([*self.marginal.conditions, *self.conditions]))
        written = tuple(map(self.field.expression, observables))
        return Marginal(self.outer, self.field.expression(self.field(log_density)), written, conditions)

    def gaussian(self) -> Marginal:
        field, axis, write = self.field, self.axis, self.field.expression
        self.conditions = []
        kernel = field(self.marginal.log_density)
        slope = field.diff(kernel, axis)
        precision = self.free(-field.diff(slope, axis), axis)
        centre = self.free(slope / precision + field(axis), axis)
        log_share, edges = self.truncation(centre, precision)
        self.require(precision, 1, True)
        moments = [field.number(1)]

        def expect(value: Ratio) -> Ratio:
            terms = self.monomials(value, axis)
            if not all(0 <= k <= _MAX_DEGREE for k, _ in terms):
                raise _Unsuitable
            for k in range(len(moments) - 1, max((k for k, _ in terms), default=0)):  # by parts
                boundary = sum((end**k * height for end, height in edges), field.number(0))
                moments.append(centre * moments[k] + (moments[k - 1] * k - boundary) / precision)
            return sum((self.free(c, axis) * moments[k] for k, c in terms), field.number(0))

        observables = [expect(field(value)) for value in self.marginal.observables]
        peak = write(self.free(kernel + slope * slope / (2 * precision), axis))
        return self.result(peak + log_share + sp.log(2 * sp.pi / write(precision), evaluate=False) / 2, observables)

    def truncation(self, centre: Ratio, precision: Ratio) -> tuple[sp.Expr, list[tuple[Ratio, Ratio]]]:
        """The logarithm of a normal's share within the bounds, and each finite bound with the signed density there."""
        field, ends = self.field, dict(zip((-1, 1), self.marginal.cell.bounds[-1], strict=True))
        if all(end is None for end in ends.values()):
            return sp.S.Zero, []
        if field.sign(field.expression(precision)) <= 0:
            raise _Unsuitable
        root, middle = sp.sqrt(field.expression(precision)), field.expression(centre)
        log_share = log_normal_mass(
            *(side * sp.oo if end is None else (end - middle) * root for side, end in ends.items())
        )
        if not self.marginal.observables:
            return log_share, []
        slopes = {side: log_share.fdiff(1 + (side > 0)) * root for side in ends}
        return log_share, [(field(end), field(slopes[side])) for side, end in ends.items() if end is not None]

    def on_half_line(self, value: sp.Expr, side: int) -> Marginal:
        field, z, write = self.field, self.field(_Z), self.field.expression
        self.conditions = []
        kernel, *observables = substitute([self.marginal.log_density, *self.marginal.observables], {self.axis: value})
        kernel += sp.log(side * value.diff(_Z) * _Z)  # so that the density is in log z
        growth = z * field.diff(field(kernel), _Z)
        slope = field.diff(growth, _Z)
        at_one = substitute([field.tidy(kernel)], {_Z: sp.S.One})[0]
        if not slope:
            raise _Unsuitable
        if bend := field.diff(slope, _Z):  # z**shape / (scale + z)**power
            scale = self.free(-2 * slope / bend - z, _Z)
            power = self.free(-slope * (scale + z) ** 2 / scale, _Z)
            shape = self.free(growth + power * z / (scale + z), _Z)
            self._require(scale, side, True)  # a finite integral does not imply this
            if self.conditions:
                raise _Unsuitable
            self.require(shape, -side, True)
            self.require(power - shape, side, True)
            means = [self.beta_mean(field(f), shape, power, scale, side) for f in observables]
            a, b, c = write(shape), write(power - shape), write(scale)
            return self.result(at_one + (a + b) * sp.log(c + 1) - b * sp.log(c) + _log_beta(a, b), means)
        rate, shape = self.free(-slope, _Z), self.free(growth - z * slope, _Z)  # z**shape · exp(-rate·z)
        self.require(rate, side, True)
        self.require(shape, -side, True)
        means = [self.gamma_mean(field(f), shape, rate, side) for f in observables]
        return self.result(
            at_one + write(rate) + applied(sp.loggamma, write(shape)) - write(shape) * sp.log(write(rate)), means
        )

    def gamma_mean(self, value: Ratio, shape: Ratio, rate: Ratio, side: int) -> Ratio:
        total, write = self.field.number(0), self.field.expression
        for logs, part in self.monomials(value, sp.log(_Z)):
            for k, coefficient in self.monomials(part, _Z):
                if logs not in (0, 1):
                    raise _Unsuitable
                if k < 0:
                    self.require(shape + k, -side, False)
                term = self.free(coefficient, _Z) * _rising(shape, k) / rate**k
                total += (
                    term * self.field(applied(sp.polygamma, sp.S.Zero, write(shape + k)) - sp.log(write(rate)))
                    if logs
                    else term
                )
        return total

    def beta_mean(self, value: Ratio, shape: Ratio, power: Ratio, scale: Ratio, side: int) -> Ratio:
        total, pole = self.field.number(0), scale + self.field(_Z)
        pole.factor()
        depth = max(
            -value.powers.get(k, 0)
            for k in pole.powers
            if self.field.depends_on(self.field.whole(self.field.known[k]), [_Z])
        )
        depth = max(depth, 0)
        for k, coefficient in self.monomials(value * pole**depth, _Z):
            if k < 0:
                self.require(shape + k, -side, False)
            if k > depth:
                self.require(power - shape + depth - k, side, False)
            gammas = _rising(shape, k) * _rising(power - shape, depth - k) / _rising(power, depth)
            total += self.free(coefficient, _Z) * scale ** (k - depth) * gammas
        return total


def _log_beta(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    return applied(sp.loggamma, a) + applied(sp.loggamma, b) - applied(sp.loggamma, a + b)
