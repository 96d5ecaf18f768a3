"""Cutting the support of one observation into runs, on each of which every function in hand has one smooth formula."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from math import lcm

import sympy as sp

from derive.errors import InvalidInput
from derive.evaluation.balls import ball_sign
from derive.evaluation.on_balls import ball
from derive.numerics.cells import Bounds
from derive.numerics.domains.decomposition import decompose
from derive.numerics.sums.enclosures import components
from derive.precision import working_bits
from derive.symbolic.branches import on_branches
from derive.symbolic.cumulant_function import Measure
from derive.symbolic.field import Field
from derive.symbolic.shared_parts import parts, substitute, symbols_in
from derive.symbolic.singularities import kinks, singularities

WAVES = sp.sin | sp.cos | sp.tan | sp.cot | sp.sec | sp.csc | sp.sinc
_LONGEST_PERIOD = 24


def gaps_of(x: sp.Symbol, ends: Bounds) -> list[sp.Expr]:
    return [side * (x - end) for end, side in zip(ends, (1, -1), strict=True) if end is not None]


def field_on(x: sp.Symbol, ends: Bounds, discrete: bool = False) -> Field:
    """Its signs hold between the ends, and if `discrete` at them too."""
    return Field([gap + sp.S.Half * int(discrete) for gap in gaps_of(x, ends)])


@dataclass(frozen=True)
class SmoothRun:
    """An open interval, or the integers from one end to the other that leave a residue. None is an infinite end."""

    x: sp.Symbol
    low: sp.Expr | None
    high: sp.Expr | None
    inside: Mapping[sp.Symbol, sp.Expr]  # trial constants, and a point of the run unless it may hold corners
    period: int = 0  # for an interval
    residue: int = 0

    @property
    def is_point(self) -> bool:
        return self.low is not None and self.low == self.high

    def at(self, point: sp.Expr) -> "SmoothRun":
        trial = {symbol: value for symbol, value in self.inside.items() if symbol != self.x}
        return replace(self, low=point, high=point, inside={self.x: substitute([point], trial)[0], **trial})

    def formula(self, expression: sp.Expr) -> sp.Expr:
        periods = _periods(self.x, expression) if self.period else {}
        waves = [wave for wave, period in periods.items() if self.period % period == 0]
        values = {wave: wave.xreplace({self.x: sp.Integer(self.residue)}) for wave in waves}
        return on_branches(substitute([expression], values)[0], self._sign)

    def _sign(self, margin: sp.Expr) -> int:
        if self.x not in symbols_in(margin) or not symbols_in(margin) <= self.inside.keys():
            raise LookupError
        with working_bits(512):
            if not (value := ball(substitute([margin], self.inside)[0])).is_finite():
                raise LookupError
            return ball_sign(value)


def _periods(x: sp.Symbol, *expressions: sp.Expr) -> dict[sp.Expr, int]:
    """On the integers, of each call such as (−1)^x or cos(2πx/7)."""
    found = {}
    for part in parts(*expressions):
        if isinstance(part, WAVES) and not isinstance(part, sp.sinc):
            turns = part.args[0] / (2 * sp.pi)
        elif part.is_Pow and part.base == -1:
            turns = part.exp / 2
        else:
            continue
        if x in symbols_in(turns) and turns.is_polynomial(x):
            slopes = sp.Poly(turns, x).all_coeffs()[:-1]
            if all(slope.is_Rational for slope in slopes):
                found[part] = lcm(*(slope.q for slope in slopes))
    return found


def runs(
    x: sp.Symbol,
    ends: Bounds,
    discrete: bool,
    expressions: Sequence[sp.Expr],
    trial: Mapping[sp.Symbol, sp.Expr],
    cuts: Sequence[sp.Expr] = (),
) -> list[SmoothRun]:
    """In rising order within each residue. Corners that move with a parameter are left as they are."""
    period = lcm(*_periods(x, *expressions).values()) if discrete else 1
    period, found = period if period <= _LONGEST_PERIOD else 1, list[SmoothRun]()
    for residue in range(period):
        whole = SmoothRun(x, *ends, trial, period * discrete, residue)
        corners = kinks(sp.Tuple(*map(whole.formula, expressions)))
        walls = [wall for wall in [*corners, *cuts] if symbols_in(wall) - trial.keys() == {x}]
        found += _on_integers(whole, walls, trial) if discrete else _on_reals(whole, walls, trial)
    return found


def _on_reals(whole: SmoothRun, walls: Sequence[sp.Expr], trial: Mapping[sp.Symbol, sp.Expr]) -> list[SmoothRun]:
    x = whole.x
    cells = decompose([x], gaps_of(x, (whole.low, whole.high)), walls, trial)
    if not all(cell.proved for cell in cells):
        raise InvalidInput(f"cannot work out all the {x} at which one of {', '.join(map(str, walls))} is zero")
    return [replace(whole, low=c.bounds[0][0], high=c.bounds[0][1], inside={x: c.sample[0], **trial}) for c in cells]


def _on_integers(whole: SmoothRun, walls: Sequence[sp.Expr], trial: Mapping[sp.Symbol, sp.Expr]) -> Iterator[SmoothRun]:
    """An integer on a wall or at an end is a run of its own."""
    try:
        cells = _on_reals(whole, walls, trial) if walls else []
    except InvalidInput:
        cells = []
    if not cells:
        yield whole
        return

    def rounded(end: sp.Expr, side: int) -> sp.Expr:
        value = substitute([end], trial)[0]
        return end + side * sp.ceiling(side * value) - value

    def point(end: sp.Expr | None) -> list[SmoothRun]:
        on_it = end is not None and rounded(end, 1) == end
        return [cells[0].at(end)] if on_it and (substitute([end], trial)[0] - whole.residue) % whole.period == 0 else []

    yield from point(whole.low)
    for cell in cells:
        low = None if cell.low is None else rounded(cell.low, -1) + 1
        high = None if cell.high is None else rounded(cell.high, 1) - 1
        if low is None or high is None or substitute([high - low], trial)[0] >= 0:
            whole_number = next(end for end in (low, high, sp.S.Zero) if end is not None)
            yield replace(cell.at(whole_number), low=low, high=high)
        yield from point(cell.high)


@lru_cache(maxsize=64)
def smooth_parts(measure: Measure) -> list[Measure]:
    """Measures that add up to this one. A mixture is taken apart, and an integral is cut at singular points too."""
    x, ends, columns = measure.x, (measure.low, measure.high), (measure.log_carrier, *measure.statistic)
    found = []
    with suppress(InvalidInput):
        found = [] if measure.discrete else runs(x, ends, False, columns, {}, singularities(sp.Tuple(*columns)))
    measures = []
    for run in found or runs(x, ends, measure.discrete, columns, {}):
        low, high, formulas = run.low, run.high, list(map(run.formula, columns))
        if measure.discrete:
            formulas = substitute(formulas, {x: run.period * x + run.residue})
            low = None if low is None else sp.ceiling((low - run.residue) / run.period)
            high = None if high is None else sp.floor((high - run.residue) / run.period)
        if low is None or high is None or low <= high:
            carriers = components(formulas[0], field_on(x, (low, high), measure.discrete))
            measures += [Measure(x, tuple(formulas[1:]), carrier, low, high, measure.discrete) for carrier in carriers]
    return measures
