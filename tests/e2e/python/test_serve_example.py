"""The example of serving, as a script and from the command line."""

import json
import re
import shutil
import sys

from serving import Server, free_port
from standing import IMPORT_PATH, start_python

from harness import ROOT
from processes import wait_for

EXAMPLE = ROOT / "examples/serve/digits.py"

ONE = [0, 0, 0, 14, 16, 2, 0, 0] * 8


def test_as_a_script_it_reads_nearly_all_digits(sandbox):
    program = start_python(sandbox, EXAMPLE).wait()
    assert int(re.fullmatch(r"read (\d+) of 450 digits correctly\n", program.out)[1]) > 440
    assert "Traceback" not in program.err


def test_from_the_command_line_it_serves_until_it_is_interrupted(sandbox):
    def read(pixels):
        headers = {"Content-Type": "application/json"}
        return server.request("/read", json.dumps({"pixels": pixels}), headers=headers)

    def is_up():
        assert command.running
        try:
            return server.request("/docs").status == 200
        except ConnectionError:
            return False

    shutil.copy(EXAMPLE, sandbox.folder)
    server = Server(free_port())
    env = {"PYTHONPATH": IMPORT_PATH}
    options = ("--port", server.port, "--python", sys.executable)
    command = sandbox.start("serve", "run", "digits:app", *options, env=env)
    wait_for(is_up, "it to serve")
    assert read(ONE).json() == {"digit": 1}
    assert [read(pixels).status for pixels in ([0], ["ink"] * 64, [99] * 64)] == [422] * 3
    command.ctrl_c()
    command.wait()
