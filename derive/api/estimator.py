"""The estimators, and the methods that they share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import mpmath
import sympy as sp

from derive import limits
from derive.api.arguments import (
    Coords,
    Definitions,
    Expression,
    Number,
    Numbers,
    Observations,
    Renaming,
    Truth,
)
from derive.api.estimate import Estimate
from derive.api.family import Family
from derive.api.observations import data_of
from derive.api.posterior import Posterior
from derive.api.results import Assumptions, Formula, Series
from derive.errors import DeriveError, InvalidInput, require_numbers, suggestion
from derive.estimators.rule import METHODS, Rule
from derive.expansions.series import rank_of
from derive.geometry.frame import Frame
from derive.geometry.geometry import COORDINATE_NAMES
from derive.inference.digits import read_digits
from derive.inference.mixture import Mixture
from derive.inference.sample import read_sample
from derive.models.priors import PriorDensity
from derive.numerics.domains.region import as_condition
from derive.parallel import require_executor, spread
from derive.public_calls import public
from derive.symbolic.arguments import entries_of, parse, whole_number
from derive.symbolic.shared_parts import symbols_in

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from derive.api.coding import Redundancies, TwoPartLength
    from derive.api.compiled import Compiled
    from derive.data.fitting import Data, RowData
    from derive.reports.derivation import Derivation
    from derive.reports.finishing import Style


class Estimator:
    """Made by `mle`, `bias_corrected`, `bias_reduced`, `mdl`, `posterior_mode` or `projected_bayes`."""

    def __init__(self, family: Family, rule: Rule) -> None:
        self.family, self.rule = family, rule

    def __repr__(self) -> str:
        return f"<{self.title} for {self.family.name}>"

    @property
    def title(self) -> str:
        return self.rule.full_title

    @public
    def evaluate(self, n: Number, mean: Numbers, digits: int | None = None, method: str = "auto") -> Estimate:
        """The estimate from n observations whose statistic has this mean. Each digit is right, or it raises.

        >>> import derive, families, mpmath
        >>> bayes = derive.projected_bayes(families.bernoulli(), "exp(-t**2/2)")
        >>> mpmath.nstr(bayes.evaluate(n=10, mean="3/10", digits=25).standard["p"], 25)
        '0.361233147641579175872958'
        """
        if not isinstance(method, str) or method not in METHODS:
            raise InvalidInput(f"method must be one of {', '.join(METHODS)}{suggestion(str(method), METHODS)}")
        sample = read_sample(self.family.likelihood, n, mean)
        return Estimate(*self.rule.solve(sample, read_digits(digits), method), self.rule)

    @public
    def fit(
        self,
        data: Observations,
        weights: Observations | None = None,
        digits: int | None = None,
        *,
        unit: str | None = None,
        exposure: Observations | None = None,
        censored: Observations | None = None,
    ) -> Estimate:
        """The estimate from observations: a list, an array or pandas columns, with one row for each.

        `weights` are frequencies. Missing values are skipped, and counted in the estimate's `missing`.
        `unit` is "degrees", "percent", or "parts" to scale each row to the family's total.
        With an `exposure`, a row is the total over so many units of observation, as a count over some years is.
        Where `censored` is true, the value is only a lower bound.

        >>> import derive, families, mpmath
        >>> mpmath.nstr(derive.mle(families.gamma()).fit([1000.001, 1000.002, 1000.003]).standard["shape"], 15)
        '1500006000005.42'
        """
        return fit_shared(self.rule, data_of(self.family, data, weights, unit, exposure, censored), digits)

    @public
    def compile(self, coords: Coords = "standard") -> Compiled:
        """A NumPy function of n and an array of means, (rows, d) in and out.

        >>> import derive, families
        >>> derive.projected_bayes(families.bernoulli()).compile()(9, [[0], [1/3]]).round(12).tolist()
        [[0.05], [0.35]]
        """
        from derive.api.compiled import Compiled
        from derive.estimators.compiled import Batch

        _ = self.family.likelihood.expected  # it says so if there is no mean
        target = self.rule.geometry.coordinates(coords)
        return Compiled(Batch(self.rule, target), tuple(map(str, target.symbols)))

    def sweep(
        self, n: Numbers, means: Iterable[Numbers], digits: int | None = None, executor: Executor | None = None
    ) -> list[Estimate | DeriveError]:
        """`evaluate` for each mean, with one n or one for each. Where it would raise, the list holds the error."""

        require_executor(executor)
        import numpy as np  # formulas never need it, and start faster without

        if not np.iterable(means) or isinstance(means, str | bytes | Mapping):
            raise InvalidInput(
                f"means must be a list or an array with one mean in each row, not {type(means).__name__}"
            )
        rows = list(entries_of(means))
        sizes = list(entries_of(n)) if np.iterable(n) and not isinstance(n, str) else [n] * len(rows)
        if len(sizes) != len(rows):
            raise InvalidInput(f"n must be one number or one for each of the {len(rows)} means, not {len(sizes)}")
        return spread(partial(_attempt, self, read_digits(digits)), list(zip(sizes, rows, strict=True)), executor)

    @public
    def formula(
        self,
        coords: Coords = "standard",
        written_in: Coords | None = None,
        *,
        definitions: Definitions | None = None,
        symbols: Renaming | None = None,
    ) -> Formula:
        """The exact estimate for finite N, in the MLE's values of `written_in` or else `coords`.

        Where it is shown, it uses the parts that `definitions` name, and the new names in `symbols`.

        >>> import derive, families
        >>> formula = derive.mdl(families.normal(), "uniform-eta").formula()
        >>> formula[1], formula.condition
        (N*variance/(N - 3), N > 3)
        """
        geometry = self.rule.geometry
        target = geometry.coordinates(coords)
        frame = geometry.best_frame(target, "standard") if written_in is None else geometry.frame(written_in)
        form = self.rule.closed_form(target, frame)
        shown = form.values, as_condition(form.margins), form.frame.symbols, form.coordinates.symbols
        values, condition, arguments, names = map(self.family.present, shown)
        style = style_of([self], target.symbols + frame.symbols, definitions, symbols)
        return Formula(
            values, condition, arguments, names, form.certainty, (self.rule, target, frame.coordinates), style
        )

    @public
    def code(self, language: str = "python", coords: Coords = "standard", order: int | None = None) -> str:
        """Source in "python", "c", "r" or "julia": the exact formula, or failing that or for an `order` the series."""
        from derive.codegen.routines import routines
        from derive.codegen.source import source

        return source(routines(self.rule, coords, order), language)

    def derivation(
        self,
        coords: Coords = "standard",
        order: int = 1,
        symbols: Renaming | None = None,
        mean: Numbers | None = None,
        *,
        definitions: Definitions | None = None,
        truth: Truth | None = None,
    ) -> Derivation:
        """The argument from the density to this estimator.

        `symbols` renames, and `definitions` names parts. `mean` is the mean of the statistic in the table of exact
        values, and `truth` the parameter in a bias correction's table.

        >>> import derive, families
        >>> steps = derive.projected_bayes(families.poisson()).derivation(symbols={"rate": "mu", "N": "n"}).steps
        >>> steps[-1].equalities[0].value
        mu + 1/(2*n)
        """
        return derivation_of([self], coords, order, symbols, mean, definitions, truth)

    @public
    def equation(self, coords: Coords | None = None) -> tuple[sp.Eq, ...]:
        """What MDL, a posterior mode or a bias reduction solves, in its own values and the mean of the statistic."""
        if not (sides := self.family.present(self.rule.estimating_equations(_frame(self.rule, coords)))):
            raise InvalidInput(f"the {self.rule.title} estimator has no estimating equation")
        names = ["xbar"] if len(sides) == 1 else [f"xbar_{i + 1}" for i in range(len(sides))]
        return tuple(sp.Eq(sp.Symbol(name), side, evaluate=False) for name, side in zip(names, sides, strict=True))

    def expansion(
        self,
        order: int = 1,
        coords: Coords | None = None,
        written_in: Coords | None = None,
        *,
        definitions: Definitions | None = None,
        symbols: Renaming | None = None,
    ) -> Series:
        """The estimate as a formal series in 1/N about the MLE: by default of η, or else of the standard parameters.

        >>> import derive, families
        >>> derive.projected_bayes(families.bernoulli(), "jeffreys").expansion(order=2).terms
        ((p,), (1/2 - p,), (p - 1/2,))
        """
        coords = coords if coords is not None else "standard" if self.family.model.form else "eta"
        return series_of(self, "estimate", coords, order, written_in, definitions, symbols)

    def bias(
        self,
        of: Expression | Coords = "standard",
        order: int = 1,
        written_in: Coords | None = None,
        *,
        definitions: Definitions | None = None,
        symbols: Renaming | None = None,
    ) -> Series:
        """The bias of a function of the estimate, or of each of some coordinates, as a series at the true parameter."""
        return series_of(self, "bias", of, order, written_in, definitions, symbols)

    def mse(
        self,
        of: Expression | Coords = "standard",
        order: int = 1,
        written_in: Coords | None = None,
        *,
        definitions: Definitions | None = None,
        symbols: Renaming | None = None,
    ) -> Series:
        """The mean squared error, likewise."""
        return series_of(self, "mse", of, order, written_in, definitions, symbols)

    @public
    def assumptions(self) -> Assumptions:
        """Which of the paper's assumptions hold, and from which N.

        >>> import derive, families
        >>> derive.projected_bayes(families.normal(), "jeffreys").assumptions().condition
        N > 2
        """
        return Assumptions(self.rule.assumptions)

    @public
    def posterior(self, n: Number, mean: Numbers, digits: int | None = None) -> Posterior:
        """The posterior under this estimator's prior."""
        prior = self._prior("posterior")
        return Posterior(Mixture(prior, read_sample(self.family.likelihood, n, mean), read_digits(digits)))

    def _prior(self, purpose: str) -> PriorDensity:
        if self.rule.prior is None:
            raise InvalidInput(f"the {self.rule.title} estimator has no prior, and so no {purpose}")
        require_numbers(self.rule.symbolic)
        return self.rule.prior

    @public
    def mixture_length(self, n: Number, mean: Numbers, digits: int | None = None) -> mpmath.mpf:
        """−ln f_w(x^N) in nats, for the Bayes mixture with this prior. Subtract Σ ln carrier(x_t) for the data's."""
        return mpmath.fneg(self.posterior(n, mean, digits).log_evidence(), exact=True)

    @public
    def two_part_length(self, n: Number, mean: Numbers, digits: int | None = None) -> TwoPartLength:
        """The length of Section V's two-part code for this estimate and prior, with its quantisation widths."""
        from derive.api.coding import TwoPartLength
        from derive.coding.lengths import quantisation_widths, two_part_lengths

        prior, sample = self._prior("code for the parameter"), read_sample(self.family.likelihood, n, mean)
        solution, offered = self.rule.solve(sample, read_digits(digits))
        digits = digits or min(offered, 15)
        lengths = two_part_lengths(solution, prior, digits)
        return TwoPartLength(**lengths, widths=quantisation_widths(solution, digits), digits=digits)

    @public
    def redundancy(self, truth: Truth, n: Numbers, samples: int | None = None, seed: int = 0) -> Redundancies:
        """R_N of Section I for the Bayes mixture with this prior, for each truth and n as in `compare`."""
        from derive.api.coding import redundancies

        return redundancies(self.rule, self._prior("mixture"), truth, n, samples, seed)


@public
def series_of(
    estimator: Estimator,
    quantity: str,
    of: Expression | Coords,
    order: int,
    written_in: Coords | None,
    definitions: Definitions | None = None,
    symbols: Renaming | None = None,
) -> Series:
    """Behind `expansion`, `bias` and `mse`. Under any other name, the estimate of a function."""
    geometry, present, frame = estimator.rule.geometry, estimator.family.present, _frame(estimator.rule, written_in)
    order = whole_number(order, "order", 0, limits.ORDER)
    if quantity == "estimate" or isinstance(of, Mapping) or (isinstance(of, str) and of in COORDINATE_NAMES):
        coordinates = geometry.coordinates(of)
        names, functions = coordinates.symbols, coordinates.values
    else:
        functions = (parse(of, geometry.scope, "of"),)
        names = (parse(of, {name: sp.Symbol(name, real=True) for name in geometry.scope}, "of"),)
    style = style_of([estimator], [*frame.symbols, *symbols_in(*names)], definitions, symbols)
    terms = estimator.rule.expand(frame, quantity, functions, order)
    source = estimator.rule, frame.coordinates, terms
    return Series(
        present(terms),
        present(frame.symbols),
        names,
        quantity,
        partial(estimator.rule.caveats, rank_of(quantity, order)),
        source,
        functions,
        style,
    )


@public
def style_of(
    estimators: Sequence[Estimator],
    further: Iterable[sp.Symbol],
    definitions: Definitions | None,
    symbols: Renaming | None,
) -> Style | None:
    """How the user wants their results shown."""
    if definitions is None and symbols is None:
        return None
    from derive.reports.finishing import read_style

    constants = [constant for estimator in estimators for constant in estimator.rule.constants]
    return read_style(estimators[0].rule.geometry, [*further, *constants], definitions, symbols)


def _frame(rule: Rule, coords: Coords | None) -> Frame:
    return rule.geometry.best_frame("standard") if coords is None else rule.geometry.frame(coords)


@public
def fit_shared(rule: Rule, data: Data | RowData, digits: int | None) -> Estimate:
    """As `Estimator.fit`, for observations that several estimators share."""
    digits, rule = read_digits(digits), rule.on(data.likelihood)
    return Estimate(*data.solve(lambda sample: rule.solve(sample, digits), digits), rule, data.counts.missing)


@public
def derivation_of(
    estimators: Sequence[Estimator],
    coords: Coords = "standard",
    order: int = 1,
    symbols: Renaming | None = None,
    mean: Numbers | None = None,
    definitions: Definitions | None = None,
    truth: Truth | None = None,
) -> Derivation:
    """As `Estimator.derivation`, for several estimators of one family."""
    from derive.reports.derivation import Derivation
    from derive.reports.finishing import Style

    rules = [estimator.rule for estimator in estimators]
    if not rules or len({rule.kind for rule in rules}) < len(rules) or len({id(e.family) for e in estimators}) > 1:
        raise InvalidInput("a derivation needs estimators of one family, and at most one of each kind")
    family, order = estimators[0].family, whole_number(order, "order", 1, limits.ORDER)
    target, declared = family.geometry.coordinates(coords), family.model.scope
    if reused := [name for name, value in target.scope.items() if declared.get(name, value) != value]:
        raise InvalidInput(f"{reused[0]} would mean two things in one derivation; give the coordinate another name")
    if mean is not None or truth is not None:
        family.model.require_full("a report's table of numbers")
    if truth is not None and not any(rule.removes_bias_in for rule in rules):
        raise InvalidInput("truth is for the table of a bias correction, and there is none")
    return Derivation(
        rules, target, order, style_of(estimators, target.symbols, definitions, symbols) or Style(), mean, truth
    )


def _attempt(estimator: Estimator, digits: int | None, row: tuple[Number, Numbers]) -> Estimate | DeriveError:
    try:
        return estimator.evaluate(*row, digits)
    except DeriveError as error:
        return error
