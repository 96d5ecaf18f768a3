import pytest

from derive.cli.main import main
from derive.expansions import moments
from derive.geometry.frame import Frame
from derive.inference import posterior_forms as posterior
from derive.verification import takeuchi
from derive.verification.claims import check_all


@pytest.fixture(autouse=True)
def fresh_families():
    takeuchi._cases.cache_clear()
    yield
    takeuchi._cases.cache_clear()


def test_every_claim_of_takeuchi_holds(capsys):
    assert main(["verify", "--only", "Takeuchi"]) == 0
    table = capsys.readouterr().out
    assert all(source in table for source in takeuchi.CHECKS)
    assert "2 errata, 0 failed" in table
    assert any("erratum" in line and "16σ⁶" in line and "2σ⁶" in line for line in table.splitlines())


def statuses(source):
    return [finding.status for finding in check_all(source)]


def test_a_perturbed_series_fails_as_an_identity_and_as_a_rate(monkeypatch):
    step = moments.PosteriorMoments.along_eta
    monkeypatch.setattr(moments.PosteriorMoments, "along_eta", lambda *arguments: step(*arguments) * 101 / 100)
    assert statuses("Corollary 1") == ["FAILED", "FAILED"]


def test_a_perturbed_closed_form_fails(monkeypatch):
    updated = posterior.Conjugacy.updated
    monkeypatch.setattr(posterior.Conjugacy, "updated", lambda self, n, mean: updated(self, n + 1, mean))
    assert statuses("Example 1") == ["FAILED", "ok", "ok", "FAILED", "ok"]


def test_a_perturbed_determinant_fails(monkeypatch):
    determinant = Frame.determinant.func
    monkeypatch.setattr(Frame, "determinant", property(lambda frame: determinant(frame) ** 2))
    assert statuses("Equation (1)") == ["FAILED"]
    assert main(["verify", "--only", "Equation (1)"]) == 1
