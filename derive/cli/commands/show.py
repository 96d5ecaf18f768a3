"""Show a family's geometry, Jeffreys' prior, and whether the series in 1/N hold."""

from argparse import ArgumentParser, Namespace

from derive.cli import options

EXAMPLE = "derive show --psi 'log(1 + exp(t))' --theta t --coords eta"


def configure(parser: ArgumentParser) -> None:
    options.add_family(parser)
    options.add_prior(parser)
    options.add_coords(parser)
    options.add_notation(parser)
    options.add_format(parser, "sympy")


def run(arguments: Namespace) -> options.Output:
    import derive
    from derive.cli import reading, writing
    from derive.cli.summaries import AssumptionSummary, GeometrySummary

    family = reading.family(arguments)
    geometry = GeometrySummary(family, reading.coordinates(arguments.coords))
    bayes, mdl = (
        derive.projected_bayes(family, reading.prior(arguments, "jeffreys")),
        derive.mdl(family, reading.prior(arguments)),
    )
    style = reading.style(arguments, [bayes, mdl], geometry.frame.coordinates)
    assumptions = AssumptionSummary([bayes, mdl])
    return options.Output(
        lambda: writing.rendered([*geometry.document(), *assumptions.document()], arguments.format, style),
        lambda: geometry.data() | {"assumptions": assumptions.data()},
    )
