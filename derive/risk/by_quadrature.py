"""A risk by the tuned integrator, where doubles do not settle it: a slow or distant tail, a kink, or a mild pole."""

from collections.abc import Sequence

import sympy as sp

from derive.errors import InvalidInput, PrecisionNotReached
from derive.failures import Diverges, Unresolved
from derive.numerics.domains.features import find_features
from derive.numerics.domains.pieces import smooth_pieces
from derive.numerics.integrate.iterated import Integrand, Request, integrate
from derive.precision import working_bits
from derive.risk.experiment import Setting
from derive.symbolic.field import Field

_LIMITS = {1: (10, 20_000), 2: (6, 400)}  # by dimension: the digits, and the nodes on the outer axis


def expectation(setting: Setting, n: int, loss: sp.Expr, margins: Sequence[sp.Expr]) -> tuple[float, float] | None:
    """Under an exact saddlepoint density, given that the margins are positive. None if it cannot be vouched for."""
    atlas = setting.atlas
    density = atlas.volume - n * atlas.divergence(setting.truth)
    try:
        integrands = [
            Integrand(cell, (), density, (piece,), find_features(piece, cell.axes), uneven_observable=True)
            for cell, (piece,) in smooth_pieces(atlas.region.narrowed(margins), Field(atlas.region.positive), [loss])
        ]
        digits, nodes = _LIMITS[len(atlas.symbols)]
        mass, total = integrate(integrands, Request((), digits, atlas.means.reach(setting.scale(n)), most_nodes=nodes))
    except (Diverges, Unresolved, InvalidInput, PrecisionNotReached):
        return None
    with working_bits(128):
        return float(total / mass), float((total / mass).rad())
