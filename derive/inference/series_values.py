"""The terms of a series as numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

import mpmath
import sympy as sp
from sympy.core.function import AppliedUndef

from derive.errors import DoesNotExist, InvalidInput, require_numbers
from derive.evaluation.balls import ONE, Vector, ball_sign, finite, sharpen
from derive.evaluation.on_balls import across_holes, ball, lambdify
from derive.expansions.series import Terms
from derive.geometry.frame import Frame
from derive.inference.digits import certify
from derive.numerics.domains.region import as_inequality
from derive.precision import bits_for, working_bits
from derive.symbolic.arguments import parse_number
from derive.symbolic.printing import mathematics
from derive.symbolic.shared_parts import parts, substitute


def terms_at(
    terms: Terms, frame: Frame, constants: Sequence[sp.Symbol], given: Any, digits: int, needs: Sequence[sp.Expr]
) -> tuple[tuple[mpmath.mpf, ...], ...]:
    symbols, flat = (*frame.symbols, *constants), [term for row in terms for term in row]
    require_numbers([part for part in parts(*flat) if isinstance(part, AppliedUndef)])
    if not isinstance(given, Mapping) or sorted(map(str, given)) != sorted(map(str, symbols)):
        raise InvalidInput(f"values must map each of {', '.join(map(str, symbols))} to a number")
    by_name = {str(name): parse_number(value, str(name)) for name, value in given.items()}
    point = [by_name[symbol.name] for symbol in symbols]
    _require_member(frame, symbols, point)
    for margin in map(frame.express, needs):
        if not lambdify(symbols, [margin])(*map(ball, point))[0] > 0:
            raise DoesNotExist(f"the moments in this series are infinite unless {mathematics(as_inequality(margin))}")
    function = across_holes(lambdify(symbols, flat))

    def compute(working: float) -> Vector:
        with working_bits(bits_for(working)):
            return function(*map(ball, point))

    values = iter(certify(compute, digits, lambda: [ONE] * len(flat), cheap=True))
    return tuple(tuple(next(values) for _ in row) for row in terms)


def _require_member(frame: Frame, symbols: Sequence[sp.Symbol], point: Sequence[sp.Expr]) -> None:
    """θ must lie in Θ, and lead back to the same values: a formula for θ may also have a value at a negative root."""
    model, size = frame.model, len(frame.symbols)
    margins = [*map(frame.rewrite, model.domain.positive), *(c for c in symbols[size:] if c.is_positive)]
    back = substitute(frame.coordinates.values, dict(zip(model.theta, frame.theta, strict=True)))
    function = lambdify(
        symbols, [*margins, *(value - u for u, value in zip(frame.symbols, back, strict=True)), *frame.theta]
    )
    with working_bits(256):
        found = sharpen(
            lambda: function(*map(ball, point)), lambda values: all(map(ball_sign, values[: len(margins)])), 4096
        )
    gaps = found[len(margins) : len(margins) + size]
    if not (
        finite(found) and all(margin > 0 for margin in found[: len(margins)]) and all(gap.contains(0) for gap in gaps)
    ):
        shown = ", ".join(f"{symbol} = {value}" for symbol, value in zip(symbols, point, strict=True))
        raise InvalidInput(f"{shown} is not inside the family's domain")
