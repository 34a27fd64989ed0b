"""Pickles that name no private module, and so outlive any move of a file."""

from typing import Any

from nbsgd._io.format import is_own, stored_class


class PickledByStoredName:
    """Mixin for a class of `format.CLASSES` that has its own `__getstate__`."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        if not is_own(type(self)):  # a subclass of the user's
            return super().__reduce_ex__(protocol)
        return _unpickle, (type(self).__name__,), self.__getstate__()


def _unpickle(name: str) -> Any:
    return object.__new__(stored_class(name))


# Part of the format: the package exports it, under this name, for ever.
_unpickle.__module__ = "nbsgd"
