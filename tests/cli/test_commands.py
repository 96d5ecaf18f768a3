import json
import os
import subprocess
import sys

import mpmath
import pytest

import derive
import families
from derive.cli.main import COMMANDS, main

LINDLEY = 'psi = "log(1 - θ) - 2*log(-θ)"\ntheta = "θ"\n\n[standard]\nrate = "-θ"\n'


def run(capsys, *words):
    status = main([str(word) for word in words])
    captured = capsys.readouterr()
    return status, captured.out, captured.err


def as_json(capsys, *words):
    status, out, _ = run(capsys, *words, "--json")
    assert status == 0
    return json.loads(out, parse_constant=pytest.fail)


def test_list_and_help_do_not_load_sympy():
    program = "import sys, families; from derive.cli.main import main; main(['list']); main([]); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "dirichlet:K" in printed
    assert "sympy" not in printed.split()


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert f"example: derive {command}" in capsys.readouterr().out


def test_show(capsys):
    shown = as_json(capsys, "show", "normal")
    assert shown["geometry"]["det g"] == "2*variance**3"
    assert shown["jeffreys_normaliser"] == "oo"
    assert {row["name"]: row["verdict"] for row in shown["assumptions"]}["Assumption 2"] == "holds for N > 2"
    assert as_json(capsys, "show", "dirichlet:4")["theta"] == ["alpha_1", "alpha_2", "alpha_3", "alpha_4"]


def test_a_family_in_place_with_values_that_start_with_a_minus(capsys):
    words = "exact --psi -log(-t) --theta t --standard rate=-t --n 3 --mean 2 --estimator projected_bayes"
    assert as_json(capsys, *words.split())[0]["eta"] == {"eta": 3}


@pytest.mark.parametrize("content", [LINDLEY.encode(), b"\xef\xbb\xbf" + LINDLEY.replace("\n", "\r\n").encode()])
def test_a_family_in_a_toml_file(content, tmp_path, capsys):
    (path := tmp_path / "mine.toml").write_bytes(content)
    mine, entry = (as_json(capsys, "exact", source, "--n", 9, "--mean", 2) for source in (path, "lindley"))
    assert [row["standard"] for row in mine] == [row["standard"] for row in entry]


def test_formula_names_each_prior(capsys):
    rows = {row["estimator"]: row for row in as_json(capsys, "formula", "normal", "--order", 2)}
    assert (rows["mdl"]["title"], rows["mdl"]["condition"]) == ("MDL, prior uniform-eta", "N > 3")
    assert rows["projected_bayes"]["terms"][2] == ["0", "6*variance"]


def test_a_table_with_a_missing_estimator_still_succeeds(capsys):
    status, out, _ = run(capsys, "exact", "gamma", "--n", 20, "--mean", "1/2,2")
    assert status == 0
    assert out.count("does not exist") == 2
    with mpmath.workdps(40):
        shape = mpmath.findroot(lambda k: mpmath.log(k / 2) - mpmath.digamma(k) + 0.5, 2.7)
    assert mpmath.nstr(shape, 30) in out


def test_json_keeps_infinities_and_long_numbers_as_strings(capsys):
    rows = as_json(capsys, "exact", "bernoulli", "--n", 10, "--mean", 0, "--digits", 20)
    assert rows[0]["theta"] == {"t": "-inf"}
    assert rows[1]["error"] == "DoesNotExist"
    assert rows[3]["standard"] == {"p": "0.045454545454545454545"}  # 1/22


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("shwo normal", 2, "did you mean show"),
        ("show nromal", 2, "did you mean normal"),
        ("show", 2, "psi is missing"),
        ("show normal:3", 2, "takes no arguments"),
        ("show normal --psi t", 2, "cannot go with"),
        ("show missing.toml", 2, "cannot read missing.toml"),
        ("exact normal --n 10", 2, "--mean"),
        ("exact normal --n 10 --mean 1", 2, "1 components"),
        ("exact binomial --n 10 --mean 1", 2, "m is symbolic"),
        ("formula normal --order 99", 2, "order must be"),
        ("exact normal --n 2 --mean 1,3 --estimator projected-bayes", 1, "N > 2"),
    ],
)
def test_errors_are_one_line_with_the_right_status(words, status, message, capsys):
    found, out, err = run(capsys, *words.split())
    assert (found, out, err.count("\n")) == (status, "", 1)
    assert message in err


@pytest.mark.parametrize(
    ("content", "message"), [("psi = t^2", "not valid TOML"), ('psi = "t^2"\nthetas = "t"', "did you mean theta")]
)
def test_bad_toml(content, message, tmp_path, capsys):
    (path := tmp_path / "bad.toml").write_text(content)
    status, _, err = run(capsys, "show", path)
    assert status == 2
    assert message in err


def test_a_failed_report_leaves_the_old_file(tmp_path, capsys):
    (path := tmp_path / "kept.tex").write_text("earlier work")
    assert run(capsys, "report", "normal", "--prior", "-1", "-o", path)[0] == 2
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier work"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_long_work_shows_progress_on_a_terminal_and_stops_cleanly():
    import fcntl
    import os
    import pty
    import signal
    import struct
    import termios

    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 100, 0, 0))
    words = "exact chi_square --n 30 --mean 1 --digits 2000 --estimator projected-bayes".split()
    process = subprocess.Popen(
        [sys.executable, "-m", "derive", *words],
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(terminal)
    seen = b""
    while b"integrating" not in seen:
        seen += os.read(screen, 1024)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    seen += os.read(screen, 65536)
    assert b"derive: interrupted" in seen
    assert b"Traceback" not in seen


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("word", ["list", "--help"])
def test_a_full_disk_gets_one_line(word):
    with open("/dev/full", "w") as full:
        done = subprocess.run([sys.executable, "-m", "derive", word], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "derive: cannot write to standard output: No space left on device\n")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_that_is_not_text(tmp_path):
    (source := tmp_path / os.fsdecode(b"r\xe9el.toml")).write_text('psi = "exp(t)"\ntheta = "t"\n')
    assert main(["report", str(source), "--estimator", "mle", "-o", str(report := source.with_suffix(".md"))]) == 0
    assert "r?el" in report.read_text(encoding="utf-8")
    assert main(["report", str(source), "-o", str(tmp_path / "\ud800.md")]) == 2


def test_digits_past_pythons_limit_on_integers(capsys, tmp_path):
    limit = sys.get_int_max_str_digits()
    assert main("exact poisson --n 3 --mean 2/3 --digits 10000 --estimator mle --json".split()) == 0
    assert json.loads(capsys.readouterr().out)[0]["standard"] == {"rate": "0." + "6" * 9999 + "7"}
    book = derive.smml(families.bernoulli(), "jeffreys", n=2, digits=4400)
    assert derive.CodeBook.from_json(book.to_json()).length == book.length
    assert sys.get_int_max_str_digits() == limit
