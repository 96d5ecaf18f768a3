"""A differential field: exp, log, roots and special functions as generators of rational functions.

Arithmetic in it cancels as it goes, so it replaces sympy's unbounded `simplify`. Every rewriting
holds wherever the expression is real and the assumed facts are true.
"""

from collections.abc import Iterable

import sympy as sp
from flint import fmpq
from sympy.core.function import AppliedUndef

from derive.symbolic.functions import Sign, facts_of, in_plainer_functions
from derive.symbolic.large_constants import applied, is_large_power
from derive.symbolic.rational_functions import (
    MAX_TERM_PAIRS,
    DivisionByZero,
    Polynomial,
    Ratio,
    Ring,
    TooLarge,
    occurring,
)
from derive.symbolic.shared_parts import Differentiator
from derive.symbolic.signs import Signs
from derive.symbolic.symbols import IsolatedRoot
from derive.symbolic.textbook import TextbookForm

_MAX_POWER = 64  # beyond it a power stays a generator, instead of a polynomial of that degree


class Field(Ring):
    """`positive` lists facts about the symbols; `oracle` may prove further signs."""

    def __init__(
        self, positive: Iterable[sp.Expr] = (), oracle: Sign | None = None, largest_product: int = MAX_TERM_PAIRS
    ) -> None:
        super().__init__(largest_product)
        self.signs = Signs(self, self.sign, oracle)
        self._textbook = TextbookForm(self, self.signs)
        self._converted: dict[sp.Expr, Ratio] = {}
        self._slopes: dict[tuple[int, sp.Symbol], Ratio] = {}
        self._log_slopes: dict[tuple[int, sp.Symbol], Ratio] = {}
        self._rewriting: set[sp.Expr] = set()
        self._differentiate = Differentiator()
        for fact in sorted(positive, key=sp.count_ops):
            self.signs.assume_positive(self(fact))
            self._converted.clear()
            self._textbook = TextbookForm(self, self.signs)

    def __call__(self, expression: sp.Expr) -> Ratio:
        if expression not in self._converted:
            self._converted[expression] = self._convert(expression)
        return self._converted[expression]

    def expression(self, value: Ratio) -> sp.Expr:
        return self._textbook(value)

    def tidy(self, expression: sp.Expr) -> sp.Expr:
        """The textbook form, or the expression as it is where that would be too large."""
        try:
            return self.expression(self(expression))
        except TooLarge:
            return expression

    def sign(self, expression: sp.Expr) -> int:
        try:
            return self.signs.of(self(expression))
        except (TooLarge, DivisionByZero):
            return 0

    def diff(self, value: Ratio, symbol: sp.Symbol) -> Ratio:
        one, relative = self.context.constant(1), self.number(0)
        for index, power in value.powers.items():
            if (index, symbol) not in self._log_slopes:
                inverse = self.normal(fmpq(1), {index: -1}, self.lift(one))
                self._log_slopes[index, symbol] = self._diff_polynomial(self.known[index], symbol) * inverse
            if slope := self._log_slopes[index, symbol]:
                relative += slope * power
        if value.rest.is_one():
            return value * relative
        outside = Ratio(self, value.scale, value.powers, one)
        return outside * (self._diff_polynomial(value.rest, symbol) + Ratio(self, fmpq(1), {}, value.rest) * relative)

    def _diff_polynomial(self, polynomial: Polynomial, symbol: sp.Symbol) -> Ratio:
        total = self.number(0)
        for index in occurring(polynomial):
            if symbol in self.symbols_of(index):
                total += self._slope(index, symbol) * self.whole(polynomial.derivative(index))
        return total

    def _slope(self, index: int, symbol: sp.Symbol) -> Ratio:
        if (index, symbol) not in self._slopes:
            generator = self.generators[index]
            if generator.is_Pow:
                base, power = self(generator.base), self(generator.exp)
                slope = power * self.diff(base, symbol) / base
                if growth := self.diff(power, symbol):
                    slope += growth * self._log(base)
                slope *= self.generator(generator)
            elif isinstance(generator, sp.Abs):
                slope = self.generator(generator) * self.diff(self(generator.args[0]), symbol) / self(generator.args[0])
            else:
                slope = self(self._differentiate(generator, symbol))
            self._slopes[index, symbol] = slope
        return self._slopes[index, symbol]

    def _convert(self, node: sp.Expr) -> Ratio:
        if node.is_Rational:
            return self.number(node.p, node.q)
        if node.is_Add:
            return sum(map(self, node.args), self.number(0))
        if node.is_Mul:
            product = self.number(1)
            for factor in node.args:
                product *= self(factor)
            return product
        if node.is_Pow:
            return self._power(node)
        if isinstance(node, sp.exp) or node is sp.E:
            return self._exp(self(node.args[0] if node.args else sp.S.One))
        if isinstance(node, sp.log):
            return self._log(self(node.args[0]))
        if isinstance(node, sp.Abs | sp.sign) and (sign := self.sign(node.args[0])):
            return self(node.args[0]) * sign if isinstance(node, sp.Abs) else self.number(sign)
        if isinstance(node, sp.Abs):
            return self._size(self(node.args[0]))
        if quotient := facts_of(node).quotient:
            top, bottom = quotient
            return (self(top(*node.args)) if top else 1) / self(bottom(*node.args))
        if isinstance(node, sp.beta):
            return self(in_plainer_functions(node))
        if not node.is_Function or isinstance(node, sp.Piecewise | sp.hyper | AppliedUndef | IsolatedRoot):
            return self.generator(node)
        call = applied(node.func, *[self.tidy(argument) for argument in node.args])
        if call.func == node.func or call in self._rewriting:  # sympy may turn the sign of an argument back and forth
            return self._special(call if call.func == node.func else node)
        self._rewriting.add(call)
        try:
            return self(call)
        finally:
            self._rewriting.discard(call)

    def _special(self, call: sp.Expr) -> Ratio:
        if isinstance(call, sp.besseli | sp.besselk):  # down to two neighbouring orders
            order, z = call.args
            shift, flip = sp.floor(order.as_coeff_Add()[0]), 1 if isinstance(call, sp.besseli) else -1
            if 1 < shift < _MAX_POWER:
                return self(call.func(order - 2, z) - flip * 2 * (order - 1) / z * call.func(order - 1, z))
            if -_MAX_POWER < shift < 0:
                return self(call.func(order + 2, z) + flip * 2 * (order + 1) / z * call.func(order + 1, z))
        if isinstance(call, sp.sin | sp.sinh):
            square = 1 - sp.cos(*call.args) ** 2 if isinstance(call, sp.sin) else sp.cosh(*call.args) ** 2 - 1
            return self._algebraic(call, 2, self(square))
        return self.generator(call)

    def _size(self, value: Ratio) -> Ratio:
        constant, factors = value.factors()
        size = self(abs(constant))
        for factor, power in factors:
            whole, sign = self.whole(factor), self.signs.of_factor(factor)
            if not sign and power % 2:
                size *= self.generator(sp.Abs(self.expression(whole), evaluate=False)) ** power
            else:
                size *= (whole * (sign or 1)) ** power
        return size

    def _algebraic(self, generator: sp.Expr, power: int, value: Ratio) -> Ratio:
        element = self.generator(generator)
        self.relate(generator, power, value, radical=not isinstance(generator, sp.sin | sp.sinh))
        return element

    def _split(self, value: Ratio) -> tuple[list[tuple[Ratio, int]], Ratio]:
        """Positive factors with their powers, and the rest, whose factors' signs are not proved."""
        constant, factors = value.factors()
        known, rest = [], self.number(int(sp.sign(constant)))
        for number, direction in ((abs(constant.p), 1), (constant.q, -1)):
            primes = sp.factorint(number, limit=1000) if 0 < number < 10**30 else {number: 1}
            known += [(self.number(int(p)), direction * int(power)) for p, power in primes.items()]
        unproved = [factor for factor, _ in factors if not self.signs.of_factor(factor)]
        for factor, power in factors:
            if sign := self.signs.of_factor(factor):
                known.append((self.whole(factor) * sign, power))
                rest *= sign ** abs(power)
        for factor, power in factors:
            if factor in unproved and len(unproved) == 1 and power % 2:  # real, so it has the sign that fits
                return [*known, (self.whole(factor) * rest, power)], self.number(1)
            if factor in unproved:
                rest *= self.whole(factor) ** power
        return known, rest

    def _power(self, node: sp.Pow) -> Ratio:
        exponent = self(node.exp)
        power = exponent.rational()
        if power is None:
            return self._exp(exponent * self._log(self(node.base)))
        if max(abs(power), power.q) > _MAX_POWER:
            return self.generator(node)
        return self._raise(self(node.base), power)

    def _raise(self, base: Ratio, power: sp.Rational) -> Ratio:
        if power.is_Integer or not base:
            return base ** int(power.p)
        known, rest = self._split(base)
        product = self.number(1)
        for factor, multiplicity in [*known, (rest, 1)]:
            total = power * multiplicity
            product *= factor ** int(total.p // total.q)
            if total.q > 1 and factor.rational() != 1:
                product *= self._root(factor, total.q) ** int(total.p % total.q)
        return product

    def _root(self, radicand: Ratio, degree: int) -> Ratio:
        written = self.expression(radicand)
        root = sp.exp(written.exp / degree) if isinstance(written, sp.exp) else written ** sp.Rational(1, degree)
        if root.is_Rational:
            return self(root)
        if not (isinstance(root, sp.exp) or (root.is_Pow and (not root.exp.is_Rational or root.exp.p == 1))):
            root = sp.Pow(written, sp.Rational(1, degree), evaluate=False) if root.is_Mul else root
        return self._algebraic(root, degree, radicand)

    def _log(self, argument: Ratio) -> Ratio:
        if not argument:
            raise DivisionByZero
        known, rest = self._split(argument)
        total = self.number(0)
        for factor, power in [*known, (rest, 1)]:
            written = self.expression(factor)
            if isinstance(written, sp.exp) or written is sp.E:
                total += self(written.as_base_exp()[1]) * power
            elif isinstance(written, sp.gamma) and self.sign(written.args[0]) > 0:
                total += self(applied(sp.loggamma, *written.args)) * power
            elif written.is_Pow and not written.exp.is_Integer:
                total += self(written.exp) * self._log(self(written.base)) * power
            elif written != 1:
                total += self.generator(sp.log(written, evaluate=False)) * power
        return total

    def _exp(self, argument: Ratio) -> Ratio:
        """exp(Σ c·m) = Π exp(m)**c over the monomials m, where exp(k·log x) is x**k."""
        product = self.number(1)
        bottom = self.whole(argument.bottom)
        for term in self.terms(argument.top):
            term /= bottom
            power = term.factors()[0]
            written = self.expression(term / power)
            logs = [factor for factor in sp.Mul.make_args(written) if isinstance(factor, sp.log)]
            if max(abs(power), power.q) > _MAX_POWER:
                written, power = written * abs(power), sp.sign(power)
            if isinstance(written, sp.log):
                base = self(written.args[0])
            elif isinstance(written, sp.loggamma):
                base = self(applied(sp.gamma, *written.args))
            elif len(logs) == 1 and is_large_power(logs[0].args[0], written / logs[0]):
                base = self(applied(sp.Pow, logs[0].args[0], written / logs[0]))
            elif len(logs) == 1:
                base = self.generator(sp.Pow(logs[0].args[0], written / logs[0], evaluate=False))
            else:
                base = self.generator(sp.exp(written, evaluate=False))
            product *= self._raise(base, power)
        return product
