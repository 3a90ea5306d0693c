"""Times an installed copy beside its peers and the floor. Arguments pick sections by name.

Rivals take turns, round by round, and each figure is the median of its rounds.
"""

import contextlib
import os
import resource
import shutil
import signal
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import slurm_cluster  # noqa: E402
from harness import BUILD, POCL, Install, Machine, make_folder, read_line  # noqa: E402
from models import cards, cuda, geforce, pocl, xeon  # noqa: E402

RUN = ["cldevctl", "run", "--"]
FLOOR = "the floor: a launcher that only execs"
SPOOL = ["tsp", "-nf"]
PYTHON_CYCLE = """
import cldev, timeit
def cycle():
    with cldev.acquire("cpu"):
        pass
cycle()
print(timeit.timeit(cycle, number=5000) / 5000)
"""
SECTIONS = []
section = SECTIONS.append


def in_turn(rivals, rounds=9):
    samples = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, measure in rivals.items():
            samples[name].append(measure())
    return {name: statistics.median(values) for name, values in samples.items()}


def show(title, figures, scale=1e3, unit="ms"):
    print(f"\n{title}")
    for name, value in figures.items():
        print(f"  {name:44} {value * scale:10.2f} {unit}")


def judge(what, ratio, most=None, least=None):
    met = ratio <= most if most is not None else ratio >= least
    target = f"at most {most}" if most is not None else f"at least {least}"
    print(f"  {what:44} {ratio:10.2f}    {target}: {'met' if met else 'MISSED'}", flush=True)


def timer(machine, *command, **options):
    return lambda: float(machine.call(*command, patience=600, **options).stdout)


def commands(machine, *arguments, **options):
    return timer(machine, machine.install.tools / "bench-commands", *arguments, **options)


@contextlib.contextmanager
def running(install, *platforms, slots=4):
    """A daemon as the service runs it: runtime files in memory, and its state on disk."""
    machine = Machine(install)
    memory = Path("/dev/shm") / machine.root.name
    machine.socket = memory / "socket"
    machine.env.update(
        CLDEV_SOCKET=machine.socket, TS_SOCKET=machine.root / "spool", TS_SLOTS=slots
    )
    machine.env.update(TS_MAXFINISHED=100, TMPDIR=machine.root / "tmp", LANG="C.UTF-8")
    del machine.env["LD_LIBRARY_PATH"]
    try:
        machine.add(*platforms).start(calibrate=True).ctl("leases")
        machine.ctl("rescan", patience=600)
        machine.call("tsp", "-S", slots)  # starts its server
        yield machine
    finally:
        machine.close()
        shutil.rmtree(memory)


def processors(count):
    return pocl(xeon(), repeat=count)


def installed(rivals):
    return {name: command for name, command in rivals.items() if shutil.which(command[0])}


def library(machine, *arguments):
    return timer(machine, "bench-library", *arguments, env={"LD_LIBRARY_PATH": machine.install.lib})


def park(machine, count, requirement):
    process = machine.popen(
        ["bench-library", "park", count, requirement], {"LD_LIBRARY_PATH": machine.install.lib}
    )
    assert read_line(process.stdout, 600), process.stderr.read()
    return process


@section
def overhead(install):
    with running(install, processors(4)) as machine:
        wrappers = {"cldevctl run": RUN, "tsp -nf": SPOOL, "flock": ["flock", "lock"]}
        rivals = {"true": commands(machine, "once", 200, "true")}
        wrappers[FLOOR] = ["bench-floor"]
        for name, wrapper in wrappers.items():
            rivals[name] = commands(machine, "once", 200, *wrapper, "true")
        for name, wrapper in installed({"GNU sem": ["sem", "--will-cite", "--fg", "-j4"]}).items():
            rivals[name] = commands(machine, "once", 1, *wrapper, "true")
        times = in_turn(rivals)
    added = {name: value - times["true"] for name, value in times.items()}
    show("One job", times)
    judge("added by run / by tsp", added["cldevctl run"] / added["tsp -nf"], most=0.5)
    judge("added by run / by flock", added["cldevctl run"] / added["flock"], most=1)


@section
def handover(install):
    with running(install, processors(1), slots=1) as machine:
        wrappers = {
            "bare start": [],
            "the floor: a lock, then exec": ["bench-floor", "--turn"],
            "cldevctl run": RUN,
            "tsp -nf": SPOOL,
            "flock": ["flock", "lock"],
        }
        times = in_turn(
            {
                name: commands(machine, "handover", 15, *wrapper)
                for name, wrapper in wrappers.items()
            }
        )
    show("From killing the holder to the next command", times)
    above = {name: value - times["bare start"] for name, value in times.items()}
    judge("above the bare start, run / tsp", above["cldevctl run"] / above["tsp -nf"], most=0.5)


@section
def throughput(install):
    jobs = 1024
    for clients in (4, 64):
        with running(install, processors(4)) as machine:
            wrappers = {
                "true alone": [],
                FLOOR: ["bench-floor"],
                "cldevctl run": RUN,
                "tsp -nf": SPOOL,
                "flock, a lock a slot": ["flock", "{}"],
            }
            rivals = {
                name: commands(machine, "flood", clients, jobs, *wrapper, "true")
                for name, wrapper in wrappers.items()
            }
            for name, command in installed(
                {"GNU parallel": ["parallel", "-j4", "true", ":::", *range(jobs)]}
            ).items():
                rivals[name] = commands(machine, "once", 1, *command)
            rates = {name: jobs / value for name, value in in_turn(rivals, 3).items()}
        show(f"Through 4 devices, from {clients} clients", rates, 1, "jobs/s")
        judge("run / tsp", rates["cldevctl run"] / rates["tsp -nf"], least=1.3)


@section
def slurm(install):
    if not slurm_cluster.AVAILABLE:
        print("\nSlurm is left out: it needs root, slurmctld, slurmd and munge")
        return
    with running(install, cards(4)) as machine:
        slurm_cluster.give_device_files(machine, {bus: f"nvidia{bus}" for bus in range(1, 5)})
        with slurm_cluster.Cluster({"node": machine}) as cluster:
            for clients in (4, 64):
                flood = [install.tools / "bench-commands", "flood", clients, 128]
                rivals = {
                    "cldevctl run": timer(machine, *flood, *RUN, "true"),
                    "srun": timer(cluster, *flood, "srun", "--gres=gpu:1", "true"),
                }
                rates = {name: 128 / value for name, value in in_turn(rivals, 1).items()}
                show(f"Through 4 GPUs beside Slurm, from {clients} clients", rates, 1, "jobs/s")
                judge("run / srun", rates["cldevctl run"] / rates["srun"], least=100)


@section
def calls(install):
    with running(install, processors(2)) as quiet, running(
        install, processors(2)
    ) as crowded, running(install, processors(1024)) as large:
        park(crowded, 4001, "device=cpu0")
        rivals = {
            "a bare round trip": commands(quiet, "round-trip", 20000),
            "C": library(quiet, "cycle", 5000, "cpu"),
            "C, beside 4,000 waiters": library(crowded, "cycle", 5000, "cpu"),
            "C, with 1,024 devices": library(large, "cycle", 5000, "cpu"),
            "Python": timer(
                quiet, sys.executable, "-c", PYTHON_CYCLE, env={"PYTHONPATH": install.python}
            ),
        }
        times = in_turn(rivals)
    show("Acquire and release", times, 1e6, "us")
    judge("C / round trip", times["C"] / times["a bare round trip"], most=4)
    for name in list(times)[2:]:
        judge(f"{name} / C", times[name] / times["C"], most=2)


def restart_time(machine):
    machine.stop(signal.SIGKILL)
    start = time.monotonic()
    machine.start(calibrate=True).ctl("explain")
    return time.monotonic() - start


@section
def queues(install):
    with running(install, processors(1)) as small, running(install, processors(1)) as large:
        machines = {400: small, 4000: large}
        times = in_turn(
            {
                f"{count} waiters": library(machine, "drain", count, "")
                for count, machine in machines.items()
            },
            5,
        )
        show("Draining a queue", times)
        judge("4,000 / 400", times["4000 waiters"] / times["400 waiters"], most=12)

        for count, machine in machines.items():
            park(machine, count, "")
            machine.set_driver("sim0", pocl(xeon(), fault="hang"))  # so no scan can have helped
        times = in_turn(
            {
                f"{count} requests": lambda m=machine: restart_time(m)
                for count, machine in machines.items()
            },
            5,
        )
        show("From a restart to an answer", times)
        judge("4,000 / 400", times["4000 requests"] / times["400 requests"], most=12)


@section
def scale(install):
    with running(install, cuda(geforce(1), repeat=10000)) as small, running(
        install, cuda(geforce(1), repeat=100000)
    ) as large:
        machines = {"10,000": small, "100,000": large}
        times = in_turn(
            {
                name: library(machine, "context", 1, "count=all")
                for name, machine in machines.items()
            },
            3,
        )
    show("count=all, to one context", times)
    judge("100,000 / 10,000 devices", times["100,000"] / times["10,000"], most=15)


@section
def listings(install):
    with running(install, processors(4)) as usual, running(install, processors(40)) as busy:
        for factor, machine in ((1, usual), (10, busy)):
            library(machine, "cycle", 2000 * factor, "")()
            park(machine, 400 * factor, "")
        for command in (
            "status",
            "leases",
            "leases --json",
            "explain",
            "history",
            "history --summary",
        ):
            machines = {"4 devices, 400 requests, 2,200 past": usual, "ten times that": busy}
            times = in_turn(
                {
                    name: commands(machine, "once", 3, "cldevctl", *command.split())
                    for name, machine in machines.items()
                },
                3,
            )
            show(f"cldevctl {command}", times)
            judge("growth", times["ten times that"] / min(times.values()), most=10)


def status_of(machine, field):
    lines = Path(f"/proc/{machine.daemon.pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if field in line)


@section
def idling(install):
    with running(install, processors(1)) as machine:
        time.sleep(5)
        resident, before = status_of(machine, "VmRSS"), status_of(machine, "ctxt_switches")
        time.sleep(20)
        wakeups = status_of(machine, "ctxt_switches") - before
        park(machine, 4000, "cpu fp64 memory>=1G")
        print("\nThe idle daemon")
        judge("wake-ups in 20 s", wakeups, most=0)
        judge("resident MiB", resident / 1024, most=5)
        judge("KiB a waiter", (status_of(machine, "VmRSS") - resident) / 4000, most=4)


@section
def drivers(install):
    with running(install) as machine:
        for file in POCL.parent.glob("*.icd"):
            shutil.copy(file, machine.vendors)
        machine.ctl("rescan")
        machine.ctl("check", status=None, patience=600)
        names = ", ".join(file.name for file in sorted(machine.vendors.iterdir()))
        rivals = {
            "alone": ["bench-opencl", "context"],
            "under run": [*RUN, "bench-opencl", "context"],
        }
        rivals.update({"clinfo -l": ["clinfo", "-l"], "cldevctl devices": ["cldevctl", "devices"]})
        times = in_turn(
            {name: commands(machine, "once", 5, *command) for name, command in rivals.items()}
        )
        show(f"To a ready context, and listing ({names})", times)
        judge("context under run / alone", times["under run"] / times["alone"], most=1)
        judge(
            "clinfo -l / cldevctl devices", times["clinfo -l"] / times["cldevctl devices"], least=20
        )

        wrappers = {"alone": [], "under run": RUN, "under run --share": [*RUN[:2], "--share", "1G"]}
        times = in_turn(
            {
                name: timer(machine, *wrapper, "bench-opencl", "enqueue", 20000)
                for name, wrapper in wrappers.items()
            },
            21,
        )
        show("One enqueue", times, 1e9, "ns")
        judge("under the layer / alone", max(list(times.values())[1:]) / times["alone"], most=1.01)


def main():
    if not all(map(shutil.which, ["tsp", "flock", "clinfo"])):
        sys.exit("the peers are missing: ./bootstrap packages task-spooler parallel clinfo")
    names = [each.__name__ for each in SECTIONS]
    if not set(sys.argv[1:]) <= set(names):
        sys.exit(f"the sections are: {' '.join(names)}")
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 20000), hard))
    model = next(
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line
    )
    print(f"{os.cpu_count()} cores of {model.partition(': ')[2]}, Linux {os.uname().release}")
    folder = make_folder()
    try:
        install = Install(folder)
        for tool in BUILD.glob("bench-*"):
            shutil.copy(tool, install.tools)
        for each in SECTIONS:
            if each.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                each(install)
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
