"""An open set of natural parameters, given by strict inequalities."""

import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import sympy as sp

from derive.certainty import Certainty, weakest
from derive.errors import InvalidInput
from derive.evaluation.balls import Ball, Vector, ball_sign, sharpen, short
from derive.evaluation.on_balls import ball, lambdify
from derive.numerics.cells import Approach, Cell
from derive.numerics.domains.decomposition import decompose
from derive.numerics.domains.zeros import encloses_quickly
from derive.numerics.tails.rays import Growth, Verdict, towards_walls
from derive.precision import working_bits
from derive.symbolic.arguments import parse_list
from derive.symbolic.field import Field
from derive.symbolic.parser import Scope
from derive.symbolic.rational_functions import DivisionByZero, TooLarge
from derive.symbolic.shared_parts import substitute, symbols_in
from derive.symbolic.singularities import branch_changes

SAMPLE_BITS = 512
_CUT_AXES = 3  # with more, cutting cells takes seconds and rarely succeeds


def trial_values(constants: Sequence[sp.Symbol]) -> dict[sp.Symbol, sp.Expr]:
    """Stand-ins for symbolic constants, wherever a check needs a number."""
    return {constant: sp.Rational(37 + 11 * k, 3) for k, constant in enumerate(constants)}


@dataclass(frozen=True)
class Region:
    theta: tuple[sp.Symbol, ...]
    positive: tuple[sp.Expr, ...]
    inner_first: tuple[sp.Symbol, ...]
    constants: tuple[sp.Symbol, ...] = ()

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Region, (self.theta, self.positive, self.inner_first, self.constants)

    def narrowed(self, positive: Sequence[sp.Expr]) -> "Region":
        return Region(self.theta, tuple(dict.fromkeys([*self.positive, *positive])), self.inner_first, self.constants)

    def cut(self, walls: Sequence[sp.Expr]) -> list[Cell]:
        return decompose(self.inner_first, self.positive, walls, trial_values(self.constants))

    @cached_property
    def cells(self) -> list[Cell]:
        return self.cut(())

    def function(self, expressions: Sequence[sp.Expr]) -> Any:
        """The expressions as a function of θ, with trial values for any symbolic constants."""
        return lambdify(self.theta, substitute(expressions, trial_values(self.constants)))

    def place(self, cell: Cell, y: Sequence[float]) -> list[Ball]:
        point = cell.with_values(trial_values(self.constants)).place(y)[0]
        return [point[symbol].mid() for symbol in self.theta]

    def samples(self, count: int, reach: float) -> list[list[Ball]]:
        """Seeded points of every cell, from its middle out to exp(±reach)."""
        generator = random.Random(1)
        with working_bits(SAMPLE_BITS):
            return [
                self.place(cell, [generator.uniform(-1, 1) * (0.3 + reach * (k / count) ** 2) for _ in self.theta])
                for k in range(count)
                for cell in self.cells
            ]

    @cached_property
    def _margins(self) -> Any:
        return self.function(self.positive)

    def side(self, point: Vector) -> int:
        """1 if the ball is inside, -1 if outside, and 0 if it touches the boundary."""
        margins = self._margins(*point)
        if all(margin > 0 for margin in margins):
            return 1
        margins = sharpen(lambda: self._margins(*point), lambda values: all(map(ball_sign, values)), most=4096)
        return min((ball_sign(margin) if margin.is_finite() else -1 for margin in margins), default=1)

    @cached_property
    def _field(self) -> Field:
        return Field(self.positive)

    def sign(self, expression: sp.Expr) -> int:
        """1 if it is proved never to be negative here, −1 if never positive, and 0 if it is both or that is unknown."""
        signs = self.signs(expression)
        return next(iter(signs)) if signs and len(signs) == 1 else 0

    def signs(self, expression: sp.Expr) -> dict[int, Vector | None] | None:
        """Every sign that it takes, where 0 stands for not real, or None if that is unknown.

        A sign comes with a point that has it, unless algebra alone proves it.
        """
        try:
            field, value = self._field, self._field(expression)
            if sign := field.signs.by_elimination(value):
                return {sign: None}
            # Each factor needs only the axes that it holds, and the margins among those.
            constant, factors = value.factors()
            odd = [field.expanded(f) for f, power in factors if power % 2]
            whole = len(self.theta) == 1
            if not whole and (sign := sp.prod(field.sign(f) or self._sign_on_own_axes(f) for f in odd)):
                return {int(sign * sp.sign(constant)): None}
        except (TooLarge, DivisionByZero):
            return None
        return self._signs_by_cells(sp.sign(constant) * sp.Mul(*odd))

    def _sign_on_own_axes(self, factor: sp.Expr) -> int:
        axes = tuple(axis for axis in self.inner_first if axis in symbols_in(factor))
        if not axes or len(axes) == len(self.theta):
            return 0
        margins = tuple(m for m in self.positive if symbols_in(m) <= {*axes, *self.constants})
        return Region(axes, margins, axes, self.constants).sign(factor)

    def _signs_by_cells(self, expression: sp.Expr) -> dict[int, Vector | None] | None:
        try:
            cells = self.cut([expression]) if len(self.theta) <= _CUT_AXES and encloses_quickly(expression) else []
        except InvalidInput:
            return None
        found: dict[int, Vector | None] = {}
        for cell in cells:
            with working_bits(SAMPLE_BITS):
                point = self._sample(cell)
                (value,) = sharpen(partial(self.function([expression]), *point), lambda v: bool(ball_sign(v[0])), 4096)
            if value.contains(0) and value.is_finite():
                return None
            found.setdefault(ball_sign(value), point)
        complete = cells and all(cell.proved and not cell.assumed for cell in cells)
        return found if complete or (len(found) > 1 and not self.constants) else None

    def vanishes(self, expression: sp.Expr) -> bool:
        """Whether a difference of two branches of a function is zero throughout. False also where that is unknown.

        Between the places where a branch can change, two branches that agree at one point agree everywhere.
        """
        if expression.has(sp.nan, sp.zoo):
            return False
        with suppress(TooLarge, DivisionByZero):
            if not self._field(expression):
                return True
        try:
            cells = self.cut(list(branch_changes(expression, self.theta))) if len(self.theta) <= _CUT_AXES else []
        except InvalidInput:
            return False
        with working_bits(SAMPLE_BITS):
            values = [self.function([expression])(*self._sample(cell))[0] for cell in cells if cell.proved]
            same = all(value.contains(0) and value.rad() < 2.0**-100 for value in values)
        return same and len(values) == len(cells) > 0 and not cells[0].assumed

    def _sample(self, cell: Cell) -> Vector:
        return [ball(cell.sample[cell.axes.index(axis)]) for axis in self.theta]

    def growth_at_walls(self, expression: sp.Expr) -> tuple[Verdict, Approach | None]:
        """RISES if the expression grows without bound towards every finite point of the boundary; else where not."""
        trial, found = trial_values(self.constants), []
        for cell in self.cells:
            for ray in towards_walls(cell.with_values(trial), substitute([expression], trial)):
                found.append((ray.growth([sp.S.One]), ray.where))
                if found[-1][0].growth in (Growth.LEVEL, Growth.FALLS):
                    return found[-1]
        covered = Certainty.CHECKED if found and (trial or len(self.theta) > 1) else Certainty.PROVED
        rising = Verdict(Growth.RISES, weakest(covered, *(verdict.certainty for verdict, _ in found)))
        return next((pair for pair in found if pair[0].growth is Growth.UNKNOWN), (rising, None))

    def describe(self, point: Vector) -> str:
        return ", ".join(f"{symbol} = {short(value)}" for symbol, value in zip(self.theta, point, strict=True))

    def __str__(self) -> str:
        return ", ".join(str(as_inequality(margin)) for margin in self.positive) or "the whole space"


def as_inequality(margin: sp.Expr) -> sp.Basic:
    """margin > 0 as a person writes it: b < 0, N > 2."""
    constant, rest = margin.as_independent(*margin.free_symbols, as_Add=True)
    scale, rest = rest.as_content_primitive()
    if rest.could_extract_minus_sign() and not rest.is_Add:
        return sp.Lt(-rest, constant / scale, evaluate=False)
    return sp.Gt(rest, -constant / scale, evaluate=False)


def as_condition(margins: Sequence[sp.Expr]) -> sp.Basic:
    return sp.And(*map(as_inequality, margins))


def margins_of(conditions: Sequence[sp.Basic], what: str) -> list[sp.Expr]:
    """What must be positive for all the inequalities to hold in an open set."""
    found = []
    for condition in conditions:
        for clause in sp.And.make_args(condition):
            if clause in (sp.true, sp.false):
                found += [] if clause else [sp.S.NegativeOne]
            elif clause.is_Relational and not isinstance(clause, sp.Eq | sp.Ne):
                margin = clause.gts - clause.lts
                found += [] if margin is sp.oo else [margin]
            else:
                raise InvalidInput(f"{what} must be inequalities separated by commas, such as 't < 0', not {clause}")
    return found


def read_margins(source: Any, scope: Scope, what: str) -> list[sp.Expr]:
    if source is None or (isinstance(source, str) and not source.strip()):
        return []
    if isinstance(source, Mapping):
        raise InvalidInput(f"{what} must be inequalities, not a mapping")
    return margins_of(parse_list(source, scope, what), what)
