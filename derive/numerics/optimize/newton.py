"""Newton's method on balls, from near a simple root to any number of bits."""

from collections.abc import Callable, Sequence
from operator import sub

from flint import arb

from derive.evaluation.balls import (
    ONE,
    ZERO,
    Ball,
    Vector,
    finite,
    resolved,
    rising_bits,
    sharpen,
    solve,
    square,
    widen,
)
from derive.evaluation.on_balls import Bound
from derive.failures import Unresolved
from derive.precision import ROUGH_BITS, current_bits, is_rough, working_bits

System = Callable[[Vector], tuple[Vector, Sequence[Vector]]]  # residuals and their Jacobian
_MOST_STRIDES = 2_000


def system_of(bound: Bound) -> System:
    """From residuals followed by their Jacobian, row by row."""

    def system(point: Vector) -> tuple[Vector, Sequence[Vector]]:
        size, grain = len(point), arb(2) ** -(ROUGH_BITS if is_rough() else current_bits() // 2)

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
            if (found := converge(system, point)) is None:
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


def converge(system: System, point: list[Ball]) -> list[Ball] | None:
    """The one Newton loop for roots, at the precision in force. None if it does not settle."""
    snapped, bits = False, current_bits()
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


def continue_root(
    system_at: Callable[[Ball], System],
    root: Vector,
    inside: Callable[[Vector], bool],
    least_stride: Ball,
    most_strides: int = _MOST_STRIDES,
) -> tuple[Vector, Ball]:
    """Follow a root as the share goes from 0 to 1: the last one reached, and its share."""
    done, stride, before = ZERO, ONE, system_at(ZERO)
    for _ in range(most_strides):
        if done >= 1 or not stride > least_stride:
            break
        system = system_at(share := min(done + stride, ONE).mid())
        guess = _stepped(system, root)
        # Unless one step of Newton's method nearly joins the roots, in both directions, they may be on two branches.
        promising = finite(guess) and inside(guess) and finite(better := _stepped(system, guess))
        found = converge(system, list(better)) if promising and _near(guess, better, root) and inside(better) else None
        if found and inside(found) and _near(guess, found, root) and _near(_stepped(before, found), root, found):
            root, done, stride, before = [x.mid() for x in found], share, stride * 2, system
        else:
            stride /= 4
    else:
        raise Unresolved("the root cannot be followed to its end")
    return root, done


def _stepped(system: System, point: Vector) -> list[Ball]:
    point = [x.mid() for x in point]
    return [(x - s).mid() for x, s in zip(point, solve(*reversed(system(point))), strict=True)]


def _near(guess: Vector, root: Vector, origin: Vector) -> bool:
    miss, step = (sum(map(abs, map(sub, guess, point)), ZERO) for point in (root, origin))
    return not miss > step / 2 + sum(map(abs, root), ZERO) * arb(2) ** -(current_bits() // 2)
