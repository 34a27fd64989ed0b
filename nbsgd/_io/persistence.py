"""One versioned state for each estimator, carried by model files and by pickle."""

import inspect
import os
from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nbsgd._common.parameters import check_path
from nbsgd._io.archive import ModelFileError, checksum, read_archive, write_archive
from nbsgd._io.encoding import Record, build_estimator, decode, encode
from nbsgd._io.fields import read_record, write_record
from nbsgd._io.format import FORMAT, FORMAT_VERSION, is_own, own_class
from nbsgd._io.migration import migrate
from nbsgd._io.pickling import PickledByStoredName

_STAMP = {"format": FORMAT, "version": FORMAT_VERSION}
# What reading a state of the wrong structure can raise.
_READ_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)


class Persistent(PickledByStoredName):
    """Mixin that saves and pickles an estimator. List it before BaseEstimator.

    All that was learned is in `_state`, an object that fields.py can store. The
    `_transient` attributes are left out, and pickle keeps any others.
    """

    _state: Any
    _transient: ClassVar[tuple[str, ...]] = ()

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
            If the model holds code, such as a callable kernel or scorer, or a
            splitter that is not scikit-learn's. Use pickle for those.
        PermissionError
            If the older file is read-only.
        """
        check_is_fitted(self)
        if not is_own(type(self)):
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
        own = {*state["parameters"], *self._transient, "_state"}
        attached = {key: value for key, value in vars(self).items() if key not in own}
        return state | to_pickle(state["fitted"]) | {"attached": attached}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["attached"])
        self._import_state(state | {"fitted": from_pickle(state)})

    @classmethod
    @cache
    def _defaults(cls) -> dict[str, Any]:
        parameters = inspect.signature(cls).parameters
        return {name: parameter.default for name, parameter in parameters.items()}

    def _export_state(self) -> dict[str, Any]:
        own = vars(self)
        return {
            **_STAMP,
            "estimator": own_class(type(self)).__name__,
            "parameters": {name: own[name] for name in self._defaults() if name in own},
            "fitted": self._export_fitted(),
        }

    def _export_fitted(self) -> Record | None:
        return (
            write_record(self._consistent_state()) if "_state" in vars(self) else None
        )

    def _consistent_state(self) -> Any:
        return self._state

    def _import_state(self, state: dict[str, Any]) -> None:
        state = migrate(state, self)
        # A parameter that is newer than the state keeps its default.
        if unknown := state["parameters"].keys() - self._defaults().keys():
            raise ValueError(f"unknown parameters {sorted(unknown)}")
        vars(self).update(self._defaults() | state["parameters"])
        if state["fitted"] is not None:
            self._state = self._read_fitted(state["fitted"])

    def _read_fitted(self, record: Any) -> Any:
        return read_record(record)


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


def to_pickle(fitted: Record | None) -> dict[str, Any]:
    """Return a versioned state of built-in types, arrays and the user's objects.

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
        check_is_fitted(estimator)
    except _READ_ERRORS as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ModelFileError(
            f"was altered or is inconsistent: {cause.rstrip('.')}"
        ) from error
    # The checksum comes last, since an inconsistency that can be named says more.
    if not intact:
        raise ModelFileError("was altered: its checksum does not match its content")
    return estimator
