"""Rational functions in a growing list of generators, on FLINT's polynomials.

Denominators stay factored. That keeps (1 + Σ exp θ)**12 small, and turns cancelling into trial division.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from math import gcd, lcm
from typing import Any, TypeAlias

import sympy as sp
from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx, fmpz_mpoly, fmpz_mpoly_ctx
from flint.utils.flint_exceptions import DomainError

from derive.symbolic.shared_parts import symbols_in

Polynomial: TypeAlias = fmpz_mpoly
Powers: TypeAlias = dict[int, int]  # the index of a known factor, and its power

# Bounds every product, so that no symbolic step can hang.
MAX_TERM_PAIRS = 2_000_000


class TooLarge(Exception):
    """An exact intermediate result outgrew its limit."""


class DivisionByZero(ZeroDivisionError):
    """An expression divides by one that is identically zero, or takes its logarithm."""


class Ring:
    """The generators, the relations generator**power = value among them, and the irreducible factors met so far."""

    def __init__(self, largest_product: int = MAX_TERM_PAIRS) -> None:
        self.generators: list[sp.Expr] = []
        self.index: dict[sp.Expr, int] = {}
        self.relations: dict[int, tuple[int, Ratio]] = {}
        self.context = fmpz_mpoly_ctx.get(("x", 16), "lex")
        self.largest_product, self._shortening = largest_product, True
        self._expanded: dict[str, sp.Expr] = {}
        self._symbols: dict[int, set[sp.Symbol]] = {}
        self.known: list[Polynomial] = []
        self._known_index: dict[str, int] = {}
        self._roots: dict[int, tuple[int, Ratio]] = {}  # the relations of radicals, by their index as factors

    @contextmanager
    def products_up_to(self, term_pairs: int) -> Iterator[None]:
        saved, self.largest_product = self.largest_product, term_pairs
        try:
            yield
        finally:
            self.largest_product = saved

    @contextmanager
    def without_shortening(self) -> Iterator[None]:
        """While solving, a shorter form would bring back a root that was eliminated."""
        saved, self._shortening = self._shortening, False
        try:
            yield
        finally:
            self._shortening = saved

    def generator(self, expression: sp.Expr) -> Ratio:
        if expression not in self.index:
            if len(self.generators) == self.context.nvars():
                self.context = fmpz_mpoly_ctx.get(("x", 2 * len(self.generators)), "lex")
                self.known = [self.lift(factor) for factor in self.known]
            self.index[expression] = len(self.generators)
            self.generators.append(expression)
        factor = self.register(self.context.gen(self.index[expression]))
        return Ratio(self, fmpq(1), {factor: 1}, self.context.constant(1))

    def relate(self, generator: sp.Expr, power: int, value: Ratio, radical: bool) -> None:
        self.relations.setdefault(self.index[generator], (power, value))
        if radical:
            self._roots.setdefault(self.register(self.context.gen(self.index[generator])), (power, value))

    def register(self, factor: Polynomial) -> int:
        if (key := str(factor)) not in self._known_index:
            self._known_index[key] = len(self.known)
            self.known.append(self.lift(factor))
        return self._known_index[key]

    def number(self, numerator: int, denominator: int = 1) -> Ratio:
        return Ratio(self, fmpq(numerator, denominator), {}, self.context.constant(1))

    def whole(self, polynomial: Polynomial) -> Ratio:
        return self.normal(fmpq(1), {}, self.lift(polynomial))

    def expanded(self, polynomial: Polynomial) -> sp.Expr:
        if (key := str(polynomial)) not in self._expanded:
            used = occurring(polynomial)
            self._expanded[key] = sp.Add(*[
                sp.Mul(int(coefficient), *[self.generators[i] ** int(powers[i]) for i in used if powers[i]])
                for powers, coefficient in polynomial.terms()
            ])  # fmt: skip
        return self._expanded[key]

    def symbols_of(self, index: int) -> set[sp.Symbol]:
        if index not in self._symbols:
            self._symbols[index] = symbols_in(self.generators[index])
        return self._symbols[index]

    def depends_on(self, value: Ratio, symbols: Iterable[sp.Symbol]) -> bool:
        wanted = set(symbols)
        return any(self.symbols_of(index) & wanted for index in value.generators())

    def terms(self, polynomial: Polynomial) -> list[Ratio]:
        return [self.whole(polynomial.context().term(c, powers)) for powers, c in polynomial.terms()]

    def lift(self, polynomial: Polynomial) -> Polynomial:
        return polynomial if polynomial.context() is self.context else polynomial.project_to_context(self.context)

    def times(self, first: Polynomial, second: Polynomial) -> Polynomial:
        if len(first) * len(second) > self.largest_product:
            raise TooLarge
        return first * second

    def multiplied(self, polynomial: Polynomial, powers: Powers) -> Polynomial:
        for index, power in powers.items():
            if len(factor := self.known[index]) == 1:
                polynomial = polynomial * factor ** max(power, 0)
            else:
                for _ in range(power):
                    polynomial = self.times(polynomial, factor)
        return polynomial

    def normal(self, scale: fmpq, powers: Powers, rest: Polynomial) -> Ratio:
        """Reduce by the relations and cancel. Takes ownership of `powers`."""
        if self.relations and not rest.is_constant():
            rest, scale = self._reduced(rest, powers, scale)
        if rest.is_zero() or not scale:
            return self.number(0)
        if not rest.is_one():
            content = rest.term_content()
            rest, scale = rest / content, scale * content.leading_coefficient()
            if rest.leading_coefficient() < 0:
                rest, scale = -rest, -scale
            for index, degree in enumerate(content.degrees() if not content.is_constant() else ()):
                if degree:
                    factor = self.register(self.context.gen(index))
                    powers[factor] = powers.get(factor, 0) + int(degree)
            for index in powers:
                while powers[index] < 0 and len(self.known[index]) > 1 and not rest.is_one():
                    try:
                        rest = rest / self.known[index]
                    except DomainError:
                        break
                    powers[index] += 1
        spare = [
            (i, *self._roots[i]) for i in powers.keys() & self._roots.keys() if not 0 <= powers[i] < self._roots[i][0]
        ]
        carries = []
        for index, degree, radicand in spare:
            carry, powers[index] = divmod(powers[index], degree)
            carries.append(radicand**carry)
        value = Ratio(self, scale, {index: power for index, power in powers.items() if power}, rest)
        for carried in carries:
            value = value * carried
        return value

    def _reduced(self, rest: Polynomial, powers: Powers, scale: fmpq) -> tuple[Polynomial, fmpq]:
        """The remainder by each relation; or, if shorter, with the value put back as a power of its generator."""
        for index in sorted(self.relations, reverse=True):
            degree, value = self.relations[index]
            power = self.context.gen(index) ** degree
            while rest.degrees()[index] >= degree:
                high, low = divmod(rest, power)
                rest, scale = self.times(high, value.top) + self.times(low, value.bottom), scale / value.scale.q
                for factor, count in value.powers.items():
                    powers[factor] = powers.get(factor, 0) + min(count, 0)
        for index, (degree, value) in self.relations.items() if self._shortening else ():
            if (
                len(rest) > 1
                and len(top := value.top) > 1
                and abs(top.leading_coefficient()) == 1
                and value.bottom.is_one()
            ):
                shorter, quotient, power = rest * 0, rest, rest**0
                while not quotient.is_zero():
                    quotient, remainder = divmod(quotient, top)
                    shorter, power = shorter + remainder * power, power * self.context.gen(index) ** degree
                rest = shorter if len(shorter) < len(rest) else rest
        return rest, scale


def _irreducibles(polynomial: Polynomial) -> tuple[fmpq, list[tuple[Polynomial, int]]]:
    """Of a polynomial with no content and a positive leading coefficient."""
    if polynomial.total_degree() == 1:
        return fmpq(1), [(polynomial, 1)]
    # fmpz_mpoly.factor overflows while sorting factors with large coefficients.
    whole = polynomial.context()
    constant, rational = fmpq_mpoly(polynomial, fmpq_mpoly_ctx.from_context(whole)).factor()
    if len(rational) == 1 and rational[0][1] == 1:
        return fmpq(1), [(polynomial, 1)]
    return constant, [(whole.from_dict({m: c.p for m, c in f.terms()}), power) for f, power in rational]


def occurring(polynomial: Polynomial) -> list[int]:
    """The indices of the generators in a polynomial."""
    return [index for index, degree in enumerate(polynomial.degrees()) if degree > 0]


def coefficients(polynomial: Polynomial, index: int) -> list[Polynomial]:
    """The coefficients of the powers of one generator, lowest first."""
    generator, found = polynomial.context().gen(index), []
    while not polynomial.is_zero():
        polynomial, lowest = divmod(polynomial, generator)
        found.append(lowest)
    return found


class Ratio:
    """scale · Π known[i]**power · rest, where `rest` is not yet factored. Integers and sympy rationals mix in."""

    __slots__ = ("_rest", "powers", "ring", "scale")

    def __init__(self, ring: Ring, scale: fmpq, powers: Powers, rest: Polynomial) -> None:
        self.ring, self.scale, self.powers, self._rest = ring, scale, powers, rest

    @property
    def rest(self) -> Polynomial:
        self._rest = self.ring.lift(self._rest)
        return self._rest

    @property
    def top(self) -> Polynomial:
        return self.ring.multiplied(self.rest * self.scale.p, self.powers)

    @property
    def bottom(self) -> Polynomial:
        return self.ring.multiplied(self.ring.context.constant(self.scale.q), {i: -p for i, p in self.powers.items()})

    def _coerce(self, other: Any) -> Ratio:
        return other if isinstance(other, Ratio) else self.ring.number(int(other.numerator), int(other.denominator))

    def __bool__(self) -> bool:
        return bool(self.scale)

    def __len__(self) -> int:
        return len(self._rest) + sum(len(self.ring.known[index]) for index in self.powers)

    def __neg__(self) -> Ratio:
        return Ratio(self.ring, -self.scale, self.powers, self._rest)

    def __add__(self, other: Any) -> Ratio:
        other = self._coerce(other)
        if not self or not other:
            return self or other
        common = {i: min(self.powers.get(i, 0), other.powers.get(i, 0)) for i in self.powers | other.powers}
        unit = fmpq(gcd(int(self.scale.p), int(other.scale.p)), lcm(int(self.scale.q), int(other.scale.q)))
        first, second = (
            self.ring.multiplied(x.rest * (x.scale / unit).p, {i: x.powers.get(i, 0) - p for i, p in common.items()})
            for x in (self, other)
        )
        return self.ring.normal(unit, common, first + second)

    def __mul__(self, other: Any) -> Ratio:
        other = self._coerce(other)
        if other.rational_factor() or self.rational_factor():
            kept = self if other.rational_factor() else other
            scale = self.scale * other.scale
            return Ratio(self.ring, scale, kept.powers, kept._rest) if scale else self.ring.number(0)
        powers = {i: self.powers.get(i, 0) + other.powers.get(i, 0) for i in self.powers | other.powers}
        return self.ring.normal(self.scale * other.scale, powers, self.ring.times(self.rest, other.rest))

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Ratio:
        return self + -other

    def __rsub__(self, other: Any) -> Ratio:
        return -self + other

    def __truediv__(self, other: Any) -> Ratio:
        return self * self._coerce(other) ** -1

    def __rtruediv__(self, other: Any) -> Ratio:
        return self**-1 * other

    def __pow__(self, power: int) -> Ratio:
        if power in (0, 1):
            return self if power else self.ring.number(1)
        if power < 0 and not self:
            raise DivisionByZero
        self.factor()
        return self.ring.normal(self.scale**power, {i: p * power for i, p in self.powers.items()}, self.rest)

    def rational_factor(self) -> bool:
        return not self.powers and self._rest.is_one()

    def factor(self) -> None:
        """Move what is left into the known factors. The value does not change."""
        if not self._rest.is_one():
            if 200 * len(self._rest) > self.ring.largest_product:
                raise TooLarge
            constant, found = _irreducibles(self.rest)
            self.scale, self.powers, self._rest = self.scale * constant, dict(self.powers), self.rest**0
            for factor, power in found:
                index = self.ring.register(factor)
                self.powers[index] = self.powers.get(index, 0) + int(power)
            self.powers = {index: power for index, power in self.powers.items() if power}

    def factors(self) -> tuple[sp.Rational, list[tuple[Polynomial, int]]]:
        """A constant, and irreducible polynomials with their powers, which are negative in the denominator."""
        self.factor()
        found = [(self.ring.known[index], power) for index, power in self.powers.items()]
        return sp.Rational(int(self.scale.p), int(self.scale.q)), found

    def zeros(self) -> list[Polynomial]:
        """The irreducible factors of the numerator."""
        return [factor for factor, power in self.factors()[1] if power > 0]

    def generators(self) -> list[int]:
        return sorted({i for p in [self.rest, *(self.ring.known[k] for k in self.powers)] for i in occurring(p)})

    def rational(self) -> sp.Rational | None:
        """The value, if it is a rational number."""
        return sp.Rational(int(self.scale.p), int(self.scale.q)) if self.rational_factor() else None
