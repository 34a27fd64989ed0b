"""The fitted attributes that show a model, and what a write into them does.

Scoring works from packed copies, so a write in place into a large array raises.
Whatever else is changed, the model is put together again from the attributes.
"""

from collections.abc import Iterable, Mapping
from operator import is_
from typing import Any

from scipy import sparse

from nbsgd._common.arrays import SPARSE_ARRAYS, read_only, to_dense
from nbsgd._common.features import check_features
from nbsgd._exact.one_vs_one import OneVsOneModel


class ShownModel:
    """A model, with the `attributes` that an estimator shows it by."""

    def __init__(self, model: OneVsOneModel) -> None:
        vectors, coef = model.vectors, model.coef
        if sparse.issparse(vectors):
            coef = type(vectors)(coef)
        self._model, self._intercept = model, model.intercept.copy()
        self.attributes = {
            "support_": read_only(model.support),
            "support_vectors_": read_only(vectors),
            "n_support_": read_only(model.counts),
            "dual_coef_": read_only(coef),
            "intercept_": self._intercept,
            "gamma_": model.kernel.gamma,
        }
        self._parts = _parts(self.attributes.values())

    def stated_by(self, attributes: Mapping[str, Any]) -> OneVsOneModel:
        """Return the model of an estimator's attributes, or refuse a misfit."""
        model, shape = self._model, attributes["shape_fit_"]
        if shape[1] != attributes["n_features_in_"]:
            raise ValueError("shape_fit_ and n_features_in_ disagree.")
        shown = {name: attributes.get(name) for name in self.attributes}
        if all(map(is_, _parts(shown.values()), self._parts)) and (
            self._intercept.tobytes() == model.intercept.tobytes()
        ):
            return model
        state: dict[str, Any] = model.export() | {
            name[:-1]: value for name, value in shown.items()
        }
        if sparse.issparse(coef := state["dual_coef"]):
            if coef.shape[-1]:
                coef = check_features(coef, name="dual_coef_")
            state["dual_coef"] = to_dense(coef)
        return OneVsOneModel.restore(state, shape, len(model.counts))


def _parts(values: Iterable[Any]) -> list[Any]:
    """List the objects that an assignment, or a sparse matrix's method, may replace."""
    parts = []
    for value in values:
        parts.append(value)
        if sparse.issparse(value):
            parts += [getattr(value, name, None) for name in (*SPARSE_ARRAYS, "shape")]
    return parts
