"""Open a file that may be compressed, in any number of concatenated streams.

`bz2.open` and `lzma.open` take a later stream that they cannot read for the end of the
file, and `lzma.open` does so at the padding that xz allows. `gzip.open` does neither.
"""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

Decompressor: TypeAlias = bz2.BZ2Decompressor | lzma.LZMADecompressor

_DECOMPRESSORS: dict[str, Callable[[], Decompressor]] = {
    ".bz2": bz2.BZ2Decompressor,
    ".xz": lzma.LZMADecompressor,
}


def open_decompressed(path: Path) -> BinaryIO | gzip.GzipFile:
    """Open a file for reading bytes, decompressed as its suffix says."""
    suffix = path.suffix.lower()
    if suffix == ".gz":
        return gzip.open(path)
    if suffix in _DECOMPRESSORS:
        return io.BufferedReader(_Streams(path.open("rb"), _DECOMPRESSORS[suffix]))
    return path.open("rb")


class _Streams(io.RawIOBase):
    """The contents of a file's streams. Only zero bytes may lie between them."""

    def __init__(self, file: BinaryIO, start: Callable[[], Decompressor]) -> None:
        self._file, self._start, self._stream = file, start, start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        contents = b""
        while not contents:
            packed = b""
            if self._stream.eof:
                if not (packed := self._skip_padding()):
                    return 0
                self._stream = self._start()
            elif self._stream.needs_input and not (packed := self._read_block()):
                raise EOFError("it ends within a compressed stream")
            contents = self._stream.decompress(packed, len(buffer))
        buffer[: len(contents)] = contents
        return len(contents)

    def close(self) -> None:
        self._file.close()
        super().close()

    def _skip_padding(self) -> bytes:
        """Return the first bytes of the next stream, if there is one."""
        packed = self._stream.unused_data.lstrip(b"\0")
        while not packed and (block := self._read_block()):
            packed = block.lstrip(b"\0")
        return packed

    def _read_block(self) -> bytes:
        return self._file.read(io.DEFAULT_BUFFER_SIZE)
