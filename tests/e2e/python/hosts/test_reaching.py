"""With default options, each worker can be reached from wherever its head can, and no further."""

import sys

import numpy as np
from helpers import MIB, Counter, at, in_actor, in_task, run

import covey
from harness import PACKAGE
from processes import wait_for

LOCAL_DRIVER = """
import covey, sys, time
covey.init()

@covey.remote(num_cpus=0)
class Keeper:
    def keep(self, refs):
        self.refs = refs

    def size(self):
        return len(covey.get(self.refs[0]))

keeper = Keeper.options(name="keeper", namespace="all").remote()
covey.get(keeper.keep.remote([covey.put(b"x" * 1_000_000)]))
print("kept", file=sys.stderr, flush=True)
time.sleep(3600)
"""


def listened_on(host):
    """The hosts of the sockets that listen there."""
    lines = host.spawn("ss", "-Hltn").wait().out.splitlines()
    return [line.split()[3].rpartition(":")[0] for line in lines]


def test_hosts_share_no_files(network):
    one, other = network.add("one"), network.add("other")
    secret = one.write("secret", "text")
    assert one.spawn("cat", secret).wait().out == "text"
    for path in (secret, __file__):
        assert "No such file" in other.spawn("cat", path).wait(1).err


def test_a_worker_that_joined_over_loopback_is_reached_from_other_hosts_by_tls(make_site):
    site = make_site()
    site.add("main")
    tap = site.add("other").tap()
    assert site.node(site.main)["address"].startswith("127.0.0.1:")

    local = Counter.options(**at("main")).remote()
    assert covey.get(local.add.remote()) == 1
    assert in_task(lambda: covey.get(local.add.remote()), **at("other")) == 2
    text = run.options(**at("main")).remote(lambda: b"confidential" * 100_000)
    assert in_task(len, text, **at("other")) == len(covey.get(text)) == 1_200_000
    array = run.options(**at("other")).remote(np.ones, MIB)
    assert in_actor(local, np.sum, array) == MIB

    wait_for(lambda: len(tap.out) > 1_000_000, "the tap to see the values")
    assert "confidential" not in tap.out


def test_so_is_the_worker_that_a_driver_starts_beside_the_head(make_site):
    site = make_site()
    site.add("other")
    driver = site.main.spawn(sys.executable, "-c", LOCAL_DRIVER, env={"PYTHONPATH": PACKAGE})
    driver.wait_to_say("kept")
    assert covey.get(covey.get_actor("keeper", namespace="all").size.remote()) == 1_000_000


def test_a_local_worker_listens_beyond_loopback_only_while_its_head_does(network):
    host = network.add("main")
    head = host.head(listen="127.0.0.1:7450")
    worker = host.worker()
    assert listened_on(host) == ["127.0.0.1"] * 2

    for joins, (listen, shown) in enumerate([("0.0.0.0", "*"), ("127.0.0.1", "127.0.0.1")], 2):
        head.kill()
        head = host.head(listen=f"{listen}:7450")
        worker.wait_to_say(f"(?s)(joined as.*){{{joins}}}")
        assert listened_on(host) == [shown] * 2
