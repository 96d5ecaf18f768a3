"""Takeuchi (1997), claim by claim.

The paper's side of each identity is computed by plain sympy from ψ, and the other side by the engine.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import mpmath
import sympy as sp

from derive.api.constructors import bias_corrected, mdl, mle, projected_bayes
from derive.api.estimator import Estimator
from derive.api.family import Family
from derive.models.priors import Prior
from derive.symbolic.symbols import N
from derive.verification.claims import Check, Evidence
from derive.verification.measures import Case, agreement, rate, same

PAPER = "Takeuchi (1997)"
_DIGITS = 50


@cache
def _cases() -> dict[str, Case]:
    half = sp.S.Half
    normal = {"mean": "-a/(2*b)", "variance": "-1/(2*b)"}
    return {
        case.name: case
        for case in [
            Case(Family("log(1 + exp(t))", "t", standard={"p": "1/(1 + exp(-t))"}, name="Bernoulli"), (-half,)),
            Case(Family("-a^2/(4*b) + log(-pi/b)/2", "a b", standard=normal, name="normal"), (half, -half / 2)),
            Case(Family("log(besseli(0, t))", "t", name="von Mises"), (3 * half,)),
            Case(Family("loggamma(a) + loggamma(b) - loggamma(a + b)", "a b", name="beta"), (5 * half, 7 * half)),
        ]
    }


def _names(cases: Sequence[Case]) -> str:
    return ", ".join(case.name for case in cases)


def _identity(claim: str, sides: Callable[[Case], tuple[Sequence[Any], Sequence[Any]]]) -> Evidence:
    cases = list(_cases().values())
    return Evidence(claim, all(same(case, *sides(case)) for case in cases), f"identity for {_names(cases)}")


def _term(estimator: Estimator, order: int = 1) -> Sequence[sp.Expr]:
    return estimator.expansion(order, "eta", written_in="theta").terms[order]


def _rates(claim: str, bound: float, gap: Callable[[Case, int], Any]) -> Evidence:
    """`bound` is the power of 1/N at which the paper says the gap falls."""
    found = {name: rate(lambda n, case=case: gap(case, n)) for name, case in _cases().items()}  # type: ignore[misc]
    shown = ", ".join(f"{name} {'exact' if math.isinf(power) else f'N^-{power:.2f}'}" for name, power in found.items())
    return Evidence(claim, all(power > bound - 0.05 for power in found.values()), shown)


def _remainder(claim: str, bound: float, build: Callable[[Case], Estimator], order: int = 1) -> Evidence:
    estimators = cache(build)
    return _rates(
        claim,
        bound,
        lambda case, n: case.distance(case.exact(estimators(case), n), case.series(estimators(case), n, order)),
    )


def _bumped(case: Case) -> sp.Expr:
    """A prior with no special relation to any family."""
    return 1 / (2 + case.family.theta[-1] ** 2) ** 2


@cache
def _trio(case: Case) -> tuple[Estimator, Estimator, Estimator]:
    return (
        projected_bayes(case.family, "jeffreys"),
        mdl(case.family, "uniform-eta"),
        bias_corrected(case.family, "theta"),
    )


def equation_1() -> Iterator[Evidence]:
    def sides(case: Case) -> tuple[list[sp.Expr], list[sp.Expr]]:
        return [case.family.jeffreys.diff(t) / case.family.jeffreys for t in case.family.theta], case.skewness

    yield _identity("∂_i ln √det g = T_ijk g^jk / 2", sides)


def _by_quadrature(estimator: Estimator, n: int, mean: Any, name: str, expected: sp.Rational) -> Iterator[Evidence]:
    for method, title in (("quadrature", "the tuned integrator"), ("mpmath", "mpmath.quad")):
        digits = agreement(estimator.evaluate(n, mean, _DIGITS, method).standard[name], expected)
        shown = f"{expected} at N = {n}, to {min(digits, _DIGITS):.0f} digits"
        yield Evidence(f"the same by {title}", digits >= _DIGITS, shown)


def _exactly(
    claim: str, estimator: Estimator, expected: Sequence[sp.Expr], shown: Callable[[sp.Expr], sp.Expr]
) -> Evidence:
    formula = estimator.formula("standard")
    holds = all(sp.cancel(found - wanted) == 0 for found, wanted in zip(formula, expected, strict=True))
    condition = "" if formula.condition == sp.true else f" for {formula.condition}"
    return Evidence(claim, holds, f"derived {shown(formula[-1])}{condition}")


def example_1() -> Iterator[Evidence]:
    case = _cases()["Bernoulli"]
    (bayes, shortest, corrected), (p,), k = _trio(case), case.family.symbols(), sp.Symbol("k")
    laplace = (N * p + sp.S.Half) / (N + 1)
    yield _exactly("Bayes with Jeffreys' prior is (k + 1/2)/(N + 1)", bayes, [laplace], lambda f: f.subs(p, k / N))
    yield from _by_quadrature(bayes, 10, "3/10", "p", sp.Rational(7, 22))
    yield _exactly("MDL in η is exactly the same", shortest, [laplace], lambda f: f.subs(p, k / N))
    term = corrected.expansion().terms[1][0]
    yield Evidence("the bias correction is (1 − 2p)/2N", sp.cancel(term - (1 - 2 * p) / 2) == 0, f"derived ({term})/N")


def example_2() -> Iterator[Evidence]:
    case = _cases()["normal"]
    (bayes, shortest, _), (mean, v), family = _trio(case), case.family.symbols(), case.family
    determinant, plain = family.express(family.det_g), sp.hessian(family.psi, family.theta).det()
    holds = determinant == 2 * v**3 and same(case, [family.det_g], [plain])
    yield Evidence("det g is printed as 16σ⁶", holds, f"its own ψ gives {determinant}, which is 2σ⁶", erratum=True)
    claim = "Bayes with Jeffreys' prior is (N + 1)v²/(N − 2)"
    yield _exactly(claim, bayes, [mean, (N + 1) * v / (N - 2)], lambda f: f)
    yield from _by_quadrature(bayes, 10, [1, 3], "variance", sp.Rational(11, 4))
    yield _exactly("MDL in η is N v²/(N − 3)", shortest, [mean, N * v / (N - 3)], lambda f: f)


def theorem_1() -> Iterator[Evidence]:
    def sides(case: Case) -> tuple[Sequence[sp.Expr], list[sp.Expr]]:
        w = sp.Function("w", positive=True)(*case.family.theta)
        return _term(projected_bayes(case.family, Prior.unspecified())), [w.diff(t) / w for t in case.family.theta]

    yield _identity("Bayes: the 1/N term is ∂_i ln w, for any w", sides)
    yield _remainder("the remainder is O(√ln N / N^3/2)", 1.5, lambda case: projected_bayes(case.family, _bumped(case)))
    yield _boundary_term()


def _boundary_term() -> Evidence:
    """The exponent is the smallest divergence from the MLE to the boundary of Θ."""
    case = _cases()["Bernoulli"]
    estimator, mean = projected_bayes(case.family.restrict("0 < t < 2"), "uniform-theta"), mpmath.mpf(7) / 10
    near, far = (abs(estimator.evaluate(n, "7/10", 100).eta[0] - mean) for n in (800, 1600))
    measured = float(mpmath.log(near / far) - mpmath.log(2) / 2) / 800  # less the factor 1/√N
    edges = [1 / (1 + math.exp(-t)) for t in (0, 2)]
    expected = min(0.7 * math.log(0.7 / p) + 0.3 * math.log(0.3 / (1 - p)) for p in edges)
    shown = f"Bernoulli on 0 < θ < 2: {mpmath.nstr(far, 2)} at N = 1600; C = {measured:.5f}, nearest KL {expected:.5f}"
    return Evidence("with w uniform on a restricted Θ it is O(exp(−CN))", abs(measured / expected - 1) < 1e-3, shown)


def _skewness_term(position: int, claim: str, bound: float, order: str) -> Check:
    def check() -> Iterator[Evidence]:
        yield _identity(
            f"{claim}: the 1/N term is T_ijk g^jk / 2", lambda case: (_term(_trio(case)[position]), case.skewness)
        )
        yield _remainder(f"the remainder is {order}", bound, lambda case: _trio(case)[position])

    return check


def lemma_1() -> Iterator[Evidence]:
    def sides(case: Case) -> tuple[Sequence[sp.Expr], list[sp.Expr]]:
        w = sp.Function("w", positive=True)(*case.family.theta)
        expected = [w.diff(t) / w - half for t, half in zip(case.family.theta, case.skewness, strict=True)]
        return _term(mdl(case.family, Prior.unspecified())), expected

    yield _identity("MDL: the 1/N term is ∂_i ln w − T_ijk g^jk / 2", sides)
    yield _remainder("the remainder is O(1/N²)", 2, lambda case: mdl(case.family, _bumped(case)))


def lemma_2() -> Iterator[Evidence]:
    case = _cases()["Bernoulli"]
    (t,), w, twice = case.family.theta, case.family.prior_density("uniform-eta", "theta"), [2 * case.skewness[0]]
    holds = same(case, [w.diff(t) / w], twice) and not same(case, [w.diff(t)], twice)
    yield Evidence("∂_i w_η = T_ijk g^jk is printed", holds, "it holds for ∂_i ln w_η", erratum=True)
    yield from _skewness_term(1, "MDL in η", 2, "O(1/N²)")()


def _spread(case: Case, estimators: Sequence[Estimator], n: int) -> Any:
    first, *others = (case.exact(estimator, n) for estimator in estimators)
    return max(case.distance(first, other) for other in others)


def theorem_2() -> Iterator[Evidence]:
    claim = "Bayes with Jeffreys' prior, MDL in η and the bias-corrected MLE share their 1/N term"
    yield _identity(
        claim, lambda case: ([*_term(_trio(case)[0])] * 2, [*_term(_trio(case)[1]), *_term(_trio(case)[2])])
    )
    yield _rates("they differ by O(√ln N / N^3/2)", 1.5, lambda case, n: _spread(case, _trio(case), n))
    for name in ("Bernoulli", "normal", "von Mises"):
        case, n = _cases()[name], 20_000
        first, derived, measured = case.mean[-1], [], []
        for estimator in _trio(case):
            derived.append(case.at(_term(estimator, 2)[-1]))
            measured.append((case.exact(estimator, n)[-1] - case.series(estimator, n, 1)[-1]) * n**2)
        holds = all(abs(a - b) < 2e-3 * (abs(a) + abs(first)) for a, b in zip(derived, measured, strict=True))
        derived_text, measured_text = (", ".join(mpmath.nstr(x, 4) for x in row) for row in (derived, measured))
        claim = f"beyond the paper: their 1/N² terms, for the {name}"
        yield Evidence(claim, holds, f"derived {derived_text}; measured {measured_text}")
    yield _remainder("Bayes after its 1/N² term: O(1/N³)", 3, lambda case: _trio(case)[0], order=2)


def theorem_3() -> Iterator[Evidence]:
    @cache
    def dual(case: Case) -> list[Estimator]:
        return [mle(case.family), projected_bayes(case.family, "uniform-theta"), mdl(case.family, "jeffreys")]

    claim = "Bayes with dθ and MDL with Jeffreys' prior have no 1/N term"
    yield _identity(claim, lambda case: ([*_term(dual(case)[1]), *_term(dual(case)[2])], [0] * 2 * len(case.point)))
    yield _rates("they differ from the MLE by O(1/N²)", 2, lambda case, n: _spread(case, dual(case), n))


def table_1() -> Iterator[Evidence]:
    printed = {projected_bayes: ["η", "θ", ""], mdl: ["", "η", "θ"]}
    priors = {"dθ": "uniform-theta", "Jeffreys": "jeffreys", "dη": "uniform-eta"}

    def unbiased_in(build: Callable[..., Estimator], prior: str) -> str:
        estimators = [build(case.family, prior) for case in _cases().values()]
        coordinates = {"θ": "theta", "η": "eta"}.items()
        return "".join(s for s, of in coordinates if not any(any(e.bias(of).terms[1]) for e in estimators))

    for build, row in printed.items():
        found = [unbiased_in(build, prior) for prior in priors.values()]
        shown = "; ".join(f"{name}: {cell or 'neither'}" for name, cell in zip(priors, found, strict=True))
        yield Evidence(f"{'MDL' if build is mdl else 'Bayes'} is unbiased to 1/N in, by prior", found == row, shown)


CHECKS: dict[str, Check] = {
    "Equation (1)": equation_1,
    "Example 1": example_1,
    "Example 2": example_2,
    "Theorem 1": theorem_1,
    "Corollary 1": _skewness_term(0, "Bayes with Jeffreys' prior", 1.5, "O(√ln N / N^3/2)"),
    "Lemma 1": lemma_1,
    "Lemma 2": lemma_2,
    "Lemma 3": _skewness_term(2, "the MLE corrected in θ", 2, "O(1/N²)"),
    "Theorem 2": theorem_2,
    "Theorem 3": theorem_3,
    "Table I": table_1,
}
