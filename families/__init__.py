"""The catalogue. Each entry is a function that returns a `derive.Family`.

An entry declares ψ and what cannot be derived from it. Constants may be numbers, or names that stay symbolic.
"""

from importlib import import_module
from typing import Any

_ENTRIES = {
    "_counts": "bernoulli binomial categorical multinomial poisson zero_truncated_poisson geometric negative_binomial "
    "negative_multinomial logarithmic zeta",
    "_scale": "gamma_known_shape exponential rayleigh maxwell half_normal levy weibull pareto laplace "
    "normal_known_mean",
    "_one_parameter": "lindley chi_square chi continuous_bernoulli hyperbolic_secant normal_known_variance",
    "_two_parameters": "normal lognormal logit_normal gamma inverse_gamma nakagami beta beta_prime inverse_gaussian "
    "von_mises",
    "_vectors": "dirichlet normal_location multivariate_normal diagonal_normal isotropic_normal von_mises_fisher "
    "normal_gamma",
    "_matrices": "wishart inverse_wishart",
}
_HOMES = {name: module for module, names in _ENTRIES.items() for name in names.split()}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'families' has no attribute {name!r}")
    return getattr(import_module(f"families.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
