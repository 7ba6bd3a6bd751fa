"""Commands with many files, large checkpoints and floods of output, each on a private cluster."""

import json
import os
from pathlib import Path

from installation import Installation, expect
from programs import CPUS
from timings import Timing, Timings, time_line

FILES = 20_000
GIGABYTE = 10**9
REPORTS = 1_000_000
LINE = (
    "2031-03-07 12:00:00,123 INFO trainer: epoch 3 of 90, batch 1200 took 41 ms, moving on.......\n"
)


def write_project(folder: Path, files: int) -> None:
    """Files of 2 KB, 50 in a folder."""
    for number in range(files):
        path = folder / f"part{number // 1000}" / f"package{number // 50}" / f"module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(os.urandom(1000).hex())


def write_weights(path: Path, size: int) -> None:
    with path.open("wb") as file:
        for _ in range(100):
            file.write(os.urandom(size // 100))
        file.flush()
        os.fsync(file.fileno())


def time_run(installation: Installation, label: str, right: list[int], **keys: object) -> Timing:
    """An experiment with a trial for each of `right`, which is the "y" that it must report."""
    keys |= {"name": "files", "parameters": {"x": list(range(len(right)))}}
    (installation.project / "files.yaml").write_text(json.dumps(keys))
    timing = time_line(installation, label, f"covey run --cpus={CPUS} files.yaml >&2")
    expect([trial["metrics"].get("y") for trial in installation.trials("files")], right, label)
    return timing


def snapshot(installation: Installation, share: float) -> Timings:
    count = round(FILES * share)
    write_project(installation.project, count)
    command = "echo y=$(find . -name '*.py' | wc -l)"
    label = "one trial, with a snapshot of 20,000 files"
    yield time_run(installation, label, [count], command=command)
    line = "mkdir ../copy; tar -c --zstd . | tar -x --zstd -C ../copy; cd ../copy"
    line += f"; {command}; rm -r ../copy"
    yield time_line(installation, label, line, f"y={count}", "`tar`, there and back, and `rm`")
    yield time_run(installation, "100 trials with it", [1] * 100, command="echo y=1")


def checkpoint(installation: Installation, share: float) -> Timings:
    size, weights = 100 * round(GIGABYTE * share / 100), installation.folder / "weights"
    write_weights(weights, size)
    save = f"ln {weights} weights; echo y=1 covey-checkpoint=weights"
    label = "a command saves a checkpoint of 1 GB"
    # First, since on a virtual machine the memory that a run has just freed is far cheaper to use.
    line = f"cp {weights} ../copy; sync ../copy"
    yield time_line(installation, label, line, by="`cp` and `sync`")
    yield time_run(installation, label, [1], command=save)
    load = 'echo y=$(wc -c < "$COVEY_CHECKPOINT/weights")'
    command = f"if [ $COVEY_ATTEMPT = 1 ]; then {save}; exit 1; fi; {load}"
    label = "the same, and a retry starts from it"
    yield time_run(installation, label, [size], command=command, retries=1)


def output(installation: Installation, share: float) -> Timings:
    lines = round(GIGABYTE * share) // len(LINE)
    flood = f"{{ yes '{LINE.strip()}' || true; }} | head -c {lines * len(LINE)}"
    command = f"{flood}; echo y=1"
    label = "a command prints 1 GB, past its log's limit"
    yield time_run(installation, label, [1], command=command, log_limit=f"{round(64 * share)}MB")
    yield time_line(installation, label, f"{flood} | wc -l", lines, "`wc -l`")
    label = "the same, and all is kept"
    yield time_run(installation, label, [1], command=command, log_limit="2GB")
    yield time_line(installation, label, f"{flood} | cat > ../flood", by="`cat`")
    label = "`covey logs` of that trial"
    yield time_line(installation, label, "covey logs files 1 | wc -l", lines + 1)
    yield time_line(installation, label, "cat ../flood | wc -l", lines, "`cat`")
    label = "the same, with a label on each line"
    yield time_line(installation, label, "covey logs files | wc -l", lines + 1)
    yield time_line(installation, label, "sed 's/^/[1] /' ../flood | wc -l", lines, "`sed`")

    count = round(REPORTS * share)
    label = "a command prints 1,000,000 metrics"
    yield time_run(installation, label, [count], command=f"seq {count} | sed s/^/y=/")
    table = "CREATE TABLE reports (trial, step, name, value, PRIMARY KEY (trial, step, name))"
    line = f"seq {count} | sed 's/.*/1,&,y,&/' | sqlite3 -csv ../metrics.db"
    line += f" '{table} WITHOUT ROWID' '.import /dev/stdin reports' 'SELECT count(*) FROM reports'"
    yield time_line(installation, label, line, count, "`sqlite3`, importing them")
