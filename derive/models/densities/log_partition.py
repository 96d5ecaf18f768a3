"""ψ from a statistic, a carrier and a support: in closed form where one is found and checks out, else as cumulants."""

from collections.abc import Iterator, Sequence
from typing import Any

import sympy as sp

from derive.declaration.measures import log_partition, measure_of, whole_trial, with_values
from derive.declaration.model import read_constants
from derive.declaration.observation import Observation, read_observation
from derive.errors import InvalidInput
from derive.evaluation.balls import Vector
from derive.evaluation.on_balls import across_holes
from derive.models.densities.normalisation import on_each_branch
from derive.numerics.domains.decomposition import decompose
from derive.numerics.domains.region import Region, trial_values
from derive.numerics.integrate.closed_form import Marginal, integrate_all
from derive.numerics.sums.runs import gaps_of
from derive.precision import working_bits
from derive.symbolic.arguments import parse_names
from derive.symbolic.bounded_calls import bounded_call
from derive.symbolic.cumulant_function import Cumulant, Measure
from derive.symbolic.field import Field
from derive.symbolic.shared_parts import Differentiator, inner, parts, symbols_in
from derive.symbolic.singularities import branch_changes, kinks, singularities
from derive.symbolic.symbols import real

_UNUSABLE = (sp.Sum, sp.Integral, sp.meijerg, sp.hyper, sp.Piecewise, sp.I, sp.exp_polar, sp.nan, sp.zoo, sp.oo)
_MOST_TERMS = 13  # a finite sum written out at greater length is no closed form


def derived_psi(
    theta: Any, constants: Any, x: Any, statistic: Any, carrier: Any, support: Any
) -> tuple[sp.Expr, Any, Any]:
    """The arguments psi, theta and natural_domain, for a family that was declared without the first."""
    known = read_constants(constants)
    if statistic is None or (observation := read_observation(x, statistic, carrier, support, known)) is None:
        raise InvalidInput("a family needs psi and theta, or else its statistic, carrier and support")
    size = len(observation.statistic)
    theta = theta if theta is not None else "t" if size == 1 else [f"t_{k + 1}" for k in range(size)]
    if len(names := parse_names(theta, "theta")) != size:
        raise InvalidInput(f"statistic has {size} components, but theta has {len(names)}")
    psi, margins = _find_psi(
        observation, list(map(real, names)), [value for value in known.values() if value.is_Symbol]
    )
    return psi, theta, None if margins is None else [margin > 0 for margin in margins]


def _find_psi(
    observation: Observation, theta: Sequence[sp.Symbol], constants: Sequence[sp.Symbol]
) -> tuple[sp.Expr, list[sp.Expr] | None]:
    """ψ, and what is positive on its natural domain, if that is known."""
    trial = whole_trial(constants)
    measure = measure_of(observation, trial)
    numeric = log_partition(with_values(measure, trial), theta)
    region = Region(tuple(theta), tuple(numeric.margins()), tuple(theta))
    if not region.cells:
        raise InvalidInput("the sum or integral of carrier·exp(θ·statistic) diverges for every θ")
    for candidate in _candidates(measure, observation.carrier, theta, region):
        # Only one value of a symbolic constant is tried, so the formula must have no corner in it.
        corners = [wall for wall in kinks(candidate) if symbols_in(wall) & set(constants)]
        if not candidate.has(*_UNUSABLE) and not corners and _agrees(candidate.xreplace(trial), numeric, region):
            return candidate, None if constants else list(region.positive)
    return log_partition(measure, theta), list(region.positive)


def _agrees(candidate: sp.Expr, numeric: Cumulant, region: Region) -> bool:
    """On every branch of it, since sympy's integrals can silently assume a sign."""
    try:
        for axis in region.theta:
            Differentiator()(candidate, axis)
        closed, summed = across_holes(region.function([candidate])), region.function([numeric])
        needed = on_each_branch(region, [*singularities(candidate), *branch_changes(candidate, region.theta)])
    except InvalidInput:
        return False

    def agrees(point: Vector) -> bool | None:
        with working_bits(96):
            (expected,) = summed(*point)
        with working_bits(1024):
            sharp = expected.rad() < 1e-15 * (1 + abs(expected))
            return bool(abs(closed(*point)[0] - expected) < 1e-12 * (1 + abs(expected))) if sharp else None

    compared = 0
    for verdict in map(agrees, region.samples(12 * len(region.theta), 2.5)):
        if verdict is False:
            return False
        compared += bool(verdict)
    return compared >= 6 and all(map(agrees, needed))


def _candidates(measure: Measure, carrier: sp.Expr, theta: Sequence[sp.Symbol], region: Region) -> Iterator[sp.Expr]:
    field, x = Field(region.positive), measure.x
    exponent = inner(theta, measure.statistic)
    if not measure.discrete:
        cells = decompose(
            [x], gaps_of(x, (measure.low, measure.high)), (), trial_values(sorted(symbols_in(carrier) - {x}, key=str))
        )
        smooth = not list(kinks(exponent + carrier))
        if smooth and (done := integrate_all(Marginal(cells[0], exponent + measure.log_carrier, ()), ())):
            yield field.tidy(done.log_density)
    signed = {t: sign * sp.Dummy(t.name, positive=True) for t in theta if (sign := field.sign(t))}
    back = {value * field.sign(t): t * field.sign(t) for t, value in signed.items()}
    total = bounded_call(lambda: _by_sympy(measure, carrier, exponent.xreplace(signed)))
    for branch in (
        [] if total is None else [value for value, _ in total.args] if isinstance(total, sp.Piecewise) else [total]
    ):
        if not branch.has(*_UNUSABLE) and all(len(part.args) <= _MOST_TERMS for part in parts(branch)):
            if branch.has(sp.sinh) and branch.has(sp.cosh):  # cosh - sinh would cancel
                branch = branch.rewrite([sp.sinh, sp.cosh], sp.exp)
            yield field.tidy(sp.log(branch.xreplace(back), evaluate=False))


def _by_sympy(measure: Measure, carrier: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    low, high = -sp.oo if measure.low is None else measure.low, sp.oo if measure.high is None else measure.high
    x = sp.Dummy("x", integer=measure.discrete or None, real=True, nonnegative=bool(low.is_nonnegative) or None)
    term = sp.Mul(carrier, *map(_as_power, sp.Add.make_args(exponent))).xreplace({measure.x: x})
    if not measure.discrete:
        return sp.piecewise_fold(sp.integrate(term, (x, low, high)))
    odds = {part: sp.Dummy(positive=True) for part in term.atoms(sp.exp) if not (part.exp / x).has(x)}
    total = sp.summation(term.xreplace({part: base**x for part, base in odds.items()}), (x, low, high))
    return sp.piecewise_fold(sp.hyperexpand(total)).xreplace(
        {base: sp.exp(part.exp / x) for part, base in odds.items()}
    )


def _as_power(term: sp.Expr) -> sp.Expr:
    """exp(t·log x) as x**t, which sympy's tables know."""
    logs = [factor for factor in sp.Mul.make_args(term) if isinstance(factor, sp.log)]
    return logs[0].args[0] ** (term / logs[0]) if len(logs) == 1 else sp.exp(term)
