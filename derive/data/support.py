"""How recorded values become observations, and whether those lie in the support."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import sympy as sp

from derive.declaration.model import Model
from derive.errors import InvalidInput, as_typed, option, require_numbers, suggestion
from derive.evaluation.on_arrays import Array, on_arrays
from derive.failures import Unresolved
from derive.symbolic.shared_parts import substitute

UNITS = ["degrees", "radians", "percent", "parts"]
ROUNDING = 0.015  # how far a row may miss an equation of the support, such as parts that sum to 1
BLOCK = 1 << 15  # rows whose intermediate values stay in the processor's cache
_CLEAR = 1e-9  # a margin above this share of its terms is positive whatever the rounding


class Reading:
    """The family's statistic and support in terms of the recorded values, which keep the symbols of x."""

    def __init__(self, model: Model, unit: str | None) -> None:
        if (observation := model.observation) is None:
            raise InvalidInput(
                f"fitting needs the family's statistic; declare it with {option('statistic')}, {option('x')} "
                f"and {option('support')}"
            )
        require_numbers(model.domain.constants)
        if unit is not None and unit not in UNITS:
            raise InvalidInput(f"unit must be one of {', '.join(UNITS)}{suggestion(str(unit), UNITS)}")
        self.observation, self.x, self.unit = observation, observation.x, unit
        if unit in ("degrees", "radians") and not observation.angle:
            raise InvalidInput(f"{unit} are for angles, and an observation of the {model.name} family is not one")
        self.converted = {x: x / 100 for x in self.x} if unit == "percent" else {}
        self.converted |= {x: x * sp.pi / 180 for x in observation.angle if unit == "degrees"}
        self.total, self.ratio, self.rescaled = self._rescaling()
        if unit == "parts" and self.total is None:
            raise InvalidInput(f"parts need a family whose components have a fixed total, and {model.name} has none")
        self.statistic = substitute(substitute(observation.statistic, self.rescaled), self.converted)

    def _rescaling(self) -> tuple[sp.Basic | None, sp.Expr, dict[sp.Symbol, sp.Expr]]:
        """A homogeneous equation of the support, the ratio of its sides, and the scaling that makes it hold."""
        for condition in () if self.observation.integer else self.observation.conditions:
            if isinstance(condition, sp.Eq) and condition.rhs.is_positive and condition.lhs.is_polynomial():
                form = sp.Poly(condition.lhs, *self.x)
                if form.is_homogeneous:
                    ratio = condition.lhs / condition.rhs
                    scale = ratio ** sp.Rational(-1, form.total_degree())
                    scaled = {x: x * scale for x in self.x if condition.has(x)}
                    return condition, ratio.xreplace(self.converted), scaled
        return None, sp.S.One, {}

    @cached_property
    def _margins(self) -> list[sp.Expr]:
        """All are positive only well inside the support."""
        found = []
        for condition in self.observation.conditions:
            if isinstance(condition, sp.Gt | sp.Ge | sp.Lt | sp.Le):
                margin = (condition.gts - condition.lts).xreplace(self.converted)
                found.append(margin - sp.Rational(_CLEAR) * sp.Add(*map(sp.Abs, sp.Add.make_args(margin))))
            elif condition != self.total:
                found.append(sp.S.NegativeOne)
            elif self.unit != "parts":
                found.append(sp.Rational(ROUNDING) - abs(self.ratio - 1))
        return found

    def is_clear(self, columns: Sequence[Array]) -> Array:
        """For each row, whether double precision shows that it meets the support's conditions."""
        try:
            margins, starts = on_arrays(self.x, self._margins), range(0, len(columns[0]) or 1, BLOCK)
            blocks = (margins(*(column[start : start + BLOCK] for column in columns)) for start in starts)
            return np.concatenate([(block > 0).all(axis=0) for block in blocks])
        except Unresolved:
            return np.zeros(len(columns[0]), bool)

    def doubtful(self, columns: Sequence[Array]) -> Array:
        """The rows that double precision cannot place inside the support."""
        return np.arange(len(columns[0])) if self.observation.integer else np.flatnonzero(~self.is_clear(columns))

    def off_total(self, columns: Sequence[Array]) -> int:
        """How many rows are scaled to meet the equation of the support."""
        if self.total is None:
            return 0
        return int((np.abs(on_arrays(self.x, [self.ratio])(*columns) - 1) > 1e-12).sum())

    def violation(self, values: Sequence[sp.Expr]) -> str | None:
        """The condition that a row breaks."""
        recorded = dict(zip(self.x, values, strict=True))
        point = [self.converted.get(x, x).xreplace(recorded) for x in self.x]
        if broken := self.observation.violation(point, apart=self.total):
            return broken
        if self.total is not None and self.unit != "parts" and abs(self.ratio.xreplace(recorded) - 1) > ROUNDING:
            percent, parts = (as_typed(f"unit={unit!r}", f"--{unit}") for unit in ("percent", "parts"))
            return (
                f"{self.total.lhs} = {self.total.rhs} up to rounding; for percentages use {percent}, and to scale "
                f"every row use {parts}"
            )
        return None
