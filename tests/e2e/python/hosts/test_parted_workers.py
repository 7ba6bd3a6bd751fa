"""Workers that cannot reach each other, or their head for a while, though none of them is lost."""

import os
import signal
import socket

import numpy as np
import pytest
from helpers import MIB, Counter, at, preferably_on, run

import covey
from covey import exceptions
from processes import DEADLINE_SECONDS, wait_for


@pytest.mark.parametrize("way", ["there", "back"])
def test_a_short_cut_in_one_direction_costs_no_call_and_repeats_none(make_site, way):
    site = make_site()
    far = site.add("far")
    counter = Counter.options(**at("far")).remote()
    array = counter.run.remote(np.arange, MIB)
    assert covey.get(counter.add.remote()) == 1

    source, target = (site.desk, far) if way == "there" else (far, site.desk)
    site.network.cut_one_way(source, target)
    counts = [counter.add.remote() for _ in range(100)]
    task = run.options(max_retries=0).remote(socket.gethostname)
    wait_for(target.has_dropped, "packets to be lost")
    with pytest.raises(exceptions.GetTimeoutError):
        covey.get(array, timeout=0.5)
    site.network.heal()
    assert covey.get(counts) == list(range(2, 102))
    assert covey.get(task) == "far"
    assert np.array_equal(covey.get(array), np.arange(MIB))
    site.assert_nothing_is_left()


def test_a_link_to_the_head_that_goes_dead_is_replaced_before_its_node_is_lost(make_site):
    site = make_site(node_timeout=10)
    far = site.add("far")
    [link] = far.spawn("ss", "-Htn", "dst", site.address).wait().out.splitlines()
    port = link.split()[3].rpartition(":")[2]
    site.main.drop(far, f"tcp sport {port}")
    site.workers[far].wait_to_say("(?s)joined as.*joined as")
    assert "is lost" not in site.head.err


@pytest.mark.skipif("COVEY_ROUNDS" not in os.environ, reason="it takes a minute; set COVEY_ROUNDS")
def test_nothing_hangs_on_a_cut_that_lasts(make_site, capfd):
    signal.alarm(3 * DEADLINE_SECONDS)
    site = make_site()
    far, near = site.add("far", cpus=8), site.add("near", cpus=1)
    counter = Counter.options(**at("far")).remote()
    array = counter.run.remote(np.ones, MIB)
    assert covey.get(counter.add.remote()) == 1

    site.network.cut_one_way(far, site.desk)
    site.network.cut_one_way(far, near)
    call = counter.add.remote()
    total = run.options(num_cpus=0, **at("near")).remote(np.sum, array)
    free = run.options(**preferably_on(site.node(far)["id"])).remote(socket.gethostname)
    bound = run.options(**at("far")).remote(socket.gethostname)
    with pytest.raises(exceptions.ActorUnavailableError, match="could not be reached"):
        covey.get(call)
    with site.explained():
        assert covey.get(free, timeout=DEADLINE_SECONDS) == "near"
    assert "could not reach" in site.main.run("status").out
    with pytest.raises(exceptions.ObjectLostError, match="cannot fetch"):
        covey.get(total)
    assert "could not reach" in capfd.readouterr().err

    site.network.heal()
    assert covey.get(bound) == "far"
    assert covey.get(counter.add.remote()) in (2, 3)
    assert covey.get(array).sum() == MIB
    assert "is lost" not in site.head.err
    site.assert_nothing_is_left()
