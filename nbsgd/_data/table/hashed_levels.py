"""A stream's levels as random sign vectors (Weinberger et al. 2009).

A level that has not been learned gets their mean, which is zero. To tell, the stream
keeps the levels' spellings, which also lets ONNX look the vectors up.
"""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nbsgd._data.table.levels import is_symbol, level_key
from nbsgd._io.fields import stored

LEVEL_WIDTH = 16  # different levels are then about as far apart as their indicators
MOST_SPELLINGS = 20_000


@stored("HashedLevels")
@dataclass(frozen=True)
class HashedLevels:
    """A column's `spellings` so far, with their keys.

    Of too many it keeps None, and every level then counts as learned.
    """

    spellings: tuple[str, ...] | None = ()

    def updated(self, names: list[str]) -> Self:
        """Return the levels that also hold these."""
        if self.spellings is None or self._known.issuperset(names):
            return self
        new = tuple(sorted({*names, *map(_key, names)} - self._known))
        is_full = len(self.spellings) + len(new) > MOST_SPELLINGS
        return type(self)(None if is_full else self.spellings + new)

    def vectors(self, names: list[str]) -> np.ndarray:
        """Return a row for each name: a unit vector, or zeros."""
        vectors = np.zeros((len(names), LEVEL_WIDTH))
        for row, key in zip(vectors, map(_key, names), strict=True):
            if self.spellings is None or key in self._known:
                row[:] = _hashed(key)
        return vectors

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.spellings or ())


def _key(level: str) -> str:
    return level.strip() if is_symbol(level.strip()) else level_key(level)


def _hashed(key: str) -> np.ndarray:
    text = key.encode(errors="surrogatepass")
    digest = hashlib.blake2b(text, digest_size=LEVEL_WIDTH // 8).digest()
    bits = np.unpackbits(np.frombuffer(digest, np.uint8))
    return (2.0 * bits - 1) / math.sqrt(LEVEL_WIDTH)
