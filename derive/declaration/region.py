"""An open set of natural parameters, given by strict inequalities."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sympy as sp

from derive.algebra.cumulants import Cumulant
from derive.algebra.dag import substitute
from derive.declaration.parser import Scope
from derive.declaration.text import parse_list
from derive.errors import InvalidInput
from derive.numerics.balls import Ball, Vector, ball_sign, sharpen, short
from derive.numerics.cells import Cell, decompose
from derive.numerics.lambdify import lambdify
from derive.numerics.rays import bounded_at_a_wall
from derive.precision import working_bits

SAMPLE_BITS = 512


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

    def bounded_at_boundary(self, expression: sp.Expr) -> str | None:
        """Where the expression stays bounded on the way to a finite point of the boundary, if it does anywhere."""
        function, reach = self.function([expression]), 16 if expression.has(Cumulant) else 128
        for cell in self.cells:
            numeric = cell.with_values(trial_values(self.constants))
            if where := bounded_at_a_wall(
                numeric, lambda point: function(*[point[axis] for axis in self.theta]), reach
            ):
                return where
        return None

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
