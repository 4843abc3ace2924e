"""Replacing a file in one step."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


class _NoFolderError(FileNotFoundError, RuntimeError):
    """A RuntimeError too, since that is what PyTorch raises."""


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is whole and on the disk, and otherwise never."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))  # so that a symbolic link stays one
    if not target.parent.is_dir():
        raise _NoFolderError(f"Parent directory {target.parent} does not exist. Make it with os.makedirs")
    if target.exists() and not os.access(target, os.W_OK):  # a rename would pay that no heed
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    partial = target.with_name(f".{target.name[:50]}.{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as file:
            # The file may be new, and some file systems (FAT, mounted cloud drives) keep no permissions.
            with contextlib.suppress(OSError):
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.errno is not None:
            error.filename = os.fspath(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
    _sync_folder(target.parent)


def _sync_folder(folder: Path) -> None:
    """Make a rename outlast a power cut, on the file systems that can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
