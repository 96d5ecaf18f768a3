"""LaTeX for expressions, names and plain text. A user's text is always escaped."""

import re
import unicodedata
from collections.abc import Collection
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.latex import LatexPrinter

from derive.symbolic.symbols import N

_GREEK = """
    alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi
    omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega
""".split()
_SPECIAL = {
    **{c: f"\\{c}" for c in "&%$#_{}"}, "\\": r"\textbackslash{}", "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": "$<$", ">": "$>$", "|": "$|$",
    "[": "{[}", "]": "{]}", "*": "$*$", '"': "''", "→": r"$\to$", "∞": r"$\infty$",
    "±": r"$\pm$", "×": r"$\times$", "−": "$-$", "√": r"$\surd$", "∂": r"$\partial$",
    "≤": r"$\le$", "≥": r"$\ge$", "·": r"$\cdot$",
    "ₐ": "$_a$", "₀": "$_0$", "₁": "$_1$", "₂": "$_2$", "∫": r"$\int$", "≈": r"$\approx$", "`": "'",
    "²": "$^2$", "³": "$^3$", "–": "--", "’": "'", "ß": r"\ss{}", "ø": r"\o{}",
}  # fmt: skip
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0308": '"', "\u030a": "r",
            "\u030c": "v", "\u0327": "c"}  # fmt: skip


def greek(name: str) -> str | None:
    """The command for a Greek letter, given as a character or by name."""
    if len(name) == 1 and (match := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(name, ""))):
        name = match[2].replace("LAMDA", "LAMBDA")
        name = name.lower() if match[1] == "SMALL" else name.capitalize()
    return f"\\{name}" if name in _GREEK else None


def escape(text: str) -> str:
    """For text mode under pdflatex. A character that it cannot set appears as its code point."""
    found = []
    for character in unicodedata.normalize("NFC", text):
        base, *marks = list(unicodedata.normalize("NFD", character))
        if character in _SPECIAL:
            found.append(_SPECIAL[character])
        elif character.isascii():
            found.append(character if character.isprintable() else " ")
        elif command := greek(character):
            found.append(f"${command}$")
        elif base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
            found.append(f"\\{_ACCENTS[marks[0]]}{{{base}}}")
        else:
            found.append(f"(U+{ord(character):04X})")
    return "".join(found)


def name(text: str, accent: str = "") -> str:
    """A symbol's name in mathematics mode: eta_1, b12, variance, xbar."""
    match = re.fullmatch(r"([^\W\d_]+)(?:_?([0-9]+)|_([^\W_]+))", text)
    stem, index = (match[1], match[2] or match[3]) if match else (text, "")
    if stem == "xbar":
        stem, accent = "x", "bar"

    def word(letters: str) -> str:
        plain = letters.isascii() and letters.isalnum() and (len(letters) == 1 or letters.isdigit())
        return greek(letters) or (letters if plain else rf"\textrm{{{escape(letters)}}}")

    body = word(stem)
    if accent:
        wide = "wide" if body.startswith(r"\textrm") else ""
        body = f"\\{wide}{accent}{{{body}}}"
    return f"{body}_{{{word(index)}}}" if index else body


class _Printer(LatexPrinter):
    def __init__(self, hats: Collection[sp.Symbol], clash: bool, accent: str) -> None:
        super().__init__({"ln_notation": True})
        self.hats, self.clash, self.accent = hats, clash, accent

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        if symbol == N:
            return r"N_{\mathrm{obs}}" if self.clash else "N"
        return name(symbol.name, self.accent if symbol in self.hats else "")

    _print_Dummy = _print_Symbol

    def _print_polygamma(self, call: sp.polygamma, exp: str | None = None) -> str:
        """As Ψ, since ψ is the log-partition function."""
        order, argument = call.args
        primes = "'" * order if order.is_Integer and order < 3 else f"^{{({self._print(order)})}}"
        return self._call(rf"\Psi{primes}", argument, exp)

    def _print_loggamma(self, call: sp.loggamma, exp: str | None = None) -> str:
        body = self._call(r"\ln\Gamma", call.args[0], None)
        return rf"\left({body}\right)^{{{exp}}}" if exp else body

    def _call(self, head: str, argument: sp.Expr, exp: str | None) -> str:
        return rf"{head}\!\left({self._print(argument)}\right)" + (f"^{{{exp}}}" if exp else "")

    def _hprint_Function(self, function: str) -> str:
        return name(function) if len(function) == 1 or greek(function) else rf"\operatorname{{{name(function)}}}"

    def _print_Derivative(self, derivative: sp.Derivative) -> str:
        """Of an unspecified function: ψ''(t), or ψ_112(a, b)."""
        call = derivative.expr
        if not isinstance(call, AppliedUndef) or not all(axis in call.args for axis in derivative.variables):
            return str(super()._print_Derivative(derivative))
        axes = sorted(call.args.index(axis) + 1 for axis in derivative.variables)
        if len(call.args) > 1:
            mark = f"_{{{(',' if len(call.args) > 9 else '').join(map(str, axes))}}}"
        else:
            mark = "'" * len(axes) if len(axes) < 4 else f"^{{({len(axes)})}}"
        arguments = ", ".join(map(self._print, call.args))
        return rf"{{{self._hprint_Function(call.name)}}}{mark}\!\left({arguments}\right)"

    def _print_Mul(self, product: sp.Expr) -> str:
        """Names that are words need space between them."""
        return re.sub(r"(?<=[^\s+=,(-]) (?=(\\wide(hat|tilde)\{)?\\textrm)", r"\\, ", super()._print_Mul(product))


def latex(expression: Any, hats: Collection[sp.Symbol] = (), clash: bool = False, accent: str = "hat") -> str:
    """`hats` are the symbols that stand for the MLE; `clash` says that the user has an N of their own."""
    return _Printer(hats, clash, accent).doprint(expression)
