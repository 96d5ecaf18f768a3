"""Pickling, and sweeps through executors."""

import multiprocessing
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext

import mpmath
import pytest

import derive
import families
from derive.precision import current_bits, working_bits


def copied(value):
    return pickle.loads(pickle.dumps(value))


def test_families_estimators_and_results_pickle():
    bayes = copied(derive.projected_bayes(copied(families.normal())))
    estimate = copied(bayes.fit([1, 2, 3, 6, None]))
    assert (estimate.standard, estimate.missing) == ({"mean": 3, "variance": 8.75}, 1)  # 3.5·5/2
    assert estimate.to_scipy().var() == pytest.approx(8.75)
    assert float(estimate.standard_errors["mean"]) == pytest.approx((8.75 / 4) ** 0.5, rel=1e-5)
    assert copied(bayes.formula()) == bayes.formula()
    assert copied(bayes.expansion(1, "standard")).compile()(10, [1, 3]).tolist() == pytest.approx([1, 2.6])
    assert copied(bayes.compile())(10, [1, 3]).tolist() == pytest.approx([1, 2.75])
    assert float(copied(bayes.posterior(10, [1, 3])).expectation("mean")) == pytest.approx(1)


def check_sweeps(executor):
    bayes = derive.projected_bayes(families.bernoulli(), "exp(-t^2/2)")
    first, outside, middle = bayes.sweep(10, ["3/10", 2, "1/2"], digits=40, executor=executor)
    with mpmath.workdps(50):

        def integral(successes, trials):
            return mpmath.quad(
                lambda t: mpmath.exp(successes * t - t * t / 2) / (1 + mpmath.exp(t)) ** trials, range(-20, 21, 2)
            )

        assert abs(first.standard["p"] - integral(4, 11) / integral(3, 10)) < 1e-40
        assert abs(middle.standard["p"] - 0.5) < 1e-40
    assert isinstance(outside, derive.InvalidInput)
    mle = derive.mle(families.bernoulli())
    assert mle.compile()(4, [0, 0.25, 1], executor).ravel().tolist() == [0, 0.25, 1]
    risks = derive.compare(mle, 0.3, [5, 10], executor=executor)
    assert [risk.mse["p"] for risk in risks] == pytest.approx([0.042, 0.021])


def test_process_pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        check_sweeps(executor)


def test_thread_pool():
    with ThreadPoolExecutor(2) as executor:
        check_sweeps(executor)


def test_dask_on_a_local_cluster():
    distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        check_sweeps(client.get_executor())


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system does not fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_pool_forks_while_another_thread_computes():
    estimator, begun, done = derive.mle(families.poisson()), threading.Event(), threading.Event()

    def compute():
        with working_bits(500), getattr(type(estimator.family).likelihood, "lock", nullcontext()):
            begun.set()
            done.wait()

    threading.Thread(target=compute).start()
    begun.wait()
    try:
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(estimator.evaluate, (3, 2)).get(60).eta == (2,)
            assert pool.apply(current_bits) == 53
    finally:
        done.set()
