"""derive's own words, with mathematics in them."""

import re
from collections.abc import Iterable
from typing import Any

import sympy as sp

from derive.declaration.model import Model
from derive.reports.document import Own, Sentence
from derive.symbolic.printing import ACCENTS, GREEK, is_word, lowered, mathematics, raised
from derive.symbolic.symbols import N

_WORDS = {
    "partial": "∂", "int": "∫", "sum": "Σ", "sqrt": "√", "mid": "|", "cdot": "·", "ge": "≥", "nabla": "∇", "ell": "ℓ",
    "dots": "…", "propto": "∝", "varphi": "φ", "mathrm": "", "textrm": "", "tfrac": "", **GREEK,
}  # fmt: skip


def own(latex: str) -> Own:
    """Mathematics written by derive itself, never by a user, with its form for a terminal."""
    text = re.sub(r"\\(hat|tilde|bar) ?(\\[a-z]+|\w)", lambda match: match[2] + ACCENTS[match[1]], latex)
    text = re.sub(r"\\([A-Za-z]+)", lambda match: _WORDS.get(match[1], f"{match[1]} "), text.replace(r"\,", " "))
    text = re.sub(r"\{\{(\w+)\}\}", r"{\1}", text)
    text = re.sub(r"([_^])(?:\{([^{}]*)\}|(\w))", lambda m: (lowered if m[1] == "_" else raised)(m[2] or m[3]), text)
    text = re.sub(r"\{(\w*)\}", r"\1", text).replace("{", "(").replace("}", ")").replace("-", "−")
    return Own(re.sub(" +", " ", text).replace("exp (", "exp(").strip(), latex)


def say(template: str, *values: Any) -> Sentence:
    """Mathematics stands between dollars. Each @ takes a value: text, an expression or a list."""
    parts: list[Any] = []
    waiting = iter(values)
    for piece in filter(None, re.split(r"(\$[^$]+\$|@)", template)):
        value = next(waiting) if piece == "@" else own(piece[1:-1]) if piece.startswith("$") else piece
        for part in value if isinstance(value, list) else [value]:
            parts += part.parts if isinstance(part, Sentence) else [part]
    return Sentence(tuple(parts))


def listed(values: Iterable[Any], last: str = ", ") -> list[Any]:
    parts = [part for value in values for part in (", ", value)][1:]
    return [*parts[:-2], last, parts[-1]] if len(parts) > 1 else parts


def in_words(symbol: sp.Symbol) -> Any:
    """A word stays one in a sentence, whatever letter the formulas have for it."""
    return symbol.name if is_word(symbol.name) else symbol


def worded(message: str, symbols: Iterable[sp.Symbol]) -> list[Any]:
    """A message of the engine, with N, η and each letter that has a limit in it as mathematics."""
    letters = {mathematics(symbol): symbol for symbol in symbols if not is_word(symbol.name)}
    pieces: list[Any] = re.split(r"(\w+)", message)
    for k in range(1, len(pieces), 2):
        if pieces[k] in letters and re.match(" →| near", "".join(map(str, pieces[k + 1 : k + 3]))):
            pieces[k] = letters[pieces[k]]
        else:
            pieces[k] = {"N": N, "η": own(r"\eta")}.get(pieces[k], pieces[k])
    return pieces


def message(text: str, model: Model) -> Sentence:
    return Sentence(tuple(worded(text, [*model.theta, *model.standard.symbols])))
