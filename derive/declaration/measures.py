"""From a sum or an integral to a measure, and where in θ it converges."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import sympy as sp

from derive.declaration.cases import Cases
from derive.declaration.observation import Observation
from derive.errors import InvalidInput, PrecisionNotReached, option
from derive.evaluation.balls import finite
from derive.evaluation.on_balls import ball, lambdify
from derive.numerics.cells import Bounds
from derive.numerics.domains.decomposition import decompose
from derive.numerics.domains.region import margins_of, trial_values
from derive.numerics.sums.blocks import ray_to
from derive.numerics.sums.runs import field_on, gaps_of, smooth_parts
from derive.numerics.sums.summation import CumulantSum
from derive.numerics.tails.rays import Ray
from derive.numerics.tails.transseries import Transseries, Undecided
from derive.precision import working_bits
from derive.symbolic.cumulant_function import Cumulant, Measure, Order
from derive.symbolic.field import Field
from derive.symbolic.separation import Entangled, logarithm
from derive.symbolic.shared_parts import parts, substitute, symbols_in
from derive.symbolic.symbols import real


class NoCumulant(InvalidInput):
    """A sum or an integral is well formed, but is not that of an exponential family."""


def ends_of(observation: Observation, trial: dict[sp.Symbol, sp.Expr]) -> Bounds:
    """The support of a scalar observation, as one interval or one run of integers."""
    if len(observation.x) != 1:
        raise InvalidInput("summing or integrating over the support needs a scalar observation; give psi instead")
    if observation.angle:
        return -sp.pi, sp.pi
    (x,), bounds = observation.x, [c for c in observation.conditions if c.is_Relational and c.rel_op != "=="]
    cells = decompose([x], margins_of(bounds, "support"), (), trial)
    if len(cells) != 1 or len(bounds) != len(observation.conditions):
        raise InvalidInput(
            f"the support must be one interval or one run of integers, not {sp.And(*observation.conditions)}"
        )
    low, high = cells[0].bounds[0]
    if not observation.integer:
        return low, high

    def whole(end: sp.Expr | None, inwards: int) -> sp.Expr | None:
        if end is None:
            return None
        nearest = end if end.free_symbols else inwards * sp.ceiling(inwards * end)
        return nearest + inwards * any(c.xreplace({x: nearest}) == sp.false for c in bounds)

    return whole(low, 1), whole(high, -1)


def whole_trial(constants: Sequence[sp.Symbol], discrete: bool = True) -> dict[sp.Symbol, sp.Expr]:
    """Whole numbers stand in for the constants of a sum, since they may be its limits."""
    return {symbol: sp.ceiling(value) if discrete else value for symbol, value in trial_values(constants).items()}


def measure_of(observation: Observation, trial: dict[sp.Symbol, sp.Expr]) -> Measure:
    if observation.carrier is None:
        raise InvalidInput(
            f"without psi, a family needs its statistic, carrier and support; write {option('carrier', '1')} for none"
        )
    (x,), ends = observation.x[:1], ends_of(observation, trial)
    log_carrier = field_on(x, ends).tidy(logarithm(observation.carrier, x, ()))
    return Measure(x, observation.statistic, log_carrier, *ends, bool(observation.integer))


def with_values(measure: Measure, values: dict[sp.Symbol, sp.Expr]) -> Measure:
    log_carrier, *statistic = substitute([measure.log_carrier, *measure.statistic], values)
    low, high = (None if end is None else end.xreplace(values) for end in (measure.low, measure.high))
    return Measure(measure.x, tuple(statistic), log_carrier, low, high, measure.discrete)


def log_partition(measure: Measure, theta: Sequence[sp.Expr]) -> Cumulant:
    if extra := symbols_in(
        measure.log_carrier, *measure.statistic, *gaps_of(measure.x, (measure.low, measure.high))
    ) - {measure.x}:
        raise InvalidInput(f"{extra.pop()} is symbolic; a sum or integral without a closed form needs a value for it")
    kind, x = "sum" if measure.discrete else "integral", measure.x
    if measure.discrete and measure.low is not None:
        with working_bits(256):
            for k in (measure.low + j for j in range(4) if measure.high is None or measure.low + j <= measure.high):
                if not finite(lambdify([x], [measure.log_carrier, *measure.statistic])(ball(k))):
                    raise InvalidInput(
                        f"every term of the sum must be positive and finite, but that for {x} = {k} is not"
                    )
    if any(part.log_carrier.has(sp.zoo, sp.nan) for part in smooth_parts(measure)):
        raise InvalidInput(f"the carrier must be positive on all of the support of {x}; narrow the support")
    rays = (ray for part in smooth_parts(measure) for side in (-1, 1) if (ray := ray_to(part, side)))
    margins = dict.fromkeys(filter(None, (_margin(ray, kind) for ray in rays)))
    return CumulantSum(Order(replace(measure, margins=tuple(margins)), ()), *theta)


def _margin(ray: Ray, kind: str) -> tuple[sp.Expr, ...]:
    """At an open end, the fastest growing of the carrier and the statistics must pull the terms down."""
    axes = range(len(ray.terms))

    def leading(combined: Callable[..., Transseries]) -> list[sp.Expr]:
        columns = [combined([sp.Integer(j == k) for j in axes], integral=not k) for k in axes]
        top = max(column.balls[0][0] for column in columns if column)
        leaders = [column if column and column.balls[0][0] is top else None for column in columns]
        if sum(leader is not None for leader in leaders) == 1:  # its sign is enough, though it may oscillate
            return [sp.Integer(-leader.sign if leader else 0) for leader in leaders]
        if not all(leader.terms for leader in leaders if leader):
            raise Undecided
        scale, unit = top.scale, next(leader for leader in reversed(leaders) if leader)
        size = (unit.terms[0][1] * -unit.sign) ** -1
        return [scale.written(leader.terms[0][1] * size) if leader else sp.S.Zero for leader in leaders]

    if (margin := ray.exactly(leading)) is None:
        raise PrecisionNotReached(
            f"cannot tell where the {kind} converges: its terms have no known asymptotic series as {ray.where}"
        )
    if not any(margin[1:]) and margin[0] < 0:
        raise InvalidInput(f"the {kind} diverges for every value of theta, as {ray.where}")
    return tuple(margin) if any(margin[1:]) else ()


def with_cumulants(expression: sp.Expr, theta: Collection[sp.Symbol]) -> sp.Expr:
    """With each sum or integral written as the exponential of a cumulant function."""
    totals = {
        part: _as_exponential(part, theta) for part in parts(expression) if isinstance(part, sp.Sum | sp.Integral)
    }
    return substitute([expression], totals)[0]


def name_cumulants(psi: sp.Expr, theta: Collection[sp.Symbol]) -> sp.Expr:
    return Field().tidy(with_cumulants(psi, theta)) if psi.has(sp.Sum, sp.Integral) else psi


def _as_exponential(total: sp.Sum | sp.Integral, theta: Collection[sp.Symbol]) -> sp.Expr:
    if len(total.limits) != 1 or len(total.limits[0]) != 3 or total.function.has(sp.Sum, sp.Integral):
        raise InvalidInput("each sum or integral must be over one variable, with both limits given")
    (bound, low, high), discrete = total.limits[0], isinstance(total, sp.Sum)
    if low.has(*theta) or high.has(*theta):
        raise NoCumulant("the limits of a sum or integral must not depend on the parameters")
    if discrete and not all(end.is_infinite or end.is_integer or end.free_symbols for end in (low, high)):
        raise InvalidInput("the limits of a sum must be whole numbers")
    if (low < high) == sp.false:
        raise InvalidInput(f"the limits {low} and {high} of the sum or integral must rise")
    x, ends = real(bound.name), (None if low.is_infinite else low, None if high.is_infinite else high)
    term = total.function.xreplace({bound: x})
    cases = Cases(term, x, ends, discrete, whole_trial(sorted(symbols_in(term, low, high) - {x, *theta}, key=str)))
    try:
        split = cases.separated(field_on(x, ends := cases.ends), theta)
    except Entangled as error:
        raise NoCumulant(f"{error.term} is not a function of {x} times a function of the parameters") from None
    if not split.statistic:
        raise InvalidInput(f"the terms of {total} do not couple {x} to the parameters")
    pairs = sorted(
        zip(split.coefficients, split.statistic, strict=True), key=lambda pair: [not pair[0].has(t) for t in theta]
    )
    scales = [coefficient.as_coeff_Mul()[0] for coefficient, _ in pairs]  # so that θ = ν, not -ν, indexes κ
    measure = Measure(x, tuple(s * c for (_, s), c in zip(pairs, scales, strict=True)), split.in_x, *ends, discrete)
    return sp.exp(
        log_partition(measure, [f / c for (f, _), c in zip(pairs, scales, strict=True)]) + split.in_parameters
    )


def observation_of(psi: sp.Expr, theta: Sequence[sp.Symbol]) -> Observation | None:
    """The observation that ψ itself describes, if it is exactly the cumulant function of a measure."""
    if not isinstance(psi, Cumulant) or psi.args[1:] != tuple(theta):
        return None
    measure = psi.args[0].measure
    conditions = tuple(gap >= 0 for gap in gaps_of(measure.x, (measure.low, measure.high)))
    carrier = field_on(measure.x, (measure.low, measure.high)).tidy(sp.exp(measure.log_carrier))
    return Observation((measure.x,), measure.statistic, carrier, conditions, (measure.x,) * measure.discrete)
