"""The paper's coding quantities, in nats."""

import math
from dataclasses import dataclass
from typing import Any

import mpmath

from derive.api.comparison import Rows, read_cases
from derive.api.estimator import Estimator
from derive.certainty import Certainty
from derive.coding.lengths import Redundancy
from derive.laws.true_parameter import TrueParameter
from derive.laws.weighted_means import SIMULATION
from derive.models.priors import PriorDensity
from derive.reports.document import Displayed, Document, Heading, Table, number
from derive.reports.risk_plot import with_error
from derive.risk.experiment import Experiment


@dataclass(frozen=True)
class MixtureRedundancy:
    """`value` is R_N of Section I. `excess` is R_N − (d/2) ln(N/2πe), which tends to `limit`."""

    estimator: str
    truth: dict[str, float]
    n: int
    value: float
    excess: float
    limit: float
    error: float
    method: str
    certainty: Certainty = Certainty.CHECKED  # each is a sum in doubles, or a simulation

    def numbers(self) -> dict[str, tuple[float, float]]:
        return {"R_N": (self.value, self.error), "R_N - (d/2) ln(N/(2 pi e))": (self.excess, self.error)}


class Redundancies(Rows):
    """A sequence of `MixtureRedundancy`."""

    def document(self) -> Document:
        document: Document = []
        for title in dict.fromkeys(row.estimator for row in self.rows):
            table = [
                [
                    str(TrueParameter(row.truth, ())), str(row.n),
                    *(with_error(value, error, row.method == SIMULATION) for value, error in row.numbers().values()),
                    with_error(row.limit, 0, False), row.method,
                ]
                for row in self.rows
                if row.estimator == title
            ]  # fmt: skip
            header = ["truth", "N", *self.rows[0].numbers(), "its limit", "method"]
            document += [Heading(f"Redundancy of the {title}, in nats"), Table(header, table)]
        return document


def redundancies(
    estimator: Estimator, weight: PriorDensity, truth: Any, n: Any, samples: Any, seed: int
) -> Redundancies:
    truths, sizes = read_cases(estimator, truth, n, samples, seed)
    means, rows = estimator.family.means, []
    redundancy = Redundancy(weight, means)
    for one in truths:
        experiment = Experiment(means.geometry, one, seed)
        for size in sizes:
            value, error, method = redundancy.at(experiment, size, samples)
            excess = value - len(one.theta) / 2 * math.log(size / (2 * math.pi * math.e))
            title, limit = f"mixture with prior {weight.label}", redundancy.limit(experiment)
            rows.append(MixtureRedundancy(title, one.given, size, value, excess, limit, error, method))
    return Redundancies(tuple(rows))


@dataclass(frozen=True, repr=False)
class TwoPartLength(Displayed):
    """Section V: `total` is l* for the `parameter`, the `data` given the estimate, and d/2 for `rounding` it.

    `widths` are the quantisation cell's sides in θ, along the principal axes of g, widest first.
    """

    parameter: mpmath.mpf
    data: mpmath.mpf
    rounding: mpmath.mpf
    total: mpmath.mpf
    widths: tuple[mpmath.mpf, ...]
    digits: int

    def document(self) -> Document:
        rows = [[name, number(getattr(self, name), self.digits)] for name in ("parameter", "data", "rounding", "total")]
        return [Table(None, [*rows, ["widths", ", ".join(number(width, self.digits) for width in self.widths)]])]
