"""Mistakes get one clear message. Harmless oddities just work."""

import socket

import pytest

GOOD = "command: echo {x}\nparameters:\n  x: [1, 2]\n"


def only_line(process):
    assert process.out == ""
    [line] = process.err.splitlines()
    return line


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        pytest.param(GOOD + "paralel: 4", 4, 'did you mean "parallel"?', id="unknown key"),
        pytest.param(GOOD + "retries: few", 4, "must be a whole number", id="wrong type"),
        pytest.param(GOOD.replace("[1, 2]", "[]"), 3, "list", id="empty"),
        pytest.param(GOOD.replace("[1, 2]", "{min: 5, max: 1}"), 3, "swap", id="reversed"),
        pytest.param(
            GOOD.replace("[1, 2]", "{min: 1, max: 5, step: 0}"), 3, "above 0", id="step 0"
        ),
        pytest.param(
            "command: echo {rat}\nparameters: {rate: [1]}", 1, 'mean "rate"', id="undeclared"
        ),
    ],
)
def test_a_bad_file_gets_its_line_and_a_suggestion_and_starts_nothing(covey, text, line, advice):
    covey.write("sweep.yaml", text)
    message = only_line(covey.run("run", "sweep.yaml", status=2))
    assert message.startswith(f"sweep.yaml:{line}: ")
    assert advice in message
    assert not (covey.home / "experiments").exists()


def test_a_file_from_windows_with_casual_numbers_and_capitals_just_works(covey):
    text = "\ufeffcommand: |\n  echo y={x}\nparameters:\n  x: [1e-3, .5]\nsearch: Grid\n"
    (covey.folder / "sweep.yaml").write_text(text, encoding="utf-8", newline="\r\n")
    covey.run("run", "sweep.yaml")
    assert covey.trials("parameters") == [{"x": 0.001}, {"x": 0.5}]
    assert covey.run("logs", "sweep").out == "[1] y=1e-3\n[2] y=.5\n"


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        ("reslts", 'did you mean "results"?'),
        ("run --paralel 2", 'did you mean "--parallel"?'),
        ("run absent.yaml", "absent.yaml"),
        ("run -p x=1,2 --detach -- echo {x}", "needs a standing head"),
        ("results absent", "absent"),
    ],
)
def test_bad_usage(covey, args, advice):
    assert advice in only_line(covey.run(*args.split(), status=2))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        pytest.param(
            ["no-such-trainer", "{x}"], 'there is no program "no-such-trainer"', id="list"
        ),
        pytest.param("no-such-trainer {x}", "no-such-trainer: not found", id="shell line"),
    ],
)
def test_a_missing_program_is_reported_once_for_all_trials(covey, command, message):
    run = covey.run("run", covey.sweep(command, count=5), status=1)
    assert run.err.count("parameters: ") == 1
    assert message in run.err


def test_a_missing_metric_lists_the_names_that_were_seen(covey):
    file = covey.sweep("echo acuracy={x} loss=1", count=5, objective={"maximize": "accuracy"})
    run = covey.run("run", file, status=1)
    assert run.err.count('without reporting "accuracy": it reported acuracy and loss') == 1


def test_an_unreachable_head(covey):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        run = covey.run("run", covey.sweep("echo {x}"), "--head", address, status=1)
    assert f"cannot reach the head at {address}" in only_line(run)


def test_a_wrong_token(covey):
    covey.head()
    wrong = {"COVEY_TOKEN": "wrong"}
    run = covey.run("run", covey.sweep("echo {x}"), env=wrong, status=1)
    assert "refused the token; set COVEY_TOKEN" in only_line(run)
    worker = covey.run("worker", "--head", covey.address, env=wrong, status=1)
    assert "the token is wrong; set COVEY_TOKEN" in only_line(worker)
    assert covey.status()["nodes"] == []
    assert covey.run("list").out == ""


def test_a_port_in_use(covey):
    covey.head()
    other = ["--listen", covey.address, "--state-dir", covey.shared / "other"]
    message = only_line(covey.run("head", *other, status=1))
    assert covey.address in message
    assert "in use" in message


def test_a_second_head_on_one_state_directory(covey):
    covey.head()
    second = covey.run("head", "--listen", "127.0.0.1:0", status=1)
    assert f"another head is using {covey.home}" in only_line(second)
    assert covey.address in covey.run("status").out
