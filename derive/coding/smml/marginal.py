"""The marginal density r of a continuous sum, on a chart that maps its support to the whole space.

Points have their components in the order of the law's axes; `order` gives the family's index of each.
"""

from functools import cached_property, partial

import numpy as np
from flint import arb
from numpy.typing import ArrayLike

from derive.budget import Budget
from derive.coding.smml.marginal_peaks import landmarks
from derive.coding.smml.mixing import Mixing
from derive.coding.smml.problem import Problem
from derive.errors import InvalidInput, PrecisionNotReached
from derive.evaluation.balls import Ball, to_rational
from derive.evaluation.on_arrays import Array, Columns, as_rows, on_columns, on_rows
from derive.evaluation.scaled_functions import shifted_logs
from derive.failures import Unresolved
from derive.laws.summed_statistic import SumDensity
from derive.numerics.chart import chart_of
from derive.numerics.chebyshev_tiles import ChebyshevTiles
from derive.numerics.interval import locate
from derive.numerics.optimize.peak import NoPeak, find_peak
from derive.precision import working_bits
from derive.symbolic.field import Field
from derive.symbolic.shared_parts import symbols_in

_SCAN = {1: 801, 2: 161, 3: 49}
_NOISE = 1e13  # beyond this size, the terms of ln r cancel to nothing in double precision
_NOT_IN_DOUBLES = "the marginal density cannot be evaluated in double precision"
_FARTHEST = 1e120  # its square is still a double
_MAX_TILES = 4000
_NARROW = 0.1  # on the chart, where the main peak has a width of about one


class MarginalDensity:
    def __init__(self, problem: Problem, law: SumDensity, budget: Budget) -> None:
        self.problem, self.law, self.size, self.budget = problem, law, problem.size, budget
        self.order = np.array([axis.index for axis in law.axes])
        totals = [axis.total for axis in law.axes]
        self._edges = [on_rows(totals[:k], [axis.edge]) for k, axis in enumerate(law.axes)]
        charts = [chart_of([axis.gap], [axis.gap_range]) for axis in law.axes]
        # For each axis: the gap for a real number, and the logarithm of its derivative.
        self._unfold = [on_columns(chart.y, [*chart.axes.values(), chart.log_volume]) for chart in charts]
        self._totals = on_columns(law.gaps, law.totals)
        self._carrier = on_columns(law.gaps, [shifted_logs(law.log_carrier)])
        if law.curved and self.size > 2:
            raise InvalidInput("a code book on a curved support has a limit of 2 dimensions")
        mixture = problem.log_mixture(law.totals)
        self.formula = None if mixture is None else Field().tidy(law.log_carrier + mixture)  # ln(Z·r), in the gaps
        self._formula = None if self.formula is None else on_columns(law.gaps, [shifted_logs(self.formula)])
        costly = self.formula is None and self._mixing.axes > 0
        if costly and self.size > 2:
            raise InvalidInput(
                "in 3 dimensions the marginal must have a closed form, as under a conjugate prior or one on a box"
            )
        self.route = "quadrature" if costly else "closed form"
        self.depth = -75.0 if costly and self.size > 1 else -200.0
        log_mass, mean = problem.prior_moments(16)
        self.log_prior_mass, self.mean = float(log_mass), np.array([float(component) for component in mean])
        self.lightest = float(np.exp(self.depth + 32))  # a cell with less mass would feel the cut at that depth
        self._table = self._tabulated() if costly else None

    def _tabulated(self) -> ChebyshevTiles:
        window = self._window
        tiles = Budget(_MAX_TILES, PrecisionNotReached("the marginal is too rough to tabulate in double precision"))
        try:
            return ChebyshevTiles(self._on_chart, self._rounding, window, self.depth, tiles)
        except Unresolved:
            raise PrecisionNotReached(
                "the marginal's tails are too heavy to tabulate; truncate the prior to a box"
            ) from None

    @cached_property
    def _mixing(self) -> Mixing:
        return Mixing(self.problem, self.law, self.budget)

    def log_carrier(self, gaps: Columns) -> Array:
        return self._carrier(*gaps)[0]

    def _log_density(self, gaps: Columns, log_volume: Array) -> Array:
        """ln r plus the logarithm of a Jacobian. Values near the depth may be rough."""
        shift = log_volume - self.log_prior_mass
        if self._formula:
            value = self._formula(*gaps)[0] + shift
        else:
            carrier = self.log_carrier(gaps)
            value = np.where(np.abs(carrier) < _NOISE, carrier + shift, -np.inf)
            if self._mixing.axes:
                rows = np.isfinite(value)
                value[rows] += self._mixing(as_rows(gaps)[rows.ravel()], self.depth + 20 - value[rows])
            else:
                value += self._mixing.exactly(gaps)
        return np.where(value < np.inf, value, -np.inf)

    def _fold(self, level: int, outer: Array, values: Array) -> Array:
        """The inverse of `_unfold`, from the totals."""
        axis = self.law.axes[level]
        if not axis.side:
            return values
        width = None if axis.width is None else float(axis.width)
        return locate(0, width, (axis.side * (values - self._edges[level](outer))).clip(0, width), np.log)

    @cached_property
    def _frame(self) -> tuple[Array, Array]:
        """The mode and the widths of the unfolded density. A side of −1 turns its axis, to keep the chart rising."""
        mean = self.mean[self.order][None]
        centre = np.array([self._fold(k, mean[:, :k], mean[:, k : k + 1])[0, 0] for k in range(self.size)])
        scale = np.ones(self.size)

        def height(level: int, y: Ball) -> Ball | None:
            point = np.where(np.arange(self.size) == level, float(y), centre)[:, None]
            gaps, slopes = zip(*(unfold(y) for unfold, y in zip(self._unfold, point, strict=True)), strict=True)
            value = self._log_density(gaps, sum(slopes, np.zeros(1))).item()
            return arb(value) if np.isfinite(value) else None

        try:
            for level in [*range(self.size)] * self.size:
                peak = find_peak(partial(height, level), arb(centre[level]), arb(scale[level]), arb(_FARTHEST))
                centre[level], scale[level] = float(peak.centre), float(peak.width)
        except (NoPeak, Unresolved):
            raise PrecisionNotReached(_NOT_IN_DOUBLES, 0) from None
        return centre, scale * [axis.side or 1 for axis in self.law.axes]

    def gaps(self, mapped: Columns) -> tuple[Columns, Array]:
        """The gaps at points of the chart, and the logarithm of the Jacobian."""
        gaps, log_volume = [], np.zeros(1)
        for k, (column, centre, scale) in enumerate(zip(mapped, *self._frame, strict=True)):
            gap, log_slope = self._unfold[k](centre + scale * np.sinh(column))
            gaps.append(gap)
            log_volume = log_volume + (log_slope + np.log(abs(scale) * np.cosh(column)))
        return gaps, log_volume

    def totals(self, mapped: Array) -> Array:
        """The sum, in the family's order."""
        return as_rows(self._totals(*self.gaps(list(mapped.T))[0]))

    def _on_chart(self, mapped: Array) -> Array:
        return self._log_density(*self.gaps(list(mapped.T)))

    def _rounding(self, mapped: Array) -> Array:
        return 2e-15 * np.abs(self.log_carrier(self.gaps(list(mapped.T))[0]))

    def log_on_chart(self, mapped: Columns) -> Array:
        """ln of r as a density with respect to the chart."""
        self.budget.spend(2000 + mapped[-1].size * (1.5 if self._table else 0.4))
        if self._table:
            return self._table(as_rows(mapped)).reshape(mapped[-1].shape)
        return self._log_density(*self.gaps(mapped))

    def log_at(self, totals: Array) -> Array:
        """ln r at sums whose components are in the order of the law's axes, and −∞ outside the window."""
        mapped, found = self.chart(totals), np.full(len(totals), -np.inf)
        inside = ((mapped > self._window[:, 0]) & (mapped < self._window[:, 1])).all(axis=1)
        columns = list(mapped[inside].T)
        found[inside] = self.log_on_chart(columns) - self.gaps(columns)[1]
        return np.where(found < np.inf, found, -np.inf)

    def table_error(self, totals: Array) -> float:
        """The largest error of the tabulated ln r at these sums. On a line, against the tuned integrator."""
        if not self._table:
            return 0.0
        mapped = self.chart(totals[:, self.order])
        if self.size > 1:
            return float(np.abs(self._table(mapped) - self._on_chart(mapped)).max())
        with working_bits(128):
            logs = [float(self.problem.mixture_by_quadrature(to_rational(arb(s)), 14).log()) for s in totals[:, 0]]
        gaps, log_volume = self.gaps(list(mapped.T))
        return float(
            np.abs(self._table(mapped) - log_volume + self.log_prior_mass - self.log_carrier(gaps) - logs).max()
        )

    @cached_property
    def _landmarks(self) -> tuple[Array, Array]:
        return landmarks(self.problem, self.law)

    def narrow_peaks(self, level: int) -> tuple[Array, Array]:
        """The landmarks that a grid on this axis of the chart could step over, and their widths."""
        narrow = np.abs(np.diff(self._along(level, *self._landmarks, [-0.5, 0.5])))[:, 0] < _NARROW
        return self._landmarks[0][narrow], self._landmarks[1][narrow]

    def _along(self, level: int, totals: Array, widths: Array, steps: ArrayLike) -> Array:
        return self.locate(level, totals[:, :level], totals[:, level, None] + widths[:, level, None] * steps)

    def marks(self, level: int, steps: ArrayLike = (-20, -8, 0, 8, 20)) -> Array:
        """Places on the chart, so many widths from each narrow peak."""
        places = self._along(level, *self.narrow_peaks(level), steps)
        return np.unique(places[np.isfinite(places)])

    def require_every_peak(self) -> None:
        """A tile of the table may have no node near a narrow peak."""
        mapped = self.chart(np.vstack([self.narrow_peaks(k)[0] for k in range(self.size)]))
        if self._table and len(mapped):
            heights = self._on_chart(mapped)
            if not (np.abs(self._table(mapped) - heights) < 1e-3)[heights > np.log(self.lightest)].all():
                raise PrecisionNotReached("the marginal has a peak too narrow and far out to tabulate", 0)

    def chart(self, points: Array) -> Array:
        """Infinite outside the support."""
        return np.hstack([self.locate(k, points[:, :k], points[:, k : k + 1]) for k in range(self.size)])

    def margin(self, points: Array) -> Array:
        """The gap on the last axis, a concave function that is positive inside the support."""
        return self.law.axes[-1].side * (points[..., -1] - self._edges[-1](points[..., :-1])[..., 0])

    @cached_property
    def _window(self) -> Array:
        """The box on the chart outside which r, even times |s|, is negligible."""
        _, scale = self._frame
        reach = np.arcsinh(
            [(300 if axis.side else _FARTHEST) / abs(c) for axis, c in zip(self.law.axes, scale, strict=True)]
        )
        count = 41 if self.route == "quadrature" and self.size > 1 else _SCAN[self.size]
        lines = [np.sinh(np.linspace(-1, 1, count) * np.arcsinh(end)) for end in reach]
        lines = [np.union1d(line, self.marks(k)) for k, line in enumerate(lines)]
        mapped = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, self.size)
        size = np.abs(self.totals(mapped) - self.mean).max(axis=1)
        weight = self._on_chart(mapped) + np.log1p(size / np.abs(self.totals(np.eye(self.size)) - self.mean).max())
        matters = (weight > self.depth).reshape(list(map(len, lines)))
        if not matters.any():
            raise PrecisionNotReached(_NOT_IN_DOUBLES, 0)
        box = []
        for k, line in enumerate(lines):
            kept = np.flatnonzero(np.moveaxis(matters, k, 0).reshape(len(line), -1).any(axis=1))
            box.append([line[max(kept[0] - 1, 0)], line[min(kept[-1] + 1, len(line) - 1)]])
        return np.array(box)

    def window(self, level: int) -> tuple[float, float]:
        return self._window[level, 0], self._window[level, 1]

    def locate(self, level: int, outer: Array, values: Array) -> Array:
        centre, scale = self._frame
        return np.arcsinh((self._fold(level, outer, values) - centre[level]) / scale[level])

    def place(self, level: int, outer: Array, mapped: Array) -> Array:
        (centre, scale), axis = self._frame, self.law.axes[level]
        gap = self._unfold[level](centre[level] + scale[level] * np.sinh(mapped))[0]
        return self._edges[level](outer) + (axis.side or 1) * gap

    @cached_property
    def walls(self) -> tuple[Array, Array]:
        """The flat parts of the support's boundary, as normals and offsets."""
        flat = [(k, axis) for k, axis in enumerate(self.law.axes) if axis.side and not symbols_in(axis.edge)]
        normals = np.array([np.eye(self.size)[k] * axis.side for k, axis in flat]).reshape(-1, self.size)
        return normals, np.array([-axis.side * float(axis.edge) for _, axis in flat])

    def gaussian_covariance(self) -> Array | None:
        """The covariance, in the family's order, if ln r is a quadratic on the whole space."""
        if self.formula is None or any(axis.side for axis in self.law.axes):
            return None
        gaps = self.law.totals
        field = Field()
        slopes = [field.diff(field(self.formula), gap) for gap in gaps]
        hessian = [[field.diff(slope, gap) for gap in gaps] for slope in slopes]
        if any(field.depends_on(entry, gaps) for row in hessian for entry in row):
            return None
        return np.linalg.inv([[-float(field.expression(entry)) for entry in row] for row in hessian])
