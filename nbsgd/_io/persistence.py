"""One versioned state for each estimator, carried by model files and by pickle."""

import inspect
import os
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from nbsgd._common.column_names import fitted_names, record_names
from nbsgd._common.features import Matrix, check_features, lock_indices
from nbsgd._common.monitor import History
from nbsgd._common.parameters import check_number, check_path
from nbsgd._common.validation import check_fitted
from nbsgd._io.archive import ModelFileError, checksum, read_archive, write_archive
from nbsgd._io.encoding import build_estimator, decode, encode
from nbsgd._io.format import FORMAT, FORMAT_VERSION, stored_name
from nbsgd._io.pickling import PickledByStoredName

_STAMP = {"format": FORMAT, "version": FORMAT_VERSION}

# What reading a state of the wrong structure can raise.
_MISFITS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)


class Persistent(PickledByStoredName):
    """Mixin that saves and pickles an estimator. List it before BaseEstimator.

    The estimator supplies `_export_fitted` and `_import_fitted`. Its parameters,
    `n_features_in_` and the columns' names are dealt with here. A parameter, or a
    value in the fitted state, may itself be such an estimator. A private attribute that
    `_import_fitted` does not set, such as a cache, must be annotated in the class.
    """

    _column_names: np.ndarray

    def _export_fitted(self) -> dict[str, Any]:
        """Return what was learned: dicts and lists of scalars, arrays and CSR."""
        raise NotImplementedError

    def _import_fitted(self, state: dict[str, Any]) -> None:
        """Take over an exported state, checking it with the `take_` functions."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which :func:`nbsgd.load` reads.

        The file holds data only. An older file of that name is replaced once the
        new one is complete, and stays whole if anything fails.

        Parameters
        ----------
        path : str or path-like
            The file's name, used as it is. The usual suffix is ``.npz``.

        Raises
        ------
        TypeError
            If the model holds code, such as a callable kernel, scorer or splitter.
            Use pickle for those.
        PermissionError
            If the older file is read-only.
        """
        check_fitted(self)
        if stored_name(type(self)) is None:
            raise TypeError(
                f"save cannot store the subclass {type(self).__name__}: a model file "
                "holds data, never code. Use pickle or joblib.dump for this model."
            )
        arrays: dict[str, np.ndarray] = {}
        state = self._export_state()
        header = {key: encode(value, key, arrays) for key, value in state.items()}
        header["checksum"] = checksum(header, arrays)
        write_archive(check_path(path), header, arrays)

    def __getstate__(self) -> dict[str, Any]:
        state = self._export_state()
        attached = self._attached(state)
        return state | to_pickle(state["fitted"]) | {"attached": attached}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["attached"])
        self._import_state(state | {"fitted": from_pickle(state)})

    def _attached(self, state: dict[str, Any]) -> dict[str, Any]:
        """Return what a user, a subclass or metadata routing added to the object.

        That is whatever the state does not bring back, as a trial import shows.
        """
        kind: Any = type(self)
        attributes, own = vars(self).copy(), _own_names(kind)
        for name in state["parameters"]:
            attributes.pop(name, None)
        if state["fitted"] is not None and attributes.keys() - own:
            twin = object.__new__(kind)
            plain = {key: attributes[key] for key in attributes if not _is_marked(key)}
            vars(twin).update(plain)
            twin._import_state(state)
            own.update(filter(_is_marked, vars(twin)))
        return {name: attributes[name] for name in attributes if name not in own}

    def _snapshot(self) -> Self:
        """Return a shallow copy, which no fit in another thread changes."""
        twin = object.__new__(type(self))
        twin.__dict__ = vars(self).copy()
        return twin

    def _become(self, fitted: Self) -> Self:
        """Take over a snapshot's whole state in one step."""
        self.__dict__ = fitted.__dict__
        return self

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        parameters = inspect.signature(cls).parameters
        return {name: parameter.default for name, parameter in parameters.items()}

    def _export_state(self) -> dict[str, Any]:
        own = vars(self)
        return {
            **_STAMP,
            "estimator": stored_name(type(self)),
            "parameters": {name: own[name] for name in self._defaults() if name in own},
            "n_features": own.get("n_features_in_"),
            "feature_names": fitted_names(self),
            "fitted": self._export_fitted() if "n_features_in_" in own else None,
        }

    def _import_state(self, state: dict[str, Any]) -> None:
        # A parameter that is newer than the state keeps its default.
        defaults = self._defaults()
        if unknown := state["parameters"].keys() - defaults.keys():
            raise ValueError(f"unknown parameters {sorted(unknown)}")
        vars(self).update(defaults | state["parameters"])
        if state["fitted"] is None:
            return
        self.n_features_in_ = take_number(state, "n_features", low=1, integer=True)
        if (names := state["feature_names"]) is not None:
            shape = (self.n_features_in_,)
            kind = object if names.dtype == object else np.str_
            record_names(self, take_array(state, "feature_names", shape, kind))
        self._import_fitted(state["fitted"])


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that an estimator's ``save`` method wrote.

    The file is checked in full, and nothing in it is run as code.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    estimator
        The fitted estimator, ready to predict or to go on learning.

    Raises
    ------
    ValueError
        If the file is cut short, altered, not a model file, of a newer format, or
        inconsistent. The message says which.
    """
    try:
        header, arrays = read_archive(check_path(path))
        _check_format(header)
        return _restore(header, arrays)
    except ModelFileError as error:
        raise ValueError(f"{os.fspath(path)} {error}.") from error.__cause__


def to_pickle(fitted: dict[str, Any] | None) -> dict[str, Any]:
    """Return a versioned state of built-in types, arrays and the user's callables.

    No class of SciPy's or of ours is named in it, so any of those may change.
    """
    arrays: dict[str, np.ndarray] = {}
    plain = encode(fitted, "fitted", arrays, keep_code=True)
    return {**_STAMP, "fitted": plain, "arrays": arrays}


def from_pickle(state: Mapping[str, Any]) -> Any:
    """Undo `to_pickle`."""
    try:
        _check_format(state)
    except ModelFileError as error:
        raise ValueError(f"This pickle {error}.") from None
    return decode(state["fitted"], dict(state["arrays"]))


def take_number(state: Mapping[str, Any], key: str, **limits: Any) -> Any:
    """Return a finite number of a state; `limits` are those of `check_number`."""
    return check_number(key, state[key], **limits)


def take_array(
    state: Mapping[str, Any],
    key: str,
    shape: tuple[int | None, ...],
    dtype: Any = np.float64,
    *,
    finite: bool = True,
) -> np.ndarray:
    """Return a writable C-ordered copy of an array of a state.

    None in `shape` is any length. `dtype` may be abstract, as np.floating is, or None.
    """
    array = state[key]
    if not isinstance(array, np.ndarray):
        raise ValueError(f"{key} is not an array")
    _check_shape(key, array.shape, shape)
    if dtype is not None and not np.issubdtype(array.dtype, dtype):
        raise ValueError(f"{key} has the unexpected dtype {array.dtype}")
    if finite and array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{key} contains NaN or infinity")
    return np.array(array, order="C")


def take_matrix(
    state: Mapping[str, Any], key: str, shape: tuple[int | None, int | None]
) -> Matrix:
    """Return a copy of a dense or CSR matrix of a state, checked as X would be."""
    matrix = check_features(state[key], allow_empty=True, name=key)
    _check_shape(key, matrix.shape, shape)
    return lock_indices(matrix.copy())


def take_classes(state: Mapping[str, Any], key: str) -> np.ndarray:
    """Return the labels of a state: at least two, sorted and distinct."""
    classes = take_array(state, key, (None,), None)
    if len(classes) < 2 or not (classes[:-1] < classes[1:]).all():
        raise ValueError(f"{key} does not hold two or more sorted, distinct labels")
    return classes


def take_history(state: Mapping[str, Any], key: str, keys: Iterable[str]) -> History:
    """Return a history of a state: an equally long array for each key and "time"."""
    columns = state[key]
    shape = take_array(columns, "step", (None,), np.number).shape
    return {
        name: take_array(
            columns,
            name,
            shape,
            np.str_ if name == "stage" and shape[0] else np.number,
            finite=False,
        )
        for name in (*keys, "time")
    }


def _is_marked(name: str) -> bool:
    """Whether scikit-learn's convention makes an attribute fitted or private."""
    return "_" in (name[0], name[-1])


@cache
def _own_names(kind: Any) -> set[str]:
    """The attributes known to be nbsgd's: at first, those that its classes declare."""
    names: set[str] = set()
    for base in kind.__mro__:
        if base.__module__.startswith("nbsgd."):
            members = vars(base)
            names.update(
                name for name in inspect.get_annotations(base) if name[0] == "_"
            )
            names.update(n for n in members if isinstance(members[n], cached_property))
    return names


def _check_shape(key: str, shape: tuple[int, ...], wanted: tuple[Any, ...]) -> None:
    if len(shape) != len(wanted) or any(
        size is not None and size != actual
        for size, actual in zip(wanted, shape, strict=True)
    ):
        expected = str(wanted).replace("None", "any")
        raise ValueError(f"{key} has shape {shape} where {expected} is expected")


def _check_format(state: Mapping[str, Any]) -> None:
    version = state.get("version")
    if state.get("format") != FORMAT or type(version) is not int or version < 1:
        raise ModelFileError("is not an nbsgd model file: its header is foreign")
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"has the newer format version {version}, and this nbsgd reads up to "
            f"version {FORMAT_VERSION}. Upgrade nbsgd"
        )


def _restore(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Persistent:
    try:
        intact = header.pop("checksum", None) == checksum(header, arrays)
        estimator = build_estimator(**decode(header, arrays))
        check_fitted(estimator)
    except _MISFITS as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ModelFileError(
            f"was altered or is inconsistent: {cause.rstrip('.')}"
        ) from error
    # Judged last, since a misfit that can be named tells the reader more.
    if not intact:
        raise ModelFileError("was altered: its checksum does not match its content")
    return estimator
