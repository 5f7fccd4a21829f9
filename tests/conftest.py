import os
import signal

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would the commands that tests interrupt.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def anyio_backend():
    """Async tests run on asyncio. The engine's own tests widen this to trio and uvloop."""
    return "asyncio"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    # Some tests log a lone surrogate, and xdist stops the whole run when it cannot send one.
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return _forbid_skip(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


def _forbid_skip(report):
    """Where every server and extra has been installed, a skip hides a fault."""
    if report.skipped and os.environ.get("FRAMEWEAVE_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, and FRAMEWEAVE_NO_SKIPS is set: {report.longrepr}"
    return report
