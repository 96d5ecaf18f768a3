"""What the lines of one iterated integral share: its compiled integrand, and what earlier lines have found."""

from functools import cached_property
from typing import Any, TypeAlias

from flint import arb

from derive.evaluation.balls import ONE, Ball, Vector
from derive.evaluation.on_balls import ball, staged
from derive.numerics.integrate.integrand import Integrand, Request
from derive.numerics.optimize.peak import Peak
from derive.precision import bits_for, current_bits
from derive.symbolic.averages import Expectation, Observed
from derive.symbolic.cumulant_function import Cumulant
from derive.symbolic.functions import facts_of
from derive.symbolic.shared_parts import parts

Parent: TypeAlias = tuple[object, Ball]  # the line on the next axis out, and the place on it
_FIRST_GUESS = arb(7) / 64  # off the middle, where a symmetric integrand may have a hole or a valley


_CALL, _SUM = 10, 2_000  # in operations: a special function, and a sum or an integral


class Evaluator:
    def __init__(self, integrand: Integrand, request: Request, strict: bool = False) -> None:
        """A `strict` one never extrapolates an error, nor skips a search for further peaks."""
        self.integrand, self.request, self.strict = integrand, request, strict
        self.cell, self.reach, self.dimension = integrand.cell, request.reach, len(integrand.cell.axes)
        self.bits = bits_for(request.digits) + 24 + 6 * self.dimension
        self.grain = arb(2) ** (12 - self.bits)
        self.noise = 10.0 ** -min(request.digits, 12)
        stages = (*integrand.parameters, *self.cell.axes[:-1]), self.cell.axes[-1:]
        self._density = staged(*stages, (integrand.log_density,))
        self._everything = staged(*stages, (integrand.log_density, *integrand.observables))
        self._parameters: dict[int, list[Ball]] = {}
        self._peaks: list[list[tuple[object, Ball, Peak]]] = [[] for _ in self.cell.axes]
        self.tolerances = [arb(10) ** -(request.digits + level) / 2 for level in range(self.dimension)]
        self._quiet = [0] * self.dimension

    def functions(self, outer: Vector) -> tuple[Any, Any]:
        if (bits := current_bits()) not in self._parameters:
            self._parameters[bits] = [ball(value) for value in self.request.values]
        given = [*self._parameters[bits], *outer]
        return self._density(*given), self._everything(*given)

    def guess(self, level: int, parent: Parent | None) -> tuple[Ball, Ball]:
        """Start from the neighbouring lines, extrapolating along their outer axis."""
        history = self._peaks[level]
        if parent is None or not history:
            return _FIRST_GUESS, ONE
        line, y = parent
        siblings = sorted((entry for entry in history if entry[0] is line), key=lambda entry: abs(entry[1] - y).mid())
        _, near_y, near = siblings[0] if siblings else history[0]
        if len(siblings) < 2 or siblings[1][1] == near_y:
            return near.centre, near.width
        _, far_y, far = siblings[1]
        ahead = ((y - near_y) / (near_y - far_y)).mid().max(arb(-8)).min(arb(8))
        return (near.centre + (near.centre - far.centre) * ahead).mid(), near.width

    def remember(self, level: int, parent: Parent, peak: Peak) -> None:
        """Keeps the first two lines under a parent, where each march starts, and the last few."""
        history = self._peaks[level]
        if history and history[0][0] is not parent[0]:
            history.clear()
        history.append((*parent, peak))
        del history[2:-3]

    def search_is_due(self, level: int) -> bool:
        """A second peak comes and goes gradually along the outer axes, so a quiet stretch is only sampled."""
        self._quiet[level] += 1
        return not level or self.strict or self._quiet[level] <= 4 or not self._quiet[level] % 4

    def saw_peaks(self, level: int) -> None:
        self._quiet[level] = 0

    @cached_property
    def cost(self) -> float:
        """Of one node, in operations on short balls, of which a million take about a second."""
        nodes = parts(self.integrand.log_density, *self.integrand.observables)
        rows = sum(len(value.values) for value in self.request.values if isinstance(value, Observed))
        count = sum(
            _SUM if isinstance(node, Cumulant | Expectation) else _CALL if facts_of(node).quick else 1 for node in nodes
        )
        count += _CALL * rows
        return count * (1 + (self.bits / 500) ** 1.6)
