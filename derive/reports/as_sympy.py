"""A finished document as Python to paste: its equations as sympy's, and all else as comments."""

import keyword
import re
import textwrap
import unicodedata
from itertools import count
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.str import StrPrinter

from derive.reports.as_text import WIDTH, render
from derive.reports.document import Document, Entry, Equations, Label, Marked, Own, is_series
from derive.symbolic.cumulant_function import Cumulant, Order
from derive.symbolic.named_function import Named
from derive.symbolic.printing import spelled_out
from derive.symbolic.shared_parts import holds, parts, symbols_in
from derive.symbolic.symbols import zeta_derivative

_ZETA_DERIVATIVE = """\
import mpmath
from sympy.utilities.lambdify import implemented_function
{} = implemented_function("zeta_derivative", lambda k, s, a: mpmath.zeta(s, a, int(k)))"""  # sympy has none


class _Script(StrPrinter):
    """No user's text reaches the code but as a quoted name, or as an identifier made from one."""

    printmethod = "_as_script"

    def __init__(self, document: Document) -> None:
        super().__init__()
        blocks = [block for block in document if isinstance(block, Equations)]
        shown = [e for b in blocks for e in (*b.expressions, *(value for _, value in b.where or ()))]
        labels = [label for block in blocks for label, _ in block.rows if isinstance(label, sp.Basic)]
        self.nodes = list(parts(*shown, *labels, *(block.n for block in blocks)))
        self.defined = {name for block in blocks for name, _ in block.where or ()}
        self.imports = {"symbols"}
        sums = [part.definition() for part in self.nodes if isinstance(part, Cumulant)]
        self.reserved = {
            type(node).__name__ for node in parts(*shown, *sums) if node.args and not isinstance(node, AppliedUndef)
        }
        self.reserved |= {
            "symbols",
            "Rational",
            "Function",
            "Lambda",
            "Subs",
            "Derivative",
            "Eq",
            "sqrt",
            "diff",
            "mpmath",
        }
        self.reserved |= {str(node) for node in self.nodes if node.is_NumberSymbol} | {"oo"}
        self.free = sorted(symbols_in(*self.nodes, *sums) - self.defined, key=str)
        self._names: dict[Any, str] = {}

    def variable(self, key: Any, wanted: str) -> str:
        if key not in self._names:
            name = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", wanted)).strip("_")
            name = name if name.isidentifier() else "value"
            name += "_" * (keyword.iskeyword(name) or name in self.reserved)
            choices = (name + f"_{k}" * (k > 1) for k in count(1))
            self._names[key] = next(choice for choice in choices if choice not in self._names.values())
        return self._names[key]

    def call(self, function: str, *arguments: Any) -> str:
        self.imports.add(function)
        return f"{function}({', '.join(a if isinstance(a, str) else self._print(a) for a in arguments)})"

    def _print(self, node: Any, **options: Any) -> str:
        text = str(super()._print(node, **options))
        if (
            isinstance(node, sp.Basic)
            and not node.is_Symbol
            and (head := re.match(r"(?:1/)?([A-Za-z]\w*)(\(|$)", text))
        ):
            self.imports |= {head[1]} - {*self._names.values()}
        return text

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        return self.variable(symbol, symbol.name)

    _print_Dummy = _print_Symbol

    def _print_Rational(self, number: sp.Rational) -> str:
        return "-" * bool(number < 0) + self.call("Rational", str(abs(number.p)), str(number.q))

    def _print_Infinity(self, _: sp.Expr) -> str:
        self.imports.add("oo")
        return "oo"

    def _print_NegativeInfinity(self, _: sp.Expr) -> str:
        return "-" + self._print(sp.oo)

    def _print_Function(self, call: sp.Expr) -> str:
        name = type(call).__name__
        if isinstance(call, Named | Cumulant | AppliedUndef):
            key, wanted, arguments = _function_of(call)
            return f"{self.variable(key, wanted)}({self.stringify(arguments, ', ')})"
        if name == "zeta_derivative":
            return f"{self.variable(zeta_derivative, name)}({self.stringify(call.args, ', ')})"
        if name == "IsolatedRoot":
            return str(call.evalf(17))
        return self.call("Pow" if name == "large_power" else name, *call.args)

    def functions(self) -> list[str]:
        """Each one that derive named, and each derivative of one."""
        lines = {}
        for call in (node for node in self.nodes if isinstance(node, Named | Cumulant | AppliedUndef)):
            key, wanted, arguments = _function_of(call)
            if isinstance(call, AppliedUndef):
                lines[key] = f"{self.variable(key, wanted)} = {self.call('Function', repr(call.name))}"
                continue
            own = [sp.Dummy(f"z{k + 1}" if len(arguments) > 1 else "z") for k in range(len(arguments))]
            if isinstance(call, Named):
                body, axes = call.args[0].at(own[0]), own * int(call.args[1])
            else:
                body, axes = Cumulant(Order(call.args[0].measure, ()), *own).definition(), [own[i] for i in key.index]
            self._names |= {z: self.variable(z.name, z.name) for z in own}
            variables = ", ".join(map(self._print, own))
            lines[variables] = f"{variables} = {self.call('symbols', repr(variables))}"
            if isinstance(call, Named) and holds(sp.zeta, body):
                body, axes = call.args[0].at(own[0], len(axes)), []
            value = self.call("diff", body, *axes) if axes else self._print(body)
            lines[key] = f"{self.variable(key, wanted)} = {self.call('Lambda', f'({variables},)', value)}"
        needed = zeta_derivative in self._names or holds(zeta_derivative, *self.nodes)
        return [_ZETA_DERIVATIVE.format(self.variable(zeta_derivative, "zeta_derivative"))] * needed + list(
            lines.values()
        )

    def statement(self, label: Label, value: Any, block: Equations) -> str:
        if is_series(value):
            terms = [self._print(term / block.n**k) for k, term in enumerate(value) if term != 0]
            right = f"{' + '.join(terms) or 0}  # + O(1/{self._print(block.n ** len(value))})"
        else:
            right = self._print(sp.sympify(value))
        if isinstance(label, sp.Basic):
            return self.call("Eq", label, right)
        return f"{self.variable(object(), _wanted(label))} = {right}"

    def equations(self, block: Equations) -> list[str]:
        lines = [f"{self._print(name)} = {self._print(value)}" for name, value in block.where or () if name.is_Symbol]
        lines += [self.statement(label, value, block) for label, value in block.rows]
        lines += [f"# for {self._print(clause)}" for clause in block.clauses]
        return lines + (_comment([block.provided]) if block.provided else [])


def _function_of(call: sp.Expr) -> tuple[Any, str, tuple[sp.Expr, ...]]:
    """What identifies the function, a name for it, and the arguments."""
    if isinstance(call, AppliedUndef):
        return call.func, call.name, call.args
    key, arguments = (call.args[:2], call.args[2:]) if isinstance(call, Named) else (call.args[0], call.args[1:])
    return key, str(call).partition("(")[0], arguments


def _wanted(label: Marked | Entry | Own) -> str:
    if isinstance(label, Marked):
        kind = {"estimate": "" if label.tag else "tilde"}.get(label.kind, label.kind)
        return " ".join(filter(None, [str(label.quantity), label.tag, kind]))
    if isinstance(label, Entry):
        return "_".join([_wanted(label.letter), *["inv"] * label.upper, label.written])
    return spelled_out(label.text)


def _comment(blocks: Document) -> list[str]:
    lines = [" ".join(line.split()) for line in render(blocks, python=True).splitlines() if line.strip(" -")]
    printable = ["".join(c if c.isprintable() else "?" for c in line) for line in lines]
    return [f"# {piece}" for line in printable for piece in textwrap.wrap(line, WIDTH)]


def script(document: Document) -> str:
    printer = _Script(document)
    declared = [
        f"{printer.doprint(s)} = symbols({s.name!r}, {'positive' if s.is_positive else 'real'}=True)"
        if s.name.isidentifier()
        else f"{printer.doprint(s)} = {printer.call('Symbol', repr(s.name))}"
        for s in printer.free
    ]
    declared, body = [*declared, *printer.functions()], [""]
    for block in document:
        heading = [""] * hasattr(block, "level")
        body += printer.equations(block) if isinstance(block, Equations) else [*heading, *_comment([block])]
    return "\n".join([f"from sympy import {', '.join(sorted(printer.imports))}", "", *declared, *body])
