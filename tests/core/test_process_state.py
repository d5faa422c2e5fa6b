"""Fits give BLAS its threads back, predictions never take them, and a fork hangs on no lock."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import dask.array
import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from surrogate import Surrogate, create
from surrogate.runtime import batching
from surrogate.runtime.executor import serial_blas
from surrogate.runtime.forking import fork_safe_lock

X = np.random.default_rng(0).random((3000, 2))
forks = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")


def fit():
    return Surrogate(create("combination", level=2), n_jobs=2).fit(X[:30], np.sin(X[:30]))


def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2, "blas"):
        if threads() != {2}:
            pytest.skip("this BLAS has no threads to limit")
        yield


def succeeds_in_a_fork(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode == 0


def test_prediction_sets_no_limit_and_does_not_depend_on_jobs(monkeypatch):
    model = fit()
    monkeypatch.setattr(batching, "THREAD_SECONDS", 0)
    monkeypatch.delattr(ThreadpoolController, "limit")
    results = []
    for model.n_jobs in (1, 2):
        results.append([model.predict(X), *model.predict_interval(X), model.gradient(X)])
    np.testing.assert_equal(*results)
    lazy = model.predict(dask.array.from_array(X, (1000, 2)))
    np.testing.assert_allclose(lazy.compute(scheduler="threads"), results[0][0])


def test_the_last_of_overlapping_holds_lifts_the_limit():
    first, second = serial_blas(), serial_blas()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert threads() == {1}
    assert threads() == {2}


def test_concurrent_fits_give_the_threads_back():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: fit(), range(8)))
    assert threads() == {2}


@forks
def test_a_child_is_free_of_another_threads_fit():
    meeting = threading.Barrier(2, timeout=120)

    def hold():
        with serial_blas():
            meeting.wait()
            meeting.wait()

    def child():
        fit().predict(X)
        assert threads() == {2}

    with ThreadPoolExecutor(1) as pool:
        pool.submit(hold)
        meeting.wait()
        succeeded = succeeds_in_a_fork(child)
        meeting.wait()
    assert succeeded


@forks
def test_a_fork_waits_for_a_batch():
    begun, ended = threading.Event(), []

    def batch(rows):
        begun.set()
        threading.Event().wait(0.2)
        ended.append(rows)

    threading.Thread(target=batching.in_batches, args=(batch, X[:1], 1)).start()
    begun.wait()
    assert succeeds_in_a_fork(ended.pop)


@forks
def test_a_fork_waits_for_a_lock():
    lock, taken = fork_safe_lock(), threading.Event()

    def hold():
        with lock:
            taken.set()
            threading.Event().wait(0.2)

    threading.Thread(target=hold).start()
    taken.wait()
    assert succeeds_in_a_fork(lock.__enter__)
