"""The run view in Chromium."""

import math

import pytest

from inbook.diagnose.record import Finding, Place, RankFigures, Record
from inbook.widgets.formats import format_number
from inbook.widgets.run.view import RunView
from tests.widgets.jupyterlab import KERNEL, MARKUP, ask_kernel, run_command
from tests.widgets.runs import curve_of, healthy, record_of, squashed_twice

expect = pytest.importorskip("playwright.sync_api", reason="needs Playwright").expect


@pytest.fixture
def show(open_saved, page):
    def opened(record, *earlier):
        open_saved(RunView(record, list(earlier)))
        page.locator(".run-state").wait_for()
        return page.locator(".inbook-run")

    return opened


def press(view, name):
    view.get_by_role("button", name=name, exact=True).click()


def test_the_curves_grow_in_a_busy_cell_and_outlast_an_interrupt(page, run_notebook):
    run_notebook(f"""\
import time, inbook
from inbook import nn
from inbook.widgets.run import live
from tests.widgets.runs import classifier, record_of
live._remembered.append(live.Sketch.of(record_of([2, 1], optimizers="SGD, lr 7")))
model, x, y = classifier(), inbook.randn(16, 4), inbook.randint(0, 3, (16,))
optimizer = inbook.optim.SGD(model.parameters(), lr=0.1)
def train():
    global run, view
    with inbook.watch(model) as run:
        view = run._display.view
        while True:
            optimizer.zero_grad()
            chances = model(x).softmax(1)  # {MARKUP}
            nn.functional.cross_entropy(chances, y).backward()
            optimizer.step()
            time.sleep(0.005)""")
    run_command(page, "notebook:insert-cell-below")
    page.evaluate("""() => {
        jupyterapp.shell.currentWidget.content.activeCell.model.sharedModel.setSource("train()");
        jupyterapp.commands.execute("notebook:run-cell");
    }""")
    view = page.locator(".inbook-run")
    curve = view.locator(".run-c0[data-curve=loss]")
    first = int(curve.get_attribute("data-points"))
    view.locator(f".run-c0[data-curve=loss]:not([data-points='{first}'])").wait_for()
    assert int(curve.get_attribute("data-points")) > first

    finding = view.locator(".run-finding", has_text="double-softmax")
    finding.click()
    expect(finding).to_contain_text(f"Cell In[1], line 14chances = model(x).softmax(1)  # {MARKUP}")
    expect(view.locator(".inbook-card.selected")).to_contain_text("softmax")
    expect(view.locator(".run-marked")).to_have_count(1)
    press(view, "Net · SGD, lr 7")
    expect(view.locator(".run-earlier[data-curve=loss]")).to_have_attribute("data-points", "2")
    expect(view.locator(".run-state")).to_have_text("running")

    run_command(page, "kernelmenu:interrupt")
    view.locator(".run-state.interrupted").wait_for()
    page.locator(".jp-OutputArea-output", has_text="KeyboardInterrupt").wait_for()
    # What reaches a kernel just after an error is thrown away.
    page.evaluate(f"async () => {{ await {KERNEL}.requestExecute({{code: ''}}).done }}")
    assert (
        ask_kernel(page, "view.selection['finding'], view.selection['node']['name']")
        == "('double-softmax', 'softmax')"
    )
    expect(view.locator(".inbook-card.selected")).to_contain_text("softmax")
    steps = ask_kernel(page, "run.steps")
    expect(curve).to_have_attribute("data-points", steps)
    expect(page.locator(".jp-OutputArea-output img")).to_have_count(0)
    expect(page.locator(".jp-OutputArea-output", has_text="double-softmax")).to_have_count(1)


def test_scrubbing_shows_the_graph_as_it_was_and_keeps_the_selection(show):
    record = squashed_twice()
    record.samples[2].graph = None
    view = show(record)
    view.locator(".run-finding").first.click()
    for number in (len(record.samples) - 1, 2, 1):
        sample = record.samples[number]
        view.get_by_label("Sampled step").fill(str(number))
        expect(view.locator(".run-curves .run-cursor")).to_have_attribute("data-step", str(sample.step))
        if sample.graph is None:
            expect(view.locator(".run-remark")).to_contain_text("was not kept")
            expect(view.locator(".inbook-graph")).to_be_hidden()
        else:
            expect(view.locator(".inbook-card .number.alone")).to_have_text(format_number(sample.loss, 4))
            expect(view.locator(".inbook-card.selected")).to_contain_text("softmax")


def test_each_layers_figures_can_be_read_for_each_loss_and_found_in_the_graph(show, page):
    record = healthy(depth=99, steps=3)
    record.samples[1].curve = "loss 2"
    view = show(record)
    press(view, "Layers")
    view.get_by_label("Loss", exact=True).select_option("loss 2")
    cells = view.locator("[data-measure=gradient] .run-blank")
    cells.scroll_into_view_if_needed()
    box = cells.bounding_box()
    assert box["height"] < 400
    page.mouse.click(box["x"] + 5, box["y"] + box["height"] * 0.985)
    layer = record.samples[1].layers[98]
    figures = (
        f"step 2gradient {format_number(layer.gradient)}update ÷ weight {format_number(layer.update_ratio)}"
    )
    for text in (
        "196 Linear → relu",
        figures,
        f"± {format_number(layer.activation.deviation)}dead {layer.dead:.0%}",
    ):
        expect(view.locator(".run-readout")).to_contain_text(text)
    press(view, "Show in graph")
    expect(view.locator(".inbook-details")).to_contain_text("196 (Linear)")
    expect(view.locator(".inbook-card.selected")).to_be_in_viewport()


def test_curves_can_be_read_smoothed_zoomed_and_compared(show, page):
    losses = [1 + step % 2 for step in range(90)] + [math.nan] * 10
    record = record_of(
        losses, metrics={MARKUP: curve_of([-1, 2], 50)}, rates={"lr": curve_of([0.5, 0.25], 30)}
    )
    view = show(record, record_of([5] * 100, "Old", optimizers="Adam, lr 3"))
    chart = view.locator("[data-chart=loss]")
    expect(chart).to_contain_text("NaN at step 91")
    line = chart.locator("[data-curve].run-c0 .run-line")
    for change in (lambda: view.get_by_label("Smoothing").fill("0"), lambda: press(chart, "log")):
        before = line.get_attribute("d")
        change()
        assert line.get_attribute("d") != before
    expect(view.locator(".run-chart", has_text=MARKUP).get_by_role("button")).to_be_disabled()
    expect(view.locator("[data-chart='learning rate'] .run-legend")).to_have_text("0.25")

    axis = chart.locator(".run-base").first.evaluate("axis => axis.getBoundingClientRect().toJSON()")
    page.mouse.move(axis["x"] + axis["width"] * 0.4, axis["y"] - 20)
    expect(chart.locator(".run-tip")).to_have_text("step 40loss2loss, Old · Adam, lr 35")
    page.mouse.down()
    page.mouse.move(axis["x"] + axis["width"] * 0.595, axis["y"] - 20)
    page.mouse.up()
    assert 20 <= int(chart.locator("[data-curve].run-c0").get_attribute("data-points")) <= 22
    press(view, "Show all steps")
    expect(chart.locator("[data-curve].run-c0")).to_have_attribute("data-points", "100")
    press(view, "Old · Adam, lr 3")
    expect(view.locator("[data-curve].run-earlier")).to_have_count(0)


def test_a_finding_without_a_graph_is_still_marked_and_fits_a_narrow_view(show, page):
    page.set_viewport_size({"width": 466, "height": 900})
    record = healthy()
    record.samples[0].graph = None
    place = Place("a.py", 1, "a.py, line 1", MARKUP * 5)
    record.findings = [
        Finding(MARKUP, MARKUP, MARKUP, "note", place, step=7),
        Finding("dropped", "", layer=record.samples[0].layers[1].name, step=3, node=(0, 4)),
    ]
    record.title = record.optimizers = MARKUP
    view = show(record)
    for card, step in zip(view.locator(".run-finding").all(), ("7", "3"), strict=True):
        card.click()
        expect(view.locator(".run-marked")).to_have_attribute("data-step", step)
    expect(view.locator(".run-readout")).to_contain_text("2 Linear")
    assert view.evaluate("view => view.scrollWidth <= view.clientWidth")


def test_progress_shows_before_anything_is_sampled(show):
    view = show(Record("Net", steps=250, planned_steps=1000, epoch=(2, 50, 200), seconds=50))
    expect(view.locator(".run-facts")).to_have_text(
        "250 of 1,000 stepsepoch 2, batch 50 of 2005 steps/s50 s, 2 min 30 s leftrunning"
    )
    expect(view.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "25")
    for tab in ("Layers", "Graph"):
        press(view, tab)
        expect(view).to_contain_text("yet.", use_inner_text=True)


def test_each_ranks_time_and_bytes_are_shown(show):
    ranks = [RankFigures(0, "a", 2, 0.3, 0.1, 4000), RankFigures(1, MARKUP, 2, 0.1, 0.3, 4000)]
    table = show(record_of([2, 1], ranks=ranks)).locator(".run-ranks")
    expect(table).to_contain_text(f"rank 0 a150 ms50 ms2 kBrank 1 {MARKUP}50 ms150 ms2 kB")
    computing, communicating = (
        each.bounding_box()["width"] for each in table.locator(".run-split i").all()[:2]
    )
    assert computing == pytest.approx(3 * communicating, rel=0.05)
