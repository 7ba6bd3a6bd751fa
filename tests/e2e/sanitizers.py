"""Collects what a sanitizer says in any process, even one whose output no test reads."""

import os

from harness import ROOT


class Reports:
    """Processes that start from now on write their reports to `folder`."""

    def __init__(self, folder):
        self._folder = folder
        for name in ("ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"):
            os.environ[name] = f"{os.environ.get(name, '')} log_path={folder}/report"
        os.environ["TSAN_OPTIONS"] += f" suppressions={ROOT}/tests/tsan.supp"

    def assert_none_is_new(self):
        reports = []
        for file in sorted(self._folder.iterdir()):
            reports.append(file.read_text(errors="replace"))
            file.unlink()
        assert not any(reports), "\n".join(reports)
