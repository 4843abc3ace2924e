import gc
import os

import pytest

# PyTorch's idle threads would otherwise spin, on cores that other tests need.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def pytest_collection_finish():
    """What exists by now lasts the whole run, so spare each garbage collection the walk through it."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every data set and browser, so there a test that skips for want of one has failed."""
    report = yield
    is_wanting = (
        report.skipped and isinstance(report.longrepr, tuple) and "Skipped: needs " in report.longrepr[2]
    )
    if is_wanting and os.environ.get("INBOOK_FORBID_SKIPS"):
        report.outcome, report.longrepr = "failed", report.longrepr[2]
    return report
