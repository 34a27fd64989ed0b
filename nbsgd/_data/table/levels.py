"""Which spellings are one level, and whether groups of rows differ in their targets."""

import re
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

_DIGITS, _TRUTHS = re.compile(r"[0-9]{1,18}"), {"False": 0, "True": 1}
_DECIMAL = re.compile(r"[+-]?[0-9]{1,18}(\.[0-9]{0,9})?")
_SIGNIFICANCE = 0.01
FEW_LEVELS = 32


def verbatim_key(level: str) -> Any:
    """Return 1 for "01" and for "True", and other text as it is."""
    return int(level) if _DIGITS.fullmatch(level) else _TRUTHS.get(level, level)


def level_key(level: str) -> str:
    """Return what is the same across case, outer blanks, and "1", "1.0" or "True"."""
    text = level.strip().casefold()
    if _DECIMAL.fullmatch(text):
        return f"{Decimal(text).normalize():f}"
    return {"false": "0", "true": "1"}.get(text, text)


def is_symbol(level: str) -> bool:
    """Tell whether case is likely to matter, as in "Aa" or "AaBb" but not in "Red"."""
    if not (level.isalpha() and len(level) <= 8) or level.lower() == "no":
        return False
    return len(level) <= 2 or level not in (level.lower(), level.upper(), level.title())


class Evidence(NamedTuple):
    """The rows' targets, of shape (n, k), and how many rows each stands for."""

    targets: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, targets: np.ndarray, weights: np.ndarray | None) -> "Evidence":
        """Whole weights are counts. Others have no unit, and get a mean of one."""
        if weights is None:
            return cls(targets, np.ones(len(targets)))
        return cls(targets, weights / (weights.mean() if (weights % 1).any() else 1))

    def take(self, rows: np.ndarray) -> "Evidence":
        return Evidence(self.targets[rows], self.counts[rows])

    @property
    def centred(self) -> np.ndarray:
        return self.targets - self.counts @ self.targets / (self.counts.sum() or 1)

    @property
    def variances(self) -> np.ndarray:
        return self.counts @ np.square(self.centred) / self.counts.sum() + 1e-300

    def totals(self, codes: np.ndarray, size: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return each code's count, and its sums of the centred targets."""
        sums = [np.bincount(codes, self.counts * y, size) for y in self.centred.T]
        return np.bincount(codes, self.counts, size), np.transpose(sums)

    def differs_by(self, codes: np.ndarray) -> bool:
        """Test whether the mean targets differ by code: an analysis of variance."""
        counts, sums = self.totals(codes)
        seen = counts > 0
        between = (np.square(sums[seen]) / counts[seen, None]).sum(axis=0)
        return is_significant(between / self.variances, int(seen.sum()) - 1)

    def follows(self, scores: np.ndarray) -> bool:
        """Test whether a target rises with its column of cross-fitted `scores`."""
        own = Evidence(scores, self.counts)
        products = np.maximum(self.counts @ (own.centred * self.centred), 0)
        squares = products**2 / own.variances / self.variances / self.counts.sum()
        # Each pair of rows enters the sum twice, which doubles its variance.
        return is_significant(squares / 2, 1)


def is_significant(chi_squares: np.ndarray, degrees: int) -> bool:
    """Test the largest of several statistics, with Bonferroni's correction."""
    level = _SIGNIFICANCE / len(chi_squares)
    return degrees > 0 and bool(chdtrc(degrees, chi_squares.max()) < level)


def distinct_levels(
    names: list[str], codes: np.ndarray, evidence: Evidence
) -> tuple[str, ...]:
    """Return the levels that occur, under their commonest spellings.

    Another spelling is a level of its own if its targets differ, or if it is a symbol.
    """
    stripped: dict[str, int] = {}
    merged = [stripped.setdefault(name.strip(), len(stripped)) for name in names]
    counts, sums = evidence.totals(np.array(merged)[codes], len(stripped))
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    spellings, variances = list(stripped), evidence.variances
    commonest: dict[str, int] = {}

    def stands_apart(code: int) -> bool:
        usual = commonest.setdefault(level_key(spellings[code]), code)
        if usual == code or is_symbol(spellings[code]) or is_symbol(spellings[usual]):
            return True
        gaps = sums[code] / counts[code] - sums[usual] / counts[usual]
        noise = variances * (1 / counts[code] + 1 / counts[usual])
        return is_significant(gaps**2 / noise, 1)

    return tuple(spellings[code] for code in order if stands_apart(code))


class LevelIndex:
    """Finds a level by its spelling, or else the first one that has its key."""

    def __init__(self, levels: tuple[str, ...], is_verbatim: bool) -> None:
        self._levels, self._is_verbatim = levels, is_verbatim
        self._exact = {level: code for code, level in enumerate(levels)}
        self._by_key: dict[Any, int] | None = None

    def find(self, names: list[str]) -> np.ndarray:
        """Return each name's code. An unseen one gets the number of levels."""
        exact = self._exact
        names = names if self._is_verbatim else [name.strip() for name in names]
        return np.array(
            [exact[n] if n in exact else self._loose(n) for n in names], int
        )

    def _loose(self, name: str) -> int:
        key = verbatim_key if self._is_verbatim else level_key
        if self._by_key is None:
            pairs = [(key(level), code) for level, code in self._exact.items()]
            # Of levels with one key, a verbatim model takes the last.
            self._by_key = dict(pairs if self._is_verbatim else reversed(pairs))
        return self._by_key.get(key(name), len(self._levels))
