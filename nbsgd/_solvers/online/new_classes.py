"""Give a classifier outputs for classes that it has not seen."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from nbsgd._common.validation import encode_known_labels
from nbsgd._data.schema import Schema
from nbsgd._objective.classification import class_codes
from nbsgd._solvers.online.after_fit import NewtonStream
from nbsgd._solvers.online.held import HeldRows
from nbsgd._solvers.online.online_sgd import OnlineSGD
from nbsgd._solvers.online.stream import Stream
from nbsgd._solvers.online.warm_up import WarmUp
from nbsgd._solvers.sgd.averaging import Snapshots


class NewClasses(NamedTuple):
    """The places of the old classes among all `n_classes`, which are three or more.

    The old scores sum to zero, so the new ones, which are zero, change no prediction.
    """

    places: np.ndarray
    n_classes: int

    @classmethod
    def between(cls, old: Schema, new: Schema) -> Self:
        return cls(encode_known_labels(old.labels, new.labels, None), new.n_classes)

    def add_to(self, stream: WarmUp | Stream | NewtonStream) -> WarmUp | Stream:
        """Return a stream with an output for each class. The old one is unchanged."""
        if isinstance(stream, WarmUp):
            data = stream.held.data()
            codes = class_codes(data.y)
            data = data._replace(y=self.places[codes].astype(np.float64))
            held = HeldRows.of(data)
            return stream.changed(n_outputs=self.n_classes, held=held, cached=None)
        if isinstance(stream, NewtonStream):  # its vectors are not where the class is
            stream = stream.hand_over(stream.settings)
        return self._add_to_running(stream)

    def _add_to_running(self, stream: Stream) -> Stream:
        sgd, old = stream.sgd, stream.sgd.checkpoint
        checkpoint = old._replace(
            stored=self._widen(old.stored, 2),
            retired_sums=self._widen(old.retired_sums, 1),
            norm=-1,  # no longer known
            snapshots=self._widen_all(old.snapshots),
        )
        wider_sgd = OnlineSGD(
            sgd.settings,
            sgd.statistics._replace(n_outputs=self.n_classes),
            sgd.beta,
            sgd.size,
            checkpoint,
            sgd.window_end,
            self._widen_all(sgd.latest),
        )
        wider = Stream(wider_sgd, replace(stream.log))
        # In a long average, the old classes would outweigh the new one.
        wider.shorten_average(sgd.step - 1)
        return wider

    def _widen_all(self, groups: list[Snapshots]) -> list[Snapshots]:
        return [
            each._replace(
                coef=self._widen(each.coef, 1), intercept=self._widen(each.intercept, 1)
            )
            for each in groups
        ]

    def _widen(self, array: np.ndarray, axis: int) -> np.ndarray:
        old = np.moveaxis(array, axis, 0)
        new = np.zeros((self.n_classes, *old.shape[1:]))
        new[self.places] = old if len(old) > 1 else [-old[0] / 2, old[0] / 2]
        return np.ascontiguousarray(np.moveaxis(new, 0, axis))
