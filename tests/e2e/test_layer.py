"""Unmodified programs under `cldevctl run`."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import BUILD, Puppet, read_line, until
from models import (
    cards,
    cuda,
    geforce,
    intel_gpu,
    neo,
    old_geforce,
    pocl,
    radeon,
    rocm,
    uuid_of,
    xeon,
)

DEFAULT, CPU, GPU, ALL = 1, 2, 4, 0xFFFFFFFF
DEVICE_NOT_FOUND, INVALID_DEVICE_TYPE, INVALID_DEVICE = -1, -31, -33


def tags(answer):
    return [device["tag"] for device in answer["devices"]]


def environment(machine, *arguments, **options):
    lines = machine.ctl("run", *arguments, "env", **options).stdout.splitlines()
    return dict(line.split("=", 1) for line in lines)


def layerless_loader(machine):
    loader = (BUILD / ".libs/sim-loader.so").read_bytes()
    machine.write("cuda/libOpenCL.so", loader)
    return machine.write("cuda/libOpenCL.so.1", loader)


def test_every_route_leads_to_the_leased_device(machine):
    machine.add(cards(1), pocl(xeon(tag="a"), xeon(tag="b"), old_geforce(9))).start()
    program = machine.program("-r", "device=cpu1")
    assert [tags(platform) for platform in program.list()] == [["b"]]
    for kind in (ALL, DEFAULT, CPU, CPU | GPU):
        assert tags(program.null_platform(kind)) == ["b"]
        assert tags(program.from_type(kind)) == tags(program.from_type(kind, "named")) == ["b"]
    assert (
        program.null_platform(GPU)["error"] == program.from_type(GPU)["error"] == DEVICE_NOT_FOUND
    )
    assert program.null_platform(1 << 20)["error"] == INVALID_DEVICE_TYPE
    assert program.smuggle() == [INVALID_DEVICE, 0, INVALID_DEVICE]


def test_the_default_device_is_the_first_of_several(machine):
    machine.add(pocl(*(xeon(tag=tag) for tag in "abc"))).start()
    program = machine.program("-r", "device=cpu1|cpu2 count=2")
    assert tags(program.null_platform(ALL)) == ["b", "c"] and tags(
        program.null_platform(DEFAULT)
    ) == ["b"]


def test_only_the_granted_drivers_are_started(machine):
    machine.add(cards(2), rocm(radeon(5)), pocl(xeon())).start().devices()
    log = machine.root / "tmp/starts"
    program = machine.program("-r", "device=gpu1|cpu0 count=2 mixed", env={"SIM_LOG": log})
    assert [tags(platform) for platform in program.list()] == [["bus2"], ["1"]]
    assert tags(program.from_type(CPU)) == ["1"]
    assert [line.split()[2] for line in log.read_text().splitlines()] == ["sim0.so", "sim2.so"]


def test_the_masks_agree_with_the_layer_and_hide_the_other_vendors(machine):
    arcs = [intel_gpu(bus, 0, unified=0) for bus in (7, 8)]
    machine.add(cards(2), rocm(radeon(3), radeon(4), radeon(5)), neo(*arcs)).start()
    names = [
        "CUDA_VISIBLE_DEVICES",
        "ROCR_VISIBLE_DEVICES",
        "HIP_VISIBLE_DEVICES",
        "GPU_DEVICE_ORDINAL",
        "ZE_AFFINITY_MASK",
    ]
    for wanted, masks, seen in [
        ("device=gpu1", [f"GPU-{uuid_of(2)}", "", "-1", "-1", "2"], ["bus2"]),
        ("device=gpu3|gpu4 count=2", ["", "1,2", "0,1", "0,1", "2"], ["bus4", "bus5"]),
        ("device=gpu6", ["", "", "-1", "-1", "1"], ["bus8"]),
    ]:
        variables = environment(machine, "-r", wanted)
        assert [variables[name] for name in names] == masks
        program = machine.program("-r", wanted)
        assert [tags(platform) for platform in program.list()] == [seen]
        assert program.smuggle() == [0] * len(seen)
        program.process.communicate()


def test_a_callers_amd_masks_are_replaced_and_not_stacked(machine):
    machine.add(rocm(*(radeon(bus) for bus in (1, 2, 3, 4)))).start()
    masks = {"ROCR_VISIBLE_DEVICES": "1,2,3", "CUDA_VISIBLE_DEVICES": "2"}
    variables = environment(machine, env=masks)
    assert variables["CLDEV_DEVICES"] == "gpu3"
    assert (variables["ROCR_VISIBLE_DEVICES"], variables["CUDA_VISIBLE_DEVICES"]) == ("3", "0")


def test_cards_without_uuids_are_masked_by_their_pci_order(machine):
    machine.add(cuda(old_geforce(1), old_geforce(2))).start()
    variables = environment(machine, "-r", "pci=02:00.0")
    assert (variables["CUDA_VISIBLE_DEVICES"], variables["CUDA_DEVICE_ORDER"]) == (
        "1",
        "PCI_BUS_ID",
    )


def test_a_users_own_layer_is_kept_also_for_children(machine):
    machine.add(cuda(geforce(1), geforce(2), ignores_masks=True)).start()
    own = BUILD / ".libs/sim-layer.so"
    program = machine.program("-r", "device=gpu1", env={"OPENCL_LAYERS": own})
    (device,) = program.list()[0]["devices"]
    assert (device["tag"], device["vendor_id"]) == ("bus2", 4242)
    assert program.getenv("OPENCL_LAYERS") == f"{machine.install.pkglib}/libcldev-layer.so:{own}"


def test_run_puts_a_loader_with_layers_before_one_without(machine):
    machine.add(pocl(xeon(tag="a"), xeon(tag="b"))).start()
    env = {"LD_LIBRARY_PATH": layerless_loader(machine).parent}
    assert tags(machine.program("-r", "device=cpu1", env=env).list()[0]) == ["b"]


def test_a_loader_without_layers_that_is_forced_in_shows_nothing_unconfined(machine):
    machine.add(cards(2), pocl(xeon(), xeon())).start()
    forced = ["env", f"LD_PRELOAD={layerless_loader(machine)}"]
    env = {"ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0"}

    def listing(*arguments):
        program = Puppet(
            machine.popen(["cldevctl", "run", *arguments, *forced, "opencl-puppet"], env)
        )
        return [tags(platform) for platform in program.list()], program.process.communicate()[1]

    for unconfined in (["-r", "cpu"], ["--share", "1G"]):
        seen, message = listing(*unconfined)
        assert seen == [] and b"layers are not supported" in message
    assert listing("-r", "device=gpu1") == ([["bus2"]], b"")  # NVIDIA's mask is enough


def test_run_starts_nothing_without_its_layer(machine):
    if (Path("/") / machine.install.pkglib.relative_to(machine.install.folder)).exists():
        pytest.skip("it would find the layer that is installed under the prefix")
    machine.add(cards(1)).start()
    copy = machine.root / "copy"
    shutil.copytree(
        machine.install.folder,
        copy,
        symlinks=True,
        ignore=shutil.ignore_patterns("libcldev-layer*", "pocl-cache"),
    )
    program = copy / machine.install.bin.relative_to(machine.install.folder) / "cldevctl"
    assert "cannot be confined" in machine.call(program, "run", "touch", "ran", status=74).stderr
    assert not (machine.root / "tmp/ran").exists()


@pytest.mark.parametrize("change", ["CLDEV_LEASE=99", "-uCLDEV_LEASE", "-uOPENCL_LAYERS"])
def test_the_layer_fails_closed_and_says_why(machine, change):
    machine.add(pocl(xeon(), xeon())).start()
    program = Puppet(machine.popen(["cldevctl", "run", "env", change, "opencl-puppet"]))
    assert program.list() == [] and program.from_type(ALL)["error"] != 0
    assert program.process.communicate()[1].count(b"opencl-puppet sees no OpenCL device: ") == 1


def test_a_worker_without_the_lifeline_keeps_the_lease_after_its_launcher(machine):
    machine.add(cards(1)).start()
    launcher = machine.popen(
        ["cldevctl", "run", "bash", "-c", "opencl-puppet 500>&- <&0 & echo $!; wait"]
    )
    worker = int(read_line(launcher.stdout))
    assert len(Puppet(launcher).list()) == 1
    launcher.kill()
    launcher.wait()
    waiter = machine.job().waiting()
    os.kill(worker, signal.SIGKILL)
    waiter.granted()


def test_a_program_that_starts_during_a_restart_waits_for_the_daemon(machine):
    machine.add(cards(1)).start()
    program = machine.program()
    program.getenv("CLDEV_LEASE")
    machine.stop(signal.SIGKILL)
    program.send("list")
    machine.start()
    assert tags(program.receive()[0]) == ["bus1"]


def test_sub_devices_of_the_leased_device_work(machine):
    machine.add_pocl(2).start()
    program = machine.program("-r", "device=cpu1", "--share", "350M")
    divided = program.divide()
    assert divided["error"] == 0 and divided["part"]["memory"] == 350_000_000
    assert [program.allocate("buffer", 100_000_000)["made"] for _ in range(4)] == [True] * 3 + [
        False
    ]


PYOPENCL = (
    "import pyopencl as cl, pyopencl.array as array, numpy\n"
    "context = cl.create_some_context(interactive=True)\n"
    "total = array.sum(array.arange(cl.CommandQueue(context), 100, dtype=numpy.int32)).get()\n"
    "print([device.name for device in context.devices], total)"
)


@pytest.mark.plain
@pytest.mark.parametrize("cuda_first", [False, True])
@pytest.mark.parametrize(
    "command",
    [
        ["clinfo", "-l"],
        ["clpeak", "--kernel-latency"],
        ["hashcat", "-I"],
        ["/usr/bin/python3", "-c", PYOPENCL],
    ],
    ids=["clinfo", "clpeak", "hashcat", "pyopencl"],
)
def test_real_programs_see_only_the_leased_pocl_device(machine, command, cuda_first):
    has_module = (
        machine.call("/usr/bin/python3", "-c", "import pyopencl", status=None).returncode == 0
        if "-c" in command
        else True
    )
    if not shutil.which(command[0]) or not has_module:
        pytest.skip("it is not installed")
    # The two devices get different names from different drivers inside PoCL.
    machine.add_pocl().env["POCL_DEVICES"] = "pthread basic"
    other, leased = (device["name"] for device in machine.start().json("devices"))
    env = {"LD_LIBRARY_PATH": layerless_loader(machine).parent} if cuda_first else {}
    output = machine.ctl("run", "-r", "device=cpu1", *command, env=env, patience=120).stdout
    assert leased in output and other not in output
    assert not re.search(r"Choose (platform|device)\(s\)|Choose device", output)
    until(lambda: machine.leases() == {})
