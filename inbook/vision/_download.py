"""Fetches data files. A file appears under its name whole and verified, or not at all."""

from __future__ import annotations

import contextlib
import gzip
import hashlib
import http.client
import shutil
import tarfile
import tempfile
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from tqdm import tqdm

_TIMEOUT = 30  # seconds of silence
_CHUNK = 1 << 16


def download(mirrors: Sequence[str], target: Path, md5: str, max_bytes: int) -> None:
    """Fetch the file named like `target` from the first mirror that has it with this checksum."""
    failures = []
    with _atomic_write(target) as file:
        for mirror in mirrors:
            url = f"{mirror.rstrip('/')}/{target.name}"
            try:
                return _fetch(url, file, md5, max_bytes)
            except (OSError, http.client.HTTPException, ValueError) as error:
                failures.append(f"\n  {url}: {error}")
        raise RuntimeError(
            f"Could not download {target.name}. You can put a copy in {target.parent} yourself."
            + "".join(failures)
        )


def gunzip(archive: Path) -> Path:
    """Unpack `name.gz` to `name` beside it, and return that path."""
    target = archive.with_suffix("")
    with gzip.open(archive) as source, _atomic_write(target) as file:
        shutil.copyfileobj(source, file)
    return target


def untar(archive: Path, names: Sequence[str]) -> None:
    """Unpack the files of these names beside the archive, and nothing else that it holds."""
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.name in names and member.isfile() and (source := tar.extractfile(member)):
                with _atomic_write(archive.parent / member.name) as file:
                    shutil.copyfileobj(source, file)


def has_checksum(path: Path, md5: str) -> bool:
    """Whether the file is there, with this checksum."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest() == md5


def _fetch(url: str, file: BinaryIO, md5: str, max_bytes: int) -> None:
    file.seek(0)
    file.truncate()
    digest = hashlib.md5(usedforsecurity=False)
    with (
        urllib.request.urlopen(url, timeout=_TIMEOUT) as response,
        tqdm(desc=url.rpartition("/")[2], unit="B", unit_scale=True) as bar,
    ):
        bar.reset(int(response.headers.get("Content-Length", 0)) or None)
        while chunk := response.read(_CHUNK):
            if file.tell() + len(chunk) > max_bytes:
                raise ValueError(f"the file is too large: over {max_bytes:,} bytes")
            file.write(chunk)
            digest.update(chunk)
            bar.update(len(chunk))
    if digest.hexdigest() != md5:
        raise ValueError(f"the {file.tell():,} bytes received have checksum {digest.hexdigest()}, not {md5}")


@contextlib.contextmanager
def _atomic_write(target: Path) -> Iterator[BinaryIO]:
    target.parent.mkdir(parents=True, exist_ok=True)
    # A temporary folder, since a temporary file would be readable by its owner alone.
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
        partial = Path(folder, target.name)
        with partial.open("wb") as file:
            yield file
        partial.replace(target)
