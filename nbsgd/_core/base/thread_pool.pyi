from collections.abc import Callable, Iterable
from typing import Self, TypeVar, final

from typing_extensions import disjoint_base

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

@disjoint_base
class Job: ...

@final
class ThreadPool:
    def __new__(cls, n_threads: int) -> Self: ...
    @property
    def size(self) -> int: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...
    def map(
        self, function: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> list[_Result]: ...
