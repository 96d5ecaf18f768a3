"""Check the paper, claim by claim, and print the evidence."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from derive.cli import options

EXAMPLE = "derive verify --only 'Example 2'"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--only", default="", help="check the claims whose source contains this text")
    options.add_json(parser)


def run(arguments: Namespace) -> options.Output:
    from derive.verification.claims import as_text, check_all

    findings = check_all(arguments.only)
    failed = any(finding.status == "FAILED" for finding in findings)
    return options.Output(lambda: as_text(findings), lambda: [asdict(finding) for finding in findings], int(failed))
