"""What `derive formula` and `derive show` print."""

import os
import re
import shlex
import subprocess
import sys

import pytest
import sympy as sp

import derive
import families
from derive.cli.main import main


@pytest.fixture
def printed(capsys):
    def run(command, status=0):
        assert main(shlex.split(command)) == status
        output = capsys.readouterr()
        return output.out + output.err

    return run


@pytest.mark.parametrize(("family", "most"), [("gamma", 30), ("beta", 40), ("von_mises", 30), ("dirichlet:4", 30)])
def test_formulas_fit_on_a_screen_with_the_shared_term_once(family, most, printed):
    text = printed(f"formula {family}")
    assert len(text.splitlines()) <= most and "O(1/N" not in text and text.count("Theorem 2") == 2


def test_the_literatures_forms(printed):
    assert "α̃ = α + (α² ψ″(α) − α ψ′(α) + 2)/(2 N Δ²)" in (gamma := printed("formula gamma"))
    assert "where Δ = α ψ′(α) − 1" in gamma and "provided the corrected shape and rate are positive" in gamma
    assert "g₁₁ = κ A(κ)\n  g₂₂ = A′(κ)" in (von_mises := printed("show von_mises"))
    assert von_mises.count("A(κ) = I₁(κ)/I₀(κ)") == 1
    assert "unbiased in θ = (mean/variance, −1/(2 variance))" in (normal := printed("formula normal"))
    assert "μ̃" not in normal


def test_the_form_comes_from_the_structure_of_psi(printed):
    text = printed("show --psi 'log(besseli(0, 2*t)) + t^2' --theta t")
    assert "η = 2 t + 2 A(2 t)" in text and "T = 8 A″(2 t)" in text and "A(z) = I₁(z)/I₀(z)" in text


def test_a_condition_is_solved_for_n_and_what_it_implies_is_dropped(printed):
    assert re.findall("for N.*", printed("formula inverse_gaussian --estimator bias-corrected")) == [
        "for N > 3 (α + μ)/α"
    ]


def test_the_direction_is_not_an_arctangent():
    family = families.von_mises()
    assert tuple(derive.mle(family).formula()) == family.symbols()


def test_an_asymmetric_prior_gets_a_formula_for_each_parameter(printed):
    text = printed("formula categorical:4 --estimator projected-bayes --prior p_1 --prior-coords standard")
    assert "p̃₁ = (N p₁ + 2)/(N + 5)" in text and "p̃₃ = (N p₃ + 1)/(N + 5)" in text
    assert "p̃ᵢ = (N pᵢ + 1/2)/(N + 2)" in printed("formula categorical:4 --estimator projected-bayes")


@pytest.mark.parametrize(
    ("arguments", "present", "absent"),
    [
        ("gamma --define 'D=shape*polygamma(1, shape) - 1'", "(2 N D²)", "Δ"),
        ("von_mises --define 'R=besseli(1, concentration)/besseli(0, concentration)'", "R″(κ)", "A"),
        ("bernoulli --define q=1-p", "q = 1 − p", "p (1 − p)"),
        ("beta --define s=alpha+beta", "ψ′(s)", "ψ′(α + β)"),
        ("poisson --define 'c=sin(rate)'", "No formula here is shorter in terms of c", "sin"),
    ],
)
def test_a_users_own_names(arguments, present, absent, printed):
    text = printed(f"formula {arguments} --estimator bias-corrected")
    assert present in text and absent not in text.replace("As a", "")


@pytest.mark.parametrize(
    ("name", "definitions", "point"),
    [
        ("gamma", {"m": "shape/rate", "k": "polygamma(1, shape)"}, [2.3, 0.7]),
        ("von_mises", None, [0.4, 1.7]),
        ("von_mises", {"m": "concentration*besseli(1, concentration)/besseli(0, concentration)"}, [0.4, 1.7]),
        ("von_mises", {"i": "besseli(0, concentration)", "j": "besseli(1, concentration)"}, [0.4, 1.7]),
        ("zero_truncated_poisson", {"m": "rate/(1 - exp(-rate))"}, [1.4]),
        ("inverse_gaussian", None, [2.3, 0.7]),
        ("zeta", None, [6]),
        ("von_mises_fisher", None, [0.3, -0.7, 1.1]),
    ],
)
def test_text_to_paste_runs_and_gives_the_series(name, definitions, point, printed):
    defined = "".join(f" --define '{key}={value}'" for key, value in (definitions or {}).items())
    exec(printed(f"formula {name} --estimator mdl --order 2 --format sympy{defined}"), scope := {})
    family = getattr(families, name)()
    values = {"N": 7, **dict(zip(family.standard, point, strict=True))}

    def number(expression):
        return float(
            expression.subs({s: sp.Float(values[s.name], 30) for s in expression.free_symbols}).doit().evalf(20)
        )

    for key, expected in zip(family.standard, derive.mdl(family).expansion(2, "standard").expressions, strict=True):
        assert number(scope[f"{key}_mdl_series"]) == pytest.approx(number(expected), rel=1e-7)


def test_names_in_text_to_paste_stay_names(printed):
    words = "--psi 'exp(lambda) + loggamma(polygamma_)' --theta 'lambda polygamma_' --name 'a\nimport antigravity'"
    exec(text := printed(f"show {words} --format sympy"), scope := {})
    assert "\nimport" not in text and scope["g_11"] == sp.exp(sp.Symbol("lambda", real=True))
    assert scope["g_22"].subs(sp.Symbol("polygamma_", real=True), 1) == sp.pi**2 / 6


def test_a_pipe_gets_mathematics_whatever_the_code_page():
    command = [sys.executable, "-m", "derive", "formula", "gamma", "--estimator", "bias-corrected"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, check=True)
    assert "ψ′(α)" in done.stdout.decode()


@pytest.mark.parametrize(
    "command",
    [
        "exact gamma --n 20 --mean 1/2,2 --digits 6 --estimator projected-bayes",
        "exact logarithmic --n 20 --mean 1.5 --digits 6 --estimator projected-bayes",
        "exact gamma --n 20 --mean 1/2,2 --digits 6 --estimator mdl",
    ],
)
def test_advice_on_the_command_line_is_an_option_that_works(command, printed):
    message = printed(command, 1)
    assert not re.search(r"\w\(\)|local=", message)
    advice = re.search("--restrict '[^']+'|--local", message)[0]
    assert "digits" in printed(f"{command} {advice}")


def test_advice_in_python_is_python():
    gamma = families.gamma()
    with pytest.raises(derive.DoesNotExist) as caught:
        derive.projected_bayes(gamma).evaluate(20, ["1/2", 2])
    assert "--" not in str(caught.value)
    restricted = gamma.restrict(re.search(r"restrict\('(.*?)'\)", str(caught.value))[1])
    assert derive.projected_bayes(restricted).evaluate(20, ["1/2", 2], 5).standard["shape"] > 0


def test_messages_speak_of_the_users_parameters():
    with pytest.raises(derive.DoesNotExist, match=r"gives mean/variance = .*−1/\(2 variance\) = "):
        derive.bias_corrected(families.normal()).evaluate(2, [1, 3])
    with pytest.raises(derive.DoesNotExist, match=r"near mean = 1\.0, variance = "):
        derive.mdl(families.normal()).evaluate(3, [1, 3])


THETA = "--density 'theta^x*exp(-theta)/x!' --parameters theta --support 'x >= 0, integer'"


@pytest.mark.parametrize(
    ("command", "present", "absent"),
    [
        ("show --psi '-sqrt(-2*t)' --theta t --domain 't < 0'", "ψ = −√(−2 t)", "2 −1"),
        ("show inverse_gaussian --coords theta", "√(b/a)", "(−1/a)"),
        ("show --psi 'loggamma(t)^2 + t^2' --theta t --domain 't > 0'", "(ln Γ(t))²", "ln Γ(t) ψ"),
        (f"quantity {THETA} --of 'theta^2'", "with respect to ln(θ) must", "dθ"),
        (f"quantity {THETA} --of 'theta^2'", "prior = 1/θ^(3/2)", "Subs"),
        (f"formula {THETA} --prior uniform-theta", "prior uniform in the natural parameter", "uniform-theta"),
        ("quantity gamma --of 'shape/rate^2'", "w₂(α, λ)", "Subs"),
        ("formula poisson --prior 'w(t)' --estimator mdl", "w′(ln(λ))", "Subs"),
        ("formula dirichlet --symbols alpha_1=alpha_0,alpha_2=alpha_1,alpha_3=alpha_2", "z = α₀ + α₁ + α₂", "α₀ ="),
        ("formula normal --unbiased-in 'mean=mean, variance=log(variance)'", "unbiased in mean, ln(variance)", "**"),
        ("formula normal --coords 'm=mean, s=sqrt(variance)'", "s = σ", "**"),
        (
            "formula --psi 'psi(t) + loggamma(t)' --theta t --domain 't > 0'",
            "The digamma function is Ψ(z)",
            "ψ′(t) + ψ″",
        ),
        ("formula --psi 'log(Sum(exp(t*k)/k!^2, (k, 0, oo)))' --theta t --estimator mle", "κ(t) = ln(Σ(", "**"),
        ("show --density 'x^(-s)/zeta(s)' --parameters s --support 'x >= 1, integer'", "s > 1", "s > 0"),
        ("show --density 'g^x*(1 - g)' --parameters g --support 'x >= 0, integer'", "0 < g < 1", "ln(g) < 0"),
        ("show --psi 'log(besselk(1, sqrt(-2*t))) - log(-2*t)/2' --theta t", "K₂(z)/K₁(z)", "K₀"),
    ],
)
def test_nothing_printed_has_two_meanings(command, present, absent, printed):
    text = " ".join(printed(command).split())
    assert present in text and absent not in text


def test_text_to_paste_defines_before_it_uses_and_overwrites_nothing(printed):
    exec(printed("formula --psi 'psi(a, b)' --theta a,b --format sympy"), scope := {})
    assert scope["a_bias_corrected"].has(sp.Derivative)
    names = re.findall(r"^(\w+) =", printed("quantity poisson --of 'exp(-rate)' --format sympy"), re.M)
    assert len(set(names)) == len(names) > 5
