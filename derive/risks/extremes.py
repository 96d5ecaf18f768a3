"""Whether rare samples, which no sum or simulation would meet, make a risk infinite."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp

from derive.batch.compiled import Batch
from derive.declaration.model import Coordinates
from derive.errors import DoesNotExist, InvalidInput, PrecisionNotReached
from derive.numerics.balls import log_size
from derive.risks.poles import Pole, find_poles, means_around
from derive.risks.setting import Setting
from derive.risks.tails import Path, diverges, growth
from derive.rules import MaximumLikelihood, ProjectedBayes
from derive.values.posterior import Expectations
from derive.values.sample import Sample

_BISECTIONS = 16


@dataclass
class Extremes:
    """What rare samples do to each loss: the signs with which its mean diverges, and its lowest infinite moment."""

    signs: list[set[int]]
    moments: list[float]
    where: str = ""
    failure: DoesNotExist | None = None

    def record(self, index: int, moment: int, sign: float, where: str) -> None:
        self.moments[index] = min(self.moments[index], moment)
        self.signs[index] |= {int(np.sign(sign))} if moment == 1 else set()
        self.where = self.where or (where if moment <= 2 else "")


def exactly(
    batch: Batch, n: int, mean: Sequence, losses: tuple[sp.Expr, ...], digits: int
) -> list[float] | DoesNotExist:
    try:
        return batch.solve(n, mean, digits, losses)
    except DoesNotExist as error:
        return error
    except InvalidInput as error:
        raise PrecisionNotReached(f"double precision is too coarse for these data: {error}") from None


class RareSamples:
    """Looks at the corners of the support, far along paths to its boundary, and at the poles of each coordinate."""

    def __init__(self, batch: Batch, of: Coordinates) -> None:
        self.batch, self.rule, self.of = batch, batch.rule, of

    @cached_property
    def integration_axes(self) -> int:
        if not isinstance(self.rule, ProjectedBayes) or not self.batch.solver.integrates:
            return 0
        return Expectations(self.rule.prior, self.rule.geometry.eta, "eta").dimension

    def extremes(self, setting: Setting, n: int, losses: tuple[sp.Expr, ...]) -> Extremes:
        extremes = Extremes([set() for _ in losses], [math.inf] * len(losses))
        for mean in setting.corners():
            if isinstance(values := exactly(self.batch, n, mean, losses, 3), DoesNotExist):
                extremes.failure = values
                continue
            for index, value in enumerate(values):
                if math.isinf(value):
                    extremes.record(index, 1, value, f"the mean is {Sample(setting.means, sp.S.One, mean)}")
        for path in setting.paths:
            self._follow(setting, path, n, losses, extremes)
        if not setting.atoms:
            self._meet_poles(n, extremes)
        return extremes

    @cached_property
    def poles(self) -> list[list[Pole]]:
        return [find_poles(self.rule.geometry, value) for value in self.of.values]

    def _meet_poles(self, n: int, extremes: Extremes) -> None:
        """The MLE takes every value in Θ. Any other estimate must be seen to reach the pole."""
        is_mle = isinstance(self.rule, MaximumLikelihood)
        for index, (name, found) in enumerate(zip(self.of.scope, self.poles, strict=True)):
            reached: set[sp.Expr | None] = set()
            for pole in found:
                if pole.on_edge and isinstance(self.rule, ProjectedBayes):
                    continue  # a posterior mean nears the edge only far out along a path
                moment = 1 if pole.on_edge else pole.moment  # an estimate sits on the edge with positive probability
                if moment is None:
                    continue
                where = f"{name} has a pole" + (f", at {pole.wall} = 0" if pole.wall is not None else "")
                if not is_mle and pole.wall not in reached and (pole.on_edge or not self._crosses(pole, n)):
                    raise PrecisionNotReached(f"cannot tell whether the estimate reaches the place where {where}")
                reached.add(pole.wall)
                extremes.record(index, moment, pole.sign, where)

    def _crosses(self, pole: Pole, n: int) -> bool:
        """Whether the estimate passes through the pole's wall as the mean moves along a segment."""
        if (wall := pole.wall) is None:
            return False

        def height(mean: Sequence[sp.Expr]) -> float:
            found = exactly(self.batch, n, mean, (wall,), 3)
            return math.nan if isinstance(found, DoesNotExist) else found[0]

        ends: dict[bool, tuple[Sequence[sp.Expr], float]] = {}
        for mean in means_around(self.rule.geometry, pole):
            if math.isfinite(value := height(mean)) and value:
                ends[value > 0] = mean, abs(value)
            if len(ends) == 2:
                break
        if len(ends) < 2 or isinstance(self.rule, ProjectedBayes):  # a posterior mean cannot jump
            return len(ends) == 2
        span = ends[True][1] + ends[False][1]
        for _ in range(_BISECTIONS):
            middle = [(2 * a + 3 * b) / 5 for a, b in zip(ends[True][0], ends[False][0], strict=True)]
            if not math.isfinite(value := height(middle)):
                return False
            ends[value > 0] = middle, abs(value)
        return ends[True][1] + ends[False][1] < span / 300

    def _follow(self, setting: Setting, path: Path, n: int, losses: tuple[sp.Expr, ...], extremes: Extremes) -> None:
        """The estimator is asked only where the density, or the MLE's risk, is close to diverging."""
        density, at_mle = path.log_density(n), setting.tails.at_mle(path, losses)
        sizes = np.array([[log_size(value) for value in station] for station in at_mle]).T
        signs = [1 if value > 0 else -1 for value in at_mle[-1]]
        if setting.atoms and np.diff(path.divergence)[1] < 1:
            return  # towards a boundary that is made of atoms
        near = growth(density)[0] > -2.6 or any(growth(density + 2 * size)[0] > -1.1 for size in sizes)
        if near and path.unbounded and self.integration_axes > 1:
            # Out of the integrator's reach. The MLE stands in, but only to confirm what the other paths showed.
            for known, size in zip(extremes.moments, sizes, strict=True):
                if any(k < known and diverges(density + k * size) for k in (1, 2)):
                    raise PrecisionNotReached(f"cannot tell whether the risk is finite where {path.where}")
        elif near and not isinstance(self.rule, MaximumLikelihood):
            if (means := path.means()) is None:
                if any(diverges(density + 2 * size) for size in sizes):
                    raise PrecisionNotReached(f"cannot tell whether the risk is finite where {path.where}")
                return
            stations = [exactly(self.batch, n, mean, losses, 4) for mean in means]
            if failures := [station for station in stations if isinstance(station, DoesNotExist)]:
                extremes.failure = failures[0]
                return
            values = np.array(stations).T
            sizes, signs = np.log(np.abs(values)), values[:, -1].tolist()
        for index, size in enumerate(sizes):
            if moment := next((k for k in (1, 2, 4) if diverges(density + k * size)), None):
                extremes.record(index, moment, signs[index], path.where)
