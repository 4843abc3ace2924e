from collections import OrderedDict, namedtuple

import numpy as np
import pytest
from PIL import Image

import inbook
from inbook.utils.data import default_collate

Point = namedtuple("Point", "x y")


def samples(library):
    return [
        {
            "tensor": library.ones(2, 3) * i,
            "numbers": (i, i / 3, i > 0, np.float32(i), np.float64(i), np.uint8(i), np.bool_(i)),
            "arrays": [np.arange(6, dtype=np.int32).reshape(2, 3).T * i, np.array(i / 2)],
            "text": (f"name {i}", b"raw"),
            "nested": OrderedDict(point=Point(i, [i, 2.0])),
        }
        for i in range(3)
    ]


def test_structures_and_dtypes(same_as_pytorch):
    same_as_pytorch(lambda library, data: data.default_collate(samples(library)))


def test_unbatched_samples_are_only_converted(same_as_pytorch):
    same_as_pytorch(lambda library, data: list(data.DataLoader(samples(library), batch_size=None)))


def test_samples_are_left_alone():
    batch = [{"x": 1}, {"x": 2}]
    default_collate(batch)
    assert [type(sample["x"]) for sample in batch] == [int, int]


@pytest.mark.parametrize(
    ("batch", "error", "cause"),
    [
        ([[1, 2], [1]], RuntimeError, r"lengths \[1, 2\]"),
        ([np.ones(2), np.ones(3)], RuntimeError, "3"),
        ([None], TypeError, "NoneType"),
        ([np.array(["a"])], TypeError, "<U1"),
        ([Image.new("L", (1, 1))], TypeError, r"ToTensor\(\)"),
    ],
)
def test_what_cannot_be_collated(batch, error, cause):
    with pytest.raises(error, match=cause):
        default_collate(batch)


def test_a_batch_keeps_its_samples_history():
    weights = inbook.ones(2, requires_grad=True)
    default_collate([weights * 2, weights * 3]).sum().backward()
    assert weights.grad.tolist() == [5, 5]
