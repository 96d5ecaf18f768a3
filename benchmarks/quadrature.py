"""Exact projected Bayes values against hand-tuned mpmath, and against Arb's own integrator.

python benchmarks/quadrature.py PATH/TO/baselines.py [--quick] [--scaling]
"""

import argparse
import importlib.util
import statistics
import time

import flint
import mpmath
import sympy as sp

import derive
import families

BETA = "loggamma(a) + loggamma(b) - loggamma(a + b)"
# The baselines' case: psi, theta, prior, n, mean, digits
CASES = {
    "bernoulli-logit-normal-n10": ("log(1 + exp(t))", "t", "exp(-t^2/2)", 10, ["3/10"], 50),
    "bernoulli-logit-normal-n1000": ("log(1 + exp(t))", "t", "exp(-t^2/2)", 1000, ["3/10"], 50),
    "von-mises-concentration": ("log(besseli(0, t))", "t", "jeffreys", 30, ["3/5"], 50),
    "beta-n20": (BETA, "a b", "jeffreys", 20, ["-1", "-3/5"], 15),
}


def seconds(job):
    start = time.process_time()
    result = job()
    return time.process_time() - start, result


def unseen(estimator, n, mean, digits, repeats):
    """The median time over means that the estimator has not met."""
    means = [[sp.Rational(x) - sp.Rational(k + 1, 997) for x in mean] for k in range(repeats)]
    return statistics.median(seconds(lambda m=m: estimator.evaluate(n, m, digits, "quadrature"))[0] for m in means)


def logit_normal(t, analytic):
    odds = t.exp()
    return (1 + odds).log(analytic=analytic), (-t * t / 2).exp(), odds / (1 + odds)


# With the range cut by hand, as in the baselines. On the von Mises case it takes over a minute.
ARB = {
    "bernoulli-logit-normal-n10": (logit_normal, -18, -0.6, 16),
    "bernoulli-logit-normal-n1000": (logit_normal, -2.2, -0.84, 0.3),
}


def by_arb(name):
    (parts, low, peak, high), (_, _, _, n, (mean,), digits) = ARB[name], CASES[name]
    with flint.ctx.workdps(digits + 5):
        x = flint.arb(flint.fmpq(mean))
        height = peak * x - parts(flint.acb(peak), False)[0]

        def integrand(t, analytic, power):
            psi, prior, eta = parts(t, analytic)
            return (n * (t * x - psi - height)).exp() * prior * eta**power

        mass, moment = (flint.acb.integral(lambda t, a, k=k: integrand(t, a, k), low, high) for k in (0, 1))
        return (moment / mass).real.str(digits + 2, radius=False)


def against(baselines, quick):
    print("| Case | Digits | mpmath | Arb | derive, first call | derive, new mean | Over mpmath | Over Arb |")
    for name, (psi, theta, prior, n, mean, digits) in CASES.items():
        if quick and len(mean) > 1:
            continue
        repeats = 5 if len(mean) == 1 else 1
        theirs, expected = min(seconds(baselines.QUADRATURE[name]()) for _ in range(repeats))

        def first_call(psi=psi, theta=theta, prior=prior, arguments=(n, mean, digits, "quadrature")):
            estimator = derive.projected_bayes(derive.Family(psi, theta), prior)
            return estimator, estimator.evaluate(*arguments)

        cold, (estimator, estimate) = seconds(first_call)
        ours = unseen(estimator, n, mean, digits, 4 * repeats + 1)
        arb, value = (
            min(seconds(lambda name=name: by_arb(name)) for _ in range(repeats)) if name in ARB else (None, None)
        )
        with mpmath.workdps(digits + 10):
            pairs = [
                *zip(estimate.eta, expected, strict=True),
                *([(estimate.eta[0], mpmath.mpf(value))] if value else []),
            ]
            assert all(abs(a / b - 1) < 10.0 ** (2 - digits) for a, b in pairs), pairs
        arb_time, arb_ratio = (f"{arb * 1e3:.1f} ms", f"{arb / ours:.1f}x") if arb else ("", "")
        times = f"{theirs * 1e3:.0f} ms | {arb_time} | {cold * 1e3:.0f} ms | {ours * 1e3:.1f} ms"
        print(f"| {name} | {digits} | {times} | {theirs / ours:.0f}x | {arb_ratio} |", flush=True)


def scaling():
    def row(label, values, measure):
        print(f"{label}: " + ", ".join(f"{value}: {measure(value):.3g} s" for value in values), flush=True)

    def warm(estimator, n, mean, digits):
        estimator.evaluate(n, mean, 3, "quadrature")
        return unseen(estimator, n, mean, digits, 1)

    line = derive.projected_bayes(families.bernoulli(), "exp(-t^2/2)")
    plane, space = (derive.projected_bayes(families.dirichlet(k)) for k in (2, 3))
    row("digits, one dimension", [15, 50, 200, 1000], lambda digits: warm(line, 10, ["3/10"], digits))
    row("digits, two dimensions", [15, 30, 50], lambda digits: warm(plane, 20, [-1, "-3/5"], digits))
    row("digits, three dimensions", [8, 12, 20], lambda digits: warm(space, 39, ["-9/5", "-4/5", "-3/2"], digits))
    row("N, one dimension, 50 digits", [1, 10**3, 10**6, 10**12], lambda n: warm(line, n, ["3/10"], 50))
    row("N, two dimensions, 15 digits", [2, 10**3, 10**6, 10**12], lambda n: warm(plane, n, [-1, "-3/5"], 15))
    for k in range(2, 7):
        estimator, mean = derive.projected_bayes(families.dirichlet(k)), [-mpmath.log(k) - 0.2] * k
        took, estimate = seconds(lambda e=estimator, m=mean: e.evaluate(40, m))
        print(f"Dirichlet({k}), first call with digits=None: {estimate.digits} digits in {took:.2f} s", flush=True)


def load(path):
    specification = importlib.util.spec_from_file_location("baselines", path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baselines")
    parser.add_argument("--quick", action="store_true", help="leave out the baseline that takes a minute")
    parser.add_argument("--scaling", action="store_true", help="also time against digits, N and dimension")
    arguments = parser.parse_args()
    against(load(arguments.baselines), arguments.quick)
    if arguments.scaling:
        scaling()
