"""The files that trials find, and those that they leave."""

import os
from pathlib import Path

from harness import GATE, START


def test_each_attempt_has_a_private_copy_and_what_it_writes_is_kept(covey):
    notes = covey.write("notes.txt", "start\n")
    command = "ls; echo {x} >> notes.txt; mkdir out; echo model {x} > out/model; rm sweep.yaml"
    file = covey.sweep(command, count=3)
    covey.run("run", file, "--cpus", 1)

    folder = Path(covey.results()["folder"])
    for trial in (1, 2, 3):
        assert covey.log(trial) == "notes.txt\nsweep.yaml\n"
        assert (folder / f"files/{trial}/notes.txt").read_text() == f"start\n{trial}\n"
        assert (folder / f"files/{trial}/out/model").read_text() == f"model {trial}\n"
    assert set(covey.folder.iterdir()) == {notes, file}
    assert notes.read_text() == "start\n"


def test_written_files_can_be_dropped(covey):
    covey.run("run", covey.sweep("echo {x} > model", keep_files=False))
    assert list(Path(covey.results()["folder"]).rglob("model")) == []


def test_what_is_left_out_is_reachable_on_this_host_through_links(covey):
    covey.write(".gitignore", "data/\nshipped/\n")
    for folder in ("data", ".cache", "shipped"):
        covey.write(f"{folder}/file", f"{folder}\n")
    command = "cat data/file .cache/file shipped/file; find * .cache -type l"
    covey.run("run", covey.sweep(command, include="shipped"))
    assert covey.log().split() == ["data", ".cache", "shipped", "data", ".cache"]


def test_a_changed_byte_reaches_the_next_run_but_not_the_retries_of_this_one(covey):
    covey.head()
    covey.worker(cpus=2)
    code = covey.write("train.sh", "echo version=1")
    file = covey.sweep(f"sh train.sh; {START}; {GATE}; [ $COVEY_ATTEMPT = 2 ]", retries=1)
    old = covey.start("run", file)
    covey.wait_for_starts(1)

    before = code.stat()
    code.write_text("echo version=2")
    os.utime(code, ns=(before.st_atime_ns, before.st_mtime_ns))
    new = covey.start("run", file)
    covey.wait_for_starts(2)
    covey.open_gate()
    old.wait()
    new.wait()
    assert covey.trials("attempts", "sweep/1") == [2]
    assert covey.trials("metrics", "sweep/1") == [{"version": 1}]
    assert covey.trials("metrics", "sweep/2") == [{"version": 2}]


def test_a_folder_that_is_too_large_is_refused_with_its_largest_part(covey):
    os.truncate(covey.write("weights.bin", ""), 1 << 30)
    file = covey.sweep("echo {x}")
    assert "weights.bin" in covey.run("run", file, status=2).err
    covey.run("run", file, "--exclude", "weights.bin")


def test_a_git_ignored_file_that_trials_write_is_private_to_each(covey):
    covey.write(".gitignore", "*.pt\n")
    model = covey.write("model.pt", "precious\n")
    command = f"echo {{x}} > model.pt; {START}; {GATE}; echo y=$(cat model.pt)"
    run = covey.start("run", covey.sweep(command, count=2), "--cpus", 2)
    covey.wait_for_starts(2)
    covey.open_gate()
    run.wait()
    covey.assert_each_point_has_one_result(2)
    assert model.read_text() == "precious\n"
