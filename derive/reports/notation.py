"""Sentences with mathematics in them, and a user's choice of symbols."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import sympy as sp

from derive.errors import InvalidInput, suggestion
from derive.reports import tex
from derive.reports.document import Own, Sentence
from derive.symbolic.shared_parts import substitute, symbols_in
from derive.symbolic.symbols import N, SampleSize

_WORDS = {
    "partial": "∂", "int": "∫", "sum": "Σ", "sqrt": "√", "mid": "|", "cdot": "·", "ge": "≥", "lambda": "λ",
    "nabla": "∇", "mathrm": "", "mathsf": "",
}  # fmt: skip
_MARKS = {"hat": "\u0302", "tilde": "\u0303", "bar": "\u0304"}
LETTERS = "theta eta psi Psi Theta rho g T w xbar"  # letters that a derivation itself uses
_LONGEST = 24


def own(latex: str) -> Own:
    """Mathematics written by derive itself, never by a user, with a plain form for a terminal."""

    def word(match: re.Match[str]) -> str:
        if match[1] in _WORDS or not tex.greek(match[1]):
            return _WORDS.get(match[1], f"{match[1]} ")
        return unicodedata.lookup(f"GREEK {'SMALL' if match[1].islower() else 'CAPITAL'} LETTER {match[1].upper()}")

    text = re.sub(r"\\(hat|tilde|bar) ?(\\[a-z]+|\w)", lambda match: match[2] + _MARKS[match[1]], latex)
    text = re.sub(r"\\([A-Za-z]+)", word, text.replace(r"\,", " ").replace(r"\|", "‖"))
    for _ in range(2):
        text = re.sub(r"\{([\w,]*)\}", r"\1", text)
    return Own(re.sub(" +", " ", text.replace("{", "(").replace("}", ")")).strip(), latex)


def say(template: str, *values: Any) -> Sentence:
    """derive's own words, with mathematics between dollars. Each @ takes a value: text, an expression or a list."""
    parts: list[Any] = []
    waiting = iter(values)
    for piece in filter(None, re.split(r"(\$[^$]+\$|@)", template)):
        value = next(waiting) if piece == "@" else own(piece[1:-1]) if piece.startswith("$") else piece
        parts += value if isinstance(value, list) else [value]
    return Sentence(tuple(parts))


def listed(values: Iterable[Any]) -> list[Any]:
    return [part for value in values for part in (", ", value)][1:]


def worded(message: str, symbols: Iterable[sp.Symbol]) -> list[Any]:
    """A message of the engine, with N as a symbol, and each other name where it stands beside an operator."""
    known = {symbol.name: symbol for symbol in symbols}
    pieces: list[Any] = re.split(r"(\w+)", message)
    for k in range(1, len(pieces), 2):
        beside = re.search(r"[→<>=+*/]| - ", pieces[k - 1] + pieces[k + 1])
        pieces[k] = known[pieces[k]] if pieces[k] in known and beside else N if pieces[k] == "N" else pieces[k]
    return pieces


class Notation:
    """New names for symbols. The key "N" is the sample size, unless the user has an N; then that is "N_obs"."""

    def __init__(
        self, symbols: Iterable[sp.Symbol], choice: Any, same: Mapping[str, sp.Symbol], letters: str = LETTERS
    ) -> None:
        """`same` gives the symbol that may take one of the paper's letters, because it means the same."""
        known = {symbol.name: symbol for symbol in symbols}
        size = next(name for k in range(len(known) + 2) if (name := "N" + "_obs" * k) not in known)
        chosen = _read(choice, [*known, size])
        taken = {tex.name(letter) for letter in letters.split()}
        shared = {(symbol.name, tex.name(letter)) for letter, symbol in same.items()}
        self.moved: list[tuple[str, sp.Symbol]] = []  # renamed to keep clear of the paper's letters
        names = {name: chosen.get(name, name) for name in [*known, size]}
        for old, new in names.items():
            if tex.name(new) in taken and (old, tex.name(new)) not in shared:
                if old in chosen:
                    raise InvalidInput(f"{new} already has a meaning in the paper's notation; choose another for {old}")
                names[old] = next(f"{new}_{k}" for k in range(len(names) + 1) if f"{new}_{k}" not in names.values())
                self.moved.append((old, known[old]))
        printed: dict[str, str] = {}
        for old, new in names.items():
            if (other := printed.setdefault(tex.name(new), old)) != old and chosen.keys() & {old, other}:
                raise InvalidInput(f"{other} and {old} would both be written {new}")
        self.n = SampleSize(names.pop(size), positive=True)
        self._symbols = {
            old: known[old] if new == old else sp.Symbol(new, **known[old].assumptions0) for old, new in names.items()
        }

    def __call__(self, value: Any) -> Any:
        """The same expression, block or list of blocks in this notation."""
        if isinstance(value, Own):
            text, latex = (re.split(r"(?<![A-Za-z\\])N(?![A-Za-z])", form) for form in value)
            return value if self.n == N else Own(self.n.name.join(text), f"{{{tex.name(self.n.name)}}}".join(latex))
        if isinstance(value, sp.Basic):
            new = {s: self.n if s == N else self._symbols.get(s.name, s) for s in symbols_in(value)}
            return value if all(old == symbol for old, symbol in new.items()) else substitute([value], new)[0]
        if isinstance(value, list | tuple):
            return type(value)(map(self, value))
        if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **{field.name: self(getattr(value, field.name)) for field in fields(value)})
        return value


def _read(choice: Any, known: list[str]) -> dict[str, str]:
    if choice is None:
        return {}
    if not isinstance(choice, Mapping):
        raise InvalidInput(f"symbols must map names to new names, as in {{'shape': 'alpha'}}, not {choice!r}")
    chosen = {}
    for key, value in choice.items():
        if (old := str(key).strip()) not in known:
            hint = suggestion(old, known) or f"; there are {', '.join(known)}"
            raise InvalidInput(f"there is no symbol {old!r} to rename{hint}")
        new = str(value).strip()
        if not isinstance(value, str | sp.Symbol) or not 0 < len(new) <= _LONGEST or not re.match(r"\\?[^\W\d]", new):
            raise InvalidInput(f"the new name of {old} must start with a letter and have at most {_LONGEST} characters")
        chosen[old] = new[1:] if new[0] == "\\" and tex.greek(new[1:].partition("_")[0]) else new
    return chosen
