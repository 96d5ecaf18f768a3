"""Formulas, exact values and LaTeX for the estimators of an exponential family.

>>> import derive, families
>>> derive.projected_bayes(families.normal(), "jeffreys").formula("standard")[1]
variance*(N + 1)/(N - 2)
"""

from typing import TYPE_CHECKING

from derive.lazy import exports

if TYPE_CHECKING:
    from derive.api.book import CodeBook as CodeBook
    from derive.api.book import smml as smml
    from derive.api.comparison import compare as compare
    from derive.api.constructors import bias_corrected as bias_corrected
    from derive.api.constructors import bias_reduced as bias_reduced
    from derive.api.constructors import mdl as mdl
    from derive.api.constructors import mle as mle
    from derive.api.constructors import posterior_mode as posterior_mode
    from derive.api.constructors import projected_bayes as projected_bayes
    from derive.api.estimator import Estimator as Estimator
    from derive.api.family import Family as Family
    from derive.api.posterior import posterior as posterior
    from derive.api.quantity import UnbiasingEquation as UnbiasingEquation
    from derive.api.quantity import posterior_mean as posterior_mean
    from derive.api.quantity import unbiasing_prior as unbiasing_prior
    from derive.errors import DeriveError as DeriveError
    from derive.errors import DoesNotExist as DoesNotExist
    from derive.errors import InvalidInput as InvalidInput
    from derive.errors import NoClosedForm as NoClosedForm
    from derive.errors import PrecisionNotReached as PrecisionNotReached
    from derive.models.priors import Prior as Prior
    from derive.symbolic.symbols import N as N

_EXPORTS = {
    "symbolic.symbols": "N",
    "api.book": "CodeBook smml",
    "api.comparison": "compare",
    "api.estimator": "Estimator",
    "api.constructors": "bias_corrected bias_reduced mdl mle posterior_mode projected_bayes",
    "api.family": "Family",
    "api.posterior": "posterior",
    "api.quantity": "UnbiasingEquation posterior_mean unbiasing_prior",
    "errors": "DeriveError DoesNotExist InvalidInput NoClosedForm PrecisionNotReached",
    "models.priors": "Prior",
}
__all__, __getattr__, __dir__ = exports(__name__, _EXPORTS)
