"""Formulas as functions in Python, C, R or Julia. A user's text appears only as a checked name or in a comment."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from derive.codegen.guards import DIGITS, Guarded, GuardedFormula
from derive.codegen.languages import LANGUAGES, Language
from derive.codegen.rounding_errors import magnitude
from derive.codegen.statements import Statements, identifier, in_ascii
from derive.errors import InvalidInput, suggestion
from derive.symbolic.printing import spelled_out
from derive.symbolic.shared_parts import parts
from derive.symbolic.symbols import N


@dataclass(frozen=True)
class Routine:
    name: str
    notes: Sequence[str]
    labels: Sequence[sp.Symbol]
    formula: GuardedFormula


def source(routines: Sequence[Routine], language: str) -> str:
    if not isinstance(language, str) or language not in LANGUAGES:
        raise InvalidInput(f"language must be one of {', '.join(LANGUAGES)}{suggestion(str(language), [*LANGUAGES])}")
    spelling = LANGUAGES[language]
    bodies, writers = zip(*(_function(routine, spelling) for routine in routines), strict=True)
    used = " ".join([spelling.head, *(template for writer in writers for template in writer.used)])
    needed = [library for start, library in spelling.libraries.items() if start in used]
    head = [_comment(f"Needs {name}.", spelling) for _, name in needed if name]
    return "\n\n".join(filter(None, ["\n".join(head + [line for line, _ in needed if line]), *bodies]))


def _comment(text: str, language: Language) -> str:
    """Printable ASCII, with nothing that could continue the line in C or declare an encoding in Python."""
    safe = "".join(
        c if " " <= c <= "~" and c not in "\\?" else in_ascii(c) for c in " ".join(spelled_out(text).split())
    )
    lead = f"{language.comment} "
    return textwrap.fill(re.sub(r"coding(?=[:=])", "coding ", safe), 100, initial_indent=lead, subsequent_indent=lead)


def _uses(guarded: Guarded) -> Counter[sp.Basic]:
    """A test repeats the terms of a sum, since naming each one would leave no formula to read."""
    formula, tests = set(parts(*guarded.values)), [*guarded.before, *guarded.after]
    return Counter(
        child
        for node in parts(*guarded.values, *tests)
        for child in node.args
        if node in formula or not ((child.is_Mul or child.is_Pow) and (child in formula or isinstance(node, magnitude)))
    )


def _function(routine: Routine, language: Language) -> tuple[str, Statements]:
    guarded = Guarded(routine.formula, language)
    writer = Statements(language, _uses(guarded), guarded.sign)
    arguments = [writer.named(symbol, "n" if symbol == N else symbol.name) for symbol in guarded.arguments]
    taken = set(language.reserved)  # a result's label may repeat an argument's name
    labels = [identifier(label.name, taken) for label in routine.labels]

    def require(tests: Sequence[sp.Basic], note: str) -> None:
        writer.lines += [f"{language.comment} {note}"] * bool(tests)
        if texts := [language.indent + writer.code(test) for test in tests]:
            writer.lines.append(language.guard.format(f" {language.conjunction}\n".join(texts)))

    require(guarded.before, "NaN for arguments that are impossible, or so extreme that a product could overflow.")
    values = [
        writer.named(value, f"new_{label}" if label in arguments else label)
        for label, value in zip(labels, guarded.values, strict=True)
    ]
    writer.stem = "e"
    require(guarded.after, f"NaN unless the result exists, and a bound on its rounding error leaves {DIGITS} digits.")
    results = [
        language.result.format(index=k, label=label, value=value)
        for k, (label, value) in enumerate(zip(labels, values, strict=True))
    ]
    writer.lines.append(language.returns.format(language.separator.join(results), comma="," * (len(results) == 1)))
    head = language.head.format(
        name=routine.name,
        arguments=", ".join(map(language.argument.format, arguments)),
        doubles="; ".join(map(language.double.format, arguments)),
        size=len(values),
    )
    notes = [_comment(note, language) for note in (*routine.notes, f"Returns {', '.join(labels)}.")]
    body = textwrap.indent("\n".join(writer.lines), language.indent * language.depth)
    return "\n".join([*notes, head, body, language.tail]), writer
