"""Print the estimators as exact formulas, where they have them, and as series in 1/N."""

from argparse import ArgumentParser, Namespace

from derive.cli import options

EXAMPLE = "derive formula normal --order 2 --format latex"


def configure(parser: ArgumentParser) -> None:
    options.add_family(parser)
    options.add_estimators(parser)
    parser.add_argument("--order", type=int, default=1, help="the highest power of 1/N (default 1)")
    options.add_coords(parser)
    options.add_format(parser)


def run(arguments: Namespace) -> options.Result:
    from derive.api.summaries import FormulaSummary
    from derive.cli import reading, writing

    estimators = reading.estimators(reading.family(arguments), arguments)
    summary = FormulaSummary(estimators, reading.coordinates(arguments.coords, "standard"), arguments.order)
    return options.Result(lambda: writing.rendered(summary.document(), arguments.format), summary.data)
