"""The format of models and snapshots: JSON and arrays, versioned and checksummed. No pickle.

| bytes | holds |
|---|---|
| 10 | `FIRSTSIGHT` |
| 2 | the format version, little-endian |
| 32 | SHA-256 of all that follows |
| 4 | the header's length, little-endian |
| … | the header: JSON with `meta`, and each array's name, type and shape |
| … | each array's bytes in turn, little-endian, in C order |
"""

import hashlib
import math
import os
import struct
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from firstsight.errors import InputError

VERSION = 2
_MAGIC = b"FIRSTSIGHT"
_PREFIX = struct.Struct("<10sH32s")
_LENGTH = struct.Struct("<I")

Arrays = dict[str, np.ndarray]


class _Entry(msgspec.Struct, array_like=True):
    name: str
    dtype: Literal["<f8", "<f4", "<i8", "<i4", "|u1", "|b1"]
    shape: tuple[int, ...]


class _Header(msgspec.Struct):
    meta: msgspec.Raw
    arrays: list[_Entry]


def pack(meta: object, arrays: Mapping[str, np.ndarray]) -> bytes:
    entries = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    header = msgspec.json.encode({"meta": meta, "arrays": entries})
    body = b"".join([_LENGTH.pack(len(header)), header, *(a.tobytes() for a in arrays.values())])
    return _PREFIX.pack(_MAGIC, VERSION, hashlib.sha256(body).digest()) + body


def unpack[Meta](data: bytes, meta: type[Meta]) -> tuple[Meta, Arrays]:
    """Read what `pack` wrote. An error's message goes on from the name of the file."""
    if not data.startswith(_MAGIC):
        raise InputError("is not a Firstsight model; `firstsight train` makes one")
    body = memoryview(data)[_PREFIX.size :]
    if len(body) < _LENGTH.size:
        raise InputError("is truncated")
    _, version, digest = _PREFIX.unpack_from(data)
    if version > VERSION:
        raise InputError(f"has format {version}, newer than this release's {VERSION}; upgrade")
    if version < 1 or hashlib.sha256(body).digest() != digest:
        raise InputError("is truncated or altered: its checksum does not match")
    try:
        at = _LENGTH.size + _LENGTH.unpack_from(body)[0]
        header = msgspec.json.decode(body[_LENGTH.size : at], type=_Header)
        arrays = {}
        for entry in header.arrays:
            flat = np.frombuffer(body, entry.dtype, math.prod(entry.shape), at)
            arrays[entry.name] = flat.reshape(entry.shape).copy()
            at += flat.nbytes
        return msgspec.json.decode(header.meta, type=meta), arrays
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"is malformed: {error}") from None


def version_of(data: bytes) -> int:
    """The format that data claims to have. `unpack` checks the rest."""
    return int.from_bytes(data[len(_MAGIC) : len(_MAGIC) + 2], "little")


def nest(**groups: Mapping[str, np.ndarray]) -> Arrays:
    """Gather groups of arrays under names such as `memory/points`."""
    return {f"{group}/{name}": a for group, arrays in groups.items() for name, a in arrays.items()}


def group(arrays: Arrays, name: str) -> dict[str, Any]:
    """One group of those that `nest` gathered."""
    prefix = f"{name}/"
    return {key.removeprefix(prefix): a for key, a in arrays.items() if key.startswith(prefix)}


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path at which `replacing` could not put a file."""
    given, folder = Path(path), Path(path).resolve().parent
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {folder}")
    if given.exists() and not given.is_file():
        what = "a folder" if given.is_dir() else "not a regular file"
        raise InputError(f"cannot write {path}: it is {what}")
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: {folder} is not writable")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only if all goes well."""
    check_writable(path)
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".firstsight-") as folder:
        draft = Path(folder, target.name)
        yield draft
        draft.replace(target)
