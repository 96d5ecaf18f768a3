"""Parameters that can be exchanged, as the Dirichlet's can. A formula for one of them is then one for all."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby

import sympy as sp

from derive.geometry.frame import Frame
from derive.symbolic.printing import name_parts
from derive.symbolic.rational_functions import DivisionByZero, TooLarge
from derive.symbolic.shared_parts import substitute

_FEWEST = 3  # two are as quick to write out


def exchangeable(
    frame: Frame, invariant: Iterable[sp.Expr] = (), permuted: Iterable[Sequence[sp.Expr]] = ()
) -> tuple[sp.Symbol, ...]:
    """The frame's first symbols, if they are numbered from 1, and permuting them only permutes θ.

    Of the functions of θ that are given, each `invariant` one must stay, and each `permuted` vector must follow.
    """
    _, run = next(groupby(frame.symbols, lambda symbol: name_parts(symbol.name)[0]))
    group = tuple(run)
    if (
        frame.model.form
        or len(group) < _FEWEST
        or [name_parts(s.name)[1] for s in group] != [str(k + 1) for k in range(len(group))]
    ):
        return ()
    scalars = [frame.rewrite(value) for value in (frame.model.psi, *invariant)]
    vectors = [list(map(frame.rewrite, vector)) for vector in (frame.model.theta, *permuted)]
    size = len(group)
    for order in ([1, 0, *range(2, size)], [*range(1, size), 0]):  # these two generate every permutation
        moved = {symbol: group[k] for symbol, k in zip(group, order, strict=True)}
        before = [*scalars, *(value for vector in vectors for value in vector)]
        wanted = [*scalars, *(value for vector in vectors for value in [*(vector[k] for k in order), *vector[size:]])]
        if not all(proved_equal(frame, a, b) for a, b in zip(substitute(before, moved), wanted, strict=True)):
            return ()
    return group


def proved_equal(frame: Frame, first: sp.Expr, second: sp.Expr) -> bool:
    with suppress(TooLarge, DivisionByZero):
        return first == second or not frame.field(first) - frame.field(second)
    return False


def is_representative(index: Sequence[int], size: int) -> bool:
    """Of the rising indices that exchanges among the first `size` turn into each other, one is: 112, but not 122."""
    counts = [index.count(k) for k in range(size)]
    return counts == sorted(counts, reverse=True)
