"""The shortest way to write a formula in a few named parts. Every step is exact algebra on rational functions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import sympy as sp

from derive.symbolic.cumulant_function import Cumulant
from derive.symbolic.field import Field
from derive.symbolic.functions import Sign
from derive.symbolic.named_function import Named
from derive.symbolic.power_sums import IndexSum, NotSymmetric, PowerSums
from derive.symbolic.printing import as_call
from derive.symbolic.rational_functions import Polynomial, Ratio, TooLarge, coefficients, occurring
from derive.symbolic.shared_parts import parts, substitute, symbols_in
from derive.symbolic.symbols import N

# A formula that is longer, or uses its average part more often, is a graph, which multiplying out would only lengthen.
_LONGEST, _SHARED = 200_000, 40
_TERM_PAIRS = 200_000
_SEARCHED = 150  # terms; up to here it pays to compare several forms
_CENTRE = sp.Dummy(real=True)
_FRACTION = 2  # what a fraction within a sum costs the reader, in symbols


def lengths(expression: sp.Basic, fraction: int = _FRACTION) -> dict[sp.Basic, int]:
    """Of every part, in symbols as a reader counts them: ψ′(α) has two."""
    found: dict[sp.Basic, int] = {}
    for part in parts(expression):
        shown = part.args[-1:] if isinstance(part, Named | sp.polygamma) else part.args
        shown = part.args[:1] if isinstance(part, IndexSum) or (part.is_Pow and part.exp.is_Integer) else shown
        shown = call[2] if (call := as_call(part)) else shown
        plain = part.is_Add or part.is_Mul or (part.is_Pow and part.exp == -1)
        found[part] = sum(found.get(child, 1) for child in shown) + (not plain)
        found[part] -= part.is_Mul and part.args[0] == -1
        found[part] += fraction * sum(map(_storeys, part.args)) + all(map(_is_negated, part.args)) if part.is_Add else 0
    return found


def _is_negated(term: sp.Expr) -> bool:
    return bool(term.as_coeff_Mul()[0].is_negative)


def _is_fraction(term: sp.Expr) -> bool:
    return any(f.is_Pow and f.exp.is_Rational and f.exp < 0 for f in sp.Mul.make_args(term))


def _storeys(term: sp.Expr) -> int:
    """1 for a fraction, and more for one that holds fractions."""
    factors = sp.Mul.make_args(term)
    if not _is_fraction(term):
        return 0
    return 1 + 3 * any(map(_is_fraction, (inner for f in factors if f.is_Add for inner in f.args)))


def length(expression: sp.Basic, fraction: int = _FRACTION) -> int:
    return lengths(expression, fraction)[expression]


class Skeleton(Field):
    """Takes each function and root as it stands, so that nothing but sums and products is rearranged."""

    def _convert(self, node: sp.Expr) -> Ratio:
        if node.is_Rational or node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer):
            return super()._convert(node)
        if isinstance(node, sp.exp) and (multiple := node.exp.as_coeff_Mul()[0]).is_Integer and abs(multiple) < 64:
            return self.generator(sp.exp(node.exp / multiple)) ** int(multiple)
        return self.generator(node)


class Part(NamedTuple):
    name: sp.Symbol
    value: Ratio
    chosen: bool  # by the user, who then wants to see it wherever it is no worse


class ShortForms:
    def __init__(self, sign: Sign, group: Sequence[sp.Symbol] = (), running: sp.Symbol | None = None) -> None:
        """`group` are exchangeable symbols, and `running` the one that stands for each of them in a sum."""
        self.field, self.group, self.running = Skeleton((), sign, _TERM_PAIRS), group, running
        self.whole: dict[sp.Expr, sp.Expr] = {}  # parts that are replaced wherever they stand whole
        self.parts: list[Part] = []
        self._centres: list[Ratio] = []
        self._sums = cache(lambda fixed: PowerSums(self.field, group, running, fixed))
        self._forms: dict[tuple, sp.Expr] = {}
        self._written: dict[tuple[sp.Expr, int | None], sp.Expr] = {}

    def define(self, name: sp.Symbol, meaning: sp.Expr, chosen: bool = False, factor: bool = False) -> None:
        """A `factor` is only looked for once a formula is cancelled."""
        (meaning,) = substitute([meaning], self.whole)
        if meaning.is_Pow and meaning.exp == sp.S.Half:
            meaning, name = meaning.base, name**2
        with suppress(TooLarge):
            value = self.field(meaning)
            if name.is_Symbol:
                self.parts.append(Part(name, value, chosen))
            with suppress(NotSymmetric):
                if self.group and (summed := self._sums(0)(value)).generators() != value.generators():
                    if isinstance(total := self.field.expression(summed), IndexSum):
                        self.whole[total] = name
                    elif name.is_Symbol:
                        self.parts.append(Part(name, summed, chosen))
        if not factor:
            self.whole |= {meaning: name, sp.log(meaning): sp.expand_log(sp.log(name))}
        self._written.clear()
        self._forms.clear()

    def expand_about(self, total: sp.Expr) -> None:
        """Write a polynomial in powers of this short sum, where that shortens it: (a + t)² + t."""
        self._centres.append(self.field(total))

    def in_sums(self, expression: sp.Expr, fixed: int = 0) -> Ratio:
        """Raises `NotSymmetric` unless it is symmetric in the group, but for that many of its first symbols."""
        summed = self._sums(fixed)(self.field(expression))
        if any(self.field.generators[i] in self.whole for i in summed.generators()):
            return self.field(*substitute([self.field.expression(summed)], self.whole))
        return summed

    def __call__(self, expression: sp.Expr, fixed: int | None = None) -> sp.Expr:
        """With `fixed`, in sums over the group where it is symmetric in the other symbols."""
        sizes = lengths(expression)
        if sizes[expression] > min(_LONGEST, _SHARED * len(sizes)):
            return expression
        return self._write(substitute([expression], self.whole)[0], fixed)

    def _write(self, node: sp.Expr, fixed: int | None) -> sp.Expr:
        if (
            not isinstance(node, sp.Expr)
            or not node.args
            or isinstance(node, sp.Derivative | sp.Subs | sp.Sum | sp.Integral)
        ):
            return node
        if (node, fixed) not in self._written:
            self._written[node, fixed] = self._anew(node, fixed)
        return self._written[node, fixed]

    def _anew(self, node: sp.Expr, fixed: int | None) -> sp.Expr:
        if not (node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer)):
            children = tuple(self._write(child, fixed) for child in node.args)
            return node if children == node.args else node.func(*children)
        if N in symbols_in(node):
            return self._by_powers_of_n(node, fixed)
        inner = {leaf: self._write(leaf, fixed) for leaf in _leaves(node) if leaf.args}
        (node,) = substitute([node], inner)
        try:
            value, summed = self.field(node), False
            with suppress(NotSymmetric):
                if fixed is not None and symbols_in(node) & set(self.group[fixed:]):
                    value, summed = self.in_sums(node, fixed), True
            shortest = self._shortest(value)
            if summed and length(shortest) > length(node) + _FRACTION:
                return self._write(node, None)
        except TooLarge:
            return node
        return shortest if summed or length(shortest) < length(node) + self._uses_choice(shortest) else node

    def _by_powers_of_n(self, node: sp.Expr, fixed: int | None) -> sp.Expr:
        """The way that N enters stays as it is."""
        if node.is_Pow:
            return self._write(node.base, fixed) ** node.exp
        if node.is_Mul:
            free, rest = _apart_from_n(node)
            return sp.Mul(self._write(free, fixed), *[self._write(f, fixed) for f in sp.Mul.make_args(rest)])
        weights = defaultdict(list)
        for free, rest in map(_apart_from_n, node.args):
            weights[rest].append(free)
        terms = [self._write(sp.Add(*free), fixed) * self._write(rest, fixed) for rest, free in weights.items()]
        return sp.Add(*terms)

    def _uses_choice(self, expression: sp.Expr) -> bool:
        return bool(symbols_in(expression) & {part.name for part in self.parts if part.chosen})

    def _shortest(self, value: Ratio) -> sp.Expr:
        best = self._arranged(value := self._factor_by_factor(value))
        for part in self.parts if len(value) <= _SEARCHED else ():
            for _, other in self._eliminating(value, part) if part.chosen else ():
                if length(form := self._arranged(other := self._factor_by_factor(other))) <= length(best):
                    value, best = other, form
        return best

    def _factor_by_factor(self, value: Ratio) -> Ratio:
        """Each sum in the named parts, where that shortens it.

        The parts that derive named must halve its terms, or replace a sum over indices.
        """
        constant, factors = value.factors()
        result = self.field(constant)
        for factor, power in factors:
            best = self.field.whole(factor)
            for part in self.parts if 1 < len(factor) <= _SEARCHED else ():
                others = [best]
                for gone, other in self._eliminating(best, part):
                    halves = len(other) - len(other.powers) <= len(factor) / 2
                    others += [other] * (part.chosen or halves or isinstance(gone, IndexSum))
                best = min(others, key=lambda other: length(self._arranged(other))) if others[1:] else best
            result *= best**power
        return result

    def _eliminating(self, value: Ratio, part: Part) -> Iterator[tuple[sp.Expr, Ratio]]:
        """The value without one generator, for each in which the part is a quotient of linear functions."""
        field, zero = self.field, self.field.number(0)
        relation = field.lift((part.value - field(part.name)).top)
        for index in sorted(set(value.generators()) & set(part.value.generators())):
            if len(line := coefficients(relation, index)) == 2 and not line[0].is_zero():
                root = -field.whole(line[0]) / field.whole(line[1])
                top, bottom = (
                    sum((field.whole(c) * root**k for k, c in enumerate(coefficients(field.lift(side), index))), zero)
                    for side in (value.top, value.bottom)
                )
                yield field.generators[index], top / bottom

    def _arranged(self, value: Ratio) -> sp.Expr:
        value.factor()
        if (key := (str(value.scale), *sorted(value.powers.items()))) not in self._forms:
            self._forms[key] = self._arranged_anew(value)
        return self._forms[key]

    def _arranged_anew(self, value: Ratio) -> sp.Expr:
        """As a textbook would, or with its longest sum collected in the highest derivatives."""
        longest, power = max(value.factors()[1], key=lambda pair: (len(pair[0]), pair[1] == 1), default=(None, 0))
        if longest is None or len(longest) < 3 or not (weights := self._collected(longest)):
            return self._textbook(value)
        outside = value / self.field.whole(longest) ** power
        if power != 1:
            sign, total = self._signed(self.field.whole(longest))
            return min(total**power * self._arranged(outside * sign ** abs(power)), self._textbook(value), key=length)
        terms = {highest: weight * outside for highest, weight in weights.items()}
        forms = [self._taken_out(outside, terms)]
        if len(value) <= _SEARCHED:
            forms.append(self._taken_out(self._common(list(terms.values()), outside), terms))
        return min([*forms, self._textbook(value)], key=length)

    def _textbook(self, value: Ratio) -> sp.Expr:
        best = _minus_in_front(self.field.expression(value))
        if not self._centres or len(value) > _SEARCHED:
            return best
        constant, factors = value.factors()
        signed = [(self._centred(self.field.whole(factor)), power) for factor, power in factors]
        other = sp.Mul(constant, *[written**power for written, power in signed])
        return other if length(other) < length(best) - 1 else best

    def _centred(self, polynomial: Ratio) -> sp.Expr:
        forms = [self.field.expression(polynomial)]
        for centre in self._centres if len(polynomial) > 3 else ():
            for _, other in self._eliminating(polynomial, Part(_CENTRE, centre, False)):
                powers = coefficients(self.field.lift(other.top), self.field.index[_CENTRE])
                weights = [self.field.expression(self.field.whole(c) / self.field.whole(other.bottom)) for c in powers]
                forms.append(sp.Add(*[weight * self.field.expression(centre) ** k for k, weight in enumerate(weights)]))
        return min(forms, key=length)

    def _common(self, terms: list[Ratio], outside: Ratio) -> Ratio:
        """What all have in their numerators, or all in their denominators."""
        common = self.field(outside.factors()[0])
        for factor, _ in outside.factors()[1]:
            powers = [sum(power for own, power in term.factors()[1] if str(own) == str(factor)) for term in terms]
            common *= self.field.whole(factor) ** (min(powers, key=abs) if min(powers) * max(powers) > 0 else 0)
        return common

    def _taken_out(self, factor: Ratio, terms: dict[sp.Expr, Ratio]) -> sp.Expr:
        inside = [self._signed(weight / factor) for weight in terms.values()]
        sign, outside = self._signed(factor)
        flip = -1 if sum(sign for sign, _ in inside) < 0 or (sign < 0 and not sum(sign for sign, _ in inside)) else 1
        total = sp.Add(
            *[sp.Mul(flip * own, weight, highest) for (own, weight), highest in zip(inside, terms, strict=True)]
        )
        return sp.Mul(flip * sign, outside, total)

    def _signed(self, value: Ratio) -> tuple[int, sp.Expr]:
        """Where the sign of a difference is not known, its shortest term is the positive one."""
        written = self._shortest(value)
        sums = [f for f in sp.Mul.make_args(written) if f.is_Add]
        if len(sums) != 1:
            return (-1, -written) if written.could_extract_minus_sign() else (1, written)
        signs = [-1 if term.could_extract_minus_sign() else 1 for term in sorted(sums[0].args, key=length)]
        own = self.field.sign(sums[0]) or (sum(signs) and (1 if sum(signs) > 0 else -1)) or signs[0]
        rest = sp.Mul(*[f for f in sp.Mul.make_args(written) if f != sums[0]])
        outer = -1 if rest.could_extract_minus_sign() else 1
        return own * outer, sp.Mul(outer * rest, own * sums[0])

    def _collected(self, polynomial: Polynomial) -> dict[sp.Expr, Ratio]:
        """Its coefficients as a polynomial in the highest derivatives that it holds. Empty if it has none."""
        field, polynomial = self.field, self.field.lift(polynomial)
        orders = {index: _order(field.generators[index]) for index in occurring(polynomial)}
        highest = [index for index, order in orders.items() if order == max(orders.values())]
        if len(highest) == len(orders):
            return {}
        layers = {sp.S.One: polynomial}
        for index in highest:
            layers = {
                monomial * field.generators[index] ** k: c
                for monomial, rest in layers.items()
                for k, c in enumerate(coefficients(rest, index))
                if not c.is_zero()
            }
        return {monomial: field.whole(weight) for monomial, weight in layers.items()}


def _minus_in_front(product: sp.Expr) -> sp.Expr:
    """−x (a + b), and not x (−a − b)."""
    turned = [f.is_Add and all(map(_is_negated, f.args)) for f in product.args] if product.is_Mul else []
    if not any(turned):
        return product
    return sp.Mul((-1) ** sum(turned), *[-f if turn else f for f, turn in zip(product.args, turned, strict=True)])


def _order(generator: sp.Expr) -> int:
    """How often ψ was differentiated to give it, roughly. A plain symbol comes last."""
    orders = [-2 if generator.is_Symbol else -1]
    for part in parts(generator):
        if isinstance(part, sp.polygamma | Named) and (order := part.args[-2]).is_Integer:
            orders.append(int(order))
        elif isinstance(part, Cumulant | sp.Derivative):
            orders.append(len(part.args[0].index) if isinstance(part, Cumulant) else int(part.derivative_count))
    return max(orders)


def _apart_from_n(term: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    free, rest = sp.sift(sp.Mul.make_args(term), lambda factor: N not in symbols_in(factor), binary=True)
    return sp.Mul(*free), sp.Mul(*rest)


def _leaves(node: sp.Expr) -> set[sp.Expr]:
    """What sums, products and whole powers are made of."""
    seen, waiting, found = {node}, [node], set()
    while waiting:
        part = waiting.pop()
        if part.is_Add or part.is_Mul or (part.is_Pow and part.exp.is_Integer):
            waiting += (new := set(part.args) - seen)
            seen |= new
        else:
            found.add(part)
    return found
