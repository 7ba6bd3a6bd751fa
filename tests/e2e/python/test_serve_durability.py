"""The head of a standing cluster keeps what applications and detached actors start from."""

import contextlib
import resource

import numpy
import pytest
from helpers import MIB, wait_until_gone
from serving import on_another_host
from standing import Standing, run_driver

import covey
from covey import serve
from processes import wait_for

# Its large inputs are its code, an argument, what a small object refers to, and its folder.
DEPLOYER = f"""
    import os, sys
    import numpy
    import covey
    from covey import serve

    TABLE = numpy.ones({MIB})

    class Model:
        def __init__(self, weights, nested):
            small, large = covey.get(covey.get(nested[0]))
            self.sums = [TABLE.sum(), weights.sum(), small, large.sum(), os.path.getsize("noise")]

        def sizes(self):
            return self.sums

    os.mkdir("files")
    with open("files/noise", "wb") as noise:
        noise.write(os.urandom({MIB}))
    covey.init(address=sys.argv[1], namespace="kept", runtime_env=dict(working_dir="files"))
    nested = [covey.put([covey.put({MIB}), covey.put(numpy.ones({MIB}))])]
    lasting = covey.remote(Model).options(name="lasting", lifetime="detached", max_restarts=-1)
    covey.get(lasting.remote(numpy.ones({MIB}), nested).sizes.remote())
    # Uploads go in order, so this waits for the actor's too.
    serve.run(serve.deployment(Model).bind(numpy.ones({MIB}), nested), route_prefix=None)
"""


def files(sandbox):
    return set((sandbox.home / "head.blobs").glob("*"))


def model(mebibytes):
    @serve.deployment
    class Model:
        def __init__(self, weights):
            self.size = weights.size // MIB

        def __call__(self):
            return self.size

    return Model.bind(numpy.ones(mebibytes * MIB, numpy.uint8))


def test_what_was_deployed_outlives_every_worker_and_the_head(sandbox):
    def assert_that_both_start_on(place):
        standing.add(place)
        assert serve.get_app_handle("default").sizes.remote().result() == [MIB] * 5
        actor = covey.get_actor("lasting", namespace="kept")
        assert covey.get(actor.sizes.options(max_task_retries=-1).remote()) == [MIB] * 5

    standing = Standing(sandbox, node_timeout=2)
    covey.init(address=sandbox.address)
    standing.add("first")
    run_driver(sandbox, DEPLOYER, sandbox.address, env=on_another_host(sandbox))
    wait_until_gone(*[node["pid"] for node in sandbox.status()["nodes"][2:]])
    kept = files(sandbox)
    standing.lose("first")
    assert_that_both_start_on("second")

    covey.shutdown()
    standing.head.kill()
    standing.workers.pop("second").kill()
    for litter in ("0" * 32, "cut.partial"):
        (sandbox.home / "head.blobs" / litter).touch()
    standing.start_head_again()
    assert files(sandbox) == kept
    covey.init(address=sandbox.address)
    assert_that_both_start_on("third")

    serve.delete("default")
    covey.kill(covey.get_actor("lasting", namespace="kept"))
    wait_for(lambda: not files(sandbox), "the files to go")


def test_a_full_disk_fails_the_rollout_and_a_replaced_version_leaves_no_file(sandbox):
    def weights_kept():
        with contextlib.suppress(FileNotFoundError):
            sizes = [file.stat().st_size // MIB for file in files(sandbox)]
            return [size for size in sizes if size >= 10]  # The rest is this test's modules.

    head = sandbox.spawn("sh", "-c", "trap '' XFSZ; exec covey head --listen 127.0.0.1:0")
    sandbox.address = head.wait_to_say(r"listens on (\S+) ")[1]
    sandbox.worker(cpus=2)
    covey.init()
    handle = serve.run(model(10), route_prefix=None)
    assert weights_kept() == [10]

    usual = resource.prlimit(head.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(head.pid, resource.RLIMIT_FSIZE, (12 * MIB, usual[1]))
    with pytest.raises(RuntimeError, match=r"cannot store .* of Model: .*head.blobs.*too large"):
        serve.run(model(16), route_prefix=None)
    assert handle.remote().result() == 10
    assert weights_kept() == [10]

    resource.prlimit(head.pid, resource.RLIMIT_FSIZE, usual)
    assert serve.run(model(16), route_prefix=None).remote().result() == 16
    wait_for(lambda: weights_kept() == [16], "the old version's file to go")
    serve.delete("default")
    wait_for(lambda: not files(sandbox), "the files to go")


def test_a_private_cluster_neither_keeps_files_nor_removes_any(sandbox):
    of_another_head = sandbox.home / "head.blobs" / ("0" * 32)
    of_another_head.parent.mkdir(parents=True)
    of_another_head.touch()
    covey.init(num_cpus=1)
    assert serve.run(model(1), route_prefix=None).remote().result() == 1
    assert files(sandbox) == {of_another_head}
