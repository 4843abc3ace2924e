"""Changes of colour, tone and sharpness. Pillow does them for its images, and ops for tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence

from PIL import Image, ImageEnhance, ImageOps

import inbook
from inbook import Tensor
from inbook.nn.functional import conv2d
from inbook.vision.transforms._conversion import convert_image_dtype, pil_to_tensor, to_pil_image
from inbook.vision.transforms._geometry import pad
from inbook.vision.transforms._images import (
    Picture,
    Sizes,
    as_float_batch,
    get_dimensions,
    height_and_width,
    restored,
    white,
)


def _channels(img: Tensor) -> int:
    if get_dimensions(img)[0] not in (1, 3) or img.ndim < 3:
        raise TypeError(f"Colours need a tensor of shape (..., 1 or 3, H, W), but got {tuple(img.shape)}")
    return img.shape[-3]


def _check_factor(name: str, factor: float) -> None:
    if not factor >= 0:
        raise ValueError(f"{name}_factor can't be negative, but got {factor}")


def _blend(img: Tensor, dull: Tensor | float, factor: float) -> Tensor:
    """A factor of 0 gives `dull`, 1 gives the image, and more exaggerates their difference."""
    return (float(factor) * img + (1.0 - factor) * dull).clamp(0, white(img.dtype)).to(img.dtype)


def rgb_to_grayscale(img: Picture, num_output_channels: int = 1) -> Picture:
    """Return the brightness as the eye sees it, in one channel or in three equal ones."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, but got {num_output_channels}")
    if isinstance(img, Image.Image):
        return img.convert("L") if num_output_channels == 1 else img.convert("L").convert("RGB")
    if _channels(img) == 1:
        gray = img.clone()
    else:
        red, green, blue = img.split(1, dim=-3)
        gray = (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)
    return gray if num_output_channels == 1 else inbook.cat([gray] * 3, dim=-3)


def adjust_brightness(img: Picture, brightness_factor: float) -> Picture:
    """Scale the distance from black."""
    _check_factor("brightness", brightness_factor)
    if isinstance(img, Image.Image):
        return ImageEnhance.Brightness(img).enhance(brightness_factor)
    _channels(img)
    return _blend(img, 0, brightness_factor)


def adjust_contrast(img: Picture, contrast_factor: float) -> Picture:
    """Scale the distance from the image's mean grey."""
    _check_factor("contrast", contrast_factor)
    if isinstance(img, Image.Image):
        return ImageEnhance.Contrast(img).enhance(contrast_factor)
    gray = rgb_to_grayscale(img)
    mean = (gray if gray.is_floating_point() else gray.float()).mean((-3, -2, -1), keepdim=True)
    return _blend(img, mean, contrast_factor)


def adjust_saturation(img: Picture, saturation_factor: float) -> Picture:
    """Scale each pixel's distance from its own grey."""
    _check_factor("saturation", saturation_factor)
    if isinstance(img, Image.Image):
        return ImageEnhance.Color(img).enhance(saturation_factor)
    return img if _channels(img) == 1 else _blend(img, rgb_to_grayscale(img), saturation_factor)


def adjust_hue(img: Picture, hue_factor: float) -> Picture:
    """Move each colour round the colour wheel, by -0.5 to 0.5 of a turn."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"hue_factor must be from -0.5 to 0.5, but got {hue_factor}")
    if isinstance(img, Image.Image):
        if len(img.getbands()) == 1 and img.mode != "P":
            return img
        hues, *others = img.convert("HSV").split()
        hues = hues.point([(level + int(hue_factor * 255)) % 256 for level in range(256)])
        return Image.merge("HSV", (hues, *others)).convert(img.mode)
    if _channels(img) == 1:
        return img
    colors = img if img.is_floating_point() else convert_image_dtype(img)
    red, green, blue = colors.split(1, dim=-3)
    high = colors.amax(-3, keepdim=True)
    chroma = high - colors.amin(-3, keepdim=True)
    # The wheel has six parts, with red at 0, green at 2 and blue at 4.
    hue = inbook.where(high == green, 2 * chroma + blue - red, 4 * chroma + red - green)
    hue = inbook.where(high == red, green - blue, hue) / inbook.where(chroma == 0, 1, chroma)
    place = (hue + 6 * hue_factor + colors.new_tensor([5, 3, 1]).reshape(3, 1, 1)) % 6
    return convert_image_dtype(high - chroma * inbook.minimum(place, 4 - place).clamp(0, 1), img.dtype)


def _filtered(img: Tensor, kernel: Tensor) -> Tensor:
    batch = as_float_batch(img)
    planes = conv2d(batch.flatten(0, 1)[:, None], kernel.to(batch)[None, None])
    return restored(planes, img)


def adjust_sharpness(img: Picture, sharpness_factor: float) -> Picture:
    """Scale the distance from a slightly blurred copy."""
    _check_factor("sharpness", sharpness_factor)
    if isinstance(img, Image.Image):
        return ImageEnhance.Sharpness(img).enhance(sharpness_factor)
    if min(get_dimensions(img)[1:]) < 3:
        return img
    blurred = img.clone()
    kernel = inbook.tensor([[1, 1, 1], [1, 5, 1], [1, 1, 1]], device="cpu").double() / 13
    blurred[..., 1:-1, 1:-1] = _filtered(img, kernel)
    return _blend(img, blurred, sharpness_factor)


def gaussian_blur(img: Picture, kernel_size: Sizes, sigma: float | Sequence[float] | None = None) -> Picture:
    """Blur with a kernel of odd (width, height). By default `sigma` grows with the kernel."""
    sides = height_and_width(kernel_size, "kernel_size")
    if sigma is None:
        sigma = [0.15 * side + 0.35 for side in sides]
    sigmas = list(sigma) if isinstance(sigma, Sequence) else [sigma]
    if not (all(side % 2 for side in sides) and len(sigmas) in (1, 2) and min(sigmas) > 0):
        raise ValueError(f"kernel_size must be odd and sigma positive, but got {kernel_size} and {sigma}")
    if isinstance(img, Image.Image):
        return to_pil_image(gaussian_blur(pil_to_tensor(img), sides, sigmas), img.mode)
    offsets = (inbook.arange(side, dtype=inbook.float64, device="cpu") - side // 2 for side in sides)
    across, down = (
        (-0.5 * (offset / spread) ** 2).softmax(0)
        for offset, spread in zip(offsets, (sigmas[0], sigmas[-1]), strict=True)
    )
    return _filtered(pad(img, [side // 2 for side in sides], padding_mode="reflect"), down[:, None] * across)


def invert(img: Picture) -> Picture:
    """Return the negative."""
    get_dimensions(img)
    return ImageOps.invert(img) if isinstance(img, Image.Image) else white(img.dtype) - img


def solarize(img: Picture, threshold: float) -> Picture:
    """Invert the values that are at least `threshold`."""
    if isinstance(img, Image.Image):
        return ImageOps.solarize(img, math.ceil(threshold))
    inverted = invert(img)
    if threshold > white(img.dtype):
        raise ValueError(f"threshold={threshold} is above white, which is {white(img.dtype)} in {img.dtype}")
    return img.where(img < threshold, inverted)


def posterize(img: Picture, bits: int) -> Picture:
    """Keep only the highest `bits` bits, from 0 to 8, of each value."""
    if bits not in range(9):
        raise ValueError(f"bits must be from 0 to 8, but got {bits}")
    if isinstance(img, Image.Image):
        return ImageOps.posterize(img, bits)
    _channels(img)
    if img.is_floating_point():
        return (img * (1 << bits)).floor().clamp(0, (1 << bits) - 1) / (1 << bits)
    return img & (white(img.dtype) - (white(img.dtype) >> bits))


def autocontrast(img: Picture) -> Picture:
    """Stretch each channel so that its darkest value is black and its brightest white."""
    if isinstance(img, Image.Image):
        return ImageOps.autocontrast(img)
    _channels(img)
    values, top = img if img.is_floating_point() else img.float(), white(img.dtype)
    low = values.amin((-2, -1), keepdim=True)
    span = values.amax((-2, -1), keepdim=True) - low
    stretched = ((values - low) * (top / inbook.where(span == 0, 1, span))).clamp(0, top)
    return values.where(span == 0, stretched).to(img.dtype)


def equalize(img: Picture) -> Picture:
    """Spread each channel's values so that its histogram is about flat."""
    if isinstance(img, Image.Image):
        return ImageOps.equalize(img)
    _channels(img)
    planes = convert_image_dtype(img, inbook.uint8).flatten(0, -3).flatten(1).long()
    counts = planes.new_zeros(len(planes), 256).scatter_add(1, planes, inbook.ones_like(planes))
    # As in Pillow, the brightest value that occurs takes no share of the range.
    step = (planes.shape[1] - counts.gather(1, planes.amax(1, keepdim=True))) // 255
    levels = ((counts.cumsum(1) - counts + step // 2) // step.clamp(min=1)).clamp(max=255)
    spread = inbook.where(step == 0, planes, levels.gather(1, planes))
    return convert_image_dtype(spread.to(inbook.uint8).reshape(img.shape), img.dtype)
