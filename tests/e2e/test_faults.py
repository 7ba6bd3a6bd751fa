"""Daemons that die, stall or break in the middle of a sweep."""

import contextlib
import os
import shutil
import signal
import time
from pathlib import Path

from harness import GATE, NEVER, START
from processes import descendants, wait_for

COUNT = 12
GATED = f"{START}; [ {{x}} -le 4 ] || {GATE}; echo y={{x}}"

# Short, yet a busy machine does not keep a worker silent for this long.
NODE_TIMEOUT_SECONDS = 3


class MidSweep:
    """Two workers of one CPU each. Trials 1 to 4 are done, and 5 and 6 wait at the gate."""

    def __init__(self, covey, node_timeout):
        self._covey = covey
        self._head_options = ("--node-timeout", node_timeout)
        self.head = covey.head(*self._head_options)
        self.workers = [covey.worker(), covey.worker()]
        self.run = covey.start("run", covey.sweep(GATED, count=COUNT))
        covey.wait_for_starts(6)

    def restart_head(self):
        self.head = self._covey.head(*self._head_options, listen=self._covey.address)

    def trial_on(self, node):
        """The start of the trial that runs there."""
        [experiment] = self._covey.status()["owners"]
        [name] = [t["name"] for t in experiment["children"] if t["leases"][0]["node"] == node]
        return next(start for start in self._covey.starts() if start.trial == int(name))

    def wait_for_cpus(self, total):
        wait_for(lambda: self._covey.resources()["cluster"]["CPU"] == total, f"{total} CPUs in all")

    def finish(self, *, cpus, run_twice=()):
        self._covey.open_gate()
        self.run.wait()
        self._covey.assert_each_point_has_one_result(COUNT)
        assert self._covey.started_trials() == sorted([*range(1, COUNT + 1), *run_twice])
        self._covey.assert_all_is_free(cpus)


def node_states(covey):
    return [node["state"] for node in covey.status()["nodes"]]


def test_a_killed_worker_is_lost_without_waiting_for_the_timeout(covey):
    sweep = MidSweep(covey, NEVER)
    victim = sweep.trial_on("n1")
    sweep.workers[0].kill()
    sweep.wait_for_cpus(1)
    assert covey.resources()["available"]["CPU"] == 0
    assert node_states(covey) == ["lost", "ready"]
    wait_for(lambda: victim.pid not in descendants(), "its trial to die with it")
    sweep.finish(cpus=1, run_twice=[victim.trial])


def test_a_stopped_worker_is_lost_and_rejoins_without_its_old_trial(covey):
    sweep = MidSweep(covey, NODE_TIMEOUT_SECONDS)
    superseded = sweep.trial_on("n1")
    sweep.workers[0].send(signal.SIGSTOP)
    sweep.wait_for_cpus(1)
    assert "silent for 3 s" in covey.status()["nodes"][0]["state_reason"]

    sweep.workers[0].send(signal.SIGCONT)
    covey.wait_for_starts(7)
    assert superseded.pid not in descendants()
    assert node_states(covey) == ["ready", "ready"]
    sweep.finish(cpus=2, run_twice=[superseded.trial])


def test_a_result_from_a_lost_worker_does_not_count(covey):
    covey.head("--node-timeout", NODE_TIMEOUT_SECONDS)
    stalled = covey.worker()
    run = covey.start("run", covey.sweep(f"{START}; {GATE}; echo attempt=$COVEY_ATTEMPT"))
    [first] = covey.wait_for_starts(1)
    stalled.send(signal.SIGSTOP)
    covey.open_gate()
    wait_for(lambda: first.pid not in descendants(), "the first attempt to finish unseen")
    covey.worker()
    run.wait()

    stalled.send(signal.SIGCONT)
    wait_for(lambda: node_states(covey) == ["ready", "ready"], "the worker to rejoin")
    assert covey.trials("metrics") == [{"attempt": 2}]
    covey.assert_all_is_free(cpus=2)


def test_a_killed_head_takes_up_its_running_trials(covey):
    sweep = MidSweep(covey, NEVER)
    sweep.head.kill()
    sweep.run.wait_to_say("lost contact")
    sweep.restart_head()
    wait_for(lambda: node_states(covey) == ["ready", "ready"], "both workers to return")
    assert covey.resources()["available"]["CPU"] == 0
    assert covey.trials("state") == ["succeeded"] * 4 + ["running"] * 2
    sweep.finish(cpus=2)


def test_trials_that_end_while_the_head_is_dead_keep_their_results(covey):
    sweep = MidSweep(covey, NEVER)
    sweep.head.kill()
    covey.open_gate()
    wait_for(lambda: descendants().isdisjoint(s.pid for s in covey.starts()), "the trials to end")
    sweep.restart_head()
    sweep.finish(cpus=2)
    assert covey.log(6) == "y=6\n"


def test_a_head_that_is_killed_again_and_again_while_it_writes_loses_nothing(covey):
    head = covey.head("--node-timeout", NEVER)
    covey.worker(cpus=2)
    covey.worker(cpus=2)
    covey.run("run", covey.sweep(f"{START}; echo y={{x}}", count=500), "--detach")
    for started in (50, 150, 250, 350):
        covey.wait_for_starts(started)
        head.kill()
        head = covey.head("--node-timeout", NEVER, listen=covey.address)
    covey.run("watch", "sweep")
    covey.assert_each_point_has_one_result(500)
    assert covey.started_trials() == list(range(1, 501))
    assert covey.run("logs", "sweep").out.splitlines() == [f"[{x}] y={x}" for x in range(1, 501)]
    covey.assert_all_is_free(cpus=4)


def test_a_head_that_stalls_past_the_timeout_loses_no_node(covey):
    sweep = MidSweep(covey, NODE_TIMEOUT_SECONDS)
    sweep.head.send(signal.SIGSTOP)
    time.sleep(NODE_TIMEOUT_SECONDS + 1)  # The length of the stall is the fault.
    sweep.head.send(signal.SIGCONT)
    sweep.finish(cpus=2)
    assert "is lost" not in sweep.head.err


def test_a_head_whose_disk_stalls_past_the_timeout_loses_no_node(covey):
    sweep = MidSweep(covey, NODE_TIMEOUT_SECONDS)
    # Opening a pipe that nobody reads blocks, as a call to a hung file server does.
    log = Path(covey.results()["folder"], "logs/5.log")
    os.mkfifo(log)
    covey.open_gate()
    time.sleep(NODE_TIMEOUT_SECONDS + 1)  # The length of the stall is the fault.
    assert node_states(covey) == ["ready", "ready"]
    assert sweep.run.running

    with log.rename(covey.shared / "stalled").open("r+b", buffering=0):
        sweep.finish(cpus=2)
    assert "is lost" not in sweep.head.err


def test_draining_the_node_under_a_trial_three_times_uses_no_retry(covey):
    covey.head()
    run = covey.start("run", covey.sweep(f"{START}; {GATE}; echo y={{x}}", retries=0, grace=1))
    for attempt in (1, 2, 3):
        worker = covey.worker()
        covey.wait_for_starts(attempt)
        worker.send(signal.SIGTERM)
        worker.wait()
    covey.open_gate()
    covey.worker()
    run.wait()
    covey.assert_each_point_has_one_result(1)
    assert covey.trials("attempts") == [4]


def test_a_node_that_cannot_start_trials_is_quarantined(covey):
    covey.head()
    work = covey.shared / "work"
    covey.worker("--work-dir", work)
    covey.worker()
    shutil.rmtree(work)
    work.write_text("a file where the folder was")

    run = covey.start("run", covey.sweep(f"{GATE}; echo y={{x}}", count=20))
    reason = wait_for(lambda: covey.status()["nodes"][0]["state_reason"], "the quarantine")
    assert "quarantined" in reason
    assert str(work) in reason
    covey.open_gate()
    run.wait()
    covey.assert_each_point_has_one_result(20)


def test_a_full_disk_is_reported_and_work_goes_on_once_there_is_room(covey):
    sweep = MidSweep(covey, NEVER)
    log = Path(covey.results()["folder"], "logs/5.log")
    log.symlink_to("/dev/full")
    covey.open_gate()
    assert "No space left" in wait_for(lambda: covey.status()["storage_error"], "the error")
    assert "No space left" in covey.run("why", "sweep").out

    log.unlink()
    sweep.finish(cpus=2)
    assert covey.log(5) == "y=5\n"
    assert covey.status()["storage_error"] is None


def test_trials_that_are_signalled_with_their_worker_have_no_result(covey):
    covey.head()
    worker = covey.worker()
    command = f"trap 'echo y=-1; exit 0' TERM; {START}; {GATE} & wait; echo y={{x}}"
    run = covey.start("run", covey.sweep(command))
    [trial] = covey.wait_for_starts(1)
    worker.send(signal.SIGTERM)
    with contextlib.suppress(ProcessLookupError):
        os.kill(trial.pid, signal.SIGTERM)
    worker.wait()
    wait_for(lambda: trial.pid not in descendants(), "the trial to end")
    covey.open_gate()
    covey.worker()
    run.wait()
    covey.assert_each_point_has_one_result(1)
