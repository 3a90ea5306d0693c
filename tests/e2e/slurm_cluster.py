"""A real Slurm on made-up machines, in a network namespace that has only a loopback interface.

    give_device_files(machine, {1: "nvidia0"})
    with Cluster({"a": machine.start()}) as cluster:
        cluster.call("srun", "--gres=gpu:1", "true")

To time commands, run the whole timing loop behind `cluster.enter`, with `cluster.env`.
"""

import os
import shutil
import stat

from harness import Machine, children_of, read_line, until

PROGRAMS = ["slurmctld", "slurmd", "srun", "munged", "ip", "unshare", "nsenter"]
AVAILABLE = os.geteuid() == 0 and all(
    shutil.which(program, path="/usr/bin:/usr/sbin") for program in PROGRAMS
)

SETTINGS = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={root}/munge.socket
StateSaveLocation={root}/state
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/%n.pid
SlurmdSpoolDir={root}/spool-%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerType=sched/builtin
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
ReturnToService=2
GresTypes=gpu
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def give_device_files(machine, files):
    """Makes what the kernel would show, for {bus: "nvidia0"} or {bus: "dri/renderD128"}."""
    for bus, file in files.items():
        address = f"0000:{bus:02x}:00.0"
        if file.startswith("nvidia"):
            text = f"Model: \t\t GeForce\nDevice Minor: \t {file[6:]}\nGPU Excluded:\t No\n"
            machine.write(f"proc/driver/nvidia/gpus/{address}/information", text)
        else:
            machine.write(f"sys/bus/pci/devices/{address}/drm/{file[4:]}/dev", "")
        if os.geteuid() == 0:
            (machine.root / "dev/dri").mkdir(parents=True, exist_ok=True)
            os.mknod(machine.root / "dev" / file, stat.S_IFCHR | 0o666, os.makedev(1, 3))


class Cluster:
    """`nodes` maps names to machines whose daemons run. Slurm gets what those export."""

    def __init__(self, nodes, cpus=4):
        self.nodes, self.cpus = nodes, cpus
        self.head = Machine(next(iter(nodes.values())).install)
        self.env = {**self.head.env, "SLURM_CONF": str(self.head.root / "slurm.conf")}
        self.enter = None

    def __enter__(self):
        try:
            self.configure()
            self.start()
        except BaseException:
            print(*(log.read_text() for log in self.head.root.glob("*.log")), sep="\n")
            self.head.close()
            raise
        return self

    def __exit__(self, *exception):
        self.head.close()

    def configure(self):
        root = self.head.root
        settings, gres = SETTINGS.format(root=root, host=os.uname().nodename.split(".")[0]), ""
        for port, (name, machine) in enumerate(self.nodes.items(), 7001):
            exported = machine.ctl("export", "slurm", "--node", name).stdout
            line = exported.splitlines()[1].removeprefix("# ")
            settings += f"{line} NodeAddr=127.0.0.1 Port={port} CPUs={self.cpus}\n"
            gres += exported
            self.head.write(f"{name}.env", f"export CLDEV_SOCKET={machine.socket}\n")
            (root / f"spool-{name}").mkdir()
        # Real nodes have their daemons at one path. One node does without the prolog's cost.
        self.env["CLDEV_SOCKET"] = str(machine.socket)
        if len(self.nodes) > 1:
            prolog = self.head.write("prolog", f'#!/bin/sh\ncat "{root}/$SLURMD_NODENAME.env"\n')
            prolog.chmod(0o755)
            settings += f"TaskProlog={prolog}\n"
        self.head.write("slurm.conf", settings)
        self.head.write("gres.conf", gres)
        self.head.write("munge.key", os.urandom(128)).chmod(0o600)
        (root / "state").mkdir()

    def start(self):
        # Slurm resolves no name on a machine whose only address is 127.0.0.1.
        network = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo up && read -r _"
        # The servers get a PID namespace, which takes every job and step with it when it ends.
        apart = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
        keeper = self.head.popen([*apart, "sh", "-c", network])
        assert read_line(keeper.stdout) == "up\n", keeper.stderr.read()
        self.enter = ["nsenter", f"--target={children_of(keeper.pid)[0]}", "--net"]

        root = self.head.root
        files = [f"--{kind}-file={root}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self.serve("munged", "munged", "-F", "--force", f"--socket={root}/munge.socket", *files)
        until((root / "munge.socket").exists)
        self.serve("slurmctld", "slurmctld", "-D")
        until(lambda: "UP" in self.call("scontrol", "ping", status=None).stdout)
        for name in self.nodes:
            self.serve(name, "slurmd", "-D", "-N", name)
        until(lambda: self.call("sinfo", "-hNo%t").stdout.split() == ["idle"] * len(self.nodes))

    def serve(self, name, *command):
        with open(self.head.root / f"{name}.log", "wb") as log:
            self.popen(["--pid", "--mount", *command], stdout=log, stderr=log)

    def popen(self, command, **options):
        return self.head.popen([*self.enter, *command], env=self.env, **options)

    def call(self, *command, **options):
        return self.head.call(*self.enter, *command, env=self.env, **options)
