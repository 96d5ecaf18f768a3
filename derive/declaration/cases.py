"""The logarithm of a density, or of the term of a sum, as Σ f_j(parameters)·s_j(x): case by case, on its support."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from itertools import groupby, pairwise

import sympy as sp

from derive.errors import InvalidInput
from derive.numerics.cells import Bounds
from derive.numerics.sums.runs import SmoothRun, runs
from derive.symbolic.field import Field
from derive.symbolic.separation import DensityCase, Entangled, Separated, View, separate
from derive.symbolic.shared_parts import holds, parts, substitute

_FEW_POINTS = 12  # on so few, unlike formulas may well agree


class Cases:
    """Where the density is zero towards an end, `ends` stop short of those given, and `narrowed` has the conditions."""

    def __init__(
        self, density: sp.Expr, x: sp.Symbol, ends: Bounds, discrete: bool, trial: Mapping[sp.Symbol, sp.Expr]
    ) -> None:
        zeros = {p: sp.Piecewise((1, sp.Eq(p.exp, 0)), (0, True)) for p in parts(density) if p.is_Pow and p.base == 0}
        (self.density,), self.x, self.discrete = substitute([density], zeros), x, discrete
        every = runs(x, ends, discrete, [self.density], trial)
        kept = [k for k, run in enumerate(every) if self._view(run, self.density) != 0]
        if not kept or len(kept) <= kept[-1] - kept[0] or (every[0].period > 1 and len(kept) < len(every)):
            raise InvalidInput(
                f"{'every term of the sum' if discrete else 'the density'} must be positive on one "
                f"{'run of integers' if discrete else 'interval'}, and {density} is not"
            )
        self.runs = every[kept[0] : kept[-1] + 1]
        self.ends = (self.runs[0].low, self.runs[-1].high) if len(kept) < len(every) else ends
        self.formulas = list(dict.fromkeys(run.formula(self.density) for run in self.runs))
        self.values = list(dict.fromkeys(self._view(run, self.density) for run in self.runs))
        # The points where two intervals meet that go with the lower one.
        self._closing = {a.high for a, b in pairwise(every) if not discrete and self._closes(a, b)}
        self.narrowed = tuple(self._limits(self.ends, ends))

    def _closes(self, below: SmoothRun, above: SmoothRun) -> bool:
        there, after = below.at(below.high).formula(self.density), above.formula(self.density)
        return there == below.formula(self.density) or (after == 0 and there != 0)

    def _limits(self, ends: Bounds, known: Bounds) -> Iterator[sp.Basic]:
        (low, high), x = ends, self.x
        if low != known[0]:
            yield x > low if low in self._closing else x >= low
        if high != known[1]:
            yield x <= high if self.discrete or high in self._closing else x < high

    def _view(self, run: SmoothRun, function: sp.Expr) -> sp.Expr:
        """What a function of x is on the run."""
        formula = run.formula(function)
        return substitute([formula], {self.x: run.low})[0] if run.is_point else formula

    def _split(self) -> Iterator[SmoothRun]:
        """The runs, with the short ones point by point."""
        for run in self.runs:
            low, high = run.low, run.high
            if (
                self.discrete
                and isinstance(low, sp.Integer)
                and isinstance(high, sp.Integer)
                and high - low <= _FEW_POINTS
            ):
                yield from (run.at(sp.Integer(k)) for k in range(low, high + 1) if k % run.period == run.residue)
            else:
                yield run

    def _by_formula(self) -> Iterator[DensityCase]:
        for (formula, residue), group in groupby(self.runs, lambda run: (run.formula(self.density), run.residue)):
            first, *others = group
            low, high, period = first.low, [first, *others][-1].high, first.period
            if first.is_point and not others:
                yield DensityCase(sp.Eq(self.x, low), self._view(first, formula))
            else:
                wave = [sp.cos(2 * sp.pi * (self.x - residue) / period) > sp.cos(sp.pi / period)] if period > 1 else []
                yield DensityCase(sp.And(*self._limits((low, high), self.ends), *wave), formula)

    def separated(self, field: Field, parameters: Collection[sp.Symbol]) -> Separated:
        """As one formula if that serves, then by its cases, and on a small support by its points."""
        split, whole = list(self._split()), not (self.narrowed or holds(sp.Piecewise | sp.Heaviside, self.density))
        attempts = [[DensityCase(sp.true, self.density)]] * whole
        attempts.append(list(self._by_formula()) if self.formulas[1:] else [DensityCase(sp.true, self.formulas[0])])
        if all(run.is_point for run in split):
            attempts.append([DensityCase(sp.Eq(self.x, run.low), self._view(run, self.density)) for run in split])
        views: list[View] = [partial(self._view, run) for run in split]
        for cases in attempts[:-1]:
            try:
                return separate(field, cases, self.x, parameters, views)
            except Entangled:
                continue
        return separate(field, attempts[-1], self.x, parameters, views)
