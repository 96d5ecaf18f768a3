"""Turning expressions into Python functions on balls or NumPy arrays.

The generated code holds only generated names and integers, never a user's text. It has two stages,
so that whatever depends on the outer variables alone leaves the inner loop.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import sympy as sp
from flint import arb

from derive.errors import InvalidInput, require_numbers
from derive.evaluation import ball_functions as special
from derive.evaluation.balls import NAN, Ball, Vector, accurate, finite, scale_of, sharpen, to_mpf
from derive.precision import current_bits, working_bits
from derive.symbolic.averages import Average, Observed, Product
from derive.symbolic.cumulant_function import Cumulant, Order
from derive.symbolic.functions import FUNCTIONS, facts_of, in_plainer_functions
from derive.symbolic.large_constants import large_power
from derive.symbolic.shared_parts import Graph, parts, substitute
from derive.symbolic.symbols import IsolatedRoot, zeta_derivative

Staged = Callable[..., Callable[..., Any]]

_CONSTANTS = {
    "Pi": "arb.pi()", "Exp1": "arb.const_e()", "EulerGamma": "arb.const_euler()", "Catalan": "arb.const_catalan()",
    "Infinity": "arb.pos_inf()", "NegativeInfinity": "arb.neg_inf()",
    "NaN": "NAN", "ComplexInfinity": "NAN", "ImaginaryUnit": "NAN",
}  # fmt: skip
_STEPS = {
    "sqrt": "{0}.sqrt()",
    "log_sum": "special.log_sum({0}, {1})", "choose": "special.choose({0}, {1}, {2}, {3})",
}  # fmt: skip


class Writer:
    """Writes straight-line code for balls. A subclass changes the arithmetic."""

    arithmetic = "on_balls"

    def __init__(self, outer: Sequence[sp.Symbol], inner: Sequence[sp.Symbol]) -> None:
        self.namespace: dict[str, Any] = {"arb": arb, "special": special, "NAN": NAN}
        self.names = {symbol: f"x{i}" for i, symbol in enumerate([*outer, *inner])}
        self.inner = {self.names[symbol] for symbol in inner}
        self.heads = [", ".join(self.names[symbol] for symbol in stage) for stage in (outer, inner)]
        self.lines: tuple[list[str], list[str]] = [], []
        self.bound: dict[int, str] = {}
        self.emitted: dict[str, str] = {}
        self.orders: dict[sp.Expr, int] = {}
        self.products: dict[tuple, list[Product]] = {}
        self.bounded = True  # whether every radius is a proved bound, and none an estimate

    def function(self, expressions: Sequence[sp.Expr]) -> Staged:
        for part in parts(*expressions):
            if (
                isinstance(part, sp.polygamma | zeta_derivative) and part.args[0].is_Integer
            ):  # one series serves all orders
                at = part.args[1] if isinstance(part, sp.polygamma) else sp.Tuple(*part.args[1:])
                self.orders[at] = max(self.orders.get(at, 0), int(part.args[0]))
            elif isinstance(part, Cumulant):
                at = sp.Tuple(Order(part.args[0].measure, ()), *part.args[1:])
                self.orders[at] = max(self.orders.get(at, 0), len(part.args[0].index))
            elif isinstance(part, Average):
                self.products.setdefault(part.company, []).append(part.args[0].product)
        results = "".join(f"{self.name(expression)}, " for expression in expressions)
        source = [f"def outer({self.heads[0]}):", *(f" {line}" for line in self.lines[0])]
        source += [f" def inner({self.heads[1]}):", *(f"  {line}" for line in self.lines[1])]
        exec("\n".join([*source, f"  return ({results})", " return inner"]), self.namespace)
        return self.namespace["outer"]

    def emit(self, template: str, *operands: str) -> str:
        code = template.format(*operands)
        if code not in self.emitted:
            name = self.emitted[code] = f"v{len(self.emitted)}"
            if inside := any(operand in self.inner for operand in operands):
                self.inner.add(name)
            self.lines[inside].append(f"{name} = {code}")
        return self.emitted[code]

    def bind(self, value: object) -> str:
        name = self.bound.setdefault(id(value), f"f{len(self.namespace)}")
        self.namespace[name] = value
        return name

    def name(self, node: sp.Expr) -> str:
        if node not in self.names:
            require_numbers([node] if node.is_Symbol else [])
            self.names[node] = self.write(node)
        return self.names[node]

    def fold(self, template: str, nodes: Sequence[sp.Expr]) -> str:
        first, *rest = sorted(map(self.name, nodes), key=self.inner.__contains__)
        for operand in rest:
            first = self.emit(template, first, operand)
        return first

    def write(self, node: sp.Expr) -> str:
        if node.is_Rational:
            return self.rational(node)
        if isinstance(node, Observed):
            return self.bind(node)
        if isinstance(node, Average):
            return self.average(node)
        if node.is_Add:
            if len(node.args) == 2 and (one := node.args[0]) in (1, -1) and isinstance(-one * node.args[1], sp.exp):
                value = self.call("expm1", [self.name((-one * node.args[1]).exp)])
                return self.emit("-{0}", value) if one == 1 else value
            return self.fold("{0} + {1}", node.args)
        if node.is_Mul:
            below = [1 / factor for factor in node.args if factor.is_Pow and factor.exp == -1]
            above = [factor for factor in node.args if not (factor.is_Pow and factor.exp == -1)]
            top = self.fold("{0} * {1}", above or [sp.S.One])
            return self.emit("{0} / {1}", top, self.fold("{0} * {1}", below)) if below else top
        if node.is_Pow or isinstance(node, large_power):
            return self.power(*node.args)
        if isinstance(node, sp.log) and node.args[0].is_Add and node.args[0].args[0] == 1:
            return self.call("log_sum", [self.name(node.args[0] - 1), self.name(node.args[0])])
        if isinstance(node, sp.Piecewise):
            value = self.name(sp.nan)
            for piece, condition in reversed(node.args):
                value = self.branch(condition, self.name(piece), value)
            return value
        if isinstance(node, sp.Max | sp.Min):
            return self.fold(self.template(type(node).__name__), node.args)
        return self.special(node)

    def average(self, node: Average) -> str:
        products, self.bounded = tuple(sorted(self.products[node.company])), False
        slots = ", ".join(f"{{{k}}}" for k in range(len(node.args) - 1))
        call = f"{self.bind(node.table(products))}.{self.arithmetic}({slots})"
        return self.emit(
            f"{{0}}[{products.index(node.args[0].product)}]", self.emit(call, *map(self.name, node.args[1:]))
        )

    def power(self, base: sp.Expr, exponent: sp.Expr) -> str:
        if exponent.is_Rational and exponent.q <= 2 and abs(exponent) <= 16:
            if exponent < 0:
                return self.emit("1 / {0}", self.name(sp.Pow(base, -exponent, evaluate=False)))
            factor = self.name(base) if exponent.q == 1 else self.call("sqrt", [self.name(base)])
            return self.emit(" * ".join(["{0}"] * exponent.p), factor)
        return self.emit("{0} ** {1}", self.name(base), self.name(exponent))

    def branch(self, condition: sp.Basic, then: str, otherwise: str) -> str:
        if condition in (sp.true, sp.false):
            return then if condition else otherwise
        if isinstance(condition, sp.And | sp.Or):
            for clause in condition.args:
                value = self.branch(clause, then, otherwise)
                then, otherwise = (value, otherwise) if isinstance(condition, sp.And) else (then, value)
            return value
        if isinstance(condition, sp.Eq | sp.Ne):
            equal = sp.Le(abs(condition.lhs - condition.rhs), 0, evaluate=False)
            return self.branch(equal, *((then, otherwise) if isinstance(condition, sp.Eq) else (otherwise, then)))
        if not condition.is_Relational:
            return self.branch(condition.to_nnf(), then, otherwise)
        margin = self.name(condition.gts - condition.lts)
        return self.call("choose", [margin, str("=" in condition.rel_op), then, otherwise])

    def call(self, name: str, operands: list[str]) -> str:
        return self.emit(self.template(name), *operands)

    def template(self, name: str) -> str:
        return _STEPS.get(name) or FUNCTIONS[name].on_balls

    def rational(self, number: sp.Rational) -> str:
        top = self.bind(arb(number.p))
        return top if number.q == 1 else self.emit("{0} / {1}", top, self.bind(arb(number.q)))

    def special(self, node: sp.Expr) -> str:
        kind = type(node).__name__
        if isinstance(node, Cumulant):
            (order, *theta), self.bounded = node.args, False
            highest, slots = (
                self.orders[sp.Tuple(Order(order.measure, ()), *theta)],
                "".join(f", {{{k}}}" for k in range(len(theta))),
            )
            table = self.emit(f"{self.bind(node.summer())}.cumulants({highest}{slots})", *map(self.name, theta))
            return self.emit(f"{{0}}[{order.index}]", table)
        if isinstance(node, sp.LambertW) and node.args[1:]:
            return self.emit("{0}.lambertw(-1)" if node.args[1] == -1 else "NAN", self.name(node.args[0]))
        if isinstance(node, IsolatedRoot):
            return self.emit(f"{self.bind(partial(_root, node))}()")
        if isinstance(node, sp.polygamma) and not (node.args[0].is_Integer and node.args[0] >= 0):
            # mpmath would drop the fraction, and other orders have more than one definition.
            raise InvalidInput(f"the order of polygamma must be a whole number, 0 or more, not {node.args[0]}")
        if isinstance(node, sp.loggamma | sp.polygamma) and node.args[-1] in self.orders:
            order, highest = int(node.args[0]) if node.args[1:] else -1, self.orders[node.args[-1]]
            if highest:
                series = self.emit(f"special.polygammas({{0}}, {highest + 2})", self.name(node.args[-1]))
                return self.emit(f"{{0}}[{order + 1}]", series)
            if order == 0:
                return self.emit("{0}.digamma()", self.name(node.args[1]))
        if isinstance(node, zeta_derivative | sp.zeta):
            order, *arguments = node.args if isinstance(node, zeta_derivative) else (0, *node.args, sp.S.One)[:3]
            count = self.orders.get(sp.Tuple(*arguments), 0) + 1
            series = self.emit(f"special.zetas({{0}}, {{1}}, {count})", *map(self.name, arguments))
            return self.emit(f"{{0}}[{order}]", series)
        incomplete = isinstance(node, sp.elliptic_e) and len(node.args) == 2
        if (template := _CONSTANTS.get(kind) or facts_of(node).on_balls) and not incomplete:
            return self.emit(template, *map(self.name, node.args))
        if (plain := in_plainer_functions(node)) is not None:
            return self.name(plain)
        return self.through_mpmath(node)

    def through_mpmath(self, node: sp.Expr) -> str:
        if node.has(sp.Derivative, sp.Subs, sp.Integral, sp.Sum, sp.core.function.AppliedUndef):
            raise InvalidInput(f"{node} cannot be evaluated numerically")
        self.bounded = False
        arguments = [*node.ap, *node.bq, node.argument] if isinstance(node, sp.hyper) else node.args
        moving = [a for a in dict.fromkeys(arguments) if isinstance(a, sp.Expr) and not a.is_Rational]
        slots = sp.symbols(f"slot:{len(moving)}")
        template = node.xreplace(dict(zip(moving, slots, strict=True)))
        function = sp.lambdify(slots, template, "mpmath")
        holes = "".join(f", {{{i + 1}}}" for i in range(len(moving)))
        return self.emit(f"special.through_mpmath({{0}}{holes})", self.bind(function), *map(self.name, moving))


def _root(node: IsolatedRoot) -> Ball:
    return _root_to(node, max(256, 1 << (current_bits() - 1).bit_length()))


@lru_cache(maxsize=1024)
def _root_to(node: IsolatedRoot, bits: int) -> Ball:
    function, low, high = node.args
    values = lambdify(function.variables, (function.expr,))
    with working_bits(bits):
        return special.isolated_root(lambda t: values(t)[0], ball(low), ball(high))


@lru_cache(maxsize=2048)
def staged(outer: tuple[sp.Symbol, ...], inner: tuple[sp.Symbol, ...], expressions: tuple[sp.Expr, ...]) -> Staged:
    """f(*outer)(*inner) is a tuple of balls, at the precision in force."""
    return Writer(outer, inner).function(expressions)


def lambdify(variables: Sequence[sp.Symbol], expressions: Sequence[sp.Expr]) -> Callable[..., Vector]:
    function = staged((), tuple(variables), Graph(expressions))
    return lambda *point: function()(*point)


def radii_are_bounds(variables: Sequence[sp.Symbol], expressions: Sequence[sp.Expr]) -> bool:
    """Not for a function that only mpmath has, nor for a sum or an integral."""
    (writer := Writer((), variables)).function(expressions)
    return writer.bounded


def ball(number: sp.Expr | Ball, effort: int = 16) -> Ball:
    """An exact real number, to the precision in force, if `effort` times that precision gives it."""
    if isinstance(number, arb | Observed):
        return number
    if number.is_Rational:
        return arb(number.p) if number.q == 1 else arb(number.p) / number.q
    return sharpen(lambdify((), (number,)), accurate(current_bits() - 8), effort * current_bits())[0]


def across_holes(function: Callable[..., Vector]) -> Callable[..., Vector]:
    """Fill removable singularities, such as that of (exp(t) - 1)/t at 0, with the limit.

    The values at two points very close by are joined in one ball, if they agree.
    """

    def filled(*point: Ball) -> Vector:
        values = function(*point)
        if finite(values) or not all(x.is_exact() for x in point):
            return values
        bits = current_bits()
        with working_bits(8 * bits):
            if finite(values := function(*point)):
                return values
            steps = [scale_of(x) * arb(2) ** -bits * (k + 3) / 4 for k, x in enumerate(point)]
            above, below = (
                function(*[(x + step * side).mid() for x, step in zip(point, steps, strict=True)]) for side in (1, -2)
            )
            slack = arb(2) ** -(bits // 2)
            limits = [
                a.union(b) if abs(a - b) < (abs(a) + 1) * slack else NAN for a, b in zip(above, below, strict=True)
            ]
            return [value if value.is_finite() else limit for value, limit in zip(values, limits, strict=True)]

    return filled


def for_sympy(call: sp.Expr, bits: int) -> sp.Expr | None:
    exact = substitute([call], {number: sp.Rational(number) for number in parts(call) if number.is_Float})
    with working_bits(bits + 32):
        (value,) = sharpen(lambdify([], exact), accurate(bits), 8 * bits + 256)
    return sp.Float(0 if value.contains(0) else to_mpf(value), precision=bits) if value.is_finite() else None


class EvaluatedOnBalls(sp.Function):
    """A function that sympy cannot evaluate itself."""

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        return None if self.free_symbols else for_sympy(self, prec)


class Bound:
    """Expressions with their parameters bound to exact values or balls, for use at any precision."""

    def __init__(
        self,
        expressions: Sequence[sp.Expr],
        variables: Sequence[sp.Symbol],
        parameters: Sequence[sp.Symbol] = (),
        values: Sequence[sp.Expr | Ball] = (),
    ) -> None:
        self._staged = staged(tuple(parameters), tuple(variables), tuple(expressions))
        self._values = values
        self._at: dict[int, Callable[..., Vector]] = {}
        self.filled = across_holes(self.plain)

    def plain(self, *point: Ball) -> Vector:
        if (bits := current_bits()) not in self._at:
            self._at[bits] = self._staged(*map(ball, self._values))
        return self._at[bits](*point)
