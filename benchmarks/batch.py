"""compile() against efax's jitted to_nat, on the gamma and beta MLE.

    python benchmarks/batch.py PYTHON_WITH_EFAX

efax needs Python 3.12 or newer, so it runs under the interpreter given, on the same rows.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

ROWS, REPEATS = 100_000, 7


def measure(function: Callable[[], Any], truth: np.ndarray) -> dict[str, float]:
    """The first call, which compiles, is timed apart."""
    times = []
    for _ in range(REPEATS + 1):
        start = time.perf_counter()
        found = np.asarray(function())
        times.append(time.perf_counter() - start)
    return {"first": times[0], "best": min(times[1:]), "error": float(np.abs(found / truth - 1).max())}


def run_efax(name: str, path: str) -> None:
    import jax

    jax.config.update("jax_enable_x64", True)
    import efax

    @jax.jit
    def solve(means: Any) -> Any:
        if name == "beta":
            return efax.BetaEP(means).to_nat().alpha_minus_one + 1
        natural = efax.GammaEP(means[:, 1], means[:, 0]).to_nat()
        return jax.numpy.stack([natural.shape_minus_one + 1, -natural.negative_rate], axis=1)

    means, truth = np.load(path)
    rows = jax.numpy.asarray(means)
    print(json.dumps(measure(lambda: solve(rows).block_until_ready(), truth)))


def main(interpreter: str) -> None:
    from scipy.special import digamma

    import derive
    import families

    a, b = np.exp(np.random.default_rng(0).uniform(np.log(0.3), np.log(50), (2, ROWS)))
    cases = {
        "gamma": [digamma(a) - np.log(b), a / b],
        "beta": [digamma(a) - digamma(a + b), digamma(b) - digamma(a + b)],
    }
    for name, columns in cases.items():
        means, truth = np.column_stack(columns), np.column_stack([a, b])
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder, "rows.npy"), [means, truth])
            theirs = json.loads(subprocess.check_output([interpreter, __file__, "--efax", name, path]))
        function = derive.mle(getattr(families, name)()).compile()
        ours = measure(lambda: function(10, means), truth)  # noqa: B023
        for label, result in (("derive", ours), ("efax", theirs)):
            print(
                f"{name:6}{label:7}{result['best'] / ROWS * 1e6:7.2f} µs a row   first call {result['first']:5.2f} s"
                f"   largest relative error {result['error']:.1e}"
            )
        print(f"{name:6}derive is {theirs['best'] / ours['best']:.1f} times as fast (goal: 2)")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(__doc__)
    run_efax(*sys.argv[2:]) if sys.argv[1] == "--efax" else main(sys.argv[1])
