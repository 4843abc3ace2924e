import os
import subprocess
import sys
import threading

import pytest

import inbook
from tests.serialization.samples import loaded

# A limit on the size of files stops a write part of the way through, as a full disk does.
SAVE_PAST_A_LIMIT = """
import os, resource, signal, sys, inbook
save, weights = inbook.save, inbook.ones(1 << 20)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))
try:
    save(weights, sys.argv[1])
except OSError as error:
    print(error.filename, *os.listdir(os.path.dirname(sys.argv[1])), flush=True)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # now the limit kills, with no chance to tidy up
save(weights, sys.argv[1])
"""


def test_a_full_disk_or_a_kill_half_way_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "model.pt"
    inbook.save("earlier", path)
    child = subprocess.run([sys.executable, "-c", SAVE_PAST_A_LIMIT, path], capture_output=True, text=True)
    assert (child.stdout, child.returncode < 0) == (f"{path} model.pt\n", True), child.stderr
    assert [partial.stat().st_size for partial in tmp_path.glob(".*.partial")] == [2 << 20]
    assert inbook.load(path) == "earlier"


def test_the_bytes_reach_the_disk_before_the_name_does(tmp_path, monkeypatch):
    path, syncs = tmp_path / "model.pt", []
    monkeypatch.setattr(os, "fsync", lambda file: syncs.append((os.fstat(file), path.exists())))
    inbook.save(inbook.ones(3), path)
    (content, was_named), (folder, is_named) = syncs
    assert (content.st_size, was_named) == (path.stat().st_size, False)
    assert (folder.st_ino, is_named) == (tmp_path.stat().st_ino, True)


def test_permissions_and_links_are_kept(tmp_path):
    real, link, ordinary = tmp_path / ("r" * 250), tmp_path / "latest.pt", tmp_path / "ordinary"
    link.symlink_to(real)
    ordinary.touch()
    inbook.save(1, link)
    assert real.stat().st_mode == ordinary.stat().st_mode
    real.chmod(0o640)
    inbook.save(2, link)
    assert (link.is_symlink(), real.stat().st_mode & 0o777, inbook.load(real)) == (True, 0o640, 2)


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    inbook.save(1, tmp_path / "best.pt")
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write to anything
    with pytest.raises(PermissionError, match=r"best\.pt"):
        inbook.save(2, tmp_path / "best.pt")


def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    inbook.save("through", pipe)
    reader.join(10)
    assert (loaded(received[0]), pipe.is_fifo()) == ("through", True)


def test_bad_places_are_named(tmp_path):
    with pytest.raises(RuntimeError, match="runs does not exist"):
        inbook.save(1, tmp_path / "runs" / "model.pt")
    with pytest.raises(IsADirectoryError):
        inbook.save(1, tmp_path)
