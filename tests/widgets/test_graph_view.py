import base64
import gc
import json
import subprocess
import sys
import weakref

import ipywidgets
import pytest

import inbook
from inbook import nn
from inbook.widgets import GraphView
from tests.widgets.graphs import troubled


def small_network():
    inbook.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 10))
    return model, nn.functional.cross_entropy(model(inbook.randn(16, 1, 8, 8)), inbook.arange(16) % 10)


def figure_of(name, view):
    (row,) = (row for row in str(view).splitlines() if row.endswith(f"  {name}"))
    return row.split()[0]


def test_the_bundle_has_a_widget_a_picture_and_text():
    view = GraphView(troubled())
    data, _ = view._repr_mimebundle_()
    assert set(data) == {"application/vnd.jupyter.widget-view+json", "image/png", "text/plain"}
    assert data["application/vnd.jupyter.widget-view+json"]["model_id"] == view.model_id
    assert base64.b64decode(data["image/png"]).startswith(b"\x89PNG")
    assert data["text/plain"] == str(view) == repr(view)
    assert ipywidgets.HBox([view]).children == (view,)


def test_nan_and_infinity_reach_the_browser_as_valid_json():
    assert "∇ NaN" in json.dumps(GraphView(troubled()).get_state(), allow_nan=False, ensure_ascii=False)


def test_shows_the_gradients_that_backward_will_give():
    model, loss = small_network()
    view = inbook.show_graph(loss)
    assert all(parameter.grad is None for parameter in model.parameters())
    loss.backward()
    assert figure_of("0.bias", view) == "≈0"  # batch norm cancels it
    for name, parameter in model.named_parameters():
        if name != "0.bias":
            assert float(figure_of(name, view)) == pytest.approx(parameter.grad.abs().mean().item(), rel=0.05)


@pytest.mark.parametrize("retain_graph", [False, True])
def test_after_backward_it_says_what_is_missing(retain_graph):
    model, loss = small_network()
    before = inbook.show_graph(loss)
    loss.backward(retain_graph=retain_graph)
    after = inbook.show_graph(loss)
    assert ("call show_graph before backward()" in str(after)) != retain_graph
    assert figure_of("4.weight", after) == figure_of("4.weight", before)
    assert figure_of("0.bias", after) == "≈0"
    assert model[4].weight.grad is not None


def test_a_view_holds_no_tensors():
    model, loss = small_network()
    view, weight = inbook.show_graph(loss), weakref.ref(model[0].weight)
    del model, loss
    gc.collect()
    assert weight() is None
    assert "conv2d" in str(view)


def test_drawing_leaves_pyplot_alone_and_exits_cleanly():
    program = (
        "import sys, inbook\n"
        "inbook.show_graph(inbook.ones(3, requires_grad=True).sum())._repr_mimebundle_()\n"
        "print('matplotlib.pyplot' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert result.stdout == "False\n"
    assert "Traceback" not in result.stderr
