"""Everything about one true parameter that does not depend on the estimator."""

from functools import cached_property

import numpy as np
import sympy as sp

from derive.errors import PrecisionNotReached
from derive.geometry.means import Means
from derive.numerics.failures import Unresolved
from derive.risks.discrete import Atoms, convolved, enumerate_atoms
from derive.risks.law import Law
from derive.risks.saddlepoint import Saddlepoint
from derive.risks.simulation import Sampler, sampler_for, simulated
from derive.risks.tails import Path, Paths, diverges
from derive.risks.truth import Truth


class Setting:
    def __init__(self, means: Means, truth: Truth, seed: int) -> None:
        self.means, self.geometry, self.truth, self.seed = means, means.geometry, truth, seed
        self.saddlepoint, self.tails = Saddlepoint(self.geometry), Paths(means, truth)
        self._exact: dict[int, Law | None] = {}
        self._simulated: dict[tuple[int, int], Law] = {}

    @cached_property
    def atoms(self) -> Atoms | None:
        return enumerate_atoms(self.geometry, self.truth)

    @cached_property
    def sampler(self) -> Sampler:
        return sampler_for(self.geometry, self.truth, self.atoms)

    @cached_property
    def paths(self) -> list[Path]:
        observation = self.geometry.model.observation
        if self.atoms or not observation or len(observation.x) == 1:
            return self.tails.rays()
        return [*self.tails.rays(), *self.tails.face(self.sampler(self.geometry.size + 1, np.random.default_rng(0)))]

    def corners(self) -> list[tuple[sp.Expr, ...]]:
        """The means of discrete samples that hold one extreme observation N times."""
        if self.atoms is None or (observation := self.geometry.model.observation) is None:
            return []
        points = [dict(zip(observation.x, map(sp.Integer, point), strict=True)) for point in self.atoms.corners]
        return [tuple(component.xreplace(point) for component in observation.statistic) for point in points]

    def require_spread(self, n: int) -> None:
        if not self.atoms and any(diverges(path.log_density(n)) for path in self.paths):
            raise PrecisionNotReached(f"with N = {n} the mean lies on the boundary of its support, and has no density")

    def exact_law(self, n: int) -> Law | None:
        if n not in self._exact:
            try:
                self._exact[n] = convolved(self.atoms, n) if self.atoms else self.saddlepoint.law(self.truth, n)
            except Unresolved:
                self._exact[n] = None
        return self._exact[n]

    def simulated_law(self, n: int, samples: int) -> Law:
        if (n, samples) not in self._simulated:
            self._simulated[n, samples] = simulated(self.geometry, self.truth, self.sampler, n, samples, self.seed)
        return self._simulated[n, samples]
