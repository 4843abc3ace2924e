import numpy as np
import pytest
import torch
from PIL import Image

import inbook
from inbook.vision.transforms import Compose, Lambda, Normalize, ToTensor

PIXELS = np.random.default_rng(0).permutation(768).astype(np.uint8).reshape(8, 32, 3)


def scaled(pixels):
    return (torch.tensor(np.atleast_3d(pixels).copy()).permute(2, 0, 1) / 255).tolist()


@pytest.mark.parametrize("mode", ["L", "P", "LA", "RGB", "RGBA"])
def test_images_of_bytes_are_scaled(mode):
    image = Image.fromarray(PIXELS).convert(mode)
    tensor = ToTensor()(image)
    assert (tensor.dtype, tensor.is_contiguous()) == (inbook.float32, True)
    assert tensor.tolist() == scaled(np.asarray(image))


@pytest.mark.parametrize("pixels", [PIXELS, PIXELS[..., 0], PIXELS[::-1, :, ::-1]])
def test_arrays_of_bytes_are_scaled(pixels):
    assert ToTensor()(pixels).tolist() == scaled(pixels)


@pytest.mark.parametrize(
    ("mode", "value", "dtype"),
    [("1", 1, "float32"), ("I", -70000, "int32"), ("I;16", 65535, "int32"), ("F", 300.5, "float32")],
)
def test_other_pixels_keep_their_values(mode, value, dtype):
    tensor = ToTensor()(Image.new(mode, (2, 1), value))
    assert (tensor.dtype, tensor.tolist()) == (getattr(inbook, dtype), [[[value, value]]])


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize(("mean", "std"), [(0.5, 0.25), ((0.1,), (0.3,)), ([0.4, 0.5, 0.6], np.arange(1, 4))])
def test_normalize(mean, std, inplace):
    image = ToTensor()(PIXELS)
    result = Normalize(mean, std, inplace)(image)
    shift, scale = (torch.tensor(values, dtype=torch.float32).reshape(-1, 1, 1) for values in (mean, std))
    assert result.tolist() == ((torch.tensor(scaled(PIXELS)) - shift) / scale).tolist()
    assert image.tolist() == (result.tolist() if inplace else scaled(PIXELS))


def test_compose_goes_in_order():
    assert Compose([Lambda(lambda x: x + 1), str])(1) == "2"


@pytest.mark.parametrize(
    ("mistake", "error", "cause"),
    [
        (lambda: ToTensor()(inbook.ones(2, 2)), TypeError, "got Tensor"),
        (lambda: ToTensor()(np.ones(4)), ValueError, r"\(4,\)"),
        (lambda: Compose([ToTensor])(PIXELS), TypeError, r"ToTensor\(\)"),
        (lambda: Lambda(3), TypeError, "got int"),
        (lambda: Normalize(0, 1)(Image.new("L", (1, 1))), TypeError, "ToTensor"),
        (lambda: Normalize(0, 1)(inbook.ones(1, 2, 2, dtype=inbook.uint8)), TypeError, "uint8"),
        (lambda: Normalize(0, 1)(inbook.ones(2, 2)), ValueError, r"\(2, 2\)"),
        (lambda: Normalize(0, [1, 0])(inbook.ones(2, 2, 2)), ValueError, "zero"),
        (lambda: Normalize([0.5] * 3, 1)(inbook.ones(1, 2, 2)), RuntimeError, "3 values of mean"),
    ],
)
def test_mistakes_are_named(mistake, error, cause):
    with pytest.raises(error, match=cause):
        mistake()


def test_normalize_follows_a_change_of_statistics_or_dtype():
    normalize, image = Normalize([1.0], [2.0]), inbook.full((1, 1, 1), 5.0)
    assert normalize(image).item() == 2
    normalize.mean[0] = 0.1
    assert normalize(image).item() == pytest.approx(2.45)
    assert normalize(image.double()).item() == (5 - 0.1) / 2
