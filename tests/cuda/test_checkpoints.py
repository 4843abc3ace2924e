"""Checkpoints of a GPU's tensors, and `map_location`."""

import io
from pathlib import Path

import pytest
import safetensors.numpy
import torch

import inbook
from inbook import cuda
from inbook.serialization import _safetensors
from tests.ops.oracle import DTYPES, LAYOUTS, assert_same

FIXTURES = Path(__file__).parents[1] / "serialization"


def saved(value):
    inbook.save(value, file := io.BytesIO())
    return file.getvalue()


def loaded(content, **options):
    return inbook.load(io.BytesIO(content), **options)


def test_every_tensor_comes_back_to_its_device():
    values = (inbook.arange(60) % 7).view(3, 4, 5)
    here = [arrange(values.to(getattr(inbook, x))) for x in DTYPES for arrange in LAYOUTS.values()]
    here += [values[:0], values[1, 1, 1]]
    there, back = loaded(saved([[x.cuda() for x in here], here]))
    assert all(x.is_cuda for x in there) and not any(x.is_cuda for x in back)
    for found, wanted in zip(there, here, strict=True):
        assert_same(found.cpu(), wanted, exactly=True)


@pytest.mark.parametrize("place", [None, "cpu", "cuda"])
def test_tied_weights_and_views_stay_tied(place):
    weight = inbook.nn.Parameter(inbook.zeros(3, 2, device="cuda"))
    content = saved({"a": weight, "b": weight, "c": weight.detach(), "column": weight.detach()[1:, 1]})
    found = loaded(content, map_location=place)
    assert found["a"] is found["b"] and type(found["a"]) is type(weight) and found["a"].requires_grad
    assert {x.device.type for x in found.values()} == {place or "cuda"}
    found["column"].fill_(1)
    assert found["a"].tolist() == found["c"].tolist() == [[0, 0], [0, 1], [0, 1]]
    assert safetensors.numpy.load(content).keys() == found.keys()


def test_saving_copies_a_piece_at_a_time(monkeypatch, downloads):
    monkeypatch.setattr(_safetensors, "PIECE", 1000)
    x = inbook.arange(600.0).view(20, 30)
    content = saved(x.cuda().T)
    assert downloads == [1000, 1000, 400]
    assert_same(loaded(content, map_location="cpu"), x.T, exactly=True)


def test_loading_holds_one_tensor_on_the_host_at_a_time():
    content, held = saved([inbook.zeros(2**16) for _ in range(4)]), []
    live_bytes = inbook.backend.library.lib.ib_live_bytes
    loaded(content, map_location=lambda storage, _: held.append(live_bytes()) or storage.cuda())
    assert len(held) == 4 and max(held) - min(held) < 2**18


def pytorchs(monkeypatch, is_zip):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda x: "cuda:3" if x.nbytes() > 2 else "cpu")
    whole, file = torch.arange(4.0), io.BytesIO()
    torch.save([whole, whole[2:], torch.tensor([True, False])], file, _use_new_zipfile_serialization=is_zip)
    return file.getvalue()


@pytest.mark.parametrize("writer", ["inbook", "zip", "legacy"])
def test_map_location(monkeypatch, tmp_path, writer):
    whole, tag = inbook.arange(4.0, device="cuda"), "cuda:0" if writer == "inbook" else "cuda:3"
    ours = saved([whole, whole[2:], inbook.tensor([True, False])])
    (path := tmp_path / "file").write_bytes(
        ours if writer == "inbook" else pytorchs(monkeypatch, writer == "zip")
    )
    for place, are_on_gpu in (
        (None, (True, False)),
        ("cpu", (False, False)),
        (inbook.device("cuda:0"), (True, True)),
        ({tag: "cpu", "cpu": "cuda"}, (False, True)),
        ({"cuda:7": "cpu"}, (True, False)),
        (lambda storage, _: storage, (False, False)),
        (lambda storage, _: storage.cuda(0), (True, True)),
        (lambda *_: None, (True, False)),
    ):
        for mmap in (False, True):
            whole, part, flags = inbook.load(path, place, mmap=mmap)
            part.neg_()
            assert (whole.is_cuda, flags.is_cuda) == are_on_gpu
            assert (whole.tolist(), flags.tolist()) == ([0, 1, -2, -3], [True, False])


def test_a_plain_safetensors_file_goes_where_it_is_sent():
    content = safetensors.numpy.save({"x": inbook.ones(2).numpy()})
    assert [loaded(content, map_location=place)["x"].is_cuda for place in (None, "cuda")] == [False, True]


def test_an_error_in_placing_is_not_blamed_on_the_file():
    content = saved(inbook.ones(2))
    with pytest.raises(RuntimeError, match=r"^there is no cuda:99"):
        loaded(content, map_location={"cpu": "cuda:99"})
    with pytest.raises(RuntimeError, match=r"^load: map_location must return"):
        loaded(content, map_location=lambda storage, _: storage.cuda()[1:])
    with pytest.raises(cuda.OutOfMemoryError):
        loaded(content, map_location=lambda *_: inbook.empty(2**40, device="cuda"))


def test_a_damaged_boolean_is_refused_before_it_reaches_the_gpu():
    with pytest.raises(RuntimeError, match="other than 0 and 1"):
        loaded(saved(inbook.tensor([True], device="cuda"))[:-1] + b"\x02")


def test_a_file_that_names_its_devices_still_opens():
    found = inbook.load(FIXTURES / "version_1_gpu.safetensors")
    assert [(x.is_cuda, x.tolist()) for x in found.values()] == [
        (True, [1, 2, 3]),
        (True, [2, 3]),
        (False, 4),
    ]
