"""Models that are no exponential family: a formula, a large fit and the whole table, each against its goal.

python benchmarks/densities.py
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import scipy.stats

import derive
import families

WEIBULL = ["--density", "k/s*(x/s)^(k - 1)*exp(-(x/s)^k)", "--parameters", "k s", "--support", "x > 0"]
# What each entry that is declared by a density is fitted to.
LAWS = {
    "weibull": scipy.stats.weibull_min(1.7, scale=40),
    "log_logistic": scipy.stats.fisk(3, scale=7),
    "student_t": scipy.stats.t(4, 3, 2),
    "gev": scipy.stats.genextreme(-0.1, 10, 3),
    "frechet": scipy.stats.invweibull(3, scale=5),
    "gumbel": scipy.stats.gumbel_r(10, 3),
    "generalised_pareto": scipy.stats.genpareto(0.3, scale=2),
    "logistic": scipy.stats.logistic(3, 2),
    "cauchy": scipy.stats.cauchy(3, 2),
    "skew_normal": scipy.stats.skewnorm(3, 1, 2),
    "lomax": scipy.stats.lomax(2, scale=5),
    "burr": scipy.stats.burr12(3, 1.5, scale=4),
    "generalised_gamma": scipy.stats.gengamma(2, 1.5, scale=3),
    "gompertz": scipy.stats.gompertz(0.2, scale=2),
    "exponentiated_exponential": scipy.stats.exponweib(2.5, 1, scale=2),
    "birnbaum_saunders": scipy.stats.fatiguelife(0.5, scale=3),
    "rice": scipy.stats.rice(2, scale=1.5),
    "kumaraswamy": scipy.stats.beta(2, 4),
    "negative_binomial": scipy.stats.nbinom(2, 0.3),
    "beta_binomial": scipy.stats.betabinom(10, 2, 3),
    "zero_inflated_poisson": scipy.stats.nbinom(1, 0.3),
    "conway_maxwell_poisson": scipy.stats.poisson(4),
}


def seconds(call, repeats: int = 1) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def command(*words: str) -> subprocess.CompletedProcess:
    return subprocess.run([sys.executable, "-m", "derive", *words], capture_output=True, text=True)


def formula() -> None:
    gamma, weibull = (seconds(partial(command, "formula", *words), 3) for words in (["gamma"], WEIBULL))
    print(
        f"derive formula: gamma {gamma:.2f} s, a typed Weibull {weibull:.2f} s, {weibull / gamma:.2f}x (goal: "
        "at most 3)"
    )


def large_fits(generator: np.random.Generator) -> None:
    print("\n100,000 values    derive s   scipy s   faster (goal: 2)   digits   scipy is off by")
    for name in list(LAWS)[:4]:
        law, estimator = LAWS[name], derive.mle(getattr(families, name)())
        fixed = {"floc": 0} if estimator.family.dimension == 2 else {}
        estimator.fit(law.rvs(2000, random_state=generator))
        data = law.rvs(100_000, random_state=generator)
        ours, theirs = seconds(partial(estimator.fit, data), 3), seconds(partial(law.dist.fit, data, **fixed), 3)
        estimate, fitted = estimator.fit(data), law.dist(*law.dist.fit(data, **fixed))
        gap = abs(fitted.ppf(0.9) / estimate.to_scipy().ppf(0.9) - 1)
        print(f"{name:16}{ours:10.3f}{theirs:10.3f}{theirs / ours:9.1f}{estimate.digits:19}{gap:18.0e}")


def tables(generator: np.random.Generator) -> None:
    print("\nderive fit, 50 values            s   over the gamma's (goal: 10)   rows not computed")
    laws = {name: law for name, law in LAWS.items() if getattr(families, name)().dimension == 2}
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for name, law in {"gamma": scipy.stats.gamma(3), **laws}.items():
            np.savetxt(path := Path(folder, "data.csv"), law.rvs(50, random_state=generator), "%.5g")
            start, text = time.perf_counter(), command("fit", name, str(path)).stdout
            times.append(took := time.perf_counter() - start)
            print(f"{name:28}{took:6.1f}{took / times[0]:12.1f}{text.count('not computed'):30}", flush=True)


if __name__ == "__main__":
    formula()
    large_fits(np.random.default_rng(7))
    tables(np.random.default_rng(8))
