"""Write a family's geometry, assumptions and estimators as a LaTeX or Markdown document."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from derive.cli import options
from derive.errors import InvalidInput

EXAMPLE = "derive report gamma -o gamma.tex"


def configure(parser: ArgumentParser) -> None:
    options.add_family(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .tex or .md file")
    parser.add_argument("--fragment", action="store_true", help="leave out the preamble, for \\input")
    options.add_estimators(parser)
    parser.add_argument("--order", type=int, default=1, help="the highest power of 1/N (default 1)")
    options.add_coords(parser)
    options.add_json(parser)


def run(arguments: Namespace) -> options.Result:
    from derive.api.summaries import AssumptionSummary, FormulaSummary, GeometrySummary
    from derive.cli import reading, writing
    from derive.output import as_latex

    path = arguments.output
    if path.suffix not in (".tex", ".md"):
        raise InvalidInput(f"the report's name must end in .tex or .md, not {path.name!r}")
    family, coords = reading.family(arguments), reading.coordinates(arguments.coords)
    estimators = reading.estimators(family, arguments)
    summaries = (
        GeometrySummary(family, coords),
        AssumptionSummary(estimators),
        FormulaSummary(estimators, coords or "standard", arguments.order),
    )
    document = [block for summary in summaries for block in summary.document()]
    if path.suffix == ".md" or arguments.fragment:
        content = writing.rendered(document, "markdown" if path.suffix == ".md" else "latex") + "\n"
    else:
        content = as_latex.standalone(f"Estimators for the {family.name} family", document)
    writing.write_whole(path, content.encode())
    return options.Result(lambda: f"wrote {path}", lambda: {"output": str(path)})
