"""The equation for the prior that removes one quantity's bias, and its solution."""

import sympy as sp
from sympy.core.function import AppliedUndef

from derive.estimators.unbiasing_prior import Unbiasing
from derive.reports.document import Document, Equations, Own
from derive.reports.family_steps import FamilySteps
from derive.reports.notation import letter_of
from derive.reports.sentences import listed, own, say


def unbiasing_document(problem: Unbiasing, title: str) -> Document:
    frame, family = problem.frame, FamilySteps(problem.geometry, problem.frame)
    taken = {letter_of(name) for name in frame.model.scope}
    name = next((name for name in ("w", "pi", "rho") if letter_of(name) not in taken), "prior")
    equation = problem.equation.lhs - problem.equation.rhs
    (function,) = {call.func for call in problem.equation.lhs.atoms(AppliedUndef) if call.name == "w"}
    equation, density = equation.replace(function, sp.Function(name, positive=True)), sp.Symbol(name)
    natural = frame.theta[0] if len(frame.theta) == 1 else say("(@)", listed(frame.theta))
    words = "For @ to have no bias of order $1/N$, the prior's density @ with respect to @ must satisfy"
    blocks: Document = [say(words, title, density, natural), Equations([(sp.S.Zero, equation)])]
    if (solution := problem.solution) is None:
        return [*blocks, say("No closed-form solution was found.")]
    blocks += [
        say("The solution is" if len(frame.theta) == 1 else "One solution is"),
        Equations([(density, solution)], frame=frame),
    ]
    volume = frame.field.expression(problem.geometry.volume(frame))
    if not volume.is_number:
        row: tuple[Own, sp.Expr] = own(r"\mathrm{prior}"), frame.field.tidy(solution * volume)
        blocks += [say("With respect to @, that is the density", family.parameters), Equations([row], frame=frame)]
    return blocks
