"""The grammar of mathematical text, which is parsed here and never run as Python."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import sympy as sp

from derive import limits
from derive.errors import InvalidInput, suggestion
from derive.symbolic.functions import FUNCTIONS
from derive.symbolic.large_constants import applied

Scope = Mapping[str, Any]
_ALIASES = {"ln": "log", "abs": "Abs", "min": "Min", "max": "Max", "lgamma": "loggamma"}
_NAMES = [*(name for name, facts in FUNCTIONS.items() if facts.typed), *_ALIASES]
_NAMES += "sqrt cbrt root digamma trigamma Piecewise And Or Eq Ne".split()  # which sympy writes in other terms
_FUNCTIONS: dict[str, Callable[..., sp.Basic]] = {name: getattr(sp, _ALIASES.get(name, name)) for name in _NAMES}
_CONSTANTS = {"pi": sp.pi, "π": sp.pi, "E": sp.E, "EulerGamma": sp.EulerGamma, "oo": sp.oo, "True": sp.true}
_UNSPECIFIED = {"psi": ("psi", "ψ"), "the prior": ("w",)}
_COMPARISONS = {"<": sp.Lt, "<=": sp.Le, ">": sp.Gt, ">=": sp.Ge, "==": sp.Eq, "!=": sp.Ne}
_TYPOGRAPHY = str.maketrans({"−": "-", "–": "-", "×": "*", "·": "*", "≤": "<=", "≥": ">=", "≠": "!=", "∞": "oo"})
_SUPERSCRIPTS = re.compile("[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_TOKEN = re.compile(rf"{_NUMBER}|[^\W\d]\w*|\*\*|<=|>=|==|!=|\S")
_PLAIN_FRACTION = re.compile(r"(-?[0-9]{1,99})/([1-9][0-9]{0,99})")


def quote(source: Any) -> str:
    text = repr(source)
    return text if len(text) <= 60 else f"{text[:57]}..."


def read_decimal(text: str, what: str) -> sp.Rational:
    try:
        number = Decimal(text)
    except ArithmeticError:
        number = Decimal("nan")
    if not number.is_finite():
        raise InvalidInput(f"{what} must be finite, not {quote(text)}")
    if max(len(text), abs(number.adjusted())) > limits.NUMBER_DIGITS:
        raise InvalidInput(f"{what} has a number past the limit of {limits.NUMBER_DIGITS} digits")
    return sp.Rational(*number.as_integer_ratio())


def look_up(name: str, scope: Scope, what: str) -> sp.Basic:
    if name in scope:
        return scope[name]
    hint = suggestion(name, list(scope)) or (f"; declared: {', '.join(scope)}" if scope else "")
    if name == "e":
        hint = "; write exp(x) for e^x"
    elif factors := _as_product(name, scope):
        hint = f"; write {'*'.join(factors)} for a product"
    raise InvalidInput(f"{what} uses the undeclared symbol {name}{hint}")


def _as_product(name: str, scope: Scope) -> list[str]:
    """The declared names that were run together in it, longest first. Empty unless they make up all of it."""
    declared = "|".join(map(re.escape, sorted(scope, key=len, reverse=True)))
    factors = re.findall(declared, name) if scope else []
    return factors if "".join(factors) == name else []


class Parser:
    """Recursive descent. From loosest to tightest: comma, or, and, comparison, sum, product, sign, power, !."""

    def __init__(self, text: str, scope: Scope, what: str) -> None:
        if len(text) > limits.TEXT_LENGTH:
            raise InvalidInput(f"{what} is longer than the limit of {limits.TEXT_LENGTH} characters")
        self.text, self.scope, self.what, self.depth = text, scope, what, 0
        plain = _SUPERSCRIPTS.sub(lambda m: f"^({unicodedata.normalize('NFKC', m[0])})", text).translate(_TYPOGRAPHY)
        self.tokens = ["", *reversed(_TOKEN.findall(plain))]

    def everything(self) -> list[sp.Basic]:
        if simple := _PLAIN_FRACTION.fullmatch(self.text):
            return [sp.Rational(int(simple[1]), int(simple[2]))]
        try:
            return self.items("")
        except InvalidInput:
            raise
        except (TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise self.error(str(error).strip().splitlines()[0]) from None

    def error(self, problem: str) -> InvalidInput:
        return InvalidInput(f"cannot read {self.what} {quote(self.text)}: {problem}")

    def take(self, *choices: str) -> str | None:
        return self.tokens.pop() if self.tokens[-1] in choices else None

    def items(self, closing: str) -> list[sp.Basic]:
        found = [] if closing and self.tokens[-1] == closing else [self.either()]
        while self.take(",") and self.tokens[-1] != closing:
            found.append(self.either())
        if (token := self.tokens[-1]) != closing:
            if not token:
                raise self.error(f"a closing {closing} is missing")
            raise self.error(f"unexpected {token!r}" + ("; write * for a product" if re.match(r"[\w(]", token) else ""))
        self.tokens.pop()
        return found

    def either(self) -> sp.Basic:
        value = self.both()
        while self.take("|", "or"):
            value = sp.Or(self.condition(value), self.condition(self.both()))
        return value

    def both(self) -> sp.Basic:
        value = self.comparison()
        while self.take("&", "and"):
            value = sp.And(self.condition(value), self.condition(self.comparison()))
        return value

    def comparison(self) -> sp.Basic:
        left, links = self.sum(), []
        while operator := self.take(*_COMPARISONS):
            right = self.sum()
            links.append(_COMPARISONS[operator](left, right))
            left = right
        return sp.And(*links) if links else left

    def sum(self) -> sp.Basic:
        terms = [self.product()]
        while operator := self.take("+", "-"):
            terms.append(self.product() if operator == "+" else -self.product())
        return sp.Add(*map(self.arithmetic, terms)) if terms[1:] else terms[0]

    def product(self) -> sp.Basic:
        value = self.signed()
        while operator := self.take("*", "/"):
            left, right = self.arithmetic(value), self.arithmetic(self.signed())
            value = self.bounded(left * right if operator == "*" else left / right, 1)
        return value

    def arithmetic(self, value: sp.Basic) -> sp.Expr:
        if not isinstance(value, sp.Expr):
            raise self.error(f"{value} is not a number; for a condition use Piecewise or Heaviside")
        return value

    def condition(self, value: sp.Basic) -> sp.Basic:
        if isinstance(value, sp.Expr | sp.Tuple):  # sympy would take a symbol for a truth value
            raise self.error(f"{value} is not a condition, such as t > 0")
        return value

    def exponent(self, value: sp.Expr) -> sp.Expr:
        """sympy works out constant powers exactly, and also takes c*log(b) out of an exponent as b^c."""
        terms = [value] if value.is_number else [t for t in sp.Add.make_args(value) if t.is_number and t.has(sp.log)]
        if self.what != "carrier":
            for size in (abs(term if term.is_Rational else term.evalf(15)) for term in terms):
                if size.is_Number and size.is_finite and size > limits.EXPONENT:
                    raise self.error(f"an exponent is past the limit of {limits.EXPONENT}")
        return value

    def power(self, base: sp.Basic, exponent: sp.Basic) -> sp.Expr:
        exponent = self.exponent(self.arithmetic(exponent))
        return self.bounded(self.arithmetic(base), abs(exponent) if exponent.is_Rational else 1) ** exponent

    def bounded(self, base: sp.Expr, power: Any) -> sp.Expr:
        number = base.as_coeff_Mul()[0] if not base.is_Pow else base.base
        if number.is_Rational and (max(abs(number.p), number.q).bit_length() - 1) * power > 3.33 * limits.NUMBER_DIGITS:
            raise self.error(f"a number is past the limit of {limits.NUMBER_DIGITS} digits")
        return base

    def signed(self) -> sp.Basic:
        self.depth += 1
        if self.depth > limits.NESTING:
            raise self.error(f"it is nested deeper than the limit of {limits.NESTING}")
        if sign := self.take("+", "-"):
            value = self.arithmetic(self.signed()) * (1 if sign == "+" else -1)
        else:
            value = self.atom()
            if self.take("!"):
                if self.take("!"):
                    raise self.error("!! is not known; for a factorial of a factorial, write (x!)!")
                value = self.function("factorial", [value])
            if self.take("^", "**"):
                value = self.power(value, self.signed())
        self.depth -= 1
        return value

    def atom(self) -> sp.Basic:
        token = self.tokens.pop()
        if token in ("(", "["):
            inside = self.items(")" if token == "(" else "]")
            return inside[0] if len(inside) == 1 and token == "(" else sp.Tuple(*inside)
        if token == "|":
            inside = [self.sum()]
            if not self.take("|"):
                raise self.error("a closing | is missing")
            return self.function("Abs", inside)
        if re.fullmatch(_NUMBER, token):
            return read_decimal(token, self.what)
        if not re.match(r"[^\W\d]", token):
            raise self.error(f"unexpected {token!r}" if token else "it ends too early")
        if self.take("("):
            return self.call(token)
        return _CONSTANTS[token] if token in _CONSTANTS and token not in self.scope else self.symbol(token)

    def symbol(self, name: str) -> sp.Basic:
        if name in _FUNCTIONS and name not in self.scope and name not in ("beta", "gamma", "zeta"):
            raise self.error(f"{name} is a function and needs brackets")
        return look_up(name, self.scope, self.what)

    def total(self, name: str) -> sp.Basic:
        """Sum(term, (k, low, high)), whose variable is named only after the term that uses it."""
        depth, ahead = 0, self.tokens[::-1]
        for position, token in enumerate(ahead):
            depth += (token in "([") - (token in ")]") if token else 0
            if depth == 0 and ahead[position : position + 2] == [",", "("]:
                variable, outside = ahead[position + 2], self.scope
                if variable in outside or not variable.isidentifier():
                    raise self.error(f"the variable of a {name} needs a name of its own")
                self.scope = {**outside, variable: sp.Symbol(variable, real=True)}
                arguments, self.scope = self.items(")"), outside
                return getattr(sp, name)(*arguments)
        raise self.error(f"write {name}(term, (variable, low, high))")

    def check_arguments(self, name: str, arguments: list[sp.Basic]) -> None:
        """sympy accepts a pair or a condition where a number belongs, and fails only when the result is used."""
        if not arguments:
            raise self.error(f"{name} needs an argument")
        if name == "Piecewise":
            for pair in arguments:
                if not isinstance(pair, sp.Tuple) or len(pair) != 2:
                    raise self.error("write Piecewise((value, condition), ...)")
                self.arithmetic(pair[0])
                self.condition(pair[1])
        elif name == "hyper":
            if [isinstance(argument, sp.Tuple) for argument in arguments] != [True, True, False]:
                raise self.error("write hyper([a, ...], [b, ...], z)")
            for argument in (*arguments[0], *arguments[1], arguments[2]):
                self.arithmetic(argument)
        else:
            for argument in arguments:
                (self.condition if name in ("And", "Or") else self.arithmetic)(argument)
        if name in ("exp", "sinh", "cosh"):
            self.exponent(arguments[0])
        elif name == "root" and arguments[1:]:
            self.power(arguments[0], 1 / arguments[1])
        elif name == "polygamma" and arguments[0].is_Rational and abs(arguments[0]) > limits.POLYGAMMA_ORDER:
            raise self.error(f"the order of polygamma is past the limit of {limits.POLYGAMMA_ORDER}")

    def call(self, name: str) -> sp.Basic:
        # A name may be a parameter and a function at once, as in gamma*gamma(a): the bracket tells them apart.
        if name in ("Sum", "Integral") and self.what in ("psi", "the density"):
            return self.total(name)
        if name in _UNSPECIFIED.get(self.what, ()) and name not in self.scope:
            return sp.Function(name, real=True, positive=name == "w" or None)(*self.items(")"))
        if name not in _FUNCTIONS:
            if name in self.scope:
                raise self.error(f"{name} is not a function; write {name}*(...) for a product")
            raise self.error(f"unknown function {name}{suggestion(name, list(_FUNCTIONS))}")
        return self.function(name, self.items(")"))

    def function(self, name: str, arguments: list[sp.Basic]) -> sp.Basic:
        self.check_arguments(name, arguments)
        facts = FUNCTIONS.get("polygamma" if name in ("digamma", "trigamma") else _ALIASES.get(name, name))
        if facts and facts.huge and all(a.is_number for a in arguments) and max(map(abs, arguments)) > limits.EXPONENT:
            if self.what != "carrier":  # which is only ever evaluated in numbers
                raise self.error(f"the argument of {name} is past the limit of {limits.EXPONENT} for a constant")
            if name not in ("gamma", "loggamma", "factorial", "binomial", "beta"):
                return _FUNCTIONS[name](*arguments, evaluate=False)
        return applied(_FUNCTIONS[name], *arguments)
