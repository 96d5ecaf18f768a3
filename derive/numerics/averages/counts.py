"""The order in which the terms of a count are added."""

from collections.abc import Iterator, Sequence
from itertools import count

from flint import arb

from derive.evaluation.on_balls import lambdify
from derive.symbolic.averages import Law


def ends_at(law: Law, point: Sequence[arb]) -> list[int | None]:
    assert law.counts is not None
    return [None if end is None else round(float(lambdify(law.arguments, [end])(*point)[0])) for end in law.counts]


def whole_numbers(low: int | None, high: int | None) -> Iterator[int]:
    """From a finite end, or else outwards from 0."""
    if low is not None:
        return count(low) if high is None else iter(range(low, high + 1))
    return count(high, -1) if high is not None else ((k + 1) // 2 * (-1) ** k for k in count())
