"""The globally optimal book for a count, by Farr's dynamic programme."""

import math
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import sympy as sp
from flint import arb

from derive.codebooks.certified import Enclosed, Member, boundary_member, member, reported
from derive.codebooks.dual import UNREACHABLE
from derive.codebooks.farr import Atoms
from derive.codebooks.law import Counts
from derive.codebooks.mixing_balls import SharedRule
from derive.codebooks.problem import Problem
from derive.codebooks.record import GAIN, Record
from derive.errors import InvalidInput, PrecisionNotReached
from derive.numerics.balls import ZERO, Ball, widen
from derive.numerics.cells import Cell
from derive.numerics.failures import Unresolved
from derive.numerics.iterated import Integrand, Request, integrate
from derive.numerics.lambdify import lambdify
from derive.precision import bits_for, working_bits
from derive.progress import progress

MAX_VALUES = 20_001
MAX_WORK = 3e10  # regions × values²
_MAX_HEAD, _HEAVY_HEAD = 12_800, 1_600
_MAX_SHARED = 5e8  # values × digits², by quadrature
_MAX_SINGLY = 100_000  # values × digits, where each value needs a quadrature of its own
_TAIL_DIGITS, _CELL_DIGITS = 24, 20
_GREGORY = [(1, 2), (-1, 12), (1, 24), (-19, 720), (3, 160), (-863, 60480), (275, 24192)]


class _Marginal:
    """r at the first so many values, and what is left for the tail."""

    def __init__(self, problem: Problem, law: Counts, digits: int) -> None:
        self.problem, self.law, self.digits = problem, law, digits
        self.log_mixture = problem.log_mixture([law.total])
        self.route = "quadrature" if self.log_mixture is None else "closed form"
        self.bits = bits_for(digits) + 64
        self.log_mass, (self.mean,) = problem.prior_moments(digits)
        self._mixtures: list[Ball] = []
        self._obstacle = ""
        self.carriers: list[Ball] = []
        self.r: list[Ball] = []

    @cached_property
    def _rule(self) -> SharedRule | None:
        return SharedRule(self.problem.weight, self.problem.n, self.log_mass, self.digits)

    def _mixtures_at(self, totals: range) -> list[Ball]:
        if not totals:
            return []
        if self.log_mixture is not None:
            function = lambdify((self.law.total,), [self.log_mixture])
            return [function(arb(total))[0].exp() for total in totals]
        count = len(self._mixtures) + len(totals)
        if count * self.digits**2 > _MAX_SHARED:
            raise PrecisionNotReached(
                f"the marginal needs quadrature at {count} values to {self.digits} working digits, past the limit "
                f"of {math.isqrt(int(_MAX_SHARED / count))}; ask for fewer digits"
            )
        try:
            if self._rule:
                return self._rule(totals)
        except Unresolved as error:
            self._rule, self._obstacle = None, str(error)
        if count * self.digits > _MAX_SINGLY:
            raise PrecisionNotReached(
                f"each value of the sum needs its own quadrature, since {self._obstacle}; "
                f"at this precision the limit is {_MAX_SINGLY // self.digits} values"
            )
        found = []
        with progress("the marginal", "values") as advance:
            for total in totals:
                found.append(self.problem.mixture_by_quadrature(sp.Integer(total), self.digits))
                advance(1)
        return found

    def extend(self, count: int) -> None:
        with working_bits(self.bits):
            self._mixtures += self._mixtures_at(range(self.law.first + len(self._mixtures), self.law.first + count))
            self.carriers, scale = self.law.carriers(count), (-self.log_mass).exp()
            self.r = [h * m * scale for h, m in zip(self.carriers, self._mixtures, strict=True)]
            moment = sum((r * k for k, r in enumerate(self.r, self.law.first)), ZERO)
            self.tail, self.tail_moment = 1 - sum(self.r, ZERO), self.mean - moment
        adds_up = self.tail.contains(0) and self.tail_moment.contains(0)
        if self.tail < 0 or not self.tail.is_finite() or (self.law.last is not None and not adds_up):
            raise InvalidInput("the marginal does not sum to one: the carrier and the support do not match psi")

    @property
    def _least_cell(self) -> Ball:
        """The tail is known only as one less the rest, so a last cell lighter than this would lack digits."""
        return self.tail.rad() * 10**_CELL_DIGITS

    def trim(self) -> int:
        """Give the tail every value from which no cell could start, and say how many are left."""
        beyond = accumulate(reversed(self.r), initial=self.tail)
        spare = sum(not mass > self._least_cell for mass in beyond) - 1
        if self.law.last is None and spare > 0:
            del self._mixtures[max(len(self.r) - spare, 1) :]
            self.extend(len(self._mixtures))
        return len(self.r)

    def tail_sums(self) -> tuple[Ball, Ball]:
        """Σ r ln h and Σ r ln r over the tail."""
        law, start = self.law, self.law.first + len(self.r)
        if law.last is not None:
            return ZERO, ZERO
        if self.log_mixture is None or law.log_carrier is None or not self.tail > 10.0**-_TAIL_DIGITS:
            # Both logarithms grow no faster than s ln s, so a multiple of the tail's first moment covers them.
            size = (abs(self.tail_moment) + abs(self.tail)) / max(start, 1) * 8
            return widen(ZERO, size * abs(self.carriers[-1].log())), widen(ZERO, size * abs(self.r[-1].log()))
        log_r = law.log_carrier + self.log_mixture
        integrand = Integrand(Cell((law.total,), ((sp.Integer(start), None),), ()), (), log_r, (law.log_carrier, log_r))
        _, *sums = integrate([integrand], Request((), min(self.digits, 30), self.problem.reach))
        function = lambdify((law.total,), [sp.exp(log_r) * law.log_carrier, sp.exp(log_r) * log_r])
        for k, row in enumerate(zip(*(function(arb(start + j)) for j in range(len(_GREGORY))), strict=True)):
            for top, bottom in _GREGORY:  # from the integral to the sum
                term = row[0] * top / bottom
                sums[k], row = sums[k] + term, tuple(b - a for a, b in pairwise(row))
            sums[k] = widen(sums[k], 4 * term)
        scale = (-self.log_mass).exp()
        return sums[0] * scale, sums[1] * scale - self.tail * self.log_mass

    def atoms(self) -> Atoms:
        totals, mass = np.arange(len(self.r), dtype=float) + self.law.first, np.array(list(map(float, self.r)))
        alone = {k: -float(self.carriers[k].log()) for k in ([0] if self.law.last is None else [0, len(mass) - 1])}
        if self.law.last is None and self.tail > self._least_cell:
            totals, mass = np.append(totals, float(self.tail_moment / self.tail)), np.append(mass, float(self.tail))
        atoms = Atoms(self.problem.dual, totals, mass, alone)
        if atoms.unreachable:
            raise PrecisionNotReached(UNREACHABLE, 0)
        return atoms

    def members(self, firsts: list[int]) -> list[Member]:
        found, law, count = [], self.law, len(self.r)
        for low, high in pairwise([*firsts, count + (law.last is None)]):
            q = sum(self.r[low:high], self.tail if high > count else ZERO)
            if high == low + 1 and (low == 0 or law.first + low == law.last):
                side = 1 if low else -1
                found.append(boundary_member(self.problem, q, law.first + low, self.carriers[low].log(), side))
            else:
                terms = (r * k for k, r in enumerate(self.r[low:high], law.first + low))
                found.append(member(self.problem, q, sum(terms, self.tail_moment if high > count else ZERO) / q))
        return found

    def enclosed(self, firsts: list[int]) -> Enclosed:
        tails = self.tail_sums()
        constant = -sum((r * h.log() for r, h in zip(self.r, self.carriers, strict=True)), tails[0])
        return Enclosed(self.members(firsts), constant, -sum((r * r.log() for r in self.r), tails[1]))

    def tail_error(self) -> float:
        """How much shorter a book could be that cuts the tail too: see docs/smml.md."""
        mass = self.tail.abs_upper()
        carrier, own = self.tail_sums()
        if self.tail.rel_accuracy_bits() > 8:
            own -= self.tail * member(self.problem, self.tail, self.tail_moment / self.tail).fit
        return float((mass - 3 * mass * mass.log() + own - carrier).abs_upper())


def solve_counts(problem: Problem, law: Counts, regions: int | None, digits: int | None) -> Record:
    count = 50 if law.last is None else law.last - law.first + 1
    if count > MAX_VALUES:
        raise InvalidInput(f"the sum takes {count} values, past the limit of {MAX_VALUES}")
    _require_feasible(regions and min(regions, count), count)
    wanted = _TAIL_DIGITS + (digits or 0)
    depth = 0 if law.last is not None else wanted + min(6 * (regions or 0), 200)
    marginal = _Marginal(problem, law, (digits or 16) + 12 + depth)
    if law.last is None and marginal.mean - law.first > _MAX_HEAD:
        raise InvalidInput(f"the sum has a mean of {float(marginal.mean):.6g}, past its limit of {_MAX_HEAD} values")
    marginal.extend(count)
    while law.last is None and count < _MAX_HEAD:
        tail = marginal.tail
        if tail < arb(10) ** -depth or (tail < arb(10) ** -wanted and count > 4 * (regions or 0) ** 2):
            break
        marginal.extend(count := 2 * count)
        # By quadrature, more values are worth their cost only while the tail falls about exponentially.
        if marginal.log_mixture is None and count >= _HEAVY_HEAD and tail**1.5 < marginal.tail < 1e-6:
            break
    if law.last is None and not marginal.tail < 1e-3:
        raise InvalidInput(f"the marginal has a mass of {float(marginal.tail):.2g} beyond the limit of {count} values")
    count, atoms = marginal.trim(), marginal.atoms()
    kept = regions and min(regions, len(atoms.mass))
    _require_feasible(kept, count)
    options = atoms.best(kept, toll=0 if regions else GAIN)
    cost, firsts = options[-1]
    fewer = min(options, key=lambda option: option[0])
    longer = cost > fewer[0] + GAIN
    notes = [f"A book of {len(fewer[1])} regions is shorter by {cost - fewer[0]:.3g} nats."] * longer

    def compute(working: float) -> Enclosed:
        source = marginal
        if working + depth > marginal.digits:
            source = _Marginal(problem, law, math.ceil(working) + depth)
            source.extend(count)
        with working_bits(source.bits):
            return source.enclosed(firsts)

    fields = reported(compute, problem.n, digits)
    with working_bits(marginal.bits):
        tail_error = None if law.last is not None else marginal.tail_error()
    shown = len(marginal.r) if law.last is not None else 1 + int(np.searchsorted(list(accumulate(atoms.mass)), 0.9995))
    stride = 1 + shown // 400
    return Record(
        method="dynamic programme",
        marginal=marginal.route,
        optimality="intervals" if longer else "global",
        notes=tuple(notes),
        firsts=tuple(law.first + first for first in firsts),
        last=law.last,
        residuals=np.zeros((len(firsts), 2)),
        tail_error=tail_error,
        outline=np.array([atoms.totals / problem.n, atoms.mass])[:, : min(shown, count) : stride],
        **fields,
    )


def _require_feasible(regions: int | None, count: int) -> None:
    if regions and regions * count**2 > MAX_WORK:
        raise InvalidInput(f"with {count} values, regions has a limit of {int(MAX_WORK / count**2)}; or leave it out")
