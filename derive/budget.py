"""The limit on work. Work is counted, never timed, so the outcome is the same on every machine."""

from collections.abc import Iterator
from contextlib import contextmanager


class Budget:
    """Raises the error once more than the limit has been spent. Each user says what its unit is."""

    def __init__(self, limit: float, error: BaseException) -> None:
        self.spent, self._limits = 0.0, [(limit, error)]

    def spend(self, units: float) -> None:
        self.spent += units
        for limit, error in self._limits:
            if self.spent > limit:
                raise error

    @contextmanager
    def stopping_at(self, limit: float, error: BaseException) -> Iterator[None]:
        """A further limit for one block, which is tested first."""
        self._limits.insert(0, (limit, error))
        try:
            yield
        finally:
            del self._limits[0]
