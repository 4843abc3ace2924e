import io
import os
import pickle
import zipfile

import pytest
import torch

import inbook
from tests.serialization.samples import described, everything, loaded, saved

FORMATS = pytest.mark.parametrize(
    "options", [{}, {"_use_new_zipfile_serialization": False}], ids=["zip", "legacy"]
)


@FORMATS
@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("mmap", [False, True])
def test_every_kind_of_value(tmp_path, options, protocol, mmap):
    torch.save(everything(torch), tmp_path / "model.pt", pickle_protocol=protocol, **options)
    assert described(inbook.load(tmp_path / "model.pt", mmap=mmap)) == described(everything(torch))


@FORMATS
def test_views_keep_their_strides_and_share_memory(options):
    whole = torch.zeros(4, 6)
    whole.note = "an attribute"
    back, window = loaded(saved([whole, whole[1:, 2::2].t()], torch, **options))
    back[2, 4] = 7
    assert (window.stride(), window.tolist()) == ((2, 6), [[0, 0, 0], [0, 7, 0]])


@FORMATS
def test_a_gpus_tensors_come_to_the_cpu(monkeypatch, options):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:1")
    content, seen = saved(torch.ones(2), torch, **options), []
    for place in (None, "cpu", inbook.device("cpu"), {"cuda:1": "cpu"}, lambda storage, _: storage):
        assert loaded(content, map_location=place).tolist() == [1, 1]
    loaded(content, map_location=lambda storage, tag: seen.append((storage.numel(), tag)))
    assert seen == [(2, "cuda:1")]


def test_training_goes_on_from_pytorchs_checkpoint():
    def start(library):
        model = library.nn.Sequential(library.nn.Linear(3, 4), library.nn.BatchNorm1d(4, affine=False))
        return model, library.optim.Adam(model[0].parameters(), 0.1, eps=1e-2)

    def step(library, model, optimizer):
        optimizer.zero_grad()
        (model(library.arange(15.0).sin().reshape(5, 3)) ** 3).sum().backward()
        optimizer.step()
        return model[0].weight.flatten().tolist()

    torch.manual_seed(0)
    theirs, ours = start(torch), start(inbook)
    step(torch, *theirs)
    *states, version = loaded(saved([*(part.state_dict() for part in theirs), torch.__version__], torch))
    for part, state in zip(ours, states, strict=True):
        part.load_state_dict(state)
    assert version == str(torch.__version__)
    assert step(inbook, *ours) == pytest.approx(step(torch, *theirs), abs=1e-5)


def test_an_archive_that_was_compressed_afterwards():
    repacked = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(saved(everything(torch), torch))) as plain,
        zipfile.ZipFile(repacked, "w", zipfile.ZIP_DEFLATED) as packed,
    ):
        for name in plain.namelist():
            packed.writestr(name, plain.read(name))
    assert described(loaded(repacked.getvalue())) == described(everything(torch))


def test_an_archive_after_other_bytes():
    stream = io.BytesIO(b"prefix" + saved(torch.ones(2), torch))
    stream.seek(6)
    assert inbook.load(stream).tolist() == [1, 1]


@FORMATS
@pytest.mark.parametrize("weights_only", [None, True, False])
def test_no_code_is_run(tmp_path, options, weights_only):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(pickle.UnpicklingError, match=r"mkdir.*runs no code"):
        loaded(saved(MakesAFolder(), torch, **options), weights_only=weights_only)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: torch.nn.Linear(1, 1), r"torch.nn.modules.linear.Linear.*state_dict\(\)"),
        (lambda: torch.ones(1, dtype=torch.complex64), "ComplexFloat, which inbook lacks"),
        (lambda: torch.ones(1, dtype=torch.uint16), "uint16"),
        (lambda: torch.ones(1).to_sparse(), "sparse"),
        (lambda: torch.ones(1)._neg_view(), "resolve_neg"),
        (lambda: [dict], "a class or a function"),
    ],
)
def test_what_inbook_cannot_hold_is_named(make, cause):
    with pytest.raises(RuntimeError, match=cause):
        loaded(saved(make(), torch))
