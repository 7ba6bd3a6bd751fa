"""scripts/layering.py, on a copy of the product with one fault planted in it."""

import re
import shutil
import subprocess
import sys

import pytest

from harness import ROOT

SOURCES = shutil.ignore_patterns("*.py", "*.proto", "__pycache__")


def find_faults(root):
    args = [sys.executable, ROOT / "scripts/layering.py", root]
    check = subprocess.run(args, capture_output=True, text=True, check=False)
    assert check.returncode == bool(check.stderr)
    return check.stderr


def test_the_product_keeps_its_layers():
    assert find_faults(ROOT) == ""


@pytest.mark.parametrize(
    ("file", "line", "fault"),
    [
        ("head/rpc/new.cc", '#include "worker/daemon.h"', "of worker, on which head_rpc does not"),
        ("worker/new.h", '#include "../head/core.h"', "of head_core, on which worker does not"),
        ("head/cluster/new.h", '#include "head/tune/trials.h"', "of head_tune, on which head_cl"),
        ("sdk/python/native/new.cc", '#include "covey/covey.h"', "of covey_sdk, on which covey_py"),
        ("sdk/cpp/client/new.cc", "#include <grpcpp/grpcpp.h>", "of google_grpc, on which sdk_cl"),
        ("worker/link/new.cc", "#include <sqlite3.h>", "of SQLite::SQLite3, on which worker_link"),
        ("cli/view/new.cc", '#include "tests/support/proto.h"', "no part of the product"),
        ("head/new/new.cc", "", "its folder is no covey_library"),
        ("head/tune/new.cc", "#include <unistd.h>", "no I/O, and this includes unistd.h"),
        ("worker/core/new.cc", '#include "common/home.h"', "no I/O, and this gets .* through"),
        ("head/new.cc", "auto now = Clock::now();", "no I/O, and this calls Clock::now"),
        (
            "head/CMakeLists.txt",
            "target_link_libraries(head_cluster PUBLIC head_serve)",
            "head_cluster depends on head_serve, which nothing in head/cluster/ may know",
        ),
        (
            "worker/CMakeLists.txt",
            "covey_library(worker_new new DEPENDS cli_files)",
            "worker_new depends on head_spec, which nothing in worker/ may know",
        ),
    ],
)
def test_a_planted_fault_is_named(tmp_path, file, line, fault):
    for folder in ("cli", "common", "head", "proto", "sdk", "worker"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=SOURCES)
    (tmp_path / file).parent.mkdir(exist_ok=True)
    with (tmp_path / file).open("a") as planted:
        print(line, file=planted)
    assert re.search(fault, find_faults(tmp_path))
