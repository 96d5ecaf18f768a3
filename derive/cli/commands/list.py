"""List the catalogue's families."""

import inspect
from argparse import ArgumentParser, Namespace

from derive.cli import options

EXAMPLE = "derive list"


def configure(parser: ArgumentParser) -> None:
    options.add_json(parser)


def run(arguments: Namespace) -> options.Output:
    from derive.cli.reading import catalogue

    entries = [
        {
            "name": name,
            "arguments": list(inspect.signature(entry).parameters),
            "summary": (entry.__doc__ or "").split("\n")[0],
        }
        for name, module in catalogue().items()
        for entry in [getattr(module, name)]
    ]
    usages = [f"{entry['name']}:{','.join(entry['arguments']).upper()}".rstrip(":") for entry in entries]
    width = max(map(len, usages), default=0)
    lines = [f"{usage:{width}}  {entry['summary']}" for usage, entry in zip(usages, entries, strict=True)]
    return options.Output(lambda: "\n".join(lines), lambda: entries)
