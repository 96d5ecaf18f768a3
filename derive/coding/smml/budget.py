"""A bound on the work of one call. Work is counted, not timed, so the outcome is the same on every machine."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from derive.errors import PrecisionNotReached

LIMIT = 6e8  # a unit is about one evaluation of the marginal, a tenth of a microsecond


class _Abandoned(Exception):
    pass


class Budget:
    def __init__(self) -> None:
        self.limit, self.spent, self._mark = LIMIT, 0.0, math.inf
        self.task = "integrating the marginal; truncate the prior to a box, or take a conjugate one"

    def spend(self, units: float) -> None:
        self.spent += units
        if self.spent > self._mark:
            raise _Abandoned
        if self.spent > self.limit:
            raise PrecisionNotReached(f"the limit on work was reached while {self.task}")

    @contextmanager
    def until(self, mark: float) -> Iterator[None]:
        """Leave the block, without an error, once so much has been spent in all."""
        self._mark = mark
        try:
            yield
        except _Abandoned:
            pass
        finally:
            self._mark = math.inf
