"""Refusals, saved books, plots, the command and the checks of Dowty's paper."""

import json
from dataclasses import replace

import matplotlib
import numpy as np
import pytest

import families
from derive import CodeBook, DoesNotExist, InvalidInput, NoClosedForm, PrecisionNotReached, Prior, smml
from derive.cli.main import main
from derive.coding.smml import continuous, search
from derive.verification import dowty
from derive.verification.claims import check_all

matplotlib.use("agg")
LINE, WIDE = families.normal_location(), "exp(-mean^2/8)"
PLANE, FIGURE = families.normal_location(2), "exp(-(mean_1^2 + mean_2^2)/8)"
CUBE = families.normal_location(3).restrict("0 < mean_1 < 1, 0 < mean_2 < 1, 0 < mean_3 < 1")


@pytest.fixture(scope="module")
def books():
    return {
        "count": smml(families.binomial(30), "uniform-eta"),
        "precise count": smml(families.poisson(), Prior.conjugate(1, [3]), digits=30),
        "line": smml(families.exponential(), "-t*exp(t)", regions=3),
        "precise line": smml(LINE, WIDE, regions=3, digits=60),
        "plane": smml(PLANE, FIGURE, regions=7),
        "curved": smml(families.normal(), Prior.conjugate(2, [1, 3]), n=20, regions=3, starts=1),
    }


@pytest.mark.parametrize(
    ("family", "prior", "options", "error", "message"),
    [
        (LINE, "jeffreys", {}, DoesNotExist, "improper"),
        (families.poisson(), "jeffreys", {}, DoesNotExist, "improper"),
        (LINE, "1/(1 + mean^2)", {}, DoesNotExist, "no first moment"),
        (families.exponential(), "exp(t)", {}, DoesNotExist, "no first moment"),
        (families.geometric(), "uniform-standard", {}, DoesNotExist, "no first moment"),
        (families.normal(), Prior.conjugate(6, [0, 1]), {}, InvalidInput, "too few observations"),
        (families.von_mises(), "exp(-a^2 - b^2)", {}, InvalidInput, "too few observations"),
        (families.von_mises(), "exp(-a^2 - b^2)", {"n": 5}, NoClosedForm, "law of the statistic"),
        (families.categorical(3), "jeffreys", {}, InvalidInput, "one dimension"),
        (families.normal_location(4), "jeffreys", {}, InvalidInput, "limit of 3"),
        (families.binomial(), "jeffreys", {}, InvalidInput, "no value"),
        (families.binomial(10**6), "jeffreys", {}, InvalidInput, "limit"),
        (LINE, WIDE, {"regions": 0}, InvalidInput, "regions"),
        (LINE, WIDE, {"regions": 5000}, InvalidInput, "limit"),
        (LINE, WIDE, {"n": 2.5}, InvalidInput, "whole number"),
        (LINE, WIDE, {"method": "fixed_point"}, InvalidInput, "did you mean"),
        (LINE, WIDE, {"method": "fixed-point"}, InvalidInput, "number of regions"),
        (LINE, WIDE, {"tolerance": 1e-3}, InvalidInput, "fixed-point"),
        (PLANE, FIGURE, {"regions": 3, "digits": 30}, PrecisionNotReached, "double precision"),
        (PLANE, "exp(-(mean_1^2 + mean_2^2)/800)", {}, InvalidInput, "needs about .* regions"),
        (CUBE, "jeffreys", {}, InvalidInput, "without regions"),
        (CUBE, "jeffreys", {"regions": 40}, InvalidInput, "limit of 16"),
        (families.wishart(2, 7), Prior.conjugate(3, [7, 0, 7]), {"n": 5}, InvalidInput, "curved support"),
        (families.poisson(), Prior.conjugate(1, [3]), {"n": 10**6}, InvalidInput, "mean of 3e"),
        (families.exponential().restrict("1 < rate < 2"), "jeffreys", {"n": 10**6}, PrecisionNotReached, "too large"),
        (LINE, "exp(-Abs(mean))", {"regions": 2, "digits": 100}, PrecisionNotReached, "at most 64 digits"),
    ],
)
def test_refusals(family, prior, options, error, message):
    with pytest.raises(error, match=message):
        smml(family, prior, **options)


def test_the_limit_on_work_ends_an_iteration(monkeypatch):
    monkeypatch.setattr(continuous, "WORK", 1e6)
    with pytest.raises(PrecisionNotReached, match=r"limit on work.*raise tolerance"):
        smml(PLANE, FIGURE, regions=19, method="fixed-point", tolerance=1e-10)


def test_a_tail_too_heavy_to_finish_is_seen_early(monkeypatch):
    monkeypatch.setattr(search, "_COSTLY", 1)
    with pytest.raises(InvalidInput, match="twice as many"):
        smml(LINE, "(1 + mean^2)^(-3)", starts=1)


def test_a_costly_search_says_that_it_left_starts_out(monkeypatch):
    monkeypatch.setattr(search, "_COSTLY", 1)
    assert "after 1 of its 12 starts" in str(smml(PLANE, FIGURE, regions=7))
    assert not smml(PLANE, FIGURE, regions=7, starts=2).notes


def test_books_load_unchanged(books, tmp_path):
    for book in books.values():
        book.save(tmp_path / "book.json")
        loaded = CodeBook.load(tmp_path / "book.json")
        for name in ("theta", "eta", "q", "length", "excess", "residuals"):
            assert np.array_equal(getattr(loaded, name), getattr(book, name))
        assert str(loaded) == str(book)
        json.loads(book.to_json(), parse_constant=pytest.fail)


@pytest.mark.parametrize(
    "damage",
    [
        {"version": 2},
        {"q": [1.0]},
        {"theta": "x"},
        {"n": "5"},
        {"support": ["__import__('os').getcwd()"]},
        {"offsets": None},
        {"length": None},
    ],
)
def test_damaged_books_are_refused(books, damage):
    with pytest.raises(InvalidInput):
        CodeBook.from_json(json.dumps(json.loads(books["curved"].to_json()) | damage))


def test_each_centre_is_estimated_by_its_own_assertion(books):
    for name in ("line", "precise line", "plane", "curved"):
        assert [books[name].estimate(list(eta)).region for eta in books[name].eta] == list(range(books[name].regions))


@pytest.mark.parametrize(
    ("name", "mean"), [("count", 31), ("count", 2.5), ("line", -1), ("curved", [2, 3]), ("plane", 1)]
)
def test_impossible_data_are_refused(books, name, mean):
    with pytest.raises(InvalidInput):
        books[name].estimate(mean)


def test_plots_show_every_centre_and_figure_1_its_circles(books):
    for book in books.values():
        (dots,) = [line for line in book.plot().axes[0].lines if line.get_marker() == "o"]
        assert np.array_equal(dots.get_xdata(), book.eta[:, 0].astype(float))
    radii = [np.hypot(*line.get_xydata()[0]) for line in books["plane"].plot().axes[0].lines[:4]]
    assert np.exp(-np.square(radii) / 10) == pytest.approx([1e-6, 1e-12, 1e-18, 1e-24], rel=1e-9, abs=0)


def test_the_command(tmp_path, capsys, books):
    picture, saved = tmp_path / "book.png", tmp_path / "book.json"
    words = ["smml", "binomial:30", "--prior", "uniform-eta"]
    assert main([*words, "--plot", str(picture), "--save", str(saved)]) == 0
    assert "proved global optimum" in capsys.readouterr().out
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert main([*words, "--json"]) == 0
    assert CodeBook.from_json(capsys.readouterr().out) == CodeBook.load(saved) == books["count"]
    assert main(words[:2]) == 2
    assert main([*words, "--plot", str(tmp_path / "book.txt")]) == 2
    assert main(["smml", "poisson", "--prior", "jeffreys"]) == 1


def test_dowtys_claims_hold():
    findings = check_all("Dowty")
    assert {finding.source for finding in findings} == set(dowty.CHECKS)
    assert {finding.status for finding in findings} == {"ok"}


@pytest.mark.parametrize("source", ["Lemma 1", "Theorem 4", "Corollary 5", "Lemma 6", "Corollary 7"])
def test_the_checks_fail_on_a_wrong_book(source, monkeypatch):
    honest = dowty.plane_book

    def crowded(variance, regions):
        record = honest(variance, regions).record
        theta = record.theta / 4
        return CodeBook(replace(record, theta=theta, q=np.full(regions, 1 / regions)))

    monkeypatch.setattr(dowty, "plane_book", crowded)
    assert not all(evidence.holds for evidence in dowty.CHECKS[source]())


def test_the_check_of_theorem_3_fails_on_a_wrong_length(monkeypatch):
    honest = dowty._exponential_cells
    monkeypatch.setattr(dowty, "_exponential_cells", lambda cuts: (*honest(cuts)[:2], honest(cuts)[2] * 1.001))
    assert not all(evidence.holds for evidence in dowty.theorem_3())
