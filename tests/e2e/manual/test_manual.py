"""Follows each page of the manual from top to bottom, and each link."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from pages import MANUAL, anchors_in, examples_in, links_in

from harness import BINARY, PACKAGE, ROOT
from processes import wait_for

HERE = Path(__file__).parent
OWN_HOST = ["unshare", "--map-root-user", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]

# What takes a file of each language. A C++ example is in the build already.
RUNNERS = {"sh": "source", "python": "python3", "yaml": "covey run"}
SUFFIXES = {"sh": ".sh", "python": ".py", "yaml": ".yaml"}


def name_of(page):
    return str(page.relative_to(ROOT))


def commands_for(example, later):
    """A file that a later example names is only saved, for that one to use."""
    if example.language == "sh" and not example.file_name:
        return example.code
    if example.language == "cpp":
        return shlex.join([str(BINARY.parent / "manual_examples"), example.digest])
    if example.language == "json":
        return f"python3 -m json.tool <<<{shlex.quote(example.code)}"
    name = example.file_name or "example" + SUFFIXES.get(example.language, "")
    save = f"printf %s {shlex.quote(example.code)} | install -D /dev/stdin {name}"
    mention = re.compile(rf"{re.escape(name)}|\b{Path(name).stem}:\w")
    if example.file_name and any(mention.search(each.given + each.code) for each in later):
        return save
    assert example.language in RUNNERS, f"{example.place}: nothing runs it; say why, in a note"
    return f"{save}\n{RUNNERS[example.language]} {name}"


def set_the_scene(covey, is_checkout):
    """Returns the environment. With a checkout, it is for the reader to find what it has built."""
    shutil.copytree(HERE / "props", covey.folder, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples", covey.folder / "examples")
    programs = (covey.folder / "bin").rename(covey.shared / "bin")
    (programs / "python3").symlink_to(sys.executable)
    if grpcurl := shutil.which("grpcurl"):
        (programs / "grpcurl").symlink_to(grpcurl)
    env = {"PATH": f"{programs}:/usr/bin:/usr/sbin", "COVEY_HOME": "", "TMPDIR": covey.shared}
    if is_checkout:
        (covey.folder / "build").mkdir()
        (covey.folder / "build/bin").symlink_to(BINARY.parent)
        (covey.folder / "build/python").symlink_to(PACKAGE)
        return env
    (programs / "covey").symlink_to(BINARY)
    return env | {"PYTHONPATH": PACKAGE}


def follow(covey, page):
    if subprocess.run([*OWN_HOST, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("it needs to make a user namespace")
    examples = examples_in(page)
    can_skip = not shutil.which("grpcurl") and not os.environ.get("COVEY_REQUIRE_GRPCURL")
    if can_skip and any("grpcurl" in example.code for example in examples):
        pytest.skip("grpcurl is not on PATH")
    steps = {covey.shared / example.place: example for example in examples}
    for done, (step, example) in enumerate(steps.items(), 1):
        step.write_text(f"{example.given}\n{commands_for(example, examples[done:])}\n")

    env = set_the_scene(covey, is_checkout=page == ROOT / "README.md")
    # Beside this test's folder is the one for the sanitizers' reports.
    writable = covey.shared.parents[1]
    reader = covey.spawn(*OWN_HOST, "bash", HERE / "reader.sh", writable, *steps, env=env)
    for step, example in steps.items():
        check_step(reader, step, example)
    reader.wait()


def check_step(reader, step, example):
    done, output = Path(f"{step}.done"), Path(f"{step}.out")
    try:
        wait_for(lambda: done.exists() or not reader.running, example.place)
        assert done.exists(), f"{example.place} fails"
        for text in example.prints:
            assert text in output.read_text(), f"{example.place} does not print {text}"
    except AssertionError as error:
        for file in (step, *step.parent.glob("*.terminal"), output):
            error.add_note(f"--- {file.name}\n{file.read_text() if file.exists() else ''}")
        raise


def broken_links(page):
    broken = []
    for link in links_in(page):
        target = urlsplit(link)
        if target.scheme:
            continue
        file = page.parent / unquote(target.path) if target.path else page
        if not file.exists() or target.fragment and target.fragment not in anchors_in(file):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", filter(examples_in, MANUAL), ids=name_of)
def test_its_examples_work(covey, page):
    follow(covey, page)


@pytest.mark.parametrize("page", sorted({*MANUAL, *ROOT.glob("*.md")}), ids=name_of)
def test_its_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / urlsplit(link).path for link in links_in(MANUAL[0])}
    assert [name_of(page) for page in MANUAL[1:] if page not in linked] == []


def test_the_page_of_commands_has_every_command(covey):
    commands = re.findall(r"^  ([a-z][a-z -]*?)  ", covey.run("--help").out, re.MULTILINE)
    assert "serve status" in commands
    page = (ROOT / "docs/command-line.md").read_text()
    assert [command for command in commands if f"| `covey {command}" not in page] == []


# The checks themselves.


@pytest.mark.parametrize(
    ("language", "code", "complaint"),
    [
        ("sh", "covey no-such-command | cat\ntrue", "page.md:5 fails"),
        ("sh", "covey head --listen nonsense:x\ntrue", "page.md:5 fails"),
        ("python", "print(1 + 1)  # prints 3", "page.md:5 does not print 3"),
        ("yaml", "# unused.yaml\ncomand: echo", "page.md:5 fails"),
        ("ruby", "puts 1", "page.md:5: nothing runs it"),
    ],
)
def test_a_wrong_example_is_named(covey, language, code, complaint):
    page = covey.write("page.md", "<!-- not run: it fails -->\n```sh\nfalse\n```\n")
    page.write_text(f"{page.read_text()}```{language}\n{code}\n```\n")
    with pytest.raises(AssertionError, match=complaint):
        follow(covey, page)


def test_a_wrong_link_is_named(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`, c\n[1](#a-b-c) [2](page.md#a-b) ![3](gone.png) `[4](code)`")
    assert broken_links(page) == ["page.md#a-b", "gone.png"]
