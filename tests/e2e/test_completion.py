"""Shell completion, in the shells themselves."""

import os
import pty
import re
import select

import pytest

from processes import wait_for

# A shell with none of the user's settings, and the line that loads the script.
SHELLS = {
    "bash": (["bash", "--norc"], "source <(covey completion bash)"),
    "fish": (["fish", "--no-config"], "covey completion fish | source"),
    "zsh": (["zsh", "-f"], "autoload compinit; compinit -uD; source <(covey completion zsh)"),
}


def choices(covey, *words):
    return [line.split("\t")[0] for line in covey.run("--complete", *words).out.splitlines()]


def test_it_offers_commands_options_and_their_values(covey):
    listed = re.findall(r"^  ([a-z][a-z-]*)[a-z ]*?  ", covey.run("--help").out, re.MULTILINE)
    assert choices(covey, "") == sorted(set(listed) - {"covey"})
    assert choices(covey, "help", "resu") == ["results", "resume"]
    assert choices(covey, "serve", "") == ["delete", "run", "status"]
    assert choices(covey, "run", "--max") == choices(covey, "run", "x.yaml", "--max") != []
    assert choices(covey, "results", "--format", "") == ["csv", "json", "table"]


def test_it_offers_experiments_only_where_one_belongs(covey):
    covey.run("run", covey.sweep("true", name="svm"))
    (covey.home / "experiments/$(date)").mkdir()
    assert choices(covey, "logs", "") == choices(covey, "logs", "--head", "h", "") == ["svm"]
    for words in (["logs", "svm"], ["logs", "--head"], ["run", "--"], ["nonsense"]):
        assert choices(covey, *words, "") == []
    assert choices(covey, "run", "--nonsense=") == []


def test_an_unknown_shell_is_refused(covey):
    assert "bash, fish or zsh" in covey.run("completion", "csh", status=2).err


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_a_command_a_name_an_option_and_a_file(covey, shell):
    covey.run("run", covey.sweep("echo y={x}", name="svm"))
    program, load = SHELLS[shell]
    keyboard, terminal = pty.openpty()
    # The first line puts all the shell's output on the terminal.
    covey.spawn(
        "sh", "-c", 'exec "$@" >&2', "-", *program, terminal=terminal, env={"TERM": "xterm"}
    )

    def enter(line, file):
        """Returns what the line printed."""
        os.write(keyboard, f"{line} >{file}; echo >{file}.done\r".encode())

        def is_done():
            while select.select([keyboard], [], [], 0)[0]:
                os.read(keyboard, 1 << 16)
            return (covey.folder / f"{file}.done").exists()

        wait_for(is_done, f"{shell} to run {line!r}")
        return (covey.folder / file).read_text()

    try:
        enter(f"{load}; true", "1")
        assert enter("covey resul\ts\t--form\tc\t", "2").startswith("id,state,x,y,")
        enter("covey run --name again svm.y\t", "3")
        covey.assert_each_point_has_one_result(1, name="again")
    finally:
        os.close(keyboard)
        os.close(terminal)
