"""How many threads a call gets, and that BLAS gets its own back."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from nbsgd._common import threads
from nbsgd._common.threads import resolve_threads, single_threaded_blas
from nbsgd._common.workers import thread_map


def blas_threads():
    return {
        lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"
    }


def test_default_follows_the_environment(monkeypatch):
    for value, expected in [("1", 1), ("1,4", 1), ("", None), ("x", None), ("0", None)]:
        monkeypatch.setenv("OMP_NUM_THREADS", value)
        assert resolve_threads(None) == (expected or joblib.cpu_count())
        assert resolve_threads(3) == 3


def test_joblib_workers_get_one_thread(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    jobs = [joblib.delayed(resolve_threads)(None)] * 2
    assert joblib.Parallel(2, backend="threading")(jobs) == [1, 1]


def test_blas_limit_is_lifted_by_the_last_to_leave():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with single_threaded_blas():
            with single_threaded_blas():
                pass
            assert blas_threads() <= {1}
        assert blas_threads() == before


def test_one_thread_may_set_the_blas_limit_and_another_lift_it():
    before, limit = blas_threads(), single_threaded_blas()
    with ThreadPoolExecutor(1) as other:
        for _ in range(2):
            with limit:
                other.submit(limit.__enter__).result()
            assert blas_threads() <= {1}
            other.submit(limit.__exit__).result()
            assert blas_threads() == before


class Library:
    """A BLAS of four threads, whose count is kept in `scope`."""

    user_api = prefix = "stand-in"

    def __init__(self, scope):
        self.scope = scope

    @property
    def num_threads(self):
        return getattr(self.scope, "count", 4)

    def set_num_threads(self, count):
        self.scope.count = count

    def info(self):
        return {"user_api": self.user_api, "num_threads": self.num_threads}


@pytest.fixture
def counts(monkeypatch):
    """Read a library that counts for each thread, as MKL does, and a shared one."""
    libraries = [Library(threading.local()), Library(SimpleNamespace())]
    monkeypatch.setattr(threads._blas_libraries(), "lib_controllers", libraries)
    return lambda *_: [library.num_threads for library in libraries]


def test_overlapping_threads_each_get_their_count_back(counts):
    limit = single_threaded_blas()
    with ThreadPoolExecutor(1) as other:
        with limit:
            other.submit(limit.__enter__).result()
            inside = [counts(), other.submit(counts).result()]
        between = [counts(), other.submit(counts).result()]
        other.submit(limit.__exit__).result()
        assert inside == [[1, 1], [1, 1]]
        assert between == [[4, 1], [1, 1]]
        assert counts() == other.submit(counts).result() == [4, 4]


def test_workers_share_the_limit_of_the_calling_thread(counts):
    with single_threaded_blas(), thread_map(counts, range(4), 2) as seen:
        assert list(seen) == [[1, 1]] * 4
    with thread_map(counts, range(4), 2) as seen:
        assert list(seen) == [[4, 4]] * 4
