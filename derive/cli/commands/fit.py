"""Fit a family to a data file, with the estimators side by side."""

from __future__ import annotations

import re
import sys
import unicodedata
from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from derive.cli import options
from derive.errors import DoesNotExist, InvalidInput

if TYPE_CHECKING:
    from derive import Family
    from derive.cli.fit_table import Fit
    from derive.data.delimited import Dialect
    from derive.data.fitting import Data, RowData

EXAMPLE = "derive fit gamma rain.csv --column mm"
_UNITS = {
    "degrees": "angles are in degrees",
    "radians": "angles are in radians, however large",
    "percent": "divide the values by 100",
    "parts": "scale each row to the family's total",
}
_MAX_GROUPS = 1000
_TWO_TURNS = 12.57
_DIGITS = 17  # of the least and the greatest value: all that a saved double has
_DEGREES = re.compile(r"°|(?<![a-z])deg(rees?)?(?![a-z])", re.IGNORECASE)


def configure(parser: ArgumentParser) -> None:
    options.add_family(parser)
    parser.add_argument("data", metavar="DATA.csv", help="a delimited text file")
    # argparse skips an optional FAMILY if an option comes before the file, so a spare place takes the last word.
    parser.add_argument("last", help=SUPPRESS).required = False
    parser.add_argument(
        "--column", "--columns", action="extend", nargs="+", default=[], metavar="NAME",
        help="names or positions, one for each component of an observation",
    )  # fmt: skip
    parser.add_argument("--weights", "--weight", metavar="NAME", help="a column of frequencies")
    parser.add_argument("--exposure", metavar="NAME", help="a column of the units of observation that each row totals")
    parser.add_argument("--censored", metavar="NAME", help="a column that is 1 where the value is only a lower bound")
    parser.add_argument("--by", "--group", "--group-by", metavar="NAME", help="one fit for each value of this column")
    units = parser.add_mutually_exclusive_group()
    for unit, meaning in _UNITS.items():
        flags = [f"--{unit}", *["--percentages"] * (unit == "percent")]
        units.add_argument(*flags, dest="unit", action="store_const", const=unit, help=meaning)
    layout = parser.add_argument_group("the file's layout, where it cannot be read off")
    layout.add_argument("--separator", "--sep", help="one character, or tab or space")
    layout.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="a point or a comma")
    layout.add_argument("--skip", type=int, metavar="LINES", help="the lines above the header")
    layout.add_argument("--header", action="store_true", help="the first row holds names, although they are numbers")
    layout.add_argument("--all-rows", action="store_true", help="every row is data, even one that looks like a total")
    layout.add_argument("--encoding", default="utf-8-sig", help="default: UTF-8")
    parser.add_argument("--digits", type=int, help="default: as many as come quickly, of which 15 are printed")
    options.add_estimators(parser)
    parser.add_argument("--coords", choices=["standard", "theta", "eta"], default="standard", help="how to print")
    options.add_format(parser)


def _sort_positionals(arguments: Namespace) -> None:
    words = [word for word in (arguments.family, arguments.data, arguments.last) if word is not None]
    if len(words) == 1 and len(arguments.column) > 1 and not Path(words[0]).is_file():
        words.append(arguments.column.pop())  # --column took the file for one more name
    if len(words) > 2:
        raise InvalidInput(f"fit takes a family and one file, not {' '.join(words)}")
    arguments.family, arguments.data = [None, *words][-2:]


class _Group(NamedTuple):
    data: Data | RowData
    lines: tuple[int, int]


def _dialect(arguments: Namespace) -> Dialect:
    from derive.data.delimited import SPACES, Dialect

    separator = {"tab": "\t", "\\t": "\t", "space": SPACES, " ": SPACES}.get(arguments.separator, arguments.separator)
    if separator not in (None, SPACES) and (len(separator) != 1 or not separator.isascii() or separator in '"\n\r\0\3'):
        raise InvalidInput(f"--separator must be one character, or tab or space, not {separator!r}")
    if not 0 <= (arguments.skip or 0) < 2**31:
        raise InvalidInput(f"--skip must be 0 or more, and below {2**31}")
    return Dialect(separator, arguments.decimal, arguments.skip, arguments.header, arguments.encoding)


def _read(family: Family, arguments: Namespace) -> tuple[list[str], dict[str | None, _Group]]:
    from derive.data.fitting import read_data
    from derive.data.support import Reading
    from derive.data.tables import TableFile

    dialect, reading = _dialect(arguments), Reading(family.model, arguments.unit)
    wanted = [*(piece.strip() for name in arguments.column for piece in name.split(",")), *arguments.column]
    if arguments.exposure and arguments.censored:
        raise InvalidInput("a total over an exposure cannot also be censored")
    kind = "exposure" if arguments.exposure else "censored" if arguments.censored else None
    others = arguments.weights, arguments.by, arguments.exposure or arguments.censored
    table = TableFile(Path(arguments.data), dialect, list(filter(None, [*wanted, *others])))
    weights, by, last = (None if name is None else table.find(name) for name in others)
    columns = table.choose(arguments.column, len(reading.x), [k for k in (weights, by, last) if k is not None])
    if last is not None and last in (*columns, weights):
        raise InvalidInput(f"--{kind} {others[-1]} must be a column of its own")
    read = columns if last is None else [*columns, last]
    numeric = read if weights is None else [*read, weights]
    table.require_aligned(numeric)
    groups = table.groups(by)
    if len(groups) > _MAX_GROUPS:
        raise InvalidInput(f"--by {arguments.by} gives {len(groups)} groups, past the limit of {_MAX_GROUPS}")
    found = {
        label: _Group(
            read_data(family.likelihood, table.records(read, weights, rows), arguments.unit, kind),
            table.lines(rows),
        )
        for label, rows in groups.items()
    }
    if not arguments.all_rows:
        table.require_no_summary(numeric, by)
    names = list(map(table.title, columns))
    if arguments.unit is None:
        angles = [name for name, x in zip(names, reading.x, strict=True) if x in reading.observation.angle]
        _require_radians(angles, max(group.data.largest_angle for group in found.values()))
    if len(table.names) == 1 and (blank := table.rows[-1] - table.rows[0] + 1 - len(table.rows)):
        print(f"derive: skipped {blank} blank lines, which in a single column may be missing values", file=sys.stderr)
    _report_like_labels([label for label in groups if label])
    return names, found


def _require_radians(names: list[str], largest: float) -> None:
    signs = [f"the angles reach {largest:g}"] * (largest > _TWO_TURNS)
    signs += [f"the column is named {name}" for name in names if _DEGREES.search(name)]
    if signs:
        raise InvalidInput(f"{signs[0]}; say whether the angles are --degrees or --radians")


def _report_like_labels(labels: list[str]) -> None:
    """They stay apart, as the genotypes AA, Aa and aa must."""
    alike: dict[str, list[str]] = {}
    for label in labels:
        key = "".join(unicodedata.normalize("NFKC", label).casefold().split())
        alike.setdefault(re.sub(r"^0+(?=\d)|(?<=\d)\.0+$", "", key), []).append(label)
    for spellings in alike.values():
        if len(spellings) > 1:
            listed = " and ".join(map(repr, spellings))
            print(f"derive: {listed} are fitted as separate groups; if they are one, spell them alike", file=sys.stderr)


def _decimal(number: Any) -> str:
    """As it was in the file, if it was a decimal."""
    return f"{float(number):.15g}" if not number.is_Integer and (number * 10**9).is_Integer else str(number)


def _unit(data: Data | RowData) -> str | None:
    return data.reading.unit or ("radians" if data.reading.observation.angle else None)


def _what_was_read(columns: list[str], group: _Group) -> str:
    from derive.reports.document import number

    first, last = group.lines
    parts = [f"Read line {first}" if first == last else f"Read lines {first} to {last}"]
    for name, (least, greatest) in zip(columns, group.data.counts.extremes, strict=False):
        parts.append(f"column {name} from {number(least, _DIGITS)} to {number(greatest, _DIGITS)}")
    units = {"degrees": "angles read in degrees, printed in radians", "radians": "angles in radians"}
    units["percent"] = "in percent, divided by 100"
    return "; ".join(parts + [text for unit, text in units.items() if unit == _unit(group.data)])


def _censoring(column: str, data: Data | RowData) -> str:
    said = (
        f"{data.censored} are censored: {column} = 1 marks a value that is only a lower bound, and 0 one that was "
        "observed."
    )
    if not data.censored:
        return said
    if not data.likelihood.has_expectations:
        return f"{said} Standard errors are from the observed information."
    return f"{said} Expectations take every unit to be censored at {_decimal(data.likelihood.time)} (type I)."


def _entry(fit: Fit, digits: int | None) -> dict[str, Any]:
    from derive.cli import writing

    prior = fit.estimator.rule.prior
    entry = {"estimator": fit.estimator.rule.kind, "title": fit.estimator.title, "prior": prior and prior.label}
    numbers: dict[str, Any] = {}
    if estimate := fit.estimate:
        numbers = writing.json_estimate(estimate) | writing.json_standard_errors(estimate, digits)
    if fit.error is None:
        return entry | numbers
    return entry | writing.json_error(fit.error) | {"instead": {"kind": fit.stand_in, **numbers} if numbers else None}


def run(arguments: Namespace) -> options.Output:
    from derive.cli import reading, writing
    from derive.cli.fit_table import fit_or_explain, fit_table
    from derive.reports.document import Document, Heading, Paragraph

    _sort_positionals(arguments)
    family = reading.family(arguments)
    estimators = reading.estimators(family, arguments)
    columns, groups = _read(family, arguments)
    empty = [label for label, (data, _) in groups.items() if len(groups) > 1 and not data.counts.n]
    fits = {
        label: [] if label in empty else [fit_or_explain(e, data, arguments.digits) for e in estimators]
        for label, (data, _) in groups.items()
    }

    def text() -> str:
        document: Document = []
        for label, (data, _) in groups.items():
            group = "" if label is None else f", {arguments.by} = {label or '(empty)'}"
            notes = [
                f"N = {_decimal(data.n)}" + f", the total of {arguments.exposure}" * data.exposed,
                f"{data.counts.missing} missing and skipped",
            ]
            notes += [f"weighted by {arguments.weights}"] * bool(arguments.weights)
            notes += [f"{data.counts.rescaled} rows scaled to their total"] * bool(data.counts.rescaled)
            notes += ["double-precision sums"] * any(f.estimate and "sums" in f.estimate.method for f in fits[label])
            document += [Heading(f"{family.name} fit to {', '.join(columns)}{group}")]
            document += [Paragraph(_what_was_read(columns, groups[label])), Paragraph("; ".join(notes))]
            document += [Paragraph(_censoring(arguments.censored, data))] if arguments.censored else []
            document += fit_table(fits[label], arguments.coords, arguments.digits) if fits[label] else []
        return writing.rendered(document, arguments.format)

    def plain() -> Any:
        found = [
            {
                **({} if label is None else {"group": label}),
                "family": family.name, "columns": columns, "lines": lines, "unit": _unit(data),
                "least": [writing.json_number(least, _DIGITS) for least, _ in data.counts.extremes[: len(columns)]],
                "greatest": [writing.json_number(most, _DIGITS) for _, most in data.counts.extremes[: len(columns)]],
                "n": int(data.n) if data.n.is_Integer else float(data.n),
                **({"censored": data.censored} if arguments.censored else {}),
                "missing": data.counts.missing, "rescaled": data.counts.rescaled,
                "estimates": [_entry(fit, arguments.digits) for fit in fits[label]],
            }
            for label, (data, lines) in groups.items()
        ]  # fmt: skip
        return found if arguments.by else found[0]

    errors = [fit.error for group in fits.values() for fit in group if fit.error]
    return options.Output(text, plain, int(not all(isinstance(error, DoesNotExist) for error in errors)))
