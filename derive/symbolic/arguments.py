"""Reading a user's argument, whether text, a sympy object or a number, as exact mathematics."""

import numbers
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from itertools import islice
from typing import Any

import mpmath
import sympy as sp

from derive import limits
from derive.errors import InvalidInput
from derive.symbolic.parser import Parser, Scope, look_up, quote, read_decimal
from derive.symbolic.shared_parts import parts, substitute
from derive.symbolic.symbols import erfc


def parse(source: Any, scope: Scope, what: str) -> sp.Expr:
    """One expression. Symbols, in text or sympy objects alike, are looked up by name in `scope`."""
    found = parse_list(source, scope, what)
    if len(found) != 1 or not isinstance(found[0], sp.Expr):
        raise InvalidInput(f"{what} must be one expression, not {quote(source)}")
    if found[0].has(sp.nan, sp.zoo, sp.I, sp.AccumBounds) or found[0].is_infinite:
        raise InvalidInput(f"{what} is not finite and real: {quote(source)}")
    return _stable(found[0])


def _stable(expression: sp.Expr) -> sp.Expr:
    """c*(2 - erfc(x)) and c*(1 + erf(x)) as c*erfc(-x), which keeps its digits in the tail."""
    tails = {}
    for total in (part for part in parts(expression) if part.is_Add and len(part.args) == 2):
        constant, (weight, call) = total.args[0], total.args[1].as_coeff_Mul()
        if isinstance(call, sp.erfc) and constant == -2 * weight:
            tails[total] = -weight * erfc(-call.args[0])
        elif isinstance(call, sp.erf) and constant in (weight, -weight):
            tails[total] = constant * erfc(-call.args[0] * weight / constant)
    return substitute([expression], tails)[0] if tails else expression


def parse_list(source: Any, scope: Scope, what: str) -> list[sp.Basic]:
    """Expressions or conditions, as a sequence or separated by commas."""
    if isinstance(source, str):
        return Parser(source, scope, what).everything()
    if isinstance(source, sp.Basic) and not isinstance(source, sp.MatrixBase | sp.Tuple | sp.NDimArray):
        return [_adopt(source, scope, what)]
    if isinstance(source, Iterable | sp.MatrixBase) and not isinstance(source, bytes | Mapping | set):
        if len(entries := list(islice(entries_of(source), limits.ENTRIES + 1))) > limits.ENTRIES:
            raise InvalidInput(f"{what} has more than {limits.ENTRIES} entries")
        return [item for entry in entries for item in parse_list(entry, scope, what)]
    return [_exact(source, what)]


def entries_of(source: Any) -> Iterable[Any]:
    """The entries of a list, or the rows of an array or a frame, with their values unchanged."""
    if not hasattr(source, "__array__") or isinstance(source, sp.Basic | sp.MatrixBase | sp.NDimArray):
        return source
    from derive.symbolic.array_arguments import as_given  # formulas never need NumPy, and start faster without

    entries = as_given(source)
    return entries if entries.ndim else entries.reshape(1)


def parse_numbers(source: Any, what: str) -> tuple[sp.Expr, ...]:
    """Exact real numbers. A float means its shortest decimal."""
    found = parse_list(source, {}, what)
    for value in found:
        if not value.is_Rational and not (isinstance(value, sp.Expr) and value.is_real):
            raise InvalidInput(f"{what} must be finite and real, not {value}")
    return tuple(found)


def parse_number(source: Any, what: str) -> sp.Expr:
    found = parse_numbers(source, what)
    if len(found) != 1:
        raise InvalidInput(f"{what} must be one number, not {quote(source)}")
    return found[0]


def parse_names(source: Any, what: str) -> list[str]:
    """Names, from text separated by spaces or commas, or from symbols."""
    if source is None:
        raise InvalidInput(f"{what} is missing")
    if isinstance(source, str):
        source = source.replace(",", " ").split()
    entries = list(source) if isinstance(source, Iterable | sp.MatrixBase) else [source]
    names = []
    for entry in entries:
        if not isinstance(entry, sp.Symbol) and not (isinstance(entry, str) and re.fullmatch(r"[^\W\d]\w*", entry)):
            raise InvalidInput(f"{what}: {quote(entry)} is not a name; use letters, digits and underscores")
        names.append(entry.name if isinstance(entry, sp.Symbol) else entry)
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InvalidInput(f"{what} names {repeated[0]} twice")
    return names


def whole_number(value: Any, what: str, lowest: int, highest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not lowest <= int(value) <= highest:
        raise InvalidInput(f"{what} must be a whole number from {lowest} to {highest}, not {quote(value)}")
    return int(value)


def _exact(value: Any, what: str) -> sp.Rational:
    if isinstance(value, bool) or not isinstance(value, numbers.Real | Decimal | mpmath.mpf):
        raise InvalidInput(f"{what} must be text, a sympy object or a real number, not {quote(value)}")
    if isinstance(value, numbers.Rational):
        return sp.Rational(int(value.numerator), int(value.denominator))
    if hasattr(value, "_mpf_") and mpmath.isfinite(value):
        if value._mpf_[3] > 53 or value != float(value):  # more than a double holds, so taken as it is
            if abs(value._mpf_[2]) > 4 * limits.NUMBER_DIGITS:
                raise InvalidInput(f"{what} has a number past the limit of {limits.NUMBER_DIGITS} digits")
            return sp.Rational(*map(int, mpmath.libmp.to_rational(value._mpf_)))
        value = float(value)
    if hasattr(value, "dtype"):
        from derive.symbolic.array_arguments import shortest_decimal

        value = shortest_decimal(value)
    return read_decimal(str(value), what)


def _adopt(expression: sp.Basic, scope: Scope, what: str) -> sp.Basic:
    values = {symbol: look_up(symbol.name, scope, what) for symbol in expression.free_symbols}
    values |= {part: _exact(part, what) for part in parts(expression) if part.is_Float}
    return substitute([expression], values)[0]
