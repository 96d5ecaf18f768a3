"""Cutting a region wherever a user's expression has a corner, a jump or a singularity."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import sympy as sp

from derive.errors import InvalidInput
from derive.evaluation.balls import Ball, Vector, ball_sign, finite, sharpen
from derive.failures import Unresolved
from derive.numerics.cells import Cell
from derive.numerics.domains.region import SAMPLE_BITS, Region, trial_values
from derive.numerics.optimize.minimise import Objective, Status, jet_of, minimise
from derive.numerics.optimize.newton import refine_root
from derive.precision import working_bits
from derive.symbolic.branches import on_branches
from derive.symbolic.field import Field
from derive.symbolic.rational_functions import DivisionByZero, TooLarge
from derive.symbolic.roots import Unsolved, roots, solvable
from derive.symbolic.shared_parts import Differentiator, parts, substitute, symbols_in
from derive.symbolic.singularities import factors, kinks, must_be_positive, poles


def smooth_pieces(region: Region, field: Field, expressions: Sequence[sp.Expr]) -> list[tuple[Cell, list[sp.Expr]]]:
    """Cells, each with the expressions as they are inside it. `field` knows the region's signs."""
    together = sp.Tuple(*expressions)
    singular = [*must_be_positive(together), *poles(together)]
    crossing = [w for w in factors(field, singular) if len(symbols_in(w)) == 1 or solvable(Field(), w, region.theta)]
    touching = [wall for base in singular for wall in _touching(field, base, region.inner_first)]
    sums = [base for base in poles(together) if base.is_Add and base.has(sp.sin, sp.cos)]  # signed, but not strictly
    for factor in [*factors(field, list(poles(together))), *sums]:
        if len(symbols_in(factor) & set(region.theta)) > 1 and not list(_touching(field, factor, region.inner_first)):
            touching += _hidden_zero(region, factor)
    walls = [wall for wall in [*crossing, *touching] if symbols_in(wall) & set(region.theta)]
    walls += filter(symbols_in, kinks(together))
    with working_bits(SAMPLE_BITS):
        cells = _cut(region, walls, [base for base in singular if _touches_periodically(field, base, region)])
        return [(cell, [_smoothed(e, region, _inside(region, cell)) for e in expressions]) for cell in cells]


def _touches_periodically(field: Field, base: sp.Expr, region: Region) -> bool:
    waves = [part for part in parts(base) if isinstance(part, sp.sin | sp.cos) and part.has(*region.theta)]
    return bool(waves) and any(True for _ in _touching(field, base, region.inner_first))


def _cut(region: Region, walls: list[sp.Expr], periodic: list[sp.Expr]) -> list[Cell]:
    """The walls hold a periodic function's touching zeros only near the origin. A bounded Θ is cut at all turns."""
    if periodic:
        slopes = [Differentiator()(base, axis) for base in periodic for axis in region.theta]
        try:
            return region.cut([*walls, *slopes])
        except InvalidInput:
            near = [wall for base in periodic for wall in _touching(Field(), base, region.inner_first)]
            if len(region.cut(near)) == len(region.cells):  # not even one of them is there to stand for the rest
                raise
    return region.cut(walls) if walls else region.cells


def _inside(region: Region, cell: Cell) -> Vector:
    return region.place(cell, [0.1 + k / 16 for k in range(len(region.theta))])


def _touching(field: Field, base: sp.Expr, axes: Sequence[sp.Symbol]) -> Iterator[sp.Expr]:
    """Walls through the points at which a factor reaches zero without changing sign, as a² + b² does."""
    differentiate, solver = Differentiator(), Field()

    def descend(value: sp.Expr, rest: Sequence[sp.Symbol]) -> Iterator[list[sp.Expr]]:
        if value == 0:
            yield []
        for k, axis in enumerate(rest):
            if axis in symbols_in(value):
                for root in roots(solver, differentiate(value, axis), axis, turns=1):
                    lowest = substitute([value], {axis: root})[0]
                    if not lowest.has(sp.nan, sp.zoo):
                        yield from ([axis - root, *walls] for walls in descend(solver.tidy(lowest), rest[k + 1 :]))
                return

    for candidate in [*_all_factors(field, base), *[base] * (not base.is_rational_function())]:
        with suppress(Unsolved, TooLarge, DivisionByZero):
            yield from (wall for walls in descend(candidate, axes) for wall in walls)


def _all_factors(field: Field, base: sp.Expr) -> list[sp.Expr]:
    try:
        return list(map(field.expanded, field(base).zeros()))
    except (TooLarge, DivisionByZero):
        return [base]


def _hidden_zero(region: Region, factor: sp.Expr) -> list[sp.Expr]:
    """Walls through a point where a denominator touches zero, which only a numerical descent finds."""
    factor, *margins = substitute([factor, *region.positive], trial_values(region.constants))
    value = region.function([factor])
    with working_bits(SAMPLE_BITS):
        starts = region.samples(6, 3)
        objective = Objective(
            region.theta, (), jet_of(factor * ball_sign(value(*starts[0])[0]), region.theta), tuple(margins)
        )
        for start in starts:
            with suppress(Unresolved):
                end, point, _ = minimise(objective, (), start, 64)
                point = refine_root(objective.stationarity(()), point, 200) if end is Status.MINIMUM else point
                if end is Status.MINIMUM and abs(value(*[x.mid() for x in point])[0]) < 1e-50:
                    exact = [sp.Rational(repr(float(x))).limit_denominator(10**6) for x in point]
                    if factor.xreplace(dict(zip(region.theta, exact, strict=True))) != 0:
                        raise InvalidInput(f"cannot work out exactly where {factor} = 0, near {region.describe(point)}")
                    return [axis - x for axis, x in zip(region.theta, exact, strict=True)]
    return []


def _smoothed(expression: sp.Expr, region: Region, point: Vector) -> sp.Expr:
    def value(part: sp.Expr) -> Ball:
        return region.function([part])(*point)[0]

    steps = {p: sp.Integer(round(float(value(p)))) for p in parts(expression) if isinstance(p, sp.floor | sp.ceiling)}
    return on_branches(substitute([expression], steps)[0], lambda margin: ball_sign(value(margin)), keep=sp.atan2)


def require_real(
    region: Region, field: Field, cell: Cell, expression: sp.Expr, what: str, positive: bool = False
) -> None:
    """By proof if possible; otherwise by a search for a witness, at points on many scales."""
    proved = all(field.sign(inner) > 0 for inner in must_be_positive(expression)) and not expression.has(sp.nan)
    if proved and (not positive or field.sign(expression) > 0):
        return
    inside, function = region.narrowed(cell.gaps()), region.function([expression])
    needs = [] if expression.has(sp.nan) else [*must_be_positive(expression), *[expression] * positive]
    signs = [inside.signs(need) for need in needs]
    if needs and all(found and found.keys() == {1} for found in signs):
        return
    witnesses = [point for found in signs if found for sign, point in found.items() if sign < 1 and point]
    with working_bits(SAMPLE_BITS):
        for point in [*witnesses, _inside(region, cell), *inside.samples(40, 5)]:
            (value,) = sharpen(lambda: function(*point), finite, most=2048)  # noqa: B023
            if (positive and value < 0) or not value.is_finite():
                raise InvalidInput(
                    f"{what} is {'negative' if value < 0 else 'not finite and real'} at {region.describe(point)}"
                )
