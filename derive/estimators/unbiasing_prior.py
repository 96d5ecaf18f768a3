"""The prior under which an estimate of one quantity u has no bias of order 1/N.

By Theorem 1 and equation (13) that bias is V^i a_i + B, where V^i = ∂u/∂η_i, B is the bias of the
MLE, and a_i is ∂_i ln w for projected Bayes, or ∂_i ln (w/√det g) for MDL.
"""

from functools import cached_property

import sympy as sp

from derive.errors import InvalidInput
from derive.expansions.calculus import Cancelling, Taylor
from derive.geometry.frame import Frame
from derive.models.likelihood import Likelihood
from derive.models.priors import PriorDensity
from derive.symbolic.bounded_calls import bounded_call
from derive.symbolic.rational_functions import Ratio, TooLarge
from derive.symbolic.separation import basis
from derive.symbolic.shared_parts import symbols_in


class Unbiasing:
    """The equation V^i ∂_i ln w + source = 0, in one frame."""

    def __init__(self, likelihood: Likelihood, frame: Frame, quantity: sp.Expr, for_mdl: bool) -> None:
        geometry = likelihood.geometry
        self.geometry, self.frame, self.field, self.for_mdl = geometry, frame, frame.field, for_mdl
        calculus, self.quantity = Cancelling(frame), frame.lift(quantity)
        self.direction = [calculus.by_eta(self.quantity, i) for i in range(geometry.size)]
        if not any(self.direction):
            raise InvalidInput("the quantity does not depend on the parameters")
        self.source = likelihood.sampling_moments(calculus).average(Taylor(calculus, self.quantity), 1)
        if for_mdl:
            self.source -= self.along(frame.jeffreys_score)

    def along(self, gradient: list[Ratio]) -> Ratio:
        return sum((v * slope for v, slope in zip(self.direction, gradient, strict=True)), self.field.number(0))

    def rate(self, value: Ratio) -> Ratio:
        """V^i ∂_i of a value."""
        return self.along([self.frame.d(value, i) for i in range(self.geometry.size)])

    def bias(self, prior: PriorDensity) -> sp.Expr:
        return self.field.expression(self.along(prior.score(self.frame)) + self.source)

    @cached_property
    def equation(self) -> sp.Eq:
        """In the frame's symbols, for w as a density with respect to dθ."""
        symbols, write = self.frame.symbols, self.field.expression
        w = sp.Function("w", positive=True)(*symbols)
        terms = [write(self.rate(self.field(symbol))) * w.diff(symbol) / w for symbol in symbols]
        return sp.Eq(sp.Add(*terms), write(-self.source), evaluate=False)

    @cached_property
    def solution(self) -> sp.Expr | None:
        """In the frame's symbols. In more than one dimension it is one of many."""
        if self.geometry.size == 1:
            slope = self.field.expression(self.direction[0])
            volume = self.field.expression(self.frame.determinant) if self.for_mdl else 1
            square = volume / sp.Abs(slope, evaluate=False)
            return _up_to_a_constant(self.field.tidy(sp.Pow(square, sp.S.Half, evaluate=False)))
        return self._product_of_powers() or self._in_one_coordinate()

    def _product_of_powers(self) -> sp.Expr | None:
        """ln w = Σ c ln f + Σ c' u, over the factors that occur in the problem and the coordinates."""
        field, frame = self.field, self.frame
        plain = [field(symbol) for symbol in frame.symbols]
        holders = [*plain, frame.determinant, self.quantity, *(v for v in self.direction if v), self.source or plain[0]]
        found = {
            str(f): field.whole(f) * (field.signs.of_factor(f) or 1) for value in holders for f, _ in value.factors()[1]
        }
        bases = [f for f in found.values() if field.depends_on(f, frame.symbols)]
        bases.sort(key=lambda f: (not field.signs.of(f), len(f)))  # those that keep their sign give smooth priors
        candidates = [*(self.rate(f) / f for f in bases), *map(self.rate, plain)]
        try:
            *_, recipe = basis(field, [*candidates, -self.source], frame.symbols)
        except TooLarge:
            return None
        if len(candidates) in recipe:
            return None
        parts = [
            *(sp.Abs(field.expression(f), evaluate=False) for f in bases),
            *(sp.exp(symbol) for symbol in frame.symbols),
        ]
        return field.tidy(
            sp.Mul(*[sp.Pow(parts[k], field.expression(weight), evaluate=False) for k, weight in recipe.items()])
        )

    def _in_one_coordinate(self) -> sp.Expr | None:
        for symbol in self.frame.symbols:
            if rate := self.rate(self.field(symbol)):
                slope = self.field.expression(-self.source / rate)
                if symbols_in(slope) & set(self.frame.symbols) <= {symbol}:
                    found = bounded_call(lambda slope=slope, symbol=symbol: sp.integrate(slope, symbol))  # type: ignore[misc]
                    if found is not None and not found.has(sp.Integral, sp.I, sp.Piecewise):
                        real = found.replace(sp.log, lambda inside: sp.log(sp.Abs(inside)))
                        if not self.rate(self.field(found)) + self.source:
                            return self.field.tidy(sp.exp(real))
        return None


def _up_to_a_constant(density: sp.Expr) -> sp.Expr:
    return sp.Mul(*[factor for factor in sp.Mul.make_args(density) if not (factor.is_number and factor.is_positive)])
