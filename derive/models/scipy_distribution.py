"""A member of a family as a frozen scipy.stats distribution."""

import sys
from collections.abc import Sequence
from typing import Any

import mpmath
import sympy as sp

from derive.declaration.model import Model
from derive.errors import InvalidInput, PrecisionNotReached


def scipy_arguments(model: Model) -> tuple[sp.Expr, ...]:
    """The entries, in θ, of the keywords that the family declares for scipy."""
    if model.scipy is None:
        raise InvalidInput(f"the {model.name} family names no scipy.stats distribution; declare one with scipy=")

    def entries(value: sp.Basic) -> list[sp.Expr]:
        return [leaf for entry in value for leaf in entries(entry)] if isinstance(value, sp.Tuple) else [value]

    return tuple(leaf for _, value in model.scipy[1] for leaf in entries(value))


def scipy_distribution(model: Model, numbers: Sequence[mpmath.mpf]) -> Any:
    """`numbers` are the values of `scipy_arguments`."""
    import numpy as np
    import scipy.stats

    assert model.scipy is not None
    (name, keywords), remaining = model.scipy, iter(numbers)

    def filled(value: sp.Basic) -> Any:
        if isinstance(value, sp.Tuple):
            return [filled(entry) for entry in value]
        number = next(remaining)
        if number and not sys.float_info.min <= abs(float(number)) <= sys.float_info.max:
            raise PrecisionNotReached(f"scipy.stats.{name} needs {mpmath.nstr(number, 4)}, which no double can hold")
        return int(value) if value.is_Integer else float(number)

    distribution: Any = getattr(scipy.stats, name, None)
    if not hasattr(distribution, "rvs"):
        raise InvalidInput(f"scipy.stats has no distribution named {name}")
    given: dict[str, Any] = {keyword: filled(value) for keyword, value in keywords}
    try:
        if name == "multivariate_normal" and np.ndim(cov := given.get("cov", 1)) and not given.get("allow_singular"):
            # scipy calls a matrix singular if its eigenvalues differ by 10¹⁰. Cholesky's method ignores the units.
            factor = np.linalg.cholesky(cov if np.ndim(cov) > 1 else np.diag(cov))
            given["cov"] = scipy.stats.Covariance.from_cholesky(factor)
        return distribution(**given)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"scipy.stats.{name} refuses these parameters: {error}") from None
