"""What earlier and later releases have stored, and what a disk has damaged."""

import contextlib
import json
import re
import shutil
import sqlite3
import struct
import subprocess
import sys
import tarfile

import pytest

from harness import GATE, NEVER, ROOT, START
from processes import wait_for

# Values that can be found in a file, and that still parse when a byte of them changes.
SCORED = "echo y={x}.125"


def unpack(sample, folder):
    with tarfile.open(ROOT / "tests/samples" / sample) as archive:
        archive.extractall(folder)
    return folder


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


# Samples. The first is in test_folders.py.


def test_an_experiment_of_format_2_opens_whole(covey):
    """Trial 1 has reported y=1 to y=200, and trial 2 was interrupted after a checkpoint of 7."""
    folder = unpack("experiment-format-2.tar.gz", covey.shared / "sample")
    assert covey.results(folder)["state"] == "stopped"
    assert covey.trials("state", folder) == ["succeeded", "pending"]
    assert covey.log(1, folder).split() == [f"y={y}" for y in range(1, 201)]
    covey.run("resume", folder)
    assert covey.trials("metrics", folder) == [{"y": 200}, {"y": 7}, {"y": 3}]


def test_a_home_folder_with_sealed_records_opens_whole(covey):
    """Its private cluster was killed in trial 3 of 4, so those before are only in SQLite's log."""
    unpack("sealed.tar.gz", covey.home)
    head = covey.head()
    assert [node["host"] for node in covey.status()["nodes"]] == ["lab"]
    assert covey.trials("state", "sample") == ["succeeded", "failed", "pending"]
    assert covey.log(2, "sample") == "no good\n"
    covey.worker().wait_to_say("joined as n2")
    covey.run("resume", "sample")
    assert covey.trials("metrics", "sample") == [{"y": 1}, {}, {"y": 7}, {"y": 4}]
    assert "damaged" not in head.err


def test_a_head_of_format_2_keeps_its_node_and_its_detached_actor(covey):
    unpack("format-2.tar.gz", covey.home)
    for _ in range(2):
        head = covey.head("--node-timeout", NEVER)
        assert [node["host"] for node in covey.status()["nodes"]] == ["lab"]
        [actor] = json.loads(covey.run("actors", "--json").out)["actors"]
        assert (actor["name"], actor["state"]) == ("parameters", "pending")
        assert "GPU" in covey.run("why", "parameters").out
        head.kill()


def test_a_head_of_format_3_keeps_its_application(covey):
    unpack("format-3.tar.gz", covey.home)
    for _ in range(2):
        head = covey.head("--node-timeout", NEVER)
        status = covey.run("serve", "status").out
        assert "app at /a is deploying" in status
        assert "Api#1 is unhealthy on n1: no database" in status
        assert "Api#3 is starting" in status
        assert re.search(r"Model +updating +1/1", status)
        head.kill()


# Newer formats.


def raise_format(database, ending):
    """As a later release leaves it, when it ends in order or is killed."""
    program = f"""import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1])
database.execute("PRAGMA user_version = 99")
{"os._exit(0)" if ending == "killed" else "database.close()"}"""
    subprocess.run([sys.executable, "-c", program, database], check=True)


@pytest.mark.parametrize("ending", ["closed", "killed"])
def test_a_newer_experiment_is_refused_untouched(covey, ending):
    folder = unpack("experiment-format-2.tar.gz", covey.home / "experiments/sample/1")
    raise_format(folder / "experiment.db", ending)
    (folder / "lock").unlink()
    before = files_in(folder)
    for command in ("results", "logs", "resume", "stop"):
        error = covey.run(command, "sample", status=1).err
        assert "sample/1/experiment.db has format 99, from a later release" in error
    assert "sample/1" in covey.run("list").out
    assert files_in(folder) == before


@pytest.mark.parametrize("ending", ["closed", "killed"])
def test_a_newer_head_is_refused_untouched(covey, ending):
    state = unpack("format-3.tar.gz", covey.shared / "state")
    raise_format(state / "head.db", ending)
    before = files_in(state)
    error = covey.run("head", "--listen", "127.0.0.1:0", "--state-dir", state, status=1).err
    assert "head.db has format 99, from a later release" in error
    assert files_in(state) == before


# Damage.


def change(path, edit):
    before = path.read_bytes()
    assert edit(before) != before
    path.write_bytes(edit(before))


def execute(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute(statement)


def root_page(path, table):
    with contextlib.closing(sqlite3.connect(path)) as database:
        [[page]] = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table])
    return (page - 1) * 1024


def overwrite(path, offset, new):
    change(path, lambda data: data[:offset] + new + data[offset + len(new) :])


def remove_all_of(path):
    for file in path.parent.glob(f"{path.name}*"):
        file.unlink()


DAMAGE = {
    "emptied": lambda path: change(path, lambda data: b""),
    "cut-in-its-header": lambda path: change(path, lambda data: data[:50]),
    "cut-in-half": lambda path: change(path, lambda data: data[: len(data) // 2]),
    "header": lambda path: overwrite(path, 0, b"not a database at all"),
    "schema": lambda path: change(
        path, lambda data: data.replace(b"final_status", b"final_statue")
    ),
    "page": lambda path: overwrite(path, root_page(path, "trials"), bytes(1024)),
    "value": lambda path: change(
        path, lambda data: data.replace(struct.pack("<d", 2.125), struct.pack("<d", 2.25))
    ),
    "command": lambda path: change(path, lambda data: data.replace(b"echo y=", b"echo z=")),
    "row": lambda path: execute(path, "UPDATE trials SET record = x'ffff' WHERE id = 2"),
    "lost-row": lambda path: execute(path, "DELETE FROM trials WHERE id = 2"),
    "missing": remove_all_of,
}


def damaged(covey):
    return [experiment["id"] for experiment in covey.status()["damaged"]]


def assert_is_reported(covey, head, name):
    error = covey.run("results", name, status=1)
    assert f"/experiments/{name}" in error.err
    assert "is damaged" in error.err
    assert error.out == ""
    head.wait_to_say(f"experiment {name}/?.*: .* is damaged")


def test_damaged_experiments_that_had_ended_are_reported_until_they_are_restored_or_deleted(covey):
    root = covey.home / "experiments"
    covey.run("run", covey.sweep(SCORED, count=4))
    kinds = DAMAGE | {
        "lost-last-row": lambda path: execute(path, "DELETE FROM trials WHERE id = 4")
    }
    for name, damage in kinds.items():
        # The first run must not be shown in place of the second.
        for run in "12":
            shutil.copytree(root / "sweep/1", root / name / run)
        damage(root / name / "2/experiment.db")

    head = covey.head()
    for name in kinds:
        assert_is_reported(covey, head, name)
    assert sorted(damaged(covey)) == sorted(f"{name}/2" for name in kinds)
    assert "experiment value/2: " in covey.run("status").out
    assert covey.trials("metrics") == [{"y": x + 0.125} for x in range(1, 5)]

    shutil.copy(root / "value/1/experiment.db", root / "value/2")
    for name in kinds.keys() - {"value"}:
        shutil.rmtree(root / name / "2")
    wait_for(lambda: not damaged(covey), "the head to see that")
    assert covey.trials("metrics", "value") == covey.trials("metrics")


def test_damaged_experiments_that_were_running_stop_no_other(covey):
    root = covey.home / "experiments"
    head = covey.head("--node-timeout", NEVER)
    names = [*DAMAGE, "snapshot", "log", "sweep"]
    covey.worker(cpus=len(names))
    for name in names:
        command = f"[ {{x}} != 4 ] || ({START}; {GATE}); {SCORED}"
        covey.run("run", covey.sweep(command, name=name, count=5, parallel=1), "--detach")
    covey.wait_for_starts(len(names))
    head.kill()
    for name, damage in DAMAGE.items():
        execute(root / name / "1/experiment.db", "PRAGMA wal_checkpoint(TRUNCATE)")
        damage(root / name / "1/experiment.db")
    change(root / "snapshot/1/snapshot.tar", lambda data: data[:40])
    log = root / "log/1/experiment.db-wal"
    overwrite(log, log.read_bytes().index(struct.pack("<d", 2.125)), b"damage")
    assert "experiment.db-wal is damaged" in covey.run("results", "log").err

    head = covey.head("--node-timeout", NEVER, listen=covey.address)
    assert sorted(damaged(covey)) == sorted(f"{name}/1" for name in [*DAMAGE, "snapshot"])
    for name in DAMAGE:
        assert_is_reported(covey, head, name)
    assert "snapshot.tar is damaged" in covey.results("snapshot")["reason"]
    assert "snapshot.tar is damaged" in covey.run("resume", "snapshot", status=1).err
    head.wait_to_say("log/1/experiment.db-wal is damaged")

    covey.open_gate()
    for name in ("log", "sweep"):
        covey.run("watch", name)
        assert covey.trials("metrics", name) == [{"y": x + 0.125} for x in range(1, 6)]
    wait_for(lambda: covey.resources()["available"]["CPU"] == len(names), "their trials to end")

    head.kill()
    covey.head(listen=covey.address)
    assert len(damaged(covey)) == len(DAMAGE) + 1


def test_a_snapshot_that_is_damaged_under_its_experiment_quarantines_no_node(covey):
    covey.head()
    covey.run("run", covey.sweep(SCORED), "--detach")
    change(covey.home / "experiments/sweep/1/snapshot.tar", lambda data: data[:40])
    covey.worker()
    assert "cannot get the snapshot" in covey.run("watch", "sweep", status=1).err
    assert [node["state"] for node in covey.status()["nodes"]] == ["ready"]


HEAD_DAMAGE = {
    "emptied": DAMAGE["emptied"],
    "cut-in-half": DAMAGE["cut-in-half"],
    "header": DAMAGE["header"],
    "page": lambda path: overwrite(path, root_page(path, "submissions"), bytes(1024)),
    "value": lambda path: change(path, lambda data: data.replace(b"licence", b"license")),
}


def test_a_damaged_head_gives_one_message_whose_way_out_works(covey):
    head = covey.head()
    covey.worker("--resource", "licence=1")
    command = f"{START}; [ {{x}} != 2 ] || {GATE}; echo y={{x}}"
    covey.run("run", covey.sweep(command, count=3), "--detach")
    covey.wait_for_starts(2)
    head.kill()
    database, log = covey.home / "head.db", covey.home / "head.db-wal"
    execute(database, "PRAGMA wal_checkpoint(TRUNCATE)")
    whole = database.read_bytes()
    for damage in HEAD_DAMAGE.values():
        database.write_bytes(whole)
        damage(database)
        log.touch()
        before = database.read_bytes()
        [error] = covey.run("head", "--listen", covey.address, status=1).err.splitlines()
        assert f"{database} is damaged" in error
        assert "move it and head.db-wal away" in error
        assert database.read_bytes() == before

    database.unlink()
    log.unlink()
    covey.head(listen=covey.address)
    resumed = covey.start("resume", "sweep")
    covey.wait_for_starts(3)
    covey.open_gate()
    resumed.wait()
    covey.assert_each_point_has_one_result(3)
    covey.assert_all_is_free(1)
