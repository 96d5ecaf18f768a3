"""A trapezoid rule around the peak of each row."""

from dataclasses import dataclass

import numpy as np

from derive.evaluation.on_arrays import Array


@dataclass(frozen=True)
class Grid:
    """A sinh-mapped trapezoid rule for a peak of unit width. `coarse` marks the rule with twice the step."""

    nodes: Array
    weights: Array
    coarse: Array
    shell: Array  # how many steps each node lies from the centre, along its furthest axis

    @property
    def rim(self) -> Array:
        return self.shell == self.shell.max()


def grid(size: int, step: float, reach: float) -> Grid:
    half = 2 * int(np.ceil(3 * np.arcsinh(reach / 3) / step / 2))
    ticks = np.indices((2 * half + 1,) * size).reshape(size, -1) - half
    return Grid(
        3 * np.sinh(ticks * step / 3),
        (step * np.cosh(ticks * step / 3)).prod(axis=0),
        (ticks % 2 == 0).all(axis=0),
        np.abs(ticks).max(axis=0),
    )


def unit_scales(hessians: Array) -> Array:
    """For each row a matrix L with L Lᵀ the inverse Hessian, as (rows, d, d). NaN where there is none."""
    matrices = np.moveaxis(hessians, -1, 0)
    usable = np.isfinite(matrices).all(axis=(1, 2))
    values, vectors = np.linalg.eigh(np.where(usable[:, None, None], matrices, np.eye(len(hessians))))
    return vectors / np.sqrt(np.where(usable[:, None], values, np.nan))[:, None, :]
