import gc
import json
import math
import threading
import tracemalloc
import weakref

import pytest

import inbook
from inbook import nn
from inbook.core.state import current
from inbook.profiling import tallies
from tests.profiling.training import BATCH, CLASSES, HIDDEN, INPUTS, make_step, profiled, rows_of

both_ways = pytest.mark.parametrize("is_compiled", [False, True], ids=["eager", "compiled"])


def flops(row):
    return round(row["gflops_per_second"] * row["seconds"] * 1e9)


@both_ways
def test_work_is_put_down_to_its_layer_and_line(is_compiled):
    profile = profiled(make_step(is_compiled)[1])
    layers, lines = rows_of(profile, "layer"), rows_of(profile, "line")
    assert flops(layers["body.0", "forward"]) == 3 * 2 * BATCH * INPUTS * HIDDEN
    assert flops(lines["return self.head(hidden)", "forward"]) == 3 * 2 * BATCH * HIDDEN * CLASSES
    assert layers["head", "backward"]["kind"] == "Linear"
    assert lines["hidden = self.body(x)", "backward"]["line"].startswith("training.py, line ")
    assert lines["optimizer.step()", "update"]["calls"] == 3
    assert ("loss.backward()", "forward") not in lines


@both_ways
@pytest.mark.parametrize("by", ["op", "shape", "layer", "line"])
def test_every_table_accounts_for_the_whole_time(is_compiled, by):
    profile = profiled(make_step(is_compiled)[1])
    table = profile.table(by)
    assert sum(table["seconds"]) == pytest.approx(profile.seconds)
    assert sum(table["share"]) == pytest.approx(1)
    assert table["seconds"] == sorted(table["seconds"], reverse=True)
    assert min(table["seconds"]) >= 0


def test_a_compiled_step_is_replayed_and_shows_its_fused_kernels():
    _, step = make_step(is_compiled=True)
    before = step.replays
    assert rows_of(profiled(step), "op")["linear + relu", "forward"]["calls"] == 3
    assert step.replays == before + 3


def test_a_step_can_be_compiled_inside_the_block():
    step = inbook.compile(make_step()[1])
    profile = profiled(step, 6)
    assert step.replays >= 3
    assert rows_of(profile, "op")["adam", "update"]["calls"] == 6
    assert " in 6 steps" in repr(profile)


@both_ways
def test_profiling_changes_no_result(is_compiled):
    (model, step), (twin, plain) = make_step(is_compiled), make_step(is_compiled)
    profiled(step)
    for _ in range(3):
        plain()
    assert all(map(inbook.equal, model.parameters(), twin.parameters()))


def test_memory_is_counted():
    x = inbook.ones(1000, 1000)
    with inbook.profile() as profile:
        y = x.exp()
        y.mul_(2)
        del y
        x.sum()
    rows = rows_of(profile, "op")
    exp, mul, total = (rows[op, "forward"] for op in ("exp", "mul", "sum"))
    assert (exp["allocated_bytes"], mul["allocated_bytes"]) == (4_000_000, 0)
    assert profile.peak_bytes >= exp["peak_bytes"] >= total["peak_bytes"] + 3_900_000
    assert exp["gigabytes_per_second"] * exp["seconds"] * 1e9 == pytest.approx(8_000_000)
    assert math.isnan(exp["gflops_per_second"])


@both_ways
def test_an_update_by_hand_is_an_update(is_compiled):
    weight = inbook.ones(4, requires_grad=True)

    def step():
        weight.grad = None
        weight.sin().sum().backward()
        with inbook.no_grad():
            weight.sub_(0.1 * weight.grad)

    lines = rows_of(profiled(inbook.compile(step, disable=not is_compiled), 6), "line")
    assert [phase for code, phase in lines if "sub_" in code] == ["update"]
    assert {phase for code, phase in lines if "sin" in code} == {"forward", "backward"}


def test_two_models_go_by_their_variables():
    maker, critic = nn.Sequential(nn.Linear(2, 2)), nn.Sequential(nn.Linear(2, 1))
    with inbook.profile() as profile:
        critic(maker(inbook.ones(3, 2)))
    assert {"maker.0", "critic.0"} <= set(profile.table("layer")["layer"])


def test_the_work_of_a_view_is_kept_apart():
    model, _ = make_step()
    x = inbook.ones(2, INPUTS)
    with inbook.profile() as profile:
        inbook.summary(model, x)
    assert set(profile.table()["op"]) == {"(watch and views)", "(Python, outside kernels)"}


def test_print_gives_times_and_repr_gives_none():
    _, step = make_step()
    first, second = profiled(step), profiled(step)
    assert repr(first) == repr(second)
    assert ["linear", "6"] in [line.split() for line in repr(first).splitlines()]
    for words in ("in 3 steps: ", "GFLOP/s", "Peak memory", "body.0 (Linear)", "hidden = self.body(x)"):
        assert words in str(first)


def test_an_empty_block():
    with inbook.profile() as profile:
        pass
    assert str(profile).startswith("Profile of 0 kernel calls")
    assert profile.table()["op"] == ["(Python, outside kernels)"]


@both_ways
def test_the_chrome_trace_nests_kernels_in_layers_in_phases(is_compiled, tmp_path):
    profile = profiled(make_step(is_compiled)[1])
    profile.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    running, paths = [], set()
    for event in (each for each in events if each["ph"] == "X"):
        while running and running[-1][1] <= event["ts"] + 1e-4:
            running.pop()
        assert not running or event["ts"] + event["dur"] <= running[-1][1] + 1e-4
        running.append((event["name"], event["ts"] + event["dur"]))
        paths.add(tuple(name for name, _ in running))
    assert {("forward", "Net (Net)", "head (Linear)", "linear"), ("update", "adam")} <= paths
    assert sum(each.get("cat") == "kernel" for each in events) == sum(profile.table()["calls"])
    assert max(each["args"]["bytes"] for each in events if each["ph"] == "C") == profile.peak_bytes


def test_a_long_loop_takes_bounded_memory_and_loses_no_call(monkeypatch):
    monkeypatch.setattr(tallies, "MOST_EVENTS", 100)
    monkeypatch.setattr("inbook.profiling.layers.MOST_REMEMBERED", 20)
    x, sizes = inbook.ones(2), []
    tracemalloc.start()
    try:
        with inbook.profile() as profile:
            for _ in range(2):
                for _ in range(500):
                    nn.Tanh()(x)
                gc.collect()
                sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 20_000
    assert rows_of(profile, "op")["tanh", "forward"]["calls"] == 1000
    assert "the last 100 of 1,000 kernel calls" in str(profile)


def test_ever_new_shapes_are_merged(monkeypatch):
    monkeypatch.setattr(tallies, "MOST_SITES", 5)
    with inbook.profile() as profile:
        for length in range(1, 100):
            inbook.ones(length)
    table = profile.table("shape")
    assert (len(table["op"]), sum(table["calls"])) == (7, 99)
    assert "merged" in str(profile)


@both_ways
def test_it_keeps_no_model_alive(is_compiled):
    model, step = make_step(is_compiled)
    profile, weight = profiled(step), weakref.ref(model.head.weight)
    del model, step
    gc.collect()
    assert weight() is None
    assert "head" in profile.table("layer")["layer"]


def test_an_error_ends_it_and_keeps_what_ran():
    with pytest.raises(KeyboardInterrupt), inbook.profile() as profile:
        inbook.ones(2).exp()
        raise KeyboardInterrupt
    assert current.state.tracer is None
    assert "exp" in profile.table()["op"]


def test_other_threads_are_not_profiled():
    with inbook.profile() as profile:
        thread = threading.Thread(target=lambda: inbook.ones(2).exp())
        thread.start()
        thread.join()
    assert sum(profile.table()["calls"]) == 0


def test_mistakes_are_named():
    profile = inbook.profile()
    with pytest.raises(RuntimeError, match="nothing has been profiled"):
        profile.table()
    with profile, pytest.raises(RuntimeError, match="don't nest"), inbook.profile():
        pass
    with pytest.raises(RuntimeError, match="has been used"), profile:
        pass
    for by in ("module", None, ["op"]):
        with pytest.raises(ValueError, match="by must be one of 'op', 'shape', 'layer', 'line'"):
            profile.table(by=by)
    with pytest.raises(TypeError, match="record_shapes"):
        inbook.profile(record_shapes=True)
