"""Map a function over independent jobs on threads. Ctrl-C cancels them."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import TypeVar

from nbsgd._common.cancel import CancelToken
from nbsgd._common.threads import single_threaded_blas

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

_TIMEOUT_MS = 250  # since a thread that was about to start may never do so


@contextmanager
def thread_map(
    run: Callable[[_Job], _Result], jobs: Sequence[_Job], n_threads: int
) -> Iterator[Iterator[_Result]]:
    """Yield the results in the jobs' order. No thread outlives the block.

    The threads inherit the calling thread's limit on BLAS.
    """
    if min(n_threads, len(jobs)) <= 1:
        yield map(run, jobs)
        return
    token, limit = CancelToken(), single_threaded_blas()
    inherited = limit if limit.is_held else nullcontext()

    def run_until_cancelled(job: _Job) -> _Result:
        with token.held(), inherited:
            return run(job)

    name = f"nbsgd-{id(token)}-"
    executor = ThreadPoolExecutor(n_threads, name)
    try:
        with token:
            yield executor.map(run_until_cancelled, jobs)
    finally:
        executor.shutdown(cancel_futures=True)
        _await_unjoined(name)


def _await_unjoined(name: str) -> None:
    """Ctrl-C during a thread's start keeps it off the list that the executor joins."""
    for _ in range(_TIMEOUT_MS):
        if not any(thread.name.startswith(name) for thread in threading.enumerate()):
            return
        time.sleep(0.001)
