"""Symbolic coordinates that cover a cell with the whole space."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from derive.numerics.cells import Bounds
from derive.symbolic.shared_parts import substitute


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
