"""Every program of the corpus is diagnosed rightly, and ends with the same bits as when it is not watched."""

import collections
import contextlib
import json
import random
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import inbook
from benchmarks.workloads import WORKLOADS
from inbook.diagnose.verdict import CODES
from tests.diagnose.scoring import fault_of, guilty_lines, programs, quiet_watch, run

FAULTY, HEALTHY = programs("faulty"), programs("healthy")


IMPERFECT = {
    "losses_in_dict": "only append() and ops are traced, so backward() is blamed",
    "losses_by_plus_equals_list": "only append() and ops are traced, so backward() is blamed",
    "loss_kept_every_twentieth_step": "graphs are counted over the first 16 steps",
    "parameter_scaled_after_wrapping": "the parameter itself is gone",
    "auxiliary_loss_by_item": "a note, since a number can't be followed",
    "encoder_under_no_grad": "a note, since backbones are frozen in this way too",
    "normalize_over_batch": "a reduction over the batch is taken for a batch norm",
    "signed_labels_in_hand_bce": "a cross-entropy of two classes by hand is not recognised",
    "adam_rate_of_1e_5": "a note, since the rate is usual for large models",
}


def imperfection(name):
    reason = IMPERFECT.get(name.removeprefix("edges."))
    return [pytest.mark.xfail(reason=reason, strict=True, raises=AssertionError)] if reason else []


def unwatched(*_):
    return contextlib.nullcontext(types.SimpleNamespace(log=lambda *_, **__: None))


def outcome(program, watch):
    """The run, and the bytes of all that the watched models hold and of the next random numbers."""
    subjects = []
    result = run(program, 0, lambda *given: subjects.extend(given) or watch(*given))
    models = [each for each in subjects if isinstance(each, inbook.nn.Module)]
    tensors = [each for model in models for each in (*model.parameters(), *model.buffers())]
    tensors += [each.grad for each in tensors if each.is_leaf and each.grad is not None] + [inbook.rand(2)]
    return result, ([each.detach().numpy().tobytes() for each in tensors], random.random(), np.random.rand())


def findings_of(program):
    watched, bits = outcome(program, quiet_watch)
    assert bits == outcome(program, unwatched)[1]
    return watched.findings


def test_the_corpus_has_three_programs_for_each_fault_and_sixty_healthy_ones():
    counts = collections.Counter(map(fault_of, FAULTY.values()))
    assert {*counts, "replica-drift"} == set(CODES)  # which takes several processes
    assert len(counts) == 24 and min(counts.values()) >= 3
    assert len(HEALTHY) >= 60


@pytest.mark.parametrize("name", [pytest.param(name, marks=imperfection(name)) for name in FAULTY])
def test_the_first_finding_is_the_fault_at_its_line(name):
    program = FAULTY[name]
    findings = findings_of(program)
    assert findings
    first, *others = findings
    assert (first.code, first.severity) == (fault_of(program), "warning"), str(first)
    assert first.filename == program.__code__.co_filename and first.lineno in guilty_lines(program)
    assert first.message and first.fix
    assert "detector-failed" not in [each.code for each in others]


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_program_gets_no_warning(name):
    assert [str(each) for each in findings_of(HEALTHY[name]) if each.severity == "warning"] == []


@pytest.mark.parametrize("seed", [3, 4])
def test_rows_that_a_mask_picks_or_leaves_out_are_not_mixed(seed):
    assert run(HEALTHY["plain.masked_lm"], seed).findings == []


def test_the_whole_programs_have_no_findings(tmp_path):
    script = Path(__file__).with_name("watch_programs.py")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout.splitlines()[-1])
    assert sum(steps > 0 for steps, _ in results.values()) > 15
    assert {name: findings for name, (_, findings) in results.items() if findings} == {}


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_benchmark_workload_has_no_findings(name):
    inbook.manual_seed(0)
    model, x, y, loss_of, optimiser = WORKLOADS[name](inbook, batch=8)
    with quiet_watch(model) as watched:
        for _ in range(30):
            optimiser.zero_grad()
            loss_of(model(x), y).backward()
            optimiser.step()
    assert watched.steps == 30 and watched.findings == []
