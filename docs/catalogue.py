"""Writes catalogue.md from the entries themselves."""

import inspect
from pathlib import Path

import families

HEAD = """# The catalogue

Each entry is a function of `families` that returns a `Family`. On the command line, write
`binomial:12` for `binomial(12)`. A constant given as a name, such as `"m"`, stays symbolic and is taken
to be positive: formulas work, and numbers need a value. An entry with no statistic is a [general model](any-model.md).

| Entry | Density | Standard parameters | Statistic |
| --- | --- | --- | --- |
"""


def page():
    rows = []
    for name in families.__all__:
        entry = getattr(families, name)
        arguments = ", ".join(f"{p.name}={p.default!r}" for p in inspect.signature(entry).parameters.values())
        family = entry()
        statistic = ", ".join(map(str, family.model.observation.statistic))
        statistic = "indicators" if "Piecewise" in statistic else f"`{statistic}`"
        statistic = "none" if family.model.form else statistic
        rows.append(f"| `{name}({arguments})` | {entry.__doc__} | {', '.join(family.standard)} | {statistic} |\n")
    return HEAD + "".join(rows)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
