"""Expressions as code, with an assignment for each part that is used twice or is long.

sympy's printers write out a shared part at each use, which a long series cannot afford.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from decimal import ROUND_UP, Context
from functools import reduce

import sympy as sp
from sympy.logic.boolalg import BooleanFunction

from derive.codegen import libraries
from derive.codegen.guards import either
from derive.codegen.languages import PYTHON, Language
from derive.codegen.rewrites import KnownSigns, literal
from derive.codegen.rounding_errors import between
from derive.errors import NoClosedForm, as_typed
from derive.evaluation.scaled_functions import zeta_series
from derive.symbolic.symbols import zeta_derivative

_SUM, _PRODUCT, _ATOM = range(3)  # how tightly a piece of code binds
_BOUND = 1e-9
_LONG = 100  # characters, past which a part gets a name although it is used once


def in_ascii(character: str) -> str:
    name = unicodedata.name(character, "")
    if name.startswith("GREEK"):
        return name.split()[-1].lower()
    plain = unicodedata.normalize("NFKD", character)[0]
    return {"→": "->", "∞": "inf", "–": "-"}.get(character, plain if plain.isascii() and plain.isalnum() else "_")


def identifier(wish: str, taken: set[str]) -> str:
    """A name that is valid in every language, which is then taken too."""
    name = re.sub(r"\W", "_", "".join(c if c.isascii() else in_ascii(c) for c in wish))
    name = name if name[0].isalpha() and not re.match(r"(M|FP|GSL|gsl|HUGE)_", name) else f"v{name}"
    while name in taken:
        name += "_"
    taken.add(name)
    return name


class Statements:
    """Assignments collect in `lines`, and templates in `used`."""

    def __init__(self, language: Language, uses: Counter[sp.Basic], sign: KnownSigns) -> None:
        self.language, self.uses, self.sign = language, uses, sign
        self.lines, self.used = list[str](), list[str]()
        templates = " ".join([*language.calls.values(), *(row.template for row in language.special.values())])
        self.taken = {*language.reserved, *re.findall(r"[A-Za-z]\w*(?=[(.:])", templates)}
        self.known: dict[sp.Basic, tuple[str, int]] = {}
        self.stem, self.numbers, self.in_branch = "c", Counter[str](), False

    def named(self, node: sp.Basic, wish: str) -> str:
        """The code for a node, as a name unless it is as short as one."""
        if node.is_Symbol and node not in self.known:
            self.known[node] = identifier(wish, self.taken), _ATOM
        elif node.args and node not in self.known:
            self._assign(node, self._write(node)[0], wish)
        return self.code(node)

    def code(self, node: sp.Basic, binding: int = _SUM) -> str:
        if node not in self.known:
            self.known[node] = text, _ = self._write(node)
            test = not isinstance(node, sp.Expr) or isinstance(node, either | between)
            trivial = test or not node.args or re.fullmatch(r"-?\w+|\w+\(\w+\)" if self.stem == "e" else r"-?\w+", text)
            if not trivial and not self.in_branch and (self.uses[node] > 1 or len(text) > _LONG):
                self.numbers[self.stem] += 1
                self._assign(node, text, f"{self.stem}{self.numbers[self.stem]}")
        text, strength = self.known[node]
        return text if strength >= binding else f"({text})"

    def _assign(self, node: sp.Basic, text: str, wish: str) -> None:
        self.lines.append(self.language.assign.format(name := identifier(wish, self.taken), text))
        self.known[node] = name, _ATOM

    def _branches(self, nodes: Iterable[sp.Basic]) -> list[str]:
        """Code that may fail where it is not reached, so that no part of it can be computed ahead."""
        self.in_branch, before = True, self.in_branch
        texts = [self.code(node) for node in nodes]
        self.in_branch = before
        return texts

    def _call(self, name: str, *operands: str) -> str:
        self.used.append(self.language.calls[name])
        return self.language.calls[name].format(*operands)

    def _write(self, node: sp.Basic) -> tuple[str, int]:
        if isinstance(node, literal):
            return self._number(node.args[0])
        if isinstance(node, sp.UnevaluatedExpr):
            return self.code(node.args[0], _ATOM), _ATOM
        if isinstance(node, BooleanFunction) and not isinstance(node, sp.And | sp.Or):
            return self._write(node.to_nnf())
        if not node.args and node.is_number:
            return self._number(node)
        if node.is_Add:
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
        return self._function(node), _ATOM

    def _number(self, node: sp.Expr) -> tuple[str, int]:
        if node is sp.oo:
            return self._call("infinity"), _ATOM
        if node.is_Rational and max(abs(node.p), node.q) < 2**53 and (node.q < 10**6 or 10**30 % node.q):
            text = f"{node.p}.0" + f"/{node.q}.0" * (node.q > 1)
            return text, _SUM if node < 0 else _PRODUCT if node.q > 1 else _ATOM
        if not 1e-307 < abs(number := float(node.evalf(20))) < math.inf:
            return self._call("nan"), _ATOM
        if node.is_Float and abs(number) < _BOUND:  # a factor of an error bound, which may as well be short
            number = float(Context(2, ROUND_UP).create_decimal(f"{number:.12g}"))
        return repr(number), _SUM if number < 0 else _ATOM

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

    def _function(self, node: sp.Basic) -> str:
        if isinstance(node, either):
            first, others = self.code(node.args[0]), self._branches(node.args[1:])
            return self._call("Or", first, reduce(lambda a, b: self._call("And", a, b), others))
        if isinstance(node, sp.Piecewise):
            text = self._call("nan")
            for piece, condition in reversed(node.args):
                if condition == sp.true:
                    (text,) = self._branches([piece])
                else:
                    text = self._call("choose", *self._branches([condition, piece]), text)
            return text
        kind, operands = type(node).__name__, [self.code(argument) for argument in node.args]
        if kind in ("Max", "Min", "And", "Or"):
            return reduce(lambda a, b: self._call(kind, a, b), operands)
        kind = "Abs" if kind == "magnitude" else kind
        return self._call(kind, *operands) if kind in self.language.calls else self._special(node)

    def _special(self, node: sp.Basic) -> str:
        """A library is called only for the arguments at which it can be trusted."""
        arguments = libraries.arguments(node)
        operands = [*map(self.code, arguments)]
        if isinstance(node, sp.polygamma):
            operands[0] = str(node.args[0])
        row = self.language.row(node)
        limited = [*zip(arguments[::-1], operands[::-1], row.ranges[::-1], strict=False)] if row else []
        if not row or any(x.is_Number and not low < x < high for x, _, (low, high) in limited):
            python = as_typed(', or code in "python"', ", or --format python") * bool(not row and PYTHON.row(node))
            raise NoClosedForm(
                f"the formula needs {type(node).__name__.removeprefix('scaled_')}{' at these arguments' * bool(row)}, "
                f"which this language's libraries lack, so there is no code for it",
                advice=f"Use {as_typed('compile() or evaluate()', 'derive exact')}{python}.",
            )
        self.used.append(row.template)
        if isinstance(node, zeta_derivative):
            operands = [self.code(zeta_series(*node.args), _ATOM)]
        text = row.template.format(*operands)
        if isinstance(node, sp.polygamma) and self.sign(node.args[1]) <= 0:
            # Far to the left, the argument's own error spans the poles.
            mirrored = self._reflected(node.args[0], node.args[1], row.template)
            mirrored = self._call("choose", f"{operands[1]} > -1e9", mirrored, self._call("nan"))
            return self._call("choose", f"{operands[1]} > 0.0", text, mirrored)
        if tests := [test for entry in reversed(limited) if (test := self._within(*entry))]:
            return self._call("choose", reduce(lambda a, b: self._call("And", a, b), tests), text, self._call("nan"))
        return text

    def _reflected(self, order: sp.Integer, x: sp.Expr, template: str) -> str:
        """Polygamma below 0 (DLMF 5.15.6), where libraries lose all digits beside the poles."""
        cot, held = sp.Dummy(), sp.UnevaluatedExpr(x)
        wave = sp.Poly(sp.pi * cot, cot)
        for _ in range(order):
            wave = -sp.pi * wave.diff() * (1 + cot**2)
        angle = sp.Mul(sp.pi, held - sp.floor(held + sp.S.Half, evaluate=False), evaluate=False)
        mirror, waves = self._branches([1 - held, wave.as_expr().xreplace({cot: 1 / sp.tan(angle, evaluate=False)})])
        return f"({'-' * int(order % 2)}{template.format(order, mirror)} - ({waves}))"

    def _within(self, argument: sp.Expr, text: str, ends: libraries.Range) -> str | None:
        settled = ends == (0, math.inf) and argument.is_Symbol and self.sign(argument) > 0
        if argument.is_Number or settled or ends == (-math.inf, math.inf):
            return None
        low, high = (repr(float(end)).replace("inf", self._call("infinity")) for end in ends)
        return self._call("between", low, text, high)
