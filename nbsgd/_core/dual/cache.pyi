from typing_extensions import disjoint_base

from .gram import Gram
from .stored import ColumnGram

@disjoint_base
class ColumnCache(ColumnGram):
    def __init__(self, source: Gram, n_bytes: int) -> None: ...
    @property
    def source(self) -> Gram: ...
