import shutil
import subprocess

import pytest

import families
from derive import Family, projected_bayes
from derive.cli.main import main

needs_tex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def compiled_log(path):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", path.name]
    done = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    return done.stdout


def test_estimates_wear_hats():
    assert r"\frac{N \hat{p} + \frac{1}{2}}{N + 1}" in projected_bayes(families.bernoulli()).formula().latex()


def test_polygamma_is_not_written_as_psi():
    assert r"\Psi'" in projected_bayes(families.gamma()).expansion().latex()
    assert r"\psi" in Family("loggamma(a)", "a").latex()


@needs_tex
@pytest.mark.parametrize("name", families.__all__)
def test_every_report_compiles_without_an_overfull_line(name, tmp_path):
    path = tmp_path / "report.tex"
    assert main(["report", name, "-o", str(path)]) == 0
    assert "Overfull" not in compiled_log(path)


@needs_tex
def test_names_stay_text(tmp_path):
    words = [
        "--psi",
        "exp(taux_é_1) + 量^2 + θ^2",
        "--theta",
        "taux_é_1 量 θ",
        "--name",
        r"50% \input{x} a_b & {é} ^~ #$",
    ]
    path = tmp_path / "report.tex"
    assert main(["report", *words, "-o", str(path)]) == 0
    assert r"\input" not in path.read_text()
    compiled_log(path)
