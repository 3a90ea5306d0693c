"""Devices that someone computes on without a lease."""

import json
import os

import pytest

from harness import children_of, never, until
from models import AMD, G, cards, radeon, rocm, uuid_of
from sysfs import add_connector, add_gpu


def set_processes(machine, *processes, **more):
    """On the first of two cards."""
    first = {"uuid": f"GPU-{uuid_of(1)}", "processes": processes, "used": 3 * G, "utilisation": 87}
    machine.write(
        "nvml.json", json.dumps({"cards": [first, {"uuid": f"GPU-{uuid_of(2)}"}], **more})
    )


@pytest.fixture
def watched(machine):
    set_processes(machine.add(cards(2)))
    machine.start().devices()
    return machine


def test_a_card_in_use_is_withheld_named_and_granted_when_it_clears(watched):
    outsider = watched.popen(["sleep", "60"])
    set_processes(watched, [outsider.pid, 2 * G])
    assert watched.job().granted().devices == "gpu1"
    waiter = watched.job().waiting()
    user = watched.leases()[waiter.id]["user"]
    assert (
        f"gpu0 is in use outside any lease, by pid {outsider.pid} ({user}, sleep)" in waiter.message
    )
    device = watched.devices()["gpu0"]
    assert (device["state"], device["outsiders"][0]["pid"]) == ("outside", outsider.pid)
    assert "3G/24G" in (status := watched.ctl().stdout) and "87%" in status
    set_processes(watched)
    assert waiter.granted().devices == "gpu0"


def test_it_is_looked_at_before_every_grant(watched):
    for _ in range(3):
        set_processes(watched, [1, 2 * G])
        watched.ctl("run", "--no-wait", "-r", "device=gpu0", "true", status=75)
        set_processes(watched)
        watched.ctl("run", "--no-wait", "-r", "device=gpu0", "true")


def test_a_busy_machine_starts_nvml_once(watched):
    before = (watched.root / "nvml.json.starts").read_text()
    assert watched.client().cycle("", 200)["result"] == 0
    assert (watched.root / "nvml.json.starts").read_text() == before


def test_nothing_is_polled_while_nobody_waits(watched):
    set_processes(watched, [1, 2 * G])
    assert watched.states()["gpu0"] == "outside"
    (probe,) = until(lambda: len(pids := children_of(watched.daemon.pid)) == 1 and pids)
    with open(f"/proc/{probe}/io") as io:
        before = io.read()
        assert never(lambda: (io.seek(0), io.read())[1] != before, 1.2)


def test_with_every_card_drained_nothing_keeps_their_driver_open(watched):
    watched.ctl("drain", "--all", "--wait")
    until(lambda: children_of(watched.daemon.pid) == [], patience=20)


def test_graphics_and_use_below_the_threshold_do_not_count(watched):
    assert watched.devices()["gpu0"]["memory_used"] == 3 * G and watched.states()["gpu0"] == "free"
    set_processes(watched, [1, 100_000_000])
    assert watched.states()["gpu0"] == "free"
    assert watched.stop().start("outside_threshold = 50M").states()["gpu0"] == "outside"


def test_a_holders_own_work_and_the_context_that_it_keeps_do_not_count(watched):
    client = watched.client()
    client.acquire("", 0)
    set_processes(watched, [client.process.pid, 20 * G])
    assert watched.states()["gpu0"] == "leased"
    client.release(0)
    assert watched.states()["gpu0"] == "outside"
    set_processes(watched, [client.process.pid, 550_000_000])
    assert watched.states()["gpu0"] == "free"


def test_the_one_outsider_may_itself_lease_the_card(watched):
    client = watched.client()
    set_processes(watched, [client.process.pid, 2 * G])
    assert client.acquire("device=gpu0", -1)["result"] == 0


def test_a_hanging_nvml_delays_one_grant_and_stops_nothing_else(watched):
    set_processes(watched, hang=True)
    job = watched.job()
    assert watched.leases() == {}
    job.granted()
    assert "cannot be seen" in watched.log()
    watched.ctl("run", "--no-wait", "true")


def test_amd_cards_go_by_their_counters_and_with_a_display_by_their_processes(machine):
    machine.add(rocm(radeon(3), radeon(4)))
    for node, bus in enumerate((3, 4)):
        add_gpu(machine, f"0000:0{bus}:00.0", AMD, mem_info_vram_used=2 * G, gpu_busy_percent=5)
        machine.write(f"sys/class/kfd/kfd/topology/nodes/{node}/gpu_id", f"{bus}000\n")
        machine.write(
            f"sys/class/kfd/kfd/topology/nodes/{node}/properties",
            f"simd_count 4\nlocation_id {bus << 8}\ndomain 0\n",
        )
    add_connector(machine, "0000:04:00.0", "card1-DP-1", "connected", "enabled")
    assert machine.start().states() == {"gpu0": "outside", "gpu1": "free"}
    machine.write(f"sys/class/kfd/kfd/proc/{os.getpid()}/vram_4000", f"{G}\n")
    waiter = machine.job().waiting()
    assert f"gpu1 is in use outside any lease, by pid {os.getpid()}" in waiter.message
    machine.write("sys/bus/pci/devices/0000:03:00.0/mem_info_vram_used", "15000000\n")
    assert waiter.granted().devices == "gpu0"


def test_programs_that_keep_their_contexts_take_turns_also_after_a_restart(watched):
    clients = [watched.client() for _ in range(20)]
    for count, client in enumerate(clients, 1):
        assert client.cycle("device=gpu0", 3)["result"] == 0
        set_processes(watched, *([one.process.pid, 545_000_000] for one in clients[:count]))
    assert watched.restart().states()["gpu0"] == "free"


def test_outsiders_that_wait_for_the_card_do_not_wait_for_each_other(watched):
    first, second = watched.client(), watched.client()
    set_processes(watched, [first.process.pid, 2 * G], [second.process.pid, 2 * G])
    watched.job("-r", "device=gpu0").waiting()
    for client in (second, first):
        client.send("acquire", "device=gpu0", -1)
    assert first.receive()["result"] == 0
    first.process.kill()
    set_processes(watched, [second.process.pid, 2 * G])
    assert second.receive()["result"] == 0
