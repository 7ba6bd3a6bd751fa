"""Only daemons listen, so clusters share a host and one forwarded port reaches a head."""

from standing import start_driver

from test_joining import forwarder

PROGRAM = """
    import os, pathlib, sys
    import covey, numpy
    from helpers import Gate, in_task

    def double(array):
        print("doubling")
        gate.wait()
        # Of its sockets, none is TCP.
        tcp = [line.split()[9] for name in ("tcp", "tcp6") if os.path.exists(f"/proc/net/{name}")
               for line in open(f"/proc/net/{name}").readlines()[1:]]
        own = [fd for fd in list(pathlib.Path("/proc/self/fd").iterdir()) if fd.is_socket()]
        assert own and not {str(fd.stat().st_ino) for fd in own} & set(tcp)
        return 2 * array

    gate = Gate(sys.argv[2])
    covey.init(address=sys.argv[1])
    print(int(in_task(double, covey.put(numpy.ones(1 << 20))).sum()))
"""


def test_tasks_objects_and_output_work_through_a_forwarded_port_beside_another_cluster(
    sandbox, gate
):
    sandbox.head()
    with forwarder(sandbox.address) as address:
        homes = [{"COVEY_TOKEN": sandbox.token, "COVEY_HOME": sandbox.shared / n} for n in "ab"]
        sandbox.worker(head=address, env=homes[0])
        drivers = [
            start_driver(sandbox, PROGRAM, address, gate.stem, env=homes[1]),
            start_driver(sandbox, PROGRAM, "local", gate.stem, name="other.py"),
        ]
        gate.wait_for_arrivals(2)
        gate.open()
        for driver in drivers:
            assert "doubling" in driver.wait().out
            assert f"{2 << 20}\n" in driver.out
