"""A derivation's two tables: the paper's Table I, and exact values against the expansion."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import mpmath
import sympy as sp

from derive.api.argument import EstimatorSteps
from derive.api.estimate import Estimate
from derive.api.estimator import mdl, mle, projected_bayes
from derive.api.family import Family
from derive.api.public_calls import public
from derive.api.results import truncated
from derive.errors import DoesNotExist, InvalidInput, PrecisionNotReached
from derive.estimators.rule import MaximumLikelihood
from derive.estimators.series import expand
from derive.geometry.frame import Frame
from derive.inference.sample import central_sample
from derive.precision import bits_for, working_bits
from derive.reports.document import Document, Marked, Table, number
from derive.reports.notation import listed, own, say
from derive.symbolic.shared_parts import substitute, tree_size
from derive.symbolic.symbols import N

SIZES = (10, 100, 1000)
_PRIORS = {"uniform-theta": r"d\theta", "jeffreys": r"\sqrt{\det g}\, d\theta", "uniform-eta": r"d\eta"}
_SHOWN = 3  # coordinates
_SHORT = 7  # leaves; a longer entry of Table I is written as a multiple of c

TableOne = dict[tuple[str, str], tuple[sp.Expr, ...]]


def table_one(family: Family, frame: Frame) -> TableOne:
    """The coefficient of 1/N in η, by estimator and prior."""
    rules = {prior: [build(family, prior).rule for build in (projected_bayes, mdl)] for prior in _PRIORS}
    return {
        (rule.kind, prior): expand(rule, frame, "estimate", family.geometry.eta, 1)[1]
        for prior, pair in rules.items()
        for rule in pair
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


@public
def _at(estimate: Estimate, functions: Sequence[sp.Expr]) -> tuple[mpmath.mpf, ...]:
    return estimate.solution.certified(functions, estimate.digits) if functions else ()


class Numbers:
    def __init__(self, family: Family, arguments: Sequence[EstimatorSteps], mean: Any) -> None:
        self.family = family
        self.arguments = [a for a in arguments if not isinstance(a.rule, MaximumLikelihood)]
        self.digits = 3 * arguments[0].order + 7  # three digits of the remainder at the largest N
        self.rows: list[Row] = []
        self.mean: tuple[sp.Expr, ...] = ()
        unknown = [name for argument in arguments for name in argument.rule.symbolic]
        self.obstacle = f"{unknown[0]} is symbolic" if unknown else ""
        self.obstacle = "the log-partition function is unspecified" if family.model.unspecified else self.obstacle
        if self.obstacle and mean is not None:
            raise InvalidInput(f"mean is for the numeric table, and there is none: {self.obstacle}")
        if self.obstacle:
            return
        try:
            centre = self._centre(mean)
            self.rows = [row for argument in self.arguments for row in self._rows(argument, centre)]
            self.mean = centre.mean
        except PrecisionNotReached as error:
            self.obstacle = str(error)

    def _centre(self, mean: Any) -> Estimate:
        """The MLE at the mean given, or else at a central one with few digits."""
        family, central = self.family, central_sample(self.family.means).mean
        rounded = [[sp.Rational(str(sp.N(x, digits))) for x in central] for digits in (2, 3, 5, 8, 15)]
        for candidate in rounded if mean is None else [mean]:
            try:
                estimate = mle(family).evaluate(1, candidate, self.digits)
                margins = _at(estimate, family.model.domain.positive)
                if all(map(mpmath.isfinite, estimate.theta)) and all(margin > 0 for margin in margins):
                    return estimate
            except (InvalidInput, DoesNotExist):
                if mean is not None:
                    raise
        if mean is None:
            raise PrecisionNotReached("no mean with few digits was found inside the domain")
        raise InvalidInput("the expansion needs a mean whose maximum-likelihood estimate lies inside the domain")

    def _rows(self, argument: EstimatorSteps, centre: Estimate) -> Iterator[Row]:
        functions, source = argument.target.values[:_SHOWN], argument.frame.coordinates
        for n in SIZES:
            series = _at(centre, substitute(truncated(argument.terms)[:_SHOWN], {**source.meaning, N: sp.Integer(n)}))
            exact = self._exact(argument, n, centre.mean, functions)
            for i, value in enumerate(series):
                yield Row(argument.rule.kind, n, i, exact if isinstance(exact, str) else exact[i], value)

    def _exact(self, argument: EstimatorSteps, n: int, mean: Any, functions: Sequence[sp.Expr]) -> Any:
        most = 1 if self.family.model.summed else 2  # beyond, quadrature would take minutes
        if argument.estimator.solver.integrates and self.family.dimension > most:
            return "dimension too high"
        try:
            return _at(argument.estimator.evaluate(n, mean, self.digits), functions)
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
