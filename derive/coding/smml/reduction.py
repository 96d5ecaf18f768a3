"""Integrating in closed form as many axes of M(s) as will go, so that few are left to quadrature."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import sympy as sp

from derive.errors import DeriveError
from derive.geometry.geometry import Geometry, facts
from derive.numerics.cells import Cell
from derive.numerics.domains.region import Region
from derive.numerics.integrate.closed_form import Marginal, integrate_innermost
from derive.symbolic.field import Field
from derive.symbolic.large_constants import applied
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.shared_parts import substitute, symbols_in

_FAR = 10**30  # stands for an infinite end of a normal integral


class Reduced(NamedTuple):
    """The integrand is exp(log_density) times Φ(high) − Φ(low) for each pair in `ends`."""

    cell: Cell
    log_density: sp.Expr
    ends: list[sp.Expr]


def reduced(geometry: Geometry, part: Marginal) -> Reduced:
    """Axes of Gaussian type, truncated or not, and of gamma or beta type are exact, in θ or in standard parameters."""
    best = _reduced(part, facts(geometry.model, geometry.model.domain))
    if len(best.cell.axes) > 1:
        try:
            return min([best, *_in_standard(geometry, part)], key=lambda option: len(option.cell.axes))
        except (DeriveError, TooLarge):  # the piece has no cells in those parameters
            pass
    return best


def _in_standard(geometry: Geometry, part: Marginal) -> Iterator[Reduced]:
    frame = geometry.best_frame("standard")
    if frame.coordinates.values == geometry.theta:
        return
    margins = [frame.express(gap) for gap in part.cell.gaps()]
    margins += [symbol * sign for symbol in frame.symbols if (sign := frame.field.sign(symbol))]
    volume = sp.Matrix(frame.theta).jacobian(frame.symbols).det() * geometry.orientation(frame.coordinates)
    log_density = frame.express(part.log_density) + frame.field.tidy(sp.log(volume))
    if len(cells := Region(frame.symbols, tuple(margins), frame.symbols).cells) == 1:
        yield _reduced(Marginal(cells[0], log_density, ()), margins)


def _reduced(part: Marginal, known: Sequence[sp.Expr]) -> Reduced:
    ends: list[sp.Expr] = []
    while True:
        for cell in _orders(part.cell, ends):
            turned = replace(part, cell=cell)
            if simpler := integrate_innermost(turned, known) or _gamma(turned, Field(known)):
                part = simpler
                break
            if truncated := _truncated_gaussian(turned, Field(known)):
                part, ends = truncated[0], ends + truncated[1]
                break
        else:
            return Reduced(part.cell, part.log_density, ends)


def _orders(cell: Cell, ends: list[sp.Expr]) -> Iterator[Cell]:
    """The cell with each axis innermost on which no bound depends."""
    bound = symbols_in(sp.S.Zero, *ends, *(end for pair in cell.bounds for end in pair if end is not None))
    for k in reversed(range(len(cell.axes))):
        if cell.axes[k] not in bound:
            moved: list[tuple] = [(*x[:k], *x[k + 1 :], x[k]) for x in (cell.axes, cell.bounds, cell.sample)]
            yield replace(cell, axes=moved[0], bounds=moved[1], sample=moved[2])


def _outer(cell: Cell) -> Cell:
    return Cell(cell.axes[:-1], cell.bounds[:-1], cell.sample[:-1])


def _gamma(marginal: Marginal, field: Field) -> Marginal | None:
    """∫ z^(shape − 1) exp(−rate·z) dz. The signs need no proof: under a proper prior M is finite on the support."""
    if marginal.cell.bounds[-1] != (0, None):
        return None
    axis = marginal.cell.axes[-1]
    growth = field(axis) * field.diff(field(marginal.log_density), axis)
    if field.depends_on(slope := field.diff(growth, axis), [axis]) or not slope:
        return None
    rate, shape = field.expression(-slope), field.expression(growth - slope * field(axis)) + 1
    height = field.tidy(substitute([marginal.log_density], {axis: sp.S.One})[0] + rate)
    return Marginal(
        _outer(marginal.cell), height + applied(sp.loggamma, shape) - shape * sp.log(rate, evaluate=False), ()
    )


def _truncated_gaussian(marginal: Marginal, field: Field) -> tuple[Marginal, list[sp.Expr]] | None:
    """The integral over the whole line, and the ends of the range in standard units."""
    cell, axis = marginal.cell, marginal.cell.axes[-1]
    kernel = field(marginal.log_density)
    slope = field.diff(kernel, axis)
    precision = -field.diff(slope, axis)
    if field.depends_on(precision, [axis]) or field.sign(field.expression(precision)) <= 0:
        return None
    centre, root = field.expression(slope / precision + field(axis)), sp.sqrt(field.expression(precision))
    peak = field.expression(kernel + slope * slope / (2 * precision))
    if axis in symbols_in(peak):
        return None
    ends = [
        side * sp.Integer(_FAR) if end is None else (end - centre) * root
        for side, end in zip((-1, 1), cell.bounds[-1], strict=True)
    ]
    return Marginal(_outer(cell), peak + sp.log(sp.sqrt(2 * sp.pi) / root), ()), ends
