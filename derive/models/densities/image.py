"""The natural parameters that a density's own parameters reach, which may be only part of the natural domain."""

from collections.abc import Sequence
from contextlib import suppress

import sympy as sp

from derive.declaration.model import Model, within
from derive.errors import InvalidInput, NoClosedForm
from derive.evaluation.balls import ball_sign
from derive.models.densities.normalisation import on_each_branch
from derive.numerics.domains.region import SAMPLE_BITS, Region
from derive.precision import working_bits
from derive.symbolic.shared_parts import substitute, symbols_in
from derive.symbolic.singularities import branch_changes, has_branches, must_be_positive


def on_image(model: Model, parameters: Region, natural: Sequence[sp.Expr]) -> Model:
    """Θ keeps the θ whose parameters are real. `natural` is θ in those parameters."""
    needed = [need for value in model.standard.values for need in must_be_positive(value)]
    needed = [need for need in needed if symbols_in(need) & set(model.theta)]
    _require_round_trip(model, parameters, natural, model.natural.narrowed(needed))
    return within(model, needed)


def _require_round_trip(model: Model, parameters: Region, natural: Sequence[sp.Expr], real: Region) -> None:
    """With θ = √b, an estimate θ < 0 would be reported as the b of another distribution."""
    meaning = dict(zip(parameters.theta, model.standard.values, strict=True))
    gaps = [back - t for back, t in zip(substitute(natural, meaning), model.theta, strict=True)]
    if not has_branches(*natural, *model.standard.values) or all(map(real.vanishes, gaps)):
        return
    points, function = real.samples(8, 3), real.function(gaps)
    with suppress(InvalidInput):
        points += on_each_branch(real, list(branch_changes(sp.Tuple(*gaps), real.theta)))
    with working_bits(SAMPLE_BITS):
        missed = [point for point in points if any(map(ball_sign, function(*point)))]
    problem = "cannot show that the parameters give every member"
    if missed:
        problem = f"no parameters give the member at {real.describe(missed[0])}"
    raise NoClosedForm(
        f"{problem}, where an estimate may fall; "
        f"write the density with {', '.join(map(str, natural))} as its parameters, and a domain for them"
    )
