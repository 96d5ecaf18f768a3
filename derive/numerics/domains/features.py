"""Where a density may have a narrow feature, read from its formula: a grid could step over one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sympy as sp

from derive.evaluation.on_balls import ball
from derive.numerics.domains.decomposition import zeros_of
from derive.symbolic.field import Field
from derive.symbolic.roots import Unsolved, roots
from derive.symbolic.shared_parts import Differentiator, parts, substitute, symbols_in


class Feature(NamedTuple):
    """On one axis; both are functions of the axes outside it."""

    level: int
    position: sp.Expr
    width: sp.Expr


def find_features(density: sp.Expr, axes: Sequence[sp.Symbol]) -> tuple[Feature, ...]:
    """The turning points of what is raised to a power, and the zeros and turning points of other arguments."""
    field, differentiate = Field(), Differentiator()
    found: dict[Feature, None] = {}

    def follow(argument: sp.Expr, relative: bool, level: int) -> None:
        axis = axes[level]
        slope = differentiate(argument, axis)
        marks = [(slope, sp.sqrt(sp.Abs((argument if relative else 1) / differentiate(slope, axis), evaluate=False)))]
        marks += [] if relative else [(argument, sp.Abs(1 / slope, evaluate=False))]
        onwards = [argument] if slope == 0 else []
        for equation, width in marks if slope != 0 else []:
            for position in _zeros(field, equation, axis):
                found[Feature(level, position, width)] = None
                onwards += substitute([argument], {axis: position})
        for remainder in onwards:
            if level and not remainder.has(sp.nan, sp.zoo):
                follow(field.tidy(remainder), relative, level - 1)

    for argument, relative in dict.fromkeys(_arguments(density, axes)):
        follow(argument, relative, len(axes) - 1)
    return tuple(found)


def fixed_features(expression: sp.Expr, axes: Sequence[sp.Symbol]) -> list[tuple[int, float, float]]:
    """The level, position and width of those features that lie at one place on their axis, whatever the others are."""
    found = []
    for level, position, width in find_features(expression, axes):
        if not symbols_in(position, width := substitute([width], {axes[level]: position})[0]) and width.is_finite:
            found.append((level, float(ball(position)), float(ball(width))))
    return [feature for feature in found if feature[2] > 0]


def _arguments(density: sp.Expr, axes: Sequence[sp.Symbol]) -> Iterator[tuple[sp.Expr, bool]]:
    plain = [f for f in sp.Mul.make_args(density) if not (isinstance(f, sp.exp) and _log_concave(f.exp, axes))]
    for part in parts(*plain):
        if part.is_Pow and not symbols_in(part.exp):
            arguments, relative = [part.base], True
        elif part.is_Pow or (part.is_Function and isinstance(part, sp.Expr) and not isinstance(part, sp.Piecewise)):
            arguments, relative = part.args, isinstance(part, sp.log)
        else:
            continue
        yield from ((a, relative) for a in arguments if isinstance(a, sp.Expr) and symbols_in(a) & set(axes))


def is_log_concave(density: sp.Expr, axes: Sequence[sp.Symbol]) -> bool:
    """As far as can be seen at a glance. With such a prior the posterior and all its marginals have one peak."""
    return not list(_arguments(density, axes)) and not any(
        symbols_in(f) and not isinstance(f, sp.exp) for f in sp.Mul.make_args(density)
    )


def _log_concave(exponent: sp.Expr, axes: Sequence[sp.Symbol]) -> bool:
    """Such a factor keeps a log-concave likelihood to one peak, however narrow it is."""
    if not exponent.is_polynomial(*axes) or sp.total_degree(exponent, *axes) > 2:
        return False
    return bool((-sp.hessian(exponent, axes)).is_positive_semidefinite)


def _zeros(field: Field, equation: sp.Expr, axis: sp.Symbol) -> list[sp.Expr]:
    try:
        return roots(field, equation, axis)
    except Unsolved:
        if symbols_in(equation) != {axis}:
            return []
    try:
        return zeros_of(sp.numer(field.tidy(equation).together()), axis).found
    except Unsolved:
        return []  # periodic, so the same everywhere and plain to any grid
