"""All kinds of work, on several hosts, carry on through the death of the head."""

import os

import numpy as np
from helpers import MIB, Counter, at, in_actor, in_task, run
from serving import Traffic

import covey
from covey import serve
from harness import GATE, START


@serve.deployment(num_replicas=2, ray_actor_options={"num_cpus": 0, **at("b")})
class Pid:
    def __call__(self, request):
        return str(os.getpid())


def test_everything_carries_on(make_site, sandbox):
    site = make_site()
    hosts = [site.add(name) for name in ("main", "a", "b")]
    site.start_serving()
    serve.run(Pid.bind())
    site.wait_for_listeners()
    site.desk.write("train.sh", f"{START}; [ $1 -le 3 ] || {GATE}; echo y=$1")
    sweep = site.run_sweep("sh train.sh {x}", count=12, parallel=3)
    sandbox.wait_for_starts(6)
    named = Counter.options(name="named", **at("main")).remote()
    detached = Counter.options(name="detached", lifetime="detached", **at("a")).remote()
    assert covey.get([named.add.remote(), detached.add.remote()]) == [1, 1]
    # Neither could be made again.
    [stored] = in_actor(named, lambda: [covey.put(np.ones(MIB))])
    returned = run.options(max_retries=0, num_cpus=0, **at("a")).remote(np.ones, MIB)
    covey.wait([returned], fetch_local=False)

    with Traffic(lambda: [site.request(host) for host in hosts], clients=2) as traffic:
        before = {answer for answers in traffic.wait_for_more() for answer in answers}
        site.head.kill()
        sandbox.open_gate()
        assert covey.get([named.add.remote(), detached.add.remote()]) == [2, 2]
        assert covey.get(returned).sum() == MIB
        needs_a_head = run.options(**at("b")).remote(np.sum, stored)
        traffic.wait_for_more()
        site.start_head()
        assert covey.get(needs_a_head) == MIB
        sweep.wait()
        traffic.wait_for_more()

    assert [status for status, _ in before] == [200, 200]
    assert [answers for answers in traffic.outcomes if isinstance(answers, Exception)] == []
    assert {answer for answers in traffic.outcomes for answer in answers} == before
    site.main.assert_each_point_has_one_result(12)
    assert sandbox.started_trials() == list(range(1, 13))
    for name in ("named", "detached"):
        assert in_task(lambda n: covey.get(covey.get_actor(n).add.remote()), name, **at("b")) == 3
    assert "is lost" not in site.head.err
    covey.kill(detached)
    serve.shutdown()
    site.assert_nothing_is_left()
