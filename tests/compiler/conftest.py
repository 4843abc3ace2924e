import pytest

from inbook.compiler import function


def pytest_collection_modifyitems(items):
    """A step that falls back gives the right answers too, so here its warning is a failure."""
    for item in items:
        if item.path.parent.name == "compiler":
            item.add_marker(pytest.mark.filterwarnings("error:.*runs eagerly"), append=False)


@pytest.fixture(autouse=True)
def early_shortcuts(monkeypatch):
    """So that short loops meet both ways of replaying."""
    monkeypatch.setattr(function, "STREAK", 2)
