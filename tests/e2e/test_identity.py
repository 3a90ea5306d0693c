"""Views, merging, and finding the granted device again, for each kind of driver in the field."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

from models import (
    G,
    clover,
    cuda,
    device,
    geforce,
    intel_gpu,
    mesa_radeon,
    neo,
    old_geforce,
    platform,
    pocl,
    radeon,
    rocm,
    rusticl,
    xeon,
)

OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")


def mig(number):
    return geforce(7, UUID_KHR=f"{number:032x}", tag=f"mig{number}")


def mali(tag):
    answers = {"UUID_KHR": "ab" * 16, "HOST_UNIFIED_MEMORY": 1}
    return device("Mali-G610", "ARM", 0xA8670000, ext="cl_khr_device_uuid", tag=tag, **answers)


def pocl_cuda(bus):
    """It answers NVIDIA's queries, and also two that it does not advertise."""
    unadvertised = {"UUID_KHR": "ee" * 16, "PCI_BUS_INFO_KHR": [9, 9, 9, 0]}
    return old_geforce(bus, tag=f"pocl{bus}", **unadvertised)


# For each machine: its platforms, and for each device its address and its views' tags, best first.
MACHINES = {
    "NVIDIA, out of PCI order": (
        [cuda(geforce(0x81), geforce(2))],
        {"gpu0": ("0000:02:00.0", ["bus2"]), "gpu1": ("0000:81:00.0", ["bus129"])},
    ),
    "NVIDIA, old, whose slot is the device number": (
        [cuda(old_geforce(0, 30), old_geforce(3))],
        {"gpu0": ("00:1e.0", ["bus0"]), "gpu1": ("03:00.0", ["bus3"])},
    ),
    "NVIDIA, MIG beside a whole card": (
        [cuda(mig(1), mig(2), geforce(9))],
        {"gpu0": (None, ["mig1"]), "gpu1": (None, ["mig2"]), "gpu2": ("0000:09:00.0", ["bus9"])},
    ),
    "NVIDIA, also through PoCL": (
        [pocl(xeon(), pocl_cuda(2), pocl_cuda(1)), cuda(geforce(1), geforce(2))],
        {
            "gpu0": ("0000:01:00.0", ["bus1", "pocl1"]),
            "gpu1": ("0000:02:00.0", ["bus2", "pocl2"]),
            "cpu0": (None, ["1"]),
        },
    ),
    "ROCm on a high bus, and rusticl": (
        [rusticl(mesa_radeon(0xC3), mesa_radeon(3)), rocm(radeon(3), radeon(0xC3))],
        {
            "gpu0": ("0000:03:00.0", ["bus3", "mesa3"]),
            "gpu1": ("0000:c3:00.0", ["bus195", "mesa195"]),
        },
    ),
    "ROCm, one bus address in two domains": (
        [rocm(radeon(2, tag="a"), radeon(2, tag="b"))],
        {"gpu0": (None, ["a"]), "gpu1": (None, ["b"])},
    ),
    "ROCm without a domain, where rusticl has two": (
        [rocm(radeon(2)), rusticl(mesa_radeon(2, 0, tag="a"), mesa_radeon(2, 1, tag="b"))],
        {"gpu0": ("0000:02:00.0", ["a"]), "gpu1": ("0001:02:00.0", ["b"])},
    ),
    "Intel, whose UUIDs name only the model": (
        [neo(intel_gpu(3, 0, unified=0), intel_gpu(4, 0, unified=0))],
        {"gpu0": ("0000:03:00.0", ["bus3"]), "gpu1": ("0000:04:00.0", ["bus4"])},
    ),
    "Clover and the one card that it can be": (
        [clover(mesa_radeon()), rocm(radeon(5)), cuda(geforce(1))],
        {"gpu0": ("0000:01:00.0", ["bus1"]), "gpu1": ("05:00.0", ["bus5", "mesaNone"])},
    ),
    "Clover's one card could be either": (
        [clover(mesa_radeon()), rocm(radeon(5), radeon(6))],
        {"gpu0": ("05:00.0", ["bus5"]), "gpu1": ("06:00.0", ["bus6"])},
    ),
    "Clover lists more than are known": (
        [clover(mesa_radeon(), mesa_radeon()), rocm(radeon(5))],
        {"gpu0": ("05:00.0", ["bus5"])},
    ),
    "Clover alone defines the cards": (
        [clover(mesa_radeon(tag="a"), mesa_radeon(tag="b")), rusticl(mesa_radeon(tag="c"))],
        {"gpu0": (None, ["a"]), "gpu1": (None, ["b"])},
    ),
    "Mali, whose UUID is a constant": (
        [platform("ARM Platform", "ARM", [mali("a"), mali("b")])],
        {"gpu0": (None, ["a"]), "gpu1": (None, ["b"])},
    ),
    "identifiers that are all zeros": (
        [cuda(geforce(0, UUID_KHR="0" * 32))],
        {"gpu0": (None, ["bus0"])},
    ),
    "a CPU with any vendor id, through two drivers": (
        [
            pocl(xeon(tag="pocl")),
            platform("Intel(R) OpenCL", "Intel", [xeon(VENDOR_ID=0x1002, tag="own")]),
        ],
        {"cpu0": (None, ["own", "pocl"])},
    ),
    "a type with the default bit, and queries that fail": (
        [rusticl(mesa_radeon(4, kind=5, MAX_CLOCK_FREQUENCY=0, IMAGE_SUPPORT=None, VERSION=None))],
        {"gpu0": ("0000:04:00.0", ["mesa4"])},
    ),
    "emulators": (
        [
            pocl(xeon()),
            platform("Oclgrind", "Bristol", [device("Simulator", "Bristol", 0, kind=15, tag="a")]),
            platform("Intel(R) FPGA Emulation Platform", "Intel", [xeon(kind=8, tag="b")]),
        ],
        {"cpu0": (None, ["1"]), "emu0": (None, ["a"]), "emu1": (None, ["b"])},
    ),
}


def seen_under_run(machine, *arguments, **options):
    program = machine.program(*arguments, **options)
    seen = [device for platform in program.list() for device in platform["devices"]]
    assert program.process.communicate() == (b"", b"")
    return seen


@pytest.mark.parametrize("name", MACHINES)
def test_views_merge_and_each_is_found_again(machine, name):
    platforms, expected = MACHINES[name]
    devices = machine.add(*platforms).start().devices()
    assert {
        key: (device["pci"], [view["driver_version"] for view in device["views"]])
        for key, device in devices.items()
    } == expected
    for key, listed in devices.items():
        for view in listed["views"]:
            wanted = f'device={key} platform="{view["platform"]}"'
            # Only a device with an identifier can be found in another order.
            for env in [{}] + [{"SIM_REVERSE": 1}] * bool(view["pci"] or view["uuid"]):
                client = machine.client(env=env)
                client.acquire(wanted, 0)
                assert client.device(0, 0)["tag"] == view["driver_version"]
                client.release(0)
                seen = seen_under_run(machine, "-r", wanted, env=env)
                assert [device["tag"] for device in seen] == [view["driver_version"]]


def described_machines():
    folders = os.environ.get("CLDEV_TEST_MACHINES", "").split(":")
    return [file for folder in folders if folder for file in sorted(Path(folder).glob("*.json"))]


@pytest.mark.parametrize("file", described_machines(), ids=str)
def test_a_described_machine_meets_its_expectations(machine, file):
    description = json.loads(file.read_text())
    machine.add(*description["platforms"]).start()
    assert len(machine.devices()) == description["expect"]["devices"]
    for requirement, name in description["expect"]["requests"].items():
        client = machine.client()
        lease = client.acquire(requirement, 0)
        if name is None:
            assert lease["result"] == -errno.ENODEV
            machine.ctl("run", "-r", requirement, "true", status=78)
            continue
        leased = client.context(0)["devices"]
        client.release(0)
        assert all(name in device["name"] for device in leased)
        assert len(leased) == len(lease["devices"])
        assert seen_under_run(machine, "-r", requirement) == leased


def test_one_card_is_never_granted_twice_through_two_drivers(machine):
    machine.add(rocm(radeon(5)), clover(mesa_radeon())).start()
    machine.job("-r", "platform~clover").granted()
    machine.ctl("run", "--no-wait", "-r", "platform~amd", "true", status=75)


@pytest.mark.parametrize(
    "before, after, words",
    [
        (cuda(geforce(1), geforce(2)), cuda(geforce(2)), "UUID"),
        (rocm(radeon(1), radeon(2)), rocm(radeon(2)), "address"),
        (pocl(xeon(), xeon()), pocl(xeon()), "sees 1 of that name where it should see 2"),
        (neo(intel_gpu(3, 0)), neo(intel_gpu(4, 0)), "UUID"),
        (cuda(geforce(1)), pocl(xeon()), "no platform named NVIDIA CUDA"),
    ],
)
def test_a_look_alike_is_never_taken_for_the_granted_device(machine, before, after, words):
    machine.add(before).start().devices()
    machine.set_driver("sim0", after)
    client = machine.client()
    client.acquire("", 0)
    answer = client.context(0)
    assert answer["result"] == -errno.ENODEV and words in answer["error"]
    client.release(0)
    assert machine.program().list() == []


@pytest.mark.parametrize("ignores_masks", [False, True])
def test_cards_without_identifiers_are_found_under_masks_and_inside_leases(machine, ignores_masks):
    twins = [radeon(2, tag=tag) for tag in "abcd"]
    machine.add(rocm(*twins, ignores_masks=ignores_masks)).start()
    client = machine.client(env={"ROCR_VISIBLE_DEVICES": "3,1"})
    assert client.acquire("", 0)["devices"] == ["gpu1"]
    assert client.device(0, 0)["tag"] == "b"

    nested = machine.client("cldevctl", "run", "-r", "device=gpu2|gpu3 count=2", "--")
    assert nested.acquire("device=gpu3", 0)["result"] == 0
    assert nested.device(0, 0)["tag"] == "d"


def test_a_client_opens_only_the_granted_driver_even_if_its_loader_lacks_it(machine):
    machine.add(cuda(geforce(1)), pocl(xeon(), fault="crash")).start().devices()
    log = machine.root / "tmp/starts"
    client = machine.client(env={"OCL_ICD_VENDORS": "/nowhere/", "SIM_LOG": log})
    client.acquire("gpu", 0)
    assert client.context(0)["count"] == 1
    assert [line.split()[2] for line in log.read_text().splitlines()] == ["sim0.so"]


def test_a_client_uses_its_loader_where_the_drivers_path_is_not_its_own(machine):
    machine.add(cuda(geforce(1))).start().devices()
    (machine.root / "drivers").rename(machine.root / "moved")
    (machine.vendors / "sim0.icd").write_text(f"{machine.root}/moved/sim0.so\n")
    client = machine.client()
    client.acquire("gpu", 0)
    assert client.context(0)["devices"][0]["tag"] == "bus1"


def test_the_fastest_free_card_that_drives_no_display_goes_first(machine):
    fleet = [
        geforce(1, units=100, KERNEL_EXEC_TIMEOUT_NV=1),
        geforce(2, units=20),
        geforce(3, units=75),
        geforce(4, units=80, memory=8 * G),
    ]
    machine.add(neo(intel_gpu(units=9000)), cuda(*fleet)).start()
    client = machine.client()
    order = [client.acquire("any", 0)["devices"][0] for _ in range(5)]
    assert order == ["gpu3", "gpu4", "gpu2", "gpu1", "gpu0"]


@pytest.mark.plain
def test_a_lease_of_ten_thousand_devices_gives_one_context(machine):
    machine.add(cuda(geforce(1), repeat=10000)).start()
    client = machine.client()
    assert client.acquire("count=all", 0)["result"] == 0
    assert client.context(0)["count"] == 10000
    assert len(machine.restart().json("leases")[0]["devices"]) == 10000


@pytest.mark.plain
def test_three_real_drivers_together(machine):
    rusticl_icd = Path("/etc/OpenCL/vendors/rusticl.icd")
    if not (OCLGRIND.exists() and rusticl_icd.exists()):
        pytest.skip("needs Oclgrind and Mesa")
    shutil.copy(rusticl_icd, machine.vendors)
    (machine.vendors / "oclgrind.icd").write_text(f"{OCLGRIND}\n")
    machine.env["RUSTICL_ENABLE"] = "llvmpipe"
    devices = machine.add_pocl().start().devices()
    assert {key: [view["platform"] for view in d["views"]] for key, d in devices.items()} == {
        "cpu0": ["Portable Computing Language", "rusticl"],
        "emu0": ["Oclgrind"],
    }
    for wanted, name in [
        ("", "pthread|cpu"),
        ("platform~rusticl", "llvmpipe"),
        ("type=emulator", "Oclgrind"),
    ]:
        alone = machine.call("example-square", wanted).stdout
        assert any(part in alone for part in name.split("|")) and "1024 of 1024" in alone
        assert machine.ctl("run", "-r", wanted, "example-square").stdout == alone
