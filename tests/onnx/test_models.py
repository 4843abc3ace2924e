"""Whole models, out to onnxruntime and back; and one that somebody else exported."""

import onnx
import pytest
from huggingface_hub import try_to_load_from_cache

import inbook
from benchmarks.workloads import WORKLOADS
from tests.onnx.models import array, assert_close, exported, runtime


def check_round_trip(model, example, other, axes, path):
    inbook.onnx.export(model, (example,), path, input_names=["x"], dynamic_axes={"x": axes})
    onnx.checker.check_model(path, full_check=True)
    loaded, wanted = inbook.onnx.load(path), model.eval()(other)
    got = loaded(other)
    assert_close([*runtime(path, other), got], [wanted] * 2)
    pull = inbook.randn_like(wanted)
    inbook.autograd.backward([wanted, got], [pull, pull])
    for name, weight in model.named_parameters():
        assert_close(loaded.get_parameter(name).grad, weight.grad, 1e-4)


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload(name, tmp_path):
    inbook.manual_seed(0)
    model, x, *_ = WORKLOADS[name](inbook, batch=9)
    model(x)  # moves batch norm's statistics
    check_round_trip(model, x[:2], x, {0: "batch"}, tmp_path / "model.onnx")


def cached(name, file):
    if not isinstance(path := try_to_load_from_cache(name, file), str):
        pytest.skip(f"needs the weights of {name}")
    return path


def test_resnet18(tmp_path):
    inbook.manual_seed(0)
    cached(name := "timm/resnet18.a1_in1k", "model.safetensors")
    model, example, other = (
        inbook.vision.models.resnet18(weights=name),
        inbook.ones(1, 3, 64, 64),
        inbook.randn(3, 3, 64, 64),
    )
    check_round_trip(model, example, other, {0: "batch"}, tmp_path / "model.onnx")


def test_gpt2(tmp_path):
    inbook.manual_seed(0)
    model = inbook.text.GPT2(vocab_size=500, n_positions=16, n_embd=48, n_layer=2)
    example, other = inbook.arange(4)[None], inbook.randint(500, (3, 9))
    check_round_trip(model, example, other, {0: "batch", 1: "length"}, tmp_path / "model.onnx")


def sentences(batch, length):
    mask = inbook.arange(length) < inbook.randint(3, length + 1, (batch, 1))
    return inbook.randint(1000, 30000, (batch, length)) * mask, mask.long(), inbook.zeros_like(mask).long()


@pytest.mark.filterwarnings("error")
def test_minilm_matches_onnxruntime_eager_compiled_and_exported_again():
    inbook.manual_seed(0)
    path = cached("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    model, inputs = inbook.onnx.load(path), sentences(5, 23)
    compiled, axes = inbook.compile(model), {name: {0: "batch", 1: "length"} for name in model.input_names}
    with inbook.no_grad():
        results = [model(*inputs), *(compiled(*inputs) for _ in range(3))]
    results += runtime(exported(model, sentences(2, 6), dynamic_axes=axes), *inputs)
    (wanted,) = runtime(path, *inputs)
    assert compiled.replays and max(abs(array(each) - wanted).max() for each in results) < 1e-4
