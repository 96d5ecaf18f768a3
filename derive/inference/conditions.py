"""Reducing the conditions of a formula to what a reader needs, such as N > 2."""

from collections.abc import Sequence

import sympy as sp

from derive.geometry.frame import Frame
from derive.geometry.geometry import Geometry
from derive.symbolic.field import Field
from derive.symbolic.rational_functions import coefficients, occurring
from derive.symbolic.shared_parts import substitute, symbols_in, tree_size
from derive.symbolic.symbols import N

_SHORT, _LONG = 12, 600  # leaves; nobody reads a longer condition, so it is not worth shortening


def reduce_conditions(geometry: Geometry, frame: Frame, margins: Sequence[sp.Expr]) -> tuple[sp.Expr, ...]:
    """Drop what holds for every MLE inside Θ, and what the remaining conditions imply."""
    field = geometry.field_in(frame.coordinates)
    pieces = [piece for margin in dict.fromkeys(margins) for piece in _by_factors(geometry, frame, field, margin)]
    essential = dict.fromkeys(_essential(geometry, frame, field, piece) for piece in pieces)
    unread = [margin for margin in essential if tree_size(margin) > _LONG]
    essential = {margin: None for margin in essential if margin not in unread}
    thresholds = [
        m for m in essential if symbols_in(m) == {N} and m.is_polynomial(N) and sp.degree(m, N) == 1 and m.coeff(N) > 0
    ]
    kept = [min(thresholds, key=lambda margin: margin.subs(N, 0) / margin.coeff(N))] if thresholds else []
    for margin in sorted(essential, key=sp.count_ops):
        if margin != 1 and margin not in thresholds:
            excess = sp.Dummy(positive=True)
            shifted = margin.subs(N, excess - kept[0].subs(N, 0) / kept[0].coeff(N)) if thresholds else margin
            if (
                field.sign(shifted) <= 0
                and (rest := _essential(geometry, frame, geometry.field_in(frame.coordinates, kept), margin)) != 1
            ):
                kept.append(rest)
    for margin in kept[:]:
        if any(_implies(field, other, margin) for other in kept if other != margin):
            kept.remove(margin)
    return *kept, *unread


def threshold_in(field: Field, margin: sp.Expr) -> sp.Expr | None:
    """The value that N must exceed, if that is what the margin says."""
    value = field(margin)
    if [field.generators[i] for i in value.generators() if N in field.symbols_of(i)] != [N]:
        return None
    slope = field.diff(value, N)
    if not slope or field.depends_on(slope, [N]) or field.signs.of(slope) <= 0:
        return None
    return field.expression(field(N) - value / slope)


def _implies(field: Field, first: sp.Expr, second: sp.Expr) -> bool:
    if tree_size(first) > 3 * _SHORT or (least := threshold_in(field, first)) is None:
        return False
    return field.sign(substitute([second], {N: least + sp.Dummy(positive=True)})[0]) > 0


def _by_factors(geometry: Geometry, frame: Frame, field: Field, margin: sp.Expr) -> list[sp.Expr]:
    """A product is positive again past two changes of sign, where the formula no longer holds.

    So each factor with N in it must keep the sign that it has for large N.
    """
    value, pieces = field(margin), []
    for factor, power in value.factors()[1]:
        in_n = [field.generators[i] for i in occurring(factor) if N in field.symbols_of(i)] == [N]
        if in_n and not field.signs.of_factor(factor):
            leading = field.expanded(coefficients(factor, field.index[N])[-1])
            if sign := field.sign(leading) or _proved_sign(geometry, frame, leading):
                pieces.append(sign * field.expanded(factor))
                value /= (field.whole(factor) * sign) ** power
    return [*pieces, field.expression(value)] if len(pieces) > 1 else [margin]


def _essential(geometry: Geometry, frame: Frame, field: Field, margin: sp.Expr) -> sp.Expr:
    """The factors whose sign is not settled. A square only matters where it vanishes, and is dropped."""
    if all(isinstance(term.as_coeff_Mul()[1], sp.log) for term in sp.Add.make_args(field.tidy(margin))):
        margin = sp.exp(margin, evaluate=False) - 1
    constant, factors = field(margin).factors()
    sign, kept = sp.sign(constant), list[sp.Expr]()
    for factor, power in factors:
        if power % 2:
            written = field.expanded(factor)
            known = field.signs.of_factor(factor) or _proved_sign(geometry, frame, written)
            sign, kept = sign * (known or 1), kept + [written] * (not known)
    essential = sign * sp.Mul(*kept)
    return essential if tree_size(essential) <= max(tree_size(margin), _SHORT) else margin


def _proved_sign(geometry: Geometry, frame: Frame, factor: sp.Expr) -> int:
    """For factors such as the minors of a covariance matrix, whose sign no test of coefficients shows."""
    return 0 if N in symbols_in(factor) else geometry.model.domain.sign(*frame.in_theta([factor]))
