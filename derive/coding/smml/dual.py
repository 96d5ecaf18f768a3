"""ψ, its derivatives and the inverse μ⁻¹ of equation (6), for n observations and many points at once."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import sympy as sp
from flint import arb

from derive.batch.inverse import Inverse
from derive.evaluation.on_arrays import Array, on_rows
from derive.evaluation.on_balls import across_holes, lambdify
from derive.models.likelihood import Likelihood
from derive.precision import working_bits
from derive.symbolic.shared_parts import symbols_in
from derive.symbolic.singularities import factors, poles

UNREACHABLE = "some values of the statistic are not the mean of any member that can be found, so equation (6) fails"


class Dual:
    def __init__(self, likelihood: Likelihood, n: int) -> None:
        self.likelihood, self.n, self.size = likelihood, n, likelihood.geometry.size
        geometry = likelihood.geometry
        self.flat = not symbols_in(*geometry.metric)
        self._psi = on_rows(geometry.theta, [geometry.model.psi])
        self._jet = on_rows(geometry.theta, [geometry.model.psi, *geometry.eta, *geometry.metric])
        self._margins = on_rows(geometry.theta, geometry.model.natural.positive)

        self._exact = across_holes(lambdify(geometry.theta, [geometry.model.psi, *geometry.eta, *geometry.metric]))
        # A removable singularity, as in (exp(t) − 1)/t, cancels all the digits near it.
        holes = factors(geometry.field, list(poles(geometry.model.psi)))
        self._cancels, self._holes = bool(holes), on_rows(geometry.theta, holes)
        # A tower such as exp(exp(t)) leaves the range of a float long before ψ itself does.
        self._overflows = any(call.exp.has(sp.exp) for call in geometry.model.psi.atoms(sp.exp))

    def exact_jet(self, theta: Array) -> Array:
        """ψ, η and g of one observation, correctly rounded."""
        with working_bits(320):
            rows = [list(map(float, self._exact(*map(arb, row)))) for row in theta.tolist()]
        return np.array(rows).reshape(len(theta), 1 + self.size + self.size**2)

    def _values(self, theta: Array) -> Array:
        values = self._jet(theta)
        if self._cancels or self._overflows:
            near_hole = (np.abs(self._holes(theta)) < 0.2).any(axis=1)
            far_out = self._overflows & (values[:, 0] > 100)
            rows = self.inside(theta) & (near_hole | far_out | ~np.isfinite(values).all(axis=1))
            values[rows] = self.exact_jet(theta[rows])
        return values

    def psi(self, theta: Array) -> Array:
        return self.n * (self._values if self._cancels or self._overflows else self._psi)(theta)[:, 0]

    def jet(self, theta: Array) -> tuple[Array, Array, Array]:
        """nψ, and the mean and the covariance Q of the sum."""
        values, d = self.n * self._values(theta), self.size
        return values[:, 0], values[:, 1 : 1 + d], values[:, 1 + d :].reshape(-1, d, d)

    def inside(self, theta: Array) -> Array:
        return np.asarray((self._margins(theta) > 0).all(axis=-1) & np.isfinite(theta).all(axis=-1))

    @cached_property
    def _inverse(self) -> Callable[[Array], Array] | None:
        # A formula found on Θ need not hold on the whole natural domain.
        geometry = self.likelihood.unrestricted.geometry
        frame = geometry.find_frame(geometry.eta_coordinates)
        return (
            None
            if frame is None or any(t.has(sp.LambertW) for t in frame.theta)
            else on_rows(frame.symbols, frame.theta)
        )

    @property
    def explicit(self) -> bool:
        return self._inverse is not None

    def theta(self, totals: Array, start: Array | None = None) -> Array:
        """The member whose mean of the sum is each row, or NaN where there is none."""
        if self._inverse:
            found = self._inverse(totals / self.n)
        else:
            start = None if start is None else np.broadcast_to(start, totals.shape).T
            found = self._by_newton.solve(totals.T / self.n, start)[0].T
        found[~self.inside(found)] = np.nan
        return found

    @cached_property
    def _by_newton(self) -> Inverse:
        def objective(*columns: Array) -> Array:
            theta, mean = np.split(np.array(columns), 2)
            values = self._values(theta.T).T
            values[0] -= (theta * mean).sum(axis=0)
            values[1 : 1 + self.size] -= mean
            return values

        return Inverse(self.likelihood, objective if self._cancels or self._overflows else None)
