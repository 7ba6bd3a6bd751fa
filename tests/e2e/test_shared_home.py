"""Hosts with one home folder, as the nodes of a batch system have."""

import signal

import pytest

from networks import NEEDS, can_make_hosts, two_hosts
from processes import wait_for


def test_a_worker_leaves_alone_what_another_host_may_be_using(covey):
    if not can_make_hosts():
        pytest.skip(NEEDS)
    main, other = two_hosts(covey)
    shared = {"COVEY_HOME": covey.home}
    main.head(env=shared)
    main.worker(env=shared)
    wait_for(lambda: list(covey.home.glob("workers/[0-9]*")), "the worker to be listed")
    # Their locks now look as they always do from afar, where a file system keeps them by host.
    main.kill_all()
    kinds = ("heads", "workers", "work")
    theirs = [path for kind in kinds for path in (covey.home / kind).iterdir()]
    assert len(theirs) == 4

    abandoned = covey.home / "work/worker-00000000dead"
    abandoned.mkdir()
    abandoned.with_suffix(".lock").write_text("other")
    other.head("--state-dir", other.home, env=shared)
    worker = other.worker(env=shared)
    wait_for(lambda: not abandoned.exists(), "its own host's abandoned folder to go")
    worker.send(signal.SIGTERM)
    worker.wait()
    assert [path for path in theirs if not path.exists()] == []
