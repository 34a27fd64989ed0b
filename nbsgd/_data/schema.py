"""The columns and classes that a fit saw, against which later rows are checked."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, Self, TypeAlias

import numpy as np

from nbsgd._common.column_names import check_names, select_by_name
from nbsgd._common.validation import check_classes
from nbsgd._common.warning import warn_caller
from nbsgd._data.objects import ObjectRows
from nbsgd._io.constraints import Array, Range, Width
from nbsgd._io.fields import stored

Labels: TypeAlias = Annotated[np.ndarray, Array("n_classes", dtype=None)]
ColumnNames: TypeAlias = Annotated[np.ndarray, Array("n_features", dtype=None)]


@stored("Schema")
class Schema(NamedTuple):
    """The columns of X, and the classes of y with their weights, if it has any.

    `feature_names` are as `read_names` gives them. If the user's rows are `objects`,
    the columns are their kernel values against the training rows. With several
    `n_targets`, y has a column for each; if it has classes too, those are its columns,
    and it holds 0 or 1.
    """

    n_features: Width
    feature_names: ColumnNames | None = None
    classes: Labels | None = None
    class_weight: Annotated[np.ndarray, Array("n_classes")] | None = None
    objects: ObjectRows | None = None
    n_targets: Annotated[int, Range(low=1, integer=True)] = 1

    def validate(self) -> None:
        if (self.classes is None) != (self.class_weight is None):
            raise ValueError("the classes and their weights do not go together")
        if self.is_multilabel and self.n_classes != self.n_targets:
            raise ValueError("classes_ must have a label for each column of y")
        names = () if self.feature_names is None else self.feature_names
        if not all(isinstance(name, str) for name in names):
            raise ValueError("feature_names_in_ must hold strings")

    @property
    def labels(self) -> np.ndarray:
        """The classes, where it is known that there are some."""
        assert self.classes is not None
        return self.classes

    @property
    def n_classes(self) -> int:
        """Zero for a regression."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def n_outputs(self) -> int:
        return self.n_targets if self.n_targets > 1 else count_outputs(self.classes)

    @property
    def is_multilabel(self) -> bool:
        return self.n_targets > 1 and self.classes is not None

    def with_label_columns(self, class_weight: Any, classes: Any = None) -> Self:
        """Make the columns of y the classes, and refuse arguments that do not fit."""
        if class_weight is not None:
            raise ValueError(
                "class_weight needs one class for each row, but y has a column for "
                "each label. Pass sample_weight, or wrap the estimator in "
                "sklearn.multiclass.OneVsRestClassifier."
            )
        own = np.arange(self.n_targets) if self.classes is None else self.classes
        listed = own if classes is None else check_classes(classes)
        if set(listed) not in ({0, 1}, set(own)):
            raise ValueError(
                f"classes={classes!r} does not fit a y of {self.n_targets} columns of "
                "0 and 1. Leave classes out."
            )
        return self._replace(classes=own, class_weight=np.ones(self.n_targets))

    def require_targets(self, n_targets: int) -> None:
        """Refuse more rows whose y has another width."""
        if n_targets != self.n_targets:
            raise ValueError(
                f"y has {n_targets} column(s), but the model so far has learned "
                f"{self.n_targets}. Pass as many, or start anew with a clone."
            )

    def take_classes(self, codes: Any) -> Self:
        """Keep the classes that have these indices."""
        assert self.class_weight is not None
        return self._replace(
            classes=self.labels[codes], class_weight=self.class_weight[codes]
        )

    def of_array(self, n_features: int | None = None) -> Self:
        """Return the schema for plain arrays: of this width, or of the same."""
        width = n_features or self.n_features
        return self._replace(n_features=width, feature_names=None, objects=None)

    def warn_of_similar_classes(self) -> None:
        """Name labels that differ only in outer blanks or case, but merge none."""
        alike: dict[str, list[str]] = {}
        for label in [] if self.classes is None else self.classes.tolist():
            if isinstance(label, str):  # the case of a short symbol may matter
                text = label.strip()
                alike.setdefault(text.lower() if text[2:] else text, []).append(label)
        if found := [labels for labels in alike.values() if len(labels) > 1]:
            warn_caller(
                f"y's labels {', '.join(map(str, found[:5]))} differ only in blanks or "
                "case, and count as different classes. Merge them if they are one."
            )

    def check_rows(
        self, X: Any, read: Callable[[Any], Any], owner: str, by_name: bool = False
    ) -> Any:
        """Read new rows for `owner`, and refuse other columns than the fit had.

        If they are matched `by_name`, their order and extra ones do not matter.
        """
        X = select_by_name(X, self.feature_names) if by_name else X
        if not self.objects:
            check_names(X, self.feature_names, owner)
        rows = read(X)
        if rows.shape[1] != self.n_features:
            raise ValueError(
                f"X has {rows.shape[1]} features, but {owner} is expecting "
                f"{self.n_features} features as input."
            )
        return rows


def count_outputs(classes: np.ndarray | None) -> int:
    """A regression has one score, and two classes share one."""
    return 1 if classes is None or len(classes) <= 2 else len(classes)


NO_SCHEMA = Schema(0)  # of rows that never leave a solver
