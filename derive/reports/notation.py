"""The letters of a document: those that the user chose, the customary ones, and derive's own, which give way."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cached_property
from string import ascii_letters
from typing import Any

import sympy as sp

from derive.errors import InvalidInput, as_typed, suggestion
from derive.reports import tex
from derive.reports.document import Own, Sentence
from derive.reports.sentences import listed, own, say
from derive.symbolic.printing import is_word, name_parts
from derive.symbolic.shared_parts import Substitution, symbols_in
from derive.symbolic.symbols import N, SampleSize

# For a parameter that is named by one of these words, the first letter that is free. A square stands for itself.
_CUSTOMARY = {
    "mean": "mu m", "location": "mu m", "direction": "mu phi", "variance": "sigma^2 v", "cov": "sigma Sigma",
    "sd": "sigma", "shape": "alpha k", "rate": "lambda beta", "scale": "beta sigma", "concentration": "kappa",
    "df": "nu", "index": "alpha", "spread": "Omega", "weight": "omega", "precision": "tau", "dispersion": "phi",
}  # fmt: skip
# What derive's own letters become where the user has the same one.
_SECOND_CHOICES = {
    "theta": "xi zeta", "eta": "tau mu", "psi": "K Lambda", "Theta": "Xi", "g": "I", "T": "S", "s": "t y", "w": "pi",
    "b": "B delta", "u": "phi", "f": "p", "rho": "varrho",
}  # fmt: skip
_LETTER = re.compile(r"\\mathrm\{\w+\}|\\[A-Za-z]+|(?<![A-Za-z])d(?=\\| u)|[A-Za-z]")
_LONGEST = 24


def letter_of(name: str) -> str:
    """What two names share if they would be taken for one another, or for entries of one vector."""
    return tex.name(name_parts(name)[0])


def pieces(value: Any) -> Iterator[Own | sp.Basic]:
    """The mathematics in a block or a document."""
    if isinstance(value, Own | sp.Basic):
        yield value
    elif isinstance(value, list | tuple):
        for entry in value:
            yield from pieces(entry)
    elif is_dataclass(value):
        yield from pieces([getattr(value, field.name) for field in fields(value)])


def mapped(value: Any, expression: Callable, written: Callable = lambda piece: piece, hats: Callable = tuple) -> Any:
    """A block or a document with each expression, each piece of derive's own, and the symbols with hats changed."""
    if isinstance(value, Own | sp.Basic):
        return written(value) if isinstance(value, Own) else expression(value)
    if isinstance(value, list | tuple):
        return type(value)(mapped(entry, expression, written, hats) for entry in value)
    if is_dataclass(value) and not isinstance(value, type):
        changed = {field.name: mapped(getattr(value, field.name), expression, written, hats) for field in fields(value)}
        return replace(value, **changed | ({"hats": hats(value.hats)} if hasattr(value, "hats") else {}))
    return value


def read_renaming(choice: Any, symbols: Iterable[sp.Symbol]) -> dict[str, str]:
    """The key "N" is the sample size, unless the user has an N; then that is "N_obs"."""
    if choice is None:
        return {}
    if not isinstance(choice, Mapping):
        example = as_typed("{'shape': 'alpha'}", "shape=alpha")
        raise InvalidInput(f"symbols must map names to new names, as in {example}, not {choice!r}")
    known = list(dict.fromkeys(symbol.name for symbol in symbols))
    known.append(_size_among(known))
    chosen = {}
    for key, value in choice.items():
        if (old := str(key).strip()) not in known:
            hint = suggestion(old, known) or f"; there are {', '.join(known)}"
            raise InvalidInput(f"there is no symbol {old!r} to rename{hint}")
        new = str(value).strip()
        if not isinstance(value, str | sp.Symbol) or not 0 < len(new) <= _LONGEST or not re.match(r"\\?[^\W\d]", new):
            raise InvalidInput(f"the new name of {old} must start with a letter and have at most {_LONGEST} characters")
        chosen[old] = new[1:] if new[0] == "\\" and tex.greek(new[1:].partition("_")[0]) else new
    printed: dict[str, str] = {}
    for old in known:
        if (other := printed.setdefault(tex.name(chosen.get(old, old)), old)) != old and chosen.keys() & {old, other}:
            raise InvalidInput(f"{other} and {old} would both be written {chosen.get(old, old)}")
    return chosen


def _is_mean(name: str) -> bool:
    """derive's own symbol for the mean of the statistic."""
    return name[1:4] == "bar"


def _size_among(names: Collection[str]) -> str:
    return next(name for k in range(len(names) + 2) if (name := "N" + "_obs" * k) not in names)


class Notation:
    def __init__(self, symbols: Iterable[sp.Symbol], chosen: Mapping[str, str]) -> None:
        self._symbols = set(symbols)
        self._known = {symbol.name: symbol for symbol in self._symbols if symbol != N}
        size, self._chosen = _size_among(self._known), chosen
        self.n = SampleSize(chosen.get(size, size), positive=True)
        self._new = {old: self._renamed(old, new) for old, new in chosen.items() if old in self._known}
        self._moved = {"N": tex.name(self.n.name)} if self.n != N else {}

    def _renamed(self, old: str, new: str) -> sp.Expr:
        return sp.Symbol(new, **self._known[old].assumptions0)

    def _letters(self) -> set[str]:
        shown = symbols_in(self.n, *(self._new.get(name, symbol) for name, symbol in self._known.items()))
        return {letter_of(symbol.name) for symbol in shown if not _is_mean(symbol.name)}

    def use_customary_letters(self, order: Iterable[sp.Symbol], taken: Collection[str]) -> None:
        """For the words among the symbols. Those that come first in the `order` choose first."""
        names = [s.name for s in order if s.name in self._known] + sorted(self._known)
        for stem in dict.fromkeys(name_parts(name)[0] for name in names):
            used = {*self._letters(), *taken}
            free = [c for c in _CUSTOMARY.get(stem, "").split() if tex.name(c.removesuffix("^2")) not in used]
            for name in (n for n in names if free and name_parts(n)[0] == stem and n not in self._chosen):
                (letter, _, power), index = free[0].partition("^"), name_parts(name)[1]
                new = letter + f"_{index}" * bool(index)
                self._new[name] = sp.Symbol(new, positive=True) ** 2 if power else self._renamed(name, new)

    def give_way(self, written: Iterable[Own], taken: Collection[str], shared: Collection[str]) -> None:
        """Move each of derive's letters that now means something else. The `shared` ones mean the same."""
        mine = {letter for piece in written for letter in _LETTER.findall(piece.latex)} - {"N", "x", "d"}
        used = {*self._letters(), *taken}
        for letter in sorted(mine & used - {*shared}):
            choices = [*_SECOND_CHOICES.get(letter.lstrip("\\"), "").split(), *ascii_letters[12:]]
            names = (f"\\{name}" if len(name) > 1 else name for name in choices if name not in "oO")
            self._moved[letter] = next((name for name in names if name not in {*mine, *used}), letter)
            used.add(self._moved[letter])
        for name in self._known:
            stem, index, _ = name_parts(name)
            if _is_mean(name) and stem in self._moved:
                self._new[name] = self._renamed(name, f"{self._moved[stem]}bar" + f"_{index}" * bool(index))

    def legend(self, order: Iterable[sp.Symbol]) -> Sentence | None:
        """What the letters for words stand for."""
        entries = {}
        for name in [s.name for s in order] + sorted(self._new):
            if name in self._new and is_word(name) and self._new[name] != self._known[name]:
                stem, index, _ = name_parts(name)
                if index and name not in self._chosen:
                    (symbol,) = symbols_in(self._new[name])
                    letter = self._new[name].xreplace({symbol: sp.Symbol(name_parts(symbol.name)[0])})
                    entries[stem] = say(f"@ the {stem}", letter)
                else:
                    entries[name] = say("@ the @", self._new[name], name)
        if not entries:
            return None
        first, *rest = entries.values()
        return say("Here @.", listed([Sentence((first.parts[0], " is", *first.parts[1:])), *rest], " and "))

    @cached_property
    def _substitution(self) -> Substitution:
        return Substitution({s: self._new[s.name] for s in self._symbols - {N} if s.name in self._new} | {N: self.n})

    def symbols(self, given: Iterable[sp.Symbol]) -> tuple[sp.Symbol, ...]:
        return tuple(symbol for each in given for symbol in symbols_in(self(each)))

    def __call__(self, value: Any) -> Any:
        """The same expression, block or list of blocks in this notation."""
        return mapped(value, self._substitution, self._relettered, self.symbols)

    def _relettered(self, piece: Own) -> Own:
        latex = _LETTER.sub(lambda m: f"{{{self._moved[m[0]]}}}" if m[0] in self._moved else m[0], piece.latex)
        return piece if latex == piece.latex else own(re.sub(r"(\\(?:hat|tilde|bar)) ?\{(\\?\w+)\}", r"\1 \2 ", latex))
