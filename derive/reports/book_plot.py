"""Drawing a code book of one or two dimensions, in the mean of the statistic."""

from typing import Any

import numpy as np

from derive.coding.smml.cells import support_of
from derive.coding.smml.record import Record
from derive.errors import InvalidInput
from derive.evaluation.on_arrays import Array, on_rows
from derive.numerics.domains.power_diagram import adjacency, extent

OUTSIDE = (1e-6, 1e-12, 1e-18, 1e-24)  # the probabilities beyond the circles of Figure 1
_HEAVY = 50  # a range of means that is so many times the middle cell's gets a logarithmic axis


def pyplot() -> Any:
    try:
        import matplotlib.pyplot
    except ImportError:
        raise InvalidInput("plots need matplotlib: pip install 'expfam-derive[plot]'") from None
    return matplotlib.pyplot


def require_drawable(dimension: int) -> None:
    if dimension > 2:
        raise InvalidInput(f"only books of one or two dimensions can be drawn, and this has {dimension}")


def plot_book(record: Record, axes: Any = None) -> Any:
    size = len(record.names)
    require_drawable(size)
    if axes is None:
        axes = pyplot().subplots(figsize=(6, 6 if size == 2 else 3.6), layout="constrained")[1]
    with np.errstate(all="ignore"):
        (_line if size == 1 else _plane)(record, axes)
    axes.set_title(f"{record.family}: n = {record.n}, {len(record.q)} regions", parse_math=False)
    return axes.figure


def _line(record: Record, axes: Any) -> None:
    assert record.outline is not None
    centres, (means, density) = record.eta[:, 0].astype(float), record.outline
    cuts = (np.array(record.firsts[1:]) - 0.5) / record.n if record.cuts is None else record.cuts[1:-1].astype(float)
    axes.fill_between(means, density, step="mid" if record.firsts else None, color="0.8", label="marginal")
    axes.vlines(cuts, 0, 1, transform=axes.get_xaxis_transform(), color="black", linewidth=0.8, label="cuts")
    axes.plot(centres, 0 * centres, "o", color="C3", clip_on=False, zorder=3, label="centres of mass")
    unit = np.median(np.abs(centres[record.q.astype(float) >= float(max(record.q))]))
    if means.min() >= 0 and len(centres) > 1 and 0 < _HEAVY * unit < centres.max():
        axes.set(xscale="log", xlim=(unit / 30, 3 * centres.max()))
    axes.set(xlabel="mean of the statistic", ylabel="probability" if record.firsts else "density", ylim=(0, None))
    axes.legend(loc="upper right", fontsize="small")


def _plane(record: Record, axes: Any) -> None:
    assert record.offsets is not None
    centres, slopes, offsets = record.eta, record.n * record.theta, record.offsets
    shown = centres
    if record.gaussian is not None:
        angles = np.linspace(0, 2 * np.pi, 361)
        circle = np.column_stack([np.cos(angles), np.sin(angles)]) @ np.linalg.cholesky(record.gaussian[1:]).T
        for probability in OUTSIDE:  # the squared radius is χ² with two degrees of freedom
            ring = record.gaussian[0] + np.sqrt(-2 * np.log(probability)) * circle
            axes.plot(*ring.T, color="0.7", linewidth=0.8)
        shown = np.vstack([centres, ring])
    span = np.ptp(shown, axis=0)
    margin = np.where(span > 1e-6 * max(span.max(), 1), span, max(span.max(), 1)) * (
        0.3 if record.gaussian is None else 0.05
    )
    low, high = shown.min(axis=0) - margin, shown.max(axis=0) + margin
    inside = on_rows(*support_of(record))
    for i, j in zip(*np.nonzero(np.triu(adjacency(slopes, offsets), 1)), strict=True):
        points = _edge(slopes, offsets, i, j, low, high)
        axes.plot(
            *np.where((inside(points) >= 0).all(axis=1, keepdims=True), points, np.nan).T, color="black", linewidth=0.9
        )
    if record.support:
        grid = np.stack(np.meshgrid(*np.linspace(low, high, 400).T), axis=-1)
        depth = np.nan_to_num(inside(grid).min(axis=-1), nan=-1.0).clip(-1e30, 1e30)
        axes.contourf(*np.moveaxis(grid, -1, 0), depth, levels=[-2e30, 0], colors=["0.88"])
    axes.plot(*centres.T, "o", color="C3", markersize=3.5)
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel="mean of statistic 1", ylabel="mean of statistic 2")
    axes.set_aspect("auto" if record.support else "equal")


def _edge(slopes: Array, offsets: Array, i: int, j: int, low: Array, high: Array) -> Array:
    """Points of the face between two cells, within the view."""
    normal, middle = slopes[i] - slopes[j], (low + high) / 2
    origin = middle - normal * (normal @ middle + offsets[i] - offsets[j]) / (normal @ normal)
    along = normal[::-1] * [-1, 1]
    normals = np.vstack([np.delete(slopes[i] - slopes, [i, j], axis=0), np.eye(2), -np.eye(2)])
    shifts = np.concatenate([np.delete(offsets[i] - offsets, [i, j]), -low, high])
    start, end = extent(normals @ along, normals @ origin + shifts)
    return origin + np.linspace(start, end, 400 if start < end else 0)[:, None] * along
