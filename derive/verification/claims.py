"""Running the checks, and tabulating what they find."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module

from derive.errors import DeriveError, InvalidInput
from derive.precision import working_bits
from derive.progress import progress

# Each module has PAPER, and CHECKS: a mapping from a place in the paper to a function that yields Evidence.
PAPERS = ["derive.verification.takeuchi", "derive.verification.dowty"]


@dataclass(frozen=True)
class Evidence:
    claim: str
    holds: bool
    shown: str
    erratum: bool = False  # the paper prints something else


Check = Callable[[], Iterable[Evidence]]


@dataclass(frozen=True)
class Finding:
    paper: str
    source: str
    claim: str
    status: str
    evidence: str


def check_all(only: str = "") -> list[Finding]:
    chosen = [
        (module.PAPER, source, check)
        for module in map(import_module, PAPERS)
        for source, check in module.CHECKS.items()
        if only.lower() in f"{module.PAPER} {source}".lower()
    ]
    if not chosen:
        raise InvalidInput(f"no claim's source contains {only!r}")
    findings = []
    with progress("checking", "claims") as advance, working_bits(320):
        for paper, source, check in chosen:
            try:
                found = list(check())
            except DeriveError as error:
                found = [Evidence("the check runs", False, f"{type(error).__name__}: {error}")]
            for evidence in found:
                status = "FAILED" if not evidence.holds else "erratum" if evidence.erratum else "ok"
                findings.append(Finding(paper, source, evidence.claim, status, evidence.shown))
            advance(len(found))
    return findings


def as_text(findings: Sequence[Finding]) -> str:
    lines: list[str] = []
    previous = "", ""
    width = max(len(finding.source) for finding in findings)
    for finding in findings:
        if finding.paper != previous[0]:
            lines += [""] * bool(lines) + [finding.paper, "=" * len(finding.paper)]
        source = finding.source if (finding.paper, finding.source) != previous else ""
        claim, evidence = textwrap.wrap(finding.claim, 48), textwrap.wrap(finding.evidence, 46)
        for k in range(max(len(claim), len(evidence))):
            head = f"{source:{width}}  {finding.status:7}" if k == 0 else " " * (width + 9)
            lines.append(f"{head}  {''.join(claim[k : k + 1]):48}  {''.join(evidence[k : k + 1])}".rstrip())
        previous = finding.paper, finding.source
    counts = {status: sum(finding.status == status for finding in findings) for status in ("ok", "erratum", "FAILED")}
    return "\n".join([*lines, "", f"{counts['ok']} confirmed, {counts['erratum']} errata, {counts['FAILED']} failed"])
