import re

import pytest

import inbook
from inbook import nn
from inbook.widgets.graph.picture import placed_frames
from tests.widgets import programs
from tests.widgets.jupyterlab import MARKUP, ask_kernel, use_dark_theme

expect = pytest.importorskip("playwright.sync_api", reason="needs Playwright").expect


def card(view, text):
    return view.locator(".inbook-card").filter(has_text=text).first


def click(view, text):
    card(view, text).locator(".title").click()


def test_the_graph_in_jupyterlab(page, run_notebook):
    run_notebook(
        f"""import inbook, ipywidgets
from inbook import nn

model = nn.Sequential()
model.add_module({MARKUP!r}, nn.Sequential(nn.Linear(4, 3), nn.Tanh()))
loss = model(inbook.ones(8, 4)).sum()  # <b>bold</b>
graph = inbook.show_graph(loss)
ipywidgets.HBox([graph, inbook.show_graph(loss * 2)])""",
        """@ipywidgets.interact(rows=(1, 9))
def draw(rows=5):
    return inbook.show_graph(model, inbook.ones(rows, 4))""",
    )
    view, beside, driven = (page.locator(".inbook-graph").nth(place) for place in range(3))
    expect(driven).to_contain_text("5×4", timeout=60_000)
    assert view.bounding_box()["x"] + view.bounding_box()["width"] <= beside.bounding_box()["x"] + 1

    click(view, "Sequential")
    expect(card(view, "Tanh")).to_have_count(0)
    click(view, "Sequential")
    click(view, "Linear")
    for fact in (f"{MARKUP}.0 (Linear)", "8×3 float32", "Cell In[1], line 6", "# <b>bold</b>"):
        expect(view.locator(".inbook-details")).to_contain_text(fact)
    expect(view.locator("dt").first).to_have_css("width", "76px")
    assert view.locator("img, pre b").count() == 0
    assert ask_kernel(page, "graph.selection['name'], graph.selection['shape']") == "('linear', [8, 3])"
    ask_kernel(page, "setattr(graph, 'color_by', 'memory')")
    expect(card(view, "Linear")).to_contain_text("96 B")

    page.keyboard.press("ArrowDown")  # which JupyterLab would otherwise take to mean the next cell
    expect(view.locator(".selected")).to_contain_text("Tanh")

    page.locator(".noUi-handle").press("ArrowRight")
    expect(driven).to_contain_text("6×4")
    expect(view).to_have_css("background-color", "rgb(255, 255, 255)")
    fitted = beside.locator(".inbook-drawing").get_attribute("transform")
    use_dark_theme(page)
    expect(view).to_have_css("background-color", "rgb(17, 17, 17)")
    # Changing the theme hides the page for a moment, when a view has no width.
    expect(beside.locator(".inbook-drawing")).to_have_attribute("transform", fitted)


@pytest.mark.parametrize("program", programs.PROGRAMS)
def test_the_browser_lays_out_as_the_picture_does_and_no_text_overflows(program, page, open_saved):
    drawn = program()
    drawn._opened = [item.id for item in drawn._scene.items if item.children][:1]
    page.set_viewport_size({"width": 1018, "height": 900})  # the view is then as wide as a picture may be
    view = open_saved(drawn)
    view.locator(".inbook-card").first.wait_for()
    places = view.locator(".inbook-card").evaluate_all(
        "all => all.map(card => card.getAttribute('transform'))"
    )
    opened = view.locator("[aria-expanded=true]").evaluate_all("all => all.map(card => +card.dataset.item)")
    frames = list(placed_frames(drawn._scene.frame(set(opened)), 0, 0))[1:]
    numbers = [float(number) for place in places for number in re.findall(r"[\d.]+", place)]
    assert numbers == pytest.approx([number for _, *corner in frames for number in corner])
    overflowing = """all => all.filter(text => text.getBoundingClientRect().right >
        text.nextSibling.getBoundingClientRect().left).map(text => text.textContent)"""
    assert view.locator(".inbook-card > text:has(.title)").evaluate_all(overflowing) == []


def test_stepping_shows_gradients_arrive_and_add_up(open_saved):
    view = open_saved(programs.scalars())
    figure, caption = (
        view.locator(".inbook-card", has_text=re.compile("^a∇|^a2")),
        view.locator(".inbook-caption"),
    )
    expect(figure).to_contain_text("∇ 2")
    view.get_by_text("Step backward").click()
    expect(figure).not_to_contain_text("∇")
    view.get_by_text("Next").click()
    expect(figure).to_contain_text("∇ -1…")
    view.get_by_label("Step of backward").fill("2")
    expect(caption).to_have_text("c sends 3 to a, which had -1 and now has 2; -2 to b.")
    expect(figure).to_contain_text("∇ 2")


def test_search_opens_boxes_and_scrubs_loops(page, open_saved):
    view = open_saved(programs.gpt())
    view.get_by_label("Search").fill("h.3.MLP.c_proj")
    page.keyboard.press("Enter")
    expect(view.locator(".selected")).to_contain_text("c_proj")
    expect(view.locator(".selected")).to_be_in_viewport()
    expect(card(view, "Block")).to_contain_text("h.3")
    view.locator(".inbook-viewport").press("]")
    expect(view.locator(".inbook-details")).to_contain_text("h.4.mlp.c_proj (Linear)")
    view.get_by_title("Fit the whole graph").click()
    strip = view.locator(".inbook-strip").first.bounding_box()
    page.mouse.click(strip["x"] + 0.3 * strip["width"], strip["y"] + strip["height"] / 2)
    expect(view.locator(".inbook-details")).to_contain_text("h.1.mlp.c_proj (Linear)")
    view.locator(".selected [data-vertex]").first.click()
    expect(view.locator(".inbook-details h4")).to_have_text("h.1.mlp.c_proj.weight")
    expect(view.locator(".inbook-histogram")).to_have_count(2)


def test_every_op_of_a_loop_with_short_turns_can_be_reached(page, open_saved):
    view = open_saved(programs.lstm_by_steps(4))
    view.get_by_text("Step backward").click()
    steps = int(view.get_by_label("Step of backward").get_attribute("max"))
    view.locator(".inbook-viewport").focus()
    for _ in range(steps):
        page.keyboard.press(".")
    expect(view.locator(".inbook-steps")).to_contain_text(f"{steps + 1} of {steps + 1}")
    view.locator(".absent").first.locator(".title").click()


def test_a_growing_shape_follows_the_repeat(open_saved):
    view = open_saved(programs.growing())
    view.locator(".inbook-viewport").press("]")
    expect(view.locator(".inbook-shape", has_text="3×2")).to_have_count(1)


def test_a_nan_is_found_where_it_starts(open_saved):
    class Root(nn.Module):
        def forward(self, x):
            return (x - 5).sqrt().exp()

    view = open_saved(inbook.show_graph(nn.Sequential(nn.Linear(2, 2), Root()), inbook.ones(3, 2)))
    view.get_by_text("Find NaN").click()
    expect(view.locator(".inbook-details h4")).to_have_text("sqrt")
    expect(view.locator(".inbook-details .broken").first).to_have_text("6 (100%)")


def test_zoom_pan_and_fit(page, open_saved):
    view = open_saved(programs.scalars())
    target, drawing = card(view, "c + a"), view.locator(".inbook-drawing")
    width = target.bounding_box()["width"]
    fitted = drawing.get_attribute("transform")
    view.get_by_title("Zoom in").click()
    assert target.bounding_box()["width"] > 1.2 * width
    target.hover()
    start = target.bounding_box()
    page.mouse.down()
    page.mouse.move(start["x"] + start["width"] / 2, start["y"] + start["height"] / 2 - 30, steps=3)
    page.mouse.up()
    assert target.bounding_box()["y"] == pytest.approx(start["y"] - 30, abs=2)
    expect(view.locator(".inbook-details")).to_be_hidden()
    view.locator(".inbook-viewport").press("0")
    page.mouse.wheel(0, 60)
    expect(drawing).to_have_attribute("transform", fitted)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -60)
    expect(drawing).not_to_have_attribute("transform", fitted)


def test_a_drawing_that_is_cut_off_says_so(open_saved):
    view = open_saved(programs.scalars())
    viewport = view.locator(".inbook-viewport")
    expect(viewport).to_have_attribute("data-more", "")
    for _ in range(3):
        view.get_by_title("Zoom in").click()
    expect(viewport).to_have_attribute("data-more", re.compile("bottom"))


def test_an_op_of_several_outputs_shows_the_gradient_of_them_all(open_saved):
    class Twice(inbook.autograd.Function):
        forward = staticmethod(lambda context, x: (x.clone(), x.clone()))
        backward = staticmethod(lambda context, first, second: first + second)

    first, second = Twice.apply(inbook.ones(9, requires_grad=True))
    expect(card(open_saved(inbook.show_graph((first + 5 * second).sum())), "Twice")).to_contain_text("∇ 3")


@pytest.mark.parametrize("columns", [3, 4, 5])
def test_small_tensors_numbers_fit_the_details(columns, open_saved):
    view = open_saved(inbook.show_graph(inbook.full((2, columns), -0.004444, requires_grad=True).sum()))
    click(view, "full")
    table, panel = (view.locator(each).first.bounding_box() for each in ("table", ".inbook-details"))
    assert table["x"] + table["width"] <= panel["x"] + panel["width"]
