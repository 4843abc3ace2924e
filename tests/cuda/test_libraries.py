"""Linear algebra, distributions and image transforms on the GPU, against the CPU."""

import io
import random

import pytest

import inbook
from inbook import distributions
from inbook.vision import transforms, utils
from tests.cuda.traffic import Traffic, compare_devices, uneven
from tests.ops.oracle import as_tuple, for_each
from tests.test_distributions import FAMILIES, offered
from tests.test_linalg import CALLS
from tests.vision.transform_cases import CASES, images


def test_linear_algebra():
    def check(name):
        call, shapes = CALLS[name]

        def program(device):
            A = uneven(inbook.empty(shapes[-1], dtype=inbook.float64, device=device)).requires_grad_()
            with inbook.device(device if "cholesky" in name else "cuda" if device == "cpu" else "cpu"):
                results = as_tuple(call(inbook, A))
                return results, inbook.autograd.grad(sum((y * y).sum() for y in results), A)

        compare_devices(program, 1e-9)

    for_each(CALLS, check)


BY_REJECTION = {
    "gamma": lambda D, a, b: D.Gamma(a.exp(), b.exp()),
    "beta": lambda D, a, b: D.Beta(a.exp(), 2),
    "poisson": lambda D, a, b: D.Poisson((a * 3 + b).exp()),
}


@pytest.mark.parametrize("name", FAMILIES | BY_REJECTION)
def test_a_distribution(name):
    def program(device):
        make, drawn = (FAMILIES | BY_REJECTION)[name], [inbook.randn(2, 3).double(), inbook.randn(3).double()]
        value = make(distributions, *drawn).sample((2,)).to(device)
        leaves = [x.to(device).requires_grad_() for x in drawn]
        with inbook.device("cuda" if device == "cpu" else "cpu"):
            with Traffic() as traffic:
                made = make(distributions, *leaves)
                own = made.sample((2,))
                chances = made.log_prob(own)
            assert own.device.type == device and own.shape == value.shape and chances.isfinite().all()
            assert not traffic.waits or name in (*BY_REJECTION, "covariance", "precision", "factors")
            summaries = [
                offered(each)
                for each in (lambda: (made.mean, made.mode), made.entropy, made.enumerate_support)
            ]
            logs = made.log_prob(value)
            return summaries, logs, inbook.autograd.grad(logs.sum(), leaves, allow_unused=True)

    compare_devices(program, 1e-9)


@pytest.mark.parametrize("space", [transforms, transforms.v2], ids=["v1", "v2"])
def test_transforms_draw_the_same_choices_on_either_device(space):
    pictures = images(inbook)

    def check(case):
        needs_bytes = any(word in case for word in ("Equalize", "Posterize", "Augment"))

        def program(device):
            random.seed(0)
            picture = (pictures["bytes"] if needs_bytes else pictures["floats"][0]).to(device)
            with inbook.device("cuda" if device == "cpu" else "cpu"):
                transform = eval(case, vars(space).copy())
                return [transform(picture) for _ in range(2 if case.startswith("Rand") else 1)]

        compare_devices(program)

    for_each([*CASES, "Normalize((0.1, 0.2, 0.3), (2,))"][space is transforms :: 2], check)


def test_images_are_saved_from_the_gpu():
    def program(device):
        batch, file = images(inbook)["floats"].to(device), io.BytesIO()
        utils.save_image(batch, file, "png")
        return utils.make_grid(batch, normalize=True), file.getvalue(), transforms.ToPILImage()(batch[0])

    compare_devices(program)
