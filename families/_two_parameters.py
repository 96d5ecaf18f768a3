"""Continuous families with two parameters."""

from __future__ import annotations

import derive


def normal() -> derive.Family:
    """exp(−(x − mean)²/(2 variance))/√(2π variance)."""
    return derive.Family(
        "-a^2/(4*b) + log(-pi/b)/2",
        "a b",
        standard={"mean": "-a/(2*b)", "variance": "-1/(2*b)"},
        statistic="x, x^2",
        carrier=1,
        name="normal",
        scipy=("norm", {"loc": "mean", "scale": "sqrt(variance)"}),
    )


def lognormal() -> derive.Family:
    """log x is normal with mean mu and variance sigma2."""
    standard = {"mu": "mean", "sigma2": "variance"}
    return normal().transform(
        "log(x)",
        support="x > 0",
        standard=standard,
        name="lognormal",
        scipy=("lognorm", {"s": "sqrt(sigma2)", "scale": "exp(mu)"}),
    )


def logit_normal() -> derive.Family:
    """log(x/(1 − x)) is normal with mean mu and variance sigma2."""
    return lognormal().transform(
        "x/(1 - x)",
        support="0 < x < 1",
        name="logit-normal",
        scipy=("johnsonsb", {"a": "-mu/sqrt(sigma2)", "b": "1/sqrt(sigma2)"}),
    )


def gamma() -> derive.Family:
    """rate^shape x^(shape − 1) exp(−rate x)/Γ(shape) on x > 0."""
    return derive.Family(
        "loggamma(a) - a*log(-b)",
        "a b",
        standard={"shape": "a", "rate": "-b"},
        statistic="log(x), x",
        carrier="1/x",
        support="x > 0",
        name="gamma",
        scipy=("gamma", {"a": "shape", "scale": "1/rate"}),
    )


def inverse_gamma() -> derive.Family:
    """scale^shape x^(−shape − 1) exp(−scale/x)/Γ(shape) on x > 0."""
    standard = {"shape": "shape", "scale": "rate"}
    return gamma().transform(
        "1/x",
        support="x > 0",
        standard=standard,
        name="inverse gamma",
        scipy=("invgamma", {"a": "shape", "scale": "scale"}),
    )


def nakagami() -> derive.Family:
    """x² is gamma with that shape, and with mean spread."""
    standard = {"shape": "shape", "spread": "shape/rate"}
    return gamma().transform(
        "x^2",
        support="x > 0",
        standard=standard,
        name="Nakagami",
        scipy=("nakagami", {"nu": "shape", "scale": "sqrt(spread)"}),
    )


def beta() -> derive.Family:
    """x^(alpha − 1) (1 − x)^(beta − 1)/B(alpha, beta) on 0 < x < 1."""
    return derive.Family(
        "loggamma(alpha) + loggamma(beta) - loggamma(alpha + beta)",
        "alpha beta",
        statistic="log(x), log(1 - x)",
        carrier="1/(x*(1 - x))",
        support="0 < x < 1",
        name="beta",
        scipy=("beta", {"a": "alpha", "b": "beta"}),
    )


def beta_prime() -> derive.Family:
    """x^(alpha − 1) (1 + x)^(−alpha − beta)/B(alpha, beta) on x > 0."""
    return beta().transform(
        "x/(1 + x)", support="x > 0", name="beta prime", scipy=("betaprime", {"a": "alpha", "b": "beta"})
    )


def inverse_gaussian() -> derive.Family:
    """√(shape/(2πx³)) exp(−shape (x − mean)²/(2 mean² x)) on x > 0."""
    return derive.Family(
        "-2*sqrt(a*b) - log(-2*b)/2",
        "a b",
        standard={"mean": "sqrt(b/a)", "shape": "-2*b"},
        statistic="x, 1/x",
        carrier="1/sqrt(2*pi*x^3)",
        support="x > 0",
        name="inverse Gaussian",
        scipy=("invgauss", {"mu": "mean/shape", "scale": "shape"}),
    )


def von_mises() -> derive.Family:
    """exp(concentration cos(x − direction))/(2π I₀(concentration)), for an angle x in radians."""
    return derive.Family(
        "log(besseli(0, sqrt(a^2 + b^2)))",
        "a b",
        standard={"direction": "atan2(b, a)", "concentration": "sqrt(a^2 + b^2)"},
        statistic="cos(x), sin(x)",
        carrier="1/(2*pi)",
        support="angle",
        name="von Mises",
        scipy=("vonmises", {"kappa": "concentration", "loc": "direction"}),
    )
