"""Which values of a frame's coordinates belong to a family, as inequalities fit for generated code."""

from collections.abc import Iterator

import sympy as sp

from derive.geometry.frame import Frame
from derive.geometry.geometry import Geometry
from derive.symbolic.field import Field
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.shared_parts import Differentiator, symbols_in, tree_size


class Membership:
    def __init__(self, geometry: Geometry, frame: Frame) -> None:
        self.geometry, self.frame, self.region = geometry, frame, frame.model.domain

    def margins(self) -> dict[sp.Expr, bool]:
        """What must be positive, and whether it may also be zero: p may, since θ is infinite there, not undefined."""
        inside, closed = self.geometry.image(self.frame, self.region)
        found = {factor: True for margin in closed for factor in self._factors(margin)}
        found |= {factor: False for margin in inside for factor in self._factors(margin)}
        kept: dict[sp.Expr, bool] = {}
        for margin in sorted(found, key=tree_size):
            if Field(list(kept)).sign(margin) <= 0:
                kept[margin] = found[margin]
        return kept

    def variance(self, value: sp.Expr) -> sp.Expr | None:
        """The variance for one observation of a function of θ, if the function can be zero and so needs a scale."""
        frame = self.frame
        if frame.model.summed or frame.model.unspecified or self.region.sign(value):
            return None
        if frame.model.form:
            slopes = sp.Matrix([Differentiator()(value, axis) for axis in frame.model.theta])
            return frame.rewrite((slopes.T * self.geometry.inverse_metric * slopes)[0])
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

    def _sign(self, value: sp.Expr) -> int:
        """Of a function of the coordinates, where it is proved."""
        return self.region.sign(*self.frame.in_theta([value]))
