"""Shape errors, drawn."""

import gc
import weakref

import pytest

import inbook
from inbook import nn
from tests.widgets.jupyterlab import MARKUP, ask_kernel


def caught(call):
    with pytest.raises((RuntimeError, ValueError)) as raised:
        call()
    return raised.value


def channels_last_error():
    model = nn.Sequential(nn.Conv2d(3, 8, 3))
    images = inbook.ones(16, 32, 32, 3)
    return caught(lambda: model(images))


def test_the_text_is_the_message_without_folders():
    error = channels_last_error()
    assert repr(inbook.show_error(error)) == str(error).replace(__file__, "test_error_view.py")


def test_it_saves_pictures_and_holds_no_tensor(tmp_path):
    x = inbook.ones(2, 3)
    alive = weakref.ref(x)
    view = inbook.show_error(caught(lambda x=x: x.view(-1, 4)))
    del x
    gc.collect()
    assert alive() is None
    view.save(tmp_path / "error.png")
    view.save(tmp_path / "error.svg")
    assert (tmp_path / "error.png").read_bytes().startswith(b"\x89PNG")
    assert "a multiple of 4" in (tmp_path / "error.svg").read_text()


def test_anything_else_is_refused():
    with pytest.raises(TypeError, match="expected an exception"):
        inbook.show_error("oops")
    with pytest.raises(ValueError, match="no clash of shapes"):
        inbook.show_error(caught(lambda: inbook.ones(2) & inbook.ones(2)))


def test_the_clash_is_marked_and_a_mend_is_previewed(open_saved, page):
    page.set_viewport_size({"width": 450, "height": 600})
    view = open_saved(inbook.show_error(channels_last_error()))
    marked = view.locator(".inbook-error-tile.marked")
    marked.first.wait_for()
    assert marked.all_inner_texts() == ["32", "3"]
    assert marked.first.bounding_box()["x"] == marked.last.bounding_box()["x"]
    assert view.locator(".inbook-error-body").evaluate("body => body.scrollWidth <= body.clientWidth")
    view.get_by_role("button").click()
    assert view.locator(".inbook-error-tile").all_inner_texts()[:4] == ["16", "3", "32", "32"]


def test_a_notebook_draws_an_uncaught_error(run_notebook, page):
    run_notebook(
        f"""import sys, ipywidgets, inbook
from inbook import nn
class Net(nn.Module):
    def forward(self, x):
        return next(self.children())(x)
net = Net()
net.add_module({MARKUP!r}, nn.Linear(5, 2))
try:
    net(inbook.ones(2, 3))
except RuntimeError:
    assert "matplotlib" not in sys.modules""",
        "net(inbook.ones(2, 3))",
    )
    view = page.locator(".inbook-error")
    view.get_by_role("button").click()
    assert view.count() == 1
    assert MARKUP in view.inner_text()
    traceback = page.locator("[data-mime-type='application/vnd.jupyter.stderr']").inner_text()
    assert "return next(self.children())(x)" in traceback
    assert "__call__" not in traceback
    assert traceback.strip().endswith("got shape (2, 3)")
    views = "[w for w in ipywidgets.widgets.widget._instances.values() if hasattr(w, 'selection')]"
    assert ask_kernel(page, f"{views}[0].selection['code']") == "'Linear(in_features=3, ...)'"
    debugged = "[frame.name for frame in __import__('traceback').extract_tb(sys.last_traceback)][-2:]"
    assert ask_kernel(page, debugged) == "['<module>', 'forward']"
    assert ask_kernel(page, "'Try: ' in str(sys.last_value)") == "True"
