import threading
import time

import attrs
import numpy as np
import pytest

from surrogate import Context, Fit, Model, Refiner, Samples, Surrogate
from surrogate.runtime.executor import Executor, count_jobs


@attrs.frozen(eq=False)
class Level(Model):
    value: np.ndarray

    def predict(self, x):
        return np.tile(self.value, (len(x), 1))


@attrs.frozen
class Countdown(Refiner):
    steps: int = 3
    fails: bool = False

    def start(self, samples, context):
        return self.steps

    def step(self, state, samples, context):
        if self.fails:
            raise RuntimeError("step failed")
        return state - 1 if state else None

    def finish(self, state, samples, context):
        return Fit(Level(samples.y.mean(axis=0)), samples.y)


def samples(rows=23):
    rng = np.random.default_rng(0)
    return Samples.of(rng.random((rows, 2)), rng.random((rows, 2)), rng.random(rows) + 0.1)


def test_the_hook_sees_each_step_and_then_the_end(offer):
    seen = []
    offer(watch=seen.append)
    Surrogate(Countdown(2)).fit(samples().x, samples().y)
    expected = [(0, 2, False), (1, 1, False), (2, 0, False), (2, 0, True)]
    assert [(step.number, step.state, step.done) for step in seen] == expected


def test_a_failed_loop_is_reported_as_ended():
    seen = []
    with pytest.raises(RuntimeError, match="step failed"):
        Countdown(fails=True).fit(samples(), Context(observer=seen.append))
    assert [step.done for step in seen] == [False, True]


def test_random_numbers_depend_on_seed_and_path_alone():
    contexts = [Context(), Context(seed=1), Context().child(0), Context().child(0).child(0)]
    assert len({context.rng().random() for context in contexts}) == 4
    assert Context(executor=Executor(2)).child("0").rng().random() == contexts[2].rng().random()


def test_by_folds_predicts_each_fold_from_the_others():
    rows = samples()
    fit = Fit.by_folds(lambda part, _: Level(part.y.mean(axis=0)), rows, Context())
    expected = [
        y - rows.y[rows.folds != k].mean(axis=0) for y, k in zip(rows.y, rows.folds, strict=True)
    ]
    np.testing.assert_allclose(fit.residuals, expected)
    np.testing.assert_allclose(fit.model.value, rows.y.mean(axis=0))


@pytest.mark.parametrize("count", [0, 1, 23, 500])
def test_reduce_visits_each_row_once_and_rounds_alike_on_any_cores(count):
    rows = samples(500).head(count)
    sums = [
        rows.reduce(lambda part: part.weights @ part.y, Context(executor=Executor(jobs)), rows=7)
        for jobs in (1, 3)
    ]
    np.testing.assert_array_equal(*sums)
    np.testing.assert_allclose(sums[0], rows.weights @ rows.y)


def test_nested_maps_keep_order_and_share_the_cores():
    executor, running, counts = Executor(2), set(), []
    pair = threading.Barrier(2, timeout=60)

    def leaf(item):
        running.add(item)
        counts.append(len(running))
        time.sleep(0.002)
        running.remove(item)
        return item

    results = executor.map(lambda i: executor.map(leaf, [(i, j) for j in range(3)]), range(4))
    assert results == [[(i, j) for j in range(3)] for i in range(4)]
    assert max(counts) <= 2
    assert sorted(executor.map(lambda _: pair.wait(), range(2))) == [0, 1]


def test_an_error_in_a_thread_reaches_the_caller_and_frees_its_core():
    executor = Executor(2)
    with pytest.raises(ZeroDivisionError):
        executor.map(lambda item: 1 / item, [1, 0, 2])
    pair = threading.Barrier(2, timeout=60)
    assert sorted(executor.map(lambda _: pair.wait(), range(2))) == [0, 1]


def test_a_core_that_falls_idle_joins_a_nested_map():
    executor, threads, begun = Executor(2), set(), threading.Barrier(2, timeout=60)

    def leaf(_):
        threads.add(threading.get_ident())
        time.sleep(0.01 if len(threads) < 2 else 0)

    def branch(count):
        begun.wait()
        executor.map(leaf, range(count))

    executor.map(branch, [0, 3000])
    assert len(threads) > 1


def test_an_interrupt_stops_the_other_threads():
    executor, begun = Executor(2), threading.Barrier(2, timeout=60)
    ended, caller = [], threading.current_thread()

    def work(_):
        begun.wait()
        if threading.current_thread() is caller:
            raise KeyboardInterrupt
        for _ in range(30_000):
            executor.map(time.sleep, [0.001])
        ended.append(True)

    with pytest.raises(KeyboardInterrupt):
        executor.map(work, range(2))
    assert not ended


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all"])
def test_a_wrong_number_of_jobs_is_refused(n_jobs):
    with pytest.raises(ValueError, match="n_jobs"):
        count_jobs(n_jobs)
