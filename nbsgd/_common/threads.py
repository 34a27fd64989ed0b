"""How many threads to use, and how to keep BLAS from adding its own."""

import os
import threading
from functools import cache
from typing import Any

import joblib
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

_MOST_THREADS_PER_CORE = 4


def resolve_threads(n_threads: int | None) -> int:
    """Return the number of threads for a checked `n_threads` argument."""
    cores = _usable_cores()
    if n_threads is not None:
        # No result depends on the count, so an absurd one need not be obeyed.
        return min(int(n_threads), _MOST_THREADS_PER_CORE * cores)
    # joblib's and Dask's worker processes get their share through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if share.isdecimal() and int(share) > 0:
        return min(int(share), cores)
    in_joblib_worker = get_active_backend()[0].nesting_level
    return 1 if in_joblib_worker else cores


def _usable_cores() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    return _cores_within_quota(len(os.sched_getaffinity(0)) if has_affinity else None)


@cache
def _cores_within_quota(affinity: int | None) -> int:
    """Read the container's quota, which is slow, once for each size of affinity."""
    cores = joblib.cpu_count()
    return min(cores, affinity or cores)


@cache
def _blas_libraries() -> ThreadpoolController:
    # NumPy's and SciPy's are both loaded by now: importing scikit-learn does that.
    return ThreadpoolController().select(user_api="blas")


def _thread_counts() -> dict[Any, int]:
    return {lib: lib.num_threads for lib in _blas_libraries().lib_controllers}


def _set_thread_counts(counts: dict[Any, int]) -> None:
    # threadpoolctl 3.8 obeys only the thread that last set OpenBLAS's count, until that
    # thread leaves a limiting context. This one limits nothing.
    with _blas_libraries().select(user_api=[]).limit():
        for library, count in counts.items():
            library.set_num_threads(count)


def _limited_in_new_threads() -> set[Any]:
    """Return the libraries whose limit shows in a thread that has set none."""
    counts: dict[Any, int] = {}
    reader = threading.Thread(target=lambda: counts.update(_thread_counts()))
    reader.start()
    reader.join()
    return {library for library, count in counts.items() if count == 1}


class _Holding(threading.local):
    """How often this thread has entered, and the thread counts that it replaced."""

    def __init__(self) -> None:
        self.depth = 0
        self.was_first = False
        self.replaced: dict[Any, int] = {}


class _BlasLimit:
    """A limit that each thread sets as it enters, and takes back as it leaves.

    MKL and OpenMP builds keep a count for each thread. Other builds have one for the
    process, which is left to the last thread to restore.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self._own = _Holding()
        self._n_threads = 0
        self._left_to_last: dict[Any, int] = {}

    @property
    def is_held(self) -> bool:
        """Whether the calling thread holds the limit."""
        return self._own.depth > 0

    def __enter__(self) -> None:
        if self._pid != os.getpid():  # the lock's holder did not survive the fork
            self._lock, self._pid = threading.Lock(), os.getpid()
        if not self.is_held:
            with self._lock:
                counts = {lib: n for lib, n in _thread_counts().items() if n != 1}
                _set_thread_counts(dict.fromkeys(counts, 1))
                self._own.replaced = {
                    lib: n for lib, n in counts.items() if lib.num_threads == 1
                }
                self._own.was_first = self._n_threads == 0
                self._n_threads += 1
        self._own.depth += 1

    def __exit__(self, *exception: object) -> None:
        self._own.depth -= 1
        if self.is_held:
            return
        with self._lock:
            self._n_threads -= 1
            counts = self._own.replaced
            if self._n_threads == 0:
                counts, self._left_to_last = self._left_to_last | counts, {}
            elif counts and self._own.was_first:  # later threads found the limit set
                for library in counts.keys() & _limited_in_new_threads():
                    self._left_to_last[library] = counts.pop(library)
            _set_thread_counts(counts)


_BLAS_LIMIT = _BlasLimit()


def single_threaded_blas() -> _BlasLimit:
    """Return a re-entrant, thread-safe context in which BLAS uses one thread.

    Only one level may be parallel, and a threaded BLAS rounds by its thread count.
    Every thread that calls BLAS must enter. A process-wide limit that the user holds
    in another thread stands: threadpoolctl 3.8 obeys that thread alone.
    """
    return _BLAS_LIMIT
