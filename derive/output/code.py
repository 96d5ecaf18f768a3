"""Formulas as functions in Python, C, R or Julia. A user's text appears only as a checked name or in a comment."""

import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import count

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.utilities.lambdify import MPMATH_TRANSLATIONS

from derive.algebra.cumulants import Cumulant
from derive.algebra.dag import parts, symbols_in
from derive.algebra.symbols import IsolatedRoot, N, zeta_derivative
from derive.errors import InvalidInput, NoClosedForm, suggestion
from derive.numerics.arrays import scaled_besseli, without_overflow
from derive.output.guards import DIGITS, cancellation_margins, sign_of
from derive.output.languages import LANGUAGES, PYTHON, Language

_SUM, _PRODUCT, _ATOM = range(3)  # how tightly a piece of code binds
_LONG = 100  # characters, past which a part gets a name although it is used once
_REWRITTEN: dict[type, Callable[..., sp.Expr]] = {
    sp.cot: lambda x: 1 / sp.tan(x), sp.coth: lambda x: 1 / sp.tanh(x), sp.sec: lambda x: 1 / sp.cos(x),
    sp.csc: lambda x: 1 / sp.sin(x), sp.sech: lambda x: 1 / sp.cosh(x), sp.csch: lambda x: 1 / sp.sinh(x),
    sp.factorial: lambda x: sp.gamma(x + 1), sp.ceiling: lambda x: -sp.floor(-x),
    sp.beta: lambda a, b: sp.exp(sp.loggamma(a) + sp.loggamma(b) - sp.loggamma(a + b)),
    sp.sign: lambda x: sp.Piecewise((1, x > 0), (-1, x < 0), (0, True)),
    sp.Heaviside: lambda x, middle: sp.Piecewise((1, x > 0), (0, x < 0), (middle, True)),
}  # fmt: skip


@dataclass(frozen=True)
class Routine:
    """A function of `arguments` and any symbolic constants. It returns NaNs unless all `margins` are positive."""

    name: str
    notes: Sequence[str]
    arguments: Sequence[sp.Symbol]
    labels: Sequence[sp.Symbol]
    values: Sequence[sp.Expr]
    margins: Sequence[sp.Expr] = ()


def source(routines: Sequence[Routine], language: str) -> str:
    if not isinstance(language, str) or language not in LANGUAGES:
        raise InvalidInput(f"language must be one of {', '.join(LANGUAGES)}{suggestion(str(language), [*LANGUAGES])}")
    spelling = LANGUAGES[language]
    writers = [_Writer(routine, spelling) for routine in routines]
    bodies = [writer.function() for writer in writers]
    used = " ".join(template for writer in writers for template in writer.used)
    needed = [library for start, library in spelling.libraries.items() if start in used]
    head = [_comment(f"Needs {name}.", spelling) for _, name in needed if name]
    for name in sorted({name for writer in writers for name in writer.lacking}):
        note = f"Needs {name}, with sympy's order of arguments, which no standard library has; wrap the one in FLINT."
        head.append(_comment(note, spelling))
    return "\n\n".join(filter(None, ["\n".join(head + [line for line, _ in needed if line]), *bodies]))


def _comment(text: str, language: Language) -> str:
    """Printable ASCII, with nothing that could continue the line in C or declare an encoding in Python."""
    safe = "".join(c if " " <= c <= "~" and c not in "\\?" else _spelled(c) for c in " ".join(text.split()))
    lead = f"{language.comment} "
    return textwrap.fill(re.sub(r"coding(?=[:=])", "coding ", safe), 100, initial_indent=lead, subsequent_indent=lead)


def _spelled(character: str) -> str:
    name = unicodedata.name(character, "")
    if name.startswith("GREEK"):
        return name.split()[-1].lower()
    plain = unicodedata.normalize("NFKD", character)[0]
    return {"→": "->", "∞": "inf", "–": "-"}.get(character, plain if plain.isascii() and plain.isalnum() else "_")


class _Writer:
    def __init__(self, routine: Routine, language: Language) -> None:
        self.routine, self.language, self.lines = routine, language, list[str]()
        self.used, self.lacking = list[str](), set[str]()
        if any(isinstance(node, Cumulant | sp.Sum | sp.Integral) for node in parts(*routine.values, *routine.margins)):
            raise NoClosedForm(
                "the formula holds a sum or an integral with no closed form, so there is no code for it; "
                "use compile() or evaluate() for numbers"
            )
        margins = without_overflow(list(dict.fromkeys(map(sign_of, routine.margins))))
        self.values = without_overflow(routine.values)
        self.checks = cancellation_margins(self.values)
        self.margins = [margin for margin in margins if not margin.is_number]
        self.expressions = [*self.margins, *self.values, *self.checks]
        nodes = list(parts(*self.expressions))
        if unknown := [node for node in nodes if isinstance(node, AppliedUndef | sp.Derivative)]:
            raise InvalidInput(f"{unknown[0]} is not specified, so there is no code for it")
        self.uses = Counter(child for node in nodes for child in node.args) + Counter(self.expressions)
        self.taken = {*language.reserved, *re.findall(r"[A-Za-z]\w*(?=[(.:])", " ".join(language.calls.values()))}
        constants = sorted(symbols_in(*self.expressions) - {N, *routine.arguments}, key=str)
        self.arguments = [*routine.arguments, *(symbol for symbol in constants if not symbol.is_Dummy)]
        self.known = {symbol: (self._fresh("n" if symbol == N else symbol.name), _ATOM) for symbol in self.arguments}
        self.numbers = count(1)

    def _fresh(self, wish: str) -> str:
        name = re.sub(r"\W", "_", "".join(c if c.isascii() else _spelled(c) for c in wish))
        name = name if name[0].isalpha() and not re.match(r"(M|FP|GSL|gsl|HUGE)_", name) else f"v{name}"
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name

    def function(self) -> str:
        routine, language, size = self.routine, self.language, len(self.routine.values)
        for margin in [*self.margins, *self.checks]:
            if self.checks and margin is self.checks[0]:
                for value in self.values:
                    self.code(value)
                indent = language.assign.partition("{")[0].removesuffix("const double ")
                self.lines.append(f"{indent}{language.comment} NaN if cancellation leaves fewer than {DIGITS} digits.")
            everything = " = ".join(f"result[{k}]" for k in range(size))
            self.lines.append(language.guard.format(self.code(margin), size=size, all=everything))
            self.used.append(language.calls["nan"])
        self.taken, names = set(language.reserved), self.taken  # a result's label may repeat an argument's name
        labels = [self._fresh(label.name) for label in routine.labels]
        self.taken = names
        results = [
            language.result.format(index=k, label=label, value=self.code(value), comma="," * (k < size - 1))
            for k, (label, value) in enumerate(zip(labels, self.values, strict=True))
        ]
        arguments = [self.known[symbol][0] for symbol in self.arguments]
        head = language.head.format(
            name=routine.name, arguments=", ".join(map(language.argument.format, arguments)), size=size,
            floats=f"{', '.join(arguments)} = {', '.join(f'float({name})' for name in arguments)}",
            doubles="; ".join(f"{name} <- as.double({name})" for name in arguments),
        )  # fmt: skip
        notes = [_comment(note, language) for note in (*routine.notes, f"Returns {', '.join(labels)}.")]
        return "\n".join([*notes, head, *self.lines, language.tail.format(results="\n".join(results))])

    def code(self, node: sp.Basic, binding: int = _SUM) -> str:
        """Whatever is used twice, or is long, is given a name."""
        if node not in self.known:
            text, strength = self._write(node)
            trivial = not node.args or not isinstance(node, sp.Expr) or re.fullmatch(r"-?\w+", text)
            if not trivial and (self.uses[node] > 1 or len(text) > _LONG):
                self.lines.append(self.language.assign.format(name := self._fresh(f"c{next(self.numbers)}"), text))
                text, strength = name, _ATOM
            self.known[node] = text, strength
        text, strength = self.known[node]
        return text if strength >= binding else f"({text})"

    def _call(self, name: str, *operands: str) -> str:
        self.used.append(self.language.calls[name])
        return self.language.calls[name].format(*operands)

    def _write(self, node: sp.Basic) -> tuple[str, int]:
        if node in self.known:
            return self.known[node]
        if node is sp.nan:
            return self._call("nan"), _ATOM
        if node.is_Rational and node.q >= 10**6 and 10**30 % node.q == 0 and abs(node.p) < 1000:
            return repr(node.p / node.q), _SUM if node < 0 else _ATOM
        if node.is_Rational and max(abs(node.p), node.q) < 2**53:
            text = f"{node.p}.0" + f"/{node.q}.0" * (node.q > 1)
            return text, _SUM if node < 0 else _PRODUCT if node.q > 1 else _ATOM
        if isinstance(node, IsolatedRoot) or (node.is_number and not node.args):
            return repr(float(node.evalf(20))), _SUM
        if node.is_Add:
            if len(node.args) == 2 and abs(one := node.args[0]) == 1 and isinstance(-one * node.args[1], sp.exp):
                return "-" * int(one == 1) + self._call("expm1", self.code((-one * node.args[1]).exp)), _SUM
            terms = sorted((self.code(term) for term in node.args), key=lambda text: text.startswith("-"))
            return " + ".join(terms).replace(" + -", " - "), _SUM
        if node.is_Mul or (node.is_Pow and node.exp.is_Rational and node.exp < 0):
            return self._product(node)
        if node.is_Pow:
            if node.exp == sp.S.Half:
                return self._call("sqrt", self.code(node.base)), _ATOM
            return self._call("power", self.code(node.base), self.code(node.exp)), _ATOM
        if node.is_Relational:
            return f"{self.code(node.lhs)} {node.rel_op} {self.code(node.rhs)}", _SUM
        return self._function(node)

    def _product(self, node: sp.Expr) -> tuple[str, int]:
        number, factors = node.as_coeff_mul() if node.is_Mul else (sp.S.One, (node,))
        tiny = number.is_Rational and number.q >= 10**6
        above, below = ([abs(number)], []) if tiny else ([abs(sp.numer(number))], [sp.denom(number)])
        for factor in factors:
            inverse = factor.is_Pow and factor.exp.is_Rational and factor.exp < 0 and self.uses[factor] < 2
            inverse = inverse or (factor is node)
            (below if inverse else above).append(sp.Pow(factor.base, -factor.exp) if inverse else factor)
        top, bottom = ([self.code(f, _ATOM) for f in group if f != 1] for group in (above, below))
        text = "*".join(top or ["1.0"]) + (
            f"/({'*'.join(bottom)})" if bottom[1:] else f"/{bottom[0]}" if bottom else ""
        )
        return ("-" + text, _SUM) if number < 0 else (text, _PRODUCT)

    def _function(self, node: sp.Basic) -> tuple[str, int]:
        kind = type(node).__name__
        if type(node) in _REWRITTEN:
            return self._write(_REWRITTEN[type(node)](*node.args))
        if isinstance(node, sp.Piecewise):
            text = self._call("nan") if node.args[-1].cond != sp.true else ""
            for piece, condition in reversed(node.args):
                text = self._call("choose", self.code(condition), self.code(piece), text) if text else self.code(piece)
            return text, _ATOM
        if isinstance(node, sp.log) and node.args[0].is_Add and node.args[0].args[0] == 1:
            return self._call("log1p", self.code(node.args[0] - 1)), _ATOM
        if isinstance(node, scaled_besseli) and node.args[0].is_Integer and not node.args[1].is_nonnegative:
            order, z = node.args  # not every library takes a negative argument
            return self._write(sp.sign(z) ** (order % 2) * scaled_besseli(abs(order), abs(z)))
        operands = [self.code(argument) for argument in node.args]
        if isinstance(node, sp.polygamma | zeta_derivative):
            operands[0] = str(node.args[0]) if node.args[0].is_Integer else operands[0]
            kind, operands = (
                ("digamma", operands[1:]) if isinstance(node, sp.polygamma) and not node.args[0] else (kind, operands)
            )
        if kind == "zeta":
            operands = [*operands, "1.0"][:2]
        if kind in ("Max", "Min", "And", "Or"):
            return reduce(lambda a, b: self._call(kind, a, b), operands), _ATOM
        if kind in self.language.calls and not (kind == "LambertW" and operands[1:]):
            return self._call(kind, *operands), _ATOM
        if self.language is PYTHON:
            self.used.append("mpmath.")
            name = MPMATH_TRANSLATIONS.get(kind, kind)
            return f"float(mpmath.{name}({', '.join(operands)}).real)", _ATOM
        self.lacking.add(f"{kind}()")
        return f"{kind}({', '.join(operands)})", _ATOM
