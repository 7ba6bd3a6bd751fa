"""A host is lost in each way that it can be, while a value is on its way from there."""

import socket

import numpy as np
import pytest
from helpers import MIB, Counter, at, in_actor, in_task, preferably_on, run, wait_until_gone
from site_of_hosts import NODE_TIMEOUT_SECONDS

import covey
from covey import exceptions
from harness import GATE, START
from processes import wait_for

FAULTS = {
    "cut off": lambda site, host: site.network.isolate(host),
    "unheard": lambda site, host: site.network.cut_one_way(host, site.main),
    "deaf": lambda site, host: site.network.cut_one_way(site.main, host),
    "frozen": lambda site, host: host.freeze(),
    "killed": lambda site, host: host.kill_all(),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_its_work_moves_and_it_rejoins_without_it(make_site, sandbox, gate, fault):
    site = make_site(node_timeout=NODE_TIMEOUT_SECONDS)
    doomed = site.add("doomed", cpus=3)
    there = preferably_on(site.node(doomed)["id"])
    rebuilt, lost = (run.options(max_retries=n, **there).remote(np.arange, MIB) for n in (1, 0))
    covey.wait([rebuilt, lost], num_returns=2, fetch_local=False)
    sweep = site.run_sweep(f"{START}; {GATE}; echo attempt=$COVEY_ATTEMPT")
    phoenix = Counter.options(max_restarts=1, max_task_retries=1, **there).remote()
    mortal = Counter.options(**there).remote()
    retried, failed = (
        run.options(max_retries=n, **there).remote(lambda: gate.wait() or socket.gethostname())
        for n in (1, 0)
    )
    calls = [actor.run.remote(gate.wait) for actor in (phoenix, mortal)]
    old_pids = [*gate.wait_for_arrivals(4), sandbox.wait_for_starts(1)[0].pid]

    survivor = site.add("survivor", cpus=4)
    survivor.drop(doomed, "quota over 2 mbytes")
    check = run.options(num_cpus=0, **at("survivor")).remote
    wholes = [check(lambda a: np.array_equal(a, np.arange(MIB)), ref) for ref in (rebuilt, lost)]
    wait_for(survivor.has_dropped, "a part of a value to cross")
    FAULTS[fault](site, doomed)
    site.wait_until(doomed, "lost")

    # Unless it is stopped, what was superseded now runs to its end too.
    gate.open()
    sandbox.open_gate()
    assert covey.get([retried, calls[0], wholes[0]]) == ["survivor", None, True]
    assert in_actor(phoenix, socket.gethostname) == "survivor"
    with pytest.raises(exceptions.NodeDiedError):
        covey.get(failed)
    with pytest.raises(exceptions.RayActorError):
        covey.get(calls[1])
    with pytest.raises(exceptions.ObjectLostError):
        covey.get(wholes[1])
    sweep.wait()

    site.network.heal()
    doomed.thaw()
    if fault == "killed":
        site.start_worker(doomed)
    site.wait_until(doomed, "ready")
    wait_until_gone(*old_pids)
    assert in_task(np.sum, rebuilt, **at("doomed")) == np.arange(MIB).sum()
    assert in_task(lambda: covey.get(phoenix.add.remote()), **at("doomed")) == 1
    with pytest.raises(exceptions.ActorDiedError):
        covey.get(mortal.add.remote())
    assert site.main.trials("metrics") == [{"attempt": 2}]
    assert site.head.err.count("is lost") == 1
    site.assert_nothing_is_left()
