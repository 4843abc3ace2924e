"""nbval runs the notebooks. These tests cover what it lets through, and show that it can fail."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
each_notebook = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)

# Adam ignores a gradient's scale, so the quick start trains just as well with this fault.
WRONG_RELU_GRADIENT = """
from inbook.core.op import ALL_OPS

(relu,) = (op for op in ALL_OPS if op.name == "relu")
relu.gradients = [lambda grad, out: grad * (out > 0) * 1.1]
"""


def code_cells(path):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


@each_notebook
def test_every_cell_was_run_once_in_order_without_an_error(path):
    # nbval doesn't compare the output of a cell that was never run.
    cells = code_cells(path)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert outputs
    assert not [out for out in outputs if out.output_type == "error" or out.get("name") == "stderr"]


@each_notebook
def test_no_cell_opts_out_of_the_comparison(path):
    assert not re.search("nbval.(ignore|skip)|raises.exception", path.read_text("utf-8"), re.IGNORECASE)


@each_notebook
def test_it_reads_the_same_on_github_and_on_any_machine(path):
    metadata = nbformat.read(path, as_version=4).metadata
    assert metadata.kernelspec.name == "python3"
    assert "widgets" not in metadata  # saved state hides a widget's picture
    for cell in code_cells(path):
        for place, output in enumerate(cell.outputs):
            data = output.get("data", {})
            # A live view's picture comes in the next output, when its run ends.
            pictured = cell.outputs[place + 1].data if data.get("text/plain") == "inbook.watch" else data
            assert "image/png" in pictured or "application/vnd.jupyter.widget-view+json" not in data
            assert not re.search(
                r"/(home|root|tmp|usr|var|opt|work|Users)/|0x[0-9a-f]{6}",
                output.get("text", data.get("text/plain", "")),
            )


def test_a_wrong_gradient_makes_nbval_fail(tmp_path):
    startup = tmp_path / "profile_default" / "startup"
    startup.mkdir(parents=True)
    (startup / "fault.py").write_text(WRONG_RELU_GRADIENT)

    nbval = ["--nbval", "--nbval-sanitize-with", "nbval.cfg", "quickstart.ipynb"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-rf", "--color=no", "-p", "no:cacheprovider", *nbval],
        cwd=FOLDER,
        env=os.environ | {"IPYTHONDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )

    assert result.returncode == pytest.ExitCode.TESTS_FAILED, result.stdout
    # Just two cells notice: the graph, by its output, and the gradient check, by its assertion.
    sources = [cell.source for cell in code_cells(FOLDER / "quickstart.ipynb")]
    graph, check = (sources[int(cell)] for cell in re.findall(r"^FAILED .*::Cell (\d+)", result.stdout, re.M))
    assert "show_graph(loss)" in graph
    assert "mismatch 'text/plain'" in result.stdout
    assert "by_hand" in check
    assert re.search(r"AssertionError\S*: backward\(\) disagrees", result.stdout)
