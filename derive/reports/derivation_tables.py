"""A derivation's two tables: the paper's Table I, and exact values against the expansion."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import mpmath
import sympy as sp

from derive.errors import DoesNotExist, InvalidInput, PrecisionNotReached
from derive.estimators.maximum_likelihood import maximum_likelihood
from derive.estimators.mdl.rule import MinimumDescriptionLength
from derive.estimators.projected_bayes import ProjectedBayes
from derive.estimators.rule import Rule
from derive.expansions.series import truncated
from derive.geometry.frame import Frame
from derive.inference.sample import central_sample, read_sample
from derive.inference.solution import Solution
from derive.models.likelihood import Likelihood
from derive.models.priors import read_prior
from derive.precision import bits_for, working_bits
from derive.public_calls import public
from derive.reports.document import Document, Marked, Table, number
from derive.reports.estimator_steps import EstimatorSteps
from derive.reports.notation import listed, own, say
from derive.symbolic.shared_parts import substitute, tree_size
from derive.symbolic.symbols import N

SIZES = (10, 100, 1000)
_PRIORS = {"uniform-theta": r"d\theta", "jeffreys": r"\sqrt{\det g}\, d\theta", "uniform-eta": r"d\eta"}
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
    names = {0: r"$\eta$-unbiased", 1: r"$\theta$-unbiased"}

    def cell(terms: tuple[sp.Expr, ...]) -> Any:
        pairs = [(frame.field(term), c) for term, c in zip(terms, frame.jeffreys_score, strict=True)]
        multiples = [k for k in (0, 1, -1, 2) if not any(term - c * k for term, c in pairs)]
        if short or not multiples:
            value = listed(terms)
        else:
            value = [own({0: "0", 1: r"\mathsf{c}", -1: r"-\mathsf{c}", 2: r"2\mathsf{c}"}[multiples[0]])]
        meaning = " and ".join(names[k] for k in multiples if k in names)
        return say(f"@ ({meaning})" if meaning else "@", value)

    rows = [
        [own(measure), *(cell(table[kind, prior]) for kind in ("projected_bayes", "mdl"))]
        for prior, measure in _PRIORS.items()
    ]
    return [
        say(
            r"Table I of the paper, for this family, gives the coefficient of $1/N$ in $\tilde\eta - \hat\eta$ under "
            r"three priors, at the maximum-likelihood estimate. Exchanging $\theta$ with $\eta$ and Bayes "
            "with MDL leaves the pattern of unbiasedness unchanged (Theorems 2 and 3). Each entry is formal unless "
            "the assumptions hold for its prior."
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


class NumericTables:
    def __init__(self, likelihood: Likelihood, arguments: Sequence[EstimatorSteps], mean: Any) -> None:
        self.likelihood = likelihood
        self.arguments = [a for a in arguments if a.rule.shifts_mle]
        self.digits = 3 * arguments[0].order + 7  # three digits of the remainder at the largest N
        self.rows: list[Row] = []
        self.mean: tuple[sp.Expr, ...] = ()
        unknown = [name for argument in arguments for name in argument.rule.symbolic]
        self.obstacle = f"{unknown[0]} is symbolic" if unknown else ""
        self.obstacle = "the log-partition function is unspecified" if likelihood.model.unspecified else self.obstacle
        if self.obstacle and mean is not None:
            raise InvalidInput(f"mean is for the numeric table, and there is none: {self.obstacle}")
        if self.obstacle:
            return
        try:
            centre = public(self._centre)(mean)
            self.rows = [row for argument in self.arguments for row in self._rows(argument, centre)]
            self.mean = centre.sample.mean
        except PrecisionNotReached as error:
            self.obstacle = str(error)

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

    def _rows(self, argument: EstimatorSteps, centre: Solution) -> Iterator[Row]:
        functions, source = argument.target.values[:_SHOWN], argument.frame.coordinates
        for n in SIZES:
            terms = substitute(truncated(argument.terms)[:_SHOWN], {**source.meaning, N: sp.Integer(n)})
            series = public(centre.certified)(terms, self.digits)
            exact = self._exact(argument.rule, n, centre.sample.mean, functions)
            for i, value in enumerate(series):
                yield Row(argument.rule.kind, n, i, exact if isinstance(exact, str) else exact[i], value)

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

    def document(self) -> Document:
        if self.obstacle:
            return [say("There is no numeric table, because @.", self.obstacle)]
        power, symbols = self.arguments[0].order + 1, self.arguments[0].target.symbols
        shown = [number(mpmath.mpf(sp.N(x, 20)), 15) if (x * 10**15).is_Integer else x for x in self.mean]
        blocks: Document = [
            say(
                rf"We hold $\bar x$ at (@) and let $N$ grow. The last column is the exact value less the expansion, "
                rf"times $N^{{{power}}}$; it stays bounded where the expansion is valid."
                + f" Only the first {_SHOWN} parameters are shown."
                * (len(symbols) > _SHOWN),
                listed(shown),
            )
        ]
        for argument in self.arguments:
            rows = sorted((r for r in self.rows if r.estimator == argument.rule.kind), key=lambda r: (r.index, r.n))
            cells = [
                [
                    Marked(symbols[row.index]) if row.n == SIZES[0] else "",
                    str(row.n),
                    row.exact if isinstance(row.exact, str) else number(row.exact, self.digits),
                    number(row.expansion, self.digits),
                    self._remainder(row, power),
                ]
                for row in rows
            ]
            blocks.append(Table([argument.rule.title, own("N"), "exact", "expansion", "scaled remainder"], cells))
        return blocks
