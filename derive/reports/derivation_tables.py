"""Two tables of a derivation: Takeuchi's Table I, and exact values against the series."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import mpmath
import sympy as sp

from derive.errors import DeriveError, DoesNotExist, InvalidInput, PrecisionNotReached
from derive.estimators.maximum_likelihood import maximum_likelihood
from derive.estimators.mdl.rule import MinimumDescriptionLength
from derive.estimators.projected_bayes import ProjectedBayes
from derive.estimators.rule import Rule
from derive.expansions.series import truncated
from derive.geometry.frame import Frame
from derive.inference.assumptions import failures
from derive.inference.sample import central_sample, read_sample
from derive.inference.solution import Solution
from derive.models.likelihood import Likelihood
from derive.models.priors import read_prior
from derive.precision import bits_for, working_bits
from derive.public_calls import public
from derive.reports.document import Document, Heading, Marked, Table, number
from derive.reports.family_steps import FamilySteps
from derive.reports.references import TAKEUCHI
from derive.reports.sentences import listed, own, say
from derive.reports.written_estimator import WrittenEstimator, symmetry_of
from derive.symbolic.named_function import unfolded
from derive.symbolic.shared_parts import substitute, tree_size
from derive.symbolic.symbols import N

SIZES = (10, 100, 1000)
_PRIORS = {"uniform-theta": r"uniform in $\theta$", "jeffreys": "Jeffreys'", "uniform-eta": r"uniform in $\eta$"}
_SHOWN = 3  # coordinates
_SHORT = 7  # leaves; a longer entry of Table I is written as a multiple of c

TableOne = dict[tuple[str, str], tuple[sp.Expr, ...]]


def table_one(likelihood: Likelihood, frame: Frame) -> TableOne:
    """The coefficient of 1/N in η, by estimator and prior."""
    return {
        (kind.kind, name): kind(likelihood, prior=prior).expand(frame, "estimate", likelihood.geometry.eta, 1)[1]
        for name in _PRIORS
        for prior in [read_prior(likelihood, name)]
        for kind in (ProjectedBayes, MinimumDescriptionLength)
    }


def table_one_document(table: TableOne, frame: Frame) -> Document:
    short = all(len(terms) == 1 and tree_size(terms[0]) <= _SHORT for terms in table.values())
    names = {0: r"unbiased in $\eta$", 1: r"unbiased in $\theta$"}

    def cell(terms: tuple[sp.Expr, ...]) -> Any:
        pairs = [(frame.field(term), c) for term, c in zip(terms, frame.jeffreys_score, strict=True)]
        multiples = [k for k in (0, 1, -1, 2) if not any(term - c * k for term, c in pairs)]
        value = listed(terms) if short or not multiples else [own({0: "0", 1: "c", -1: "-c", 2: "2c"}[multiples[0]])]
        meaning = " and ".join(names[k] for k in multiples if k in names)
        return say(f"@ ({meaning})" if meaning else "@", value)

    rows = [
        [say(measure), *(cell(table[kind, prior]) for kind in ("projected_bayes", "mdl"))]
        for prior, measure in _PRIORS.items()
    ]
    return [
        Heading("Dependence on the prior"),
        say(
            r"Here is the coefficient of $1/N$ in $\tilde\eta - \hat\eta$ under three priors, as in Table I "
            rf"of {TAKEUCHI}."
            + r" It is a multiple of $c$, the gradient in $\theta$ of the logarithm of Jeffreys' density for $\theta$."
            * (not short)
            + " An entry is only formal where its estimate does not exist."
        ),
        Table(["Prior", "Projected Bayes", "MDL"], rows),
    ]


@dataclass(frozen=True)
class Row:
    """One coordinate of an estimate from n observations. Where `exact` is text, it says why there is no number."""

    estimator: str
    n: int
    index: int
    exact: mpmath.mpf | str
    expansion: mpmath.mpf


class NumericTable:
    def __init__(self, family: FamilySteps, estimators: Sequence[WrittenEstimator], mean: Any) -> None:
        self.family, self.estimators = family, estimators
        self.digits = 3 * max((each.order for each in estimators), default=1) + 7  # leaves three of the last remainder
        self._rows = cache(self._rows_of)
        unknown = [name for each in estimators for name in each.rule.symbolic]
        self.obstacle = f"{unknown[0]} is symbolic" if unknown else ""
        self.obstacle = "the log-partition function is unspecified" if family.model.unspecified else self.obstacle
        if mean is not None and (self.obstacle or not estimators):
            raise InvalidInput(
                f"mean is for the numeric table, and there is none: {self.obstacle or 'the MLE has no series'}"
            )
        if mean is not None:
            self._at_mean = self._centre(mean)

    @property
    def likelihood(self) -> Likelihood:
        return self.estimators[0].rule.likelihood

    @cached_property
    def _at_mean(self) -> Solution | None:
        try:
            return None if self.obstacle or not self.estimators else public(self._centre)(None)
        except PrecisionNotReached as error:
            self.obstacle = str(error)
            return None

    @property
    def mean(self) -> tuple[sp.Expr, ...]:
        return self._at_mean.sample.mean if self._at_mean else ()

    @property
    def rows(self) -> list[Row]:
        return [row for each in self.estimators for row in self._rows(each)]

    def _centre(self, mean: Any) -> Solution:
        """The MLE at the mean given, or else at a central one with few digits."""
        model, central = self.likelihood.model, central_sample(self.likelihood).mean
        rounded = [[sp.Rational(str(sp.N(x, digits))) for x in central] for digits in (2, 3, 5, 8, 15)]
        for candidate in rounded if mean is None else [mean]:
            try:
                mle = maximum_likelihood(read_sample(self.likelihood, 1, candidate))
                margins = mle.certified(model.domain.positive, self.digits) if model.domain.positive else ()
                if mle.sample.interior and all(margin > 0 for margin in margins):
                    return mle
            except (InvalidInput, DoesNotExist):
                if mean is not None:
                    raise
        if mean is None:
            raise PrecisionNotReached("no mean with few digits was found inside the domain")
        raise InvalidInput("the expansion needs a mean whose maximum-likelihood estimate lies inside the domain")

    def _rows_of(self, written: WrittenEstimator) -> list[Row]:
        functions, source, rows = written.target.values[:_SHOWN], written.frame.coordinates, []
        for n in SIZES if (centre := self._at_mean) else ():
            terms = substitute(unfolded(*truncated(written.terms)[:_SHOWN]), {**source.meaning, N: sp.Integer(n)})
            series = public(centre.certified)(terms, self.digits)  # type: ignore[union-attr]
            exact = self._exact(written.rule, n, self.mean, functions)
            rows += [
                Row(written.rule.kind, n, i, exact if isinstance(exact, str) else exact[i], v)
                for i, v in enumerate(series)
            ]
        return rows

    def _exact(self, rule: Rule, n: int, mean: Any, functions: Sequence[sp.Expr]) -> Any:
        most = 1 if self.likelihood.model.summed else 2  # beyond, quadrature would take minutes
        if rule.geometry.size > most and rule.integration_axes:
            return "dimension too high"

        @public
        def values() -> tuple[mpmath.mpf, ...]:
            return rule.solve(read_sample(self.likelihood, n, mean), self.digits)[0].certified(functions, self.digits)

        try:
            return values()
        except DoesNotExist:
            return "does not exist"
        except PrecisionNotReached:
            return "digits not reached"
        except InvalidInput:
            return "past a limit"

    def _remainder(self, row: Row, power: int) -> str:
        """Only the digits that survive the subtraction."""
        if isinstance(row.exact, str) or not mpmath.isfinite(row.exact):
            return "–"
        with working_bits(bits_for(self.digits + 5)):
            gap, error = (
                row.exact - row.expansion,
                2 * max(abs(row.exact), abs(row.expansion)) / 10 ** (self.digits - 1),
            )
            if abs(gap) <= 10 * error:
                return f"0 ± {number(20 * error * row.n**power, 1)}".replace(".0e", "e")
            return number(gap * row.n**power, min(3, int(mpmath.log10(abs(gap) / error))))

    def _worth_showing(self, written: WrittenEstimator) -> list[Row]:
        """Not a formula against itself, an estimate that never exists, or a parameter that nothing moves."""
        absent = not isinstance(written.checks, DeriveError) and failures(written.checks)
        if (
            written.rule.removes_bias_in
            or written.series_is_exact
            or (absent and not getattr(written.rule, "local", False))
        ):
            return []
        repeats = range(1, len(symmetry_of(written.rule, written.frame)))
        rows = [
            row
            for row in self._rows(written)
            if row.index not in repeats and any(t[row.index] for t in written.terms[1:])
        ]
        return (
            [] if all(isinstance(row.exact, str) for row in rows) else sorted(rows, key=lambda row: (row.index, row.n))
        )

    def document(self) -> Document:
        cells = []
        for written in self.estimators:
            for position, row in enumerate(self._worth_showing(written)):
                cells.append([
                    "" if position else written.rule.title,
                    Marked(written.target.symbols[row.index]) if row.n == SIZES[0] else "",
                    str(row.n),
                    row.exact if isinstance(row.exact, str) else number(row.exact, self.digits),
                    number(row.expansion, self.digits),
                    self._remainder(row, written.order + 1),
                ])  # fmt: skip
        if not cells:
            return []
        shown = [number(mpmath.mpf(sp.N(x, 20)), 15) if (x * 10**15).is_Integer else x for x in self.mean]
        return [
            Heading("Exact values against the series"),
            say(
                rf"We hold @ at @ and let $N$ grow. The last column is the exact value less the series, times "
                rf"$N^{{{self.estimators[0].order + 1}}}$, which stays bounded.",
                self.family.mean,
                shown[0] if len(shown) == 1 else say("(@)", listed(shown)),
            ),
            Table(["Estimate", "", own("N"), "Exact", "Series", "Scaled remainder"], cells),
        ]
