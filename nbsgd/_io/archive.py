"""The container of a model file: an uncompressed .npz with a JSON header in it."""

import errno
import hashlib
import json
import math
import os
import secrets
import shutil
import sys
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

_HEADER = "header"
# Padding keeps the file's size from following the digits of a counter.
_HEADER_BLOCK = 4096
_ZIP_MAGIC = b"PK\x03\x04"


class ModelFileError(ValueError):
    """A file that cannot be loaded. The message completes "<the file> ..."."""


def write_archive(path: Path, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Write a new file and only then let it replace the old one."""
    target = path.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: its folder does not exist.")
    if target.exists() and not target.is_file():
        raise ValueError(f"path must name a regular file, but {path} is not one.")
    if target.exists() and not _is_writable(target):
        raise PermissionError(
            f"Cannot save {path}: the file is read-only. Choose another name, or make "
            "it writable."
        )
    text = json.dumps(header, allow_nan=False).encode()
    text = text.ljust(_HEADER_BLOCK * math.ceil(len(text) / _HEADER_BLOCK))
    members: dict[str, Any] = {_HEADER: np.array(text), **arrays}
    draft = target.with_name(f".nbsgd-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                _copy_access(target, draft)
            np.savez(file, **members)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    _sync_folder(target.parent)


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the header and the arrays, using no more memory than the file's size."""
    with path.open("rb") as file:
        start = file.read(len(_ZIP_MAGIC))
        if not _ZIP_MAGIC.startswith(start):
            raise ModelFileError("is not an nbsgd model file: it is no .npz archive")
        try:
            arrays = _read_members(file)
        except ModelFileError:
            raise
        except Exception as error:  # zipfile and NumPy raise a dozen unrelated types
            raise ModelFileError(f"is cut short or damaged ({error})") from error
    try:
        header = json.loads(arrays.pop(_HEADER).item())
    except (ValueError, TypeError, RecursionError) as error:
        raise ModelFileError(f"has a damaged header ({error})") from error
    if not isinstance(header, dict):
        raise ModelFileError("is not an nbsgd model file: its header is foreign")
    return header, arrays


def checksum(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    """Return the SHA-256 of the content, whatever the order it is stored in."""
    names = sorted(arrays)
    layout = [(name, arrays[name].dtype.str, arrays[name].shape) for name in names]
    digest = hashlib.sha256(json.dumps([header, layout], sort_keys=True).encode())
    for name in names:
        digest.update(arrays[name].ravel().view(np.uint8).data)
    return digest.hexdigest()


def _copy_access(old: Path, new: Path) -> None:
    """Let the same people use the new file: its group, mode, access list and owner."""
    status = old.stat()
    _assign(new, -1, status.st_gid)
    shutil.copystat(old, new)
    _assign(new, status.st_uid, -1)


def _assign(path: Path, owner: int, group: int) -> None:
    if sys.platform != "win32":
        # Only the superuser can give a file away, or to a group that it is not in.
        with suppress(OSError):
            os.chown(path, owner, group)


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # Windows opens no folder, nor POSIX an unreadable one
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some mounts cannot
            raise
    finally:
        os.close(descriptor)


def _is_writable(path: Path) -> bool:
    """Check the mode too: a rename ignores it, as `os.access` does for root."""
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & 0o222)


def _read_members(file: IO[bytes]) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if f"{_HEADER}.npy" not in archive.namelist():
            raise ModelFileError("is not an nbsgd model file: it has no header")
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ModelFileError("was altered: model files are never compressed")
        claimed = sum(max(m.file_size, m.compress_size) for m in members)
        if claimed > os.fstat(file.fileno()).st_size:
            raise ValueError("its members claim more bytes than it has")
        return {
            member.filename.removesuffix(".npy"): _read_array(archive, member)
            for member in members
        }


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as stream:
        # NumPy allocates what an array's header asks for before it reads any data.
        if npy.read_magic(stream) != (1, 0):
            raise ValueError(f"{member.filename} has an unknown layout")
        shape, _, dtype = npy.read_array_header_1_0(stream)
        if dtype.kind not in "biufSUmM" or dtype.itemsize == 0:
            raise ModelFileError(
                f"was altered: {member.filename} has dtype {dtype}, and neither "
                "pickled objects nor records are ever loaded"
            )
        if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
            raise ValueError(f"{member.filename} does not fill its shape {shape}")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
