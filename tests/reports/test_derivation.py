"""Every displayed equality of a derivation, against plain differentiation, root finding and integration."""

import functools
import itertools
import re

import mpmath
import pytest
import scipy.stats
import sympy as sp
from registry import REGISTRY
from typesetting import HAS_TEX, compiled_log

import derive
import families
from derive import Family, InvalidInput, N
from derive.api.estimator import derivation_of
from derive.cli.summaries import GeometrySummary
from derive.reports.document import Entry, Equations, Marked
from derive.reports.render import rendered

SIZE, DIGITS = 12, 40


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
        self.standard = list(family.standard.values())
        self.mean = self.vector(self.eta)
        self.inverse = mpmath.matrix([self.vector(self.g.row(i)) for i in self.axes]) ** -1
        self.given = prior

    @functools.cached_property
    def det(self):
        return self.g.det(method="laplace")

    @functools.cached_property
    def priors(self):
        given = self.given and sp.sympify(self.given, {t.name: t for t in self.theta})
        return {"mdl": given or self.det, "projected_bayes": given or sp.sqrt(self.det)}

    @functools.cached_property
    def nearby(self):
        point = [x * (1 + mpmath.mpf(k + 1) / 100) for k, x in enumerate(self.point)]
        return Reference(self.family, point, self.given, psi=self.psi)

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

    @functools.cached_property
    def rates(self):
        """∂θ/∂u, for the standard parameters u."""
        return mpmath.matrix([[self.at(u, i) for i in self.axes] for u in self.standard]) ** -1

    def tensor(self, *index):
        """A derivative of ψ, transformed as a tensor."""
        return sum(
            self.at(self.psi, *axes) * mpmath.fprod(self.rates[i, a] for i, a in zip(axes, index, strict=True))
            for axes in itertools.product(self.axes, repeat=len(index))
        )

    @functools.cached_property
    def information(self):
        return mpmath.matrix([[self.tensor(a, b) for b in self.axes] for a in self.axes])

    def expected(self, kind, quantity, index, order):
        i = index[0] if index else None
        return {
            **dict.fromkeys(["psi", "kappa", "mean"], lambda: self.at(self.psi, *index)),
            **dict.fromkeys(["information", "skewness"], lambda: self.tensor(*index)),
            **dict.fromkeys(["standard", "mle"], lambda: self.at(self.standard[i])),
            "theta": lambda: self.point[i],
            "inverse_information": lambda: (self.information**-1)[index],
            "determinant": lambda: mpmath.det(self.information),
            "bias": lambda: self.bias(self.u[i]),
            "estimating_equation": lambda: self.mean[i] - self.score(kind, i) / SIZE,
            "series": lambda: self.series(kind, self.standard[i], order),
            "exact": lambda: self.at(self.standard[i], point=self.estimate(kind, SIZE)),
        }[quantity]()

    def prior(self, kind):
        """With respect to the standard parameters."""
        return self.at(self.priors[kind]) * abs(mpmath.det(self.rates))

    @functools.cached_property
    def values(self):
        values = {"N": SIZE, **{f"{letter}bar": self.mean[0] for letter in "xst"}}
        values |= {f"{letter}bar_{i + 1}": m for i, m in enumerate(self.mean) for letter in "st"}
        values |= {"x": 0.4, "tau": 1.3, **{f"x_{k}": k / 10 for k in range(1, 23)}}
        names = [*map(str, self.theta), *self.family.standard]
        return values | dict(zip(names, [*self.point, *self.vector(self.standard)], strict=True))

    def number(self, expression):
        """An expression at the point."""
        numbers = {s: sp.Float(self.values[s.name], DIGITS) for s in expression.free_symbols}
        return mpmath.mpmathify(sp.N(expression.xreplace(numbers), 25))


class Reader:
    """Takes a document's formulas as printed: each name from its definition, each Σ and each prime as it says."""

    def __init__(self, reference):
        self.reference, self.parts, self.functions = reference, {}, {}

    def define(self, name, meaning):
        if name.is_Symbol:
            assert name.name not in {*self.parts, *self.reference.values}
            self.parts[name.name] = meaning
        else:
            self.functions[name.args[0]] = name.args[2], meaning

    def written_out(self, node):
        kind = type(node).__name__
        if node.is_Symbol and node.name in self.parts:
            return sp.Float(self.number(self.parts[node.name]), DIGITS)
        if kind in ("IndexSum", "IndexProduct"):
            term, running, count = node.args
            terms = [term.xreplace({running: sp.Symbol(f"{running.name[:-1]}{k + 1}")}) for k in range(count)]
            return (sp.Add if kind == "IndexSum" else sp.Mul)(*map(self.written_out, terms))
        if kind == "Named":
            variable, meaning = self.functions[node.args[0]]
            function = sp.lambdify(
                variable, meaning, [{"zeta_derivative": lambda k, s, a: mpmath.zeta(s, a, k)}, "mpmath"]
            )
            return sp.Float(mpmath.diff(function, self.number(node.args[2]), int(node.args[1])), DIGITS)
        return node.func(*map(self.written_out, node.args)) if node.args and kind not in ("Sum", "Integral") else node

    @functools.cache  # noqa: B019
    def number(self, expression):
        return self.reference.number(self.written_out(expression))


def numbered(expression):
    """With 1, 2 and 3 for the general indices."""
    general = [s for s in expression.free_symbols if re.search("_[ijk]$", s.name)]
    return expression.xreplace({s: sp.Symbol(s.name[:-1] + str("ijk".index(s.name[-1]) + 1)) for s in general})


def place(label):
    if isinstance(label, Marked):
        return label.kind, str(numbered(label.quantity))
    return (label.upper, label.index) if isinstance(label, Entry) else None


def check_display(derivation, reference):
    """Each printed formula has the value of its step's equality. Returns the number of names."""
    reader = Reader(reference)
    blocks = [block for block in derivation.document() if isinstance(block, Equations)]
    steps = iter(derivation.steps)

    def agrees(block, label, value, entry):
        shown, meant = (sp.flatten([each]) for each in (value, entry.value))
        pairs = list(zip(shown, meant, strict=False))[block.known :]
        same = place(label) == place(entry.label) and isinstance(value, tuple) == isinstance(entry.value, tuple)
        return same and all(close(reader.number(numbered(a)), reference.number(b), 1e-15) for a, b in pairs)

    for block in blocks:
        for name, meaning in block.where:
            reader.define(name, meaning)
        assert any(
            all(any(agrees(block, *row, entry) for entry in step.equalities) for row in block.rows) for step in steps
        ), block.rows
    return len(reader.parts) + len(reader.functions)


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
            if entry.quantity in ("statistic", "carrier", "density"):  # these have a test of their own
                continue
            if len(reference.axes) > 2 and step.estimator in ("mdl", "projected_bayes"):  # the reference is too slow
                continue
            if entry.quantity == "prior":  # up to a constant
                elsewhere = reference.nearby
                ratios = [each.number(entry.value) / each.prior(step.estimator) for each in (reference, elsewhere)]
                assert close(ratios[0] / ratios[1], 1)
                continue
            expected = reference.expected(step.estimator, entry.quantity, entry.index, order)
            series = isinstance(entry.value, tuple)
            for shown, value in zip(entry.value, expected, strict=True) if series else [(entry.value, expected)]:
                assert close(reference.number(shown), value), (step.estimator, entry)
    for rank, quantity in ((2, "information"), (3, "skewness"))[
        : 1 + (len(reference.axes) <= 4)
    ]:  # what is left out is zero
        for index in itertools.combinations_with_replacement(reference.axes, rank):
            assert (quantity, index) in seen or close(reference.tensor(*index), 0)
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


def in_words(family, estimators, **options):
    """With the declared names, in place of the customary letters."""
    numbered = [name for name in family.standard if name[-1].isdigit() and not name.startswith(("alpha", "t_", "p_"))]
    words = {name: name for name in family.standard if not name[-1].isdigit() or name in numbered}
    return derivation_of(estimators, symbols=words, **options)


def pages_of(derivation, folder):
    (path := folder / "report.tex").write_text(derivation.standalone())
    log = compiled_log(path)
    assert "Overfull" not in log
    return int(re.search(r"\((\d+) page", log)[1])


@pytest.mark.parametrize("name", REGISTRY)
def test_every_report_is_right_as_printed_and_fits_the_page(name, tmp_path):
    arguments, point, _ = REGISTRY[name]
    point, options, order = CASES.get(name, (point, {}, 1))
    family = getattr(families, name)(*arguments)
    derivation = in_words(family, four(family, options.get("prior"), options.get("unbiased_in", "theta")), order=order)
    reference = Reference(family, list(map(str, point)), **options)
    seen = check(derivation, reference, order)
    assert seen >= {"psi", "mean", "information", "prior", "exact"}
    names = check_display(derivation, reference)
    assert names <= 4 or family.dimension > 3
    assert not HAS_TEX or pages_of(derivation, tmp_path) <= (
        3 if family.dimension <= 2 or "dirichlet" in name or "mises" in name else 5
    )


def test_a_report_starts_from_the_density_as_it_was_typed(tmp_path):
    density = "t**(a + 1)/((t + a)*gamma(a))*x**(a - 1)*(1 + x)*exp(-t*x)"
    family = Family.from_density(density, parameters="t a", support="x > 0")
    derivation = derive.bias_corrected(family, "standard").derivation(truth={"t": 1, "a": 2})
    reference = Reference(family, ["-0.7", "1.9"], unbiased_in="standard")
    assert "bias" in check(derivation, reference) and check_display(derivation, reference) <= 4
    assert str(derivation.steps[0].equalities[0].value) == str(sp.sympify(density))
    text = " ".join(str(derivation).split())
    assert "Cox and Snell (1968)" in text and "Cox, D. R. and Snell" in text and "t = 1 and a = 2" in text
    assert not re.search(r"natural_|Table I|Takeuchi|equation \(|Exact values", text)
    assert not HAS_TEX or pages_of(derivation, tmp_path) <= 2


def test_the_table_of_a_bias_correction():
    """The rate's MLE is N/Σx, and its correction (N − 1)/Σx."""
    text = str(derive.bias_corrected(families.exponential()).derivation(truth=2))
    rows = [
        line.split()[-5:] for line in text.splitlines() if re.fullmatch(r"( +\S+){5,6}", line) and line[-1].isdigit()
    ]
    assert [row[0] for row in rows] == ["10", "20", "50"]
    for n, *shown in ([float(cell) for cell in row] for row in rows):
        assert shown == pytest.approx([2 / (n - 1), 0, 4 * (n + 2) / ((n - 1) * (n - 2)), 4 / (n - 2)], rel=1e-3)


@pytest.mark.parametrize("kind", ["mdl", "projected_bayes"])
def test_the_general_formula_for_a_long_second_term(kind):
    """What the report says in words, carried out, against the series."""
    family = Family("loggamma(a) + loggamma(b) - loggamma(a + b)", "a b", standard={"u": "a/(a + b)", "v": "a + b"})
    estimator, u, axes = getattr(derive, kind)(family), family.symbols(), range(2)
    assert "long when written out" in " ".join(str(estimator.derivation(order=2)).split())
    _, delta, second = estimator.expansion(2, "standard").terms
    theta, eta = (family.express(each) for each in (family.theta, family.eta))
    a, pairs = (
        family.express([sp.log(family.det_g).diff(t) / 2 for t in family.theta]),
        list(itertools.product(axes, axes)),
    )
    compiled = functools.cache(lambda expression: sp.lambdify(u, expression, "mpmath", cse=True))

    @functools.cache
    def d(expression, *index):
        return mpmath.diff(compiled(expression), (mpmath.mpf("0.3"), 4), [index.count(k) for k in axes])

    g, skew = family.fisher(), family.skewness()
    inverse = mpmath.matrix([[d(g[i, j]) for j in axes] for i in axes]) ** -1

    def gamma(i, j, k):
        return sum(
            inverse[i, m] * (d(skew[j, k, m]) + sum(d(theta[c], j, k) * d(eta[c], m) for c in axes)) for m in axes
        )

    for i in axes:
        total = sum(d(delta[j]) * d(delta[i], j) for j in axes)
        total += sum(gamma(i, j, k) * d(delta[j]) * d(delta[k]) for j, k in pairs) / 2
        for (j, c), (k, m) in itertools.product(pairs, pairs) if kind == "projected_bayes" else ():
            bend = d(a[c], k, m) - sum(gamma(n, k, m) * d(a[c], n) for n in axes)
            total += inverse[i, j] * inverse[k, m] * d(theta[c], j) * bend / 2
        assert close(total, d(second[i]))


def test_a_sum_is_defined_once_and_its_steps_hold():
    family = Family(theta="t", x="x", statistic="x", carrier="exp(-x**4/9)", support="x >= 0, integer")
    psi = sp.log(sum(sp.exp(k * family.theta[0] - sp.Rational(k**4, 9)) for k in range(12)))
    derivation = derive.bias_corrected(family).derivation()
    assert "kappa" in check(derivation, Reference(family, ["0.3"], psi=psi))
    assert derivation.latex().count(r"\sum") == 1
    assert rendered(GeometrySummary(family, None).document(), "text").count("Σ(") == 1


def test_coordinates_of_the_users_own_are_defined():
    family = families.poisson()
    steps = derive.projected_bayes(family).derivation(coords={"root": "sqrt(rate)"}).steps
    shown = {entry.quantity: entry.value for step in steps for entry in step.equalities}
    assert close(float(shown["target"].subs(family.symbols()[0], 9)), 3)
    values = {symbol: 10 if symbol == N else 3 for symbol in shown["exact"].free_symbols}
    assert close(float(shown["exact"].subs(values)), (9 + 0.5 / 10) ** 0.5)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("beta", {"alpha": 2, "beta": 3, "x": 0.3}, scipy.stats.beta(2, 3).pdf(0.3)),
        ("gamma", {"shape": 2.5, "rate": 3, "x": 0.3}, scipy.stats.gamma(2.5, scale=1 / 3).pdf(0.3)),
        ("inverse_gaussian", {"mean": 2, "shape": 3, "x": 0.3}, scipy.stats.invgauss(2 / 3, scale=3).pdf(0.3)),
        ("von_mises", {"direction": 2, "concentration": 3, "x": 0.3}, scipy.stats.vonmises(3, 2).pdf(0.3)),
        ("geometric", {"p": 0.2, "x": 3}, 0.2 * 0.8**3),
    ],
)
def test_the_displayed_density_is_the_textbook_one(name, values, expected):
    family = getattr(families, name)()
    shown = {(e.quantity, e.index): e.value for step in derive.mle(family).derivation().steps for e in step.equalities}
    exponent = sum(shown["theta", (i,)] * shown["statistic", (i,)] for i in range(family.dimension)) - shown["psi", ()]
    for density in (shown["density", ()], family.model.observation.carrier * sp.exp(exponent)):
        assert close(float(density.subs({s: values[s.name] for s in density.free_symbols})), expected)


def test_the_numeric_table():
    derivation = derive.projected_bayes(families.bernoulli()).derivation(mean="3/10")
    assert [row.n for row in derivation.numbers] == [10, 100, 1000]
    for row in derivation.numbers:
        assert close(row.exact, (0.3 * row.n + 0.5) / (row.n + 1))
        assert close(row.expansion, 0.3 + 0.2 / row.n)
    assert [line.split()[-1] for line in repr(derivation).partition("\n\nReferences")[0].splitlines()[-3:]] == [
        "-0.182",
        "-0.198",
        "-0.2",
    ]  # −0.2 N/(N + 1)


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (lambda: derive.projected_bayes(families.gamma()), ["only formal", "as the rate → 0, with the shape near 0"]),
        (lambda: derive.bias_corrected(Family("m*exp(t)", "t", constants="m")), ["no table of biases, because m is"]),
        (lambda: derive.projected_bayes(Family("psi(t)", "t")), ["depend on the log-partition function"]),
    ],
)
def test_it_says_why_there_is_no_number(estimator, words):
    text = " ".join(repr(estimator().derivation()).split())
    assert all(phrase in text for phrase in words)


def test_the_choice_of_symbols():
    derivation = derive.mdl(families.normal()).derivation(symbols={"mean": r"\mu", "variance": "v", "N": "n"})
    latex = derivation.latex()
    assert r"\tilde{v} &= \frac{n \hat{v}}{n - 3}" in latex
    assert r"\hat{\mu}" in latex and r"\textrm" not in latex and not re.search(r"\bN\b", latex)


def test_the_reports_letters_give_way_to_the_users():
    family = Family("-log(-t)", "t", standard={"theta": "-t"})
    latex = derive.mdl(family).derivation().latex()
    assert r"\hat{\theta}" in latex and r"\exp({\xi} \cdot s(x)" in latex
    exact = derive.projected_bayes(Family("exp(N)", "N")).derivation().steps[-1].equalities[0].value
    assert {str(symbol) for symbol in exact.free_symbols} == {"N", "N_obs"} and N not in exact.free_symbols


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"symbols": {"varience": "v"}}, "did you mean variance"),
        ({"symbols": {"mean": "b"}}, "both be written"),
        ({"symbols": {"mean": "mu", "variance": "μ"}}, "both be written"),
        ({"symbols": {"mean": "N"}}, "both be written"),
        ({"definitions": {"mean": "2*variance"}}, "already has a meaning"),
        ({"definitions": {"q": "2"}}, "does not depend"),
        ({"definitions": {"q": "varience"}}, "did you mean variance"),
        ({"definitions": "q"}, "must map"),
        ({"truth": [0, 1]}, "bias correction"),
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
