import gzip
import hashlib
import http.server
import random
import struct
import threading
from pathlib import Path

import numpy as np
import pytest

import inbook
from inbook.utils.data import DataLoader
from inbook.vision import datasets
from inbook.vision.datasets import MNIST, FashionMNIST
from inbook.vision.transforms import Compose, Lambda, Normalize, ToTensor

DEBIAN = Path("/usr/share/datasets/fashion-mnist")
IMAGES = np.random.default_rng(0).integers(0, 256, (5, 28, 28), dtype=np.uint8)
LABELS = np.array([3, 1, 4, 1, 5], np.uint8)
IMAGE_FILE = "train-images-idx3-ubyte"


def header(*shape):
    return struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape)


def idx(array):
    return header(*array.shape) + array.tobytes()


FILES = {
    IMAGE_FILE: idx(IMAGES),
    "train-labels-idx1-ubyte": idx(LABELS),
    "t10k-images-idx3-ubyte": idx(IMAGES[:2]),
    "t10k-labels-idx1-ubyte": idx(LABELS[:2]),
}
ARCHIVES = {f"{name}.gz": gzip.compress(content, mtime=0) for name, content in FILES.items()}


def save(folder, files=FILES, rename=str):
    for name, content in files.items():
        path = folder / rename(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture(autouse=True)
def no_real_mirrors(monkeypatch):
    for kind in (MNIST, FashionMNIST):
        monkeypatch.setattr(kind, "mirrors", [])


@pytest.fixture
def server(monkeypatch):
    """A loopback server. The first part of a URL's path says how that mirror misbehaves."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            _, manner, name = self.path.split("/")
            requests.append(name)
            if manner == "missing":
                return self.send_error(404)
            whole = ARCHIVES[name]
            body = {"good": whole, "cut": whole[:20], "foreign": b"<html>" * 999, "huge": bytes(20_000)}[
                manner
            ]
            self.send_response(200)
            self.send_header("Content-Length", len(whole if manner == "cut" else body))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    def use_mirrors(*manners):
        mirrors = [f"http://127.0.0.1:{listener.server_port}/{manner}/" for manner in manners]
        monkeypatch.setattr(FashionMNIST, "mirrors", mirrors)
        return requests

    checksums = [(name, hashlib.md5(content).hexdigest()) for name, content in ARCHIVES.items()]
    monkeypatch.setattr(FashionMNIST, "resources", checksums)
    monkeypatch.setattr(datasets.mnist, "_MAX_DOWNLOAD", 10_000)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        yield use_mirrors
        listener.shutdown()


@pytest.mark.parametrize("folder", ["", "FashionMNIST/raw", "fashionmnist/RAW", "fashion-mnist"])
@pytest.mark.parametrize(
    ("files", "rename"),
    [
        (FILES, str),
        (ARCHIVES, str),
        (ARCHIVES, str.upper),
        (FILES, lambda name: name.replace("-idx", ".idx")),
        (FILES, lambda name: f"{name}/{name}"),
        (FILES, lambda name: f"{name}.gz"),
        (ARCHIVES, lambda name: name.removesuffix(".gz")),
    ],
)
def test_files_as_people_save_them(tmp_path, folder, files, rename):
    save(tmp_path / folder, files, rename)
    before = sorted(tmp_path.rglob("*"))
    assert np.array_equal(FashionMNIST(tmp_path, download=True).data.numpy(), IMAGES)
    assert FashionMNIST(str(tmp_path), train=False).targets.tolist() == [3, 1]
    assert sorted(tmp_path.rglob("*")) == before


def test_samples_and_attributes(tmp_path):
    save(tmp_path)
    digits = MNIST(tmp_path)
    image, label = digits[2]
    assert (image.mode, type(label), label, len(digits)) == ("L", int, 4, 5)
    assert np.array_equal(image, IMAGES[2])
    assert (digits.data.dtype, digits.targets.dtype) == (inbook.uint8, inbook.int64)
    assert digits.class_to_idx["7 - seven"] == 7
    assert digits.raw_folder == str(tmp_path / "MNIST" / "raw")

    ones = digits.targets == 1
    digits.data, digits.targets = digits.data[ones], [8, 9]
    assert [label for _, label in digits] == [8, 9]
    assert np.array_equal(digits[1][0], IMAGES[3])


def test_transforms_and_text(tmp_path):
    save(tmp_path)
    heading = f"Dataset MNIST\n    Number of datapoints: 2\n    Root location: {tmp_path}\n    Split: Test"
    assert repr(MNIST(tmp_path, False)) == heading
    digits = MNIST(tmp_path, False, Compose([ToTensor(), Normalize((0.5,), (0.5,))]), Lambda(lambda y: -y))
    assert repr(digits).removeprefix(heading).splitlines()[1:] == [
        "    StandardTransform",
        "Transform: Compose(",
        "               ToTensor()",
        "               Normalize(mean=(0.5,), std=(0.5,))",
        "           )",
        "Target transform: Lambda()",
    ]
    ((images, labels),) = DataLoader(digits, 2)
    assert np.array_equal(images.numpy(), (IMAGES[:2, None] / np.float32(255) - 0.5) / 0.5)
    assert labels.tolist() == [-3, -1]


def test_the_real_fashion_mnist():
    if not DEBIAN.is_dir():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    for train, count in ((True, 6000), (False, 1000)):
        clothes = FashionMNIST(DEBIAN, train)
        assert clothes.data.shape == (10 * count, 28, 28)
        assert np.bincount(clothes.targets.numpy()).tolist() == [count] * 10
        assert clothes.classes[clothes[0][1]] == "Ankle boot"
        with pytest.raises(RuntimeError, match="those of FashionMNIST, not MNIST"):
            MNIST(DEBIAN, train)


def test_missing_files(tmp_path):
    with pytest.raises(RuntimeError, match=f"Dataset not found.*{IMAGE_FILE}.*nowhere.*download=True"):
        MNIST(tmp_path / "nowhere")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "truncated"),
        (idx(IMAGES)[:9], "truncated"),
        (idx(IMAGES)[:-1], "truncated: it has 3,919 of the 3,920 bytes"),
        (gzip.compress(idx(IMAGES))[:-5], "truncated"),
        (gzip.compress(idx(IMAGES))[:-8] + bytes(8), "damaged gzip"),
        (idx(IMAGES) + b"!", "too long"),
        (header(2**32 - 1, 28, 28), "too large"),
        (header(0, 2**32 - 1, 2**32 - 1), "empty"),
        (b"<!DOCTYPE html><html>", "not an IDX file.*DOCTYPE"),
        (idx(LABELS), "not an IDX file of 3-dimensional"),
        (idx(IMAGES[:4]), "4 images, but .* 5 labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, content, cause):
    save(tmp_path, FILES | {IMAGE_FILE: content})
    with pytest.raises(RuntimeError, match=f"{IMAGE_FILE} .*{cause}"):
        MNIST(tmp_path, download=True)
    assert (tmp_path / IMAGE_FILE).read_bytes() == content


def test_random_damage_to_an_archive_never_gives_wrong_pixels(tmp_path):
    save(tmp_path)
    rng = random.Random(0)
    for _ in range(100):
        damaged = bytearray(ARCHIVES[f"{IMAGE_FILE}.gz"])
        damaged[rng.randrange(rng.choice([30, len(damaged)]))] ^= 1 << rng.randrange(8)
        save(tmp_path, {IMAGE_FILE: damaged})
        try:
            assert np.array_equal(MNIST(tmp_path).data.numpy(), IMAGES)
        except RuntimeError as error:
            assert IMAGE_FILE in str(error)


def test_download_moves_on_to_a_good_mirror(tmp_path, server, capsys):
    requests = server("missing", "cut", "foreign", "huge", "good")
    assert len(FashionMNIST(tmp_path, download=True)) == 5
    assert "100%" in capsys.readouterr().err
    raw = tmp_path / "FashionMNIST" / "raw"
    assert {path.name: path.read_bytes() for path in raw.iterdir()} == FILES | ARCHIVES
    requests.clear()
    assert len(FashionMNIST(tmp_path, train=False, download=True)) == 2
    assert requests == []


def test_download_fetches_only_what_is_missing_or_broken(tmp_path, server):
    requests = server("good")
    present = ARCHIVES | {f"{IMAGE_FILE}.gz": ARCHIVES[f"{IMAGE_FILE}.gz"][:100]}
    del present["t10k-labels-idx1-ubyte.gz"]
    save(tmp_path / "FashionMNIST" / "raw", present)
    assert np.array_equal(FashionMNIST(tmp_path, download=True).data.numpy(), IMAGES)
    assert requests == ["t10k-labels-idx1-ubyte.gz", f"{IMAGE_FILE}.gz"]


@pytest.mark.parametrize(
    ("manner", "cause"),
    [("missing", "404"), ("cut", "20 bytes"), ("foreign", "checksum"), ("huge", "too large")],
)
def test_a_failed_download_leaves_nothing(tmp_path, server, manner, cause):
    server(manner)
    with pytest.raises(RuntimeError, match=f"{manner}/{IMAGE_FILE}.gz: .*{cause}"):
        FashionMNIST(tmp_path, download=True)
    assert listing(tmp_path / "FashionMNIST" / "raw") == []
