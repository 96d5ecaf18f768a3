"""Everything that follows from ψ alone, derived on first use."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from itertools import combinations_with_replacement, product
from typing import Any

import sympy as sp
from flint import arb_mat

from derive.declaration.model import Coordinates, Model, read_coordinates
from derive.errors import InvalidInput, NoClosedForm, as_typed, suggestion
from derive.evaluation.balls import Ball, ball_sign, square
from derive.geometry.frame import Frame, NamedFrame, NativeFrame
from derive.geometry.image import range_margins
from derive.geometry.inverse import invert
from derive.geometry.tensors import Tensors
from derive.geometry.wording import Wording
from derive.numerics.domains.region import SAMPLE_BITS, Region
from derive.precision import working_bits
from derive.symbolic.field import Field
from derive.symbolic.matrices import eliminate, eliminate_structured
from derive.symbolic.named_function import named_gradient, unfolded
from derive.symbolic.parser import quote
from derive.symbolic.rational_functions import Ratio, TooLarge
from derive.symbolic.shared_parts import Differentiator, inner, substitute
from derive.symbolic.singularities import must_be_positive
from derive.symbolic.symbols import real

COORDINATE_NAMES = ["theta", "eta", "standard"]
_LONG = 100  # monomials
_PROVED_JACOBIAN = 2  # parameters; with more, a closed-form inverse is the only proof of coordinates


def facts(model: Model, region: Region) -> list[sp.Expr]:
    """What is positive throughout a region: its margins, and whatever ψ takes the logarithm or root of."""
    return [*region.positive, *must_be_positive(model.psi)]


class Geometry:
    native: Frame

    def __init__(self, model: Model) -> None:
        self.model, self.theta, self.size = model, model.theta, len(model.theta)
        self.field = Field(facts(model, model.natural))
        self._differentiate = Differentiator()
        self._derive()
        self._frames: dict[Coordinates, Frame | None] = {self.native.coordinates: self.native}
        self._named_frames: dict[Coordinates, Frame] = {}
        self._orientations: dict[Coordinates, int] = {}

    def _derive(self) -> None:
        model = self.model
        psi = self.field(model.psi)
        eta = [self.field.diff(psi, axis) for axis in self.theta]
        # Multiplied out, the derivatives of a bulky ψ fill pages. They keep its structure instead.
        self.bulky = max(map(len, eta)) > _LONG
        self.eta = tuple(
            self._differentiate(model.psi, axis) if self.bulky else self.field.expression(value)
            for axis, value in zip(self.theta, eta, strict=True)
        )
        self.opaque = self.bulky and self.size == 1  # nothing of such a ψ cancels, and factoring it is slow
        self.native = NativeFrame(model, self.field, self.eta, self._detour, self.opaque)

    def _frame_for(self, coordinates: Coordinates, theta: Sequence[sp.Expr]) -> Frame:
        return Frame(self.model, coordinates, theta, self.field_in(coordinates), self.eta)

    def tensors(self, frame: Frame) -> Tensors:
        return Tensors(frame)

    @cached_property
    def wording(self) -> Wording:
        return Wording(self.model, self.eta, lambda: self.best_frame("standard"))

    @cached_property
    def metric(self) -> sp.ImmutableMatrix:
        if self.bulky:
            return self._symmetric(lambda i, j: self._differentiate(self.eta[i], self.theta[j]))
        return self._symmetric(lambda i, j: self.field.expression(self.native.metric[i][j]))

    @cached_property
    def inverse_metric(self) -> sp.ImmutableMatrix:
        try:
            return self._symmetric(lambda i, j: self.field.expression(self.native.inverse_metric[i][j]))
        except TooLarge:
            return sp.ImmutableMatrix(self._swept[1])

    @cached_property
    def _swept(self) -> tuple[sp.Expr, list[list[sp.Expr]]]:
        return eliminate_structured(self.metric.tolist())

    def _symmetric(self, entry: Callable[[int, int], sp.Expr]) -> sp.ImmutableMatrix:
        upper = cache(entry)
        return sp.ImmutableMatrix(self.size, self.size, lambda i, j: upper(*sorted((i, j))))

    def _detour(self) -> Frame | None:
        """The standard parameters, where θ itself is too bulky to work in."""
        frame = self.find_frame(self.model.standard) if self.bulky else None
        return None if frame is self.native else frame

    @cached_property
    def easiest(self) -> Frame:
        """For results that need not be written in any particular coordinates."""
        return self._detour() or self.native

    @cached_property
    def determinant(self) -> sp.Expr:
        try:
            return self.field.expression(self.native.determinant)
        except TooLarge:
            return self._swept[0]

    @cached_property
    def jeffreys(self) -> sp.Expr:
        return self.field.tidy(sp.Pow(self.determinant, sp.S.Half, evaluate=False))

    def cumulants(self, order: int, frame: Frame) -> dict[tuple[int, ...], sp.Expr]:
        """The distinct derivatives of ψ of one order, by their rising indices."""
        layer: dict[tuple[int, ...], Any] = {(i,): value for i, value in enumerate(frame.eta)}
        for rank in range(2, order + 1):
            indices = combinations_with_replacement(range(self.size), rank)
            layer = {index: frame.d(layer[index[:-1]], index[-1]) for index in indices}
        return {index: frame.field.expression(value) for index, value in layer.items()}

    def tensor(self, order: int, frame: Frame) -> sp.ImmutableDenseNDimArray:
        distinct = self.cumulants(order, frame)
        entries = [distinct[tuple(sorted(index))] for index in product(range(self.size), repeat=order)]
        return sp.ImmutableDenseNDimArray(entries, (self.size,) * order)

    @cached_property
    def dual_potential(self) -> sp.Expr:
        return inner(self.theta, self.eta) - self.model.psi

    @cached_property
    def eta_coordinates(self) -> Coordinates:
        for stem in (*["eta", "mu"], *(f"eta{k}" for k in range(self.size * 3))):
            names = [stem] if self.size == 1 else [f"{stem}_{i + 1}" for i in range(self.size)]
            if not set(names) & set(self.model.scope):
                break
        return Coordinates(tuple(map(real, names)), self.eta)

    @cached_property
    def scope(self) -> dict[str, sp.Expr]:
        return self.eta_coordinates.scope | self.model.scope

    def coordinates(self, choice: Any) -> Coordinates:
        if isinstance(choice, Coordinates):
            return choice
        if isinstance(choice, Mapping):
            chosen = read_coordinates(choice, self.scope, self.theta, "coords")
            self.orientation(chosen)
            return chosen
        if not isinstance(choice, str) or choice not in COORDINATE_NAMES:
            raise InvalidInput(
                f"coordinates are 'theta', 'eta', 'standard' or a mapping of names to expressions, not {quote(choice)}"
                + suggestion(str(choice), COORDINATE_NAMES)
            )
        if choice == "eta":
            self.model.require_full("the mean parameter η")
        return (
            self.eta_coordinates
            if choice == "eta"
            else self.model.standard
            if choice == "standard"
            else self.native.coordinates
        )

    @cached_property
    def samples(self) -> list[list[Ball]]:
        return self.model.domain.samples(24 if self.size < 4 else 8, 3)

    @cached_property
    def _far_samples(self) -> list[list[Ball]]:
        return [] if self.model.summed else self.model.domain.samples(16 if self.size < 4 else 4, 24)

    def orientation(self, coordinates: Coordinates) -> int:
        """The sign of the Jacobian, which must be the same throughout Θ."""
        if coordinates not in self._orientations:
            differentiate = Differentiator()
            entries = [differentiate(value, axis) for value in coordinates.values for axis in self.theta]
            jacobian = self.model.domain.function(entries)
            with working_bits(SAMPLE_BITS):
                signs, far = (
                    {ball_sign(arb_mat(square(jacobian(*point))).det()) for point in points}
                    for points in (self.samples, self._far_samples)
                )
            signs |= far - {0}  # far out, only a proved sign counts
            if self.size <= _PROVED_JACOBIAN and signs in ({1}, {-1}) and coordinates.values != self.eta:
                determinant = entries[0] if self.size == 1 else entries[0] * entries[3] - entries[1] * entries[2]
                signs |= set(self.model.domain.signs(determinant) or ())
            if signs not in ({1}, {-1}):
                names = ", ".join(map(str, coordinates.symbols))
                problem = "vanishes or is not real" if 0 in signs else "changes sign"
                raise InvalidInput(f"({names}) are not coordinates on the domain: their Jacobian {problem}")
            self._orientations[coordinates] = signs.pop()
        return self._orientations[coordinates]

    @cached_property
    def local_field(self) -> Field:
        """Knows the signs that hold in Θ, where `field` knows those of the whole natural domain."""
        return Field(facts(self.model, self.model.domain)) if self.model.restricted else self.field

    def field_in(self, coordinates: Coordinates, positive: Sequence[sp.Expr] = ()) -> Field:
        """A field that proves signs in these coordinates by going back to θ."""
        meaning = coordinates.meaning
        return Field(positive, lambda expression: self.local_field.sign(*substitute(unfolded(expression), meaning)))

    def find_frame(self, coordinates: Coordinates) -> Frame | None:
        if (
            coordinates not in self._frames
            and (self.model.unspecified or self.model.summed)
            and coordinates.values == self.eta
        ):
            return None
        if coordinates not in self._frames:
            self.orientation(coordinates)
            theta = self._invert(coordinates)
            self._frames[coordinates] = self._frame_for(coordinates, theta) if theta else None
        return self._frames[coordinates]

    def frame(self, choice: Any) -> Frame:
        coordinates = self.coordinates(choice)
        if (frame := self.find_frame(coordinates)) is None:
            names = ", ".join(map(str, coordinates.symbols))
            advice = as_typed("Write the result in 'theta' instead.", "Use --coords theta instead.")
            raise NoClosedForm(f"the natural parameter has no closed form in terms of ({names})", advice=advice)
        return frame

    def best_frame(self, *choices: Any) -> Frame:
        """The first of the choices that has a closed form, and θ itself if none does."""
        return next(filter(None, (self.find_frame(self.coordinates(choice)) for choice in choices)), self.native)

    def named(self, frame: Frame) -> Frame:
        """The frame in which results read best."""
        if self._named_eta is None or frame.coordinates.values == self.eta:
            return frame
        if (coordinates := frame.coordinates) not in self._named_frames:
            field = self.field_in(coordinates)
            self._named_frames[coordinates] = NamedFrame(self.model, coordinates, frame.theta, field, self._named_eta)
        return self._named_frames[coordinates]

    @cached_property
    def _named_eta(self) -> list[sp.Expr] | None:
        return None if self.model.unspecified else named_gradient(self.model.psi, self.theta)

    def volume(self, frame: Frame) -> Ratio:
        """|∂θ/∂u|, in the frame's symbols u."""
        determinant = eliminate(frame.jacobian(list(map(frame.field, frame.theta))), invert=False)[0]
        return determinant * self.orientation(frame.coordinates)

    def image(self, frame: Frame, region: Region) -> tuple[list[sp.Expr], list[sp.Expr]]:
        """What is positive where the frame's symbols name a point of the region: its margins, and their ranges'."""
        values = frame.coordinates.meaning.items()
        margins, ranges = list(map(frame.express, region.positive)), list(must_be_positive(sp.Tuple(*frame.theta)))
        ranges += [sign * symbol for symbol, value in values if (sign := self.field.sign(value))]
        return margins, [*ranges, *range_margins(frame, [*margins, *ranges])]

    def between(self, source: Coordinates, target: Coordinates) -> list[sp.Expr]:
        """The target coordinates in terms of the source's symbols."""
        if source.values == self.eta and target.values != self.theta and (frame := self.find_frame(target)):
            # η is usually a plain function of the standard parameters, and far easier to invert there than in θ.
            eta = [frame.field.expression(component) for component in frame.eta]
            if solution := self._solve(source, eta, target):
                return solution
        return [self.frame(source).express(value) for value in target.values]

    def _invert(self, coordinates: Coordinates) -> list[sp.Expr] | None:
        if coordinates == self.model.standard or (detour := self._detour()) is None:
            return self._solve(coordinates, coordinates.values, self.native.coordinates)
        solution = self._solve(coordinates, list(map(detour.express, coordinates.values)), detour.coordinates)
        return solution and substitute(detour.theta, dict(zip(detour.symbols, solution, strict=True)))

    def _solve(self, coordinates: Coordinates, values: Sequence[sp.Expr], unknown: Coordinates) -> list[sp.Expr] | None:
        """The unknown coordinates in terms of others, whose `values` are written in the unknown ones."""
        targets = [sp.Dummy(symbol.name, real=True) for symbol in coordinates.symbols]
        signs = [self.local_field.sign(value) for value in coordinates.values]
        positive = [sign * target for sign, target in zip(signs, targets, strict=True) if sign]
        positive += self.model.domain.positive if unknown.symbols == self.theta else ()
        if (solution := invert(values, unknown, targets, self.model.domain, positive)) is None:
            return None
        return substitute(solution, dict(zip(targets, coordinates.symbols, strict=True)))
