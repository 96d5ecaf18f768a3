"""An angle's error is the shorter way round the circle, wherever its formula has its branch cut."""

from collections.abc import Sequence

import sympy as sp

from derive.declaration.model import Coordinates
from derive.errors import InvalidInput
from derive.geometry.geometry import Geometry
from derive.symbolic.shared_parts import parts
from derive.symbolic.singularities import poles

_STEPS = (sp.floor, sp.ceiling, sp.frac, sp.Mod, sp.sign, sp.Heaviside, sp.Piecewise)


def angles_in(values: Sequence[sp.Expr]) -> list[sp.Expr]:
    return [part for part in parts(*values) if isinstance(part, sp.atan2)]


def nearest_branch(angle: sp.Expr, true: sp.Expr) -> sp.Expr:
    gap = angle - true
    return true + sp.atan2(sp.sin(gap), sp.cos(gap), evaluate=False)


def require_known_cuts(geometry: Geometry, of: Coordinates) -> None:
    """Only atan2 says by how much it jumps."""
    for name, value in of.scope.items():
        cuts = [part.args[0] for part in parts(value) if isinstance(part, sp.acot)]
        cuts += [base for part in parts(value) if isinstance(part, sp.atan | sp.acot) for base in poles(part.args[0])]
        jumps = not all(map(geometry.model.domain.sign, cuts))
        if jumps or (value.has(sp.atan2) and value.has(*_STEPS)):
            raise InvalidInput(
                f"{name} = {value} may jump across a branch cut, where its error has no meaning; write an angle as "
                "atan2(y, x), whose error is taken modulo 2π"
            )
