"""The self-test, the measured figures, and `cldevctl check`."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from harness import ALICE, PATIENCE, POCL, children_of, is_running, until
from models import cards, cuda, geforce, mesa_radeon, radeon, rocm, rusticl, uuid_of

FIGURES = ("gflops", "gflops64", "bandwidth")
OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
RUSTICL = POCL.with_name("rusticl.icd")


def computing(platform):
    """Its devices run their kernels on PoCL. They are small, so that this is quick."""
    for device in platform["devices"]:
        device.update(CL_DEVICE_GLOBAL_MEM_SIZE=1 << 26, CL_DEVICE_MAX_COMPUTE_UNITS=2)
    return {**platform, "computes": POCL.read_text().strip()}


def flawed(device, flaw, kernel=""):
    return {**device, "flaw": flaw, "flaw_in": kernel}


def set_card(machine, flaw="", kernel="", **more):
    machine.env["SIM_CONTEXTS"] = str(machine.root / "tmp/contexts")
    machine.set_driver("card", computing(cuda(flawed(geforce(1, **more), flaw, kernel))))
    return machine


def trials(machine):
    """The pids of the probes that have got as far as asking for a context."""
    log = machine.root / "tmp/contexts"
    return [int(line.split()[0]) for line in log.read_text().splitlines()] if log.exists() else []


def probes(machine):
    """The calibrating probes that are running now."""
    found = []
    for pid in children_of(machine.daemon.pid):
        try:
            found += [pid] * (b"\0calibrate\0" in Path(f"/proc/{pid}/cmdline").read_bytes())
        except OSError:
            pass
    return found


def measured(machine, name="gpu0"):
    return until(lambda: (device := machine.devices()[name])["measured"] and device)


def unhealthy(machine, name="gpu0"):
    return until(lambda: (device := machine.devices()[name])["state"] == "unhealthy" and device)


def set_processes(machine, *pids):
    card = {"uuid": f"GPU-{uuid_of(1)}", "processes": [[pid, 2 * 10**9] for pid in pids]}
    machine.write("nvml.json", json.dumps({"cards": [card]}))


def test_pocl_is_measured_unasked_and_the_figures_are_terms(machine):
    machine.add_pocl().start(calibrate=True)
    device = measured(machine, "cpu0")
    assert device["state"] == "free" and all(device[figure] > 0.1 for figure in FIGURES)
    for figure in FIGURES:
        machine.ctl("run", "-r", f"{figure}>={device[figure] * 0.9:.2f}", "true")
        miss = machine.ctl("run", "-r", f"{figure}>={device[figure] * 1.1:.2f}", "true", status=78)
        assert f"its {figure} is" in miss.stderr
    assert "~" not in machine.ctl("devices").stdout


@pytest.mark.skipif(not RUSTICL.exists(), reason="needs rusticl")
def test_the_self_test_passes_on_rusticl(machine):
    shutil.copy(RUSTICL, machine.vendors)
    machine.env["RUSTICL_ENABLE"] = "llvmpipe"
    assert [row["result"] for row in machine.start().json("check", patience=120)] == ["passed"]


@pytest.mark.skipif(not OCLGRIND.exists(), reason="needs Oclgrind")
def test_oclgrind_finds_nothing_wrong_with_the_kernels(machine):
    (machine.vendors / "oclgrind.icd").write_text(f"{OCLGRIND}\n")
    findings = machine.root / "tmp/findings"
    machine.env["OCLGRIND_LOG"] = str(findings)
    for check in ("CHECK_API", "DATA_RACES", "UNINITIALIZED", "UNIFORM_WRITES"):
        machine.env[f"OCLGRIND_{check}"] = "1"
    (row,) = machine.start().json("check", patience=120)
    assert (row["id"], row["result"], findings.read_text()) == ("emu0", "passed", "")


def test_an_estimate_is_marked_as_one(machine):
    set_card(machine).start()
    assert not machine.devices()["gpu0"]["measured"]
    assert " ~768 " in machine.ctl("devices").stdout


def test_a_measurement_replaces_the_estimate_in_the_ranking(machine):
    boaster = geforce(1, MAX_CLOCK_FREQUENCY=20000)
    machine.add(computing(cuda(boaster, geforce(2, MAX_CLOCK_FREQUENCY=10000)))).start()
    assert machine.json("explain")["granted"] == ["gpu0"]
    machine.ctl("check", "gpu0")
    assert machine.json("explain")["granted"] == ["gpu1"]


def test_figures_outlast_a_reboot_but_not_a_new_driver_version(machine):
    before = measured(set_card(machine).start(calibrate=True))
    machine.stop().write("proc/sys/kernel/random/boot_id", "second-boot\n")
    machine.start(calibrate=True).ctl("run", "--no-wait", "-r", "bandwidth>0", "true")
    assert [machine.devices()["gpu0"][key] for key in FIGURES] == [before[key] for key in FIGURES]
    assert len(trials(machine)) == 1

    set_card(machine, tag="newer").ctl("rescan")
    machine.ctl("run", "-r", "bandwidth>0", "true")
    assert len(trials(machine)) == 2


def test_a_damaged_record_costs_only_a_new_calibration(machine):
    measured(set_card(machine).start(calibrate=True))
    machine.stop().write("state/calibration", "rubbish")
    measured(machine.start(calibrate=True))
    assert len(trials(machine)) == 2 and "damaged" in machine.log()


def test_a_request_for_a_figure_waits_for_it(machine):
    set_card(machine).start(calibrate=True)
    holder = machine.job().granted()
    modest, greedy = (machine.job("-r", f"gflops64>{least}").waiting() for least in (0, 10**6))
    assert "not measured yet" in modest.message and trials(machine) == []
    holder.finish()
    assert modest.granted().devices == "gpu0"
    assert greedy.process.wait(PATIENCE) == 78


def test_a_request_for_all_waits_for_every_figure(machine):
    machine.add(computing(cards(2))).start(calibrate=True)
    holder = machine.job("-r", "device=gpu1").granted()
    waiter = machine.job("-r", "count=all bandwidth>0").waiting()
    measured(machine)
    holder.finish()
    assert waiter.granted().devices == "gpu0,gpu1"


def test_a_busy_queue_does_not_starve_a_request_for_a_figure(machine):
    set_card(machine).start(calibrate=True)
    jobs = [machine.job().granted()]
    waiter = machine.job("-r", "bandwidth>0").waiting()
    jobs += [machine.job().waiting() for _ in range(3)]
    jobs[0].finish()
    for job in jobs[1:3]:
        job.granted().finish()
    waiter.granted().finish()
    jobs[3].granted()


@pytest.mark.parametrize(
    "flaw, kernel, reason",
    [
        ("wrong", "test_integer", "wrong answer while testing integers"),
        ("wrong", "test_fp32", "wrong answer while testing fp32"),
        ("wrong", "test_fp64", "wrong answer while testing fp64"),
        ("wrong", "test_local", "wrong answer while testing local memory"),
        ("wrong", "pattern_write", "wrong answer while testing memory"),
        ("wrong", "rate_fp32", "wrong answer while measuring fp32"),
        ("idle", "rate_fp64", "wrong answer while measuring fp64"),
        ("idle", "pattern_read", "wrong answer while measuring bandwidth"),
        ("error", "test_fp32", "failed while testing fp32 (OpenCL error -5)"),
        ("crash", "test_local", "while testing local memory, its driver crashed"),
    ],
)
def test_check_names_the_flaw(machine, flaw, kernel, reason):
    (row,) = set_card(machine, flaw, kernel).start().json("check", status=1)
    assert row["result"] == "unhealthy" and reason in row["reason"]
    assert reason in machine.ctl("run", "--no-wait", "true", status=75).stderr


@pytest.mark.parametrize("flaw, reason", [("wrong", "wrong"), ("crash", "crash"), ("hang", "hung")])
def test_a_flawed_device_is_kept_out_until_it_heals(machine, flaw, reason):
    set_card(machine, flaw).start("probe_timeout = 2s\n", calibrate=True)
    assert reason in unhealthy(machine)["reason"]
    waiter = machine.job().waiting()
    machine.stop(signal.SIGKILL).start(calibrate=True).ctl("rescan")
    until(lambda: len(trials(machine)) >= 2)
    assert machine.states() == {"gpu0": "unhealthy"}
    assert machine.leases()[waiter.id]["state"] == "waiting"
    set_card(machine)
    assert waiter.granted().devices == "gpu0"


def test_a_flawed_view_leaves_the_device_to_its_other_driver(machine):
    machine.add(computing(rocm(flawed(radeon(3), "wrong"))), computing(rusticl(mesa_radeon(3))))
    rows = machine.start().json("check", status=1)
    assert [(row["id"], row["result"]) for row in rows] == [
        ("gpu0", "unhealthy"),
        ("gpu0", "passed"),
    ]
    assert rows[1]["gflops64"] is None
    assert machine.states() == {"gpu0": "free"}
    assert "mesa3" in json.dumps(machine.program().list())
    assert "unhealthy under AMD" in machine.job("-r", "fp64").waiting().message


def test_an_unavailable_device_is_unhealthy(machine):
    set_card(machine, AVAILABLE=0).start(calibrate=True)
    assert "not available" in unhealthy(machine)["reason"]
    set_card(machine).ctl("rescan")
    assert machine.states() == {"gpu0": "free"}


@pytest.mark.parametrize(
    "platform, reason",
    [
        (cards(1), "no compiler"),
        (computing(cuda(geforce(1, COMPILER_AVAILABLE=0))), "no compiler"),
        (computing(cuda(flawed(geforce(1), "no_build"))), "did not build the kernels"),
        (computing(cuda(flawed(geforce(1), "busy"))), "refused a context"),
    ],
)
def test_what_cannot_be_tested_is_granted_on_its_estimate(machine, platform, reason):
    machine.add(platform).start(calibrate=True)
    machine.ctl("run", "-r", "gflops>1", "true")
    machine.ctl("run", "-r", "bandwidth>0", "true", status=78)
    (row,) = machine.json("check")
    assert row["result"] == "untested" and reason in row["reason"]
    assert machine.states() == {"gpu0": "free"}


def test_a_busy_device_is_tried_again(machine):
    set_card(machine, "busy").start(calibrate=True)
    until(lambda: "untested" in machine.log())
    assert measured(set_card(machine))["bandwidth"] > 0


def test_a_driver_that_cannot_build_is_not_asked_for_each_device(machine):
    machine.env["SIM_LOG"] = str(log := machine.root / "tmp/starts")
    machine.add(cuda(geforce(1), repeat=1000)).start(calibrate=True)
    machine.ctl("run", "-r", "count=all bandwidth>0", "true", status=78)
    assert len(log.read_text().splitlines()) == 1


def test_calibration_gives_way_and_is_gone_before_the_grant(machine):
    set_card(machine, "hang").start("probe_timeout = 1h\n", calibrate=True)
    (probe,) = until(lambda: trials(machine))
    set_card(machine).ctl("run", "--no-wait", "test", "!", "-e", f"/proc/{probe}")
    assert measured(machine)["state"] == "free" and "unhealthy" not in machine.log()


def test_a_request_for_another_device_leaves_calibration_alone(machine):
    machine.env["SIM_CONTEXTS"] = str(machine.root / "tmp/contexts")
    machine.add(computing(cuda(flawed(geforce(1), "hang"), geforce(2, COMPILER_AVAILABLE=0))))
    machine.start(calibrate=True)
    (probe,) = until(lambda: trials(machine))
    machine.ctl("run", "-r", "device=gpu1", "true")
    assert is_running(probe)
    machine.ctl("drain", "gpu0")
    until(lambda: not is_running(probe))


def test_a_stream_of_short_jobs_starts_no_probe_between_each_two(machine):
    set_card(machine, "hang").start(calibrate=True)
    seen = set()
    for _ in range(100):
        machine.ctl("run", "true")
        until(lambda: machine.leases() == {})
        seen.update(probes(machine))
    assert len(seen) <= 5


def test_a_personal_daemon_calibrates_too(machine):
    del set_card(machine).env["CLDEV_SOCKET"]
    assert measured(machine)["bandwidth"] > 0


def test_only_free_devices_are_calibrated(machine):
    machine.env["SIM_CONTEXTS"] = str(machine.root / "tmp/contexts")
    set_processes(machine, 1)
    machine.add(computing(cards(5))).start()
    machine.ctl("drain", "gpu1")
    holder = machine.job("-r", "device=gpu2").granted()
    machine.stop().start("[devices out]\nmatch = device=gpu3\nexclude = yes\n", calibrate=True)
    measured(machine, "gpu4")
    assert len(trials(machine)) == 1

    set_processes(machine)
    machine.ctl("undrain", "gpu1")
    holder.finish()
    for name in ("gpu0", "gpu1", "gpu2"):
        measured(machine, name)
    assert len(trials(machine)) == 4


def test_the_probe_is_not_taken_for_outside_use(machine):
    set_processes(machine)
    set_card(machine, "hang").start(calibrate=True)
    set_processes(machine, *until(lambda: trials(machine)))
    assert machine.states() == {"gpu0": "free"}
    # Once the probe is gone the daemon looks again, and what it then sees is someone else.
    assert "outside any lease" in machine.ctl("run", "--no-wait", "true", status=75).stderr


def test_the_daemon_sleeps_once_all_is_calibrated(machine):
    set_card(machine).add(cuda(geforce(2)))
    machine.start(calibrate=True)
    machine.ctl("run", "-r", "device=gpu0 bandwidth>0", "true")
    until(lambda: not probes(machine))
    status = Path(f"/proc/{machine.daemon.pid}/status")
    readings = []

    def has_slept():
        readings.append(status.read_text().split("voluntary_ctxt_switches:")[1])
        return len(readings) > 50 and len(set(readings[-50:])) == 1

    assert until(has_slept)


def test_check_waits_its_turn_and_shows_progress(machine):
    set_card(machine).start()
    holder = machine.job().granted()
    assert "busy" in machine.ctl("check", "--no-wait", status=75).stderr
    check = machine.popen(["cldevctl", "check", "GPU0"])
    until(lambda: "cldevctl check" in [lease["label"] for lease in machine.leases().values()])
    assert trials(machine) == []
    holder.finish()
    out, err = (text.decode() for text in check.communicate(timeout=PATIENCE))
    assert check.returncode == 0 and "passed" in out
    assert "waiting in place 1" in err and "gpu0 (NVIDIA CUDA): measuring bandwidth" in err
    assert machine.devices()["gpu0"]["measured"] and machine.leases() == {}


def test_check_brings_a_healed_device_back(machine):
    set_card(machine, "wrong").start().ctl("check", status=1)
    set_card(machine).ctl("check")
    assert machine.states() == {"gpu0": "free"}


def test_a_check_holds_its_device_until_its_client_is_killed(machine):
    set_card(machine, "hang").start()
    check = machine.popen(["cldevctl", "check"])
    (probe,) = until(lambda: trials(machine))
    waiter = machine.job().waiting()
    assert "cldevctl check" in waiter.message
    check.kill()
    waiter.granted()
    assert not is_running(probe)


def test_check_goes_on_after_a_restart_of_the_daemon(machine):
    set_card(machine, "hang").start()
    check = machine.popen(["cldevctl", "check", "--json"])
    until(lambda: trials(machine))
    set_card(machine).restart()
    assert json.loads(check.communicate(timeout=PATIENCE)[0])[0]["result"] == "passed"


def test_check_skips_what_is_out_of_service_and_refuses_bad_use(machine):
    machine.add(cards(3)).start().ctl("drain", "gpu0")
    rows = machine.json("check", env={"CUDA_VISIBLE_DEVICES": "0,1"})
    assert [row["result"] for row in rows] == ["skipped", "untested", "skipped"]
    assert "no device" in machine.ctl("check", "gpu9", status=64).stderr
    assert "CLDEV_LEASE" in machine.ctl("run", "cldevctl", "check", status=64).stderr


@pytest.mark.root
def test_only_an_administrators_check_lowers_a_figure(machine):
    set_card(machine).start().ctl("check")
    before = machine.devices()["gpu0"]
    (row,) = machine.json("check", user=ALICE)
    after = machine.devices()["gpu0"]
    for key in FIGURES:
        assert after[key] == pytest.approx(max(before[key], row[key]), abs=0.002)
    (row,) = machine.json("check")
    assert machine.devices()["gpu0"]["gflops"] == pytest.approx(row["gflops"], abs=0.002)
