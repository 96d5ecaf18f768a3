"""Counts that vary more, or less, than Poisson and binomial ones."""

from __future__ import annotations

import derive
from families._names import Constant, constant


def beta_binomial(trials: Constant = 10) -> derive.Family:
    """C(trials, x) B(x + a, trials − x + b)/B(a, b) for x = 0, …, trials."""
    return derive.Family.from_density(
        "binomial(trials, x)*beta(x + a, trials - x + b)/beta(a, b)",
        parameters="a b",
        support="0 <= x <= trials, integer",
        domain="a > 0, b > 0",
        constants={"trials": constant(trials, "trials", 1, whole=True)},
        name="beta-binomial",
        scipy=("betabinom", {"n": "trials", "a": "a", "b": "b"}),
    )


def zero_inflated_poisson() -> derive.Family:
    """0 with probability p, and otherwise Poisson with this rate."""
    return derive.Family.from_density(
        "Piecewise((p + (1 - p)*exp(-rate), Eq(x, 0)), ((1 - p)*rate^x*exp(-rate)/factorial(x), True))",
        parameters="p rate",
        support="x >= 0, integer",
        domain="0 < p < 1, rate > 0",
        name="zero-inflated Poisson",
    )


def conway_maxwell_poisson() -> derive.Family:
    """Proportional to rate^x/x!^nu for x = 0, 1, …"""
    return derive.Family.from_density(
        "rate^x/factorial(x)^nu/Sum(rate^k/factorial(k)^nu, (k, 0, oo))",
        parameters="rate nu",
        support="x >= 0, integer",
        domain="rate > 0, nu > 0",
        name="Conway–Maxwell–Poisson",
    )
