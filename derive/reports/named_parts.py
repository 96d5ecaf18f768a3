"""The few parts of a family's formulas that deserve a name, found from the structure of ψ or given by the user."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

import sympy as sp

from derive.errors import InvalidInput, as_typed
from derive.geometry.frame import Frame
from derive.geometry.geometry import Geometry
from derive.geometry.symmetry import is_representative
from derive.reports import tex
from derive.reports.document import Entry, Equations, Label, Marked
from derive.reports.sentences import listed, own, say
from derive.reports.short_forms import ShortForms, length
from derive.symbolic.arguments import parse, parse_names
from derive.symbolic.named_function import VARIABLE, Body, Named, is_special, unfolded
from derive.symbolic.power_sums import IndexProduct, IndexSum, NotSymmetric, with_index
from derive.symbolic.printing import name_parts
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.shared_parts import Substitution, holds, parts, substitute, symbols_in

_ARGUMENT, _DETERMINANT, _POLYNOMIAL = 3, 4, 7  # the least lengths that are worth a name
_GENERAL = 200  # a longer formula will have parts of its own, and those have no index


def read_definitions(geometry: Geometry, source: Any, symbols: Sequence[sp.Symbol]) -> dict[str, sp.Expr]:
    """A user's names for functions of the parameters, in θ. Each may use those before it."""
    if source is None:
        return {}
    if not isinstance(source, Mapping):
        example = as_typed("{'q': '1 - p'}", "q=1-p")
        raise InvalidInput(f"definitions must map names to expressions, as in {example}, not {source!r}")
    found: dict[str, sp.Expr] = {}
    for name, value in zip(parse_names(list(source), "definitions"), source.values(), strict=True):
        if tex.name(name) in map(tex.name, [*(symbol.name for symbol in symbols), *found, "N"]):
            raise InvalidInput(f"{name} already has a meaning here; choose another name for the definition")
        found[name] = parse(value, geometry.scope | found, f"the definition of {name}")
        if not symbols_in(found[name]) & set(geometry.theta):
            raise InvalidInput(f"the definition of {name} does not depend on the parameters")
    return found


class NamedParts:
    """`meanings` holds each name, or named function, with what it stands for in the names before it."""

    def __init__(
        self, frame: Frame, group: tuple[sp.Symbol, ...], definitions: Mapping[str, sp.Expr], taken: Collection[str]
    ) -> None:
        """`taken` are the letters that mean something else, as LaTeX."""
        self.frame, self.group, self._taken = frame, group, {*taken, *map(tex.name, definitions)}
        self.indices = tuple(self._fresh("ijkmnpqrstuv", keep=False)[:4]) if group else ()
        self.running = with_index(group[0], self.indices[-1]) if group else None
        self.forms = ShortForms(self._sign, group, self.running)
        self.meanings: dict[sp.Expr, sp.Expr] = {}
        self.chosen: dict[str, sp.Expr] = {}
        self._concrete: dict[sp.Expr, sp.Expr] = {}
        self._bodies: dict[sp.Expr, sp.Expr] = {}
        self._written_out = False  # the user's parts are made of what the named functions hide
        eta = [frame.field.expression(component) for component in frame.eta]
        calls = [part for part in parts(*eta) if isinstance(part, Named)]
        theirs = {name: frame.express(value) for name, value in definitions.items()}
        theirs = self._name_functions(calls, theirs)
        self._renaming = Substitution(self._bodies)
        for name in sorted(theirs, key=lambda name: holds(sp.Function, theirs[name])):
            self.chosen[name] = self._define(name, theirs[name], chosen=True)
        for call in parts(*eta):
            if (is_special(call) or isinstance(call, Named)) and length(self.forms(call.args[-1])) >= _ARGUMENT:
                self._name_argument(call.args[-1])
        with suppress(TooLarge):
            self._name_determinant()

    def _fresh(self, letters: Iterable[str], keep: bool = True) -> list[str]:
        letters = list(letters)
        free = [name for name in letters if tex.name(name) not in self._taken]
        free = free or [next(f"{letters[0]}_{k}" for k in count(1) if tex.name(f"{letters[0]}_{k}") not in self._taken)]
        self._taken |= {tex.name(free[0])} if keep else set()
        return free

    def _sign(self, expression: sp.Expr) -> int:
        """Only the order of terms depends on it."""
        bodies = {new: old for old, new in self._bodies.items()}
        return (
            0
            if holds(IndexSum, expression)
            else self.frame.field.sign(*substitute([expression], self._concrete | bodies))
        )

    def _name_functions(self, calls: Sequence[sp.Expr], theirs: dict[str, sp.Expr]) -> dict[str, sp.Expr]:
        """The user's other parts, in these functions."""
        field, folding, back = self.frame.field, ShortForms(self.frame.field.sign), {}
        for call in calls:
            body, _, argument = call.args
            same = {(name, k) for name in theirs for k in range(3) if not field(theirs[name] - body.at(argument, k))}
            theirs |= {name: Named(body, k, argument) for name, k in same}
            given = next((name for name, k in sorted(same) if not k), None)
            self._bodies.setdefault(body, Body(given or self._fresh("ABCDFGH")[0], body.formula))
            variable = argument if argument.is_Symbol else VARIABLE
            self.meanings[head := Named(self._bodies[body], 0, variable)] = body.at(variable)
            if given:
                self.chosen[given] = head
                del theirs[given]
            folding.define(dummy := sp.Dummy(real=True), field.tidy(body.at(argument)), chosen=True)
            back[dummy] = call
        folded = {name: substitute([folding(value)], back)[0] if calls else value for name, value in theirs.items()}
        hidden = {type(part) for body in self._bodies for part in parts(body.formula) if is_special(part)}
        self._written_out = any(type(part) in hidden for part in parts(*folded.values()))
        return theirs if self._written_out else folded

    def _prepared(self, expression: sp.Expr) -> sp.Expr:
        if not self._written_out or not holds(Named, expression):
            return self._renaming(expression)
        return (
            self.frame.field.tidy(*unfolded(expression)) if isinstance(expression, sp.Expr) else unfolded(expression)[0]
        )

    def _define(self, name: str, meaning: sp.Expr, chosen: bool = False, factor: bool = False) -> sp.Symbol:
        positive = self.frame.field.sign(meaning) > 0 or None
        symbol, prepared = sp.Symbol(name, real=True, positive=positive), self._prepared(meaning)
        self.meanings[symbol] = self.forms(prepared, 0 if self.group else None)
        self.forms.define(symbol, prepared, chosen, factor)
        self._concrete[symbol] = meaning
        return symbol

    def _name_argument(self, argument: sp.Expr) -> None:
        """α₀ for the sum of the α, r for a root, and otherwise z."""
        stems = {name_parts(term.name)[0] if term.is_Symbol else "" for term in sp.Add.make_args(argument)}
        total = [f"{stem}_0" for stem in stems if stem and len(stems) == 1]
        self._define(self._fresh([*total, *["r"] * bool(argument.is_Pow), "z", "y", "v"])[0], argument)

    def _name_determinant(self) -> None:
        """The longest factor of det g, which every correction has in its denominator."""
        field = self.frame.field
        sums = [
            field.whole(f) * (field.signs.of_factor(f) or 1)
            for f, _ in self.frame.determinant.factors()[1]
            if len(f) > 1
        ]
        for total in map(field.expression, sums):
            if not self.group and len(total.args) == 2 and all(term.is_Symbol for term in total.args):
                self.forms.expand_about(total)
        if (longest := max(map(field.expression, sums), key=length, default=None)) is None:
            return
        written = self.forms(self._prepared(longest))
        familiar = written.is_polynomial() and (len(symbols_in(written)) == 1 or sp.total_degree(written) == 1)
        if length(written) < (_POLYNOMIAL if familiar else _DETERMINANT):
            return
        with suppress(NotSymmetric):
            if self.group:  # without the product of what each parameter contributes alone
                summed = self.forms.field.expression(
                    self.forms.in_sums(*substitute([self._prepared(longest)], self.forms.whole))
                )
                for product in (f.args[0] for f in sp.Mul.make_args(summed) if isinstance(f, IndexProduct)):
                    longest /= sp.Mul(*[substitute([product], {self.running: symbol})[0] for symbol in self.group])
        self._define(self._fresh(["Delta", "D", "Lambda", "Omega"])[0], longest, factor=True)

    def written(self, block: Equations) -> Equations:
        """In these parts, and with one row for all those that an exchange of parameters turns into each other."""
        if block.frame is None:
            return block
        block = block.rewritten(self._prepared)
        if not self.group or block.exchangeable != self.group:
            return block.rewritten(self.forms)
        size = len(self.group)
        rows, used = list[tuple[Label, Any]](), []
        for label, value in block.rows:
            if is_representative(index := self._index(label), size):
                used.append(fixed := len({i for i in index if i < size}))
                one = replace(block, rows=[(label, value)], condition=sp.true)
                rows += one.rewritten(lambda term, fixed=fixed: self.forms(term, fixed)).rows  # type: ignore[misc]
        block = replace(
            block,
            rows=rows,
            condition=block.rewritten(lambda c: c if isinstance(c, sp.Expr) else self.forms(c)).condition,
        )
        return self._general(block, used) if any(used) else block

    def _index(self, label: Label) -> tuple[int, ...]:
        if isinstance(label, Marked) and label.quantity in self.group:
            return (self.group.index(label.quantity),)
        return label.index if isinstance(label, Entry) else ()

    def _general(self, block: Equations, used: list[int]) -> Equations:
        """With letters for the indices, if no row holds a parameter beyond those of its label."""
        rows, most = list[tuple[Label, Any]](), max(used)
        observed = observation.x if (observation := self.frame.model.observation) else ()
        for (label, value), fixed in zip(block.rows, used, strict=True):
            terms = replace(block, rows=[(label, value)], condition=sp.true).expressions
            if fixed and (symbols_in(*terms) & set(self.group[fixed:]) or sum(map(length, terms)) > _GENERAL):
                return replace(block, ranges=say("and likewise with the indices exchanged"))
            numbered = {str(k + 1): self.indices[k] for k in range(fixed)}
            new = {
                s: with_index(s, numbered[k])
                for s in (*self.group, *observed)
                if (k := name_parts(s.name)[1]) in numbered
            }
            if isinstance(label, Entry):
                label = replace(label, general=self.indices[:fixed])
            elif isinstance(label, Marked):
                label = replace(label, quantity=label.quantity.xreplace(new))
            one = replace(block, rows=[(label, value)], condition=sp.true)
            rows += one.rewritten(lambda term, new=new: substitute([term], new)[0]).rows  # type: ignore[misc]
        letters = listed(map(own, self.indices[:most]))
        ranges = say(f"for {'distinct ' * (most > 1)}@ from 1 to {len(self.group)}", letters)
        return replace(block, rows=rows, ranges=ranges)

    def general_symbols(self, hats: Sequence[sp.Symbol]) -> Iterator[sp.Symbol]:
        """Those with a letter for an index, which wear the accent of the ones that they stand for."""
        return (with_index(self.group[0], index) for index in self.indices if self.group[0] in hats)
