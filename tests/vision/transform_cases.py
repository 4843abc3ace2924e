"""Transforms written as a user writes them, and the images that they are tried on.

Run with torchvision installed, this file records what torchvision gives in `torchvision_results.json`.
"""

import contextlib
import json
import random
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

RECORD = Path(__file__).with_name("torchvision_results.json")
PIXELS = np.random.default_rng(0).integers(20, 230, (21, 30, 3), np.uint8)
CASES = """
Resize(10)
Resize([40], max_size=50)
Resize((9, 41), InterpolationMode.BICUBIC)
Resize((33, 7), InterpolationMode.NEAREST)
Resize((13, 11), 0)
CenterCrop((8, 13))
CenterCrop((26, 17))
CenterCrop(33)
Pad(2, fill=1)
Pad((1, 3), padding_mode="edge")
Pad((1, 2, 3, 4), padding_mode="reflect")
Pad((3, -2, -1, 4), padding_mode="symmetric")
Grayscale()
Grayscale(3)
RandomCrop(12)
RandomCrop((21, 30))
RandomCrop((21, 9))
RandomCrop(21, padding=4, padding_mode="reflect")
RandomCrop((28, 33), padding=(0, 1), pad_if_needed=True, padding_mode="symmetric")
RandomResizedCrop(16)
RandomResizedCrop((8, 12), scale=(0.9, 1), ratio=(0.3, 0.5))
RandomHorizontalFlip()
RandomVerticalFlip(0.7)
RandomRotation(40)
RandomRotation((-170, 20), InterpolationMode.BILINEAR, expand=True, fill=1)
RandomRotation(30, center=(4, 7), fill=(1, 0, 1))
RandomAffine(20, (0.2, 0.3), (0.7, 1.4), 15)
RandomAffine(0, shear=(-9, 20, 5, 30), interpolation=InterpolationMode.BILINEAR, fill=1, center=(3, 2))
ColorJitter(0.4, 0.4, 0.4)
ColorJitter(contrast=(0.2, 3), hue=0.5)
RandomGrayscale(0.5)
RandomInvert()
RandomAutocontrast()
RandomAdjustSharpness(2.5)
RandomSolarize(0.6)
RandomEqualize()
RandomPosterize(3)
GaussianBlur((3, 5))
RandomErasing(0.8)
RandomErasing(1, value="random")
RandomApply([RandomCrop(9), RandomHorizontalFlip()])
RandomChoice([CenterCrop(3), Pad(1), RandomCrop(5)], [1, 2, 3])
TrivialAugmentWide()
RandAugment(3)
""".strip().splitlines()


def images(library):
    planes = library.tensor(PIXELS).permute(2, 0, 1)
    batch = library.stack([planes, planes.flip(0, 1)]) / 255
    return {"pil": Image.fromarray(PIXELS), "bytes": planes, "floats": batch}


def summary(library, transforms, case, kind):
    """Of some seeded results: the next random number, a checksum of shapes and dtypes, and a projection.

    The projection moves by about the root mean square of any change in the pixels, with white as 1.
    """
    library.manual_seed(0)
    random.seed(0)
    transform, image = eval(case, vars(transforms).copy()), images(library)[kind]
    count = 4 if case.startswith(("Rand", "Color")) else 1
    if "Augment" in case:
        count = 40 if kind == "pil" else 12
    results = [np.asarray(transform(image)) for _ in range(count)]
    forms = zlib.crc32(repr([(each.shape, each.dtype.name) for each in results]).encode())
    pixels = np.concatenate([each.ravel() for each in results]) / (1 if kind == "floats" else 255)
    weights = np.random.default_rng(0).choice([-1, 1], len(pixels)) / len(pixels) ** 0.5
    return [int(library.randint(10**6, ())), forms, round(float((pixels * weights).sum()), 7)]


if __name__ == "__main__":
    import torch
    from torchvision import transforms
    from torchvision.transforms import v2

    lines = []
    for case in CASES:
        results = {}
        for version, namespace in (("v1", transforms), ("v2", v2)):
            for kind in images(torch):
                with contextlib.suppress(AttributeError, TypeError):  # v1 refuses some kinds of image
                    results[f"{version} {kind}"] = summary(torch, namespace, case, kind)
        lines.append(f"{json.dumps(case)}: {json.dumps(results)}")
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
