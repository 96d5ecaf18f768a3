"""`derive fit gamma` against a script of pandas.read_csv and scipy.stats.gamma.fit, as whole processes.

python benchmarks/fit.py [ROWS ...]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

REPEATS = 3
SCRIPT = """
import sys, pandas, scipy.stats
print(scipy.stats.gamma.fit(pandas.read_csv(sys.argv[1])["mm"], floc=0)[0])
"""


def run(*words: str) -> tuple[float, float, str]:
    """Seconds, peak megabytes and the output."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *words], stdout=subprocess.PIPE, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{words} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024, output


def write(path: Path, rows: int) -> None:
    """With every digit of a double, which is the slowest form to read."""
    generator = np.random.default_rng(0)
    with path.open("w") as stream:
        print("mm", file=stream)
        for start in range(0, rows, 100_000):
            print(*generator.gamma(2.5, 4, min(100_000, rows - start)).tolist(), sep="\n", file=stream)


def main(sizes: list[int]) -> None:
    print("      rows   derive s    MB   scipy s    MB   ratio (goal: 1.5)   digits   shapes differ by")
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, "rain.csv"), rows)
            commands = ("-m", "derive", "fit", "gamma", str(path), "--json"), ("-c", SCRIPT, str(path))
            ours, theirs = map(min, zip(*([run(*words) for words in commands] for _ in range(REPEATS)), strict=True))
        mle = json.loads(ours[2])["estimates"][0]
        print(
            f"{rows:10}{ours[0]:11.2f}{ours[1]:6.0f}{theirs[0]:10.2f}{theirs[1]:6.0f}{ours[0] / theirs[0]:8.2f}"
            f"{mle['digits']:21}{abs(float(mle['standard']['shape']) / float(theirs[2]) - 1):19.1e}"
        )


if __name__ == "__main__":
    main([int(float(word)) for word in sys.argv[1:]] or [10**6, 3 * 10**6, 10**7])
