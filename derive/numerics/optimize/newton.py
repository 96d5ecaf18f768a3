"""Newton's method on balls, from near a simple root to any number of bits."""

from collections.abc import Callable, Sequence

from flint import arb

from derive.evaluation.balls import ZERO, Ball, Vector, finite, resolved, rising_bits, sharpen, solve, square, widen
from derive.evaluation.on_balls import Bound
from derive.failures import Unresolved
from derive.precision import current_bits, working_bits

System = Callable[[Vector], tuple[Vector, Sequence[Vector]]]  # residuals and their Jacobian


def system_of(bound: Bound) -> System:
    """From residuals followed by their Jacobian, row by row."""

    def system(point: Vector) -> tuple[Vector, Sequence[Vector]]:
        size, grain = len(point), arb(2) ** -(current_bits() // 2)

        def sharp(values: Vector) -> bool:
            """Next to a removable singularity, the Jacobian costs several times the bits of the point."""
            return finite(values) and max(v.rad() for v in values[size:]) <= grain * max(
                map(arb.abs_lower, values[size:])
            )

        values = sharpen(lambda: bound.filled(*point), sharp, 8 * current_bits())
        return values[:size], square(values[size:])

    return system


def refine_root(system: System, start: Vector, bits: int) -> list[Ball]:
    """Newton's method from near a simple root, to about this many bits or as far as the residuals' radii allow.

    The radius is twice the last step, whose ball carries the rounding and the data's own error.
    """
    point, best = list(start), None
    for working in rising_bits(bits + 32, 16 * bits + 32768):
        with working_bits(working):
            if (found := _converge(system, point, working)) is None:
                continue
            if resolved(bits, 2 * bits)(found):
                return found
            if best and not any(x.rad() * 256 < old.rad() for x, old in zip(found, best, strict=True)):
                return found  # more precision did not help, so the radius is the data's
            best = found
            point = [x.mid() if x.rel_accuracy_bits() > 32 else old for x, old in zip(found, point, strict=True)]
    if best is None:
        raise Unresolved("Newton's method does not converge")
    return best


def _converge(system: System, point: list[Ball], bits: int) -> list[Ball] | None:
    snapped = False
    for _ in range(60):
        step = solve(*reversed(system(point)))
        if not finite(step):
            return None
        # A step that is only noise would move a zero off its removable singularity, to where everything cancels.
        point = [x if x.is_zero() and s.contains(0) else (x - s).mid() for x, s in zip(point, step, strict=True)]
        noise = [s.rad() + abs(x) * arb(2) ** (4 - bits) for x, s in zip(point, step, strict=True)]
        if all(abs(s.mid()) <= 4 * n or abs(s) < arb(2) ** (-8 * bits) for s, n in zip(step, noise, strict=True)):
            return [widen(x, 2 * abs(s) + n) for x, s, n in zip(point, step, noise, strict=True)]
        vanishing = [abs(x) * 1024 < abs(s) for x, s in zip(point, step, strict=True)]
        if any(vanishing) and not snapped:  # a root at zero may be a removable singularity, and cancel near it
            point, snapped = [ZERO if gone else x for x, gone in zip(point, vanishing, strict=True)], True
    return None
