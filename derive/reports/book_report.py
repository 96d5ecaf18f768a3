"""A code book with the argument behind it. Citations are of Dowty (2014)."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from derive.coding.smml.record import Record
from derive.models.priors import PriorDensity
from derive.reports.book_table import book_document
from derive.reports.derivation import flattened, notation_for, opening, subject
from derive.reports.document import Heading
from derive.reports.estimator_steps import prior_step
from derive.reports.notation import Notation, say
from derive.reports.report import Report
from derive.symbolic.symbols import real

_LETTERS = "theta eta psi Theta g w xbar q r f"  # those that this report itself uses
_DIGITS = 20  # more would not fit the page


def book_report(record: Record, origin: tuple[PriorDensity, Callable[[Any], Any]] | None, symbols: Any) -> Report:
    """`origin` is the prior and what gives the user's symbols. A book read from a file only names its family."""
    items: list[Any] = [
        say(
            "Equation numbers and theorems are those of J. G. Dowty, SMML estimators for exponential families with "
            "continuous sufficient statistics, 2014."
        )
    ]
    if origin is None:
        notation = Notation(map(real, record.names), symbols, {}, _LETTERS)
        items.append(say("The family is @, and the prior is @.", record.family, record.prior))
    else:
        prior, present = origin
        notation = notation_for(prior.geometry, present, (), symbols, _LETTERS)
        items += [
            *opening(prior.geometry.model, notation, ""),
            prior_step(prior, prior.geometry.best_frame("standard")),
        ]
    _, facts, verdict, table = book_document(replace(record, digits=min(record.digits, _DIGITS)))
    cells = (
        "runs of values of the summed statistic"
        if record.firsts
        else "intervals of the mean, each listed by its left end"
        if record.cuts is not None
        else "convex polytopes, cut to the support"
    )
    items += [
        Heading("The two-part code"),
        say(
            rf"The data are the sum of the statistic over $N = {record.n}$ observation{'s' * (record.n > 1)}, with "
            r"mean $\bar x$. Averaging their law $f$ over the prior gives the marginal $r$. A code book divides the "
            r"data into cells $U_j$, each with an assertion $\hat\theta_j$ and a coding probability $q_j$. A message "
            r"names the cell and then encodes the data with its assertion, so by equation (4) its expected length "
            r"is $I_1 = -\mathrm{E}[\ln q_j + \ln f(N \bar x \mid \hat\theta_j)]$, where $U_j$ is the cell of the "
            r"data. The one-part code has the length $I_0 = -\mathrm{E}[\ln r]$."
        ),
        say(
            r"For given cells, $I_1$ is least when $q_j$ is the mass of $U_j$ under $r$, by equation (5), and "
            r"$\eta(\hat\theta_j) = \nabla\psi(\hat\theta_j)$ is its centre of mass, by equation (6). For given "
            r"assertions, it is least when each $\bar x$ goes to the cell with the largest "
            r"$\ln q_j + N(\hat\theta_j \cdot \bar x - \psi(\hat\theta_j))$, by equation (11) of Theorem 4. "
            f"These functions are linear, so the cells are {cells}."
        ),
        Heading("The code book"),
        say(f"The book has {len(record.q)} region{'s' * (len(record.q) > 1)}, with these assertions."),
        table,
        Heading("Length and optimality"),
        verdict,
        facts,
    ]
    return Report(f"An SMML code book for {subject(record.family)}", flattened(notation(items)))
