"""Reads IDX, the file format of MNIST: a type code, a rank, big-endian sizes, then the values."""

from __future__ import annotations

import gzip
import io
import math
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_GZIP_MAGIC = b"\x1f\x8b"
_UNSIGNED_BYTES = b"\x00\x00\x08"
_MAX_BYTES = 1 << 30  # over twenty times MNIST's images
_CHUNK = 1 << 20


class DamagedFileError(RuntimeError):
    """A file does not hold what its name promises."""


def read_idx(path: Path, ndim: int) -> NDArray[np.uint8]:
    """The `ndim`-dimensional array of bytes in the file, which may be gzipped whatever its name."""
    with path.open("rb") as file:
        try:
            return _parse(gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP_MAGIC) else file, ndim)
        except EOFError as error:
            reason = f"is truncated: {error}"
        except (gzip.BadGzipFile, zlib.error) as error:
            reason = f"is a damaged gzip file: {error}"
        except ValueError as error:
            reason = str(error)
    raise DamagedFileError(f"{path} {reason}. Replace it, or delete it and pass download=True.")


def _parse(stream: io.BufferedIOBase, ndim: int) -> NDArray[np.uint8]:
    magic = _UNSIGNED_BYTES + bytes([ndim])
    header = stream.read(4 + 4 * ndim)
    if not magic.startswith(header[:4]):
        raise ValueError(f"is not an IDX file of {ndim}-dimensional bytes: it starts with {header!r}")
    if len(header) < 4 + 4 * ndim:
        raise EOFError("it ends inside its header")
    shape = struct.unpack(f">{ndim}I", header[4:])
    size = math.prod(shape)
    if not 0 < size <= _MAX_BYTES:
        raise ValueError(f"claims the shape {shape}, which is {'too large' if size else 'empty'}")

    # Grown as data arrives, so that a lying header costs no memory.
    values = bytearray()
    while chunk := stream.read(min(_CHUNK, size - len(values))):
        values += chunk
    if len(values) < size:
        raise EOFError(f"it has {len(values):,} of the {size:,} bytes that its shape {shape} needs")
    if stream.read(1):  # reaching the end also makes gzip verify its checksum
        raise ValueError(f"is too long: data goes on after the {size:,} bytes of its shape {shape}")
    return np.frombuffer(values, np.uint8).reshape(shape)
