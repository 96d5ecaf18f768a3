"""Strict minimum message length estimators."""

from __future__ import annotations

import json
import warnings
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING

import mpmath
import numpy as np
import sympy as sp

from derive.api.arguments import Number, Numbers, PriorLike, Renaming
from derive.api.family import Family
from derive.coding.smml import record as storage
from derive.coding.smml.cells import Interval, Polytope, Run, cells_of, support_of
from derive.coding.smml.continuous import solve_continuous
from derive.coding.smml.counts import MAX_VALUES, solve_counts
from derive.coding.smml.problem import Problem
from derive.errors import InvalidInput, option, suggestion
from derive.evaluation.on_arrays import Array
from derive.files import read_path, write_whole
from derive.inference.digits import read_digits
from derive.laws.summed_statistic import Counts
from derive.models.priors import PriorDensity, read_prior
from derive.public_calls import public
from derive.reports.book_table import book_document
from derive.reports.display import Displayed
from derive.reports.document import Document
from derive.reports.report import Report
from derive.symbolic.arguments import parse_number, parse_numbers, whole_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_METHODS = ["auto", "newton", "fixed-point"]
MAX_OBSERVATIONS, MAX_STARTS = 1_000_000, 10_000
PAPER_TOLERANCE = 1e-5


@public
def smml(
    family: Family,
    prior: PriorLike,
    *,
    n: int = 1,
    regions: int | None = None,
    digits: int | None = None,
    starts: int | None = None,
    seed: int = 0,
    method: str = "auto",
    tolerance: Number | None = None,
) -> CodeBook:
    """The code book that minimises the expected length I₁ of a two-part message, for n observations.

    Without `regions`, regions are added until the gain stays below 10⁻¹² nats. `method="fixed-point"` is one start
    of the paper's iteration, run until nothing changes by more than `tolerance`. docs/smml.md has the rest.

    >>> import families
    >>> book = smml(families.binomial(30), "jeffreys")
    >>> [cell.first for cell in book.cells], book.optimality, round(book.length, 9)
    ([0, 3, 11, 20, 28], 'global', 3.425185383)
    """
    if not isinstance(family, Family):
        raise InvalidInput(f"the first argument must be a Family, such as families.normal(), not {family!r}")
    family.model.require_full("a strict MML code book")
    n, seed = whole_number(n, "n", 1, MAX_OBSERVATIONS), whole_number(seed, "seed", 0, 2**63)
    regions = None if regions is None else whole_number(regions, "regions", 1, MAX_VALUES)
    starts = None if starts is None else whole_number(starts, "starts", 1, MAX_STARTS)
    digits, tolerance = read_digits(digits), _read_tolerance(method, tolerance, regions, starts)
    weight = read_prior(family.likelihood, prior)
    with np.errstate(all="ignore"):  # overflow far out in the tails is expected, and results are audited
        problem = Problem(weight, n)
        if not isinstance(problem.law, Counts):
            record = solve_continuous(problem, problem.law, regions, digits, starts, seed, tolerance)
        elif method == "auto":
            record = solve_counts(problem, problem.law, regions, digits)
        else:
            raise InvalidInput(
                f"{option('method', method)} is for a continuous statistic; a count has an exact algorithm"
            )
    if regions and len(record.q) < regions:
        ended = record.last is not None
        reason = "the sum has no more values" if ended else "the others' cells vanished or grew too light"
        note = f"Only {len(record.q)} of the {regions} regions asked for could be kept: {reason}."
        warnings.warn(note, stacklevel=3)
        record = replace(record, notes=(note, *record.notes))
    names = tuple(symbol.name for symbol in family.model.standard.symbols)
    return CodeBook(
        replace(record, family=family.name, prior=weight.label, names=names, n=n, asked=regions),
        weight,
    )


def _read_tolerance(method: str, tolerance: Number, regions: int | None, starts: int | None) -> float | None:
    if method not in _METHODS:
        raise InvalidInput(f"method is one of {', '.join(_METHODS)}, not {method!r}{suggestion(str(method), _METHODS)}")
    if method != "fixed-point":
        if tolerance is not None:
            raise InvalidInput(
                f"{option('tolerance')} is for {option('method', 'fixed-point')}; Newton's method always runs "
                "to rounding error"
            )
        return None
    if regions is None or starts not in (None, 1):
        raise InvalidInput(
            f"{option('method', 'fixed-point')} is one start with a given number of regions; {option('seed')} "
            "chooses it"
        )
    value = PAPER_TOLERANCE if tolerance is None else float(parse_number(tolerance, "tolerance"))
    if not 1e-13 <= value <= 1:
        raise InvalidInput(f"tolerance must be from 1e-13 to 1, not {tolerance}")
    return value


@dataclass(frozen=True)
class Assertion:
    """What a book asserts for some data. `region` indexes the book's arrays."""

    region: int
    q: float | mpmath.mpf
    theta: tuple[float | mpmath.mpf, ...]
    eta: tuple[float | mpmath.mpf, ...]
    standard: dict[str, float | mpmath.mpf]


class CodeBook(Displayed):
    """Made by `smml`. Numbers are doubles, or mpmath's in one dimension when `digits` was given.

    `optimality` says what is known of other books, and `certainty` whether that and the numbers are proved.
    """

    def __init__(self, record: storage.Record, prior: PriorDensity | None = None) -> None:
        self.record, self._prior = record, prior
        for value in vars(record).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        self.n, self.regions, self.regions_asked = record.n, len(record.q), record.asked
        self.theta, self.eta, self.q = record.theta, record.eta, record.q
        self.standard: dict[str, Array] = dict(zip(record.names, record.standard.T, strict=True))
        self.length, self.excess, self.digits = record.length, record.excess, record.digits_of_optimum
        self.length_error, self.excess_error = record.length_error, record.excess_error
        self.residuals, self.optimality, self.curvature = record.residuals, record.optimality, record.curvature
        self.tail_error, self.method, self.steps = record.tail_error, record.method, record.steps
        self.notes, self.certainty = record.notes, record.certainty

    @cached_property
    def cells(self) -> list[Run] | list[Interval] | list[Polytope]:
        return cells_of(self.record)

    @property
    def cuts(self) -> Array:
        """The means at which a one-dimensional continuous book passes from one cell to the next."""
        if self.record.cuts is None:
            raise InvalidInput("only a book for one continuous statistic has cuts; see its cells")
        return self.record.cuts[1:-1]

    @public
    def estimate(self, mean: Numbers) -> Assertion:
        """The assertion for n observations whose statistic has this mean."""
        values, record = parse_numbers(mean, "mean"), self.record
        if len(values) != len(record.names):
            raise InvalidInput(f"mean has {len(values)} components, but the statistic has {len(record.names)}")
        symbols, margins = support_of(record)
        if not all(margin.subs(dict(zip(symbols, values, strict=True))).is_extended_nonnegative for margin in margins):
            raise InvalidInput(f"the mean {mean} lies outside the support of the statistic: no data can have it")
        if record.firsts:
            total = int(sp.floor(values[0] * self.n + sp.S.Half))
            too_large = record.last is not None and total > record.last
            if abs(total - values[0] * self.n) > 1e-9 * max(1, abs(total)) or total < record.firsts[0] or too_large:
                raise InvalidInput(
                    f"no {self.n} observations have the mean {values[0]}: their sum is a count in the support"
                )
            region = bisect_right(record.firsts, total) - 1
        elif record.cuts is not None:
            region = sum(bool(values[0] >= sp.Float(cut, self.digits + 20)) for cut in self.cuts)
        else:
            with np.errstate(all="ignore"):
                levels = record.offsets + self.theta @ (self.n * np.array(values, float))
            if not np.isfinite(levels).all():
                raise InvalidInput("the mean is beyond the range of double precision")
            region = int(levels.argmax())
        standard = dict(zip(record.names, record.standard[region].tolist(), strict=True))
        rows = tuple(self.theta[region].tolist()), tuple(self.eta[region].tolist())
        return Assertion(region, self.q.tolist()[region], *rows, standard)

    def to_json(self) -> str:
        return json.dumps(storage.to_data(self.record))

    @staticmethod
    @public
    def from_json(text: str) -> CodeBook:
        record = storage.from_json(text)
        support_of(record)
        return CodeBook(record)

    def save(self, path: str | PathLike[str]) -> None:
        write_whole(path, self.to_json().encode())

    @staticmethod
    def load(path: str | PathLike[str]) -> CodeBook:
        try:
            return CodeBook.from_json(read_path(path).read_text(encoding="utf-8-sig", errors="replace"))
        except OSError as error:
            raise InvalidInput(f"cannot read {path}: {error.strerror}") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CodeBook) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.to_json())

    def plot(self, axes: Axes | None = None) -> Figure:
        """Draw a book of one or two dimensions, and return the matplotlib Figure."""
        from derive.reports.book_plot import plot_book

        if axes is not None and not hasattr(axes, "fill_between"):
            raise InvalidInput(f"axes must be matplotlib Axes, not {type(axes).__name__}; save the returned Figure")
        return plot_book(self.record, axes)

    @public
    def report(self, symbols: Renaming | None = None) -> Report:
        """The family, the conditions that an optimal book meets, and this book. `symbols` renames parameters."""
        from derive.reports.book_report import book_report

        return book_report(self.record, self._prior, symbols)

    def document(self) -> Document:
        return book_document(self.record)
