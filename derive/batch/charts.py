"""Coordinates that cover a region with the whole space, and a trapezoid rule on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from derive.algebra.dag import substitute
from derive.numerics.arrays import Array
from derive.numerics.cells import Bounds


@dataclass(frozen=True)
class Chart:
    y: tuple[sp.Symbol, ...]
    axes: dict[sp.Symbol, sp.Expr]  # in y
    inverse: tuple[sp.Expr, ...]  # y in the axes
    log_volume: sp.Expr


def chart_of(axes: Sequence[sp.Symbol], bounds: Sequence[Bounds]) -> Chart:
    """Logarithmic towards each finite bound, which may depend on earlier axes."""
    ys = tuple(sp.Dummy(real=True) for _ in axes)
    placed: dict[sp.Symbol, sp.Expr] = {}
    inverse, volume = [], sp.S.Zero
    for y, axis, (low, high) in zip(ys, axes, bounds, strict=True):
        start, end = (None if bound is None else substitute([bound], placed)[0] for bound in (low, high))
        if low is None and high is None:
            placed[axis] = y
            inverse.append(axis)
        elif start is None or end is None:
            placed[axis] = end - sp.exp(y) if start is None else start + sp.exp(y)
            inverse.append(sp.log(high - axis if low is None else axis - low))
            volume += y
        else:
            placed[axis] = start + (end - start) / (1 + sp.exp(-y))
            inverse.append(sp.log((axis - low) / (high - axis)))
            volume += sp.log(end - start) + y - 2 * sp.log(1 + sp.exp(y))
    return Chart(ys, placed, tuple(inverse), volume)


@dataclass(frozen=True)
class Grid:
    """A sinh-mapped trapezoid rule for a peak of unit width. `coarse` marks the rule with twice the step."""

    nodes: Array
    weights: Array
    coarse: Array
    rim: Array


def grid(size: int, step: float, reach: float) -> Grid:
    half = 2 * int(np.ceil(3 * np.arcsinh(reach / 3) / step / 2))
    ticks = np.indices((2 * half + 1,) * size).reshape(size, -1) - half
    return Grid(
        3 * np.sinh(ticks * step / 3),
        (step * np.cosh(ticks * step / 3)).prod(axis=0),
        (ticks % 2 == 0).all(axis=0),
        (np.abs(ticks) == half).any(axis=0),
    )


def unit_scales(hessians: Array) -> Array:
    """For each row a matrix L with L Lᵀ the inverse Hessian, as (rows, d, d). NaN where there is none."""
    matrices = np.moveaxis(hessians, -1, 0)
    usable = np.isfinite(matrices).all(axis=(1, 2))
    values, vectors = np.linalg.eigh(np.where(usable[:, None, None], matrices, np.eye(len(hessians))))
    return vectors / np.sqrt(np.where(usable[:, None], values, np.nan))[:, None, :]
