"""Files that can't be loaded, and calls that don't fit."""

import io
import subprocess
import sys

import numpy as np
import onnx
import pytest

import inbook
from tests.onnx.models import floats, parsed
from tests.onnx.test_loading import network

MIXED = """f (float[2, 2] x, string[1] words) => (float y) {
    a = Relu(x)
    b = Det(a)
    c = Det(a)
    d = own.Magic(b, c, words)
    e = Cast<to = 17>(d)
    f = Unheard(e)
    y = Pad<mode = "mirror">(f, a)
}"""


def test_one_error_lists_all_that_is_lacking():
    with pytest.raises(NotImplementedError) as caught:
        inbook.onnx.load(parsed(MIXED))
    assert str(caught.value).splitlines()[1:-1] == [
        "  Det (2 times)",
        "  Pad with mode='mirror'",
        "  Unheard",
        "  own.Magic",
        "  the element type float8e4m3fn",
        "  the element type string",
    ]


def test_the_part_before_them_loads():
    assert inbook.onnx.load(parsed(MIXED), outputs="a")(-inbook.eye(2)).tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"version https://git-lfs.github.com/spec/v1\n",
        b"PK\3\4" + bytes(50),
        network().SerializeToString()[:900],
    ],
    ids=["empty", "text", "zip", "cut short"],
)
def test_what_is_no_model(tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(ValueError, match=r"m\.onnx: this is no ONNX"):
        inbook.onnx.load(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    "spoil, error, message",
    [
        (
            lambda m: m.graph.initializer[0].dims.append(2),
            ValueError,
            "values of 'body.0.weight' can't be read",
        ),
        (lambda m: m.graph.initializer[0].dims.append(2**60), ValueError, "can't be read"),
        (lambda m: m.graph.node[0].input.append("ghost"), ValueError, "not valid ONNX.*ghost"),
        (lambda m: m.graph.node[2].input.append("images"), ValueError, "not valid ONNX"),
        (lambda m: m.graph.node.reverse(), ValueError, "topologically sorted"),
        (lambda m: setattr(m.graph.output[0], "name", "ghost"), ValueError, "ghost"),
        (lambda m: setattr(m.opset_import[0], "version", 999), NotImplementedError, "opset 999"),
        (
            lambda m: setattr(m.opset_import[0], "version", 6),
            (NotImplementedError, ValueError),
            "opset 6|not valid",
        ),
    ],
)
def test_a_damaged_model(spoil, error, message):
    spoil(model := network())
    with pytest.raises(error, match=message):
        inbook.onnx.load(model)


@pytest.mark.filterwarnings("ignore")
def test_damage_anywhere_is_refused_or_harmless():
    generator, refused = np.random.default_rng(0), 0
    whole, images = network().SerializeToString(), inbook.ones(2, 1, 5, 5)
    for _ in range(400):
        content = bytearray(whole)
        content[generator.integers(900)] = generator.integers(256)
        try:
            model = inbook.onnx.load(io.BytesIO(content))
        except (ValueError, NotImplementedError):
            refused += 1
            continue
        try:
            model(images)
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            assert "ONNX node" in str(getattr(error, "__notes__", "")) or "the model takes" in str(error)
    assert refused > 200


@pytest.mark.parametrize("where", ["above", "absolute", "link", "missing", "short"])
def test_external_data_must_be_a_whole_file_in_the_folder(tmp_path, where):
    (folder := tmp_path / "model").mkdir()
    onnx.save(network(), folder / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    outside = (folder / "w.bin").rename(tmp_path / "w.bin")
    model = onnx.load(folder / "m.onnx", load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = {"above": "../w.bin", "absolute": str(outside)}.get(where, "w.bin")
    if where == "link":
        (folder / "w.bin").symlink_to(outside)
    if where == "short":
        (folder / "w.bin").write_bytes(outside.read_bytes()[:200])
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ValueError, match="within the model's folder"):
        inbook.onnx.load(folder / "m.onnx")
    with pytest.raises(ValueError, match="must be loaded by its path"):
        inbook.onnx.load(model)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (
            lambda m, x: m(),
            TypeError,
            r"takes 1 inputs, but got 0 by position:\n  'images' as float32 \(batch, 1, 5, 5\)",
        ),
        (lambda m, x: m(pictures=x), TypeError, "and pictures"),
        (lambda m, x: m(x, images=x), TypeError, "takes 1 inputs"),
        (lambda m, x: m(x.numpy()), TypeError, "images must be a Tensor"),
        (lambda m, x: m(x[0]), RuntimeError, r"but got float32 \(1, 5, 5\)"),
        (lambda m, x: m(x.long()), RuntimeError, "but got int64"),
        (
            lambda m, x: m(x[..., :4]),
            RuntimeError,
            r"(?s)node '/head/Gemm'.*declares 'images' as .* \(2, 1, 5, 4\)",
        ),
    ],
)
def test_a_call_that_does_not_fit(call, error, message):
    with pytest.raises(error, match=message):
        call(inbook.onnx.load(network()), inbook.from_numpy(floats(2, 1, 5, 5)))


def test_without_the_package_the_error_says_what_to_install():
    program = "import sys, inbook; sys.modules['onnx'] = None; inbook.onnx"
    assert (
        "pip install onnx"
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    )
