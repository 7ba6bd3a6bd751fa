"""The limits of docs/limits.md on files, output and the daemons' ports."""

import contextlib
import json
import os
import select
import socket
import struct
import sys
import tarfile

import pytest

from caps import MIB, assert_stayed_within, cap, capped
from harness import GATE, NEVER, PRESET, START
from processes import DEADLINE_SECONDS, wait_for
from test_katib import SPEC, TEMPLATES

VALUES_OF_X = "command: echo {x}\nparameters:\n  x: "


def refusal(covey, *args):
    run = covey.spawn(*capped(), "covey", "run", *args).wait(status=2)
    assert len(run.err) < 10_000
    assert not (covey.home / "experiments").exists()
    return run.err


def experiment(**keys):
    return json.dumps({"command": "true", "parameters": {"x": [1]}} | keys)


def numbered(count, value):
    return {f"k{number}": value for number in range(count)}


def doubling_aliases():
    levels = (f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
    return "a0: &a0 [x]\n" + "".join(levels)


def katib(line):
    more = "    - {name: other, parameterType: int, feasibleSpace: {min: '0', max: '1'}}\n"
    spec = SPEC.replace("PARALLEL", "1").replace("  trialTemplate:", more + "  trialTemplate:")
    return f"apiVersion: kubeflow.org/v1alpha3\n{spec}{TEMPLATES['v1alpha3']}{' ' * 16}{line}\n"


# What makes each file, and words of its refusal.
FILES = {
    "nesting": (lambda: VALUES_OF_X + "[" * 63 + "]" * 63, "more than 64 deep"),
    "brackets": (lambda: VALUES_OF_X + "[" * 15 * MIB, "more than 64 deep"),
    "dashes": (lambda: "- " * 7 * MIB, "more than 64 deep"),
    "aliases": (doubling_aliases, "expand to more than 64 MiB"),
    "list": (lambda: VALUES_OF_X + "[" + "1," * 2_400_000 + "]", "more than 250,000 items"),
    "map": (lambda: "".join(f"k{n}: 1\n" for n in range(10**6)), "more than 250,000 items"),
    "nodes": (lambda: VALUES_OF_X + f"[{'[1,2,3,4,5,6,7,8,9,0],' * 240_000}]", "2,500,000 keys"),
    "documents": (lambda: "---\na: 1\n" * MIB, "more than 1,000 documents"),
    "parameters": (lambda: experiment(parameters=numbered(1001, [1])), "the most is 1000"),
    "values": (lambda: experiment(parameters={"x": [*range(100_001)]}), "the most is 100000"),
    "points": (lambda: experiment(points=[{"x": 1}] * 100_001), "the most is 100000"),
    "value": (lambda: experiment(parameters={"x": ["v" * 65_537]}), "over 64 KiB"),
    "argument": (lambda: experiment(command=["echo", "a" * 131_072]), "under 128 KiB"),
    "command": (lambda: experiment(command=["a" * 100_000] * 11), "the most is 1 MiB"),
    "name": (lambda: experiment(name="n" * 101), "at most 100 bytes"),
    "parameter's name": (lambda: experiment(parameters={"p" * 101: [1]}), "at most 100 bytes"),
    "metric's name": (lambda: experiment(objective={"maximize": "m" * 201}), "at most 200 bytes"),
    "resources": (lambda: experiment(resources=numbered(101, 1)), "over 100 resources"),
    "resource's name": (lambda: experiment(resources={"r" * 101: 1}), "1 to 100"),
    "template": (lambda: katib("# " + "x" * MIB), "the template is over 1 MiB"),
    "template's nesting": (lambda: katib("{{" + "(" * 500_000 + "}}"), "more than 100 deep"),
    "template's loops": (
        lambda: katib("{{range $.HyperParameters}}" * 60 + "{{end}}" * 60),
        "more than 100,000 steps",
    ),
}


@pytest.mark.parametrize(("make", "words"), FILES.values(), ids=FILES)
def test_an_experiment_file_past_a_limit(covey, make, words):
    (covey.folder / "sweep.yaml").write_text(make())
    assert words in refusal(covey, "sweep.yaml")


@pytest.mark.parametrize("size", [16 * MIB + 1, 1 << 40])
def test_too_large_an_experiment_file(covey, size):
    os.truncate(covey.write("sweep.yaml", ""), size)
    assert "limit of 16 MiB" in refusal(covey, "sweep.yaml")


def test_an_experiment_at_many_limits_runs(covey):
    name, metric, longest = "n" * 100, "m" * 200, {"p" * 100: ["v" * 65_536]}
    text = experiment(
        name=name,
        command=f"echo {metric}=1",
        parameters=numbered(999, [1]) | longest,
        objective={"maximize": metric},
    )
    (covey.folder / "sweep.yaml").write_text(f"{text}\n#".ljust(16 * MIB))
    covey.run("run", "sweep.yaml")
    assert covey.trials("metrics", name) == [{metric: 1}]
    assert [len(point) for point in covey.trials("parameters", name)] == [1000]


# Snapshots.


@pytest.mark.parametrize("size", [256 * MIB, 1 << 40])
def test_too_large_a_snapshot(covey, size):
    os.truncate(covey.write("weights.bin", ""), size)
    assert "limit of 256 MiB" in refusal(covey, covey.sweep("true"))


def test_a_snapshot_with_too_many_entries(covey):
    for part in ("a", "b"):
        first = covey.write(f"images/{part}/first", "")
        for number in range(50_000):
            os.link(first, f"{first}{number}")
    assert '100000 entries. The largest of what was seen: "images"' in refusal(
        covey, covey.sweep("true")
    )


def field(number, data):
    """In Protobuf's encoding."""
    size, length = len(data), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + data


SUBMIT = """
import grpc, pathlib, sys
address, token, file = sys.argv[1:]
channel = grpc.insecure_channel(address, [("grpc.max_send_message_length", -1)])
try:
    channel.unary_unary("/covey.v1.Experiments/Submit")(
        pathlib.Path(file).read_bytes(), metadata=[("authorization", "Bearer " + token)]
    )
except grpc.RpcError as error:
    print(error.code().name, error.details())
"""


def submit(covey, file):
    return covey.spawn(sys.executable, "-c", SUBMIT, covey.address, covey.token, file).wait().out


def test_the_head_refuses_an_archive_that_would_unpack_past_a_limit(covey):
    def answer_to(*entries):
        headers = b""
        for name, size in entries:
            entry = tarfile.TarInfo(name)
            entry.size = size
            headers += entry.tobuf(tarfile.GNU_FORMAT)
        one_value = field(4, field(1, b"x") + field(2, field(1, b"a")))
        sound = field(1, field(2, field(1, b"true")) + one_value)
        (covey.shared / "request").write_bytes(sound + field(2, field(1, headers + bytes(1024))))
        return submit(covey, covey.shared / "request")

    head = cap(covey.head())
    assert "larger than the limit of 256 MiB" in answer_to(("zeros", 256 * MIB + 1))
    deep_folders = [(f"{number}/{'d/' * 1000}file", 0) for number in range(100)]
    assert "more entries than the limit of 100000" in answer_to(*deep_folders)
    assert covey.run("list").out == ""
    assert_stayed_within(head)


def test_too_large_a_message(covey):
    head = cap(covey.head())
    os.truncate(covey.write("request", ""), 384 * MIB + 1)
    answer = submit(covey, "request")
    assert answer.startswith("RESOURCE_EXHAUSTED")
    assert str(384 * MIB) in answer
    assert covey.run("list").out == ""
    assert_stayed_within(head, 640 * MIB)


# What a trial prints.


def metrics_and_log(covey, shell):
    """Of one trial, whose daemons must not have been burdened by it."""
    daemons = cap(covey.head()), cap(covey.worker())
    covey.run("run", covey.sweep(shell, log_limit="64KiB"))
    for daemon in daemons:
        assert_stayed_within(daemon)
    return covey.trials("metrics")[0], covey.log()


def test_a_line_may_be_of_any_length(covey):
    shell = f"printf 'a=1 '; head -c {256 * MIB} /dev/zero | tr '\\0' .; echo ' b=2'"
    metrics, log = metrics_and_log(covey, shell)
    assert metrics == {"a": 1, "b": 2}
    assert len(log) <= 64 * 1024


def print_lines(covey, lines):
    (covey.shared / "lines").write_text("".join(f"{line}\n" for line in lines))
    return metrics_and_log(covey, 'cat "$SHARED/lines"')


def lines_of_metrics(excess):
    """256 names, the longest name, the longest JSON and the deepest; or `excess` more of each."""
    long_json = '{"long": 1'.ljust(MIB - 1 + excess) + "}"
    deep_json = '{"deep": 1, "list": ' + "[" * (31 + excess) + "]" * (31 + excess) + "}"
    names = (f"k{number}=1" for number in range(253 if excess == 0 else 100_000))
    return [long_json, deep_json, "m" * (200 + excess) + "=1", *names]


def test_metrics_at_their_limits_are_kept(covey):
    metrics, log = print_lines(covey, lines_of_metrics(excess=0))
    assert metrics == {"long": 1, "deep": 1, "m" * 200: 1} | numbered(253, 1)
    assert "not kept" not in log and "not read" not in log


def test_the_log_says_which_limits_have_cost_metrics(covey):
    metrics, log = print_lines(covey, lines_of_metrics(excess=1))
    assert metrics == numbered(256, 1)
    assert log.splitlines()[-4:] == [
        '[covey] an attempt may have 256 metric names, so "k256" and any later ones were not kept',
        "[covey] metrics with names of over 200 bytes were not kept",
        "[covey] JSON that is nested more than 32 deep was not read for metrics",
        "[covey] a line of over 1 MiB was not read as JSON",
    ]


# Ports. The clients here speak just enough HTTP/2 to hold connections and calls open.

DATA, HEADERS, SETTINGS, WINDOW_UPDATE = 0, 1, 4, 8
END_STREAM, END_HEADERS = 1, 4
MAX_CONCURRENT_STREAMS, MAX_HEADER_LIST_SIZE = 3, 6
WATCH = "/grpc.health.v1.Health/Watch"
REFLECT = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"


def frame(kind, flags=0, stream=0, payload=b""):
    return len(payload).to_bytes(3) + struct.pack("!BBI", kind, flags, stream) + payload


class Client:
    def __init__(self, address):
        host, _, port = address.rpartition(":")
        self.socket = socket.create_connection((host, int(port)), DEADLINE_SECONDS)
        self._input = self.socket.makefile("rb")
        self._last_stream = -1

    def close(self):
        self._input.close()
        self.socket.close()

    def is_closed_by_now(self):
        poll = select.poll()
        poll.register(self.socket, select.POLLRDHUP)
        return bool(poll.poll(0))

    def next_of(self, *kinds):
        """The kind, flags and payload of the next such frame."""
        while True:
            header = self._input.read(9)
            assert header, "the daemon has hung up"
            payload = self._input.read(int.from_bytes(header[:3]))
            if header[3] in kinds:
                return header[3], header[4], payload

    def greet(self):
        """Returns the server's settings."""
        window = frame(WINDOW_UPDATE, payload=struct.pack("!I", MIB))
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS) + window)
        return dict(struct.iter_unpack("!HI", self.next_of(SETTINGS)[2]))

    def start_calls(self, token, count=1, method=WATCH):
        """Starts calls that never end. Returns the headers of each that was refused."""
        headers = {
            ":method": "POST",
            ":scheme": "http",
            ":path": method,
            ":authority": "covey",
            "content-type": "application/grpc",
            "te": "trailers",
            "authorization": f"Bearer {token}",
        }
        block = "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in headers.items()).encode()
        for _ in range(count):
            self._last_stream += 2
            self.socket.sendall(
                frame(HEADERS, END_HEADERS, self._last_stream, block)
                + frame(DATA, END_STREAM if method == WATCH else 0, self._last_stream, bytes(5))
            )
        refusals = []
        while count:
            kind, flags, payload = self.next_of(DATA, HEADERS)
            count -= kind == DATA or flags & END_STREAM
            if flags & END_STREAM:
                refusals.append(payload.decode(errors="replace"))
        return refusals


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        yield lambda address: stack.enter_context(contextlib.closing(Client(address)))


def wait_for_room(covey):
    status = ["sh", "-c", "covey status || true"]
    wait_for(lambda: not covey.spawn(*status).wait().err, "the head to have room for a command")


def start_sweep(covey):
    """Its second trial needs new files and connections, once the gate opens."""
    shell = f"{START}; {GATE}; echo y={{x}} | tee kept"
    run = covey.start("run", covey.sweep(shell, count=2))
    covey.wait_for_starts(1)
    return run


@pytest.mark.parametrize("full", ["head", "worker"])
def test_a_daemon_with_too_many_connections_says_so_and_goes_on_with_its_work(covey, connect, full):
    daemons = {"head": covey.head("--node-timeout", NEVER), "worker": covey.worker()}
    address = covey.address if full == "head" else covey.status()["nodes"][0]["address"]
    run = start_sweep(covey)
    daemon = cap(daemons[full], descriptors=256)
    words = "it takes no connection while it has 192 connections and files open"

    def take_the_rest():
        for _ in range(192):
            crowd.append(connect(address))
            crowd[-1].greet()
            if refusals := crowd[-1].start_calls(covey.token):
                crowd.pop().close()
                return refusals[0]
        return ""

    crowd = []
    assert words in take_the_rest()
    assert len(crowd) > 128
    daemon.wait_to_say(words)
    if full == "head":
        assert words in covey.run("status", status=1).err
        late = covey.start("worker", "--head", address, "--cpus", 1)
        late.wait_to_say(f"waiting for the head: the daemon is full: {words}")

    # More than it has descriptors for.
    for _ in range(256):
        crowd.append(connect(address))
        crowd[-1].socket.sendall(b"PRI")
    covey.open_gate()
    run.wait()
    assert crowd[0].start_calls(covey.token) == []

    for client in crowd:
        client.close()
    if full == "head":
        late.wait_to_say("joined as")
    wait_for_room(covey)
    covey.assert_each_point_has_one_result(2)
    assert_stayed_within(daemon)


def test_clients_that_never_get_to_a_call_keep_nobody_out_and_are_closed(covey, connect):
    head = cap(covey.head("--node-timeout", NEVER), descriptors=256)
    address = covey.address
    idle = connect(address)
    idle.greet()
    stalled = [connect(address), connect(address)]
    stalled[0].socket.sendall(b"\x16\x03\x01")  # The start of a TLS handshake.
    stalled[1].socket.sendall(b"PRI")
    stalled += [connect(address) for _ in range(512)]

    covey.worker()
    covey.run("run", covey.sweep("echo y={x}", count=2))
    wait_for(lambda: all(client.is_closed_by_now() for client in stalled), "them to be closed")
    assert idle.start_calls(covey.token) == []
    assert "full" not in head.err
    assert_stayed_within(head)


@pytest.mark.skipif(PRESET == "tsan", reason="ThreadSanitizer cannot follow so many fibers")
def test_a_daemon_with_too_many_calls_says_so_and_keeps_those_it_has(covey, connect):
    head = cap(covey.head("--node-timeout", NEVER))
    covey.worker()
    clients = [connect(covey.address) for _ in range(3)]
    assert [client.greet()[MAX_CONCURRENT_STREAMS] for client in clients] == [4096] * 3
    # The worker's link is a call too.
    refusals = [why for client in clients for why in client.start_calls(covey.token, 4000)]
    assert len(refusals) == 1
    assert "at most 12000 calls at once" in refusals[0]
    assert "at most 12000 calls at once" in covey.run("status", status=1).err

    clients[0].close()
    wait_for_room(covey)
    covey.run("run", covey.sweep("echo y={x}"))
    assert len(covey.status()["nodes"]) == 1
    assert_stayed_within(head, 768 * MIB)


def test_headers_and_reflection_have_limits_of_their_own(covey, connect):
    head = cap(covey.head())
    client = connect(covey.address)
    assert client.greet()[MAX_HEADER_LIST_SIZE] == 8192
    refusals = [why for _ in range(300) for why in client.start_calls(covey.token, 1, REFLECT)]
    assert 300 - 256 <= len(refusals) < 100
    assert "Threadpool Exhausted" in refusals[0]
    assert covey.status()["nodes"] == []
    assert_stayed_within(head)
