"""New families from old: a transformed observation, and the product of independent families."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import sympy as sp

from derive import limits
from derive.declaration.model import Coordinates, Model, read_coordinates
from derive.declaration.observation import Observation, read_observation
from derive.errors import InvalidInput
from derive.numerics.domains.region import Region, margins_of
from derive.symbolic.field import Field
from derive.symbolic.shared_parts import substitute
from derive.symbolic.symbols import real


def transform(model: Model, of: Any, x: Any, support: Any, standard: Any, name: str | None) -> Model:
    """The family of x, where of(x) is an observation of the model."""
    typed = model.density if of is None and standard is None else None
    changed = replace(model, name=name or model.name, density=typed)
    if standard is not None:
        changed = replace(changed, standard=read_coordinates(standard, model.scope, model.theta, "standard"))
    if of is None:
        return changed
    if (old := model.observation) is None:
        raise InvalidInput("only a family with a statistic can have its observation transformed")
    new = read_observation(old.x if x is None else x, of, None, support, dict(model.constants))
    assert new is not None
    if not len(new.statistic) == len(new.x) == len(old.x):
        raise InvalidInput(f"the transformation must have {len(old.x)} components and as many variables")
    field = Field(margins_of([c for c in new.conditions if c.is_Relational and c.rel_op != "=="], "support"))
    values = dict(zip(old.x, new.statistic, strict=True))
    statistic = tuple(map(field.tidy, substitute(old.statistic, values)))
    carrier = None
    if old.carrier is not None:
        volume = (
            1
            if new.integer
            else sp.Abs(field.tidy(sp.Matrix(new.statistic).jacobian(new.x).det(method="berkowitz")), evaluate=False)
        )
        carrier = field.tidy(substitute([old.carrier], values)[0] * volume)
    return replace(changed, scipy=None, observation=replace(new, statistic=statistic, carrier=carrier))


def multiply(first: Model, second: Model) -> Model:
    """Names that both use get the suffixes _1 and _2."""
    if len(first.theta) + len(second.theta) > limits.DIMENSION:
        raise InvalidInput(f"the product has more than the limit of {limits.DIMENSION} parameters")
    constants, others = dict(first.constants), dict(second.constants)
    shared = _names(first) & {*_names(second), *others} | _names(second) & constants.keys()
    taken = {*_names(first), *_names(second), *constants, *others}
    a, b = (_renamed(model, shared & _names(model), suffix, taken) for model, suffix in ((first, 1), (second, 2)))

    def both(one: Region, other: Region) -> Region:
        symbolic = tuple(dict.fromkeys(one.constants + other.constants))
        return Region(
            one.theta + other.theta, one.positive + other.positive, one.inner_first + other.inner_first, symbolic
        )

    clashing = {name for name in constants.keys() & others.keys() if constants[name] != others[name]}
    return Model(
        f"{first.name} × {second.name}",
        a.psi + b.psi,
        both(a.natural, b.natural),
        both(a.domain, b.domain),
        Coordinates(a.standard.symbols + b.standard.symbols, a.standard.values + b.standard.values),
        tuple((name, value) for name, value in (constants | others).items() if name not in clashing),
        _joint(a.observation, b.observation),
    )


def _joint(a: Observation | None, b: Observation | None) -> Observation | None:
    if a is None or b is None:
        return None
    carrier = None if a.carrier is None or b.carrier is None else a.carrier * b.carrier
    return Observation(
        a.x + b.x,
        a.statistic + b.statistic,
        carrier,
        a.conditions + b.conditions,
        a.integer + b.integer,
        a.angle + b.angle,
    )


def _names(model: Model) -> set[str]:
    return {
        s.name for s in (*model.theta, *model.standard.symbols, *(model.observation.x if model.observation else ()))
    }


def _renamed(model: Model, names: set[str], suffix: int, taken: set[str]) -> Model:
    symbols = {}
    for name in sorted(names):
        fresh = next(f"{name}_{k}" for k in range(suffix, 10**6) if f"{name}_{k}" not in taken)
        taken.add(fresh)
        symbols[real(name)] = real(fresh)

    def each(items: Iterable[sp.Basic]) -> tuple:
        return tuple(substitute(items, symbols))

    def region(old: Region) -> Region:
        return Region(each(old.theta), each(old.positive), each(old.inner_first), old.constants)

    if (o := model.observation) is not None:
        carrier = None if o.carrier is None else each([o.carrier])[0]
        o = Observation(each(o.x), each(o.statistic), carrier, each(o.conditions), each(o.integer), each(o.angle))
    standard = Coordinates(each(model.standard.symbols), each(model.standard.values))
    return Model(
        model.name, each([model.psi])[0], region(model.natural), region(model.domain), standard, model.constants, o
    )
