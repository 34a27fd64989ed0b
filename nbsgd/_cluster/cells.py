"""Fit a local model on partitions: grow a tree on a sample, shuffle, fit regions.

A sample can only estimate how many rows a leaf of its tree will own. So each leaf is a
region, whose task splits it further if it must, and fits its cells. Unlike the sums
of a budgeted fit, all of this is one ordinary graph, which Dask reruns if workers die.
"""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.callbacks import Callback
from distributed import as_completed

from nbsgd._cluster.partitions import Partitions, current_client
from nbsgd._common.arrays import stack
from nbsgd._common.cancel import CancelToken
from nbsgd._common.monitor import Monitor
from nbsgd._common.run import Run
from nbsgd._common.threads import single_threaded_blas
from nbsgd._common.warning import collect_warnings, warn_caller
from nbsgd._data.dataset import Dataset
from nbsgd._model.tree import Tree
from nbsgd._solvers.cells.cell import Cell, CellFitter
from nbsgd._solvers.cells.learner import LocalLearner
from nbsgd._solvers.cells.tree import Grower, Members, spread

_SAMPLED_PER_CELL = 512  # estimates a cell's size to within a tenth
_FEWEST_SAMPLED_PER_REGION = 64
_SAMPLE_ENTRIES = 1 << 25  # the most that one worker is sent


class Shard(NamedTuple):
    """A partition's rows for one region, and how far beyond its border each one is."""

    partition: int
    data: Dataset
    distance: np.ndarray


@dataclass(frozen=True)
class ClusterFit:
    """The fit of a local model. Its methods that take rows run as tasks."""

    learner: LocalLearner
    fitter: CellFitter
    token: CancelToken

    def run(self, data: Partitions, verbose: bool) -> tuple[Tree, list[Cell]]:
        """Return the tree and its cells, which is all that reaches the client."""
        n_rows, n_entries = data.total(_count, np.add)
        if n_rows <= self.learner.cell_size:
            task = dask.delayed(partial(self._fit_one_cell))(
                *data.delayed(_keep_present)
            )
            return Tree(), _compute([task], verbose)
        share = min(
            1.0,
            _SAMPLED_PER_CELL / self.learner.cell_size,
            _SAMPLE_ENTRIES / max(1, n_entries),
        )
        samples = data.delayed(partial(self._sample, share))
        regions, advice = dask.delayed(partial(self._grow, share))(*samples).compute()
        for warning in advice:
            warn_caller(str(warning), type(warning))
        shards = _shuffle(data.delayed(partial(_pack, regions)), regions.n_cells)
        fit_region = dask.delayed(partial(self._fit_region))
        tasks = [fit_region(own, number) for number, own in enumerate(shards)]
        trees, cells = zip(*_compute(tasks, verbose), strict=True)
        return regions.graft(iter(trees)), [cell for own in cells for cell in own]

    def _fit_one_cell(self, *partitions: Dataset) -> Cell:
        data = _join(partitions)
        with self.token.held():
            with collect_warnings() as advice:
                self.learner.advise(data)
            cell = self.fitter.fit_alone(data, n_threads=1)
        return cell._replace(warnings=[*advice, *cell.warnings])

    def _sample(self, share: float, data: Dataset, number: int) -> Dataset:
        rows = data.rows
        rng = np.random.default_rng([self.fitter.seed, number])
        count = int(np.ceil(share * len(rows)))
        return data.take(np.sort(rng.choice(rows, count, replace=False)))

    def _grow(self, share: float, *samples: Dataset) -> tuple[Tree, list[Warning]]:
        sample = _join(samples)
        with collect_warnings() as advice:
            self.learner.advise(sample)
        size = max(round(share * self.learner.cell_size), _FEWEST_SAMPLED_PER_REGION)
        rng = np.random.default_rng(self.fitter.seed)
        grower = Grower(sample.X, size, self.learner.overlap, rng)
        with single_threaded_blas():
            return grower.grow(Members.owning(np.arange(len(sample.y))))[0], advice

    def _fit_region(self, frame: pd.DataFrame, number: int) -> tuple[Tree, list[Cell]]:
        # A shuffle keeps no order, and the model must not depend on arrival order.
        shards = sorted(map(pickle.loads, frame["shard"]), key=lambda p: p.partition)
        data = _join([shard.data for shard in shards])
        distance = np.concatenate([shard.distance for shard in shards])
        learner, rng = self.learner, np.random.default_rng([self.fitter.seed, number])
        grower = Grower(data.X, learner.cell_size, learner.overlap, rng)
        with self.token.held(), single_threaded_blas():
            tree, members = grower.grow(Members(np.arange(len(distance)), distance))
            return tree, [self.fitter.fit(data.take(rows)) for rows in members]


def _count(data: Dataset, number: int) -> np.ndarray:
    """Return the rows of positive weight, and about how many entries they have."""
    n_rows = data.n_rows
    return np.array([n_rows, data.X.size * n_rows // max(1, len(data.y))])


def _keep_present(data: Dataset, number: int) -> Dataset:
    return data.take(data.rows)


def _join(pieces: Sequence[Dataset]) -> Dataset:
    pieces = [piece for piece in pieces if len(piece.y)]
    X, y = stack([p.X for p in pieces]), np.concatenate([p.y for p in pieces])
    data = Dataset.of(X, y, None, pieces[0].schema)
    if all(piece.sample_weight is None for piece in pieces):
        return data
    weights = [
        np.ones(len(p.y)) if p.sample_weight is None else p.sample_weight
        for p in pieces
    ]
    return data.with_sample_weight(np.concatenate(weights))


def _pack(regions: Tree, data: Dataset, number: int) -> pd.DataFrame:
    """Return a partition's shards as bytes, which suits dense and sparse rows."""
    data = data._replace(schema=data.schema.of_array())
    members = spread(regions, data.X, Members.owning(data.rows))
    return _frame(
        {
            region: pickle.dumps(Shard(number, data.take(rows), distance))
            for region, (rows, distance) in enumerate(members)
            if len(rows)
        }
    )


def _frame(shards: dict[int, bytes]) -> pd.DataFrame:
    contents = pd.array(list(shards.values()), "large_binary[pyarrow]")
    return pd.DataFrame({"region": np.array(list(shards), int), "shard": contents})


def _shuffle(frames: list[Any], n_regions: int) -> list[Any]:
    """Return a delayed frame for each region, with all of its shards."""
    shards = dd.from_delayed(frames, _frame({}), verify_meta=False)
    divisions = list(range(n_regions + 1))
    return list(shards.set_index("region", divisions=divisions).to_delayed())


def _compute(tasks: list[Any], verbose: bool) -> list[Any]:
    """Compute delayed values, and count them on a bar as they end."""
    client, keys = current_client(), {task.key for task in tasks}
    ended = set()
    with Monitor(Run(verbose=verbose), ["step"], total=len(tasks)) as monitor:

        def count(key: Any, *_: Any) -> None:
            if key in keys:
                ended.add(key)
                monitor.record(step=len(ended))

        if client is None:
            with Callback(posttask=count):
                return list(dask.compute(*tasks))
        futures, results = client.compute(tasks), {}
        try:
            # Each model is fetched at once, so that losing a worker loses no model.
            for future, result in as_completed(futures, with_results=True):
                results[future.key] = result
                future.release()
                count(future.key)
        finally:
            client.cancel([each for each in futures if each.key not in results])
        return [results[future.key] for future in futures]
