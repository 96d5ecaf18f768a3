"""A member of a family as a frozen scipy.stats distribution."""

from collections.abc import Sequence
from typing import Any

import sympy as sp

from derive.declaration.model import Model
from derive.errors import InvalidInput


def scipy_arguments(model: Model) -> tuple[sp.Expr, ...]:
    """The entries, in θ, of the keywords that the family declares for scipy."""
    if model.scipy is None:
        raise InvalidInput(f"the {model.name} family names no scipy.stats distribution; declare one with scipy=")

    def entries(value: sp.Basic) -> list[sp.Expr]:
        return [leaf for entry in value for leaf in entries(entry)] if isinstance(value, sp.Tuple) else [value]

    return tuple(leaf for _, value in model.scipy[1] for leaf in entries(value))


def freeze(model: Model, numbers: Sequence[float]) -> Any:
    """`numbers` are the values of `scipy_arguments`."""
    import scipy.stats

    assert model.scipy is not None
    (name, keywords), remaining = model.scipy, iter(numbers)

    def filled(value: sp.Basic) -> Any:
        if isinstance(value, sp.Tuple):
            return [filled(entry) for entry in value]
        number = next(remaining)
        return int(value) if value.is_Integer else number

    distribution: Any = getattr(scipy.stats, name, None)
    if not hasattr(distribution, "rvs"):
        raise InvalidInput(f"scipy.stats has no distribution named {name}")
    try:
        return distribution(**{keyword: filled(value) for keyword, value in keywords})
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"scipy.stats.{name} refuses these parameters: {error}") from None
