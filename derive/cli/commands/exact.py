"""Compute the estimates for a sample size and a mean of the statistic."""

from argparse import ArgumentParser, Namespace
from typing import Any

from derive.cli import options
from derive.errors import DeriveError, DoesNotExist, InvalidInput

EXAMPLE = "derive exact normal --n 10 --mean 1,3 --digits 50"


def configure(parser: ArgumentParser) -> None:
    options.add_family(parser)
    parser.add_argument("--n", required=True, help="the number of observations")
    parser.add_argument("--mean", required=True, help="the mean of the statistic, separated by commas")
    parser.add_argument("--digits", type=int, help="default: as many as come quickly, up to 30")
    parser.add_argument("--method", choices=["auto", "quadrature", "mpmath"], default="auto")
    options.add_estimators(parser)
    parser.add_argument("--coords", choices=["standard", "theta", "eta"], default="standard", help="how to print")
    options.add_format(parser)


def run(arguments: Namespace) -> options.Output:
    from derive.cli import reading, writing
    from derive.reports.document import Document, Heading, Paragraph, Table, number

    estimators = reading.estimators(reading.family(arguments), arguments)
    outcomes: list[Any] = []
    for estimator in estimators:
        try:
            outcomes.append(estimator.evaluate(arguments.n, arguments.mean, arguments.digits, arguments.method))
        except DeriveError as error:
            if isinstance(error, InvalidInput) or len(estimators) == 1:
                raise
            outcomes.append(error)
    shown = [outcome if isinstance(outcome, DeriveError) else outcome.outcome(arguments.coords) for outcome in outcomes]

    def text() -> str:
        document: Document = []
        for estimator, outcome, values in zip(estimators, outcomes, shown, strict=True):
            if isinstance(values, DeriveError):
                verdict = "does not exist" if isinstance(values, DoesNotExist) else "not computed"
                document += [Heading(f"{estimator.title}: {verdict}"), Paragraph(str(values))]
            else:
                rows = [[name, number(value, outcome.digits)] for name, value in values.items()]
                document += [
                    Heading(f"{estimator.title} ({outcome.digits} digits, {outcome.method}): {outcome.certainty}"),
                    Table(None, rows),
                    *map(Paragraph, outcome.warnings()),
                ]
        return writing.rendered(document, arguments.format)

    def data(outcome: Any) -> dict[str, Any]:
        if isinstance(outcome, DeriveError):
            return dict(writing.json_error(outcome))
        return writing.json_estimate(outcome)

    failed = any(isinstance(values, DeriveError) and not isinstance(values, DoesNotExist) for values in shown)
    return options.Output(
        text,
        lambda: [
            {"estimator": e.rule.kind, "title": e.title, **data(o)} for e, o in zip(estimators, outcomes, strict=True)
        ],
        int(failed),
    )
