"""From a document in the engine's terms to one that reads as the literature does.

It is done for a whole output at once, so that a name has one meaning throughout, and is defined where it first occurs.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from derive.declaration.model import Model
from derive.geometry.geometry import Geometry
from derive.geometry.wording import noun
from derive.reports import tex
from derive.reports.abbreviate import abbreviate, numbered
from derive.reports.document import Document, Equations, Heading, Label, Legend, Marked, Own, Sentence, is_series
from derive.reports.named_parts import NamedParts, read_definitions
from derive.reports.notation import Notation, letter_of, mapped, pieces, read_renaming
from derive.reports.sentences import listed, say
from derive.reports.short_forms import length
from derive.symbolic.cumulant_function import Cumulant
from derive.symbolic.named_function import DIGAMMA, VARIABLE, Named
from derive.symbolic.printing import is_word
from derive.symbolic.shared_parts import Substitution, holds, parts, substitute, symbols_in

_WORTH_AN_INDEX = 60  # in Python, shorter formulas are all written out
_LETTERS = {sp.polygamma: r"\psi", Cumulant: r"\kappa", sp.besseli: "I", sp.besselk: "K", sp.LambertW: "W"}


@dataclass(frozen=True)
class Style:
    """`definitions` are the user's own parts, in θ, and `symbols` their new names for symbols."""

    definitions: Mapping[str, sp.Expr] = field(default_factory=dict)
    symbols: Mapping[str, str] = field(default_factory=dict)


def read_style(geometry: Geometry, further: Iterable[sp.Symbol], definitions: Any, symbols: Any) -> Style:
    """From a user's arguments. `further` are the symbols that the request has beside the family's."""
    model = geometry.model
    known = [*further, *model.standard.symbols, *model.theta, *model.natural.constants]
    known += model.observation.x if model.observation else ()
    found = read_definitions(geometry, definitions, known)
    return Style(found, read_renaming(symbols, [*known, *map(sp.Symbol, found)]))


def finished(document: Document, style: Style, form: str = "mathematics") -> Document:
    """For "mathematics", or in the declared names for "python", where the "script" has every row."""
    blocks = [block for block in document if isinstance(block, Equations)]
    if any(block.where is not None for block in blocks) or not (blocks or style.symbols):
        return [block for block in document if not isinstance(block, Legend)]
    if form == "mathematics":
        document = list(_without_unchanged(document))
    frame, found = next((block.frame for block in blocks if block.frame), None), list(pieces(document))
    names = [*(symbol.name for symbol in _symbols(found)), *style.symbols.values()]
    taken = {*map(letter_of, names), *map(tex.name, names)}
    named = NamedParts(frame, _group(blocks, style, form), style.definitions, taken) if frame else None
    meanings: dict[sp.Expr, sp.Expr] = {}
    if named:
        document, meanings = _with_parts(document, named)
    if form == "mathematics":
        document, meanings = _with_digamma_apart(document, meanings, style)
    notation = Notation(_symbols(pieces([document, *meanings.items()])), style.symbols)
    if form == "mathematics":
        document = _with_letters(document, notation, named, meanings)
    general = list(notation.symbols(named.general_symbols(named.group))) if named else []
    document, meanings = notation(document), dict(notation(list(meanings.items())))
    return _defined(*_abbreviated(document, meanings, general))


def _symbols(found: Iterable[Own | sp.Basic]) -> set[sp.Symbol]:
    return symbols_in(*(piece for piece in found if not isinstance(piece, Own)))


def _shown(document: Document) -> list[sp.Expr]:
    return [term for block in document if isinstance(block, Equations) for term in block.expressions]


def _group(blocks: list[Equations], style: Style, form: str) -> tuple[sp.Symbol, ...]:
    group = next((block.exchangeable for block in blocks if block.exchangeable), ())
    brief = form == "python" and all(length(term) < _WORTH_AN_INDEX for term in _shown([*blocks]))
    return () if brief or form == "script" or {symbol.name for symbol in group} & style.symbols.keys() else group


def _without_unchanged(document: Document) -> Iterator[Any]:
    """No shape = shape. That is said in words, and once under each heading."""
    said: set[sp.Expr] = set()
    for block in document:
        said = set() if isinstance(block, Heading) else said
        if not isinstance(block, Equations) or not (same := [row for row in block.rows if _is_unchanged(*row)]):
            yield block
            continue
        qualifier, rows = " to this order" * is_series(same[0][1]), [row for row in block.rows if row not in same]
        names = [label.quantity for label, _ in same if isinstance(label, Marked) and label.quantity not in said]
        said |= {*names}
        if not rows:
            yield say(f"It is the maximum-likelihood estimate{qualifier}.")
            continue
        yield replace(block, rows=rows)
        if names:
            listing = listed((noun(name) if is_word(name.name) else name for name in names), " and ")
            yield say(f"The estimate of @ is {'its' if len(names) == 1 else 'their'} MLE{qualifier}.", listing)


def _is_unchanged(label: Label, value: Any) -> bool:
    first, *rest = value if is_series(value) else [value]
    return isinstance(label, Marked) and label.kind == "estimate" and first == label.quantity and not any(rest)


def _heads(expression: sp.Expr) -> set[sp.Basic]:
    """The names in it, where a named function is known by its body."""
    return {
        part.args[0] if isinstance(part, Named) else part
        for part in parts(expression)
        if part.is_Symbol or isinstance(part, Named)
    }


def _key(name: sp.Expr) -> sp.Basic:
    return name.args[0] if isinstance(name, Named) else name


def _with_parts(document: Document, named: NamedParts) -> tuple[Document, dict[sp.Expr, sp.Expr]]:
    def written(block: Equations) -> Equations:
        return replace(named.written(block), hats=(*block.hats, *named.general_symbols(block.hats)))

    document = [written(block) if isinstance(block, Equations) else block for block in document]
    meanings, needed = dict(named.meanings), list[sp.Expr]()
    for name in reversed(named.meanings):
        roots = [*_shown(document), *(meanings[each] for each in needed)]
        uses = Counter(child for node in parts(*roots) for child in node.args) + Counter(roots)
        powers = sum(uses[node] - 1 for node in parts(*roots) if node.is_Pow and node.base == name)
        if uses[_key(name)] + powers > (name.is_Symbol and name not in named.chosen.values()):
            needed.append(name)
        elif uses[name]:  # once, so it may as well stand in its place
            inline = {name: meanings[name]}
            document = mapped(document, Substitution(inline))
            meanings = dict(zip(meanings, substitute(meanings.values(), inline), strict=True))
    if unused := [sp.Symbol(text) for text, name in named.chosen.items() if name not in needed]:
        document.append(say("No formula here is shorter in terms of @.", listed(unused, " or ")))
    return document, {name: meanings[name] for name in reversed(needed)}


def _with_digamma_apart(document: Document, meanings: dict, style: Style) -> tuple[Document, dict]:
    """It is Ψ where the user has a ψ."""
    nodes = list(parts(*(piece for piece in pieces([document, *meanings.items()]) if not isinstance(piece, Own))))
    names = [
        *(node.name for node in nodes if node.is_Symbol or isinstance(node, AppliedUndef)),
        *style.symbols.values(),
    ]
    calls = [node for node in nodes if isinstance(node, sp.polygamma)]
    if not calls or r"\psi" not in map(letter_of, names):
        return document, meanings
    explained = any(isinstance(block, Sentence) and set(calls) & {*block.parts} for block in document)
    document = [*document, *[say("The digamma function is @.", sp.polygamma(0, VARIABLE))] * (not explained)]
    substitution = Substitution({call: Named(DIGAMMA, *call.args) for call in [*calls, sp.polygamma(0, VARIABLE)]})
    return mapped(document, substitution), {name: substitution(value) for name, value in meanings.items()}


def _with_letters(document: Document, notation: Notation, named: NamedParts | None, meanings: dict) -> Document:
    found = list(pieces([document, *meanings.items()]))
    expressions = [piece for piece in found if not isinstance(piece, Own)]
    taken = {letter for kind, letter in _LETTERS.items() if holds(kind, *expressions)}
    taken |= {letter_of(name.args[0].letter) for name in meanings if isinstance(name, Named)}
    order = named.frame.symbols if named else ()
    notation.use_customary_letters(order, taken)
    shared = _shared_letters(named.frame.model) if named else set()
    notation.give_way([piece for piece in found if isinstance(piece, Own)], taken, shared)
    legend = notation.legend(order)
    places = document if Legend() in document else [*document, Legend()]
    return [block for place in places if (block := legend if isinstance(place, Legend) else place)]


def _shared_letters(model: Model) -> set[str]:
    """θ and η, where a symbol with that letter means what derive means by it."""
    natural, declared = {letter_of(axis.name) for axis in model.theta}, set(map(letter_of, model.scope))
    others = {letter_of(name) for name, value in model.scope.items() if value not in model.theta}
    return ({r"\theta"} & natural - others) | ({r"\eta"} - declared)


def _abbreviated(document: Document, meanings: dict, general: list[sp.Symbol]) -> tuple[Document, dict]:
    taken = {letter_of(symbol.name) for symbol in _symbols(pieces([document, *meanings.items()]))}
    stem = next((stem for stem in "PQRUVWYZ" if stem not in taken), "Part")
    shown = [*_shown(document), *meanings.values()]
    definitions, rewritten = abbreviate(shown, numbered(stem), general)
    if len(definitions) == 1:
        ((name, value),) = definitions
        definitions, rewritten = [(sp.Symbol(stem), value)], substitute(rewritten, {name: sp.Symbol(stem)})
    new = dict(zip(shown, rewritten, strict=True))
    document = [block.rewritten(new.__getitem__) if isinstance(block, Equations) else block for block in document]
    return document, {name: new[value] for name, value in meanings.items()} | dict(definitions)


def _defined(document: Document, meanings: dict[sp.Expr, sp.Expr]) -> Document:
    """Each name where it first occurs. It wears the accent of the parameters in it."""
    names = {_key(name): name for name in meanings}

    @cache
    def reach(key: sp.Basic) -> frozenset[sp.Basic]:
        """All that a name is made of, and itself."""
        return frozenset([key]).union(*map(reach, _heads(meanings[names[key]]) if key in names else ()))

    @cache
    def depth(key: sp.Basic) -> int:
        return max((1 + depth(head) for head in _heads(meanings[names[key]]) if head in names), default=0)

    waiting, result = dict(meanings), list(document)
    for k, block in enumerate(document):
        if isinstance(block, Equations):
            used = set().union(*(reach(head) for term in block.expressions for head in _heads(term)))
            where = [(name, waiting.pop(name)) for name in list(waiting) if _key(name) in used]
            where.sort(key=lambda pair: depth(_key(pair[0])))
            marked = [name for name in meanings if name in used and reach(name) & set(block.hats)]
            result[k] = replace(block, where=where, hats=(*block.hats, *marked))
    return [block for block in result if not isinstance(block, Legend)]
