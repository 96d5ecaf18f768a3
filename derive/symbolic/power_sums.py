"""A rational function that is symmetric in some symbols, written with sums and products over their index."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from math import factorial, perm, prod
from typing import Any

import sympy as sp

from derive.symbolic.field import Field
from derive.symbolic.printing import name_parts
from derive.symbolic.rational_functions import Polynomial, Ratio, occurring
from derive.symbolic.shared_parts import substitute

_MOST_TERMS = 20_000
Monomials = tuple[sp.Expr, ...]  # each in the symbol with the running index


class IndexSum(sp.Function):
    """IndexSum(term, α_m, k): the sum of the term over α_1, …, α_k."""

    is_real = True
    kind = "Sum"

    def _sympystr(self, printer: Any) -> str:
        term, running, count = self.args
        return f"{self.kind}({printer._print(term)}, ({name_parts(running.name)[1]}, 1, {count}))"


class IndexProduct(IndexSum):
    kind = "Product"


class NotSymmetric(Exception):
    pass


def with_index(symbol: sp.Symbol, index: str) -> sp.Symbol:
    return sp.Symbol(f"{name_parts(symbol.name)[0]}_{index}", **symbol.assumptions0)


class PowerSums:
    """For values that are symmetric in the group, but for its first `fixed` symbols."""

    def __init__(self, field: Field, group: Sequence[sp.Symbol], running: sp.Symbol, fixed: int) -> None:
        self.field, self.group, self.running, self.fixed = field, tuple(group), running, fixed
        self.free = self.group[fixed:]
        self._wider = PowerSums(field, group, running, fixed - 1) if fixed else None
        self._distinct, self._owner = cache(self._over_distinct), cache(self._owner_of)

    def __call__(self, value: Ratio) -> Ratio:
        constant, factors = value.factors()
        result, own = self.field(constant), dict.fromkeys(self.free, sp.S.One)
        for factor, power in factors:
            owner, *others = {self._owner(i)[0] for i in occurring(factor)}
            if owner and not others:
                own[owner] *= substitute([self.field.expanded(factor)], {owner: self.running})[0] ** power
            else:
                result *= (self._sum(factor) if others else self.field.whole(factor)) ** power
        if len(set(own.values())) > 1:
            raise NotSymmetric
        return result * self._product(next(iter(own.values()), sp.S.One))

    def _sum(self, polynomial: Polynomial) -> Ratio:
        """With as few symbols fixed as its symmetry allows."""
        with suppress(NotSymmetric):
            if self._wider:
                return self._wider._sum(polynomial)
        common, rest = self._polynomial(polynomial)
        return self._product(common) * rest

    def _product(self, term: sp.Expr) -> Ratio:
        """Over the free symbols."""
        result = self.field.number(1)
        for factor in sp.Mul.make_args(term):
            base, power = factor.as_base_exp() if factor.is_Pow and factor.exp.is_Integer else (factor, 1)
            if base != 1:
                whole = self.field(IndexProduct(base, self.running, len(self.group)))
                result *= (whole / prod(self._at_fixed(base), start=self.field.number(1))) ** int(power)
        return result

    def _owner_of(self, index: int) -> tuple[sp.Symbol | None, sp.Expr]:
        """The one free symbol that a generator holds, and the generator in the running symbol."""
        generator = self.field.generators[index]
        owner, *others = self.field.symbols_of(index) & {*self.free} or [None]
        if others:
            raise NotSymmetric
        return owner, substitute([generator], {owner: self.running})[0] if owner else generator

    def _at_fixed(self, term: sp.Expr) -> list[Ratio]:
        return [self.field(substitute([term], {self.running: symbol})[0]) for symbol in self.group[: self.fixed]]

    def _polynomial(self, polynomial: Polynomial) -> tuple[sp.Expr, Ratio]:
        """The monomial that most symbols have in most terms, and what is left once each has given it up."""
        if len(polynomial) > _MOST_TERMS:
            raise NotSymmetric
        rows, used = [], occurring(polynomial)
        for powers, coefficient in polynomial.terms():
            own: dict[sp.Symbol | None, sp.Expr] = dict.fromkeys([None, *self.free], sp.S.One)
            for owner, generator, power in ((*self._owner(i), int(powers[i])) for i in used if powers[i]):
                own[owner] *= generator**power
            rows.append((int(coefficient), *own.values()))
        counts = Counter(monomial for _, _, *own in rows for monomial in own)
        common = max(counts, key=lambda monomial: (counts[monomial], sp.count_ops(monomial), str(monomial)))
        if all(sum(monomial != 1 for monomial in own) <= 1 for _, _, *own in rows):  # it is a plain sum already
            common = sp.S.One
        orbits = defaultdict(list)
        for coefficient, shared, *monomials in rows:
            rest = sorted((m / common for m in monomials if m != common), key=sp.default_sort_key)
            orbits[shared, tuple(rest)].append(coefficient)
        total = self.field.number(0)
        for (shared, pattern), found in orbits.items():
            repeats = prod(map(factorial, Counter(pattern).values()))
            if len(set(found)) > 1 or len(found) * repeats != perm(len(self.free), len(pattern)):
                raise NotSymmetric
            total += self.field(shared) * self._distinct(pattern) * sp.Rational(found[0], repeats)
        return common, total

    def _over_distinct(self, monomials: Monomials) -> Ratio:
        """The sum of their product over distinct free symbols: over all, less where the last meets another."""
        if not monomials:
            return self.field.number(1)
        *rest, last = monomials
        whole = self.field(IndexSum(last, self.running, len(self.group)) if last != 1 else sp.Integer(len(self.group)))
        total = (whole - sum(self._at_fixed(last))) * self._distinct(tuple(rest))
        return total - sum(self._distinct((*rest[:k], each * last, *rest[k + 1 :])) for k, each in enumerate(rest))
