"""What messages call the function that is minimised."""

from typing import NamedTuple

from derive.certainty import Certainty
from derive.errors import DoesNotExist, as_typed, change_the_prior


class Aim(NamedTuple):
    length: str
    assumption: str  # the name of the condition that it has a minimum

    def no_minimum(self, how: str, certainty: Certainty = Certainty.CHECKED) -> DoesNotExist:
        advice = change_the_prior()
        if self is not DESCRIPTION:
            return DoesNotExist(f"the posterior has no mode: {self.length} {how}", certainty, advice=advice)
        local = f"Or take the stationary point next to the MLE, with {as_typed('mdl(..., local=True)', '--local')}."
        return DoesNotExist(
            f"{self.length} {how} (Takeuchi's {self.assumption} fails)", certainty, advice=f"{advice} {local}"
        )


DESCRIPTION, POSTERIOR = Aim("the description length", "Assumption 4"), Aim("minus its log density", "mode")
