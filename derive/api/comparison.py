"""Estimators compared by their risks."""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from derive import limits
from derive.api.estimator import Estimator
from derive.api.public_calls import public
from derive.certainty import Certainty
from derive.errors import InvalidInput, require_numbers
from derive.files import read_path, replacing
from derive.laws.true_parameter import TrueParameter, read_truths
from derive.laws.weighted_means import NOT_COMPUTED
from derive.parallel import require_executor, spread
from derive.reports.document import Displayed, Document, Heading, Paragraph, Table
from derive.reports.risk_plot import Point, draw, require_plotting, save, with_error
from derive.risk.assessment import Assessment, Assessor
from derive.risk.experiment import Experiment
from derive.symbolic.arguments import parse_numbers, whole_number

MAX_N, MAX_SAMPLES = 10**7, 10**7


@dataclass(frozen=True)
class Risk:
    """One estimator at one truth and N. A risk that is infinite is inf, and one that is undefined is NaN.

    One that cannot be vouched for is also NaN; its heading is then in `not_computed`, and `method` says "not computed".
    Errors are standard errors for a simulation, and otherwise estimates of the numerical error.
    `undefined` is the probability that the estimate does not exist.
    """

    estimator: str
    truth: dict[str, float]
    n: int
    bias: dict[str, float]
    mse: dict[str, float]
    kl: float
    bias_error: dict[str, float]
    mse_error: dict[str, float]
    kl_error: float
    method: str
    samples: int | None
    undefined: float
    notes: tuple[str, ...]
    not_computed: tuple[str, ...] = ()
    certainty: Certainty = Certainty.CHECKED

    def numbers(self) -> dict[str, tuple[float, float]]:
        """Each risk with its error, by its heading."""
        found = {f"bias({name})": (value, self.bias_error[name]) for name, value in self.bias.items()}
        found |= {f"MSE({name})": (value, self.mse_error[name]) for name, value in self.mse.items()}
        return found | {"KL risk": (self.kl, self.kl_error)}


@dataclass(frozen=True, repr=False)
class Rows(Sequence, Displayed):
    """A table whose rows have an estimator, a truth, an n and numbers."""

    rows: tuple[Any, ...]

    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]

    def __len__(self) -> int:
        return len(self.rows)

    def to_pandas(self) -> Any:
        """One row each, with columns such as truth.p and bias.p."""
        import pandas as pd

        return pd.json_normalize([asdict(row) for row in self.rows])

    def plot(self, path: str | Path | None = None) -> Any:
        """A matplotlib figure with a panel for each column, saved if a path is given."""
        figure = draw([Point(r.estimator, r.truth, r.n, r.numbers(), r.method != NOT_COMPUTED) for r in self.rows])
        if path is not None:
            require_plotting(read_path(path))
            with replacing(path) as draft:
                save(figure, draft)
        return figure


class Comparison(Rows):
    """A sequence of `Risk`."""

    def document(self) -> Document:
        document: Document = []
        notes: dict[str, int] = {}
        for truth, n in dict.fromkeys((str(TrueParameter(row.truth, ())), row.n) for row in self.rows):
            table = []
            for row in (row for row in self.rows if (str(TrueParameter(row.truth, ())), row.n) == (truth, n)):
                marks = "".join(f" [{notes.setdefault(note, len(notes) + 1)}]" for note in row.notes)
                numbers, method = row.numbers(), row.method
                cells = [
                    NOT_COMPUTED if heading in row.not_computed else with_error(value, error, bool(row.samples))
                    for heading, (value, error) in numbers.items()
                ]
                if len(row.not_computed) == len(numbers):
                    cells = ["–"] * len(cells)
                elif row.samples or row.not_computed:
                    method = f"simulation of {row.samples}" if row.samples else "in part"
                table.append([row.estimator, *cells, method + marks])
            document += [Heading(f"N = {n}, {truth}"), Table(["estimator", *self.rows[0].numbers(), "method"], table)]
        return document + [Paragraph(f"[{k}] {note.removesuffix('.')}.") for note, k in notes.items()]


@public
def read_cases(
    estimator: Estimator, truth: Any, n: Any, samples: Any, seed: Any
) -> tuple[list[TrueParameter], list[int]]:
    require_numbers(estimator.rule.symbolic)
    sizes = [whole_number(int(size) if size.is_Integer else size, "n", 1, MAX_N) for size in parse_numbers(n, "n")]
    whole_number(2 if samples is None else samples, "samples", 2, MAX_SAMPLES)
    whole_number(seed, "seed", 0, 2**63)
    truths = read_truths(estimator.family.means, truth)
    if not 0 < len(truths) * len(sizes) <= limits.CASES:
        raise InvalidInput(f"there must be from 1 to {limits.CASES} pairs of a truth and an n")
    return truths, list(dict.fromkeys(sizes))


@public
def _risks(
    titles: list[str], assessors: list[Assessor], seed: int, case: tuple[TrueParameter, list[int]]
) -> list[Risk]:
    truth, sizes = case
    experiment = Experiment(assessors[0].rule.geometry, truth, seed)
    return [
        _risk(title, truth, n, list(assessor.of.scope), assessor.assess(experiment, n))
        for n in sizes
        for title, assessor in zip(titles, assessors, strict=True)
    ]


def _risk(title: str, truth: TrueParameter, n: int, names: list[str], found: Assessment) -> Risk:
    values, errors, _, computed, _ = zip(*found.numbers, strict=True)
    parts: list[Any] = []
    for column in (values, errors):
        parts += [dict(zip(names, column[k * len(names) :], strict=False)) for k in (0, 1)] + [column[-1]]
    details = found.method, found.samples, found.undefined, found.notes
    risk = Risk(title, truth.given, n, *parts, *details, certainty=found.certainty)  # type: ignore[call-arg, misc]
    if all(computed):
        return risk
    missing = tuple(heading for heading, known in zip(risk.numbers(), computed, strict=True) if not known)
    notes = (
        *risk.notes,
        *[f"the other numbers are by {found.method}"] * (not found.samples and any(map(math.isfinite, values))),
    )
    return replace(risk, method=NOT_COMPUTED, notes=notes, not_computed=missing)


def compare(
    estimators: Estimator | Iterable[Estimator],
    truth: Any,
    n: Any,
    *,
    coords: Any = "standard",
    samples: int | None = None,
    seed: int = 0,
    conditional: bool = False,
    executor: Executor | None = None,
) -> Comparison:
    """Bias and mean squared error in `coords`, and the KL risk E D(truth ‖ estimate), for each truth and n.

    `truth` maps names to values or lists of them, or lists the standard parameters. An estimator that fails
    to exist with positive probability has no risks, unless they are `conditional` on its existence.

    >>> import derive, families
    >>> (risk,) = compare(derive.mle(families.bernoulli()), truth={"p": 0.3}, n=10)
    >>> round(risk.mse["p"], 12), risk.kl
    (0.021, inf)
    """
    chosen = list(estimators) if isinstance(estimators, Iterable) else [estimators]
    if not chosen or not all(isinstance(estimator, Estimator) for estimator in chosen):
        raise InvalidInput("compare needs one or more estimators, such as [mle(family), projected_bayes(family)]")
    require_executor(executor)
    first = chosen[0].family.model
    if any(replace(e.family.model, domain=first.domain, name=first.name) != first for e in chosen):
        raise InvalidInput("the estimators must be of one family, although their domains may be restricted differently")
    truths, sizes = read_cases(chosen[0], truth, n, samples, seed)
    assessors = _assessors(chosen, coords, samples, bool(conditional))
    titles = [e.title + (f", on {e.family.model.domain}" if e.family.model.restricted else "") for e in chosen]
    cases = [(one, part) for one in truths for part in ([[size] for size in sizes] if executor else [sizes])]
    return Comparison(
        tuple(row for rows in spread(partial(_risks, titles, assessors, seed), cases, executor) for row in rows)
    )


@public
def _assessors(chosen: list[Estimator], coords: Any, samples: int | None, conditional: bool) -> list[Assessor]:
    return [Assessor(e.rule, e.rule.geometry.coordinates(coords), samples, conditional) for e in chosen]
