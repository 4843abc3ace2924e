import gc
import itertools
import json
import weakref

import pytest

import inbook
from inbook import nn
from inbook.compiler.rehearsal import latest_outcome
from inbook.compiler.sheet import read_sheet
from inbook.widgets.graph.view import GraphView
from inbook.widgets.program import plan
from tests.profiling.training import INPUTS, Net, make_step


def rows(view, listing="kernels"):
    return json.loads(view._program)["tables"][listing]["rows"]


def test_the_text_names_what_was_fused():
    model = inbook.compile(Net())
    with inbook.no_grad():
        text = str(inbook.show_graph(model, inbook.ones(8, INPUTS)))
    headline, memory, *table = text[text.index("Compiled") :].splitlines()
    assert headline == "Compiled: 3 ops in 2 kernels; 1 fused into others"
    assert memory.startswith("Memory plan: 1 buffer of 1 kB in all, in an arena of ")
    assert table == [
        "#  phase    shape  layer   kernel",
        "0  forward  8×32   body.0  linear + relu",
        "1  forward  8×4    head    linear",
    ]


def test_a_folded_batch_norm_is_named():
    model = inbook.compile(nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4)).eval())
    with inbook.no_grad():
        view = inbook.show_graph(model, inbook.ones(1, 2, 5, 5))
    assert "conv2d, batch_norm folded in" in str(view)
    assert [row["name"] for row in rows(view, "fused")] == ["conv2d"]


def test_buffers_that_are_alive_together_never_overlap():
    sheet = read_sheet(latest_outcome(make_step(is_compiled=True)[1]))
    assert [phase for phase, _ in itertools.groupby(kernel.phase for kernel in sheet.kernels)] == [
        "forward",
        "backward",
        "update",
    ]
    for one, other in itertools.combinations(sheet.temporaries, 2):
        if one.first <= other.last and other.first <= one.last:
            assert one.start + one.nbytes <= other.start or other.start + other.nbytes <= one.start
    assert 0 < sheet.ideal_bytes <= sheet.arena_bytes
    assert sheet.ideal_bytes < sheet.temporary_bytes


class Holder(Net):
    @inbook.compile
    def twice(self, x):
        return 2 * self(x)


@pytest.mark.parametrize("form", ["module", "function", "method", "in place"])
def test_a_compiled_model_keeps_its_graph_view(form, tmp_path):
    model, x = Holder(), inbook.ones(2, INPUTS)
    plain = {"function": lambda x: model(x), "method": lambda x: 2 * model(x)}.get(form, model)
    expected = inbook.show_graph(plain, x=x)
    if form == "in place":
        model.compile()
    subject = model.twice if form == "method" else model if form == "in place" else inbook.compile(plain)
    view = inbook.show_graph(subject, x=x)
    assert isinstance(view, GraphView)
    assert str(view).startswith(f"{expected}\n\nCompiled: ")
    assert (view.color_by, view.selection) == (expected.color_by, expected.selection)
    if form == "module":
        pictures = set()
        for view.color_by in ("gradient", "memory"):
            view.save(tmp_path / "view.png")
            pictures.add((tmp_path / "view.png").read_bytes())
        assert len(pictures) == 2
    assert "linear + relu" in str(view)


def test_a_forward_hook_leaves_the_results_of_one_run():
    model, seen = Net(), []
    model.head.register_forward_hook(lambda module, inputs, output: seen.append(output))
    inbook.show_graph(inbook.compile(model), inbook.ones(2, INPUTS))
    assert len(seen) == 1


def test_without_its_inputs_it_shows_the_latest_call():
    compiled = inbook.compile(lambda x: x.exp() + 1)
    with pytest.raises(TypeError, match="no compiled program yet; pass its inputs"):
        inbook.show_graph(compiled)
    for size in (3, 3, 5, 5):
        compiled(inbook.ones(size))
    view = inbook.show_graph(compiled)
    assert [(row["name"], row["selection"]["shape"]) for row in rows(view)] == [("exp + add", [5])]
    assert {"image/png", "text/plain"} <= view._repr_mimebundle_()[0].keys()


def test_a_step_that_takes_and_returns_nothing():
    eager = make_step()[1]

    def step():
        eager()

    text = str(inbook.show_graph(inbook.compile(step)))
    assert text.startswith("Compiled: ")
    assert text.endswith("adam")


def test_a_step_is_still_drawn_under_no_grad():
    step = inbook.compile(make_step()[1])
    with inbook.no_grad():
        text = str(inbook.show_graph(step))
    assert text.startswith("Graph of ")
    assert "raises RuntimeError" in text


def test_a_function_with_no_kernels(tmp_path):
    view = inbook.show_graph(inbook.compile(lambda x: x.t()), inbook.ones(2, 3))
    assert "0 ops in 0 kernels" in str(view)
    view.save(tmp_path / "view.svg")
    assert "<svg" in (tmp_path / "view.svg").read_text()


def test_a_long_program_is_abridged(monkeypatch):
    monkeypatch.setattr(plan, "MOST_KERNELS", 10)
    monkeypatch.setattr(plan, "MOST_BUFFERS", 10)

    def power(x):
        result = x
        for _ in range(120):
            result = result @ x
        return result

    view = inbook.show_graph(inbook.compile(power), inbook.eye(2))
    data = json.loads(view._program)
    assert "… 20 more kernels" in str(view)
    assert (len(data["chart"]["blocks"]), data["tables"]["kernels"]["left_out"]) == (21, 110)
    assert (
        max(block for table in data["tables"].values() for row in table["rows"] for block in row["lit"]) < 20
    )


def test_the_view_keeps_no_model_alive():
    model, step = make_step(is_compiled=True)
    view, weight = inbook.show_graph(step), weakref.ref(model.head.weight)
    del model, step
    gc.collect()
    assert weight() is None
    assert "adam" in str(view)
