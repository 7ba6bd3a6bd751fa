"""What becomes of tasks, actors, objects and groups when a node is lost."""

import contextlib
import os
import shutil
import signal
import socket
import threading

import numpy as np
import pytest
from helpers import (
    MIB,
    Counter,
    after,
    at,
    available,
    echo,
    in_actor,
    in_task,
    node_id,
    preferably_on,
    run,
    wait_until_all_is_free,
    wait_until_gone,
)
from standing import Standing

import covey
from covey import exceptions
from covey.util import placement_group, placement_group_table
from processes import wait_for


def test_its_tasks_run_again_elsewhere_if_they_have_a_retry(standing, gate):
    doomed = preferably_on(standing.add("doomed"))
    retried = run.options(**doomed).remote(lambda: gate.wait() or node_id())
    fragile = after.options(max_retries=0, **doomed).remote(gate)
    pids = gate.wait_for_arrivals(2)
    survivor = standing.add("survivor")
    standing.lose("doomed")
    wait_until_gone(*pids)
    gate.open()
    assert covey.get(retried) == survivor
    with pytest.raises((exceptions.NodeDiedError, exceptions.WorkerCrashedError), match="n2"):
        covey.get(fragile)
    assert [node["Alive"] for node in covey.nodes()] == [False, True]
    assert covey.cluster_resources()["CPU"] == 2


def test_its_actors_start_again_elsewhere_if_they_have_a_restart(standing, gate):
    doomed = preferably_on(standing.add("doomed"))
    phoenix = Counter.options(max_restarts=1, max_task_retries=1, **doomed).remote(covey.put(10))
    mortal = Counter.options(**doomed).remote()
    assert covey.get(phoenix.add.remote()) == 11
    retried, failed = (actor.run.remote(gate.wait) for actor in (phoenix, mortal))
    gate.wait_for_arrivals(2)
    survivor = standing.add("survivor")
    standing.lose("doomed")
    gate.open()
    assert covey.get([retried, phoenix.add.remote()]) == [None, 11]
    assert in_actor(phoenix, node_id) == survivor
    with pytest.raises(exceptions.RayActorError):
        covey.get(failed)
    with pytest.raises(exceptions.ActorDiedError, match="Counter.*n2"):
        covey.get(mortal.add.remote())


def test_large_results_are_computed_again_through_their_ancestors(standing, gate):
    step = run.options(**preferably_on(standing.add("doomed"))).remote
    ref = step(lambda: np.zeros(MIB))
    for _ in range(3):
        ref = step(lambda array: gate.arrive() and array + 1, ref)
    covey.wait([ref], fetch_local=False)
    standing.add("survivor")
    standing.lose("doomed")
    assert in_task(np.sum, ref) == covey.get(ref).sum() == 3 * MIB
    assert len(gate.arrivals()) == 6
    del ref
    wait_until_all_is_free()


def test_a_value_that_nothing_can_compute_again_is_lost_unless_it_is_small_or_copied(standing):
    standing.add("doomed")
    standing.add("survivor")
    maker = Counter.options(**at("doomed")).remote()
    small, stored, copied = in_actor(maker, lambda: [covey.put(np.ones(n)) for n in (9, MIB, MIB)])
    returned = maker.run.remote(np.ones, MIB)
    once = run.options(max_retries=0, **at("doomed")).remote(np.ones, MIB)
    covey.wait([small, returned, once], num_returns=3, fetch_local=False)
    keeper = Counter.options(**at("survivor")).remote()
    covey.get([keeper.keep.remote(copied)])
    standing.lose("doomed")

    assert [array.sum() for array in covey.get([small, copied])] == [9, MIB]
    for ref in (stored, returned, once):
        with pytest.raises(exceptions.ObjectLostError):
            covey.get(ref)
    with pytest.raises(exceptions.ObjectLostError):
        covey.get(echo.remote(stored))


def test_a_result_that_a_lost_node_was_to_collect_does_not_leave_its_reader_waiting(standing, gate):
    standing.add("doomed")
    standing.add("survivor")
    ref = in_task(lambda: after.options(**at("survivor")).remote(gate), **at("doomed"))
    pids = gate.wait_for_arrivals(1)
    standing.lose("doomed")
    with pytest.raises(exceptions.ObjectLostError):
        covey.get(ref)
    wait_until_gone(*pids)


class Forwarder:
    """Passes one loopback port on to another, and stalls once `limit` bytes have come back."""

    def __init__(self, limit):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self._target = spare.getsockname()
            self._sockets = [socket.create_server(("127.0.0.1", 0))]
        ports = self._target[1], self._sockets[0].getsockname()[1]
        self.worker_options = "--listen=127.0.0.1:{} --advertise=127.0.0.1:{}".format(
            *ports
        ).split()
        self.has_stalled = False
        self._left = limit
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._sockets[0].accept()[0]
                self._sockets.append(near)
                with contextlib.suppress(OSError):
                    self._sockets.append(far := socket.create_connection(self._target))
                    for ends in ((near, far, False), (far, near, True)):
                        threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink, counts):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self._left -= len(data) * counts
                if self._left < 0:
                    self.has_stalled = True
                    return
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def close(self):
        for end in self._sockets:
            with end, contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("retries", [1, 0])
def test_a_node_that_dies_in_mid_transfer_never_yields_part_of_a_value(standing, retries):
    with contextlib.closing(Forwarder(limit=8 * MIB)) as forwarder:
        doomed = preferably_on(standing.add("doomed", *forwarder.worker_options))
        ref = run.options(max_retries=retries, **doomed).remote(np.arange, 4 * MIB)
        covey.wait([ref], fetch_local=False)
        standing.add("reader")
        check = run.options(**at("reader")).remote
        is_whole = check(lambda array: np.array_equal(array, np.arange(4 * MIB)), ref)
        wait_for(lambda: forwarder.has_stalled, "a part of the value to cross")
        standing.workers["doomed"].kill()
    if retries:
        assert covey.get(is_whole)
    else:
        with pytest.raises(exceptions.ObjectLostError):
            covey.get(is_whole)


def test_a_frozen_node_is_replaced_and_returns_without_its_old_actor(sandbox):
    standing = Standing(sandbox, node_timeout=2)
    covey.init()
    frozen = preferably_on(standing.add("frozen"))
    counter = Counter.options(max_restarts=1, max_task_retries=-1, **frozen).remote()
    old_pid = in_actor(counter, os.getpid)
    array = run.options(**frozen).remote(np.ones, MIB)
    covey.wait([array], fetch_local=False)
    standing.add("survivor")

    standing.workers["frozen"].send(signal.SIGSTOP)
    added = counter.add.remote()
    assert (covey.get(array).sum(), covey.get(added)) == (MIB, 1)
    standing.workers["frozen"].send(signal.SIGCONT)
    wait_until_gone(old_pid)
    assert in_task(lambda: covey.get(counter.add.remote()), **at("frozen")) == 2


def test_a_node_that_is_asked_to_leave_costs_its_tasks_no_retry(standing, gate):
    ref = after.options(max_retries=1).remote(gate, "done")
    for attempt in (1, 2):
        standing.add("leaving")
        gate.wait_for_arrivals(attempt)
        worker = standing.workers["leaving"]
        # The second request cuts the grace short.
        worker.send(signal.SIGTERM)
        worker.ctrl_c()
        worker.wait()
    gate.open()
    standing.add("survivor")
    assert covey.get(ref) == "done"


def test_broken_groups_let_go_of_everything_so_that_one_is_placed_whole(standing):
    nodes = {standing.add(p, "--resource", f"{p[0]}=1"): p for p in ("x1", "x2", "y1", "y2")}
    groups = [placement_group([{"x": 1}, {"y": 1}]) for _ in range(2)]
    covey.get([group.ready() for group in groups])
    places = [placement_group_table(group)["bundles_to_node_id"] for group in groups]
    standing.lose(nodes[places[0][0]])
    standing.lose(nodes[places[1][1]])

    def states():
        return sorted(placement_group_table(group)["state"] for group in groups)

    wait_for(lambda: states() == ["CREATED", "RESCHEDULING"], "one group to be whole")
    assert (available("x"), available("y")) == (0, 0)
    standing.add("spare", "--resource", "x=1", "--resource", "y=1")
    wait_for(lambda: states() == ["CREATED"] * 2, "the other to be whole too")


def test_a_node_that_cannot_start_processes_is_quarantined_and_costs_no_retry(standing, gate):
    work = standing.sandbox.shared / "work"
    standing.add("bad", "--work-dir", work)
    good = standing.add("good")
    shutil.rmtree(work)
    work.write_text("a file where the folder was")

    refs = [run.options(max_retries=0).remote(lambda: gate.wait() or node_id()) for _ in range(20)]
    reason = wait_for(lambda: standing.sandbox.status()["nodes"][1]["state_reason"], "a reason")
    assert "quarantined" in reason
    assert str(work) in reason
    gate.open()
    assert covey.get(refs) == [good] * 20
