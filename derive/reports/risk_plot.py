"""Risks as table cells and as plots."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from derive.errors import InvalidInput

FORMATS = ("png", "pdf", "svg")
_DIGITS = 6
_MARKERS = "os+x"  # hollow and distinct, since estimators often coincide
_STYLES = ("-", "--", ":", "-.")


class Point(NamedTuple):
    label: str
    truth: dict[str, float]
    n: int
    numbers: dict[str, tuple[float, float]]  # a value and its error, by panel
    computed: bool = True


def with_error(value: float, error: float, show: bool) -> str:
    """No more digits than the error leaves."""
    if not math.isfinite(value):
        return "undefined" if math.isnan(value) else str(value)
    known = math.log10(abs(value) / error) if value and 0 < error < math.inf else _DIGITS if not error else 1
    if show:
        return f"{value:.{min(max(math.ceil(known) + 1, 1), _DIGITS)}g} ± {error:.2g}"
    return f"{value:.{min(max(int(known), 1), _DIGITS)}g}"


def require_plotting(path: Path | None = None) -> Any:
    """The figure class; called early, it refuses before the work is done."""
    if path is not None and path.suffix[1:].lower() not in FORMATS:
        raise InvalidInput(f"a plot's file must end in one of {', '.join(FORMATS)}, and {path.name} does not")
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise InvalidInput("plots need matplotlib: pip install 'expfam-derive[plot]'") from None
    return Figure


def draw(points: Sequence[Point]) -> Any:
    """Against the parameter or the N that takes most values. Infinite risks are triangles on the panel's edge."""
    places = [{**point.truth, "N ": point.n} for point in points]
    counts = {name: len({place.get(name) for place in places}) for name in places[0]}
    across = max(reversed(counts), key=counts.__getitem__)
    curves: dict[tuple[str, str], list[tuple[float, Point]]] = {}
    for place, point in zip(places, points, strict=True):
        rest = ", ".join(f"{k.strip()} = {v:g}" for k, v in place.items() if k != across and counts.get(k, 2) > 1)
        curves.setdefault((point.label, rest), []).append((place.get(across, math.nan), point))
    labels, cases = (list(dict.fromkeys(key[k] for key in curves)) for k in (0, 1))
    panels = list(points[0].numbers)
    columns = min(len(panels), 3)
    lines = math.ceil(len(panels) / columns)
    figure = require_plotting()(figsize=(4.2 * columns, 3.2 * lines + 0.6 + 0.12 * len(curves)), layout="constrained")
    for position, panel in enumerate(panels, 1):
        axes = figure.add_subplot(lines, columns, position)
        for (label, case), curve in curves.items():
            x, ordered = zip(*sorted(curve, key=lambda entry: entry[0]), strict=True)
            values, errors = zip(*(point.numbers[panel] for point in ordered), strict=True)
            colour, name = f"C{labels.index(label)}", ", ".join(filter(None, [label, case]))
            if not all(point.computed for point in ordered):
                name += " (gaps not computed)"
            elif all(math.isnan(v) for point in ordered for v, _ in point.numbers.values()):
                name += " (undefined)"
            axes.errorbar(
                x, _finite(values), _finite(errors), color=colour, linestyle=_STYLES[cases.index(case) % 4],
                marker=_MARKERS[labels.index(label) % 4], fillstyle="none",
                capsize=2, label=_plain(name) if position == 1 else None,
            )  # fmt: skip
            for infinity, height, marker in ((math.inf, 1, "^"), (-math.inf, 0, "v")):
                if at := [place for place, value in zip(x, values, strict=True) if value == infinity]:
                    edge = axes.get_xaxis_transform()
                    axes.plot(at, [height] * len(at), marker, color=colour, transform=edge, clip_on=False)
        spread = [place[across] for place in places if across in place]
        wide = min(spread) > 0 and max(spread) > 30 * min(spread)
        axes.set(xlabel=_plain(across), ylabel=_plain(panel), xscale="log" if wide else "linear")
    title = [f"{name.strip()} = {value:g}" for name, value in places[0].items() if counts[name] == 1]
    title += ["triangles mark infinite values"] * any(math.isinf(v) for p in points for v, _ in p.numbers.values())
    figure.suptitle(_plain("; ".join(title)))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def _finite(values: Sequence[float]) -> list[float]:
    return [value if math.isfinite(value) else math.nan for value in values]


def _plain(text: str) -> str:
    return text.replace("$", r"\$")


def rendered(figure: Any, path: Path) -> bytes:
    require_plotting(path)
    figure.savefig(buffer := io.BytesIO(), format=path.suffix[1:].lower(), dpi=150)
    return buffer.getvalue()


def save(figure: Any, path: Path) -> None:
    content = rendered(figure, path)
    try:
        path.write_bytes(content)
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from None
