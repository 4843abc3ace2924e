"""CIFAR-10 and CIFAR-100, whose files are pickles. They are read as data, and none of their code is run."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from inbook.serialization._formats import blaming
from inbook.serialization._pickles import read_pickle
from inbook.serialization._source import BadFileError, Source, damaged
from inbook.vision import _download
from inbook.vision.datasets._files import entries
from inbook.vision.datasets.vision import VisionDataset

__all__ = ["CIFAR10", "CIFAR100"]

_MAX_DOWNLOAD = 256 << 20  # the larger archive has 170 MB
_PLANES = (3, 32, 32)


class CIFAR10(VisionDataset):
    """Small colour photographs of ten classes, by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton.

    There are 50,000 images of 32×32 for training and 10,000 for testing. A sample is (PIL image, class
    number). `data` is a NumPy array of shape (N, 32, 32, 3), and `targets` a list.

    Args:
        root: The folder that holds the batch files, directly or in the archive's own folder.
        train: Whether to read the training set or the test set.
        transform: Applied to each image.
        target_transform: Applied to each class number.
        download: Whether to fetch and unpack the archive into `root`, if files are missing or broken.
    """

    url = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    base_folder = "cifar-10-batches-py"
    _train_files: ClassVar[list[str]] = [f"data_batch_{number}" for number in range(1, 6)]
    _test_file, _meta_file = "test_batch", "batches.meta"
    _labels_key, _names_key = "labels", "label_names"

    def __init__(
        self,
        root: str | os.PathLike[str],
        train: bool = True,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        try:
            self._read()
        except RuntimeError:
            if not download:
                raise
            self.download()
            self._read()
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._transformed(Image.fromarray(self.data[index]), self.targets[index])

    def extra_repr(self) -> str:
        """Which of the two sets this is."""
        return f"Split: {'Train' if self.train else 'Test'}"

    def download(self) -> None:
        """Unpack the archive in `root`, after fetching it unless it is there and whole."""
        mirror, _, filename = self.url.rpartition("/")
        archive = Path(self.root).expanduser() / filename
        if not _download.has_checksum(archive, self.tgz_md5):
            _download.download([mirror], archive, self.tgz_md5, _MAX_DOWNLOAD)
        names = (*self._train_files, self._test_file, self._meta_file)
        _download.untar(archive, [f"{self.base_folder}/{name}" for name in names])

    def _locate(self, names: list[str]) -> list[Path]:
        root = Path(self.root).expanduser()
        for folder in (*entries(root, self.base_folder), root):
            found = [[entry for entry in entries(folder, name) if entry.is_file()] for name in names]
            if all(found):
                return [matches[0] for matches in found]
        raise RuntimeError(
            f"Dataset not found. Looked for {', '.join(names)} in {root / self.base_folder} and in {root}. "
            "Pass download=True to fetch the archive, or to unpack one that is already there."
        )

    def _read(self) -> None:
        meta, *files = self._locate(
            [self._meta_file, *(self._train_files if self.train else [self._test_file])]
        )
        with blaming(meta):
            self.classes = [_text(name) for name in _read_dict(meta)[self._names_key]]
        batches, targets = [], []
        for file in files:
            with blaming(file):
                batch = _read_dict(file)
                pixels, labels = batch["data"], [int(label) for label in batch[self._labels_key]]
                if pixels.dtype != np.uint8 or pixels.shape != (len(labels), np.prod(_PLANES)):
                    raise damaged(f"it has {len(labels)} labels for {pixels.dtype} of shape {pixels.shape}")
                if not set(labels) <= set(range(len(self.classes))):
                    raise damaged(f"it has labels outside the {len(self.classes)} classes")
            batches.append(pixels)
            targets += labels
        self.data = np.concatenate(batches).reshape(-1, *_PLANES).transpose(0, 2, 3, 1)
        self.targets = targets


class CIFAR100(CIFAR10):
    """Like `CIFAR10`, with a hundred classes."""

    url = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    base_folder = "cifar-100-python"
    _train_files: ClassVar[list[str]] = ["train"]
    _test_file, _meta_file = "test", "meta"
    _labels_key, _names_key = "fine_labels", "fine_label_names"


def _text(name: Any) -> str:
    """A copy that was saved again by Python 3 has bytes where the original has text."""
    return name.decode("latin1") if isinstance(name, bytes) else str(name)


def _read_dict(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        if file.peek(1)[:1] != b"\x80":
            raise BadFileError("it is not one of the pickles of CIFAR's Python version")
        return {_text(key): value for key, value in read_pickle(Source(file)).items()}
