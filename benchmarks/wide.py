"""Every feature on every family, through Python and the command line, cold and warm, at two sizes.

    python benchmarks/wide.py [--features fit smml] [--families gamma beta] [--budget SECONDS] [--baselines PATH]

Each job is a process forked once derive is imported, so its times leave out the start-up, which is measured apart.
Jobs run in a seeded random order: a run that its budget cuts short is a fair sample.
"""

import argparse
import contextlib
import gc
import importlib
import io
import itertools
import json
import os
import pkgutil
import random
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Before NumPy loads: idle BLAS threads spin, which counts as processor time.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from densities import LAWS

import derive
import families
from derive import limits
from derive.cli.main import main as command

# family: a value of θ, and the kind of observation. One that is not listed has θ = −1.5 and positive observations.
POINTS = {
    "bernoulli": ([-0.5], "bit"),
    "binomial:7": ([-0.5], "count"),
    "categorical:3": ([-0.5, 0.3], "three"),
    "multinomial:3,5": ([-0.5, 0.3], "split"),
    **dict.fromkeys(["poisson", "zero_truncated_poisson"], ([0.7], "count")),
    **dict.fromkeys(["geometric", "negative_binomial:3", "logarithmic"], ([-0.7], "count")),
    "negative_multinomial:2,3": ([-1.5, -2], "count"),
    "zeta": ([4.5], "count"),
    **dict.fromkeys(
        "gamma_known_shape:3 weibull:2 pareto:1 laplace:1 normal_known_mean:1".split(), ([-1.5], "positive")
    ),
    **dict.fromkeys(["chi_square", "chi", "continuous_bernoulli"], ([1.5], "unit")),
    **dict.fromkeys(["hyperbolic_secant", "normal_known_variance:2"], ([0.4], "positive")),
    **dict.fromkeys(["normal", "lognormal", "logit_normal"], ([0.5, -0.4], "unit")),
    **dict.fromkeys(["gamma", "inverse_gamma", "nakagami"], ([2.5, -1.5], "positive")),
    **dict.fromkeys(["beta", "beta_prime"], ([2.5, 1.5], "unit")),
    "inverse_gaussian": ([-0.7, -1.5], "positive"),
    "von_mises": ([-0.7, 1.5], "positive"),
    "dirichlet:3": ([2.5, 1.5, 2], "simplex"),
    "normal_location:2": ([0.5, -0.3], "positive"),
    "multivariate_normal:2": ([0.5, -0.3, -0.6, 0.2, -0.4], "positive"),
    "diagonal_normal:2": ([0.5, -0.3, -0.6, -0.4], "positive"),
    "isotropic_normal:2": ([0.5, -0.3, -0.6], "positive"),
    "von_mises_fisher:3": ([0.5, -1.3, 0.8], "sphere"),
    "normal_gamma": ([4.5, -2, 0.5, -0.6], "positive"),
    **dict.fromkeys(["wishart:2,7", "inverse_wishart:2,7"], ([-2, 0.5, -1.5], "matrix")),
    # Sizes and families that nobody tuned for.
    "binomial:700": ([-0.5], "count"),
    "categorical:30": ([k / 32 for k in range(29)], "thirty"),
    "dirichlet:15": ([2 + k / 8 for k in range(15)], "simplex"),
    "diagonal_normal:10": ([0.5] * 10 + [-0.4] * 10, "positive"),
    "multivariate_normal:4": ([0.5, -0.3, 0.2, 0.1, -0.6, 0.1, 0.1, 0.1, -0.5, 0.1, 0.1, -0.7, 0.1, -0.4], "positive"),
    "negative_multinomial:8,3": ([-3 - k / 8 for k in range(8)], "count"),
    "von_mises_fisher:6": ([0.5, -1.3, 0.8, 0.2, 1, -0.4], "sphere"),
    "catalan": ([-1.5], "count"),
    "two_rates": ([-1.5], "positive"),
    "trinomial_pair": ([0.5, -0.3], "three"),
    "conway_maxwell": ([0.7, 1.5], "count"),
}
DECLARED = {
    "catalan": {"psi": "log(1 - sqrt(1 - 4*exp(t)))", "theta": "t", "domain": "t < -log(4)"},
    "two_rates": {"psi": "-log(-t) - 2*log(1 - t)", "theta": "t", "domain": "t < 0"},
    "trinomial_pair": {"psi": "log(1 + 2*exp(a + b) + exp(2*a + 4*b))", "theta": "a b"},
    "conway_maxwell": {"psi": "log(Sum(exp(a*k)/factorial(k)^nu, (k, 0, oo)))", "theta": "a nu"},
}
LISTED = {*(key.split(":")[0] for key in POINTS), *LAWS}  # the last have densities.py
NAMES = [*POINTS, *(name for name in families.__all__ if name not in LISTED)]
ESTIMATORS = ["mle", "bias-corrected", "mdl", "projected-bayes"]
UNSIZED = ["declare", "geometry", "formula", "assumptions", "code", "quantity", "report"]
FEATURES = [*UNSIZED, "expansion", *ESTIMATORS, "fit", "compile", "compare", "smml"]


@dataclass(frozen=True)
class Job:
    feature: str
    family: str
    interface: str
    scale: int

    def __str__(self) -> str:
        return f"{self.feature:16}{self.family:26}{self.interface:7}{self.scale:3}x"


def declare(name: str) -> derive.Family:
    if name in DECLARED:
        return derive.Family(**DECLARED[name])
    entry, _, arguments = name.partition(":")
    return getattr(families, entry)(*(int(word) for word in arguments.split(",") if word))


def inputs(name: str) -> dict[str, Any]:
    """Found in a process of their own, so that no job starts with the family in a cache."""
    family = declare(name)
    point = dict(zip(family.theta, POINTS.get(name, ([-1.5],))[0], strict=True))
    observation = family.model.observation
    return {
        "mean": [f"{float(eta.subs(point)):.6g}" for eta in family.eta],
        "truth": {str(symbol): value for symbol, value in point.items()},
        "columns": len(observation.x) if observation else family.dimension,
    }


def observations(name: str, rows: int, columns: int) -> np.ndarray:
    generator, shape = np.random.default_rng(0), (rows, columns)
    unit = generator.uniform(0.05, 0.95, shape)
    return {
        "bit": lambda: generator.integers(0, 2, shape),
        "three": lambda: generator.integers(0, 3, shape),
        "thirty": lambda: generator.integers(0, 30, shape),
        "count": lambda: 1 + generator.binomial(5, 0.3, shape),
        "split": lambda: generator.multinomial(5, [0.2, 0.3, 0.5], rows),
        "unit": lambda: unit,
        "positive": lambda: 1 + 2 * unit,
        "simplex": lambda: unit / unit.sum(axis=1, keepdims=True),
        "sphere": lambda: (unit - 0.3) / np.linalg.norm(unit - 0.3, axis=1, keepdims=True),
        "matrix": lambda: unit + np.array([1, 0, 1]),
    }[POINTS.get(name, (None, "positive"))[1]]()


def python_call(job: Job, given: dict[str, Any]) -> Callable[[], Any]:
    """The warm call keeps the family and the estimator, and meets a new n."""
    scale, kept, sizes = job.scale, {}, itertools.count(20 * job.scale)
    data = observations(job.family, 1000 * scale, given["columns"])
    means = np.array(given["mean"], float) * np.random.default_rng(0).uniform(0.999, 1, (100 * scale, 1))

    def call() -> Any:
        if not kept or job.feature == "declare":
            kept["family"] = declare(job.family)
        family = kept["family"]
        if job.feature == "declare":
            return family
        if job.feature == "geometry":
            return family.eta, family.g, family.jeffreys
        if job.feature == "smml":
            return derive.smml(family.restrict(box(given)), "jeffreys", n=5, regions=3 * scale)
        if job.feature == "quantity":
            return derive.posterior_mean(family, of=quantity(given)).bias()
        if "estimator" not in kept:
            kept["estimator"] = getattr(derive, estimator_of(job).replace("-", "_"))(family)
        estimator = kept["estimator"]
        if job.feature in ESTIMATORS:
            return estimator.evaluate(next(sizes), given["mean"], 8 * scale)
        if job.feature == "compile" and "function" not in kept:
            kept["function"] = estimator.compile()
        return {
            "formula": estimator.formula,
            "assumptions": estimator.assumptions,
            "code": lambda: estimator.code("c"),
            "report": lambda: str(estimator.derivation()),
            "expansion": lambda: estimator.expansion(min(scale, limits.ORDER)),
            "fit": lambda: estimator.fit(data),
            "compile": lambda: kept["function"](next(sizes), means),
            "compare": lambda: derive.compare(estimator, given["truth"], 10 * scale, conditional=True),
        }[job.feature]()

    return call


def estimator_of(job: Job) -> str:
    """Maximum likelihood where a call solves for many means, since it exists for every family."""
    if job.feature in ESTIMATORS:
        return job.feature
    return "mle" if job.feature in ("fit", "compile", "compare") else "projected-bayes"


def quantity(given: dict[str, Any]) -> str:
    return f"{next(iter(given['truth']))}^2"


def box(given: dict[str, Any]) -> str:
    """A bounded Θ, on which Jeffreys' prior is proper and the statistic has a mean."""
    return ", ".join(f"{value - 0.25:g} < {name} < {value + 0.25:g}" for name, value in given["truth"].items())


def command_call(job: Job, given: dict[str, Any], folder: Path) -> Callable[[], Any]:
    scale, table, chosen = job.scale, folder / "data.csv", f"--estimator={estimator_of(job)}"
    if job.feature == "fit":
        np.savetxt(table, observations(job.family, 1000 * scale, given["columns"]), "%.17g", ",")
    exact = ["exact", chosen, f"--n={20 * scale}", f"--mean={','.join(given['mean'])}", f"--digits={8 * scale}"]
    truth = ",".join(f"{name}={value}" for name, value in given["truth"].items())
    verb, *options = {
        "geometry": ["show"],
        "formula": ["formula", chosen],
        "code": ["formula", chosen, "--format=c"],
        "quantity": ["quantity", f"--of={quantity(given)}"],
        "report": ["report", chosen, "-o", str(folder / "report.tex")],
        "expansion": ["formula", chosen, f"--order={min(scale, limits.ORDER)}"],
        "fit": ["fit", str(table), chosen],
        "compare": ["compare", chosen, f"--n={10 * scale}", "--conditional", f"--truth={truth}"],
        "smml": ["smml", f"--restrict={box(given)}", "--prior=jeffreys", "--n=5", f"--regions={3 * scale}"],
    }.get(job.feature, exact)
    family = [f"--{key}={value}" for key, value in DECLARED.get(job.family, {}).items()] or [job.family]

    def call() -> None:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
            status = command([verb, *family, *options])
        if status:
            raise (derive.InvalidInput if status == 2 else derive.DeriveError)(errors.getvalue().strip())

    return call


def forked(work: Callable[[Callable[..., None]], None]) -> dict[str, Any]:
    """What the child reported before it ended, with its peak memory and any signal that ended it."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
            work(lambda **found: os.write(writer, json.dumps(found).encode() + b"\n"))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as stream:
        found = {key: value for line in stream for key, value in json.loads(line).items()}
    _, status, usage = os.wait4(pid, 0)
    return found | {"megabytes": usage.ru_maxrss / 1024, "signal": os.WTERMSIG(status)}


def measure(job: Job, given: dict[str, Any], limit: float, folder: Path) -> dict[str, Any]:
    def attempt(call: Callable[[], Any]) -> tuple[float, str, str]:
        # The signal's default action ends the child even inside a C library.
        signal.setitimer(signal.ITIMER_PROF, limit)
        start, outcome, message = time.thread_time(), "ok", ""  # with a timer set, process_time moves in ticks
        try:
            call()
        except Exception as error:
            kind = "refused" if isinstance(error, derive.DeriveError) else "crashed"
            outcome, message = f"{kind}: {type(error).__name__}", str(error)[:200]
        return time.thread_time() - start, outcome, message

    def work(report: Callable[..., None]) -> None:
        warnings.simplefilter("ignore")
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        call = python_call(job, given) if job.interface == "python" else command_call(job, given, folder)
        cold, outcome, message = attempt(call)
        report(cold=cold, outcome=outcome, message=message)
        if outcome == "ok" and (again := attempt(call))[1] == "ok":
            report(warm=again[0])

    found = forked(work)
    outcome = "timed out" if found["signal"] == signal.SIGPROF else f"crashed: signal {found['signal']}"
    return {"cold": limit, "warm": None, "outcome": outcome, "message": ""} | found


def start_up(cache: str) -> None:
    """With bytecode cached, as in an installed package; the first of the runs writes it."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}

    def once(*words: str) -> float:
        process = subprocess.Popen([sys.executable, *words], stdout=subprocess.DEVNULL, env=environment)
        usage = os.wait4(process.pid, 0)[2]
        return usage.ru_utime + usage.ru_stime

    def best(*words: str) -> float:
        return min(once(*words) for _ in range(6))

    bare = best("-c", "import sympy")
    print(f"import sympy        {bare:5.2f} s")
    for words in (["--help"], ["list"], ["show", "normal"]):
        took = best("-m", "derive", *words)
        trace = subprocess.run([sys.executable, "-X", "importtime", "-m", "derive", *words], capture_output=True)
        loads = "loads" if b" sympy" in trace.stderr else "does not load"
        print(f"derive {' '.join(words):13}{took:5.2f} s  {took / bare:4.2f}x  {loads} sympy", flush=True)


def summarise(results: dict[Job, dict[str, Any]], worst: int) -> None:
    print(f"\n{'Slowest':53}   cold s  warm s    MB  outcome")
    order = sorted(results, key=lambda job: (not results[job]["outcome"].startswith("crashed"), -results[job]["cold"]))
    for job in order[:worst]:
        row = results[job]
        warm = "" if row["warm"] is None else f"{row['warm']:.3f}"
        print(f"{job}{row['cold']:9.3f}{warm:>8}{row['megabytes']:6.0f}  {row['outcome']}  {row['message'][:60]}")
    print("\n| Feature | Interface | Size | Jobs | Refused | Timed out | Crashed | Cold | Warm | Peak |")
    for key in itertools.product(FEATURES, ("python", "cli"), (1, 10)):
        if rows := [row for job, row in results.items() if (job.feature, job.interface, job.scale) == key]:
            count = Counter(row["outcome"].split(":")[0] for row in rows)
            times = [[row[when] for row in rows if row["warm"] is not None] for when in ("cold", "warm")]
            medians = [f"{statistics.median(column) * 1e3:.1f} ms" if column else "" for column in times]
            cells = [*key[:2], f"{key[2]}x", len(rows), count["refused"], count["timed out"], count["crashed"]]
            print(f"| {cells[0]}", *cells[1:], *medians, f"{max(row['megabytes'] for row in rows):.0f} MB |", sep=" | ")


def against_baselines(path: str, efax: str | None) -> None:
    scripts = [["quadrature.py", path, "--quick"], ["symbolic.py", path], ["smml.py"], ["fit.py", "1e6"]]
    for script, *words in scripts + ([["batch.py", efax]] if efax else []):
        print(f"\n{script}", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(script), *words], check=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=FEATURES, metavar="FEATURE")
    parser.add_argument("--families", nargs="+", choices=NAMES, default=NAMES, metavar="FAMILY")
    parser.add_argument("--interfaces", nargs="+", choices=["python", "cli"], default=["python", "cli"])
    parser.add_argument("--scales", nargs="+", type=int, choices=[1, 10], default=[1, 10])
    parser.add_argument("--limit", type=float, default=5, help="processor seconds for one call")
    parser.add_argument("--budget", type=float, default=float("inf"), help="start no job after this many seconds")
    parser.add_argument("--worst", type=int, default=40, help="how many of the slowest jobs to list")
    parser.add_argument("--log", default=os.devnull, help="a file for every result, as lines of JSON")
    parser.add_argument("--baselines", help="the path of baselines.py; also runs the scripts that have a baseline")
    parser.add_argument("--efax", help="with --baselines, a Python that has efax")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        start_up(cache)
    for module in pkgutil.walk_packages(derive.__path__, "derive."):
        with contextlib.suppress(ImportError, derive.DeriveError):  # an optional dependency
            importlib.import_module(module.name)
    jobs = [
        job
        for job in itertools.starmap(
            Job, itertools.product(arguments.features, arguments.families, arguments.interfaces, arguments.scales)
        )
        if (job.scale == 1 or job.feature not in UNSIZED)
        # `derive show` covers the first two, and no command compiles.
        and (job.interface == "python" or job.feature not in ("declare", "assumptions", "compile"))
    ]
    random.Random(0).shuffle(jobs)
    gc.freeze()  # or each child copies the pages that its first collection walks
    given: dict[str, dict[str, Any]] = {}
    results, end = {}, time.monotonic() + arguments.budget
    with tempfile.TemporaryDirectory() as folder, open(arguments.log, "w") as log:
        for job in itertools.takewhile(lambda _: time.monotonic() < end, jobs):
            if job.family not in given:
                given[job.family] = forked(lambda report, name=job.family: report(**inputs(name)))
                if "mean" not in given[job.family]:
                    sys.exit(f"POINTS has no usable value of θ for {job.family}")
            results[job] = measure(job, given[job.family], arguments.limit, Path(folder))
            print(json.dumps(vars(job) | results[job]), file=log, flush=True)
    print(f"\n{len(results)} of {len(jobs)} jobs, with a limit of {arguments.limit:g} s for each call")
    summarise(results, arguments.worst)
    if arguments.baselines:
        against_baselines(arguments.baselines, arguments.efax)


if __name__ == "__main__":
    main()
