"""Each estimator from its definition to its result. Citations are of Takeuchi (1997)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, singledispatchmethod

import sympy as sp

from derive.declaration.model import Coordinates
from derive.errors import DeriveError, DoesNotExist, NoClosedForm, PrecisionNotReached
from derive.estimators.bias_corrected import BiasCorrected
from derive.estimators.maximum_likelihood import MaximumLikelihood
from derive.estimators.mdl.rule import MinimumDescriptionLength
from derive.estimators.projected_bayes import ProjectedBayes
from derive.estimators.rule import Rule
from derive.expansions.series import Terms
from derive.geometry.frame import Frame
from derive.inference.assumptions import Assumption
from derive.models.priors import PriorDensity
from derive.numerics.domains.region import as_condition
from derive.public_calls import public
from derive.reports.abbreviate import SHORT
from derive.reports.document import Marked, Sentence, Table
from derive.reports.family_steps import Equality, Step, vector
from derive.reports.notation import listed, own, say, worded
from derive.symbolic.shared_parts import tree_size

_PRIORS = {
    "jeffreys": r"Jeffreys', $\sqrt{\det g}$",
    "uniform-theta": r"uniform in $\theta$",
    "uniform-eta": r"uniform in $\eta$, so proportional to $\det g$",
    "uniform-standard": "uniform in the usual parameters",
}


def prior_step(prior: PriorDensity, frame: Frame) -> Step:
    words = (
        f"The prior is {_PRIORS[prior.label]}. " if prior.label in _PRIORS else "The prior is chosen for the problem. "
    )
    return Step(
        say(words + r"With respect to $d\theta$, and up to a constant factor, its density is"),
        [Equality("prior", (), own("w"), frame.express(prior.density))],
    )


class EstimatorSteps:
    """An estimator with no words of its own is shown by its series and its formula."""

    def __init__(self, rule: Rule, target: Coordinates, frame: Frame, order: int) -> None:
        self.rule, self.geometry, self.target, self.frame, self.order = rule, rule.geometry, target, frame, order

    @cached_property
    def terms(self) -> Terms:
        return self.rule.expand(self.frame, "estimate", self.target.values, self.order)

    @cached_property
    def checks(self) -> list[Assumption] | DeriveError:
        try:
            return list(public(lambda: self.rule.assumptions)())
        except DeriveError as error:
            return error

    def parts(self) -> Iterator[Step | Sentence | Table]:
        own_words = self._argued(self.rule)
        return (replace(part, estimator=self.rule.kind) if isinstance(part, Step) else part for part in own_words)

    @singledispatchmethod
    def _argued(self, rule: Rule) -> Iterator[Step | Sentence | Table]:
        yield from self._assumptions()
        yield from self._results(r"As a series about the maximum-likelihood estimate,")

    def _worded(self, message: object) -> list[object]:
        model = self.geometry.model
        return worded(str(message).removesuffix("."), [*model.theta, *model.standard.symbols])

    def _assumptions(self) -> Iterator[Sentence | Table]:
        if isinstance(self.checks, DeriveError):
            unspecified = self.geometry.model.unspecified
            reason = "they depend on the log-partition function" if unspecified else self._worded(self.checks)
            yield say("The assumptions were not checked: @.", reason)
            return
        yield say("The expansion rests on these conditions.")
        rows = [
            [c.name[0].upper() + c.name[1:], c.statement, say("@ (@)", self._worded(c.verdict), c.method)]
            for c in self.checks
        ]
        yield Table(["Condition", "Statement", "Verdict"], rows)

    @_argued.register
    def _likelihood(self, rule: MaximumLikelihood) -> Iterator[Step | Sentence | Table]:
        yield Step(
            say(
                r"The log-likelihood is $N(\theta^i \bar x_i - \psi(\theta))$ up to a constant. It is concave, and "
                r"its gradient vanishes where $\hat\eta = \bar x$ (Section II). So the estimate solves"
            ),
            vector("mean", r"\bar x_{#}", map(self.frame.field.expression, self.frame.eta)),
            hats=self.frame.symbols,
        )
        if eta := self.geometry.find_frame(self.geometry.eta_coordinates):
            means = [
                sp.Symbol("xbar" + f"_{i + 1}" * (self.geometry.size > 1), real=True) for i in range(len(eta.theta))
            ]
            values = self.geometry.between(eta.coordinates, self.target)
            rows = self._rows("mle", [v.xreplace(dict(zip(eta.symbols, means, strict=True))) for v in values], "mle")
            if self.target.values != self.geometry.eta:
                yield Step(say("For a mean in the interior of its range, the solution is"), rows)

    @_argued.register
    def _correction(self, rule: BiasCorrected) -> Iterator[Step | Sentence | Table]:
        slopes = rule.expand(self.frame, "estimate", rule.unbiased_in.values, 1)[1]
        natural = rule.unbiased_in.values == self.geometry.theta
        yield Step(
            say(
                r"In the coordinates $\mathsf{u}$ = (@), the maximum-likelihood estimate has the bias $\mathsf{b}/N$ "
                r"to first order, where $\mathsf{b} = g_{kl}\, \partial^k \partial^l \mathsf{u}/2$ and "
                r"$\partial^k = \partial/\partial\eta_k$ (Section VI). Here",
                listed(rule.unbiased_in.symbols if natural else map(self.frame.express, rule.unbiased_in.values)),
            ),
            vector("bias", r"\mathsf{b}^{#}" if natural else r"\mathsf{b}_{#}", [-slope for slope in slopes]),
        )
        yield from self._assumptions()
        lemma = r" By Lemma 3, this moves $\eta$ by $\mathsf{c}/N$ to first order:" if natural else r" In $\eta$,"
        yield from self._results(
            r"Equation (13) subtracts $\mathsf{b}/N$, taken at the maximum-likelihood estimate, from that estimate of "
            r"$\mathsf{u}$." + lemma
        )

    @_argued.register
    def _description(self, rule: MinimumDescriptionLength) -> Iterator[Step | Sentence | Table]:
        frame, rho = self.frame, rule.prior.over_jeffreys
        yield prior_step(rule.prior, frame)
        aim = "is the stationary point, next to the maximum-likelihood estimate, of" if rule.local else "minimises"
        yield Step(
            say(
                rf"The estimate {aim} the description length $-N(\theta^i \bar x_i - \psi(\theta)) - \ln\rho(\theta)$, "
                r"where $\rho = w/\sqrt{\det g}$ (Section V). By equation (1), "
                r"$\partial_i \ln\rho = \partial_i \ln w - \mathsf{c}_i$, that is,"
            ),
            vector(
                "rho_score",
                r"\partial_{#} \ln\rho" if len(frame.theta) > 1 else r"\partial_\theta \ln\rho",
                map(frame.field.expression, rho.score(frame)),
            ),
        )
        yield Step(
            say(
                r"Where the length is smooth and stationary, $\bar x_i = \eta_i - \partial_i \ln\rho/N$ "
                "(proof of Lemma 1). Substituting gives an equation in the estimate's own values:"
            ),
            vector("estimating_equation", r"\bar x_{#}", rule.estimating_equations(frame)),
            hats=frame.symbols,
            accent="tilde",
        )
        yield from self._assumptions()
        yield from self._results(r"Solving it by iteration from $\hat\eta = \bar x$ gives, as in Lemma 1,")

    @_argued.register
    def _bayes(self, rule: ProjectedBayes) -> Iterator[Step | Sentence | Table]:
        frame = self.frame
        yield prior_step(rule.prior, frame)
        yield Step(
            say(
                r"The member closest to the Bayes mixture has as its $\tilde\eta$ the posterior mean of $\eta$ "
                r"(Proposition 1). Integration by parts turns this into $\tilde\eta_i = \bar x_i + "
                r"\mathrm{E}[\partial_i \ln w \mid x^N]/N$ plus a boundary term, by equation (3). For this prior,"
            ),
            vector(
                "score",
                r"\partial_{#} \ln w" if len(frame.theta) > 1 else r"\partial_\theta \ln w",
                map(frame.field.expression, rule.prior.score(frame)),
            ),
        )
        yield from self._assumptions()
        yield from self._results(
            "Under the assumptions, the boundary term is exponentially small by equation (5), and the posterior mean "
            "tends to the value at the maximum-likelihood estimate by equation (4). That is Theorem 1. Applying "
            r"equation (3) again to powers of $\eta - \bar x$ gives the remainder and any further terms, "
            "for a smooth prior:"
        )

    def _rows(self, quantity: str, values: list, kind: str = "estimate") -> list[Equality]:
        pairs = enumerate(zip(self.target.symbols, values, strict=True))
        return [Equality(quantity, (i,), Marked(symbol, kind), value) for i, (symbol, value) in pairs]

    def _results(self, words: str) -> Iterator[Step | Sentence]:
        hats, in_eta = self.frame.symbols, self.target.values == self.geometry.eta
        terms = self.terms if in_eta else self.rule.expand(self.frame, "estimate", self.geometry.eta, self.order)
        yield Step(say(words), vector("eta_series", r"\tilde\eta_{#}", zip(*terms, strict=True)), hats=hats)
        if not in_eta:
            yield Step(
                say(r"Taylor's theorem about $\hat\eta$ carries this over to @:", listed(self.target.symbols)),
                self._rows("series", list(zip(*self.terms, strict=True))),
                hats=hats,
            )
        if isinstance(self.checks, list) and (failing := [c.name for c in self.checks if not c.holds]):
            names = " and ".join("steepness" if name == "steep" else name for name in failing)
            yield say("This expansion is only formal here, because of the failure of @.", names)
        try:
            form = public(self.rule.closed_form)(self.target, self.frame)
        except DoesNotExist as error:
            yield say("There is no formula for finite $N$: @.", self._worded(error))
        except (NoClosedForm, PrecisionNotReached):
            yield say("No closed form was found for finite $N$.")
        else:
            # A correction's only condition is to stay in the natural domain, which can take pages to write out.
            spoken = not self.rule.prior and sum(map(tree_size, form.margins)) > SHORT
            yield Step(
                say(
                    "For finite $N$"
                    + ", provided that it lies in the natural domain," * spoken
                    + " the estimate is exactly"
                ),
                self._rows("exact", list(form.values)),
                hats=hats,
                condition=sp.true if spoken else as_condition(form.margins),
            )
