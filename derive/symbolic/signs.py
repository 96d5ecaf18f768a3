"""Proofs that a rational function keeps one sign, which license splitting its roots and logarithms."""

from __future__ import annotations

from math import comb

import sympy as sp

from derive.symbolic.cumulant_function import Cumulant
from derive.symbolic.functions import Sign, facts_of
from derive.symbolic.rational_functions import Polynomial, Ratio, Ring, coefficients, occurring

_MAX_TERMS = 400
_MAX_ORACLE = 150  # terms times degree; the oracle substitutes into each


class Signs:
    """A sign of 1 means proved to be positive or zero, -1 the opposite, and 0 not proved."""

    def __init__(self, ring: Ring, of_expression: Sign, oracle: Sign | None) -> None:
        self.ring, self.of_expression, self.oracle = ring, of_expression, oracle
        self.assumed: dict[str, int] = {}
        self.facts: list[Polynomial] = []
        self.ranges: dict[int, tuple[sp.Expr, sp.Expr]] = {}
        self.proved: dict[str, int] = {}

    def assume_positive(self, value: Ratio) -> None:
        constant, factors = value.factors()
        odd = [(factor, self.of_factor(factor)) for factor, power in factors if power % 2]
        unknown = [factor for factor, sign in odd if not sign]
        if len(unknown) != 1:
            return
        factor, sign = unknown[0], int(sp.sign(constant) * sp.prod(sign for _, sign in odd if sign))
        self.assumed[str(factor)] = sign
        self.facts.append(factor * sign)
        self.proved = {key: sign for key, sign in self.proved.items() if sign}
        if factor.total_degree() == 1 and len(indices := occurring(factor)) == 1:
            offset, slope = (int(c.leading_coefficient()) for c in coefficients(factor, indices[0]))
            (low, high), edge = self._range(indices[0]), sp.Rational(-offset, slope)
            self.ranges[indices[0]] = (max(low, edge), high) if sign > 0 else (low, min(high, edge))

    def of(self, value: Ratio) -> int:
        constant, factors = value.factors()
        return int(sp.sign(constant) * sp.prod(self.of_factor(factor) for factor, power in factors if power % 2))

    def of_factor(self, factor: Polynomial) -> int:
        key = str(factor)
        if key not in self.proved:
            self.proved[key] = 0  # a proof may not rest on itself
            sign = self.assumed.get(key, 0)
            if not sign and len(factor) <= _MAX_TERMS:
                sign = self._by_coefficients(factor)
                if not sign and self.oracle and len(factor) * factor.total_degree() <= _MAX_ORACLE:
                    sign = self.oracle(self.ring.expanded(factor))
            self.proved[key] = sign
        return self.proved[key]

    def by_elimination(self, value: Ratio, count: int | None = None) -> int:
        """Slower than `of`, and stronger: it shows, say, that every principal minor of a definite matrix is signed.

        A fact that is linear in one generator takes that generator's place. Like signs of the coefficients of its
        powers, each shown with the earlier facts alone, are then a proof.
        """
        constant, factors = value.factors()
        sign = int(sp.sign(constant))
        for factor, power in factors:
            if sign and power % 2:
                sign *= self.of_factor(factor) or self._eliminated(factor, len(self.facts) if count is None else count)
        return sign

    def _eliminated(self, factor: Polynomial, count: int) -> int:
        ring = self.ring
        for position in reversed(range(count)):
            fact, earlier = self.facts[position], {i for before in self.facts[:position] for i in occurring(before)}
            for index in (set(occurring(fact)) & set(occurring(factor))) - earlier:
                line = [ring.whole(c) for c in coefficients(ring.lift(fact), index)]
                if len(line) == 2 and (slope := self.by_elimination(line[1], position)):
                    # In powers of the generator's distance from the fact's zero, which has the sign of the slope.
                    zero, powers = -line[0] / line[1], [ring.whole(c) for c in coefficients(ring.lift(factor), index)]
                    shifted = [
                        sum((c * comb(k, j) * zero ** (k - j) for k, c in enumerate(powers) if k >= j), ring.number(0))
                        for j in range(len(powers))
                    ]
                    signs = {self.by_elimination(c, position) * slope**j for j, c in enumerate(shifted) if c}
                    if signs in ({1}, {-1}):
                        return signs.pop()
        free = set(occurring(factor)) - {i for fact in self.facts[:count] for i in occurring(fact)}
        for index in sorted(i for i in free if factor.degrees()[i] == 2)[-1:]:  # complete the square
            c, b, a = (ring.whole(c) for c in coefficients(ring.lift(factor), index))
            if (sign := self.by_elimination(a, count)) and self.by_elimination(4 * a * c - b * b, count) > 0:
                return sign
        return 0

    def _by_coefficients(self, factor: Polynomial) -> int:
        """Like signs of all coefficients on the orthant are a proof."""
        mapped = self.on_orthant(factor, occurring(factor))
        signs = set() if mapped is None else {1 if c > 0 else -1 for c in mapped.coeffs()}
        return signs.pop() if len(signs) == 1 else 0

    def on_orthant(self, factor: Polynomial, indices: list[int]) -> Polynomial | None:
        """With these generators' ranges mapped onto (0, ∞), up to a positive factor. None if one has no sign."""
        ranges = {index: self._range(index) for index in indices}
        ring = self.ring
        factor = ring.lift(factor)
        for index, (low, high) in ranges.items():
            x, powers = ring.context.gen(index), coefficients(factor, index)
            if low.is_finite and high.is_finite:
                top, bottom = low.p * high.q + high.p * low.q * x, low.q * high.q * (1 + x)
            elif low.is_finite or high.is_finite:
                edge, step = (low, x) if low.is_finite else (high, -x)
                top, bottom = edge.p + step, x**0 * edge.q
            elif any(not c.is_zero() for c in powers[1::2]):
                return None
            else:
                continue
            factor = sum(c * top**k * bottom ** (len(powers) - 1 - k) for k, c in enumerate(powers))
            if len(factor) > 50 * _MAX_TERMS:
                return None
        return factor

    def _range(self, index: int) -> tuple[sp.Expr, sp.Expr]:
        if index in self.ranges:
            return self.ranges[index]
        generator, zero, one = self.ring.generators[index], sp.S.Zero, sp.S.One
        if isinstance(generator, sp.exp):
            return {1: (one, sp.oo), -1: (zero, one), 0: (zero, sp.oo)}[self.of_expression(generator.exp)]
        low, high = {1: (zero, sp.oo), -1: (-sp.oo, zero), 0: (-sp.oo, sp.oo)}[self._of_generator(generator)]
        least, most = values(*generator.args) if (values := facts_of(generator).values) else (low, high)
        return max(low, least) if least.is_Rational else low, min(high, most) if most.is_Rational else high

    def _of_generator(self, call: sp.Expr) -> int:
        if call.is_Pow:  # an odd power is one too high to expand
            return self.of_expression(call.base) if call.exp.is_odd else 1
        if isinstance(call, Cumulant):  # a variance
            return int(len(index := call.args[0].index) == 2 and index[0] == index[1])
        if sign := facts_of(call).sign:
            return sign(self.of_expression, *call.args)
        return 1 if call.is_positive else -1 if call.is_negative else 0
