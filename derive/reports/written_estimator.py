"""An estimator's series and exact formula as they are shown, with what makes either of them redundant."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import sympy as sp

from derive.certainty import Certainty
from derive.declaration.model import Coordinates
from derive.errors import DeriveError, DoesNotExist, NoClosedForm, PrecisionNotReached
from derive.estimators.rule import Rule
from derive.expansions.series import Terms, truncated
from derive.geometry.frame import Frame
from derive.geometry.symmetry import exchangeable, proved_equal
from derive.inference.assumptions import Assumption
from derive.inference.closed_form import ClosedForm, inside
from derive.inference.conditions import reduce_conditions, threshold_in
from derive.numerics.domains.region import as_condition, as_inequality
from derive.public_calls import public
from derive.reports.document import Document, Equations, Marked, Sentence
from derive.reports.sentences import in_words, listed, say
from derive.reports.short_forms import length
from derive.symbolic.rational_functions import DivisionByZero, TooLarge
from derive.symbolic.shared_parts import holds, parts, substitute, symbols_in, tree_size
from derive.symbolic.symbols import N

_PLAIN = 10  # the length up to which a condition is clearer than its meaning in words
_COMPARED = 100_000  # leaves; longer formulas are graphs of shared parts, which cannot be multiplied out
CHECKED = "That this is the estimator was checked numerically, not proved."


@dataclass(frozen=True)
class Exact:
    values: tuple[sp.Expr, ...]
    condition: sp.Basic  # all of it
    plain: sp.Basic  # the part that is shown as it is
    provided: Sentence | None  # the rest, by its meaning
    certainty: Certainty


def symmetry_of(rule: Rule, frame: Frame) -> tuple[sp.Symbol, ...]:
    scalars = [rule.prior.given, rule.prior.tilt] if rule.prior else []
    return exchangeable(frame, scalars, [own.values] if (own := rule.own_coordinates) else [])


def series_block(
    rule: Rule, frame: Frame, quantity: str, names: Sequence[sp.Expr], terms: Terms, tag: str = ""
) -> Equations:
    rows = [(Marked(name, quantity, tag), tuple(column)) for name, *column in zip(names, *terms, strict=True)]
    hats = () if quantity in ("bias", "mse") else frame.symbols
    return Equations(rows, hats, frame=frame, exchangeable=symmetry_of(rule, frame))


class WrittenEstimator:
    def __init__(self, rule: Rule, target: Coordinates, frame: Frame, order: int = 1) -> None:
        self.rule, self.geometry, self.target, self.order = rule, rule.geometry, target, order
        self.frame = rule.geometry.named(frame)

    @cached_property
    def terms(self) -> Terms:
        return self.rule.expand(self.frame, "estimate", self.target.values, self.order)

    @cached_property
    def checks(self) -> Sequence[Assumption] | DeriveError:
        try:
            return public(lambda: self.rule.assumptions)()
        except DeriveError as error:
            return error

    @cached_property
    def exact(self) -> Exact | DeriveError:
        try:
            return self._as_exact(public(self.rule.closed_form)(self.target, self.frame))
        except (NoClosedForm, DoesNotExist, PrecisionNotReached) as error:
            return error

    def _as_exact(self, form: ClosedForm) -> Exact:
        form = self._without_reversal(form)
        plain, provided = self._spoken(form)
        return Exact(
            form.values, as_condition(form.margins), sp.And(*map(self._inequality, plain)), provided, form.certainty
        )

    def _inequality(self, margin: sp.Expr) -> sp.Basic:
        """Solved for N, if that is short."""
        least = threshold_in(self.frame.field, margin) if length(margin) <= 3 * _PLAIN else None
        return (
            as_inequality(margin)
            if least is None or length(least) > length(margin) + 2
            else sp.Gt(N, least, evaluate=False)
        )

    def same(self, first: Sequence[sp.Expr], second: Sequence[sp.Expr]) -> bool:
        """Whether they are proved to be equal."""
        pairs = zip(first, second, strict=True)
        return all(a == b or (tree_size(a - b) < _COMPARED and proved_equal(self.frame, a, b)) for a, b in pairs)

    @cached_property
    def series_is_exact(self) -> bool:
        if not isinstance(self.exact, Exact):
            return False
        nodes = parts(*self.exact.values)
        if any(
            not (p.is_Add or p.is_Mul or p.is_Symbol or (p.is_Pow and p.base == N)) and N in symbols_in(p)
            for p in nodes
        ):
            return False
        return self.same(self.exact.values, truncated(self.terms))

    def _without_reversal(self, form: ClosedForm) -> ClosedForm:
        """A correction along a radius moves the length alone, for as long as that stays positive."""
        own, geometry = self.rule.removes_bias_in, self.geometry
        if own is None or self.frame.coordinates != self.target or not holds(sp.Abs | sp.atan2, *form.values):
            return form
        linear, corrected = (
            truncated(self.rule.expand(self.frame, "estimate", c.values, 1)) for c in (self.target, own)
        )
        reached = substitute(map(self.frame.rewrite, own.values), dict(zip(self.frame.symbols, linear, strict=True)))
        if not self.same(reached, corrected):
            return form
        margins = [m for m in inside(geometry, self.target, geometry.model.natural, linear) if N in symbols_in(m)]
        return replace(form, values=linear, margins=reduce_conditions(geometry, self.frame, margins))

    def _spoken(self, form: ClosedForm) -> tuple[list[sp.Expr], Sentence | None]:
        """The margins that are left once those that only keep a parameter in its range are put in words."""
        long = [
            margin for margin in form.margins if N in symbols_in(margin) and length(self._inequality(margin)) > _PLAIN
        ]
        meanings = {margin: self._meaning(margin, form) for margin in long}
        if self.rule.removes_bias_in and not all(meanings.values()):
            return [m for m in form.margins if m not in long], say(
                "provided the correction stays in the natural domain"
            )
        spoken = [meaning for meaning in dict.fromkeys(meanings.values()) if meaning is not None]
        positive = [symbol for symbol in self.target.symbols if symbol in spoken]
        adjective, phrases = "corrected" if self.rule.removes_bias_in else "estimated", []
        if len(positive) == len(self.target.symbols) > 2:
            phrases.append(say(f"every {adjective} parameter is positive"))
        elif positive:
            verb = "is" if len(positive) == 1 else "are"
            phrases.append(say(f"the {adjective} @ {verb} positive", listed(map(in_words, positive), " and ")))
        if others := [as_inequality(margin) for margin in spoken if margin not in positive]:
            phrases.append(say(f"the {adjective} values have @", listed(others, " and ")))
        left = [margin for margin in form.margins if meanings.get(margin) is None]
        return left, say("provided @", listed(phrases, " and ")) if phrases else None

    @cached_property
    def _ranges(self) -> list[sp.Expr]:
        """What is positive where the target's symbols name a member."""
        with suppress(NoClosedForm):
            frame = self.geometry.frame(self.target)
            return sorted(dict.fromkeys(chain(*self.geometry.image(frame, self.geometry.model.domain))), key=length)
        return []

    def _meaning(self, margin: sp.Expr, form: ClosedForm) -> sp.Expr | None:
        estimate, field = dict(zip(self.target.symbols, form.values, strict=True)), self.frame.field
        for bound in self._ranges:
            with suppress(TooLarge, DivisionByZero):
                quotient = field(margin) / field(*substitute([bound], estimate))
                moving = any(len(f) > 1 and N in symbols_in(field.expanded(f)) for f, _ in quotient.factors()[1])
                if not moving and field.signs.of(quotient) > 0:
                    return bound
        return None

    def exact_block(self, exact: Exact, tag: str = "") -> Equations:
        rows = [(Marked(s, tag=tag), value) for s, value in zip(self.target.symbols, exact.values, strict=True)]
        group = symmetry_of(self.rule, self.frame)
        return Equations(
            rows, self.frame.symbols, exact.plain, provided=exact.provided, frame=self.frame, exchangeable=group
        )

    def series_block(self, known: int = 0, tag: str = "") -> Equations:
        block = series_block(self.rule, self.frame, "estimate", self.target.symbols, self.terms, tag)
        return replace(block, known=known)

    def twin_among(self, earlier: Sequence["WrittenEstimator"]) -> "WrittenEstimator | None":
        """The first with the same exact formula."""
        for other in earlier:
            mine, theirs = self.exact, other.exact
            if not isinstance(mine, Exact) or not isinstance(theirs, Exact) or theirs.condition != mine.condition:
                continue
            if other.rule.shifts_mle and self.same(theirs.values, mine.values):
                return other
        return None

    def shares_with(self, earlier: Sequence["WrittenEstimator"]) -> "tuple[WrittenEstimator, int] | None":
        """The earlier estimator whose series agrees with this one for longest, and the order to which it does."""
        found = []
        for other in (other for other in earlier if other.rule.shifts_mle):
            differing = (k for k in range(1, self.order + 1) if not self.same(self.terms[k], other.terms[k]))
            found.append((other, next(differing, self.order + 1) - 1))
        best = max(found, key=lambda pair: pair[1], default=None)
        return best if best and best[1] else None

    @property
    def in_theorem_two(self) -> bool:
        """Whether it is one of the three estimators that Takeuchi shows to agree."""
        rule = self.rule
        if own := rule.removes_bias_in:
            return own.values == self.geometry.theta
        paired = {"mdl": "uniform-eta", "projected_bayes": "jeffreys"}
        return rule.prior is not None and rule.prior.label == paired.get(rule.kind)


def formula_document(rule: Rule, target: Coordinates, written_in: Coordinates) -> Document:
    written = WrittenEstimator(rule, target, rule.geometry.frame(written_in))
    if not isinstance(exact := written.exact, Exact):
        raise exact
    return [written.exact_block(exact), *[say(CHECKED)] * (exact.certainty is Certainty.CHECKED)]


def spoken_conditions(block: Equations) -> list[Sentence]:
    """For a formula that is referred to, and not shown."""
    return [*[say("for @", listed(block.clauses, " and "))] * bool(block.clauses), *filter(None, [block.provided])]
