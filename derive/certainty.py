"""What a result rests on."""

from enum import StrEnum


class Certainty(StrEnum):
    """Both take the family as declared: that ψ is a cumulant function is the user's premise."""

    PROVED = "proved"  # by exact algebra, or in ball arithmetic whose every radius is a bound
    CHECKED = "checked numerically"  # somewhere an error was estimated, or a search stood in for a proof

    def __repr__(self) -> str:
        return repr(self.value)


def weakest(*steps: Certainty) -> Certainty:
    """That of a result which needs all of these steps."""
    return Certainty.CHECKED if Certainty.CHECKED in steps else Certainty.PROVED
