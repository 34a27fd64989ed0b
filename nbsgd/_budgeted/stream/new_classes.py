"""Give a classifier outputs for classes that it has not seen."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nbsgd._budgeted.primal.feature_space import Model
from nbsgd._budgeted.primal.state import Predictor
from nbsgd._budgeted.stream.continuation import Continuation
from nbsgd._budgeted.stream.held import HeldRows
from nbsgd._budgeted.stream.online import Stream
from nbsgd._budgeted.stream.warm_up import WarmUp
from nbsgd._budgeted.stream.watch import Watch


class NewClasses(NamedTuple):
    """The places of the old classes among all `n_classes`, which are three or more.

    The old scores sum to zero, so the new ones, which are zero, change no prediction.
    """

    places: np.ndarray
    n_classes: int

    def add_to(self, stream: WarmUp | Stream | Continuation) -> WarmUp | Stream:
        """Return a stream with an output for each class. The old one is unchanged."""
        if isinstance(stream, WarmUp):
            table = stream.held.table()
            codes = np.maximum(table.targets, 0).astype(np.intp)
            table = table._replace(targets=self.places[codes].astype(np.float64))
            held = HeldRows.of(table)
            return replace(stream, n_outputs=self.n_classes, held=held, cached=None)
        if isinstance(stream, Continuation):  # its vectors are not where the class is
            stream = stream.hand_over(stream.settings)
        return self._add_to_running(stream)

    def _add_to_running(self, stream: Stream) -> Stream:
        state, old = stream.export(), stream.predictor
        expansion = state["learner"]["expansion"]
        self._widen_arrays(expansion, stored=2, sums=1)
        expansion["totals"][1] = -1  # the norm is no longer known
        for group in state["learner"]["snapshots"] + state["latest"]:
            self._widen_arrays(group, coef=1, intercept=1)
        state["watch"] = Watch.after(stream.sgd.step).export()
        vectors, coef, intercept = old.model
        model = Model(vectors, self._widen(coef, 0), self._widen(intercept, 0))
        wider = Stream.restore(state, stream.fitted_with(Predictor(old.spec, model)))
        # Or the class would be outvoted until it had been there for half the stream.
        wider.shorten_average(wider.sgd.step - 1)
        return wider

    def _widen_arrays(self, state: dict[str, Any], **axes: int) -> None:
        for key, axis in axes.items():
            state[key] = self._widen(state[key], axis)

    def _widen(self, array: np.ndarray, axis: int) -> np.ndarray:
        old = np.moveaxis(array, axis, 0)
        new = np.zeros((self.n_classes, *old.shape[1:]))
        new[self.places] = old if len(old) > 1 else [-old[0] / 2, old[0] / 2]
        return np.ascontiguousarray(np.moveaxis(new, 0, axis))
