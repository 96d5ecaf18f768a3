"""Helpers for entries whose size is an argument."""

from fractions import Fraction
from numbers import Integral
from typing import Any, TypeAlias

import derive

MAX_SIZE = 40


def numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}_{i}" for i in range(1, count + 1)]


Constant: TypeAlias = str | float | Fraction  # or a sympy number. A name keeps it symbolic


def size(value: Any, what: str, least: int, most: int = MAX_SIZE) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise derive.InvalidInput(f"{what} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


def constant(value: Any, what: str, above: Any = 0, whole: bool = False) -> Any:
    """A number above a bound, or a name that stays symbolic."""
    from derive.declaration.model import read_constants

    known = read_constants({what: value})[what]
    if known.is_number and not (known > above and (known.is_integer or not whole)):
        raise derive.InvalidInput(f"{what} must be a {'whole ' * whole}number above {above}, not {value!r}")
    return value


def total(template: str, *names: list[str]) -> str:
    """The sum of the template over the names."""
    return "(" + " + ".join(template.format(*group) for group in zip(*names, strict=True)) + ")"
