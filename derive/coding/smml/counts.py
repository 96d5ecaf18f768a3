"""The shortest book for a count, by Farr's dynamic programme."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import sympy as sp
from flint import arb

from derive.coding.smml.assertions import CellAssertion, Enclosed, boundary_member, member, reported
from derive.coding.smml.count_tail import CountTail
from derive.coding.smml.dual import UNREACHABLE
from derive.coding.smml.farr import PointMasses
from derive.coding.smml.mixing import SharedRule
from derive.coding.smml.problem import Problem
from derive.coding.smml.record import GAIN, Record, qualified
from derive.errors import InvalidInput, PrecisionNotReached
from derive.evaluation.balls import ZERO, Ball
from derive.evaluation.on_balls import lambdify
from derive.failures import Unresolved
from derive.laws.summed_statistic import Counts
from derive.precision import bits_for, working_bits
from derive.progress import progress

MAX_VALUES = 20_001
MAX_WORK = 3e10  # regions × values²
_MAX_HEAD, _HEAVY_HEAD = 12_800, 1_600
_MAX_SHARED = 5e8  # values × digits², by quadrature
_MAX_SINGLY = 100_000  # values × digits, where each value needs a quadrature of its own
_TAIL_DIGITS, _CELL_DIGITS = 24, 20
_ROUNDING = 1e-10  # nats: the most by which the programme may misjudge a partition


class _CountMarginal:
    """r at the first so many values, and what is left for the tail."""

    def __init__(self, problem: Problem, law: Counts, digits: int, goal: Ball) -> None:
        """`goal` is the error that sums over the tail may have."""
        self.problem, self.law, self.digits, self.goal = problem, law, digits, goal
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
        return SharedRule(self.problem, self.log_mass, self.digits)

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
        if self.law.last is not None:  # Z may have come from quadrature, and this sum is exact
            with working_bits(self.bits):
                total = sum(self.r, ZERO)
                self.r = [r / total for r in self.r]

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

    @cached_property
    def rest(self) -> CountTail | None:
        """Once the values are all listed."""
        if self.law.last is not None:
            return None
        with working_bits(self.bits):
            start = self.law.first + len(self.r)
            rest = CountTail(self.problem, self.law, start, self.tail, self.tail_moment, self.log_mass)
            rest.sharpen(self.goal, self._mixtures_at)
        return rest

    def atoms(self) -> PointMasses:
        totals, mass = np.arange(len(self.r), dtype=float) + self.law.first, np.array(list(map(float, self.r)))
        alone = {k: -float(self.carriers[k].log()) for k in ([0] if self.law.last is None else [0, len(mass) - 1])}
        if self.rest and self.tail > self._least_cell:
            totals, mass = np.append(totals, float(self.tail_moment / self.tail)), np.append(mass, float(self.tail))
        elif self.rest and self.rest.gain > GAIN:
            raise PrecisionNotReached("the prior has a part that is too light to weigh, yet too far out to ignore", 0)
        atoms = PointMasses(self.problem.dual, totals, mass, alone)
        if atoms.unreachable:
            raise PrecisionNotReached(UNREACHABLE, 0)
        return atoms

    def members(self, firsts: list[int]) -> list[CellAssertion]:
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
        tails = (self.rest.carrier, self.rest.own) if self.rest else (ZERO, ZERO)
        constant = -sum((r * h.log() for r, h in zip(self.r, self.carriers, strict=True)), tails[0])
        return Enclosed(self.members(firsts), constant, -sum((r * r.log() for r in self.r), tails[1]))

    def require_sound(self, atoms: PointMasses, members: list[CellAssertion]) -> None:
        """The programme compares partitions in double precision, where ψ as written may cancel."""
        q, centre, fit = np.array([(m.q, m.centre, m.fit) for m in members], float).T
        error = atoms.rounding + q @ np.abs(atoms.fit(centre) - fit)
        to_prove = self.law.last is not None and self.log_mixture is not None
        if atoms.skipped > GAIN or not error < _ROUNDING or (to_prove and not all(m.proved for m in members)):
            raise PrecisionNotReached(
                "psi loses too many digits in double precision to compare the partitions; "
                "write it without large terms that cancel",
                0,
            )


def solve_counts(problem: Problem, law: Counts, regions: int | None, digits: int | None) -> Record:
    count = 50 if law.last is None else law.last - law.first + 1
    if count > MAX_VALUES:
        raise InvalidInput(f"the sum takes {count} values, past the limit of {MAX_VALUES}")
    _require_feasible(regions and min(regions, count), count)
    wanted = _TAIL_DIGITS + (digits or 0)
    depth = 0 if law.last is not None else wanted + min(6 * (regions or 0), 200)
    goal = arb(10) ** -((digits or 16) + 4)
    marginal = _CountMarginal(problem, law, (digits or 16) + 12 + depth, goal)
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
    tail_error = marginal.rest.gain if marginal.rest else None
    options = []
    if kept and tail_error and tail_error > GAIN:
        # If a cell of its own is not worth the while even with that much off its cost, no best book cuts the tail.
        options = atoms.best(kept, rebate=tail_error)
        if any(firsts[-1] == count for _, firsts in options):
            options = []
        else:
            tail_error = GAIN
    options = options or atoms.best(kept, toll=0 if regions else GAIN)
    cost, firsts = options[-1]
    fewer = min(options, key=lambda option: option[0])
    longer = cost > fewer[0] + GAIN
    notes = [f"A book of {len(fewer[1])} regions is shorter by {cost - fewer[0]:.3g} nats."] * longer
    if tail_error and longer:  # spare cuts cost next to nothing far out in the tail
        tail_error += cost - fewer[0]

    def compute(working: float) -> Enclosed:
        source = marginal
        if working + depth > marginal.digits:
            source = _CountMarginal(problem, law, math.ceil(working) + depth, goal)
            source.extend(count)
        with working_bits(source.bits):
            found = source.enclosed(firsts)
        source.require_sound(atoms, found.members)
        return found

    fields = reported(compute, problem.n, digits)
    for name in ("length", "excess"):
        if (error := fields[f"{name}_error"]) > max(abs(fields[name]) / 20, GAIN):
            raise PrecisionNotReached(
                f"the marginal's tail beyond {count} values leaves the {name} unknown by {error:.1g} nats; "
                "restrict the domain, or take a prior with a lighter tail",
                0,
            )
    shown = len(marginal.r) if law.last is not None else 1 + int(np.searchsorted(list(accumulate(atoms.mass)), 0.9995))
    stride = 1 + shown // 400
    record = Record(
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
    if digits and record.digits_of_optimum < digits:
        raise PrecisionNotReached(
            f"a book that cuts the tail beyond {count} values may be shorter by {tail_error:.1e} nats, so only "
            f"{record.digits_of_optimum} of the {digits} digits asked for can be vouched for; ask for fewer regions",
            record.digits_of_optimum,
        )
    return qualified(replace(record, digits=record.digits_of_optimum))


def _require_feasible(regions: int | None, count: int) -> None:
    if regions and regions * count**2 > MAX_WORK:
        raise InvalidInput(f"with {count} values, regions has a limit of {int(MAX_WORK / count**2)}; or leave it out")
