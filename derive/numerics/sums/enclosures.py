"""Enclosing functions over wide balls, real or complex, where Arb's own enclosures are too loose to be of use."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import sympy as sp
from flint import acb, arb

from derive.errors import InvalidInput
from derive.evaluation.ball_functions import polygammas
from derive.evaluation.balls import NAN, ONE, ZERO, Ball, accurate, monotone, sharpen
from derive.evaluation.on_balls import Writer
from derive.precision import working_bits
from derive.symbolic.field import Field
from derive.symbolic.functions import facts_of, in_plainer_functions
from derive.symbolic.shared_parts import Differentiator, parts, substitute
from derive.symbolic.singularities import kinks

Box: TypeAlias = Any  # arb or acb


class logistic(sp.Function):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * logistic(-self.args[0])


class softplus(sp.Function):
    """ln(1 + exp(u))."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return logistic(self.args[0])


def in_logarithms(expression: sp.Expr, field: Field) -> sp.Expr:
    """With the logarithms of products, powers and factorials opened up."""
    forms = {part: in_plainer_functions(part) for part in parts(expression)}
    if rules := {
        part: form for part, form in forms.items() if form and form.has(sp.exp, sp.gamma, sp.cosh, sp.sinh, sp.tanh)
    }:
        return in_logarithms(substitute([expression], rules)[0], field)
    return substitute([expression], {p: field.tidy(p) for p in parts(expression) if isinstance(p, sp.log)})[0]


def _rapid_sum(call: sp.Expr, field: Field) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """In the logarithm of a sum of exponentials or the like, the logarithms of the terms added and of those taken."""
    total = call.args[0] if isinstance(call, sp.log) else sp.S.One
    inner = [part for part in parts(total) if total.is_Add and not part.is_number]
    rapid = any(isinstance(part, sp.exp | sp.gamma) or (part.is_Pow and not part.exp.is_number) for part in inner)
    signs = {term: field.sign(term) for term in total.args if rapid}
    logs = [
        (sign, field.tidy(sp.log(sign * term, evaluate=False))) for term, sign in signs.items() if all(signs.values())
    ]
    return [log for sign, log in logs if sign > 0], [log for sign, log in logs if sign < 0]


def components(log_carrier: sp.Expr, field: Field) -> list[sp.Expr]:
    """The logarithms of the terms of a carrier that is a mixture."""
    for term in sp.Add.make_args(log_carrier):
        added, taken = _rapid_sum(term, field)
        if added and not taken:
            return [log_carrier - term + log for log in added]
    return [log_carrier]


def with_softplus(expression: sp.Expr, field: Field) -> sp.Expr:
    """With no logarithm taken of a sum whose terms vary over more orders of magnitude than one ball can hold."""

    def of_sum(logs: Sequence[sp.Expr]) -> sp.Expr:
        first = with_softplus(logs[0], field)
        return first + softplus(of_sum(logs[1:]) - first) if logs[1:] else first

    opened = {}
    for part in parts(expression):
        added, taken = _rapid_sum(part, field)
        if added:
            less = sp.log(1 - sp.exp(of_sum(taken) - of_sum(added), evaluate=False)) if taken else 0
            opened[part] = of_sum(added) + less
    return substitute([expression], opened)[0]


def is_analytic(term: sp.Expr) -> bool:
    """Whether `over_boxes` takes it on complex boxes, where a finite enclosure shows that it has no singularity."""
    calls = (part for part in parts(term) if part.is_Function and not part.is_number)
    return all(facts_of(call).analytic or isinstance(call, logistic | softplus) for call in calls)


def over_boxes(x: sp.Symbol, expressions: Sequence[sp.Expr]) -> Callable[[Box], Sequence[Box]]:
    function = _WideWriter(x, centring=True).function(expressions)
    return lambda box: function()(box)


def jet_of(term: sp.Expr, x: sp.Symbol) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
    """The term and two derivatives, if it has them everywhere."""
    differentiate, signs = Differentiator(), [p for p in parts(term) if p.is_Pow and p.base.is_negative]
    with suppress(InvalidInput):
        if not signs and not list(kinks(term)):
            return term, (slope := differentiate(term, x)), differentiate(slope, x)
    return term.xreplace({p: (-p.base) ** p.exp * sp.cos(sp.pi * p.exp) for p in signs}), sp.nan, sp.nan


def _centred(jet: Callable[[], Callable[[Box], Sequence[Box]]], box: Box) -> Box:
    """By Taylor's theorem about the middle, where that is tighter."""
    direct, _, bend = jet()(box)
    if box.is_exact():
        return direct
    (value, slope, _), step = jet()(box.mid()), box - box.mid()
    return taylor if (taylor := value + step * (slope + step * bend / 2)).rad() < direct.rad() else direct


class _WideWriter(Writer):
    def __init__(self, x: sp.Symbol, centring: bool) -> None:
        super().__init__((), (x,))
        self.x, self.centring = x, centring

    def write(self, node: sp.Expr) -> str:
        """The terms of an innermost sum may cancel, as those of a polynomial do."""
        sums = [p for p in parts(node) if p.is_Add and sum(a.has(self.x) for a in p.args) > 1] if node.is_Add else []
        if not self.centring or sums != [node]:
            return super().write(node)
        jet = _WideWriter(self.x, centring=False).function(jet_of(node, self.x))
        return self.emit(f"{self.bind(partial(_centred, jet))}({{0}})", self.name(self.x))

    def template(self, name: str) -> str:
        return {"expm1": "{0}.exp() - 1", "log_sum": "{1}.log()"}.get(name) or super().template(name)

    def power(self, base: sp.Expr, exponent: sp.Expr) -> str:
        if not exponent.is_Rational:
            return super().power(base, exponent)
        return self.emit(f"{self.bind(_power)}({{0}}, {{1}})", self.name(base), self.name(exponent))

    def special(self, node: sp.Expr) -> str:
        if isinstance(node, logistic | softplus):
            function = _logistic if isinstance(node, logistic) else _softplus
            return self.emit(f"{self.bind(function)}({{0}})", self.name(node.args[0]))
        if isinstance(node, sp.loggamma | sp.polygamma) and not node.is_number:
            order = int(node.args[0]) if node.args[1:] else -1
            return self.emit(f"{self.bind(_polygamma)}({order}, {{0}})", self.name(node.args[-1]))
        if isinstance(node, sp.besselk):
            return self.emit(f"{self.bind(_besselk)}({{0}}, {{1}})", *map(self.name, node.args))
        return super().special(node)

    def through_mpmath(self, node: sp.Expr) -> str:
        """Its radius is an estimate, which holds only on a narrow ball."""
        value = super().through_mpmath(node)
        return self.emit("{0} if {1}.is_exact() else NAN", value, self.name(self.x))


def _power(base: Box, exponent: Ball) -> Box:
    if isinstance(base, arb) and not base.contains(0):
        return monotone(lambda end: end**exponent, base)
    if isinstance(base, arb) and exponent > 0 and (exponent / 2).is_integer():
        return ZERO.union(base.abs_upper() ** exponent)
    return (1 / base) ** -exponent if exponent < 0 else base**exponent


def _besselk(order: Ball, x: Ball) -> Ball:
    """At any one precision, Arb's own has no digits for some range of x."""
    if not (x > 0 and order.is_exact()):
        return x.bessel_k(order)

    def at(end: Ball) -> Ball:
        with working_bits(128):
            return sharpen(lambda: [end.bessel_k(order)], accurate(48), 1024)[0]

    return monotone(at, x)


def _logistic(u: Box) -> Box:
    if isinstance(u, arb):
        return monotone(lambda end: ((end / 2).tanh() + 1) / 2, u)
    return 1 / (1 + (-u).exp()) if u.real.mid() > 0 else 1 - 1 / (1 + u.exp())


def _softplus(u: Box) -> Box:
    def value(z: Box) -> Box:
        return z + (-z).exp().log1p() if z.real.mid() > 0 else z.exp().log1p()

    return monotone(value, u) if isinstance(u, arb) else value(u)


def _polygamma(order: int, z: Box) -> Box:
    """Order −1 is ln Γ. To the right of 0 the others are monotone, and from order 1 on largest on the real axis."""

    def at(point: Ball) -> Ball:
        return polygammas(point, order + 2)[-1] if order >= 0 else point.lgamma()

    if not (x := z.real) > 0:
        return at(z) if isinstance(z, arb) else NAN
    if isinstance(z, acb):
        slope = _polygamma(0, z) if order < 0 else _polygamma(order + 1, x)
        step = (z.imag * abs(slope)).abs_upper()
        return acb(_polygamma(order, x) + arb(0, step), arb(0, step))
    turns = order < 0 and not (x < 1.46 or x > 1.47 or x.rel_accuracy_bits() > 32)  # ln Γ is least there
    return monotone(at, x).union(-ONE / 8) if turns else monotone(at, x)
