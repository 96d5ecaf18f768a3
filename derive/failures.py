"""How a numerical method gives up. The stages above turn these into errors in the user's terms."""

from typing import Any

from derive.certainty import Certainty


class Diverges(Exception):
    """An integral is infinite, in the `Approach` that `where` holds.

    Component 0 is the mass, and the others are the observables.
    """

    def __init__(self, where: Any, component: int, certainty: Certainty) -> None:
        super().__init__(where)
        self.where, self.component, self.certainty = where, component, certainty


class Unresolved(Exception):
    """The method cannot vouch for a result. `digits` is what it could reach, where that is known."""

    def __init__(self, reason: str, digits: int | None = None) -> None:
        super().__init__(reason)
        self.digits = digits
