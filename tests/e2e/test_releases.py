"""What is said when programs of different releases meet."""

import re

# Stands before a head, and knows only the workers' stream. To each Hello it appends fields, which
# win over the first ones: Hello{protocol_version: 99, node{release: "9.1.0"}}.
OTHER_RELEASE = r"""
import concurrent.futures, grpc, sys
JOIN = "/covey.internal.Link/Join"
HELLO = b"\x12\x0b\x08\x63\x12\x07\x52\x059.1.0"
join = grpc.insecure_channel(sys.argv[1]).stream_stream(JOIN)

def relay(messages, context):
    token = [pair for pair in context.invocation_metadata() if pair.key == "authorization"]
    try:
        yield from join((message + HELLO for message in messages), metadata=token)
    except grpc.RpcError as error:
        context.abort(error.code(), error.details())

class Handler(grpc.GenericRpcHandler):
    def service(self, call):
        return grpc.stream_stream_rpc_method_handler(relay) if call.method == JOIN else None

server = grpc.server(concurrent.futures.ThreadPoolExecutor(4), handlers=[Handler()])
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(f"relays 127.0.0.1:{port}.", file=sys.stderr, flush=True)
server.wait_for_termination()
"""


def other_release(covey):
    relay = covey.spawn("/usr/bin/python3", "-c", OTHER_RELEASE, covey.address)
    return relay.wait_to_say(r"relays (\S+)\.\n")[1]


def own_release(covey):
    return covey.run("--version").out.split()[1]


def test_a_head_and_a_worker_that_cannot_work_together_both_say_so(covey):
    head = covey.head()
    worker = covey.run("worker", "--head", other_release(covey), "--cpus", 1, status=1)

    both = rf"runs Covey 9\.1\.0 \(protocol 99\), but the head runs Covey {own_release(covey)} "
    assert re.search(f"refused this worker: it {both}.*run the same release on both", worker.err)
    head.wait_to_say(f"refused a worker from .*: it {both}")
    assert covey.status()["nodes"] == []


def test_a_command_that_a_head_does_not_know_names_its_release(covey):
    covey.head()
    refused = covey.run("actors", "--head", other_release(covey), status=1)
    assert f"does not know this request of Covey {own_release(covey)}" in refused.err


def test_the_status_names_each_daemons_release(covey):
    covey.head()
    covey.worker()
    status = covey.status()
    assert [status["release"], status["nodes"][0]["release"]] == [own_release(covey)] * 2
