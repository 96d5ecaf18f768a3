"""A progress bar that appears only on a terminal, and only once the work has proved long."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DELAY_SECONDS = 2.0


@contextmanager
def progress(label: str, unit: str) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances the bar."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda steps: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, unit=f" {unit}", unit_scale=True, delay=DELAY_SECONDS, leave=False) as bar:
        yield bar.update
