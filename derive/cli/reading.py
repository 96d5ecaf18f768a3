"""From command-line arguments to families, priors and estimators."""

from __future__ import annotations

import inspect
import re
from argparse import Namespace
from collections.abc import Sequence
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import derive
from derive.cli.options import ESTIMATORS, FAMILY_KEYS
from derive.errors import InvalidInput, suggestion


def catalogue() -> dict[str, ModuleType]:
    """Where each entry is found: in any module that a package registers under the group derive.catalogues."""
    modules = [point.load() for point in entry_points(group="derive.catalogues")]
    return {name: module for module in modules for name in module.__all__}


def pairs(text: str, what: str) -> dict[str, str]:
    """'a=f(x, y), b=g' as a mapping."""
    found = [entry.partition("=") for entry in re.split(r"[,;]\s*(?=\w+\s*=(?!=))", text)]
    if not all(sign and name.strip() for name, sign, _ in found):
        raise InvalidInput(f"{what} must look like 'name=expression, name=expression', not {text!r}")
    return {name.strip(): value for name, _, value in found}


def coordinates(text: str | None, default: Any = None) -> Any:
    return default if text is None else pairs(text, "coordinates") if "=" in text else text


def family(arguments: Namespace) -> derive.Family:
    given = {key: value for key in FAMILY_KEYS if (value := getattr(arguments, key)) is not None}
    for key in ("standard", "constants"):
        if key in given and (key == "standard" or "=" in given[key]):
            given[key] = pairs(given[key], f"--{key}")
    source = arguments.family
    if source is None or source.lower().endswith(".toml"):
        declared = _declared((_read_toml(Path(source)) if source else {}) | given)
    elif given.keys() - {"domain"}:
        key = sorted(given.keys() - {"domain"})[0].replace("_", "-")
        raise InvalidInput(f"--{key} declares a family in place, so it cannot go with the catalogue name {source}")
    else:
        declared = _entry(source).restrict(given["domain"]) if given else _entry(source)
    return declared.restrict(arguments.restrict) if arguments.restrict else declared


def _declared(keywords: dict[str, Any]) -> derive.Family:
    if unknown := sorted(keywords.keys() - {*FAMILY_KEYS, "scipy"}):
        raise InvalidInput(f"unknown key {unknown[0]!r}{suggestion(unknown[0], list(FAMILY_KEYS))}")
    if "density" in keywords:
        allowed = inspect.signature(derive.Family.from_density).parameters
        if extra := sorted(keywords.keys() - {"density", *allowed}):
            raise InvalidInput(f"{extra[0]} cannot go with a density, from which it is derived")
        return derive.Family.from_density(keywords.pop("density"), **keywords)
    if "parameters" in keywords:
        raise InvalidInput("parameters go with a density; name those of psi in theta")
    if "psi" not in keywords and "statistic" not in keywords:
        raise InvalidInput(
            "psi is missing: name a family (see derive list), or declare one by psi, density or statistic"
        )
    return derive.Family(**keywords)


def _read_toml(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        keywords = tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=str)
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"cannot read {path}: it is not saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"{path} is not valid TOML: {error}; expressions need plain quotes") from None
    return {"name": path.stem} | {key.replace("-", "_"): value for key, value in keywords.items()}


def _entry(text: str) -> derive.Family:
    """NAME, or NAME:ARGUMENT,KEYWORD=ARGUMENT."""
    name, _, rest = text.partition(":")
    name, entries = name.strip().lower().replace("-", "_"), catalogue()
    if name not in entries:
        raise InvalidInput(f"unknown family {name!r}{suggestion(name, list(entries)) or '; see derive list'}")
    entry = getattr(entries[name], name)
    parameters, given = list(inspect.signature(entry).parameters), {}
    for position, word in enumerate(re.split("[,:]", rest) if rest else []):
        key, _, value = (part.strip() for part in word.rpartition("="))
        key = key or (parameters[position] if position < len(parameters) else "")
        if key not in parameters or key in given:
            raise InvalidInput(f"{name} takes {', '.join(parameters) or 'no arguments'}")
        given[key] = int(value) if re.fullmatch(r"-?[0-9]{1,18}", value) else value
    return entry(**given)


def prior(arguments: Namespace, default: Any = None) -> Any:
    if arguments.prior_coords is None:
        return default if arguments.prior is None else arguments.prior
    if arguments.prior is None:
        raise InvalidInput("--prior-coords needs a density in --prior")
    return derive.Prior(arguments.prior, coords=coordinates(arguments.prior_coords))


def estimators(chosen: derive.Family, arguments: Namespace) -> list[derive.Estimator]:
    """By default paired as in Theorem 2: Bayes with Jeffreys' prior, MDL with the prior uniform in η."""
    builders = {
        "mle": lambda: derive.mle(chosen),
        "bias-corrected": lambda: derive.bias_corrected(chosen, coordinates(arguments.unbiased_in, "theta")),
        "bias-reduced": lambda: derive.bias_reduced(chosen, "mean", coordinates(arguments.unbiased_in, "standard")),
        "median-reduced": lambda: derive.bias_reduced(chosen, "median", coordinates(arguments.unbiased_in, "standard")),
        "posterior-mode": lambda: derive.posterior_mode(
            chosen, prior(arguments, "jeffreys"), coordinates(arguments.mode_in, "standard")
        ),
        "mdl": lambda: derive.mdl(chosen, prior(arguments), arguments.local),
        "projected-bayes": lambda: derive.projected_bayes(chosen, prior(arguments, "jeffreys")),
    }
    return [builders[name]() for name in arguments.estimator or ESTIMATORS]


def definitions(arguments: Namespace) -> dict[str, str] | None:
    return pairs(", ".join(arguments.define), "--define") if arguments.define else None


def symbols(arguments: Namespace) -> dict[str, str] | None:
    return None if arguments.symbols is None else pairs(arguments.symbols, "--symbols")


def style(arguments: Namespace, chosen: Sequence[derive.Estimator], coords: Any) -> Any:
    from derive.api.estimator import style_of

    return style_of(chosen, chosen[0].family.symbols(coords), definitions(arguments), symbols(arguments))


def truth(text: str) -> Any:
    return pairs(text, "--truth") if "=" in text else text.split(",")
