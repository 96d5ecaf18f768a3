"""The likelihood of a curved exponential family, N (θ(u)·x̄ − ψ(θ(u)))."""

from collections.abc import Sequence
from functools import cache, cached_property
from itertools import product

import sympy as sp

from derive.declaration.model import Embedding, Model
from derive.evaluation.balls import Ball, Vector, to_rational
from derive.failures import Unresolved
from derive.models.exponential import FullExponential
from derive.models.general import General
from derive.models.likelihood import Located, Member, Place
from derive.numerics.tails.rays import Growth, Ray, everywhere
from derive.precision import working_bits
from derive.symbolic.averages import Index
from derive.symbolic.rational_functions import Ratio
from derive.symbolic.shared_parts import substitute


class Curved(General):
    def __init__(self, model: Model) -> None:
        assert isinstance(model.form, Embedding)
        self.ambient, self.embedding = FullExponential(model.form.ambient), model.form.theta
        self.terms = (*self.embedding, model.psi)
        self._slopes, self._of_statistic = cache(self._differentiated), cache(self._ambient_cumulants)
        super().__init__(model, len(self.embedding))

    def weights(self, n: sp.Expr, mean: Sequence[sp.Expr]) -> list[sp.Expr]:
        return self.ambient.weights(n, mean)

    def along(self, functions: Sequence[sp.Expr]) -> list[sp.Expr]:
        """From the full family's θ to these parameters."""
        return substitute(functions, dict(zip(self.ambient.theta, self.embedding, strict=True)))

    @cached_property
    def expected(self) -> tuple[sp.Expr, ...]:
        return tuple(map(self.geometry.field.tidy, self.along(self.ambient.geometry.eta)))

    def divergence(self, first: Member, second: Member) -> sp.Expr:
        return self.ambient.divergence(lambda f: first(self.along(f)), lambda f: second(self.along(f)))

    def _differentiated(self, index: Index) -> list[Ratio]:
        field = self.geometry.field
        if not index:
            return list(map(field, self.embedding))
        return [field.diff(value, self.theta[index[-1]]) for value in self._slopes(index[:-1])]

    def _ambient_cumulants(self, order: int) -> dict[Index, Ratio]:
        found = self.ambient.geometry.cumulants(order, self.ambient.geometry.native)
        return dict(zip(found, map(self.geometry.field, self.along(list(found.values()))), strict=True))

    def joint_cumulant(self, indices: Sequence[Index]) -> sp.Expr:
        """Each derivative of ℓ is that of θ times the statistic, plus a constant."""
        field, cumulants = self.geometry.field, self._of_statistic(len(indices))
        rows = [[(i, slope) for i, slope in enumerate(self._slopes(index)) if slope] for index in indices]
        terms = (
            sp.prod([slope for _, slope in chosen], cumulants[tuple(sorted(i for i, _ in chosen))])
            for chosen in product(*rows)
        )
        return field.expression(sum(terms, field.number(0)))

    @cached_property
    def _rays(self) -> list[Ray]:
        courses = everywhere(self.geometry.size, central=True)
        return [Ray(cell, course, self.terms) for cell in self.model.natural.cells for course in courses]

    def locate(self, mean: Sequence[sp.Expr | Ball], log_scale: float, start: Vector | None = None) -> Located:
        """The highest peak is the maximum unless the likelihood is higher at an end of the domain."""
        if self.ambient.locate(mean, log_scale).place is Place.OUTSIDE:
            return Located(Place.OUTSIDE, self.start)
        found = super().locate(mean, log_scale)
        if found.place is not Place.INTERIOR:
            return found
        weights = self.weights(sp.S.One, [x if isinstance(x, sp.Expr) else to_rational(x) for x in mean])
        with working_bits(256):
            (lowest,) = self.objective.bind(self.objective.jet[:1], mean).filled(*found.theta)
            for ray in self._rays:
                growth, where = ray.growth(weights).growth, ray.where
                if growth is Growth.RISES or (growth is Growth.LEVEL and ray.level(weights) > -lowest):
                    return Located(
                        Place.NO_PEAK, found.theta, (), f"it is highest as {self.geometry.wording.approach(where)}"
                    )
                if growth is Growth.UNKNOWN:
                    raise Unresolved(
                        f"cannot tell whether the likelihood is bounded as {self.geometry.wording.approach(where)}"
                    )
        return found
