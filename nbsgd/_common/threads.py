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


def _release_control() -> None:
    """Let other threads set limits, since the last to leave may be one of them.

    threadpoolctl 3.8 obeys only the thread that last set OpenBLAS's limit, until that
    thread leaves a limiting context.
    """
    with _blas_libraries().limit(limits=None):
        pass


class _BlasLimit:
    """One process-wide limit, set by the first to enter and lifted by the last."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self._users = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        if self._pid != os.getpid():  # the lock's holder did not survive the fork
            self._lock, self._pid = threading.Lock(), os.getpid()
        with self._lock:
            if self._users == 0:
                self._limit = _blas_libraries().limit(limits=1)
                _release_control()
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.restore_original_limits()
                _release_control()


_BLAS_LIMIT = _BlasLimit()


def single_threaded_blas() -> _BlasLimit:
    """Return a re-entrant, thread-safe context in which BLAS uses one thread.

    Only one level may be parallel, and a threaded BLAS rounds by its thread count.
    A limit that the user holds in another thread stands: threadpoolctl 3.8 obeys that
    thread alone.
    """
    return _BLAS_LIMIT
