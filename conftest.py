import os

import pytest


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
