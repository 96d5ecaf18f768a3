import json

import pytest

import derive
import families
from derive import InvalidInput
from derive.cli.main import main


def test_counts_over_time():
    estimate = derive.projected_bayes(families.poisson()).fit([2, 0, 5, 1, None], exposure=[10.5, 3.2, 40, 7.3, 1])
    assert (estimate.n, estimate.missing) == (61, 1) and float(estimate.standard["rate"]) == pytest.approx(8.5 / 61)


def test_a_total_is_as_good_as_its_units():
    bayes = derive.projected_bayes(families.bernoulli())
    assert bayes.fit([2, 3], weights=[2, 1], exposure=[3, 3]).eta == bayes.fit([1] * 7 + [0] * 2).eta


@pytest.mark.parametrize(
    ("name", "data", "exposure", "message"),
    [
        ("poisson", [1, 0], [2, 0], "row 2.*exposure is a positive number"),
        ("poisson", [1, 2.5], [2, 1], "row 2.*whole number"),
        ("poisson", [1, -2], [2, 1], "row 2.*x >= 0"),
        ("poisson", [1, 2], [2], "one number for each"),
        ("bernoulli", [1, 4], [2, 3], "row 2.*for each unit of exposure"),
        ("bernoulli", [1, 0], [2, 2.5], "row 2.*positive whole number"),
        ("gamma", [1, 2], [2, 3], r"tells nothing of the gamma family's statistic, log\(x\), x"),
    ],
)
def test_bad_rows(name, data, exposure, message):
    with pytest.raises(InvalidInput, match=message):
        derive.mle(getattr(families, name)()).fit(data, exposure=exposure)


def test_from_a_file(tmp_path, capsys):
    (path := tmp_path / "pumps.csv").write_text("failures,hours\n2,10.5\n0,3.2\n5,40\n1,7.4\n")
    assert main(["fit", "poisson", str(path), "--exposure", "hours"]) == 0
    assert "N = 61.1, the total of hours" in capsys.readouterr().out
    assert main(["fit", "poisson", str(path), "--exposure", "hours", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["n"], found["greatest"]) == (61.1, [5])
    assert float(found["estimates"][0]["standard"]["rate"]) == pytest.approx(8 / 61.1)


def test_a_catalogue_argument_by_its_name(tmp_path, capsys):
    (path := tmp_path / "times.csv").write_text("t\n3\n4\n")
    assert main(["fit", "weibull:shape=2", str(path), "--estimator", "mle", "--json"]) == 0
    assert float(json.loads(capsys.readouterr().out)["estimates"][0]["standard"]["scale"]) == pytest.approx(12.5**0.5)
    assert main(["fit", "weibull:scale=2", str(path)]) == 2
