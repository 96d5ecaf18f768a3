"""Inverting a change of coordinates in closed form, by elimination with a fixed list of moves.

Each equation is factored, and only the factor or root that is true at sample points is kept, so
the elimination never branches. `invert` then proves that this branch is the right one everywhere.
"""

from collections.abc import Sequence
from itertools import combinations

import sympy as sp

from derive.declaration.model import Coordinates
from derive.evaluation.balls import Vector
from derive.evaluation.on_balls import ball, lambdify
from derive.numerics.domains.region import Region, trial_values
from derive.precision import working_bits
from derive.symbolic.field import Field
from derive.symbolic.matrices import solve_linear
from derive.symbolic.rational_functions import DivisionByZero, TooLarge, occurring
from derive.symbolic.roots import Unsolved, roots
from derive.symbolic.shared_parts import parts, substitute, symbols_in, tree_size
from derive.symbolic.singularities import has_branches

_BITS = 512
_LARGEST_PRODUCT = 60_000
_LARGEST = 1_000
_FEW = 3  # unknowns; with more, substituting one at a time is slow

Margins = Sequence[sp.Expr]


class Witness:
    """Points at which the equations hold: values of the unknowns and of everything else in them."""

    def __init__(self, symbols: Sequence[sp.Symbol], points: Sequence[Vector]) -> None:
        self.symbols, self.points = symbols, points

    def vanishes(self, expression: sp.Expr) -> bool:
        function = lambdify(self.symbols, [expression])
        with working_bits(_BITS):
            return all(abs(function(*point)[0]) < 2.0**-100 for point in self.points)


def invert(
    forward: Sequence[sp.Expr], unknown: Coordinates, targets: Sequence[sp.Symbol], region: Region, positive: Margins
) -> list[sp.Expr] | None:
    """The unknown coordinates of a region as functions of the targets, which are `forward` in those coordinates."""
    constants, in_theta = trial_values(region.constants), substitute(forward, unknown.meaning)
    function = region.function([*unknown.values, *in_theta])
    with working_bits(_BITS):
        samples = region.samples(24 if len(targets) < 4 else 8, 3)
        points = [[*function(*point), *map(ball, constants.values())] for point in samples]
    equations = [value - target for value, target in zip(forward, targets, strict=True)]
    witness = Witness([*unknown.symbols, *targets, *constants], points)
    solution = solve_system(equations, unknown.symbols, witness, positive)
    if solution is None or symbols_in(*solution) & set(unknown.symbols):
        return None
    if not has_branches(*solution, *forward):
        return solution
    there_and_back = substitute(solution, dict(zip(targets, in_theta, strict=True)))
    gaps = (back - value for back, value in zip(there_and_back, unknown.values, strict=True))
    return solution if all(map(region.vanishes, gaps)) else None


def solve_system(
    equations: Sequence[sp.Expr], unknowns: Sequence[sp.Symbol], witness: Witness, positive: Sequence[sp.Expr] = ()
) -> list[sp.Expr] | None:
    """The solution through the witness's points, or None if it has no closed form within reach."""
    scale = max(len(unknowns) - _FEW, 1)
    field = Field(positive, largest_product=_LARGEST_PRODUCT * scale)
    left, steps = list(unknowns), list[tuple[sp.Symbol, sp.Expr]]()
    try:
        pending = [_true_factor(field, equation, left, witness) for equation in equations]
        for _ in range(4 * len(unknowns)):
            if not left:
                break
            if len(left) > _FEW and (together := _solve_linear(field, pending, left, witness)):
                steps, left = steps + together, []
                break
            step = _solve_one(field, pending, left, witness)
            if not step or _has_radical(step[2], left):  # a resultant may avoid the radical
                try:
                    pending = _reduce_pair(field, pending, left, witness)
                    continue
                except Unsolved:
                    if not step:
                        raise
            equation, unknown, value = step
            pending.remove(equation)
            left.remove(unknown)
            steps.append((unknown, value))
            pending = [_true_factor(field, e, left, witness) for e in substitute(pending, {unknown: value})]
        if left:
            return None
        solution: dict[sp.Symbol, sp.Expr] = {}
        for unknown, value in reversed(steps):
            solution[unknown] = field.tidy(substitute([value], solution)[0])
    except (Unsolved, TooLarge, DivisionByZero):
        return None
    values = [solution[unknown] for unknown in unknowns]
    return values if max(map(tree_size, values)) <= _LARGEST * scale else None


def _solve_linear(
    field: Field, equations: list[sp.Expr], unknowns: list[sp.Symbol], witness: Witness
) -> list[tuple[sp.Symbol, sp.Expr]] | None:
    """All at once, if the equations are linear in one function of each unknown, such as its exponential."""
    tops = [field(equation).top for equation in equations]
    moving = sorted({i for top in tops for i in occurring(top) if field.symbols_of(i) & set(unknowns)})
    owners = [unknown for index in moving for unknown in unknowns if unknown in field.symbols_of(index)]
    if not len(moving) == len(owners) == len(set(owners)) == len(unknowns):
        return None
    slopes = [[field.whole(top.derivative(index)) for index in moving] for top in tops]
    if any(field.depends_on(slope, unknowns) for row in slopes for slope in row):
        return None
    rest = [-field.whole(top.subs(dict.fromkeys(moving, 0))) for top in tops]
    found = []
    for index, unknown, value in zip(moving, owners, solve_linear(slopes, rest), strict=False):
        if (step := _solve_one(field, [field.generators[index] - field.expression(value)], [unknown], witness)) is None:
            return None
        found.append(step[1:])
    return found


def _has_radical(value: sp.Expr, unknowns: list[sp.Symbol]) -> bool:
    return any(p.is_Pow and not p.exp.is_Integer and symbols_in(p) & set(unknowns) for p in parts(value))


def _true_factor(field: Field, equation: sp.Expr, unknowns: list[sp.Symbol], witness: Witness) -> sp.Expr:
    candidates = [f for f in field(equation).zeros() if field.depends_on(field.whole(f), unknowns)]
    written = [field.expanded(factor) for factor in candidates]
    for factor in written:
        if len(written) == 1 or witness.vanishes(factor):
            return factor
    raise Unsolved


def _degree(field: Field, equation: sp.Expr, unknown: sp.Symbol) -> int:
    top = field(equation).top
    degrees = top.degrees()
    return sum(degrees[index] for index in occurring(top) if unknown in field.symbols_of(index))


def _solve_one(
    field: Field, equations: list[sp.Expr], unknowns: list[sp.Symbol], witness: Witness
) -> tuple[sp.Expr, sp.Symbol, sp.Expr] | None:
    """The simplest equation that can be solved for one of its unknowns."""
    options = []
    for equation in equations:
        symbols, size = symbols_in(equation), tree_size(equation)
        present = [unknown for unknown in unknowns if unknown in symbols]
        options += [(_degree(field, equation, unknown), len(present), size, equation, unknown) for unknown in present]
    for *_, equation, unknown in sorted(options, key=lambda option: option[:3]):
        try:
            candidates = roots(field, equation, unknown, turns=0)
        except Unsolved:
            continue
        smooth = [value.replace(sp.Abs, lambda inside: inside) for value in candidates if value.has(sp.Abs)]
        for value in smooth + candidates:
            if witness.vanishes(value - unknown):
                return equation, unknown, value
    return None


def _reduce_pair(field: Field, equations: list[sp.Expr], unknowns: list[sp.Symbol], witness: Witness) -> list[sp.Expr]:
    """Remove a generator from one equation by its resultant with another."""
    calls = [part for part in parts(*equations) if part.is_Function and symbols_in(part) & set(unknowns)]
    if not all(isinstance(call, sp.exp) and call.exp.is_polynomial() for call in calls):
        raise Unsolved
    for first, second in combinations(equations, 2):
        a, b = field(first), field(second)
        for index in sorted(set(a.generators()) & set(b.generators()), reverse=True):
            if (
                field.symbols_of(index) & set(unknowns)
                and len(a) * len(b) < 2_000
                and a.top.total_degree() * b.top.total_degree() < 100
            ):
                reduced = _true_factor(field, field.expanded(a.top.resultant(b.top, index)), unknowns, witness)
                worse = max(first, second, key=lambda equation: field(equation).top.total_degree())
                if field(reduced).top.total_degree() < field(worse).top.total_degree():
                    return [reduced if equation == worse else equation for equation in equations]
    raise Unsolved
