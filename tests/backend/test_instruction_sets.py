import os
import subprocess
import sys
from pathlib import Path

import pytest

from inbook.backend import library

ROOT = Path(__file__).parents[2]
OTHERS = [name for name in library.usable_instruction_sets() if name != library.instruction_set]
# The other files of those folders test Python.
OF_KERNELS = [
    *(f"tests/ops/test_{x}.py" for x in ("creation", "dropout", "large_shapes", "numbers", "sampling")),
    *(f"tests/ops/test_{x}.py" for x in ("sequences", "table", "winograd")),
    "tests/optim/test_algorithms.py",
]


def run(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize("name", OTHERS)
def test_kernels_pass_on_every_other_instruction_set(name):
    done = run("-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *OF_KERNELS, INBOOK_ISA=name)
    assert done.returncode == 0, done.stdout[-4000:]


@pytest.mark.parametrize("name", library.usable_instruction_sets())
def test_the_variable_forces_an_instruction_set(name):
    done = run("-c", "from inbook.backend import library; print(library.path)", INBOOK_ISA=name.upper())
    assert f"libinbook_{name}.so" in done.stdout


def test_the_best_is_chosen_unasked():
    done = run("-c", "from inbook.backend import library; print(library.instruction_set)", INBOOK_ISA="")
    assert done.stdout.strip() == library.usable_instruction_sets()[0]


@pytest.mark.parametrize(
    "name", sorted({*library.INSTRUCTION_SETS, "mmx"} - {*library.usable_instruction_sets()})
)
def test_one_that_the_machine_lacks_is_refused(name):
    done = run("-c", "import inbook", INBOOK_ISA=name)
    assert f"ImportError: INBOOK_ISA is '{name}', but this machine runs only" in done.stderr


def test_unbuilt_kernels_say_how_to_build(tmp_path):
    assert "make -C kernels" in run("-c", "import inbook", INBOOK_KERNELS=str(tmp_path)).stderr


def test_importing_and_training_load_no_heavy_library():
    program = (
        "import sys, inbook; layer = inbook.nn.Linear(2, 1); layer(inbook.ones(2)).backward();"
        "inbook.optim.SGD(layer.parameters()).step();"
        "print(sorted({'IPython', 'ipywidgets', 'matplotlib', 'PIL', 'pycparser', 'torch'} & {*sys.modules}))"
    )
    assert run("-c", program).stdout.strip() == "[]"
