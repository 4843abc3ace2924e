import pytest

from tests.widgets.graphs import MARKUP
from tests.widgets.jupyterlab import run_notebook, use_dark_theme

expect = pytest.importorskip("playwright.sync_api", reason="needs Playwright").expect

CELLS = [
    f"""import inbook
from inbook import nn

model = nn.Sequential()
model.add_module({MARKUP!r}, nn.Linear(4, 3))
loss = model(inbook.ones(8, 4)).tanh().sum()  # <b>bold</b>
inbook.show_graph(loss)""",
    "print('room to scroll\\n' * 80)",
]


def test_the_graph_in_jupyterlab(tmp_path):
    with run_notebook(tmp_path, CELLS) as (page, errors):
        view = page.locator(".inbook-graph")
        view.wait_for()
        boxes, details = view.locator(".inbook-box"), view.locator(".inbook-details")
        linear, tanh = boxes.filter(has_text="linear"), boxes.filter(has_text="tanh")
        expect(linear).to_contain_text(MARKUP)
        expect(view.locator(".inbook-shapes")).to_contain_text("8×3")
        expect(details).to_be_hidden()

        linear.hover()
        for fact in (f"{MARKUP} (Linear)", "8×3", "float32", "mean |gradient|"):
            expect(details).to_contain_text(fact)
        page.mouse.move(0, 0)
        expect(details).to_be_hidden()

        tanh.click()
        page.mouse.move(0, 0)
        expect(details).to_be_visible()
        expect(details).to_contain_text("line 6")
        expect(details).to_contain_text(".tanh().sum()  # <b>bold</b>")
        tanh.click()
        page.mouse.move(0, 0)
        expect(details).to_be_hidden()
        linear.hover()
        assert view.locator("img, b").count() == 0

        drawing = view.locator(".inbook-drawing")
        fitted, width = drawing.get_attribute("transform"), tanh.bounding_box()["width"]
        view.get_by_title("Zoom in").click()
        assert tanh.bounding_box()["width"] > 1.2 * width
        tanh.hover()
        start = tanh.bounding_box()
        page.mouse.down()
        page.mouse.move(start["x"] + start["width"] / 2, start["y"] + start["height"] / 2 - 30, steps=3)
        page.mouse.up()
        assert tanh.bounding_box()["y"] == pytest.approx(start["y"] - 30, abs=2)
        view.get_by_title("Fit the whole graph").click()
        expect(drawing).to_have_attribute("transform", fitted)

        tanh.hover()
        top = view.bounding_box()["y"]
        page.mouse.wheel(0, 60)
        page.wait_for_function(
            "([view, top]) => view.getBoundingClientRect().y < top", arg=[view.element_handle(), top]
        )
        expect(drawing).to_have_attribute("transform", fitted)
        page.keyboard.down("Control")
        page.mouse.wheel(0, -60)
        page.keyboard.up("Control")
        expect(drawing).not_to_have_attribute("transform", fitted)

        expect(view).to_have_css("background-color", "rgb(255, 255, 255)")
        use_dark_theme(page)
        expect(view).to_have_css("background-color", "rgb(17, 17, 17)")
        assert errors == []
