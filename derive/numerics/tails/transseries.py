"""Exact asymptotic series in one large variable y, over powers, exponentials and logarithms (transseries).

A series is Σ c·m + b(y)·r: exact terms on falling monomials m, then a smaller monomial r whose factor b(y) is enclosed
in a ball. The ball holds for every y past the scale's `start`, or in the limit if there is none. So a leading term is a
proof of how a function grows, and with a start also of its sign and size all the way out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import zip_longest
from math import factorial
from typing import Any, TypeAlias

import sympy as sp
from flint import arb, fmpq

from derive.evaluation.balls import INFINITY, ONE, ZERO, Ball, ball_sign, monotone
from derive.evaluation.on_balls import ball
from derive.symbolic.field import Field
from derive.symbolic.rational_functions import DivisionByZero, TooLarge
from derive.symbolic.shared_parts import holds, substitute
from derive.symbolic.symbols import IsolatedRoot

_LOGARITHMS = 12  # y, ln y, ln ln y, ...


class Undecided(Exception):
    """The terms at hand do not settle it. More terms, or a later start, may."""


class NoExpansion(Undecided):
    """No number of terms would."""


class Constant:
    """A coefficient that may be irrational. Its exact form is worked out only if its ball cannot be told from zero."""

    __slots__ = ("_exact", "ball")

    def __init__(self, value: Ball, make: Callable[[], Any]) -> None:
        self.ball, self._exact = value, make

    @property
    def exact(self) -> Any:
        if callable(self._exact):
            self._exact = self._exact()
        return self._exact

    def __add__(self, other: Coefficient) -> Constant:
        return Constant(self.ball + enclosed(other), lambda: self.exact + getattr(other, "exact", other))

    def __mul__(self, other: Coefficient) -> Constant:
        return Constant(self.ball * enclosed(other), lambda: self.exact * getattr(other, "exact", other))

    def __pow__(self, power: int) -> Constant:
        return Constant(self.ball**power, lambda: self.exact**power)

    __radd__, __rmul__ = __add__, __mul__


Coefficient: TypeAlias = Any  # fmpq or Constant
Term: TypeAlias = tuple["Monomial", Coefficient]


def enclosed(value: Coefficient) -> Ball:
    return value.ball if type(value) is Constant else arb(value)


class Monomial:
    """exp(Σ c·m) over unbounded monomials m, or else the iterated logarithm of y of this `depth`."""

    def __init__(self, scale: Scale, log: Sequence[Term] | None, depth: int | None = None) -> None:
        self.scale, self._log, self.depth = scale, log, depth
        self._below: dict[Monomial, bool] = {self: False}
        self._products: dict[Monomial, Monomial] = {}

    @property
    def log(self) -> Sequence[Term]:
        if self._log is None:
            raise NoExpansion
        return self._log

    def __lt__(self, other: Monomial) -> bool:
        """Whether the ratio tends to zero."""
        if other not in self._below:
            self._below[other] = self._is_below(other)
        return self._below[other]

    def _is_below(self, other: Monomial) -> bool:
        if self.depth is not None and other.depth is not None:
            return self.depth > other.depth
        if self.scale.one in (self, other):
            return enclosed(self.log[0][1]) < 0 if self.log else enclosed(other.log[0][1]) > 0
        for (mine, a), (theirs, b) in zip_longest(self.log, other.log, fillvalue=(self.scale.one, fmpq(0))):
            gap = self.scale.settled(a + b * -1) if mine is theirs else b * -1 if mine < theirs else a
            if gap is None:
                raise NoExpansion
            if sign := ball_sign(enclosed(gap)):
                return sign < 0
        raise NoExpansion  # two spellings of one exponent

    def __mul__(self, other: Monomial) -> Monomial:
        if other not in self._products:
            trivial = other if self is self.scale.one else self if other is self.scale.one else None
            self._products[other] = other._products[self] = trivial or self.scale.monomial([*self.log, *other.log])
        return self._products[other]

    def __pow__(self, power: Coefficient) -> Monomial:
        return self.scale.monomial([(m, c * power) for m, c in self.log])

    @cached_property
    def inverse(self) -> Monomial:
        return self ** fmpq(-1)

    @cached_property
    def least(self) -> Ball:
        """For an unbounded monomial, a lower bound from the start on."""
        if self.depth is None:
            return (1 / self.inverse.largest).lower().max(ZERO)
        value = self.scale.start if not self.depth else self.scale.logarithms[self.depth - 1].least.log()
        if value is None or not value > 0:
            raise Undecided
        return value

    @cached_property
    def largest(self) -> Ball:
        """For a vanishing monomial, an upper bound from the start on."""
        (first, rate), *others = self.log
        bracket = enclosed(rate) + sum((enclosed(c) * self.scale.share(m, first) for m, c in others), ZERO)
        return (bracket.upper() * first.least).exp().upper() if bracket < 0 else INFINITY


class Scale:
    """What the series along one curve share. Symbols in `held` stay exact, and take their signs from those values."""

    def __init__(
        self, length: int, held: Mapping[sp.Symbol, sp.Expr], start: Ball | None = None, field: Field | None = None
    ) -> None:
        self.length, self.held, self.start, self._field = length, held, start, field
        self.one, self.logarithms = Monomial(self, ()), [Monomial(self, None, _LOGARITHMS)]
        self._monomials: dict[tuple, Monomial] = {(): self.one}
        for depth in reversed(range(_LOGARITHMS)):
            log = ((self.logarithms[0], fmpq(1)),)
            self.logarithms.insert(0, self._monomials.setdefault(log, Monomial(self, log, depth)))

    @cached_property
    def field(self) -> Field:
        return self._field or Field()

    def value(self, expression: sp.Expr) -> Ball:
        """A root's own equation is zero there at any precision, and `settled` knows it."""
        return ball(substitute([expression], self.held)[0], 2 if holds(IsolatedRoot, expression) else 16)

    def number(self, expression: sp.Expr) -> Coefficient:
        if expression.is_Rational:
            return fmpq(expression.p, expression.q)
        return Constant(self.value(expression), lambda: self.field(expression))

    def written(self, value: Coefficient) -> sp.Expr:
        if type(value) is Constant:
            return self.field.expression(self.field.number(0) + value.exact)
        return sp.Rational(int(value.p), int(value.q))

    def applied(self, value: Ball, function: Callable[..., sp.Expr], *arguments: Coefficient) -> Constant:
        """A function of coefficients, whose ball the caller has worked out."""
        return Constant(value, lambda: self.field(function(*map(self.written, arguments))))

    def settled(self, value: Coefficient) -> Coefficient | None:
        """Exactly zero, or with a ball that shows its sign. None if neither can be had."""
        if type(value) is not Constant or ball_sign(value.ball):
            return value
        try:
            if not value.exact:
                return fmpq(0)
            number = self.number(written := self.written(value))
            if type(number) is not Constant or ball_sign(number.ball):
                return number
            # The equation that defines a root is zero there, and so is any multiple of it.
            equations = [self.field(root.args[0](root)).zeros() for root in written.atoms(IsolatedRoot)]
            zeros = {str(factor) for factor in value.exact.zeros()}
            return fmpq(0) if any({str(factor) for factor in factors} <= zeros for factors in equations) else None
        except (TooLarge, DivisionByZero):
            return None

    def monomial(self, log: Iterable[Term]) -> Monomial:
        terms, key = [], []
        for monomial, sum_ in sorted(_gathered(log).items(), key=_first, reverse=True):
            if (value := self.settled(sum_)) is None:
                raise NoExpansion
            name = self.written(value) if type(value) is Constant else value
            if isinstance(name, sp.Rational):
                value = name = self.number(name)
            if name != 0:
                terms.append((monomial, value))
                key.append((monomial, name))
        if tuple(key) not in self._monomials:
            self._monomials[tuple(key)] = Monomial(self, terms)
        return self._monomials[tuple(key)]

    def share(self, small: Monomial, large: Monomial) -> Ball:
        """Encloses small/large."""
        if small is large or self.start is None:
            return ONE if small is large else ZERO
        if small.depth is not None and large.depth is not None:  # ln u/u falls from u = e on, and never passes 1/e
            return ZERO.union(small.least / large.least if small.least >= 1 else 1 / arb.const_e())
        return ZERO.union((small * large.inverse).largest)

    def series(self, terms: Iterable[Term] = (), rests: Iterable[tuple[Monomial, Ball]] = ()) -> Transseries:
        """The sum, with as many exact terms as the scale keeps."""
        rests, kept = list(rests), list[Term]()
        top = max((monomial for monomial, _ in rests), default=None)
        for monomial, sum_ in sorted(_gathered(terms).items(), key=_first, reverse=True):
            if top is not None and not top < monomial:
                rests.append((monomial, enclosed(sum_)))
            elif (value := self.settled(sum_)) is None or type(value) is Constant or value:
                if value is None or len(kept) == self.length:
                    top = monomial
                    rests.append((monomial, enclosed(sum_ if value is None else value)))
                else:
                    kept.append((monomial, value))
        if top is None:
            return Transseries(self, kept, None)
        shares = [b if m is top else b * self.share(m, top) for m, b in rests if m is top or self.start is not None]
        return Transseries(self, kept, (top, sum(shares, ZERO)))

    def constant(self, value: Coefficient) -> Transseries:
        return self.series([(self.one, value)])

    def bounded(self, value: Ball, monomial: Monomial | None = None) -> Transseries:
        """Any function that stays within the ball, times the monomial."""
        if not value.is_finite():
            raise Undecided
        return Transseries(self, [], (monomial or self.one, value))


def _first(pair: Term) -> Monomial:
    return pair[0]


def _gathered(terms: Iterable[Term]) -> dict[Monomial, Coefficient]:
    sums: dict[Monomial, Coefficient] = {}
    for monomial, value in terms:
        sums[monomial] = sums[monomial] + value if monomial in sums else value
    return sums


class Transseries:
    def __init__(self, scale: Scale, terms: Sequence[Term], rest: tuple[Monomial, Ball] | None) -> None:
        self.scale, self.terms, self.rest = scale, terms, rest
        self.balls = [(monomial, enclosed(value)) for monomial, value in terms] + ([rest] if rest else [])

    def __bool__(self) -> bool:
        return bool(self.terms or self.rest)

    def __add__(self, other: Transseries) -> Transseries:
        return total([self, other])

    def __sub__(self, other: Transseries) -> Transseries:
        return self + other.times(fmpq(-1))

    def __mul__(self, other: Transseries) -> Transseries:
        # In the limit only the largest remainder counts, and no product below it need be formed.
        reach = 1 if self.scale.start is None else None
        rests = [(m * self.rest[0], b * self.rest[1]) for m, b in other.balls[:reach]] if self.rest else []
        if other.rest:
            rests += [(m * other.rest[0], b * other.rest[1]) for m, b in self.balls[: len(self.terms)][:reach]]
        top, terms = max((m for m, _ in rests), default=None) if reach else None, []
        for m, a in self.terms:
            for n, b in other.terms:
                if top is not None and m * n < top:
                    break
                terms.append((m * n, a * b))
        return self.scale.series(terms, rests)

    def times(self, value: Coefficient, monomial: Monomial | None = None) -> Transseries:
        """By one term that is not zero."""
        by = monomial or self.scale.one
        rest = self.rest and (self.rest[0] * by, self.rest[1] * enclosed(value))
        return Transseries(self.scale, [(m * by, c * value) for m, c in self.terms], rest)

    def over(self, monomial: Monomial) -> Ball:
        """Encloses the function divided by a monomial that is at least its leading one."""
        return sum((value * self.scale.share(m, monomial) for m, value in self.balls), ZERO)

    @property
    def sign(self) -> int:
        """Zero only for the function that is zero."""
        if not self:
            return 0
        if not (sign := ball_sign(self.over(self.balls[0][0]))):
            raise Undecided
        return sign

    @property
    def growth(self) -> int:
        """1 if the function tends to +∞, −1 if to −∞, and 0 if it stays bounded."""
        if self and self.scale.one < self.balls[0][0]:
            return self.sign
        if not self.over(self.scale.one).is_finite():
            raise Undecided
        return 0

    def split(self) -> tuple[Coefficient, Transseries]:
        """A bounded function as an exact constant and the rest, which vanishes unless it is only known as a ball."""
        if self.terms and self.terms[0][0] is self.scale.one:
            return self.terms[0][1], Transseries(self.scale, self.terms[1:], self.rest)
        return fmpq(0), self

    @property
    def vanishes(self) -> bool:
        return not self or self.balls[0][0] < self.scale.one

    def taylor(self, coefficient: Callable[[int], Coefficient], remainder: Callable[[int, Ball], Ball]) -> Transseries:
        """f(self) for a vanishing series. `remainder` is a Taylor coefficient of f over a ball, for Lagrange's form."""
        scale = self.scale
        if not self:
            return scale.constant(coefficient(0))
        found = scale.bounded(remainder(scale.length, ZERO.union(self.over(scale.one))))
        for order in reversed(range(scale.length)):
            found = found * self + scale.constant(coefficient(order))
        return found

    def _factored(self) -> tuple[Monomial, Coefficient, Transseries]:
        """m, c and ε in c·m·(1 + ε)."""
        monomial, value = self.terms[0]
        return monomial, value, Transseries(self.scale, self.terms[1:], self.rest).times(value**-1, monomial.inverse)

    def __pow__(self, power: Coefficient) -> Transseries:
        scale, whole = self.scale, type(power) is not Constant and power.q == 1
        if whole and power > 0 and power.p % 2 == 0 and self.rest and not self.terms and self.rest[1].contains(0):
            return scale.bounded(ZERO.union(self.rest[1].abs_upper() ** int(power.p)), self.rest[0] ** power)
        if whole and 0 < power < 4:
            return self if power == 1 else self * self ** (power - 1)
        if not self or (self.sign < 0 and not whole):
            raise NoExpansion
        exponent = int(power.p) if whole else enclosed(power)
        if not self.terms:
            return scale.bounded(monotone(lambda x: x**exponent, self.balls[0][1]), self.balls[0][0] ** power)
        monomial, value, small = self._factored()
        binomials = [fmpq(1)]
        for order in range(scale.length):
            binomials.append(binomials[-1] * (power + -order) * fmpq(1, order + 1))
        series = small.taylor(binomials.__getitem__, lambda k, x: enclosed(binomials[k]) * (1 + x) ** (exponent - k))
        if value != 1:
            exact = whole and (type(value) is Constant or abs(exponent) < 64)
            value = value**exponent if exact else scale.applied(enclosed(value) ** exponent, _power, value, power)
        return series.times(value, monomial**power)

    def log(self) -> Transseries:
        """Of the absolute value."""
        scale = self.scale
        if not self.sign:
            raise NoExpansion
        if not self.terms:
            monomial, factor = self.balls[0]
            return scale.series(monomial.log, [(scale.one, monotone(lambda x: abs(x).log(), factor))])
        monomial, value, small = self._factored()
        value = value * self.sign
        constant = fmpq(0) if value == 1 else scale.applied(enclosed(value).log(), _logarithm, value)
        series = small.taylor(
            lambda k: fmpq((-1) ** (k + 1), k) if k else constant, lambda k, x: (-1) ** (k + 1) / (k * (1 + x) ** k)
        )
        return scale.series([*monomial.log, *series.terms], filter(None, [series.rest]))

    def exp(self) -> Transseries:
        scale, large = self.scale, [term for term in self.terms if self.scale.one < term[0]]
        if self.rest and scale.one < self.rest[0]:  # no exact exponent, but half of a falling one is a bound
            if not large or not self.over(large[0][0]) < enclosed(large[0][1]) / 2 < 0:
                raise Undecided
            return scale.bounded(ZERO.union(ONE), scale.monomial([(large[0][0], large[0][1] * fmpq(1, 2))]))
        value, small = Transseries(scale, self.terms[len(large) :], self.rest).split()
        if not small.vanishes:
            return scale.bounded(monotone(arb.exp, small.balls[0][1]), scale.monomial(large))
        series = small.taylor(lambda k: fmpq(1, factorial(k)), lambda k, x: x.exp() / factorial(k))
        factor = fmpq(1) if value == 0 else scale.applied(enclosed(value).exp(), sp.exp, value)
        return series.times(factor, scale.monomial(large))


def total(parts: Sequence[Transseries]) -> Transseries:
    return parts[0].scale.series([term for part in parts for term in part.terms], [p.rest for p in parts if p.rest])


def _power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    return sp.Pow(base, exponent, evaluate=False)


def _logarithm(value: sp.Expr) -> sp.Expr:
    return sp.log(value, evaluate=False)
