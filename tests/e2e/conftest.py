"""End-to-end tests: real daemons on loopback. COVEY_BINARY names the program to test."""

import signal

import pytest

pytest.register_assert_rewrite("harness", "processes")

from harness import BINARY, SANITIZED, Sandbox  # noqa: E402
from processes import adopt_orphans, kill_descendants  # noqa: E402
from sanitizers import Reports  # noqa: E402

# A shell starts a background job with SIGINT ignored, which every process here would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def sanitizer_reports(tmp_path_factory):
    return Reports(tmp_path_factory.mktemp("sanitizers"))


@pytest.fixture(autouse=SANITIZED, scope="module")
def no_report_in_the_module(sanitizer_reports):
    """For a cluster that a file's tests share, which ends after the last of them."""
    yield
    sanitizer_reports.assert_none_is_new()


@pytest.fixture(autouse=SANITIZED)
def no_report_in_the_test(sanitizer_reports):
    yield
    sanitizer_reports.assert_none_is_new()


@pytest.fixture
def covey(tmp_path):
    if not BINARY.is_file():
        pytest.exit(f"there is no {BINARY}; run scripts/build", returncode=1)
    adopt_orphans()
    sandbox = Sandbox(tmp_path)
    yield sandbox
    try:
        sandbox.close()
    finally:
        kill_descendants()
        # Shown only if the test has failed.
        for process in sandbox.processes:
            if process.err:
                print("$", *process.args, f"\n{process.err}")
