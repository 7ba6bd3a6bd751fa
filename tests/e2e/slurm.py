"""A real Slurm of a test's own: its daemons on loopback, on a host that reaches nothing else."""

import os
import shutil
from typing import NamedTuple

from networks import Network, can_make_hosts
from processes import wait_for

NEEDS = "Slurm needs its packages, slurm-wlm and munge, and a host of the test's own, so root"

# Two nodes, which claim more than the machine has. Nothing is enforced, as on many clusters.
_CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir=/run/%n
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=512
GresTypes=gpu
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=DEFAULT CPUs=4 RealMemory=4096
NodeName=a NodeHostname=localhost NodeAddr=127.0.0.1 Port=6821
NodeName=b NodeHostname=localhost NodeAddr=127.0.0.1 Port=6822 Gres=gpu:2
PartitionName=short Nodes=a,b MaxTime=10 Default=YES
PartitionName=long Nodes=a,b MaxTime=INFINITE
"""


def can_run_slurm():
    path = f"{os.environ['PATH']}:/usr/sbin"
    programs = ("munged", "slurmctld", "slurmd", "sbatch")
    return all(shutil.which(program, path=path) for program in programs) and can_make_hosts()


class Job(NamedTuple):
    id: str
    name: str
    state: str


class Slurm:
    """All that `host` starts uses this cluster. `close` it before the sandbox."""

    def __init__(self, sandbox):
        self.folder = sandbox.shared / "slurm"
        self.folder.mkdir()
        self.host = Network(sandbox, shares_files=True).add("localhost")
        config = self.folder / "slurm.conf"
        config.write_text(_CONFIG.format(folder=self.folder))
        (self.folder / "gres.conf").write_text("NodeName=b Name=gpu File=/dev/null,/dev/zero\n")
        self.host.export(SLURM_CONF=config)
        # The host's own, for sockets, whose paths must be short.
        self.run("sh", "-ec", "mount -t tmpfs -o mode=755 none /run; mkdir -m 755 /run/munge")
        self._start_munge()
        self.host.spawn("/usr/sbin/slurmctld", "-D").wait_to_say("Running as primary controller")
        for node in ("a", "b"):
            self.host.spawn("/usr/sbin/slurmd", "-D", "-N", node)
        wait_for(lambda: self.run("sinfo", "-h", "-o", "%T").split() == ["idle"], "Slurm's nodes")

    def _start_munge(self):
        self.run("/usr/sbin/mungekey", "--create", "--keyfile=/run/munge/key")
        files = ("--key-file=/run/munge/key", "--seed-file=/run/munge/seed")
        self.host.spawn("/usr/sbin/munged", "--foreground", *files).wait_to_say("work thread")

    def run(self, *args):
        return self.host.spawn(*args).wait().out

    def jobs(self, states="pending,running,completing"):
        lines = self.run("squeue", "-h", "-t", states, "-o", "%i %j %T").splitlines()
        return sorted(Job(*line.split()) for line in lines)

    def close(self):
        self.host.kill_all()
