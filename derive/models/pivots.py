"""Expectations in closed form, where one substitution z(x) has a gamma or a beta-prime distribution.

Each derivative of the log-density is then a sum of powers and logarithms of z, whose means are derivatives of Γ.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import combinations_with_replacement, product
from math import comb, floor

import sympy as sp

from derive.numerics.cells import Bounds
from derive.numerics.domains.region import Region
from derive.numerics.sums.runs import gaps_of
from derive.symbolic.averages import Index, Stretch
from derive.symbolic.field import Field
from derive.symbolic.rational_functions import DivisionByZero, Ratio, TooLarge
from derive.symbolic.roots import Unsolved, roots
from derive.symbolic.separation import common_denominator, monomials
from derive.symbolic.shared_parts import parts, substitute, symbols_in
from derive.symbolic.singularities import must_be_positive

Z = sp.Dummy("z", positive=True)
# A term's tilts of the two parameters, and its powers of the two logarithms. For a gamma variable it is
# z^p exp(−qz) ln^m z. For a beta-prime one it is w^p v^q ln^m w ln^n v, where w = z/(1 + z) and v = 1 − w.
Term = tuple[sp.Expr, sp.Expr, int, int]
Terms = dict[Term, Ratio]
Tilt = tuple[sp.Expr, sp.Expr]
_LONGEST_SHIFT = 64


class NotClosed(Exception):
    """The substitution does not serve."""


_FAILURES = NotClosed, Unsolved, TooLarge, DivisionByZero


class Pivot:
    """z is Gamma(first, rate second), or beta-prime(first, second). Each branch of x(z) has a share of the mass."""

    def __init__(
        self, x: sp.Symbol, log_density: sp.Expr, margins: Sequence[sp.Expr], region: Region, z: sp.Expr, folded: bool
    ) -> None:
        """If `folded`, the density is even about the end of its support, and the margins leave that end out."""
        self.field = field = Field(region.positive)
        self.z, self.region, self.folded, self._index = z, region, folded, field(Z)
        found = [field.tidy(root) for root in roots(Field([*region.positive, *margins]), z - Z, x)]
        self.branches = [root for root in found if self._inverts(z, x, root, margins)]
        self._logs = [field(substitute([log_density], {x: root})[0]) for root in self.branches]
        self._slopes = [field.diff(field(root), Z) for root in self.branches]
        self.sides = [field.signs.of(slope) or self._sign(field.expression(slope)) for slope in self._slopes]
        if not self.branches or 0 in self.sides:
            raise NotClosed
        self._densities = [
            log + field(sp.log(field.expression(slope * side), evaluate=False) - sp.log(1 + folded))
            for log, slope, side in zip(self._logs, self._slopes, self.sides, strict=True)
        ]
        self._recognise()
        self._derivative, self._terms, self._mean = (
            cache(self._differentiated),
            cache(self._split),
            cache(self._of_term),
        )

    def _sign(self, expression: sp.Expr) -> int:
        return self.field.sign(expression) or (Z not in symbols_in(expression) and self.region.sign(expression))

    def _inverts(self, z: sp.Expr, x: sp.Symbol, root: sp.Expr, margins: Sequence[sp.Expr]) -> bool:
        """Whether the root lies in the support for every z, where it is not a spurious one."""
        field = self.field

        def rises_from_zero(margin: sp.Expr) -> bool:
            return substitute([margin], {Z: sp.S.Zero})[0] == 0 and field.signs.of(field.diff(field(margin), Z)) > 0

        def positive(margin: sp.Expr) -> bool:
            mirrored = field.tidy(substitute([margin], {Z: 1 / Z})[0])
            return field.sign(margin) > 0 or rises_from_zero(margin) or rises_from_zero(mirrored)

        back, *inside = substitute([z, *margins], {x: root})
        real = not root.has(sp.Abs) and all(field.sign(need) >= 0 for need in must_be_positive(root))
        return real and all(map(positive, inside)) and not field(back - Z)

    def _recognise(self) -> None:
        field, z = self.field, self._index
        growth, *others = [z * field.diff(density, Z) + 1 for density in self._densities]
        slope = field.diff(growth, Z)
        self.is_gamma = not field.depends_on(slope, [Z])
        total = -slope * (1 if self.is_gamma else (1 + z) ** 2)
        first = growth + total * (z if self.is_gamma else z / (1 + z))
        if any(growth - other for other in others) or any(field.depends_on(value, [Z]) for value in (first, total)):
            raise NotClosed
        self.first, self.second = map(field.expression, (first, total if self.is_gamma else total - first))
        if self._sign(self.first) <= 0 or self._sign(self.second) <= 0:
            raise NotClosed
        kernel = (first - 1) * field(sp.log(Z)) - total * (z if self.is_gamma else field(sp.log(1 + Z)))
        mass = self._mass(self.first, self.second)
        self.shares = [field(sp.exp(field.expression(d - kernel), evaluate=False)) * mass for d in self._densities]
        self.shares = [self._with_plain_gammas(share) for share in self.shares]
        if sum(self.shares, field.number(-1)):  # so the branches cover the support, and the density is normalised
            raise NotClosed

    @property
    def stretches(self) -> tuple[Stretch, ...]:
        densities = map(self.field.expression, self._densities)
        return tuple(Stretch(Z, root, density) for root, density in zip(self.branches, densities, strict=True))

    def _shifted(self, argument: sp.Expr) -> tuple[sp.Expr, list[Ratio], int]:
        """As a base, which the arguments that differ from it by a whole number share, and the steps from there."""
        constant, rest = (argument := sp.expand_mul(self.field.tidy(argument))).as_coeff_Add()
        if rest == 0 and constant.is_integer and constant <= 0:
            raise NotClosed
        # Γ(1 + ξ) is kept for a ξ of either sign, so that the base is never at a pole.
        shift = floor(constant) - (self._sign(argument - floor(constant)) <= 0)
        if abs(shift) > _LONGEST_SHIFT:
            raise NotClosed
        base = argument - shift
        return base, [self.field(base + k) for k in range(min(shift, 0), max(shift, 0))], 1 if shift > 0 else -1

    def _gamma(self, argument: sp.Expr) -> Ratio:
        base, steps, side = self._shifted(argument)
        return sp.prod([step**side for step in steps], self.field(sp.gamma(base)))

    def _polygamma(self, order: int, argument: sp.Expr) -> Ratio:
        base, steps, side = self._shifted(argument)
        weight = side * (-1) ** order * int(sp.factorial(order))
        return sum((step ** -(order + 1) * weight for step in steps), self.field(sp.polygamma(order, base)))

    def _with_plain_gammas(self, value: Ratio) -> Ratio:
        written = self.field.expression(value)
        calls = [part for part in parts(written) if isinstance(part, sp.gamma)]
        return self.field(substitute([written], {c: self.field.expression(self._gamma(*c.args)) for c in calls})[0])

    def _mass(self, first: sp.Expr, second: sp.Expr) -> Ratio:
        if self.is_gamma:
            return self._gamma(first) / self.field(second**first)
        return self._gamma(first) * self._gamma(second) / self._gamma(first + second)

    def _differentiated(self, branch: int, index: Index) -> Ratio:
        """At fixed x, written in z."""
        if not index:
            return self._logs[branch]
        field, before, axis = self.field, self._derivative(branch, index[:-1]), self.region.theta[index[-1]]
        drift = field.diff(field(self.branches[branch]), axis) / self._slopes[branch]
        return field.diff(before, axis) - drift * field.diff(before, Z)

    def _split(self, branch: int, index: Index) -> Terms:
        return self.terms_of(self._derivative(branch, index))

    def terms_of(self, value: Ratio) -> Terms:
        field, found = self.field, Terms()
        below = common_denominator(field, [value], [Z])
        under = self._exponents(field.expression(below))
        for monomial, weight in monomials(field, value, [Z], below).items():
            p, q, m, n = (above - less for above, less in zip(self._exponents(monomial), under, strict=True))
            if m < 0 or n < 0:
                raise NotClosed
            if self.is_gamma:
                shares = {(p, q, int(m), 0): 1}
            else:  # ln z = ln w − ln v, and ln(1 + z) = −ln v
                shares = {(p, -p - q, k, int(m + n - k)): comb(m, k) * (-1) ** int(m + n - k) for k in range(m + 1)}
            for term, share in shares.items():
                found[term] = weight * share + found.get(term, 0)
        return {term: weight for term, weight in found.items() if weight}

    def _exponents(self, monomial: sp.Expr) -> list[sp.Expr]:
        """Of z, of exp(−z) or 1 + z, of ln z and of ln(1 + z)."""
        found = [sp.S.Zero] * 4
        for factor in sp.Mul.make_args(monomial) if monomial != 1 else ():
            base, power = factor.as_base_exp()
            if base is sp.E and self.is_gamma:
                base, power = 1 + Z, self.field.tidy(-power / Z)
            elif self.is_gamma and base not in (Z, sp.log(Z)):
                raise NotClosed
            if base not in (bases := [Z, 1 + Z, sp.log(Z), sp.log(1 + Z)]) or Z in symbols_in(power):
                raise NotClosed
            found[bases.index(base)] += power
        return found

    def _of_term(self, term: Term) -> Ratio:
        """The tilted mass, times a moment of the logarithms, which follows from their cumulants."""
        p, q, m, n = term
        first, second, field = self.first + p, self.second + q, self.field
        if not m + n:
            return self._mass(first, second) / self._mass(self.first, self.second)

        def cumulant(i: int, j: int) -> Ratio:
            if self.is_gamma:
                return self._polygamma(i - 1, first) - (field(sp.log(second)) if i == 1 else 0)
            own = self._polygamma(i + j - 1, first if i else second) if not i * j else 0
            return own - self._polygamma(i + j - 1, first + second)

        down, across = (1, 0) if m else (0, 1)
        m, n = m - down, n - across
        return sum(
            (
                cumulant(i + down, j + across) * self._mean((p, q, m - i, n - j)) * (comb(m, i) * comb(n, j))
                for i, j in product(range(m + 1), range(n + 1))
            ),
            field.number(0),
        )

    def _total(self, rows: Iterator[Sequence[Terms]]) -> sp.Expr:
        """The mean of a product, whose factors are given for each branch."""
        field, total = self.field, Terms()
        for share, factors in zip(self.shares, rows, strict=True):
            found: Terms = {(sp.S.Zero, sp.S.Zero, 0, 0): share}
            for factor in factors:
                grown = Terms()
                for (a, first), (b, second) in product(found.items(), factor.items()):
                    term = a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]
                    grown[term] = first * second + grown.get(term, 0)
                found = grown
            total |= {term: weight + total.get(term, 0) for term, weight in found.items()}
        return field.expression(sum((w * self._mean(term) for term, w in total.items() if w), field.number(0)))

    def moment(self, indices: Sequence[Index]) -> sp.Expr | None:
        """E[ℓ_α ℓ_β …], wherever `needs` allows. None if it has no closed form."""
        with suppress(*_FAILURES):
            return self._total([self._terms(k, index) for index in indices] for k in range(len(self.branches)))
        return None

    def _orders(self, term: Term) -> Tilt:
        """How a term behaves at each end. ln v vanishes as w does, and ln w as v does."""
        p, q, m, n = term
        return (p, q) if self.is_gamma else (p + n, q + m)

    def needs(self, rank: int) -> list[sp.Expr]:
        """What must be positive for the moments with this many derivatives in all to be finite."""
        axes, branches = range(len(self.region.theta)), range(len(self.branches))
        own: list[set[Tilt]] = [set() for _ in range(rank)]
        for size, branch in product(range(1, rank), branches):
            for index in combinations_with_replacement(axes, size):
                with suppress(*_FAILURES):  # a quadrature finds out for itself
                    own[size] |= set(map(self._orders, self._terms(branch, index)))
        reached = [{(sp.S.Zero, sp.S.Zero)}]
        for size in range(1, rank + 1):
            pairs = (pair for k in range(1, min(size + 1, rank)) for pair in product(own[k], reached[size - k]))
            reached.append({(a[0] + b[0], a[1] + b[1]) for a, b in pairs})
        return self._unproved(set().union(*reached))

    def _unproved(self, tilts: set[Tilt]) -> list[sp.Expr]:
        least: dict[sp.Expr, sp.Expr] = {}
        for p, q in tilts:
            for constant, rest in (
                sp.expand_mul(margin).as_coeff_Add() for margin in (self.first + p, self.second + q)
            ):
                least[rest] = min(constant, least.get(rest, constant))
        margins = {self._essential(constant + rest) for rest, constant in least.items()}
        kept = sorted((margin for margin in margins if self._sign(margin) <= 0), key=sp.default_sort_key)
        for margin in kept[:]:
            if self.region.narrowed([other for other in kept if other != margin]).sign(margin) > 0:
                kept.remove(margin)
        return kept

    def _essential(self, margin: sp.Expr) -> sp.Expr:
        """k − 2, and not 1 − 2/k."""
        top, bottom = sp.fraction(sp.together(margin))
        return top if self._sign(bottom) > 0 else margin

    def survival(self) -> sp.Expr | None:
        """ln P(X > x), where that is elementary."""
        if len(self.branches) > 1 or self.folded:
            return None
        z, rising = self.z, self.sides[0] > 0
        if self.first == 1:
            log = -self.second * (z if self.is_gamma else sp.log(1 + z))  # of P(Z > z)
        elif self.second == 1 and not self.is_gamma:
            log, rising = -self.first * sp.log(1 + 1 / z), not rising
        else:
            return None
        return log if rising else sp.log(1 - sp.exp(log))


def _candidates(density: sp.Expr, log_density: sp.Expr, x: sp.Symbol) -> Iterator[sp.Expr]:
    """What is exponentiated, the odds of the terms of what is raised to a power, and the terms of the logarithm."""
    for part in reversed(list(parts(density))):
        if isinstance(part, sp.exp):
            yield from (-term for term in (part.exp, *sp.Add.make_args(part.exp)))
    for part in parts(density):
        if part.is_Add:
            fixed, moving = part.as_independent(x, as_Add=True)
            yield from (moving / fixed, -moving / part) if fixed != 0 else ()
    yield from (-term for term in sp.Add.make_args(sp.expand_mul(log_density)))
    yield from (x, 1 / x)


def find_pivot(
    density: sp.Expr, log_density: sp.Expr, x: sp.Symbol, ends: Bounds, margins: Sequence[sp.Expr], region: Region
) -> Pivot | None:
    """One that gives the information in closed form. Failing that, any, since it also suits quadrature."""
    supports, best = [([*gaps_of(x, ends), *margins], False)], None
    if ends[0] is not None and ends[1] is None and not margins:
        with suppress(*_FAILURES):
            mirrored = substitute([density], {x: 2 * ends[0] - x})[0]
            supports += [([], True)] * (not Field(region.positive)(mirrored - density))
    for (support, folded), z in product(supports, dict.fromkeys(_candidates(density, log_density, x))):
        with suppress(*_FAILURES):
            if x in symbols_in(z):
                pivot = Pivot(x, log_density, support, region, z, folded)
                if all(pivot.moment([(axis,)] * 2) is not None for axis in range(len(region.theta))):
                    return pivot
                best = best or pivot
    return best
