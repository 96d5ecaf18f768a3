"""The options that commands share, and what a command returns."""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

FAMILY_KEYS = {
    "psi": "the log-partition function, in place of FAMILY",
    "theta": "the names of its parameters",
    "domain": "inequalities, separated by commas",
    "natural_domain": "needed only where it cannot be inferred",
    "standard": "textbook parameters, as 'rate=exp(t)'",
    "constants": "known quantities, as 'm' or 'm=12'",
    "x": "the names of an observation's components",
    "statistic": "the sufficient statistic",
    "carrier": "the carrier density",
    "support": "conditions on an observation, as 'x >= 0, integer'",
    "name": "a name for the output",
    "density": "a pdf or pmf in x, in place of psi",
    "parameters": "the names of the density's parameters",
}
ESTIMATORS = ["mle", "bias-corrected", "mdl", "projected-bayes"]
FURTHER_ESTIMATORS = ["bias-reduced", "median-reduced", "posterior-mode"]
_COORDINATES = "theta, eta, standard, or 'name=expression, ...'"


@dataclass(frozen=True)
class Output:
    """Only the form that is asked for gets built."""

    text: Callable[[], str]
    data: Callable[[], Any]
    status: int = 0


def attach_values(words: list[str]) -> list[str]:
    """argparse takes the value in `--psi -log(-t)` or `--mean -1,2` for an option; `--psi=-log(-t)` it does not."""
    joined: list[str] = []
    for word in words:
        if joined and re.fullmatch(r"--[\w-]+", joined[-1]) and re.match(r"-[^-]", word) and word not in ("-o", "-h"):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def add_family(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "family", nargs="?", metavar="FAMILY", help="a catalogue name, as gamma or dirichlet:3, or a TOML file"
    )
    parser.add_argument("--restrict", help="narrow the domain, as 'shape > 1/2'")
    group = parser.add_argument_group("declaring a family in place")
    for key, meaning in FAMILY_KEYS.items():
        group.add_argument(f"--{key.replace('_', '-')}", help=meaning)


def add_prior(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--prior", help="jeffreys, uniform-theta, uniform-eta, uniform-standard, or a density")
    parser.add_argument("--prior-coords", help=f"what the density is with respect to (default theta): {_COORDINATES}")


def add_estimators(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--estimator",
        type=lambda name: name.replace("_", "-"),
        choices=[*ESTIMATORS, *FURTHER_ESTIMATORS],
        action="append",
        help="default: the first four",
    )
    add_prior(parser)
    parser.add_argument(
        "--unbiased-in", help=f"where to remove bias (default theta for a correction, else standard): {_COORDINATES}"
    )
    parser.add_argument(
        "--mode-in", help=f"what the posterior mode's density is with respect to (default standard): {_COORDINATES}"
    )
    parser.add_argument("--local", action="store_true", help="for MDL, the stationary point next to the MLE")


def add_coords(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--coords", help=f"how to print (default standard): {_COORDINATES}")


def add_format(parser: argparse.ArgumentParser, *further: str) -> None:
    parser.add_argument("--format", choices=["text", "latex", "markdown", *further], default="text")
    add_json(parser)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_notation(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--define", action="append", help="a name for a part of the formulas, as 'q=1-p'; may be repeated"
    )
    add_symbols(parser)


def add_symbols(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--symbols", help="other letters in the formulas, as 'shape=k, rate=beta, N=n'")
