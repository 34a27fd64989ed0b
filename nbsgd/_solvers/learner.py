"""What an estimator, a cell and a search ask of whatever fits a model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from nbsgd._common.parameters import ParameterError
from nbsgd._common.run import Run
from nbsgd._data.dataset import Dataset
from nbsgd._kernel.gamma import resolve_gamma
from nbsgd._model.fitted import EstimatorSpec, Fitted


@dataclass(frozen=True, eq=False)
class Learner(ABC):
    """An algorithm with the parameters of `spec`, which are checked when it is made."""

    spec: EstimatorSpec

    def __post_init__(self) -> None:
        self.check()

    @property
    def parameters(self) -> dict[str, Any]:
        return self.spec.parameters

    @property
    def class_weight(self) -> Any:
        """What the Dataset must be weighted by. A learner does not apply it."""
        return self.parameters.get("class_weight")

    @property
    def calls_user_code(self) -> bool:
        """Whether it calls the user's kernel, which must stay on one thread."""
        return callable(self.parameters.get("kernel"))

    @abstractmethod
    def check(self) -> None:
        """Refuse bad parameters."""

    @abstractmethod
    def fit(self, data: Dataset, run: Run, start: Fitted | None = None) -> Fitted:
        """Fit a model. The learner may begin from `start`, an earlier fit."""

    def path(
        self, data: Dataset, Cs: Sequence[float], run: Run, start: Fitted | None = None
    ) -> Iterator[tuple[Fitted, float]]:
        """Yield the fit at each of the ascending `Cs`, and the seconds that it took."""
        for C in Cs:
            began = perf_counter()
            yield self.replace(C=C).fit(data, run, start), perf_counter() - began

    def replace(self, **changes: Any) -> Self:
        """Return the learner with other values for the parameters that it has."""
        return replace(self, spec=self.spec.replace(**changes))

    def advise(self, data: Dataset) -> None:
        """Warn of columns that spoil the kernel, as a fit that is not nested does."""
        if "gamma" in self.parameters:
            gamma, kernel = self.parameters["gamma"], self.parameters["kernel"]
            names = data.schema.feature_names
            resolve_gamma(
                gamma, data.X, data.sample_weight, kernel, feature_names=names
            )

    def check_divisible(self) -> None:
        """Refuse parameters that refer to the training rows by their numbers."""
        if self.parameters.get("kernel") == "precomputed":
            raise ParameterError(
                "estimator must not have kernel='precomputed', since cells are cut "
                "from the rows' features. Pass the features, and the kernel as a "
                "callable."
            )

    def adapt_to_cell(self, data: Dataset) -> tuple[dict[str, Any], Dataset]:
        """Return the changes of parameters, and the rows, that suit one small cell."""
        return {}, data

    def draw_seed(self, limit: int) -> int:
        """Draw an integer below `limit` from the parameter `random_state`."""
        generator = check_random_state(self.parameters["random_state"])
        return int(generator.randint(limit, dtype=np.int64))
