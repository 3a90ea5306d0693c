"""The configuration file."""

import signal

import pytest

from harness import PATIENCE, until
from models import cards, pocl, xeon

CLEAN = """\
# A comment.
[cldevd]
max_shares = 1
max_time = 2h
skip_drivers = sim1.icd

[devices quick]
match = device=gpu0|gpu1
tags = fast, lab

[devices broken]
match = pci=03:00.0
exclude = yes
"""

SAVED_AS = {
    "clean": CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "BOM": "\ufeff" + CLEAN.partition("\n")[2],
    "upper case": CLEAN.upper(),
    "stray spaces": CLEAN.replace("\n", " \t\n  ")
    .replace(" = ", "\t=   ")
    .replace("[", "[ ")
    .replace("]", " ]"),
    "no spaces": CLEAN.replace(" = ", "=").rstrip(),
    "comments after values": CLEAN.replace("2h", "2 h  # a night is too long").replace(
        "yes", "yes ; for now"
    ),
    "no first section": CLEAN.replace("[cldevd]", ""),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_it_reads_the_same_however_it_was_saved(machine, form):
    machine.add(cards(4), pocl(xeon())).start(SAVED_AS[form])
    assert list(machine.devices()) == ["gpu0", "gpu1", "gpu3"]
    assert [device["id"] for device in machine.json("devices", "tag=lab tag=Fast")] == [
        "gpu0",
        "gpu1",
    ]
    assert (
        "excluded by the configuration"
        in machine.ctl("run", "-r", "device=gpu2", "true", status=78).stderr
    )
    machine.ctl("run", "--time", "121m", "true", status=77)
    assert {machine.job("--share", "1G").granted().devices for _ in range(2)} == {"gpu0", "gpu1"}


@pytest.mark.parametrize(
    "text, line, cause",
    [
        ("\n\nmax_share = 2", 3, 'did you mean "max_shares"'),
        ("max_shares = 0", 1, "above 0"),
        ("max_time = 90", 1, "with a unit"),
        ("outside_threshold = big", 1, "not a size"),
        ("admin_group = no-such-group", 1, 'no group "no-such-group"'),
        ("max_shares = 2\njust words\nmax_time = x", 2, "name = value"),
        ("[cldevd\n", 1, "[section]"),
        ("[gpus]\nexclude = yes", 2, "no section"),
        ("exclude = yes", 1, "[devices NAME]"),
        ("[devices a]\nexclude = yes", 2, "needs `match"),
        ("[devices a]\nmatch = memry>1G", 2, 'did you mean "memory"'),
        ("[devices a]\nmatch = gpu\nexclude = perhaps", 3, "yes nor no"),
        ("[devices a]\nmatch = gpu\n[devices a]\nmatch = cpu", 4, "has one already"),
        ("skip_drivers = " + "x" * 9000, 1, "longer than"),
        ("max_shares = 2".encode("utf-16"), 1, "UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_error_names_the_file_the_line_and_the_cause(machine, text, line, cause):
    machine.write("cldevd.conf", text)
    message = machine.call("cldevd", "--check-config", "--config", machine.config, status=78).stderr
    assert f"{machine.config}:{line}: " in message and cause in message


def test_no_file_is_needed_unless_one_is_named(machine):
    assert machine.call("cldevd", "--check-config").stderr == ""
    assert (
        "No such file"
        in machine.call("cldevd", "--check-config", "--config", "typo", status=78).stderr
    )


def test_a_reload_applies_and_a_bad_one_keeps_the_settings_and_every_lease(machine):
    machine.add(cards(2)).start("max_devices_per_user = 1")
    holder, waiter = machine.job().granted(), machine.job().waiting()
    machine.write("cldevd.conf", "max_devices_per_user = 2\nnonsense")
    machine.daemon.send_signal(signal.SIGHUP)
    until(lambda: "cldevd.conf:2" in machine.log())
    assert [lease["state"] for lease in machine.json("leases")] == ["held", "waiting"]

    machine.write("cldevd.conf", "max_devices_per_user = 2")
    machine.daemon.send_signal(signal.SIGHUP)
    assert list(machine.leases()) == [holder.id, waiter.granted().id]


def test_excluding_a_device_lets_its_lease_finish_and_refuses_its_waiters(machine):
    machine.add(cards(2)).start()
    holder, waiter = machine.job().granted(), machine.job("-r", "device=gpu0").waiting()
    machine.write("cldevd.conf", "[devices out]\nmatch = device=gpu0\nexclude = yes")
    machine.daemon.send_signal(signal.SIGHUP)
    assert waiter.process.wait(PATIENCE) == 78 and machine.states()["gpu0"] == "leased"
    holder.finish()
    assert list(machine.devices()) == ["gpu1"]
