"""`cldevctl doctor`: each trouble gets its cause and its fix."""

import json
import os

import pytest

from harness import ALICE, BOB, BUILD
from models import (
    AMD,
    INTEL,
    NVIDIA,
    cards,
    clover,
    cuda,
    geforce,
    mesa_radeon,
    pocl,
    radeon,
    rocm,
    rusticl,
    xeon,
)
from sysfs import add_gpu, use_system_drivers


def finding(machine, words, status, **options):
    findings = machine.json("doctor", status=status, **options)
    matches = [one for one in findings if words in one["finding"]]
    assert matches, findings
    return matches[0]


def test_a_sound_machine_has_no_fault_with_or_without_a_daemon(machine):
    machine.add(cards(1))
    assert finding(machine, "no daemon is running", 0, env={"CLDEV_SOCKET": None})["level"] == "ok"
    assert list((machine.root / "tmp").glob("cldev-*")) == []
    assert {one["level"] for one in machine.start().json("doctor")} == {"ok"}


def test_no_icd_files(machine):
    assert "pocl-opencl-icd" in finding(use_system_drivers(machine), "no .icd files", 1)["fix"]


def test_an_icd_file_that_names_a_missing_library_or_none(machine):
    (machine.add(cards(1)).vendors / "stale.icd").write_text("libgone.so\n")
    (machine.vendors / "empty.icd").write_text("\n")
    (machine.vendors / "other.icd").write_text("libm.so.6\n")
    assert "remove" in finding(machine, "stale.icd (libgone.so) cannot be loaded", 1)["fix"]
    assert finding(machine, "empty.icd names no library", 1)["level"] == "fault"
    assert finding(machine, "is no OpenCL driver", 1)["level"] == "fault"


@pytest.mark.parametrize(
    "fault, words", [("crash", "crashed (Segm"), ("hang", "hung"), ("error", "error -6")]
)
def test_a_failing_driver_and_how_to_skip_it(machine, fault, words):
    machine.add(cards(1), rocm(radeon(2), fault=fault)).start("probe_timeout = 1s")
    assert "skip_drivers = sim1.icd" in finding(machine, words, 1)["fix"]
    machine.stop().start("skip_drivers = sim1.icd")
    assert finding(machine, "skipped", 0)["level"] == "note"


def test_drivers_that_list_nothing(machine):
    machine.add(cards(1), rocm(), rusticl())
    assert finding(machine, "sim1.so) lists no device", 0)["level"] == "note"
    assert "RUSTICL_ENABLE" in finding(machine, "rusticl is not enabled", 0)["fix"]


@pytest.mark.parametrize(
    "vendor, package",
    [(NVIDIA, "nvidia-opencl-icd"), (AMD, "rocm-opencl-icd"), (INTEL, "intel-opencl-icd")],
)
def test_a_gpu_without_a_driver_and_its_package(machine, vendor, package):
    add_gpu(use_system_drivers(machine.add(pocl(xeon()))), "0000:03:00.0", vendor, driver="module")
    assert (
        package
        in finding(machine, "0000:03:00.0 is on the PCI bus (kernel driver: module)", 1)["fix"]
    )


def test_a_gpu_that_is_listed_or_kept_for_a_guest_is_no_fault(machine):
    use_system_drivers(machine.add(cards(1), clover(mesa_radeon())))
    add_gpu(machine, "0000:01:00.0", NVIDIA)
    add_gpu(machine, "0000:02:00.0", AMD)
    add_gpu(machine, "0000:03:00.0", NVIDIA, driver="vfio-pci")
    assert finding(machine, "virtual machine", 0)["level"] == "note"


@pytest.mark.root
def test_nodes_that_the_user_or_the_daemon_cannot_open(machine):
    node = machine.add(cards(1)).write("dev/dri/renderD128", "")
    node.chmod(0o660)
    os.chown(node, 0, 44)
    machine.root.chmod(0o777)
    machine.start(user=BOB)
    assert "usermod -aG video" in finding(machine, "you cannot open", 1, user=ALICE)["fix"]
    assert "SupplementaryGroups=video" in finding(machine, "the daemon cannot open", 1)["fix"]


def test_a_library_and_module_mismatch(machine):
    machine.add(cuda(), pocl(xeon())).write("nvml.json", json.dumps({"init": 18}))
    machine.write("sys/module/nvidia/version", "550.54\n")
    assert "reboot" in finding(machine, "kernel module (version 550.54)", 1)["fix"]


def test_a_loader_without_layers(machine):
    folder = machine.write(
        "cuda/libOpenCL.so.1", (BUILD / ".libs/sim-loader.so").read_bytes()
    ).parent
    env = {"LD_LIBRARY_PATH": folder}
    assert finding(machine.add(cards(1)), "does not support layers", 0, env=env)["level"] == "note"


def test_views_that_are_not_offered(machine):
    machine.add(rocm(radeon(1), radeon(2)), clover(mesa_radeon()))
    assert "any of 2 devices" in finding(machine, "on Clover is not offered", 0)["finding"]


def test_a_client_that_sees_other_devices_than_the_daemon(machine):
    machine.add(cards(1)).start().devices()
    machine.set_driver("sim0", cuda(geforce(2, name="Other")))
    assert "rescan" in finding(machine, "it grants GeForce on NVIDIA CUDA", 1)["fix"]
    assert finding(machine, "it does not offer Other", 1)["level"] == "fault"


def test_inside_a_lease_it_still_sees_the_whole_machine(machine):
    machine.add(cards(2)).start()
    assert "lists 2 devices" in machine.ctl("run", "cldevctl", "doctor").stdout
