"""The limits of functions of θ as the mean approaches the boundary of its support."""

from collections.abc import Callable, Sequence

import sympy as sp

from derive.errors import DoesNotExist, PrecisionNotReached
from derive.evaluation.balls import INFINITY, ZERO, Ball, Vector, ball_sign, widen
from derive.evaluation.on_balls import ball
from derive.inference.sample import Sample
from derive.models.likelihood import Likelihood, magnitude
from derive.numerics.domains.decomposition import decompose
from derive.numerics.tails.rays import Course, Growth, Ray, growth_at_stations
from derive.precision import bits_for, working_bits
from derive.symbolic.shared_parts import substitute

ValuesAt = Callable[[Sample], Callable[[Sequence[sp.Expr], float], Vector]]  # at the member with an interior mean


def limits_at(sample: Sample, functions: Sequence[sp.Expr], digits: float, values_at: ValuesAt) -> Vector:
    first: Vector
    second: Vector
    with working_bits(bits_for(digits) + 32):
        if (exact := exact_limits(sample, functions)) is not None:
            first, second = ([ball(limit) for limit in limits] for limits in (exact[0], exact[-1]))
        else:
            first, second = (
                _measured(sample, anchor, functions, digits, values_at) for anchor in _anchors(sample.likelihood)
            )
    for function, a, b in zip(functions, first, second, strict=True):
        if a.is_nan() or b.is_nan():
            raise PrecisionNotReached(f"cannot tell the limit of {function} at the boundary mean {sample}", 0)
        if not (a == b or a.overlaps(b)):
            raise DoesNotExist(f"the mean {sample} lies on the boundary, where {function} has no limit")
    return first


def exact_limits(sample: Sample, functions: Sequence[sp.Expr]) -> list[list[sp.Expr]] | None:
    """Along each way of approach: the one way in one dimension, or two segments if θ has a closed form in η."""
    likelihood, geometry, gap = sample.likelihood, sample.likelihood.geometry, sp.Dummy(positive=True)
    if geometry.size == 1:
        rays = [Ray(geometry.model.natural.cells[0], Course((side,), (0,)), geometry.eta) for side in (-1, 1)]
        ways = [(ray, functions) for ray in rays if ray.judging(geometry.eta[0] - sample.mean[0]).limit() == 0]
    elif frame := geometry.find_frame(geometry.eta_coordinates):
        ray, ways = Ray(decompose([gap], [gap])[0], Course((-1,), (0,)), []), []
        for anchor in _anchors(likelihood):
            eta = {symbol: x + gap * (a - x) for symbol, x, a in zip(frame.symbols, sample.mean, anchor, strict=True)}
            ways.append((ray, substitute(map(frame.rewrite, functions), eta)))
    else:
        return None
    found = [[ray.judging(term).limit() for term in terms] for ray, terms in ways]
    return found if found and not any(None in limits for limits in found) else None


def _measured(
    sample: Sample, anchor: Sequence[sp.Expr], functions: Sequence[sp.Expr], digits: float, values_at: ValuesAt
) -> Vector:
    exponent, rows = int(digits + magnitude(*sample.mean, *functions)) // 2 + 5, []
    for power in (1, 2, 4, 8):
        gap = sp.Rational(1, 10 ** (power * exponent // 2))
        mean = tuple(x + gap * (a - x) for x, a in zip(sample.mean, anchor, strict=True))
        rows.append(values_at(Sample(sample.likelihood, sample.n, mean))(functions, 8 * exponent))
    with working_bits(bits_for(8 * exponent)):
        return [_limit(column) for column in zip(*rows, strict=True)]


def _limit(values: Vector) -> Ball:
    """Of values at distances ε, ε², ε⁴ and ε⁸."""
    if values[-1].contains(0) or (growth := growth_at_stations([abs(v).log() for v in values])) is Growth.FALLS:
        return ZERO
    if growth is Growth.RISES:
        return INFINITY * ball_sign(values[-1])
    return widen(values[-1], 4 * (values[-1] - values[-2])) if growth is Growth.LEVEL else Ball.nan()


def _anchors(likelihood: Likelihood) -> list[list[sp.Expr]]:
    """Two interior means, from which to approach the boundary."""
    natural = likelihood.geometry.model.natural
    eta, size = natural.function(likelihood.geometry.eta), likelihood.geometry.size
    with working_bits(128):
        points = [natural.place(natural.cells[0], [side * (0.3 + 0.4 * k) for k in range(size)]) for side in (1, -1)]
        return [[sp.Rational(repr(float(value))) for value in eta(*point)] for point in points]
