"""What the run view sends, paints and leaves in a notebook."""

import copy
import json
import math
import subprocess
import sys
from collections import deque
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import inbook
from inbook.diagnose.record import MOST_POINTS, Curve, Finding, Place, Record
from inbook.diagnose.saving import save_record
from inbook.widgets.run import live
from inbook.widgets.run.curves import Sketch, curves_of
from inbook.widgets.run.feed import MOST_BUCKETS, PAGE, Feed
from inbook.widgets.run.view import RunView
from tests.widgets.runs import classifier, curve_of, healthy, record_of, squashed_twice, watched

ROOT = Path(__file__).parents[2]


def feed_of(record):
    feed = Feed(record, [], False)
    feed.advance()
    return feed


def loss_rows(feed):
    *_, number, pages = json.loads(feed.parts["_run"])["curves"][0]
    return np.frombuffer(b"".join(feed.parts[f"_curve_{number}_{page}"] for page in range(pages))).reshape(
        -1, 5
    )


def named(parts, prefix):
    return [name for name in parts if name.startswith(prefix)]


def test_a_long_curve_is_cut_down_and_keeps_its_spikes_and_nans():
    values = [1.0] * 50_000
    values[12_345], values[20_000], values[30_001], values[40_000] = 900.0, -7.0, math.nan, math.inf
    with np.errstate(all="raise"):
        steps, means, lows, highs, broken = loss_rows(feed_of(record_of(values))).T
    assert len(steps) <= MOST_BUCKETS
    assert (highs.max(), lows.min(), np.median(means)) == (900, -7, 1)
    assert steps[highs.argmax()] == pytest.approx(12_346, abs=16)
    assert steps[np.isnan(broken)] == pytest.approx([30_002], abs=16)
    assert steps[np.isinf(broken)] == pytest.approx([40_001], abs=16)


def test_deltas_add_up_to_the_whole_curve_even_as_it_is_thinned():
    record = record_of([])
    feed, curve, sizes = feed_of(record), record.losses["loss"], []
    for step in range(1, 2 * MOST_POINTS + 3000):
        curve._add(step, math.sin(step))
        if step % 997 == 0 or step > 2 * MOST_POINTS + 2990:
            sizes.append(sum(len(feed.parts[name]) for name in named(feed.advance(0), "_curve")))
            np.testing.assert_array_equal(loss_rows(feed), loss_rows(feed_of(record)))
    assert curve.stride == 4
    assert np.median(sizes) <= PAGE * 5 * 8


def test_only_what_changed_is_sent():
    record = healthy()
    late = record.samples[-1].layers[0]
    ratio, late.update_ratio = late.update_ratio, None
    feed = feed_of(record)
    assert feed.advance(0) == ["_run"]
    late.update_ratio = ratio
    assert feed.advance(0) == [f"_sample_{len(record.samples) - 1}", "_run"]


def test_graphs_share_a_layout_and_a_findings_graph_goes_first():
    record = squashed_twice()
    feed, last = Feed(record, [], False), len(record.samples) - 1
    assert named(feed.advance(0), "_figures") == [f"_figures_{record.findings[0].node[0]}"]
    assert named(feed.advance(0), "_figures") == [f"_figures_{last}"]
    feed.advance()
    assert len(named(feed.parts, "_figures")) == last + 1
    assert len(named(feed.parts, "_layout")) == 1


def test_another_structure_has_its_own_layout_which_goes_with_its_last_graph():
    lengths = iter([16, 8, 16, 16])
    record = watched(classifier(), lambda scores, y: scores[: next(lengths)].square().mean(), steps=4)
    feed = feed_of(record)
    assert len(named(feed.parts, "_layout")) == 2
    record.samples[1].graph = None
    assert set(feed.advance(0)) == {"_figures_1", "_statistics_1", "_layout_1", "_samples", "_run"}
    assert not {"_figures_1", "_statistics_1", "_layout_1"} & feed.parts.keys()


def test_a_reloaded_page_gets_what_an_open_one_has_gathered(monkeypatch):
    whole, record = squashed_twice(), Record("Net")
    view = RunView(record, [])
    gathered = view.get_state()
    monkeypatch.setattr(view, "send_state", lambda names: gathered.update(view.get_state(names)))
    record.losses, record.findings = whole.losses, whole.findings
    for sample in whole.samples:
        record.samples.append(sample)
        view._catch_up()
    record.samples[1].graph = None
    view._catch_up()
    reloaded = view.get_state()
    assert len(named(reloaded, "_figures")) == len(whole.samples) - 1
    assert gathered == reloaded | {"_figures_1": None, "_statistics_1": None}


def test_training_and_validation_share_a_chart():
    names = ["val_loss", "train/acc", "Val acc", "acc_test", "value", "test"]
    record = record_of([1], metrics=dict.fromkeys(names, Curve()))
    assert [key.chart for key, _ in curves_of(record)] == [
        "loss",
        "loss",
        "acc",
        "acc",
        "acc",
        "value",
        "test",
    ]


def test_a_reopened_run_has_the_same_view(tmp_path):
    record = squashed_twice()
    save_record(record, tmp_path / "run")
    view = inbook.load_run(tmp_path / "run").show()
    assert str(view) == record.describe(with_evidence=False)
    assert view._feed.parts == RunView(record, [])._feed.parts
    assert view.selection is None


@pytest.mark.parametrize(
    ("losses", "words"),
    [
        ([], "0 steps"),
        ([0.0], "1 step"),
        ([math.nan] * 3, "NaN at step 1"),
        ([1, 1e308, -1e308, math.inf], "inf at step 4"),
        ([1, 1e20, 1e38], "1e28"),
    ],
)
def test_the_picture_has_the_findings_whatever_the_curve(losses, words, tmp_path):
    finding = Finding(
        "own", "costs $5 or $6", "mend it", "note", Place("a.py", 3, "a.py, line 3", "x = 1"), "fc"
    )
    record = record_of(losses, findings=[finding], rates={"lr": curve_of([0.1, 0.01])})
    RunView(record, [record_of([3, 2], "Old", optimizers="SGD, lr 1")]).save(tmp_path / "run.svg")
    picture = (tmp_path / "run.svg").read_text()
    for text in (
        words,
        "note: own in fc",
        "costs $5 or $6",
        "line 3: x = 1",
        "Fix: mend it",
        "Old · SGD, lr 1",
    ):
        assert text in picture


def test_a_kernel_offers_its_last_few_runs_and_keeps_only_their_curves(monkeypatch):
    monkeypatch.setattr(live, "publish_display_data", lambda data, metadata: None)
    monkeypatch.setattr(live, "_remembered", deque(maxlen=live._remembered.maxlen))
    for number in range(live.MOST_REMEMBERED):
        live._remembered.appendleft(Sketch.of(record_of([1], f"Old {number}")))
    live.LiveDisplay(record_of(range(20_000), optimizers="Adam, lr 0.1")).finish()
    live.LiveDisplay(Record("Empty")).finish()
    setting = json.loads(live.LiveDisplay(Record("Net")).view.get_state()["_setting"])
    assert [run["label"] for run in setting["earlier"]] == [
        "Net · Adam, lr 0.1",
        *(f"Old {n}" for n in (4, 3, 2, 1)),
    ]
    assert not setting["areEarlierShown"]
    assert sum(rows.nbytes for rows in live._remembered[0].curves.values()) < 50_000


WATCHED_CELL = """\
model = nn.Linear(4, 3)
optimizer = inbook.optim.SGD(model.parameters(), lr=0.1)
with inbook.watch(model):
    for _ in range(12):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x).softmax(1), y).backward()
        optimizer.step()
"""


def test_nbval_passes_a_stored_run_and_fails_a_changed_diagnosis(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    start = "import inbook\nfrom inbook import nn\nx, y = inbook.randn(64, 4), inbook.randint(0, 3, (64,))"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(x) for x in (start, WATCHED_CELL)])
    NotebookClient(
        notebook, kernel_name="python3", store_widget_state=False, shutdown_kernel="immediate"
    ).execute()
    view, ending = (output.data for output in notebook.cells[1].outputs)
    assert view.keys() == {live.WIDGET, "text/plain", "text/html"}
    assert ending.keys() == {live.WIDGET, "text/plain", "image/png"}
    assert "warning: double-softmax" in ending["text/plain"]
    assert "model(x).softmax(1)" in ending["text/plain"]

    mended = copy.deepcopy(notebook.cells[1])
    mended.update(id="mended", source=WATCHED_CELL.replace(".softmax(1)", ""))
    notebook.cells.append(mended)
    nbformat.write(notebook, tmp_path / "stored.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "-v", "stored.ipynb"]
    command += ["--nbval-sanitize-with", str(ROOT / "notebooks" / "nbval.cfg")]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "Cell 1 PASSED" in report
    assert "Cell 2 FAILED" in report
    assert "mismatch 'text/plain'" in report
    assert "12 steps, no findings" in report
