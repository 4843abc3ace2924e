import pytest


def pytest_collection_modifyitems(items):
    """A step that falls back gives the right answers too, so here its warning is a failure."""
    for item in items:
        if item.path.parent.name == "compiler":
            item.add_marker(pytest.mark.filterwarnings("error:.*runs eagerly"), append=False)
