import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import inbook
from inbook import nn


class Model(nn.Module):
    def __init__(self, last):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Sequential())
        self.encoder[2].add_module("norm", last)

    def forward(self, x):
        return self.encoder(x)


def message_of(error, call):
    with pytest.raises(error) as caught:
        call()
    return str(caught.value)


@pytest.mark.parametrize("last", [nn.BatchNorm1d(5), nn.Linear(5, 2)])
def test_a_shape_error_names_the_layer_and_both_shapes(last):
    message = message_of(RuntimeError, lambda: Model(last)(inbook.ones(2, 3)))
    assert f"in layer encoder.2.norm ({type(last).__name__})" in message
    assert "(2, 4) float32, made by relu" in message
    assert "5" in message.splitlines()[0]
    afterwards = message_of(RuntimeError, lambda: inbook.ones(2) + inbook.ones(3))
    assert "encoder" not in afterwards


def test_each_operand_is_traced_to_its_line():
    wide = inbook.ones(2, 5)
    narrow = wide[:, :3] * 2
    _, first, second = message_of(RuntimeError, lambda: wide + narrow).splitlines()
    assert first.startswith(f"  input: (2, 5) float32, made by ones at {__file__}, line ")
    assert first.endswith("wide = inbook.ones(2, 5)")
    assert second.endswith("narrow = wide[:, :3] * 2")


@pytest.mark.parametrize(
    ("given", "told"),
    [
        (np.ones((2, 3)), "got numpy.ndarray; convert it"),
        ((inbook.ones(2, 3), 1), "got tuple; pick one"),
        (None, "got NoneType; did a function leave out its return?"),
    ],
)
def test_a_type_error_names_the_layer_and_the_type(given, told):
    message = message_of(TypeError, lambda: Model(nn.ReLU())(given))
    assert told in message
    assert "in layer encoder.0 (Linear)" in message


def test_a_dtype_error_names_both_and_the_line():
    batch = inbook.from_numpy(np.ones((2, 3)))
    message = message_of(RuntimeError, lambda: Model(nn.ReLU())(batch))
    assert "got float64 and float32" in message
    assert "batch = inbook.from_numpy" in message


def test_a_cut_history_is_traced_to_the_cut():
    guess = inbook.ones(3, requires_grad=True).argmax()
    assert "guess = inbook.ones" in message_of(RuntimeError, guess.backward)


def test_a_kernels_failure_names_the_index_and_its_line():
    labels = inbook.tensor([0, 7])
    message = message_of(IndexError, lambda: inbook.ones(3)[labels])
    assert "index 7 is out of bounds for a dimension of size 3" in message
    assert "labels = inbook.tensor([0, 7])" in message


def test_no_call_crashes_the_process(tmp_path):  # some of the calls save a file
    script = [sys.executable, Path(__file__).with_name("careless_calls.py"), "40"]
    done = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False)
    assert done.stdout.splitlines()[-1:] == ["survived"], done.stderr
