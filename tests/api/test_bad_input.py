"""Bad input gets a one-line error that names the cause, and never damages a file."""

import itertools
import math
import pickle
import shlex
import shutil
import subprocess
from pathlib import Path

import mpmath
import numpy as np
import pytest
import sympy as sp

import derive
import families
from derive.cli.main import main

POISSON = families.poisson()
BAYES, MLE = derive.projected_bayes(POISSON), derive.mle(POISSON)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9**9**9", "exponent is past"),
        ("exp(10^9*log(9))", "exponent is past"),
        ("exp(t + 10^9*log(9))", "exponent is past"),
        ("root(9, 1/10^9)", "exponent is past"),
        ("2^(10^10*pi)", "exponent is past"),
        ("exp(exp(exp(exp(99))))", "exponent is past"),
        ("polygamma(9999, t)", "order of polygamma"),
        ("gamma()", "needs an argument"),
        ("exp((1, 2))", "not a number"),
        ("exp(t > 0)", "not a number"),
        ("Piecewise(t)", "write Piecewise"),
        ("Piecewise((t, t))", "not a condition"),
        ("t and t", "not a condition"),
        ("hyper(1, 2, t)", "write hyper"),
        ("t if t else 1", "unexpected 'if'"),
    ],
)
def test_bad_text(text, cause):
    for read in (lambda: derive.Family(text, "t"), lambda: derive.mdl(POISSON, text)):
        with pytest.raises(derive.InvalidInput, match=cause):
            read()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: derive.mdl(POISSON, "(t + 1)^99"), "negative"),
        (lambda: derive.mdl(POISSON, 10**5000), "4000 digits"),
        (lambda: derive.Prior.unspecified(None), "name"),
        (lambda: derive.Family("m*exp(t)", "t", constants={"m": "nan"}), "finite"),
        (lambda: derive.unbiasing_prior(families.poisson, "t"), "needs a Family"),
        (lambda: derive.CodeBook.load(None), "path"),
        (lambda: derive.smml(families.bernoulli(), "jeffreys").plot("book.png"), "axes must be"),
        (lambda: BAYES.evaluate(3, 2, 10**5000), "4000 digits"),
        (lambda: BAYES.evaluate(3, 2, method=np.ones(2)), "method"),
        (lambda: BAYES.evaluate(3, itertools.count()), "more than 100000 entries"),
        (lambda: derive.Family("exp(t)", "t", standard={"a": 1}), "does not depend"),
        (lambda: BAYES.sweep(3, 2), "one mean in each row"),
        (lambda: BAYES.sweep(3, "12"), "one mean in each row"),
        (lambda: BAYES.sweep(3, [2], executor=4), "executor"),
        (lambda: BAYES.compile()(3, [2], executor=4), "executor"),
        (lambda: BAYES.code(["c"]), "language"),
        (lambda: MLE.code(order=-1), "order"),
        (lambda: derive.compare(MLE, 1, 3, executor=4), "executor"),
        (lambda: derive.compare(MLE, "1e400", 3), "double precision"),
        (lambda: derive.compare(MLE, "1e-400", 3), "double precision"),
        (lambda: derive.compare(MLE, 1e30, 3), "too large"),
        (lambda: derive.compare(MLE, range(1, 20_000), 3), "limit of 10000"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises(derive.DeriveError, match=cause) as caught:
        call()
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("words", "content", "cause"),
    [
        pytest.param("show in.toml", "psi = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("show in.toml", "psi = " + "9" * 5000, "4000 digits", id="long"),
        ("show poisson --prior ''", "", "ends too early"),
        ("fit poisson in.csv", "x\n1\ninf\n", "not a plain number"),
        ("fit poisson in.csv --skip 99999999999999999999", "x\n1\n", "--skip"),
        ("smml bernoulli --prior jeffreys --save .", "", "is a directory"),
        pytest.param(f"report poisson -o {'a' * 300}/b.md", "", "no such directory", id="long-folder"),
        pytest.param(f"smml bernoulli --prior jeffreys --save {'a' * 300}", "", "cannot write", id="long-name"),
    ],
)
def test_bad_commands(words, content, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("in.toml", "in.csv"):
        Path(name).write_text(content)
    status, (out, err) = main(shlex.split(words)), capsys.readouterr()
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


@pytest.mark.parametrize("source", [MLE, BAYES, derive.mdl(POISSON), BAYES.expansion()])
def test_a_compiled_formula_has_no_value_at_an_impossible_mean(source):
    with pytest.warns(RuntimeWarning, match="2 of 3 rows"):
        assert np.isnan(source.compile()(3, [-1, -0.01, 2])).ravel().tolist() == [True, True, False]


@pytest.mark.parametrize("coords", ["eta", "standard"])
@pytest.mark.parametrize(
    ("name", "possible", "impossible"),
    [("logarithmic", [2], [0.9]), ("zero_truncated_poisson", [2], [0.9]), ("gamma", [0, 2], [0.1, 1])],
)
def test_nor_where_the_mean_has_no_closed_inverse(name, possible, impossible, coords):
    bayes = derive.projected_bayes(getattr(families, name)(), derive.Prior.conjugate(5, possible))
    with pytest.warns(RuntimeWarning, match="1 of 2 rows"):
        assert np.isnan(bayes.compile(coords=coords)(10, [impossible, possible])[:, 0]).tolist() == [True, False]


@pytest.mark.parametrize(("failure", "status"), [(KeyboardInterrupt, 130), (OSError(28, "No space left"), 2)])
@pytest.mark.parametrize(
    "words",
    [
        "report poisson --estimator mle -o old.md",
        "compare bernoulli --n 2 --truth 0.3 --estimator mle --plot old.svg",
        "smml bernoulli --prior jeffreys --save old.json",
        "smml bernoulli --prior jeffreys --plot old.svg",
        "smml bernoulli --prior jeffreys --report old.md",
    ],
)
def test_a_write_that_stops_halfway_leaves_the_old_file(words, failure, status, tmp_path, monkeypatch):
    def halfway(path, content):
        with path.open("wb") as stream:
            stream.write(content[: len(content) // 2])
        raise failure

    if "--plot" in words:
        pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)
    Path(words.split()[-1]).write_text("earlier work")
    monkeypatch.setattr(Path, "write_bytes", halfway)
    assert main(words.split()) == status
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier work"]


def test_saving_keeps_a_link_and_permissions(tmp_path):
    (target := tmp_path / "book.json").touch(0o600)
    (link := tmp_path / "link.json").symlink_to(target)
    (book := derive.smml(families.bernoulli(), "jeffreys")).save(link)
    assert (derive.CodeBook.load(target), link.is_symlink(), target.stat().st_mode & 0o777) == (book, True, 0o600)


@pytest.mark.parametrize(("direction", "angle"), [("pi", math.pi), ("-pi", math.pi), ("pi/2", math.pi / 2)])
def test_a_true_direction_may_be_an_exact_multiple_of_pi(direction, angle):
    from derive.laws.true_parameter import read_truths

    (truth,) = read_truths(families.von_mises().likelihood, {"direction": direction, "concentration": 2})
    assert list(map(float, truth.theta)) == pytest.approx([2 * math.cos(angle), 2 * math.sin(angle)])


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_r_code_takes_integers_and_refuses_vectors(tmp_path):
    calls = 'cat(sprintf("%.17g", mdl(100000L, 1L, 100000L))); mdl(10, 1, c(2, 3))'
    (path := tmp_path / "main.r").write_text(f"{derive.mdl(families.normal()).code('r')}\n{calls}\n")
    done = subprocess.run(["Rscript", "--vanilla", path], capture_output=True, text=True, timeout=60)
    assert list(map(float, done.stdout.split())) == pytest.approx([1, 10**10 / 99_997], rel=1e-14)
    assert "must be one number" in done.stderr


def test_large_constants_are_not_worked_out_exactly():
    """Γ(10⁸) and 3^(10⁸) have too many digits to write down. The values are those of the conjugate models."""
    k = 10**8
    evidence = derive.projected_bayes(families.exponential(), derive.Prior.conjugate(k, 3)).posterior(10, 2, 20)
    predictive = derive.projected_bayes(families.gamma_known_shape(k)).posterior(10, 3, 20).predictive(3)
    with mpmath.workdps(50):
        lg, ln = mpmath.loggamma, mpmath.log
        expected = lg(k + 11) - (k + 11) * ln(3 * k + 20) - lg(k + 1) + (k + 1) * ln(3 * k)
        assert abs(evidence.log_evidence() / expected - 1) < 1e-20
        expected = (k - 1) * ln(3) + 10 * k * ln(30) - 11 * k * ln(33) + lg(11 * k) - lg(10 * k) - lg(k)
        assert abs(ln(predictive) - expected) < 1e-20
    density = pickle.loads(pickle.dumps(families.wishart(2, k).density))
    assert r"\left(2\right)^{-100000000}" in sp.latex(density)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: derive.Family("t^2/2", "t", standard={"a": "(t - 50)^2"}).fisher(), "Jacobian changes sign"),
        (lambda: derive.mle(families.normal()).expansion(coords=np.array([1, 2])), "coordinates are"),
        (lambda: derive.projected_bayes(families.poisson()).assumptions()[4], "not on Assumption 4"),
        (lambda: derive.projected_bayes(families.exponential(), "polygamma(-t, 1 - t)^2").expansion(), "polygamma"),
    ],
)
def test_odd_requests_name_their_cause(call, cause):
    with pytest.raises(derive.InvalidInput, match=cause):
        call()
