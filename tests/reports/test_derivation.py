"""Every displayed equality of a derivation, against plain differentiation, root finding and integration."""

import functools
import itertools

import mpmath
import pytest
import sympy as sp
from registry import REGISTRY

import derive
import families
from derive import Family, InvalidInput, N
from derive.api.estimator import derivation_of
from derive.cli.summaries import GeometrySummary
from derive.reports.as_text import render
from derive.reports.document import Equations

SIZE, DIGITS = 12, 40
X = sp.Symbol("x", real=True)


def four(family, prior=None, unbiased_in="theta"):
    return [
        derive.mle(family),
        derive.bias_corrected(family, unbiased_in),
        derive.mdl(family, prior or "uniform-eta"),
        derive.projected_bayes(family, prior or "jeffreys"),
    ]


class Reference:
    """The paper's definitions at one point, from sympy's own derivatives of ψ."""

    def __init__(self, family, point, prior=None, unbiased_in="theta", psi=None, ends=None):
        self.family, self.theta, self.ends, self.unbiased_in = family, family.theta, ends, unbiased_in
        self.axes, self.point = range(family.dimension), [mpmath.mpf(x) for x in point]
        self.psi = family.psi if psi is None else psi
        self.eta = [self.psi.diff(t) for t in self.theta]
        self.g = sp.hessian(self.psi, self.theta)
        self.det = self.g.det(method="laplace")
        given = prior and sp.sympify(prior, {t.name: t for t in self.theta})
        self.priors = {"mdl": given or self.det, "projected_bayes": given or sp.sqrt(self.det)}
        self.standard = list(family.standard.values())
        self.mean = self.vector(self.eta)
        self.inverse = mpmath.matrix([self.vector(self.g.row(i)) for i in self.axes]) ** -1

    @functools.cache  # noqa: B019
    def function(self, expression):
        return sp.lambdify(self.theta, expression, "mpmath")

    def at(self, expression, *axes, point=None):
        for axis in axes:
            expression = expression.diff(self.theta[axis])
        return self.function(expression)(*(self.point if point is None else point))

    def vector(self, expressions, point=None):
        return [self.at(expression, point=point) for expression in expressions]

    def contraction(self, i):
        return sum(self.at(self.psi, i, j, k) * self.inverse[j, k] for j in self.axes for k in self.axes) / 2

    def solve(self, equations):
        return list(mpmath.findroot(lambda *point: equations(point), self.point))

    def member(self, functions, values):
        return self.solve(lambda point: [a - b for a, b in zip(self.vector(functions, point), values, strict=True)])

    def slope(self, function, shift):
        """The change of a function when η moves by `shift`."""
        return sum(self.at(function, i) * self.inverse[i, j] * shift[j] for i in self.axes for j in self.axes)

    def bias(self, u):
        """g_kl ∂^k∂^l u / 2, by the chain rule in θ."""
        curvature = sum(self.at(u, i, j) * self.inverse[i, j] for i in self.axes for j in self.axes) / 2
        return curvature - self.slope(u, [self.contraction(i) for i in self.axes])

    @property
    def u(self):
        return list(self.theta) if self.unbiased_in == "theta" else self.standard

    def score(self, kind, i):
        """∂_i ln w for Bayes, and ∂_i ln ρ for MDL."""
        return self.at(self.priors[kind], i) / self.at(self.priors[kind]) - (kind == "mdl") * self.contraction(i)

    def shift(self, kind):
        if kind != "bias_corrected":
            return [self.score(kind, i) for i in self.axes]
        rates = mpmath.matrix([[self.slope(u, mpmath.eye(len(self.u))[:, j]) for j in self.axes] for u in self.u])
        return list(rates**-1 * mpmath.matrix([-self.bias(u) for u in self.u]))

    @functools.cache  # noqa: B019
    def estimate(self, kind, n):
        """θ for finite n."""
        if kind == "bias_corrected":
            return self.member(self.u, [self.at(u) - self.bias(u) / n for u in self.u])
        likelihood = n * (sum(t * sp.Float(m, DIGITS) for t, m in zip(self.theta, self.mean, strict=True)) - self.psi)
        if kind == "mdl":
            gradient = [(likelihood + sp.log(self.priors[kind]) - sp.log(self.det) / 2).diff(t) for t in self.theta]
            return self.solve(lambda point: self.vector(gradient, point))
        if self.ends is None:  # the integrator shares nothing with the closed forms and the series
            mean = [mpmath.nstr(m, DIGITS) for m in self.mean]
            return derive.projected_bayes(self.family).evaluate(n, mean, 12, "quadrature").theta
        weight = self.function(sp.exp(likelihood - self.at(likelihood)) * self.priors[kind])
        nodes = [self.point[0] + k / mpmath.sqrt(n * self.at(self.g[0, 0])) for k in (-8, -3, -1, 0, 1, 3, 8)]
        nodes = [self.ends[0], *(x for x in nodes if self.ends[0] < x < self.ends[1]), self.ends[1]]
        mass, moment = (
            mpmath.quad(lambda t, f=f: weight(t) * f(t), nodes) for f in (lambda t: 1, self.function(self.eta[0]))
        )
        return self.member(self.eta, [moment / mass])

    def series(self, kind, function, order):
        terms = [self.at(function), self.slope(function, self.shift(kind))]
        if order == 2:
            n = 10**12
            terms.append(n**2 * (self.at(function, point=self.estimate(kind, n)) - terms[0] - terms[1] / n))
        return terms

    def expected(self, kind, quantity, index, order):
        i = index[0] if index else None
        return {
            **dict.fromkeys(["psi", "kappa", "eta", "mean", "g", "T"], lambda: self.at(self.psi, *index)),
            **dict.fromkeys(["standard", "mle"], lambda: self.at(self.standard[i])),
            **dict.fromkeys(["score", "rho_score"], lambda: self.score(kind, i)),
            "theta": lambda: self.point[i],
            "g_inv": lambda: self.inverse[index],
            "det_g": lambda: self.at(self.det),
            "contraction": lambda: self.contraction(i),
            "bias": lambda: self.bias(self.u[i]),
            "prior": lambda: self.at(self.priors[kind]),
            "estimating_equation": lambda: self.mean[i] - self.score(kind, i) / SIZE,
            "eta_series": lambda: self.series(kind, self.eta[i], order),
            "series": lambda: self.series(kind, self.standard[i], order),
            "exact": lambda: self.at(self.standard[i], point=self.estimate(kind, SIZE)),
        }[quantity]()

    def number(self, expression):
        """A displayed expression at the point."""
        values = {"N": SIZE, "xbar": self.mean[0], **{f"xbar_{i + 1}": m for i, m in enumerate(self.mean)}}
        values |= dict(
            zip([*self.family.standard, *map(str, self.theta)], [*self.vector(self.standard), *self.point], strict=True)
        )
        numbers = {s: sp.Float(values[s.name], DIGITS) for s in expression.free_symbols}
        return mpmath.mpf(expression.xreplace(numbers).evalf(20))


def close(shown, expected, tolerance=1e-9):
    return abs(shown - expected) <= tolerance * max(abs(expected), 1e-3)


@pytest.fixture(autouse=True)
def precision():
    with mpmath.workdps(DIGITS + 25):
        yield


def check(derivation, reference, order=1):
    """The quantities that were checked."""
    seen = set()
    for step in derivation.steps:
        for entry in step.equalities:
            seen.add((entry.quantity, entry.index))
            if entry.quantity in ("statistic", "carrier"):  # test_the_displayed_density_is_the_textbook_one
                continue
            expected = reference.expected(step.estimator, entry.quantity, entry.index, order)
            series = isinstance(entry.value, tuple)
            for shown, value in zip(entry.value, expected, strict=True) if series else [(entry.value, expected)]:
                assert close(reference.number(shown), value), (step.estimator, entry)
    for rank, quantity in ((2, "g"), (3, "T")):  # what is left out is zero
        for index in itertools.combinations_with_replacement(reference.axes, rank):
            assert (quantity, index) in seen or close(reference.at(reference.psi, *index), 0)
    for (kind, prior), terms in derivation.table_one.items():
        multiple = ["uniform-theta", "jeffreys", "uniform-eta"].index(prior) - (kind == "mdl")
        assert all(close(reference.number(t), multiple * reference.contraction(i)) for i, t in enumerate(terms))
    return {quantity for quantity, _ in seen}


CASES = {
    "bernoulli": (["-0.6"], {"ends": (-60, 60)}, 2),
    "poisson": (["0.7"], {"ends": (-40, 6), "prior": "exp(-t**2/2)", "unbiased_in": "standard"}, 2),
    "lindley": (["-1.3"], {"ends": (-400, 0)}, 2),
    "normal": (["0.4", "-0.7"], {}, 1),
    "gamma": (["2.3", "-1.4"], {"unbiased_in": "standard"}, 1),
    "beta": (["2.3", "1.6"], {}, 1),
    "inverse_gaussian": (["-0.6", "-1.7"], {}, 1),
    "von_mises": (["1.1", "0.8"], {}, 1),
}


@pytest.mark.parametrize("name", CASES)
def test_every_displayed_equality(name):
    (point, options, order), family = CASES[name], getattr(families, name)()
    derivation = derivation_of(four(family, options.get("prior"), options.get("unbiased_in", "theta")), order=order)
    seen = check(derivation, Reference(family, point, **options), order)
    assert seen >= {"psi", "eta", "g", "g_inv", "T", "contraction", "bias", "score", "estimating_equation", "exact"}


@pytest.mark.parametrize("name", [name for name, entry in REGISTRY.items() if name not in CASES and len(entry[1]) <= 2])
def test_the_equalities_across_the_catalogue(name):
    arguments, point, _ = REGISTRY[name]
    family = getattr(families, name)(*arguments)
    seen = check(derivation_of(four(family)), Reference(family, list(map(str, point))))
    assert seen >= {"psi", "eta", "g", "eta_series"}


def test_a_sum_is_defined_once_and_its_steps_hold():
    family = Family(theta="t", x="x", statistic="x", carrier="exp(-x**4/9)", support="x >= 0, integer")
    psi = sp.log(sum(sp.exp(k * family.theta[0] - sp.Rational(k**4, 9)) for k in range(12)))
    derivation = derive.bias_corrected(family).derivation()
    assert "kappa" in check(derivation, Reference(family, ["0.3"], psi=psi))
    assert derivation.latex().count(r"\sum") == 1
    assert render(GeometrySummary(family, None).document()).count("Sum(") == 1


def test_coordinates_of_the_users_own_are_defined():
    family = families.poisson()
    steps = derive.projected_bayes(family).derivation(coords={"root": "sqrt(rate)"}).steps
    shown = {entry.quantity: entry.value for step in steps for entry in step.equalities}
    assert close(float(shown["target"].subs(family.theta[0], sp.log(9))), 3)
    values = {symbol: 10 if symbol == N else 3 for symbol in shown["exact"].free_symbols}
    assert close(float(shown["exact"].subs(values)), (9 + 0.5 / 10) ** 0.5)


def test_the_displayed_density_is_the_textbook_one():
    family = families.beta()
    shown = {(e.quantity, e.index): e.value for step in derive.mle(family).derivation().steps for e in step.equalities}
    exponent = 2 * shown["statistic", (0,)] + 3 * shown["statistic", (1,)] - shown["psi", ()]
    density = (shown["carrier", ()] * sp.exp(exponent)).subs(dict(zip(family.theta, (2, 3), strict=True)))
    assert close(float(density.subs(X, 0.3)), 12 * 0.3 * 0.7**2)


def test_named_parts_are_defined_once_and_stand_for_the_steps():
    family = families.beta()
    derivation, reference = derivation_of(four(family)[:3]), Reference(family, ["2.3", "1.6"])
    blocks = [block for block in derivation.document() if isinstance(block, Equations)]
    known = {}
    for block, step in zip(blocks, [step for step in derivation.steps if step.equalities], strict=True):
        for name, value in block.where:
            assert name not in known
            known[name] = sp.Float(reference.number(value.xreplace(known)), 20)
        for (_, short), entry in zip(block.rows, step.equalities, strict=True):
            for a, b in zip(sp.flatten([short]), sp.flatten([entry.value]), strict=True):
                assert a == b or close(reference.number(a.xreplace(known)), reference.number(b))
    assert known
    assert max(len(line) for line in derivation.latex().splitlines() if "&=" in line) < 300


def test_the_numeric_table():
    derivation = derive.projected_bayes(families.bernoulli()).derivation(mean="3/10")
    assert [row.n for row in derivation.numbers] == [10, 100, 1000]
    for row in derivation.numbers:
        assert close(row.exact, (0.3 * row.n + 0.5) / (row.n + 1))
        assert close(row.expansion, 0.3 + 0.2 / row.n)
    assert [line.split()[-1] for line in repr(derivation).splitlines()[-3:]] == [
        "-0.182",
        "-0.198",
        "-0.2",
    ]  # −0.2 N/(N + 1)


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (lambda: derive.projected_bayes(families.gamma()), ["does not exist", "fails for every N", "only formal"]),
        (lambda: derive.mdl(Family("m*exp(t)", "t", constants="m")), ["no numeric table, because m is symbolic"]),
        (lambda: derive.projected_bayes(Family("psi(t)", "t")), ["function is unspecified"]),
        (
            lambda: derive.projected_bayes(families.normal_location(3), "exp(-mean_1**4 - mean_2**4 - mean_3**4)"),
            ["dimension too high"],
        ),
    ],
)
def test_it_says_why_there_is_no_number(estimator, words):
    text = " ".join(repr(estimator().derivation()).split())
    assert all(phrase in text for phrase in words)


def test_the_choice_of_symbols():
    derivation = derive.mdl(families.normal()).derivation(symbols={"mean": r"\mu", "variance": "v", "N": "n"})
    latex = derivation.latex()
    assert r"\tilde{v} &= \frac{n \hat{v}}{n - 3}" in latex
    assert r"\hat{\mu}" in latex and "variance" not in latex and "N" not in latex.replace("Notation", "")


def test_a_parameter_keeps_clear_of_the_papers_letters():
    family = Family("-log(-t)", "t", standard={"theta": "-t"})
    assert r"\hat{\theta}_{0}" in derive.mdl(family).derivation().latex()
    exact = derive.projected_bayes(Family("exp(N)", "N")).derivation().steps[-1].equalities[0].value
    assert {str(symbol) for symbol in exact.free_symbols} == {"N", "N_obs"} and N not in exact.free_symbols


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"symbols": {"varience": "v"}}, "did you mean variance"),
        ({"symbols": {"mean": "b"}}, "both be written"),
        ({"symbols": {"mean": "mu", "variance": "μ"}}, "both be written"),
        ({"symbols": {"mean": "N"}}, "both be written"),
        ({"symbols": {"mean": "eta"}}, "already has a meaning"),
        ({"symbols": {"mean": "2"}}, "start with a letter"),
        ({"symbols": "mu"}, "must map"),
        ({"coords": {"mean": "2*mean", "v": "variance"}}, "two things"),
        ({"order": 0}, "order"),
        ({"mean": [1, 0]}, "support"),
    ],
)
def test_bad_input(keywords, message):
    with pytest.raises(InvalidInput, match=message):
        derive.mdl(families.normal()).derivation(**keywords)
