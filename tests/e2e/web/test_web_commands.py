"""`covey dashboard` and `covey report`, short of a browser."""

import csv
import io
import json
import re
import shutil
import socket
import stat

import pytest

from harness import GATE, START
from processes import wait_for
from visitors import Visitor, link_of, sign_in, use_ticket


def report_in(html):
    return json.loads(re.search(r'id="covey-report">(.*?)</script>', html)[1])


def test_with_no_head_the_dashboard_outlasts_the_run_that_it_follows(covey):
    dashboard = covey.start("dashboard")
    visitor = sign_in(link_of(dashboard))
    assert visitor.get("/api/experiments").json == {"experiments": []}

    run = covey.start("run", covey.sweep(f"{START}; {GATE}; echo y={{x}}"))
    covey.wait_for_starts(1)
    assert [o["name"] for o in visitor.get("/api/cluster").json["owners"]] == ["sweep/1"]
    wait_for(lambda: visitor.get("/api/trials?name=sweep").json["state"] == [2], "a running trial")
    assert visitor.post("/api/stop", name="sweep").status == 200
    wait_for(lambda: not run.running, "the run to end")
    assert visitor.get("/api/experiment?name=sweep").json["status"]["state"] == "STOPPED"

    status, hint = visitor.post("/api/resume", name="sweep").refusal
    assert status == 409
    covey.open_gate()
    covey.spawn("sh", "-c", hint.rpartition(": ")[2]).wait()
    assert visitor.get("/api/trials?name=sweep").json["metrics"] == [{"name": "y", "values": [1]}]
    dashboard.ctrl_c()
    dashboard.wait()


def test_the_browser_gets_a_link_of_its_own_in_a_private_file(covey):
    opener = covey.write("bin/xdg-open", '#!/bin/sh\necho "$@" > "$SHARED/opened"')
    opener.chmod(0o755)
    covey.head()
    desktop = {"DISPLAY": ":0", "PATH": f"{opener.parent}:{covey.folder.parent}/bin:/usr/bin"}
    covey.run("dashboard", "--no-open", env=desktop)
    file = covey.home / "open-dashboard.html"
    assert not file.exists()

    printed = link_of(covey.run("dashboard", env=desktop))
    opened = covey.shared / "opened"
    wait_for(lambda: opened.exists() and opened.read_text() == f"{file}\n", "the browser")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert use_ticket(re.search('url=([^"]+)', file.read_text())[1]).status == 200
    assert use_ticket(printed).status == 200
    assert f"ssh -N -L {covey.address.split(':')[1]}:{covey.address} " in covey.run("dashboard").err


@pytest.mark.parametrize("has_head", [False, True])
def test_a_port_in_use_and_an_unknown_name(covey, has_head):
    if has_head:
        covey.head()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = covey.run("dashboard", "--port", port, status=1)
    assert refused.out == ""
    assert refused.err == (
        f"covey: cannot serve HTTP on 127.0.0.1:{port}: "
        "the port is in use; stop what uses it, or choose another port\n"
    )
    assert "a port from 0 to 65535" in covey.run("dashboard", "--port", 65536, status=2).err
    for command in ("dashboard", "report"):
        assert (
            covey.run(command, "nothing", status=2).err
            == covey.run("results", "nothing", status=2).err
        )


def test_a_report_needs_no_head_and_no_home(covey):
    command = "echo y=0; echo point {x}; [ {x} != 2 ] || exit 7; echo y={x}"
    covey.run("run", covey.sweep(command, count=3, objective={"maximize": "y"}))
    assert "wrote the report of sweep/1 to sweep.html" in covey.run("report", "sweep").err
    report = report_in((covey.folder / "sweep.html").read_text())
    assert report["leftOut"] == []
    assert [(c["trial"], c["value"]) for c in report["curves"]] == [
        (3, [0, 3]),
        (1, [0, 1]),
        (2, [0]),
    ]
    assert report["trials"][2]["log"]["text"] == "y=0\npoint 2\n"
    assert "7" in report["trials"][2]["details"]["error"]["message"]

    moved = covey.shared / "a copy & more"
    shutil.copytree(report["details"]["status"]["folder"], moved)
    shutil.rmtree(covey.home)
    assert report_in(covey.run("report", moved, "-o", "-").out)["curves"] == report["curves"]
    refused = covey.run("report", moved, "-o", "missing/report.html", status=2)
    assert re.fullmatch(r"covey: cannot write the report: .*missing/report.html.*\n", refused.err)


def test_a_report_of_many_trials_says_what_it_left_out(covey):
    covey.run("run", covey.sweep("echo y={x}", count=1005, objective={"maximize": "y"}))
    report = report_in(covey.run("report", "sweep", "-o", "-").out)
    assert [id for table in report["tables"] for id in table["id"]] == list(range(1, 1006))
    assert [curve["trial"] for curve in report["curves"]] == list(range(1005, 5, -1))
    assert [" of 1000 of 1005 trials" in note for note in report["leftOut"]] == [True, True]


def test_a_spreadsheet_takes_users_text_for_text(covey):
    covey.head()
    covey.worker()
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1"]
    others = ['a,"b"', "two\nlines", "é 日本"]
    points = [{"text": text, "n": -1.5} for text in formulas + others]
    covey.run("run", covey.sweep(""": {text}; echo '{"=y": -2}'""", points=points))

    answer = Visitor(covey.address, covey.token).get("/api/csv?name=sweep")
    assert answer.text == covey.run("results", "sweep", "--format", "csv").out
    rows = list(csv.DictReader(io.StringIO(answer.text)))
    assert [row["text"] for row in rows] == [f"'{text}" for text in formulas] + others
    assert {(row["n"], row["'=y"]) for row in rows} == {("-1.5", "-2")}
