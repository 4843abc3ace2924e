from pathlib import Path

import pytest
from PIL import Image

from inbook.utils.data import DataLoader
from inbook.vision import transforms
from inbook.vision.datasets import DatasetFolder, ImageFolder

IMAGES = ["Dog/1.PNG", "cat/10.png", "cat/2.bmp", "cat/more/0.png"]
LITTER = [
    "notes.txt",
    "cat/Thumbs.db",
    "cat/._2.bmp",
    "cat/.ipynb_checkpoints/2.png",
    ".git/a",
    "__MACOSX/a.png",
]


@pytest.fixture
def root(tmp_path):
    for name in IMAGES + LITTER:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("not an image")
    for number, name in enumerate(IMAGES):
        Image.new("L", (3 + number, 4), number).save(tmp_path / name)
    return tmp_path


def test_classes_and_files_are_sorted_and_litter_is_left_out(root):
    pets = ImageFolder(root)
    assert (pets.classes, pets.class_to_idx) == (["Dog", "cat"], {"Dog": 0, "cat": 1})
    assert pets.imgs == [
        (str(root / name), target) for name, target in zip(IMAGES, [0, 1, 1, 1], strict=True)
    ]
    assert (pets.targets, pets[2][0].getpixel((0, 0))) == ([0, 1, 1, 1], (2, 2, 2))


def test_batches_from_workers(root):
    steps = transforms.Compose([transforms.Resize((2, 2)), transforms.PILToTensor()])
    ((images, targets),) = DataLoader(ImageFolder(str(root), steps, lambda number: -number), 4, num_workers=1)
    assert (images[:, 0, 0, 0].tolist(), targets.tolist()) == ([0, 1, 2, 3], [0, -1, -1, -1])


def test_other_choices_of_file(root):
    bitmaps = ImageFolder(root, is_valid_file=lambda path: path.endswith("bmp"), allow_empty=True)
    assert bitmaps.samples == [(str(root / "cat/2.bmp"), 1)]
    others = DatasetFolder(root, lambda path: Path(path).read_text(), ".DB", allow_empty=True)
    assert list(others) == [("not an image", 1)]


def test_bad_folders_and_files_are_named(root):
    with pytest.raises(FileNotFoundError, match="no class folders"):
        ImageFolder(root / "Dog")
    (root / IMAGES[2]).write_bytes((root / IMAGES[2]).read_bytes()[:-9])
    with pytest.raises(OSError, match=r"2\.bmp"):
        ImageFolder(root)[2]
    (root / "eel").mkdir()
    with pytest.raises(FileNotFoundError, match=r"eel.*allow_empty"):
        ImageFolder(root)
