"""Newton's method against the paper's iteration on Figure 1's problem, and the residuals of larger books.

    python benchmarks/smml.py [--every]

All three solvers use the same cell integrals, and the two single runs the same start. --every checks each number
of regions from 1 to 127. The exit status is 1 if a goal is missed.
"""

import sys
import time
from typing import Any

import derive
import families

FAMILY, PRIOR = families.normal_location(2), "exp(-(mean_1^2 + mean_2^2)/8)"


def timed(repeats: int = 1, **options: Any) -> tuple[derive.CodeBook, float]:
    """The whole public call, and its least processor time."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        book = derive.smml(FAMILY, PRIOR, **options)
        times.append(time.process_time() - start)
    return book, min(times)


def main() -> int:
    timed(regions=2)  # imports
    slow, baseline = timed(regions=19, method="fixed-point", tolerance=1e-10)
    print(f"fixed-point  {baseline:7.3f} s          length {slow.length:.13f}  {slow.optimality}, {slow.steps} steps")
    met = True
    for name, goal, options in (("default", 50, {}), ("one start", 500, {"starts": 1})):
        book, seconds = timed(5, regions=19, **options)
        print(f"{name:12} {seconds:7.3f} s {baseline / seconds:6.0f}x  length {book.length:.13f}  goal {goal}x")
        met &= baseline / seconds >= goal
    print("\nregions  kept  seconds  largest residual  lightest cell  verdict")
    for regions in range(1, 128) if "--every" in sys.argv else (7, 19, 37, 61, 91, 127):
        book, seconds = timed(regions=regions)
        worst = book.residuals.max()
        print(
            f"{regions:7} {book.regions:5} {seconds:8.2f} {worst:17.1e} {book.q.min():14.1e}  {book.optimality}",
            flush=True,
        )
        met &= book.regions == regions and worst <= 1e-10
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
