"""Families on the whole numbers."""

from __future__ import annotations

import derive
from families._names import Constant, constant, numbered, size, total


def bernoulli() -> derive.Family:
    """p^x (1 − p)^(1 − x) on x = 0, 1."""
    return derive.Family(
        "log(1 + exp(t))",
        "t",
        standard={"p": "1/(1 + exp(-t))"},
        statistic="x",
        carrier=1,
        support="0 <= x <= 1, integer",
        name="Bernoulli",
        scipy=("bernoulli", {"p": "p"}),
    )


def binomial(trials: Constant = "m") -> derive.Family:
    """C(trials, x) p^x (1 − p)^(trials − x) on x = 0, …, trials."""
    return derive.Family(
        "trials*log(1 + exp(t))",
        "t",
        standard={"p": "1/(1 + exp(-t))"},
        constants={"trials": constant(trials, "trials", whole=True)},
        statistic="x",
        carrier="binomial(trials, x)",
        support="0 <= x <= trials, integer",
        name="binomial",
        scipy=("binom", {"n": "trials", "p": "p"}),
    )


def _odds(k: int) -> tuple[list[str], str, dict[str, str]]:
    """The log-odds against the last of k categories, 1 + the sum of the odds, and the probabilities."""
    theta = numbered("t", size(k, "k", 2) - 1)
    odds = f"(1 + {total('exp({})', theta)})"
    return theta, odds, {p: f"exp({t})/{odds}" for p, t in zip(numbered("p", k - 1), theta, strict=True)}


def categorical(k: int = 3) -> derive.Family:
    """Category x = 0, …, k − 1 has probability p_(x+1); the last is 1 minus the others."""
    theta, odds, standard = _odds(k)
    return derive.Family(
        f"log{odds}",
        theta,
        standard=standard,
        carrier=1,
        support=f"0 <= x <= {k - 1}, integer",
        statistic=[f"Piecewise((1, x == {i}), (0, True))" for i in range(k - 1)],
        name="categorical",
    )


def multinomial(k: int = 3, trials: Constant = "m") -> derive.Family:
    """trials! Π p_i^x_i / x_i! for k counts that sum to trials."""
    (theta, odds, standard), x = _odds(k), numbered("x", k)
    return derive.Family(
        f"trials*log{odds}",
        theta,
        standard=standard,
        constants={"trials": constant(trials, "trials", whole=True)},
        x=x,
        statistic=x[:-1],
        carrier="/".join(f"factorial({count})" for count in ["trials", *x]),
        support=[*(f"{count} >= 0" for count in x), f"{total('{}', x)} == trials", "integer"],
        name="multinomial",
        scipy=("multinomial", {"n": "trials", "p": [*standard, f"1/{odds}"]}),
    )


def poisson() -> derive.Family:
    """rate^x exp(−rate)/x! on x = 0, 1, …"""
    return derive.Family(
        "exp(t)",
        "t",
        standard={"rate": "exp(t)"},
        statistic="x",
        carrier="1/factorial(x)",
        support="x >= 0, integer",
        name="Poisson",
        scipy=("poisson", {"mu": "rate"}),
    )


def zero_truncated_poisson() -> derive.Family:
    """rate^x/(x! (exp(rate) − 1)) on x = 1, 2, …"""
    return derive.Family(
        "log(exp(exp(t)) - 1)",
        "t",
        standard={"rate": "exp(t)"},
        statistic="x",
        carrier="1/factorial(x)",
        support="x >= 1, integer",
        name="zero-truncated Poisson",
    )


def negative_binomial(successes: Constant | None = None) -> derive.Family:
    """Counts of variance mean + mean²/size. With known successes, C(x + successes − 1, x) p^successes (1 − p)^x."""
    if successes is None:
        return derive.Family.from_density(
            "gamma(x + size)/(gamma(size)*factorial(x))*(size/(size + mean))^size*(mean/(size + mean))^x",
            parameters="mean size",
            support="x >= 0, integer",
            domain="mean > 0, size > 0",
            name="negative binomial",
            scipy=("nbinom", {"n": "size", "p": "size/(size + mean)"}),
        )
    return derive.Family(
        "-successes*log(1 - exp(t))",
        "t",
        standard={"p": "1 - exp(t)"},
        constants={"successes": constant(successes, "successes")},
        statistic="x",
        carrier="gamma(x + successes)/(gamma(successes)*gamma(x + 1))",
        support="x >= 0, integer",
        name="negative binomial",
        scipy=("nbinom", {"n": "successes", "p": "p"}),
    )


def geometric() -> derive.Family:
    """p (1 − p)^x for x = 0, 1, … failures before the first success."""
    return negative_binomial(1).transform(name="geometric")


def negative_multinomial(k: int = 2, stops: Constant = "r") -> derive.Family:
    """Γ(stops + Σx)/Γ(stops) (1 − Σp)^stops Π p_i^x_i / x_i! for k counts."""
    theta, x = numbered("t", size(k, "k", 1)), numbered("x", k)
    return derive.Family(
        f"-stops*log(1 - {total('exp({})', theta)})",
        theta,
        constants={"stops": constant(stops, "stops")},
        standard={p: f"exp({t})" for p, t in zip(numbered("p", k), theta, strict=True)},
        x=x,
        carrier="/".join([f"gamma(stops + {total('{}', x)})/gamma(stops)", *(f"factorial({count})" for count in x)]),
        support=[*(f"{count} >= 0" for count in x), "integer"],
        name="negative multinomial",
    )


def logarithmic() -> derive.Family:
    """−p^x/(x log(1 − p)) on x = 1, 2, …"""
    return derive.Family(
        "log(-log(1 - exp(t)))",
        "t",
        standard={"p": "exp(t)"},
        statistic="x",
        carrier="1/x",
        support="x >= 1, integer",
        name="logarithmic",
        scipy=("logser", {"p": "p"}),
    )


def zeta() -> derive.Family:
    """x^(−s)/ζ(s) on x = 1, 2, …"""
    return derive.Family(
        "log(zeta(s))",
        "s",
        statistic="-log(x)",
        carrier=1,
        support="x >= 1, integer",
        name="zeta",
        scipy=("zipf", {"a": "s"}),
    )
