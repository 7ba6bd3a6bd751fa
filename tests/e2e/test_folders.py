"""An experiment's folder when people, disks and later releases get at it."""

import shutil
import tarfile

from harness import GATE, ROOT, START
from processes import wait_for


def run_detached(covey, file):
    return covey.home / "experiments" / covey.run("run", file, "--detach").out.strip()


def test_deleting_a_running_experiment_stops_it_alone_and_frees_its_name(covey):
    covey.head()
    covey.worker(cpus=2)
    file = covey.sweep(f"{START}; {GATE}; echo y={{x}}", count=3, parallel=1)
    shutil.rmtree(run_detached(covey, file))
    again = covey.start("run", file)
    again.wait_to_say("started sweep/")
    covey.open_gate()
    again.wait()
    covey.assert_each_point_has_one_result(3)
    wait_for(lambda: covey.status()["owners"] == [], "the deleted one to be stopped")
    covey.assert_all_is_free(2)


def test_a_folder_that_cannot_be_written_holds_no_other_experiment_up(covey):
    covey.head()
    covey.worker()
    broken = covey.start("run", covey.sweep(f"{START}; {GATE}; echo y={{x}}", name="broken"))
    covey.wait_for_starts(1)
    (covey.home / "experiments/broken/1/logs/1.log").mkdir()
    covey.open_gate()
    assert "1.log" in broken.wait(1).err
    covey.run("run", covey.sweep("echo y={x}", count=2))
    covey.assert_each_point_has_one_result(2)
    covey.run("resume", "broken")
    covey.assert_each_point_has_one_result(1, "broken")


def test_a_stop_that_cannot_reach_the_trials_does_not_claim_success(covey):
    head = covey.head()
    covey.worker()
    run_detached(covey, covey.sweep(f"{START}; {GATE}"))
    covey.wait_for_starts(1)
    head.kill()
    assert "its head is down" in covey.run("stop", "sweep", status=1).err


def test_a_home_folder_of_format_1_opens_whole(covey):
    """The sample has a stopped sweep over x = 1..4: 1 succeeded, 2 failed, 3 was interrupted."""
    with tarfile.open(ROOT / "tests/samples/format-1.tar.gz") as sample:
        sample.extractall(covey.home)
    covey.head()
    assert covey.trials("state", "sample") == ["succeeded", "failed", "pending"]
    assert covey.log(2, "sample") == "no good\n"
    assert (covey.home / "experiments/sample/1/files/1/model").read_text() == "1\n"
    covey.worker().wait_to_say("joined as n2")
    covey.run("resume", "sample")
    assert covey.trials("metrics", "sample") == [{"y": 1}, {}, {"y": 3}, {"y": 4}]
