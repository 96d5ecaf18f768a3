"""Symbolic coordinates that cover a cell with the whole space."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from derive.numerics.cells import Bounds
from derive.numerics.interval import locate, place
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
    placed, inverse, volume = dict(zip(axes, ys, strict=True)), list(axes), sp.S.Zero
    for k, (y, axis, (low, high)) in enumerate(zip(ys, axes, bounds, strict=True)):
        if low is None and high is None:
            continue
        start, end = (None if bound is None else substitute([bound], placed)[0] for bound in (low, high))
        placed[axis], inverse[k] = place(start, end, y, sp.exp)[0], locate(low, high, axis, sp.log)
        # The width is kept whole, since its factors may be negative.
        rate = place(None if low is None else 0, None if high is None else 1, y, sp.exp)[1]
        volume += sp.expand_log(sp.log(rate)) + (0 if start is None or end is None else sp.log(end - start))
    return Chart(ys, placed, tuple(inverse), volume)
