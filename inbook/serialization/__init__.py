"""Checkpoints: `save` writes safetensors, and `load` reads that and PyTorch's files. Neither runs code."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
from typing import IO, Any, TypeAlias

from inbook.core.errors import type_name
from inbook.core.missing import no_such_name
from inbook.serialization._atomic import atomic_write
from inbook.serialization._formats import blaming, read_any
from inbook.serialization._packing import pack
from inbook.serialization._placing import MapLocation, placer
from inbook.serialization._safetensors import writer
from inbook.serialization._source import Source

__all__ = ["load", "save"]

_File: TypeAlias = str | os.PathLike[str] | IO[bytes]


def save(
    obj: object,
    f: _File,
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write tensors and plain values, nested in dicts, lists and tuples, to a path or a binary file.

    The format is safetensors, whatever the suffix. A path is replaced in one step, so a save that fails or
    is killed leaves the earlier file whole. Of a model or an optimiser, save the `state_dict()`.
    The last three arguments choose among PyTorch's pickle formats, and must be left as they are.
    """
    if (pickle_module, pickle_protocol, _use_new_zipfile_serialization) != (pickle, 2, True):
        raise ValueError(
            "save: inbook writes safetensors and no pickle, so leave out pickle_module, pickle_protocol "
            "and _use_new_zipfile_serialization"
        )
    if not isinstance(f, str | os.PathLike):
        _check_file("save", f, "write")
    write = writer(*pack(obj))
    with atomic_write(f) if isinstance(f, str | os.PathLike) else contextlib.nullcontext(f) as file:
        write(file)
        file.flush()


def load(
    f: _File,
    map_location: MapLocation = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
) -> Any:
    """Read what `save` or `torch.save` wrote, or any safetensors file, which gives a dict of tensors.

    Args:
        f: A path, or a binary file that can seek.
        map_location: A device, a dict from saved devices to new ones, or a function of a storage and its
            saved device. With None, a GPU's tensors go back to the GPU if there is one, or else to the CPU.
        pickle_module: Must be left as it is.
        weights_only: Whatever it says, only data is read, and no code from the file is run.
        mmap: Whether to map a path's tensors, so that they are read from the disk as they are used.
    """
    if pickle_module not in (None, pickle):
        raise ValueError("load: inbook runs no code from a file, so it can't use a pickle_module")
    place = placer(map_location)
    is_path = isinstance(f, str | os.PathLike)
    if not is_path:
        _check_file("load", f, "readinto")
        if mmap:
            raise ValueError("load: mmap=True needs a path, and not an open file")
    with open(f, "rb") if isinstance(f, str | os.PathLike) else contextlib.nullcontext(f) as file:
        if not file.seekable():
            raise io.UnsupportedOperation("load: the file can't seek; pass io.BytesIO(file.read()) instead")
        source = Source(file, bool(mmap), place)
        with blaming(getattr(file, "name", "the file")):
            return read_any(source, is_whole_file=is_path)


def _check_file(function: str, file: object, method: str) -> None:
    if isinstance(file, io.TextIOBase):
        raise TypeError(f"{function}: the file is open in text mode; open it with '{method[0]}b'")
    if not hasattr(file, method):
        mend = "; the object comes first, and then the file" if function == "save" else ""
        mend = "; wrap bytes in io.BytesIO" if isinstance(file, bytes) else mend
        raise TypeError(f"{function}: f must be a path or a binary file, got {type_name(file)}{mend}")


def __getattr__(name: str) -> Any:
    raise no_such_name(__name__, name, __all__)
