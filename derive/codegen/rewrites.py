"""A formula in the functions that every language has, arranged to overflow and cancel less in double precision."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from derive.codegen.languages import ELEMENTARY, LANGUAGES
from derive.evaluation.balls import to_rational
from derive.evaluation.on_balls import ball
from derive.evaluation.scaled_functions import scaled_besseli, scaled_besselk, without_overflow
from derive.precision import working_bits
from derive.symbolic.field import Field
from derive.symbolic.functions import in_plainer_functions
from derive.symbolic.shared_parts import parts, substitute, tree_size
from derive.symbolic.symbols import IsolatedRoot, N


class literal(sp.Function):
    """A constant that is printed as a double, given as a fraction that is far closer to it."""


class hypergeometric(sp.Function):
    """sympy's hyper, with flat arguments: the number of upper parameters, those, the lower ones, and z."""


_SHORT = 400  # leaves of a sum that sympy can factor at once
# Forms that hold at every argument, or do not overflow, where the table's plainer ones do not.
_SPELLED: dict[type, Callable[..., sp.Expr]] = {
    sp.ceiling: lambda x: -sp.floor(-x), sp.hyper: lambda a, b, z: hypergeometric(len(a), *a, *b, z),
    sp.beta: lambda a, b: sp.exp(sp.loggamma(a) + sp.loggamma(b) - sp.loggamma(a + b)),
    sp.sign: lambda x: sp.Piecewise((1, x > 0), (-1, x < 0), (0, True)),
    sp.Heaviside: lambda x, middle: sp.Piecewise((1, x > 0), (0, x < 0), (middle, True)),
    sp.sinc: lambda x: sp.Piecewise((1, sp.Eq(x, 0)), (sp.sin(x) / x, True)),
    sp.acot: lambda x: sp.Piecewise((sp.pi / 2, sp.Eq(x, 0)), (sp.atan(1 / x), True)),
}  # fmt: skip
_NATIVE = {*ELEMENTARY, *(key.partition("_")[0] for language in LANGUAGES.values() for key in language.special)}


class KnownSigns:
    """1 for what cannot be negative, -1 for what cannot be positive, and 0 otherwise. Each shared part is read once."""

    def __init__(self, nonnegative: Iterable[sp.Expr]) -> None:
        self.known = {sign * fact: sign for fact in nonnegative for sign in (1, -1)}

    def __call__(self, node: sp.Basic) -> int:
        if node not in self.known:
            self.known[node] = self._find(node)
        return self.known[node]

    def _find(self, node: sp.Basic) -> int:
        if not node.args:
            return 1 if node.is_nonnegative else -1 if node.is_negative else 0
        if node.is_Add:
            return signs.pop() if len(signs := set(map(self, node.args))) == 1 else 0
        if node.is_Mul:
            return sp.prod(map(self, node.args))
        if node.is_Pow:
            return self(node.base) if node.exp.is_odd else int(bool(node.exp.is_even or self(node.base) > 0))
        if isinstance(node, expm1 | log1p | literal):
            return self(node.args[0])
        if isinstance(node, scaled_besseli | scaled_besselk):
            return int(all(self(argument) > 0 for argument in node.args))
        return int(isinstance(node, sp.exp | sp.Abs))


def stable(expressions: Sequence[sp.Expr], sign: KnownSigns) -> list[sp.Expr]:
    result = without_overflow(_with_literals(expressions))
    for rule in (_spelled, _scaled, _by_powers_of_n, _regrouped, _near_one):
        done: dict[sp.Basic, sp.Basic] = {}
        for node in parts(*result):
            children = tuple(done.get(child, child) for child in node.args)
            done[node] = rule(node if children == node.args else node.func(*children), sign)
        result = [done[expression] for expression in result]
    return result


def _with_literals(expressions: Sequence[sp.Expr]) -> list[sp.Expr]:
    """A special function of constants needs no library."""
    calls = [part for part in parts(*expressions) if part.is_Function and type(part).__name__ not in ELEMENTARY]
    with working_bits(128):
        values = {call: ball(call) for call in calls if isinstance(call, IsolatedRoot) or call.is_number}
    known = {call: literal(to_rational(x)) if x.rel_accuracy_bits() > 64 else sp.nan for call, x in values.items()}
    return substitute(expressions, known) if known else list(expressions)


def _spelled(node: sp.Basic, sign: KnownSigns) -> sp.Basic:
    """Libraries lack some functions, and most negative orders and arguments (DLMF 8.8.2, 10.4.7, 10.27.2)."""
    if isinstance(node, sp.LambertW) and node.args[1:] not in ((), (-1,)):
        return sp.nan
    if isinstance(node, sp.polylog) and node.args[0].is_Integer and node.args[0] < 2:
        return node.expand(func=True, deep=False, mul=False, multinomial=False)
    if isinstance(node, sp.expint) and node.args[0].is_Rational and not node.args[0].is_Integer:
        return node.args[1] ** (node.args[0] - 1) * _spelled(sp.uppergamma(1 - node.args[0], node.args[1]), sign)
    if isinstance(node, sp.uppergamma) and node.args[0].is_Rational and -3 < node.args[0] < 0:
        a, x = node.args
        return (_spelled(sp.uppergamma(a + 1, x), sign) - x**a * sp.exp(-x)) / a
    if isinstance(node, scaled_besseli | sp.besselj | sp.bessely) and node.args[0].is_Rational and node.args[0] < 0:
        order, z = -node.args[0], node.args[1]
        cosine, sine = sp.cos(sp.pi * order), sp.sin(sp.pi * order)
        if isinstance(node, sp.besselj):
            return cosine * sp.besselj(order, z) - sine * sp.bessely(order, z)
        if isinstance(node, sp.bessely):
            return sine * sp.besselj(order, z) + cosine * sp.bessely(order, z)
        if sine:
            return scaled_besseli(order, z) + 2 / sp.pi * sine * scaled_besselk(order, z) * sp.exp(-2 * z)
    if isinstance(node, sp.besselj) and node.args[0].is_Integer and sign(node.args[1]) <= 0:
        return _SPELLED[sp.sign](node.args[1]) ** (node.args[0] % 2) * sp.besselj(node.args[0], abs(node.args[1]))
    if isinstance(node, scaled_besseli) and node.args[0].is_Integer and sign(node.args[1]) <= 0:
        order, z = node.args  # not every library takes a negative argument
        return _SPELLED[sp.sign](z) ** (order % 2) * scaled_besseli(abs(order), abs(z))
    if isinstance(node, sp.Abs) and sign(node.args[0]):
        return sign(node.args[0]) * node.args[0]
    if type(node) in _SPELLED:
        return _SPELLED[type(node)](*node.args)
    return node if type(node).__name__ in _NATIVE or (plain := in_plainer_functions(node)) is None else plain


def _exponentials(term: sp.Expr) -> tuple[list[sp.Expr], sp.Expr]:
    """The exponents of a product's exponentials, and the rest of it."""
    calls, rest = sp.sift(sp.Mul.make_args(term), lambda factor: isinstance(factor, sp.exp), binary=True)
    return [call.exp for call in calls], sp.Mul(*rest)


def _scaled(node: sp.Basic, sign: KnownSigns) -> sp.Basic:
    """Take the largest exponential out of a sum, so that it cancels in ratios and logarithms."""
    if isinstance(node, sp.log) and (split := _exponentials(node.args[0]))[0]:
        return sp.Add(*split[0]) + sp.log(split[1])
    if isinstance(node, sp.exp) and node.exp.is_Add:  # exp(t + exp(t)) has to meet exp(exp(t))
        steep, rest = sp.sift(node.exp.args, lambda term: bool(_exponentials(term)[0]), binary=True)
        return sp.Mul(*map(sp.exp, steep), sp.exp(sp.Add(*rest)))
    if not node.is_Add:
        return node
    growth = defaultdict(list)
    for term in node.args:
        for exponent in _exponentials(term)[0]:
            if sign(exponent) > 0 and not exponent.is_number:
                multiple, unit = exponent.as_coeff_Mul()
                growth[unit].append(multiple)
    largest = sp.Mul(*[sp.exp(max(multiples, key=abs) * unit) for unit, multiples in growth.items()])
    return largest * sp.Add(*[term / largest for term in node.args]) if growth else node


def _by_powers_of_n(node: sp.Basic, sign: KnownSigns) -> sp.Basic:
    """MLE + correction/N over one denominator holds a square that is multiplied out, and so cancels twice over."""
    if not node.is_Add or tree_size(node) > _SHORT or not node.has(N):
        return node
    names = {part: sp.Dummy() for part in parts(node) if part.is_Function and not part.has(N)}
    if not names or not (plain := node.xreplace(names)).is_polynomial():
        return node
    field = Field(())
    coefficients = [field.tidy(coefficient) for coefficient in sp.Poly(plain, N).all_coeffs()]
    if not any(factor.is_Pow and factor.base.is_Add for factor in sp.Mul.make_args(coefficients[0])):
        return node
    total = sp.Add(*[coefficient * N**k for k, coefficient in enumerate(reversed(coefficients))])
    return total.xreplace({name: part for part, name in names.items()})


def _regrouped(node: sp.Basic, sign: KnownSigns) -> sp.Basic:
    """Bring out the factors that vanish: 1 − 2q + q² as (1 − q)², and log p − log(1 − p) as one quantity."""
    if not node.is_Add or len(node.args) < 3 or tree_size(node) > _SHORT:
        return node
    calls = sorted((part for part in parts(node) if part.is_Function), key=sp.default_sort_key)
    new = sp.Dummy()
    if len(calls) == 2 and all(isinstance(call, sp.log) for call in calls):
        polynomial = sp.expand(node.xreplace({calls[0]: new + calls[1]}), log=False)
        if not polynomial.has(calls[1]):
            return sp.collect(polynomial, new, sp.factor).xreplace({new: calls[0] - calls[1]})
    elif calls and all(isinstance(call, sp.exp) for call in calls):
        multiples, units = zip(*(call.exp.as_coeff_Mul() for call in calls), strict=True)
        if len(set(units)) == 1:
            step, groups = min(multiples, key=abs), defaultdict(list)
            for term in node.args:
                exponents, rest = _exponentials(term)
                number, rest = rest.as_coeff_Mul()
                groups[rest].append(number * new ** (sp.Add(*exponents).as_coeff_Mul()[0] / step))
            total = sp.Add(*[rest * sp.factor(sp.Add(*terms)) for rest, terms in groups.items()])
            return total.xreplace({new: sp.exp(step * units[0])})
    return node


def _near_one(node: sp.Basic, sign: KnownSigns) -> sp.Basic:
    """sympy's own expm1_opt and log1p_opt visit a shared part once for each use, and expand as they go."""
    if isinstance(node, sp.log) and node.args[0].is_Add and node.args[0].args[0] == 1:
        return log1p(node.args[0] - 1, evaluate=False)
    if node.is_Add and (number := node.args[0]).is_Number:
        for term in node.args:
            multiple, call = term.as_coeff_Mul()
            if multiple == -number and isinstance(call, sp.exp):
                return node - number - term + multiple * expm1(call.exp, evaluate=False)
    return node
