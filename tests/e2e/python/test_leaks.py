"""What a standing cluster must let go of. `scripts/bench soak` looks for more of the kind."""

import contextlib
import shutil
import sqlite3

import pytest
from helpers import MIB, preferably_on

import covey
from covey import exceptions
from processes import wait_for


def test_the_head_forgets_the_submissions_of_deleted_experiments(sandbox):
    sandbox.head()
    sandbox.worker()
    experiments = sandbox.home / "experiments"
    for name in ("kept", "deleted", "reused"):
        sandbox.run("run", sandbox.sweep("true", name=name))
    for name in ("deleted", "reused"):
        shutil.rmtree(experiments / name)
    sandbox.run("run", "reused.yaml")
    with contextlib.closing(sqlite3.connect(sandbox.home / "head.db")) as state:
        folders = state.execute("SELECT folder FROM submissions ORDER BY folder").fetchall()
    assert folders == [(f"{experiments}/kept/1",), (f"{experiments}/reused/1",)]


def test_a_killed_workers_record_goes_when_the_next_worker_starts(sandbox):
    sandbox.head()
    records = sandbox.home / "workers"
    for _ in range(3):
        worker = sandbox.worker()
        wait_for(lambda w=worker: list(records.glob(f"[0-9]*-{w.pid}")), "its record")
        worker.kill()
    assert len(list(records.iterdir())) == 1


def test_only_the_latest_functions_are_kept_to_make_lost_values_again(standing):
    options = preferably_on(standing.add("doomed"))

    def make_with_a_new_function():
        data = bytes(100 * MIB)
        ref = covey.remote(lambda: data[:MIB]).options(**options).remote()
        covey.wait([ref], fetch_local=False)
        return ref

    oldest, *latest = (make_with_a_new_function() for _ in range(3))
    standing.add("survivor")
    standing.lose("doomed")
    assert covey.get(latest) == [bytes(MIB)] * 2
    with pytest.raises(exceptions.ObjectLostError):
        covey.get(oldest)
