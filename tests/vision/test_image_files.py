import io

import numpy as np
import pytest
from PIL import Image

import inbook
from inbook.vision.io import ImageReadMode, decode_image, read_file, read_image
from inbook.vision.utils import make_grid, save_image

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)


def planes(image):
    return np.atleast_3d(image).transpose(2, 0, 1).tolist()


@pytest.mark.parametrize(
    ("name", "saved"),
    [("a.JPG", "RGB"), ("a.png", "RGBA"), ("a.png", "L"), ("a.png", "P"), ("a.webp", "RGB")],
)
def test_reading_in_each_mode(tmp_path, name, saved):
    path = tmp_path / name
    Image.fromarray(PIXELS).convert(saved).save(path)
    with Image.open(path) as image:
        for mode, wanted in zip(ImageReadMode, [saved, "L", "LA", "RGB", "RGBA"], strict=True):
            for result in (read_image(path, mode), decode_image(read_file(str(path)), mode.name.lower())):
                assert (result.dtype, result.tolist()) == (inbook.uint8, planes(image.convert(wanted)))


def test_orientation_is_applied_only_if_asked(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # held a quarter turn clockwise
    Image.fromarray(PIXELS).save(tmp_path / "a.png", exif=exif)
    assert read_image(tmp_path / "a.png").tolist() == planes(PIXELS)
    assert read_image(tmp_path / "a.png", apply_exif_orientation=True).tolist() == planes(
        np.rot90(PIXELS, -1)
    )


def test_sixteen_bits_and_animations(tmp_path):
    Image.new("I;16", (1, 1), 40000).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png", "RGBA").flatten().tolist() == [40000, 40000, 40000, 65535]
    red, blue = (Image.new("RGB", (1, 1), color) for color in ("red", "blue"))
    red.save(tmp_path / "a.gif", save_all=True, append_images=[blue])
    assert read_image(tmp_path / "a.gif").flatten(1).tolist() == [[255, 0, 0], [0, 0, 255]]


@pytest.mark.parametrize("length", [0, 5, 60])
def test_a_broken_file_is_named(tmp_path, length):
    path = tmp_path / "cut.png"
    Image.fromarray(PIXELS).save(path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(RuntimeError, match=r"cut\.png"):
        read_image(path)


def test_a_grid_fills_rows_between_lines():
    images = inbook.arange(1.0, 7, requires_grad=True).reshape(3, 1, 1, 2)
    line = [9] * 7
    expected = [line, [9, 1, 2, 9, 3, 4, 9], line, [9, 5, 6, 9, 9, 9, 9], line]
    for given in (images, list(images)):
        grid = make_grid(given, nrow=2, padding=1, pad_value=9)
        assert (grid.tolist(), grid.requires_grad) == ([expected] * 3, False)
    assert make_grid(images[0, 0]).tolist() == [[[1, 2]]] * 3


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 0.25, 0.5, 1]),
        ({"scale_each": True}, [0, 1, 0, 1]),
        ({"value_range": (0, 2)}, [0, 0, 0.5, 1]),
    ],
)
def test_a_normalised_grid(options, expected):
    images = inbook.tensor([-1.0, 0, 1, 3]).reshape(2, 1, 1, 2)
    assert make_grid(images, padding=0, normalize=True, **options)[0, 0].tolist() == expected
    assert images.flatten().tolist() == [-1, 0, 1, 3]


def test_saving_rounds_and_clips(tmp_path):
    image, stream = inbook.tensor([[-1, 0.003, 0.5, 2]]), io.BytesIO()
    save_image(image, tmp_path / "a.png")
    save_image(image, stream, format="png")
    assert read_image(tmp_path / "a.png").tolist() == [[[0, 1, 128, 255]]] * 3
    assert stream.getvalue() == (tmp_path / "a.png").read_bytes()


@pytest.mark.parametrize(
    ("mistake", "error", "cause"),
    [
        (lambda: make_grid(PIXELS), TypeError, "ndarray"),
        (lambda: make_grid(inbook.ones(4)), ValueError, r"\(4,\)"),
        (lambda: make_grid(inbook.ones(2, 1, 2, 2), nrow=0), ValueError, "nrow"),
        (lambda: save_image(inbook.ones(8, 2, 2), io.BytesIO()), ValueError, "8 channels"),
        (lambda: save_image(inbook.ones(2, 2).byte(), io.BytesIO()), TypeError, "255"),
        (lambda: read_image("no/such.png"), RuntimeError, "no/such.png"),
        (lambda: read_image("no/such.png"), FileNotFoundError, "no/such.png"),
        (lambda: read_image("a.png", "colour"), ValueError, "GRAY"),
        (lambda: decode_image(inbook.ones(3)), RuntimeError, "uint8"),
    ],
)
def test_mistakes_are_named(mistake, error, cause):
    with pytest.raises(error, match=cause):
        mistake()
