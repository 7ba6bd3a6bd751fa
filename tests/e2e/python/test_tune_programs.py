"""Whole programs that tune, and what they print: the examples, the manual's, and a Ray script."""

import ast
import contextlib
import os
import re
import sys
import termios

from standing import IMPORT_PATH, run_driver, start_python

from harness import ROOT
from processes import wait_for

SCREENFUL = 24


def example(sandbox, name):
    program = start_python(sandbox, ROOT / "examples/tune" / name).wait()
    assert "Traceback" not in program.err
    return program.out


def test_asha_finds_a_good_network_in_a_part_of_the_epochs(sandbox):
    out = example(sandbox, "asha_digits.py")
    assert float(re.search(r"accuracy (\S+) with", out)[1]) > 0.95
    assert int(re.search(r"trained for (\d+) of 810 epochs", out)[1]) < 650


def test_a_population_learns_what_none_of_its_first_rates_could(sandbox):
    out = example(sandbox, "pbt_regression.py")
    # At the highest of the first rates, the error would stay above 2.5.
    assert float(re.fullmatch(r"error (\S+) with a rate of \S+\n", out)[1]) < 0.5


def test_trials_with_nested_actors_leave_all_cpus_free(sandbox):
    assert example(sandbox, "nested_actors.py") == "stock 75 earns most\n6 of 6 CPUs are free\n"


def test_the_example_in_the_manual_finds_the_minimum_and_prints_a_screenful(sandbox):
    source = re.search("```python\n(.*?)```", (ROOT / "docs/tune.md").read_text(), re.DOTALL)[1]
    program = run_driver(sandbox, source)
    assert abs(ast.literal_eval(program.out)["x"] - 1) < 0.3
    assert "30/30" in program.err and "best trial" in program.err
    assert len(program.err.splitlines()) <= SCREENFUL
    assert "\x1b" not in program.err


def test_each_different_traceback_is_shown_once_and_without_coveys_frames(sandbox):
    source = """
        from covey import tune

        def train(config):
            if config["x"] % 10 == 3:
                raise KeyError("one cause")
            if config["x"] == 5:
                print("about to divide")
                return 1 / 0
            return {"score": config["x"]}

        goal = tune.TuneConfig(metric="score", mode="max", reuse_actors=True)
        tune.Tuner(train, param_space={"x": tune.grid_search(range(200))}, tune_config=goal).fit()
    """
    program = run_driver(sandbox, source)
    assert program.err.count("Traceback") == 2
    assert program.err.count('raise KeyError("one cause")') == program.err.count("1 / 0") == 1
    assert set(re.findall(r'File ".*/(.*?)"', program.err)) == {"main.py"}
    assert "21 failed" in program.err and "x=199" in program.err
    assert len(program.err.splitlines()) <= 2 * SCREENFUL
    assert re.fullmatch(r"\(train_\w+_00005 pid=\d+\) about to divide\n", program.out)


def test_a_ray_tune_program_runs_unchanged_and_can_be_silent(sandbox):
    source = """
        import os, tempfile
        import ray
        from ray import train, tune
        from ray.tune import CLIReporter
        from ray.tune.schedulers import ASHAScheduler
        from ray.tune.search import ConcurrencyLimiter
        from ray.tune.search.optuna import OptunaSearch

        def objective(config, offset):
            from ray.tune import Checkpoint

            for epoch in range(10):
                with tempfile.TemporaryDirectory() as folder:
                    with open(os.path.join(folder, "width"), "w") as file:
                        file.write(str(config["width"]))
                    loss = abs(config["width"] - offset) + 1 / (epoch + 1)
                    tune.report({"loss": loss}, checkpoint=Checkpoint.from_directory(folder))

        if __name__ == "__main__":
            ray.init(num_cpus=2)
            results = tune.Tuner(
                tune.with_resources(tune.with_parameters(objective, offset=3), {"cpu": 1}),
                param_space={"width": tune.randint(2, 5), "unused": tune.uniform(0, 1)},
                tune_config=tune.TuneConfig(
                    metric="loss",
                    mode="min",
                    search_alg=ConcurrencyLimiter(OptunaSearch(seed=0), max_concurrent=2),
                    scheduler=ASHAScheduler(max_t=4),
                    num_samples=12,
                ),
                run_config=train.RunConfig(
                    storage_path=os.path.abspath("out"), verbose=0, progress_reporter=CLIReporter()
                ),
            ).fit()
            best = results.get_best_result()
            with best.checkpoint.as_directory() as folder:
                width = open(os.path.join(folder, "width")).read()
            print(width, best.metrics["loss"], len(results))
            ray.shutdown()
    """
    program = start_python(sandbox, "-m", "covey", sandbox.write("old.py", source)).wait()
    assert (program.out, program.err) == ("3 0.25 12\n", "")


def test_on_a_terminal_one_view_is_redrawn(sandbox, gate):
    source = """
        import sys
        from helpers import Gate
        from tuners import fit, grid

        gate = Gate(sys.argv[1])
        train = lambda config: gate.wait() if config["x"] > 1 else {"y": 1}
        fit(train, grid(x=range(1, 100)), metric="y", mode="max")
    """
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (SCREENFUL, 100))
    os.set_blocking(screen, False)
    shown = bytearray()

    def shows(pattern):
        with contextlib.suppress(BlockingIOError):
            shown.extend(os.read(screen, 1 << 16))
        return re.search(pattern, shown.decode(errors="replace"))

    args = sys.executable, sandbox.write("main.py", source), gate.stem
    env = {"PYTHONPATH": IMPORT_PATH, "TERM": "xterm"}
    driver = sandbox.spawn(*args, env=env, terminal=terminal)
    for pattern in r"1/99 trials", r"trial 2 .* x=2", "best: y=1 in trial 1", r"\x1b\[\d+A":
        wait_for(lambda pattern=pattern: shows(pattern), pattern)
    os.write(screen, b"\x03")
    wait_for(lambda: shows("restore it with: Tuner.restore"), "the way to restore")
    driver.wait()
    os.close(terminal)
    os.close(screen)


def test_in_a_notebook_one_display_is_updated_in_place(sandbox):
    sandbox.write("IPython/__init__.py", "class get_ipython: kernel = None")
    sandbox.write(
        "IPython/display.py",
        """
        made = []

        class display:
            def __init__(self, data, **options):
                self.texts = [data["text/plain"]]
                made.append(self)

            def update(self, data, **options):
                self.texts.append(data["text/plain"])
        """,
    )
    source = """
        import IPython.display
        from covey import tune

        class Patient(tune.Stopper):
            def __call__(self, trial_id, result):
                return any(len(cell.texts) > 1 for cell in IPython.display.made)

        def train(config):
            while True:
                tune.report({"score": 1})

        tune.run(train, num_samples=3, stop=Patient(), metric="score", mode="max")
        [cell] = IPython.display.made
        print(*cell.texts)
    """
    program = run_driver(sandbox, source)
    assert "running" in program.out
    assert "3/3" in program.out + program.err
    assert "\x1b" not in program.out + program.err
