"""Declared state: one writer and one checked reader for all that is stored.

A class marked with `stored` is stored as the arguments of its constructor, which it
must have as attributes. Their annotations say what the reader accepts::

    @stored("Line")
    @dataclass(frozen=True)
    class Line:
        slope: Annotated[np.ndarray, Array("n_features")]
        offset: float

A method `validate` may raise ValueError for what annotations cannot say. The stored
name and the arguments' names are part of the format: see format.py.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    TypeAlias,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from nbsgd._common.parameters import check_flag, check_number
from nbsgd._io.constraints import Sizes, own_copy
from nbsgd._io.encoding import Record, Undeclared

_Class = TypeVar("_Class", bound=type)
_Visit: TypeAlias = Callable[[Any, Any, Sizes], Any]

_CLASSES: dict[str, type] = {}
_SCALARS = {bool, int, float, str}


def stored(name: str, *, own_sizes: bool = False) -> Callable[[_Class], _Class]:
    """Declare a class as stored under `name`.

    Its "n_features" and "n_outputs" are those of the record that holds it, unless it
    has its `own_sizes`.
    """

    def register(kind: Any) -> Any:
        kind._stored_as, kind._has_own_sizes, _CLASSES[name] = name, own_sizes, kind
        return kind

    return register


def write_record(value: Any, kind: Any = object, outer: Sizes | None = None) -> Record:
    """Return a stored object as plain data, and refuse one that could not be read."""
    if not (isinstance(value, kind) and hasattr(value, "_stored_as")):
        raise ValueError(f"{type(value).__name__} is not of the kind that is stored")
    own = _CLASSES[value._stored_as]
    values = {name: getattr(value, name) for name in _declared(own)}
    record = Record(value._stored_as, _fields(own, values, outer, write_record))
    _validate(value)
    return record


def read_record(record: Any, kind: Any = object, outer: Sizes | None = None) -> Any:
    """Undo `write_record`. The result must be a `kind`."""
    if not (isinstance(record, Record) and issubclass(_CLASSES[record.name], kind)):
        raise ValueError(f"{record!r:.60} is not of the kind that is expected")
    own = _CLASSES[record.name]
    if unknown := record.fields.keys() - _declared(own).keys():
        raise ValueError(f"{record.name} has the unknown entries {sorted(unknown)}")
    value = own(**_fields(own, record.fields, outer, read_record))
    _validate(value)
    return value


def check_field(kind: type, name: str, value: Any, label: str) -> Any:
    """Return a copy of a value for one field of a class, or raise about `label`."""
    return _convert(label, value, _declared(kind)[name], Sizes(), read_record)


@cache
def _declared(kind: Any) -> dict[str, Any]:
    """Return the annotation of each of the constructor's arguments."""
    has_fields = hasattr(kind, "__match_args__")  # a dataclass or a NamedTuple
    hints = get_type_hints(kind if has_fields else kind.__init__, include_extras=True)
    return {name: hints[name] for name in inspect.signature(kind).parameters}


def _fields(
    kind: Any, values: Mapping[str, Any], outer: Sizes | None, visit: _Visit
) -> dict[str, Any]:
    sizes = Sizes(None if kind._has_own_sizes else outer)
    return {
        name: _convert(name, values[name], hint, sizes, visit)
        for name, hint in _declared(kind).items()
    }


def _convert(name: str, value: Any, hint: Any, sizes: Sizes, visit: _Visit) -> Any:
    """Check a value against its annotation. `visit` converts the stored objects."""
    origin, parts = get_origin(hint), get_args(hint)
    if hint is Any or origin is dict:
        value = value.value if isinstance(value, Undeclared) else value
        _require(name, value, origin or object)
        return Undeclared(value) if visit is write_record else value
    if origin is Annotated:
        checked = parts[1].check(name, value, sizes)
        return own_copy(checked) if visit is read_record else checked
    if origin in (list, tuple):
        _require(name, value, list | tuple)
        return origin(_convert(name, each, parts[0], sizes, visit) for each in value)
    options = set(parts) if origin in (Union, UnionType) else {hint}
    if NoneType in options and value is None:
        return None
    options.discard(NoneType)
    if options <= _SCALARS:
        return _scalar(name, value, options)
    if len(parts) == 2 and len(options) == 1:
        return _convert(name, value, options.pop(), sizes, visit)
    return visit(value, hint, sizes)


def _scalar(name: str, value: Any, options: set[type]) -> Any:
    if str in options and (isinstance(value, str) or len(options) == 1):
        return str(_require(name, value, str))
    if bool in options:
        return check_flag(name, value)
    return check_number(name, value, integer=int in options)


def _require(name: str, value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{name} has the unexpected type {type(value).__name__}")
    return value


def _validate(value: Any) -> None:
    if hasattr(value, "validate"):
        value.validate()
