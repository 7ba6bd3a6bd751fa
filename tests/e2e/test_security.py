"""TLS between hosts, the rotation of the token, and what other users can reach."""

import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import GATE, NEVER, PACKAGE, START
from networks import can_make_hosts, two_hosts
from processes import descendants, wait_for

HEAD = "10.0.0.1:7450"

# Prints the status of one call. Its arguments: the address, the token, and a certificate for TLS.
OUTSIDE_CLIENT = """
import grpc, sys
address, token, *roots = sys.argv[1:]
if roots:
    channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(open(*roots, "rb").read()))
else:
    channel = grpc.insecure_channel(address)
try:
    call = channel.unary_unary("/covey.v1.Cluster/ClusterResources")
    call(b"", metadata=[("authorization", "Bearer " + token)])
    print("OK")
except grpc.RpcError as error:
    print(error.code().name, error.details())
"""

PLAINTEXT_SERVER = """
import concurrent.futures, grpc, sys
server = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
server.add_insecure_port("10.0.0.1:7451")
server.start()
print("listening", file=sys.stderr, flush=True)
server.wait_for_termination()
"""

# Sends values from node to node until it is told to stop.
DRIVER = """
import covey, os, sys
covey.init(sys.argv[1])

@covey.remote(resources={"a": 1}, max_retries=0)
def make():
    assert "COVEY_TOKEN" not in os.environ
    return b"confidential" * 100_000

@covey.remote(resources={"b": 1}, num_cpus=0)
class Reader:
    def read(self, value):
        assert "COVEY_TOKEN" not in os.environ
        return len(value)

reader = Reader.remote()
while True:
    is_last = os.path.exists(os.environ["SHARED"] + "/stop")
    assert covey.get(reader.read.remote(make.remote())) == 1_200_000
    print("read", file=sys.stderr, flush=True)
    if is_last:
        break
"""


@pytest.fixture
def hosts(covey):
    if not can_make_hosts():
        pytest.skip("network namespaces need root, and the programs unshare and ip")
    return two_hosts(covey)


def start_head(host, *args, **options):
    head = host.covey("head", "--listen", "0.0.0.0:7450", *args, **options)
    head.wait_to_say("listens on")
    return head


def join_string(home):
    return (home / ".keys/join").read_text().strip()


def token_in(join):
    return join.split("-", 2)[2]


def call(host, *args):
    return host.spawn(sys.executable, "-c", OUTSIDE_CLIENT, *args).wait().out.strip()


def test_nothing_is_readable_between_hosts_even_as_the_token_is_rotated(covey, hosts):
    main, other = hosts
    tap = other.tap()
    head = start_head(main)
    old = join_string(main.home)
    # The first finds the join string in the token's file.
    workers = [
        main.covey("worker", "--head", HEAD, "--cpus", 2, "--resource", "a=1"),
        other.covey("worker", "--head", HEAD, "--cpus", 1, "--resource", "b=1", token=old),
    ]
    for worker in workers:
        worker.wait_to_say("joined as")
    env = {"COVEY_TOKEN": old, "PYTHONPATH": PACKAGE, "COVEY_HOME": covey.shared / "driver"}
    driver = other.spawn(sys.executable, "-c", DRIVER, HEAD, env=env)
    driver.wait_to_say("read")
    covey.write("train.sh", f"{START}; {GATE}; echo confidential y=$1 | tee model")
    run = main.covey("run", covey.sweep("sh train.sh {x}", count=2))
    covey.wait_for_starts(1)

    rotation = other.covey("rotate-token", "--head", HEAD, token=old).wait()
    new = join_string(main.home)
    assert "not confirmed" not in rotation.err
    assert "refused the token" in other.covey("status", "--head", HEAD, token=old).wait(1).err
    nodes = other.covey("status", "--head", HEAD, "--json", token=new).wait().out
    peer = "127.0.0.1:" + re.search(r'"10\.0\.0\.2:(\d+)"', nodes)[1]
    assert call(other, peer, old) == "UNAUTHENTICATED the token is wrong"
    assert call(other, peer, new).startswith("UNIMPLEMENTED")
    (covey.shared / "stop").touch()
    covey.open_gate()
    driver.wait()
    run.wait()
    assert covey.started_trials() == [1, 2]

    # The keys last, and so does the new token, though the head is given the old one.
    head.kill()
    again = start_head(main, token=old)
    for worker in workers:
        worker.wait_to_say("(?s)joined as.*joined as")
    logs = other.covey("logs", "sweep", 2, "--head", HEAD, token=new).wait()
    assert logs.out == "confidential y=2\n"

    # Plaintext is refused. That it shows on the wire proves the tap.
    assert "plaintext is for loopback only" in call(other, HEAD, "canary")
    wait_for(lambda: "canary" in tap.out, "the tap to see plaintext")
    wire = tap.out
    assert len(wire) > 1_000_000
    assert "confidential" not in wire
    said = "".join(process.err for process in (head, again, *workers, run, rotation))
    for secret in (token_in(old), token_in(new)):
        assert secret not in wire
        assert secret not in said


def test_the_token_goes_only_to_the_head_that_is_pinned(covey, hosts):
    main, other = hosts
    head = start_head(main, token="sesame")
    join = join_string(main.home)
    assert f"the join string is in {main.home}/.keys/join" in head.err
    assert call(main, "127.0.0.1:7450", "sesame") == call(main, "127.0.0.1:7450", join) == "OK"
    assert call(other, HEAD, join, main.home / "authority.pem") == "OK"
    for command in ("status", "worker"):
        refused = other.covey(command, "--head", HEAD, token="sesame").wait(1)
        assert "no token was sent" in refused.err
        assert "set COVEY_TOKEN to the join string" in refused.err
    worker = other.covey("worker", "--head", HEAD, "--cpus", 1, token=join)
    worker.wait_to_say("joined as")

    # Another server takes the address. It would accept the token, if it were sent.
    head.kill()
    start_head(main, "--state-dir", covey.shared / "another", token="sesame")
    mismatch = "its certificate is not the one that the join string pins"
    assert mismatch in other.covey("status", "--head", HEAD, token=join).wait(1).err
    worker.wait_to_say(f"waiting for the head: .*{mismatch}")

    main.spawn(sys.executable, "-c", PLAINTEXT_SERVER).wait_to_say("listening")
    refused = other.covey("status", "--head", "10.0.0.1:7451", token=join).wait(1)
    assert "it does not speak TLS" in refused.err


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not on PATH")
def test_a_certificate_of_ones_own(covey, hosts):
    main, other = hosts
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=main -keyout key -out cert"
    covey.spawn(*make.split(), "-addext", "subjectAltName=IP:10.0.0.1").wait()
    refused = main.covey("head", "--tls-cert", "cert", "--tls-key", "cert").wait(2)
    assert "the key is not in PEM form" in refused.err
    start_head(main, "--tls-cert", "cert", "--tls-key", "key")
    join = join_string(main.home)
    assert call(other, HEAD, token_in(join), "cert") == "OK"
    other.covey("worker", "--head", HEAD, "--cpus", 1, token=join).wait_to_say("joined as")


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not on PATH")
@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("rsa:512", "a certificate is too weak for TLS"),
        ("ec -pkeyopt ec_paramgen_curve:secp256k1", "the key must be RSA, Ed25519, P-256"),
    ],
)
def test_a_certificate_with_which_nobody_could_connect_is_refused(covey, key, cause):
    make = f"openssl req -x509 -newkey {key} -nodes -subj /CN=main -keyout key -out cert"
    covey.spawn(*make.split()).wait()
    head = covey.start("head", "--listen", "127.0.0.1:0", "--tls-cert", "cert", "--tls-key", "key")
    head.wait_to_say("listens on|cannot use")
    assert cause in head.err
    head.wait(2)


def test_a_join_string_that_was_pasted_badly_is_named_and_not_shown(covey):
    covey.head()
    join = join_string(covey.home)
    covey.run("status", env={"COVEY_TOKEN": f" {join}\r\n"})
    for text, cause in [
        (f'"{join}"', "has something before"),
        (f"COVEY_TOKEN={join}", "has something before"),
        (join[:60], "is cut short or damaged"),
        (f"{join[:40]} {join[40:]}", "is cut short or damaged"),
        (f"{join[:40]}O{join[41:]}", "is cut short or damaged"),
        (f"{join[:80]}\n{join[80:]}", "must be one line"),
    ]:
        for command in (["status"], ["worker"], ["head", "--state-dir", "other"]):
            refused = covey.run(*command, env={"COVEY_TOKEN": text}, status=2)
            assert f"in COVEY_TOKEN {cause}" in refused.err
            assert token_in(join) not in refused.err
    for command in ("status", "worker"):
        refused = covey.run(command, "--head", join, status=2)
        assert "a join string is not an address" in refused.err
        assert token_in(join) not in refused.err


def test_a_worker_keeps_the_newest_token_though_its_file_gets_an_older_one(covey):
    head = covey.head()
    elsewhere = {"COVEY_HOME": covey.shared / "other", "COVEY_ADDRESS": covey.address}
    (covey.shared / "other").mkdir()
    shutil.copy(covey.home / ".keys/join", covey.shared / "other/token")
    worker = covey.worker(env=elsewhere)
    covey.run("rotate-token", env=elsewhere)
    covey.run("rotate-token")
    head.kill()
    head = covey.head(listen=covey.address)
    worker.wait_to_say("(?s)joined as.*joined as")

    # The file still counts once a head refuses the token that the worker has.
    head.kill()
    pin = join_string(covey.home).split("-")[1]
    (covey.shared / "other/token").write_text(f"covey1-{pin}-sesame")
    covey.head(listen=covey.address, env={"COVEY_TOKEN": "sesame"})
    worker.wait_to_say("(?s)joined as.*joined as.*joined as")


def test_a_rotation_waits_for_workers_that_have_yet_to_find_a_new_head(covey):
    head = covey.head("--node-timeout", NEVER)
    worker = covey.worker(env={"COVEY_TOKEN": covey.token})
    worker.send(signal.SIGSTOP)
    head.kill()
    head = covey.head("--node-timeout", NEVER, listen=covey.address)
    rotation = covey.start("rotate-token")
    head.wait_to_say("the token (is being|was) rotated")
    worker.send(signal.SIGCONT)
    assert "not confirmed" not in rotation.wait().err
    worker.wait_to_say("(?s)joined as.*joined as")


def test_a_terminal_is_shown_the_join_string(covey):
    screen, terminal = os.openpty()
    shown = bytearray()

    def has_ended():
        if select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 4096))
        return b"only this host can connect" in shown

    covey.start("head", "--listen", "127.0.0.1:0", terminal=terminal)
    wait_for(has_ended, "the head to say how to join")
    assert f"COVEY_TOKEN={join_string(covey.home)}" in shown.decode()
    os.close(terminal)
    os.close(screen)


def test_a_working_dir_leaves_the_token_behind(covey):
    env = {"COVEY_HOME": covey.folder / "state", "PYTHONPATH": PACKAGE}
    covey.head(env=env)
    covey.worker(env=env)
    for link, target in [("to-token", "token"), ("to-keys", ".keys"), ("to-join", ".keys/join")]:
        (covey.folder / link).symlink_to(f"state/{target}")
    driver = """if True:
        import covey, os
        covey.init(runtime_env={"working_dir": "."})
        print(*covey.get(covey.remote(lambda: os.listdir() + os.listdir("state")).remote()))
    """
    shipped = set(covey.spawn(sys.executable, "-c", driver, env=env).wait().out.split())
    assert "authority.pem" in shipped
    assert not shipped & {"token", ".keys", "heads", "workers", "to-token", "to-keys", "to-join"}


def test_a_snapshot_leaves_a_heads_keys_behind_whatever_is_included(covey):
    covey.head("--state-dir", "state")
    covey.worker()
    covey.run("run", covey.sweep("find state -type f; echo y={x}", include="state"))
    assert "state/authority.pem" in covey.log()
    assert ".keys" not in covey.log()


def test_a_trial_gets_no_copy_of_the_token_from_a_project_that_is_the_home(covey):
    env = {"COVEY_HOME": covey.folder}
    covey.head(env=env)
    covey.worker(env=env)
    covey.run("run", covey.sweep("find . -type f; echo y={x}"), env=env)
    files = covey.run("logs", "sweep", 1, env=env).out.split()
    assert "./sweep.yaml" in files
    assert "./token" not in files


def test_a_worker_removes_nothing_from_its_work_dir_but_what_dead_workers_left(covey):
    covey.head()
    own = ["worker-setup.sh", "worker-1/log", "worker-1.lock", "worker-0123456789ab/log"]
    own = [covey.write(name, "mine") for name in own]
    before = set(covey.folder.iterdir())
    dead = covey.worker("--work-dir", ".")
    left = set(covey.folder.iterdir()) - before
    assert left
    dead.kill()
    wait_for(lambda: len(descendants()) == 1, "its launcher to end")
    worker = covey.worker("--work-dir", ".")
    wait_for(lambda: not any(path.exists() for path in left), "its folder to go")
    worker.send(signal.SIGTERM)
    worker.wait()
    assert [path for path in own if not path.exists()] == []


def as_another_user(*args):
    nobody = ["setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups"]
    return subprocess.run([*nobody, *args], cwd="/", capture_output=True, text=True, check=False)


@pytest.fixture
def no_umask():
    usual = os.umask(0)
    yield
    os.umask(usual)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_can_read_nothing_even_in_folders_that_were_open(covey, no_umask):
    with tempfile.TemporaryDirectory() as name:
        base = Path(name)
        for folder in (base, base / "home", base / "results", base / "results/tuned"):
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)
        (base / "public").touch()
        (base / "public").chmod(0o644)
        env = {"COVEY_HOME": base / "home", "PYTHONPATH": PACKAGE}
        covey.head(env=env)
        worker = covey.worker(env=env)
        covey.run("run", covey.sweep("echo y={x} | tee model"), env=env)
        tune = f"""if True:
            from covey import tune
            place = tune.RunConfig(storage_path="{base}/results", name="tuned")
            def train(config):
                open("model", "w").close()
                tune.report(dict(y=1), checkpoint=tune.Checkpoint.from_directory("."))
            assert tune.Tuner(train, run_config=place).fit()[0].checkpoint
        """
        covey.spawn(sys.executable, "-c", tune, env=env).wait()
        assert (base / "results/tuned/experiment.db").exists()
        readable = as_another_user("find", base, "-type", "f", "-readable", "-o", "-writable")
        assert readable.stdout.split() == [f"{base}/public"]

        # Shared memory has no name, so the worker's descriptors are the only way to it.
        assert "Permission denied" in as_another_user("ls", f"/proc/{worker.pid}/fd").stderr
        (listing,) = (base / "home/workers").iterdir()
        socket = re.search(rb"covey-[0-9a-f]{16}", listing.read_bytes())[0].decode()
        knock = f"import socket; s = socket.socket(socket.AF_UNIX); s.connect('\\0{socket}')"
        knocked = as_another_user("/usr/bin/python3", "-c", f"{knock}; print(s.recv(1))")
        assert knocked.stdout == "b''\n"
