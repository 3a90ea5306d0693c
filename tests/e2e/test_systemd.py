"""The shipped units, and the daemon's side of systemd's protocols."""

import json
import re
import shutil
import socket

import pytest

from booted import Booted
from harness import PATIENCE, Job, never, until
from models import cards

needs_analyze = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")


def unit(machine, name):
    return next(machine.install.folder.glob(f"**/systemd/{name}"))


def test_readiness_watchdog_and_a_clean_stop_are_announced(machine):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(machine.root / "notify"))
        manager.settimeout(PATIENCE)
        machine.add(cards(1)).start(
            env={"NOTIFY_SOCKET": manager.getsockname(), "WATCHDOG_USEC": 200_000}
        )
        assert [manager.recv(100) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        machine.stop()
        until(lambda: manager.recv(100) == b"STOPPING=1")
    assert not machine.socket.exists()


@needs_analyze
def test_an_inherited_socket_is_used_and_left_in_place(machine):
    machine.socket.parent.mkdir()
    passed = [f"--setenv={name}" for name in machine.env]
    machine.add(cards(1)).start(
        before=["systemd-socket-activate", "--listen", machine.socket, *passed]
    )
    machine.ctl("run", "true")
    assert machine.stop().socket.exists()


@needs_analyze
@pytest.mark.parametrize(
    "name",
    ["system/cldevd.service", "system/cldevd.socket", "user/cldevd.service", "user/cldevd.socket"],
)
def test_systemd_finds_no_mistake_in_a_unit(machine, name):
    for each in unit(machine, name).parent.iterdir():
        machine.write(
            f"units/{each.name}",
            re.sub(r"=\S+/cldevd\b", f"={machine.install.bin}/cldevd", each.read_text()),
        )
    file = machine.root / "units" / name.split("/")[1]
    result = machine.call("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", file)
    assert "cldevd" not in result.stderr


@needs_analyze
def test_the_service_is_hardened(machine):
    service = unit(machine, "system/cldevd.service")
    report = machine.call("systemd-analyze", "security", "--offline=true", service).stdout
    assert float(re.search(r"exposure level for \S+ (\d+\.\d)", report)[1]) <= 2.5


@pytest.fixture
def booted(machine):
    settings = "WatchdogSec=2\nRestartSec=0\n"
    settings += "Environment=CLDEV_ROOT=/etc/made-up OCL_ICD_VENDORS=/etc/OpenCL/vendors"
    system = Booted(machine, settings)
    try:
        system.boot()
        yield system
    finally:
        system.close()


@pytest.mark.root
@pytest.mark.plain
def test_the_units_under_a_real_systemd(machine, booted):
    def job():
        return Job(
            machine.popen(booted.inside("cldevctl", "run", "sh", "-c", Job.SCRIPT, uid=1000))
        )

    def ctl(*arguments, **options):
        return machine.call(*booted.inside("cldevctl", *arguments), **options).stdout

    def leases():
        return [
            (lease["id"], lease["state"], lease["uid"])
            for lease in json.loads(ctl("leases", "--json"))
        ]

    booted.systemctl("enable", "--now", "cldevd.socket")
    assert booted.show("ActiveState") == "inactive"
    holder, waiter = job().granted(), job().waiting()
    expected = [(holder.id, "held", 1000), (waiter.id, "waiting", 1000)]
    assert (holder.devices, booted.show("ActiveState"), leases()) == ("cpu0", "active", expected)
    pid = booted.show("MainPID")
    assert machine.call(*booted.inside("stat", "-c", "%U", f"/proc/{pid}")).stdout == "cldev\n"
    assert never(lambda: booted.show("MainPID") != pid, 2.5)  # the watchdog is fed

    config = "/etc/made-up" + machine.install.make("print-configfile").strip()
    write = 'mkdir -p "${0%/*}" && printf "$1" >"$0"'
    machine.call(
        *booted.inside("sh", "-c", write, config, "[devices all]\nmatch = cpu\ntags = new")
    )
    booted.systemctl("reload", "cldevd")
    until(lambda: "tag=new" in ctl("devices"))
    machine.call(*booted.inside("sh", "-c", write, config, "nonsense"))
    booted.systemctl("reload", "cldevd", status=1)
    assert booted.show("MainPID") == pid and leases() == expected
    machine.call(*booted.inside("rm", config))

    booted.systemctl("restart", "cldevd")
    assert leases() == expected
    booted.systemctl("stop", "cldevd.socket", "cldevd")
    ctl("run", "true", status=69)
    booted.systemctl("start", "cldevd.socket")
    assert leases() == expected
    for how in ("KILL", "STOP"):  # the second is for the watchdog to find
        pid = booted.show("MainPID")
        booted.systemctl("kill", "--kill-who=main", "--signal", how, "cldevd")
        until(lambda: booted.show("MainPID") not in (pid, "0"))
        assert leases() == expected
    holder.finish()
    waiter.granted()
