"""What all likelihoods share that are not those of a full exponential family."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Self

import sympy as sp

from derive import limits
from derive.declaration.model import Model
from derive.errors import InvalidInput
from derive.evaluation.balls import Ball, Vector, finite, pivots, square
from derive.expansions.calculus import Calculus, Density, Element
from derive.expansions.series import Expander, Expanding, Terms, expand
from derive.expansions.stochastic import (
    DrawMoments,
    InParameters,
    ProjectionMoments,
    RootMoments,
    StochasticSeries,
    partitions,
)
from derive.geometry.frame import Frame
from derive.geometry.general import GeneralGeometry
from derive.models.likelihood import Likelihood, Located, reach_for
from derive.numerics.optimize.minimise import Objective, jet_of
from derive.precision import working_bits
from derive.symbolic.averages import Index
from derive.symbolic.shared_parts import inner

if TYPE_CHECKING:
    from derive.models.peaks import PeakFinder


class General(Likelihood):
    """Everything follows from the joint cumulants of the derivatives of ℓ, and from a search for every peak."""

    is_concave = False
    geometry: GeneralGeometry

    def __init__(self, model: Model, summaries: int) -> None:
        self._cumulant = cache(self._by_bartlett)
        super().__init__(GeneralGeometry(model, self.cumulant), summaries)

    @abstractmethod
    def joint_cumulant(self, indices: Sequence[Index]) -> sp.Expr:
        """Of two or more derivatives of the log-density of one observation."""

    def cumulant(self, *indices: Index) -> sp.Expr:
        return self._cumulant(tuple(sorted(tuple(sorted(map(int, index))) for index in indices)))

    def _by_bartlett(self, indices: tuple[Index, ...]) -> sp.Expr:
        """The cumulants over all partitions of an index add up to zero, since the total of the density stays 1."""
        if indices[1:]:
            return self.joint_cumulant(indices)
        splits = (blocks for blocks in partitions([(axis,) for axis in indices[0]]) if blocks[1:])
        return -sp.Add(*[self.cumulant(*(sum(block, ()) for block in blocks)) for blocks in splits])

    def sampling_moments(self, calculus: Calculus) -> RootMoments:
        return RootMoments(calculus, self.geometry)

    def adjusted_series(self, calculus: Calculus, adjustment: Callable[[], Sequence[Element]]) -> Expander:
        return StochasticSeries(RootMoments(calculus, self.geometry, adjustment))

    def bayes_series(self, calculus: Calculus, prior: Density, projected: bool) -> Expander:
        moments = ProjectionMoments if projected else DrawMoments
        return StochasticSeries(moments(calculus, self.geometry, lambda: calculus.score(prior)))

    def expand(self, make: Expanding, frame: Frame, quantity: str, functions: Sequence[sp.Expr], order: int) -> Terms:
        if order > limits.GENERAL_ORDER:
            raise InvalidInput(f"off a full exponential family, series go to order {limits.GENERAL_ORDER} at most")
        geometry = self.geometry
        terms = expand(
            make, geometry, geometry.native, quantity, functions, order, InParameters if geometry.cancels else None
        )
        written = frame.express if geometry.cancels else frame.rewrite
        return terms if frame is geometry.native else tuple(tuple(map(written, row)) for row in terms)

    @cached_property
    def objective(self) -> Objective:
        jet = jet_of(-self.log(sp.S.One, self.mean), self.theta)
        return Objective(self.theta, self.mean, jet, self.model.natural.positive)

    @cached_property
    def unrestricted(self) -> Self:
        kind, (model, *others) = self.__reduce__()
        return kind(replace(model, domain=model.natural), *others) if model.restricted else self

    @cached_property
    def _finder(self) -> "PeakFinder":
        from derive.models.peaks import PeakFinder  # formulas never need NumPy, and start faster without

        return PeakFinder(self)

    def locate(self, mean: Sequence[sp.Expr | Ball], log_scale: float, start: Vector | None = None) -> Located:
        return self._finder.highest(mean, reach_for(log_scale + self.scale, 64))

    def curvature(self) -> sp.Expr:
        """Efron's (1975) γ²: the variance of the second derivatives, less the part that the score explains.

        With more parameters it is contracted with g⁻¹ twice, as in Amari (1985, chapter 5).
        """
        axes, inverse, cumulant = range(self.geometry.size), self.geometry.inverse_metric, self.cumulant
        pairs = [(a, b) for a in axes for b in axes]

        def residual(first: Index, second: Index) -> sp.Expr:
            explained = inner(inverse, (cumulant(first, (a,)) * cumulant(second, (b,)) for a, b in pairs))
            return cumulant(first, second) - explained

        total = sp.Add(*[inverse[a, c] * inverse[b, d] * residual((a, b), (c, d)) for a, b in pairs for c, d in pairs])
        return self.geometry.field.tidy(total) if self.geometry.cancels else total

    def require_identifiable(self) -> None:
        """Looks for a point where the information is singular."""
        region, tested = self.model.natural, 0
        function = region.function(list(self.geometry.metric))
        for point in region.samples(2, 1):
            with working_bits(96):
                values = function(*point)
                if finite(values) and not (found := pivots(square(values)))[-1] > 0:
                    others = " and ".join(map(str, self.theta[: len(found) - 1]))
                    raise InvalidInput(
                        f"the model is not identifiable: at {region.describe(point)} its Fisher information is "
                        f"singular, so that data say nothing of {self.theta[len(found) - 1]}"
                        + f" beyond what they say of {others}"
                        * bool(others)
                    )
            tested += finite(values)
        if not tested and not region.constants:  # a trial value need not suit a constant, such as a number of trials
            raise InvalidInput(
                f"the model is not regular: at {region.describe(point)} its Fisher information is infinite, or "
                "cannot be found"
            )
