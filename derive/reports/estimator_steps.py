"""Each estimator from its definition to its result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import singledispatchmethod
from typing import Any

from derive.certainty import Certainty
from derive.declaration.model import Coordinates
from derive.errors import DeriveError, DoesNotExist
from derive.estimators.bias_corrected import BiasCorrected
from derive.estimators.bias_reduced import MeanReduced, MedianReduced
from derive.estimators.maximum_likelihood import MaximumLikelihood
from derive.estimators.mdl.rule import MinimumDescriptionLength
from derive.estimators.posterior_mode import PosteriorMode
from derive.estimators.projected_bayes import ProjectedBayes
from derive.estimators.rule import Rule
from derive.inference.assumptions import failures
from derive.models.priors import PriorDensity
from derive.reports.document import Marked, Sentence
from derive.reports.family_steps import FamilySteps, vector
from derive.reports.references import COX_SNELL, FIRTH, JEFFREYS, KENNE_PAGUI, TAKEUCHI, WALLACE_FREEMAN
from derive.reports.sentences import listed, own, say, worded
from derive.reports.short_forms import length
from derive.reports.steps import Equality, Step
from derive.reports.written_estimator import CHECKED, Exact, WrittenEstimator, spoken_conditions, symmetry_of

_PRIORS = {
    "jeffreys": rf"is that of {JEFFREYS}, $w \propto \sqrt{{\det g}}$",
    "uniform-theta": r"is uniform in the natural parameter $\theta$",
    "uniform-eta": r"is uniform in the mean $\eta$ of the statistic",
    "uniform-standard": "is uniform in the usual parameters",
}
_BULKY = 600  # symbols; a longer term would fill more than a page
Parts = Iterator[Step | Sentence]


def prior_step(family: FamilySteps, prior: PriorDensity, **further: Any) -> Step:
    words = f"The prior {_PRIORS[prior.label]}. Its density" if prior.label in _PRIORS else "The prior's density"
    return family.step(
        say(words + " with respect to @ is, up to a constant factor,", family.parameters),
        [
            Equality(
                "prior",
                (),
                own("w"),
                family.prior_density(prior).as_independent(*family.frame.symbols, as_Add=False)[1],
            )
        ],
        **further,
    )


def likelihood_equations(family: FamilySteps) -> list[Equality]:
    return family.means("mean", map(family.write, family.frame.eta))


def solved_likelihood(family: FamilySteps, written: WrittenEstimator) -> list[Equality]:
    """The MLE in the mean of the statistic, if it has a closed form."""
    geometry, target = family.geometry, written.target
    if not (eta := geometry.find_frame(geometry.eta_coordinates)):
        return []
    means = dict(zip(eta.symbols, family.mean_symbols(), strict=True))
    pairs = enumerate(zip(target.symbols, geometry.between(eta.coordinates, target), strict=True))
    return [Equality("mle", (i,), Marked(symbol, "mle"), value.xreplace(means)) for i, (symbol, value) in pairs]


def likelihood_steps(family: FamilySteps, written: WrittenEstimator) -> Parts:
    """Every other estimator is written in the MLE."""
    yield family.step(
        say(
            r"The maximum-likelihood estimate (MLE), marked by a hat, makes the mean $\eta = \mathrm{E}[s]$ of the "
            "statistic equal to its sample mean @:",
            family.mean,
        ),
        likelihood_equations(family),
        hats=family.frame.symbols,
    )
    if (
        not written.rule.shifts_mle
        and (rows := solved_likelihood(family, written))
        and any(not row.value.is_Symbol for row in rows)
    ):
        yield family.step(say("For a mean in the interior of its range, the solution is"), rows, exchangeable=())


def the(rule: Rule) -> str:
    return f"the {rule.title}" + " estimate" * (not rule.title.endswith(("MLE", "mode")))


class EstimatorSteps:
    """An estimator with no words of its own is shown by its series and its formula."""

    def __init__(self, family: FamilySteps, written: WrittenEstimator, earlier: Sequence[WrittenEstimator]) -> None:
        self.family, self.written, self.earlier = family, written, earlier
        self.rule, self.frame, self.one = written.rule, written.frame, family.geometry.size == 1
        self.group = symmetry_of(self.rule, self.frame)

    def parts(self) -> Parts:
        own_words = self._argued(self.rule)
        return (replace(part, estimator=self.rule.kind) if isinstance(part, Step) else part for part in own_words)

    @singledispatchmethod
    def _argued(self, rule: Rule) -> Parts:
        yield from self._results()

    @_argued.register
    def _likelihood(self, rule: MaximumLikelihood) -> Parts:
        yield from ()

    @property
    def _cox_snell(self) -> str:
        formula = (
            r"$b = -(T + \mathrm{E}[\ell' \ell''])/(2 g^2)$"
            if self.one
            else r"$b_i = -g^{ij} g^{kl} (T_{jkl} + \mathrm{E}[\partial_j \ell\, \partial_k \partial_l \ell])/2$, "
            r"summed over repeated indices"
        )
        return rf"By {COX_SNELL}, the MLE of $u$ has the bias $b/N + O(N^{{-2}})$, where {formula}. "

    def _named(self, coordinates: Coordinates) -> Any:
        if coordinates.values == self.frame.coordinates.values:
            return self.family.parameters
        if coordinates.values == self.family.geometry.theta:
            return say(r"the natural parameter $\theta$")
        return say("@" if self.one else "(@)", listed(map(self.frame.express, coordinates.values)))

    def _equations(self, sentence: Sentence) -> Step:
        rows = self.family.means("estimating_equation", self.rule.estimating_equations(self.frame))
        return self.family.step(sentence, rows, hats=self.frame.symbols, accent="tilde", exchangeable=self.group)

    @_argued.register
    def _reduction(self, rule: MeanReduced) -> Parts:
        if isinstance(rule, MedianReduced):
            aim = (
                f"{KENNE_PAGUI} adjust the score so that each component of the estimate of @ is as likely to fall "
                f"below its true value as above, up to $O(N^{{-3/2}})$ for continuous data."
            )
        else:
            aim = (
                self._cox_snell
                + f"{FIRTH} adds $-g b$ to the score, which removes that bias from the root. We do so for @."
            )
        words = " The estimate, marked by a tilde, is the root that tends to the MLE as $N$ grows. It solves"
        yield self._equations(say(aim + words, self._named(rule.unbiased_in)))
        yield from self._results()

    @_argued.register
    def _mode(self, rule: PosteriorMode) -> Parts:
        yield prior_step(self.family, rule.prior, exchangeable=self.group)
        words = (
            "The estimate, marked by a tilde, maximises the posterior density with respect to @. A stationary "
            "point solves"
        )
        yield self._equations(say(words, self._named(rule.coordinates)))
        yield from self._results()

    @_argued.register
    def _correction(self, rule: BiasCorrected) -> Parts:
        family, unbiased = self.family, rule.unbiased_in
        opening = self._cox_snell
        if unbiased.values == self.written.target.values == self.frame.coordinates.values:
            slopes = rule.expand(self.frame, "estimate", unbiased.values, 1)[1]
            yield family.step(
                say(opening + "For @ this is", family.parameters),
                vector("bias", "b", [-s for s in slopes]),
                exchangeable=self.group,
            )
            yield from self._exact(
                say(r"The corrected estimate, marked by a tilde, is $\tilde u = \hat u - b(\hat u)/N$")
            )
            return
        natural = unbiased.values == family.geometry.theta
        values = list(map(self.frame.express, unbiased.values))
        letter = r"\theta" if natural else "v"
        what = (
            say(r"the natural parameter $\theta$")
            if natural
            else say("$v$ = @" if self.one else "$v$ = (@)", listed(values))
        )
        yield say(
            opening + "We apply this with @ in place of $u$. The corrected estimate, marked by a tilde, is the member "
            rf"of the family with $\tilde {letter} = \hat {letter} - b/N$, where $b$ is taken at the MLE.",
            what,
        )
        yield from self._results()

    @_argued.register
    def _description(self, rule: MinimumDescriptionLength) -> Parts:
        family = self.family
        yield prior_step(family, rule.prior, exchangeable=self.group)
        aim = "is the stationary point, next to the MLE, of" if rule.local else "minimises"
        firth = f" With this prior, that is the penalised likelihood of {FIRTH}." * self.written.in_theorem_two
        yield self._equations(
            say(
                rf"The estimate of {WALLACE_FREEMAN}, marked by a tilde, {aim} the description length "
                rf"$-\sum \ell - \ln (w/\sqrt{{\det g}})$, where the sum is over the observations.{firth} A "
                r"stationary point solves"
            ),
        )
        yield from self._results()

    @_argued.register
    def _bayes(self, rule: ProjectedBayes) -> Parts:
        yield prior_step(self.family, rule.prior, exchangeable=self.group)
        yield say(
            rf"The estimate of {TAKEUCHI}, marked by a tilde, is the member of the family that is closest to the "
            r"predictive density in Kullback–Leibler divergence. Its $\eta$ is the posterior mean of $\eta$. By "
            r"integration by parts, that is @ plus $1/N$ times the posterior mean of the gradient of the log prior, "
            r"both prior and gradient taken in $\theta$. Repeating the step gives a series about the MLE.",
            self.family.mean,
        )
        yield from self._results()

    def _worded(self, message: str) -> list[Any]:
        model = self.family.model
        return worded(message.removesuffix("."), [*model.theta, *model.standard.symbols])

    def _conditions(self) -> Sentence | None:
        """Those for the series to describe the estimator."""
        checks = self.written.checks
        if isinstance(checks, DeriveError):
            reason = (
                "they depend on the log-partition function"
                if self.family.model.unspecified
                else self._worded(checks.reason)
            )
            return say("The conditions for this series were not checked: @.", reason)
        if failing := failures(checks):
            return say("This series is only formal: @.", listed((Sentence(self._worded(f)) for f in failing), "; and "))
        if not self.rule.prior:
            return None
        needs = [Sentence(self._worded(check.title)) for check in checks if check.name != "Assumption 1"]
        latest = max(checks, key=lambda check: (check.depends_on_mean, check.threshold or 0))
        method = (
            "as is proved" if all(c.certainty is Certainty.PROVED for c in checks) else "as was checked numerically"
        )
        verdict = latest.verdict + " for every N" * (latest.verdict == "holds")
        return say(f"The series is valid if @. That @, {method}.", listed(needs, " and "), self._worded(verdict))

    def _equalities(self, quantity: str, values: Sequence[Any]) -> list[Equality]:
        pairs = enumerate(zip(self.written.target.symbols, values, strict=True))
        return [Equality(quantity, (i,), Marked(symbol), value) for i, (symbol, value) in pairs]

    @property
    def _is_bulky(self) -> bool:
        """Whether the term in 1/N² is better given by its general formula."""
        written = self.written
        known = (
            written.order == 2
            and isinstance(self.rule, MinimumDescriptionLength | MeanReduced | ProjectedBayes)
            and not self.one
        )
        return known and self.frame.coordinates == written.target and max(map(length, written.terms[2])) > _BULKY

    def _second_order(self) -> Sentence:
        """From η̃ = x̄ + a/N, where a is taken at the estimate for MDL, and averaged over the posterior for Bayes."""
        words = (
            r"Write $\delta_i$ for the coefficient of $1/N$ in $\tilde u_i$, and let "
            r"$\Gamma_{ijk} = g^{il} (T_{jkl} + \mathrm{E}[\partial_l \ell\, \partial_j \partial_k \ell])$. The "
            r"coefficient of $N^{-2}$ is long when written out. Summed over repeated indices, and at the MLE, it is "
        )
        if not self.rule.is_posterior_mean:
            return say(words + r"$\delta_j \partial_j \delta_i + \Gamma_{ijk} \delta_j \delta_k/2$.")
        return say(
            words
            + r"$\delta_j \partial_j \delta_i + \Gamma_{ijk} \delta_j \delta_k/2 + g^{ij} g^{kl} \partial_j \theta "
            r"\cdot (\partial_k \partial_l a - \Gamma_{nkl} \partial_n "
            r"a)/2$, where $a$ is that gradient of the log prior."
        )

    def _results(self) -> Parts:
        written = self.written
        if twin := written.twin_among(self.earlier):
            yield from self._exact(say(f"It is exactly {the(twin.rule)}"), stated=True)
            return
        shared = written.shares_with(self.earlier)
        if shared:
            other, order = shared
            theorem = f", by Theorem 2 of {TAKEUCHI}" * (written.in_theorem_two and other.in_theorem_two and order == 1)
            agreement = say(
                f"To order ${'1/N' if order == 1 else f'N^{{-{order}}}'}$ it equals {the(other.rule)}{theorem}."
            )
        if not written.series_is_exact:
            series = self._equalities("series", list(zip(*written.terms, strict=True)))
            if self._is_bulky:
                if not shared:
                    first = WrittenEstimator(self.rule, written.target, self.family.geometry.frame(written.target))
                    yield Step(say("As a series about the MLE,"), [], first.series_block())
                yield Step(
                    say("@ @", agreement, self._second_order()) if shared else self._second_order(), series, None
                )
            elif not shared:
                yield Step(say("As a series about the MLE,"), series, written.series_block())
            elif order < written.order:
                yield Step(say("@ Beyond that order,", agreement), series, written.series_block(order + 1))
            else:
                yield Step(agreement, series, None)
            if conditions := self._conditions():
                yield conditions
        if written.series_is_exact and shared and order == written.order:
            yield from self._exact(say("@ There are no further terms", agreement))
        else:
            yield from self._exact(None)

    def _exact(self, sentence: Sentence | None, stated: bool = False) -> Parts:
        """A `sentence` says what the formula is without showing it. Its condition may have been `stated` already."""
        exact, checks = self.written.exact, self.written.checks
        if not isinstance(exact, Exact):
            if isinstance(checks, DeriveError) or not failures(checks):
                absent = isinstance(exact, DoesNotExist)
                yield (
                    say("There is no estimate: @.", self._worded(exact.reason))
                    if absent
                    else say("No closed form was found for finite $N$.")
                )
            return
        block = self.written.exact_block(exact)
        if exact.values == self.written.target.symbols and not sentence:
            sentence = say("Here that is the MLE itself")
        if sentence:
            conditions = [] if stated else spoken_conditions(block)
            sentence = say("@.", listed([sentence, *conditions]))
        equalities = self._equalities("exact", exact.values)
        yield Step(
            sentence
            or say(
                "In the parameters of the model, that is exactly"
                if self.rule.removes_bias_in and self.written.series_is_exact
                else "In closed form,"
            ),
            equalities,
            None if sentence else block,
            condition=exact.condition,
        )
        if exact.certainty is Certainty.CHECKED:
            yield say(CHECKED)
