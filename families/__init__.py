"""The catalogue. Each entry is a function that returns a `derive.Family`.

An entry declares ψ or a density, and what cannot be derived from it.
 Constants may be numbers, or names that stay symbolic.
"""

from derive.lazy import exports

_ENTRIES = {
    "_counts": "bernoulli binomial categorical multinomial poisson zero_truncated_poisson geometric negative_binomial "
    "negative_multinomial logarithmic zeta",
    "_scale": "gamma_known_shape exponential rayleigh maxwell half_normal levy weibull pareto laplace "
    "normal_known_mean",
    "_one_parameter": "lindley chi_square chi continuous_bernoulli hyperbolic_secant normal_known_variance",
    "_two_parameters": "normal lognormal logit_normal gamma inverse_gamma nakagami beta beta_prime inverse_gaussian "
    "von_mises",
    "_dispersed_counts": "beta_binomial zero_inflated_poisson conway_maxwell_poisson",
    "_lifetimes": "log_logistic lomax burr generalised_gamma gompertz exponentiated_exponential birnbaum_saunders "
    "rice kumaraswamy",
    "_extremes_and_tails": "frechet gumbel gev generalised_pareto logistic cauchy student_t skew_normal",
    "_vectors": "dirichlet normal_location multivariate_normal diagonal_normal isotropic_normal von_mises_fisher "
    "normal_gamma",
    "_matrices": "wishart inverse_wishart",
}
__all__, __getattr__, __dir__ = exports(__name__, _ENTRIES)
