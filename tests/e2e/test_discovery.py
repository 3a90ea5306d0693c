"""Scans: drivers that misbehave, devices that come and go, the PCI bus and displays."""

import contextlib
import json
import shutil
import signal
import sys
from pathlib import Path

import pytest

from harness import BUILD, children_of, until
from models import (
    AMD,
    INTEL,
    NVIDIA,
    cards,
    clover,
    cuda,
    geforce,
    intel_gpu,
    mesa_radeon,
    neo,
    pocl,
    radeon,
    rocm,
    xeon,
)
from sysfs import add_connector, add_gpu, use_system_drivers

FAULTS = ["crash", "abort", "exit", "hang", "babble", "flood", "error", "many", "null"]
LOST = 1


def probes_of(machine, library):
    found = []
    for pid in children_of(machine.daemon.pid):
        with contextlib.suppress(OSError):
            found += [pid] * (library in Path(f"/proc/{pid}/cmdline").read_text())
    return found


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failing_driver_costs_only_its_own_devices(machine, fault):
    machine.add(rocm(radeon(2), fault=fault), cards(1), pocl(xeon())).start("probe_timeout = 1s")
    assert list(machine.devices()) == ["gpu0", "cpu0"]
    machine.ctl("run", "true")
    assert "sim0.icd" in machine.log()
    until(lambda: children_of(machine.daemon.pid) == [])


def test_a_driver_that_prints_is_heard_by_nobody(machine):
    machine.add(cuda(geforce(1), fault="chatter")).start()
    assert list(machine.devices()) == ["gpu0"] and "greets" not in machine.log()


def test_oversized_answers_leave_the_device_listed(machine):
    machine.add(cuda(geforce(1, name="n" * 5000, VERSION="v" * 100000))).start()
    device = machine.devices()["gpu0"]
    assert (len(device["name"]), device["opencl"]) == (256, None)


def test_only_the_first_scan_makes_a_request_wait(machine):
    machine.add(cards(1), pocl(xeon())).start("probe_timeout = 1h").devices()
    machine.set_driver("sim1", pocl(xeon(), fault="hang"))
    for _ in range(5):
        machine.popen(["cldevctl", "rescan"])
    until(lambda: children_of(machine.daemon.pid))
    machine.job().granted()
    until(lambda: len(children_of(machine.daemon.pid)) == 1)
    assert machine.restart().states()["gpu0"] == "leased"
    machine.ctl("run", "-r", "cpu", "true")


def test_leases_can_be_listed_during_the_first_scan(machine):
    machine.add(pocl(xeon(), fault="hang")).start("probe_timeout = 1h")
    assert machine.leases() == {}


@pytest.mark.root
def test_probes_that_cannot_be_killed_do_not_pile_up(machine):
    freezer = Path("/sys/fs/cgroup/freezer") / machine.root.name
    try:
        freezer.mkdir()
    except OSError:
        pytest.skip("needs the freezer of cgroup v1, the one way to make a process unkillable")
    try:
        machine.add(cards(1), pocl(xeon(), fault="hang")).start("probe_timeout = 2s")
        (stuck,) = until(lambda: probes_of(machine, "sim1.so"))
        (freezer / "cgroup.procs").write_text(str(stuck))
        (freezer / "freezer.state").write_text("FROZEN")
        machine.ctl("run", "true")
        for _ in range(3):
            machine.ctl("rescan")
            assert probes_of(machine, "sim1.so") == [stuck]
        machine.set_driver("sim1", pocl(xeon()))
    finally:
        (freezer / "freezer.state").write_text("THAWED")
        until(lambda: not (freezer / "cgroup.procs").read_text())
        freezer.rmdir()
    until(lambda: machine.ctl("rescan") and "cpu0" in machine.devices())


@pytest.mark.parametrize(
    "requirement", ["", "fp64", "memory>=1G", "gpu else cpu", "gpu fp16 else any"]
)
def test_no_request_lands_on_the_cpu_because_a_driver_failed(machine, requirement):
    machine.add(cuda(geforce(1), fault="crash"), pocl(xeon())).start()
    message = machine.ctl("run", "-r", requirement, "true", status=78).stderr
    assert "sim0.icd crashed" in message and "doctor" in message
    for willing in ("cpu", "any", "type=gpu|cpu"):
        machine.ctl("run", "-r", willing, "true")


def test_no_request_lands_on_the_integrated_gpu_because_a_driver_failed(machine):
    use_system_drivers(machine.add(cuda(geforce(1), fault="crash"), neo(intel_gpu())))
    add_gpu(machine, "0000:00:02.0", INTEL)
    add_gpu(machine, "0000:01:00.0", NVIDIA)
    machine.start()
    for requirement in ("", "gpu"):
        assert "0000:01:00.0" in machine.ctl("run", "-r", requirement, "true", status=78).stderr
    for willing in ("integrated", "vendor=intel", "gpu any"):
        machine.ctl("run", "-r", willing, "true")


def test_a_gpu_on_the_bus_without_a_driver_refuses_the_vague_request(machine):
    add_gpu(machine.add(pocl(xeon())), "0000:03:00.0", AMD)
    add_gpu(machine, "0000:04:00.0", 0x1A03)  # a server's management display
    machine.start().ctl("run", "true")  # OCL_ICD_VENDORS says that this is the whole machine
    use_system_drivers(machine.stop()).start()
    message = machine.ctl("run", "true", status=78).stderr
    assert "the amd GPU at 0000:03:00.0" in message and "04:00" not in message
    machine.ctl("run", "-r", "gpu else cpu", "true")


def test_nvidias_library_is_found_without_an_icd_file(machine):
    library = machine.write(
        "lib/libnvidia-opencl.so.1", (BUILD / ".libs/sim-driver.so").read_bytes()
    )
    machine.write("lib/libnvidia-opencl.so.1.json", json.dumps(cards(1)))
    machine.env["LD_LIBRARY_PATH"] += f":{library.parent}"
    assert list(machine.add(pocl(xeon())).start().devices()) == ["cpu0"]
    del machine.stop().env["OCL_ICD_VENDORS"]
    machine.env["OPENCL_VENDOR_PATH"] = str(machine.vendors)
    assert list(machine.start().devices()) == ["gpu0", "cpu0"]
    assert machine.program().list()[0]["devices"][0]["tag"] == "bus1"
    assert "nvidia.icd is missing" in machine.ctl("doctor").stdout


@pytest.mark.parametrize("form", ["{folder}", "{folder}/sim0.icd", "{root}/drivers/sim0.so"])
def test_ocl_icd_vendors_takes_the_forms_that_loaders_take(machine, form):
    machine.add(cards(1)).env["OCL_ICD_VENDORS"] = form.format(
        folder=machine.vendors, root=machine.root
    )
    (machine.vendors / "sim0.icd").write_bytes(
        f"\ufeff {machine.root}/drivers/sim0.so \r\n".encode()
    )
    assert list(machine.start().devices()) == ["gpu0"]


def test_one_library_under_two_names_is_one_driver(machine):
    machine.add(pocl(xeon(), xeon()))
    (machine.root / "drivers/alias.so").symlink_to("sim0.so")
    (machine.root / "drivers/alias.so.json").symlink_to("sim0.so.json")
    (machine.vendors / "twin.icd").write_text(f"{machine.root}/drivers/alias.so\n")
    assert [len(device["views"]) for device in machine.start().json("devices")] == [1, 1]
    assert {finding["level"] for finding in machine.json("doctor")} == {"ok"}


def test_the_daemon_ignores_its_own_masks_and_loads_no_driver(machine):
    machine.add(cards(2)).start(env={"CUDA_VISIBLE_DEVICES": "1"})
    assert list(machine.devices()) == ["gpu0", "gpu1"]
    maps = Path(f"/proc/{machine.daemon.pid}/maps").read_text()
    assert "sim0" not in maps and "OpenCL" not in maps and "nvidia" not in maps


def test_a_device_that_vanishes_is_lost_and_returns_with_its_id(machine):
    machine.add(cards(2), pocl(xeon())).start()
    holder = machine.client()
    holder.acquire("device=gpu0", 0)
    machine.set_driver("sim0", cuda(geforce(2)))
    machine.daemon.send_signal(signal.SIGHUP)
    until(lambda: holder.notice(0) == LOST)
    assert machine.states() == {"gpu0": "lost", "gpu1": "free", "cpu0": "free"}
    holder.release(0)
    waiter = machine.job("-r", "device=gpu0 else cpu").waiting()
    assert "lost" in waiter.message
    assert machine.restart().states()["gpu0"] == "lost"

    machine.set_driver(
        "sim0",
        cuda(geforce(2), geforce(0x80), geforce(1), geforce(0, PCI_BUS_INFO_KHR=[0, 0, 5, 0])),
    )
    machine.ctl("rescan")
    assert waiter.granted().devices == "gpu0"
    assert [device["pci"][5:7] for device in machine.json("devices")[:4]] == [
        "01",
        "02",
        "00",
        "80",
    ]


def test_a_driver_that_fails_later_makes_requests_wait_and_not_fall_back(machine):
    machine.add(cards(1), pocl(xeon())).start().devices()
    machine.set_driver("sim0", cuda(fault="crash"))
    machine.ctl("rescan")
    assert "gpu0 is lost" in machine.ctl("run", "--no-wait", "true", status=75).stderr


def test_ids_outlast_a_restart_but_not_a_reboot(machine):
    machine.add(cards(2)).start().devices()
    machine.stop().set_driver("sim0", cuda(geforce(2)))
    assert machine.start().states() == {"gpu0": "lost", "gpu1": "free"}
    machine.stop().write("proc/sys/kernel/random/boot_id", "second-boot\n")
    assert list(machine.start().devices()) == ["gpu0"]


def test_a_leased_card_is_not_offered_again_under_another_guise(machine):
    machine.add(rocm(radeon(5)), clover(mesa_radeon(), mesa_radeon())).start()
    holder = machine.job().granted()
    machine.set_driver("sim0", rocm(fault="crash"))
    machine.ctl("rescan")
    assert machine.states() == {"gpu0": "lost"}
    holder.finish()
    machine.ctl("rescan")
    assert machine.states() == {"gpu0": "lost"}


def test_a_drain_holds_while_only_a_driver_without_addresses_lists_the_card(machine):
    machine.add(rocm(radeon(5)), clover(mesa_radeon())).start().ctl("drain", "gpu0")
    machine.set_driver("sim0", rocm(fault="crash"))
    machine.ctl("rescan")
    assert machine.states() == machine.restart().states() == {"gpu0": "drained"}


def test_a_card_that_is_leased_by_position_stays_alone_when_addresses_appear(machine):
    machine.add(rocm(), clover(mesa_radeon(), mesa_radeon())).start()
    holder = machine.job("-r", "device=gpu1").granted()
    machine.set_driver("sim0", rocm(radeon(5)))
    machine.ctl("rescan")
    waiter = machine.job().waiting()
    holder.finish()
    waiter.granted()


def test_a_leased_card_keeps_its_lease_when_another_driver_joins(machine):
    machine.add(rocm(), clover(mesa_radeon())).start()
    machine.job().granted()
    machine.set_driver("sim0", rocm(radeon(5)))
    machine.ctl("rescan")
    assert machine.states() == {"gpu0": "leased"} and len(machine.devices()["gpu0"]["views"]) == 2


@pytest.mark.root
def test_a_hot_plug_event_starts_a_scan(machine):
    if machine.call("unshare", "--net", "true", status=None).returncode:
        pytest.skip("needs a network namespace, to keep the event away from the real machine")
    machine.add(cards(1)).start(before=["unshare", "--net"]).devices()
    machine.set_driver("sim0", cards(2))
    send = (
        "import socket; link = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, 15)\n"
        "try: link.sendto(b'add@/x\\0ACTION=add\\0SUBSYSTEM=drm\\0', (0, 1))\n"
        "except ConnectionRefusedError: pass"
    )
    machine.call("nsenter", f"--net=/proc/{machine.daemon.pid}/ns/net", sys.executable, "-c", send)
    until(lambda: "gpu1" in machine.devices())


def displays(machine):
    return [device["display"] for device in machine.json("devices")]


def test_displays_are_found_by_connector_by_nvml_and_by_watchdog(machine):
    fleet = [geforce(1), geforce(2, KERNEL_EXEC_TIMEOUT_NV=1), geforce(3)]
    machine.add(cuda(*fleet), rocm(radeon(4), radeon(5), radeon(6)))
    for bus in range(1, 7):
        add_gpu(machine, f"0000:0{bus}:00.0", NVIDIA if bus < 4 else AMD)
    machine.write("nvml.json", json.dumps({"cards": [{"pci": "0000:01:00.0", "display": True}]}))
    machine.write("sys/bus/pci/devices/0000:03:00.0/boot_vga", "1\n")
    add_connector(machine, "0000:04:00.0", "card0-DP-1", "connected", "disabled")
    add_connector(machine, "0000:05:00.0", "card1-HDMI-A-1", "unknown", "enabled")
    add_connector(machine, "0000:06:00.0", "card2-DP-2", "disconnected", "disabled")
    add_connector(machine, "0000:06:00.0", "card2-Writeback-1", "connected", "disabled")
    machine.start()
    assert displays(machine) == [True, True, False, True, True, False]

    machine.stop().start(
        "[devices a]\nmatch = device=gpu1\ndisplay = no\n"
        "[devices b]\nmatch = pci=06:00.0\ndisplay = yes"
    )
    assert displays(machine) == [True, False, False, True, True, True]
    shutil.rmtree(machine.root / "sys/class/drm/card0-DP-1")
    machine.ctl("rescan")
    assert displays(machine)[3] is False


def test_a_hanging_nvml_costs_only_what_it_would_have_said(machine):
    add_gpu(machine.add(neo(intel_gpu())), "0000:00:02.0", INTEL)
    add_connector(machine, "0000:00:02.0", "card0-eDP-1", "connected", "enabled")
    machine.write("nvml.json", '{"hang": true}')
    assert machine.start("probe_timeout = 1s").devices()["gpu0"]["display"]


def test_a_holder_is_told_when_its_device_is_back(machine):
    machine.add(cards(1)).start()
    holder = machine.client()
    holder.acquire("", 0)
    for platform, notice in ((cuda(), LOST), (cards(1), 0)):
        machine.set_driver("sim0", platform)
        machine.ctl("rescan")
        assert holder.notice(0) == notice
