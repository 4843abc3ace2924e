"""Runs a private JupyterLab on loopback, and drives it in Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest

MARKUP = "<img src=x onerror=alert(1)>"
KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}


@contextmanager
def serve(folder):
    """Yields the server's record, with its `url` and `token`."""
    for plugin, settings in SETTINGS.items():
        file = folder / "settings" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
    private = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_WORKSPACES_DIR")
    environment = {
        **os.environ,
        **{name: str(folder / name) for name in (*private, "IPYTHONDIR")},
        "JUPYTERLAB_SETTINGS_DIR": str(folder / "settings"),
        "JUPYTER_TOKEN": secrets.token_hex(),
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    command = [sys.executable, "-m", "jupyterlab", *options, "--LabApp.extension_manager=readonly"]
    log = folder / "server.log"
    with log.open("w") as file, subprocess.Popen(command, cwd=folder, env=environment, stderr=file) as server:
        try:
            while "is running at" not in log.read_text():
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            yield json.loads((folder / "JUPYTER_RUNTIME_DIR" / f"jpserver-{server.pid}.json").read_text())
        finally:
            server.terminate()


@contextmanager
def launch_chromium():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("needs Chromium on PATH")
    playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


def open_page(browser, **options):
    """A page, whose `errors` collects its console errors and alerts."""
    page = browser.new_page(**{"viewport": {"width": 1280, "height": 900}, **options})
    page.set_default_timeout(60_000)
    page.errors = errors = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("dialog", lambda dialog: (errors.append(f"alert: {dialog.message}"), dialog.dismiss()))
    return page


def run_notebook(page, server, cells):
    """Opens a new notebook in the light theme, and starts its cells."""
    folder, name = Path(server["root_dir"]), f"{secrets.token_hex(4)}.ipynb"
    (folder / "settings" / "@jupyterlab/apputils-extension/themes.jupyterlab-settings").unlink(
        missing_ok=True
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, folder / name)
    page.goto(f"{server['url']}doc/tree/{name}?token={server['token']}")
    page.wait_for_function(f"() => {KERNEL}?.status === 'idle'")
    run_command(page, "notebook:run-all-cells")


def ask_kernel(page, expression):
    """The `repr` of a Python expression, once the kernel has dealt with all that came before."""
    request = "{code: '', user_expressions: {asked}}"
    reply = page.evaluate(f"asked => {KERNEL}.requestExecute({request}).done", expression)
    answer = reply["content"]["user_expressions"]["asked"]
    assert answer["status"] == "ok", answer
    return answer["data"]["text/plain"]


def run_command(page, command, **arguments):
    page.evaluate(
        "async ([id, args]) => { await jupyterapp.commands.execute(id, args) }", [command, arguments]
    )


def use_dark_theme(page):
    run_command(page, "apputils:change-theme", theme="JupyterLab Dark")
    page.wait_for_selector("body[data-jp-theme-light='false']", state="attached")
    page.wait_for_selector("#jupyterlab-splash", state="detached")
