import pytest

import inbook
from tests.profiling.training import make_step, profiled
from tests.widgets.jupyterlab import MARKUP, ask_kernel

expect = pytest.importorskip("playwright.sync_api", reason="needs Playwright").expect


def test_a_profile_and_a_compiled_model_in_jupyterlab(page, run_notebook):
    run_notebook(
        f"""import inbook
from inbook import nn

model = nn.Sequential()
model.add_module({MARKUP!r}, nn.Sequential(nn.Linear(4, 3), nn.Tanh()))
with inbook.profile() as p:
    model(inbook.ones(8, 4)).sum().backward()  # <b>bold</b>
p""",
        "view = inbook.show_graph(inbook.compile(model), inbook.ones(8, 4))\nview",
    )
    profile, program, graph = (page.locator(f".inbook-{kind}") for kind in ("profile", "program", "graph"))
    expect(graph).to_contain_text("Tanh", timeout=60_000)

    profile.get_by_role("button", name="Line").click()
    expect(profile.locator("tbody")).to_contain_text("# <b>bold</b>")
    ask_kernel(page, "setattr(p.show(), 'by', 'layer')")
    profile.locator("tbody tr").filter(has_text=f"{MARKUP}.1").click()
    expect(profile.locator(".lit")).to_have_count(2)
    assert ask_kernel(page, "p.show().selection['kind'], p.show().selection['calls']") == "('Tanh', 2)"

    program.locator("[data-strong]").click()
    expect(program.locator(".panel-details")).to_contain_text(f"{MARKUP}.1 (Tanh)")
    assert ask_kernel(page, "view.selection['name'], view.selection['shape']") == "('linear + tanh', [8, 3])"
    graph.locator(".inbook-card").filter(has_text="Linear").first.locator(".title").click()
    expect(program.locator(".lit")).to_have_count(0)
    assert ask_kernel(page, "view.selection['name']") == "'linear'"
    ask_kernel(page, "setattr(view, 'color_by', 'memory')")
    expect(graph).to_contain_text("96 B")
    assert page.locator(".inbook-view :is(img, code b)").count() == 0


def test_sorting_keys_and_zoom(page, open_saved):
    view = open_saved(profiled(make_step()[1]))
    view.locator("th", has_text="Calls").click()
    column = view.locator("th").all_inner_texts().index("Calls")
    calls = [int(text or 0) for text in view.locator(f"td:nth-child({column + 1})").all_inner_texts()]
    assert calls == sorted(calls, reverse=True)
    view.locator(".panel-scroller").press("ArrowDown")
    expect(view.locator("tbody tr").first).to_have_attribute("aria-selected", "true")
    expect(view.locator(".lit")).to_have_count(calls[0] // 3)
    page.keyboard.press("Escape")
    expect(view.locator(".lit")).to_have_count(0)
    width = view.locator(".panel-field").bounding_box()["width"]
    view.get_by_title("Zoom in").click()
    assert view.locator(".panel-field").bounding_box()["width"] == pytest.approx(2 * width)


def test_a_buffer_lights_the_kernels_at_its_ends(page, open_saved):
    page.set_viewport_size({"width": 420, "height": 900})
    view = open_saved(inbook.show_graph(make_step(is_compiled=True)[1])).first
    view.get_by_role("button", name="Buffers").click()
    view.locator("tbody tr").first.click()
    first, last, buffer = (block.bounding_box() for block in view.locator(".lit").all())
    assert buffer["x"] == pytest.approx(first["x"], abs=1)
    assert buffer["x"] + buffer["width"] == pytest.approx(last["x"] + last["width"], abs=1)
    assert view.evaluate("view => view.scrollWidth <= view.clientWidth")
