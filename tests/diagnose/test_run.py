import gc
import math
import re
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import inbook
from inbook import nn
from inbook.diagnose import Finding, sampler
from tests.diagnose.training import Task

pytestmark = pytest.mark.filterwarnings("error")


def faulty_run():
    task = Task()
    with task.watch() as run:
        for _ in range(3):
            task.train(4, clears=False)
            run.log({"val/loss": inbook.tensor(0.5)}, accuracy=np.float32(0.25))
    return run


def test_the_history_has_every_loss_rate_and_metric():
    task = Task()
    schedule = inbook.optim.lr_scheduler.StepLR(task.optimizer, 1, gamma=0.5)
    with task.watch() as run:
        losses = task.train(3)
        run.log(val_loss=0.7, loss=2)
        schedule.step()
        losses += task.train(2)
    table = pd.DataFrame(run.history).set_index("step")
    assert list(table.index) == [1, 2, 3, 4, 5] and run.steps == 5
    assert list(table["loss"]) == losses and list(table["lr"]) == [0.01] * 3 + [0.005] * 2
    assert table["val_loss"].dropna().to_dict() == {3: 0.7} and table["logged loss"][3] == 2


def test_a_layers_figures_are_those_of_its_tensors():
    task = Task(optimizer=inbook.optim.SGD, lr=0.1)
    first = task.model[0]
    with inbook.no_grad():
        first.bias[:4] = -100
    before, hidden = first.weight.detach().clone(), task.model[:2](task.x).detach()
    with task.watch() as run:
        task.train(1)
    row = pd.DataFrame(run.layer_history).set_index("layer").loc["Sequential.0"]
    assert row["gradient"] == pytest.approx(first.weight.grad.square().mean().sqrt().item(), rel=1e-5)
    assert row["update_ratio"] == pytest.approx(
        ((first.weight - before).norm() / before.norm()).item(), rel=1e-5
    )
    assert row["dead"] == 0.25 and row["activation_mean"] == pytest.approx(hidden.mean().item(), rel=1e-5)


def test_the_saturated_share_counts_the_flat_ends():
    task = Task(nn.Tanh())
    with inbook.no_grad():
        task.model[0].weight.mul_(0.1)
        task.model[0].bias[:8] = 50
    with task.watch() as run:
        task.train(1)
    np.testing.assert_equal(run.layer_history["saturated"], [0.5, math.nan])


def test_two_losses_share_a_step():
    first, second = Task(), Task()
    with inbook.watch(first.model, [second.model], display=False) as run:
        for _ in range(4):
            first.train(1)
            second.optimizer.zero_grad()
            second.loss().backward()
            second.optimizer.step()
    assert run.steps == 4 and list(run.history) == ["step", "loss", "loss 2", "lr", "lr 2"]


def test_the_text_has_the_diagnosis_and_no_measured_number():
    text = re.sub(r"line \d+", "line N", str(faulty_run()))
    assert text == (
        "Sequential: 12 steps, 1 warning\n"
        "warning: missing-zero-grad\n"
        "  at training.py, line N: loss.backward()\n"
        "  fix: Call optimizer.zero_grad() once for each step, before backward()."
    )


def test_assert_healthy_raises_with_the_findings_unless_they_are_allowed():
    run = faulty_run()
    with pytest.raises(AssertionError, match=r"(?s)missing-zero-grad.*an earlier step used.*loss.backward"):
        run.assert_healthy(allow=["overfitting", "my-own-code"])
    run.assert_healthy(allow="missing-zero-grad")
    with pytest.raises(ValueError, match="did you mean 'missing-zero-grad'"):
        run.assert_healthy(allow=["missing_zero_grad"])


def test_a_run_that_never_trained_is_not_healthy():
    with Task().watch() as run:
        pass
    assert str(run) == "Sequential: 0 steps, no backward() in this thread"
    with pytest.raises(AssertionError, match="backward\\(\\) was never called"):
        run.assert_healthy()


def test_findings_can_be_read_while_the_run_lasts():
    task = Task()
    with task.watch() as run:
        task.train(10, clears=False)
        assert [each.code for each in run.findings] == ["missing-zero-grad"]


def test_an_update_that_is_still_to_come_is_not_missing():
    task = Task()
    with task.watch() as run:
        for _ in range(100):
            task.loss().backward()
        assert run.findings == []
        task.optimizer.step()
    assert run.findings == []


def test_a_consequence_comes_after_its_cause():
    task = Task(optimizer=inbook.optim.SGD, lr=1e12)
    with task.watch() as run:
        task.train(20)
    cause, consequence = run.findings[:2]
    assert (cause.code, consequence.code) == ("lr-too-high", "nan-forward")
    assert "may follow from the lr-too-high" in consequence.message


def test_a_users_detector_reads_the_record():
    def quiet_layers(record):
        for layer in record.samples[-1].layers:
            if layer.gradient < 10:
                yield Finding(
                    "quiet", f"after {record.steps}", place=layer.place, layer=layer.name, severity="note"
                )

    task = Task()
    with task.watch(detectors=[quiet_layers]) as run:
        task.train(5)
    assert [(each.code, each.message, each.layer) for each in run.findings] == [
        ("quiet", "after 5", name) for name in ("Sequential.0", "Sequential.2")
    ]
    assert Path(run.findings[0].filename).name == "training.py"
    run.assert_healthy()


@pytest.mark.parametrize(
    ("detector", "cause"), [(lambda _: 1 / 0, "ZeroDivisionError"), (lambda _: ["x"], "got a str")]
)
def test_a_detector_that_fails_is_a_warning_and_stops_nothing(detector, cause):
    task = Task()
    with task.watch(detectors=detector) as run:
        task.train(2)
    (finding,) = run.findings
    assert (finding.code, finding.severity) == ("detector-failed", "warning") and cause in finding.message


def test_a_script_gets_its_progress_and_the_findings(capsys):
    task = Task()
    with task.watch(display=True, steps=20):
        task.train(10, clears=False)
    out, err = capsys.readouterr()
    assert out == "" and re.search(r"step 10 of 20 \| loss [\d.]+ \| [\d,.]+ steps/s", err)
    assert "warning: missing-zero-grad\n  backward() adds to gradients of Sequential.0 and" in err


def test_an_error_leaves_the_findings_and_ends_the_watch():
    task = Task()
    with pytest.raises(ZeroDivisionError), task.watch() as run:
        task.train(6, clears=False)
        raise ZeroDivisionError
    task.train(1)
    assert str(run).startswith("Sequential: 6 steps, 1 warning, failed")


def test_a_view_inside_the_block_is_no_part_of_the_run():
    task = Task(nn.ReLU(), nn.Dropout(0.2))
    with task.watch() as run:
        task.train(3)
        inbook.summary(task.model, task.x)
        inbook.show_graph(task.loss)
        task.train(3)
    assert run.steps == 6 and run.findings == []


def test_a_pass_that_is_too_long_to_see_whole_is_announced(monkeypatch):
    monkeypatch.setattr(sampler, "MOST_ENTRIES", 256)
    task = Task(*(nn.Tanh() for _ in range(300)))
    with task.watch(), pytest.warns(RuntimeWarning, match="sees only the end of a pass"):
        task.train(1)


def test_a_finished_run_holds_no_tensor():
    task = Task()
    with task.watch() as run:
        task.train(5)
    held = [weakref.ref(each) for each in (task.x, task.model, task.model[0].weight, task.optimizer)]
    del task
    gc.collect()
    assert [each() for each in held] == [None] * 4 and run.steps == 5


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda task: inbook.watch(), TypeError, "give it the model"),
        (lambda task: inbook.watch(task.model, task.optimizer), TypeError, "noticed when they step"),
        (lambda task: inbook.watch("model"), TypeError, "got str"),
        (lambda task: task.watch(steps=0), ValueError, "steps must be a positive integer"),
        (lambda task: task.watch(detectors=[3]), TypeError, "must be a function"),
        (lambda task: task.watch().log(a=1), RuntimeError, "inside the run's `with` block"),
        (lambda task: Finding("code", "message", severity="error"), ValueError, "'warning' or 'note'"),
    ],
)
def test_bad_arguments(call, kind, message):
    with pytest.raises(kind, match=message):
        call(Task())


def test_bad_use_inside_the_block_loses_nothing():
    task = Task()
    with task.watch() as run:
        task.train(1)
        with pytest.raises(ValueError, match="a must be one number, but has 2 elements"):
            run.log(b=1, a=inbook.ones(2))
        with pytest.raises(TypeError, match="a must be a number, got str"):
            run.log(a="1")
        with pytest.raises(TypeError, match="give each number a name"):
            run.log(0.5)
        with pytest.raises(RuntimeError, match="being watched already"), task.watch():
            pass
        task.train(1)
    assert run.steps == 2 and list(run.history) == ["step", "loss", "lr"]
    with pytest.raises(RuntimeError, match="this run is over"), run:
        pass


def tables(run):
    return pd.DataFrame(run.history), pd.DataFrame(run.layer_history)


def test_a_saved_run_opens_whole(tmp_path):
    run = faulty_run()
    run.save(tmp_path / "a.run")
    opened = inbook.load_run(tmp_path / "a.run")
    assert opened.findings == run.findings and str(opened) == str(run)
    assert all(ours.equals(theirs) for ours, theirs in zip(tables(opened), tables(run), strict=True))
    for ours, theirs in zip(opened._record.samples, run._record.samples, strict=True):
        assert [(x.label, x.inputs, x.outputs, x.layers, x.line) for x in ours.graph.vertices] == [
            (x.label, x.inputs, x.outputs, x.layers, x.line) for x in theirs.graph.vertices
        ]


def test_a_run_of_format_version_1_opens():
    run = inbook.load_run(Path(__file__).with_name("version_1.run"))
    (finding,) = run.findings
    assert (finding.code, finding.filename, finding.lineno) == ("missing-zero-grad", "train.py", 13)
    history, layers = tables(run)
    assert list(history) == ["step", "loss", "lr", "val/loss"] and len(history) == run.steps == 8
    assert history["loss"][0] == pytest.approx(math.log(3), abs=0.2) and history["val/loss"][7] == 0.5
    assert list(layers["layer"][:2]) == ["model.0", "model.2"] and layers["update_ratio"].gt(0).all()
    assert "relu" in [vertex.label for vertex in run._record.samples[0].graph.vertices]
    assert str(run.show()) == str(run)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "other"}, "is a checkpoint, and not a run"),
        ({"version": 2}, "from a later inbook"),
        ({"samples": [b"junk"]}, "is damaged"),
        ({"losses": 3}, "is damaged"),
    ],
)
def test_a_file_that_is_no_run_is_refused(tmp_path, change, message):
    path = tmp_path / "a.run"
    inbook.save(inbook.load(Path(__file__).with_name("version_1.run")) | change, path)
    with pytest.raises(ValueError, match=message):
        inbook.load_run(path)
