"""MNIST and Fashion-MNIST, in torchvision's folder layout."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from PIL import Image

import inbook
from inbook.vision import _download
from inbook.vision._idx import DamagedFileError, read_idx
from inbook.vision.datasets._files import entries
from inbook.vision.datasets.vision import VisionDataset

__all__ = ["MNIST", "FashionMNIST"]

_MAX_DOWNLOAD = 64 << 20  # the largest file has 26 MB

# The two data sets' files have the same names, so they are told apart by how their labels start.
_KNOWN_LABELS = {
    (5, 0, 4, 1, 9, 2, 1, 3, 1, 4): "MNIST",
    (7, 2, 1, 0, 4, 1, 4, 9, 5, 9): "MNIST",
    (9, 0, 0, 3, 0, 2, 7, 2, 5, 5): "FashionMNIST",
    (9, 2, 1, 1, 6, 1, 4, 6, 5, 7): "FashionMNIST",
}


class MNIST(VisionDataset):
    """Handwritten digits, by Yann LeCun, Corinna Cortes and Christopher Burges.

    There are 60,000 grey 28×28 images for training and 10,000 for testing. A sample is
    (PIL image, class number). `data` holds all the pixels as uint8, and `targets` all the classes.

    Args:
        root: The folder that holds the IDX files, directly or in `<class name>/raw`.
        train: Whether to read the training set or the test set.
        transform: Applied to each image.
        target_transform: Applied to each class number.
        download: Whether to fetch missing files into `root/<class name>/raw`.
    """

    mirrors: ClassVar[list[str]] = [
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
    ]
    resources: ClassVar[list[tuple[str, str]]] = [
        ("train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
        ("train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"),
        ("t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"),
        ("t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"),
    ]
    classes: ClassVar[list[str]] = [
        f"{digit} - {word}"
        for digit, word in enumerate(
            ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
        )
    ]
    _name = "MNIST"  # a user's subclass keeps it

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
        if download:
            self.download()
        image_file, label_file = self._locate(train)
        self.data = self._read(image_file, 3, repair=download)
        self.targets = self._read(label_file, 1, repair=download).to(inbook.int64)
        if len(self.data) != len(self.targets):
            raise RuntimeError(
                f"{image_file} has {len(self.data)} images, but {label_file} has {len(self.targets)} labels"
            )

    @property
    def raw_folder(self) -> str:
        """Where downloaded files go."""
        return os.path.join(os.path.expanduser(self.root), type(self).__name__, "raw")

    @property
    def class_to_idx(self) -> dict[str, int]:
        """Each class's number, by its name."""
        return {name: number for number, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._transformed(Image.fromarray(self.data[index].numpy()), int(self.targets[index]))

    def extra_repr(self) -> str:
        """Which of the two sets this is."""
        return f"Split: {'Train' if self.train else 'Test'}"

    def download(self) -> None:
        """Fetch the files that are missing, of the training set and of the test set."""
        for train in (True, False):
            try:
                self._locate(train)
            except _NotFoundError:
                for name in _file_names(train):
                    if _find_file(Path(self.raw_folder), name) is None:
                        self._fetch(name)

    def _fetch(self, name: str) -> Path:
        archive = Path(self.raw_folder, f"{name}.gz")
        _download.download(self.mirrors, archive, dict(self.resources)[archive.name], _MAX_DOWNLOAD)
        return _download.gunzip(archive)  # torchvision reads only unpacked files

    def _read(self, path: Path, ndim: int, repair: bool) -> inbook.Tensor:
        try:
            values = read_idx(path, ndim)
        except DamagedFileError:
            # What a broken download left is fetched again. Files that the user put elsewhere are theirs.
            name = path.name.removesuffix(".gz")
            if not (repair and path.parent == Path(self.raw_folder) and name in _file_names(self.train)):
                raise
            values = read_idx(self._fetch(name), ndim)
        return inbook.from_numpy(values)

    def _locate(self, train: bool) -> tuple[Path, Path]:
        """The image file and the label file, from the first folder that has both."""
        root = Path(self.root).expanduser()
        named = entries(root, type(self).__name__)
        raw = [folder for parent in named for folder in entries(parent, "raw")]
        names = _file_names(train)
        problem = f"Looked for {' and '.join(names)}, gzipped or not, in {self.raw_folder} and in {root}."
        for folder in (*raw, *named, root):
            images, labels = (_find_file(folder, name) for name in names)
            if images is None or labels is None:
                continue
            if folder == root:
                owner = _KNOWN_LABELS.get(tuple(read_idx(labels, 1)[:10].tolist()), self._name)
                if owner != self._name:
                    problem = f"The files in {root} are those of {owner}, not {self._name}."
                    break
            return images, labels
        raise _NotFoundError(f"Dataset not found. {problem} Pass download=True to fetch it.")


class FashionMNIST(MNIST):
    """Pictures of ten kinds of clothing, by Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando).

    Its sizes, file format and arguments are those of `MNIST`.
    """

    mirrors: ClassVar[list[str]] = [
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    ]
    resources: ClassVar[list[tuple[str, str]]] = [
        ("train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"),
        ("train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"),
        ("t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"),
        ("t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"),
    ]
    classes: ClassVar[list[str]] = [
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    ]
    _name = "FashionMNIST"


class _NotFoundError(RuntimeError):
    """A RuntimeError, since that is what programs written for torchvision catch."""


def _file_names(train: bool) -> tuple[str, str]:
    split = "train" if train else "t10k"
    return f"{split}-images-idx3-ubyte", f"{split}-labels-idx1-ubyte"


def _find_file(folder: Path, name: str) -> Path | None:
    """The file `name`, unpacked for choice. Some unzip tools put it in a folder of its own name."""
    for parent in (folder, *entries(folder, name)):
        for entry in (*entries(parent, name), *entries(parent, f"{name}.gz")):
            if entry.is_file():
                return entry
    return None
