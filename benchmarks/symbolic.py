"""Jeffreys' prior and the 1/N term from a bare psi, each in a fresh process, against plain sympy.

python benchmarks/symbolic.py PATH/TO/baselines.py
"""

import subprocess
import sys

import families

# Both clocks start once sympy is imported. Importing derive counts against derive.
PROGRAM = """
import runpy, sys, time
import sympy
if sys.argv[1] == "baseline":
    module = runpy.run_path(sys.argv[2])
    start = time.process_time()
    module["plain_sympy"](module["CATEGORICAL_4"], [module[name] for name in "abc"])
else:
    start = time.process_time()
    import derive
    family = derive.Family(sys.argv[2], sys.argv[3])
    family.jeffreys, derive.projected_bayes(family, "jeffreys").expansion().terms[1]
print(time.process_time() - start, time.process_time())
"""


def fresh(*arguments):
    """The best of three: seconds for the work, and for the whole process."""
    command = [sys.executable, "-c", PROGRAM, *arguments]
    return min(tuple(map(float, subprocess.check_output(command).split())) for _ in range(3))


if __name__ == "__main__":
    theirs, their_process = fresh("baseline", sys.argv[1])
    print("| Family | Parameters | Time | Ratio | Whole process | Ratio |")
    print(f"| categorical(4), plain sympy | 3 | {theirs:.2f} s | | {their_process:.2f} s | |")
    for name, *size in [
        ("categorical", 4),
        ("categorical", 12),
        ("dirichlet", 12),
        ("von_mises",),
        ("multivariate_normal", 3),
    ]:
        family = getattr(families, name)(*size)
        ours, process = fresh("derive", str(family.psi), " ".join(map(str, family.theta)))
        label = f"{name}({', '.join(map(str, size))})"
        work, whole = f"{ours:.2f} s | {theirs / ours:.1f}x", f"{process:.2f} s | {their_process / process:.1f}x"
        print(f"| {label} | {family.dimension} | {work} | {whole} |")
