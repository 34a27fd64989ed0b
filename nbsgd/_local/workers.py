"""Independent jobs side by side on threads, which Ctrl-C ends."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from nbsgd._common.cancel import CancelToken

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


@contextmanager
def side_by_side(
    run: Callable[[_Job], _Result], jobs: Sequence[_Job], n_threads: int
) -> Iterator[Iterator[_Result]]:
    """Yield the results in the jobs' order. No thread outlives the block."""
    if min(n_threads, len(jobs)) <= 1:
        yield map(run, jobs)
        return
    token = CancelToken()

    def run_until_cancelled(job: _Job) -> _Result:
        with token.held():
            return run(job)

    executor = ThreadPoolExecutor(n_threads, "nbsgd")
    try:
        with token:
            yield executor.map(run_until_cancelled, jobs)
    finally:
        executor.shutdown(cancel_futures=True)
