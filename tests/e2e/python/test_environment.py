"""What a task's process takes from its driver: imports, files and variables."""

import importlib
import os
import random
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import Counter, in_actor, in_task
from standing import run_driver, start_driver

import covey


def variables(**values):
    return {"runtime_env": {"env_vars": values}}


def test_tasks_import_from_sys_path_as_it_stands_at_submission(cluster, tmp_path, monkeypatch):
    def version():
        return importlib.import_module("edition").NUMBER

    with pytest.raises(ModuleNotFoundError):
        in_task(version)
    for number in (1, 2):
        (tmp_path / str(number)).mkdir()
        (tmp_path / str(number) / "edition.py").write_text(f"NUMBER = {number}")
        monkeypatch.syspath_prepend(tmp_path / str(number))
        assert in_task(version) == in_task(in_task, version) == number
        assert in_actor(Counter.remote(), version) == number


def test_tasks_start_in_the_directory_that_the_driver_is_in(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert in_task(Path.cwd) == tmp_path


def test_env_vars_reach_children_and_no_other_task(cluster):
    def read():
        return os.getenv("COLOUR"), os.getenv("SHAPE")

    awkward = "a 'b' \"c\" $HOME\né=1"
    assert in_task(read, **variables(COLOUR=awkward)) == (awkward, None)
    assert in_task(read) == (None, None)
    parent = Counter.options(**variables(COLOUR="red", SHAPE="round")).remote()
    assert in_actor(parent, lambda: in_task(read, **variables(SHAPE="flat"))) == ("red", "flat")


def test_thread_pools_follow_the_cpus_unless_the_user_has_chosen(cluster):
    read = os.getenv, "OMP_NUM_THREADS"
    assert [in_task(*read, num_cpus=cpus) for cpus in (0.5, 1, 4)] == ["1", "1", "4"]
    assert in_task(*read, num_cpus=4, **variables(OMP_NUM_THREADS="3")) == "3"


def test_no_two_processes_draw_the_same_random_numbers(cluster):
    def draw():
        return random.random(), np.random.random()

    draws = covey.get([Counter.remote().run.remote(draw) for _ in range(5)])
    assert len({number for pair in draws for number in pair}) == 10


def test_an_environment_in_which_python_cannot_start_is_a_typed_error(cluster):
    broken = variables(PYTHONHOME="/no/such/folder")
    with pytest.raises(covey.exceptions.RuntimeEnvSetupError, match="PYTHONHOME"):
        in_task(int, **broken)
    with pytest.raises(covey.exceptions.RayError, match="PYTHONHOME"):
        covey.get(Counter.options(**broken).remote().add.remote())
    assert in_task(int) == 0


def test_a_module_that_fails_to_import_in_a_task_is_named(cluster, tmp_path, monkeypatch):
    (tmp_path / "fleeting.py").write_text("def answer(): return 42")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    fleeting = importlib.import_module("fleeting")
    answer = covey.remote(lambda: fleeting.answer())
    (tmp_path / "fleeting.py").unlink()
    with pytest.raises(ModuleNotFoundError, match="fleeting"):
        covey.get(answer.remote())


def test_modules_beside_the_script_and_variables_of_the_driver_reach_tasks(sandbox):
    sandbox.write("app/tools.py", "def double(x): return 2 * x")
    source = """
        import os
        import covey, tools
        from helpers import in_task

        os.environ["EARLY"] = "inherited"
        covey.init(runtime_env={"env_vars": {"JOB": "wide"}})
        print(in_task(tools.double, 4))
        print(*in_task(lambda: (os.getenv("EARLY"), os.getenv("JOB"))))
    """
    assert run_driver(sandbox, source, name="app/main.py").out == "8\ninherited wide\n"


def test_the_modules_of_a_driver_reach_a_node_that_cannot_see_them(standing):
    sandbox = standing.sandbox
    sandbox.write("app/shapes/__init__.py", "")
    sandbox.write(
        "app/shapes/square.py", "def area(side):\n    import late\n    return late.power(side)"
    )
    sandbox.write("lib/late.py", "def power(x): return x * x")
    source = """
        import sys
        import covey
        from helpers import at, in_task, run
        from shapes import square

        sys.path.append("lib")
        ref = run.options(**at("far")).remote(in_task, square.area, 7)
        print("submitted", file=sys.stderr)
        print(covey.get(ref))
    """
    driver = start_driver(sandbox, source, name="app/main.py")
    driver.wait_to_say("submitted")
    for folder in ("app", "lib"):
        shutil.rmtree(sandbox.folder / folder)
    standing.add("far")
    assert driver.wait().out == "49\n"


def test_working_dir_is_a_snapshot_to_start_in_and_to_import_from(standing, tmp_path):
    standing.add("far")
    folder = tmp_path / "work"
    (folder / "data").mkdir(parents=True)
    for name, text in {"data/n.txt": "1", "plugin.py": "N = 2", "big.bin": "left out"}.items():
        (folder / name).write_text(text)
    covey.shutdown()
    covey.init(runtime_env={"working_dir": str(folder), "excludes": ["*.bin"]})
    shutil.rmtree(folder)

    def look():
        number = importlib.import_module("plugin").N
        return Path("data/n.txt").read_text(), number, Path("big.bin").exists()

    assert in_task(look) == in_actor(Counter.remote(), in_task, look) == ("1", 2, False)


def test_an_edit_that_keeps_size_and_time_reaches_the_next_job_only(standing):
    standing.add("far")
    note = standing.sandbox.write("work/note", "old")
    times = note.stat().st_atime_ns, note.stat().st_mtime_ns
    here = {"runtime_env": {"working_dir": str(note.parent)}}
    assert in_task(Path("note").read_text, **here) == "old"
    note.write_text("new")
    os.utime(note, ns=times)
    source = """
        import pathlib
        from helpers import in_task

        print(in_task(pathlib.Path("note").read_text, runtime_env={"working_dir": "work"}))
    """
    assert run_driver(standing.sandbox, source).out == "new\n"
    assert in_actor(Counter.options(**here).remote(), Path("note").read_text) == "old"
