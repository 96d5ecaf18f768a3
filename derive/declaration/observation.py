"""What one observation is: its statistic, its carrier and where it may lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp

from derive.errors import InvalidInput
from derive.symbolic.arguments import parse, parse_list, parse_names
from derive.symbolic.parser import Scope
from derive.symbolic.shared_parts import symbols_in
from derive.symbolic.symbols import real

_INTEGER, _ANGLE = sp.Symbol("integer"), sp.Symbol("angle")


@dataclass(frozen=True)
class Observation:
    """The density is carrier·exp(θ·statistic − ψ), against counting measure on the `integer`
    coordinates and Lebesgue's on the others.

    A linear equation among the conditions fixes the last coordinate; a curved one gives surface measure.
    An `angle` may be any real number and is read modulo 2π.
    """

    x: tuple[sp.Symbol, ...]
    statistic: tuple[sp.Expr, ...]
    carrier: sp.Expr | None
    conditions: tuple[sp.Basic, ...]
    integer: tuple[sp.Symbol, ...] = ()
    angle: tuple[sp.Symbol, ...] = ()

    def violation(self, values: Sequence[sp.Expr], units: sp.Expr = sp.S.One, apart: Any = None) -> str | None:
        """The condition that one observation breaks, or the total of so many `units`. That `apart` is left out."""
        totals = dict(zip(self.x, values, strict=True))
        each = {x: total / units for x, total in totals.items()}
        broken = [f"{x} is a whole number" for x in self.integer if not totals[x].is_integer]
        where = " for each unit of exposure" * (units != 1)
        broken += [f"{c}{where}" for c in self.conditions if c != apart and c.xreplace(each) != sp.true]
        return broken[0] if broken else None

    def require_supported(self, values: Sequence[sp.Expr]) -> None:
        if len(values) != len(self.x):
            raise InvalidInput(f"an observation has {len(self.x)} components, not {len(values)}")
        if broken := self.violation(values):
            raise InvalidInput(f"{', '.join(map(str, values))} is outside the support, where {broken}")


def read_observation(x: Any, statistic: Any, carrier: Any, support: Any, constants: Scope) -> Observation | None:
    if all(part is None for part in (x, statistic, carrier, support)):
        return None
    symbols = {name: real(name) for name in parse_names("x" if x is None else x, "x")}
    scope = {**constants, **symbols}
    values = list(symbols.values()) if statistic is None else parse_list(statistic, scope, "statistic")
    for value in values:
        if not isinstance(value, sp.Expr) or not symbols_in(value) & set(symbols.values()):
            raise InvalidInput(f"each statistic must be a function of {', '.join(symbols)}, and {value} is not")
    items = _support(support, scope, list(symbols.values()))
    return Observation(
        tuple(symbols.values()),
        tuple(values),
        None if carrier is None else parse(carrier, scope, "carrier"),
        tuple(item for item in items if item not in (_INTEGER, _ANGLE, sp.true)),
        tuple(symbols.values()) * (_INTEGER in items),
        tuple(symbols.values()) * (_ANGLE in items),
    )


def _support(source: Any, scope: Scope, x: list[sp.Symbol]) -> list[sp.Basic]:
    if source is None:
        return []
    if isinstance(source, sp.Set):
        source = [item for symbol in x for item in _from_set(source, symbol)]
    words = {"integer": _INTEGER, "integers": _INTEGER, "angle": _ANGLE, "real": sp.true}
    items = [clause for item in parse_list(source, {**words, **scope}, "support") for clause in _clauses(item)]
    for item in items:
        if isinstance(item, sp.Expr | sp.Tuple) and item not in (_INTEGER, _ANGLE):
            raise InvalidInput(f"support must be conditions, such as 'x >= 0, integer', not {item}")
    return items


def _clauses(item: sp.Basic) -> tuple[sp.Basic, ...]:
    return item.args if isinstance(item, sp.And) else (item,)


def _from_set(values: sp.Set, x: sp.Symbol) -> list[sp.Basic]:
    if isinstance(values, sp.Interval):
        return list(_clauses(values.as_relational(x)))
    if values in (sp.S.Naturals, sp.S.Naturals0, sp.S.Integers) or (isinstance(values, sp.Range) and values.step == 1):
        return [_INTEGER, x >= values.inf, x <= values.sup]
    if isinstance(values, sp.FiniteSet) and all(value.is_integer for value in values):
        return [_INTEGER, x >= values.inf, x <= values.sup, sp.Or(*[sp.Eq(x, value) for value in values])]
    raise InvalidInput(f"support must be an interval, a set of integers or conditions, not {values}")
