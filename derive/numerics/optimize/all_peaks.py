"""Finding every peak of a log-density on a line that matters to its integral.

A peak shows as a local maximum of any grid that samples its basin, however narrow the peak is,
because its flanks are wide in the logarithm. The grid is geometric around each peak found so far.
"""

import math
from bisect import bisect, insort
from collections.abc import Callable
from itertools import pairwise

from derive.evaluation.balls import Ball
from derive.failures import Unresolved
from derive.numerics.optimize.peak import NoPeak, Peak, find_peak

DEEP = 1e7  # nats: a coarse search seeks no peak behind a valley this deep, nor a fine one behind its square
_SHALLOW = 6  # nats: a grid that sees one side of such a valley sees the other
_MAX_PEAKS, _MAX_CLIMBS = 64, 600


class PeakSearch:
    def __init__(self, height: Callable[[Ball], Ball | None], reach: Ball, stride: float, depth: float) -> None:
        """Whatever lies more than `depth` nats below the largest peak does not matter."""
        self.height, self.reach, self.stride, self.depth = height, reach, stride, depth
        self.samples: list[tuple[Ball, Ball]] = []
        self.peaks: list[Peak] = []
        self.climbed: set[Ball] = set()

    def explore(self, first: Peak) -> None:
        self.peaks, waiting = [first], [first]
        while waiting:
            self._sample_around(waiting.pop())
            waiting += self._climb()
            if len(self.peaks) > 8 * _MAX_PEAKS or len(self.climbed) > _MAX_CLIMBS:
                raise Unresolved("the integrand has too many separate peaks")

    def _visit(self, y: Ball, spacing: Ball) -> Ball | None:
        """The height at y, or at an earlier sample that is near enough."""
        position = bisect(self.samples, y, key=lambda sample: sample[0])
        for there, value in self.samples[max(position - 1, 0) : position + 1]:
            if abs(there - y) < spacing / 2:
                return value
        if (found := self.height(y)) is not None:
            self.samples.insert(position, (y, found))
        return found

    def _sample_around(self, peak: Peak) -> None:
        insort(self.samples, (peak.centre, peak.height.mid()), key=lambda sample: sample[0])
        for side in (-1, 1):
            u, stride = 0.0, self.stride
            while u < 600:
                u += stride
                y = (peak.centre + peak.width * (4 * side * math.sinh(u))).mid()
                value = self._visit(y, peak.width * (4 * stride * math.cosh(u))) if abs(y) < self.reach else None
                if value is None or peak.height - value > (DEEP**2 if self.stride < 0.15 else DEEP):
                    break
                stride *= 1.15 if u > 30 else 1

    def _matters(self, peak: Peak) -> bool:
        return bool(peak.log_area() > max(other.log_area().mid() for other in self.peaks) - self.depth)

    def _climb(self) -> list[Peak]:
        """From each new local maximum of the samples. Returns the new peaks that stand apart and matter."""
        found = []
        for (before, low), (y, value), (after, lower) in zip(
            self.samples, self.samples[1:], self.samples[2:], strict=False
        ):
            if (
                low < value >= lower
                and y not in self.climbed
                and not any(abs(y - p.centre) < p.width for p in self.peaks)
            ):
                self.climbed.add(y)
                try:
                    peak = find_peak(self.height, y, min(y - before, after - y).mid() / 4, self.reach)
                except (NoPeak, Unresolved):
                    continue
                if self._matters(peak) and not any(
                    abs(peak.centre - p.centre) < p.width.min(peak.width) for p in self.peaks
                ):
                    self.peaks.append(peak)
                    found.append(peak)
        return [
            peak for peak in found if not any(self._joined(peak, other) for other in self.peaks if other not in found)
        ]

    def _valley(self, first: Peak, second: Peak) -> tuple[Ball, Ball] | None:
        low, high = sorted((first.centre, second.centre))
        return min(
            (sample for sample in self.samples if low < sample[0] < high), key=lambda sample: sample[1], default=None
        )

    def _joined(self, first: Peak, second: Peak) -> bool:
        """Whether only a shallow valley lies between them."""
        if (valley := self._valley(first, second)) is None:
            return bool(abs(first.centre - second.centre) < 4 * (first.width + second.width))
        return bool(valley[1] > first.height.min(second.height) - _SHALLOW)

    def cuts(self) -> list[Ball]:
        """At each separate peak and in each valley between two, so that every piece is monotone. None for one peak."""
        kept: list[Peak] = []
        for peak in sorted((p for p in self.peaks if p is self.peaks[0] or self._matters(p)), key=lambda p: p.centre):
            if kept and self._joined(kept[-1], peak):
                kept[-1] = max(kept[-1], peak, key=lambda p: p.height.mid())
            else:
                kept.append(peak)
        if len(kept) > _MAX_PEAKS:
            raise Unresolved("the integrand has too many separate peaks")
        valleys = [valley[0] for pair in pairwise(kept) if (valley := self._valley(*pair))]
        first, top = self.peaks[0], max(kept, key=lambda peak: peak.height.mid())
        elsewhere = top.height > first.height + _SHALLOW
        return [*(peak.centre for peak in kept), *valleys] if len(kept) > 1 or elsewhere else []
