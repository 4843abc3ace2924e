"""Tells from a file's first bytes how to read it, or what else it is."""

from __future__ import annotations

import contextlib
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from inbook.serialization import _pytorch
from inbook.serialization._safetensors import Reader
from inbook.serialization._source import BadFileError, PlacingError, Source, damaged, too_deep
from inbook.serialization._unpacking import unpack

_FOREIGN = {
    b"version https://git-lfs": "a Git LFS pointer, and not the file itself; fetch that with `git lfs pull`",
    b"<": "an HTML or XML page, which a failed download often leaves; download the file again",
    b"{": "JSON text, not a checkpoint; read it with json.load",
    b"\x93NUMPY": "a NumPy .npy file; read it with numpy.load",
    b"\x89HDF": "an HDF5 file, as Keras writes; read it with h5py",
    b"\x1f\x8b": "compressed with gzip; pass gzip.open(path) instead",
    b"GGUF": "a GGUF file, as llama.cpp reads",
    **dict.fromkeys(
        (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
        "a plain pickle, not a checkpoint; if you trust it, read it with pickle.load",
    ),
}
# What the parsers of JSON, zip and pickle, and the constructors, raise when a file's parts don't fit.
_SYMPTOMS = (
    *(ArithmeticError, AttributeError, EOFError, LookupError, RuntimeError, TypeError, ValueError),
    *(struct.error, zipfile.BadZipFile, zlib.error),
)


@contextlib.contextmanager
def blaming(name: object) -> Iterator[None]:
    """Turn whatever goes wrong in parsing a file into one error that names the file."""
    try:
        yield
    except PlacingError as wrapper:
        raise wrapper.args[0] from None
    except _SYMPTOMS as error:
        if isinstance(error, BadFileError):
            raise BadFileError(f"Can't load {name}: {error}") from None
        cause = too_deep() if isinstance(error, RecursionError) else damaged(f"{error!r:.200}")
        raise BadFileError(f"Can't load {name}: {cause}") from error


def read_any(source: Source, is_whole_file: bool) -> Any:
    """Read a checkpoint. In a stream that is not `is_whole_file`, more may follow it."""
    start = source.read(min(source.size, 64))
    source.seek(0)
    # A header's length may begin like any other format, but has zeros where they have none.
    if start[8:9] == b"{" and (start[4:8] == bytes(4) or not start.startswith((b"PK", b"\x80", *_FOREIGN))):
        reader = Reader(source)
        if is_whole_file and reader.end < source.size:
            raise damaged(f"{source.size - reader.end:,} stray bytes follow its last tensor")
        value = unpack(reader)
        source.seek(reader.end)
    elif start.startswith(b"PK\x03\x04"):
        value = _pytorch.read_archive(source)
    elif start.startswith(b"\x80") and _pytorch.LEGACY_MAGIC in start:
        value = _pytorch.read_legacy(source)
    else:
        raise BadFileError(f"it is {_identity(start)}")
    return value


def _identity(start: bytes) -> str:
    if not start:
        return "empty (or, if it is an open file, already read to its end: call .seek(0))"
    if len(start) <= 8:
        return f"truncated: it has only {len(start)} bytes"
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    unknown = f"neither a safetensors file nor a PyTorch checkpoint: it starts with {start[:24]!r}"
    return next((what for magic, what in _FOREIGN.items() if text.startswith(magic)), unknown)
