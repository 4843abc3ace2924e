"""`show`, as a user drives it."""

import math

import pytest

import inbook
from tests.widgets.jupyterlab import MARKUP, ask_kernel

expect = pytest.importorskip("playwright.sync_api", reason="needs Playwright").expect


def point_in(canvas, along, down):
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    return box["x"] + along * box["width"], box["y"] + down * box["height"]


def test_a_small_tensor_slides_turns_and_zooms_with_no_kernel(open_saved, page):
    tensor = inbook.arange(24.0).reshape(2, 3, 4)
    tensor.grad = -tensor
    view = open_saved(inbook.show(tensor, mode="heatmap"))
    numbers = view.locator("section").first.locator(".inbook-tensor-number")
    readout = view.locator(".inbook-tensor-readout")
    view.get_by_role("slider", name="dim 0").fill("1")
    expect(numbers).to_have_text([str(n) for n in range(12, 24)])
    view.get_by_label("rows").select_option("2")
    expect(numbers).to_have_text([str(int(n)) for n in tensor[1].T.flatten()])
    page.mouse.click(*point_in(view.locator("canvas").first, 0.5, 0.9))
    expect(readout).to_have_text("[1, 1, 3] value 19 gradient -19")
    page.keyboard.press("ArrowRight")
    expect(readout).to_have_text("[1, 2, 3] value 23 gradient -23")
    page.mouse.down()
    page.mouse.move(*point_in(view.locator("canvas").first, 0.9, 0.6))
    page.mouse.up()
    expect(numbers).to_have_text(["18", "22", "19", "23"])
    view.get_by_role("button", name="Fit").click()
    expect(numbers).to_have_count(12)


def test_a_nan_smaller_than_a_pixel_is_marked_and_can_be_found(open_saved):
    tensor = inbook.zeros(2, 50_000, 5)
    tensor[1, 33_333, 2] = math.nan
    view = open_saved(inbook.show(tensor, position={0: 1}))
    expect(view.locator(".inbook-tensor-nan")).to_have_count(1)
    view.get_by_role("button", name="1 NaN").click()
    expect(view.locator(".inbook-tensor-readout")).to_have_text("[1, 33333, 2] NaN")
    expect(view.locator(".inbook-tensor-number", has_text="NaN")).to_have_count(1)


def test_images_have_their_colours_and_fit_a_narrow_box(open_saved, page):
    page.set_viewport_size({"width": 450, "height": 900})
    batch = inbook.zeros(5, 16, 16, 3, dtype=inbook.uint8)
    batch[3, 0, 0] = inbook.tensor([200, 100, 50])
    view = open_saved(inbook.show(batch))
    corner = "canvas => [...canvas.getContext('2d').getImageData(0, 0, 1, 1).data]"
    assert view.locator("canvas").nth(3).evaluate(corner) == [200, 100, 50, 255]
    assert view.evaluate("view => view.scrollWidth <= view.clientWidth")


def test_a_saved_large_tensor_says_that_it_needs_the_kernel(open_saved):
    view = open_saved(inbook.show(inbook.ones(1).expand(1000, 1000, 1000)))
    view.get_by_role("slider", name="dim 0").fill("5")
    expect(view.get_by_role("status")).to_contain_text("needs a running kernel")


def test_in_jupyterlab_a_large_tensor_is_scanned_and_fetched_in_parts(run_notebook, page):
    run_notebook(
        "import inbook\nbig = inbook.zeros(40, 1000, 1000, dtype=inbook.bfloat16)\n"
        f"big[31, 601, 77] = inbook.nan\nview = inbook.show(big, name={MARKUP!r})\nview",
        "inbook.arange(2000)",
    )
    view = page.locator(".inbook-tensor")
    view.get_by_role("button", name="1 NaN").wait_for()
    expect(view.locator("strong")).to_contain_text(MARKUP)
    view.get_by_role("slider", name="dim 0").fill("31")
    view.locator(".inbook-tensor-nan").wait_for()
    view.get_by_role("button", name="1 NaN").click()
    expect(view.locator(".inbook-tensor-readout")).to_have_text("[31, 601, 77] NaN", timeout=60_000)
    assert ask_kernel(page, "view.selection") == "{'index': [31, 601, 77]}"
    ask_kernel(page, "setattr(view, 'mode', 'histogram')")
    view.locator(".inbook-tensor-bin").wait_for()
    page.get_by_text("2000 int64: range 0 to 1999, mean 999.5").wait_for()
