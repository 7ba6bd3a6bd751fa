"""/metrics, as Prometheus's own tools read it."""

import functools
import re
import shutil
import subprocess

import pytest

from fleets import scaling_head, wait_for_errors
from harness import GATE, ROOT, START
from networks import NEEDS, can_make_hosts, two_hosts
from processes import wait_for
from test_serve_commands import MODEL, RUN, get
from visitors import Visitor

PAGE = (ROOT / "docs/monitoring.md").read_text()

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH")


def scrape(covey):
    """Each series' value."""
    answer = Visitor(covey.address, covey.token).get("/metrics")
    assert answer.headers["content-type"] == "text/plain; version=0.0.4; charset=utf-8"
    check = ["promtool", "check", "metrics"]
    checked = subprocess.run(check, input=answer.text, capture_output=True, text=True, check=False)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    lines = (line.rpartition(" ") for line in answer.text.splitlines() if line[0] != "#")
    return {series: float(value) for series, _, value in lines}


def wait_for_series(covey, expected):
    try:
        wait_for(lambda: expected.items() <= scrape(covey).items(), "the metrics")
    except AssertionError:
        found = scrape(covey)
        assert {series: found.get(series) for series in expected} == expected


def test_they_follow_a_sweep(covey):
    covey.head()
    assert scrape(covey)['covey_nodes{state="ready"}'] == 0
    covey.worker(cpus=2)
    command = f"[ {{x}} != 1 ] || exit 1; [ {{x}} = 2 ] || {{ {START}; {GATE}; }}"
    run = covey.start("run", covey.sweep(command, count=5))
    covey.wait_for_starts(2)
    wait_for_series(
        covey,
        {
            'covey_nodes{state="ready"}': 1,
            'covey_resources{resource="CPU"}': 2,
            'covey_resources_available{resource="CPU"}': 0,
            'covey_owners_waiting{kind="experiment"}': 1,
            'covey_trials{experiment="sweep",state="failed"}': 1,
            'covey_trials{experiment="sweep",state="succeeded"}': 1,
            'covey_trials{experiment="sweep",state="running"}': 2,
            'covey_trials_planned{experiment="sweep"}': 5,
        },
    )
    covey.open_gate()
    run.wait()
    after = scrape(covey)
    assert after['covey_resources_available{resource="CPU"}'] == 2
    assert [series for series in after if series.startswith("covey_trials")] == []
    assert 0 < after["process_open_fds"] < after["process_max_fds"]
    assert 1e6 < after["process_resident_memory_bytes"] < 1e10


def test_they_count_a_deployments_requests(covey):
    covey.head()
    covey.worker()
    covey.write("model.py", MODEL)
    covey.run(*RUN, "model:app", "--port", 0, "--non-blocking")
    assert [get(covey) for _ in range(3)] == [(200, "hello")] * 3
    of = 'application="default",deployment="Greeter"'
    wait_for_series(
        covey,
        {
            f'covey_serve_replicas{{{of},state="running"}}': 1,
            f"covey_serve_target_replicas{{{of}}}": 1,
            f"covey_serve_queued_requests{{{of}}}": 0,
            f'covey_serve_requests_total{{{of},outcome="answered"}}': 3,
            f'covey_serve_requests_total{{{of},outcome="failed"}}': 0,
        },
    )
    assert scrape(covey)[f'covey_serve_latency_seconds{{{of},percentile="99"}}'] > 0


def test_they_tell_of_failed_launches_and_the_manual_has_them_all(covey):
    nodes = {"small": {"resources": {"cpu": 1}, "min": 1, "max": 1}}
    scaling_head(covey, {"provider": "commands", "start": "false", "stop": "true", "nodes": nodes})
    wait_for_errors(covey)
    assert scrape(covey)['covey_autoscaler_failures{type="small"}'] >= 1
    text = Visitor(covey.address, covey.token).get("/metrics").text
    served = set(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE))
    assert set(re.findall(r"\b(?:covey|process)_\w+", PAGE)) == served


@pytest.mark.skipif(not can_make_hosts(), reason=NEEDS)
def test_prometheus_scrapes_another_host_as_the_manual_says(covey):
    main, other = two_hosts(covey)
    main.head(listen="0.0.0.0:7450")
    shutil.copy(main.home / "token", covey.folder / "covey-token")
    shutil.copy(main.home / "authority.pem", covey.folder)
    for name, text in re.findall(r"```yaml\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        covey.write(name, text.replace("main:", f"{main.ip}:"))
    other.spawn("promtool", "check", "config", "prometheus.yml").wait()

    # It starts a first scrape at some moment of its interval.
    config = covey.folder / "prometheus.yml"
    config.write_text(config.read_text() + "global: {scrape_interval: 200ms}\n")
    server = other.spawn(
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=series",
        "--web.listen-address=127.0.0.1:9090",
    )
    server.wait_to_say("ready to receive web requests")
    with other.entered():
        query = functools.partial(
            Visitor("127.0.0.1:9090").get, "/api/v1/query?query=covey_build_info"
        )
        [series] = wait_for(lambda: query().json["data"]["result"], "a scrape")
    assert series["metric"]["version"] in covey.run("--version").out
