"""The geometry of a family, written in one system of coordinates."""

from collections.abc import Callable, Sequence
from functools import cached_property

import sympy as sp

from derive.declaration.model import Coordinates, Model
from derive.symbolic.field import Field
from derive.symbolic.matrices import Matrix, eliminate
from derive.symbolic.named_function import unfolded
from derive.symbolic.rational_functions import MAX_TERM_PAIRS, Ratio, TooLarge
from derive.symbolic.shared_parts import substitute


class Frame:
    """Indices always refer to θ; only the symbols in which things are written change."""

    def __init__(
        self, model: Model, coordinates: Coordinates, theta: Sequence[sp.Expr], field: Field, eta: Sequence[sp.Expr]
    ):
        """`theta` is θ in these coordinates, and `eta` is η in θ."""
        self.model, self.coordinates, self.symbols, self.field = model, coordinates, coordinates.symbols, field
        self.theta = tuple(map(field.tidy, theta))
        self._eta = eta
        self.too_large = False  # to invert g with cancelling

    def rewrite(self, expression: sp.Expr) -> sp.Expr:
        """An expression in θ, in these coordinates, unsimplified."""
        return substitute([expression], self._meaning)[0]

    @cached_property
    def _meaning(self) -> dict[sp.Expr, sp.Expr]:
        """An angle is known by its name, since no algebra would cancel atan2(κ sin μ, κ cos μ)."""
        named = {value: symbol for symbol, value in self.coordinates.meaning.items() if isinstance(value, sp.atan2)}
        return named | dict(zip(self.model.theta, self.theta, strict=True))

    def lift(self, expression: sp.Expr) -> Ratio:
        return self.field(self.rewrite(expression))

    def express(self, expression: sp.Expr) -> sp.Expr:
        return self.field.tidy(self.rewrite(expression))

    def in_theta(self, expressions: Sequence[sp.Expr]) -> list[sp.Expr]:
        """The reverse of `rewrite`."""
        return substitute(expressions, self.coordinates.meaning)

    def jacobian(self, values: Sequence[Ratio]) -> Matrix:
        return [[self.field.diff(value, symbol) for symbol in self.symbols] for value in values]

    @cached_property
    def eta(self) -> list[Ratio]:
        if self.coordinates.values == tuple(self._eta):
            return [self.field(symbol) for symbol in self.symbols]
        return [self.lift(component) for component in self._eta]

    @cached_property
    def _by_theta(self) -> tuple[Ratio, Matrix]:
        return eliminate(self.jacobian([self.field(component) for component in self.theta]), invert=True)

    @cached_property
    def theta_rates(self) -> Matrix:
        """∂u_a/∂θ^i at [a][i], for these coordinates u."""
        return self._by_theta[1]

    @cached_property
    def eta_rates(self) -> Matrix:
        """∂u_a/∂η_i at [a][i]."""
        return self._by_eta(invert=True)[1]

    def _by_eta(self, invert: bool) -> tuple[Ratio, Matrix]:
        """Finding that the elimination is too large takes seconds, so it is found once."""
        if self.too_large:
            raise TooLarge
        try:
            return eliminate(self.jacobian(self.eta), invert)
        except TooLarge:
            self.too_large = self.field.largest_product == MAX_TERM_PAIRS
            raise

    def along(self, value: Ratio, rates: Matrix, index: int) -> Ratio:
        moving = [(row[index], symbol) for row, symbol in zip(rates, self.symbols, strict=True) if row[index]]
        return sum((rate * self.field.diff(value, symbol) for rate, symbol in moving), self.field.number(0))

    def d(self, value: Ratio, index: int) -> Ratio:
        """∂/∂θ^index."""
        return self.along(value, self.theta_rates, index)

    @cached_property
    def metric(self) -> Matrix:
        size = range(len(self.symbols))
        upper = {(i, j): self.d(self.eta[i], j) for i in size for j in size if i <= j}
        return [[upper[min(i, j), max(i, j)] for j in size] for i in size]

    @cached_property
    def inverse_metric(self) -> Matrix:
        size = range(len(self.symbols))
        return [[self.along(self.field(component), self.eta_rates, j) for j in size] for component in self.theta]

    @cached_property
    def determinant(self) -> Ratio:
        self.field.signs.assume_positive(determinant := self._determinant())
        return determinant

    def _determinant(self) -> Ratio:
        return self._by_eta(invert=False)[0] / self._by_theta[0]

    def log_gradient(self, value: Ratio) -> list[Ratio]:
        """∂_i ln|value|, factor by factor, which keeps every step small."""
        factors = [(self.field.whole(factor), power) for factor, power in value.factors()[1]]
        zero = self.field.number(0)
        return [sum((self.d(f, i) / f * power for f, power in factors), zero) for i in range(len(self.symbols))]

    @cached_property
    def jeffreys_score(self) -> list[Ratio]:
        """∂_i ln √det g, which is T_ijk g^jk / 2 by equation (1)."""
        return [slope / 2 for slope in self.log_gradient(self.determinant)]


class NativeFrame(Frame):
    """In θ itself. Where `detour` offers other coordinates, g is inverted there and brought back."""

    def __init__(
        self, model: Model, field: Field, eta: Sequence[sp.Expr], detour: Callable[[], Frame | None], too_large: bool
    ) -> None:
        super().__init__(model, Coordinates(model.theta, model.theta), model.theta, field, eta)
        self._detour, self.too_large = detour, too_large

    def _brought_back(self, other: Frame, value: Ratio) -> Ratio:
        return self.field(other.in_theta([other.field.expression(value)])[0])

    @cached_property
    def eta_rates(self) -> Matrix:
        if (other := self._detour()) is None:
            return super().eta_rates
        return [[self._brought_back(other, entry) for entry in row] for row in other.inverse_metric]

    def _determinant(self) -> Ratio:
        other = self._detour()
        return super()._determinant() if other is None else self._brought_back(other, other.determinant)


class NamedFrame(Frame):
    """The same coordinates, with η and all that follows from it in the named functions that ψ is made of."""

    def in_theta(self, expressions: Sequence[sp.Expr]) -> list[sp.Expr]:
        return super().in_theta(unfolded(*expressions))
