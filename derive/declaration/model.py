"""The checked, immutable record of a family, and how it is made from a user's arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from derive import limits
from derive.declaration.convexity import Convexity
from derive.declaration.measures import name_cumulants, observation_of
from derive.declaration.natural_domain import natural_domain as infer_natural_domain
from derive.declaration.natural_domain import require_inside
from derive.declaration.observation import Observation, read_observation
from derive.errors import InvalidInput, option
from derive.evaluation.balls import Vector
from derive.numerics.cells import Bounds
from derive.numerics.domains.region import Region, read_margins
from derive.symbolic.arguments import parse, parse_names, parse_number
from derive.symbolic.cumulant_function import Cumulant
from derive.symbolic.parser import Scope
from derive.symbolic.shared_parts import parts, substitute, symbols_in
from derive.symbolic.symbols import real

ScipyForm = tuple[str, tuple[tuple[str, sp.Basic], ...]]  # a name in scipy.stats, and its keywords in θ


@dataclass(frozen=True)
class Coordinates:
    symbols: tuple[sp.Symbol, ...]
    values: tuple[sp.Expr, ...]  # in θ

    @property
    def meaning(self) -> dict[sp.Symbol, sp.Expr]:
        return dict(zip(self.symbols, self.values, strict=True))

    @property
    def scope(self) -> dict[str, sp.Expr]:
        return {symbol.name: value for symbol, value in self.meaning.items()}


@dataclass(frozen=True)
class Embedding:
    """A curved family: the natural parameters of a full one, as functions of fewer."""

    ambient: "Model"
    theta: tuple[sp.Expr, ...]


@dataclass(frozen=True)
class GivenDensity:
    """A model that is known by its density alone."""

    density: sp.Expr  # in x and θ
    ends: Bounds  # of the support, as far as they do not move
    margins: tuple[sp.Expr, ...] = ()  # in x and θ: the density is zero unless these are positive too


@dataclass(frozen=True)
class Model:
    """Where `form` says that it is no full exponential family, θ stands for its own parameters."""

    name: str
    psi: sp.Expr
    natural: Region  # Θₐ
    domain: Region  # Θ
    standard: Coordinates
    constants: tuple[tuple[str, sp.Expr], ...]  # a symbolic constant is its own value
    observation: Observation | None
    scipy: ScipyForm | None = None
    density: sp.Expr | None = field(default=None, compare=False)  # as it was typed, in the standard parameters
    form: Embedding | GivenDensity | None = None

    def require_full(self, what: str) -> None:
        if self.form is not None:
            kind = "curved" if isinstance(self.form, Embedding) else "not an exponential family"
            name = "this model" if self.name == "family" else f"the {self.name} model"
            raise InvalidInput(f"{what} needs a full exponential family, and {name} is {kind}")

    @property
    def theta(self) -> tuple[sp.Symbol, ...]:
        return self.natural.theta

    @property
    def unspecified(self) -> bool:
        """Whether ψ is an arbitrary function, which allows formulas but no numbers."""
        return bool(self.psi.has(AppliedUndef))

    @property
    def summed(self) -> bool:
        """Whether each value of ψ costs a sum or an integral."""
        return bool(self.psi.has(Cumulant))

    @property
    def has_density(self) -> bool:
        return isinstance(self.form, GivenDensity) or bool(self.observation and self.observation.carrier is not None)

    @property
    def restricted(self) -> bool:
        return self.domain != self.natural

    @property
    def restrictions(self) -> list[sp.Expr]:
        """What is positive in Θ, beyond the margins of the natural domain."""
        return [margin for margin in self.domain.positive if margin not in self.natural.positive]

    @property
    def scope(self) -> dict[str, sp.Expr]:
        """What each name means in a prior, a restriction or a quantity of interest."""
        return {**dict(self.constants), **self.standard.scope, **{symbol.name: symbol for symbol in self.theta}}


def declare(
    psi: Any,
    theta: Any,
    domain: Any = None,
    natural_domain: Any = None,
    standard: Any = None,
    constants: Any = None,
    x: Any = None,
    statistic: Any = None,
    carrier: Any = None,
    support: Any = None,
    name: str | None = None,
    seed: Vector | None = None,
) -> Model:
    """`seed` is a point of the natural domain, for a ψ that is convex in several places."""
    if name is not None and not isinstance(name, str):
        raise InvalidInput(f"name must be text, not {name!r}")
    symbols = {name: real(name) for name in parse_names(theta, "theta")}
    if not 1 <= len(symbols) <= limits.DIMENSION:
        raise InvalidInput(f"theta must name from 1 to {limits.DIMENSION} parameters, not {len(symbols)}")
    known = read_constants(constants)
    if shared := known.keys() & symbols.keys():
        raise InvalidInput(f"{shared.pop()} is declared both as a parameter and as a constant")
    scope, axes = known | symbols, tuple(symbols.values())
    function = name_cumulants(parse(psi, scope, "psi"), axes)
    if unused := [axis for axis in axes if axis not in symbols_in(function)]:
        raise InvalidInput(f"the family is not minimal: psi does not depend on {unused[0]}")
    space = Region(axes, (), _inner_first(function, axes), tuple(v for v in known.values() if v.is_Symbol))
    coordinates = Coordinates(axes, axes) if standard is None else read_coordinates(standard, scope, axes, "standard")
    natural, region = _regions(
        function, space, scope, coordinates, [domain, natural_domain], assumed_signs(theta, scope), seed
    )
    observation = read_observation(x, statistic, carrier, support, known)
    if (
        observation is None
        and (implied := observation_of(function, axes))
        and implied.x[0].name not in {*scope, *coordinates.scope}
    ):
        observation = implied
    if observation and len(observation.statistic) != len(axes):
        raise InvalidInput(f"statistic has {len(observation.statistic)} components, but theta has {len(axes)}")
    if observation and (shared := {symbol.name for symbol in observation.x} & {*scope, *coordinates.scope}):
        raise InvalidInput(
            f"{shared.pop()} names both the observation and a parameter; give {option('x')} another name"
        )
    title = (name or "family").encode(errors="replace").decode()  # a file's name may hold bytes that are not text
    return Model(title, function, natural, region, coordinates, tuple(known.items()), observation)


def restrict(model: Model, conditions: Any) -> Model:
    return within(model, read_margins(conditions, model.scope, "the restriction"))


def within(model: Model, margins: Sequence[sp.Expr]) -> Model:
    return replace(model, domain=_narrowed(model.domain, margins))


def with_scipy(model: Model, source: Any) -> Model:
    """From a pair such as ("gamma", {"a": "shape", "scale": "1/rate"}); a value may be a nested list."""

    def read(value: Any) -> sp.Basic:
        return sp.Tuple(*map(read, value)) if isinstance(value, list | tuple) else parse(value, model.scope, "scipy")

    match source:
        case None:
            return model
        case [str(name), Mapping() as keywords]:
            return replace(model, scipy=(name, tuple((str(key), read(value)) for key, value in keywords.items())))
    raise InvalidInput("scipy must be a name in scipy.stats and a mapping of its keywords to expressions")


def read_constants(source: Any) -> dict[str, sp.Expr]:
    """Names alone stay symbolic, and are taken to be positive; a mapping gives values."""
    if source is None:
        return {}
    given = list(source.values()) if isinstance(source, Mapping) else None
    names = parse_names(source, "constants")
    known = {}
    for name, value in zip(names, given or [None] * len(names), strict=True):
        if isinstance(value, str) and value.lower() in ("nan", "inf", "infinity", "oo"):
            raise InvalidInput(f"{name} must be finite, not {value}")
        if value is None or (isinstance(value, str) and value.isidentifier() and value != "pi"):
            value = sp.Symbol(value or name)
        known[name] = (
            sp.Symbol(value.name, positive=True) if isinstance(value, sp.Symbol) else parse_number(value, name)
        )
    return known


def read_coordinates(source: Any, scope: Scope, theta: Sequence[sp.Symbol], what: str) -> Coordinates:
    if not isinstance(source, Mapping):
        raise InvalidInput(f"{what} must map each name to an expression, such as {{'rate': 'exp(t)'}}")
    if len(source) != len(theta):
        raise InvalidInput(f"{what} has {len(source)} coordinates, but the family has {len(theta)} parameters")
    names = parse_names(list(source), what)
    values = [parse(value, scope, f"{what} ({name})") for name, value in zip(names, source.values(), strict=True)]
    for name, value in zip(names, values, strict=True):
        taken = name in scope and (scope[name] in theta or not symbols_in(scope[name]) & set(theta))
        if taken and value != scope[name]:
            raise InvalidInput(f"{what} gives a second meaning to {name}; choose another name")
        if not symbols_in(value) & set(theta):
            raise InvalidInput(f"{what}: {name} does not depend on the parameters")
    return Coordinates(tuple(map(real, names)), tuple(values))


def assumed_signs(theta: Any, scope: Scope) -> list[sp.Expr]:
    """A symbol declared positive or negative is an inequality of the domain."""
    given = [theta] if isinstance(theta, str | sp.Symbol) else list(theta)
    signs = [(s, 1 if s.is_nonnegative else -1 if s.is_nonpositive else 0) for s in given if isinstance(s, sp.Symbol)]
    return [sign * scope[symbol.name] for symbol, sign in signs if sign]


def _inner_first(psi: sp.Expr, theta: tuple[sp.Symbol, ...]) -> tuple[sp.Symbol, ...]:
    """Inner loops are cheapest along axes in which ψ is quadratic, or has few special functions."""
    calls = [part for part in parts(psi) if part.is_Function or (part.is_Pow and not part.exp.is_Integer)]
    costs = {
        axis: sum(1 if call.is_Pow or isinstance(call, sp.exp | sp.log) else 10 for call in calls if call.has(axis))
        for axis in theta
    }
    return tuple(sorted(theta, key=costs.__getitem__))


def _regions(
    psi: sp.Expr,
    space: Region,
    scope: Scope,
    standard: Coordinates,
    sources: list[Any],
    assumed: list[sp.Expr],
    seed: Vector | None,
) -> tuple[Region, Region]:
    names = {**{symbol.name: symbol for symbol in standard.symbols}, **scope}
    margins = [*assumed, *read_margins(sources[0], names, "domain")]
    # Standard parameters mean nothing outside the natural domain, so conditions on them only narrow it.
    direct = [margin for margin in margins if symbols_in(margin) <= {*space.theta, *space.constants}]
    declared = space.narrowed(direct) if direct and not seed else None
    if declared and not declared.cells:
        raise InvalidInput(f"the domain is empty: no point satisfies {declared}")
    if psi.has(AppliedUndef):  # nothing can be checked, and nothing is assumed
        return (space.narrowed(margins),) * 2
    curvature = Convexity(psi, space)
    if sources[1] is None:
        natural = infer_natural_domain(curvature, declared, seed)
    else:
        natural = space.narrowed(read_margins(sources[1], scope, "natural_domain"))
        if not natural.cells:
            raise InvalidInput(f"the natural domain is empty: no point satisfies {natural}")
    if declared and set(declared.positive) != set(natural.positive):
        require_inside(declared, natural)
    domain = _narrowed(natural, substitute(margins, standard.meaning))
    curvature.require_convex(domain)
    if domain != natural:
        try:
            curvature.require_convex(natural)
        except InvalidInput as error:
            raise InvalidInput(
                f"{error}, outside the domain; say where it is convex with {option('natural_domain')}"
            ) from None
    return natural, domain


def _narrowed(region: Region, margins: Sequence[sp.Expr]) -> Region:
    """Keeps only the conditions that cut something off, so that an unrestricted family is seen to be one."""

    def cuts(margin: sp.Expr) -> bool:
        """Cells are found at one value of any symbolic constants."""
        symbolic = symbols_in(margin, *region.positive) & set(region.constants)
        return region.sign(margin) <= 0 if symbolic else bool(region.narrowed([-margin]).cells)

    cutting = [margin for margin in margins if margin not in region.positive and cuts(margin)]
    narrowed = region.narrowed(cutting) if cutting else region
    if not narrowed.cells:
        raise InvalidInput(f"the domain is empty: no point satisfies {narrowed}")
    return narrowed
