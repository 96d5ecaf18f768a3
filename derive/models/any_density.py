"""The likelihood of a model that is known by its density alone: N times the mean of ℓ over the observations."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from math import prod

import sympy as sp

from derive.declaration.measures import whole_trial
from derive.declaration.model import GivenDensity, Model
from derive.errors import InvalidInput
from derive.evaluation.balls import Ball, Vector, to_rational
from derive.evaluation.on_balls import ball
from derive.expansions.stochastic import partitions
from derive.models.general import General
from derive.models.likelihood import Located, Member
from derive.models.pivots import Pivot, find_pivot
from derive.numerics.averages.expectations import NamedExpectation
from derive.numerics.cells import Bounds
from derive.numerics.domains.region import Region
from derive.numerics.sums.runs import gaps_of, runs
from derive.numerics.tails.rays import VOID
from derive.symbolic.averages import Averaged, Factor, Index, Law, Stretch
from derive.symbolic.cumulant_function import Cumulant
from derive.symbolic.field import Field
from derive.symbolic.functions import in_plainer_functions
from derive.symbolic.large_constants import applied
from derive.symbolic.roots import Unsolved, roots
from derive.symbolic.separation import logarithm
from derive.symbolic.shared_parts import Differentiator, holds, parts, substitute, symbols_in

_ROWS_IN_TAILS = 5
_GAP, _LINE = sp.Dummy("t", positive=True), sp.Dummy("t", real=True)


def log_of(density: sp.Expr, x: sp.Symbol, field: Field) -> sp.Expr:
    """Factor by factor, so that nothing overflows. Otherwise as typed, so that x − μ is not multiplied out."""
    if isinstance(density, sp.Piecewise):
        return sp.Piecewise(
            *[(log_of(value, x, field) if value != 0 else -sp.oo, case) for value, case in density.args]
        )
    terms, rest = [], []
    for factor in sp.Mul.make_args(density):
        base, power = factor.as_base_exp()
        if base is sp.E:
            terms.append(power)
        elif isinstance(base, sp.gamma):
            terms.append(power * applied(sp.loggamma, *base.args))
        elif isinstance(base, sp.factorial | sp.binomial | sp.beta):
            terms.append(power * log_of(in_plainer_functions(base), x, field))
        elif base.is_Mul and all(field.sign(part) > 0 for part in base.args):
            terms.append(power * log_of(base, x, field))
        elif field.sign(base) > 0 or not power.is_integer:
            terms.append(power * sp.log(base, evaluate=base.is_number))
        else:
            rest.append(factor)
    return sp.Add(*terms, sp.log(sp.Mul(*rest), evaluate=not rest))


def at_zero_apart(log: sp.Expr, x: sp.Symbol, ends: Bounds, discrete: bool) -> sp.Expr:
    """Where x has a power that moves and may be 0, the derivatives would otherwise hold 0·ln 0."""
    zero, (low, high) = {x: sp.S.Zero}, ends
    inside = (low is None or low.is_negative or (discrete and low == 0)) and (high is None or high.is_positive)
    powers = [p for p in parts(log) if p.is_Pow and symbols_in(p.exp) and p.base.xreplace(zero) == 0]
    if not inside or not powers or holds(sp.Piecewise, log):
        return log
    return sp.Piecewise((*substitute([log], dict.fromkeys(powers, sp.S.Zero) | zero), sp.Eq(x, 0)), (log, True))


@lru_cache(maxsize=32)
def _pivot(form: GivenDensity, x: sp.Symbol, region: Region) -> Pivot | None:
    if holds(sp.Piecewise | Cumulant | NamedExpectation, form.density):
        return None
    return find_pivot(form.density, logarithm(form.density, x, region.theta), x, form.ends, form.margins, region)


def stretch_between(ends: Bounds, x: sp.Symbol, log_density: sp.Expr) -> Stretch:
    low, high = ends
    if low is None and high is None:
        place, slope = _LINE, sp.S.One
    elif low is None or high is None:
        place, slope = high - _GAP if low is None else low + _GAP, sp.S.One
    else:
        place, slope = (low + high * _GAP) / (1 + _GAP), (high - low) / (1 + _GAP) ** 2
    (variable,) = symbols_in(place) & {_GAP, _LINE}
    return Stretch(variable, place, substitute([log_density], {x: place})[0] + sp.log(slope))


class AnyDensity(General):
    """The one summary of the data is the observations themselves."""

    has_mean = False

    def __init__(self, model: Model, summaries: int = 1) -> None:
        assert isinstance(model.form, GivenDensity) and model.observation is not None
        self.form, (self.x,), self.discrete = model.form, model.observation.x, bool(model.observation.integer)
        self.arguments = (*model.theta, *model.natural.constants)
        gaps = [gap + sp.S.Half * int(self.discrete) for gap in gaps_of(self.x, self.form.ends)]
        self.log_density = log_of(
            self.form.density, self.x, Field([*model.natural.positive, *gaps, *self.form.margins])
        )
        self.log_density = at_zero_apart(self.log_density, self.x, self.form.ends, self.discrete)
        self.pivot = None if self.discrete else _pivot(self.form, self.x, model.natural)
        self.terms, self.moment = (self.log_density,), cache(self._moment)
        super().__init__(model, summaries)

    # The data

    @cached_property
    def laws_of_rows(self) -> tuple[Law, ...]:
        return (Law(self.x, self.arguments, self.log_density, self.form.margins),)

    def weights(self, n: sp.Expr, mean: Sequence[sp.Expr]) -> list[sp.Expr]:
        return [n]

    def _mean_log(self, mean: Sequence[sp.Expr]) -> sp.Expr:
        from derive.numerics.averages.over_rows import RowMean  # formulas never need NumPy, and start faster without

        pairs = zip(self.laws_of_rows, mean, strict=True)
        return sp.Add(*[RowMean(Averaged(law, (Factor(()),)), *self.arguments, rows) for law, rows in pairs])

    def log(self, n: sp.Expr, mean: Sequence[sp.Expr]) -> sp.Expr:
        return n * self._mean_log(mean)

    def terms_for(self, n: sp.Expr, mean: Sequence[sp.Expr]) -> tuple[sp.Expr, ...]:
        """Written out for a few rows with the same N and the same extremes, so that they have asymptotic series."""
        terms, margins = [], []
        for law, rows in zip(self.laws_of_rows, mean, strict=True):
            pairs = rows.thinned(_ROWS_IN_TAILS).pairs(n)
            terms += [share * substitute([law.log_density], {self.x: x})[0] for x, share in pairs]
            margins += [margin.xreplace({self.x: x}) > 0 for margin in law.margins for x, _ in (pairs[0], pairs[-1])]
        return (sp.Piecewise((sp.Add(*terms), sp.And(*margins)), (VOID, True), evaluate=not margins),)

    def locate(self, mean: Sequence[sp.Expr | Ball], log_scale: float, start: Vector | None = None) -> Located:
        return super().locate(mean, max(rows.log_scale for rows in mean))

    def typical_rows(self) -> tuple[sp.Expr, ...]:
        from derive.numerics.averages.over_rows import Rows

        at, count = dict(zip(self.theta, map(to_rational, self.start), strict=True)), 5
        if self.discrete:
            first, last = self.form.ends[0] or sp.S.Zero, self.form.ends[1]
            points = [first + k if last is None else min(first + k, last) for k in (0, 0, 1, 2, 5)]
        else:
            variable, x, _ = self.law.stretches[0]
            places = [substitute([x], at | {variable: sp.Rational(k * k, 7)})[0] for k in range(1, count + 1)]
            points = [to_rational(ball(place)) for place in places]
        return (Rows.exactly([(point, sp.Rational(1, count)) for point in points]),)

    @property
    def expected(self) -> tuple[sp.Expr, ...]:
        name = "this model" if self.model.name == "family" else f"the {self.model.name} model"
        raise InvalidInput(f"{name} has no sufficient mean; fit it to the observations themselves")

    def density_at(self, x: sp.Expr) -> sp.Expr:
        inside = sp.And(*[margin > 0 for margin in self.form.margins])
        return substitute([sp.Piecewise((self.form.density, inside), (0, True))], {self.x: x})[0]

    # Expectations

    @cached_property
    def ends(self) -> Bounds:
        """Of the support, with those that move."""
        (low, high), region = self.form.ends, self.model.natural
        for margin in self.form.margins:
            side = region.sign(slope) if self.x not in symbols_in(slope := Differentiator()(margin, self.x)) else 0
            try:
                found = roots(Field(region.positive), margin, self.x) if side else []
            except Unsolved:
                found = []
            if len(found) != 1:
                raise InvalidInput(f"cannot tell on which side the support ends where {margin} = 0; narrow the domain")
            (end,) = found
            old = low if side > 0 else high
            if not (inwards := 1 if old is None else region.sign(side * (end - old))):
                raise InvalidInput(f"cannot tell whether the support ends at {end} or at {old}; narrow the domain")
            if inwards > 0:
                low, high = (end, high) if side > 0 else (low, end)
        return low, high

    def law_between(self, ends: Bounds, whole: bool = False, further: tuple[sp.Symbol, ...] = ()) -> Law:
        law = Law(
            self.x, (*self.arguments, *further), self.log_density, whole=whole, positive=self.model.natural.positive
        )
        if self.discrete:
            return replace(law, counts=ends)
        trial = whole_trial(self.model.natural.constants, False)
        fixed = not symbols_in(*(end for end in ends if end is not None))
        found = runs(self.x, ends, False, [self.log_density], trial) if fixed else []
        parts = [((run.low, run.high), run.formula(self.log_density)) for run in found] or [(ends, self.log_density)]
        return replace(law, stretches=tuple(stretch_between(own, self.x, log) for own, log in parts))

    @cached_property
    def law(self) -> Law:
        if self.pivot is None:
            return self.law_between(self.ends, whole=True)
        positive = self.model.natural.positive
        return Law(self.x, self.arguments, self.log_density, stretches=self.pivot.stretches, positive=positive)

    def named(self, law: Law, indices: Sequence[Index]) -> sp.Expr:
        factors = tuple(map(Factor, indices))
        vanishes = any(law.derivative(factor) == 0 for factor in factors)
        return sp.S.Zero if vanishes else NamedExpectation(Averaged(law, factors), *law.arguments)

    def _moment(self, indices: tuple[Index, ...]) -> sp.Expr:
        closed = self.pivot and self.pivot.moment(indices)
        return self.named(self.law, indices) if closed is None else closed

    def joint_cumulant(self, indices: Sequence[Index]) -> sp.Expr:
        splits = (blocks for blocks in partitions(indices) if blocks[1:])
        rest = sp.Add(*[prod(self.cumulant(*block) for block in blocks) for blocks in splits])
        return self.moment(tuple(indices)) - rest

    def needs(self, rank: int) -> list[sp.Expr]:
        return self.pivot.needs(rank) if self.pivot else []

    @cached_property
    def summed(self) -> bool:
        return holds(Cumulant | NamedExpectation, self.log_density, *self.geometry.metric)

    def cross_entropy(self, other: Sequence[sp.Symbol], index: Index = ()) -> sp.Expr:
        """E_θ of a derivative of ℓ at the `other` parameters, in those."""
        theirs = substitute([self.log_density], dict(zip(self.theta, other, strict=True)))[0]
        law = replace(self.law, arguments=(*self.arguments, *other), other=theirs)
        factor = Factor(tuple(len(self.arguments) + axis for axis in index), of_other=True)
        return NamedExpectation(Averaged(law, (factor,)), *law.arguments)

    def divergence(self, first: Member, second: Member) -> sp.Expr:
        other = [sp.Dummy(real=True) for _ in self.theta]
        own, theirs = list(first(self.theta)), list(second(self.theta))
        entropy = self.cross_entropy(other)
        return sp.Add(*[
            sign * substitute([entropy], dict(zip([*self.theta, *other], [*own, *at], strict=True)))[0]
            for sign, at in ((1, own), (-1, theirs))
        ])  # fmt: skip
