"""Runs a Ray program, unchanged, on Covey.

usage: python -m covey SCRIPT [ARGUMENT...]
       python -m covey -m MODULE [ARGUMENT...]
"""

from __future__ import annotations

import runpy
import sys
import types
from pathlib import Path

from covey import _alias, _errors


def _run_script(script: str) -> None:
    path = Path(script).absolute()
    try:
        source = path.read_bytes()
    except OSError as error:
        print(f"covey: cannot read {script}: {error.strerror}", file=sys.stderr)
        sys.exit(2)
    if not sys.flags.safe_path:
        sys.path[0] = str(path.resolve().parent)
    # Unlike runpy's, this module stays __main__ for threads and exit handlers that outlast it.
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = str(path)
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))


def main() -> None:
    del sys.argv[0]
    if sys.argv[:1] in (["-h"], ["--help"]):
        print(__doc__, end="")
        return
    is_module = sys.argv[:1] == ["-m"]
    del sys.argv[:is_module]
    if not sys.argv:
        print(__doc__, end="", file=sys.stderr)
        sys.exit(2)
    _alias.install()
    try:
        if is_module:
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            _run_script(sys.argv[0])
    except Exception as error:
        error.__traceback__ = _errors.users_frames(error.__traceback__)
        sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(1)


if __name__ == "__main__":
    main()
