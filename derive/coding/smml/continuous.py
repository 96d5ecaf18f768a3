"""The book for a continuous statistic: search, audit by a second rule, and say what was found."""

from dataclasses import replace

import numpy as np
import sympy as sp

from derive.budget import Budget
from derive.coding.smml.assertions import DOUBLE_DIGITS, reported
from derive.coding.smml.cut_points import Cuts
from derive.coding.smml.descent import State
from derive.coding.smml.entropy import TOTALS, Entropies, completed, constants_of
from derive.coding.smml.partition import Sites
from derive.coding.smml.problem import Problem
from derive.coding.smml.record import Record, stored
from derive.coding.smml.search import MAX_REGIONS, RESIDUAL, WORK, BookSearch
from derive.coding.smml.second_order import FLAT
from derive.errors import InvalidInput, PrecisionNotReached, option
from derive.evaluation.on_arrays import Array, on_rows
from derive.laws.summed_statistic import SumDensity

_MAX_NOT_GAUSSIAN = {1: MAX_REGIONS, 2: 150, 3: 16}  # regions, by dimension


def solve_continuous(
    problem: Problem,
    law: SumDensity,
    regions: int | None,
    digits: int | None,
    starts: int | None,
    seed: int,
    tolerance: float | None,
) -> Record:
    """With a tolerance, by the paper's iteration."""
    if regions and regions > MAX_REGIONS:
        raise InvalidInput(f"regions has a limit of {MAX_REGIONS} for a continuous statistic")
    if digits and digits > DOUBLE_DIGITS and (problem.size > 1 or tolerance):
        raise PrecisionNotReached("beyond one dimension, and by the fixed-point method, books have double precision")
    work, advice = WORK * max(1, (starts or 1) / 10), "truncate the prior to a box, or take a conjugate one"
    budget = Budget(
        work, PrecisionNotReached(f"the limit on work was reached while integrating the marginal; {advice}")
    )
    search, steps = BookSearch(problem, law, seed, budget), None
    if not search.integrator.exact and (regions or 0) > (most := _MAX_NOT_GAUSSIAN[problem.size]):
        raise InvalidInput(
            f"regions has a limit of {most} in {problem.size} dimensions, unless the marginal is Gaussian"
        )
    if not search.integrator.exact and problem.size == 3 and not regions:
        raise InvalidInput(f"in 3 dimensions only a Gaussian marginal can do without {option('regions')}; give it")
    constants = constants_of(search.marginal, search.starts.covariance)
    advice = (
        "raise tolerance"
        if tolerance
        else "ask for fewer regions or starts"
        if regions
        else f"give {option('regions')}"
    )
    with budget.stopping_at(work, PrecisionNotReached(f"the limit on work was reached while searching; {advice}")):
        if regions and tolerance:
            state, steps = search.fine.fixed_point(search.starts.start(regions, seed), tolerance)
        else:
            state = search.best(regions, starts) if regions else search.unlimited(starts)
    try:
        state = _audited(search, state.sites, converged=steps is None)
    except PrecisionNotReached:
        if steps is not None or search.integrator.exact:
            raise
        state = _audited(search, search.tightened(state).sites, converged=True)
    record = replace(_record(problem, search, state, constants), steps=steps, notes=search.notes)
    if regions == 1:  # there is only one partition
        record = replace(record, optimality="global")
    if steps is not None:
        record = replace(record, method="fixed-point")
    elif digits and problem.size == 1:
        return _refined(record, Cuts(search.marginal, _cuts(state).tolist()), digits)
    if digits and record.digits < digits:
        raise PrecisionNotReached(
            f"only {record.digits} of the {digits} digits asked for can be vouched for", record.digits
        )
    return record


def _audited(search: BookSearch, sites: Sites, converged: bool) -> State:
    """The same book by a rule that shares no node with the first."""
    state = search.audit.state(sites[np.argsort(sites.theta[:, 0] if search.dual.size == 1 else -sites.log_q)])
    mass, shift, _ = state.integrals
    centres = state.sites.centre + shift
    scale = mass @ (np.abs(centres) + np.sqrt(np.einsum("kii->ki", state.sites.covariance)))
    defect = max(abs(mass.sum() - 1), (np.abs(mass @ centres - search.marginal.mean) / scale).max())
    if not defect < TOTALS:
        raise PrecisionNotReached(f"the cells miss the marginal's mass or mean by {defect:.1e}, in double precision", 0)
    if len(state.sites) < len(sites) or (converged and not state.worst <= RESIDUAL):
        raise PrecisionNotReached(
            f"equations (5) and (6) hold only to {state.worst:.1e} in double precision; "
            "if the data lie far from zero, centre them",
            0,
        )
    if not search.marginal.table_error(centres) < 10 * RESIDUAL:
        raise PrecisionNotReached(
            "the marginal's quadrature is not accurate enough in every cell; ask for fewer regions",
            0,
        )
    _require_accurate_members(search.marginal.problem, state)
    return state


def _require_accurate_members(problem: Problem, state: State) -> None:
    """ψ and η as written can cancel in double precision, and both rules would then share the mistake."""
    sites = state.sites
    exact = problem.n * problem.dual.exact_jet(sites.theta)[:, : 1 + problem.size]
    slips = np.column_stack([sites.log_q - sites.offset, sites.centre]) - exact
    worst = max(np.abs(slips[:, 0]).max(), np.abs(state.whitening @ slips[:, 1:, None]).max())
    if not worst <= RESIDUAL:
        raise PrecisionNotReached(f"psi loses too many digits in double precision at an assertion: {worst:.1e}", 0)


def _cuts(state: State) -> Array:
    return -np.diff(state.sites.offset) / np.diff(state.sites.theta[:, 0])


def _ends(law: SumDensity, n: int) -> list[sp.Expr]:
    (axis,) = law.axes
    ends = [axis.edge, axis.edge + axis.side * (axis.width or sp.oo)][:: axis.side] if axis.side else [-sp.oo, sp.oo]
    return [end / n for end in ends]


def _support(law: SumDensity, n: int) -> tuple[str, ...]:
    means = {axis.total: n * sp.Symbol(f"m{axis.index + 1}", real=True) for axis in law.axes}
    gaps = [(axis.side * (axis.total - axis.edge), axis.width) for axis in law.axes if axis.side]
    margins = [gap for gap, _ in gaps] + [width - gap for gap, width in gaps if width is not None]
    return tuple(str(sp.expand(margin.xreplace(means) / n)) for margin in margins)


def _record(problem: Problem, search: BookSearch, state: State, constants: Entropies) -> Record:
    (constant, entropy, error, _), cut_off = completed(constants, search.starts, state.sites)
    sites, n, marginal, geometry = state.sites, problem.n, search.marginal, problem.geometry
    curvature = search.curvature(state)
    rounding = 4e-16 * state.magnitude + abs(state.integrals.mass.sum() - 1)
    # How far the solution may be, in standard errors: a few times the next Newton step, and what rounding hides.
    doubt = 1.0
    if curvature.least > FLAT:
        doubt = (
            4 * curvature.correction
            + state.worst
            + rounding
            + (2e-16 + cut_off + search.marginal.table_error(sites.centre)) / curvature.least
        )
    if state.worst > 1e-6 or (curvature.least > FLAT and doubt > 1e-3):
        optimality = "unconverged"
    else:
        optimality = "local" if curvature.least > FLAT else "saddle" if curvature.least < -FLAT else "stationary"
    function = on_rows(geometry.theta, [*geometry.theta, *geometry.eta, *geometry.model.standard.values])
    values = function(sites.theta)
    slopes = (function(sites.theta[:, None] + 1e-5 * state.whitening) - values[:, None]) / 1e-5
    errors = doubt * np.linalg.norm(slopes, axis=1)
    length = state.length + constant
    error += 4 * rounding * state.magnitude**0.5 + (
        0 if search.integrator.exact else 1e-12 * (1 + abs(constant) + abs(entropy))
    )
    record = Record(
        method="newton",
        marginal=marginal.route,
        optimality=optimality,
        digits=int(np.clip(-np.log10(doubt), 0, DOUBLE_DIGITS)),
        support=_support(marginal.law, n),
        q=np.exp(sites.log_q),
        theta=sites.theta,
        eta=sites.centre / n,
        standard=values[:, 2 * problem.size :],
        resolution=errors[:, 2 * problem.size :] * (doubt < 1e-3),
        length=length,
        excess=length - entropy,
        length_error=error,
        excess_error=error,
        residuals=np.column_stack(
            [np.abs(np.expm1(state.residuals[:, 0])), np.abs(state.residuals[:, 1:]).max(axis=1)]
        ),
        offsets=sites.offset,
        curvature=curvature.least,
    )
    if (covariance := search.starts.covariance) is not None:
        return replace(record, gaussian=np.vstack([marginal.mean / n, covariance / n**2]))
    if problem.size > 1:
        return record
    low, high = map(float, _ends(marginal.law, n))
    points, share = search.starts.points[:, 0], np.cumsum(search.starts.mass)
    first, last = np.interp([1e-4, 1 - 1e-4], share, np.arange(len(points))).astype(int)
    points = points[first : last + 1 : 1 + (last - first) // 300, None]
    outline = np.array([points[:, 0] / n, n * np.exp(marginal.log_at(points))])
    return replace(record, cuts=np.array([low, *_cuts(state) / n, high]), outline=outline)


def _refined(record: Record, cuts: Cuts, digits: int) -> Record:
    cuts.require_feasible(digits)
    fields = reported(cuts, cuts.problem.n, digits)
    low, high = (str(end.evalf(digits + 10)).replace("oo", "inf") for end in _ends(cuts.law, cuts.problem.n))
    fields["cuts"] = stored([low, *fields.get("cuts", []), high], digits)
    if "excess" not in fields:
        fields["excess"] = stored(record.excess, digits).item()
        fields["notes"] = (*record.notes, "The marginal has no closed form, so the excess alone has double precision.")
    residuals = 0 * record.residuals  # q and θ now come from the cells, by (5) and (6) themselves
    return replace(record, method="newton on the cuts", resolution=None, residuals=residuals, **fields)
