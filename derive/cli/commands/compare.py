"""Compare the estimators by bias, mean squared error and KL risk."""

from __future__ import annotations

import math
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from derive.cli import options
from derive.files import writable

if TYPE_CHECKING:
    from derive import Family

EXAMPLE = "derive compare bernoulli --n 10,100 --truth p=0.1,0.3,0.5 --plot risks.png"


def configure(parser: ArgumentParser) -> None:
    options.add_family(parser)
    parser.add_argument("--n", required=True, help="one or more sample sizes, separated by commas")
    parser.add_argument(
        "--truth", action="append",
        help="as 'shape=1,2,5, rate=1', or the standard parameters in order (default: points across the domain)",
    )  # fmt: skip
    options.add_estimators(parser)
    options.add_coords(parser)
    parser.add_argument("--conditional", action="store_true", help="risks given that the estimate exists")
    parser.add_argument("--redundancy", action="store_true", help="instead, the Bayes mixture's redundancy R_N")
    parser.add_argument("--samples", type=int, help="for a simulation (default: by what one estimate costs)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", metavar="FILE", type=Path, help="a .png, .pdf or .svg file")
    options.add_format(parser)


def _truths(family: Family, given: list[str] | None) -> list[Any]:
    from derive.cli import reading
    from derive.laws.true_parameter import typical_truths

    if given is None:
        return typical_truths(family.geometry)
    return list(map(reading.truth, given))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def run(arguments: Namespace) -> options.Output:
    import derive
    from derive.api.risk_rows import Rows
    from derive.cli import reading, writing
    from derive.reports import risk_plot

    if arguments.plot:
        risk_plot.require_plotting(arguments.plot)
        writable(arguments.plot)
    family = reading.family(arguments)
    truths, drawing = _truths(family, arguments.truth), {"samples": arguments.samples, "seed": arguments.seed}
    table: Rows
    if arguments.redundancy:
        mixture = derive.projected_bayes(family, reading.prior(arguments, "jeffreys"))
        table = mixture.redundancy(truths, arguments.n, **drawing)
    else:
        estimators, coords = reading.estimators(family, arguments), reading.coordinates(arguments.coords, "standard")
        table = derive.compare(
            estimators, truths, arguments.n, coords=coords, conditional=arguments.conditional, **drawing
        )
    if arguments.plot:
        table.plot(arguments.plot)
    return options.Output(
        lambda: writing.rendered(table.document(), arguments.format),
        lambda: [_plain(asdict(row)) for row in table],
        int(any(row.method == "not computed" for row in table)),
    )
