"""Bounds on the error of a formula in double precision, as expressions that generated code evaluates beside it.

This is running error analysis (Higham, Accuracy and Stability of Numerical Algorithms), with the arguments taken as
exact. Whatever can be settled in advance is, so that products and sums of like signs need no code.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from derive.codegen.languages import Language
from derive.codegen.libraries import arguments
from derive.codegen.rewrites import KnownSigns, literal
from derive.evaluation.scaled_functions import scaled_besseli, scaled_besselk
from derive.symbolic.shared_parts import parts

_UNIT = 2.0**-53
_ELEMENTARY, _SPECIAL = 2 * _UNIT, 8 * _UNIT  # the errors of the functions that every language has
_FEW = 1e-12  # a relative error that counts for nothing beside the eight digits
_LINEAR = sp.Float(1e-3)  # a relative error below which its first order is enough
_DECADES, _FEWEST = 250, 30  # how far from 1 a product of arguments may lie, and how far each one always may
# Underflow costs 1e-324 times the factors still to come, and _TINY leaves room for those.
_SMALLEST, _TINY, _HUGE = sp.Float(1e-306), sp.Float(1e-150), sp.Float(1e300)
_GENTLE = (sp.sin, sp.cos, sp.atan, sp.tanh, sp.asinh, sp.Abs, sp.Max, sp.Min)  # no slope above 1
# These vanish no faster than a power of their argument.
_TAME = (*_GENTLE, sp.log, log1p, expm1, sp.tan, sp.atan2, sp.loggamma, sp.polygamma, sp.LambertW, literal)
_SCALED = (scaled_besseli, scaled_besselk)


class magnitude(sp.Function):
    """An absolute value that sympy leaves alone."""


class between(sp.Function):
    """Whether a < b < c."""


def size(node: sp.Expr) -> sp.Expr:
    return abs(node) if node.is_Number else magnitude(-node if node.is_Mul and node.as_coeff_Mul()[0] < 0 else node)


def _where(condition: sp.Basic, height: sp.Expr = sp.S.One) -> sp.Expr:
    return sp.Piecewise((height, condition), (0, True))


def _reflection(order: sp.Expr, x: sp.Expr) -> sp.Expr:
    """The size of the terms that give polygamma below 0, times their number of roundings."""
    terms = sp.factorial(order) * 2 ** (order + 2) * sp.log(2 + size(x)) + size(sp.polygamma(order, x, evaluate=False))
    return (order + 1) * terms


# Near a zero, a library's error is relative to the height of the function around it.
_HEIGHTS: list[tuple[Any, Callable[..., Any]]] = [
    (sp.polygamma, lambda k, x: 1 + _where(x < 0, _reflection(k, x))),
    (sp.loggamma | sp.bessely | sp.Ci | sp.Chi | sp.erfcinv, lambda *_: 1),
    (sp.airyai | sp.airybi | sp.airyaiprime | sp.airybiprime, lambda x: _where(x < 0, 1 + size(x))),
    (sp.besselj, lambda order, x: _where(size(x) > size(order))),
    (sp.Ei, lambda x: _where(x > 0)),
    (sp.lerchphi | sp.polylog | sp.LambertW, lambda *_: 1e-10),  # their tolerances are absolute
]


class _Error(NamedTuple):
    """At most (fixed + relative)·|value| + absolute."""

    fixed: float = 0.0
    relative: sp.Expr = sp.S.Zero
    absolute: sp.Expr = sp.S.Zero


class Rounding:
    """The bounds hold if all `needs` are met, and each argument is zero or within `decades` powers of ten of 1."""

    def __init__(self, expressions: Sequence[sp.Expr], sign: KnownSigns, language: Language) -> None:
        self.sign, self.language, self.needs = sign, language, dict[sp.Basic, None]()
        self.errors: dict[sp.Basic, _Error] = {}
        degrees, growth = _degrees(expressions, lambda node: 0), _degrees(expressions, _degree)
        self.decades = max(_FEWEST, int(_DECADES / max(1, *degrees.values())) // 10 * 10)
        self.unbounded: set[sp.Basic] = set()  # what may overflow or underflow all the same
        self.steep: set[sp.Basic] = set()  # what may underflow, and not just hold a function
        for node, degree in degrees.items():
            kept = isinstance(node, sp.log) or (node.is_Add and node.args[0].is_Number)
            power = node.is_Pow and not _is_root_or_power(node)
            call = node.is_Function and not isinstance(node, _TAME) and not _degree(node)
            if not kept and (power or call or growth[node] * self.decades > _DECADES or self.steep & {*node.args}):
                self.steep.add(node)
            if node.is_Rational:
                bounded = max(abs(node.p), node.q) < 2**53
            else:
                bounded = not node.args or node.is_Add or node.is_Mul or _is_root_or_power(node)
            if not bounded or degree * self.decades > _DECADES or self.unbounded.intersection(node.args):
                self.unbounded.add(node)

    def bound(self, node: sp.Expr) -> sp.Expr:
        """On the absolute error, but for a few units in the last place that are known in advance."""
        fixed, relative, absolute = self._error(node)
        relative += fixed if fixed > _FEW else 0
        return relative * size(node) + absolute + (_TINY if node in self.unbounded else sp.S.Zero)

    def _error(self, node: sp.Basic) -> _Error:
        if node not in self.errors:
            if not node.args or isinstance(node, literal):
                exact = node.is_Symbol or (node.is_Rational and _is_binary(node.q) and abs(node.p) < 2**53)
                self.errors[node] = _Error(0.0 if exact else _UNIT)
            else:
                rule = self._sum if node.is_Add else self._product if node.is_Mul else self._power
                self.errors[node] = self._call(node) if node.is_Function else rule(node)
        return self.errors[node]

    def _absolute(self, node: sp.Expr) -> sp.Expr:
        fixed, relative, absolute = self._error(node)
        return (relative + fixed if fixed else relative) * size(node) + absolute

    def _relative(self, node: sp.Expr) -> tuple[float, sp.Expr]:
        """For what is divided by, or goes into a function that is not linear over a wide error."""
        fixed, relative, absolute = self._error(node)
        if (relative := relative + absolute / size(node)) != 0:
            self.needs[sp.Lt(relative, _LINEAR, evaluate=False)] = None
        return fixed, relative

    def _keep_in_range(self, node: sp.Expr) -> None:
        self.needs[between(_TINY, size(node), _HUGE)] = None

    def _step(self, node: sp.Expr) -> sp.Expr:
        """The error of a function's argument, which must be small for the function to be linear across it."""
        if (error := self._error(node)).relative != 0 or error.absolute != 0:
            self.needs[sp.Lt(self._absolute(node), _LINEAR * (1 + size(node)), evaluate=False)] = None
        return self._absolute(node)

    def _tell_apart(self, first: sp.Expr, second: sp.Expr, exact: bool = False) -> None:
        """At a jump, the least error of either would take the other branch."""
        error = self._absolute(first) + (0 if exact else self._absolute(second))
        if (error := error + (_TINY if self.steep & {first, second} else 0)) != 0:
            self.needs[sp.Le(2 * error, magnitude(first - second), evaluate=False)] = None

    def _sum(self, node: sp.Expr) -> _Error:
        errors = {term: self._error(term) for term in node.args}
        carried = sp.Add(*[error.relative * size(term) + error.absolute for term, error in errors.items()])
        if node in self.unbounded and not node.args[0].is_Number:
            carried += _TINY
        partial = _UNIT * (len(errors) - 2)  # the rounding of all partial sums but the last
        worst = partial + max(error.fixed for error in errors.values())
        if set(map(self.sign, node.args)) in ({1}, {-1}):
            return _Error(worst + _UNIT, absolute=carried)
        if sizes := [size(term) for term, error in errors.items() if error.fixed or partial]:
            carried += sp.Mul(worst, sp.Add(*sizes), evaluate=len(sizes) == 1)
        return _Error(_UNIT, absolute=carried)

    def _product(self, node: sp.Expr) -> _Error:
        errors = {factor: self._error(factor) for factor in node.args}
        below = [1 / factor for factor in node.args if _is_root_or_power(factor) and factor.exp < 0]
        if any(1 / factor in self.unbounded for factor in below):
            self._keep_in_range(sp.Mul(*below))
        moving = [factor for factor in node.args if not factor.is_Rational or abs(factor) > 2**53]
        if node in self.steep and moving[1:]:  # what has underflowed must not be scaled up again
            reach = sp.Mul(_SMALLEST, *[1 + size(factor) for factor in moving], evaluate=False)
            self.needs[sp.Le(reach, size(node) + _TINY / _UNIT, evaluate=False)] = None
        doubtful = [factor for factor, error in errors.items() if error.absolute != 0]
        absolute = sp.S.Zero
        for k, factor in enumerate(doubtful):  # of two factors that came out as zero, neither need be
            widened = [size(later) + errors[later].absolute for later in doubtful[k + 1 :]]
            others = sp.Mul(*[other for other in node.args if other not in doubtful[k:]])
            absolute += sp.Mul(errors[factor].absolute, size(others), *widened)
        number = node.args[0]
        steps = len(errors) - 1 - bool(number.is_Rational and _is_binary(abs(number.p) * number.q))
        fixed = steps * _UNIT + sum(error.fixed for error in errors.values())
        return _Error(fixed, sp.Add(*[error.relative for error in errors.values()]), absolute)

    def _power(self, node: sp.Expr) -> _Error:
        base, power = node.args
        if power.is_Integer and power > 0:
            fixed, relative, absolute = self._error(base)
            absolute *= power * (size(base) + absolute) ** (power - 1)
            return _Error(int(power) * fixed + _UNIT, power * relative, absolute)
        if base in self.unbounded and not power.is_Integer:
            self._keep_in_range(base)
        fixed, relative = self._relative(base)
        if power.is_Rational:  # a rounded exponent, such as 1/3, counts |log(value)| times, which is at most 750
            own = _UNIT * (750 if self._error(power).fixed else 1)
            return _Error(abs(float(power)) * fixed + own, abs(power) * relative)
        relative = size(power) * (relative + fixed) + self._absolute(power) * size(sp.log(base, evaluate=False))
        return _Error(_ELEMENTARY, relative)

    def _call(self, node: sp.Expr) -> _Error:
        last = node.args[-1]
        if isinstance(node, sp.Piecewise):
            for test in parts(*(condition for _, condition in node.args)):
                if test.is_Relational:
                    self._tell_apart(test.lhs, test.rhs)
            pieces = [(self._absolute(piece), condition) for piece, condition in node.args]
            return _Error(absolute=sp.Piecewise(*pieces))
        if isinstance(node, sp.exp):
            return _Error(_ELEMENTARY, self._step(last))
        if isinstance(node, sp.floor):
            self._tell_apart(last, sp.floor(last + sp.S.Half, evaluate=False), exact=True)
            return _Error()
        if isinstance(node, sp.log):
            if last in self.unbounded:
                self._keep_in_range(last)
            fixed, relative = self._relative(last)
            return _Error(_ELEMENTARY, absolute=relative + fixed if fixed else relative)
        if isinstance(node, _GENTLE):
            if (error := self._error(last))[1:] == (0, 0) and isinstance(node, sp.atan | sp.tanh | sp.asinh | sp.Abs):
                return _Error(_ELEMENTARY + error.fixed)
            return _Error(_ELEMENTARY, absolute=sp.Add(*map(self._absolute, node.args)))
        if isinstance(node, sp.atan2):
            y, x = node.args
            turn = size(x) * self._absolute(y) + size(y) * self._absolute(x)
            self._keep_in_range(square := size(x) ** 2 + size(y) ** 2)
            return _Error(_ELEMENTARY, absolute=turn / square)
        return self._special(node)

    def _special(self, node: sp.Expr) -> _Error:
        own, growing, last = _ELEMENTARY if isinstance(node, expm1 | log1p) else _SPECIAL, sp.S.Zero, node.args[-1]
        if type(node).__name__ not in self.language.calls and (row := self.language.row(node)):
            units = row.error(*map(size, arguments(node))) if callable(row.error) else row.error
            number, rest = sp.sympify(units).as_coeff_Add()
            own, growing = _UNIT * float(number), _UNIT * rest
        if (condition := self._condition(node)) and self._error(last).absolute == 0:
            fixed, relative = self._relative(last)
            return _Error(own + condition * fixed, growing + condition * relative)
        moved = sp.S.Zero  # how far the function moves when each argument does, which takes no derivative
        for k, argument in enumerate(node.args):
            if (step := self._step(argument)) != 0:  # sympy would add a small step to a constant, and round both
                shifted = sp.Add(sp.UnevaluatedExpr(argument), 2 * step)
                nearby = node.func(*node.args[:k], shifted, *node.args[k + 1 :], evaluate=False)
                moved += magnitude(nearby - node)
        height = sum(height(*node.args) for kind, height in _HEIGHTS if isinstance(node, kind))
        if isinstance(node, sp.polygamma) and self.sign(last) > 0:
            height = int(not condition)
        return _Error(own, growing, moved + (own + growing) * height if height else moved)

    def _condition(self, node: sp.Expr) -> int:
        """A bound on |x f′(x)/f(x)| for the last argument x, or 0 if none is known."""
        first, sign = node.args[0], self.sign(node.args[-1])
        if isinstance(node, sp.polygamma) and first.is_Integer and first > 0 and sign > 0:
            return int(first) + 1
        if isinstance(node, scaled_besseli | scaled_besselk) and first.is_Rational and first >= 0:
            return int(first) + 1
        return int((isinstance(node, expm1) and sign < 0) or (isinstance(node, log1p) and sign > 0))


def _degrees(expressions: Sequence[sp.Expr], of_call: Callable[[sp.Basic], float]) -> dict[sp.Basic, float]:
    """For each part, the highest power of the arguments that it holds."""
    degrees: dict[sp.Basic, float] = {}
    for node in parts(*expressions):
        inner = [degrees.get(child, 0) for child in node.args]
        degrees[node] = (
            max(inner) if node.is_Add else sum(inner) if node.is_Mul
            else inner[0] * abs(float(node.exp)) if _is_root_or_power(node)
            else of_call(node) * max(inner) if inner else node.is_Symbol
        )  # fmt: skip
    return degrees


def _degree(node: sp.Basic) -> float:
    """The power of its argument like which a function may vanish or grow, or 0 if it has none."""
    if isinstance(node, (sp.polygamma, *_SCALED)) and node.args[0].is_Rational:
        return abs(float(node.args[0])) + 1
    return isinstance(node, _TAME) and not isinstance(node, sp.log)


def _is_root_or_power(node: sp.Basic) -> bool:
    return bool(node.is_Pow and node.exp.is_Rational)


def _is_binary(number: int) -> bool:
    return number.bit_count() == 1
