import base64
import gc
import json
import subprocess
import sys
import weakref
from xml.etree import ElementTree

import ipywidgets
import matplotlib
import pytest

import inbook
from inbook import nn
from inbook.widgets.graph.view import GraphView
from tests.widgets.graphs import dense, troubled
from tests.widgets.jupyterlab import MARKUP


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
    x = inbook.zeros((), requires_grad=True)
    sent = inbook.show_graph(x.sqrt() + x * x.log())._data
    assert '"NaN"' in sent
    json.loads(sent, parse_constant=pytest.fail)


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


@pytest.mark.parametrize("name", [MARKUP, "</script><!-- $\\frac$ 層\n"])
def test_saved_files_keep_names_as_text(name, tmp_path):
    view = GraphView(dense(name))
    for suffix in ("PNG", "svg", "html"):
        view.save(tmp_path / f"graph.{suffix}")
    assert (tmp_path / "graph.PNG").read_bytes().startswith(b"\x89PNG")
    tags = {element.tag.rpartition("}")[2] for element in ElementTree.parse(tmp_path / "graph.svg").iter()}
    assert "path" in tags and not tags & {"img", "script"}
    page = (tmp_path / "graph.html").read_text("utf-8")
    assert page.count("</script>") == 2 and "<img" not in page and "<!--" not in page
    with pytest.raises(ValueError, match=r"\.png, \.svg or \.html"):
        view.save(tmp_path / "graph.pdf")


def test_the_picture_follows_the_view_but_not_the_users_style():
    view = inbook.show_graph(small_network()[1])
    plain = view._picture().render("png")
    with matplotlib.rc_context(
        {"text.usetex": True, "font.size": 30, "savefig.bbox": "tight", "text.color": "red"}
    ):
        assert view._picture().render("png") == plain
    for view.color_by in ("activation", "time", "memory"):
        assert view._picture().render("png") != plain


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((0.5,), TypeError, "a Tensor or a model, got float"),
        ((inbook.ones(1), inbook.ones(1)), TypeError, "a tensor alone"),
        ((lambda: 3,), TypeError, "returned no tensor"),
        ((inbook.ones(1),), RuntimeError, "does not require grad"),
    ],
)
def test_what_cannot_be_drawn_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        inbook.show_graph(*arguments)
