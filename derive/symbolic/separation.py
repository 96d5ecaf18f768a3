"""Writing an expression as Σ f_j(parameters)·s_j(x), with as few terms as possible."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import sympy as sp

from derive.symbolic.field import Field
from derive.symbolic.rational_functions import Ratio, TooLarge
from derive.symbolic.shared_parts import parts, substitute, symbols_in

_MAX_MONOMIALS = 2_000

View = Callable[[sp.Expr], sp.Expr]  # what a function of x is on one part of the support


class Entangled(Exception):
    """A term depends on x and on a parameter, but is no product of a function of each."""

    def __init__(self, term: sp.Expr) -> None:
        self.term = term


class DensityCase(NamedTuple):
    """The conditions of a density's cases exclude one another."""

    condition: sp.Basic
    density: sp.Expr


class Separated(NamedTuple):
    coefficients: list[sp.Expr]  # in the parameters
    statistic: list[sp.Expr]
    in_x: sp.Expr  # what is left, constants included
    in_parameters: sp.Expr


def monomials(field: Field, value: Ratio, symbols: Collection[sp.Symbol], below: Ratio) -> dict[sp.Expr, Ratio]:
    """value·below as Σ c·m, for monomials m in the generators that hold the symbols, and c free of them."""
    value *= below
    outside = field.number(1)
    for factor, power in value.factors()[1]:
        outside *= field.whole(factor) ** min(power, 0)
    found: dict[sp.Expr, Ratio] = {}
    if len(top := (value / outside * value.scale.q).top) > _MAX_MONOMIALS:
        raise TooLarge
    for term in field.terms(top) if value else []:
        own = field.number(1)
        for factor, power in term.factors()[1]:
            own *= field.whole(factor) ** (power * field.depends_on(field.whole(factor), symbols))
        key = field.expression(own)
        found[key] = found.get(key, field.number(0)) + term / own * outside / value.scale.q
    return found


def common_denominator(field: Field, values: Sequence[Ratio], symbols: Collection[sp.Symbol]) -> Ratio:
    deepest: dict[str, tuple[int, Ratio]] = {}
    for factor, power in (pair for value in values for pair in value.factors()[1]):
        if -power > deepest.get(str(factor), (0,))[0] and field.depends_on(field.whole(factor), symbols):
            deepest[str(factor)] = -power, field.whole(factor)
    return sp.prod([factor**power for power, factor in deepest.values()], field.number(1))


def basis(field: Field, values: Sequence[Ratio], symbols: Collection[sp.Symbol]) -> list[dict[int, Ratio]]:
    """Each value as a combination of the earliest independent ones, with weights free of the symbols."""
    below = common_denominator(field, values, symbols)
    return dependencies(field, [monomials(field, value, symbols, below) for value in values])


def dependencies(field: Field, vectors: Sequence[dict[Any, Ratio]]) -> list[dict[int, Ratio]]:
    zero, rows, found = field.number(0), [], []  # type: ignore[var-annotated]

    def less(first: dict, second: dict, weight: Ratio) -> dict:
        merged = {key: first.get(key, zero) - second.get(key, zero) * weight for key in first | second}
        return {key: value for key, value in merged.items() if value}

    for position, vector in enumerate(vectors):
        vector, recipe = less(vector, {}, zero), {position: field.number(1)}
        for pivot, row, made_of in rows:
            weight = vector.get(pivot, zero) / row[pivot]
            vector, recipe = less(vector, row, weight), less(recipe, made_of, weight)
        if vector:
            rows.append((next(iter(vector)), vector, recipe))
        found.append({position: field.number(1)} if vector else {k: -w for k, w in recipe.items() if k != position})
    return found


def logarithm(density: sp.Expr, x: sp.Symbol, parameters: Collection[sp.Symbol]) -> sp.Expr:
    """ln of a density, with sums of angles opened up."""
    opened = {
        p: sp.expand_trig(p)
        for p in parts(density)
        if isinstance(p, sp.sin | sp.cos) and p.has(x) and p.has(*parameters)
    }
    # A field takes the distance to an end to be positive, which would lose the value of a sign at that end.
    opened |= {p: p.rewrite(sp.Piecewise) for p in parts(density) if isinstance(p, sp.sign) and p.has(x)}
    constant, rest = substitute([density], opened)[0].as_independent(x, as_Add=False)
    terms = [sp.log(constant, evaluate=constant.is_number)]  # as one, since its factors may be negative in pairs
    for factor in sp.Mul.make_args(rest):
        base, exponent = factor.as_base_exp()
        base = sp.Abs(base, evaluate=False) if exponent.is_even else base
        terms.append(exponent if base is sp.E else exponent * sp.log(base, evaluate=base.is_number))
    return sp.Add(*terms)


def separate(
    field: Field, cases: Sequence[DensityCase], x: sp.Symbol, parameters: Collection[sp.Symbol], views: Sequence[View]
) -> Separated:
    """Of the logarithm. Functions of x are compared through the views, since they need only agree on the support."""
    one, zero = field.number(1), field.number(0)
    functions, weights = _cut_down(field, cases, x, parameters, views)
    functions, weights = _merged(functions, weights, _relations(field, functions, x, views))
    rest = [one, *weights[1:]]
    coefficients, statistic = _merged(rest, [zero, *functions[1:]], basis(field, rest, parameters))
    in_x, in_parameters = statistic[0], weights[0]
    for k, coefficient in enumerate(coefficients[1:], 1):  # a, not a - 1
        offset = field(field.expression(coefficient).as_independent(*parameters, as_Add=True)[0])
        coefficients[k], in_x = coefficient - offset, in_x + offset * statistic[k]
    constant, own = field.expression(in_parameters).as_independent(*parameters, as_Add=True)
    written = ([field.expression(value) for value in values[1:]] for values in (coefficients, statistic))
    return Separated(*written, field.expression(in_x) + constant, own)  # type: ignore[call-arg]


def _terms(
    field: Field, density: sp.Expr, x: sp.Symbol, parameters: Collection[sp.Symbol]
) -> list[tuple[Ratio, Ratio]]:
    """Functions of x, with their weights in the logarithm."""
    value = field(logarithm(density, x, parameters))
    denominators = [factor for factor, power in value.factors()[1] if power < 0]
    for term in [*(field.generators[i] for i in value.generators()), *map(field.expanded, denominators)]:
        if x in symbols_in(term) and symbols_in(term) & set(parameters):
            raise Entangled(term)
    below = common_denominator(field, [value], [x])
    terms = sorted(monomials(field, value, [x], below).items(), key=lambda pair: sp.default_sort_key(pair[0]))
    return [(field(key) / below, weight) for key, weight in terms]


def _cut_down(
    field: Field, cases: Sequence[DensityCase], x: sp.Symbol, parameters: Collection[sp.Symbol], views: Sequence[View]
) -> tuple[list[Ratio], list[Ratio]]:
    """The terms of each case, as functions that are zero outside it. Earlier functions are preferred as statistics."""
    found = [(case, *term) for case in cases for term in _terms(field, case.density, x, parameters)]
    plain = [field.number(1)]
    if cases[1:]:  # x, not x where x > 0
        written, long = (
            [field.expression(f) for _, f, _ in found],
            sum(not case.condition.is_Equality for case in cases),
        )
        shared = [f for f in dict.fromkeys(written) if written.count(f) == long]
        plain += [field(f) for f in shared if all(_is_finite(view(f)) for view in views)]
    cut = [
        field(sp.Piecewise((field.expression(function), case.condition), (0, True))) if cases[1:] else function
        for case, function, _ in found
    ]
    return [*plain, *cut], [*[field.number(0)] * len(plain), *(weight for *_, weight in found)]


def _is_finite(value: sp.Expr) -> bool:
    return not value.has(sp.nan, sp.zoo, sp.oo, -sp.oo, sp.I)


def _relations(field: Field, functions: list[Ratio], x: sp.Symbol, views: Sequence[View]) -> list[dict[int, Ratio]]:
    written, vectors = list(map(field.expression, functions)), [dict[Any, Ratio]() for _ in functions]
    for position, view in enumerate(views):
        values = [field(value if _is_finite(value) else sp.Dummy()) for value in map(view, written)]
        below = common_denominator(field, values, [x])
        for vector, value in zip(vectors, values, strict=True):
            vector |= {(position, key): weight for key, weight in monomials(field, value, [x], below).items()}
    return dependencies(field, vectors)


def _merged(
    values: list[Ratio], partners: list[Ratio], recipes: list[dict[int, Ratio]]
) -> tuple[list[Ratio], list[Ratio]]:
    """Σ value·partner over the independent values alone. The first value, which is 1, always stays."""
    totals: dict[int, Ratio] = {}
    for partner, recipe in zip(partners, recipes, strict=True):
        for position, weight in recipe.items():
            totals[position] = partner * weight + totals.get(position, 0)
    kept = [position for position in sorted(totals) if totals[position] or not position]
    return [values[position] for position in kept], [totals[position] for position in kept]
