"""The mass and the quantiles of a density on an interval, in double precision, for drawing from it."""

from collections.abc import Callable

import numpy as np
import sympy as sp

from derive.evaluation.on_arrays import Array, on_arrays
from derive.numerics.cells import Cell
from derive.numerics.chart import chart_of
from derive.symbolic.shared_parts import substitute

_MOST_STEPS = 1 << 18  # that are halved at once
_LEVEL, _DEPTH = 2.0**-7, -36  # in nats: the change within a step, and the mass of one that is never drawn


def quantile_table(cell: Cell, log_density: sp.Expr) -> tuple[float, Callable[[Array], Array]]:
    """The mass, and the quantile function. Steps that may hold any are halved until the density is level."""
    chart = chart_of(cell.axes, cell.bounds)
    function = on_arrays(chart.y, [substitute([log_density], chart.axes)[0] + chart.log_volume, *chart.axes.values()])

    def height(y: Array) -> Array:
        logs, x = function(y)
        return np.where(np.isfinite(logs) & np.isfinite(x), logs, -np.inf).clip(min=-1e300)  # sums must not overflow

    y = np.sinh(np.arange(-700, 700, 1 / 4))
    lows, highs, done = y[:-1], y[1:], []
    while len(lows):
        middles, widths = lows / 2 + highs / 2, highs - lows
        heights = height(np.array([lows, middles, highs]))
        peak = heights.max(axis=0) + np.abs(heights[0] + heights[2] - 2 * heights[1]) + np.log(widths)
        split = (np.ptp(heights, axis=0) > _LEVEL) & ~(peak < _DEPTH) & (lows < middles) & (middles < highs)
        split &= len(lows) < _MOST_STEPS
        done.append(np.array([lows, widths * ([1, 4, 1] @ np.exp(heights)) / 6])[:, ~split])
        lows, highs = np.append(lows[split], middles[split]), np.append(middles[split], highs[split])
    lows, masses = (steps := np.hstack(done))[:, steps[0].argsort()]
    y, cumulative = np.append(lows, y[-1]), np.append(0, masses.cumsum())
    total = cumulative[-1]
    return total, lambda shares: function(np.interp(total * shares, cumulative, y))[1:]
