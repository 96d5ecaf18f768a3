"""For one quantity: the prior that removes its bias, and its estimates under a given prior."""

from argparse import ArgumentParser, Namespace
from typing import Any

from derive.cli import options
from derive.errors import NoClosedForm

EXAMPLE = "derive quantity poisson --of 'exp(-rate)'"


def configure(parser: ArgumentParser) -> None:
    options.add_family(parser)
    parser.add_argument("--of", required=True, help="an expression in the parameters")
    parser.add_argument(
        "--estimator",
        type=lambda name: name.replace("_", "-"),
        choices=["projected-bayes", "mdl"],
        default="projected-bayes",
    )
    options.add_prior(parser)
    parser.add_argument("--order", type=int, default=1, help="the highest power of 1/N (default 1)")
    options.add_notation(parser)
    options.add_format(parser, "sympy")


def run(arguments: Namespace) -> options.Output:
    import derive
    from derive.api.estimator import series_of
    from derive.cli import reading, writing
    from derive.reports.document import Heading, Legend

    family, of, order, bayes = reading.family(arguments), arguments.of, arguments.order, arguments.estimator != "mdl"
    problem, prior = (
        derive.UnbiasingEquation(family, of, arguments.estimator),
        reading.prior(arguments, "jeffreys" if bayes else "uniform-eta"),
    )
    estimator = (derive.projected_bayes if bayes else derive.mdl)(family, prior)
    sections = {
        "plug_in": (
            f"{of} at the estimate: {estimator.title}",
            series_of(estimator, "plug-in", of, order, None),
            estimator.bias(of, order),
        )
    }
    if bayes:
        average = derive.posterior_mean(family, prior, of=of)
        sections["posterior_mean"] = (
            f"The posterior mean of {of}: {estimator.rule.detail}",
            average.expansion(order),
            average.bias(order),
        )

    def text() -> str:
        document = [Legend(), Heading("The unbiasing prior"), *problem.document()]
        for title, series, bias in sections.values():
            document += [Heading(title), series.document()[0], *bias.document()]
        return writing.rendered(document, arguments.format, reading.style(arguments, [estimator], "standard"))

    def data() -> dict[str, Any]:
        try:
            density = str(family.express(problem.prior().density, family.geometry.best_frame("standard").coordinates))
        except NoClosedForm:
            density = None
        found = {
            key: {"terms": [str(row[0]) for row in series.terms], "bias": [str(row[0]) for row in bias.terms]}
            for key, (_, series, bias) in sections.items()
        }
        return {"equation": f"{problem.equation.lhs} = {problem.equation.rhs}", "unbiasing_prior": density, **found}

    return options.Output(text, data)
