"""The natural parameters that a density's own parameters reach, which may be only part of the natural domain."""

from collections.abc import Sequence

import sympy as sp

from derive.algebra.dag import substitute, symbols_in
from derive.algebra.field import Field
from derive.algebra.walls import factors, must_be_positive, singularities
from derive.declaration.model import Model, within
from derive.declaration.region import SAMPLE_BITS, Region
from derive.errors import NoClosedForm
from derive.precision import working_bits


def on_image(model: Model, parameters: Region, natural: Sequence[sp.Expr]) -> Model:
    """Θ keeps the θ whose parameters are real. `natural` is θ in those parameters."""
    needed = [need for value in model.standard.values for need in must_be_positive(value)]
    needed = [need for need in needed if symbols_in(need) & set(model.theta)]
    _require_round_trip(model, parameters, natural)
    return within(model, needed)


def _require_round_trip(model: Model, parameters: Region, natural: Sequence[sp.Expr]) -> None:
    """With θ = √b, an estimate θ < 0 would be reported as the b of another distribution."""
    meaning = dict(zip(parameters.theta, model.standard.values, strict=True))
    folds = substitute([wall for value in natural for wall in singularities(value)], meaning)
    region = model.natural
    sides = [region.narrowed([side * wall]) for wall in factors(Field(region.positive), folds) for side in (1, -1)]
    forward, back = parameters.function(natural), region.function(model.standard.values)
    for point in (point for part in [region, *sides] for point in part.samples(8, 3)):
        with working_bits(SAMPLE_BITS):
            if any(abs(u - t) > 2.0**-100 * (1 + abs(t)) for u, t in zip(forward(*back(*point)), point, strict=True)):
                raise NoClosedForm(
                    f"no parameters give the member at {region.describe(point)}, where an estimate may fall; "
                    f"write the density with {', '.join(map(str, natural))} as its parameters, and a domain for them"
                )
