"""Other continuous families with one parameter."""

from __future__ import annotations

import derive
from families._names import Constant, constant


def lindley() -> derive.Family:
    """rate²/(1 + rate) (1 + x) exp(−rate x) on x ≥ 0."""
    return derive.Family(
        "log(1 - t) - 2*log(-t)",
        "t",
        standard={"rate": "-t"},
        statistic="x",
        carrier="1 + x",
        support="x >= 0",
        name="Lindley",
    )


def chi_square() -> derive.Family:
    """x^(df/2 − 1) exp(−x/2)/(2^(df/2) Γ(df/2)) on x > 0."""
    return derive.Family(
        "loggamma(t) + t*log(2)",
        "t",
        standard={"df": "2*t"},
        statistic="log(x)",
        carrier="exp(-x/2)/x",
        support="x > 0",
        name="chi-square",
        scipy=("chi2", {"df": "df"}),
    )


def chi() -> derive.Family:
    """x^(df − 1) exp(−x²/2)/(2^(df/2 − 1) Γ(df/2)) on x > 0."""
    return chi_square().transform("x^2", support="x > 0", name="chi", scipy=("chi", {"df": "df"}))


def continuous_bernoulli() -> derive.Family:
    """Proportional to p^x (1 − p)^(1 − x) on 0 ≤ x ≤ 1."""
    return derive.Family(
        "log((exp(t) - 1)/t)",
        "t",
        standard={"p": "1/(1 + exp(-t))"},
        statistic="x",
        carrier=1,
        support="0 <= x <= 1",
        name="continuous Bernoulli",
    )


def hyperbolic_secant() -> derive.Family:
    """cos(t) exp(t x)/(2 cosh(πx/2)), whose mean is tan t."""
    return derive.Family(
        "-log(cos(t))",
        "t",
        standard={"mean": "tan(t)"},
        statistic="x",
        carrier="1/(2*cosh(pi*x/2))",
        name="hyperbolic secant",
    )


def normal_known_variance(variance: Constant = 1) -> derive.Family:
    """exp(−(x − mean)²/(2 variance))/√(2π variance), with the variance known."""
    return derive.Family(
        "variance*t^2/2",
        "t",
        standard={"mean": "variance*t"},
        constants={"variance": constant(variance, "variance")},
        statistic="x",
        carrier="exp(-x^2/(2*variance))/sqrt(2*pi*variance)",
        name="normal with known variance",
        scipy=("norm", {"loc": "mean", "scale": "sqrt(variance)"}),
    )
