"""The paper's coding quantities, in nats."""

import math
from dataclasses import dataclass

import mpmath

from derive.api.arguments import Numbers, Truth
from derive.api.risk_rows import Rows, read_cases
from derive.coding.lengths import MixtureRedundancy, Redundancy
from derive.estimators.rule import Rule
from derive.models.priors import PriorDensity
from derive.reports.display import Displayed
from derive.reports.document import Document, Table, number
from derive.reports.risk_tables import redundancy_document
from derive.risk.experiment import Experiment


class Redundancies(Rows):
    """A sequence of `MixtureRedundancy`."""

    def document(self) -> Document:
        return redundancy_document(self.rows)


def redundancies(
    rule: Rule, weight: PriorDensity, truth: Truth, n: Numbers, samples: int | None, seed: int
) -> Redundancies:
    rule.likelihood.model.require_full("the redundancy")
    truths, sizes = read_cases(rule, truth, n, samples, seed)
    redundancy, rows = Redundancy(weight), []
    for one in truths:
        experiment = Experiment(weight.likelihood, one, seed)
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
