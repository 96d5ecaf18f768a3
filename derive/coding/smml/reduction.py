"""Integrating in closed form as many axes of M(s) as will go, so that few are left to quadrature."""

from collections.abc import Iterator

import sympy as sp

from derive.errors import DeriveError
from derive.geometry.geometry import Geometry, facts
from derive.numerics.domains.region import Region
from derive.numerics.integrate.closed_form import Marginal, integrate_most
from derive.symbolic.rational_functions import TooLarge


def reduced(geometry: Geometry, part: Marginal) -> Marginal:
    """Axes of Gaussian type, truncated or not, and of gamma or beta type are exact, in θ or in standard parameters."""
    best = integrate_most(part, facts(geometry.model, geometry.model.domain))
    if len(best.cell.axes) > 1:
        try:
            return min([best, *_in_standard(geometry, part)], key=lambda option: len(option.cell.axes))
        except (DeriveError, TooLarge):  # the piece has no cells in those parameters
            pass
    return best


def _in_standard(geometry: Geometry, part: Marginal) -> Iterator[Marginal]:
    frame = geometry.best_frame("standard")
    if frame.coordinates.values == geometry.theta:
        return
    margins = [frame.express(gap) for gap in part.cell.gaps()]
    margins += [symbol * sign for symbol in frame.symbols if (sign := frame.field.sign(symbol))]
    volume = sp.Matrix(frame.theta).jacobian(frame.symbols).det() * geometry.orientation(frame.coordinates)
    log_density = frame.express(part.log_density) + frame.field.tidy(sp.log(volume))
    if len(cells := Region(frame.symbols, tuple(margins), frame.symbols).cells) == 1:
        yield integrate_most(Marginal(cells[0], log_density, ()), margins)
