"""Models of lifetimes and sizes that are not exponential families."""

from __future__ import annotations

import derive


def log_logistic() -> derive.Family:
    """shape/scale (x/scale)^(shape − 1)/(1 + (x/scale)^shape)² on x > 0."""
    return derive.Family.from_density(
        "shape/scale*(x/scale)^(shape - 1)/(1 + (x/scale)^shape)^2",
        parameters="shape scale",
        support="x > 0",
        domain="shape > 0, scale > 0",
        name="log-logistic",
        scipy=("fisk", {"c": "shape", "scale": "scale"}),
    )


def lomax() -> derive.Family:
    """shape/scale (1 + x/scale)^(−shape − 1) on x > 0."""
    return derive.Family.from_density(
        "shape/scale*(1 + x/scale)^(-shape - 1)",
        parameters="shape scale",
        support="x > 0",
        domain="shape > 0, scale > 0",
        name="Lomax",
        scipy=("lomax", {"c": "shape", "scale": "scale"}),
    )


def burr() -> derive.Family:
    """Type XII: c k/scale (x/scale)^(c − 1) (1 + (x/scale)^c)^(−k − 1) on x > 0."""
    return derive.Family.from_density(
        "c*k/scale*(x/scale)^(c - 1)*(1 + (x/scale)^c)^(-k - 1)",
        parameters="c k scale",
        support="x > 0",
        domain="c > 0, k > 0, scale > 0",
        name="Burr XII",
        scipy=("burr12", {"c": "c", "d": "k", "scale": "scale"}),
    )


def generalised_gamma() -> derive.Family:
    """(x/scale)^power is gamma with this shape and rate 1."""
    return derive.Family.from_density(
        "power/(scale*gamma(shape))*(x/scale)^(power*shape - 1)*exp(-(x/scale)^power)",
        parameters="shape power scale",
        support="x > 0",
        domain="shape > 0, power > 0, scale > 0",
        name="generalised gamma",
        scipy=("gengamma", {"a": "shape", "c": "power", "scale": "scale"}),
    )


def gompertz() -> derive.Family:
    """The hazard is a exp(b x), on x > 0."""
    return derive.Family.from_density(
        "a*exp(b*x - a/b*(exp(b*x) - 1))",
        parameters="a b",
        support="x > 0",
        domain="a > 0, b > 0",
        name="Gompertz",
        scipy=("gompertz", {"c": "a/b", "scale": "1/b"}),
    )


def exponentiated_exponential() -> derive.Family:
    """The distribution function is (1 − exp(−rate x))^shape, on x > 0."""
    return derive.Family.from_density(
        "shape*rate*exp(-rate*x)*(1 - exp(-rate*x))^(shape - 1)",
        parameters="shape rate",
        support="x > 0",
        domain="shape > 0, rate > 0",
        name="exponentiated exponential",
        scipy=("exponweib", {"a": "shape", "c": "1", "scale": "1/rate"}),
    )


def birnbaum_saunders() -> derive.Family:
    """(√(x/scale) − √(scale/x))/shape is standard normal."""
    return derive.Family.from_density(
        "(x + scale)/(2*shape*sqrt(2*pi*scale*x^3))*exp(-(x - scale)^2/(2*shape^2*scale*x))",
        parameters="shape scale",
        support="x > 0",
        domain="shape > 0, scale > 0",
        name="Birnbaum–Saunders",
        scipy=("fatiguelife", {"c": "shape", "scale": "scale"}),
    )


def rice() -> derive.Family:
    """x/scale² exp(−(x² + nu²)/(2 scale²)) I₀(x nu/scale²) on x > 0."""
    return derive.Family.from_density(
        "x/scale^2*exp(-(x^2 + nu^2)/(2*scale^2))*besseli(0, x*nu/scale^2)",
        parameters="nu scale",
        support="x > 0",
        domain="nu > 0, scale > 0",
        name="Rice",
        scipy=("rice", {"b": "nu/scale", "scale": "scale"}),
    )


def kumaraswamy() -> derive.Family:
    """a b x^(a − 1) (1 − x^a)^(b − 1) on 0 < x < 1."""
    return derive.Family.from_density(
        "a*b*x^(a - 1)*(1 - x^a)^(b - 1)",
        parameters="a b",
        support="0 < x < 1",
        domain="a > 0, b > 0",
        name="Kumaraswamy",
    )
