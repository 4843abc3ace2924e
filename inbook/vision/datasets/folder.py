"""Data sets with a folder for each class."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from PIL import Image

from inbook.core.missing import refusing_others
from inbook.vision.datasets.vision import VisionDataset

__all__ = ["IMG_EXTENSIONS", "DatasetFolder", "ImageFolder", "default_loader", "pil_loader"]

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def pil_loader(path: str | os.PathLike[str]) -> Image.Image:
    """Read an image file as RGB."""
    with Image.open(path) as image:
        try:
            return image.convert("RGB")
        except OSError as error:  # Pillow doesn't say which of the data set's files it was
            raise OSError(f"Can't read {os.fspath(path)}: {error}") from error


default_loader = pil_loader


def _is_litter(folder_name: str) -> bool:
    """Jupyter, Git and macOS leave such folders among the classes."""
    return folder_name.startswith(".") or folder_name == "__MACOSX"


def _files_under(folder: str) -> Iterator[str]:
    listings = []
    for parent, children, names in os.walk(folder, followlinks=True):
        children[:] = [child for child in children if not _is_litter(child)]
        listings.append((parent, sorted(names)))
    for parent, names in sorted(listings):
        yield from (os.path.join(parent, name) for name in names if not name.startswith("._"))


class DatasetFolder(VisionDataset):
    """The files at any depth under `root/<class name>/`. A sample is (`loader(path)`, class number).

    Classes are numbered in sorted order. `samples` lists each (path, class number).

    Args:
        root: The folder of class folders.
        loader: Reads one file.
        extensions: The endings of the files to take, in any letter case.
        transform: Applied to each loaded file.
        target_transform: Applied to each class number.
        is_valid_file: Says of each path whether to take it, in place of `extensions`.
        allow_empty: Whether a class may have no files.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        loader: Callable[[str], Any],
        extensions: str | Sequence[str] | None = None,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        if (extensions is None) == (is_valid_file is None):
            raise ValueError("Pass either extensions or is_valid_file")
        self.loader, self.extensions = loader, extensions
        listed = [extensions] if isinstance(extensions, str) else extensions or []
        endings = tuple(ending.lower() for ending in listed)
        is_wanted = is_valid_file or (lambda path: path.lower().endswith(endings))
        directory = os.path.expanduser(self.root)
        self.classes, self.class_to_idx = self.find_classes(directory)
        self.samples: list[tuple[str, int]] = []
        for name, number in sorted(self.class_to_idx.items()):
            folder = os.path.join(directory, name)
            found = [(path, number) for path in _files_under(folder) if is_wanted(path)]
            if not (found or allow_empty):
                wanted = f"ends with one of {', '.join(endings)}" if endings else "passes is_valid_file"
                raise FileNotFoundError(
                    f"No file under {folder} {wanted}. Remove that class, or pass allow_empty=True."
                )
            self.samples += found
        self.targets = [number for _, number in self.samples]

    def find_classes(self, directory: str) -> tuple[list[str], dict[str, int]]:
        """The classes' names, and each one's number. A subclass may choose others."""
        with os.scandir(directory) as listing:
            names = sorted(entry.name for entry in listing if entry.is_dir() and not _is_litter(entry.name))
        if not names:
            raise FileNotFoundError(
                f"{directory} has no class folders. The files belong in {directory}/<class name>/."
            )
        return names, {name: number for number, name in enumerate(names)}

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, target = self.samples[index]
        return self._transformed(self.loader(path), target)


class ImageFolder(DatasetFolder):
    """The images under `root/<class name>/`. A sample is (RGB PIL image, class number).

    The arguments are those of `DatasetFolder`. `imgs` is another name for `samples`.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = IMG_EXTENSIONS if is_valid_file is None else None
        super().__init__(root, loader, extensions, transform, target_transform, is_valid_file, allow_empty)
        self.imgs = self.samples


__getattr__ = refusing_others(__name__, __all__)
