"""Write the derivation of a family's estimators as a LaTeX, PDF or Markdown document."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from derive.cli import options
from derive.files import writable, write_whole

EXAMPLE = "derive report gamma -o gamma.tex --symbols rate=beta"


def configure(parser: ArgumentParser) -> None:
    options.add_family(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .tex, .pdf or .md file")
    add_style(parser)
    options.add_notation(parser)
    options.add_estimators(parser)
    parser.add_argument("--order", type=int, default=1, help="the highest power of 1/N (default 1)")
    parser.add_argument("--mean", help="the mean of the statistic in the table of exact values")
    parser.add_argument("--truth", help="the parameters in a bias correction's table, as 'shape=2, rate=1'")
    options.add_coords(parser)
    options.add_json(parser)


def add_style(parser: ArgumentParser) -> None:
    parser.add_argument("--fragment", action="store_true", help="leave out the report's preamble, for \\input")


def read_style(path: Path, arguments: Namespace) -> dict[str, str] | None:
    """The choice of symbols. A file that cannot be written is refused before the work is done."""
    from derive.cli import reading
    from derive.reports.report import require_writable

    require_writable(path.name, arguments.fragment)
    writable(path)
    return reading.symbols(arguments)


def run(arguments: Namespace) -> options.Output:
    from derive.api.estimator import derivation_of
    from derive.cli import reading

    path = arguments.output
    symbols = read_style(path, arguments)
    arguments.estimator = list(dict.fromkeys(arguments.estimator or ()))
    estimators = reading.estimators(reading.family(arguments), arguments)
    coords = reading.coordinates(arguments.coords, "standard")
    truth = None if arguments.truth is None else reading.truth(arguments.truth)
    definitions = reading.definitions(arguments)
    derivation = derivation_of(estimators, coords, arguments.order, symbols, arguments.mean, definitions, truth)
    write_whole(path, derivation.content(path.name, arguments.fragment))
    return options.Output(lambda: f"wrote {path}", lambda: {"output": str(path)})
