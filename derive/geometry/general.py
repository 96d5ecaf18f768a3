"""The geometry of any regular model, from the joint cumulants of the derivatives of its log-density."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product
from typing import TypeAlias

import sympy as sp

from derive.declaration.model import Coordinates, Model
from derive.geometry.frame import Frame
from derive.geometry.geometry import Geometry
from derive.geometry.tensors import Tensors
from derive.symbolic.averages import Average, Index
from derive.symbolic.field import Field
from derive.symbolic.matrices import Matrix, eliminate
from derive.symbolic.rational_functions import Ratio
from derive.symbolic.shared_parts import holds, tree_size

Cumulants: TypeAlias = Callable[..., sp.Expr]  # κ(ℓ_α, ℓ_β, …) for one observation, from the multi-indices
_SHORT = 70  # leaves; with a longer entry, the inverse of a matrix of three rows fills pages


class GeneralFrame(Frame):
    """It has no η. To raise an index, it stands in with the variables whose gradient is g."""

    def __init__(
        self, model: Model, coordinates: Coordinates, theta: Sequence[sp.Expr], field: Field, cumulant: Cumulants
    ) -> None:
        super().__init__(model, coordinates, theta, field, ())
        self._cumulant = cumulant

    def cumulant(self, *indices: Index) -> Ratio:
        return self.lift(self._cumulant(*indices))

    @cached_property
    def metric(self) -> Matrix:
        axes = range(len(self.symbols))
        return [[self.cumulant((i,), (j,)) for j in axes] for i in axes]

    @cached_property
    def inverse_metric(self) -> Matrix:
        return eliminate(self.metric, invert=True)[1]

    @cached_property
    def eta_rates(self) -> Matrix:
        zero = self.field.number(0)
        return [
            [
                sum((rate * entry for rate, entry in zip(row, column, strict=True) if rate), zero)
                for column in self.inverse_metric
            ]
            for row in self.theta_rates
        ]

    def _determinant(self) -> Ratio:
        return eliminate(self.metric, invert=False)[0]


class GeneralTensors(Tensors):
    frame: GeneralFrame

    def _pulled_back(self, *axes: int) -> Ratio:
        rows = [[(i, rate) for i, rate in enumerate(self._slopes(False, a)) if rate] for a in axes]
        return sum(
            (
                sp.prod([rate for _, rate in chosen], self.frame.cumulant(*((i,) for i, _ in chosen)))
                for chosen in product(*rows)
            ),
            self.frame.field.number(0),
        )

    information = skewness = _pulled_back  # type: ignore[assignment]


class GeneralGeometry(Geometry):
    def __init__(self, model: Model, cumulant: Cumulants) -> None:
        self.cumulant = cumulant
        super().__init__(model)

    def _derive(self) -> None:
        self.eta, self.bulky, self.opaque = (), False, False
        self.native = GeneralFrame(
            self.model, Coordinates(self.theta, self.theta), self.theta, self.field, self.cumulant
        )

    def _frame_for(self, coordinates: Coordinates, theta: Sequence[sp.Expr]) -> Frame:
        return GeneralFrame(self.model, coordinates, theta, self.field_in(coordinates), self.cumulant)

    def tensors(self, frame: Frame) -> Tensors:
        return GeneralTensors(frame)

    @cached_property
    def metric(self) -> sp.ImmutableMatrix:
        return self._symmetric(lambda i, j: self.cumulant((i,), (j,)))

    @cached_property
    def cancels(self) -> bool:
        """Whether formulas gain by cancelling. Named expectations never do, and long entries fill pages."""
        if self.size == 1:
            return True
        return not holds(Average, *self.metric) and (self.size == 2 or max(map(tree_size, self.metric)) <= _SHORT)

    @cached_property
    def inverse_metric(self) -> sp.ImmutableMatrix:
        return super().inverse_metric if self.cancels else sp.ImmutableMatrix(self._swept[1])

    @cached_property
    def determinant(self) -> sp.Expr:
        return super().determinant if self.cancels or self.size == 2 else self._swept[0]

    @cached_property
    def eta_coordinates(self) -> Coordinates:
        return Coordinates((), ())

    def named(self, frame: Frame) -> Frame:
        return frame
