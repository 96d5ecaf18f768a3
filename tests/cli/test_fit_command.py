"""`derive fit` on files as people save them."""

import csv
import io
import json
import random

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


def read(fit, content, *words):
    """N, the mean, and the first and last line."""
    found = fit(content, *words, "--json", "--estimator", "mle", family="normal")
    return found["n"], pytest.approx(float(found["estimates"][0]["standard"]["mean"])), *found["lines"]


@pytest.mark.parametrize(
    ("content", "words", "expected"),
    [
        ('"station\nname",mm\nA,1000\nB,2\nC,3\nD,4\n', [], (4, 252.25, 3, 6)),
        ('"A title that\nruns on"\ng,v\n1,10\n1,20\n2,30\n2,40\n', ["--column", "v"], (4, 25, 4, 7)),
        ('From "A title\nruns on".\n1 10\n1 20\n2 30\n2 40\n', ["--column", "2", "--skip", "2"], (4, 25, 3, 6)),
        ("day,mm,t\r,1000,7\r2,2,8\r3,3,9\r4,4,5\r", ["--column", "mm"], (4, 252.25, 2, 5)),
        ('"rain\n(mm)",id\n3,a\n5,b\n', ["--column", "rain (mm)"], (2, 4, 3, 4)),
        ('id,mm,note\na,3\nb,5,"two\nlines, here"\n', [], (2, 4, 2, 4)),
        ('mm\n"3\n"\n5\n', [], (2, 4, 2, 4)),
        ('id,tags,mm\na,"x;y",3\nb,"u;v",5\n', [], (2, 4, 2, 3)),
        ("id,mm\na,3\nb,5\n\nSource: the weir\n", [], (2, 4, 2, 3)),
        ("id,mm\na,3\nb,5\nc\n", [], (2, 4, 2, 4)),
        ("site name\tmm\nPlot 1\t3\nPlot 2\t5\n", [], (2, 4, 2, 3)),
        ("s\tx\ty\nA 3\t10\nB\t5\t20\n", ["--column", "x", "--separator", "space"], (2, 4, 2, 3)),
        ("Elevation,120\nsite,mm\na,3\nb,5\n", ["--column", "mm"], (2, 4, 3, 4)),
        ("site,100m\na,3\nb,5\n", ["--column", "100m"], (2, 4, 2, 3)),
        ("V1,V2\nS1,3\nS2,5\n", [], (2, 4, 2, 3)),
        ("when,at,mm\n2020-01-01,12:30,3\n2020-01-02,12:45,5\n", [], (2, 4, 2, 3)),
        ("id,k\na,1\nb,2\nc,3\nd,6\n", [], (4, 3, 2, 5)),
        ("id,k\na,10\nb,20\nc,30\nd,60\n", [], (4, 30, 2, 5)),
        ("who,k\nMax,9\nMean Creek,2\nBob,5\nSD,8\n", [], (4, 6, 2, 5)),
        ("rating,k,c\ngood,9,1\naverage,4,1\npoor,2,1\ngood,9,1\n", ["--column", "k"], (4, 6, 2, 5)),
        ("eclipse,k\nTotal,9\nPartial,5\nTotal,2\nPartial,8\n", [], (4, 6, 2, 5)),
        ("firm,k\nShell,1\nTotal,3\nEni,2\n", ["--all-rows"], (3, 2, 2, 4)),
    ],
)
def test_no_row_is_lost_or_shifted(fit, content, words, expected):
    assert read(fit, content, *words) == expected


@pytest.mark.parametrize("seed", range(12))
def test_what_the_csv_module_writes_is_read_back(fit, seed):
    generator = random.Random(seed)
    labels = ["a", "", "b c", 'say "so"', "two\nlines", "x,y;z", "three\r\n\r\nlines"]
    values = [generator.randrange(1, 99) for _ in range(generator.choice([5, 300]))]
    rows = [["A title\nof two lines"], ["first\nname", "mm", "note"]]
    rows += [[generator.choice(labels), value, generator.choice(labels)] for value in values]
    stream = io.StringIO()
    csv.writer(stream, delimiter=",;\t|"[seed % 4]).writerows(rows)
    content = stream.getvalue().replace("\r\n", ["\n", "\r\n", "\r"][seed % 3])
    assert read(fit, content, "--column", "mm") == (len(values), np.mean(values), 5, len(content.splitlines()))


THREE = "id,mm\na,1.2\nb,3.4\nc,2.2\n"
LONG = '"the\nsite",mm\n' + "a,1\nb,2\n" * 150  # past the records from which the layout is read


@pytest.mark.parametrize(
    ("content", "line"),
    [
        *((THREE + row, 5) for row in ["Mean,2.2667\nSD,1.1", "Summe,6.8", "SD,1.1", "Max,3.4", "Std. dev.,9", "N,3"]),
        *((THREE + row, 5) for row in ["Min,1\nMax,3", "Zusammen,6.8", ",6.8", ",2.27", "#d,5", "Total,7\nBy Ann"]),
        ("id,mm\nTotal,7\na,1\nb,2\n", 2),
        ("id,mm\nWorld,6\nAT,1\nBE,2\nCH,3\n", 2),
        *((f"id,mm\na,1\nb,2\n{label},3\nc,7\nd,9\n{label},16\n", 4) for label in ["Total", "Subtotal", "", "a total"]),
        ("id,mm\na,1\nb,2\nAverage,1.5\nc,7\nd,9\n", 4),
        ("mm\n12.5\n30.1\n7.7\n50.3\n", 5),
        ("year,mm\n2001,1\n2002,2\n2003,3\n,6\n", 5),
        ("id,mm\na,12.3\nb,34.4\nc,22.2\nd,51.3\nUK,120.3\n", 6),
        ("id;mm\na;1,2\nb;3,4\nc;2,2\nd;6,8\n", 5),
        (LONG + "Median,1.5\na,1\n", 303),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_summary_rows_are_refused(fit, content, line):
    message = fit(content, "--column", "mm", status=2)
    assert f", line {line}: " in message and "--all-rows" in message


@pytest.mark.parametrize(
    ("content", "words", "message"),
    [
        *((f"{odd}\n7\n9\n", [], f"whether {odd} is a name") for odd in ["6+", "<5", "$12", "3 mm", "?", "#DIV/0!"]),
        ("A,NA\nB,1.5\nC,2\n", [], "whether NA is a name"),
        ("2020-01-01,ND\n2020-01-02,7\n", [], "whether ND is a name"),
        ("1\n2\nmm\n3\n4\n", ["--column", "mm"], "line 1: this looks like data"),
        *((f't,cost\n1,"{odd}"\n3,"{odd}"\n', [], f"cost holds '{odd}'") for odd in ["$12.5", "12%", "1,200.5"]),
        ("year,cured\n2001,yes\n2003,no\n", [], "cured holds 'yes'"),
        ("season,cost\n2001,\n2002,NA\n", [], "cost is empty"),
        ("t,v\n" + "1,\n" * 300 + "1,5\n", [], "among t, v"),
        ("S\tK  \tP  A\nA   4  \t5100\t1.5\nB  8\t6200\t2.5\n", ["--column", "K"], "--separator space"),
        ("s\t\tx\ty\nAlexander\t1\t10\nBo\t\t2\t20\n", ["--column", "x"], "line 2: separators are mixed"),
        ("s\tx\ty\n" + "A\t1\t10\n" * 300 + "B 2\t20\n", ["--column", "x"], "line 302: separators are mixed"),
        (THREE + "d;5\n", [], "line 5: separators are mixed"),
        ('site,mm\nA,1\n",2\n",3\nB,4\n', [], "line 3: a quote that closes on line 4"),
        ("id,mm,note\na,1,234,\nb,12,\n", ["--column", "mm"], "line 2: there are more fields"),
        (LONG + '"b,1\nc,2\n', [], "line 303: a quote opens"),
        (LONG + "b,1,2,3,4,5\n", [], "line 303: there are more fields"),
        (LONG + '"b\nc",1\nd,x\n', [], "(line 305): 'x'"),
        (LONG + "b,1\x002\n", [], "not UTF-8 text"),
        (LONG.replace(",", ";") + "b;1.234\n", [], "group thousands"),
        ("id\tk\na\t1.090\nb\t65\n", [], "group thousands"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_what_could_be_misread_is_refused(fit, content, words, message):
    assert message in fit(content, *words, status=2)


def test_the_output_says_what_was_read(fit):
    content, words = "a,f\n350,1\n999,0\n\nNA,1\n-10.5,2\n", ["--weights", "f", "--estimator", "mle"]
    said = "Read lines 2 to 6; column a from -10.5 to 350; angles read in degrees"
    assert said in fit(content, *words, "--degrees", family="von_mises")
    found = fit(content, *words, "--degrees", "--json", family="von_mises")
    assert [found[key] for key in ("lines", "least", "greatest", "unit")] == [[2, 6], [-10.5], [350], "degrees"]
    assert "angles in radians" in fit("a\n0\n1\n", "--estimator", "mle", family="von_mises")
    assert "--degrees" in fit("dip_deg\n3\n8\n", family="von_mises", status=2)
    assert "column x from 0.1 to 2.3" in fit("x\n" + "0.1\n2.3\n" * 11_000, "--estimator", "mle")


def test_groups_that_differ_only_in_case_are_named(tmp_path, capsys):
    (path := tmp_path / "data.csv").write_text("site,mm\nNORTH,1\nNorth,2\nNorth,4\nSouth,3\n")
    assert main(["fit", "exponential", str(path), "--by", "site", "--estimator", "mle"]) == 0
    assert "'NORTH' and 'North' are fitted as separate groups" in capsys.readouterr().err
