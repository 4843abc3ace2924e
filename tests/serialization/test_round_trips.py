import collections
import gzip
import io
import random
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import inbook
from inbook import nn
from inbook._alias_versions import VERSIONS
from inbook.backend.library import lib
from inbook.utils.data import DataLoader, TensorDataset
from tests.serialization.samples import DTYPES, described, everything, loaded, saved


@pytest.mark.parametrize("mmap", [False, True])
def test_every_kind_of_value(tmp_path, mmap):
    inbook.save(everything(inbook), tmp_path / "model.pt")
    assert described(inbook.load(str(tmp_path / "model.pt"), mmap=mmap)) == described(everything(inbook))


def test_format_version_1_stays_readable():
    old = inbook.load(Path(__file__).with_name("version_1.safetensors"))
    assert described(old) == described(everything(inbook))


def test_a_gpus_tensors_come_to_the_cpu_where_there_is_none():
    found = inbook.load(Path(__file__).with_name("version_1_gpu.safetensors"))
    assert [repr(x) for x in found.values()] == ["tensor([1, 2, 3])", "tensor([2, 3])", "tensor(4)"]


@pytest.mark.parametrize(
    "value",
    [
        None,
        "\ud800",
        inbook.ones(2),
        {"\ud800": inbook.ones(1), "__metadata__": inbook.ones(2), "": inbook.ones(3)},
        {"a": {"b": inbook.ones(1), 0: inbook.ones(2), "0": inbook.ones(3)}, "a.b": inbook.ones(4)},
        {"tensor": 0, "inner": {"tensor": [0]}},
        [0.1 * step for step in range(2000)] + [float("nan")],
        [list(range(2000)), [2**63] * 2000, [1] * 2000 + [1.0], [True] * 2000, ["a"] * 2000],
        [np.arange(3, dtype=">i4"), np.array(["2020-01-02"], "M8[D]"), np.str_(""), np.empty(0, "U3")],
    ],
    ids=range(9),
)
def test_awkward_values(value):
    assert described(loaded(saved(value))) == described(value)


def test_the_version_under_the_alias_is_saved_as_text():
    version = loaded(saved(VERSIONS["torch"]))
    assert (type(version), version) == (str, "2.13.0+inbook")


def test_an_integer_too_long_to_print():
    assert loaded(saved(-(7**9999))) == -(7**9999)


def test_long_lists_of_numbers_stay_out_of_the_header():
    assert int.from_bytes(saved([0.1] * 100_000)[:8], "little") < 1000


def test_a_result_with_history_and_hidden_memory_is_saved_by_value():
    result = nn.Conv2d(2, 3, 1)(inbook.randn(2, 2, 4, 4))
    back = loaded(saved(result))
    assert (back.is_leaf, back.requires_grad, back.is_contiguous()) == (True, True, True)
    assert back.tolist() == result.tolist()


def test_tied_tensors_and_views_stay_tied():
    weight, gapped = inbook.zeros(3, 4), inbook.zeros(6)[::2]
    tensors = [
        weight[1],
        weight,
        weight,
        weight.detach(),
        weight.t(),
        gapped,
        gapped.detach(),
        weight.clone(),
    ]
    row, first, same, alias, transposed, one, other, separate = loaded(saved(tensors))
    first[1, 2] = one[1] = 5
    assert same is first
    assert [row[2].item(), alias[1, 2].item(), transposed[2, 1].item(), other[1].item()] == [5] * 4
    assert not separate.any()


def test_a_slice_is_saved_without_the_rest():
    assert len(saved(inbook.zeros(100_000)[5:7])) < 500


def test_the_safetensors_package_reads_a_state_dict_under_its_own_keys(tmp_path):
    state = everything(inbook)["dtypes"]
    state |= {"nested": {"b": inbook.ones(1)}, "nested.b": inbook.ones(2)}
    state |= {"tied": state["float32"], "alias": state["int8"].detach(), "transposed": state["int16"].t()}
    inbook.save(state, tmp_path / "model.pth")
    theirs = safetensors.torch.load_file(tmp_path / "model.pth")
    del state["nested"]
    assert len(theirs) == len(state) + 1
    assert [described(theirs[key]) for key in state] == [described(tensor) for tensor in state.values()]


@pytest.mark.parametrize("mmap", [False, True])
def test_plain_safetensors(tmp_path, mmap):
    tensors = {name: torch.arange(3).to(getattr(torch, name)) for name in DTYPES}
    tensors |= {"empty": torch.zeros(2, 0), "number": torch.tensor(1.5)}
    safetensors.torch.save_file(tensors, tmp_path / "model.safetensors", {"format": "pt"})
    ours = inbook.load(tmp_path / "model.safetensors", mmap=mmap)
    assert {key: described(ours[key]) for key in ours} == {key: described(tensors[key]) for key in tensors}


def test_a_header_whose_length_looks_like_another_format():
    for length in (ord("<"), ord("{"), 0x280, 0x4B50, 0x8B1F):
        assert loaded(length.to_bytes(8, "little") + b"{}".ljust(length)) == {}


def test_open_files(tmp_path):
    class Reluctant(io.BytesIO):
        def write(self, content):
            return super().write(content[:7])

    stream = Reluctant()
    stream.write(b"prefix")
    for value in (inbook.ones(3), {"second": 2}):
        inbook.save(value, stream)
    stream.seek(6)
    assert (inbook.load(stream).tolist(), inbook.load(stream)) == ([1, 1, 1], {"second": 2})
    with pytest.raises(RuntimeError, match=r"seek\(0\)"):
        inbook.load(stream)
    with gzip.open(tmp_path / "packed", "wb") as file:
        inbook.save(everything(inbook), file)
    with gzip.open(tmp_path / "packed") as file:
        assert described(inbook.load(file)) == described(everything(inbook))


def test_a_mapped_tensor_and_its_file_are_independent(tmp_path):
    path = tmp_path / "model.pt"
    inbook.save([inbook.ones(5000), inbook.ones(5000)], path)
    written, untouched = inbook.load(path, mmap=True)
    written += 1
    assert inbook.load(path)[0].sum() == 5000
    inbook.save(None, path)
    assert (written.sum(), untouched.sum()) == (10_000, 5000)


@pytest.mark.parametrize("library", [inbook, torch])
@pytest.mark.parametrize("mmap", [False, True])
def test_no_extra_copies(tmp_path, library, mmap):
    size = 16 << 20
    weights = {"weight": library.ones(size // 4)}
    before = lib.ib_live_bytes()
    tracemalloc.start()
    try:
        library.save(weights, tmp_path / "large")
        back = inbook.load(tmp_path / "large", mmap=mmap)
        _, python_peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert python_peak < size / 4
    assert lib.ib_live_bytes() - before < size * (0.1 if mmap else 1.3)
    assert back["weight"].sum() == size // 4


class Run:
    def __init__(self, seed):
        inbook.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)
        self.rng = np.random.default_rng(seed)
        self.model = nn.Sequential(
            nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Dropout(0.3), nn.Flatten(), nn.Linear(36, 1)
        )
        self.optimizer = inbook.optim.Adam(self.model.parameters(), 0.01)
        self.scheduler = inbook.optim.lr_scheduler.MultiStepLR(self.optimizer, [1, 3])
        self.parts = {"model": self.model, "optimizer": self.optimizer, "scheduler": self.scheduler}

    def train(self, epochs):
        images = inbook.arange(500.0).sin().reshape(20, 1, 5, 5)
        for _ in range(epochs):
            for (batch,) in DataLoader(TensorDataset(images), 8, shuffle=True):
                self.optimizer.zero_grad()
                target = random.gauss(0, 1) + np.random.randn() + self.rng.random()
                ((self.model(batch) - target) ** 2).mean().backward()
                self.optimizer.step()
            self.scheduler.step()
        streams = (
            inbook.get_rng_state(),
            random.getstate(),
            np.random.get_state(),
            self.rng.bit_generator.state,
        )
        return {"random": streams} | {name: part.state_dict() for name, part in self.parts.items()}

    def resume(self, checkpoint):
        for name, part in self.parts.items():
            part.load_state_dict(checkpoint[name])
        ours, pythons, numpys, self.rng.bit_generator.state = checkpoint["random"]
        inbook.set_rng_state(ours)
        random.setstate(pythons)
        np.random.set_state(numpys)
        return self


def test_a_resumed_run_has_the_same_bits():
    unbroken = Run(1).train(4)
    checkpoint = saved(Run(1).train(2))
    assert described(Run(2).resume(loaded(checkpoint)).train(2)) == described(unbroken)


def nested(depth):
    return [nested(depth - 1)] if depth else inbook.ones(1)


def test_nesting_up_to_the_limit():
    assert described(loaded(saved(nested(100)))) == described(nested(100))


def containing_itself():
    loop = {}
    loop["again"] = [loop]
    return loop


@pytest.mark.parametrize(
    ("value", "error", "cause"),
    [
        (nn.Linear(1, 1), TypeError, r"obj is a .*Linear.*\.state_dict\(\)"),
        ({"runs": [1, {"net": nn.ReLU()}]}, TypeError, r"obj\['runs'\]\[1\]\['net'\] is a .*ReLU"),
        ({"model": nn.ReLU().state_dict}, TypeError, "result of calling it"),
        ([inbook.Generator()], TypeError, "get_state"),
        ([torch.ones(1)], TypeError, "from_dlpack"),
        ({object(): 1}, TypeError, "obj's key is a object"),
        (collections.namedtuple("Pair", "a b")(1, 2), TypeError, r"tuple\(\.\.\.\)"),
        (collections.defaultdict(lambda: 0), TypeError, r"dict\(\.\.\.\)"),
        (np.array([object()]), TypeError, "arrays of numbers"),
        (containing_itself(), ValueError, r"obj\['again'\]\[0\] contains itself"),
        (nested(101), ValueError, "100 deep"),
    ],
    ids=range(11),
)
def test_what_cannot_be_saved_is_named_and_harms_nothing(tmp_path, value, error, cause):
    inbook.save("earlier", tmp_path / "model.pt")
    with pytest.raises(error, match=cause):
        inbook.save(value, tmp_path / "model.pt")
    assert [inbook.load(path) for path in tmp_path.iterdir()] == ["earlier"]


def test_a_header_that_no_reader_would_take_is_not_written(monkeypatch):
    monkeypatch.setattr("inbook.serialization._safetensors.MAX_HEADER", 1000)
    with pytest.raises(ValueError, match="bulk data"):
        saved("a" * 1000)


@pytest.mark.parametrize(
    ("mistake", "error", "cause"),
    [
        (lambda: inbook.save("model.pt", {}), TypeError, "object comes first"),
        (lambda: inbook.save({}, io.StringIO()), TypeError, "'wb'"),
        (lambda: saved({}, pickle_protocol=4), ValueError, "pickle_protocol"),
        (lambda: inbook.load(saved({})), TypeError, "BytesIO"),
        (lambda: inbook.load(io.StringIO()), TypeError, "'rb'"),
        (lambda: inbook.load(io.RawIOBase()), io.UnsupportedOperation, "can't seek"),
        (lambda: inbook.load("no/such.pt"), FileNotFoundError, "no/such.pt"),
        (lambda: loaded(saved({}), mmap=True), ValueError, "needs a path"),
        (lambda: loaded(saved({}), pickle_module=gzip), ValueError, "pickle_module"),
        (lambda: loaded(saved({}), map_location="cuda"), RuntimeError, "CPU"),
        (lambda: loaded(saved(nested(1)), map_location={"cpu": "cuda:0"}), RuntimeError, "CPU"),
        (lambda: loaded(saved(nested(1)), map_location=lambda *_: "cpu"), RuntimeError, "must return"),
    ],
)
def test_mistakes_are_named(mistake, error, cause):
    with pytest.raises(error, match=cause):
        mistake()
