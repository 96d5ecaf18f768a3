import pytest
import sympy as sp

import derive
import families
from derive import Family, InvalidInput


@pytest.mark.parametrize("name", ["beta", "gamma", "lambda", "N", "S", "E", "I", "θ", "pi", "zeta", "log_odds"])
def test_the_users_names_win(name):
    family = Family(f"exp({name})", theta=name)
    (symbol,) = family.theta
    assert symbol.name == name
    assert family.psi == sp.exp(symbol)


def test_a_name_may_be_a_parameter_and_a_function():
    family = Family("log(gamma(gamma))", theta="gamma")
    assert family.eta == (sp.polygamma(0, family.theta[0]),)


def test_the_sample_size_is_not_the_users_n():
    family = Family("N*log(1 + exp(t))", "t", constants="N")
    formula = derive.projected_bayes(family).formula("eta")
    trials = next(symbol for symbol in family.psi.free_symbols if symbol.name == "N")
    assert formula[0].subs({derive.N: 3, trials: 4, formula.symbols[0]: 1}) == sp.Rational(4 * 7, 26)
    assert "N_obs" in str(formula)


@pytest.mark.parametrize("psi", ["0.1*t^2", "t**2/10", "1e-1*t²", "t·t/10", "−(−t^2)/10", "2^-1*t^2/5"])
def test_spellings_of_one_expression(psi):
    family = Family(psi, "t")
    assert family.psi == family.theta[0] ** 2 / 10


def test_sympy_objects_keep_their_symbols_and_assumptions():
    t = sp.Symbol("t", negative=True)
    family = Family(-0.5 * sp.log(-t), t)
    assert family.theta == (t,)
    assert family.eta == (-1 / (2 * t),)
    assert family.g == sp.Matrix([1 / (2 * t**2)])
    assert derive.bias_corrected(family).expansion(coords="theta").terms[1] == (-2 * t,)


def test_text_is_never_run(tmp_path):
    marker = tmp_path / "ran"
    for text in [f"__import__('pathlib').Path('{marker}').touch()", "t.__class__", "(lambda: t)()", "exec(t)"]:
        with pytest.raises(InvalidInput):
            Family(text, "t")
    assert not marker.exists()


@pytest.mark.parametrize(
    ("psi", "theta", "domain", "cause"),
    [
        ("-t^2", "t", None, "not convex"),
        ("t^3", "t", None, "not convex"),
        ("a^2 + b^2 + 3*a*b", "a b", None, "not convex"),
        ("t^4", "t", None, "not strictly convex at t = 0"),
        ("(t - 1/3)^4", "t", None, "not strictly convex at t = 0.333"),
        ("log(exp(a) + exp(b))", "a b", None, r"not minimal.*\(1, 1\)"),
        ("exp(a)", "a b", None, "not minimal.*b"),
        ("2*t", "t", None, "not minimal"),
        ("t^2*scale", "t", None, "undeclared symbol scale"),
        ("t^2", "t", "t > 1, t < 0", "empty"),
        ("t^2", "t", "t^2 < 0", "empty"),
        ("-log(-t)", "t", "t < 1", "outside the natural domain"),
        ("-log(-t)", "t", "t > 0", "not finite and real"),
        ("1/t^2", "t", None, "separate regions"),
        ("t^3", "t", "t > 0", "natural_domain"),
        ("t^2", "t", "t", "must be inequalities"),
        ("t^2", "t t", None, "twice"),
        ("2t^2", "t", None, r"write \* for a product"),
        ("log(1 + exp(t)", "t", None, "closing"),
        ("logg(t)", "t", None, "did you mean log"),
        ("t^2 + 9**9**9", "t", None, "limit"),
        ("t^2 + ((10^4000)^4000)^4000", "t", None, "limit"),
        ("(" * 500 + "t" + ")" * 500, "t", None, "nested"),
        ("t^2/0", "t", None, "not finite"),
    ],
)
def test_bad_declarations_name_the_cause(psi, theta, domain, cause):
    with pytest.raises(InvalidInput, match=cause):
        Family(psi, theta, domain)


@pytest.mark.parametrize(
    ("psi", "theta", "inside", "outside"),
    [
        ("-log(-t)", "t", [-1e-9], [1e-9]),
        ("-log(cos(t))", "t", [1.5707], [2 * 3.1416]),
        ("-log(1 - t^2)", "t", [-0.999], [1.001]),
        ("log(zeta(-t))", "t", [-1.001], [-0.5]),
        ("loggamma(a) - a*log(-b)", "a b", [1e-9, -1e9], [-1.5, -1]),
        ("-2*sqrt(a*b) - log(-b)/2", "a b", [-1, -1], [1, 1]),
        ("-log(1 - exp(a) - exp(b))", "a b", [-0.7, -0.7], [-0.69, -0.69]),
    ],
)
def test_the_natural_domain_is_inferred(psi, theta, inside, outside):
    family = Family(psi, theta)
    assert family.natural_domain.subs(zip(family.theta, inside, strict=True)) == sp.true
    assert family.natural_domain.subs(zip(family.theta, outside, strict=True)) == sp.false


@pytest.mark.parametrize(("psi", "theta"), [("log((exp(t) - 1)/t)", "t"), ("log(besseli(0, sqrt(a^2 + b^2)))", "a b")])
def test_removable_holes_are_inside(psi, theta):
    assert Family(psi, theta, domain=f"{theta[0]} > 1").natural_domain == sp.true


@pytest.mark.parametrize(
    ("psi", "domain", "mirror"),
    [
        ("-log(4*a*c - b^2)", "a < 0, 4*a*c > b^2", (1, 0, 1)),
        ("-log(a^2 - b^2 - c^2)", "a < 0, a^2 > b^2 + c^2", (2, 0, 1)),
    ],
)
def test_a_cone_excludes_its_mirror_image(psi, domain, mirror):
    family = Family(psi, "a b c", domain)
    assert family.natural_domain.subs(zip(family.theta, mirror, strict=True)) == sp.false
    assert not family.model.restricted


def test_restricting_keeps_the_natural_domain():
    narrow = families.gamma().restrict("shape > 1/2")
    a, b = narrow.theta
    assert narrow.domain.subs({a: 0.25, b: -1}) == sp.false
    assert narrow.natural_domain.subs({a: 0.25, b: -1}) == sp.true
    with pytest.raises(InvalidInput, match="empty"):
        narrow.restrict("shape < 1/4")


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        ("jefreys", "did you mean jeffreys"),
        ("t", "negative"),
        ("(t - 5)^2 - 1e-12", "negative"),
        ("log(t)", "not finite|negative"),
        ("0", "zero"),
        ("exp(-s)", "undeclared symbol s"),
        ("Abs(sin(t))", "too many"),
    ],
)
def test_bad_priors_name_the_cause(prior, cause):
    with pytest.raises(InvalidInput, match=cause):
        derive.projected_bayes(families.bernoulli(), prior)


@pytest.mark.parametrize(
    "arguments",
    [
        {"n": 0},
        {"n": -1},
        {"n": "many"},
        {"mean": float("nan")},
        {"mean": float("inf")},
        {"mean": 1j},
        {"mean": [0.1, 0.2]},
        {"mean": None},
        {"digits": 0},
        {"digits": 2.5},
        {"digits": 10**9},
        {"method": "simpson"},
    ],
)
def test_bad_data(arguments):
    with pytest.raises(InvalidInput):
        derive.projected_bayes(families.bernoulli()).evaluate(**{"n": 5, "mean": 0.2, **arguments})
