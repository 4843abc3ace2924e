import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import inbook
import inbook.vision.transforms as T
import inbook.vision.transforms.functional as F
from inbook.vision import tv_tensors
from inbook.vision.transforms import Compose, Lambda, Normalize, ToTensor, v2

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


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "CMYK", "I", "F"])
def test_to_a_tensor_and_back(mode):
    image = Image.fromarray(PIXELS).convert(mode)
    for pixels in (T.PILToTensor()(image), np.asarray(image), ToTensor()(image)):
        again = T.ToPILImage(mode if mode in ("CMYK", "F") else None)(pixels)
        assert (again.mode, again.tobytes()) == (mode, image.tobytes())


@pytest.mark.parametrize(
    ("values", "old", "new", "expected"),
    [
        ([0, 51, 255], "uint8", "float64", [0, 0.2, 1]),
        ([0, 0.5, 1], "float32", "uint8", [0, 127, 255]),
        ([0, 1], "float32", "int16", [0, 32767]),
        ([1, 255], "uint8", "int16", [128, 32640]),
        ([127, 32767], "int16", "uint8", [0, 255]),
    ],
)
def test_white_stays_white(values, old, new, expected):
    old, new = getattr(inbook, old), getattr(inbook, new)
    for transform in (T.ConvertImageDtype(new), v2.ToDtype(new, scale=True)):
        result = transform(inbook.tensor([[values]], dtype=old))
        assert (result.dtype, result.flatten().tolist()) == (new, pytest.approx(expected, abs=1e-15))


@pytest.mark.parametrize("angle", [0, 90, -90, 180, 450])
def test_a_quarter_turn_loses_no_pixel(angle):
    image = Image.fromarray(PIXELS[:7])
    expected = F.pil_to_tensor(image.rotate(angle, expand=True))
    assert inbook.equal(F.rotate(F.pil_to_tensor(image), angle, expand=True), expected)


@pytest.mark.parametrize("corner", [(-2, -3), (5, 30), (40, 2), (-9, 3)])
def test_a_crop_outside_the_image_is_black(corner):
    image = Image.fromarray(PIXELS)
    expected = F.pil_to_tensor(F.crop(image, *corner, 6, 7))
    assert inbook.equal(F.crop(F.pil_to_tensor(image), *corner, 6, 7), expected)


def test_padding_keeps_a_palette():
    image = Image.fromarray(PIXELS).quantize(5)
    padded = F.pad(image, 2, padding_mode="edge")
    assert padded.convert("RGB") == F.pad(image.convert("RGB"), 2, padding_mode="edge")


def test_gradients_pass_through_transforms():
    pipeline = inbook.nn.Sequential(
        v2.ToImage(), v2.Pad(1), T.Resize(4), T.RandomRotation((20, 20), "bilinear"), T.Grayscale()
    )
    image = inbook.from_numpy(PIXELS[:3, :3] / 255).requires_grad_()
    direction = inbook.linspace(-1, 1, 27, dtype=inbook.float64).reshape(3, 3, 3)
    pipeline(image).sum().backward()
    assert (image.grad * direction).sum().item() == pytest.approx(
        pipeline(direction).sum().item()
    )  # it is linear


def test_v2_changes_the_images_of_a_sample_alike_and_leaves_the_rest():
    image, label = Image.fromarray(PIXELS), inbook.tensor(3)
    pipeline = v2.Compose(
        [v2.ToImage(), v2.RandomCrop(4), v2.ToDtype(inbook.float32, scale=True), v2.Normalize([0.5], [0.5])]
    )
    same_label, first, rest = pipeline(label, image, {"other": [image], "name": "cat"})
    assert same_label is label and rest["name"] == "cat"
    assert (type(first), first.shape, first.dtype) == (tv_tensors.Image, (3, 4, 4), inbook.float32)
    assert inbook.equal(first, rest["other"][0])
    assert type(first + 1) is type(v2.ToPureTensor()(first)) is inbook.Tensor


def test_v2_takes_the_first_plain_tensor_for_the_image():
    images, labels = v2.RandomHorizontalFlip(1)(inbook.tensor([[[1, 2]]]), inbook.tensor([[3, 4]]))
    assert (images.tolist(), labels.tolist()) == ([[[2, 1]]], [[3, 4]])


def test_v2_warns_that_an_array_is_no_image():
    with pytest.warns(UserWarning, match="ToImage"):
        assert v2.Resize(4)(PIXELS) is PIXELS


def test_v2_scales_only_if_asked():
    image = v2.ToImage()(PIXELS)
    assert v2.ToDtype(inbook.float32)(image).tolist() == PIXELS.transpose(2, 0, 1).tolist()
    expected = torch.tensor(PIXELS).permute(2, 0, 1) * (1 / 255)
    assert v2.ToDtype(inbook.float32, scale=True)(image).tolist() == expected.tolist()


def test_a_pipeline_prints_its_arguments():
    assert repr(Compose([T.Resize(8), T.RandomHorizontalFlip(), ToTensor()])).splitlines()[1:4] == [
        "    Resize(size=8, interpolation=bilinear, max_size=None, antialias=True)",
        "    RandomHorizontalFlip(p=0.5)",
        "    ToTensor()",
    ]


@pytest.mark.parametrize(
    ("mistake", "error", "cause"),
    [
        ("T.Resize(0)", ValueError, "positive"),
        ("T.Resize(2.5)", TypeError, "whole number"),
        ("T.Resize((1, 2, 3))", ValueError, "1 or 2 values"),
        ("T.Resize(32, 32)", ValueError, r"\(height, width\)"),
        ("T.Resize(4)(PIXELS)", TypeError, "NumPy"),
        ("T.Resize(4, max_size=4)(image)", ValueError, "max_size"),
        ("T.Resize(4, 'lanczos')(image)", NotImplementedError, "PIL images only"),
        ("T.RandomCrop(9)(image)", ValueError, "pad_if_needed"),
        ("T.Pad(1, padding_mode='wrap')", ValueError, "padding_mode"),
        ("T.Pad(1, (1, 2))(image)", ValueError, "3 channel"),
        ("T.Pad(-4)(image)", ValueError, "nothing"),
        ("T.RandomRotation(-5)", ValueError, "degrees"),
        ("T.RandomHorizontalFlip(2)", ValueError, "probability"),
        ("T.ColorJitter(hue=0.6)", ValueError, "hue"),
        ("T.GaussianBlur(4)(image)", ValueError, "odd"),
        ("T.Grayscale()(image[:2])", TypeError, "1 or 3"),
        ("T.ToPILImage()(image[None])", ValueError, "one image"),
        ("T.ToPILImage()(image.long())", TypeError, "int64"),
        ("T.Compose(T.ToTensor())", TypeError, "list"),
        ("v2.Normalize([0], [1])(T.ToPILImage()(image))", TypeError, "takes a tensor"),
        ("T.RandomCorp", AttributeError, "nearest that it has: RandomCrop"),
        ("v2.CutMix", AttributeError, "not in it"),
        ("F.five_crop", AttributeError, "not in it"),
    ],
)
def test_bad_arguments_are_named(mistake, error, cause):
    with pytest.raises(error, match=cause):
        eval(mistake, {**globals(), "image": inbook.ones(3, 8, 8)})


def test_torchvisions_import_paths_under_the_alias():
    program = """
import inbook
inbook.alias_torch()
import torchvision.transforms.v2.functional as F2
from torchvision.datasets.folder import default_loader
from torchvision.io import read_image
from torchvision.transforms import v2
from torchvision.transforms.functional import InterpolationMode, to_pil_image
from torchvision.utils import make_grid
print(v2.Resize is inbook.vision.transforms.v2.Resize, F2.to_pil_image is to_pil_image)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "True True\n", done.stderr
