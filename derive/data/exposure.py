"""Rows that each hold the total of many units of observation, as a count over some years does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy as sp

from derive.data.exact import Sums
from derive.data.support import Reading
from derive.declaration.model import Model
from derive.errors import InvalidInput
from derive.evaluation.on_arrays import Array


class ExposedReading(Reading):
    """The last column is the exposure. It is summed as one more component of the statistic."""

    def __init__(self, model: Model, unit: str | None) -> None:
        self._one = one = Reading(model, unit)
        super().__init__(model, unit)
        observation = one.observation
        if observation.statistic != observation.x or not all(
            isinstance(c, sp.Gt | sp.Ge | sp.Lt | sp.Le) for c in observation.conditions
        ):
            raise InvalidInput(
                f"an exposure makes a row the total of that many observations, which tells nothing of the "
                f"{model.name} family's statistic, {', '.join(map(str, observation.statistic))}"
            )
        if unit is not None:
            raise InvalidInput("a total over an exposure cannot also have a unit")
        exposure = sp.Dummy("exposure", real=True)
        self.x, self.statistic = (*one.x, exposure), [*one.statistic, exposure]
        self._zero_is_allowed = one.violation([sp.S.Zero] * len(one.x)) is None
        # A count that is bounded, or that cannot be zero, cannot be spread over part of a unit.
        from_zero = self._zero_is_allowed and all(c.lts == 0 and c.gts in one.x for c in observation.conditions)
        self._whole = bool(observation.integer) and not from_zero

    def doubtful(self, columns: Sequence[Array]) -> Array:
        *totals, exposure = columns
        with np.errstate(all="ignore"):
            unclear = ~self._one.is_clear([total / exposure for total in totals])
        unclear &= ~(self._zero_is_allowed & (np.abs(totals).sum(axis=0) == 0))
        whole = [total for total, x in zip(totals, self.x, strict=False) if x in self.observation.integer]
        fractional = [column % 1 != 0 for column in [*whole, *[exposure] * self._whole]]
        return np.flatnonzero(np.any([unclear, ~(exposure > 0), *fractional], axis=0))

    def violation(self, values: Sequence[sp.Expr]) -> str | None:
        *totals, exposure = values
        if not exposure > 0 or (self._whole and not exposure.is_integer):
            return f"the exposure is a positive {'whole ' * self._whole}number"
        return self.observation.violation(totals, exposure)

    @staticmethod
    def per_unit(sums: Sums) -> Sums:
        """With the total exposure as N."""
        if sums.errors:
            raise InvalidInput("totals and exposures must be decimals or fractions")
        *totals, exposure = sums.mean
        return replace(sums, n=sums.n * exposure, mean=tuple(total / exposure for total in totals))
