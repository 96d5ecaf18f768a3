"""A curved family: some members of a full one, picked out by fewer parameters."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import sympy as sp

from derive.declaration.model import Coordinates, Embedding, Model, assumed_signs
from derive.errors import InvalidInput
from derive.numerics.domains.region import Region, as_inequality, read_margins
from derive.symbolic.arguments import parse, parse_names
from derive.symbolic.field import Field
from derive.symbolic.printing import mathematics
from derive.symbolic.shared_parts import substitute, symbols_in
from derive.symbolic.singularities import kinks, must_be_positive, poles
from derive.symbolic.symbols import real


def read_parameters(model: Model, source: Any, parameters: Any, domain: Any) -> tuple[Region, dict[str, sp.Expr]]:
    """The new parameters' domain as stated, and what each old name becomes."""
    if not isinstance(source, Mapping) or not source:
        raise InvalidInput("a submodel maps each parameter to an expression in new ones, such as {'variance': 't^2'}")
    symbols, constants = {name: real(name) for name in parse_names(parameters, "parameters")}, dict(model.constants)
    taken = {*constants, *(x.name for x in (model.observation.x if model.observation else ()))}
    if shared := symbols.keys() & taken:
        raise InvalidInput(f"{shared.pop()} already names a constant or the observation; choose another parameter")
    if not 1 <= len(symbols) <= len(model.theta):
        raise InvalidInput(f"a submodel of this family has from 1 to {len(model.theta)} parameters, not {len(symbols)}")
    scope, axes = constants | symbols, tuple(symbols.values())
    names = parse_names(list(source), "the submodel")
    given = {name: parse(value, scope, name) for name, value in zip(names, source.values(), strict=True)}
    if unused := [axis for axis in axes if axis not in symbols_in(*given.values())]:
        raise InvalidInput(f"the submodel is not identifiable: it does not depend on {unused[0]}")
    margins = [*assumed_signs(parameters, scope), *read_margins(domain, scope, "domain")]
    return Region(axes, tuple(margins), axes, model.domain.constants), given


def valid_region(
    region: Region, theta: list[sp.Expr], needed: list[sp.Expr], stated: bool
) -> tuple[Region, list[sp.Expr]]:
    """`needed` is positive wherever `theta` is a member. Without a `stated` domain, that is the domain."""
    for margin in [*must_be_positive(sp.Tuple(*theta)), *needed]:
        if region.sign(margin) <= 0:
            if stated and region.narrowed([-margin]).cells:
                raise InvalidInput(
                    f"part of the domain is outside the family, which needs {mathematics(as_inequality(margin))}"
                )
            region = region.narrowed([margin])
    if not region.cells:
        raise InvalidInput(f"the domain is empty: no parameters satisfy {region}")
    field = Field(region.positive)
    theta = list(map(field.tidy, theta))
    for wall in [*poles(sp.Tuple(*theta)), *kinks(sp.Tuple(*theta))]:
        factors = [field.expanded(factor) for factor, _ in field(wall).factors()[1]]
        if crossed := [f for f in factors if symbols_in(f) & set(region.theta) and not region.sign(f)]:
            raise InvalidInput(
                f"the submodel is not smooth where {mathematics(crossed[0])} = 0; keep the domain off it"
            )
    return region, theta


def embedded(model: Model, region: Region, theta: list[sp.Expr], name: str) -> Model:
    if isinstance(model.form, Embedding):
        theta, model = substitute(model.form.theta, dict(zip(model.theta, theta, strict=True))), model.form.ambient
    meaning = dict(zip(model.theta, theta, strict=True))
    scipy = model.scipy and (model.scipy[0], tuple((key, substitute([v], meaning)[0]) for key, v in model.scipy[1]))
    return replace(
        model,
        name=name,
        psi=Field(region.positive).tidy(*substitute([model.psi], meaning)),
        natural=region,
        domain=region,
        standard=Coordinates(region.theta, region.theta),
        scipy=scipy,
        density=None,
        form=Embedding(model, tuple(theta)),
    )
