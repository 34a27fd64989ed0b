"""Read LIBSVM text in chunks.

scikit-learn's parser does the work. It knows neither lines nor tokens when it fails,
so a batch that it refuses, or might misread, is gone through again here, token by
token, to sort the indices or to say exactly what is wrong.
"""

import io
import lzma
import math
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from scipy import sparse

from nbsgd._common.parameters import check_flag, check_number, check_path
from nbsgd._io.compression import open_decompressed

Chunk: TypeAlias = tuple[sparse.csr_matrix, np.ndarray]

MAX_LINE_LENGTH = 1 << 24
_BATCH_LENGTH = 1 << 22  # characters held as text at one time

# The comment that scikit-learn's dump_svmlight_file puts above the rows.
_HEADER = re.compile(r"\s*Column indices are (zero|one)-based\s*")
_INDEX = re.compile(r"\+?[0-9]{1,20}")
_QUERY = re.compile(r"qid:\S+")
# Python's float() reads 1_0 as 10, and the parser skips any token that starts with qid.
_MISREAD = (re.compile(rb"_"), re.compile(rb"qid(?!:\S)"))
# A multi-label file has lists of labels, and lines with none.
_NOT_ONE_LABEL = re.compile(r"[-+.0-9]*(,[-+.,0-9]*|:[-+.0-9eE]+)")
# What decoding leaves of bytes that are not UTF-8 text.
_NOT_TEXT = re.compile("[\x00-\x08\ufffd]")

_NOT_UTF8 = (
    ". The file must be UTF-8 text, with no header. If it is in another encoding, such "
    "as UTF-16, save it as UTF-8. If it is compressed, end its name in .gz, .bz2 or .xz"
)
_MULTI_LABEL = (
    ". A line with several labels or none belongs to a multi-label file, which is not "
    "supported: keep one label a line, with a point as its decimal mark"
)
_INDEX_ZERO = (
    "If the file holds a precomputed kernel, where 0: gives the row's number, it "
    "cannot be read as rows: build the square matrix for kernel='precomputed'. Only "
    "if its columns count from 0, pass zero_based=True"
)


def iter_svmlight(
    path: str | os.PathLike[str],
    *,
    n_features: int,
    chunk_size: int = 10_000,
    zero_based: bool | None = None,
) -> Iterator[Chunk]:
    """Read a file of LIBSVM (SVMlight) text chunk by chunk, in constant memory.

    Each line is ``label index:value index:value ...``, in any order of indices, and
    of at most 16,777,216 characters. Comments after ``#``, blank lines, ``qid``
    fields and a byte order mark are skipped. A file without rows yields no chunk.

    Parameters
    ----------
    path : str or path-like
        UTF-8 text. A name that ends in ``.gz``, ``.bz2`` or ``.xz`` is decompressed.
    n_features : int
        The width of every chunk. It cannot be guessed without reading the whole file.
    chunk_size : int, default=10_000
        Rows in each chunk but the last.
    zero_based : bool, default=None
        Whether the first column has index 0. By default it has index 1, as in LIBSVM,
        unless the file's header says "Column indices are zero-based".
        :func:`sklearn.datasets.dump_svmlight_file` starts at 0 by default, but writes
        that header only if it is given a `comment`.

    Yields
    ------
    X : CSR matrix of shape (n_rows, n_features)
        The rows, as float64.
    y : ndarray of shape (n_rows,)
        Their labels or targets, as float64.

    Raises
    ------
    ValueError
        On reaching a bad token, a repeated index or one out of range, a header that
        contradicts `zero_based`, or damaged compression. The message gives the file,
        the line and the token.
    """
    reader = _Reader(
        check_path(path),
        check_number("n_features", n_features, low=1, high=2**31 - 1, integer=True),
        None if zero_based is None else check_flag("zero_based", zero_based),
    )
    chunk_size = check_number("chunk_size", chunk_size, low=1, integer=True)
    reader.path.stat()  # a missing file is reported now, not at the first chunk
    return reader.chunks(chunk_size)


@dataclass
class _Reader:
    path: Path
    n_features: int
    zero_based: bool | None  # None until a header or the first row settles it

    def chunks(self, chunk_size: int) -> Iterator[Chunk]:
        parts: list[Chunk] = []
        batch: dict[int, str] = {}
        length = 0
        for n_rows, (number, line) in enumerate(self._lines(), start=1):
            batch[number] = line
            length += len(line)
            if n_rows % chunk_size == 0 or length >= _BATCH_LENGTH:
                parts.append(self._parse(batch))
                batch, length = {}, 0
            if n_rows % chunk_size == 0:
                yield _join(parts)
                parts = []
        if batch:
            parts.append(self._parse(batch))
        if parts:
            yield _join(parts)

    def _lines(self) -> Iterator[tuple[int, str]]:
        """Yield the lines that hold a row, numbered, without their comments."""
        number, binary = 0, open_decompressed(self.path)
        with io.TextIOWrapper(binary, encoding="utf-8-sig", errors="replace") as file:
            while line := self._read_line(file, number := number + 1):
                content, _, comment = line.partition("#")
                if content := content.strip():
                    self.zero_based = bool(self.zero_based)
                    yield number, content
                elif header := _HEADER.fullmatch(comment):
                    self._follow_header(number, header[1] == "zero", line.strip())

    def _follow_header(self, number: int, zero_based: bool, line: str) -> None:
        if self.zero_based not in (None, zero_based):
            problem = (
                f"contradicts zero_based={self.zero_based}, as passed or as the lines "
                "above were read. Leave zero_based out, and keep rows that count their "
                "columns differently in separate files"
            )
            raise self._error(number, line, problem)
        self.zero_based = zero_based

    def _read_line(self, file: io.TextIOBase, number: int) -> str:
        try:
            line = file.readline(MAX_LINE_LENGTH + 1)
        except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
            raise ValueError(
                f"{self.path}, line {number}: the file is cut short, damaged, or not "
                f"compressed as its name says ({error})."
            ) from error
        if len(line) > MAX_LINE_LENGTH and line[-1] != "\n":
            problem = f"starts a line of over {MAX_LINE_LENGTH:,} characters, the limit"
            raise self._error(number, line[:20], problem)
        return line

    def _parse(self, batch: dict[int, str]) -> Chunk:
        text = "\n".join(batch.values()).encode()
        if not any(pattern.search(text) for pattern in _MISREAD):
            with suppress(ValueError, OverflowError):
                X, y = self._load(text)
                if np.isfinite(X.data).all() and np.isfinite(y).all():
                    return X, y
        return self._load("\n".join(map(self._tidy, batch, batch.values())).encode())

    def _load(self, text: bytes) -> Chunk:
        from sklearn.datasets import load_svmlight_file  # slow to import

        return load_svmlight_file(
            io.BytesIO(text), n_features=self.n_features, zero_based=self.zero_based
        )

    def _tidy(self, number: int, line: str) -> str:
        """Return a line with its indices sorted and no qid, or name its fault."""
        label, *tokens = line.split()
        if not _is_number(label):
            problem = "is no label. Each line must start with one finite number"
            if _NOT_ONE_LABEL.fullmatch(label):
                problem += _MULTI_LABEL
            raise self._error(number, label, problem)
        if tokens and _QUERY.fullmatch(tokens[0]):
            del tokens[0]
        entries: dict[int, str] = {}
        for token in tokens:
            index = self._index_of(number, token)
            if index in entries:
                problem = f"repeats index {index}. Give each column once"
                raise self._error(number, token, problem)
            entries[index] = token
        return " ".join([label, *(entries[index] for index in sorted(entries))])

    def _index_of(self, number: int, token: str) -> int:
        digits, _, value = token.partition(":")
        if not (_INDEX.fullmatch(digits) and _is_number(value)):
            problem = "is not of the form index:value with a finite value, as 3:0.5 is"
            raise self._error(number, token, problem)
        index = int(digits)
        column = index if self.zero_based else index - 1
        if column < 0:
            problem = "has index 0, but indices start at 1. " + _INDEX_ZERO
            raise self._error(number, token, problem)
        if column >= self.n_features:
            problem = (
                f"lies beyond n_features={self.n_features}. Raise n_features to "
                f"{column + 1} or more"
            )
            raise self._error(number, token, problem)
        return index

    def _error(self, number: int, token: str, problem: str) -> ValueError:
        if _NOT_TEXT.search(token) or (number == 1 and token[0].isalpha()):
            problem += _NOT_UTF8
        return ValueError(f"{self.path}, line {number}: {token[:60]!r} {problem}.")


def _is_number(text: str) -> bool:
    try:
        return text.isascii() and "_" not in text and math.isfinite(float(text))
    except ValueError:
        return False


def _join(parts: list[Chunk]) -> Chunk:
    matrices, labels = zip(*parts, strict=True)
    return sparse.vstack(matrices, format="csr"), np.concatenate(labels)
