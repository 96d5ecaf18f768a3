"""A bound on the work of one call. Work is counted, not timed, so the outcome is the same on every machine."""

from derive.errors import PrecisionNotReached

# A unit is about one evaluation of the marginal, a tenth of a microsecond.
LIMIT = 6e8


class Budget:
    def __init__(self, limit: float = LIMIT) -> None:
        self.limit, self.spent = limit, 0.0
        self.task = "tabulating the marginal by quadrature; truncate the prior to a box, or take a conjugate one"

    def spend(self, units: float) -> None:
        self.spent += units
        if self.spent > self.limit:
            raise PrecisionNotReached(f"the limit on work was reached while {self.task}")
