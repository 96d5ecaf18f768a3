"""Models of extremes, and others on the whole line. None is an exponential family."""

from __future__ import annotations

import derive


def frechet() -> derive.Family:
    """shape/scale (x/scale)^(−1 − shape) exp(−(x/scale)^−shape) on x > 0."""
    return derive.Family.from_density(
        "shape/scale*(x/scale)^(-1 - shape)*exp(-(x/scale)^(-shape))",
        parameters="shape scale",
        support="x > 0",
        domain="shape > 0, scale > 0",
        name="Fréchet",
        scipy=("invweibull", {"c": "shape", "scale": "scale"}),
    )


def gumbel() -> derive.Family:
    """exp(−z − exp(−z))/scale, with z = (x − location)/scale."""
    return derive.Family.from_density(
        "exp(-(x - location)/scale - exp(-(x - location)/scale))/scale",
        parameters="location scale",
        domain="scale > 0",
        name="Gumbel",
        scipy=("gumbel_r", {"loc": "location", "scale": "scale"}),
    )


def gev() -> derive.Family:
    """t^(−1 − 1/shape) exp(−t^(−1/shape))/scale, with t = 1 + shape (x − location)/scale > 0 and shape > −1/2."""
    return derive.Family.from_density(
        "(1 + shape*(x - location)/scale)^(-1 - 1/shape)*exp(-(1 + shape*(x - location)/scale)^(-1/shape))/scale",
        parameters="location scale shape",
        domain="scale > 0, shape > -1/2",
        name="generalised extreme value",
        scipy=("genextreme", {"c": "-shape", "loc": "location", "scale": "scale"}),
    )


def generalised_pareto() -> derive.Family:
    """t^(−1 − 1/shape)/scale on x > 0, with t = 1 + shape x/scale > 0 and shape > −1/2."""
    return derive.Family.from_density(
        "(1 + shape*x/scale)^(-1 - 1/shape)/scale",
        parameters="shape scale",
        support="x > 0",
        domain="shape > -1/2, scale > 0",
        name="generalised Pareto",
        scipy=("genpareto", {"c": "shape", "scale": "scale"}),
    )


def logistic() -> derive.Family:
    """exp(−z)/(scale (1 + exp(−z))²), with z = (x − location)/scale."""
    return derive.Family.from_density(
        "exp(-(x - location)/scale)/(scale*(1 + exp(-(x - location)/scale))^2)",
        parameters="location scale",
        domain="scale > 0",
        name="logistic",
        scipy=("logistic", {"loc": "location", "scale": "scale"}),
    )


def cauchy() -> derive.Family:
    """scale/(π (scale² + (x − location)²))."""
    return derive.Family.from_density(
        "scale/(pi*(scale^2 + (x - location)^2))",
        parameters="location scale",
        domain="scale > 0",
        name="Cauchy",
        scipy=("cauchy", {"loc": "location", "scale": "scale"}),
    )


def student_t() -> derive.Family:
    """(x − location)/scale has Student's distribution with nu degrees of freedom."""
    return derive.Family.from_density(
        "gamma((nu + 1)/2)/(gamma(nu/2)*sqrt(nu*pi)*scale)*(1 + ((x - location)/scale)^2/nu)^(-(nu + 1)/2)",
        parameters="location scale nu",
        domain="scale > 0, nu > 0",
        name="Student t",
        scipy=("t", {"df": "nu", "loc": "location", "scale": "scale"}),
    )


def skew_normal() -> derive.Family:
    """2 φ(z) Φ(shape z)/scale, with z = (x − location)/scale."""
    return derive.Family.from_density(
        "exp(-((x - location)/scale)^2/2)*erfc(-shape*(x - location)/(scale*sqrt(2)))/(scale*sqrt(2*pi))",
        parameters="location scale shape",
        domain="scale > 0",
        name="skew normal",
        scipy=("skewnorm", {"a": "shape", "loc": "location", "scale": "scale"}),
    )
