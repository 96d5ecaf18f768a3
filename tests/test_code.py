"""Generated code is run, and compared with evaluate()."""

import ast
import math
import shutil
import subprocess

import mpmath
import pytest
import sympy

import derive
import families
from derive.cli.main import main

CASES = {
    "normal": (lambda: derive.projected_bayes(families.normal()), 10, [1, 3]),
    "normal-mdl": (lambda: derive.mdl(families.normal()), 7, [-2, 9]),
    "bernoulli": (lambda: derive.bias_corrected(families.bernoulli()), 10, ["3/10"]),
    "gamma": (lambda: derive.bias_corrected(families.gamma()), 12, [0.3, 2]),
    "von-mises": (lambda: derive.bias_corrected(families.von_mises()), 20, [0.3, -0.6]),
    "geometric": (lambda: derive.projected_bayes(families.geometric()), 8, [2.5]),
}


def run(language, code, name, arguments, size, folder):
    numbers = ", ".join(map(repr, arguments))
    if language == "python":
        scope = {}
        exec(code, scope)
        return list(scope[name](*arguments))
    program = {"c": "cc", "r": "Rscript", "julia": "julia"}[language]
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    path = folder / f"main.{language}"
    if language == "c":
        printing = "".join(f'printf("%.17g ", out[{k}]);' for k in range(size))
        body = f"int main(void) {{ double out[{size}]; {name}({numbers}, out); {printing} }}"
        path.write_text(f"{code}\n#include <stdio.h>\n{body}\n")
        libraries = ["-lgsl", "-lgslcblas"] * ("gsl" in code)
        built = subprocess.run(["cc", "-o", folder / "a", path, *libraries, "-lm"], capture_output=True, text=True)
        if "gsl_sf.h" in built.stderr:
            pytest.skip("the GNU Scientific Library is not installed")
        assert not built.stderr
        command = [folder / "a"]
    elif language == "r":
        path.write_text(f'{code}\ncat(sprintf("%.17g", {name}({numbers})))\n')
        command = ["Rscript", "--vanilla", path]
    else:
        if "SpecialFunctions" in code:
            pytest.skip("needs SpecialFunctions.jl")
        path.write_text(f'{code}\nprint(join({name}({numbers}), " "))\n')
        command = ["julia", "--startup-file=no", path]
    return [float(word) for word in subprocess.check_output(command, text=True, timeout=60).split()]


@pytest.mark.parametrize("language", ["python", "c", "r", "julia"])
@pytest.mark.parametrize("case", CASES)
def test_exact_code_agrees_with_evaluate(case, language, tmp_path):
    build, n, mean = CASES[case]
    estimator = build()
    mle = [float(value) for value in derive.mle(estimator.family).evaluate(n, mean).standard.values()]
    found = run(language, estimator.code(language), estimator.rule.kind, [n, *mle], len(mle), tmp_path)
    assert found == pytest.approx([float(v) for v in estimator.evaluate(n, mean).standard.values()], rel=1e-11)


@pytest.mark.parametrize("language", ["python", "c", "r"])
def test_series_code_approaches_the_quadrature(language, tmp_path):
    estimator = derive.projected_bayes(families.bernoulli(), "exp(-t^2/2)")
    (found,) = run(language, estimator.code(language, order=3), "projected_bayes_series", [2000, 0.3], 1, tmp_path)
    assert found == pytest.approx(float(estimator.evaluate(2000, 0.3).standard["p"]), abs=1e-10)


@pytest.mark.parametrize("language", ["python", "c", "r"])
def test_nan_where_the_estimate_does_not_exist(language, tmp_path):
    code = derive.projected_bayes(families.normal()).code(language)
    assert all(map(math.isnan, run(language, code, "projected_bayes", [2, 1.0, 3.0], 2, tmp_path)))
    assert all(map(math.isnan, run(language, code, "projected_bayes", [9, 1.0, 0.0], 2, tmp_path)))


@pytest.mark.parametrize(
    ("family", "shapes"), [(families.gamma, [3, 1e3, 1e5, 1e9]), (families.von_mises, [3, 100, 800, 1e5])]
)
def test_cancellation_gives_nan_and_never_wrong_digits(family, shapes):
    estimator, scope, answered = derive.bias_corrected(family()), {}, []
    exec(estimator.code(), scope)
    formula = estimator.formula()
    exact = sympy.lambdify([derive.N, *formula.symbols], list(formula), "mpmath")
    for value in shapes:
        mle = [value, 1] if family is families.gamma else [1, value]
        found = scope["bias_corrected"](50, *mle)
        answered.append(not math.isnan(found[0]))
        if answered[-1]:
            with mpmath.workdps(60):
                expected = [float(number) for number in exact(*map(mpmath.mpf, [50, *mle]))]
            assert found == pytest.approx(expected, rel=1e-8)
    assert answered[0] and not answered[-1]


@pytest.mark.parametrize("language", ["python", "c", "r", "julia"])
def test_a_users_names_stay_text(language, tmp_path):
    family = derive.Family(
        "-lambda_*log(-t)", "t", standard={"if": "-t"}, constants="lambda_", name='x */ "\nraise SystemExit ??/ \\'
    )
    (found,) = run(language, derive.projected_bayes(family).code(language), "projected_bayes", [10, 2, 3], 1, tmp_path)
    assert found == pytest.approx(2 * (1 - 1 / 30))  # the posterior of the rate is gamma with shape 30


def test_the_mle_comes_from_the_mean_or_says_what_to_solve():
    scope = {}
    exec(derive.mle(families.normal()).code(), scope)
    exec(derive.mle(families.gamma()).code(), scope)
    assert scope["mle"](1, 3) == (1, 2)
    assert scope["expected_statistic"](2, 4) == pytest.approx((float(mpmath.digamma(2)) - math.log(4), 0.5))


def test_the_command_names_repeated_parts_and_libraries(capsys):
    printed = {}
    for language in ("python", "c", "r", "julia"):
        assert main(["formula", "gamma", "--estimator", "projected-bayes", "--format", language]) == 0
        printed[language] = capsys.readouterr().out
    ast.parse(printed["python"])
    assert printed["python"].count("polygamma(1, shape)") == 1
    assert "This series is formal" in printed["r"] and "Needs" not in printed["r"]
    assert "GNU Scientific Library" in printed["c"]
    assert "Needs SpecialFunctions.jl" in printed["julia"]
    assert "Needs zeta_derivative()" in derive.bias_corrected(families.zeta()).code("c")


@pytest.mark.parametrize("language", ["python", "c"])
def test_a_sum_with_no_closed_form_has_no_code(language):
    family = derive.Family("log(Sum(exp(a*k)/factorial(k)^3, (k, 0, oo)))", theta="a")
    with pytest.raises(derive.NoClosedForm, match="no code"):
        derive.bias_corrected(family).code(language, order=1)
