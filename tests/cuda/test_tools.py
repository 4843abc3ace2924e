"""The views, `watch` and `profile` say of a GPU's tensors what they say of the CPU's."""

import json
import math

import numpy as np
import pytest

import inbook
from inbook import nn
from inbook.graph import blocks, elements
from inbook.graph.statistics import distances
from inbook.nn import functional as F
from inbook.widgets.tensor import snapshot

DEVICES = ("cpu", "cuda")


def text_of(view):
    return view._repr_mimebundle_(include=["text/plain"])[0]["text/plain"]


def small_model(device):
    inbook.manual_seed(0)
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(8, 3)
    return nn.Sequential(*layers).to(device), inbook.randn(4, 1, 4, 4).to(device)


VIEWS = {
    "model's graph": inbook.show_graph,
    "history": lambda model, x: inbook.show_graph(model(x).square().mean()),
    "gradients": inbook.show_gradients,
    "summary": inbook.summary,
    "tensor": lambda model, x: inbook.show(model[0](x)),
}


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_has_the_cpus_text(view):
    here, there = (text_of(VIEWS[view](*small_model(device))) for device in DEVICES)
    assert there == here


def test_a_view_puts_back_what_its_run_wrote_and_copies_no_tensor(downloads):
    model, x = small_model("cuda")
    inbook.show_graph(model, x)
    assert max(downloads, default=0) <= 8
    assert model[1].running_mean.tolist() == [0, 0] and model[0].weight.grad is None


def test_a_view_survives_an_index_that_has_gone_bad():
    def note(device):
        table, index = inbook.ones(3, 2, device=device, requires_grad=True), inbook.tensor([1], device=device)
        loss = F.embedding(index, table).sum()
        loss.backward(retain_graph=True)
        kept = text_of(inbook.show_graph(loss))
        loss.backward()
        index.data.fill_(9)
        return kept, text_of(inbook.show_graph(loss))

    assert note("cuda") == note("cpu")


@pytest.mark.parametrize("dtype", [inbook.float32, inbook.bfloat16, inbook.int16, inbook.bool])
def test_a_thinned_block_is_the_cpus_and_only_its_cells_are_copied(dtype, downloads):
    x = (inbook.arange(2 * 23 * 31) * 37 % 101).view(2, 23, 31).to(dtype)
    if dtype.is_floating_point:
        x[1, 22, 30], x[0, 3, 9] = math.nan, -math.inf
    for arrange, steps in (
        (lambda x: x, (1, 5, 8)),
        (lambda x: x.mT, (2, 40, 3)),
        (lambda x: x[:, :1].expand(2, 9, 31), (1, 4, 6)),
    ):
        here, there = (blocks.read_block(arrange(x.to(device))._array, steps, True) for device in DEVICES)
        np.testing.assert_equal(there._asdict(), here._asdict())
        assert max(downloads) <= here.values.size * dtype.itemsize
        downloads.clear()


def test_a_large_tensor_is_sampled_on_the_gpu(monkeypatch, downloads):
    x = inbook.arange(3000.0).view(30, 100)[:, 1:]
    here, there = (elements.sample(x.to(device).T._array, 50) for device in DEVICES)
    assert there.tolist() == here.tolist() and downloads == [200]
    x[17, 5] = math.nan
    monkeypatch.setattr(snapshot, "MOST_SENT_WHOLE", 100)
    views = [inbook.show(x.to(device)) for device in DEVICES]
    assert text_of(views[1]) == text_of(views[0]) and views[1]._buffer == views[0]._buffer
    lines = [x.to(device)._repr_mimebundle_()["text/plain"].splitlines()[-1] for device in DEVICES]
    assert lines[1] == lines[0]


def test_distances_across_the_devices():
    a, b = inbook.full((4,), 1.0), inbook.full((4,), 3.0)
    arrays, others = ([x._array for x in each] for each in ((a, b.cuda(), a.cuda()), (b.cuda(), a, a.cuda())))
    assert (distances(arrays), distances(arrays, others)) == ([2, 6, 2], [4, 4, 0])


def train(device, fault, steps=8):
    inbook.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
    if fault == "zeros":
        for parameter in model.parameters():
            nn.init.constant_(parameter, 0.1)
    if fault in ("mixing", "softmax"):
        model.append(nn.Softmax(0 if fault == "mixing" else 1))
    model.to(device)
    optimizer = inbook.optim.SGD(model.parameters(), lr=0.1)
    batches = [(inbook.randn(6, 4), inbook.randint(3, (6,))) for _ in range(steps)]
    with inbook.watch(model, display=False) as run:
        for step, (x, y) in enumerate(batches):
            scores = model(x.to(device))
            loss = F.cross_entropy(scores, y.to(device))
            if fault == "nan loss" and step == 5:
                loss = loss + (scores - 100).log().mean()
            if fault == "nan gradient":
                loss = loss + (scores * (step != 5)).square().sum().sqrt() * 0.01
            if fault != "no zero_grad":
                optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return run


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "fault", ["", "no zero_grad", "zeros", "softmax", "mixing", "nan loss", "nan gradient"]
)
def test_watch_finds_what_it_finds_on_the_cpu(fault):
    here, there = ([(x.code, x.lineno, str(x)) for x in train(device, fault).findings] for device in DEVICES)
    assert there == here and bool(here) == bool(fault)


@pytest.mark.filterwarnings("error")
def test_a_probe_finds_a_leak_from_the_future():
    def findings(device):
        inbook.manual_seed(0)
        table, head = nn.Embedding(5, 4).to(device), nn.Linear(4, 5).to(device)
        optimizer = inbook.optim.SGD([*table.parameters(), *head.parameters()], lr=0.1)
        with inbook.watch(table, head, display=False) as run:
            for _ in range(3):
                tokens = inbook.randint(5, (3, 9)).to(device)
                x = table(tokens[:, :-1])
                scores = head((x @ x.mT).softmax(-1) @ x)
                optimizer.zero_grad()
                F.cross_entropy(scores.flatten(0, 1), tokens[:, 1:].flatten()).backward()
                optimizer.step()
        return [str(finding) for finding in run.findings]

    assert findings("cuda") == findings("cpu") != []


@pytest.mark.parametrize("is_held_out", [False, True])
def test_a_batch_that_is_moved_twice_is_still_one_batch(is_held_out):
    def codes(device):
        inbook.manual_seed(0)
        model = nn.Sequential(nn.Dropout(0.1), nn.Linear(4, 3)).to(device)
        optimizer = inbook.optim.SGD(model.parameters(), lr=0.1)
        with inbook.watch(model, display=False) as run:
            for _ in range(4):
                x, other, y = inbook.randn(8, 4), inbook.randn(8, 4), inbook.randint(3, (8,)).to(device)
                optimizer.zero_grad()
                F.cross_entropy(model(x.to(device)), y).backward()
                optimizer.step()
                with inbook.no_grad():
                    (model((other if is_held_out else x).to(device)).argmax(1) == y).sum().item()
        return [(finding.code, finding.severity) for finding in run.findings]

    assert codes("cuda") == codes("cpu")


@pytest.mark.filterwarnings("error")
def test_watch_leaves_the_users_bad_index_for_the_user():
    model, x = nn.Linear(2, 2).cuda(), inbook.ones(3, 2, device="cuda")
    with pytest.raises(IndexError, match="7"):
        with inbook.watch(model, display=False):
            model(x)[inbook.tensor([7], device="cuda")]
        inbook.cuda.synchronize()


def profiled(device, is_compiled):
    model, x = small_model(device)
    optimizer = inbook.optim.SGD(model.parameters(), lr=0.1)

    def step(x):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    step = inbook.compile(step) if is_compiled else step
    for _ in range(3):
        step(x)
    with inbook.profile() as profile:
        step(x)
    return profile


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_profile_has_the_cpus_layers_and_phases(is_compiled):
    def rows(profile):
        table = profile.table("layer")
        return {
            pair for pair in zip(table["layer"], table["phase"], strict=True) if pair[0] in ("0", "1", "4")
        }

    here, there = (profiled(device, is_compiled) for device in DEVICES)
    assert rows(there) == rows(here) and len(rows(here)) == 6
    assert "Peak GPU memory" in str(there) and "Peak memory" in str(here)


def test_a_profile_waits_for_each_kernel_and_counts_the_gpus_memory(tmp_path, monkeypatch, no_garbage):
    runtime, on_host, waits = inbook.backend.gpu.machine.runtime(), inbook.ones(1024), []
    wait, before = runtime.wait, inbook.cuda.memory_allocated()
    monkeypatch.setattr(runtime, "wait", lambda: waits.append(wait()))
    with inbook.profile() as profile:
        x = on_host.cuda()
        (x + x).cpu()
    assert sorted(profile.table()["op"])[1:] == ["add", "download", "upload"] and len(waits) > 2 * 3
    assert profile.peak_bytes == before + 2 * 4096
    profile.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [x["args"]["bytes"] - before for x in events if x["name"] == "GPU memory"][-2:] == [4096, 8192]
