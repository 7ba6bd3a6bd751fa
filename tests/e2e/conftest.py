"""End-to-end tests: real daemons on loopback. COVEY_BINARY names the program to test."""

import signal

import pytest

pytest.register_assert_rewrite("harness", "processes")

from harness import BINARY, Sandbox  # noqa: E402
from processes import adopt_orphans, kill_descendants  # noqa: E402

# A shell starts a background job with SIGINT ignored, which every process here would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
