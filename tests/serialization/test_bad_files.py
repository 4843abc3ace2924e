import gzip
import io
import json
import pickle
import random
import zipfile

import numpy as np
import pytest
import torch

import inbook
from inbook.serialization._source import BadFileError
from tests.serialization.samples import everything, loaded, saved

LEGACY = {"_use_new_zipfile_serialization": False}


def safetensors_file(header, data=b""):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def checkpoint(value="null", tensors="[]", version="1"):
    structure = f'{{"value": {value}, "tensors": {tensors}, "copies": []}}'
    metadata = {"inbook.version": version, "inbook.structure": structure}
    return safetensors_file({"__metadata__": metadata, "a": entry("U8", [8], 0, 8)}, bytes(8))


def archive(members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as packed:
        for name, content in members.items():
            packed.writestr(name, content)
    return file.getvalue()


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as packed:
        return {name: packed.read(name) for name in packed.namelist()}


def pickled(program):
    return archive({"model/data.pkl": b"\x80\x02" + program + b"."})


def written_by(write, *values):
    file = io.BytesIO()
    write(file, *values)
    return file.getvalue()


def with_longer_tensor():
    members = members_of(saved(torch.ones(100)[:77], torch))
    members["archive/data.pkl"] = members["archive/data.pkl"].replace(b"K\x4d", b"K\x65")
    return archive(members)


BAD_FILES = {
    "empty": lambda: b"",
    "HTML": lambda: b"\n<!DOCTYPE html><html>Too many requests</html>",
    "Git LFS pointer": lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
    r"\.npy": lambda: written_by(np.save, np.ones(3)),
    r"\.npz": lambda: written_by(np.savez, np.ones(3)),
    "JSON text": lambda: b'{"conf":{"layers": 2}}',
    "gzip": lambda: gzip.compress(saved(1), mtime=0),
    "plain pickle": lambda: pickle.dumps({"epoch": 1}),
    "neither": lambda: b"epoch,loss\n1,0.5\n",
    "TorchScript": lambda: archive({"net/data.pkl": b"", "net/constants.pkl": b""}),
    "unpack it first": lambda: archive({"model.pt": b""}),
    "version 2, from a newer inbook": lambda: checkpoint(version="2"),
    "oversized: its header": lambda: (2**60).to_bytes(8, "little") + b"{}",
    "truncated.*99,000,008": lambda: (99_000_000).to_bytes(8, "little") + b"{}",
    "truncated.*needs at least": lambda: safetensors_file({"a": entry("U8", [2**50], 0, 2**50)}),
    "wrong for F32": lambda: safetensors_file({"a": entry("F32", [3], 0, 4)}, bytes(4)),
    "whole numbers": lambda: safetensors_file({"a": entry("U8", [-2, -2], 0, 4)}, bytes(4)),
    "99 dimensions": lambda: safetensors_file({"a": entry("U8", [1] * 99, 0, 1)}, bytes(1)),
    "overlaps": lambda: safetensors_file(dict.fromkeys("ab", entry("U8", [1], 0, 1)), bytes(1)),
    "F8_E4M3, which inbook lacks": lambda: safetensors_file({"a": entry("F8_E4M3", [1], 0, 1)}, bytes(1)),
    "U16, which inbook lacks": lambda: safetensors_file({"a": entry("U16", [1], 0, 2)}, bytes(2)),
    "other than 0 and 1": lambda: safetensors_file({"a": entry("BOOL", [1], 0, 1)}, b"\x02"),
    "oversized.*nested": lambda: checkpoint("[" * 101 + "]" * 101),
    "nested more than 100": lambda: checkpoint("[" * 100_000 + "]" * 100_000),
    "outside its 8 bytes": lambda: checkpoint(tensors='[{"entry": "a", "view": [1, [8], [1]]}]'),
    "not a NumPy dtype": lambda: checkpoint('{"ndarray": ["a", "O", [1]]}'),
    "outside its 400 bytes": with_longer_tensor,
    "fails its checksum": lambda: saved(torch.tensor([77] * 9).byte(), torch).replace(b"M" * 9, b"N" * 9),
    "oversized.*unpack": lambda: archive(
        {"m/data.pkl": b"N.", "m/data/0": bytes(20 << 20)}, zipfile.ZIP_DEFLATED
    ),
    "big-endian": lambda: archive({"m/data.pkl": b"N.", "m/byteorder": b"big"}),
    "containers are nested": lambda: pickled(b"]" * 200 + b"a" * 199),
    "nested more": lambda: pickled(b"})" + b"\x85" * 1000 + b"Ns"),  # as a key, which is hashed
    "unfolds": lambda: pickled(b"})" + b"q\x00h\x00\x86" * 60 + b"Ns"),  # a key of 2**60 parts
    "far more than its own size": lambda: pickled(
        b"c_codecs\nencode\nq\x00X\x00\x00\x01\x00" + bytes(1 << 16) + b"\x85q\x01" + b"h\x00h\x01R" * 999
    ),
    "int in place of a bytes": lambda: pickled(b"c__builtin__\nbytearray\nJ\xff\xff\xff\x7f\x85R"),
    "truncated: it has 12 bytes": lambda: pickled(b"\x8e" + (2**60).to_bytes(8, "little")),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_the_error_says_what_the_file_is(tmp_path, cause):
    (tmp_path / "model.pt").write_bytes(BAD_FILES[cause]())
    with pytest.raises(RuntimeError, match=rf"model\.pt: .*{cause}"):
        inbook.load(tmp_path / "model.pt")


def test_stray_bytes_after_a_file(tmp_path):
    (tmp_path / "model.pt").write_bytes(saved(1) + b"more")
    with pytest.raises(RuntimeError, match="4 stray bytes"):
        inbook.load(tmp_path / "model.pt")


def test_a_large_memo_index_takes_no_memory():
    assert loaded(pickled(b"K\x07r\xff\xff\xff\xff")) == 7


FILES = {
    "ours": lambda: saved(everything(inbook)),
    "zip": lambda: saved(everything(torch), torch),
    "legacy": lambda: saved(everything(torch), torch, **LEGACY),
}


@pytest.mark.parametrize("kind", ["ours", "zip"])
def test_a_file_cut_anywhere_is_called_truncated(kind):
    content = FILES[kind]()
    for length in [*range(1, 20), *range(20, len(content), 97), len(content) - 1]:
        with pytest.raises(RuntimeError, match="truncated"):
            loaded(content[:length])


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other = rng.randrange(len(content) - 8), rng.randrange(len(content) - 8)
        patch = rng.choice(
            [rng.randbytes(1), b"%d" % rng.randrange(10), b"\xff" * 4, content[other : other + 8]]
        )
        content[at : at + len(patch)] = patch
    return bytes(content[: rng.randrange(len(content))] if rng.random() < 0.1 else content)


def read_every_element(value):
    if isinstance(value, inbook.Tensor) and value.numel() < 10_000:
        value.tolist()
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            read_every_element(item)


@pytest.mark.parametrize("kind", [*FILES, "pickle"])
@pytest.mark.filterwarnings("ignore:invalid escape sequence")  # pickletools, of a damaged name
def test_damage_gives_a_value_or_our_error(kind):
    rng, refusals, trials = random.Random(0), 0, 200
    content = FILES.get(kind, FILES["zip"])()
    for _ in range(trials):
        if kind == "pickle":  # with a checksum that fits, so that the damage reaches the pickle's reader
            members = members_of(content)
            broken = archive(members | {"archive/data.pkl": mutated(members["archive/data.pkl"], rng)})
        else:
            broken = mutated(content, rng)
        try:
            read_every_element(loaded(broken))
        except BadFileError:
            refusals += 1
    assert trials / 2 < refusals < trials
