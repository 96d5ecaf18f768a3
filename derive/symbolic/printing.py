"""Expressions as mathematics on one line of a terminal: α² ψ′(α) − 1."""

import re
import unicodedata
from collections.abc import Collection
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from derive.symbolic.averages import Expectation
from derive.symbolic.cumulant_function import Cumulant

GREEK = {
    name: unicodedata.lookup(
        f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}"
    )
    for name in """
        alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi
        omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega
    """.split()
}
ACCENTS = {"hat": "\u0302", "tilde": "\u0303", "bar": "\u0304"}
_LETTER = rf"[A-Za-z]|\\(?:{'|'.join(GREEK)})"
_LATEX_NAME = re.compile(
    rf"(?:\\(?P<accent>hat|tilde|bar)\{{(?P<accented>{_LETTER})\}}|(?P<stem>{_LETTER}))"
    r"(?:_(?:\{(?P<braced>[A-Za-z0-9]+)\}|(?P<index>[A-Za-z0-9])))?"
)
_LOWERED = dict(zip("0123456789ijklmn,", "₀₁₂₃₄₅₆₇₈₉ᵢⱼₖₗₘₙ,", strict=True))
_RAISED = dict(zip("0123456789ijklmn-,", "⁰¹²³⁴⁵⁶⁷⁸⁹ⁱʲᵏˡᵐⁿ⁻˒", strict=True))
_FUNCTIONS = {"log": "ln", "gamma": "Γ", "loggamma": "ln Γ", "zeta": "ζ", "beta": "B", "LambertW": "W"}
_INDEXED = {"besseli": "I", "besselk": "K", "besselj": "J", "bessely": "Y", "polylog": "Li", "expint": "E"}
_SPELLED = str.maketrans({
    **{letter: name for name, letter in GREEK.items()}, **{small: f"_{c}" for c, small in _LOWERED.items() if c != ","},
    **{small: c for c, small in _RAISED.items()}, "−": "-", "→": "->", "∞": "infinity", "√": "sqrt", "′": "'",
    "″": "''", "∫": "integral", ACCENTS["bar"]: "bar",
})  # fmt: skip
_RELATIONS = {"==": "=", "!=": "≠", "<=": "≤", ">=": "≥"}


def _script(text: str, small: dict[str, str], mark: str) -> str:
    if all(character in small for character in text):
        return "".join(small[character] for character in text)
    return mark + (text if re.fullmatch(r"\w+", text) else f"({text})")


def lowered(text: str) -> str:
    return _script(text, _LOWERED, "_")


def raised(text: str) -> str:
    return _script(text, _RAISED, "^")


def primes(order: int) -> str:
    return ["", "′", "″", "‴"][order] if order < 4 else f"⁽{raised(str(order))}⁾"


def name_parts(name: str) -> tuple[str, str, str]:
    """The stem, the index and any accent: eta_1, b12, variance, xbar, or LaTeX as plain as \\tilde{\\mu}_{0}."""
    accent = ""
    if latex := _LATEX_NAME.fullmatch(name):
        stem, index = latex["accented"] or latex["stem"], latex["braced"] or latex["index"]
        name, accent = stem.lstrip("\\") + (f"_{index}" if index else ""), latex["accent"] or ""
    match = re.fullmatch(r"([^\W\d_]+)(?:_?([0-9]+)|_([^\W_]+))", name)
    stem, index = (match[1], match[2] or match[3]) if match else (name, "")
    return (stem[0], index, "bar") if len(stem) == 4 and stem.endswith("bar") else (stem, index, accent)


def is_word(name: str) -> bool:
    stem = name_parts(name)[0]
    return len(stem) > 1 and stem not in GREEK


def name_text(name: str, accent: str = "") -> str:
    """A word stays as it was typed."""
    if is_word(name):
        return name + "~" * (accent == "tilde")
    stem, index, own = name_parts(name)
    return (
        GREEK.get(stem, stem)
        + "".join(ACCENTS.get(each, "") for each in (own, accent))
        + lowered(GREEK.get(index, index))
    )


def ordered_terms(total: sp.Expr) -> list[sp.Expr]:
    """1 − p, not −p + 1. A longer sum keeps its falling powers."""
    terms = total.as_ordered_terms()
    first = next((k for k, term in enumerate(terms) if not term.could_extract_minus_sign() and len(terms) < 5), 0)
    return [terms[first], *terms[:first], *terms[first + 1 :]]


def _one_radical(roots: list[sp.Expr]) -> sp.Expr:
    side = -1 if all(root.exp < 0 for root in roots) else 1
    radicand = sp.Mul(*[root.base ** (2 * side * root.exp) for root in roots])
    return sp.Pow(radicand, side * sp.S.Half, evaluate=False)


def over_and_under(product: sp.Expr) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """The factors of a numerator and of a denominator, without the sign. Square roots share one radical."""
    constant, rest = product.as_coeff_Mul(rational=True)
    over, under = [abs(sp.Integer(constant.p))], [sp.Integer(constant.q)]
    roots, factors = sp.sift(rest.as_ordered_factors(), lambda f: f.is_Pow and abs(f.exp) == sp.S.Half, binary=True)
    if len(roots) > 1:
        if under[0] % (whole := sp.prod(root.base for root in roots if root.base.is_Integer)) == 0:  # √2/2 is 1/√2
            roots = [sp.Pow(r.base, -r.exp, evaluate=False) if r.base.is_Integer else r for r in roots]
            under = [under[0] / whole]
        sides = [side for side in sp.sift(roots, lambda root: bool(root.exp > 0), binary=True) if side]
        apart = any(all(root.is_number for root in side) for side in sides)
        roots = [_one_radical(side) for side in (sides if apart else [roots])]
    for factor in sorted(
        [*factors, *roots],
        key=lambda f: (not f.is_number, is_open(f), isinstance(f, sp.loggamma), f in roots and not f.is_number),
    ):
        if factor.is_Pow and factor.exp.is_Rational and factor.exp < 0:
            under.append(factor.base if factor.exp == -1 else sp.Pow(factor.base, -factor.exp, evaluate=False))
        else:
            over.append(factor)
    return [f for f in over if f != 1], [f for f in under if f != 1]


def is_open(call: sp.Basic) -> bool:
    """Whether it needs brackets as a factor, since no bracket of its own ends it."""
    return type(call).__name__ in ("IndexSum", "IndexProduct")


class _Printer(StrPrinter):
    printmethod = "_as_mathematics"

    def __init__(self, marked: Collection[sp.Symbol], accent: str) -> None:
        super().__init__()
        self.marked, self.accent = marked, accent

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        return name_text(symbol.name, self.accent if symbol in self.marked else "")

    _print_Dummy = _print_Symbol

    def _print_Rational(self, number: sp.Rational) -> str:
        return str(number).replace("-", "−")

    _print_Integer = _print_Rational

    def _print_NumberSymbol(self, number: sp.Expr) -> str:
        return {sp.pi: "π", sp.E: "e", sp.EulerGamma: "γ", sp.oo: "∞", -sp.oo: "−∞"}.get(number, str(number))

    _print_Pi = _print_Exp1 = _print_EulerGamma = _print_Infinity = _print_NegativeInfinity = _print_NumberSymbol

    def _print_Add(self, total: sp.Expr, order: Any = None) -> str:
        first, *rest = (self.parenthesize(term, PRECEDENCE["Add"], strict=True) for term in ordered_terms(total))
        return first + "".join(f" − {term[1:]}" if term.startswith("−") else f" + {term}" for term in rest)

    def factor(self, factor: sp.Expr) -> str:
        return f"({self._print(factor)})" if factor.is_Add or factor.is_Mul or is_open(factor) else self._print(factor)

    def _print_Mul(self, product: sp.Expr) -> str:
        over, under = over_and_under(product)
        top, bottom = (" ".join(map(self.factor, factors)) for factors in (over, under))
        if over and is_open(over[-1]) and not under:
            top = " ".join([*map(self.factor, over[:-1]), self._print(over[-1])])
        sign = "−" * bool(product.as_coeff_Mul(rational=True)[0] < 0)
        return sign + (top or "1") + (f"/({bottom})" if len(under) > 1 else f"/{bottom}" if under else "")

    def _print_Pow(self, power: sp.Expr, rational: bool = False) -> str:
        if power.exp.is_Rational and power.exp < 0:
            return self._print_Mul(power)
        base = self._print(power.base)
        if (
            not (power.base.is_Function or re.fullmatch(r"[^−/ ]+", base))
            or power.base.is_Pow
            or is_open(power.base)
            or isinstance(power.base, sp.loggamma)
        ):
            base = f"({base})"
        if power.exp == sp.S.Half:
            return f"√{base}"
        exponent = self._print(power.exp)
        return base + (raised(exponent) if power.exp.is_Integer else _script(exponent, {}, "^"))

    def call(self, head: str, *arguments: sp.Basic) -> str:
        return f"{head}({', '.join(map(self._print, arguments))})"

    def _print_Function(self, call: sp.Expr) -> str:
        name, (first, *rest) = type(call).__name__, call.args
        if isinstance(call, AppliedUndef):
            return self.call(name_text(name), *call.args)
        if name in _INDEXED:
            return self.call(_INDEXED[name] + lowered(self._print(first)), *rest)
        if name == "polygamma" and first.is_Integer:
            return self.call("ψ" + primes(int(first)), *rest)
        if name == "Named":
            return self.call(name_text(first.letter) + primes(int(rest[0])), rest[1])
        if isinstance(call, Expectation):
            scores = ("ℓ" + lowered("".join(str(axis + 1) for axis in factor.axes)) for factor in first.product)
            return f"E[{' '.join(scores) or 1}]"
        if isinstance(call, Cumulant):
            return self.call("κ" + lowered(first._sympystr(self)), *rest)
        if name in ("IndexSum", "IndexProduct"):
            sign = "Σ" if name == "IndexSum" else "Π"
            return f"{sign}{lowered(name_parts(rest[0].name)[1])} {self.parenthesize(first, PRECEDENCE['Add'])}"
        if name == "zeta_derivative":
            return self.call("ζ" + primes(int(first)), *rest[: 1 if rest[1] == 1 else 2])
        if name == "Abs":
            return f"|{self._print(first)}|"
        if name == "factorial":
            return f"{self.factor(first)}!"
        return call._sympystr(self) if hasattr(call, "_sympystr") else self.call(_FUNCTIONS.get(name, name), *call.args)

    def _print_Derivative(self, derivative: sp.Expr) -> str:
        if (found := as_call(derivative)) is None:
            return str(getattr(super(), f"_print_{type(derivative).__name__}")(derivative))
        name, axes, arguments = found
        return self.call(name_text(name) + (primes(len(axes)) if len(arguments) == 1 else lowered(axes)), *arguments)

    _print_Subs = _print_Derivative

    def _print_Sum(self, total: sp.Sum) -> str:
        ((x, low, high),) = total.limits
        return f"Σ({self._print(total.function)}, {self._print(x)} = {self._print(low)}, …, {self._print(high)})"

    def _print_Integral(self, total: sp.Integral) -> str:
        ((x, low, high),) = total.limits
        return f"∫({self._print(total.function)} d{self._print(x)}, from {self._print(low)} to {self._print(high)})"

    def _print_Relational(self, relation: sp.Basic) -> str:
        return (
            f"{self._print(relation.lhs)} {_RELATIONS.get(relation.rel_op, relation.rel_op)} "
            f"{self._print(relation.rhs)}"
        )

    def _print_And(self, clauses: sp.Basic) -> str:
        return " and ".join(map(self._print, sorted(clauses.args, key=sp.default_sort_key)))

    def _print_Piecewise(self, cases: sp.Piecewise) -> str:
        written = [f"{self._print(v)} {'otherwise' if c == sp.true else f'if {self._print(c)}'}" for v, c in cases.args]
        return f"{{{'; '.join(written)}}}"


def as_call(derivative: sp.Expr) -> tuple[str, str, list[sp.Expr]] | None:
    """For a derivative of an unspecified function: its name, the positions of its axes, as 112, and the arguments."""
    if isinstance(derivative, sp.Subs):
        found, values = as_call(derivative.expr), dict(zip(derivative.variables, derivative.point, strict=True))
        return found and (found[0], found[1], [argument.xreplace(values) for argument in found[2]])
    if not isinstance(derivative, sp.Derivative) or not isinstance(call := derivative.expr, AppliedUndef):
        return None
    if not all(axis in call.args for axis in derivative.variables):
        return None
    axes = sorted(call.args.index(axis) + 1 for axis in derivative.variables)
    return call.name, ("," if len(call.args) > 9 else "").join(map(str, axes)), list(call.args)


def mathematics(expression: sp.Basic, marked: Collection[sp.Symbol] = (), accent: str = "tilde") -> str:
    """The `marked` symbols wear the accent."""
    return str(_Printer(marked, accent).doprint(expression))


def joined(words: list[str]) -> str:
    """a, b and c."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def spelled_out(text: str) -> str:
    """derive's own mathematics in ASCII, for code."""
    return re.sub("[⁰¹²³⁴-⁹]+", lambda match: "^" + match[0], text).translate(_SPELLED)
