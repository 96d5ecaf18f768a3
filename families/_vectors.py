"""Families whose observation is a vector."""

from __future__ import annotations

import derive
from families._matrices import Precision
from families._names import numbered, size, total


def _independent(variances: list[str]) -> tuple[str, dict[str, list]]:
    rows = [[variance if i == j else 0 for j in range(len(variances))] for i, variance in enumerate(variances)]
    return "multivariate_normal", {"mean": numbered("mean", len(variances)), "cov": rows}


def dirichlet(k: int = 3) -> derive.Family:
    """Γ(Σalpha) Π x_i^(alpha_i − 1)/Γ(alpha_i) for k positive parts that sum to 1."""
    alpha, x = numbered("alpha", size(k, "k", 2)), numbered("x", k)
    return derive.Family(
        f"{total('loggamma({})', alpha)} - loggamma{total('{}', alpha)}",
        alpha,
        x=x,
        statistic=[f"log({part})" for part in x],
        carrier="/".join(["1", *x]),
        support=[*(f"{part} > 0" for part in x), f"{total('{}', x)} == 1"],
        name="Dirichlet",
        scipy=("dirichlet", {"alpha": alpha}),
    )


def normal_location(dim: int = 1) -> derive.Family:
    """Normal with unit covariance; the mean is θ."""
    mean, x = (["mean"], ["x"]) if size(dim, "dim", 1) == 1 else (numbered("mean", dim), numbered("x", dim))
    return derive.Family(
        total("{}^2/2", mean),
        mean,
        x=x,
        carrier=f"exp(-{total('{}^2/2', x)})/(2*pi)^({dim}/2)",
        name="normal location",
        scipy=("norm", {"loc": "mean"}) if dim == 1 else ("multivariate_normal", {"mean": mean}),
    )


def multivariate_normal(dim: int = 2) -> derive.Family:
    """Normal with means mean_i and covariances cov_ij, i ≤ j."""
    import sympy as sp

    precision, a, x = Precision(dim), sp.symbols(numbered("a", dim)), sp.symbols(numbered("x", dim))
    means = precision.inverse * sp.Matrix(a)
    return derive.Family(
        (sp.Matrix(a).T * precision.adjugate * sp.Matrix(a))[0] / (2 * precision.det) - sp.log(precision.det) / 2,
        [*map(str, a), *precision.theta],
        natural_domain=precision.positive_definite,
        standard={**dict(zip(numbered("mean", dim), means, strict=True)), **precision.named("cov", precision.inverse)},
        x=list(map(str, x)),
        statistic=[*x, *(x[i] * x[j] for i, j in precision.pairs)],
        carrier=f"(2*pi)^(-{dim}/2)",
        name="multivariate normal",
        scipy=("multivariate_normal", {"mean": list(means), "cov": precision.inverse.tolist()}),
    )


def diagonal_normal(dim: int = 2) -> derive.Family:
    """Independent normals with means mean_i and variances variance_i."""
    a, b, x = numbered("a", size(dim, "dim", 1, 20)), numbered("b", dim), numbered("x", dim)
    standard = {f"mean_{i}": f"-a_{i}/(2*b_{i})" for i in range(1, dim + 1)}
    return derive.Family(
        total("-{0}^2/(4*{1}) + log(-pi/{1})/2", a, b),
        a + b,
        standard=standard | {f"variance_{i}": f"-1/(2*b_{i})" for i in range(1, dim + 1)},
        x=x,
        statistic=[*x, *(f"{part}^2" for part in x)],
        carrier=1,
        name="diagonal normal",
        scipy=_independent(numbered("variance", dim)),
    )


def isotropic_normal(dim: int = 2) -> derive.Family:
    """Independent normals with means mean_i and one variance."""
    a, x = numbered("a", size(dim, "dim", 1, 39)), numbered("x", dim)
    return derive.Family(
        f"-{total('{}^2', a)}/(4*b) + {dim}*log(-pi/b)/2",
        [*a, "b"],
        standard={**{f"mean_{i}": f"-a_{i}/(2*b)" for i in range(1, dim + 1)}, "variance": "-1/(2*b)"},
        x=x,
        statistic=[*x, total("{}^2", x)],
        carrier=1,
        name="isotropic normal",
        scipy=_independent(["variance"] * dim),
    )


def von_mises_fisher(dim: int = 3) -> derive.Family:
    """Proportional to exp(t·x) on the unit sphere in dim dimensions; t is concentration times direction."""
    t, x = numbered("t", size(dim, "dim", 2, 6)), numbered("x", dim)
    length, order = f"sqrt{total('{}^2', t)}", f"({dim}/2 - 1)"
    return derive.Family(
        f"log(besseli({order}, {length})/{length}^{order})",
        t,
        x=x,
        carrier=f"(2*pi)^(-{dim}/2)",
        support=f"{total('{}^2', x)} == 1",
        name="von Mises–Fisher",
        scipy=("vonmises_fisher", {"mu": [f"{part}/{length}" for part in t], "kappa": length}),
    )


def normal_gamma() -> derive.Family:
    """tau is gamma with that shape and rate, and given tau, x is normal with that mean and variance 1/(weight tau)."""
    rate = "(c^2/(4*d) - b)"
    return derive.Family(
        f"loggamma(a) - a*log{rate} + log(-pi/d)/2",
        "a b c d",
        standard={"mean": "-c/(2*d)", "weight": "-2*d", "shape": "a", "rate": rate},
        x="x tau",
        statistic="log(tau), tau, tau*x, tau*x^2",
        carrier="1/sqrt(tau)",
        support="tau > 0",
        name="normal-gamma",
    )
