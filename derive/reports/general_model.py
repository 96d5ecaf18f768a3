"""What is said of a model that is no full exponential family, and of its estimators."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, product
from typing import Any

import sympy as sp

from derive.declaration.model import Coordinates, Embedding
from derive.estimators.rule import Rule
from derive.expansions.series import rank_of
from derive.models.general import General
from derive.models.likelihood import Likelihood
from derive.models.priors import PriorDensity
from derive.numerics.domains.region import as_inequality
from derive.reports.document import Entry, Equations, Heading, Legend, Own
from derive.reports.family_steps import FamilySteps, potential, vector
from derive.reports.references import COX_SNELL, FIRTH, KENNE_PAGUI, WALLACE_FREEMAN
from derive.reports.sentences import message, own, say
from derive.reports.steps import Equality, Step, rows_of
from derive.reports.written_estimator import series_block
from derive.symbolic.averages import Expectation
from derive.symbolic.shared_parts import Differentiator, holds, parts

_DEFINITIONS = {
    "mle": r"It is the highest peak of the likelihood.",
    "bias_corrected": f"It is the MLE less its bias of order $1/N$, as in {COX_SNELL}.",
    "bias_reduced": f"It is the root of the score less the information times the MLE's bias, as in {FIRTH}.",
    "median_reduced": f"It is the root of the score adjusted for the median, as in {KENNE_PAGUI}.",
    "mdl": rf"It maximises the likelihood times $w/\sqrt{{\det g}}$, as in {WALLACE_FREEMAN}.",
    "posterior_mode": "It maximises the posterior density.",
    "projected_bayes": "It is the member with the least posterior expected Kullback–Leibler divergence.",
}
_BIAS = r"$b^i = -g^{ij} g^{kl} (T_{jkl} + C_{klj})/2$"


class GeneralSteps(FamilySteps):
    """Indices refer to the model's own parameters, whatever is estimated."""

    def __init__(self, likelihood: Likelihood) -> None:
        assert isinstance(likelihood, General)
        super().__init__(likelihood.geometry, likelihood.geometry.native)
        self.likelihood, self.cancels = likelihood, likelihood.geometry.cancels
        self.is_named = holds(Expectation, *self.geometry.metric)

    def declaration(self, brief: bool = False) -> Iterator[Any]:
        model, form = self.model, self.model.form
        lead = "The @ is" if brief else "We have $N$ independent observations with the @"
        opening = say(lead, "probability function" if model.observation and model.observation.integer else "density")
        if isinstance(form, Embedding):
            rows = [*vector("theta", r"\theta", form.theta), *potential(model)]
            rows += vector("statistic", "s", model.observation.statistic if model.observation else ())
            words = say(r"@ $f(x) = h(x) \exp(\theta \cdot s(x) - \psi)$, a curved exponential family with", opening)
        else:
            rows, words = [Equality("density", (), own("f(x)"), model.density)], opening
        where = self._where(map(as_inequality, form.margins) if not isinstance(form, Embedding) and form else ())
        yield from (Step(words, rows, Equations(rows_of(rows), provided=where)), Legend())

    def _cumulants(self, quantity: str, letter: str, entries: dict[tuple[int, ...], Sequence[tuple]]) -> list[Equality]:
        size, values = self.geometry.size, {index: self.likelihood.cumulant(*parts) for index, parts in entries.items()}
        shown = {i: self.geometry.field.tidy(v) for i, v in values.items()}
        return [Equality(quantity, i, Entry(own(letter), i, size), value) for i, value in shown.items() if value != 0]

    def inverse(self) -> list[Equality]:
        return super().inverse() if self.cancels else []

    def skewness(self) -> list[Equality] | None:
        return super().skewness() if not self.is_named else []

    def mixed(self) -> list[Equality]:
        axes = range(self.geometry.size)
        pairs = product(combinations_with_replacement(axes, 2), axes)
        return self._cumulants("mixed_cumulant", "C", {(*pair, k): (pair, (k,)) for pair, k in pairs})

    def prior_density(self, prior: PriorDensity) -> sp.Expr:
        return super().prior_density(prior) if self.cancels else prior.given * self.geometry.determinant**prior.power

    def scores(self) -> list[Step]:
        """What the named expectations are of."""
        if not self.is_named:
            return []
        slopes = (Differentiator()(self.likelihood.terms[0], axis) for axis in self.model.theta)
        rows = vector("score", r"\ell", map(self.geometry.field.tidy, slopes))
        words = (
            r"No closed form was found for some expectations $\mathrm{E}$, which are then found numerically. "
            r"An index on "
            r"$\ell = \ln f$ is a derivative in the parameters @:"
        )
        return [Step(say(words, self.parameters), rows, Equations(rows_of(rows)))]

    def geometry_steps(self, with_skewness: bool) -> Iterator[Any]:
        yield from self.scores()
        words = (
            r"With $\ell = \ln f$, indices refer to @. Entries that are not listed are zero or follow "
            r"by symmetry. "
            r"The Fisher information $g_{ij} = \mathrm{E}[\ell_i \ell_j]$ of one observation is"
        )
        yield self.step(say(words, self.parameters), self.information())
        if rows := self.inverse():
            words = "Its determinant, and its inverse, which is $N$ times the asymptotic covariance of the MLE, are"
            yield self.step(say(words), rows)
        if self.geometry.size == 1 and not self.is_named:
            rows = [Equality("curvature", (), Own("γ²", r"\gamma^2"), self.likelihood.curvature())]
            yield self.step(say("Efron's statistical curvature is"), rows)
        if with_skewness:
            words = (
                rf"With sums over repeated indices, the MLE's bias is $b/N$, where {_BIAS}, "
                r"$T_{ijk} = \mathrm{E}[\ell_i \ell_j \ell_k]$ and $C_{ijk} = \mathrm{E}[\ell_{ij} \ell_k]$"
            )
            rows = [*(self.skewness() or []), *self.mixed()] if self.cancels and not self.is_named else []
            yield self.step(say(words + (":" if rows else ".")), rows)

    def estimators(self, rules: Sequence[Rule], target: Coordinates, order: int, level: int) -> Iterator[Any]:
        items = list(self._sections(rules, target, order, level))
        values = [term for item in items if isinstance(item, Step) and item.shown for term in item.shown.expressions]
        yield from items
        if sp.EulerGamma in parts(*values):
            yield say("The number @ is Euler's constant.", sp.EulerGamma)
        yield from (message(text, self.model) for text in rules[0].caveats(rank_of("bias", order)))

    def _sections(self, rules: Sequence[Rule], target: Coordinates, order: int, level: int) -> Iterator[Any]:
        for rule in rules:
            title = rule.full_title
            yield Heading(title[0].upper() + title[1:], level)
            words = _DEFINITIONS.get(rule.kind, "")
            if rule.shifts_mle:
                formal = ", as a formal series that does not show that it exists" * (rule.prior is not None)
                lead = say(f"{words} In terms of the MLE, to order $1/N${formal}:")
                yield self._series(lead, rule, "estimate", target, min(order, 1))
            if not rule.shifts_mle or order > 1:
                lead = say(f"{words} Its bias is".lstrip() if not rule.shifts_mle else "Its bias is")
                yield self._series(lead, rule, "bias", target, order)
            if order > 1:
                yield self._series(say("Its mean squared error is"), rule, "mse", target, order)

    def _series(self, lead: Any, rule: Rule, quantity: str, target: Coordinates, order: int) -> Step:
        terms = rule.expand(self.frame, quantity, target.values, order)
        block = series_block(rule, self.frame, quantity, target.symbols, terms, f"{rule.kind}_series")
        name = "series" if quantity == "estimate" else quantity
        rows = [Equality(name, (i,), label, value) for i, (label, value) in enumerate(block.rows)]
        return Step(lead, rows, block, rule.kind)
