"""The errors that derive raises on purpose."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from derive.certainty import Certainty

_ON_COMMAND_LINE = ContextVar("on_command_line", default=False)


class DeriveError(Exception):
    """Base of every error below. `reason` is the message without the `advice` that ends it."""

    def __init__(self, reason: str = "", *, advice: str = "") -> None:
        super().__init__(f"{reason}. {advice}" if advice else reason)
        self.reason = reason


class InvalidInput(DeriveError, ValueError):
    """The input is malformed, contradicts itself or is past a stated limit."""


class DoesNotExist(DeriveError):
    """The quantity is infinite, a minimum is not attained, or a correction leaves the domain.

    `certainty` says whether that rests on an exact argument, or on a witness that was found numerically.
    For the integral of a prior, `where` is the limit in which it diverges.
    """

    def __init__(
        self, reason: str, certainty: Certainty = Certainty.CHECKED, where: str = "", *, advice: str = ""
    ) -> None:
        super().__init__(reason, advice=advice)
        self.certainty, self.where = certainty, where


class NoClosedForm(DeriveError):
    """No exact formula was found. Expansions and numbers are still available."""


class PrecisionNotReached(DeriveError):
    """The digits asked for cannot be vouched for. `reachable` is how many can, where that is known."""

    def __init__(self, reason: str, reachable: int | None = None, *, advice: str = "") -> None:
        super().__init__(reason, advice=advice)
        self.reachable = reachable


def require_numbers(symbolic: Sequence[object]) -> None:
    if symbolic:
        raise InvalidInput(f"{symbolic[0]} is symbolic; numbers need a value for it")


def suggestion(name: str, known: list[str]) -> str:
    """The tail of a message about an unknown name."""
    from difflib import get_close_matches

    close = get_close_matches(name, known, n=1)
    return f"; did you mean {close[0]}?" if close else ""


@contextmanager
def on_command_line() -> Iterator[None]:
    """Within it, advice names options and commands."""
    token = _ON_COMMAND_LINE.set(True)
    try:
        yield
    finally:
        _ON_COMMAND_LINE.reset(token)


def as_typed(python: str, shell: str) -> str:
    """Advice in the terms of whoever reads it."""
    return shell if _ON_COMMAND_LINE.get() else python


def option(keyword: str, value: str | None = None) -> str:
    """regions= in Python, and --regions in a shell."""
    flag = "--" + keyword.replace("_", "-")
    return as_typed(f"{keyword}=", flag) if value is None else as_typed(f"{keyword}={value!r}", f"{flag} {value}")


def use_series() -> str:
    return f"use {as_typed('expansion()', 'derive formula')} for the series in 1/N"


def change_the_prior() -> str:
    return as_typed("Change the prior, or restrict() the family.", "Change --prior, or use --restrict.")
