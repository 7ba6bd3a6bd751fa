"""Who may use the head's HTTP, and what it says to bad requests."""

import socket
import ssl
from contextlib import ExitStack

import pytest

from harness import GATE, START
from networks import NEEDS, can_make_hosts, two_hosts
from processes import wait_for
from visitors import Visitor, link_of, sign_in, use_ticket

READS = [
    "/metrics",
    "/api/cluster",
    "/api/serve",
    "/api/experiments",
    *(
        f"/api/{route}?name=sweep&trial=1&trials=1"
        for route in ("experiment", "why", "trials", "trial", "curves", "log", "csv", "report")
    ),
]


def test_all_but_the_page_needs_the_token(covey):
    covey.head()
    covey.worker()
    covey.run("run", covey.sweep(f"{START}; {GATE}"), "--detach")
    covey.wait_for_starts(1)
    unused_ticket = Visitor(covey.address, covey.token).post("/api/ticket").json["ticket"]

    for bearer in (None, "mistaken", covey.token[:-1], unused_ticket):
        stranger = Visitor(covey.address, bearer)
        assert {stranger.get(path).status for path in READS} == {401}
        for path in ("/api/stop", "/api/resume", "/api/ticket"):
            assert stranger.post(path, name="sweep").status == 401
    assert covey.results()["state"] == "running"
    assert Visitor(covey.address).get(f"/metrics?token={covey.token}").refusal == (
        401,
        'there is no token: send the header "Authorization: Bearer TOKEN"',
    )

    pages = [Visitor(covey.address).get(path) for path in ("/", "/app.js", "/app.css")]
    for answer in [*pages, *map(Visitor(covey.address, covey.token).get, READS)]:
        assert answer.status == 200, answer.text
        assert answer.headers["content-security-policy"].startswith("default-src 'none'")
        assert answer.headers["x-content-type-options"] == "nosniff"
        assert answer.headers["set-cookie"] is answer.headers["access-control-allow-origin"] is None


def test_a_link_works_once_and_its_session_ends_with_the_token(covey):
    head = covey.head()
    command = covey.run("dashboard")
    link = link_of(command)
    assert link.startswith(f"http://{covey.address}/#")
    assert covey.token not in command.out + command.err

    visitor = sign_in(link)
    assert use_ticket(link).refusal == (
        401,
        "this link has been used or is too old; get another with `covey dashboard`",
    )
    assert visitor.get("/api/experiments").json == {"experiments": []}
    assert visitor.post("/api/ticket").refusal == (401, "only the cluster's token gets a ticket")
    assert link.rpartition("=")[2] not in head.err

    unused = link_of(covey.run("dashboard"))
    covey.run("rotate-token")
    assert visitor.get("/api/experiments").status == use_ticket(unused).status == 401
    assert Visitor(covey.address, covey.token).get("/api/experiments").status == 200


def test_a_session_sees_no_variables_and_runs_no_new_command(covey):
    covey.head()
    covey.worker()
    covey.run("run", covey.sweep("echo y={x}", env={"API_KEY": "confidential"}))
    visitor = sign_in(link_of(covey.run("dashboard")))
    assert [path for path in READS if "confidential" in visitor.get(path).text] == []
    changed = visitor.post("/api/resume", name="sweep", experiment={"command": {"shell": "true"}})
    assert changed.refusal == (
        400,
        "the dashboard resumes an experiment as it is; change it with `covey resume`",
    )


def test_a_bad_request_is_told_why(covey):
    covey.head()
    covey.worker()
    covey.run("run", covey.sweep("echo y={x}"))
    visitor = Visitor(covey.address, covey.token)
    for request, status, cause in [
        (("GET", "/dashboard"), 404, "the dashboard is at /"),
        (("GET", "/api/stop?name=sweep"), 405, "/api/stop takes only POST"),
        (("GET", "/api/trials"), 400, 'the query lacks "name"'),
        (("GET", "/api/trials?name=other"), 404, "other"),
        (("GET", "/api/trials?name=%ff%00"), 404, "experiment"),
        (("GET", "/api/log?name=sweep&trial=2"), 404, "sweep has no trial 2"),
        (("GET", "/api/log?name=sweep&trial=1&offset=-1"), 400, "offset: expected a whole"),
        (("GET", "/api/curves?name=sweep&trials=1" + ",1" * 200), 400, "at most 200"),
        (("POST", "/api/stop", "name=sweep"), 400, "not the JSON that this takes"),
        (("POST", "/api/session", "[" * 10_000), 400, "the body must be JSON"),
        (("POST", "/api/session", '{"token": 1}'), 401, "the token is wrong"),
    ]:
        answered, error = visitor.ask(*request).refusal
        assert (answered, cause in error) == (status, True), (request, error)
    assert visitor.ask("POST", "/api/session", "x" * ((16 << 10) + 1)).status == 413
    assert Visitor(covey.address, "x" * (32 << 10)).get("/").status == 431
    assert visitor.get("/api/trials?name=sweep").json["id"] == [1]


def test_a_crowd_of_browsers_keeps_out_no_worker(covey):
    covey.head()
    host, port = covey.address.split(":")
    with ExitStack() as crowd:
        for _ in range(300):
            crowd.enter_context(socket.create_connection((host, port))).sendall(b"GET / HT")
        covey.worker()
        covey.run("run", covey.sweep("echo y={x}"))
    wait_for(lambda: Visitor(covey.address).get("/").status == 200, "room")


@pytest.mark.skipif(not can_make_hosts(), reason=NEEDS)
def test_another_host_needs_tls_which_the_command_relays_to(covey):
    main, other = two_hosts(covey)
    head = main.head(listen="0.0.0.0:7450")
    address, join = f"{main.ip}:7450", main.token
    main.worker("--resource", "confidential=1", head="127.0.0.1:7450")
    tap = other.tap()
    relay = other.covey("dashboard", "--head", address, token=join)

    with other.entered():
        trusting = ssl.create_default_context(cafile=main.home / "authority.pem")
        assert Visitor(address, tls=trusting).get("/api/cluster").status == 401
        assert "confidential" in Visitor(address, join, tls=trusting).get("/api/cluster").text

        visitor = sign_in(link_of(relay))
        assert visitor.address.startswith("127.0.0.1:")
        assert "confidential" in visitor.get("/api/cluster").text
        assert Visitor(visitor.address).get("/api/cluster").status == 401

        # That plaintext shows on the wire proves the tap.
        refused = Visitor(address, "canary").get("/")
        assert (refused.status, "plaintext is for loopback only" in refused.text) == (403, True)
        wait_for(lambda: "canary" in tap.out, "the tap to see plaintext")
        assert "confidential" not in tap.out
        assert join.rpartition("-")[2] not in tap.out

    main.covey("run", covey.sweep("echo y={x}")).wait()
    report = other.covey("report", "sweep", "--head", address, "-o", "-", token=join).wait()
    assert 'id="covey-report"' in report.out

    # Another server takes the address.
    head.kill()
    main.head("--state-dir", covey.shared / "another", listen="0.0.0.0:7450")
    with other.entered(), pytest.raises(ConnectionError):
        visitor.get("/api/cluster")
    relay.wait_to_say("not the one that the join string pins")
    relay.ctrl_c()
    relay.wait()
