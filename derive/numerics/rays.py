"""Rays to the far ends of a cell, along which the growth of a function is measured."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, product
from typing import Any, NamedTuple

from flint import arb

from derive.numerics.balls import Ball, Vector, rising_bits
from derive.numerics.cells import Cell
from derive.precision import working_bits

PointFunction = Callable[[dict[Any, Ball]], Vector]


@dataclass(frozen=True)
class Course:
    """In the cell's chart. The offset is a share of the distance, and puts a second axis far out, but less far."""

    direction: tuple[int, ...]
    offset: tuple[float, ...]
    # A ray on an axis of symmetry may have no volume around it, so it says nothing of an integral.
    generic: bool = True


class Station(NamedTuple):
    point: dict[Any, Ball]
    log_volume: Ball
    values: Vector


@dataclass(frozen=True)
class Ray:
    cell: Cell
    function: PointFunction
    course: Course
    distance: float
    bits: int
    stations: tuple[Station, ...]  # at a quarter, a half and the whole of the distance
    _scaled: dict[int, "Ray | None"] = field(default_factory=dict)

    @cached_property
    def where(self) -> str:
        limits = [self.cell.towards(level, side) for level, side in enumerate(self.course.direction) if side]
        held = [self.cell.towards(level, 1 if by > 0 else -1) for level, by in enumerate(self.course.offset) if by]
        return ", ".join(limits + [f"with {limit.replace('→', 'near')}" for limit in held])

    @property
    def noise(self) -> float:
        """Below every real slope at the offset, and above what is left of the terms that die out."""
        return min(1e-9, 2.0 ** -min(self.distance / 3.5, 1000))

    @cached_property
    def farther(self) -> "Ray | None":
        """The same line, four times as far."""
        course = replace(self.course, offset=tuple(offset / 4 for offset in self.course.offset))
        return _follow(self.cell, self.function, course, 4 * self.distance, shorten=False)

    def scaled(self, factor: int) -> "Ray | None":
        """With the distance and the offset both multiplied."""
        if factor not in self._scaled:
            self._scaled[factor] = _follow(self.cell, self.function, self.course, factor * self.distance, shorten=False)
        return self._scaled[factor]


def far_rays(cell: Cell, function: PointFunction, reach: float, courses: list[Course]) -> list[Ray]:
    """Each ray goes out as far as the function can be evaluated, to exp(±reach) at most."""
    return [ray for course in courses if (ray := _follow(cell, function, course, reach))]


def everywhere(cell: Cell, symmetric: bool) -> list[Course]:
    """Along each axis, at several offsets, and into the corners."""
    size = len(cell.axes)
    courses = list(_along_axes(size))
    courses += [
        replace(course, generic=False) for course in courses if symmetric and size > 1 and not any(course.offset)
    ]
    for count in sorted({2, size} if size <= 6 else {size}):
        for levels in combinations(range(size), count) if count > 1 else []:
            for sides in product((-1, 1), repeat=count) if count <= 3 else [(-1,) * count, (1,) * count]:
                courses.append(Course(_vector(size, dict(zip(levels, sides, strict=True))), _vector(size, {})))
    return courses


def bounded_at_a_wall(cell: Cell, function: PointFunction, reach: float) -> str | None:
    """Where the function stays bounded on the way to a finite bound of the cell, if it does anywhere."""
    courses = [
        replace(course, offset=tuple(offset / 8 for offset in course.offset))
        for course in _along_axes(len(cell.axes))
        if any(side and ends[side > 0] is not None for side, ends in zip(course.direction, cell.bounds, strict=True))
    ]
    for ray in far_rays(cell, function, reach, courses):
        near, middle, far = (station.values[0] for station in ray.stations)
        with working_bits(ray.bits):
            if not far - middle > (0.6 * (middle - near)).max(arb(1e-6)):
                return ray.where
    return None


def _vector(size: int, entries: dict[int, Any]) -> tuple[Any, ...]:
    return tuple(entries.get(level, 0) for level in range(size))


def _along_axes(size: int) -> Iterator[Course]:
    for level, side in product(range(size), (-1, 1)):
        yield Course(_vector(size, {level: side}), _vector(size, {}))
        for other, offset in product(range(size) if size <= 6 else [], (-1 / 8, 1 / 8)):
            if other != level:
                yield Course(_vector(size, {level: side}), _vector(size, {other: offset}))


def _follow(cell: Cell, function: PointFunction, course: Course, distance: float, shorten: bool = True) -> Ray | None:
    lead = next(level for level, side in enumerate(course.direction) if side)

    def station(share: float) -> Station | None:
        steps = enumerate(zip(course.direction, course.offset, strict=True))
        point, volume = cell.place(
            [(d * share + o) * distance + course.generic * (k != lead) * (0.3125 + k / 8) for k, (d, o) in steps]
        )
        values, grain = [volume.log(), *function(point)], arb(2) ** -int(40 + distance / 3)
        return (
            Station(point, values[0], values[1:]) if all(v.rad() < grain for v in [*values, *point.values()]) else None
        )

    most = int(16 * distance) + 128
    while distance >= 4:
        for bits in rising_bits(int(2 * distance) + 128, most):
            with working_bits(bits):
                if (last := station(1)) and (first := station(0.25)) and (middle := station(0.5)):
                    return Ray(cell, function, course, distance, bits, (first, middle, last))
        distance = distance / (4 if distance > 32 else 2) if shorten else 0
    return None
