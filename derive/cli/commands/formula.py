"""Print the estimators as exact formulas, where they have them, and as series in 1/N."""

from argparse import ArgumentParser, Namespace

from derive.cli import options

EXAMPLE = "derive formula normal --order 2 --format latex"
LANGUAGES = ("python", "c", "r", "julia")


def configure(parser: ArgumentParser) -> None:
    options.add_family(parser)
    options.add_estimators(parser)
    parser.add_argument(
        "--order", type=int, help="the highest power of 1/N (default 1; code holds it only if asked or needed)"
    )
    options.add_coords(parser)
    options.add_notation(parser)
    options.add_format(parser, "sympy", *LANGUAGES)


def run(arguments: Namespace) -> options.Output:
    from derive.cli import reading, writing
    from derive.cli.summaries import FormulaSummary

    estimators = reading.estimators(reading.family(arguments), arguments)
    coords = reading.coordinates(arguments.coords, "standard")
    if arguments.format in LANGUAGES:
        from derive.codegen.routines import routines
        from derive.codegen.source import source

        code = source(
            [r for each in estimators for r in routines(each.rule, coords, arguments.order)], arguments.format
        )
        return options.Output(lambda: code, lambda: {"language": arguments.format, "code": code})
    summary = FormulaSummary(estimators, coords, 1 if arguments.order is None else arguments.order)
    style, form = reading.style(arguments, estimators, coords), arguments.format
    return options.Output(
        lambda: writing.rendered(summary.document(in_full=form == "sympy"), form, style), summary.data
    )
