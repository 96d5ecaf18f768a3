"""What `derive formula` prints: several estimators, with each formula once."""

from collections.abc import Iterator, Sequence
from typing import Any

from derive.certainty import Certainty
from derive.declaration.model import Coordinates
from derive.errors import DeriveError, NoClosedForm
from derive.estimators.rule import Rule
from derive.reports.document import Document, Heading, Legend, Paragraph, Sentence
from derive.reports.estimator_steps import likelihood_equations, solved_likelihood, the
from derive.reports.family_steps import FamilySteps
from derive.reports.sentences import listed, message, say
from derive.reports.steps import flattened
from derive.reports.written_estimator import CHECKED, Exact, WrittenEstimator, spoken_conditions, symmetry_of


def formula_sheet(rules: Sequence[Rule], target: Coordinates, order: int, in_full: bool = False) -> Document:
    """`in_full` shows the whole of every series, so that each can be pasted by itself."""
    geometry = rules[0].geometry
    if geometry.model.form:
        from derive.reports.general_model import GeneralSteps

        steps = GeneralSteps(rules[0].likelihood)
        lead = say("On the right of an estimate, a parameter with no tilde is its MLE from $N$ observations.")
        return [
            Legend(),
            lead,
            *flattened([*steps.aims(target), *steps.scores(), *steps.estimators(rules, target, order, 2)]),
        ]
    frame = geometry.best_frame(target, "standard")
    family, written = FamilySteps(geometry, frame), [WrittenEstimator(rule, target, frame, order) for rule in rules]
    document: Document = [Legend()]
    if any(rule.shifts_mle for rule in rules):
        document.append(
            say("On the right, a parameter with no tilde is its maximum-likelihood estimate from $N$ observations.")
        )
    document += flattened([*family.aims(target), *family.sums()])
    defined = False
    for k, each in enumerate(written):
        title = each.rule.full_title
        blocks = list(_Section(family, each, [] if in_full else written[:k], _mean(family, defined)).blocks())
        defined = defined or any(family.mean in block.parts for block in blocks if isinstance(block, Sentence))
        document += [Heading(title[0].upper() + title[1:], 2), *blocks]
    return document


def _mean(family: FamilySteps, defined: bool) -> Sentence:
    """What says what the mean of the statistic is, where that is still needed."""
    observation = family.model.observation
    if defined:
        return say("")
    if observation is None or len(observation.statistic) > 4:
        return say(", where @ is the sample mean of the statistic", family.mean)
    statistic = observation.statistic
    return say(
        ", where @ is the sample mean of @",
        family.mean,
        say("(@)", listed(statistic)) if statistic[1:] else statistic[0],
    )


class _Section:
    def __init__(
        self, family: FamilySteps, written: WrittenEstimator, earlier: Sequence[WrittenEstimator], mean: Sentence
    ) -> None:
        self.family, self.written, self.earlier, self.mean, self.rule = family, written, earlier, mean, written.rule

    def blocks(self) -> Iterator[Any]:
        family, written = self.family, self.written
        if not self.rule.shifts_mle:
            if solved := solved_likelihood(family, written):
                yield from (say("Exactly@:", self.mean), family.block(solved, exchangeable=()))
            else:
                yield from (
                    say(
                        "It solves these equations@:" if family.geometry.size > 1 else "It solves this equation@:",
                        self.mean,
                    ),
                    family.block(likelihood_equations(family)),
                )
            return
        shared = written.shares_with(self.earlier)
        twin = written.twin_among(self.earlier)
        if twin:
            yield say(f"Exactly {the(twin.rule)}.")
            return
        if (
            written.series_is_exact
            and shared
            and shared[1] == written.order
            and isinstance(exact := written.exact, Exact)
        ):
            block = written.exact_block(exact)
            conditions = spoken_conditions(block)
            yield say(
                "@.", listed([say(f"Exactly the series of {the(shared[0].rule)}, with no remainder"), *conditions])
            )
            return
        yield from self._exact()
        if not written.series_is_exact:
            yield from self._series(shared)
            yield from (message(text, family.model) for text in self.rule.caveats())

    def _exact(self) -> Iterator[Any]:
        exact, frame = self.written.exact, self.written.frame
        if isinstance(exact, Exact):
            yield from (say("Exactly:"), self.written.exact_block(exact, self.rule.kind))
            yield from [say(CHECKED)] * (exact.certainty is Certainty.CHECKED)
            return
        words = (
            "No closed form was found."
            if type(exact) is NoClosedForm or self._explained
            else f"No formula: {exact.reason}."
        )
        if sides := self.rule.estimating_equations(frame):
            rows, group = self.family.means("estimating_equation", sides), symmetry_of(self.rule, frame)
            yield say(
                "@ @ solves@:",
                words,
                "A stationary point" if self.rule.prior else "It",
                say(" these equations@", self.mean) if self.mean.parts else "",
            )
            yield self.family.block(rows, hats=frame.symbols, accent="tilde", exchangeable=group)
        else:
            yield Paragraph(words)

    @property
    def _explained(self) -> bool:
        """Whether a caveat of the series will say why there is no estimate."""
        checks = self.written.checks
        return not isinstance(checks, DeriveError) and not all(check.holds for check in checks)

    def _series(self, shared: tuple[WrittenEstimator, int] | None) -> Iterator[Any]:
        written, tag = self.written, f"{self.rule.kind}_series"
        if not shared:
            moves = any(term for row in written.terms[1:] for term in row)
            yield from (*[say("As a series:")] * moves, written.series_block(tag=tag))
            return
        other, order = shared
        theorem = " (Takeuchi's Theorem 2)" * (written.in_theorem_two and other.in_theorem_two and order == 1)
        words = f"To order ${'1/N' if order == 1 else f'1/N^{order}'}$ it equals {the(other.rule)}{theorem}."
        yield say(words + " Beyond that order:" * (order < written.order))
        if order < written.order:
            yield written.series_block(order + 1, tag)
