"""The likelihood of a full exponential family, and its maximum: the member with a given mean."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Self

import sympy as sp

from derive.declaration.model import Coordinates, Model
from derive.errors import InvalidInput, NoClosedForm
from derive.evaluation.balls import Ball, Vector, ball_sign, sharpen
from derive.evaluation.on_balls import ball, lambdify
from derive.expansions.calculus import Calculus, Density, Element
from derive.expansions.moments import Moments, SamplingMoments
from derive.expansions.series import AdjustedSeries, AverageSeries, BayesSeries, Expander
from derive.failures import Unresolved
from derive.geometry.geometry import Geometry
from derive.models.likelihood import Likelihood, Located, Member, Place
from derive.numerics.optimize.minimise import Objective, Status, minimise
from derive.numerics.sums.summation import require_summable
from derive.numerics.tails.rays import Course, Ray
from derive.precision import working_bits
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.shared_parts import inner, substitute

_FARTHEST = 1 << 12  # the reach beyond which a search takes minutes
_QUICK_INVERSE = 3  # parameters


_PLACES = {
    Status.MINIMUM: Place.INTERIOR, Status.LEVELS: Place.ATOM, Status.SINKS: Place.EDGE, Status.WALL: Place.GAP,
    Status.PLUNGES: Place.OUTSIDE,
}  # fmt: skip


class FullExponential(Likelihood):
    """N (θ·x̄ − ψ), which is ln F_N(x̄, θ) of Section III."""

    is_concave = True

    def __init__(self, model: Model) -> None:
        self.terms = (*model.theta, model.psi)
        super().__init__(Geometry(model), len(model.theta))

    def weights(self, n: sp.Expr, mean: Sequence[sp.Expr]) -> list[sp.Expr]:
        return [*(n * x for x in mean), -n]

    def divergence(self, first: Member, second: Member) -> sp.Expr:
        size = self.geometry.size
        own = first([*self.terms, *self.geometry.eta])
        gaps = [mine - theirs for mine, theirs in zip(own, second(self.terms), strict=False)]
        return inner(self.weights(sp.S.One, own[size + 1 :]), gaps)

    def sampling_moments(self, calculus: Calculus) -> Moments:
        return SamplingMoments(calculus)

    def adjusted_series(self, calculus: Calculus, adjustment: Callable[[], Sequence[Element]]) -> Expander:
        return AdjustedSeries(calculus, self.geometry.eta, adjustment)

    def bayes_series(self, calculus: Calculus, prior: Density, projected: bool) -> Expander:
        return (BayesSeries if projected else AverageSeries)(calculus, self.geometry.eta, prior)

    @cached_property
    def objective(self) -> Objective:
        gradient = [eta - x for eta, x in zip(self.geometry.eta, self.mean, strict=True)]
        jet = (-self.log(sp.S.One, self.mean), *gradient, *self.geometry.metric)
        return Objective(self.theta, self.mean, jet, self.model.natural.positive)

    @cached_property
    def unrestricted(self) -> Self:
        model = self.model
        if not model.restricted:
            return self
        whole = type(self)(replace(model, domain=model.natural))
        try:
            whole.geometry.orientation(model.standard)
        except InvalidInput:
            return type(self)(replace(whole.model, standard=Coordinates(model.theta, model.theta)))
        return whole

    def locate(self, mean: Sequence[sp.Expr | Ball], log_scale: float, start: Vector | None = None) -> Located:
        reach = self.reach(log_scale + self.scale)
        try:
            descent = minimise(self.objective, mean, start or self.start, reach)
        except Unresolved:
            require_summable(self.model.psi, "a point on the way to the estimate")
            raise
        while descent.status is not Status.MINIMUM and self._proved_interior(mean):
            if (reach := 4 * reach) > _FARTHEST:
                raise Unresolved("the member with this mean lies too far out to be found")
            descent = minimise(self.objective, mean, descent.point, reach)
        place = _PLACES[descent.status]
        if place is Place.ATOM and self._at_finite_wall(descent.point, reach):
            place = Place.GAP
        return Located(place, descent.point)

    @cached_property
    def _margins(self) -> list[sp.Expr] | None:
        """In the mean: all are positive only where it is that of a member."""
        geometry = self.geometry
        if geometry.size == 1:
            rays = {side: Ray(self.model.natural.cells[0], Course((side,), (0,)), geometry.eta) for side in (-1, 1)}
            ends = [(side, end) for side, ray in rays.items() if (end := ray.limit()) is not None]
            finite_ends = [side * (end - self.mean[0]) for side, end in ends if not end.is_infinite]
            return finite_ends if len(ends) == 2 else None
        with suppress(NoClosedForm, TooLarge):
            if geometry.size <= _QUICK_INVERSE and (frame := geometry.find_frame(geometry.eta_coordinates)):
                margins = [
                    *map(frame.rewrite, geometry.model.natural.positive),
                    *geometry.image(frame, geometry.model.natural)[1],
                ]
                margins += [1 + abs(value) for value in frame.theta]  # finite
                return substitute(margins, dict(zip(frame.symbols, self.mean, strict=True)))
        return None

    def _proved_interior(self, mean: Sequence[sp.Expr | Ball]) -> bool:
        """A search takes a mean for a boundary point if its θ lies beyond the reach."""
        if self._margins is None:
            return False
        function = lambdify(self.mean, self._margins)
        with working_bits(128):
            margins = sharpen(lambda: function(*map(ball, mean)), lambda found: all(map(ball_sign, found)), 4096)
        return all(margin > 0 for margin in margins)

    def _at_finite_wall(self, point: Vector, reach: int) -> bool:
        with working_bits(4 * reach):
            margins = self.model.natural.function(self.objective.margins)(*point)
            return any(margin.log() < -reach / 8 for margin in margins) and all(abs(x) < reach / 8 for x in point)
