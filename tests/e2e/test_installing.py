"""What `cmake --install` makes of this build. scripts/try-packages tries the .deb and the wheel."""

import subprocess
import sys

import pytest

from harness import BINARY, ROOT, SANITIZED

pytestmark = pytest.mark.skipif(SANITIZED, reason="a build with a sanitizer installs nothing")

# Nothing may be found through the build folder.
NOT_THE_BUILD = {"COVEY_BINARY": "", "PATH": "/usr/bin"}


def succeed(*args):
    """With no deadline, since a compiler may take long on a busy machine."""
    done = subprocess.run(args, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It has been moved since."""
    folder = tmp_path_factory.mktemp("installed")
    succeed("cmake", "--install", BINARY.parents[1], "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_an_outside_cmake_project_runs_an_actor(covey, prefix):
    project = covey.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.25)
        project(Outside CXX)
        find_package(Covey REQUIRED)
        add_executable(outside main.cc)
        target_link_libraries(outside PRIVATE Covey::covey)
        """,
    ).parent
    covey.write(
        "main.cc",
        """
        #include <iostream>

        #include <covey/covey.h>
        #include <covey/serve.h>
        #include <covey/tune.h>

        struct Counter {
          int Add(int n) { return total += n; }
          int total = 40;
        };

        int main(int argc, char** argv) {
          if (!covey::Init(argc, argv).ok()) return 1;
          std::cout << covey::Get(covey::Spawn<Counter>().Call<&Counter::Add>(2)).value();
        }
        """,
    )
    build = covey.shared / "build"
    succeed("cmake", "-S", project, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    succeed("cmake", "--build", build)
    assert covey.spawn(build / "outside", env=NOT_THE_BUILD).wait().out == "42"


def test_the_python_package_finds_the_program_that_came_with_it(covey, prefix):
    (package,) = prefix.glob("lib/python3*/*-packages/covey")
    code = "import covey; print(covey.get(covey.remote(lambda: covey.__file__).remote()))"
    env = NOT_THE_BUILD | {"PYTHONPATH": package.parent}
    assert covey.spawn(sys.executable, "-c", code, env=env).wait().out == f"{package}/__init__.py\n"


def test_systemd_accepts_the_units(tmp_path):
    units = sorted((ROOT / "packaging/systemd").glob("*.service"))
    assert [unit.stem for unit in units] == ["covey-head", "covey-worker"]
    for unit in units:
        (tmp_path / unit.name).write_text(unit.read_text().replace("/usr/bin/covey", str(BINARY)))
    succeed("systemd-analyze", "verify", *(tmp_path / unit.name for unit in units))
