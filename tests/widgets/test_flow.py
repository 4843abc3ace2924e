import ast
import gc
import json
import weakref

import pytest
import torch
import traitlets

import inbook
from inbook import nn
from inbook.graph.spread import pool
from inbook.graph.statistics import measure
from tests.widgets.jupyterlab import MARKUP, ask_kernel


def forked(library):
    class Forked(library.nn.Module):
        def __init__(self):
            super().__init__()
            self.stem, self.left, self.right = (library.nn.Linear(4, 4) for _ in range(3))

        def forward(self, x):
            self.hidden = self.stem(x)
            self.hidden.retain_grad()
            return (self.left(self.hidden.relu()) * self.right(self.hidden)).mean()

    library.manual_seed(0)
    return Forked(), library.randn(8, 4)


def sigmoids(depth=8):
    inbook.manual_seed(0)
    return nn.Sequential(*(layer for _ in range(depth) for layer in (nn.Linear(8, 8), nn.Sigmoid())))


def figures(view):
    return dict(line.split("  ") for line in str(view).splitlines() if "  " in line)


def edges(view):
    return [name for name in figures(view) if "→" in name]


def findings(view):
    return [text for _, text, _ in json.loads(view._data)["charts"][view.level]["findings"]]


def test_merging_sources_are_named_with_pytorchs_figure():
    reference, x = forked(torch)
    reference(x).backward()
    model, x = forked(inbook)
    for view in (inbook.show_gradients(model(x)), inbook.show_gradients(model, x)):
        assert edges(view) == ["loss → right", "loss → left", "left+right → stem"]
        assert f"left+right → stem  {reference.hidden.grad.abs().mean():.1e}" in str(view).splitlines()
        for name, parameter in reference.named_parameters():
            assert figures(view)[name] == f"{parameter.grad.abs().mean():.1e}"


def test_after_backward_it_shows_what_was_kept_and_says_so():
    model, x = forked(inbook)
    loss = model(x)
    before = figures(inbook.show_gradients(loss))
    loss.backward()
    view = inbook.show_gradients(loss)
    assert figures(view) == {name: text for name, text in before.items() if not name.startswith("loss")}
    assert "call show_gradients before backward()" in str(view)


def test_nested_modules_can_be_seen_at_each_depth():
    model = nn.Sequential(sigmoids(1), sigmoids(1))
    view = inbook.show_gradients(
        nn.MSELoss()(model(inbook.ones(2, 8, requires_grad=True)), inbook.ones(2, 8))
    )
    assert edges(view) == ["loss → 1.1", "1.1 → 1.0", "1.0 → 0.1", "0.1 → 0.0", "0.0 → ones"]
    view.level = "1"
    assert edges(view) == ["loss → 1", "1 → 0", "0 → ones"]
    with pytest.raises(traitlets.TraitError, match="'1', 'layers', 'ops'"):
        view.level = "7"


def test_a_program_without_modules_goes_by_its_variables():
    weight = inbook.tensor(0.5, requires_grad=True)
    state = inbook.ones(3)
    for _ in range(3):
        state = state * weight
    cost = state.neg().sum()
    assert figures(inbook.show_gradients(cost)) == {
        "cost → neg": "1.0e+00",
        "neg → state#3": "1.0e+00",
        "state#3 → state#2": "5.0e-01",
        "state#2 → state#1": "2.5e-01",
        "state#1+state#2+state#3 → weight": "2.2e+00",
    }


def test_a_module_in_a_loop_has_a_row_for_each_step_and_its_weights_once():
    cell, state = nn.LSTMCell(2, 2), None
    for _ in range(3):
        state = cell(inbook.ones(1, 2), state)
    view = inbook.show_gradients(state[0].sum())
    assert edges(view) == ["loss → LSTMCell#3", "LSTMCell#3 → LSTMCell#2", "LSTMCell#2 → LSTMCell#1"]
    assert str(view).count("weight_hh") == 1


def test_a_detached_branch_is_no_source():
    class Stopped(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem, self.left, self.right = (nn.Linear(2, 2) for _ in range(3))
            self.scale = nn.Parameter(inbook.ones(2))

        def forward(self, x):
            x = self.stem(x)
            return (self.left(x) + self.right(x.detach()) * self.scale).sum()

    model, x = Stopped(), inbook.ones(1, 2)
    for view in (inbook.show_gradients(model, x), inbook.show_gradients(model(x))):
        assert edges(view) == ["loss → scale", "loss → right", "loss → left", "left → stem"]


def test_a_parametrized_layer_is_one_layer():
    model = nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)), nn.Tanh())
    assert edges(inbook.show_gradients(model, inbook.ones(1, 2))) == ["output → 1", "1 → 0"]


def test_rounding_noise_stays_out_of_the_text():
    inbook.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    assert figures(inbook.show_gradients(model, inbook.randn(16, 4)))["0.bias"] == "≈0"


def test_findings_name_the_trouble():
    (finding,) = findings(inbook.show_gradients(sigmoids(), inbook.ones(2, 8)))
    assert finding.startswith("Vanishing: shrinks") and finding.endswith("from layer 15 to layer 0")
    x = inbook.tensor([0.0, 1.0], requires_grad=True)
    view = inbook.show_gradients((x * 1 * 100 * 100).sum())
    assert findings(view) == ["Exploding: grows 1e4× from mul#3 to mul#1"]
    view = inbook.show_gradients((x.sqrt() * 0).sum())
    assert findings(view) == ["NaN at x", "Zero at sqrt"]
    assert figures(view)["sqrt → x"] == "NaN"


def test_pooled_gradients_count_every_element_alike():
    large, small = inbook.full((9000,), 1.5), inbook.tensor([0.0, -9.0] * 500)
    spread = pool([(measure(large), False), (measure(small), False), (None, False)])
    assert spread.gradient.mean == pytest.approx(1.8)
    assert (spread.zeros, spread.lowest, spread.counts) == (500, 0, [9000, 0, 0, 500])
    assert 1 < spread.quantile(0.5) < 2 and 8 < spread.quantile(0.99) < 16


@pytest.mark.parametrize("size", [0.0, 5e-324, 1.7e308, float("inf"), float("nan")])
@pytest.mark.parametrize("length", [0, 1, 3])
def test_any_gradient_can_be_drawn(size, length):
    x = inbook.ones(length, dtype=inbook.float64, requires_grad=True)
    data, _ = inbook.show_gradients((x * size).sum())._repr_mimebundle_()
    assert ("mul → x" in data["text/plain"]) == (length > 0)


def test_looking_changes_nothing_and_holds_no_tensors():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout()), inbook.randn(8, 4)
    seed = inbook.get_rng_state()
    views = [inbook.show_gradients(model, x)]
    assert inbook.equal(seed, inbook.get_rng_state()) and not model[1].running_mean.any()
    loss = model(x).sum()
    views.append(inbook.show_gradients(loss))
    assert all(parameter.grad is None for parameter in model.parameters())
    references = [weakref.ref(each) for each in (model[0].weight, x, loss)]
    del model, x, loss
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
    assert all("2 → 1" in str(view) for view in views)


def test_ten_thousand_ops(open_saved):
    x = start = inbook.ones(2, requires_grad=True)
    for _ in range(10_000):
        x = x * 0.999
    view = inbook.show_gradients(x.sum())
    assert len(edges(view)) == 10_001 and len(repr(view).splitlines()) == 202
    assert figures(view)["x#1 → start"] == f"{0.999**10_000:.1e}" and start.grad is None
    shown = open_saved(view)
    assert shown.locator(".flow-row").count() < 60
    shown.locator(".flow-overview").click()
    assert abs(int(shown.locator(".flow-row[aria-selected=true] b").inner_text()[2:]) - 5000) < 20
    shown.locator(".flow-list").press("End")
    assert shown.locator(".flow-details b").inner_text() == "x#1 → start"


def test_in_jupyterlab(run_notebook, page):
    run_notebook(
        "import inbook\nfrom inbook import nn\nmodel = nn.Sequential()\n"
        f"model.add_module({MARKUP!r}, nn.Linear(2, 2))\nmodel.add_module('head', nn.Tanh())\n"
        "view = inbook.show_gradients(model(inbook.ones(1, 2)).sum())\nview"
    )
    page.locator(".flow-row", has_text=MARKUP).click()
    assert page.locator(".flow-member b").all_inner_texts() == [f"{MARKUP}.weight", f"{MARKUP}.bias"]
    page.get_by_role("button", name="Ops").click()
    page.locator(".flow-row", has_text="head.tanh").click()
    for _ in range(100):  # the widget holds back a change until the kernel has taken the one before
        if "head.tanh" in (selection := ask_kernel(page, "view.selection")):
            break
    assert ast.literal_eval(selection)["gradient"] == 1
    assert ask_kernel(page, "view.level") == "'ops'"
    assert page.locator(".inbook-flow img").count() == 0
