import threading
import time

import pytest

from nbsgd._core.base.thread_pool import ThreadPool


@pytest.mark.parametrize("n_threads", [1, 2, 5])
def test_every_task_runs_once_also_after_the_workers_slept(n_threads):
    with ThreadPool(n_threads) as pool:
        for n_tasks in [0, 1, 2, 50] * 20:
            assert pool.map(lambda i: i * i, range(n_tasks)) == [
                i * i for i in range(n_tasks)
            ]
        time.sleep(0.05)
        barrier = threading.Barrier(n_threads, timeout=30)
        arrivals = pool.map(lambda _: barrier.wait(), range(n_threads))
        assert sorted(arrivals) == list(range(n_threads))


@pytest.mark.parametrize("failing", ["MainThread", "nbsgd"])
def test_an_error_on_any_thread_reaches_the_calling_thread(failing):
    barrier = threading.Barrier(2, timeout=30)

    def task(_):
        barrier.wait()
        if (threading.current_thread().name == "nbsgd") == (failing == "nbsgd"):
            raise KeyError(failing)

    with ThreadPool(2) as pool:
        with pytest.raises(KeyError, match=failing):
            pool.map(task, range(2))
        assert pool.map(abs, [-1, -2]) == [1, 2]
    assert not [thread for thread in threading.enumerate() if thread.name == "nbsgd"]
