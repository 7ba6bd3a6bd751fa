"""The five promises, after random faults under sweeps, actors with objects and a deployment.

COVEY_SEEDS="FIRST COUNT" picks the faults, and COVEY_ROUNDS says how many pairs of them strike.
"""

import contextlib
import os
import random
import re
import signal
from pathlib import Path

import pytest
from chaos_faults import Faults
from chaos_work import Work
from serving import Traffic
from site_of_hosts import NODE_TIMEOUT_SECONDS

from processes import DEADLINE_SECONDS, wait_for
from rounds import SEEDS, Rounds

ROUNDS = int(os.environ.get("COVEY_ROUNDS", "4"))
BATCH = 20
POINTS = BATCH * (ROUNDS + 1)


class Chaos:
    def __init__(self, site, sandbox, seed):
        self.site = site
        self.hosts = [site.add(name) for name in ("main", "a", "b", "c")]
        self.faults = Faults(site, random.Random(seed))
        self.work = Work(site, sandbox.shared / "served")
        self.rounds = Rounds(sandbox, BATCH, ROUNDS + 1)
        train = f"x=$1; {self.rounds.wait}; sleep 0.1; echo y=$x attempt=$COVEY_ATTEMPT | tee model"
        site.desk.write("train.sh", train)
        self.sweep = site.run_sweep("sh train.sh {x}", count=POINTS, parallel=4)
        self.sweep.wait_to_say("sweep")
        steps = (self.work.pass_values, self.work.call_in_order, self.work.tune_a_function)
        self.steps = [Traffic(step) for step in steps]
        self.requests = Traffic(self._request, clients=2)
        self._acknowledged = {}
        self._losses_seen = 0

    def _request(self):
        with contextlib.suppress(OSError):
            return self.work.request(random.choice(self.hosts), timeout=1)
        return None

    def settle(self):
        """Nothing hangs: once the faults stop, all comes back, and all work gets on."""
        for host in self.hosts:
            self.site.wait_until(host, "ready")

        def is_whole():
            nodes = self.site.main.status()["nodes"]
            live = [node["state"] for node in nodes if node["state"] != "lost"]
            replicas = [state for state, _ in self.work.replicas()]
            return live == ["ready"] * (len(self.hosts) + 1) and replicas == ["RUNNING"] * 3

        wait_for(is_whole, "every node and replica to be back")
        for step in self.steps:
            step.wait_for_more(2)
        for host in self.hosts:
            wait_for(lambda host=host: self.work.request(host) == 200, f"{host.name} to serve")
        for traffic in (*self.steps, self.requests):
            for outcome in traffic.outcomes:
                if isinstance(outcome, Exception):
                    raise outcome
        self.check_losses()
        self.check_results()

    def check_losses(self):
        """Load is never taken for death, and nor is a fault of the head or of another node."""
        log = "".join(head.err for head in self.site.heads)
        hosts = dict(re.findall(r"(n\d+) joined from (\w+)", log))
        lost = [hosts.get(node) for node in re.findall(r"(n\d+) is lost", log)]
        assert set(lost[self._losses_seen :]) <= {host.name for host in self.faults.struck}
        self._losses_seen = len(lost)
        self.faults.struck.clear()

    def check_results(self):
        """A result is right, is that of the last attempt, and never changes. Returns them all."""
        results = self.site.main.results()
        ended = {t["id"]: t for t in results["trials"] if t["state"] in ("succeeded", "failed")}
        assert {number: ended.get(number) for number in self._acknowledged} == self._acknowledged
        self._acknowledged = ended
        for trial in ended.values():
            if trial["state"] == "failed":
                assert "lost its node 3 times" in trial["error"]
            else:
                x, attempt = trial["parameters"]["x"], trial["attempts"]
                assert trial["metrics"] == {"y": x, "attempt": attempt}
                files = f"{trial['id']}.{attempt}".removesuffix(".1")
                model = Path(results["folder"], "files", files, "model").read_text()
                assert model == f"y={x} attempt={attempt}\n"
        return ended.values()

    def check_that_a_killed_head_stops_nothing(self):
        before = self.work.call_in_order(), self.work.replicas()
        self.site.head.kill()
        assert [self.work.request(host) for host in self.hosts] == [200] * len(self.hosts)
        self.site.start_head()
        self.settle()
        assert (self.work.call_in_order(), self.work.replicas()) == before


@pytest.mark.parametrize("seed", SEEDS)
def test_the_promises_hold(make_site, sandbox, seed):
    site = make_site(node_timeout=NODE_TIMEOUT_SECONDS)
    chaos = Chaos(site, sandbox, seed)
    chance = random.Random(-seed)
    with site.explained(), contextlib.ExitStack() as running:
        for traffic in (*chaos.steps, chaos.requests):
            running.enter_context(traffic)
        for _ in range(ROUNDS):
            signal.alarm(2 * DEADLINE_SECONDS)
            chaos.rounds.open_next()
            chaos.faults.strike()
            # Otherwise the next faults strike in the middle of the recovery.
            if chance.random() < 0.5:
                chaos.settle()
        chaos.settle()
        chaos.check_that_a_killed_head_stops_nothing()
        chaos.rounds.open_all()
        wait_for(lambda: not chaos.sweep.running, "the sweep to end")

    points = sorted(trial["parameters"]["x"] for trial in chaos.check_results())
    assert points == list(range(1, POINTS + 1))
    chaos.check_losses()
    chaos.work.end()
    site.assert_nothing_is_left()
