"""Partitions that stay on their workers, and map-reduce rounds over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Self, TypeAlias

import dask
from distributed import Client, default_client, wait

from nbsgd._cluster.alignment import realigned
from nbsgd._common.threads import single_threaded_blas

Step: TypeAlias = Callable[[Any], Any]
Visit: TypeAlias = Callable[[Any, int], Any]  # of a partition and its number
Join: TypeAlias = Callable[[Any, Any], Any]

_FAN_IN = 8
_POLL_SECONDS = 1.0  # between checks for lost workers
_ATTEMPTS = 10  # at one round


@dataclass
class Partition:
    """A value, the worker that has it, and the lineage from which to recompute it."""

    blocks: tuple[Any, ...]  # delayed, the largest first
    steps: tuple[Step, ...] = ()
    value: Any = None
    worker: str | None = None


class Partitions:
    """Futures on the current client or, without one, persisted delayed values.

    Each task is pinned to its partition's worker, or Dask would move rows to idle ones.
    So this class must recompute a partition when that worker is lost. Partitions that
    are not pinned are delayed values on a client too, which Dask recomputes itself.
    """

    def __init__(self, parts: list[Partition], client: Client | None) -> None:
        self._parts, self._client = parts, client

    @classmethod
    def hold(cls, blocks: list[tuple[Any, ...]], step: Step, *, pinned: bool) -> Self:
        """Hold a function of each tuple of delayed blocks."""
        if pinned and (client := current_client()):
            return cls([Partition(own, (step,)) for own in blocks], client)
        make = dask.delayed(partial(_make, (step,)))
        values = dask.persist(*(make(*own) for own in blocks))
        return cls([Partition((), value=value) for value in values], None)

    def __len__(self) -> int:
        return len(self._parts)

    def select(self, numbers: Sequence[int]) -> Self:
        """Keep these partitions, and number them anew."""
        return type(self)([self._parts[number] for number in numbers], self._client)

    def update(self, step: Step) -> None:
        """Replace each partition by a function of it."""
        if self._client is None:
            values = dask.persist(
                *(dask.delayed(step)(part.value) for part in self._parts)
            )
        else:
            values = [self._submit(part, step, part.value) for part in self._parts]
        for part, value in zip(self._parts, values, strict=True):
            part.value, part.steps = value, (*part.steps, step)

    def delayed(self, visit: Visit) -> list[Any]:
        """Return a delayed function of each partition. They must not be pinned."""
        # As a task's result, what `visit` holds is in the graph only once.
        shared, run = dask.delayed(partial(identity, visit))(), dask.delayed(_run)
        return [run(shared, part.value, n) for n, part in enumerate(self._parts)]

    def gather(self, visit: Visit) -> list[Any]:
        """Return a function of each partition."""
        return list(self.total(partial(_listed, visit), tuple.__add__))

    def total(self, visit: Visit, join: Join) -> Any:
        """Join a function of each partition, in a tree whose order is fixed."""
        client, parts = self._client, list(enumerate(self._parts))
        join_all = partial(_join_all, join)
        if client is None:
            return _tree(self.delayed(visit), dask.delayed(join_all)).compute()
        for _ in range(_ATTEMPTS):
            while lost := self._lost(client):
                self._materialise(client, lost)
            # As a task's result, the model travels once to each worker.
            shared = client.submit(partial(identity, visit), pure=False)
            root = _tree(
                [
                    self._submit(part, _run, shared, part.value, number)
                    for number, part in parts
                ],
                partial(client.submit, join_all, pure=False),
            )
            while True:
                try:
                    return realigned(root.result(timeout=_POLL_SECONDS))
                except TimeoutError:
                    if root.status == "error":  # perhaps a task's own TimeoutError
                        root.result()
                    if self._lost(client):
                        break
        raise RuntimeError(
            f"Workers were lost {_ATTEMPTS} times in one round. If they ran out of "
            "memory, use smaller partitions."
        )

    def _lost(self, client: Client) -> list[Partition]:
        workers = client.nthreads()
        return [part for part in self._parts if part.worker not in workers]

    def _materialise(self, client: Client, parts: list[Partition]) -> None:
        """Make partitions where Dask puts their largest blocks."""
        futures = iter(
            client.compute([block for part in parts for block in part.blocks])
        )
        blocks = [[next(futures) for _ in part.blocks] for part in parts]
        largest = [own[0] for own in blocks]
        wait(largest)
        workers = client.who_has(largest)
        for part, own in zip(parts, blocks, strict=True):
            if own[0].status in ("error", "cancelled"):
                own[0].result()
            part.worker = next(iter(workers.get(own[0].key, ())), None)
            part.value = self._submit(part, partial(_make, part.steps), *own)

    def _submit(self, part: Partition, *call: Any) -> Any:
        if self._client is None or part.worker is None:
            return None
        return self._client.submit(*call, workers=[part.worker], pure=False)


def current_client() -> Client | None:
    """Return the client that Dask's collections would compute on, if any."""
    try:
        return default_client()
    except ValueError:
        return None


def _tree(nodes: list[Any], join_all: Callable[..., Any]) -> Any:
    while len(nodes) > 1:
        starts = range(0, len(nodes), _FAN_IN)
        nodes = [join_all(*nodes[start : start + _FAN_IN]) for start in starts]
    return nodes[0]


def _make(steps: tuple[Step, ...], *blocks: Any) -> Any:
    return reduce(lambda value, step: step(value), steps, blocks)


def _run(visit: Visit, part: Any, number: int) -> Any:
    with single_threaded_blas():
        return realigned(visit)(realigned(part), number)


def _join_all(join: Join, *results: Any) -> Any:
    with single_threaded_blas():
        return reduce(realigned(join), realigned(results))


def _listed(visit: Visit, part: Any, number: int) -> tuple[Any]:
    return (visit(part, number),)


def identity(value: Any) -> Any:
    """Return the value. Submitting this turns a value into a task."""
    return value
