"""Where the marginal may have a peak. It is a mixture of members, so it has none but theirs under the prior's peaks."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np
from flint import arb

from derive.coding.smml.problem import Problem
from derive.evaluation.balls import to_rational
from derive.evaluation.on_arrays import Array, on_rows
from derive.failures import Diverges, Unresolved
from derive.laws.summed_statistic import SumDensity
from derive.numerics.cells import Cell
from derive.numerics.domains.features import find_features
from derive.numerics.integrate.integrand import Integrand, Request
from derive.numerics.integrate.line import Line, outer_lines

_DIGITS = 76  # peaks so far below the highest still show in the lightest cells


def landmarks(problem: Problem, law: SumDensity) -> tuple[Array, Array]:
    """Sums, and their widths along each axis given the earlier ones, both in the order of the law's axes."""
    order, found = [axis.index for axis in law.axes], []
    for part in problem.prior_parts:
        for peak in _peaks(part, problem.reach):
            theta, spread = peak[[part.cell.axes.index(t) for t in problem.geometry.theta]].T
            _, (mean,), (covariance,) = problem.dual.jet(theta[None])
            with suppress(np.linalg.LinAlgError):  # a member that double precision cannot tell from the boundary
                widened = covariance + covariance * spread**2 @ covariance
                found.append([mean[order], np.linalg.cholesky(widened[np.ix_(order, order)]).diagonal()])
            found += [] if law.unimodal else _of_member(law, theta.item(), problem.reach)
    table = np.array(found).reshape(-1, 2, problem.size)
    totals, widths = table[np.isfinite(table).all(axis=(1, 2))].transpose(1, 0, 2)
    return totals, widths


def between_peaks(part: Integrand, reach: float) -> list[Cell]:
    """A term of a prior on a line, cut where a rule could step over a spike or a second peak."""
    lines = []
    with suppress(Diverges, Unresolved):
        lines = outer_lines(part, Request((), _DIGITS, reach))
    (low, high), cuts = part.cell.bounds[0], [to_rational(line.ends.low) for line in lines if line.ends.low is not None]
    return [replace(part.cell, bounds=(ends,)) for ends in pairwise([low, *cuts, high])]


def _of_member(law: SumDensity, theta: float, reach: float) -> list[list[Array]]:
    (axis,), (total,) = law.axes, law.totals
    cell = Cell(law.gaps, (axis.gap_range,), ())
    log_density = law.log_carrier + to_rational(arb(theta)) * total
    member = Integrand(cell, (), log_density, (), find_features(law.log_carrier, law.gaps), uneven_density=True)
    return [[on_rows(law.gaps, [total])(peak[:, 0]), peak[:, 1]] for peak in _peaks(member, reach)]


def _peaks(integrand: Integrand, reach: float) -> Iterator[Array]:
    """As the tuned integrator finds them: for each axis, the place and the width."""

    def follow(lines: list[Line], outer: list[tuple[float, float]]) -> Iterator[Array]:
        for line in lines:
            point, slope = line.place(line.peak.centre)
            path = [*outer, (float(point), float(slope * line.peak.width))]
            yield from [np.array(path)] if line.innermost else follow(line.inner(line.peak.centre)[0], path)

    with suppress(Diverges, Unresolved):  # the audit of the marginal's mass and moments remains
        yield from follow(outer_lines(integrand, Request((), _DIGITS, reach)), [])
