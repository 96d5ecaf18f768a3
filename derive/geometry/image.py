"""Which values of some coordinates belong to a member. The formula for θ may have a value at others too."""

from collections.abc import Iterator
from contextlib import suppress

import sympy as sp

from derive.errors import NoClosedForm
from derive.geometry.frame import Frame
from derive.symbolic.field import Field
from derive.symbolic.functions import facts_of
from derive.symbolic.rational_functions import DivisionByZero, TooLarge
from derive.symbolic.roots import Unsolved, roots
from derive.symbolic.shared_parts import parts, substitute, symbols_in
from derive.symbolic.singularities import kinks


def range_margins(frame: Frame, known: list[sp.Expr]) -> list[sp.Expr]:
    """What must be positive, beside what is `known` to be, for θ(u) to lead back to u.

    θ(u) undoes each root and inverse function in u(θ), and forgets that their ranges are limited.
    """
    found: list[sp.Expr] = []
    for symbol, value in frame.coordinates.meaning.items():
        if _limited(value, frame):
            with suppress(TooLarge, DivisionByZero):
                if not Field([*known, *found])(frame.rewrite(value) - symbol):
                    continue
            try:
                found += _within_ranges(value, symbol, frame)
            except Unsolved:
                raise NoClosedForm(f"the values that {symbol} can take have no closed form") from None
    return found


def _has_range(call: sp.Basic) -> bool:
    """Whether undoing the function forgets that its range is limited."""
    return bool(facts_of(call).inverse and facts_of(call).values)


def _limited(value: sp.Expr, frame: Frame) -> list[sp.Expr]:
    """The outermost such calls. An angle may lie on any branch."""
    calls = [
        part
        for part in parts(value)
        if symbols_in(part) & set(frame.model.theta) and not isinstance(part, sp.atan2)
        if _has_range(part)
        or (part.is_Pow and not part.exp.is_integer and not symbols_in(part.exp) & set(frame.model.theta))
        or (isinstance(part, sp.Expr) and set(kinks(part)) - {kink for inner in part.args for kink in kinks(inner)})
    ]
    return [call for call in calls if not any(other != call and other.has(call) for other in calls)]


def _within_ranges(value: sp.Expr, target: sp.Expr, frame: Frame) -> Iterator[sp.Expr]:
    """For a function of θ to equal the target, a function of the coordinates."""
    if not (calls := _limited(value, frame)):
        return
    unknown = sp.Dummy(real=True)
    (call, *others), field = calls, Field()
    solutions = roots(field, frame.rewrite(substitute([value], {call: unknown})[0]) - target, unknown)
    if others or len(solutions) != 1 or not (call.is_Pow or _has_range(call)):
        raise Unsolved
    (own,) = solutions
    if call.is_Pow:
        yield own
        argument = own ** (1 / call.exp)
    else:
        facts = facts_of(call)
        assert facts.values and facts.inverse
        yield from (
            side * (own - end) for side, end in zip((1, -1), facts.values(*call.args), strict=True) if end.is_finite
        )
        argument = facts.inverse(own)
    yield from _within_ranges(call.args[0], argument, frame)
