"""A code book with the argument behind it."""

from dataclasses import replace
from typing import Any

from derive.coding.smml.record import Record
from derive.models.priors import PriorDensity
from derive.reports.book_table import book_document
from derive.reports.derivation import subject
from derive.reports.document import Heading, Legend
from derive.reports.estimator_steps import prior_step
from derive.reports.family_steps import FamilySteps
from derive.reports.finishing import Style, read_style
from derive.reports.notation import read_renaming
from derive.reports.references import DOWTY, bibliography
from derive.reports.report import Report
from derive.reports.sentences import say
from derive.reports.steps import flattened
from derive.symbolic.symbols import real

_DIGITS = 20  # more would not fit the page


def book_report(record: Record, prior: PriorDensity | None, symbols: Any) -> Report:
    """A book that was read from a file has no prior, and only names it and its family."""
    items: list[Any] = [Heading("The model")]
    if prior is None:
        style = Style(symbols=read_renaming(symbols, map(real, record.names)))
        items += [say("The family is @, and the prior is @.", record.family, record.prior), Legend()]
    else:
        style = read_style(prior.geometry, prior.constants, None, symbols)
        family = FamilySteps(prior.geometry, prior.geometry.best_frame("standard"))
        items += [*family.declaration(), prior_step(family, prior, exchangeable=())]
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
            r"mean $\bar s$. Averaging their law $p$ over the prior gives the marginal $r$. A code book divides the "
            r"data into cells $U_j$, each with an assertion $\hat\theta_j$ and a coding probability $q_j$. A message "
            r"names the cell and then encodes the data with its assertion, so its expected length "
            r"is $I_1 = -\mathrm{E}[\ln q_j + \ln p(N \bar s \mid \hat\theta_j)]$, where $U_j$ is the cell of the "
            r"data. The one-part code has the length $I_0 = -\mathrm{E}[\ln r]$."
        ),
        say(
            r"For given cells, $I_1$ is least when $q_j$ is the mass of $U_j$ under $r$, and "
            r"$\eta(\hat\theta_j) = \nabla\psi(\hat\theta_j)$ is its centre of mass. For given "
            r"assertions, it is least when each $\bar s$ goes to the cell with the largest "
            r"$\ln q_j + N(\hat\theta_j \cdot \bar s - \psi(\hat\theta_j))$. "
            f"These functions are linear, so the cells are {cells}, as {DOWTY} shows."
        ),
        Heading("The code book"),
        say(f"The book has {len(record.q)} region{'s' * (len(record.q) > 1)}, with these assertions."),
        table,
        Heading("Length and optimality"),
        verdict,
        facts,
    ]
    blocks = flattened(items)
    return Report(f"An SMML code book for {subject(record.family)}", [*blocks, *bibliography(blocks)], style)
