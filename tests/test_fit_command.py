"""`derive fit` on files as people save them."""

import json

import numpy as np
import pytest
from scipy import stats

from derive.cli.main import main

CLEAN = "site,mm\na,1.5\nb,2.25\na,NA\nb,4\na,0.25\n"


@pytest.fixture
def fit(tmp_path, capsys):
    def run(content, *words, family="exponential", status=0):
        (path := tmp_path / "data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        assert main(["fit", family, str(path), *words]) == status
        output = capsys.readouterr()
        return output.err if status else json.loads(output.out) if "--json" in words else output.out

    return run


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",\n") + ",,\n",
        "Rainfall by site\n\n" + CLEAN,
        "Rainfall by site,\n,\n" + CLEAN,
        '"","mm"\n"1","1,5"\n"2","2,25"\n"3",""\n"4","4"\n"5","0,25"\n',
        "1.5\n2.25\nNA\n4\n0.25",
    ],
)
def test_layouts_give_the_clean_result(fit, content):
    found = fit(content, "--json", "--estimator", "mle")
    assert (found["n"], found["missing"], found["estimates"][0]["standard"]) == (4, 1, {"rate": 0.5})


@pytest.mark.parametrize(
    ("content", "words", "message"),
    [
        ("a,b\n1,2\n3,4\n", [], "among a, b"),
        (CLEAN, ["--column", "mn"], "only site, mm"),
        (CLEAN + "\nb,-1\n", [], "row 6 (line 8): -1 is outside the support"),
        (CLEAN + "b,3 mm\n", [], "(line 7): '3 mm'"),
        (CLEAN + "b,1,234\n", [], "line 7: there are more fields"),
        (CLEAN + "Total,8\n", [], "line 7: 'Total' marks a summary"),
        ("mm\n1,5\n2,25\n", [], "--decimal ,"),
        ("site;mm\na;1,234\nb;12\n", [], "group thousands"),
        ("site;mm\na;1.234\nb;12\n", [], "group thousands"),
        ("Rainfall\nmm\n1\n2\n", [], "--skip 1"),
        ("a,1\nb,2\nc,4\n", [], "whether 1 is a name or a value"),
        (CLEAN.encode("utf-16"), [], "--encoding"),
        ("", [], "no data"),
    ],
)
def test_messages_name_the_cause(fit, content, words, message):
    assert message in fit(content, *words, status=2)


def test_the_options_that_messages_suggest_work(fit):
    for content, *words in [
        ("mm\n1,5\n2,5\n", "--decimal", ","),
        ("Rainfall\nmm\n1\n3\n", "--skip", "1"),
        ("Rainfall\nmm\n1\n3\n", "--column", "mm"),
        ("2020\n1\n3\n", "--header"),
        ("mm\n1\n3\n".encode("utf-16"), "--encoding", "utf-16"),
    ]:
        assert fit(content, "--json", *words)["estimates"][0]["standard"] == {"rate": 0.5}


def test_options_may_come_before_the_file(tmp_path, capsys):
    (path := tmp_path / "data.csv").write_text(CLEAN)
    for words in (["exponential", "--column", "mm"], ["--psi", "-log(-t)", "--theta", "t", "--statistic", "x"]):
        assert main(["fit", "--json", *words, str(path)]) == 0
        assert list(json.loads(capsys.readouterr().out)["estimates"][0]["theta"].values()) == [-0.5]


def test_weights_and_groups(fit):
    groups = fit("k,f,g\n0,3,x\n2,1,x\n5,2,y\nNA,1,z\n", "--weights", "f", "--by", "g", "--json", family="poisson")
    assert [(group["group"], group["n"]) for group in groups] == [("x", 4), ("y", 2), ("z", 0)]
    assert [entry["standard"]["rate"] for entry in groups[0]["estimates"][::3]] == [0.5, 0.625]


def test_estimators_that_do_not_exist_are_replaced_and_marked(fit):
    text = fit("x\n" + "1000.001\n1000.002\n1000.003\n" * 2, family="gamma")
    assert "1500006000005.42 ±" in text and "prior jeffreys" in text and "Assumption 4 fails" in text
    assert "expansion shown" in text
    _, corrected, mdl, bayes = fit("x\n3\n5\n7\n18\n43\n85\n91\n98\n", "--json", family="gamma")["estimates"]
    assert (mdl["instead"]["kind"], bayes["instead"]["kind"]) == ("local solution", "expansion")
    assert "standard" not in bayes and bayes["error"] == "DoesNotExist"
    # Theorem 2: the expansion is the bias correction in θ.
    assert float(bayes["instead"]["standard"]["shape"]) == pytest.approx(float(corrected["standard"]["shape"]))


def test_nothing_stands_in_unless_the_mle_is_inside(fit):
    assert [entry["instead"] for entry in fit("x\n10\n10\n10\n", "--json", family="gamma")["estimates"]] == [None] * 4
    words = "--json", "--restrict", "shape > 50", "--estimator", "mdl"
    assert fit("x\n1\n5\n20\n", *words, family="gamma")["estimates"][0]["instead"] is None


def test_degrees_are_not_taken_for_radians(fit):
    assert "--degrees" in fit("a\n350\n10\n30\n", family="von_mises", status=2)
    found = fit("a\n350\n10\n30\n", "--degrees", "--json", "--estimator", "mle", family="von_mises")
    assert float(found["estimates"][0]["standard"]["direction"]) == pytest.approx(np.radians(10))


@pytest.mark.parametrize("mark", ".,")
def test_a_large_file(fit, mark):
    data = np.random.default_rng(0).gamma(3, 2, 25_000)
    content = "k;mm\n" + "".join(f"a;{value!r}\n" for value in data.tolist()).replace(".", mark) + "\nb;NA\n"
    found = fit(content, "--json", "--estimator", "mle", family="gamma")
    (mle,) = found["estimates"]
    assert (found["n"], found["missing"]) == (25_000, 1) and 10 <= mle["digits"] <= 15
    assert float(mle["standard"]["shape"]) == pytest.approx(stats.gamma.fit(data, floc=0)[0], rel=1e-9)
    assert "row 25002 (line 25004)" in fit(content + "c;-3\n", family="gamma", status=2)


@pytest.mark.parametrize("words", [[], ["--separator", " "]])
@pytest.mark.parametrize("before", [0, 30_000])
def test_a_blank_cell_between_spaces_is_refused(fit, before, words):
    content = "id   x    y\n" + "2    3    6\n" * before + "1         5\n2    3    6\n3    4    7\n"
    assert f"line {before + 2}: only 2 of 3 fields" in fit(content, "--column", "x", *words, status=2)


def test_marked_gaps_between_spaces_are_missing_values(fit):
    found = fit('id x y\n1 NA NA\n\n2 3 ""\n3 4 7\n', "--column", "x", "--json", "--estimator", "mle")
    assert (found["n"], float(found["estimates"][0]["standard"]["rate"])) == (2, pytest.approx(2 / 7))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('"a" "b"\n"1" 10 2.5\n"2" 20 1.5\n', ["--column", "b"]),
        ('"a"\t"b"\n"Ann Lee"\t10\t2.5\n"Bo"\t20\t1.5\n', ["--column", "b"]),
        ('"site" "b"\n"1" "u" 2.5\n"2" "v" 1.5\n', []),
        ('"x"\n"1" 2.5\n"2" 1.5\n', []),
        ('"Title"\n"site" "b"\n"u" 2.5\n"v" 1.5\n', []),
    ],
)
def test_row_names_from_r(fit, content, words):
    found = fit(content, *words, "--json", "--estimator", "mle")
    assert (found["n"], found["estimates"][0]["standard"]) == (2, {"rate": 0.5})


@pytest.mark.parametrize("words", [[], ["--column", "b"]])
def test_unquoted_row_names_are_named_as_a_cause(fit, words):
    assert "row names" in fit("a b\n1 10 2.5\n2 20 1.5\n", *words, status=2)
