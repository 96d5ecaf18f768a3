"""The errors that derive raises on purpose."""

from collections.abc import Sequence

from derive.certainty import Certainty


class DeriveError(Exception):
    """Base of every error below."""


class InvalidInput(DeriveError, ValueError):
    """The input is malformed, contradicts itself or is past a stated limit."""


class DoesNotExist(DeriveError):
    """The quantity is infinite, a minimum is not attained, or a correction leaves the domain.

    `certainty` says whether that rests on an exact argument, or on a witness that was found numerically.
    For the integral of a prior, `where` is the limit in which it diverges.
    """

    def __init__(self, message: str, certainty: Certainty = Certainty.CHECKED, where: str = "") -> None:
        super().__init__(message)
        self.certainty, self.where = certainty, where


class NoClosedForm(DeriveError):
    """No exact formula was found. Expansions and numbers are still available."""


class PrecisionNotReached(DeriveError):
    """The digits asked for cannot be vouched for. `reachable` is how many can, where that is known."""

    def __init__(self, message: str, reachable: int | None = None) -> None:
        super().__init__(message)
        self.reachable = reachable


def require_numbers(symbolic: Sequence[object]) -> None:
    if symbolic:
        raise InvalidInput(f"{symbolic[0]} is symbolic; numbers need a value for it")


def suggestion(name: str, known: list[str]) -> str:
    """The tail of a message about an unknown name."""
    from difflib import get_close_matches

    close = get_close_matches(name, known, n=1)
    return f"; did you mean {close[0]}?" if close else ""
