"""From a sum or an integral to a measure, and where in θ it converges."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import sympy as sp
from flint import arb

from derive.algebra.cumulants import Cumulant, Measure, Order
from derive.algebra.dag import parts, substitute, symbols_in
from derive.algebra.field import Field
from derive.algebra.separation import Entangled, logarithm, separate
from derive.algebra.symbols import real
from derive.declaration.observation import Observation
from derive.declaration.region import margins_of
from derive.errors import InvalidInput
from derive.numerics.balls import ONE, ZERO, ball_sign, finite, to_rational
from derive.numerics.decomposition import decompose
from derive.numerics.interval import Interval
from derive.numerics.lambdify import ball, lambdify
from derive.precision import working_bits

Ends = tuple[sp.Expr | None, sp.Expr | None]
_FEW_POINTS = 12


def ends_of(observation: Observation, trial: dict[sp.Symbol, sp.Expr]) -> Ends:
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


def gaps_of(x: sp.Symbol, ends: Ends) -> list[sp.Expr]:
    return [side * (x - end) for end, side in zip(ends, (1, -1), strict=True) if end is not None]


def few_points(ends: Ends, discrete: bool) -> list[sp.Expr]:
    """The whole support, if it is so small that different functions may agree on it."""
    low, high = ends
    if not discrete or low is None or high is None or symbols_in(low, high) or high - low > _FEW_POINTS:
        return []
    return [low + k for k in range(high - low + 1)]


def log_partition(measure: Measure, theta: Sequence[sp.Expr]) -> Cumulant:
    if extra := symbols_in(
        measure.log_carrier, *measure.statistic, *gaps_of(measure.x, (measure.low, measure.high))
    ) - {measure.x}:
        raise InvalidInput(f"{extra.pop()} is symbolic; a sum or integral without a closed form needs a value for it")
    if measure.discrete and measure.low is not None:
        with working_bits(256):
            for k in (measure.low + j for j in range(4) if measure.high is None or measure.low + j <= measure.high):
                if not finite(lambdify([measure.x], [measure.log_carrier, *measure.statistic])(ball(k))):
                    raise InvalidInput(
                        f"every term of the sum must be positive and finite, but that for {measure.x} = {k} is not"
                    )
    margins = tuple(margin for side in (-1, 1) if (margin := _margin(measure, side)))
    return Cumulant(Order(replace(measure, margins=margins), ()), *theta)


def _margin(measure: Measure, side: int) -> tuple[sp.Expr, ...] | None:
    """At one end of the support, the fastest growing of the carrier and the statistics must pull the terms down."""
    end = measure.high if side > 0 else measure.low
    if end is not None and measure.discrete:
        return None
    function = lambdify([measure.x], [measure.log_carrier, *measure.statistic])
    for distance in (256, 32, 6):
        with working_bits(4096):
            low, high = (None if e is None else ball(e) for e in (measure.low, measure.high))
            chart = Interval(low, high, (ZERO, ONE))
            places = [chart.place(arb(side * distance * share)) for share in (0.25, 0.5, 1)]
            rows = [[first + slope.log(), *rest] for point, slope in places for first, *rest in [function(point)]]
            if not all(map(finite, rows)):
                continue
            early, late = ([b - a for a, b in zip(rows[k], rows[k + 1], strict=True)] for k in (0, 1))
            growing = [k for k in range(len(late)) if abs(late[k]) > 1 and abs(late[k]) > 0.9 * abs(early[k])]
            speed = {k: abs(late[k] / early[k]) for k in growing}
            leaders = [k for k in growing if not any(speed[j] > 1.2 * speed[k] for j in growing)]
            if leaders in ([], [0]):
                if not leaders or late[0] > 0:
                    raise InvalidInput(
                        f"the {'sum' if measure.discrete else 'integral'} diverges for every value of theta"
                    )
                return None
            unit = abs(late[leaders[-1]])
            ratios = [(-late[k] / unit if k in leaders else ZERO) for k in range(len(late))]
            simple = [to_rational(ratio).limit_denominator(10**4) for ratio in ratios]
            if any(
                ball_sign(abs(ratio - ball(guess)) - 1e-12) > 0 for ratio, guess in zip(ratios, simple, strict=True)
            ):
                break
            return tuple(simple)
    return None  # left to the checks on samples, which ask for natural_domain if they fail


def name_cumulants(psi: sp.Expr, theta: Collection[sp.Symbol]) -> sp.Expr:
    """ψ with each sum or integral written as the exponential of a cumulant function."""
    totals = {part: _as_exponential(part, theta) for part in parts(psi) if isinstance(part, sp.Sum | sp.Integral)}
    return Field().tidy(substitute([psi], totals)[0]) if totals else psi


def _as_exponential(total: sp.Sum | sp.Integral, theta: Collection[sp.Symbol]) -> sp.Expr:
    if len(total.limits) != 1 or len(total.limits[0]) != 3 or total.function.has(sp.Sum, sp.Integral):
        raise InvalidInput("psi may hold sums and integrals over one variable each, with both limits given")
    (bound, low, high), discrete = total.limits[0], isinstance(total, sp.Sum)
    if low.has(*theta) or high.has(*theta):
        raise InvalidInput("the limits of a sum or integral in psi must not depend on theta")
    if discrete and not all(end.is_infinite or end.is_integer or end.free_symbols for end in (low, high)):
        raise InvalidInput("the limits of a sum must be whole numbers")
    if (low < high) == sp.false:
        raise InvalidInput(f"the limits {low} and {high} of the sum or integral must rise")
    x, ends = real(bound.name), (None if low.is_infinite else low, None if high.is_infinite else high)
    term = total.function.xreplace({bound: x})
    try:
        split = separate(Field(gaps_of(x, ends)), logarithm(term, x, theta), x, theta)
    except Entangled as error:
        raise InvalidInput(f"in psi, {error.term} is not a function of {x} times a function of theta") from None
    if not split.statistic:
        raise InvalidInput(f"in psi, the terms of {total} do not couple {x} to theta")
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
    carrier = Field(gaps_of(measure.x, (measure.low, measure.high))).tidy(sp.exp(measure.log_carrier))
    return Observation((measure.x,), measure.statistic, carrier, conditions, (measure.x,) * measure.discrete)
