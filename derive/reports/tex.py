"""LaTeX for expressions, names and plain text. A user's text is always escaped."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from itertools import groupby
from typing import Any

import sympy as sp
from sympy.printing.latex import LatexPrinter
from sympy.printing.precedence import PRECEDENCE

from derive.symbolic.printing import GREEK, as_call, is_open, name_parts, ordered_terms, over_and_under

LINE = 78  # the width of a page's text, in average characters
_SPECIAL = {
    **{c: f"\\{c}" for c in "&%$#_{}"}, "\\": r"\textbackslash{}", "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}", "[": "{[}", "]": "{]}", '"': "''", "`": "'", "–": "--", "’": "'", "ß": r"\ss{}",
    "ø": r"\o{}", "…": r"\dots{}", "\u00a0": "~",
}  # fmt: skip
_MATHEMATICS = {
    **{c: c for c in "<>|*"}, "→": r"\to", "∞": r"\infty", "±": r"\pm", "×": r"\times", "−": "-", "√": r"\surd",
    "∂": r"\partial", "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "·": r"\cdot", "∫": r"\int", "≈": r"\approx",
    "′": "'", "″": "''", "‴": "{'}''",
}  # fmt: skip
_IN_NAMES = {"_": r"\_", "%": r"\%", "#": r"\#", "&": r"\&", "{": r"\{", "}": r"\}", "\\": r"\backslash",
             "^": r"\wedge", "~": r"\sim", "$": r"\mathrm{S}\!\!\!|"}  # fmt: skip
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0308": '"', "\u030a": "r",
            "\u030c": "v", "\u0327": "c"}  # fmt: skip


def greek(name: str) -> str | None:
    """The command for a Greek letter, given as a character or by name."""
    if len(name) == 1 and (match := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(name, ""))):
        name = match[2].replace("LAMDA", "LAMBDA")
        name = name.lower() if match[1] == "SMALL" else name.capitalize()
    return f"\\{name}" if name in GREEK else None


def _in_mathematics(character: str) -> str | None:
    """For a character that only mathematics mode has."""
    kind, _, code = unicodedata.decomposition(character).partition(" ")
    if kind in ("<sub>", "<super>") and " " not in code and ((base := chr(int(code, 16))).isascii() or base == "−"):
        return f"{{}}{'_' if kind == '<sub>' else '^'}{{{base.replace('−', '-')}}}"
    return _MATHEMATICS.get(character) or greek(character)


def _in_text(character: str) -> str:
    """A character that pdflatex cannot set appears as its code point."""
    base, *marks = list(unicodedata.normalize("NFD", character))
    if character in _SPECIAL:
        return _SPECIAL[character]
    if character.isascii():
        return character if character.isprintable() else " "
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return f"(U+{ord(character):04X})"


def _runs(text: str, further: Mapping[str, str]) -> Iterator[tuple[bool, str]]:
    """Of text and of mathematics in turn, each with whether it is mathematics."""
    written = [(further.get(c) or _in_mathematics(c), c) for c in unicodedata.normalize("NFC", text)]
    for mathematics, run in groupby(written, lambda pair: bool(pair[0])):
        yield mathematics, (" " if mathematics else "").join(own or _in_text(c) for own, c in run)


def escape(text: str) -> str:
    """For text mode under pdflatex."""
    return "".join(f"${run}$" if mathematics else run for mathematics, run in _runs(text, {}))


def words(text: str, command: str = "text") -> str:
    """For mathematics mode. It holds no dollar sign, which would end the formula in Markdown."""
    return "".join(
        f"{{{run}}}" if mathematics else f"\\{command}{{{run}}}" for mathematics, run in _runs(text, _IN_NAMES)
    )


def name(text: str, accent: str = "") -> str:
    """A symbol's name in mathematics mode: eta_1, b12, variance, xbar."""
    stem, index, own = name_parts(text)

    def word(letters: str) -> str:
        plain = letters.isascii() and letters.isalnum() and (len(letters) == 1 or letters.isdigit())
        return greek(letters) or (letters if plain else words(letters, "textrm"))

    body = word(stem)
    for each in filter(None, (own, accent)):
        body = f"\\{'wide' * (len(stem) > 1 and not greek(stem))}{each}{{{body}}}"
    return f"{body}_{{{word(index)}}}" if index else body


def _bracketed(written: str) -> str:
    tall = re.search(r"\\(frac|sum|prod|int|sqrt|left)", written)
    return rf"\left({written}\right)" if tall else f"({written})"


def _runs_on(call: sp.Basic) -> bool:
    """As ln x and cos μ do, with no brackets."""
    return isinstance(call, sp.log | sp.sin | sp.cos | sp.tan) and call.args[0].is_Symbol


class _Printer(LatexPrinter):
    def __init__(self, hats: Collection[sp.Symbol], accent: str) -> None:
        super().__init__({"ln_notation": True})
        self.hats, self.accent = hats, accent

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        return name(symbol.name, self.accent if symbol in self.hats else "")

    _print_Dummy = _print_Symbol

    def _as_ordered_terms(self, total: sp.Expr, order: Any = None) -> list[sp.Expr]:
        return ordered_terms(total)

    def _print_polygamma(self, call: sp.polygamma, exp: str | None = None) -> str:
        return self._call(r"\psi" + self._primes(call.args[0]), call.args[1], exp)

    def _print_Named(self, call: sp.Expr, exp: str | None = None) -> str:
        body, order, argument = call.args
        return self._call(name(body.letter) + self._primes(order), argument, exp)

    def _primes(self, order: sp.Expr) -> str:
        return "'" * order if order.is_Integer and order < 4 else f"^{{({self._print(order)})}}"

    def _print_IndexSum(self, total: sp.Expr, exp: str | None = None) -> str:
        term, running, _ = total.args
        sign, index = r"\sum" if total.kind == "Sum" else r"\prod", name_parts(running.name)[1]
        written = rf"{sign}_{{{index}}} {self.parenthesize(term, PRECEDENCE['Add'])}"
        return rf"\Bigl({written}\Bigr)^{{{exp}}}" if exp else written

    _print_IndexProduct = _print_IndexSum

    def _print_gamma(self, call: sp.gamma, exp: str | None = None) -> str:
        return self._call(r"\Gamma", call.args[0], exp)

    def _print_log(self, call: sp.Expr, exp: str | None = None) -> str:
        head = r"\ln" if isinstance(call, sp.log) else f"\\{type(call).__name__}"
        if _runs_on(call):
            return rf"{head}{f'^{{{exp}}}' if exp else ''} {self._print(call.args[0])}"
        return self._call(head, call.args[0], exp)

    _print_sin = _print_cos = _print_tan = _print_log

    def _hprint_BesselBase(self, call: sp.Expr, exp: str | None, letter: str) -> str:
        order = str(call.order) if call.order.is_Rational else self._print(call.order)
        return self._call(f"{letter}_{{{order}}}", call.argument, exp)

    def _print_Pow(self, power: sp.Expr) -> str:
        base, exponent = power.args
        if exponent.is_Rational and exponent < 0:
            return self._print_Mul(power)
        if not (base.is_Add or base.is_Atom) or exponent == sp.S.Half or (base.is_Number and not base.is_Integer):
            return str(super()._print_Pow(power))
        written = self._print(base) if base.is_Atom and not base.is_negative else _bracketed(self._print(base))
        return f"{written}^{{{exponent if exponent.is_Rational else self._print(exponent)}}}"

    def _print_ExpBase(self, call: sp.Expr, exp: str | None = None) -> str:
        """A fraction is too small to read in an exponent."""
        written = self._print(call.args[0])
        return (
            self._call(r"\exp", call.args[0], exp)
            if exp or r"\frac" in written or len(written) > 40
            else f"e^{{{written}}}"
        )

    def _print_loggamma(self, call: sp.loggamma, exp: str | None = None) -> str:
        body = self._call(r"\ln\Gamma", call.args[0], None)
        return rf"\left({body}\right)^{{{exp}}}" if exp else body

    def _call(self, head: str, argument: sp.Expr, exp: str | None) -> str:
        inside = _bracketed(self._print(argument))
        return head + r"\!" * inside.startswith(r"\left") + inside + (f"^{{{exp}}}" if exp else "")

    def _hprint_Function(self, function: str) -> str:
        return name(function) if len(function) == 1 or greek(function) else rf"\operatorname{{{name(function)}}}"

    def _print_Derivative(self, derivative: sp.Expr) -> str:
        """Of an unspecified function: ψ″(t), or ψ_112(a, b)."""
        if (found := as_call(derivative)) is None:
            return str(getattr(super(), f"_print_{type(derivative).__name__}")(derivative))
        function, axes, arguments = found
        mark = f"_{{{axes}}}" if len(arguments) > 1 else self._primes(sp.Integer(len(axes)))
        return f"{{{self._hprint_Function(function)}}}{mark}{_bracketed(', '.join(map(self._print, arguments)))}"

    _print_Subs = _print_Derivative

    def _print_Mul(self, product: sp.Expr) -> str:
        over, under = over_and_under(product)
        sign = "- " * bool(product.as_coeff_Mul(rational=True)[0] < 0)
        if not under:
            return sign + self.side_by_side(over, bool(sign))
        return rf"{sign}\frac{{{self.side_by_side(over)}}}{{{self.side_by_side(under)}}}"

    def side_by_side(self, factors: list[sp.Expr], enclosed: bool = False) -> str:
        """What runs on to the right, as Σ and ln x do, comes last."""
        factors = sorted(
            factors, key=lambda f: (is_open(f), isinstance(f, sp.loggamma) or _runs_on(f.base if f.is_Pow else f))
        )
        text = ""
        for k, factor in enumerate(factors):
            written = self._print(factor)
            runs_on = is_open(factor) and k < len(factors) - 1
            if (factor.is_Add and (enclosed or len(factors) > 1)) or factor.is_Mul or runs_on:
                written = _bracketed(written)
            spaced = r"\textrm" in written or (k and r"\textrm" in self._print(factors[k - 1]))
            text += ("" if not k else r" \cdot " if written[0].isdigit() else r"\, " if spaced else " ") + written
        return text or "1"


def latex(expression: Any, hats: Collection[sp.Symbol] = (), accent: str = "hat") -> str:
    """`hats` are the symbols that wear the accent."""
    return _Printer(hats, accent).doprint(expression)


def in_line(expression: sp.Expr, hats: Collection[sp.Symbol], accent: str) -> str | None:
    """For running text, with a slash for its fraction. None if it is too tall."""
    printer, (over, under) = _Printer(hats, accent), over_and_under(expression)
    plain = len(under) == 1 and not expression.could_extract_minus_sign()
    written = (
        "/".join(printer.side_by_side(side, True) for side in (over, under)) if plain else printer.doprint(expression)
    )
    return None if r"\frac" in written else str(written)


class Widths:
    """Of typeset expressions, in average characters."""

    def __init__(self) -> None:
        self._known: dict[sp.Basic, float] = {}

    def __call__(self, node: sp.Basic) -> float:
        if node not in self._known:
            self._known[node] = self._measured(node)
        return self._known[node]

    def _measured(self, node: sp.Basic) -> float:
        if node.is_Symbol:
            stem, index, _ = name_parts(node.name)
            return (1.15 if stem in GREEK or len(stem) == 1 else 0.9 * len(stem) + 0.3) + 0.8 * len(index)
        if node.is_Rational:
            return 0.9 * len(str(max(abs(node.p), node.q)))
        if call := as_call(node):
            return 4.5 + sum(map(self, call[2]))
        if node.is_Add:
            return sum(map(self, node.args)) + 2.2 * (len(node.args) - 1)
        if node.is_Mul or (node.is_Pow and node.exp.is_Rational and node.exp < 0):
            return max(sum(self(f) + 1.6 * f.is_Add + 0.2 for f in side) for side in over_and_under(node)) + 0.5
        if node.is_Pow:
            return self(node.base) + 1.6 * (not node.base.is_Atom and not node.base.is_Function) + 0.8 * self(node.exp)
        return 3.5 + sum(map(self, node.args)) if node.args else 1


def breakable(product: sp.Expr, width: Widths) -> sp.Expr | None:
    """Its widest factor that is a sum, which may stand in brackets across several lines."""
    return max((f for f in product.args if f.is_Add), key=width, default=None) if product.is_Mul else None
