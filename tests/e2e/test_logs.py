"""The files in which a head and its workers keep their logs."""

import os
import signal
import socket
import stat

from disks import Disk
from processes import wait_for

PART_BYTES = 4 << 20
KEPT_ENDED_WORKERS = 20


def log_of(worker, folder):
    return folder / f"worker-{socket.gethostname()}-{worker.pid}.log"


def wait_to_log(path, text):
    wait_for(lambda: path.exists() and text in path.read_text(), f"{text!r} in {path.name}")
    return path.read_text()


def stop(daemon):
    daemon.send(signal.SIGTERM)
    daemon.wait()


def test_each_daemon_has_a_private_log_with_no_token(covey):
    head = covey.head("--state-dir", covey.shared / "state")
    workers = [covey.worker(), covey.worker()]
    tokens = [covey.token]
    covey.run("run", covey.sweep("echo y={x}"))
    covey.run("rotate-token")
    tokens.append(covey.token.rpartition("-")[2])
    for daemon in (*workers, head):
        stop(daemon)

    logs = [covey.shared / "state/logs/head.log"]
    logs += [log_of(worker, covey.home / "logs") for worker in workers]
    for log, daemon in zip(logs, (head, *workers), strict=True):
        text = log.read_text()
        dated = [line for line in daemon.err.splitlines() if " info: " in line]
        assert dated
        assert [line.partition(" info: ")[2] in text for line in dated] == [True] * len(dated)
        assert f"with pid {daemon.pid}," in text
        assert [token for token in tokens if token in text] == []
        assert stat.S_IMODE(log.stat().st_mode) == 0o600
        assert stat.S_IMODE(log.parent.stat().st_mode) == 0o700
    assert "joined as n2" not in logs[1].read_text()


def test_a_join_string_is_blanked_out_wherever_it_comes_from(covey):
    state = covey.shared / f"covey1-{'a' * 64}-secret"
    head = covey.head("--state-dir", state)
    covey.run("rotate-token")
    assert "secret" not in wait_to_log(state / "logs/head.log", "/(a join string)")
    head.wait_to_say(r"/\(a join string\)")


def test_a_full_log_rotates_and_loses_its_oldest_part(covey):
    logs = covey.home / "logs"
    logs.mkdir(parents=True)
    for name in ("head.log", "head.1.log", "head.2.log", "head.3.log"):
        (logs / name).write_text(name.ljust(PART_BYTES))
    stop(covey.head())

    starts = {path.name: path.read_text().split()[0] for path in logs.glob("head.*.log")}
    assert starts == {
        "head.1.log": "head.log",
        "head.2.log": "head.1.log",
        "head.3.log": "head.2.log",
    }
    assert stat.S_IMODE((logs / "head.log").stat().st_mode) == 0o600

    stop(covey.head())
    assert (logs / "head.log").read_text().count("shutting down") == 2


def test_only_the_latest_ended_workers_keep_their_logs(covey):
    logs = covey.shared / "logs"
    covey.head("--log-dir", "off")
    quiet = covey.worker("--log-dir", logs)
    wait_to_log(log_of(quiet, logs), "joined as")
    (logs / "worker-notes.log").touch()
    for path in logs.iterdir():
        os.utime(path, (0, 0))
    others = set(logs.iterdir())

    def files_of(number):
        return {logs / f"worker-gone.lab-{number}{end}" for end in (".log", ".1.log", ".log.lock")}

    for number in range(30):
        for path in files_of(number):
            path.touch()
            os.utime(path, (number + 1, number + 1))
    new = log_of(covey.worker("--log-dir", logs), logs)
    wait_to_log(new, "joined as")

    kept = set().union(*map(files_of, range(30 - KEPT_ENDED_WORKERS, 30)))
    assert set(logs.iterdir()) == others | kept | {new, new.with_suffix(".log.lock")}
    assert not (covey.home / "logs").exists()


def test_a_worker_that_is_refused_logs_why(covey):
    covey.head()
    worker = covey.start("worker", env={"COVEY_TOKEN": "mistaken"}).wait(1)
    assert "refused this worker" in log_of(worker, covey.home / "logs").read_text()
    assert worker.err.count("refused this worker") == 1


def test_a_private_cluster_keeps_no_log(covey):
    covey.run("run", covey.sweep("echo y={x}"))
    assert not (covey.home / "logs").exists()


def test_a_full_disk_costs_only_lines_and_they_are_counted(covey):
    disk = Disk(covey, covey.shared / "logs", size="1m")
    disk.fill()
    head = covey.head("--log-dir", disk.path)
    covey.worker()
    covey.run("run", covey.sweep("echo y={x}"))
    head.wait_to_say("going on without the log's file: .*No space left")
    assert head.err.count("going on without") == 1

    disk.make_room()
    stop(head)
    text = (disk.view / "head.log").read_text()
    assert "this log has lost" in text
    assert "shutting down" in text


def test_a_disk_that_hangs_holds_up_no_daemon(covey):
    disk = Disk(covey, covey.shared / "logs")
    with disk.hanging():
        head = covey.head("--log-dir", disk.path / "head")
        covey.worker("--log-dir", disk.path / "worker")
        covey.run("run", covey.sweep("echo y={x}", count=3))
        covey.assert_each_point_has_one_result(3)
        head.wait_to_say("sweep/1 is running")
        stop(head)
