"""Tests of the Python package, with the daemons of COVEY_BINARY. This process is their driver."""

import signal
import sys
from pathlib import Path

import pytest

from harness import PACKAGE, ROOT
from processes import DEADLINE_SECONDS, adopt_orphans, descendants, kill_descendants, wait_for

# A driver ships the modules on its path, and all of the checkout's would crowd a small store.
sys.path[:] = [str(PACKAGE), *(entry for entry in sys.path if Path(entry).resolve() != ROOT)]

from helpers import SHARED_CLUSTER, STORE, Gate, wait_until_all_is_free  # noqa: E402
from standing import Standing  # noqa: E402
from tuners import Diary  # noqa: E402

import covey  # noqa: E402


@pytest.fixture(autouse=True)
def watchdog():
    """Fails a test that hangs in a call to Covey."""
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the test hangs"))
    signal.alarm(DEADLINE_SECONDS + 5)
    yield
    signal.alarm(0)


def end_the_shared_cluster():
    try:
        if covey.is_initialized():
            wait_until_all_is_free()
    finally:
        covey.shutdown()


@pytest.fixture(scope="module")
def module_home(tmp_path_factory):
    adopt_orphans()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COVEY_HOME", str(tmp_path_factory.mktemp("home")))
        for name in ("COVEY_ADDRESS", "COVEY_TOKEN", "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS"):
            patch.delenv(name, raising=False)
        yield
    try:
        end_the_shared_cluster()
        wait_for(lambda: not descendants(), "the last process to go")
    finally:
        kill_descendants()


@pytest.fixture
def cluster(module_home, request):
    """A private cluster that a file's tests share. Each must leave all of it free."""
    if not covey.is_initialized():
        covey.init(**SHARED_CLUSTER)
    failures = request.session.testsfailed
    yield
    is_clean = False
    try:
        if request.session.testsfailed == failures:
            # The store's figure comes with the next heartbeat, so it is checked once, at the end.
            wait_until_all_is_free(but=STORE)
            is_clean = True
    finally:
        if not is_clean:
            covey.shutdown()


@pytest.fixture
def sandbox(module_home, request, monkeypatch):
    """A Sandbox with no cluster yet. This process shares its COVEY_HOME."""
    end_the_shared_cluster()
    sandbox = request.getfixturevalue("covey")
    monkeypatch.setenv("COVEY_HOME", str(sandbox.home))
    yield sandbox
    covey.shutdown()


@pytest.fixture
def standing(sandbox):
    """A real head, which this process has joined through a worker of its own."""
    standing = Standing(sandbox)
    covey.init(address=sandbox.address)
    return standing


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path / "gate")


@pytest.fixture
def diary(tmp_path):
    return Diary(tmp_path / "diary")


@pytest.fixture
def marks(tmp_path):
    from serving import Marks

    return Marks(tmp_path / "marks")


@pytest.fixture
def server(cluster, request):
    """HTTP on a free port of the shared cluster. A test's applications end with it."""
    from serving import Server

    from covey import serve

    failures = request.session.testsfailed
    yield Server.start()
    if request.session.testsfailed == failures:
        serve.shutdown()
