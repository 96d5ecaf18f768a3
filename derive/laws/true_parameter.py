"""The true parameter, and the losses of an estimate against it."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import sympy as sp

from derive import limits
from derive.declaration.model import Coordinates, GivenDensity
from derive.errors import InvalidInput
from derive.evaluation.balls import Vector, finite, to_rational
from derive.evaluation.on_balls import across_holes, ball, lambdify
from derive.geometry.frame import Frame
from derive.geometry.geometry import COORDINATE_NAMES, Geometry
from derive.laws.angles import angles_in, nearest_branch
from derive.models.forms import likelihood_of
from derive.models.likelihood import Likelihood, magnitude
from derive.precision import working_bits
from derive.symbolic.arguments import entries_of, parse_number, parse_numbers
from derive.symbolic.shared_parts import inner, substitute

BITS = 320


@dataclass(frozen=True)
class TrueParameter:
    given: dict[str, float]
    theta: tuple[sp.Expr, ...]
    exact: tuple[sp.Expr, ...] = ()  # θ unrounded, where it has a closed form: a truth may lie just on a threshold

    def of(self, geometry: Geometry, functions: Sequence[sp.Expr]) -> list[sp.Expr]:
        """Functions of θ here, as fractions far finer than a double."""
        with working_bits(BITS):
            values = across_holes(lambdify(geometry.theta, functions))(*[ball(x).mid() for x in self.theta])
        if not finite(values):
            raise InvalidInput(f"a quantity to compare is not finite at {self}")
        return _fractions(values)

    def log_density(self, geometry: Geometry, normalised: bool = True) -> sp.Expr:
        """Of one observation. Unless it is `normalised`, ψ is left out."""
        observation, psi = geometry.model.observation, geometry.model.psi
        if isinstance(form := geometry.model.form, GivenDensity):
            return substitute(likelihood_of(geometry.model).terms, self.values(geometry))[0]
        assert observation is not None and observation.carrier is not None and form is None
        exponent = inner(self.theta, observation.statistic) - (self.of(geometry, [psi])[0] if normalised else 0)
        return sp.log(observation.carrier, evaluate=False) + exponent

    def values(self, geometry: Geometry) -> dict[sp.Symbol, sp.Expr]:
        return dict(zip(geometry.theta, self.theta, strict=True))

    def losses(self, likelihood: Likelihood, of: Coordinates) -> tuple[sp.Expr, ...]:
        """In the estimate's θ: its error in each coordinate, then D(truth ‖ estimate)."""
        geometry = likelihood.geometry
        return *self.errors(geometry, of), likelihood.divergence(partial(self.of, geometry), list)

    def errors(self, geometry: Geometry, of: Coordinates) -> list[sp.Expr]:
        """With each angle on the branch that is nearest to its true value."""
        values = list(of.values)
        if angles := angles_in(values):
            branches = map(nearest_branch, angles, self.of(geometry, angles))
            values = substitute(values, dict(zip(angles, branches, strict=True)))
        return [u - true for u, true in zip(values, self.of(geometry, of.values), strict=True)]

    def __str__(self) -> str:
        return ", ".join(f"{name} = {value:.10g}" for name, value in self.given.items())


def _fractions(values: Vector) -> list[sp.Expr]:
    with working_bits(128):
        return [sp.S.Zero if value.contains(0) else to_rational(+value.mid()) for value in values]


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _require_few(count: int) -> None:
    if count > limits.CASES:
        raise InvalidInput(f"there are {count} truths, past the limit of {limits.CASES}")


def read_truths(likelihood: Likelihood, source: Any) -> list[TrueParameter]:
    """Standard parameters in order, or a mapping by name, whose values may be lists; or a list of either."""
    geometry = likelihood.geometry
    if isinstance(source, Mapping):
        choices = [geometry.coordinates(name) for name in reversed(COORDINATE_NAMES) if name != "eta" or geometry.eta]
        given = {str(name): parse_numbers(values, str(name)) for name, values in source.items()}
        if (coordinates := next((c for c in choices if c.scope.keys() == given.keys()), None)) is None:
            raise InvalidInput(f"truth must give {', '.join(choices[0].scope)}, not {', '.join(given) or 'nothing'}")
        _require_few(math.prod(map(len, given.values())))
        return [
            _truth(likelihood, coordinates, values) for values in product(*(given[name] for name in coordinates.scope))
        ]
    entries = list(entries_of(source)) if _is_list(source) else [source]
    _require_few(len(entries))
    if any(map(_is_list, entries)):
        return [truth for entry in entries for truth in read_truths(likelihood, entry)]
    values, standard = parse_numbers(entries if _is_list(source) else source, "truth"), geometry.model.standard
    if geometry.size > 1 and len(values) != geometry.size:
        raise InvalidInput(f"truth must give {', '.join(standard.scope)}, but has {len(values)} numbers")
    return [_truth(likelihood, standard, values[k : k + geometry.size]) for k in range(0, len(values), geometry.size)]


def _truth(likelihood: Likelihood, coordinates: Coordinates, values: Sequence[sp.Expr]) -> TrueParameter:
    geometry = likelihood.geometry
    given = {name: float(parse_number(value, name)) for name, value in zip(coordinates.scope, values, strict=True)}
    for (name, rounded), value in zip(given.items(), values, strict=True):
        if value != 0 and not sys.float_info.min <= abs(rounded) < math.inf:
            raise InvalidInput(f"the true {name} is beyond the range of double precision")
    outside = InvalidInput(f"the truth {TrueParameter(given, ())} is not inside the family's natural domain")
    with working_bits(BITS):
        if coordinates.values == geometry.eta:
            if (located := likelihood.locate(values, magnitude(*values))).place.name != "INTERIOR":
                raise outside
            solved = likelihood.refine(values, located.theta, BITS)
            return TrueParameter(given, tuple(_fractions(solved)), _exact(geometry.find_frame(coordinates), values))
        frame = geometry.frame(coordinates)
        theta = lambdify(frame.symbols, frame.theta)(*map(ball, values))
        if not finite(theta) or geometry.model.natural.side(theta) <= 0:
            raise outside
    truth = TrueParameter(given, tuple(_fractions(theta)), _exact(frame, values))
    with working_bits(BITS):  # as fractions, since sympy cannot tell how near a fraction is to π
        wanted = _fractions([ball(value) for value in values])
    returned = truth.of(geometry, coordinates.values)
    for name, formula, value, back in zip(given, coordinates.values, wanted, returned, strict=True):
        # -π and π are one angle.
        gaps = [back - value, *[back + value] * (isinstance(formula, sp.atan2) and abs(float(value)) == math.pi)]
        if min(map(abs, gaps)) > 1e-20 * abs(value) + 1e-30:
            raise InvalidInput(f"the truth {truth} is outside the parameters' range, where {name} is {float(back):.6g}")
    return truth


def _exact(frame: Frame | None, values: Sequence[sp.Expr]) -> tuple[sp.Expr, ...]:
    theta = substitute(frame.theta, dict(zip(frame.symbols, values, strict=True))) if frame else []
    return () if sp.Tuple(*theta).has(sp.nan, sp.zoo) else tuple(theta)


def typical_truths(geometry: Geometry) -> list[dict[str, float]]:
    """Round values across Θ for one parameter, and one point in the middle for several."""
    domain, standard = geometry.model.domain, geometry.model.standard
    named = standard if geometry.find_frame(standard) else geometry.native.coordinates
    spots = [[y] for y in (-1.8, -1.1, -0.4, 0.3, 1.0, 1.7)] if geometry.size == 1 else [[0.5] * geometry.size]
    with working_bits(128):
        points = [domain.function(named.values)(*domain.place(domain.cells[0], y)) for y in spots]
    for digits in range(2, 18):  # as few as keep the points apart and inside Θ
        found = sorted({tuple(float(f"{float(value):.{digits}g}") for value in point) for point in points})
        if len(found) == len(points) and all(_is_inside(geometry.frame(named), values) for values in found):
            break
    return [dict(zip(named.scope, values, strict=True)) for values in found]


def _is_inside(frame: Frame, values: Sequence[float]) -> bool:
    with working_bits(BITS):
        theta = lambdify(frame.symbols, frame.theta)(*map(ball, parse_numbers(values, "truth")))
        return finite(theta) and frame.model.domain.side(theta) > 0
