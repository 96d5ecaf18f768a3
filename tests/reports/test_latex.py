import re

import pytest
from typesetting import compiled_log, needs_tex

import families
from derive import Family, mle, projected_bayes, smml
from derive.cli.main import main


def test_estimates_wear_hats():
    assert r"\frac{N \hat{p} + \frac{1}{2}}{N + 1}" in projected_bayes(families.bernoulli()).formula().latex()


def test_psi_is_the_digamma_or_the_log_partition_function_and_never_both():
    latex = mle(families.gamma()).derivation().latex()
    assert r"\psi'(\alpha)" in latex and r"{K} &= \ln\Gamma(\alpha)" in latex and r"\psi &=" not in latex
    assert r"\psi &=" in Family("loggamma(a)", "a").latex()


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


@needs_tex
def test_a_fragment_with_chosen_symbols_compiles_inside_a_paper(tmp_path):
    symbols = r"mean=\input{x}%, variance=σ_é, N=n"
    assert main(["report", "normal", "-o", str(tmp_path / "part.tex"), "--fragment", "--symbols", symbols]) == 0
    assert r"\input" not in (tmp_path / "part.tex").read_text()
    paper = tmp_path / "paper.tex"
    paper.write_text(r"\documentclass{article}\usepackage{amsmath,longtable}\begin{document}\input{part}\end{document}")
    compiled_log(paper)


@needs_tex
@pytest.mark.parametrize(
    "words",
    [
        ["report", "--psi", "psi(a, b)", "--theta", "a b", "-o"],
        [
            "report",
            "--theta",
            "t",
            "--x",
            "x",
            "--statistic",
            "x",
            "--carrier",
            "exp(-x**4)",
            "--estimator",
            "mle",
            "-o",
        ],
        ["smml", "binomial:30", "--prior", "jeffreys", "--digits", "60", "--report"],
        ["smml", "normal_location:2", "--prior", "exp(-mean_1**2/8 - mean_2**2/8)", "--regions", "3", "--report"],
    ],
)
def test_other_reports_compile(words, tmp_path):
    assert main([*words, str(path := tmp_path / "report.tex")]) == 0
    assert "Overfull" not in compiled_log(path)


@needs_tex
def test_a_pdf_leaves_no_other_file(tmp_path):
    assert main(["report", "poisson", "-o", str(tmp_path / "report.pdf")]) == 0
    assert [file.read_bytes()[:5] for file in tmp_path.iterdir()] == [b"%PDF-"]


@pytest.mark.parametrize("words", [["-o", "kept.pdf"], ["-o", "kept.docx"], ["-o", "kept.tex", "--symbols", "q=r"]])
def test_a_refused_report_leaves_the_old_file(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))  # no pdflatex
    (tmp_path / words[1]).write_text("earlier work")
    assert main(["report", "poisson", *words]) == 2
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier work"]


def test_a_code_books_report_lists_its_cells_even_after_a_round_trip():
    book = smml(families.binomial(30), "jeffreys")
    for copy in (book, type(book).from_json(book.to_json())):
        text = copy.report({"p": "pi"}).content("book.md").decode()
        assert r"| sum | $q$ | $\pi$ |" in text
        assert all(f"| {cell.first} to {cell.last} |" in text for cell in book.cells)


def test_results_display_as_mathematics_and_as_text():
    bayes = projected_bayes(families.bernoulli())
    for result, mathematics, text in [
        (bayes.family, r"\psi &=", "ψ = log(exp(t) + 1)"),
        (bayes.formula(), r"\tilde{p} &=", "p~ = (N*p + 1/2)/(N + 1)"),
        (bayes.expansion(), "O(N^{-2})", "O(1/N**2)"),
        (bayes.evaluate(9, 0), r"\eta", "0.05"),
        (smml(families.binomial(30), "jeffreys"), "I_1", "length I₁"),
    ]:
        assert mathematics in result._repr_latex_() and mathematics in result._repr_markdown_()
        assert text in repr(result) and "\\" not in repr(result)


@pytest.mark.parametrize("name", ["θ_é", "taux_α", "a_b_c", "x²y"])
def test_no_dollar_sign_stands_within_a_formula(name):
    bayes = projected_bayes(families.poisson())
    report = bayes.derivation(symbols={"rate": name, "N": "n$α<"})
    formulas = re.findall(r"\$\$\n(.*?)\n\$\$", markdown := report.content("report.md").decode(), re.S)
    assert formulas and not any("$" in formula for formula in formulas)
    inline = re.sub(r"\$\$\n.*?\n\$\$", "", markdown, flags=re.S).replace(r"\$", "")
    assert "$$" not in inline
    assert all(formula.count("{") == formula.count("}") for formula in inline.split("$")[1::2])
    assert "$" not in bayes.expansion(symbols={"rate": name})._repr_latex_()[2:-2]
