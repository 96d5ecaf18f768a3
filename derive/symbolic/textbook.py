"""Writing a rational function as a textbook would: p*(1 - p), not -p**2 + p."""

from __future__ import annotations

import sympy as sp

from derive.symbolic.rational_functions import Polynomial, Ratio, Ring, coefficients, occurring
from derive.symbolic.shared_parts import tree_size
from derive.symbolic.signs import Signs

_SMALL = 40  # terms; up to here it pays to compare several forms
_TANGENTS = {sp.sin: (sp.cos, sp.tan), sp.sinh: (sp.cosh, sp.tanh)}


def _merge_powers(product: sp.Expr) -> sp.Expr:
    """x * x**k as x**(k + 1), b * sqrt(-b) as -(-b)**(3/2), and sin/cos as tan."""
    if not product.is_Mul:
        return product
    powers: dict[sp.Expr, sp.Expr] = {}
    constant, factors = product.as_coeff_mul()
    for base, power in (factor.as_base_exp() for factor in factors):
        powers[base] = powers.get(base, 0) + power
    roots = {base for base, power in powers.items() if not power.is_Integer}
    for base, power in list(powers.items()):
        if power.is_Integer and roots and -base in roots and -base in powers:
            powers[-base] += powers.pop(base)
            constant *= (-1) ** abs(power)
        elif base.func in _TANGENTS and powers.get(partner := _TANGENTS[base.func][0](*base.args)) == -power:
            del powers[partner]
            powers[_TANGENTS[base.func][1](*base.args)] = powers.pop(base)
    return sp.Mul(constant, *[base**power for base, power in powers.items()])


class TextbookForm:
    def __init__(self, ring: Ring, signs: Signs) -> None:
        self.ring, self.signs, self._written = ring, signs, dict[str, sp.Expr]()

    def __call__(self, value: Ratio) -> sp.Expr:
        """The shortest of the factored form, a sum over a plain denominator, and a sum over logarithms."""
        if (number := value.rational()) is not None:
            return number
        forms, factors = [self._factored(value)], value.factors()[1]
        sums = [(factor, power) for factor, power in factors if len(factor) > 1]
        above = [(factor, power) for factor, power in sums if power > 0]
        if above and len(value) <= _SMALL and sum(power for _, power in above) <= 3:
            below = self.ring.number(1)
            for factor, power in factors:
                below *= self.ring.whole(factor) ** max(-power, 0)
            top = (value * below * value.scale.q).top
            if len(sums) == len(above):
                forms.append(sp.Add(*[self._factored(term / (below * value.scale.q)) for term in self.ring.terms(top)]))
            if (collected := self._by_logarithms(top, below * value.scale.q)) is not None:
                return min([collected, *forms], key=lambda form: tree_size(form) * (1 if form is collected else 1.5))
        return min(forms, key=tree_size)

    def _factored(self, value: Ratio) -> sp.Expr:
        constant, factors = value.factors()
        written: list[tuple[Polynomial, int]] = []
        free = []  # the factors whose sign may be turned
        for factor, power in factors:
            sign = self.signs.of_factor(factor) if len(factor) > 1 else 1
            if not sign:
                free += [len(written)] if power % 2 else []
                sign = -1 if len(factor) <= _SMALL and self.ring.expanded(factor).could_extract_minus_sign() else 1
            written.append((factor * sign, power))
            constant *= sign ** abs(power)
        if constant < 0 and free:  # (1 - 2p)/q, not -(2p - 1)/q
            position = max(free, key=lambda k: written[k][1])
            written[position], constant = (-written[position][0], written[position][1]), -constant
        return _merge_powers(sp.Mul(constant, *[self._irreducible(factor) ** power for factor, power in written]))

    def _irreducible(self, polynomial: Polynomial) -> sp.Expr:
        """Expanded, or collected in its largest function if that is much shorter."""
        if (key := str(polynomial)) not in self._written:
            forms, indices = [self.ring.expanded(polynomial)], occurring(polynomial)
            if 3 < len(polynomial) <= _SMALL and len(indices) <= 8 and polynomial.total_degree() > 1:
                pivot = max(indices, key=lambda i: tree_size(self.ring.generators[i]) * len(polynomial.derivative(i)))
                powers = enumerate(coefficients(polynomial, pivot))
                forms.append(
                    sp.Add(*[self._factored(self.ring.whole(c)) * self.ring.generators[pivot] ** k for k, c in powers])
                )
            self._written[key] = min(forms, key=lambda form: tree_size(form) * (1 if form is forms[0] else 1.25))
        return self._written[key]

    def _by_logarithms(self, top: Polynomial, below: Ratio) -> sp.Expr | None:
        """Σ c·log(x), with c·log(x) − c·log(y) joined, if the value is linear in its logarithms."""
        logs = [i for i in occurring(top) if isinstance(self.ring.generators[i], sp.log | sp.loggamma)]
        if not logs or set(logs) & set(below.generators()):
            return None
        weights = {}
        for index in logs:
            top, *higher = coefficients(top, index) or [top]
            if len(higher) != 1 or set(logs) & set(occurring(higher[0])):
                return None
            weights[self.ring.generators[index]] = self.ring.whole(higher[0]) / below
        terms = [self(self.ring.whole(top) / below)]
        while weights:
            call, weight = weights.popitem()
            if isinstance(call, sp.log):
                sides = {1: [call.args[0]], -1: []}
                for other in [other for other in weights if isinstance(other, sp.log)]:
                    if (side := (weights[other] / weight).rational()) in sides:
                        sides[side].append(other.args[0])
                        del weights[other]
                if sides[-1] and (self.signs.of(weight) or weight.scale) < 0:
                    weight, sides = -weight, {1: sides[-1], -1: sides[1]}
                call = sp.log(sp.Mul(*sides[1], *[1 / factor for factor in sides[-1]]))
            terms.append(self(weight) * call)
        return sp.Add(*terms)
