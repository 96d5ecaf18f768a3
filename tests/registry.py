"""What the checks of a catalogue entry need. A new family is one line in `REGISTRY`, or in `DENSITIES`."""

import itertools

import numpy as np


def line(step=0.03):
    u = np.arange(-3.2, 3.2, step) + step / 2
    return np.sinh(np.sinh(u) * 0.4) * 1.5, 0.6 * np.cosh(np.sinh(u) * 0.4) * np.cosh(u) * step


def half_line(step=0.03, start=0.0):
    u = np.arange(-4.0, 4.0, step)
    x = np.exp(np.sinh(u) * (2.5 if step < 0.1 else 0.5))
    return (start + x)[start + x > start], (x * np.cosh(u) * step * (2.5 if step < 0.1 else 0.5))[start + x > start]


def unit(step=0.05):
    u = np.arange(-3.2, 3.2, step) + step / 2
    x = 1 / (1 + np.exp(-2.5 * np.sinh(u)))
    return x, 2.5 * x * (1 - x) * np.cosh(u) * step


def counts(first, last):
    return np.arange(first, last + 1.0), np.ones(last - first + 1)


def both_sides(centre):
    x, w = half_line()
    return np.concatenate([centre - x, centre + x]), np.concatenate([w, w])


def grid(*rules):
    nodes, weights = (np.meshgrid(*parts, indexing="ij") for parts in zip(*rules, strict=True))
    return [axis.ravel() for axis in nodes], np.prod(weights, axis=0).ravel()


CIRCLE = np.linspace(-np.pi, np.pi, 64, endpoint=False), np.full(64, np.pi / 32)


def simplex():
    (u, v), w = grid(unit(), unit())
    return [u, (1 - u) * v, (1 - u) * (1 - v)], w * (1 - u)


def sphere():
    (z, angle), w = grid(np.polynomial.legendre.leggauss(40), CIRCLE)
    return [np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z], w


def cone():
    (a, c, r), w = grid(half_line(0.1), half_line(0.1), unit(0.1))
    return [a, (2 * r - 1) * np.sqrt(a * c), c], 2 * w * np.sqrt(a * c)


def compositions(total):
    points = np.array([p for p in itertools.product(range(total + 1), repeat=3) if sum(p) == total], float)
    return list(points.T), np.ones(len(points))


def precision_and_location():
    (z, tau), w = grid(line(), half_line(0.1))
    return [z / np.sqrt(tau), tau], w / np.sqrt(tau)


# name: arguments, a value of θ, and nodes and weights for the family's base measure
POSITIVE, REAL, UNIT, PLANE = grid(half_line()), grid(line()), grid(unit()), grid(line(), line())
REGISTRY = {
    "bernoulli": ((), [-0.5], grid(counts(0, 1))),
    "binomial": ((7,), [-0.5], grid(counts(0, 7))),
    "categorical": ((3,), [-0.5, 0.3], grid(counts(0, 2))),
    "multinomial": ((3, 5), [-0.5, 0.3], compositions(5)),
    "poisson": ((), [0.7], grid(counts(0, 60))),
    "zero_truncated_poisson": ((), [0.7], grid(counts(1, 60))),
    "geometric": ((), [-0.7], grid(counts(0, 100))),
    "negative_binomial": ((2.5,), [-0.7], grid(counts(0, 100))),
    "negative_multinomial": ((2, 2.5), [-1.5, -2], grid(counts(0, 60), counts(0, 60))),
    "logarithmic": ((), [-0.7], grid(counts(1, 100))),
    "zeta": ((), [4.5], grid(counts(1, 20000))),
    "gamma_known_shape": ((2.5,), [-1.5], POSITIVE),
    "exponential": ((), [-1.5], POSITIVE),
    "rayleigh": ((), [-1.5], POSITIVE),
    "maxwell": ((), [-1.5], POSITIVE),
    "half_normal": ((), [-1.5], POSITIVE),
    "levy": ((), [-1.5], POSITIVE),
    "weibull": ((1.5,), [-1.5], POSITIVE),
    "pareto": ((2,), [-1.5], grid(half_line(start=2))),
    "laplace": ((1,), [-1.5], grid(both_sides(1))),
    "normal_known_mean": ((1,), [-1.5], REAL),
    "lindley": ((), [-1.5], POSITIVE),
    "chi_square": ((), [1.5], POSITIVE),
    "chi": ((), [1.5], POSITIVE),
    "continuous_bernoulli": ((), [1.5], UNIT),
    "hyperbolic_secant": ((), [0.4], REAL),
    "normal_known_variance": ((2,), [0.4], REAL),
    "normal": ((), [0.5, -0.4], REAL),
    "lognormal": ((), [0.5, -0.4], POSITIVE),
    "logit_normal": ((), [0.5, -0.4], UNIT),
    "gamma": ((), [2.5, -1.5], POSITIVE),
    "inverse_gamma": ((), [2.5, -1.5], POSITIVE),
    "nakagami": ((), [2.5, -1.5], POSITIVE),
    "beta": ((), [2.5, 1.5], UNIT),
    "beta_prime": ((), [2.5, 1.5], POSITIVE),
    "inverse_gaussian": ((), [-0.7, -1.5], POSITIVE),
    "von_mises": ((), [-0.7, 1.5], grid(CIRCLE)),
    "dirichlet": ((3,), [2.5, 1.5, 2], simplex()),
    "normal_location": ((2,), [0.5, -0.3], PLANE),
    "multivariate_normal": ((2,), [0.5, -0.3, -0.6, 0.2, -0.4], PLANE),
    "diagonal_normal": ((2,), [0.5, -0.3, -0.6, -0.4], PLANE),
    "isotropic_normal": ((2,), [0.5, -0.3, -0.6], PLANE),
    "von_mises_fisher": ((3,), [0.5, -1.3, 0.8], sphere()),
    "normal_gamma": ((), [4.5, -2, 0.5, -0.6], precision_and_location()),
    "wishart": ((2, 7), [-2, 0.5, -1.5], cone()),
    "inverse_wishart": ((2, 7), [-2, 0.5, -1.5], cone()),
}


# Those declared by a density: a value of the standard parameters.
DENSITIES = {
    "weibull": [1.7, 40],
    "negative_binomial": [4.5, 2],
    "beta_binomial": [2, 3],
    "zero_inflated_poisson": [0.3, 2.5],
    "conway_maxwell_poisson": [3, 0.8],
    "log_logistic": [3, 7],
    "lomax": [2, 5],
    "burr": [3, 1.5, 4],
    "generalised_gamma": [2, 1.5, 3],
    "gompertz": [0.1, 0.5],
    "exponentiated_exponential": [2.5, 0.5],
    "birnbaum_saunders": [0.5, 3],
    "rice": [3, 1.5],
    "kumaraswamy": [2.5, 4.5],
    "frechet": [3, 5],
    "gumbel": [10, 3],
    "gev": [10, 3, -0.125],
    "generalised_pareto": [0.25, 2],
    "logistic": [3, 2],
    "cauchy": [3, 2],
    "student_t": [3, 2, 4],
    "skew_normal": [1, 2, 3],
}
