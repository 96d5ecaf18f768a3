"""What a reader must know of an estimate that is as its definition says, and yet not what its name suggests."""

from collections.abc import Iterator

import sympy as sp

from derive.declaration.model import Model
from derive.errors import DoesNotExist
from derive.evaluation.balls import ZERO, dot
from derive.inference.solution import AtMean, Solution
from derive.numerics.domains.region import as_inequality
from derive.symbolic.printing import mathematics
from derive.symbolic.shared_parts import parts


def outside_domain(solution: Solution, digits: int) -> str | None:
    """The MLE and its correction are defined on the natural domain, whatever the restriction."""
    geometry = solution.geometry
    for margin in geometry.model.restrictions:
        try:
            (value,) = solution.values([margin], digits + 1.5)
        except DoesNotExist:  # on the boundary, where the margin has no limit
            value = ZERO
        if not value > 0:
            needed = as_inequality(geometry.best_frame("standard").express(margin))
            place = "outside" if value < 0 or value.is_nan() else "on the edge of"
            return f"The estimate lies {place} the declared domain, which needs {mathematics(needed)}."
    return None


def reversed_directions(solution: Solution, digits: int) -> Iterator[str]:
    """For a correction, which moves the MLE along a line."""
    model, mle = solution.geometry.model, AtMean(solution.sample, "")
    names = {value: symbol for symbol, value in model.standard.meaning.items()}
    for square, vector in _vectors(model).items() if solution.sample.interior else ():
        if dot(solution.values(vector, digits), mle.values(vector, digits)) < 0:
            length = names.get(sp.sqrt(square), sp.sqrt(square))
            yield (
                f"N is too small for the correction: it passes through {mathematics(length)} = 0, and reverses "
                "the direction."
            )


def _vectors(model: Model) -> dict[sp.Expr, list[sp.Expr]]:
    """Those whose angle or length the family speaks of, by the square of the length."""
    found = {}
    for part in parts(model.psi, *model.standard.values):
        if isinstance(part, sp.atan2):
            found[part.args[0] ** 2 + part.args[1] ** 2] = list(part.args)
        elif part.is_Pow and part.base.is_Add and not part.exp.is_integer:
            terms = [term.as_coeff_Mul() for term in part.base.args]
            if all(weight > 0 and power.is_Pow and power.exp == 2 for weight, power in terms):
                found[part.base] = [sp.sqrt(weight) * power.base for weight, power in terms]
    return found
