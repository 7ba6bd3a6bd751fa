"""The kernel sends a parent-death signal when the thread that forked ends, not its process."""

from pathlib import Path

from helpers import Counter, after, wait_until_gone

import covey
from harness import GATE, START


def assert_only_first_threads_lead_to(pid, worker):
    """Those end only with their processes, so no thread that retires can take `pid` along."""
    while pid != worker.pid:
        parent = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
        assert str(pid) in Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
        pid = parent


def test_work_outlives_the_threads_of_its_daemons_and_dies_with_its_worker(sandbox, gate):
    sandbox.head()
    worker = sandbox.worker(cpus=4)
    covey.init(address=sandbox.address)
    sandbox.run("run", sandbox.sweep(f"{START}; {GATE}"), "--detach")
    actor = Counter.remote()
    calls = [after.remote(gate), actor.run.remote(gate.wait)]
    pids = [*gate.wait_for_arrivals(2), sandbox.wait_for_starts(1)[0].pid]

    # This has the worker start threads for its disk and its transfers.
    sandbox.run("run", sandbox.sweep("echo 1 > w; echo covey-checkpoint=w", name="other", count=3))
    for pid in pids:
        assert_only_first_threads_lead_to(pid, worker)
    assert covey.wait(calls, timeout=0)[0] == []
    worker.kill()
    wait_until_gone(*pids)
