import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import flint
import mpmath
import pytest
import sympy as sp
from digits import assert_digits

import derive
import families


def test_the_packages_load_lazily_and_no_module_hides_a_public_name():
    program = """
import pkgutil, sys, derive, families
assert "sympy" not in sys.modules
for package in (derive, families):
    assert not {module.name for module in pkgutil.iter_modules(package.__path__)} & set(package.__all__)
    assert all(getattr(package, name) is not None for name in package.__all__)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("dps", [5, 200])
def test_the_callers_precision_neither_matters_nor_changes(dps):
    before = flint.ctx.prec, flint.ctx.cap
    with mpmath.workdps(dps):
        estimate = derive.projected_bayes(families.bernoulli()).evaluate(10, 0.3, 40, "quadrature")
        theta = estimate.theta
        with pytest.raises(derive.DoesNotExist):
            derive.mdl(families.normal()).evaluate(3, [1, 3])
        assert (mpmath.mp.dps, flint.ctx.prec, flint.ctx.cap) == (dps, *before)
    assert_digits([*estimate.eta, *theta], [sp.Rational(7, 22), sp.log(sp.Rational(7, 15))], 40)


def test_threads_do_not_disturb_each_other():
    estimator = derive.projected_bayes(families.poisson())
    requests = [10, 90, 25, 60] * 3
    with ThreadPoolExecutor(4) as pool:
        estimates = list(pool.map(lambda digits: estimator.evaluate(3, 2, digits, "quadrature"), requests))
    for estimate, digits in zip(estimates, requests, strict=True):
        assert_digits(estimate.eta, [sp.Rational(13, 6)], digits)


def test_a_refusal_for_too_many_bits_leaves_other_threads_free():
    estimator = derive.bias_corrected(families.poisson())
    with pytest.raises(derive.PrecisionNotReached, match="too large"):
        estimator.evaluate(10, "1e-300")
    other = threading.Thread(target=estimator.evaluate, args=(10, 1), daemon=True)
    other.start()
    other.join(30)
    assert not other.is_alive()


def test_numbers_of_any_type():
    from decimal import Decimal
    from fractions import Fraction

    import numpy as np

    estimator = derive.mle(families.bernoulli())
    for mean in [
        0.3,
        "3/10",
        "3e-1",
        Decimal("0.3"),
        Fraction(3, 10),
        np.float32(0.3),
        np.array([0.3]),
        mpmath.mpf(0.3),
        sp.Float(0.3),
    ]:
        assert_digits(estimator.evaluate(np.int64(10), mean, 30).eta, [sp.Rational(3, 10)], 30)


def test_a_family_survives_pickling():
    family = pickle.loads(pickle.dumps(families.gamma().restrict("shape > 1/2")))
    assert derive.projected_bayes(family).assumptions().condition == (derive.N > 2)


def test_formulas_do_not_load_numpy():
    program = (
        "import sys, derive; derive.projected_bayes(derive.Family('exp(t)', 't')).expansion(); print(*sys.modules)"
    )
    assert "numpy" not in subprocess.check_output([sys.executable, "-c", program], text=True).split()
