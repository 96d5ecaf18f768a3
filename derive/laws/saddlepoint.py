"""The law of the MLE where the saddlepoint density is exact, as for normal, gamma-type and inverse Gaussian data.

That density is c·√det g·exp(−N D(θ̂‖θ)) (Barndorff-Nielsen's p*). Laplace transforms being unique, it is
the true one exactly when c does not depend on θ, and that is what is tested.
"""

from functools import cached_property
from itertools import product

import numpy as np
import sympy as sp

from derive.evaluation.on_arrays import Array, on_arrays
from derive.laws.true_parameter import TrueParameter
from derive.laws.weighted_means import QUADRATURE, Law
from derive.models.likelihood import Likelihood
from derive.numerics.chart import chart_of
from derive.numerics.integrate.lattice import lattice
from derive.symbolic.matrices import eliminate
from derive.symbolic.shared_parts import substitute
from derive.symbolic.symbols import N

_STEPS = {1: 0.04, 2: 0.12}  # by dimension
_LEAST = 1e-200
_TEST_N = 9


class Saddlepoint:
    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        self.geometry = geometry = likelihood.geometry
        # The standard parameters' MLEs are usually independent, so that a product rule suits them.
        self.frame = frame = geometry.native if geometry.size == 1 else geometry.best_frame("standard")
        sides = [geometry.field.sign(value) for value in frame.coordinates.values]
        bounds = [(sp.S.Zero if side > 0 else None, sp.S.Zero if side < 0 else None) for side in sides]
        self.chart = chart_of(frame.symbols, geometry.model.natural.cells[0].bounds if geometry.size == 1 else bounds)
        self.second = {symbol: sp.Dummy(real=True) for symbol in frame.symbols}

    @cached_property
    def divergence(self) -> sp.Expr:
        """D(p‖q), with p in the frame's symbols and q in the `second` ones."""
        divergence = self.likelihood.divergence_in(self.frame, self.second)
        for p, q in self.second.items():
            if self.chart.axes[p].is_Symbol and divergence.is_polynomial(p):  # (p − q)² must not be multiplied out
                gap = sp.Dummy(real=True)
                divergence = sp.expand(divergence.xreplace({p: q + gap})).xreplace({gap: p - q})
        return divergence

    @cached_property
    def _functions(self) -> tuple:
        frame, chart, write = self.frame, self.chart, self.frame.field.expression
        by_theta, by_eta = frame.jacobian(list(map(frame.field, frame.theta))), frame.jacobian(frame.eta)
        volume = write(eliminate(by_theta, invert=False)[0] * eliminate(by_eta, invert=False)[0])
        information = [
            sp.Add(*[write(t[a] * e[a]) for t, e in zip(by_theta, by_eta, strict=True)]) for a in range(len(chart.y))
        ]
        slopes = [sp.diff(chart.axes[symbol], y) for symbol, y in zip(frame.symbols, chart.y, strict=True)]
        margins = [frame.rewrite(margin) for margin in self.geometry.model.natural.positive]
        log_density = sp.log(volume, evaluate=False) / 2 - N * self.divergence
        at_nodes = substitute(
            [log_density + chart.log_volume, *frame.symbols, *map(write, frame.eta), *margins], chart.axes
        )
        scales = [1 / sp.sqrt(i * s**2) for i, s in zip(substitute(information, chart.axes), slopes, strict=True)]
        return (
            on_arrays([*chart.y, *self.second.values(), N], at_nodes),
            on_arrays(chart.y, [*scales, *chart.axes.values()]),
            on_arrays(frame.symbols, chart.inverse),
        )

    def _around(self, centre: Array, n: int) -> tuple[float, Law]:
        """The logarithm of 1/c, and the law, for the truth at this place in the chart."""
        size, (at_nodes, at_centre, _) = len(centre), self._functions
        rule, (scales, true) = lattice(size, _STEPS[size], 3000), np.split(at_centre(*centre), 2)
        scales = np.minimum(scales / np.sqrt(n), [np.inf if y in self.chart.axes.values() else 1 for y in self.chart.y])
        values = at_nodes(*(centre[:, None] + scales[:, None] * rule.nodes), *true, float(n))
        usable = np.isfinite(values).all(axis=0) & (values[1 + 2 * size :] > 0).all(axis=0)
        top = values[0][usable].max(initial=-np.inf)
        weights = np.where(usable, np.exp(values[0] - top), 0) * rule.weights
        total = weights.sum()
        mles, means = values[1 : 1 + size], values[1 + size : 1 + 2 * size]
        law = Law(QUADRATURE, means, weights / total, rule.rim, 0.0, weights * rule.coarse, mles)
        return float(np.log(total * scales.prod()) + top), law

    def _centre(self, truth: TrueParameter) -> Array:
        return self._functions[2](*map(float, truth.of(self.geometry, self.frame.coordinates.values)))

    def is_exact(self, truth: TrueParameter) -> bool:
        if self.geometry.size not in _STEPS:
            return False
        centre = self._centre(truth)
        scales = np.minimum(self._functions[1](*centre)[: len(centre)], 1)
        tests = [centre + side * 0.7 * move for move in np.diag(scales) for side in (1, -1)]
        with np.errstate(all="ignore"):
            scale = self._around(centre, _TEST_N)[0]
            return all(abs(self._around(point, _TEST_N)[0] - scale) < 1e-9 for point in tests) and self._meets_identity

    @cached_property
    def _meets_identity(self) -> bool:
        """What no test near the truth can show, since a family may be normal there and not further out.

        With one parameter the variance must be a constant, or the square or cube of a linear function of the mean
        (Blæsild and Jensen, 1985). With two, the 1/N term of c must not depend on θ.
        """
        frame, axes = self.frame, range(self.geometry.size)
        third = {(i, j, k): frame.d(frame.metric[i][j], k) for i, j, k in product(axes, repeat=3)}
        if len(axes) == 1:
            curved, skewed = frame.d(third[0, 0, 0], 0) * frame.metric[0][0], third[0, 0, 0] ** 2
            return not (curved * 2 - skewed * 3 and curved * 3 - skewed * 5)
        g, term = frame.inverse_metric, frame.field.number(0)
        for (i, j, k), m in product(third, axes):
            term += frame.d(third[i, j, k], m) * g[i][j] * g[k][m] * 3
        for (i, j, k), (a, b, c) in product(third, repeat=2):
            term -= third[i, j, k] * third[a, b, c] * (g[i][j] * g[a][b] * 3 + g[i][a] * g[j][b] * 2) * g[k][c]
        return not frame.field.depends_on(term, frame.symbols)

    def law(self, truth: TrueParameter, n: int) -> Law | None:
        law = self._around(self._centre(truth), n)[1]
        return law.above(_LEAST) if np.isfinite(law.weights).all() else None
