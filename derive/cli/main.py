"""The `derive` command. It imports the engine only once a command needs it."""

import argparse
import gc
import io
import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, NoReturn, TextIO

from derive.cli import commands, options
from derive.errors import DeriveError, InvalidInput, on_command_line, suggestion
from derive.limits import python_limits

# Each is a module of derive.cli.commands, with a docstring, EXAMPLE, configure(parser) and run(arguments).
COMMANDS = [module.name for module in iter_modules(commands.__path__)]


class _CommandParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InvalidInput(f"{message}; see {self.prog} --help")

    def print_help(self, file: Any = None) -> None:
        _show(self.format_help().rstrip())


def _parser() -> argparse.ArgumentParser:
    parser = _CommandParser(
        prog="derive",
        description="Formulas, exact values and LaTeX for the estimators of an exponential family.",
        epilog="example: derive formula normal",
    )
    choices = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"derive.cli.commands.{name}")
        summary = (module.__doc__ or "").strip()
        command = choices.add_parser(
            name, help=summary, description=summary, epilog=f"example: {module.EXAMPLE}", allow_abbrev=False
        )
        module.configure(command)
        command.set_defaults(run=module.run)
    return parser


def main(words: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if words is None else words)
    try:
        parser = _parser()
        if words and not words[0].startswith("-") and words[0] not in COMMANDS:
            raise InvalidInput(f"unknown command {words[0]!r}{suggestion(words[0], COMMANDS) or '; see derive --help'}")
        arguments = parser.parse_args(options.attach_values(words))
        if arguments.command is None:
            parser.print_help()
            return 0
        with python_limits(), on_command_line():
            result = arguments.run(arguments)
            _show(json.dumps(result.data(), indent=2) if getattr(arguments, "json", False) else result.text())
        return result.status
    except DeriveError as error:
        return _fail(str(error), 2 if isinstance(error, InvalidInput) else 1)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except BrokenPipeError:
        return 0
    except OSError as error:  # such as a full disk under the temporary files of a PDF
        return _fail(str(error), 1)


def program() -> NoReturn:
    """`main` in a process of its own. Most objects last until it ends, so looking for garbage rarely pays."""
    gc.set_threshold(1_000_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a pipe on Windows would take a code page with no Greek
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    status = main()
    gc.freeze()
    sys.exit(status)


def _write(text: str, stream: TextIO) -> None:
    try:
        print(text, file=stream, flush=True)
    except OSError:  # Python would try again as it exits, and fail aloud
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def _show(text: str) -> None:
    if sys.stdout is None:
        raise DeriveError("cannot write to standard output: it is closed")
    try:
        _write(text, sys.stdout)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DeriveError(f"cannot write to standard output: {error.strerror}") from None


def _fail(reason: str, status: int) -> int:
    if sys.stderr is not None:
        with suppress(OSError):
            _write(f"derive: {' '.join(reason.split())}", sys.stderr)
    return status
