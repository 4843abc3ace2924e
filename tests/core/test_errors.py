import contextlib
import gc
import os
import pickle
import re
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

import inbook
from inbook import nn
from inbook.core.explanation import explanation_of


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
    _, first, second, *_ = message_of(RuntimeError, lambda: wide + narrow).splitlines()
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


def test_a_clash_is_lined_up_and_marked():
    scores, weights = inbook.ones(8, 32, 10), inbook.ones(64, 10)
    assert message_of(RuntimeError, lambda: inbook.matmul(scores, weights)).splitlines()[3:] == [
        "",
        "                      batch   rows   inner   columns",
        "    input (scores)        8     32      10",
        "    other (weights)                     64        10",
        "                                     ^^^^^",
        "  The inner sizes must match, and batch sizes match or be 1.",
        "  Try: weights.T  # swap the last two dimensions",
    ]


@pytest.mark.parametrize(
    ("call", "shape", "mend"),
    [
        (lambda x: x + inbook.ones(32, 10), (32,), "x.unsqueeze(1)"),
        (lambda x: inbook.ones(2, 4, 7, 7).masked_fill(x, 0), (2, 7), "x[:, None, None, :]"),
        (lambda x: x.view(-1, 250), (32, 8, 6, 6), "x.reshape(32, -1)"),
        (lambda x: x.view(64, 784), (16, 1, 28, 28), "x.reshape(-1, 784)"),
        (lambda x: inbook.cat([x, inbook.ones(4, 3)]), (4, 5), "cat(tensors, dim=1)"),
        (lambda x: nn.Linear(784, 10)(x), (32, 1, 28, 28), "x.flatten(1)"),
        (lambda x: nn.Linear(256, 10)(x), (32, 288), "Linear(in_features=288, ...)"),
        (lambda x: nn.Linear(256, 10)(x), (32, 8, 6, 6), "x.flatten(1) and Linear(in_features=288, ...)"),
        (lambda x: nn.Conv2d(3, 8, 3)(x), (16, 32, 32, 3), "x.permute(0, 3, 1, 2)"),
        (lambda x: nn.Conv2d(1, 8, 3)(x), (16, 28, 28), "x.unsqueeze(1)"),
        (lambda x: nn.Conv2d(3, 8, 3)(x), (16, 1, 28, 28), "Conv2d(in_channels=1, ...)"),
        (lambda x: nn.CrossEntropyLoss()(x, inbook.zeros(4, 9).long()), (4, 9, 50), "x.permute(0, 2, 1)"),
        (lambda x: nn.BCELoss()(x, inbook.zeros(4, 1)), (4,), "target.squeeze(1)"),
    ],
)
def test_the_likeliest_mend_comes_first(call, shape, mend):
    x = inbook.ones(shape, dtype=inbook.bool if "None" in mend else None)
    assert f"\n  Try: {mend}  # " in message_of((RuntimeError, ValueError), lambda: call(x))


def test_a_layers_setting_comes_with_the_line_that_built_it():
    head = nn.Linear(5, 2)
    head.load_state_dict(head.state_dict())  # which changes where the weights came from
    message = message_of(RuntimeError, lambda: Model(head)(inbook.ones(2, 3)))
    assert re.search(r"encoder.2.norm \(Linear\), built at .*: head = nn.Linear\(5, 2\)\n", message)
    assert "in_features" not in message_of(
        RuntimeError, lambda: nn.functional.linear(inbook.ones(4), head.weight)
    )


def test_an_error_keeps_its_class_and_pickles():
    with pytest.raises(RuntimeError) as caught:
        Model(nn.Linear(5, 2))(inbook.ones(2, 3))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert type(copy) is type(caught.value) is RuntimeError
    assert (str(copy), explanation_of(copy)) == (str(caught.value), explanation_of(caught.value))


def test_a_caught_error_keeps_no_tensor_alive():
    gc.disable()
    try:
        x = inbook.ones(2, 3)
        alive = weakref.ref(x)
        with contextlib.suppress(RuntimeError):
            x @ x
        del x
        assert alive() is None
    finally:
        gc.enable()


SCRIPT = """
import sys, threading, inbook
from inbook import nn
class Net(nn.Module):
    def forward(self, x):
        return nn.Sequential(nn.Linear(5, 2))(x)
def fail():
    Net()(inbook.ones(2, 3))
"""


def run_script(folder, ending, **variables):
    (folder / "train.py").write_text(SCRIPT + ending)
    environment = {**os.environ, "PYTHONPATH": str(Path(inbook.__file__).parents[1]), **variables}
    command = [sys.executable, "train.py"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    return re.findall(r'File ".*?(\w+).py", line \d+, in (\S+)', done.stderr), done.stderr


def test_a_scripts_traceback_has_only_the_users_frames(tmp_path):
    ending = "thread = threading.Thread(target=fail); thread.start(); thread.join(); fail()"
    frames, printed = run_script(tmp_path, ending)
    ours = [("train", "fail"), ("train", "forward")]
    assert [frame for frame in frames if frame[0] != "threading"] == [*ours, ("train", "<module>"), *ours]
    assert printed.endswith("Try: Linear(in_features=3, ...)  # build the layer for this input\n")


@pytest.mark.parametrize(
    ("ending", "variables"),
    [
        ("fail()", {"INBOOK_FULL_TRACEBACK": "1"}),
        ("import traceback; sys.excepthook = traceback.print_exception; fail()", {}),
        ("sys.modules['inbook.ops.matmul'].linear_clash = None; fail()", {}),  # a bug of ours
    ],
)
def test_the_whole_traceback_stays_where_it_is_wanted(tmp_path, ending, variables):
    assert run_script(tmp_path, ending, **variables)[0][-1] == ("matmul", "_infer_linear")


def test_a_clash_in_a_gradient_rule_keeps_its_frames(tmp_path):
    ending = """
sys.modules['inbook.ops.matmul']._as_matrix_gradient = lambda *_: inbook.ones(7, 7)
(inbook.ones(2, 3, requires_grad=True) @ inbook.ones(3, 4)).sum().backward()"""
    assert ("matmul", "_left_gradient") in run_script(tmp_path, ending)[0]


def test_no_call_crashes_the_process(tmp_path):  # some of the calls save a file
    script = [sys.executable, Path(__file__).with_name("careless_calls.py"), "40"]
    done = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False)
    assert done.stdout.splitlines()[-1:] == ["survived"], done.stderr
