"""What estimators share that solve η − a(θ)/N = x̄: their equation, and its solution in closed form."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sympy as sp

from derive.errors import as_typed
from derive.evaluation.on_balls import ball
from derive.geometry.frame import Frame
from derive.geometry.geometry import Geometry
from derive.geometry.inverse import Witness, solve_system
from derive.inference.closed_form import ClosedForm, inside
from derive.models.likelihood import Likelihood
from derive.numerics.domains.region import SAMPLE_BITS, Region, trial_values
from derive.precision import working_bits
from derive.symbolic.field import Field
from derive.symbolic.functions import facts_of
from derive.symbolic.named_function import is_special
from derive.symbolic.rational_functions import Ratio
from derive.symbolic.shared_parts import parts, substitute, symbols_in
from derive.symbolic.singularities import factors, has_branches, must_be_positive
from derive.symbolic.symbols import N


def adjusted_sides(frame: Frame, adjustment: Sequence[Ratio]) -> tuple[sp.Expr, ...]:
    """η − a/N."""
    write = frame.field.expression
    return tuple(write(eta) - write(a) / N for eta, a in zip(frame.eta, adjustment, strict=True))


class Root(NamedTuple):
    form: ClosedForm
    solution: list[sp.Expr]  # in the mean of the statistic
    always: bool  # it is a root for all data, and not only on the branch where it was chosen


def _has_no_inverse(side: sp.Expr, unknowns: Sequence[sp.Symbol]) -> bool:
    calls = (part for part in parts(side) if is_special(part) and not facts_of(part).inverse)
    return any(symbols_in(call) >= set(unknowns) for call in calls)


def root_in_closed_form(
    likelihood: Likelihood, region: Region, working: Frame, sides: Sequence[sp.Expr], frame: Frame
) -> Root | None:
    """On the branch that a large sample takes. It is solved for `working`, and written in the MLE's `frame`."""
    if all(_has_no_inverse(side, working.symbols) for side in sides):
        return None
    geometry, summaries, constants, witness = likelihood.geometry, likelihood.mean, trial_values(region.constants), []
    with working_bits(SAMPLE_BITS):
        for k, point in enumerate(geometry.samples[:6]):
            n = sp.Integer(10**6 + 997 * k)
            in_theta = substitute(sides, {**working.coordinates.meaning, N: n})
            known = region.function([*working.coordinates.values, *in_theta])(*point)
            witness.append([*known, ball(n), *map(ball, constants.values())])
    equations = [side - x for side, x in zip(sides, summaries, strict=True)]
    symbols = [*working.symbols, *summaries, N, *constants]
    if not (solution := solve_system(equations, working.symbols, Witness(symbols, witness))):
        return None
    values = tuple(substitute(solution, dict(zip(summaries, map(frame.field.expression, frame.eta), strict=True))))
    margins = (*inside(geometry, working.coordinates, region, values), *must_be_positive(sp.Tuple(*values)))
    always = len(equations) == 1 and not has_branches(*equations)  # no step of the solver could add a root
    if not always:
        field = Field(inside(geometry, working.coordinates, region, tuple(solution)))
        always = not any(map(field, substitute(equations, dict(zip(working.symbols, solution, strict=True)))))
    return Root(ClosedForm(working.coordinates, values, margins, frame), solution, always)


def continued(likelihood: Likelihood, region: Region, working: Frame, root: Root) -> tuple[sp.Expr, ...] | None:
    """Margins under which the root that tends to the MLE meets no other on the way down to N.

    It was chosen at a few MLEs. It is the same branch at all of them if no radicand's leading term in N can vanish.
    """
    mean = dict(zip(likelihood.mean, map(working.field.expression, working.eta), strict=True))
    field, found = likelihood.geometry.field_in(working.coordinates), list[sp.Expr]()
    radicands = [field(need) for need in must_be_positive(sp.Tuple(*substitute(root.solution, mean)))]
    for wall in (field.expanded(factor) for radicand in radicands for factor, _ in radicand.factors()[1]):
        if not wall.is_polynomial(N):
            return None
        leading = sp.LC(wall, N) if wall.has(N) else wall
        if not all(region.sign(*working.in_theta([part])) for part in factors(field, [leading])):
            return None
        found += from_n_on(wall * region.sign(*working.in_theta([leading]))) if wall.has(N) else []
    return tuple(map(root.form.frame.express, working.in_theta(found)))


def from_n_on(polynomial: sp.Expr) -> Iterator[sp.Expr]:
    """With these positive at some N, the polynomial is positive for every larger one (Budan and Fourier)."""
    while polynomial != 0:
        yield polynomial
        polynomial = polynomial.diff(N) if polynomial.has(N) else sp.S.Zero


def no_formula_advice() -> str:
    return as_typed(
        "equation() shows the equation, and evaluate() and compile() give numbers.",
        "derive formula shows the equation, and derive exact gives numbers.",
    )


def working_frames(geometry: Geometry) -> list[Frame]:
    """Those in which the equation may have a solution in closed form."""
    return list(dict.fromkeys([geometry.best_frame("standard"), geometry.best_frame("eta", "standard")]))
