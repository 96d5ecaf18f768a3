"""A family from a pdf or pmf as a textbook prints it."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import sympy as sp

from derive.declaration.cases import Cases
from derive.declaration.measures import NoCumulant, ends_of, log_partition, measure_of, whole_trial, with_cumulants
from derive.declaration.model import Coordinates, Model, assumed_signs, declare, read_constants
from derive.declaration.observation import Observation, read_observation
from derive.errors import InvalidInput, NoClosedForm
from derive.geometry.inverse import invert
from derive.models.densities.image import on_image
from derive.models.densities.normalisation import log_total, require_normalised
from derive.models.densities.normalisers import with_totals
from derive.models.densities.regular import regular_model
from derive.numerics.domains.region import SAMPLE_BITS, Region, margins_of, read_margins
from derive.numerics.sums.runs import gaps_of
from derive.precision import working_bits
from derive.symbolic.arguments import parse, parse_names
from derive.symbolic.averages import Expectation
from derive.symbolic.field import Field
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.roots import Unsolved, roots
from derive.symbolic.separation import Entangled, Separated
from derive.symbolic.shared_parts import Differentiator, holds, parts, substitute, symbols_in
from derive.symbolic.singularities import factors, must_be_positive
from derive.symbolic.symbols import real


def from_density(
    pdf: Any, x: Any, parameters: Any, support: Any, domain: Any, constants: Any, name: str | None
) -> Model:
    known = read_constants(constants)
    symbols = {key: real(key) for key in parse_names(parameters, "parameters")}
    names = parse_names("x" if x is None else x, "x")
    if len(names) != 1:
        raise InvalidInput("a density must be that of one scalar observation; declare a vector family by its psi")
    if not symbols or len({*names, *symbols, *known}) < 1 + len(symbols) + len(known):
        raise InvalidInput(
            "a density needs at least one parameter, and x, parameters and constants need distinct names"
        )
    variable, scope, axes = real(names[0]), known | symbols, tuple(symbols.values())
    typed = parse(pdf, scope | {variable.name: variable}, "the density")
    if any(isinstance(part, sp.Sum | sp.Integral) and variable in part.free_symbols for part in parts(typed)):
        raise InvalidInput(f"a sum or an integral in a density must be its normaliser, and cannot hold {variable}")
    symbolic = tuple(value for value in known.values() if value.is_Symbol)
    margins = [*assumed_signs(parameters, scope), *read_margins(domain, scope, "domain")]
    general = partial(with_totals, x=variable, arguments=(*axes, *symbolic), positive=margins)
    try:
        density = with_cumulants(typed, axes)
    except NoCumulant:
        density = general(typed)
    observation = read_observation(names, None, None, support, scope)
    assert observation is not None
    moving = [condition for condition in observation.conditions if condition.has(*axes)]
    observation = replace(observation, conditions=tuple(c for c in observation.conditions if c not in moving))
    trial = whole_trial(symbolic, bool(observation.integer))
    ends = ends_of(observation, trial)
    cases = Cases(density, variable, ends, bool(observation.integer), trial)
    region = Region(axes, tuple(margins), axes, symbolic).narrowed(_implied(cases, margins))
    if not region.cells:
        raise InvalidInput(f"the domain is empty: no parameters satisfy {region}")
    splitter = None if moving or holds(Expectation, density) else _Splitter(density, observation, region, trial)
    if splitter and (split := splitter.full_family()):
        _require_no_fold(split, region)
        with suppress(NoClosedForm):  # the natural parameters have no inverse
            return replace(
                _full(splitter, split, scope, constants, name, domain is None and not symbolic), density=typed
            )
    fixed = replace(observation, conditions=(*observation.conditions, *cases.narrowed))
    formula = general(density if cases.formulas[1:] else cases.formulas[0])
    turns = [a for a in axes if a not in symbols_in(*region.positive) and formula.subs(a, a + 2 * sp.pi) == formula]
    region = region.narrowed([sp.pi + side * axis for axis in turns if formula.has(axis) for side in (1, -1)])
    model = regular_model(formula, fixed, cases.ends, margins_of(moving, "support"), region, known, name or "family")
    return replace(model, density=typed)


def _full(
    splitter: "_Splitter", split: Separated, scope: dict[str, sp.Expr], constants: Any, name: str | None, narrow: bool
) -> Model:
    """If it may `narrow` the domain, that becomes where the total converges."""
    observation, region, axes, variable = splitter.observed(split), splitter.region, splitter.axes, splitter.x
    if narrow:
        converging = region.narrowed(log_total(split, observation, region)[0].margins())
        region = converging if converging.cells else region
    require_normalised(split, observation, region)
    theta = _theta_for(split, axes, {*scope, variable.name})
    standard, seed = _inverted(split, theta, region)
    field = Field(
        [*substitute(region.positive, dict(zip(axes, standard, strict=True))), *_signs(splitter.field, split, theta)]
    )
    psi = field.tidy(substitute([-split.in_parameters], dict(zip(axes, standard, strict=True)))[0])
    if not _is_differentiable(psi, theta):  # as uppergamma is not in its order. It was just seen to be this total
        psi = log_partition(measure_of(observation, {}), theta)
    model = declare(
        psi,
        theta,
        [margin > 0 for margin in region.positive],
        standard=dict(zip(axes, standard, strict=True)),
        constants=constants,
        name=name,
        seed=seed,
    )
    return replace(on_image(model, region, split.coefficients), observation=observation)


def _require_no_fold(split: Separated, region: Region) -> None:
    """Where the natural parameter of one turns back, two values name the same member."""
    (axis, *others), periodic = region.theta, _angles(split, region)
    if (
        not others
        and not periodic
        and {1, -1} <= set(region.signs(Differentiator()(split.coefficients[0], axis)) or ())
    ):
        raise InvalidInput(
            f"the model is not identifiable: the density depends on {axis} only through {split.coefficients[0]}, "
            "which takes some values twice; narrow the domain"
        )


def _is_differentiable(psi: sp.Expr, theta: list[sp.Symbol]) -> bool:
    try:
        return not sp.Tuple(*[Differentiator()(psi, axis) for axis in theta]).has(sp.Derivative)
    except InvalidInput:
        return False


def _implied(cases: Cases, stated: list[sp.Expr]) -> list[sp.Expr]:
    """What the formula takes to be positive: its factors, and whatever is under a root, a power or a logarithm."""
    x, density = cases.x, cases.density if cases.formulas[1:] else cases.formulas[0]
    unmentioned = symbols_in(density) - symbols_in(*stated) - {x}
    field = Field(stated)

    def bases(whole: sp.Expr) -> list[sp.Expr]:
        found = [factor.as_base_exp()[0] for factor in sp.Mul.make_args(whole) if not factor.is_number]
        found = [base.base if base.is_Pow else base for base in found]
        found = [base.args[0] if isinstance(base, sp.Abs) and base.args[0].is_Symbol else base for base in found]
        free = [base for base in found if field.sign(base) >= 0 and not base.has(x) and not base.is_Function]
        return [base for base in free if factors(field, [base])] if whole.as_coeff_Mul()[0] > 0 else []

    values = [value for part in parts(density) if isinstance(part, sp.Piecewise) for value, _ in part.args]
    values += cases.values if cases.formulas[1:] else []
    needed = [base for whole in [*must_be_positive(density), *values] for base in bases(whole)]
    needed += [
        whole for whole in must_be_positive(density) if not whole.has(x) and symbols_in(whole) and not bases(whole)
    ]
    return needed + [base for base in bases(density) if base.has(*unmentioned) and not _shares_a_zero(density, base, x)]


def _shares_a_zero(density: sp.Expr, base: sp.Expr, x: sp.Symbol) -> bool:
    """In t/(exp(t) - 1) neither factor need be positive, since both change sign together."""
    others = [
        f.as_base_exp()[0]
        for f in sp.Mul.make_args(density)
        if not f.has(x) and f.as_base_exp()[0] not in (base, abs(base))
    ]
    for symbol in symbols_in(base):
        with suppress(Unsolved):
            if any(other.subs(symbol, zero) == 0 for zero in roots(Field(), base, symbol) for other in others):
                return True
    return False


class _Splitter:
    def __init__(
        self, density: sp.Expr, observation: Observation, region: Region, trial: dict[sp.Symbol, sp.Expr]
    ) -> None:
        self.observation, self.region, self.trial = observation, region, trial
        self.x, self.axes = observation.x[0], region.theta
        conditions = [part for part in parts(density) if part.is_Relational and self.x not in symbols_in(part)]
        settled = {c: c.func(sign, 0) for c in conditions if (sign := region.sign(c.lhs - c.rhs))}
        (density,) = substitute([density], settled)
        self.cases = Cases(density, self.x, ends_of(observation, trial), bool(observation.integer), trial)
        if observation.angle and self.cases.narrowed:
            raise InvalidInput("the density of an angle must be positive all round; give an interval as its support")
        self.field = Field([*gaps_of(self.x, self.cases.ends), *region.positive])

    def observed(self, split: Separated) -> Observation:
        return replace(
            self.observation,
            statistic=tuple(split.statistic),
            carrier=sp.piecewise_fold(self.field.tidy(sp.exp(split.in_x))),
            conditions=(*self.observation.conditions, *self.cases.narrowed),
        )

    def full_family(self) -> Separated | None:
        """None if the logarithm does not fall into as many terms as there are parameters."""
        try:
            split = self.cases.separated(self.field, self.axes)
        except (Entangled, TooLarge):
            return None
        if len(split.statistic) >= len(self.axes):
            return split if len(split.statistic) == len(self.axes) else None
        terms = ", ".join(str(f * s) for f, s in zip(split.coefficients, split.statistic, strict=True))
        if terms:  # a parameter that only scales the density is a mistake of another kind
            require_normalised(split, self.observed(split), self.region)
        raise InvalidInput(
            f"the model is not identifiable: its {len(self.axes)} parameters cannot be told from the terms that hold "
            f"{self.x} ({terms or 'none'})"
        )


def _theta_for(split: Separated, axes: tuple[sp.Symbol, ...], taken: set[str]) -> list[sp.Symbol]:
    """A parameter that is already natural keeps its name."""
    stem = next(s for s in ("theta", "t", "natural", "canonical_") if not any(name.startswith(s) for name in taken))
    names = [stem] if len(axes) == 1 else [f"{stem}_{k + 1}" for k in range(len(axes))]
    return [value if value in axes else real(name) for name, value in zip(names, split.coefficients, strict=True)]


def _signs(field: Field, split: Separated, theta: list[sp.Symbol]) -> list[sp.Expr]:
    return [sign * t for t, value in zip(theta, split.coefficients, strict=True) if (sign := field.sign(value))]


def _angles(split: Separated, region: Region) -> list[sp.Symbol]:
    """The unbounded parameters that name the same member after a whole turn. They are reported within (−π, π]."""
    natural = sp.Tuple(*split.coefficients)
    return [
        a for a in region.theta if a not in symbols_in(*region.positive) and natural.subs(a, a + 2 * sp.pi) == natural
    ]


def _inverted(split: Separated, theta: list[sp.Symbol], region: Region) -> tuple[list[sp.Expr], list[Any]]:
    """The user's parameters in θ, and a value of θ inside the domain."""
    targets, own = [sp.Dummy(real=True) for _ in theta], Coordinates(region.theta, region.theta)
    turn = region.narrowed([sp.pi + side * axis for axis in _angles(split, region) for side in (1, -1)])
    if (solution := invert(split.coefficients, own, targets, turn, region.positive)) is None:
        natural = ", ".join(map(str, split.coefficients))
        raise NoClosedForm(
            f"the parameters have no one closed form in the natural parameters {natural} on {region}; "
            "narrow the domain, or declare the family by its statistic, carrier and support"
        )
    with working_bits(SAMPLE_BITS):
        seed = [value.mid() for value in region.function(split.coefficients)(*region.samples(1, 3)[0])]
    return substitute(solution, dict(zip(targets, theta, strict=True))), seed
