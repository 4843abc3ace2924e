"""How long large graphs take to appear in JupyterLab: from starting the cell until Chromium has drawn a card.

The first view in a kernel also imports matplotlib and anywidget. It needs Chromium on PATH.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.widgets import jupyterlab

ROUNDS = 3
CASES = {
    "GPT-2 (124 M), 64 tokens": "arguments = inbook.text.GPT2(), inbook.arange(64)[None]",
    "A loop of 10,000 ops": """
weight, bias, h = (inbook.randn(shape).div(4).requires_grad_() for shape in [(16, 16), (16,), (4, 16)])
for x in inbook.randn(2500, 4, 16):
    h = (h @ weight + x + bias).tanh()
arguments = (h.sum(),)""",
}


def seconds_to_appear(browser, server, setup):
    page = jupyterlab.open_page(browser)
    jupyterlab.run_notebook(page, server, [f"import inbook\n{setup}"])
    times = []
    for shown in range(2):
        jupyterlab.ask_kernel(page, "None")
        jupyterlab.run_command(page, "notebook:insert-cell-below")
        jupyterlab.run_command(page, "notebook:replace-selection", text="inbook.show_graph(*arguments)")
        start = time.perf_counter()
        jupyterlab.run_command(page, "notebook:run-cell")
        page.wait_for_function(
            "shown => document.querySelectorAll('.inbook-graph')[shown]?.querySelector('.inbook-card')",
            arg=shown,
        )
        times.append(time.perf_counter() - start)
    page.evaluate(f"() => {jupyterlab.KERNEL}.shutdown()")
    page.close()
    return times


with (
    tempfile.TemporaryDirectory() as folder,
    jupyterlab.serve(Path(folder)) as server,
    jupyterlab.launch_chromium() as browser,
):
    for name, setup in CASES.items():
        rounds = [seconds_to_appear(browser, server, setup) for _ in range(ROUNDS)]
        first, later = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name:26} {first:.1f} s as a kernel's first view, then {later:.1f} s")
