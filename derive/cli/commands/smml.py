"""Build a strict minimum message length code book."""

import io
import warnings
from argparse import ArgumentParser, Namespace
from pathlib import Path

from derive.cli import options
from derive.cli.commands import report
from derive.errors import InvalidInput
from derive.files import writable, write_whole

EXAMPLE = "derive smml binomial:100 --prior jeffreys"
_PICTURES = ("png", "pdf", "svg")


def configure(parser: ArgumentParser) -> None:
    options.add_family(parser)
    options.add_prior(parser)
    parser.add_argument("--n", type=int, default=1, help="the number of observations (default 1)")
    parser.add_argument("--regions", type=int, help="default: as many as shorten the code")
    parser.add_argument("--digits", type=int, help="in one dimension, any number; default: double precision")
    parser.add_argument("--starts", type=int, help="how many starts Newton's method gets")
    parser.add_argument("--seed", type=int, default=0, help="chooses the starts")
    parser.add_argument("--method", choices=["auto", "newton", "fixed-point"], default="auto")
    parser.add_argument("--tolerance", help="where the fixed-point iteration stops (default 1e-5)")
    parser.add_argument("--plot", type=Path, metavar="FILE", help=f"draw the book, as {', '.join(_PICTURES)}")
    parser.add_argument("--save", type=Path, metavar="FILE", help="write the JSON that CodeBook.load reads")
    parser.add_argument("--report", type=Path, metavar="FILE", help="write a report, as .tex, .pdf or .md")
    report.add_style(parser)
    options.add_symbols(parser)
    options.add_format(parser)


def run(arguments: Namespace) -> options.Output:
    import derive
    from derive.cli import reading, writing
    from derive.coding.smml.record import to_data
    from derive.reports import book_plot

    family, prior = reading.family(arguments), reading.prior(arguments)
    if prior is None:
        raise InvalidInput("a code book needs --prior, such as --prior jeffreys")
    if not arguments.report and (arguments.fragment or arguments.symbols):
        raise InvalidInput("--fragment and --symbols go with --report")
    symbols = arguments.report and report.read_style(arguments.report, arguments)
    for path in filter(None, (arguments.plot, arguments.save)):
        writable(path)
    if arguments.plot:
        if (kind := arguments.plot.suffix[1:].lower()) not in _PICTURES:
            raise InvalidInput(f"--plot needs a file that ends in {', '.join(_PICTURES)}, not {arguments.plot}")
        book_plot.require_drawable(family.dimension)
        pyplot = book_plot.pyplot()
        pyplot.switch_backend("agg")
    keywords = {key: getattr(arguments, key) for key in "n regions digits starts seed method tolerance".split()}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Only .* regions asked for")  # the output itself says so
        book = derive.smml(family, prior, **keywords)
    if arguments.report:
        write_whole(arguments.report, book.report(symbols).content(arguments.report.name, arguments.fragment))
    if arguments.plot:
        figure, picture = book.plot(), io.BytesIO()
        figure.savefig(picture, format=kind)
        pyplot.close(figure)
        write_whole(arguments.plot, picture.getvalue())
    if arguments.save:
        book.save(arguments.save)
    return options.Output(lambda: writing.rendered(book.document(), arguments.format), lambda: to_data(book.record))
