"""A density that is no full exponential family, as a model, once it is seen to be a regular one."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import sympy as sp

from derive import limits
from derive.declaration.measures import whole_trial
from derive.declaration.model import Coordinates, GivenDensity, Model
from derive.declaration.observation import Observation
from derive.errors import InvalidInput, PrecisionNotReached, as_typed
from derive.evaluation.balls import short
from derive.evaluation.on_balls import ball
from derive.failures import Diverges, Unresolved
from derive.models.any_density import AnyDensity
from derive.numerics.averages.expectations import table_of
from derive.numerics.cells import Bounds
from derive.numerics.domains.region import Region, as_inequality
from derive.numerics.sums.runs import gaps_of
from derive.precision import working_bits
from derive.symbolic.averages import Factor
from derive.symbolic.field import Field
from derive.symbolic.printing import mathematics
from derive.symbolic.shared_parts import symbols_in
from derive.symbolic.singularities import kinks, must_be_positive

_BITS = 64
_SLACK = 1e-12  # far above the error of a quadrature at those bits, and far below any slip in a constant


def regular_model(
    density: sp.Expr,
    observation: Observation,
    ends: Bounds,
    moving: Sequence[sp.Expr],
    region: Region,
    constants: dict[str, sp.Expr],
    name: str,
) -> Model:
    """`moving` is positive on the support, and holds parameters."""
    axes, (x,) = region.theta, observation.x
    if len(axes) > limits.DENSITY_PARAMETERS:
        raise InvalidInput(
            f"a density that is no exponential family may have up to {limits.DENSITY_PARAMETERS} parameters"
        )
    if unused := [axis for axis in axes if axis not in symbols_in(density)]:
        raise InvalidInput(
            f"the model is not regular: {unused[0]} only moves the end of its support"
            if unused[0] in symbols_in(*moving)
            else f"the model is not identifiable: the density does not depend on {unused[0]}"
        )
    for wall in kinks(density):
        if symbols_in(wall) & set(axes) and (x in symbols_in(wall) or not region.sign(wall)):
            raise InvalidInput(
                f"the model is not regular: its density has a corner or a jump where {mathematics(wall)} = 0, which "
                "moves with the parameters" + _hold_fixed(wall, axes)
            )
    margins = (*moving, *_implied_support(density, x, [*region.positive, *gaps_of(x, ends), *moving], axes))
    if margins and observation.integer:
        raise InvalidInput("the model is not regular: the support of a count moves with a parameter")
    form = GivenDensity(density, ends, margins)
    known = tuple(constants.items())
    model = Model(name, sp.S.Zero, region, region, Coordinates(axes, axes), known, observation, None, density, form)
    likelihood = AnyDensity(model)
    if likelihood.pivot is None:
        _require_normalised(likelihood)
    _require_smooth_ends(likelihood)
    if needed := likelihood.needs(2):
        raise InvalidInput(
            f"the model is not regular: its Fisher information is infinite unless "
            f"{mathematics(as_inequality(needed[0]))}" + "; narrow the domain" * bool(symbols_in(needed[0]))
        )
    likelihood.require_identifiable()
    return model


def _hold_fixed(wall: sp.Expr, axes: Sequence[sp.Symbol]) -> str:
    names = [str(axis) for axis in axes if axis in symbols_in(wall)]
    advice = f"; hold {' and '.join(names)} fixed, by listing it under {as_typed('constants', '--constants')}"
    return advice * (len(names) < len(axes))


def _implied_support(
    density: sp.Expr, x: sp.Symbol, known: list[sp.Expr], axes: Sequence[sp.Symbol]
) -> Iterator[sp.Expr]:
    """As 1 + ξx/σ, which for a negative ξ ends the support."""
    field = Field(known)
    for base in dict.fromkeys(must_be_positive(density)):
        linear = x in symbols_in(base) and base.is_polynomial(x) and sp.degree(base, x) == 1
        if linear and symbols_in(base) & set(axes) and all(field.sign(base - gap) <= 0 for gap in (0, *known)):
            yield base


def _totals(likelihood: AnyDensity, count: int) -> Iterator[tuple[str, Sequence]]:
    """The total of the density and the mean of the score, at those of some points where they can be found."""
    region, law = likelihood.model.natural, likelihood.law
    table = table_of(law, tuple((Factor((axis,)),) for axis in range(len(region.theta))))
    for point in region.samples(count, 2.5):
        with working_bits(_BITS + 16), suppress(Unresolved):
            constants = map(ball, whole_trial(region.constants, likelihood.discrete).values())
            try:
                yield region.describe(point), table.totals([*point, *constants], _BITS, rough=True)
            except Diverges as error:
                what = "the density" if not error.component else "the score"
                raise InvalidInput(
                    f"{what} integrates to infinity at {region.describe(point)}; check its support and the domain"
                ) from None


def _require_normalised(likelihood: AnyDensity) -> None:
    """A witness is sought here. Every later expectation tests the total again, at its own parameters."""
    kind, checked = "sums" if likelihood.discrete else "integrates", 0
    for where, (total, *_) in _totals(likelihood, 4):
        if abs(total - 1) > _SLACK:
            raise InvalidInput(
                f"the density {kind} to {short(total, 10)}, not 1, at {where}; "
                "check its constant, its support and the parameters' domain"
            )
        checked += bool(abs(total - 1) < _SLACK)
    if checked < 2:
        raise PrecisionNotReached(f"cannot check that the density {kind} to 1; is it positive on all of the support?")


def _require_smooth_ends(likelihood: AnyDensity) -> None:
    """The score has mean zero only if the density vanishes at an end that moves."""
    axes, pivot = likelihood.theta, likelihood.pivot
    if not likelihood.form.margins:
        return
    means = [pivot and pivot.moment([(axis,)]) for axis in range(len(axes))]
    if None in means:
        means = [
            sp.Integer(any(abs(row[k + 1]) > _SLACK for _, row in _totals(likelihood, 4))) for k in range(len(axes))
        ]
    if any(means):
        end = mathematics(as_inequality(likelihood.form.margins[0]))
        raise InvalidInput(
            f"the model is not regular: its support, {end}, moves with a parameter, and the density does not fall to "
            "zero at that end" + _hold_fixed(likelihood.form.margins[0], axes)
        )
