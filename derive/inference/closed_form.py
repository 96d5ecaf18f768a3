"""Estimators in closed form for finite N, and the condition under which each holds."""

from dataclasses import dataclass, replace
from itertools import chain

import sympy as sp

from derive.certainty import Certainty
from derive.declaration.model import Coordinates
from derive.errors import NoClosedForm
from derive.geometry.frame import Frame
from derive.geometry.geometry import Geometry
from derive.inference.conditions import reduce_conditions
from derive.inference.posterior_forms import Conjugacy
from derive.models.likelihood import Likelihood, Place
from derive.numerics.domains.region import Region
from derive.symbolic.printing import mathematics
from derive.symbolic.shared_parts import substitute, tree_size
from derive.symbolic.symbols import N


@dataclass(frozen=True)
class ClosedForm:
    """The estimate in `coordinates`, written in N and the MLE's values in `frame`."""

    coordinates: Coordinates
    values: tuple[sp.Expr, ...]
    margins: tuple[sp.Expr, ...]  # the formula holds where all are positive
    frame: Frame
    certainty: Certainty = Certainty.PROVED


def inside(
    geometry: Geometry, coordinates: Coordinates, region: Region, values: tuple[sp.Expr, ...]
) -> tuple[sp.Expr, ...]:
    """What must be positive for these values of the coordinates to be a point of the region."""
    frame = geometry.frame(coordinates)
    whole = Region(frame.symbols, (), frame.symbols, region.constants)
    binding = [  # not such as atan(η) + π/2, which says nothing
        margin
        for margin in chain(*geometry.image(frame, region))
        if not (margin.is_positive or (margin.has(sp.atan) and whole.sign(margin) > 0))
    ]
    return tuple(substitute(binding, dict(zip(frame.symbols, values, strict=True))))


def unchanged(target: Coordinates, frame: Frame) -> ClosedForm:
    """The MLE itself."""
    return ClosedForm(target, tuple(map(frame.rewrite, target.values)), (), frame)


def conjugate_form(likelihood: Likelihood, prior: Conjugacy, target: Coordinates, frame: Frame) -> ClosedForm:
    if prior.is_flat:
        return unchanged(target, frame)
    geometry = likelihood.geometry
    values, margins = prior.updated(N, tuple(map(frame.field.expression, frame.eta))), (N + prior.strength,)
    if geometry.find_frame(geometry.eta_coordinates):
        margins += inside(geometry, geometry.eta_coordinates, geometry.model.natural, values)
    elif prior.place(likelihood) is not Place.INTERIOR:
        raise NoClosedForm(
            f"η is ({', '.join(map(mathematics, values))}) wherever that is the mean of a member, but that "
            "region has no closed form"
        )
    return ClosedForm(geometry.eta_coordinates, values, margins, frame)


def converted(geometry: Geometry, form: ClosedForm, target: Coordinates) -> ClosedForm:
    values = form.values
    if form.coordinates != target:
        meaning = geometry.between(form.coordinates, target)
        values = tuple(substitute(meaning, dict(zip(form.coordinates.symbols, values, strict=True))))
    margins = reduce_conditions(geometry, form.frame, form.margins)
    field = geometry.field_in(form.frame.coordinates, margins)
    shortest = (min(_monic_in_n(field.tidy(value)), value, key=tree_size) for value in values)
    return replace(form, coordinates=target, values=tuple(shortest), margins=margins)


def _monic_in_n(value: sp.Expr) -> sp.Expr:
    """(N*p + 1/2)/(N + 1), not (2*N*p + 1)/(2*(N + 1))."""
    constant, factors = value.as_coeff_mul()
    scaled = []
    for base, power in (factor.as_base_exp() for factor in factors):
        leading = sp.Add(*[term for term in sp.Add.make_args(base) if term.has(N)]).as_content_primitive()[0]
        scaled.append((base / leading, power, leading) if base.is_Add and power.is_Integer else (base, power, 1))
    if constant != 1 and constant * sp.Mul(*[leading**power for _, power, leading in scaled]) == 1:
        return sp.Mul(*[base**power for base, power, _ in scaled])
    return value
