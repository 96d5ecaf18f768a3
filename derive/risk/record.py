"""The risks of one estimator at one truth and N, as users get them."""

import math
from dataclasses import dataclass, replace
from typing import Any

from derive.certainty import Certainty
from derive.laws.true_parameter import TrueParameter
from derive.laws.weighted_means import NOT_COMPUTED
from derive.risk.assessment import Assessment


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


def risk_of(title: str, truth: TrueParameter, n: int, names: list[str], found: Assessment) -> Risk:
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
