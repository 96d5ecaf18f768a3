"""Which functions stand for an estimator in generated code."""

from collections.abc import Sequence
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from derive import limits
from derive.codegen.guards import GuardedFormula
from derive.codegen.membership import Membership
from derive.codegen.source import Routine
from derive.declaration.model import Coordinates, GivenDensity
from derive.errors import DoesNotExist, InvalidInput, NoClosedForm, PrecisionNotReached, as_typed
from derive.estimators.rule import Rule
from derive.expansions.series import truncated
from derive.geometry.frame import Frame
from derive.geometry.geometry import Geometry
from derive.models.likelihood import Likelihood
from derive.numerics.domains.region import as_inequality
from derive.public_calls import public
from derive.symbolic.arguments import whole_number
from derive.symbolic.averages import Expectation
from derive.symbolic.cumulant_function import Cumulant
from derive.symbolic.shared_parts import Differentiator, parts, substitute
from derive.symbolic.symbols import N, real


@public
def routines(rule: Rule, coords: Any, order: int | None) -> list[Routine]:
    """The exact formula if there is one, and the series if there is none or an order is asked for."""
    geometry = rule.geometry
    order = None if order is None else whole_number(order, "order", 0, limits.ORDER)
    if not rule.shifts_mle:
        return [_score(rule.likelihood) if geometry.model.form else _maximum_likelihood(geometry, coords)]
    frame, title = geometry.best_frame(coords, "standard"), f"{geometry.model.name}: {rule.full_title}."
    target, given = geometry.coordinates(coords), "n observations and the MLE's values"
    found = []
    try:
        form = public(rule.closed_form)(target, frame)
    except (NoClosedForm, DoesNotExist, PrecisionNotReached):
        pass
    else:
        stated = " and ".join(str(as_inequality(margin)) for margin in form.margins)
        condition = f" NaN unless {stated if len(stated) < 80 else 'the estimate exists'}." * bool(stated)
        notes = [title, f"Exact, from {given}.{condition}"]
        margins = [*form.margins]
        if rule.is_posterior_mean:  # the posterior is improper where the formula stays on the boundary
            own = form if target == frame.coordinates else rule.closed_form(frame.coordinates, frame)
            margins += [margin for margin, closed in _membership(geometry, frame, own.values).items() if closed]
        found.append(_routine(rule.kind, notes, [N], geometry, frame, target, form.values, margins))
    if order is not None or not found:
        order = 1 if order is None else order
        values = truncated(rule.expand(frame, "estimate", target.values, order))
        notes = [title, f"Approximate: the series to order 1/n^{order}, from {given}.", *rule.caveats()]
        margins = [*_membership(geometry, frame, values)] if order and target == frame.coordinates else []
        notes += ["NaN where the series gives no member of the family."] * bool(margins)
        found.append(_routine(f"{rule.kind}_series", notes, [N], geometry, frame, target, values, margins))
    return found


def _membership(geometry: Geometry, frame: Frame, values: Sequence[sp.Expr]) -> dict[sp.Expr, bool]:
    """The margins of `Membership`, at these values of the frame's coordinates."""
    margins = Membership(geometry, frame).margins()
    return dict(zip(substitute(margins, dict(zip(frame.symbols, values, strict=True))), margins.values(), strict=True))


def _maximum_likelihood(geometry: Geometry, coords: Any) -> Routine:
    name = geometry.model.name
    eta, target = geometry.eta_coordinates, geometry.coordinates(coords)
    if (frame := geometry.find_frame(eta)) is not None:
        notes = [f"{name}: maximum likelihood, from the mean of the statistic."]
        return _routine("mle", notes, [], geometry, frame, target, geometry.between(eta, target))
    frame = geometry.best_frame(target, "standard")
    notes = [f"{name}: the MLE has no closed form. It is where this function equals the mean of the statistic."]
    return _routine("expected_statistic", notes, [], geometry, frame, eta, list(map(frame.field.expression, frame.eta)))


def _score(likelihood: Likelihood) -> Routine:
    """Of one observation, or in a curved family of the statistic's mean."""
    geometry, model = likelihood.geometry, likelihood.model
    if likelihood.has_mean:
        given = [real(f"mean_{k + 1}") for k in range(len(likelihood.mean))]
        log, notes = likelihood.log(sp.S.One, given), "It is a zero of this score at the mean of the statistic."
    else:
        assert model.observation is not None
        given, (log,), notes = (
            list(model.observation.x),
            likelihood.terms,
            "It is a zero of this score's sum over the data.",
        )
    slopes = [Differentiator()(log, axis) for axis in model.theta]
    names = tuple(real(f"score_{axis.name}") for axis in model.theta)
    support = model.form.margins if isinstance(model.form, GivenDensity) else ()
    formula = GuardedFormula(
        [*given, *model.theta], Membership(geometry, geometry.native).margins(), support, slopes, [None] * len(slopes)
    )
    return Routine("score", [f"{model.name}: the MLE has no closed form. {notes}"], names, formula)


def _routine(
    name: str,
    notes: Sequence[str],
    first: Sequence[sp.Symbol],
    geometry: Geometry,
    frame: Frame,
    target: Coordinates,
    values: Sequence[sp.Expr],
    margins: Sequence[sp.Expr] = (),
) -> Routine:
    """A function of the `first` arguments and then of the frame's coordinates."""
    nodes = list(parts(*values, *margins))
    if any(isinstance(node, Cumulant | Expectation | sp.Sum | sp.Integral) for node in nodes):
        raise NoClosedForm(
            "the formula holds a sum or an integral with no closed form, so there is no code for it",
            advice=f"Use {as_typed('compile() or evaluate()', 'derive exact')} for numbers.",
        )
    if unknown := [node for node in nodes if isinstance(node, AppliedUndef | sp.Derivative)]:
        raise InvalidInput(f"{unknown[0]} is not specified, so there is no code for it")
    membership = Membership(geometry, frame)
    variances = list(map(membership.variance, target.values))
    formula = GuardedFormula([*first, *frame.symbols], membership.margins(), margins, values, variances)
    return Routine(name, notes, target.symbols, formula)
