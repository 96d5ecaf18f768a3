"""Which values of a frame's coordinates belong to a family, as inequalities fit for generated code."""

from collections.abc import Iterator
from functools import cached_property

import sympy as sp

from derive.algebra.dag import parts, symbols_in, tree_size
from derive.algebra.field import Field
from derive.algebra.ratios import TooLarge
from derive.algebra.walls import must_be_positive
from derive.declaration.region import SAMPLE_BITS
from derive.geometry.frame import Frame
from derive.numerics.balls import Ball, ball_sign
from derive.precision import working_bits


class Possible:
    def __init__(self, frame: Frame) -> None:
        self.frame, self.region = frame, frame.model.domain

    def margins(self) -> dict[sp.Expr, bool]:
        """What must be positive, and whether it may also be zero: p may, since θ is infinite there, not undefined."""
        frame, values = self.frame, self.frame.coordinates.values
        roots = [part for part in parts(*values) if part.is_Pow and not part.exp.is_integer]
        closed = [*must_be_positive(sp.Tuple(*frame.theta)), *map(frame.express, roots)]
        found = {factor: True for margin in closed for factor in self._factors(margin)}
        found |= {factor: False for margin in self.region.positive for factor in self._factors(frame.express(margin))}
        kept: dict[sp.Expr, bool] = {}
        for margin in sorted(found, key=tree_size):
            if Field(list(kept)).sign(margin) <= 0:
                kept[margin] = found[margin]
        for symbol, value in zip(frame.symbols, values, strict=True):
            if value.has(sp.asin, sp.acos, sp.atan, sp.acot):  # θ is periodic in it, and only one period is meant
                kept[(1 + abs(symbol)) / 10**6 - sp.Abs(frame.rewrite(value) - symbol, evaluate=False)] = True
        return kept

    def variance(self, value: sp.Expr) -> sp.Expr | None:
        """The variance for one observation of a function of θ, if the function can be zero and so needs a scale."""
        frame = self.frame
        if frame.model.summed or frame.model.unspecified or self._sign_in_theta(value):
            return None
        try:
            lifted, size = frame.lift(value), len(frame.symbols)
            terms = [frame.d(lifted, i) * frame.along(lifted, frame.eta_rates, i) for i in range(size)]
            return frame.field.expression(sum(terms[1:], terms[0]))
        except TooLarge:
            return None

    def _factors(self, margin: sp.Expr) -> Iterator[sp.Expr]:
        """The region is connected, so each factor keeps its sign. The product alone would let two change at once."""
        if margin.is_Add and margin.has(sp.exp):  # a common denominator would overflow
            yield margin
            return
        try:
            field = Field(())
            factors = [field.expanded(factor) for factor, _ in field(margin).factors()[1]]
        except TooLarge:
            factors = [margin]
        if not all(signs := list(map(self._sign, factors))):
            yield margin
            return
        for sign, factor in zip(signs, factors, strict=True):
            terms = [term.as_coeff_Mul() for term in sp.Add.make_args(sign * factor)]
            if all(isinstance(call, sp.log) for _, call in terms):
                above, below = sp.Mul(*[call.args[0] ** power for power, call in terms]).as_numer_denom()
                yield from self._factors((above - below) * (self._sign(below) or below))
            elif factor.is_Pow and not factor.exp.is_integer:
                yield from self._factors(factor.base)
            elif symbols_in(factor):
                yield sign * factor

    @cached_property
    def _samples(self) -> list[list[Ball]]:
        return self.region.samples(40, 20)

    def _sign(self, value: sp.Expr) -> int:
        """The sign that a function of the coordinates has at every sample, or 0."""
        return self._sign_in_theta(*self.frame.in_theta([value]))

    def _sign_in_theta(self, value: sp.Expr) -> int:
        function = self.region.function([value])
        with working_bits(SAMPLE_BITS):
            signs = {ball_sign(function(*point)[0]) for point in self._samples} - {0}
        return signs.pop() if len(signs) == 1 else 0
