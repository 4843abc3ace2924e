import subprocess
import sys
from pathlib import Path

import pytest
import torch

import inbook
from inbook._alias_versions import VERSIONS


def python(*arguments, cwd=None):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300)


def test_torch_means_inbook_beside_other_libraries():
    done = python("-W", "error::UserWarning", Path(__file__).with_name("under_the_alias.py"))
    assert (done.returncode, done.stdout) == (0, "all passed\n"), done.stderr


def test_it_is_too_late_once_pytorch_is_imported():
    with pytest.raises(RuntimeError, match="real torch is already imported"):
        inbook.alias_torch()
    assert sys.modules["torch"] is torch


def test_the_version_is_the_oracles_and_compares_by_number():
    version = VERSIONS["torch"]
    assert version.partition("+")[0] == torch.__version__.partition("+")[0]
    assert version > "2.5" and version >= (1, 13) and version <= "2.13" and version < "10.0"
    assert not (version < "2.13.0" or version > (2, 13) or version >= "2.13.1")


SCRIPT = """
import atexit, pickle, sys
import helper

class Defined:
    pass

atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Defined()))) is Defined))
print(__name__, __file__, sys.argv, sys.path[0])
helper.end(sys.argv[-1])
"""
HELPER = """
import sys

def end(how):
    return sys.exit(3) if how == "exit" else 1 / 0 if how == "raise" else None
"""


@pytest.mark.parametrize(("how", "status"), [("return", 0), ("exit", 3), ("raise", 1)])
def test_a_script_runs_as_python_would_run_it(tmp_path, how, status):
    (tmp_path / "course").mkdir()
    (tmp_path / "course/script.py").write_text(SCRIPT)
    (tmp_path / "course/helper.py").write_text(HELPER)
    ours, plain = (
        python(*start, "course/script.py", "--help", "-x", how, cwd=tmp_path)
        for start in (["-m", "inbook"], [])
    )
    assert (ours.returncode, ours.stdout, ours.stderr) == (status, plain.stdout, plain.stderr)


def test_a_missing_script(tmp_path):
    done = python("-m", "inbook", "absent.py", cwd=tmp_path)
    assert done.returncode == 2
    assert "absent.py': No such file" in done.stderr
