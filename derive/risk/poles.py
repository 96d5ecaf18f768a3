"""Where a loss blows up inside the natural domain.

The MLE of continuous data has a positive density there, so the loss alone decides which moments are infinite.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import sympy as sp

from derive.numerics.cells import Cell
from derive.numerics.domains.pieces import smooth_pieces
from derive.numerics.tails.rays import Growth, Ray, Verdict, log_size_of
from derive.precision import working_bits
from derive.risk.mle_range import MleRange, courses, ends_of
from derive.risk.tail_moments import InfiniteMoment, findings_along, growth_of, is_bounded
from derive.symbolic.field import Field
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.singularities import factors, must_be_positive, poles


class Pole(NamedTuple):
    """As it is approached from one side."""

    loss: int  # its index
    findings: list[InfiniteMoment]  # none if it is too mild to make a moment infinite
    wall: sp.Expr | None  # a factor that vanishes there
    on_edge: bool  # where one of the given margins vanishes
    cells: tuple[Cell, ...]


def may_blow_up(mle_range: MleRange, value: sp.Expr) -> bool:
    """Unless all that is singular in it is on the boundary of the natural domain, or plainly never vanishes."""
    field = Field()

    def parts(expressions: Iterable[sp.Expr]) -> set[sp.Expr]:
        return {field.expanded(factor) for each in expressions for factor, _ in field(each).factors()[1]}

    try:
        singular = parts([*poles(value), *must_be_positive(value)])
        return bool(singular) and not all(part.is_nonzero for part in singular - parts(mle_range.region.positive))
    except TooLarge:
        return True


def find_poles(
    mle_range: MleRange, losses: dict[int, sp.Expr], singular: Sequence[sp.Expr], margins: Sequence[sp.Expr]
) -> Iterator[Pole]:
    """Of the losses by their index, where the margins are positive. Raises InvalidInput if it cannot place them."""
    region, field = mle_range.region.narrowed(margins), Field(mle_range.region.positive)
    cells = tuple(cell for cell, _ in smooth_pieces(region, field, singular))
    together = sp.Tuple(*singular)
    walls = factors(field, [*poles(together), *must_be_positive(together)])
    inside = [*mle_range.frame.theta, *(1 / margin for margin in mle_range.region.positive)]
    for cell in cells:
        for course in courses(cell):
            if None in ends_of(cell, course):
                continue
            ray = Ray(cell, course, [*losses.values()])
            if growth_of(ray, log_size_of(inside)) is Growth.RISES:
                continue
            for index, loss in losses.items():
                if not is_bounded(ray, [loss]):
                    wall = next((wall for wall in walls if _vanishes(ray, wall)), None)
                    edge = any(_vanishes(ray, margin) for margin in margins)
                    yield Pole(index, by_volume(mle_range, ray, index, loss), wall, edge, cells)


def by_volume(mle_range: MleRange, ray: Ray, index: int, loss: sp.Expr) -> list[InfiniteMoment]:
    """Against a density that is level."""

    def moment(ray: Ray, power: int) -> Verdict:
        return ray.judging(log_size_of([loss])).growth([sp.Integer(power)], True)

    return findings_along(ray, index, loss, moment, mle_range.where(ray))


def _vanishes(ray: Ray, factor: sp.Expr) -> bool:
    return growth_of(ray, sp.log(factor**2, evaluate=False)) is Growth.FALLS


def means_around(mle_range: MleRange, cells: Sequence[Cell]) -> Iterator[tuple[sp.Expr, ...]]:
    """Likelihood whose MLEs lie on every side of the pole, from the middle of each cell outwards."""
    for y in (0.1, 2.1, -2.1, 5.1, -5.1):
        for cell in cells:
            with working_bits(128):
                point = mle_range.region.place(cell, [y] * len(cell.axes))
            if mean := mle_range.mean_at(mle_range.symbols, point):
                yield mean
