"""One JupyterLab and one Chromium serve all the browser tests."""

import pytest

from tests.widgets import jupyterlab


@pytest.fixture(scope="session")
def browser():
    with jupyterlab.launch_chromium() as chromium:
        yield chromium


@pytest.fixture(scope="session")
def server(browser, tmp_path_factory):
    with jupyterlab.serve(tmp_path_factory.mktemp("jupyterlab")) as record:
        yield record


@pytest.fixture
def page(browser):
    """The test fails if this has logged an error or raised an alert."""
    page = jupyterlab.open_page(browser)
    yield page
    errors = page.errors.copy()
    page.close()
    assert errors == []


@pytest.fixture
def run_notebook(page, server):
    return lambda *cells: jupyterlab.run_notebook(page, server, cells)


@pytest.fixture
def open_saved(page, tmp_path):
    """Shows a view's saved page, which is much quicker than starting a kernel."""

    def show(view):
        view.save(tmp_path / "view.html")
        page.goto((tmp_path / "view.html").as_uri())
        return page.locator(".inbook-view")

    return show
