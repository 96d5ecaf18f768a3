"""Families in which some function of x is gamma with a known shape, so that all share ψ = −shape·log(−θ)."""

from __future__ import annotations

from typing import Any

import derive
from families._names import Constant, constant


def _gamma(shape: Any, **given: Any) -> derive.Family:
    keywords = {"statistic": "x", "carrier": "x^(shape - 1)/gamma(shape)", "support": "x > 0", **given}
    keywords["constants"] = {"shape": shape, **given.get("constants", {})}
    return derive.Family("-shape*log(-t)", "t", **{"standard": {"rate": "-t"}, **keywords})


def gamma_known_shape(shape: Constant = "k") -> derive.Family:
    """rate^shape x^(shape − 1) exp(−rate x)/Γ(shape) on x > 0."""
    return _gamma(
        constant(shape, "shape"), name="gamma with known shape", scipy=("gamma", {"a": "shape", "scale": "1/rate"})
    )


def exponential() -> derive.Family:
    """rate exp(−rate x) on x ≥ 0."""
    return _gamma(1, support="x >= 0", name="exponential", scipy=("expon", {"scale": "1/rate"}))


def rayleigh() -> derive.Family:
    """x/sigma² exp(−x²/(2 sigma²)) on x > 0."""
    return exponential().transform(
        "x^2/2",
        support="x > 0",
        standard={"sigma": "1/sqrt(rate)"},
        name="Rayleigh",
        scipy=("rayleigh", {"scale": "sigma"}),
    )


def maxwell() -> derive.Family:
    """√(2/π) x²/scale³ exp(−x²/(2 scale²)) on x > 0."""
    return _gamma("3/2").transform(
        "x^2/2",
        support="x > 0",
        standard={"scale": "1/sqrt(rate)"},
        name="Maxwell",
        scipy=("maxwell", {"scale": "scale"}),
    )


def half_normal() -> derive.Family:
    """√(2/π)/sigma exp(−x²/(2 sigma²)) on x ≥ 0."""
    return _gamma("1/2").transform(
        "x^2/2",
        support="x >= 0",
        standard={"sigma": "1/sqrt(rate)"},
        name="half-normal",
        scipy=("halfnorm", {"scale": "sigma"}),
    )


def levy() -> derive.Family:
    """√(scale/(2π)) x^(−3/2) exp(−scale/(2x)) on x > 0."""
    return _gamma("1/2").transform(
        "1/(2*x)", support="x > 0", standard={"scale": "rate"}, name="Lévy", scipy=("levy", {"scale": "scale"})
    )


def weibull(shape: Constant | None = None) -> derive.Family:
    """shape/scale (x/scale)^(shape − 1) exp(−(x/scale)^shape) on x > 0. A shape that is given is known."""
    if shape is None:
        return derive.Family.from_density(
            "shape/scale*(x/scale)^(shape - 1)*exp(-(x/scale)^shape)",
            parameters="shape scale",
            support="x > 0",
            domain="shape > 0, scale > 0",
            name="Weibull",
            scipy=("weibull_min", {"c": "shape", "scale": "scale"}),
        )
    base = _gamma(1, constants={"power": constant(shape, "shape")})
    return base.transform(
        "x^power",
        support="x > 0",
        standard={"scale": "rate^(-1/power)"},
        name="Weibull",
        scipy=("weibull_min", {"c": "power", "scale": "scale"}),
    )


def pareto(minimum: Constant = 1) -> derive.Family:
    """index minimum^index/x^(index + 1) on x ≥ minimum, with the minimum known."""
    base = _gamma(1, constants={"minimum": constant(minimum, "minimum")})
    return base.transform(
        "log(x/minimum)",
        support="x >= minimum",
        standard={"index": "rate"},
        name="Pareto",
        scipy=("pareto", {"b": "index", "scale": "minimum"}),
    )


def laplace(location: Constant = 0) -> derive.Family:
    """exp(−abs(x − location)/scale)/(2 scale), with the location known."""
    return _gamma(
        1,
        constants={"location": location},
        standard={"scale": "-1/t"},
        statistic="Abs(x - location)",
        carrier="1/2",
        support=None,
        name="Laplace",
        scipy=("laplace", {"loc": "location", "scale": "scale"}),
    )


def normal_known_mean(mean: Constant = 0) -> derive.Family:
    """exp(−(x − mean)²/(2 variance))/√(2π variance), with the mean known."""
    return _gamma(
        "1/2",
        constants={"mean": mean},
        standard={"variance": "-1/(2*t)"},
        statistic="(x - mean)^2",
        carrier="1/sqrt(pi)",
        support=None,
        name="normal with known mean",
        scipy=("norm", {"loc": "mean", "scale": "sqrt(variance)"}),
    )
