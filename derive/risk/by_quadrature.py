"""A risk by the tuned integrator, where doubles do not settle it: a slow or distant tail, a kink, or a mild pole."""

from collections.abc import Sequence

import sympy as sp

from derive.errors import InvalidInput, PrecisionNotReached
from derive.failures import Diverges, Unresolved
from derive.numerics.domains.features import find_features
from derive.numerics.domains.pieces import smooth_pieces
from derive.numerics.integrate.integrand import Integrand, Request
from derive.numerics.integrate.iterated import integrate
from derive.precision import working_bits
from derive.risk.experiment import Experiment
from derive.symbolic.field import Field

_LIMITS = {1: (10, 20_000), 2: (6, 400)}  # by dimension: the digits, and the nodes on the outer axis


def expectation(
    experiment: Experiment, n: int, loss: sp.Expr, margins: Sequence[sp.Expr]
) -> tuple[float, float] | None:
    """Under an exact saddlepoint density, given that the margins are positive. None if it cannot be vouched for."""
    mle_range = experiment.mle_range
    density = mle_range.volume - n * mle_range.divergence(experiment.truth)
    try:
        integrands = [
            Integrand(cell, (), density, (piece,), find_features(piece, cell.axes), uneven_observable=True)
            for cell, (piece,) in smooth_pieces(
                mle_range.region.narrowed(margins), Field(mle_range.region.positive), [loss]
            )
        ]
        digits, nodes = _LIMITS[len(mle_range.symbols)]
        mass, total = integrate(
            integrands, Request((), digits, mle_range.likelihood.reach(experiment.scale(n)), most_nodes=nodes)
        )
    except (Diverges, Unresolved, InvalidInput, PrecisionNotReached):
        return None
    with working_bits(128):
        return float(total / mass), float((total / mass).rad())
