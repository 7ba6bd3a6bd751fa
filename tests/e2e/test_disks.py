"""Disks that fill up or hang under a sweep, and trials that would fill them."""

import contextlib
import time
from pathlib import Path

import pytest

from disks import Disk
from harness import GATE, NEVER, START
from processes import wait_for

COUNT = 12
GATED = f"{START}; [ {{x}} -le 4 ] || {GATE}; echo y={{x}}"
FULL = ("No space left", "disk is full")


def says_full(text):
    return any(words in text for words in FULL)


def wait_for_storage_error(covey):
    assert says_full(wait_for(lambda: covey.status()["storage_error"], "the head to say so"))


@pytest.mark.parametrize("head_is_killed", [False, True])
def test_a_full_home_folder_holds_a_sweep_up_and_loses_nothing(covey, head_is_killed):
    disk = Disk(covey, covey.home)
    head = covey.head("--node-timeout", NEVER)
    covey.worker("--work-dir", covey.shared / "work", cpus=2)
    covey.run("run", covey.sweep("echo y={x}", name="ended", count=2))
    run = covey.start("run", covey.sweep(GATED, count=COUNT))
    covey.wait_for_starts(6)
    disk.fill()
    covey.open_gate()

    wait_for_storage_error(covey)
    assert says_full(covey.run("why", "sweep").out)
    assert covey.trials("metrics")[:4] == [{"y": x} for x in range(1, 5)]
    covey.assert_each_point_has_one_result(2, "ended")
    assert says_full(covey.run("run", covey.sweep("true", name="late"), status=1).err)
    if head_is_killed:
        head.kill()
        disk.fill()
        assert says_full(covey.run("head", "--listen", covey.address, status=1).err)
    disk.make_room()
    if head_is_killed:
        covey.head(listen=covey.address)

    run.wait()
    covey.assert_each_point_has_one_result(COUNT)
    assert covey.started_trials() == list(range(1, COUNT + 1))
    assert covey.run("logs", "sweep").out == "".join(f"[{x}] y={x}\n" for x in range(1, COUNT + 1))
    assert covey.status()["storage_error"] is None
    assert "late" not in covey.run("list").out
    covey.assert_all_is_free(2)


def test_a_private_cluster_waits_for_room_too(covey):
    disk = Disk(covey, covey.home)
    run = covey.start("run", covey.sweep(GATED, count=COUNT, parallel=1))
    covey.wait_for_starts(5)
    disk.fill()
    covey.open_gate()
    run.wait_to_say("cannot write to its disk")
    disk.make_room()
    run.wait()
    covey.assert_each_point_has_one_result(COUNT)
    assert covey.started_trials() == list(range(1, COUNT + 1))


def test_a_checkpoint_waits_for_room_at_the_head_and_the_last_one_stays(covey):
    covey.home.mkdir()
    disk = Disk(covey, covey.home / "experiments")
    head = covey.head()
    covey.worker()
    save = "seq $n 100000 > w$n; echo y=$n covey-checkpoint=w$n"
    command = f"n=1; {save}; {GATE}; n=2; {save}"
    run = covey.start("run", covey.sweep(command, checkpoints={"keep": 1}))
    saved = disk.view / "sweep/1/checkpoints/1"
    wait_for(lambda: covey.trials("metrics") == [{"y": 1}] if saved.exists() else None, "the first")
    disk.fill()
    covey.open_gate()

    assert says_full(head.wait_to_say("cannot store a checkpoint.*")[0])
    assert says_full(covey.run("why", "sweep").out)
    run.wait_to_say("cannot (store a checkpoint|write to its disk)")
    assert [path.name for path in saved.glob("*/*")] == ["w1"]
    disk.make_room()
    run.wait()
    [weights] = saved.glob("*/*")
    assert weights.read_text().split() == [str(n) for n in range(2, 100_001)]
    assert covey.trials("attempts") == [1]


def test_a_worker_whose_disk_is_full_is_quarantined_until_there_is_room(covey):
    disk = Disk(covey, covey.shared / "work")
    covey.head()
    covey.worker("--work-dir", disk.path)
    disk.fill()
    run = covey.start("run", covey.sweep("echo y={x}", count=3, retries=0))
    reason = wait_for(lambda: covey.status()["nodes"][0]["state_reason"], "the quarantine")
    assert "quarantined" in reason
    assert says_full(reason)
    disk.make_room()
    run.wait()
    covey.assert_each_point_has_one_result(3)


def test_a_checkpoint_that_its_worker_has_no_room_to_pack_fails_its_attempt(covey):
    disk = Disk(covey, covey.shared / "work", size="4m")
    covey.head()
    covey.worker("--work-dir", disk.path)
    command = "head -c {bytes} /dev/zero > w; echo y=1 covey-checkpoint=w"
    points = [{"bytes": 3 << 20}, {"bytes": 1 << 20}]
    run = covey.run("run", covey.sweep(command, points=points))
    assert covey.trials("state") == ["failed", "succeeded"]
    assert says_full(run.err)
    assert str(disk.path) in run.err
    saved = Path(covey.results()["folder"], "checkpoints").glob("*/*/*")
    assert [path.stat().st_size for path in saved] == [1 << 20]


def test_a_worker_whose_disk_hangs_past_the_timeout_is_not_taken_for_dead(covey):
    def waits_for_its_disk():
        with contextlib.suppress(OSError):
            threads = Path(f"/proc/{worker.pid}/task").glob("*/stat")
            return any(
                thread.read_text().rpartition(")")[2].split()[0] == "D" for thread in threads
            )

    timeout_seconds = 3
    disk = Disk(covey, covey.shared / "work")
    head = covey.head("--node-timeout", timeout_seconds)
    worker = covey.worker("--work-dir", disk.path, cpus=2)
    run = covey.start("run", covey.sweep(GATED, count=6))
    covey.wait_for_starts(6)
    with disk.hanging():
        covey.open_gate()
        wait_for(waits_for_its_disk, "the worker to hang")
        time.sleep(timeout_seconds + 1)  # The length of the stall is the fault.
        assert waits_for_its_disk()
        assert [node["state"] for node in covey.status()["nodes"]] == ["ready"]
    run.wait()
    assert "is lost" not in head.err
    covey.assert_each_point_has_one_result(6)
    assert covey.started_trials() == list(range(1, 7))


def test_a_flood_of_output_that_is_larger_than_the_disk_stays_within_its_limit(covey):
    Disk(covey, covey.home, size="8m")
    command = "yes $(printf %0999d 0) | head -c 100000000; echo; echo y={x}"
    covey.run("run", covey.sweep(command, count=2, log_limit="1MiB"))
    covey.assert_each_point_has_one_result(2)
    assert len(covey.log(1)) <= 1 << 20
    assert covey.log(1).endswith("y=1\n")
