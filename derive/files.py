"""Paths, and files that are replaced whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from derive.errors import InvalidInput


def read_path(source: Any) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise InvalidInput(f"a path must be text or a Path, not {type(source).__name__}")
    if "\0" in str(source):
        raise InvalidInput("a path cannot hold a null character")
    try:
        os.fsencode(source)
    except UnicodeEncodeError:
        raise InvalidInput(f"the file system cannot encode the name {os.fspath(source)!r}") from None
    return Path(source)


def writable(source: Any) -> Path:
    """Cheap enough to call before the work is done."""
    path = read_path(source)
    if not os.path.isdir(path.parent):
        raise InvalidInput(f"cannot write {path}: there is no such directory")
    if os.path.isdir(path):
        raise InvalidInput(f"cannot write {path}: it is a directory")
    return path


@contextmanager
def replacing(source: Any) -> Iterator[Path]:
    """A draft with the same suffix, which takes the file's place in one step if the block succeeds."""
    path = writable(source)
    target = Path(os.path.realpath(path))  # so that a link stays a link
    draft = target.with_name(f".{os.urandom(8).hex()}.part{path.suffix}")
    try:
        if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
            yield path
            return
        draft.touch()
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_whole(path: Any, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)
