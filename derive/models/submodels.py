"""A model whose parameters are functions of fewer."""

from collections.abc import Sequence
from typing import Any

from derive.declaration.model import GivenDensity, Model
from derive.declaration.submodel import embedded, read_parameters, valid_region
from derive.errors import InvalidInput
from derive.geometry.geometry import Geometry
from derive.models.curved import Curved
from derive.models.densities.regular import regular_model
from derive.symbolic.shared_parts import substitute


def submodel(geometry: Geometry, source: Any, parameters: Any, domain: Any, name: str | None) -> Model:
    model = geometry.model
    region, given = read_parameters(model, source, parameters, domain)
    choices = [model.standard, geometry.native.coordinates]
    chosen = next((choice for choice in choices if choice.scope.keys() == given.keys()), None)
    if chosen is None:
        listed = dict.fromkeys(", ".join(choice.scope) for choice in choices)
        raise InvalidInput(f"a submodel gives an expression for each of {', or for each of '.join(listed)}")
    frame, meaning = geometry.frame(chosen), {symbol: given[symbol.name] for symbol in chosen.symbols}
    needed = [margin for margins in geometry.image(frame, model.domain) for margin in margins]
    title = name or ("curved " + model.name if model.name != "family" else model.name)
    region, theta = valid_region(
        region, substitute(frame.theta, meaning), substitute(needed, meaning), domain is not None
    )
    if isinstance(form := model.form, GivenDensity) and model.observation:
        density, *moving = substitute([form.density, *form.margins], dict(zip(model.theta, theta, strict=True)))
        return regular_model(density, model.observation, form.ends, moving, region, dict(model.constants), title)
    Curved(curved := embedded(model, region, theta, title)).require_identifiable()
    return curved


def within_one(candidates: Sequence[Model], undecided: InvalidInput, *arguments: Any) -> Model:
    """The submodel of the one candidate whose domain holds it."""
    found, failures = [], []
    for candidate in candidates:
        try:
            found.append(submodel(Geometry(candidate), *arguments))
        except InvalidInput as error:
            failures.append(error)
    if len(found) != 1:
        raise undecided if found else failures[0]
    return found[0]
