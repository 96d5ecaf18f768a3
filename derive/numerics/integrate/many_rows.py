"""One integral for many values of its parameters, in double precision, on a lattice around each row's mode."""

from collections.abc import Sequence

import numpy as np
import sympy as sp

from derive.evaluation.on_arrays import Array, on_arrays
from derive.numerics.integrate.lattice import Lattice, lattice, unit_scales

STEPS = {1: (0.25, 0.0625), 2: (0.3, 0.15, 0.075, 0.0375)}  # by the number of axes
_FINER = (0.0156, 0.0039)
_REACHES = (25, 80, 80, 80)  # in standard deviations, for each step in turn
_NODES_AT_ONCE = 1 << 15


class RowIntegrals:
    """The logarithm of the mass, then the means of the observables. A row that is not plainly settled is NaN."""

    def __init__(
        self, variables: Sequence[sp.Symbol], expressions: Sequence[sp.Expr], tolerance: float, worst: float = 0.0
    ) -> None:
        """The variables are the axes, which cover the whole space, and the parameters. The log-density comes first.

        With a `worst` error, there are finer rules, and a row that they leave no worse than that is kept.
        """
        self.count, self.tolerance, self.worst = len(expressions), tolerance, max(worst, tolerance)
        self.plain, self.noisy = (on_arrays(variables, expressions, seed) for seed in (0, 1))

    def __call__(self, mode: Array, hessians: Array, parameters: Array) -> Array:
        """From the trials of the parameters to those of the results: as found, off by the rule, and off by rounding."""
        return self.with_sizes(mode, hessians, parameters)[:3]

    def with_sizes(self, mode: Array, hessians: Array, parameters: Array) -> Array:
        """And after those, the means of the absolute values."""
        scales, result = unit_scales(hessians), np.full((4, self.count, mode.shape[1]), np.nan)
        rows = np.flatnonzero(np.isfinite(mode).all(axis=0))
        steps = [*STEPS[len(mode)], *_FINER * (self.worst > self.tolerance)]
        for step, reach in zip(steps, _REACHES, strict=False):
            if not len(rows):
                break
            rule = lattice(len(mode), step, reach)
            rough = rule.halved()
            for part in np.array_split(rows, min(len(rows) * len(rule.weights) // _NODES_AT_ONCE + 1, len(rows))):
                y = mode[:, part, None] + np.moveaxis(scales[part] @ rule.nodes, 1, 0)
                values = self.plain(*y, *parameters[0][:, part, None])
                fine, sizes, rim = _means(rule, values)
                coarse = _means(rough, values[..., rule.coarse])[0]
                noise = _means(rough, self.noisy(*y[..., rule.coarse], *parameters[1][:, part, None]))[0] - coarse
                # Halving the step about squares the error; the power 3/2 leaves room.
                error = sizes * ((np.abs(coarse - fine) / sizes) ** 1.5 + 10 * rim)
                good = (error < (self.worst if step == steps[-1] else self.tolerance) * sizes).all(axis=0)
                error[1::2] *= -1
                result[..., part[good]] = np.array([fine, fine + error, fine + noise, sizes])[..., good]
            rows = rows[np.isnan(result[0, 0, rows])]
        result[:3, 0] += np.log(np.abs(np.linalg.det(np.nan_to_num(scales))))
        return result


def _means(rule: Lattice, values: Array) -> tuple[Array, Array, Array]:
    """The log-mass and the means, the scale of each, and the share of each that lies on the rim."""
    top = np.where(np.isfinite(values[0]), values[0], -np.inf).max(axis=-1, keepdims=True, initial=-np.inf)
    totals, sizes, rim = rule.sums(values, top)
    means = totals / totals[0]
    means[0] = np.log(totals[0]) + top[:, 0]
    return means, sizes / totals[0], rim / sizes
