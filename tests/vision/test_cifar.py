import hashlib
import io
import os
import pickle
import struct
import tarfile

import numpy as np
import pytest

from inbook.vision.datasets import CIFAR10, CIFAR100

PLANES = np.random.default_rng(0).integers(0, 256, (12, 3, 32, 32), np.uint8)
LABELS = [0, 1, 2] * 4


class Python2Pickler(pickle._Pickler):
    """Writes as the published files were written: text and bytes are one type."""

    def save_string(self, value):
        content = value if isinstance(value, bytes) else value.encode()
        self.write(pickle.BINSTRING + struct.pack("<i", len(content)) + content)

    dispatch = pickle._Pickler.dispatch | {str: save_string, bytes: save_string}


def as_published(value):
    Python2Pickler(stream := io.BytesIO(), 2).dump(value)
    return stream.getvalue().replace(b"numpy._core", b"numpy.core")


def as_saved_again(value):
    return pickle.dumps(
        pickle.loads(as_published(value).replace(b"numpy.core", b"numpy._core"), encoding="bytes")
    )


def files(dumps=as_published):
    content = {"batches.meta": dumps({"label_names": ["ant", "bee", "cat"]})}
    for at, name in enumerate([*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]):
        rows = slice(2 * at, 2 * at + 2)
        content[name] = dumps({"data": PLANES[rows].reshape(2, -1), "labels": LABELS[rows]})
    return content


def save(folder, content):
    folder.mkdir(exist_ok=True)
    for name, data in content.items():
        (folder / name).write_bytes(data)


@pytest.mark.parametrize("folder", ["cifar-10-batches-py", "CIFAR_10_batches_py", "."])
@pytest.mark.parametrize("dumps", [as_published, as_saved_again])
def test_samples_and_attributes(tmp_path, folder, dumps):
    save(tmp_path / folder, files(dumps))
    train, test = CIFAR10(tmp_path), CIFAR10(str(tmp_path), False, np.asarray, str)
    assert np.array_equal(train.data, PLANES[:10].transpose(0, 2, 3, 1))
    assert (train.targets, train.class_to_idx) == (LABELS[:10], {"ant": 0, "bee": 1, "cat": 2})
    assert (train[3][0].mode, len(test), test[1][1]) == ("RGB", 2, "2")
    assert np.array_equal(test[1][0], PLANES[11].transpose(1, 2, 0))


def test_a_hundred_classes(tmp_path):
    batch = {"data": PLANES[:1].reshape(1, -1), "fine_labels": [1], "coarse_labels": [0]}
    meta = {"fine_label_names": ["ant", "bee"], "coarse_label_names": ["insect"]}
    save(tmp_path / "cifar-100-python", {"train": as_published(batch), "meta": as_published(meta)})
    insects = CIFAR100(tmp_path)
    assert insects.classes[insects[0][1]] == "bee"


def test_no_code_is_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    save(tmp_path, files() | {"data_batch_2": pickle.dumps(MakesAFolder())})
    with pytest.raises(RuntimeError, match=r"data_batch_2.*runs no code"):
        CIFAR10(tmp_path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (files()["test_batch"][:3000], "truncated"),
        (b"<html>", "not one of the pickles"),
        (as_published([1]), "damaged"),
        (as_published({"data": PLANES[:2].reshape(2, -1), "labels": [0]}), "1 labels"),
        (as_published({"data": PLANES[:1].reshape(1, -1), "labels": [3]}), "outside"),
    ],
    ids=range(5),
)
def test_bad_files(tmp_path, content, cause):
    save(tmp_path, files() | {"test_batch": content})
    with pytest.raises(RuntimeError, match=f"test_batch.*{cause}"):
        CIFAR10(tmp_path, train=False)


def test_download_unpacks_only_the_batches_and_mends_broken_ones(tmp_path, monkeypatch):
    archive, root = tmp_path / "cifar-10-python.tar.gz", tmp_path / "data"
    with tarfile.open(archive, "w:gz") as tar:
        for name, content in (files() | {"readme.html": b"text"}).items():
            member = tarfile.TarInfo(f"cifar-10-batches-py/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    monkeypatch.setattr(CIFAR10, "url", archive.as_uri())
    monkeypatch.setattr(CIFAR10, "tgz_md5", hashlib.md5(archive.read_bytes()).hexdigest())
    with pytest.raises(RuntimeError, match="download=True"):
        CIFAR10(root)
    assert len(CIFAR10(root, download=True)) == 10
    assert sorted(os.listdir(root / "cifar-10-batches-py")) == sorted(files())
    archive.unlink()  # the copy in `root` must do
    (root / "cifar-10-batches-py/data_batch_3").write_bytes(b"")
    assert CIFAR10(root, download=True).targets == LABELS[:10]
